"""What tests need from the machine. Without it they skip with a reason; in CI they fail instead."""

import os
import shutil
from pathlib import Path

import pytest


def missing(reason):
    if os.environ.get("LEUKOSCOPE_NO_SKIPS"):
        pytest.fail(reason)
    pytest.skip(reason)


def program(name):
    # Debian puts servers in /usr/sbin, which is not on every user's PATH.
    path = shutil.which(name, path=os.environ["PATH"] + os.pathsep + "/usr/sbin")
    return path or missing(f"{name} is not installed")


def data_folder():
    folder = os.environ.get("LEUKOSCOPE_DATA")
    if not folder:
        pytest.skip("set LEUKOSCOPE_DATA to the folder of real images")
    if not Path(folder, "cells").is_dir():
        missing(f"LEUKOSCOPE_DATA={folder} has no cells folder")
    return Path(folder).resolve()
