"""`pause`, `resume`, `limit`, `cordon` and `uncordon`."""

import os
import pwd
import re
import socket

import pytest
from support.lab import free_port, until
from support.meddler import Meddler
from support.work import activate, work


def at(*sidecars):
    return [f"--connect={each.endpoint}" for each in sidecars]


def controls_of(sidecar, namespace="default"):
    return {(each["kind"], each["name"]): each for each in sidecar.status(namespace).get("controls", [])}


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("pause", "TYPE is required; for example: jobstream pause"),
        ("pause t\x1b", "TYPE: it must be"),
        ("pause t --for 10", '--for: "10" is not a time'),
        ("pause t --for 0", "is not from 1ms to 365d"),
        ("resume t --for 1m", "--for"),
        ("limit t", "--rate is required"),
        *((f"limit t --rate {zero}", "use `jobstream pause`") for zero in ["0", "0/s", "0.0/h"]),
        *((f"limit t --rate={bad}", "is not a rate such as") for bad in ["10", "10/", "/s", "-1/s", "nan/s", "1/0s"]),
        *((f"limit t --rate {bad}", "from 0.000001 to") for bad in ["inf/s", "2e9/s", "0.001/h"]),
        ("cordon a/b", "GATEWAY: it must be"),
        ("uncordon", "GATEWAY is required"),
        ("cancel", "KEY is required"),
        ("cancel k --key-type number", '"k" is not a number'),
        ("cancel 1 --key-type float", "is not one of number, string"),
        ("completion fish", "is not one of bash, zsh"),
    ],
)
def test_bad_input_gets_one_line(lab, words, cause):
    command = lab.run(*words.split(), *([] if "completion" in words else [f"--connect=127.0.0.1:{free_port()}"]))
    assert command.code == 2 and cause in command.stderr() and command.stderr().count("\n") == 1


def test_a_pause_lets_running_jobs_finish_and_is_logged_with_its_user(lab, gate):
    sidecar = lab.sidecar()
    work(lab, sidecar, "--capacity", 1, *gate.command)
    broker = activate(lab, sidecar, [{}, {}])
    gate.wait_for_starts(1)
    pause = lab.run("pause", "t", *at(sidecar))
    assert (pause.code, pause.stderr()) == (0, "")
    assert pause.stdout() == f'{sidecar.endpoint}: paused "t" until it is resumed.\n'
    gate.open()
    until(broker.json_lines)
    assert "its type is paused" in lab.run("job", 2, *at(sidecar)).stdout() and len(gate.starts()) == 1

    who = f"{pwd.getpwuid(os.getuid()).pw_name}-{socket.gethostname()}-{pause.popen.pid}-"
    until(lambda: re.search(rf'operator default/{re.escape(who)}.*paused job type "t"', sidecar.stderr_so_far()))
    status = lab.run("status", *at(sidecar)).stdout()
    assert re.search(rf"paused +t +until it is resumed +operator {re.escape(who)}", status) and "1 paused" in status
    assert lab.run("resume", "t", *at(sidecar)).code == 0 and broker.wait() == 0


def test_a_pause_can_end_by_itself(lab):
    sidecar = lab.sidecar()
    (answer,) = lab.run("pause", "t", "--for", "1s", "--json", *at(sidecar)).json_lines()[0]["sidecars"]
    (control,) = answer["controls"]
    assert control["until"] - control["set_at"] == 1000
    work(lab, sidecar, "--", "true")
    assert activate(lab, sidecar, [{}]).wait() == 0


@pytest.mark.parametrize("words", ["pause typo", "limit typo --rate 1/s", "cordon typo"])
def test_a_control_that_may_be_in_vain_is_set_with_remarks(lab, words):
    sidecar = lab.sidecar()
    for _ in range(2):
        command = lab.run(*words.split(), *at(sidecar))
        assert command.code == 0 and [name for _, name in controls_of(sidecar)] == ["typo"]
        assert f"no broker at {sidecar.endpoint} remembers" in command.stderr()
        assert re.search(r'no sidecar knows the (job type|gateway) "typo"', command.stderr())


def test_only_lifting_a_control_that_was_never_set_looks_like_a_typo(lab):
    sidecar = lab.sidecar()
    lab.run("pause", "t", *at(sidecar))
    assert "no sidecar knows" in lab.run("resume", "typo", *at(sidecar)).stderr()
    assert lab.run("resume", "t", *at(sidecar)).stderr() == ""


@pytest.mark.parametrize(
    ("rate", "per_second", "share"),
    [("10/s", 5, "5/s"), ("0.5/s", 0.25, "0.25/s"), ("100/m", 5 / 6, "50/m"), ("36/h", 0.005, "18/h")],
)
def test_a_rate_is_shared_out_equally(lab, rate, per_second, share):
    sidecars = [lab.sidecar(), lab.sidecar()]
    limit = lab.run("limit", "t", "--rate", rate, *at(*sidecars))
    assert limit.code == 0 and limit.stdout().count(f'limited "t" to {share}, its share of {rate} over 2') == 2
    assert [controls_of(each)["rate", "t"]["per_second"] for each in sidecars] == pytest.approx([per_second] * 2)
    assert re.search(rf"limited +t +to {rate.replace('0.5/s', '30/m')} ", lab.run("status", *at(*sidecars)).stdout())
    assert lab.run("limit", "t", "--rate", "none", *at(*sidecars)).code == 0
    assert [controls_of(each) for each in sidecars] == [{}, {}]


def test_a_sidecar_at_two_addresses_counts_once(lab, connect):
    sidecars = [lab.sidecar("--name", "twin"), lab.sidecar("--name", "twin")]
    flags = at(*sidecars, lab.enter_context(Meddler(sidecars[0].endpoint)))
    connect(sidecars[0].endpoint).hello("broker", "b").ok("offer", jobs=[{"key": 1, "job_type": "t"}])
    assert f"the same sidecar as {sidecars[0].endpoint}" in lab.run("limit", "t", "--rate", "10/s", *flags).stdout()
    assert [controls_of(each)["rate", "t"]["per_second"] for each in sidecars] == [5, 5]
    totals = lab.run("status", *flags).stdout().partition("tcp://")[0]
    assert "Totals of 2 sidecars" in totals and "to 10/s" in totals and re.search(r"t +0 +0 +1 ", totals)
    assert lab.run("cancel", 1, *flags).code == 0


@pytest.mark.parametrize("words", ["pause t", "limit t --rate 6/s", "cordon t"])
def test_a_sidecar_that_misses_a_change_fails_the_command(lab, words):
    sidecars, absent = [lab.sidecar(), lab.sidecar()], f"127.0.0.1:{free_port()}"
    command = lab.run(*words.split(), *at(*sidecars), "--connect", absent)
    assert command.code == 1 and absent in command.stderr() and "1 of 3 sidecars missed the change" in command.stderr()
    assert [control.get("per_second", 3) for each in sidecars for control in controls_of(each).values()] == [3, 3]


def test_a_cordon_outlasts_a_reconnect_and_status_says_when_it_is_empty(lab, gate):
    idle, busy = lab.sidecar(), lab.sidecar()
    both = at(idle, busy)

    def state(*more_flags):
        return re.search(r"cordoned +gw +(.*?)  ", lab.run("status", *both, *more_flags).stdout())[1]

    gateway = lab.jobstream("work", *both, "--name", "gw", "--type", "t", "--capacity", 1, *gate.command)
    broker = activate(lab, busy, [{}, {}])
    gate.wait_for_starts(1)
    assert lab.run("cordon", "gw", *both).code == 0 and state() == "1 running"
    gate.open()
    until(lambda: state() == "empty")
    assert state(f"--connect=127.0.0.1:{free_port()}") == "no job seen"
    gateway.kill()
    until(lambda: state() == "empty, not connected")
    gateway.start()
    until(lambda: "are cordoned" in lab.run("job", 2, *both).stdout() and busy.subscribed_gateways())
    assert len(gate.starts()) == 1
    assert lab.run("uncordon", "gw", *both).code == 0 and broker.wait() == 0


@pytest.mark.parametrize("words", ["pause t", "limit t --rate 1/s", "cordon gw", "cancel 1"])
def test_an_action_needs_the_operators_role_in_its_namespace(lab, connect, words):
    public = {name: lab.run("keygen", lab.folder / name).stdout().strip() for name in ("server", "ann", "gateway")}
    (lab.folder / "keys").write_text(f"operator team {public['ann']}\ngateway * {public['gateway']}\n")
    local = f"ipc://{lab.folder}/local"
    keys = ["--secret-key", lab.folder / "server.key_secret", "--authorized-keys", lab.folder / "keys"]
    sidecar = lab.sidecar("--listen", local, "--namespace", "default", "--namespace", "team", *keys)
    for namespace in ("default", "team"):
        connect(local).hello("broker", "b", namespace=namespace).ok("offer", jobs=[{"key": 1, "job_type": "t"}])

    def act(name, namespace):
        flags = ["--secret-key", lab.folder / f"{name}.key_secret", "--server-key", lab.folder / "server.key"]
        return lab.run(*words.split(), *at(sidecar), "--namespace", namespace, *flags)

    def is_untouched(namespace):
        return not controls_of(sidecar, namespace) and sidecar.metric("jobs_waiting", namespace=namespace) == 1

    for refused in (act("gateway", "team"), act("ann", "default")):
        assert refused.code == 1 and "refused" in refused.stderr()
    assert is_untouched("team")
    assert act("ann", "team").code == 0 and not is_untouched("team") and is_untouched("default")
    until(lambda: re.search(rf"operator team/\S+ \(key {re.escape(public['ann'])}\): \w+ed ", sidecar.stderr_so_far()))
