"""Three pods on a real PostgreSQL, whose processes are killed, paused and stopped while jobs run and keep coming."""

import os
import signal
import time
from functools import partial

import pytest
from chaos import postgres_audit as audit
from chaos.harness import HOLD_MS, Journal, freeze, seeded_chance, send_to_group, shuffled
from chaos.postgres_jobs import Application
from support.lab import until
from support.postgres import Postgres, start_activator

PODS, GATEWAYS = 3, 3
ROUNDS = 2
JOBS, FIRST_BACKLOG = 100_000, 60_000
# Before each fault the backlog is topped up to this, so that no machine is fast enough to be idle at one.
LEAST_BACKLOG = 5_000
JOBS_BETWEEN_FAULTS = 500
SESSION_TIMEOUT_S = 1
PARTITION_LEASE_S = 2
PATIENCE_S = 120


class Pod:
    def __init__(self, lab, database):
        timing = ["--heartbeat-interval=200ms", f"--heartbeat-timeout={SESSION_TIMEOUT_S}s"]
        self.sidecar = lab.sidecar(*timing, "--drain-timeout=1s")
        flags = [f"--partition-lease={PARTITION_LEASE_S}s", "--retry-delay=50ms", "--max-retry-delay=200ms"]
        self.activator = start_activator(lab, database.url, self.sidecar, *flags)

    def is_busy(self):
        return self.activator.metric("postgres_jobs_in_flight") > 0 and self.sidecar.metric("jobs_active") > 0


class Cluster:
    """Each fault chooses a party that has work in progress, and waits for one if there is none."""

    def __init__(self, lab, database, chance):
        self.database, self.server, self.chance, self.journal = database, database.server, chance, Journal(lab)
        self.pods = [Pod(lab, database) for _ in range(PODS)]
        endpoints = [pod.sidecar.endpoint for pod in self.pods]
        self.gateways = {name: self.journal.start_gateway(name, endpoints) for name in map(str, range(GATEWAYS))}

    def assert_all_run(self):
        pods = [process for pod in self.pods for process in (pod.sidecar, pod.activator)]
        for process in (*pods, *self.gateways.values()):
            assert process.running(), process.stderr()

    def count_pending(self):
        return self.database.value("SELECT count(*) FROM jobstream.pending_jobs")

    def count_ended(self):
        """Only roughly, but cheaply enough to poll."""
        return self.database.value("SELECT last_value FROM public.audit_number_seq")

    def wait_for(self, condition, interval_s=0.05):
        def check():
            self.assert_all_run()
            return condition()

        return until(check, PATIENCE_S, pause=lambda _: time.sleep(interval_s))

    def wait_for_progress(self):
        goal = self.count_ended() + JOBS_BETWEEN_FAULTS
        self.wait_for(lambda: self.count_ended() >= goal)

    def wait_for_the_end(self):
        """Gives up only when no job ends for long, however slow the machine is."""
        while pending := self.count_pending():
            self.wait_for(lambda: self.count_pending() < pending, interval_s=0.3)

    def wait_for_gateways(self):
        """The promises hold for a gateway that serves every sidecar."""
        self.wait_for(lambda: all(len(pod.sidecar.subscribed_gateways()) == GATEWAYS for pod in self.pods))

    def choose(self, candidates):
        # One number is drawn however many there are, so that a seed always gives the same pauses.
        return candidates[int(self.chance.random() * len(candidates))]

    def busy_pod(self):
        return self.choose(self.wait_for(lambda: [pod for pod in self.pods if pod.is_busy()]))

    def busy_gateway(self):
        def busy_names():
            statuses = [pod.sidecar.status() for pod in self.pods]
            return sorted({each["name"] for status in statuses for each in status["gateways"] if each["active"]})

        return self.gateways[self.choose(self.wait_for(busy_names))]

    def busy_server(self):
        self.busy_pod()
        return self.server

    def doomed_gateway(self):
        gateway = self.busy_gateway()
        self.journal.note("outage", gateway.popen.pid, time.time())
        return gateway

    def wait_for_takeover_from(self, pod):
        others = [each.activator for each in self.pods if each is not pod]
        total = others[0].metric("postgres_partitions")
        until(lambda: sum(each.partitions() for each in others) == total, PATIENCE_S, lambda _: time.sleep(0.05))

    def pause_briefly(self, send):
        freeze(send, partial(time.sleep, self.chance.uniform(0.1, 0.8) * SESSION_TIMEOUT_S))

    def pause_beyond(self, limit_s, send):
        freeze(send, partial(time.sleep, limit_s + self.chance.uniform(0.2, 1)))

    def pause_until_takeover(self, pod, process):
        """It wakes with jobs and results of partitions that are no longer its own."""
        freeze(partial(send_to_group, process), partial(self.wait_for_takeover_from, pod))

    def kill_activator(self):
        self.busy_pod().activator.restart()

    def kill_sidecar(self):
        self.busy_pod().sidecar.restart()

    def kill_pod(self):
        pod = self.busy_pod()
        pod.activator.kill()
        pod.sidecar.kill()
        self.wait_for_takeover_from(pod)
        pod.sidecar.start()
        pod.activator.start()

    def kill_gateway(self):
        self.doomed_gateway().restart()

    def crash_database(self):
        self.busy_server().crash()
        self.server.start()

    def kill_a_process_of_the_database(self):
        """PostgreSQL then ends all the others, and recovers from its log."""
        recoveries = self.busy_server().log().count("ready to accept connections")
        os.kill(
            self.database.value("SELECT pid FROM pg_stat_activity WHERE backend_type = 'walwriter'"), signal.SIGKILL
        )
        self.wait_for(lambda: self.server.log().count("ready to accept connections") > recoveries)

    def pause_activator_briefly(self):
        self.pause_briefly(partial(send_to_group, self.busy_pod().activator))

    def pause_sidecar_briefly(self):
        self.pause_briefly(partial(send_to_group, self.busy_pod().sidecar))

    def pause_gateway_briefly(self):
        self.pause_briefly(partial(send_to_group, self.doomed_gateway()))

    def pause_database_briefly(self):
        self.pause_briefly(self.busy_server().signal_all)

    def pause_activator_beyond_its_lease(self):
        pod = self.busy_pod()
        self.pause_until_takeover(pod, pod.activator)

    def pause_sidecar_until_its_partitions_move(self):
        pod = self.busy_pod()
        self.pause_until_takeover(pod, pod.sidecar)

    def pause_gateway_beyond_its_hold(self):
        self.pause_beyond(SESSION_TIMEOUT_S + HOLD_MS / 1000, partial(send_to_group, self.doomed_gateway()))

    def pause_database_beyond_the_leases(self):
        self.pause_beyond(PARTITION_LEASE_S, self.busy_server().signal_all)

    def stop_activator(self):
        activator = self.busy_pod().activator
        assert activator.stop().wait() == 0, activator.stderr()
        activator.start()

    def stop_pod(self):
        """Kubernetes stops the activator while the sidecar drains."""
        pod = self.busy_pod()
        pod.sidecar.signal(signal.SIGTERM)
        assert pod.activator.stop().wait() == 0, pod.activator.stderr()
        assert pod.sidecar.wait() == 0, pod.sidecar.stderr()
        pod.sidecar.start()
        pod.activator.start()

    def stop_gateway(self):
        """It waits two session timeouts for a partition's next pod. That is two leases by default, but one here."""
        total = self.pods[0].activator.metric("postgres_partitions")
        self.wait_for(lambda: sum(pod.activator.partitions() for pod in self.pods) == total)
        gateway = self.busy_gateway()
        assert gateway.stop().wait() == 0, gateway.stderr()
        gateway.start()

    def stop_database(self):
        self.busy_server().stop()
        self.server.start()


FAULTS = [
    *(Cluster.kill_activator, Cluster.kill_sidecar, Cluster.kill_pod, Cluster.kill_gateway),
    *(Cluster.crash_database, Cluster.kill_a_process_of_the_database),
    *(Cluster.pause_activator_briefly, Cluster.pause_activator_beyond_its_lease),
    *(Cluster.pause_sidecar_briefly, Cluster.pause_sidecar_until_its_partitions_move),
    *(Cluster.pause_gateway_briefly, Cluster.pause_gateway_beyond_its_hold),
    *(Cluster.pause_database_briefly, Cluster.pause_database_beyond_the_leases),
    *(Cluster.stop_activator, Cluster.stop_pod, Cluster.stop_gateway, Cluster.stop_database),
]


@pytest.mark.heavy
def test_every_row_ends_once_and_no_job_runs_again_unless_its_gateway_was_killed_or_paused(lab):
    chance = seeded_chance()
    faults = shuffled(chance, FAULTS, ROUNDS)
    database = lab.enter_context(Postgres()).create_database().migrate()
    database.rows(audit.TRIGGERS)
    application = Application(database, chance, JOBS)
    application.add_backlog(FIRST_BACKLOG)
    cluster = Cluster(lab, database, chance)

    with application.producing():
        for number, fault in enumerate(faults):
            application.add_backlog(max(0, LEAST_BACKLOG - cluster.count_pending()))
            cluster.wait_for_gateways()
            cluster.wait_for_progress()
            cluster.journal.note("fault", f"{number}:{fault.__name__}", time.time())
            fault(cluster)
        cluster.wait_for_progress()
        cluster.journal.note("fault", "last", time.time())
    application.add_backlog(max(0, JOBS - len(application.jobs)))
    cluster.wait_for_the_end()
    # A needless run may come after its row has ended. A gateway that closes has noted all of its own.
    for gateway in cluster.gateways.values():
        assert gateway.stop().wait() == 0, gateway.stderr()

    rows, (runs_by_id, outages) = audit.read_rows(database), audit.read_journal(cluster.journal.lines())
    complaints = audit.summary(audit.complaints(application.jobs, rows, runs_by_id, outages))
    if complaints:
        pytest.fail(complaints)
    repeats = sum(len(runs_by_id[row.id]) - row.attempts for row in rows)
    print(f"{len(rows)} jobs, {len(faults)} faults, {repeats} runs repeated after a gateway's kill or pause")
    assert len(rows) >= JOBS
    assert repeats > 0, "the gateways' faults must have cut jobs short"
