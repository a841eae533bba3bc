"""Names under .test whose addresses a test can change. A process sees them if it has `environment`."""

import os

from support.lab import BUILD


class Resolver:
    def __init__(self, folder):
        self.folder = folder / "names"
        self.folder.mkdir()
        preload = BUILD / "tests/libfake_resolver.so"
        self.environment = {**os.environ, "LD_PRELOAD": str(preload), "FAKE_RESOLVER": str(self.folder)}

    def answer(self, name, *words):
        """`words` are addresses, or "fail" or "hang"."""
        (self.folder / "next").write_text(" ".join(words))
        (self.folder / "next").replace(self.folder / name)
