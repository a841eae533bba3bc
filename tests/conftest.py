import os
import signal

import pytest
from support.gate import Gate
from support.lab import Lab
from support.resolver import Resolver

MAX_TEST_PROCESSES = 8


def pytest_configure():
    # A lab's processes have sessions of their own, so only the fixtures' clean-up ends them.
    signal.signal(signal.SIGTERM, signal.default_int_handler)


def pytest_xdist_auto_num_workers():
    """Most tests wait, so there can be more at once than there are processors."""
    return min(len(os.sched_getaffinity(0)) + 1, MAX_TEST_PROCESSES)


@pytest.fixture
def lab(tmp_path):
    with Lab(tmp_path) as made:
        yield made


@pytest.fixture
def gate(tmp_path):
    return Gate(tmp_path)


@pytest.fixture
def resolver(tmp_path):
    return Resolver(tmp_path)
