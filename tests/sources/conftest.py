import json

import pytest
from benchmarks import composed

from leukoscope.cli.main import main
from leukoscope.simulator.smear import Smear

MIX = {"neutrophil": 2, "lymphocyte": 1}


@pytest.fixture(scope="session")
def sheet():
    """512 × 384 µm of drawn monolayer."""
    return composed.sheet_of(Smear(3, 110, MIX, thickness=0.85), (2048, 1536), 0.25)


@pytest.fixture
def count(capfd):
    """Runs `count`; gives its status, its result if any, and what it said."""

    def run(*words):
        status = main(["count", *map(str, words), "--json"])
        out, said = capfd.readouterr()
        return status, json.loads(out or "null"), said

    return run
