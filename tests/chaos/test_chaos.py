"""Real processes, killed, frozen and cut off while they work. CHAOS_SEED chooses another order of faults."""

import collections
import json
import os
import random
import signal
import time

import pytest
from support.lab import BUILD, free_port, until
from support.proxy import Proxy

JOBS = 120_000
ROUNDS = 6
SESSION_TIMEOUT_S = 0.4


class Cluster:
    """The test is the broker's storage: a job is done once an activator has printed its result."""

    def __init__(self, lab, chance):
        self.lab, self.chance, self.results, self.offered = lab, chance, {}, 0
        push = f"tcp://127.0.0.1:{free_port()}"
        self.push_proxy = lab.enter_context(Proxy(push))
        timing = [
            "--heartbeat-interval",
            "100ms",
            "--heartbeat-timeout",
            f"{SESSION_TIMEOUT_S}s",
            "--reclaim-window",
            "300ms",
        ]
        self.sidecar = lab.sidecar(*timing, "--advertise-push", self.push_proxy.endpoint, push=push)
        self.command_proxy = lab.enter_context(Proxy(self.sidecar.endpoint))
        self.gateways = [self.gateway(f"gw-{number}") for number in range(3)]
        self.start_broker()

    def gateway(self, name):
        return self.lab.spawn(BUILD / "chaos_gateway", self.command_proxy.endpoint, name, self.lab.folder / "starts")

    def start_broker(self):
        """Offers the jobs that have no result, from a file that the broker follows."""
        self.jobs_path = self.lab.job_file([])
        self.append_jobs(key for key in range(self.offered) if key not in self.results)
        command = 'tail -c +1 -f -s 0.01 "$0" | "$1" activate --connect "$2" --name broker --again --retries 9'
        self.broker = self.lab.spawn(
            "sh", "-c", command, self.jobs_path, BUILD / "jobstream", self.command_proxy.endpoint
        )
        self.read_bytes = 0

    def append_jobs(self, keys):
        with self.jobs_path.open("a") as file:
            file.writelines(f'{{"key":{key},"job_type":"square","variables":{{"n":{key}}}}}\n' for key in keys)

    def offer(self, count):
        self.append_jobs(range(self.offered, self.offered + count))
        self.offered += count

    def collect(self):
        with self.broker.stdout_path.open("rb") as output:
            output.seek(self.read_bytes)
            for line in output.read().split(b"\n")[:-1]:
                self.read_bytes += len(line) + 1
                event = json.loads(line)
                assert event["event"] == "completed" and event["key"] not in self.results, event
                self.results[event["key"]] = event["variables"]["square"]
        return len(self.results)

    def freeze(self, process):
        os.killpg(process.popen.pid, signal.SIGSTOP)
        time.sleep(self.chance.uniform(0.2, 2) * SESSION_TIMEOUT_S)  # the fault's length, not a wait for anything
        os.killpg(process.popen.pid, signal.SIGCONT)

    def kill_gateway(self):
        self.chance.choice(self.gateways).restart()

    def kill_sidecar(self):
        self.sidecar.restart()

    def kill_broker(self):
        self.broker.kill()
        self.collect()
        self.start_broker()

    def freeze_gateway(self):
        self.freeze(self.chance.choice(self.gateways))

    def freeze_sidecar(self):
        self.freeze(self.sidecar)

    def freeze_broker(self):
        self.freeze(self.broker)

    def cut_push_connections(self):
        self.push_proxy.cut()

    def cut_command_connections(self):
        self.command_proxy.cut()

    def silence_one_kind_of_connection(self):
        self.chance.choice([self.push_proxy, self.command_proxy]).silence()

    def start_a_namesake(self):
        before = self.sidecar.metric("sessions_ended_total", role="gateway", reason="replaced")
        twin = self.gateway("gw-0")
        until(lambda: self.sidecar.metric("sessions_ended_total", role="gateway", reason="replaced") >= before + 2)
        twin.kill()


FAULTS = [
    *(Cluster.kill_gateway, Cluster.kill_sidecar, Cluster.kill_broker),
    *(Cluster.freeze_gateway, Cluster.freeze_sidecar, Cluster.freeze_broker),
    *(Cluster.cut_push_connections, Cluster.cut_command_connections, Cluster.silence_one_kind_of_connection),
    Cluster.start_a_namesake,
]


@pytest.mark.heavy
def test_no_job_is_lost(lab, capsys):
    seed = int(os.environ.get("CHAOS_SEED", "1"))
    chance = random.Random(seed)
    cluster, faults = Cluster(lab, chance), chance.sample(FAULTS * ROUNDS, len(FAULTS) * ROUNDS)
    batch = JOBS // len(faults)
    for fault in faults:
        cluster.offer(batch)
        until(lambda: cluster.collect() >= cluster.offered - batch + batch // 4, 60)
        fault(cluster)
    until(lambda: cluster.collect() == JOBS, 60)

    assert cluster.results == {key: key * key for key in range(JOBS)}
    starts = collections.Counter((lab.folder / "starts").read_text().split())
    assert len(starts) == JOBS
    with capsys.disabled():
        print(f"\nchaos, seed {seed}: {JOBS} jobs, {len(faults)} faults, 0 lost, {starts.total() - JOBS} repeated runs")
