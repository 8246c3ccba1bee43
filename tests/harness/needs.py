"""What a test needs from outside the repository. A missing thing is a skip, and a failure when CI is set."""

import os
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def need(available, reason):
    if not available:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def tool(name):
    # Not the virtual environment's bin: pynetdicom puts a storescu of its own there.
    path = shutil.which(name, path="/usr/bin:/usr/sbin:/bin:/sbin:/usr/local/bin:/opt/homebrew/bin")
    need(path, f"{name} is not installed")
    return path


def shared(relative):
    path = ROOT.parent / "shared" / "data" / relative
    need(path.exists(), f"../shared/data/{relative} is missing")
    return path
