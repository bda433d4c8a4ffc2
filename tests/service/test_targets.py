import subprocess
import sys

import pytest

import needs
from devices import REPOSITORY


@pytest.mark.acceptance
def test_cancel_latency_idle_cpu_and_memory_meet_their_targets():
    needs.program("mosquitto")
    subprocess.run([sys.executable, REPOSITORY / "benchmarks/service.py", "--full"], check=True)
