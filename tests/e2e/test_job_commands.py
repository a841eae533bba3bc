"""`cancel`, and what `job` tells of a job's life."""

import re

from support.lab import until
from support.work import activate, work


def offer(connect, sidecar, broker, *keys, **hello):
    peer = connect(sidecar.endpoint).hello("broker", broker, **hello)
    peer.ok("offer", jobs=[{"key": key, "job_type": "t"} for key in keys])
    return peer


def test_cancel_ends_a_waiting_and_a_running_job_once(lab, gate):
    sidecar = lab.sidecar()
    at = ["--connect", lab.sidecar().endpoint, "--connect", sidecar.endpoint]
    gateway = work(lab, sidecar, "--capacity", 1, *gate.command)
    broker = activate(lab, sidecar, [{"key": 1}, {"key": "2"}], "--name", "b")
    gate.wait_for_starts(1)
    until(lambda: sidecar.metric("jobs_waiting") == 1)
    assert 'cancelled job "2" of type "t" from broker "b".' in lab.run("cancel", 2, *at).stdout()
    running = lab.run("cancel", 1, "--json", *at)
    assert running.code == 0 and [each["cancelled"] for each in running.json_lines()[0]["sidecars"]] == [False, True]
    assert broker.wait() == 1 and [line["reason"] for line in broker.json_lines()] == ["cancelled"] * 2
    until(lambda: not gateway.has_children())

    again, unknown = lab.run("cancel", 1, *at), lab.run("cancel", 3, *at)
    assert again.code == 1 and re.search("it has already ended: job 1 .* was cancelled at", again.stdout())
    assert unknown.code == 1 and unknown.stdout().count("has no job 3") == 2


def test_cancel_does_not_guess_between_jobs(lab, connect):
    one, other = lab.sidecar(), lab.sidecar()
    at = ["--connect", one.endpoint, "--connect", other.endpoint]
    offer(connect, one, "a", 42)
    broker = offer(connect, other, "b", 42, "42")

    unsure = lab.run("cancel", 42, *at)
    assert unsure.code == 1 and unsure.stdout().count("has waited") == 3 and "--broker" in unsure.stderr()
    unsure = lab.run("cancel", 42, "--broker", "b", *at)
    assert unsure.code == 1 and unsure.stdout().count("has waited") == 2 and "--key-type" in unsure.stderr()
    assert lab.run("cancel", 42, "--broker", "c", *at).code == 1
    assert (one.metric("jobs_waiting"), other.metric("jobs_waiting")) == (1, 2)

    assert lab.run("cancel", 42, "--broker", "b", "--key-type", "string", *at).code == 0
    assert broker.take_events(1)[0]["key"] == "42"
    assert (one.metric("jobs_waiting"), other.metric("jobs_waiting")) == (1, 1)


def test_one_name_at_two_sidecars_is_one_job_only_in_a_move(lab, connect):
    sidecars = [lab.sidecar(), lab.sidecar()]
    at = [f"--connect={each.endpoint}" for each in sidecars]
    for term, sidecar in enumerate(sidecars, 1):
        offer(connect, sidecar, "moving", 1, term=term, features=["moves"])
        offer(connect, sidecar, "namesake", 2)
    moving, namesakes = lab.run("cancel", 1, *at), lab.run("cancel", 2, *at)
    assert moving.code == 0 and moving.stdout().count("cancelled job 1") == 2
    assert namesakes.code == 1 and "a single --connect" in namesakes.stderr()
    assert [each.metric("jobs_waiting") for each in sidecars] == [1, 1]


def test_job_tells_a_jobs_whole_life(lab, connect):
    sidecar = lab.sidecar()

    def about(key, *flags):
        return lab.run("job", key, "--connect", sidecar.endpoint, *flags)

    gateway = connect(sidecar.endpoint).hello("gateway", "gw").subscribe().add_worker("t")
    broker = connect(sidecar.endpoint).hello("broker", "b")
    jobs = [{"key": key, "job_type": "t", "priority": -3, "concurrency_key": "acme"} for key in (1, 2)]
    broker.ok("offer", jobs=jobs)
    lease = gateway.take_jobs(1)[0]["lease"]
    assert re.search(r'key is at its limit.* priority is -3\. Its concurrency key is "acme"\.$', about(2).stdout())
    gateway.ok("progress", jobs=[{"lease": lease, "variables": {"step": "two\x1b"}}])
    assert re.search(r'has run for [\d.]+m?s\. Its latest progress is \{"step":"two\\u001b"\}', about(1).stdout())

    gateway.ok("fail", jobs=[{"lease": lease, "error": "no funds", "code": "declined\x1b"}])
    ended = about(1)
    story = r'failed with the code "declined\\u001b" at .* ago\), on gateway "gw", attempt 1\. It waited .* and ran '
    assert ended.code == 1 and re.search(story, ended.stdout())
    (answer,) = about(1, "--json").json_lines()[0]["sidecars"]
    assert answer["jobs"] == [] and [(each["event"], each["code"]) for each in answer["recent"]] == [
        ("failed", "declined\x1b")
    ]

    broker.ok("offer", jobs=jobs[:1])
    retried = about(1)
    assert retried.code == 0 and re.search(r"has waited .*\n.*: earlier, job 1 .* failed", retried.stdout())


def test_job_names_a_rate_as_the_reason(lab, connect):
    sidecar = lab.sidecar()
    lab.run("limit", "t", "--rate", "1/h", "--connect", sidecar.endpoint)
    gateway = connect(sidecar.endpoint).hello("gateway", "gw").subscribe().add_worker("t")
    offer(connect, sidecar, "b", 1, 2)
    gateway.take_jobs(1)
    assert "`jobstream limit` changes it" in lab.run("job", 2, "--connect", sidecar.endpoint).stdout()
