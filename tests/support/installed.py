"""Building and running programs against an installed C API."""

import os


def environment_for(prefix):
    """In it, pkg-config and the dynamic loader find what is installed under `prefix`."""
    [description] = prefix.rglob("jobstream.pc")
    return {**os.environ, "PKG_CONFIG_PATH": str(description.parent), "LD_LIBRARY_PATH": str(description.parents[1])}
