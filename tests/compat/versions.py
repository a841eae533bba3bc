"""This tree, and the releases that releases.sh has built. RELEASES_DIR names another folder of them."""

import itertools
import os
from dataclasses import dataclass
from pathlib import Path

import pytest
from support.lab import BUILD, ROOT

RELEASES_DIR = Path(os.environ.get("RELEASES_DIR", ROOT / "build-releases")).resolve()


@dataclass(frozen=True)
class Version:
    name: str
    source: Path
    build: Path

    @property
    def program(self):
        return self.build / "jobstream"


def read_releases():
    lines = Path(__file__).with_name("releases.txt").read_text().splitlines()
    rows = [line.split() for line in lines if line and not line.startswith("#")]
    return [Version(name, RELEASES_DIR / commit, RELEASES_DIR / commit / "build") for name, commit in rows]


CURRENT = Version("current", ROOT, BUILD)
RELEASES = read_releases()


def mixes(*parts):
    """Runs a test with each part old and new, and passes the `mix` fixture the choice.

    With every part old, the test shows that it expects only what the release does.
    """
    choices = [dict(zip(parts, ages, strict=True)) for ages in itertools.product(["old", "new"], repeat=len(parts))]
    ids = [",".join(f"{age}_{part}" for part, age in choice.items()) for choice in choices]
    return pytest.mark.parametrize("mix", choices, ids=ids, indirect=True)


def fields_of(value, path=""):
    """The path and type of each leaf of a decoded message."""
    if isinstance(value, dict):
        return {field for name, each in value.items() for field in fields_of(each, f"{path}.{name}")}
    if isinstance(value, list):
        return {f"{path}[]"} | {field for each in value for field in fields_of(each, f"{path}[]")}
    return {f"{path}: {type(value).__name__}"}


class Mix:
    """Starts each part of a system in the version chosen for it."""

    def __init__(self, lab, release, age_by_part):
        self.lab, self.release, self.age_by_part = lab, release, dict(age_by_part)

    def version(self, part):
        return {"old": self.release, "new": CURRENT}[self.age_by_part[part]]

    def switch(self, part):
        """From now on, starts this part in the other version."""
        self.age_by_part[part] = {"old": "new", "new": "old"}[self.age_by_part[part]]

    def start(self, part, *arguments, **options):
        return self.lab.jobstream(*arguments, program=self.version(part).program, **options)

    def run(self, part, *arguments, **options):
        return self.lab.run(*arguments, program=self.version(part).program, **options)

    def sidecar(self, *flags, **options):
        return self.lab.sidecar(*flags, program=self.version("sidecar").program, **options)

    def gateway(self, sidecar, *flags):
        return self.start("gateway", "work", "--connect", sidecar.endpoint, "--type", "t", *flags)

    def broker(self, sidecar, *flags, **options):
        return self.start("broker", "activate", "--connect", sidecar.endpoint, *flags, **options)
