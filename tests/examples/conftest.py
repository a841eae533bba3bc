import sys

import pytest
from support.lab import BUILD, ROOT


@pytest.fixture
def example(lab):
    """Starts an example by the name of its source file."""

    def start(name, *arguments):
        if name.endswith(".py"):
            return lab.spawn(sys.executable, ROOT / "docs/examples" / name, *arguments)
        return lab.spawn(BUILD / "examples" / name.partition(".")[0], *arguments)

    return start
