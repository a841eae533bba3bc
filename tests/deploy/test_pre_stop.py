"""The example broker's preStop hook, beside a real sidecar. It exits with 124 if it has waited its full time."""

import signal
import subprocess

import pytest
import yaml
from deploy.manifests import KUBERNETES
from support.lab import until


def start_hook(lab, sidecar):
    pod = yaml.safe_load((KUBERNETES / "example/broker.yaml").read_text())["spec"]["template"]["spec"]
    command = pod["containers"][0]["lifecycle"]["preStop"]["exec"]["command"]
    port = sidecar.http.rpartition(":")[2]
    return lab.spawn(*(word.replace("5572", port) for word in command))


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
