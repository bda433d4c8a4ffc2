"""`python -m leukoscope_trainer`."""

import sys

from leukoscope_trainer.cli.main import main

sys.exit(main())
