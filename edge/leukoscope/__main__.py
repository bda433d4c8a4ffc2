"""`python -m leukoscope`."""

import sys

from leukoscope.cli.main import main

sys.exit(main())
