"""The manual's preStop hook for a broker, beside a real sidecar. It exits with 124 if it has waited its full time."""

import signal
import subprocess

import pytest
from deploy.manifests import broker_pre_stop
from support.lab import until


def start_hook(lab, sidecar):
    port = sidecar.http.rpartition(":")[2]
    return lab.spawn(*(word.replace("5572", port) for word in broker_pre_stop()))


@pytest.mark.parametrize("fault", [None, signal.SIGSTOP, signal.SIGKILL], ids=["serving", "frozen", "gone"])
def test_it_does_not_wait_for_a_sidecar_that_is_not_draining(lab, fault):
    sidecar = lab.sidecar()
    if fault:
        sidecar.signal(fault)
    assert start_hook(lab, sidecar).wait() == 0


def test_it_outlasts_a_drain_that_starts_after_it(lab, gate):
    sidecar = lab.sidecar()
    lab.jobstream("work", "--connect", sidecar.endpoint, "--type", "t", *gate.command)
    broker = lab.jobstream("activate", "--connect", sidecar.endpoint, lab.job_file([{"job_type": "t"}]))
    gate.wait_for_starts(1)
    hook = start_hook(lab, sidecar)
    until(hook.has_children)
    sidecar.signal(signal.SIGTERM)
    # Longer than the hook gives a drain to start.
    with pytest.raises(subprocess.TimeoutExpired):
        hook.wait(4)
    gate.open()
    assert (hook.wait(), sidecar.wait(), broker.wait()) == (0, 0, 0)
    assert broker.json_lines()[0]["event"] == "completed"
