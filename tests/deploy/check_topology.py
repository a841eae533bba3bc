"""The example's pods in network namespaces, through growth, restarts and partitions. Slow, and needs root:

python3 -m pytest -s tests/deploy/check_topology.py
"""

import time
from types import SimpleNamespace

import pytest
from deploy.example import CHART_VALUES, Example
from deploy.manifests import all_of, only, render, render_chart
from deploy.network import IPV4, IPV6, Network
from deploy.pods import eventually, images_of_this_machine
from support.lab import JOBSTREAM

# What OpenShift's admission adds to each pod of a project.
OPENSHIFT_IDS = {"runAsUser": 1000680000, "fsGroup": 1000680000}


def pod_spec(workload):
    return workload["spec"]["template"]["spec"]


def start_example(lab, objects, subnet=IPV4):
    example = Example(lab, objects, images_of_this_machine(lab.folder / "root"), subnet)
    example.settle("the start")
    return example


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


def test_a_broker_of_another_user_reaches_the_socket_through_any_fs_group(lab):
    objects = render("example-keys")
    pod = pod_spec(only(objects, "StatefulSet", "broker"))
    pod["securityContext"]["fsGroup"] = 2000
    pod["containers"][0]["securityContext"] |= {"runAsUser": 1000, "runAsGroup": 1000}
    start_example(lab, objects)


def test_every_broker_has_every_gateway_after_keys_are_turned_on(lab):
    example = start_example(lab, render("example"))
    example.roll_out(render("example-keys"))
    # A gateway without keys cannot follow a partition to a pod with them, so the jobs that it is running start again.
    example.settle("turning keys on")


def test_no_job_runs_twice_if_keys_are_turned_on_during_a_pause(lab):
    example = start_example(lab, render("example"))
    with example.paused():
        example.roll_out(render("example-keys"), is_paused=True)
    assert example.settle("turning keys on during a pause") == 0


@pytest.mark.parametrize(
    ("folder", "subnet", "assigned_ids", "has_join_delay"),
    [("example", IPV4, {}, True), ("example-keys", IPV6, OPENSHIFT_IDS, False)],
    ids=["plain-ipv4", "keys-ipv6-openshift-no-join-delay"],
)
def test_no_job_is_lost(lab, folder, subnet, assigned_ids, has_join_delay):
    objects = render(folder)
    if not has_join_delay:
        arguments = pod_spec(only(objects, "StatefulSet", "broker"))["containers"][0]["args"]
        arguments[arguments.index("--join-delay=35s")] = "--join-delay=0s"
    for workload in all_of(objects, "StatefulSet", "Deployment"):
        pod_spec(workload)["securityContext"] |= assigned_ids
    example = start_example(lab, objects, subnet)
    assert_operator_commands_work(lab, example.brokers[0], folder)
    assert_a_keyless_pod_cannot_operate(example.gateways[0])

    example.add_broker()
    assert example.settle("a fourth broker") == 0
    example.crash_a_broker_behind_a_dns_cache()
    assert example.settle("a broker pod's crash and 30 s of stale DNS") == 0

    # That has waited out a reclaim window. Each sidecar now knows its gateways, so its successor need not.
    began = time.monotonic()
    example.roll_brokers()
    assert example.settle("a rolling restart of brokers") == 0
    assert time.monotonic() - began < len(example.brokers) * example.join_delay_s + example.reclaim_window_s
    example.roll_gateways()
    assert example.settle("a rolling restart of gateways") == 0
    example.kill_a_sidecar()
    assert example.settle("a sidecar's SIGKILL") == 0
    example.restart_the_database()
    assert example.settle("a restart of the database") == 0

    # These outlast the jobs' holds, so some may start twice.
    example.cut_off_a_gateway()
    example.settle("a gateway's partition")
    example.cut_off_a_broker()
    example.settle("a broker's partition")


def test_the_chart_runs_the_examples_jobs_through_a_rollout(lab):
    users_own = [each for each in render("example") if each["metadata"]["name"] in ("database", "producer")]
    example = start_example(lab, [*render_chart(CHART_VALUES), *users_own, only(render("example"), "ConfigMap")])
    example.roll_brokers()
    assert example.settle("a rolling restart of the chart's activators") == 0
    example.roll_gateways()
    assert example.settle("a rolling restart of the chart's gateways") == 0


def test_a_job_survives_a_partition_that_is_shorter_than_its_gateways_own_timeout(lab, gate):
    """The kernel gives up on the push connection after the sidecar's timeout, which takes packets that are dropped."""
    network = Network(lab)
    hosts = [network.add_host([name]) for name in ("near", "far")]
    near, far = (SimpleNamespace(namespace=namespace, address=address) for namespace, address in hosts)

    def start(host, *arguments):
        return lab.spawn("ip", "netns", "exec", host.namespace, JOBSTREAM, *arguments)

    addresses = ["--listen=*:5570", "--push=*:5571", "--http=*:5572"]
    start(near, "serve", *addresses, "--heartbeat-interval=200ms", "--heartbeat-timeout=1s")
    work = ["work", f"--connect={near.address}:5570", "--type=t", "--reclaim=2s"]
    start(far, *work, "--session-timeout=30s", *gate.command)
    broker = start(near, "activate", lab.job_file([{"job_type": "t"}]))
    ((_, _, pid),) = gate.wait_for_starts(1)
    start(near, *work, *gate.command)
    eventually(lambda: network.get(near.address, 5572, "/status").count('"subscribed":true') == 2)
    with network.partition(far, [near]):
        time.sleep(8)
    gate.open()
    assert broker.wait() == 0
    assert broker.json_lines()[0]["variables"] == {"pid": pid} and len(gate.starts()) == 1
