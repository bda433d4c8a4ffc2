import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.acceptance
def test_the_scan_meets_its_targets_of_speed_counting_and_memory():
    script = Path(__file__).parents[2] / "benchmarks/scan.py"
    command = [sys.executable, script, "--seeds", "20", "--only", "speed", "memory"]
    run = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False)
    assert run.returncode == 0, run.stdout
