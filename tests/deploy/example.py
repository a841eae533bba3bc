"""The Kubernetes example, running, and the faults that it must survive."""

import collections
import contextlib
import hashlib
import itertools
import json
import os
import re
import secrets
import signal
import subprocess
import time

from deploy.manifests import DNS_CACHE_S, all_of, only, pod_of
from deploy.network import IPV4, Network
from deploy.pods import Node, Pod, eventually

# The example's job as the chart's values, with its Secrets.
CHART_VALUES = {
    "replicas": 3,
    "database": {"secretName": "database"},
    "keys": {"enabled": True, "sidecarSecretName": "jobstream-keys", "gatewaySecretName": "gateway-keys"},
    "gateways": {
        "checksums": {
            "replicas": 2,
            "jobTypes": ["checksum"],
            "capacity": 12,
            "exec": ["sh", "-c", 'echo "$JOBSTREAM_KEY" >>/tmp/started && sleep 0.5 && sha256sum'],
        }
    },
}


def make_secrets(lab):
    owners = ("sidecar", "gateway", "operator")
    public = {name: lab.run("keygen", lab.folder / name).stdout().strip() for name in owners}
    authorized_keys = f"gateway default {public['gateway']}\noperator * {public['operator']}\n"

    def files(*names):
        return {name: (lab.folder / name).read_text() for name in names}

    password = secrets.token_hex()
    return {
        "database": {"password": password, "url": f"postgresql://jobs:{password}@database/jobs"},
        "jobstream-keys": files("sidecar.key_secret") | {"authorized_keys": authorized_keys},
        "gateway-keys": files("gateway.key_secret", "sidecar.key"),
    }


def whole_lines(path):
    return path.read_text().split("\n")[:-1] if path.exists() else []


def status_of(broker):
    return json.loads(eventually(lambda: broker.sidecars[0].get("js-http", "/status")))["namespaces"][0]


def gateways_of(broker):
    return {each["name"] for each in status_of(broker)["gateways"] if each["subscribed"]}


def wait_for_running_jobs(broker):
    eventually(lambda: any(each["active"] for each in status_of(broker)["job_types"]))


def partitions_of(broker):
    metrics = eventually(lambda: broker.main.get("js-postgres", "/metrics"))
    return int(re.search(r"^jobstream_postgres_partitions_held (\d+)$", metrics, re.M)[1])


def jobstream_workloads(objects):
    """The brokers' StatefulSet and the gateways' Deployment, whether the example or the chart has named them."""
    others = [each for each in objects if each["metadata"]["name"] not in ("database", "producer")]
    return only(others, "StatefulSet"), only(others, "Deployment")


class Example:
    def __init__(self, lab, objects, images, subnet=IPV4):
        self.stateful_set, self.deployment = jobstream_workloads(objects)
        scripts = only(objects, "ConfigMap")
        files = make_secrets(lab) | {scripts["metadata"]["name"]: scripts["data"]}
        self.node = Node(lab, Network(lab, subnet), images, all_of(objects, "Service"), files)
        self.gateway_numbers = itertools.count()
        self.database_manifest = pod_of(only(objects, "StatefulSet", "database"), "database-0")
        self._start_database()
        self.producer = Pod(self.node, pod_of(only(objects, "Deployment", "producer"), "producer-0"))
        self.brokers = [self._start_broker(index) for index in range(self.stateful_set["spec"]["replicas"])]
        self.gateways = [self._start_gateway() for _ in range(self.deployment["spec"]["replicas"])]

    @property
    def reclaim_window_s(self):
        return int(self.brokers[0].sidecars[0].variables["JOBSTREAM_RECLAIM_WINDOW"].removesuffix("s"))

    @property
    def join_delay_s(self):
        return int(re.search(r"--join-delay=(\d+)s", " ".join(self.brokers[0].main.spec["args"]))[1])

    def _start_database(self):
        self.database = Pod(self.node, self.database_manifest)

        def answers():
            assert self.database.main.process.running(), self.database.main.process.stderr()
            return self._psql("SELECT 1").returncode == 0

        eventually(answers)

    def _start_broker(self, index):
        return Pod(self.node, pod_of(self.stateful_set, f"{self.stateful_set['metadata']['name']}-{index}"))

    def _start_gateway(self):
        return Pod(self.node, pod_of(self.deployment, f"gateway-{next(self.gateway_numbers)}"))

    def _psql(self, query):
        login = {"PGHOST": self.database.address, "PGUSER": "jobs"}
        login["PGPASSWORD"] = self.node.files_by_source["database"]["password"]
        command = ["ip", "netns", "exec", self.node.network.node, "psql", "-XAt", "--command", query]
        return subprocess.run(command, env=os.environ | login, capture_output=True, text=True)

    def rows(self, query):
        result = self._psql(f"SELECT to_json(each) FROM ({query}) each")
        assert result.returncode == 0, result.stderr
        return [json.loads(line) for line in result.stdout.splitlines()]

    def assert_jobs_finish(self):
        """Waits for each job accepted so far, checks that it has its one right result, and returns their IDs."""
        ids = [row["id"] for row in self.rows("SELECT id FROM jobstream.jobs ORDER BY id")]
        # There is one producer, so a gap is a row that has vanished.
        assert ids == list(range(1, len(ids) + 1))
        accepted = f"FROM jobstream.jobs WHERE id <= {len(ids)}"

        def count_pending():
            return self.rows(f"SELECT count(*) {accepted} AND state = 'pending'")[0]["count"]

        # A backlog takes as long as the machine needs, but it must keep shrinking.
        while pending := count_pending():
            eventually(lambda: count_pending() < pending)
            time.sleep(0.5)
        rows = self.rows(f"SELECT id, state, attempts, variables, result {accepted} ORDER BY id")
        assert [row["id"] for row in rows] == ids, "a job has two results, or none"
        for row in rows:
            checksum = hashlib.sha256(b'{"n":%d}\n' % row["variables"]["n"]).hexdigest()
            assert (row["state"], row["attempts"], row["result"]) == ("completed", 1, {"stdout": f"{checksum}  -\n"})
        return ids

    def _partitions_are_even(self):
        held = [partitions_of(broker) for broker in self.brokers]
        return sum(held) == len(self.rows("SELECT number FROM jobstream.partitions")) and max(held) - min(held) <= 1

    def settle(self, after):
        """Waits until the brokers share the work, every gateway serves each, and all jobs so far have finished.

        Returns how many jobs have been started more than once.
        """
        began = time.monotonic()
        eventually(self._partitions_are_even)
        for broker in self.brokers:
            broker.main.wait_for_probes()
            eventually(lambda broker=broker: gateways_of(broker) == {each.name for each in self.gateways})
            wait_for_running_jobs(broker)
        ids = self.assert_jobs_finish()
        logs = self.node.lab.folder.glob("volumes/*/started")
        starts = collections.Counter(line for log in logs for line in whole_lines(log))
        total, repeated = len(ids), sum(count > 1 for count in starts.values())
        assert total > 0 and set(ids) <= set(map(int, starts))
        took_s = time.monotonic() - began
        print(f"\n{took_s:.1f} s after {after}: {total} jobs finished, {repeated} started more than once", end="")
        return repeated

    def add_broker(self):
        self.brokers.append(self._start_broker(len(self.brokers)))

    def roll_brokers(self):
        for index in reversed(range(len(self.brokers))):
            old = self.brokers[index]
            wait_for_running_jobs(old)
            old.terminate()
            self.brokers[index] = self._start_broker(index)
            self.brokers[index].main.wait_for_probes()
            assert self.brokers[index].address != old.address

    def roll_out(self, objects, is_paused=False):
        """Applies new manifests. The two workloads roll independently: here, the gateways after the first broker."""
        self.stateful_set, self.deployment = jobstream_workloads(objects)
        for index in reversed(range(len(self.brokers))):
            self.brokers[index].terminate()
            self.brokers[index] = self._start_broker(index)
            if index == len(self.brokers) - 1:
                self.roll_gateways(is_paused)
            self.brokers[index].main.wait_for_probes()

    @contextlib.contextmanager
    def paused(self):
        """It is set at one sidecar, and must reach the others and outlive them all."""

        def steer(command):
            words = ["jobstream", command, "checksum", "--connect=ipc:///run/jobstream/command.sock"]
            process = self.brokers[0].sidecars[0].exec(*words)
            assert process.wait() == 0, process.stderr()

        def is_quiet(broker):
            status = status_of(broker)
            return status.get("controls") and not any(each["active"] for each in status["gateways"])

        steer("pause")
        eventually(lambda: all(map(is_quiet, self.brokers)))
        yield
        eventually(lambda: all(map(is_quiet, self.brokers)))
        steer("resume")

    def crash_a_broker_behind_a_dns_cache(self):
        """Gateways cannot find the new pod while the cache lasts. Without a join delay, it takes partitions anyway."""
        wait_for_running_jobs(self.brokers[0])
        with self.node.network.cached_names():
            self.brokers[0].crash()
            self.brokers[0] = self._start_broker(0)
            cache_ends = time.monotonic() + DNS_CACHE_S
            if self.join_delay_s > DNS_CACHE_S:
                self.assert_jobs_finish()
                assert partitions_of(self.brokers[0]) == 0
            time.sleep(max(0, cache_ends - time.monotonic()))
            assert not gateways_of(self.brokers[0])

    def roll_gateways(self, is_paused=False):
        for old in list(self.gateways):
            self.gateways.append(self._start_gateway())
            if not is_paused:
                self._wait_until_busy(old)
            old.terminate()
            self.gateways.remove(old)

    def _wait_until_busy(self, gateway):
        log = gateway.volumes["tmp"] / "started"
        before = len(whole_lines(log))
        eventually(lambda: len(whole_lines(log)) > before)

    def cut_off_a_gateway(self):
        gateway = self.gateways[0]
        self._wait_until_busy(gateway)
        with self.node.network.partition(gateway, self.brokers):
            eventually(lambda: not any(gateway.name in gateways_of(broker) for broker in self.brokers))
            # Its jobs must finish elsewhere, without waiting for the network to heal.
            self.assert_jobs_finish()

    def cut_off_a_broker(self):
        broker = self.brokers[1]
        wait_for_running_jobs(broker)
        with self.node.network.partition(broker, self.gateways):
            eventually(lambda: not gateways_of(broker))
            broker.sidecars[0].wait_for_probes()

    def kill_a_sidecar(self):
        wait_for_running_jobs(self.brokers[0])
        (sidecar,) = self.brokers[0].sidecars
        os.kill(sidecar.pid(), signal.SIGKILL)
        sidecar.process.wait()
        sidecar.process.start()
        sidecar.wait_for_probes()

    def restart_the_database(self):
        """It stays away until every broker has noticed, and comes back at a new address."""
        wait_for_running_jobs(self.brokers[0])
        self.producer.terminate()
        self.database.terminate()
        eventually(lambda: not any(broker.main.get("js-postgres", "/readyz") for broker in self.brokers))
        assert all(broker.main.get("js-postgres", "/healthz") for broker in self.brokers)
        self._start_database()
        self.producer = Pod(self.node, self.producer.manifest)
