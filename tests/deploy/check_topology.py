"""The example's pods in network namespaces, through growth, restarts and partitions. Slow, and needs root:

python3 -m pytest -s tests/deploy/check_topology.py
"""

import pytest
from deploy.example import Example
from deploy.pods import eventually, image_of_this_machine
from support.lab import JOBSTREAM


def assert_operator_commands_work(lab, broker, folder):
    socket = "--connect=ipc:///run/jobstream/command.sock"
    status = broker.sidecars[0].exec("jobstream", "status", socket)
    assert status.wait() == 0, status.stderr()
    assert "gateway-0" in status.stdout()

    # `kubectl port-forward` ends in a connection to the pod's own loopback address.
    key_flags = [f"--secret-key={lab.folder}/operator.key_secret", f"--server-key={lab.folder}/sidecar.key"]
    keys = key_flags if folder == "example-keys" else []
    in_pod = ["ip", "netns", "exec", broker.namespace, JOBSTREAM]
    assert lab.spawn(*in_pod, "status", *keys).wait() == 0
    tap = lab.spawn(*in_pod, "tap", "--type=checksum", *keys)
    eventually(lambda: "checksum" in tap.stdout())
    tap.kill()


def assert_a_keyless_pod_cannot_operate(gateway):
    status = gateway.main.exec("jobstream", "status", "--connect=broker-0.jobstream:5570")
    assert status.wait() == 1
    assert "key" in status.stderr()


@pytest.mark.parametrize("folder", ["example", "example-keys"])
def test_no_job_is_lost(lab, folder):
    image = image_of_this_machine(lab.folder / "root")
    example = Example(lab, folder, {"jobstream": image, "jobstream-shell": image})
    example.settle("the start")
    assert_operator_commands_work(lab, example.brokers[0], folder)
    assert_a_keyless_pod_cannot_operate(example.gateways[0])

    example.add_broker()
    assert example.settle("a fourth broker") == 0
    example.roll_brokers()
    assert example.settle("a rolling restart of brokers") == 0
    example.roll_gateways()
    assert example.settle("a rolling restart of gateways") == 0
    example.crash_a_broker_behind_a_dns_cache()
    assert example.settle("a broker pod's crash and 30 s of stale DNS") == 0
    example.kill_a_sidecar()
    assert example.settle("a sidecar's SIGKILL") == 0

    # These outlast the jobs' holds, so some may start twice.
    example.cut_off_a_gateway()
    example.settle("a gateway's partition")
    example.cut_off_a_broker()
    example.settle("a broker's partition")
