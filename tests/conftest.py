import os
import time

import pytest
from harness import two_stacks
from hypothesis import settings

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=150, database=None)
settings.load_profile("quick")
os.environ.setdefault("ENVAUDIT_BASE", "local")  # no test pulls an image
os.environ.setdefault("ENVAUDIT_FRESH", "1")  # or takes the verdicts of an earlier test run
os.environ.setdefault("ENVAUDIT_TORCH", "index")  # or asks a host other than the index for torch


def pytest_runtest_setup(item):
    if item.get_closest_marker("spare") and time.time() > float(os.environ.get("ENVAUDIT_SPARE_UNTIL") or "inf"):
        pytest.skip(f"NOT RUN, for want of time: {item.name}")


@pytest.fixture(scope="session")
def stacks(tmp_path_factory):
    return two_stacks(tmp_path_factory.mktemp("stacks"))
