"""What a job's record must get right between real processes."""

import signal

import pytest
import zmq
from support.lab import until
from support.wire import Peer


@pytest.mark.parametrize("count, size_bytes", [(300, 1000), (60, 10_000), (3, 200_000)])
def test_the_results_that_a_dying_gateway_has_sent_all_count(lab, connect, count, size_bytes):
    sidecar = lab.sidecar("--heartbeat-interval", "30s", "--heartbeat-timeout", "60s")
    context = zmq.Context()
    lab.callback(context.destroy, linger=0)
    gateway = Peer(context, sidecar.endpoint).hello("gateway", "gw").add_worker("t", capacity=count + 1).subscribe()
    broker = connect(sidecar.endpoint).hello("broker", "b", progress=True)
    broker.ok("offer", jobs=[{"key": key, "job_type": "t"} for key in range(count + 1)])
    *finished, unfinished = gateway.take_jobs(count + 1)
    broker.take_events(count + 1)

    # While it is stopped, the results and the end of the subscription pile up together.
    sidecar.signal(signal.SIGSTOP)
    until(lambda: sidecar.proc_state() == "T")
    for job in finished:
        gateway.send("complete", jobs=[{"lease": job["lease"], "variables": {"v": bytes(size_bytes)}}])
    gateway.dealer.linger = 60_000
    gateway.close()
    context.term()
    sidecar.signal(signal.SIGCONT)

    events = [(event["key"], event["event"]) for event in broker.take_events(count + 1)]
    assert events == [*((job["key"], "completed") for job in finished), (unfinished["key"], "requeued")]


def test_a_new_job_is_not_held_because_another_was_reclaimed(lab, connect):
    sidecar = lab.sidecar("--reclaim-window", "10m")
    gateway = connect(sidecar.endpoint).hello("gateway", "gw").add_worker("t")
    (lease,) = gateway.ok("reclaim", worker_id="w1", jobs=[{"broker": "b", "key": 1}])["leases"]
    gateway.subscribe()
    jobs = lab.job_file([{"job_type": "t", "key": 1}, {"job_type": "t", "key": 2}])
    activator = lab.jobstream("activate", "--connect", sidecar.endpoint, "--name", "b", jobs)

    (job,) = gateway.take_jobs(1)
    assert job["key"] == 2
    assert gateway.ok("complete", jobs=[{"lease": lease}, {"lease": job["lease"]}])["stale"] == []
    assert activator.wait() == 0
    assert [(line["key"], line["event"]) for line in activator.json_lines()] == [(1, "completed"), (2, "completed")]
