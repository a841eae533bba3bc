"""The debug topics, and `jobstream tap` with events or several sidecars."""

import re
import signal

import msgpack
import pytest
import zmq
import zmq.auth
from support.lab import free_port, until

NAME = "sidecars.test"
PROBE = "probe"


class Site:
    """A sidecar with a bare broker and a bare gateway, which serves the type `t`."""

    def __init__(self, sidecar, connect, namespace="default"):
        self.sidecar, self.push = sidecar, sidecar.push
        self.broker = connect(sidecar.endpoint).hello("broker", "b", namespace=namespace)
        self.gateway = connect(sidecar.endpoint).hello("gateway", "gw", namespace=namespace).subscribe().add_worker("t")

    def offer(self, key, **fields):
        self.broker.ok("offer", jobs=[{"key": key, "job_type": "t", **fields}])

    def report(self, op, job, **fields):
        assert self.gateway.ok(op, jobs=[{"lease": job["lease"], **fields}])["stale"] == []

    def run(self, key, op="complete", **fields):
        self.offer(key)
        self.report(op, self.gateway.take_jobs(1)[0], **fields)

    def probe(self, tap, key=PROBE):
        """Runs jobs until the tap shows one, since a subscription takes a moment to arrive."""
        until(lambda: self.run(key) or tap.stdout())


@pytest.fixture
def site(lab, connect):
    return Site(lab.sidecar("--name", "east"), connect)


def tap(lab, site, *flags):
    return lab.jobstream("tap", "--push", site.push, *flags)


def story(tapped, key, last="completed"):
    """A key's events, once its last has come."""

    def events():
        found = [event for event in tapped.json_lines() if event["key"] == key]
        return found if found and found[-1]["event"] == last else None

    return until(events)


def live_a_life(site, key):
    site.offer(key, priority=5, concurrency_key="acme")
    (job,) = site.gateway.take_jobs(1)
    site.report("progress", job, variables={"page": 3})
    site.report("release", job)
    site.report("complete", site.gateway.take_jobs(1)[0], variables={"pages": 7})


def test_events_tell_a_whole_life(lab, site):
    flags = [["--events", "--json"], ["--events"], ["--events", "--json", "--no-variables"]]
    taps = as_json, text, bare = [tap(lab, site, *each) for each in flags]
    for each in taps:
        site.probe(each)
    live_a_life(site, 1)

    kinds = ["offered", "pushed", "progress", "requeued", "pushed", "completed"]
    events = offered, pushed, progress, requeued, _, completed = story(as_json, 1)
    assert [event["event"] for event in events] == kinds
    assert {(e["sidecar"], e["namespace"], e["broker"], e["job_type"]) for e in events} == {
        ("east", "default", "b", "t")
    }
    assert (offered["priority"], offered["concurrency_key"], pushed["gateway"]) == (5, "acme", "gw")
    assert (progress["variables"], requeued["reason"], completed["variables"]) == (
        {"page": 3},
        "released",
        {"pages": 7},
    )
    assert {"waited_ms", "ran_ms"} <= completed.keys() and "endpoint" not in completed

    assert story(bare, 1) == [{name: value for name, value in e.items() if name != "variables"} for e in events]
    until(lambda: 'variables={"pages":7}\n' in text.stdout())
    lines = re.findall(r"^(\S+) default (\w+) .* key=1 ", text.stdout(), re.M)
    assert lines == [(event["time"], event["event"]) for event in events]


def test_a_push_shows_how_it_is_steered(lab, site):
    full, bare = tap(lab, site, "--json"), tap(lab, site, "--json", "--no-variables")
    for each in (full, bare):
        site.probe(each)
    live_a_life(site, 1)
    until(lambda: all(each.stdout().count('"key":1,') == 2 for each in (full, bare)))
    plain, *_, first, second = full.json_lines()
    assert not {"priority", "concurrency_key", "checkpoint", "endpoint"} & plain.keys()
    assert (first["priority"], first["concurrency_key"], second["checkpoint"]) == (5, "acme", {"page": 3})
    assert "checkpoint" not in first and "checkpoint" not in bare.stdout()


def test_any_sub_reads_events_and_a_watcher_of_jobs_gets_none(site):
    events, pushes = (site.broker.socket(zmq.SUB, subscribe=prefix) for prefix in (b"events/", b"jobs/"))
    for each in (events, pushes):
        each.connect(site.push)
    until(lambda: site.run(PROBE) or (events.poll(0) and pushes.poll(0)))
    site.run(1, "fail", error="no such card", code="declined")
    site.run("last")

    seqs, told = [], []
    while not told or told[-1]["key"] != "last":
        topic, body = events.recv_multipart()
        message = msgpack.unpackb(body)
        assert (topic, message["sidecar"], message["namespace"]) == (b"events/default/", "east", "default")
        seqs.append(message["seq"])
        told += message["events"]
    assert seqs == list(range(seqs[0], seqs[-1] + 1))
    offered, pushed, failed = (event for event in told if event["key"] == 1)
    assert (offered["event"], pushed["event"], failed["event"]) == ("offered", "pushed", "failed")
    assert (failed["code"], failed["error"]) == ("declined", "no such card")
    while b"last" not in (frames := pushes.recv_multipart())[1]:
        assert frames[0].startswith(b"jobs/")


@pytest.mark.parametrize(
    ("flags", "wanted", "others"),
    [
        (["--key", "42"], [42, "42"], [420, "42/", "42/default", "042"]),
        (["--events", "--key", "a", "--namespace", "default"], ["a"], ["ab", "a/default", "a/default/x"]),
        (["--key", "a/default"], ["a/default"], ["a", "a/default/default"]),
        (["--key", "a", "--key", "b"], ["a", "b"], ["c"]),
    ],
)
def test_a_key_is_followed_exactly(lab, site, flags, wanted, others):
    follower = tap(lab, site, "--json", *flags)
    for key in wanted:
        until(lambda key=key: site.run(key) or any(event["key"] == key for event in follower.json_lines()))
    for key in others:
        site.run(key)
    site.run(wanted[0], "fail", error="")
    events = story(follower, wanted[0], last="failed")
    assert [event["event"] for event in events[-3:]] == ["offered", "pushed", "failed"]
    assert {event["key"] for event in follower.json_lines()} == set(wanted) and "missed" not in follower.stderr_so_far()


def test_events_are_filtered(lab, connect):
    sidecar = lab.sidecar("--namespace", "default", "--namespace", "default-2")
    site, other_site = Site(sidecar, connect), Site(sidecar, connect, "default-2")
    flags = [["--type", "t"], ["--gateway", "gw"], ["--namespace", "default"]]
    taps = _, by_gateway, _ = [tap(lab, site, "--events", "--json", *each) for each in flags]
    for each in taps:
        site.probe(each)
    other_gateway = connect(sidecar.endpoint).hello("gateway", "gw-2").subscribe().add_worker("u")
    site.offer("other type", job_type="u")
    other_gateway.take_jobs(1)
    other_site.run("other namespace")
    site.run("last")

    def keys(tapped):
        story(tapped, "last")
        return {event["key"] for event in tapped.json_lines()} - {PROBE, "last"}

    assert [keys(each) for each in taps] == [{"other namespace"}, {"other namespace"}, {"other type"}]
    assert [event["event"] for event in story(by_gateway, "last")] == ["pushed", "completed"]


def test_users_text_stays_text_in_events(lab, site):
    text, as_json = tap(lab, site, "--events"), tap(lab, site, "--events", "--json")
    for each in (text, as_json):
        site.probe(each)
    nasty = "\x1b[2J\n\x9b\u202e"
    site.run(nasty, "fail", error=nasty, code=nasty, variables={nasty: nasty})
    failed = story(as_json, nasty, last="failed")[-1]
    assert (failed["error"], failed["code"], failed["variables"]) == (nasty, nasty, {nasty: nasty})
    until(lambda: " failed " in text.stdout())
    for line in text.stdout().split("\n")[:-1]:
        assert re.fullmatch(r"\S+Z default \w+ [ -~]+", line)


def test_what_a_later_sidecar_adds_is_printed_and_a_gap_is_reported(lab):
    with zmq.Context() as context, context.socket(zmq.XPUB) as later:
        later.linger, later.rcvtimeo = 0, 60_000
        endpoint = f"tcp://127.0.0.1:{free_port()}"
        later.bind(endpoint)
        reader = lab.jobstream("tap", "--events", "--push", endpoint)
        assert later.recv() == b"\x01events/"
        for seq in (7, 8, 12, 1):
            event = {"event": "moved\n", "time": 1500, "key": seq, "new\x1b": [1, {"a": None}]}
            message = {"seq": seq, "sidecar": "s", "namespace": "n", "events": [event], "new": 1}
            later.send_multipart([b"events/n/", msgpack.packb(message)])
        until(lambda: reader.stdout().count("\n") == 4 and "missed" in reader.stderr_so_far())
    assert re.match(r'1970-01-01T00:00:01.500Z n moved\\\w+ +key=7 new\\\w+=\[1,{"a":null}]\n', reader.stdout())
    assert re.findall(r"missed (\d+) messages", reader.stderr_so_far()) == ["3"]


def has_heard(tapped, site, key=PROBE):
    return any((line["endpoint"], line["key"]) == (site.push, key) for line in tapped.json_lines())


def hear(tapped, site, key=PROBE):
    until(lambda: site.run(key) or has_heard(tapped, site, key))


@pytest.mark.parametrize("mode", [[], ["--events"]])
def test_sidecars_that_are_down_or_frozen_hold_up_no_other(lab, connect, mode):
    east, west, frozen = (Site(lab.sidecar(), connect) for _ in range(3))
    frozen.sidecar.signal(signal.SIGSTOP)
    absent = f"tcp://127.0.0.1:{free_port()}"
    flags = [*mode, "--timeout", "1h", *(f"--push={each}" for each in (absent, frozen.push, east.push, west.push))]
    as_json, text = lab.jobstream("tap", "--json", *flags), lab.jobstream("tap", *flags)
    for site in (east, west):
        hear(as_json, site)
        until(lambda site=site: site.run(PROBE) or f"Z {site.push} default" in text.stdout())

    east.sidecar.kill()
    hear(as_json, west, "later")
    frozen.sidecar.signal(signal.SIGCONT)
    hear(as_json, frozen)
    remarks = as_json.wait_for_stderr(f"cannot reach {east.push}")
    assert remarks.count(f"cannot reach {absent}") == 1 and "missed" not in remarks


def test_a_tap_gives_up_only_when_every_sidecar_refuses_it(lab, site):
    zmq.auth.create_certificates(lab.folder, "server")
    (lab.folder / "authorized").write_text(f"gateway default {zmq.curve_keypair()[0].decode()}\n")
    keys = ["--secret-key", lab.folder / "server.key_secret", "--authorized-keys", lab.folder / "authorized"]
    locked = [f"--push={lab.sidecar(*keys).push}" for _ in range(2)]
    partly = tap(lab, site, "--json", *locked)
    until(lambda: len(set(re.findall(r"authentication failed at (\S+)", partly.stderr_so_far()))) == 2)
    hear(partly, site)
    assert lab.run("tap", *locked).code == 1


@pytest.mark.heavy
def test_a_tap_follows_a_name(lab, connect, resolver):
    port = free_port()
    first, second = (Site(lab.sidecar(push=f"tcp://127.0.0.{number}:{port}"), connect) for number in (2, 3))
    flags = ["--events", "--json", "--timeout", "1m", "--discover", f"{NAME}:{port}"]
    follower = lab.jobstream("tap", *flags, env=resolver.environment)
    follower.wait_for_stderr(f"cannot resolve {NAME}")
    resolver.answer(NAME, "127.0.0.2")
    hear(follower, first)
    resolver.answer(NAME, "127.0.0.3")
    hear(follower, second)
    hear(follower, first, "while it drains")

    first.sidecar.kill()
    resolver.answer(NAME, "hang")
    follower.wait_for_stderr("the resolver does not answer")
    hear(follower, second, "without a resolver")
    assert "cannot reach" not in follower.stderr_so_far()


def test_a_followed_key_loses_nothing_to_other_jobs(lab, connect):
    site = Site(lab.sidecar("--heartbeat-timeout", "10m", "--job-memory", "8MiB"), connect)
    follower = tap(lab, site, "--key", "mine", "--json")
    site.probe(follower, "mine")
    follower.signal(signal.SIGSTOP)
    for key in range(1500):
        site.run(key, variables={"v": "x" * 20_000})
    site.run("mine", "fail", error="")
    follower.signal(signal.SIGCONT)
    assert [event["event"] for event in story(follower, "mine", last="failed")[-3:]] == ["offered", "pushed", "failed"]
    assert "missed" not in follower.stderr_so_far()


@pytest.mark.heavy
def test_a_stalled_reader_of_events_delays_no_job_and_pins_bounded_memory(lab, connect):
    """The results are 360 MB. Nothing cuts the reader off, and its queue in libzmq has room for most of them."""
    site = Site(lab.sidecar("--heartbeat-timeout", "10m", "--job-memory", "1GiB"), connect)
    stalled = tap(lab, site, "--events", "--no-variables")
    site.probe(stalled)
    stalled.signal(signal.SIGSTOP)
    before_kib = site.sidecar.proc_status("VmHWM")
    for first in range(0, 6000, 20):
        site.broker.ok("offer", jobs=[{"key": key, "job_type": "t"} for key in range(first, first + 20)])
        for job in site.gateway.take_jobs(20):
            site.report("complete", job, variables={"v": "x" * 60_000})
        site.broker.events.clear()
    assert (site.sidecar.proc_status("VmHWM") - before_kib) / 1024 < 64 + 24

    stalled.signal(signal.SIGCONT)
    until(lambda: site.run(PROBE) or "missed" in stalled.stderr_so_far())
