"""Many pipelines on one port."""

import os
import resource

import pytest
from support.lab import until

AT_A_TIME = 500


@pytest.mark.heavy
def test_ten_thousand_namespaces_come_and_go(lab, connect):
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    sidecar = lab.sidecar("--log-level", "warn", "--heartbeat-interval", "2s")

    def descriptors():
        return len(os.listdir(f"/proc/{sidecar.popen.pid}/fd"))

    threads_at_start, descriptors_at_start = sidecar.proc_status("Threads"), descriptors()
    resident_at_start_kib = sidecar.proc_status("VmRSS")
    for first in range(0, 10_000, AT_A_TIME):
        pipelines = [Pipeline(f"run-{number}", sidecar, connect) for number in range(first, first + AT_A_TIME)]
        assert sidecar.proc_status("Threads") == threads_at_start
        for step in (Pipeline.offer, Pipeline.work, Pipeline.close):
            for pipeline in pipelines:
                step(pipeline)
        until(lambda: descriptors() <= descriptors_at_start)

    assert "run-" not in sidecar.get("/metrics")[1] + sidecar.get("/status")[1]
    assert sidecar.metric("job_memory_bytes") == 0
    # The allocator keeps up to 8 MiB at the top of a heap, and the peak is over 100 MiB.
    until(lambda: sidecar.proc_status("VmRSS") < resident_at_start_kib + 12 * 1024)


class Pipeline:
    """Every one uses the same names and keys, so a job that crossed over would pass for one of its own."""

    def __init__(self, space, sidecar, connect):
        self.variables = {"space": space}
        self.broker = connect(sidecar.endpoint).hello("broker", "b", namespace=space, create=True)
        self.gateway = connect(sidecar.endpoint).hello("gateway", "g", namespace=space).subscribe().add_worker("t")

    def offer(self):
        self.broker.ok("offer", jobs=[{"key": key, "job_type": "t", "variables": self.variables} for key in (1, 2)])

    def work(self):
        first, second = self.gateway.take_jobs(2)
        assert first["variables"] == second["variables"] == self.variables and self.gateway.jobs == []
        self.gateway.ok("complete", jobs=[{"lease": first["lease"], "variables": self.variables}])

    def close(self):
        assert self.broker.take_events(1) == [{"event": "completed", "key": 1, "variables": self.variables}]
        self.broker.ok("bye")
        until(lambda: self.gateway.receive_push() or self.gateway.ended == "namespace_closed")
        self.broker.close()
        self.gateway.close()


def test_a_gateway_waits_for_its_namespace_and_for_the_next_of_that_name(lab):
    sidecar = lab.sidecar()
    flags = ["--connect", sidecar.endpoint, "--namespace", "run-7"]
    gateway = lab.jobstream("work", *flags, "--type", "t", "--", "true")
    gateway.wait_for_stderr("unknown_namespace")
    jobs = lab.job_file([{"job_type": "t"}])
    assert "unknown_namespace" in lab.run("activate", *flags, jobs).stderr()
    for _ in range(2):
        assert lab.run("activate", *flags, "--create", jobs).code == 0
        assert "run-7" not in sidecar.get("/metrics")[1]
