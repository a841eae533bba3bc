"""A real Kubernetes control plane on loopback, with no node."""

import json
import secrets
import subprocess
import time

import yaml
from deploy.manifests import tool
from support.lab import free_port, until


class ControlPlane:
    def __init__(self, lab, version, service_ranges):
        self.lab, self.version, self.service_ranges = lab, version, service_ranges
        self.port, self.token = free_port(), secrets.token_hex()
        self.kubeconfig = self._write_kubeconfig()
        self.servers = [self._start_api_server()]
        self.wait_for(lambda: self.kubectl("get", "--raw=/readyz").returncode == 0)
        self.servers.append(self._start_controller_manager())

    def _write_kubeconfig(self):
        certificate = f"{self.lab.folder}/apiserver.crt"
        cluster = {"server": f"https://127.0.0.1:{self.port}", "certificate-authority": certificate}
        config = {
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "admin", "user": {"token": self.token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "admin"}}],
            "current-context": "test",
        }
        path = self.lab.folder / "kubeconfig"
        path.write_text(yaml.safe_dump(config))
        return path

    def _start_etcd(self):
        clients, peers = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
        self.lab.spawn(
            tool("etcd"),
            f"--data-dir={self.lab.folder}/etcd",
            f"--listen-client-urls={clients}",
            f"--advertise-client-urls={clients}",
            f"--listen-peer-urls={peers}",
            f"--initial-advertise-peer-urls={peers}",
            f"--initial-cluster=default={peers}",
        )
        return clients

    def _start_api_server(self):
        folder = self.lab.folder
        (folder / "tokens").write_text(f"{self.token},admin,1,system:masters\n")
        key = folder / "accounts.key"
        subprocess.run(["openssl", "genrsa", "-out", key, "2048"], check=True, capture_output=True)
        return self.lab.spawn(
            tool("kube-apiserver", self.version),
            f"--etcd-servers={self._start_etcd()}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            f"--secure-port={self.port}",
            f"--cert-dir={folder}",
            f"--token-auth-file={folder}/tokens",
            "--authorization-mode=RBAC",
            f"--service-cluster-ip-range={','.join(self.service_ranges)}",
            "--service-account-issuer=test",
            f"--service-account-key-file={key}",
            f"--service-account-signing-key-file={key}",
            # The controller that makes each namespace's account does not run.
            "--disable-admission-plugins=ServiceAccount",
        )

    def _start_controller_manager(self):
        return self.lab.spawn(
            tool("kube-controller-manager", self.version),
            f"--kubeconfig={self.kubeconfig}",
            "--controllers=endpointslice",
            "--leader-elect=false",
            "--secure-port=0",
        )

    def wait_for(self, condition):
        def check():
            for server in self.servers:
                assert server.running(), server.stderr()
            return condition()

        return until(check, seconds=120, pause=lambda _: time.sleep(0.25))

    def kubectl(self, *arguments, **options):
        flags = [f"--kubeconfig={self.kubeconfig}", f"--cache-dir={self.lab.folder}/cache", "--warnings-as-errors"]
        return subprocess.run([tool("kubectl"), *flags, *arguments], capture_output=True, text=True, **options)

    def apply(self, objects, *flags):
        command = ["apply", "--server-side", "--validate=strict", "--filename=-", *flags]
        return self.kubectl(*command, input=yaml.safe_dump_all(objects))

    def create(self, objects, *flags):
        result = self.apply(objects, *flags)
        assert result.returncode == 0, result.stderr

    def list(self, kind):
        result = self.kubectl("get", kind, "--all-namespaces", "--output=json")
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout)["items"]
