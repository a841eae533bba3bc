import json
import signal
import subprocess

import pytest
from support.lab import until
from support.redis import Redis, start_cluster

QUICK_HEARTBEATS = ("--heartbeat-interval", "100ms")


@pytest.fixture
def redis(lab):
    return Redis(lab)


@pytest.fixture
def start_adapter(example, redis):
    return lambda sidecar: example("redis_adapter.cpp", "127.0.0.1", redis.port, sidecar.endpoint, "adapter-1")


def test_every_entry_is_done_despite_kills_under_load(lab, example, redis, start_adapter):
    sidecar = lab.sidecar(*QUICK_HEARTBEATS, "--reclaim-window", "200ms")
    example("first_worker.cpp", sidecar.endpoint)
    example("async_worker.cpp", sidecar.endpoint)
    adapter = start_adapter(sidecar)

    expected = {}
    for victims in [[adapter], [sidecar], [adapter, sidecar], [adapter]]:
        numbers = range(len(expected), len(expected) + 500)
        jobs = [("square", {"n": n}) if n % 2 else ("sleep", {"sleep_ms": 4}) for n in numbers]
        expected |= {
            entry: {"square": n * n} if n % 2 else {} for entry, n in zip(redis.add(*jobs), numbers, strict=True)
        }
        until(lambda enough=numbers.start: redis.result_count() > enough)
        for victim in victims:
            victim.kill()
        assert redis.pending_count() > 0, "the kill must find work in flight"
        for victim in victims:
            victim.start()

    until(lambda: redis.result_count() >= len(expected))
    results = redis.results()
    assert len(results) == len(expected)
    assert {entry: json.loads(detail) for entry, outcome, detail in results if outcome == "completed"} == expected
    assert redis.pending_count() == 0


def test_a_running_job_stays_pending_and_is_not_repeated_after_both_die(lab, redis, start_adapter):
    sidecar = lab.sidecar(*QUICK_HEARTBEATS, "--reclaim-window", "1m")
    runs, gate = lab.folder / "runs", lab.folder / "gate"
    script = 'echo run >>runs; until [ -e gate ] || ! kill -0 "$PPID"; do sleep 0.02; done'
    work = ("work", "--connect", sidecar.endpoint, "--type", "slow", "--", "sh", "-c", script)
    owner = lab.jobstream(*work, cwd=lab.folder)
    adapter = start_adapter(sidecar)
    [entry] = redis.add(("slow", {}))
    until(runs.exists)

    # With the owner frozen, only `again` keeps the job from the idle gateway.
    owner.signal(signal.SIGSTOP)
    adapter.kill()
    sidecar.restart()
    lab.jobstream(*work, cwd=lab.folder)
    until(sidecar.subscribed_gateways)
    adapter.start()
    until(lambda: sidecar.metric("jobs_waiting") == 1)
    owner.signal(signal.SIGCONT)
    until(lambda: sidecar.metric("jobs_active") == 1)
    assert (redis.pending_count(), redis.results()) == (1, [])

    gate.touch()
    assert [result[:2] for result in until(redis.results)] == [(entry, "completed")]
    assert (redis.pending_count(), runs.read_text()) == (0, "run\n")


def test_a_result_that_was_sent_but_not_recorded_is_not_made_again(lab, gate, redis, start_adapter):
    sidecar = lab.sidecar()
    lab.jobstream("work", "--connect", sidecar.endpoint, "--type", "t", *gate.command)
    adapter = start_adapter(sidecar)
    [entry] = redis.add(("t", {}))
    gate.wait_for_starts(1)
    adapter.signal(signal.SIGSTOP)
    until(lambda: adapter.proc_state() == "T")
    gate.open()
    until(lambda: sidecar.metric("commands_total", op="complete") == 1)
    adapter.restart()
    assert [result[:2] for result in until(redis.results)] == [(entry, "completed")]
    assert len(gate.starts()) == 1
    until(lambda: sidecar.metric("commands_total", op="confirm") == 1)


def test_entries_that_cannot_succeed_are_recorded_and_block_nothing(lab, example, redis, start_adapter):
    sidecar = lab.sidecar("--max-job-bytes", "1KiB")
    example("first_worker.cpp", sidecar.endpoint)
    # A pending entry that was trimmed away comes back without fields.
    [trimmed] = redis.add(("square", {"n": 1}))
    redis.call("XGROUP CREATE jobs jobstream 0", "XREADGROUP GROUP jobstream adapter-1 STREAMS jobs >")
    redis.call(f"XDEL jobs {trimmed}")
    not_json, no_type = redis.call("XADD jobs * job_type square variables {", "XADD jobs * variables {}")
    failing, huge, good = redis.add(("square", {}), ("square", {"n": "x" * 2000}), ("square", {"n": 2}))
    start_adapter(sidecar)
    until(lambda: redis.result_count() == 6)
    assert {entry: outcome for entry, outcome, _ in redis.results()} == {
        trimmed: "invalid",
        not_json: "invalid",
        no_type: "invalid",
        failing: "failed",
        huge: "returned",
        good: "completed",
    }
    assert redis.pending_count() == 0


def test_the_adapter_exits_when_redis_goes(lab, redis, start_adapter):
    sidecar = lab.sidecar()
    adapter = start_adapter(sidecar)
    redis.add(("square", {"n": 1}))
    until(lambda: sidecar.metric("jobs_waiting") == 1)
    redis.server.kill()
    assert adapter.wait() == 1
    assert "redis_adapter: " in adapter.stderr()


def blocked_reader(redis):
    return until(lambda: next((client for client in redis.clients() if "b" in client["flags"]), None))


def test_a_job_that_outlasts_the_idle_timeout_is_recorded(lab, gate, redis, start_adapter):
    sidecar = lab.sidecar()
    lab.jobstream("work", "--connect", sidecar.endpoint, "--type", "t", *gate.command)
    adapter = start_adapter(sidecar)
    [entry] = redis.add(("t", {}))
    gate.wait_for_starts(1)
    blocked_reader(redis)
    redis.call("CONFIG SET timeout 1")
    # Redis spares a blocked client, so this is the reader.
    until(lambda: len(redis.clients()) == 1)
    gate.open()
    until(lambda: redis.results() or not adapter.running())
    assert [result[:2] for result in redis.results()] == [(entry, "completed")]
    assert adapter.running() and len(gate.starts()) == 1


def test_a_read_that_ends_with_nil_is_repeated(lab, redis, start_adapter):
    sidecar = lab.sidecar()
    adapter = start_adapter(sidecar)
    assert redis.call(f"CLIENT UNBLOCK {blocked_reader(redis)['id']}") == [1]
    redis.add(("square", {"n": 1}))
    until(lambda: sidecar.metric("jobs_waiting") == 1 or not adapter.running())
    assert adapter.running()


def test_both_connections_have_keepalive(lab, redis, start_adapter):
    start_adapter(lab.sidecar())
    blocked_reader(redis)
    command = ["ss", "--tcp", "--options", "--no-header", "state", "established", "dport", f"= :{redis.port}"]
    until(lambda: subprocess.check_output(command, text=True).count("timer:(keepalive") == 2)


def test_in_a_cluster_any_node_will_do(lab, example):
    sidecar, (owner, other) = lab.sidecar(), start_cluster(lab)
    example("first_worker.cpp", sidecar.endpoint)
    adapter = example("redis_adapter.cpp", "127.0.0.1", other.port, sidecar.endpoint, "adapter-1")
    [good], [invalid] = owner.add(("square", {"n": 3})), owner.call("XADD jobs * variables {}")
    until(lambda: owner.result_count() == 2 or not adapter.running())
    assert adapter.running(), adapter.stderr()
    assert {entry: outcome for entry, outcome, _ in owner.results()} == {good: "completed", invalid: "invalid"}
    assert owner.pending_count() == 0
