"""The Kubernetes example, running, and the faults that it must survive."""

import collections
import hashlib
import itertools
import json
import os
import signal
import time

from deploy.manifests import DNS_CACHE_S, only, pod_of
from deploy.network import IPV4, Network
from deploy.pods import Node, Pod, eventually


def make_secrets(lab):
    owners = ("sidecar", "gateway", "operator")
    public = {name: lab.run("keygen", lab.folder / name).stdout().strip() for name in owners}
    authorized_keys = f"gateway default {public['gateway']}\noperator * {public['operator']}\n"

    def files(*names):
        return {name: (lab.folder / name).read_text() for name in names}

    return {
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


def results_of(broker):
    return [json.loads(line) for line in whole_lines(broker.volumes["data"] / "results")]


def assert_jobs_finish(broker, keys):
    eventually(lambda: keys <= {each["key"] for each in results_of(broker)})
    results = results_of(broker)
    assert len({each["key"] for each in results}) == len(results), "a job has two results"
    for result in results:
        checksum = hashlib.sha256(b'{"n":%d}\n' % result["key"]).hexdigest()
        assert result.pop("waited_ms") >= 0 and result.pop("ran_ms") >= 0
        assert result == {"event": "completed", "key": result["key"], "variables": {"stdout": f"{checksum}  -\n"}}


class Example:
    def __init__(self, lab, objects, images, subnet=IPV4):
        self.stateful_set, self.deployment = only(objects, "StatefulSet"), only(objects, "Deployment")
        script, service = only(objects, "ConfigMap"), only(objects, "Service")
        files = make_secrets(lab) | {script["metadata"]["name"]: script["data"]}
        self.node = Node(lab, Network(lab, subnet), images, [service], files)
        self.gateway_numbers = itertools.count()
        self.brokers = [self._start_broker(index) for index in range(self.stateful_set["spec"]["replicas"])]
        self.gateways = [self._start_gateway() for _ in range(self.deployment["spec"]["replicas"])]

    @property
    def reclaim_window_s(self):
        return int(self.brokers[0].sidecars[0].variables["JOBSTREAM_RECLAIM_WINDOW"].removesuffix("s"))

    def _start_broker(self, index):
        return Pod(self.node, pod_of(self.stateful_set, f"{self.stateful_set['metadata']['name']}-{index}"))

    def _start_gateway(self):
        return Pod(self.node, pod_of(self.deployment, f"gateway-{next(self.gateway_numbers)}"))

    def settle(self, after):
        """Waits until every gateway serves every broker, and each job accepted so far has its one right result.

        Returns how many jobs have been started more than once.
        """
        began = time.monotonic()
        for broker in self.brokers:
            eventually(lambda broker=broker: gateways_of(broker) == {each.name for each in self.gateways})
            wait_for_running_jobs(broker)
        accepted = [set(map(int, whole_lines(broker.volumes["data"] / "accepted"))) for broker in self.brokers]
        for broker, keys in zip(self.brokers, accepted, strict=True):
            assert_jobs_finish(broker, keys)
        logs = self.node.lab.folder.glob("volumes/*/started")
        starts = collections.Counter(line for log in logs for line in whole_lines(log))
        total, repeated = sum(map(len, accepted)), sum(count > 1 for count in starts.values())
        assert len(starts) >= total > 0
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
            assert self.brokers[index].address != old.address

    def roll_out(self, objects):
        """Applies new manifests. The two workloads roll independently: here, the gateways after the first broker."""
        self.stateful_set, self.deployment = only(objects, "StatefulSet"), only(objects, "Deployment")
        for index in reversed(range(len(self.brokers))):
            self.brokers[index].terminate()
            self.brokers[index] = self._start_broker(index)
            if index == len(self.brokers) - 1:
                self.roll_gateways()

    def crash_a_broker_behind_a_dns_cache(self):
        """Its running jobs end in gateways that cannot find the new pod for as long as a cache may last."""
        wait_for_running_jobs(self.brokers[0])
        with self.node.network.cached_names():
            self.brokers[0].crash()
            self.brokers[0] = self._start_broker(0)
            time.sleep(DNS_CACHE_S)
            assert not gateways_of(self.brokers[0])

    def roll_gateways(self):
        for old in list(self.gateways):
            self.gateways.append(self._start_gateway())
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
            for broker in self.brokers:
                assert_jobs_finish(broker, set(map(int, whole_lines(broker.volumes["data"] / "accepted"))))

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
