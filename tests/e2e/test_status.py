"""The totals, controls and rates of `status`."""

import os
import pty
import re
import termios

from support.lab import free_port, until


class Peers:
    """A broker, and a gateway that serves the type "t" for all tenants."""

    def __init__(self, connect, sidecar):
        self.broker = connect(sidecar.endpoint).hello("broker", "b")
        self.gateway = connect(sidecar.endpoint).hello("gateway", "gw").subscribe()
        self.gateway.add_worker("t", 1000, all_tenants=True)

    def finish(self, completed, failed):
        self.broker.ok("offer", jobs=[{"key": key, "job_type": "t"} for key in range(completed + failed)])
        reports = [{"lease": job["lease"], "error": "no"} for job in self.gateway.take_jobs(completed + failed)]
        self.gateway.ok("complete", jobs=reports[:completed])
        self.gateway.ok("fail", jobs=reports[completed:])


def rates_in(watcher):
    """COMPLETED/S and FAILED/S, from each round's first table."""
    rows = re.findall(r"(?:\A|Totals of ).*\n(?:.*\n)*?.*FAILED/S\n +t .* (\S+) +(\S+)\n", watcher.stdout())
    return [(float(completed), float(failed)) for completed, failed in rows]


def test_several_sidecars_open_with_totals(lab, connect):
    sidecars = [lab.sidecar(), lab.sidecar()]
    flags = [f"--connect={each.endpoint}" for each in sidecars]
    for count, sidecar in enumerate(sidecars, 1):
        Peers(connect, sidecar).finish(completed=10 * count, failed=count)
        unserved = [{"key": key, "job_type": "u"} for key in range(count)]
        connect(sidecar.endpoint).hello("broker", "c").ok("offer", jobs=unserved)
    lab.run("pause", "u", "--for", "1h", flags[1])

    totals, _, rest = lab.run("status", *flags).stdout().partition(f"{sidecars[0].endpoint}, namespace")
    assert totals.startswith("Totals of 2 sidecars, namespace default\n")
    assert re.search(r"\n  t +1 +0 +0 +- +30 +3 +-\n  u +0 +0 +3 +[\d.]+m?s +- +- +2 paused\n", totals)
    assert re.search(rf"paused +u +until \S+ \(\d+m from now\) +ONLY 1 OF 2, not {sidecars[0].endpoint} ", totals)
    assert len(re.findall(r" gw +t +\(all\) ", rest)) == 2

    partial = lab.run("status", *flags, f"--connect=127.0.0.1:{free_port()}")
    assert partial.code == 1 and partial.stdout().startswith("Totals of ONLY 2 OF 3 sidecars")


def test_watch_has_rates_for_one_sidecar(lab, connect):
    sidecar = lab.sidecar()
    peers = Peers(connect, sidecar)
    peers.finish(completed=500, failed=1)
    watcher = lab.jobstream("status", "--watch", "--connect", sidecar.endpoint)
    assert until(lambda: rates_in(watcher)) == [(0, 0)]
    peers.finish(completed=0, failed=100)
    # A round takes at least a second.
    completed, failed = until(lambda: re.search(r"FAILED/S\n +t .* (\S+) +(?!0\.0)(\S+)\n", watcher.stdout())).groups()
    assert float(completed) == 0 and 0 < float(failed) <= 100


def test_rates_do_not_jump_when_a_sidecar_comes_or_goes(lab, connect):
    """A link leads the watcher to each sidecar only once its counts stand still, so any rate but 0 is wrong."""
    steady, link = lab.sidecar(), lab.folder / "link"
    Peers(connect, steady).finish(completed=1, failed=1)
    watcher = lab.jobstream("status", "--watch", "--connect", steady.endpoint, "--connect", f"ipc://{link}")
    earlier = None
    for count in (100, 500, 20):
        sidecar = lab.sidecar("--listen", f"ipc://{lab.folder}/{count}")
        Peers(connect, sidecar).finish(completed=count, failed=count)
        link.unlink(missing_ok=True)
        link.symlink_to(lab.folder / str(count))
        if earlier:
            earlier.kill()
        earlier = sidecar
        until(lambda total=count + 1: len(re.findall(rf" {total} +{total}\s", watcher.stdout())) >= 2)
    assert set(rates_in(watcher)) == {(0, 0)}


def test_watch_keeps_the_totals_on_a_terminal(lab, connect):
    sidecars = [lab.sidecar(), lab.sidecar()]
    for sidecar in sidecars:
        Peers(connect, sidecar).finish(completed=1, failed=1)
    screen, terminal = pty.openpty()
    for descriptor in (screen, terminal):
        lab.callback(os.close, descriptor)
    termios.tcsetwinsize(terminal, (12, 120))
    lab.jobstream("status", "--watch", *(f"--connect={each.endpoint}" for each in sidecars), stdout=terminal)
    shown = b""
    while shown.count(b"\x1b[2J") < 2:
        shown += os.read(screen, 4096)
    first_round = shown.split(b"\x1b[2J")[1].decode()
    assert "Totals of 2" in first_round and "more without --watch" in first_round and first_round.count("\n") < 12
