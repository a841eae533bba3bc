"""Runs a Pod manifest as processes, in the order in which Kubernetes documents that a kubelet starts and stops them.

A container gets its manifest's arguments, variables, user, groups and volumes, a read-only root, and process ID 1.
Resource limits, seccomp and periodic probes are not applied.
"""

import contextlib
import dataclasses
import os
import shutil
import signal
import time
from pathlib import Path

from deploy.manifests import expand, port_number, variables_of
from support.lab import JOBSTREAM, until
from support.postgres import JOBSTREAM_POSTGRES

ENTRYPOINTS = {
    "jobstream": ["jobstream"],
    "jobstream-shell": ["jobstream"],
    "jobstream-postgres": ["jobstream-postgres"],
    "jobstream-example-database": [],
}
PROBES = ("startupProbe", "readinessProbe", "livenessProbe")


def eventually(condition, seconds=60):
    return until(condition, seconds, pause=lambda _: time.sleep(0.1))


@dataclasses.dataclass
class Image:
    root: Path
    entrypoint: list
    environment: list
    user: str
    mounts: list = dataclasses.field(default_factory=list)


def images_of_this_machine(root):
    """Stand in for the built images: the build's binaries, with this machine's /usr."""
    (root / "etc").mkdir(parents=True)
    (root / "etc/nsswitch.conf").write_text("hosts: files\n")
    (root / "etc/passwd").write_text("example:x:65532:65532::/:/bin/sh\n")
    for name in ("bin", "lib", "lib64"):
        (root / name).symlink_to(f"usr/{name}")
    (root / "opt").mkdir()
    for program in (JOBSTREAM, JOBSTREAM_POSTGRES):
        shutil.copy(program, root / "opt")
    return {
        name: Image(root, entrypoint, ["PATH=/opt:/usr/bin"], "65532:65532", ["/usr:/usr:ro"])
        for name, entrypoint in ENTRYPOINTS.items()
    }


class Container:
    def __init__(self, pod, spec):
        self.pod, self.spec, self.lab = pod, spec, pod.node.lab
        image = pod.node.images[spec["image"].partition(":")[0]]
        security = pod.spec["securityContext"] | spec["securityContext"]
        user = f"{security['runAsUser']}:{security.get('runAsGroup', 0)}" if "runAsUser" in security else image.user
        self.variables = variables_of(spec, pod.metadata, pod.node.files_by_source)
        self.as_container = [
            *("setpriv", "--no-new-privs", "env", "-i", f"HOSTNAME={pod.name}", *image.environment),
            *(f"{name}={value}" for name, value in self.variables.items()),
            shutil.which("chroot"),
            f"--userspec={user}",
            f"--groups={security.get('fsGroup', '')}",
            image.root,
        ]
        network = pod.node.network
        resolver = [f"{network.hosts_path}:/etc/hosts:ro", f"{network.host_conf_path}:/etc/host.conf:ro"]
        mounts = [*image.mounts, "/dev:/dev:ro", f"{pod.shared_memory}:/dev/shm:rw", *resolver] + [
            f"{pod.volumes[each['name']]}:{each['mountPath']}:{'ro' if each.get('readOnly') else 'rw'}"
            for each in spec.get("volumeMounts", [])
        ]
        if "runAsUser" in security:
            # OpenShift's container runtime gives such a user a name.
            passwd = self.lab.folder / f"passwd-{pod.namespace}-{spec['name']}"
            passwd.write_text(f"assigned:x:{user}::/:/bin/sh\n")
            mounts.append(f"{passwd}:/etc/passwd:ro")
        words = spec.get("command", image.entrypoint) + spec.get("args", [])
        self.process = self.lab.spawn(
            *("ip", "netns", "exec", pod.namespace, "unshare", "--mount", "--ipc", "--pid", "--fork", "--kill-child"),
            *(Path(__file__).with_name("mount-root.sh"), image.root, *mounts, "--", *self.as_container),
            *(expand(word, self.variables) for word in words),
        )

    def _children(self):
        parent = self.process.popen.pid
        return [int(pid) for pid in Path(f"/proc/{parent}/task/{parent}/children").read_text().split()]

    def pid(self):
        (only,) = self._children()
        return only

    def stop(self):
        """Its preStop hook may be ending it at this moment."""
        for pid in self._children() if self.process.running() else ():
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGTERM)

    def exec(self, *command):
        return self.lab.spawn(
            "nsenter", f"--target={self.pid()}", "--mount", "--pid", "--net", *self.as_container, *command
        )

    def get(self, port, path):
        return self.pod.node.network.get(self.pod.address, port_number(self.spec, port), path)

    def wait_for_probes(self):
        def passes(probe):
            assert self.process.running(), self.process.stderr()
            return self.get(**self.spec[probe]["httpGet"])

        eventually(lambda: all(passes(probe) for probe in PROBES if probe in self.spec))

    def start_pre_stop(self):
        hook = self.spec.get("lifecycle", {}).get("preStop")
        return hook and self.exec(*hook["exec"]["command"])


class Pod:
    def __init__(self, node, manifest):
        self.node, self.metadata, self.spec = node, manifest["metadata"], manifest["spec"]
        self.manifest, self.name = manifest, self.metadata["name"]
        self.namespace, self.address = node.network.add_host(self._dns_names())
        self.volumes = {each["name"]: self._make_volume(each) for each in self.spec["volumes"]}
        self.shared_memory = self._make_volume({"name": "shared-memory"})
        self.sidecars = []
        for spec in self.spec.get("initContainers", []):
            container = Container(self, spec)
            if spec.get("restartPolicy") == "Always":
                container.wait_for_probes()
                self.sidecars.append(container)
            else:
                assert container.process.wait() == 0, container.process.stderr()
        (self.main,) = (Container(self, each) for each in self.spec["containers"])

    def _dns_names(self):
        """A headless Service that publishes addresses that are not ready lists a pod for as long as it exists."""
        names = [self.name]
        for service in self.node.services:
            name, spec = service["metadata"]["name"], service["spec"]
            assert spec["clusterIP"] == "None" and spec["publishNotReadyAddresses"]
            if spec["selector"].items() <= self.metadata["labels"].items():
                names += [name, f"{self.name}.{name}"] if self.spec.get("subdomain") == name else [name]
        return names

    def _make_volume(self, volume):
        claim = volume.get("persistentVolumeClaim", {}).get("claimName")
        folder = self.node.lab.folder / "volumes" / (claim or f"{self.namespace}-{volume['name']}")
        folder.mkdir(parents=True, exist_ok=True)
        source = volume.get("configMap", {}).get("name") or volume.get("secret", {}).get("secretName")
        for name, text in self.node.files_by_source[source].items() if source else ():
            (folder / name).write_text(text)
        group = self.spec["securityContext"].get("fsGroup")
        os.chown(folder, 0, group or 0)
        # Without a group, a claim is open to all, as a local-path provisioner makes it.
        folder.chmod((0o775 if claim and group else 0o777) | (0o2000 if group else 0))
        return folder

    def terminate(self):
        """Fails unless every container exits with 0 within the grace period."""
        deadline = time.monotonic() + self.spec["terminationGracePeriodSeconds"]
        containers = [self.main, *reversed(self.sidecars)]
        hooks = [each.start_pre_stop() for each in containers]
        for container, hook in zip(containers, hooks, strict=True):
            if hook:
                hook.wait(deadline - time.monotonic())
            container.stop()
            assert container.process.wait(deadline - time.monotonic()) == 0, container.process.stderr()
        self.node.network.remove_host(self.namespace, self.address)

    def crash(self):
        """As when its node loses power: nothing is drained, and no connection is closed."""
        self.node.network.remove_host(self.namespace, self.address)
        for container in [self.main, *self.sidecars]:
            os.kill(container.pid(), signal.SIGKILL)
            container.process.wait()


@dataclasses.dataclass
class Node:
    lab: object
    network: object
    images: dict
    services: list
    files_by_source: dict
