"""A virtual environment for each Python worker, because Celery and arq need different versions of redis-py."""

import functools
import subprocess
import sys
from pathlib import Path

from .processes import ROOT, require

REQUIREMENTS = Path(__file__).parent / "python" / "requirements"


@functools.cache
def python_for(system: str) -> Path:
    """Installs whichever of its pinned packages are missing, and returns its interpreter."""
    folder = ROOT / "build-bench" / system
    python = folder / "bin" / "python"
    install = ["install", "--quiet", "--only-binary=:all:", "--requirement", str(REQUIREMENTS / f"{system}.txt")]
    for command in ([sys.executable, "-m", "venv", str(folder)], [str(python), "-m", "pip", *install]):
        require(subprocess.run(command, stdout=sys.stderr).returncode == 0, f"`{' '.join(command)}` failed")
    return python


def pinned_version(package: str) -> str:
    pins = (pin.split("==") for file in REQUIREMENTS.glob("*.txt") for pin in file.read_text().split())
    return dict(pins)[package]
