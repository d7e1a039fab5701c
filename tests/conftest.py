import os

import pytest
from harness import two_stacks
from hypothesis import settings

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=150, database=None)
settings.load_profile("quick")
os.environ.setdefault("ENVAUDIT_BASE", "local")  # no test pulls an image
os.environ.setdefault("ENVAUDIT_FRESH", "1")  # or takes the verdicts of an earlier test run
os.environ.setdefault("ENVAUDIT_COUNTER", "none")  # or waits for Valgrind, unless it is about counts
os.environ.setdefault("ENVAUDIT_TORCH", "index")  # or asks a host other than the index for torch


@pytest.fixture(scope="session")
def stacks(tmp_path_factory):
    return two_stacks(tmp_path_factory.mktemp("stacks"))
