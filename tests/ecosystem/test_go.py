"""The Go example, built through cgo against an installed C API."""

import signal
import subprocess

from support.installed import environment_for
from support.lab import BUILD, ROOT
from support.squares import assert_it_squares


def test_the_go_worker_squares_and_stops_gracefully(lab):
    prefix, program = lab.folder / "prefix", lab.folder / "square"
    subprocess.run(["cmake", "--install", BUILD, "--prefix", prefix], check=True)
    # Go's cache does not notice that pkg-config's answer has changed.
    environment = {**environment_for(prefix), "GOCACHE": str(lab.folder / "cache")}
    for command in (["vet"], ["build", "-buildvcs=false", "-o", program]):
        subprocess.run(["go", *command], cwd=ROOT / "docs/examples/go", env=environment, check=True)

    sidecar = lab.sidecar()
    worker = lab.spawn(program, sidecar.endpoint, env=environment)
    assert_it_squares(lab, sidecar)
    worker.signal(signal.SIGTERM)
    assert worker.wait() == 0, worker.stderr()
