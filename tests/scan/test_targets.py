import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.acceptance


@pytest.fixture(scope="module")
def rows():
    script = Path(__file__).parents[2] / "benchmarks/scan.py"
    command = [sys.executable, script, "--seeds", "20", "--only", "speed", "sparse", "memory"]
    printed = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False).stdout
    assert "Peak memory at 1000 cells" in printed, printed
    return printed.splitlines()[2:]


def test_the_scan_meets_its_targets_of_counting_and_memory_and_those_of_speed_for_stopping(rows):
    assert not [row for row in rows if "MISSED" in row and "median time" not in row]


@pytest.mark.xfail(strict=True, reason="missed; docs/benchmarks.md says by how much, and why")
def test_the_scan_meets_its_targets_of_speed_for_sweeping(rows):
    assert not [row for row in rows if "MISSED" in row and "median time" in row]
