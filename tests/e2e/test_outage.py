"""Plays the runbook "Handle an outage" of docs/operations.md, with the very commands that it gives."""

import os
import re
import time

from support.lab import BUILD, ROOT, until

CHARGES_PER_BROKER, EMAILS_PER_BROKER = 15, 20
# It fails while the provider is down. The job that is followed reports progress until the test lets it finish.
CHARGE = """
echo >> charges
if [ -e down ]; then echo '{"code": "provider_down", "retry_after_ms": 100}'; exit 1; fi
while [ "$JOBSTREAM_KEY" = order-4711 ] && [ ! -e paid ]; do echo waiting >&"$JOBSTREAM_PROGRESS_FD"; sleep 0.1; done
echo '{"paid": true}'
"""


class Runbook:
    """Runs its lines in order, with the cluster's addresses replaced by those of the sidecars."""

    def __init__(self, lab, sidecars):
        section = (ROOT / "docs/operations.md").read_text().partition("## Handle an outage")[2].partition("\n## ")[0]
        text = "".join(re.findall(r"```sh\n(.*?) *```", section, re.S))
        for address, ours in {
            "--discover jobstream:5570": " ".join(f"--connect {each.endpoint}" for each in sidecars),
            "--discover jobstream:5571": " ".join(f"--push {each.push}" for each in sidecars),
            "broker-0.jobstream:5570": sidecars[0].endpoint,
            "kubectl exec broker-1 -c jobstream -- ": "",
            "ipc:///run/jobstream/command.sock": sidecars[1].endpoint,
        }.items():
            text = text.replace(address, ours)
        self.lab, self.lines = lab, [line.strip() for line in text.splitlines()]

    def start(self, expected):
        line = self.lines.pop(0)
        assert line.startswith(expected)
        environment = {**os.environ, "PATH": f"{BUILD}:{os.environ['PATH']}"}
        return self.lab.spawn("bash", "-c", line, cwd=self.lab.folder, env=environment)

    def run(self, expected, exit_code=0):
        command = self.start(expected)
        assert command.wait() == exit_code, command.stderr()
        return command.stdout()


def types_that_fail(watcher):
    """Those whose FAILED/S was above 0 in some round."""
    rows = re.findall(r"^  (\w+)(?: +\S+){6} +\d+\.\d +(\d+\.\d)$", watcher.stdout(), re.M)
    return {job_type for job_type, failed_per_second in rows if float(failed_per_second) > 0}


def test_an_outage_on_three_sidecars(lab, gate):
    sidecars = [lab.sidecar("--drain-timeout", "1s") for _ in range(3)]
    runbook = Runbook(lab, sidecars)
    everywhere = [f"--connect={each.endpoint}" for each in sidecars]

    def total(metric, **labels):
        return sum(each.metric(metric, **labels) for each in sidecars)

    (lab.folder / "down").touch()
    for _ in range(2):
        lab.jobstream("work", *everywhere, "--type=charge", "--capacity=2", "--", "sh", "-c", CHARGE, cwd=lab.folder)
    lab.jobstream("work", *everywhere, "--type=email", "--capacity=1", *gate.command)
    brokers = []
    for index, sidecar in enumerate(sidecars):
        jobs = [{"key": f"order-{4700 + 100 * index + n}", "job_type": "charge"} for n in range(CHARGES_PER_BROKER)]
        jobs += [{"key": f"email-{index}-{n}", "job_type": "email"} for n in range(EMAILS_PER_BROKER)]
        brokers.append(lab.jobstream("activate", "--connect", sidecar.endpoint, "--retries=100000", lab.job_file(jobs)))
    until(lambda: all(each.metric("jobs_finished_total", outcome="failed") for each in sidecars))

    watcher = runbook.start("jobstream status --watch")
    assert until(lambda: types_that_fail(watcher)) == {"charge"}
    assert watcher.stdout().startswith("Totals of 3 sidecars")

    runbook.run("jobstream pause charge")
    until(lambda: total("jobs_blocked", reason="paused") == 3 * CHARGES_PER_BROKER)
    until(lambda: all("paused" in broker.stderr_so_far() for broker in brokers))
    charges_before_the_pause = (lab.folder / "charges").read_text()

    runbook.run("jobstream drain")
    sidecars[1].wait()
    sidecars[1].start()
    sidecars[2].restart()  # a crash is no worse
    until(lambda: total("jobs_blocked", reason="paused") == 3 * CHARGES_PER_BROKER)
    until(lambda: all(len(each.subscribed_gateways()) == 3 for each in sidecars))
    status = runbook.run("jobstream status")
    assert re.search(r"paused +charge +until 2\d\d\d-", status) and "ONLY" not in status

    runbook.run("echo")
    urgent = runbook.start("jobstream activate")
    until(lambda: "workers_busy" in lab.run("job", "notice-1", "--json", *everywhere).stdout())
    gate.open()
    assert urgent.wait() == 0
    # Each sidecar may have pushed another job first, but not its backlog.
    assert [key for key, _, _ in gate.starts()].index("notice-1") < EMAILS_PER_BROKER / 2

    (lab.folder / "down").unlink()
    assert runbook.run("jobstream limit").count("to 3.333/s") == 3
    assert (lab.folder / "charges").read_text() == charges_before_the_pause
    resumed_at = time.monotonic()
    runbook.run("jobstream resume")

    tap = runbook.start("jobstream tap")
    until(lambda: " progress " in tap.stdout())
    (lab.folder / "paid").touch()
    until(lambda: re.search(r' completed .*key="order-4711".*"paid":true', tap.stdout()))
    assert re.search(r'job "order-4711" .* completed at .* and ran ', runbook.run("jobstream job", exit_code=1))

    assert [broker.wait() for broker in brokers] == [0, 0, 0]
    # Each sidecar has a third of the rate, and may start a second's worth at once.
    assert time.monotonic() - resumed_at >= CHARGES_PER_BROKER / (10 / 3) - 1
    assert [len(broker.json_lines()) for broker in brokers] == [CHARGES_PER_BROKER + EMAILS_PER_BROKER] * 3

    runbook.run("jobstream limit charge --rate none")
    assert not any("controls" in each.status() for each in sidecars) and runbook.lines == []
