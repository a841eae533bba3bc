"""A message that takes longer to cross a link than a session's timeout is sent once."""

import pytest
from support.lab import free_port, until
from support.proxy import Proxy

TIMEOUTS = ["--heartbeat-interval", "200ms", "--heartbeat-timeout", "1500ms"]
LARGE_BYTES = 2_000_000
BYTES_PER_SECOND = 600_000


@pytest.mark.parametrize("slow", ["offer", "push", "report", "event"])
def test_a_large_message_crosses_in_one_session(lab, slow):
    def link(endpoint, *carries):
        return lab.enter_context(Proxy(endpoint, BYTES_PER_SECOND if slow in carries else None)).endpoint

    push = f"tcp://127.0.0.1:{free_port()}"
    sidecar = lab.sidecar(*TIMEOUTS, "--advertise-push", link(push, "push"), push=push)
    large = {"v": "x" * LARGE_BYTES}
    given, result = (large, {"v": "x"}) if slow in ("offer", "push") else ({}, large)
    command = ["cat", lab.job_file([result])]
    lease = ["--lease", "2s"] if slow == "report" else []
    lab.jobstream("work", "--connect", link(sidecar.endpoint, "report"), "--type", "t", *lease, "--", *command)
    jobs = lab.job_file([{"job_type": "t", "variables": given}])
    broker = lab.run("activate", "--connect", link(sidecar.endpoint, "offer", "event"), jobs)

    assert broker.outcomes() == [{"event": "completed", "key": 1, "variables": result}]
    assert sidecar.metric("commands_total", op="hello") == 2
    assert sidecar.metric("jobs_pushed_total") == 1


def test_a_link_that_goes_silent_within_a_result_is_given_up(lab):
    sidecar = lab.sidecar(*TIMEOUTS)
    link = lab.enter_context(Proxy(sidecar.endpoint, BYTES_PER_SECOND))
    result = lab.job_file([{"v": "x" * LARGE_BYTES}])
    lab.jobstream("work", "--connect", link.endpoint, "--type", "t", "--", "cat", result)
    broker = lab.jobstream("activate", "--connect", sidecar.endpoint, lab.job_file([{"job_type": "t"}]))
    until(lambda: link.forwarded_bytes > LARGE_BYTES / 10)
    link.silence()
    link.bytes_per_second = None

    assert broker.wait() == 0
    assert sidecar.metric("sessions_ended_total", role="gateway", reason="heartbeats_missed") == 1
