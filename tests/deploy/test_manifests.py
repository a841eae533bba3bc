"""What kustomize renders: accepted by a real API server, and consistent where that server does not look."""

import os
import secrets
import subprocess
import time

import pytest
import yaml
from deploy.manifests import DNS_CACHE_S, KUBERNETES, only, pod_of, port_number, render, tool, variables_of
from support.lab import Lab, free_port, until

pytestmark = pytest.mark.xdist_group("manifests")

# Their definitions come with operators, so a bare API server does not know them.
CUSTOM_KINDS = {"PodMonitor", "ScaledObject"}


def start_etcd(lab):
    clients, peers = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
    lab.spawn(
        tool("etcd"),
        f"--data-dir={lab.folder}/etcd",
        f"--listen-client-urls={clients}",
        f"--advertise-client-urls={clients}",
        f"--listen-peer-urls={peers}",
        f"--initial-advertise-peer-urls={peers}",
        f"--initial-cluster=default={peers}",
    )
    return clients


def start_api_server(lab, port, token):
    (lab.folder / "tokens").write_text(f"{token},admin,1,system:masters\n")
    key = lab.folder / "accounts.key"
    subprocess.run(["openssl", "genrsa", "-out", key, "2048"], check=True, capture_output=True)
    return lab.spawn(
        tool("kube-apiserver"),
        f"--etcd-servers={start_etcd(lab)}",
        "--bind-address=127.0.0.1",
        "--advertise-address=127.0.0.1",
        "--endpoint-reconciler-type=none",
        f"--secure-port={port}",
        f"--cert-dir={lab.folder}",
        f"--token-auth-file={lab.folder}/tokens",
        "--authorization-mode=RBAC",
        "--service-cluster-ip-range=10.96.0.0/24",
        "--service-account-issuer=test",
        f"--service-account-key-file={key}",
        f"--service-account-signing-key-file={key}",
        # No controller runs to make each namespace's account.
        "--disable-admission-plugins=ServiceAccount",
    )


@pytest.fixture(scope="module")
def apply(tmp_path_factory):
    with Lab(tmp_path_factory.mktemp("cluster")) as lab:
        port, token = free_port(), secrets.token_hex()
        server = start_api_server(lab, port, token)
        kubectl = [
            tool("kubectl"),
            f"--kubeconfig={os.devnull}",
            f"--cache-dir={lab.folder}/cache",
            f"--server=https://127.0.0.1:{port}",
            f"--certificate-authority={lab.folder}/apiserver.crt",
            f"--token={token}",
            "--warnings-as-errors",
        ]

        def is_ready():
            assert server.running(), server.stderr()
            return subprocess.run([*kubectl, "get", "--raw=/readyz"], capture_output=True).returncode == 0

        def run(objects, *flags):
            command = [*kubectl, "apply", "--server-side", "--validate=strict", "--filename=-", *flags]
            return subprocess.run(command, input=yaml.safe_dump_all(objects), capture_output=True, text=True)

        until(is_ready, seconds=120, pause=lambda _: time.sleep(0.25))
        made = run([only(render("example"), "Namespace")])
        assert made.returncode == 0, made.stderr
        yield run


@pytest.fixture
def team(tmp_path):
    """A team's own kustomization with every component, and a second StatefulSet that is no broker."""
    broker = yaml.safe_load((KUBERNETES / "example/broker.yaml").read_text())
    pod = broker["spec"]["template"]["spec"]
    pod["initContainers"] = [{"name": "migrate", "image": "migrate", "securityContext": {}}]
    pod["initContainers"][0]["securityContext"] |= pod["containers"][0]["securityContext"]
    database = {**broker, "metadata": {"name": "database"}}
    (tmp_path / "own.yaml").write_text(yaml.safe_dump(broker) + "---\n" + yaml.safe_dump(database))
    components = ["sidecar", "open-broker-ports", "keys", "pod-monitor"]
    kustomization = {
        "namespace": "jobstream-example",
        "resources": ["own.yaml"],
        "components": [os.path.relpath(KUBERNETES / name, tmp_path) for name in components],
    }
    (tmp_path / "kustomization.yaml").write_text(yaml.safe_dump(kustomization))
    objects = render(tmp_path)
    rendered_database = next(each for each in objects if each["metadata"]["name"] == "database")
    assert rendered_database["spec"] == database["spec"]
    return [each for each in objects if each is not rendered_database]


def assert_accepted(apply, objects):
    built_in = [each for each in objects if each["kind"] not in CUSTOM_KINDS]
    workloads = [each for each in objects if each["kind"] in ("StatefulSet", "Deployment")]
    pods = [pod_of(each, each["metadata"]["name"] + "-0") for each in workloads]
    result = apply(built_in + pods, "--dry-run=server")
    assert result.returncode == 0, result.stderr
    assert "pod/broker-0 " in result.stdout


@pytest.mark.parametrize("folder", sorted(path.name for path in KUBERNETES.glob("example*")))
def test_examples_and_their_pods_are_accepted_as_restricted(apply, folder):
    assert_accepted(apply, render(folder))


def test_components_add_to_a_teams_statefulset(apply, team):
    assert_accepted(apply, team)
    pod = only(team, "StatefulSet")["spec"]["template"]["spec"]
    assert [each["name"] for each in pod["initContainers"]] == ["jobstream", "migrate"]


@pytest.mark.parametrize(
    ("change", "complaint"),
    [({"securityContext": {}}, 'violates PodSecurity "restricted'), ({"restartPolcy": "Always"}, "restartPolcy")],
)
def test_the_server_refuses_a_broken_sidecar(apply, change, complaint):
    pod = pod_of(only(render("example"), "StatefulSet"), "broker-0")
    pod["spec"]["initContainers"][0] |= change
    result = apply([pod], "--dry-run=server")
    assert result.returncode != 0
    assert complaint in result.stderr


def test_resources_and_grace_period_match_the_settings():
    pod = only(render("example"), "StatefulSet")["spec"]["template"]["spec"]
    (sidecar,) = pod["initContainers"]
    settings = {each["name"]: each.get("value") for each in sidecar["env"]}
    memory = f"{2 * int(settings['JOBSTREAM_JOB_MEMORY'].removesuffix('MiB')) + 64}Mi"
    assert sidecar["resources"]["requests"]["memory"] == sidecar["resources"]["limits"]["memory"] == memory
    assert int(settings["JOBSTREAM_DRAIN_TIMEOUT"].removesuffix("s")) < pod["terminationGracePeriodSeconds"]


def test_gateways_discover_sidecars_that_have_names_and_outwait_a_dns_cache(team):
    pod = pod_of(only(team, "StatefulSet"), "broker-7")
    settings = variables_of(pod["spec"]["initContainers"][0], pod["metadata"])
    assert settings["JOBSTREAM_NAME"] == "broker-7.jobstream-example"
    assert int(settings["JOBSTREAM_RECLAIM_WINDOW"].removesuffix("s")) > DNS_CACHE_S

    service = only(team, "Service")
    (port,) = (each["port"] for each in service["spec"]["ports"] if each["name"] == "command")
    (gateway,) = only(render("example"), "Deployment")["spec"]["template"]["spec"]["containers"]
    assert f"--discover={service['metadata']['name']}:{port}" in gateway["args"]


def test_selectors_and_ports_find_the_sidecar(team):
    template = only(team, "StatefulSet")["spec"]["template"]
    sidecar = template["spec"]["initContainers"][0]
    service, monitor, budget = (only(team, kind)["spec"] for kind in ("Service", "PodMonitor", "PodDisruptionBudget"))
    policies = {each["metadata"]["name"]: each["spec"] for each in team if each["kind"] == "NetworkPolicy"}
    selectors = [monitor["selector"], budget["selector"], *(each["podSelector"] for each in policies.values())]
    for labels in [service["selector"], *(each["matchLabels"] for each in selectors)]:
        assert labels.items() <= template["metadata"]["labels"].items()

    bound = {int(word.rpartition(":")[2]) for word in sidecar["args"] if "0.0.0.0" in word}
    assert {port_number(sidecar, each["targetPort"]) for each in service["ports"]} == bound
    assert f"--http=0.0.0.0:{port_number(sidecar, monitor['podMetricsEndpoints'][0]['port'])}" in sidecar["args"]
    assert {port["port"] for rule in policies["jobstream"]["ingress"] for port in rule["ports"]} == bound
    ranges = [each for each in policies["jobstream-broker-ports"]["ingress"][0]["ports"] if each["protocol"] == "TCP"]
    assert set(range(1, 65536)) - {n for each in ranges for n in range(each["port"], each["endPort"] + 1)} == bound

    admitted = policies["jobstream"]["ingress"][0]["from"][0]["podSelector"]["matchLabels"]
    assert admitted.items() <= only(render("example"), "Deployment")["spec"]["template"]["metadata"]["labels"].items()
