"""Three sidecars with moving partitions, whose real processes are killed, frozen and cut off while they work."""

import json
import signal
import time
from functools import partial

import pytest
from chaos.harness import HOLD_MS, Journal, freeze, seeded_chance, send_to_group, shuffled
from support.lab import JOBSTREAM, free_port, until
from support.proxy import Proxy

PODS, GATEWAYS, PARTITIONS = 3, 3, 4
ROUNDS = 4
BATCH = 500  # for each partition, before each fault
SESSION_TIMEOUT_S = 0.5


class Pod:
    """A sidecar behind two proxies."""

    def __init__(self, lab):
        push = f"tcp://127.0.0.1:{free_port()}"
        self.push_proxy = lab.enter_context(Proxy(push))
        timing = ["--heartbeat-interval=100ms", f"--heartbeat-timeout={SESSION_TIMEOUT_S}s", "--drain-timeout=1s"]
        flags = [*timing, f"--reclaim-window={HOLD_MS}ms", "--advertise-push", self.push_proxy.endpoint]
        self.sidecar = lab.sidecar(*flags, push=push)
        self.command_proxy = lab.enter_context(Proxy(self.sidecar.endpoint))


class Partition:
    """The test is its storage: a job is done once the current leader has printed its result.

    All partitions use the same keys with different inputs, so a result that crossed over would be wrong.
    """

    def __init__(self, lab, number, pod):
        self.lab, self.number, self.results, self.offered, self.term = lab, number, {}, 0, 0
        self.elect(pod)

    def input_of(self, key):
        return key * PARTITIONS + self.number

    def elect(self, pod):
        """The new leader offers the jobs that have no result, from a file that it follows."""
        self.pod, self.term, self.read_bytes = pod, self.term + 1, 0
        self.jobs_path = self.lab.job_file([])
        self._append_jobs(key for key in range(self.offered) if key not in self.results)
        flags = ["--connect", pod.command_proxy.endpoint, "--name", f"p{self.number}", "--term", self.term, "--again"]
        command = 'exec "$@" < <(tail -c +1 -f -s 0.01 --pid $$ "$0")'
        self.leader = self.lab.spawn("bash", "-c", command, self.jobs_path, JOBSTREAM, "activate", *flags)

    def _append_jobs(self, keys):
        with self.jobs_path.open("a") as file:
            file.writelines(
                f'{{"key":{key},"job_type":"square","variables":{{"n":{self.input_of(key)}}}}}\n' for key in keys
            )

    def offer(self, count):
        self._append_jobs(range(self.offered, self.offered + count))
        self.offered += count

    def count_unfinished(self):
        with self.leader.stdout_path.open("rb") as output:
            output.seek(self.read_bytes)
            for line in output.read().split(b"\n")[:-1]:
                self.read_bytes += len(line) + 1
                event = json.loads(line)
                assert event["event"] == "completed" and event["key"] not in self.results, event
                self.results[event["key"]] = event["variables"]["square"]
        return self.offered - len(self.results)

    def kill_leader(self):
        assert self.leader.running(), self.leader.stderr()
        self.leader.kill()
        self.count_unfinished()


class Cluster:
    def __init__(self, lab, chance):
        self.lab, self.chance, self.journal = lab, chance, Journal(lab)
        self.pods = [Pod(lab) for _ in range(PODS)]
        self.gateways = [self.start_gateway(f"gw-{number}") for number in range(GATEWAYS)]
        self.partitions = [Partition(lab, number, self.pods[number % PODS]) for number in range(PARTITIONS)]

    def start_gateway(self, name):
        return self.journal.start_gateway(name, [pod.command_proxy.endpoint for pod in self.pods])

    def count_unfinished(self):
        return sum(partition.count_unfinished() for partition in self.partitions)

    def busy_partition(self):
        return self.chance.choice([each for each in self.partitions if each.count_unfinished()] or self.partitions)

    def busy_pod(self):
        return self.busy_partition().pod

    def pod_other_than(self, pod):
        return self.chance.choice([each for each in self.pods if each is not pod])

    def note_doomed(self, gateway):
        self.journal.note("doomed", gateway.popen.pid)

    def freeze(self, process):
        length_s = self.chance.uniform(0.2, 2) * SESSION_TIMEOUT_S
        freeze(partial(send_to_group, process), partial(time.sleep, length_s))

    def move_after_a_brokers_crash(self):
        partition = self.busy_partition()
        partition.kill_leader()
        partition.elect(self.pod_other_than(partition.pod))

    def move_after_a_pods_crash(self):
        pod = self.busy_pod()
        pod.sidecar.kill()
        self.evacuate(pod)

    def move_after_a_drain(self):
        pod = self.busy_pod()
        pod.sidecar.signal(signal.SIGTERM)
        assert pod.sidecar.wait() == 0
        self.evacuate(pod)

    def evacuate(self, pod):
        for partition in self.partitions:
            if partition.pod is pod:
                partition.kill_leader()
                partition.elect(self.pod_other_than(pod))
        pod.sidecar.start()

    def move_from_a_leader_that_lives_on(self):
        """The old leader sleeps through the election, and wakes with jobs that it takes for unfinished."""
        partition = self.busy_partition()
        old = partition.leader
        send_to_group(old, signal.SIGSTOP)
        until(lambda: old.proc_state() == "T")
        partition.count_unfinished()
        partition.elect(self.pod_other_than(partition.pod))
        partition.offer(1)
        until(lambda: partition.count_unfinished() == 0)
        send_to_group(old, signal.SIGCONT)
        assert old.wait() == 1 and "deposed" in old.stderr(), old.stderr()

    def kill_gateway(self):
        gateway = self.chance.choice(self.gateways)
        self.note_doomed(gateway)
        gateway.restart()

    def kill_sidecar(self):
        self.busy_pod().sidecar.restart()

    def kill_broker(self):
        partition = self.busy_partition()
        partition.kill_leader()
        partition.elect(partition.pod)

    def freeze_gateway(self):
        self.freeze(self.chance.choice(self.gateways))

    def freeze_sidecar(self):
        self.freeze(self.busy_pod().sidecar)

    def freeze_broker(self):
        self.freeze(self.busy_partition().leader)

    def cut_push_connections(self):
        self.busy_pod().push_proxy.cut()

    def cut_command_connections(self):
        self.busy_pod().command_proxy.cut()

    def silence_one_kind_of_connection(self):
        pod = self.busy_pod()
        self.chance.choice([pod.push_proxy, pod.command_proxy]).silence()

    def start_a_namesake(self):
        sidecar = self.busy_pod().sidecar
        before = sidecar.metric("sessions_ended_total", role="gateway", reason="replaced")
        self.note_doomed(self.gateways[0])
        twin = self.start_gateway("gw-0")
        self.note_doomed(twin)
        until(lambda: sidecar.metric("sessions_ended_total", role="gateway", reason="replaced") >= before + 2)
        twin.kill()
        self.gateways[0].restart()


FAULTS = [
    *(Cluster.move_after_a_brokers_crash, Cluster.move_after_a_pods_crash, Cluster.move_after_a_drain),
    Cluster.move_from_a_leader_that_lives_on,
    *(Cluster.kill_gateway, Cluster.kill_sidecar, Cluster.kill_broker),
    *(Cluster.freeze_gateway, Cluster.freeze_sidecar, Cluster.freeze_broker),
    *(Cluster.cut_push_connections, Cluster.cut_command_connections, Cluster.silence_one_kind_of_connection),
    Cluster.start_a_namesake,
]


def read_journal(journal):
    """Returns the jobs that started, and each start whose job's last gateway was still alive and well."""
    last_pid_by_job, doomed, needless_starts, fault = {}, set(), [], None
    for kind, *words in journal.lines():
        if kind == "fault":
            fault = " ".join(words)
        elif kind == "doomed":
            doomed.update(words)
        elif kind == "start":
            pid, job, _ = words
            if job in last_pid_by_job and last_pid_by_job[job] not in doomed:
                needless_starts.append(f"{job} after fault {fault}")
            last_pid_by_job[job] = pid
    return last_pid_by_job.keys(), needless_starts


@pytest.mark.heavy
def test_no_job_is_lost_and_none_starts_again_unless_its_gateway_died(lab):
    chance = seeded_chance()
    cluster = Cluster(lab, chance)
    for number, fault in enumerate(shuffled(chance, FAULTS, ROUNDS)):
        for partition in cluster.partitions:
            partition.offer(BATCH)
        until(lambda: cluster.count_unfinished() <= PARTITIONS * BATCH * 3 // 4, 60)
        cluster.journal.note("fault", number, fault.__name__)
        fault(cluster)
    until(lambda: cluster.count_unfinished() == 0, 60)

    for partition in cluster.partitions:
        assert partition.results == {key: partition.input_of(key) ** 2 for key in range(partition.offered)}
    started, needless_starts = read_journal(cluster.journal)
    assert len(started) == sum(partition.offered for partition in cluster.partitions)
    assert needless_starts == []
