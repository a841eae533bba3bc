"""Flags, settings, endpoints, and what the commands say when something is wrong."""

import json
import os
import re
import signal
import socket

import msgpack
import pytest
import zmq
from support.lab import ROOT, free_port, has_ipv6, until

COMMANDS = ["serve", "activate", "work", "tap", "status", "job", "evict", "drain", "keygen", "demo", "completion"]
COMMANDS += ["pause", "resume", "limit", "cancel", "cordon", "uncordon"]
ANY_PORTS = ["--listen", "127.0.0.1:0", "--push", "127.0.0.1:0", "--http", "127.0.0.1:0"]


def test_help_has_an_example_and_the_reference_has_every_flag(lab):
    reference = (ROOT / "docs/commands.md").read_text()
    assert re.fullmatch(r"jobstream \d+\.\d+\.\d+\n", lab.run("--version").stdout())
    for command in COMMANDS:
        text = lab.run(command, "--help").stdout()
        assert f"jobstream {command}" in text.partition("Example:")[2]
        assert [flag for flag in re.findall(r"^  (--[a-z-]+)", text, re.M) if f"`{flag}" not in reference] == []


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["serve", "--job-memroy", "1GiB"], "--job-memroy"),
        (["serve", "--job-memory", "lots"], '--job-memory: "lots" is not a size'),
        (["serve", "--heartbeat-interval", "5"], '--heartbeat-interval: "5" is not a time'),
        (["serve", "--heartbeat-interval", "4s"], "at least twice"),
        (["serve", "--max-attempts", "0"], "--max-attempts"),
        (["serve", "--listen", "5570"], "--listen: the endpoint"),
        (["serve", "--namespace", "a/\x1b"], '"a/\\u001b"'),
        (["serve", "--config", "absent.conf"], '"absent.conf": No such file'),
        (["serve", "--secret-key", "k"], "--authorized-keys"),
        (["work", "--", "cat"], "--type is required"),
        (["work", "--tpye", "t", "--", "cat"], "--tpye"),
        (["work", "--type", "t", "--fetch", "a,,b", "--", "cat"], "--fetch: it must be"),
        (["evict"], "GATEWAY is required; for example: jobstream evict"),
        (["work", "--type", "t"], "COMMAND is required"),
        (["work", "--type", "t", "--", "no such program"], "sh -c"),
        (["activate", "absent.jsonl"], "cannot read absent.jsonl"),
        (["activate", "."], "Is a directory"),
        (["fly", "--help"], 'unknown command "fly"'),
    ],
)
def test_bad_input_gets_one_line(lab, arguments, cause):
    command = lab.run(*arguments)
    assert command.code == 2 and cause in command.stderr() and command.stderr().count("\n") == 1


@pytest.mark.parametrize("flag", ["--listen", "--push", "--http"])
def test_a_port_in_use_gets_one_line(lab, flag):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        others = [f"{other}=127.0.0.1:0" for other in ANY_PORTS[::2] if other != flag]
        command = lab.run("serve", *others, flag, address)
    assert command.code == 1 and command.stderr().count("\n") == 1
    assert address in command.stderr() and "already in use" in command.stderr()


def test_an_ipc_path_in_use_is_left_alone(lab):
    endpoint, precious = f"ipc://{lab.folder}/s", lab.job_file([{}])
    sidecar = lab.sidecar(listen=endpoint)
    assert "already in use" in lab.run("serve", *ANY_PORTS, "--listen", endpoint).stderr()
    assert "not a socket" in lab.run("serve", *ANY_PORTS, "--listen", f"ipc://{precious}").stderr()
    assert precious.read_text() == "{}\n" and lab.run("status", "--connect", endpoint).code == 0
    sidecar.signal(signal.SIGTERM)
    assert sidecar.wait() == 0 and not (lab.folder / "s").exists()


def test_flags_outrank_the_environment_which_outranks_the_file(lab, connect):
    config = lab.folder / "jobstream.conf"
    config.write_text("max-job-bytes = 1KiB\nmax_message_bytes = 2KiB\nheartbeat-interval = 3ms\n")
    settings = {"CONFIG": config, "MAX_MESSAGE_BYTES": "5KiB", "HEARTBEAT_INTERVAL": "6ms", "PORT": "tcp://10.0.0.1:1"}
    environment = {**os.environ, **{f"JOBSTREAM_{name}": str(value) for name, value in settings.items()}}
    sidecar = lab.sidecar("--heartbeat-interval", "700ms", env=environment)
    welcome = connect(sidecar.endpoint).hello("broker", "b").welcome
    assert [welcome[name] for name in ("max_job_bytes", "max_message_bytes", "heartbeat_ms")] == [1024, 5120, 700]
    assert "warning" not in sidecar.wait_for_stderr("opened")


def test_help_is_shown_even_beside_a_bad_value(lab):
    command = lab.run("work", "--capacity", "0", "--help")
    assert command.code == 0 and "(default: one for each processor)" in command.stdout()


def test_a_bad_setting_is_named_where_it_was_written(lab):
    config = lab.folder / "jobstream.conf"
    config.write_text("namespace = a, b\nmax-workers = few\n")
    assert 'line 2, max-workers: "few" is not a whole number' in lab.run("serve", "--config", config).stderr()
    command = lab.run("serve", "--config", config, env={**os.environ, "JOBSTREAM_MAX_WORKERS": "many"})
    assert command.code == 2 and 'JOBSTREAM_MAX_WORKERS: "many" is not a whole number' in command.stderr()


def test_a_value_that_is_outranked_is_not_checked(lab):
    environment = {**os.environ, "JOBSTREAM_MAX_WORKERS": "many", "JOBSTREAM_NAMESPACE": "default, other,"}
    sidecar = lab.sidecar("--max-workers", 5, env=environment)
    assert lab.run("status", "--connect", sidecar.endpoint, "--namespace", "other").code == 0


@pytest.mark.parametrize(
    ("why", "explanation"),
    [
        ("last_attempt", "because it is on its last attempt"),
        ("pushes_backed_up", "take up --job-memory"),
        ("eclipse\x1b", 'does not know: "eclipse\\u001b".'),
    ],
)
def test_job_explains_why_a_job_waits(lab, why, explanation):
    """The sidecar is a mock, since no real one gives a reason that is unknown."""
    context = lab.enter_context(zmq.Context())
    sidecar = lab.enter_context(context.socket(zmq.ROUTER))
    sidecar.linger = 0
    port = sidecar.bind_to_random_port("tcp://127.0.0.1")
    command = lab.jobstream("job", "k", "--connect", f"127.0.0.1:{port}")
    job = {"key": "k", "job_type": "t", "broker": "b", "state": "waiting", "waiting_ms": 5, "why": why}
    welcome = {"session": "s", "epoch": "e", "heartbeat_ms": 1000, "session_timeout_ms": 60_000}
    reply = {"op": "ok", **welcome, "max_job_bytes": 4096, "max_message_bytes": 4096, "jobs": [job]}

    def answer_until_it_exits():
        while sidecar.poll(10):
            *envelope, body = sidecar.recv_multipart()
            sidecar.send_multipart([*envelope, msgpack.packb({**reply, "id": msgpack.unpackb(body).get("id")})])
        return not command.running()

    until(answer_until_it_exits)
    assert command.wait() == 0 and explanation in command.stdout()


@pytest.mark.parametrize("form", ["localhost:{port}", "tcp://[::1]:{port}", "ipc://{folder}/{port}"])
def test_a_job_runs_over_each_form_of_endpoint(lab, form):
    if "::1" in form and not has_ipv6():
        pytest.skip("this machine has no IPv6 loopback")
    listen, push = (form.format(port=free_port(), folder=lab.folder) for _ in range(2))
    lab.sidecar(listen=listen, push=push)
    lab.jobstream("work", "--connect", listen, "--type", "t", "--", "true")
    assert lab.run("activate", "--connect", listen, lab.job_file([{"job_type": "t"}])).code == 0


@pytest.mark.parametrize("silent", [False, True])
def test_a_command_that_cannot_reach_its_sidecar_says_so(lab, silent):
    port = free_port()
    if silent:
        lab.enter_context(socket.create_server(("127.0.0.1", port)))
    address = f"127.0.0.1:{port}"
    waiting = [
        lab.jobstream("work", "--connect", address, "--type", "t", "--", "true"),
        lab.jobstream("activate", "--connect", address, lab.job_file([{"job_type": "t"}])),
        lab.jobstream("tap", "--push", address),
    ]
    ending = [lab.jobstream(*words, "--connect", address) for words in (["status", "--json"], ["job", 1], ["drain"])]
    until(lambda: all(f"cannot reach tcp://{address}" in command.stderr_so_far() for command in waiting + ending))
    assert [command.wait() for command in ending] == [1, 1, 1] and all(command.running() for command in waiting)
    assert "cannot reach" in json.loads(ending[0].stdout())["sidecars"][0]["error"]


@pytest.mark.heavy
def test_a_name_that_is_slow_to_resolve_delays_no_other_sidecar(lab, resolver):
    sidecar = lab.sidecar()
    resolver.answer("slow.test", "hang")
    flags = ["--connect", "slow.test:1", "--connect", sidecar.endpoint.replace("127.0.0.1", "localhost")]
    gateway = lab.jobstream("work", *flags, "--type", "t", "--", "true", env=resolver.environment)
    assert lab.run("activate", "--connect", sidecar.endpoint, lab.job_file([{"job_type": "t"}])).code == 0
    gateway.wait_for_stderr("cannot reach tcp://slow.test:1: it does not answer")
    gateway.signal(signal.SIGTERM)
    assert gateway.wait() == 0


def test_work_waits_for_room_for_its_worker(lab, connect):
    sidecar = lab.sidecar("--max-workers", 1)
    first = connect(sidecar.endpoint).hello("gateway", "first").add_worker("t")
    gateway = lab.jobstream("work", "--connect", sidecar.endpoint, "--type", "t", "--", "true")
    gateway.wait_for_stderr("--max-workers")
    first.ok("bye")
    assert lab.run("activate", "--connect", sidecar.endpoint, lab.job_file([{"job_type": "t"}])).code == 0
