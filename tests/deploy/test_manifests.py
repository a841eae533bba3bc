"""What kustomize and Helm render: accepted by a real control plane, and consistent where that does not look."""

import copy
import ipaddress
import os
import re

import pytest
import yaml
from deploy.control_plane import ControlPlane
from deploy.manifests import (
    CHART,
    DNS_CACHE_S,
    KUBERNETES,
    all_of,
    broker_pre_stop,
    expand,
    full_chart_values,
    helm,
    only,
    pod_of,
    port_number,
    render,
    render_chart,
    variables_of,
    yaml_blocks,
)
from support.lab import ROOT, Lab, free_port
from support.service import Service
from support.work import activate, events_by_key

pytestmark = pytest.mark.xdist_group("manifests")

EXAMPLES = sorted(path.name for path in KUBERNETES.glob("example*"))
# Their definitions come with operators, so a bare API server does not know them.
CUSTOM_KINDS = {"PodMonitor", "ScaledObject"}
# Each control plane takes seconds to start, so the two versions share out the address families.
SERVICE_RANGES = {"1.31": ["10.96.0.0/24", "fd00:96::/112"], "1.34": ["fd00:96::/112"]}
# A sidecar still sends its last results, and `work` ends its commands and gives their jobs back.
AFTER_DRAIN_TIMEOUT_S, AFTER_GRACE_S = 1, 3
DEFAULT_GRACE_PERIOD_S = 30


@pytest.fixture(scope="module", params=SERVICE_RANGES)
def cluster(request, tmp_path_factory):
    with Lab(tmp_path_factory.mktemp("cluster")) as lab:
        made = ControlPlane(lab, request.param, SERVICE_RANGES[request.param])
        made.create([only(render("example"), "Namespace")])
        yield made


@pytest.fixture
def team(tmp_path):
    """A team's own kustomization with every component, and a second StatefulSet that is no broker."""
    broker = only(yaml.safe_load_all((KUBERNETES / "example/broker.yaml").read_text()), "StatefulSet")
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


@pytest.fixture
def shop(tmp_path):
    """A team's web service, set up with the very YAML of docs/http.md, and a Deployment that is no worker."""
    kustomization, marks, patches = yaml_blocks("docs/http.md")
    other = yaml.safe_load((KUBERNETES / "example/gateway.yaml").read_text())
    other["spec"]["template"]["spec"]["containers"][0]["image"] = "shop:1"
    own = copy.deepcopy(other) | {"metadata": {"name": "shop", **marks["metadata"]}}
    own["spec"]["template"]["metadata"] = {"labels": {"app": "gateway"}, **marks["spec"]["template"]["metadata"]}
    del own["spec"]["template"]["spec"]["terminationGracePeriodSeconds"]
    own["spec"]["template"]["spec"]["volumes"].append({"name": "headers", "secret": {"secretName": "shop"}})
    (tmp_path / "deployment.yaml").write_text(yaml.safe_dump_all([own, other]))
    (tmp_path / "jobstream").symlink_to(ROOT)
    kustomization |= {"namespace": "jobstream-example", **patches}
    (tmp_path / "kustomization.yaml").write_text(yaml.safe_dump(kustomization))
    rendered = {each["metadata"]["name"]: each for each in render(tmp_path)}
    assert rendered["gateway"]["spec"] == other["spec"]
    return rendered["shop"]


def assert_accepted(cluster, objects):
    built_in = [each for each in objects if each["kind"] not in CUSTOM_KINDS]
    workloads = all_of(objects, "StatefulSet", "Deployment")
    pods = [pod_of(each, each["metadata"]["name"] + "-0") for each in workloads]
    result = cluster.apply(built_in + pods, "--dry-run=server")
    assert result.returncode == 0, result.stderr
    assert pods
    assert all(f"pod/{pod['metadata']['name']} " in result.stdout for pod in pods)


@pytest.mark.parametrize("folder", EXAMPLES)
def test_examples_and_their_pods_are_accepted_as_restricted(cluster, folder):
    assert_accepted(cluster, render(folder))


def test_the_charts_defaults_are_accepted_as_restricted(cluster):
    assert_accepted(cluster, render_chart())


@pytest.mark.parametrize("release", ["shop", "2024", "a.long-" + "x" * 46])
def test_the_chart_with_everything_on_is_accepted_as_restricted(cluster, release):
    assert_accepted(cluster, render_chart(full_chart_values(), release))


@pytest.mark.parametrize("version", ["helm3", "helm4"])
def test_helm_installs_and_upgrades_two_releases_in_one_namespace(cluster, version):
    namespace = only(render("example"), "Namespace")
    namespace["metadata"]["name"] = version
    # Only a pod is ever refused. For a workload the server warns, and Helm passes that on.
    namespace["metadata"]["labels"]["pod-security.kubernetes.io/warn"] = "restricted"
    cluster.create([namespace])
    values = full_chart_values() | {"podMonitor": {"enabled": False}}
    for gateway in values["gateways"].values():
        gateway.pop("autoscaling", None)
    flags = [CHART, "--install", f"--namespace={version}", f"--kubeconfig={cluster.kubeconfig}"]
    for release, given in [("shop", {}), ("shop-jobstream", values), ("shop", values)]:
        result = helm("upgrade", release, *flags, values=given, version=version)
        assert (result.returncode, result.stderr) == (0, "")
        assert f"rollout status statefulset/{release}-jobstream\n" in result.stdout
        assert ("has no gateways" in result.stdout) == (not given)
    deployments = [each for each in cluster.list("deployments") if each["metadata"]["namespace"] == version]
    assert len(deployments) == 2 * len(values["gateways"])


def test_components_add_to_a_teams_statefulset(cluster, team):
    assert_accepted(cluster, team)
    pod = only(team, "StatefulSet")["spec"]["template"]["spec"]
    assert [each["name"] for each in pod["initContainers"]] == ["jobstream", "migrate"]


def test_the_http_worker_adds_to_a_teams_deployment(cluster, shop):
    assert_accepted(cluster, [shop])
    pod = pod_of(shop, "shop-0")
    service, worker = pod["spec"]["containers"]
    assert (service["name"], worker["name"]) == ("gateway", "jobstream-worker")
    grace_s = int(variables_of(worker, pod["metadata"])["GRACE"].removesuffix("s"))
    assert grace_s + AFTER_GRACE_S <= DEFAULT_GRACE_PERIOD_S
    (gateways,) = only(render("example"), "NetworkPolicy", "jobstream")["spec"]["ingress"][0]["from"]
    assert gateways["podSelector"]["matchLabels"].items() <= pod["metadata"]["labels"].items()


def test_the_http_workers_arguments_run_a_job(lab, shop):
    service, sidecar = lab.enter_context(Service(free_port())), lab.sidecar()
    pod = pod_of(shop, "shop-0")
    pod["metadata"]["annotations"]["jobstream/url"] = service.url
    (worker,) = (each for each in pod["spec"]["containers"] if each["name"] == "jobstream-worker")
    variables = variables_of(worker, pod["metadata"]) | {"SIDECARS": sidecar.endpoint.removeprefix("tcp://")}
    (lab.folder / "headers").write_text("Authorization: Bearer token\n")
    (mount,) = worker["volumeMounts"]
    lab.jobstream(*(expand(word, variables).replace(mount["mountPath"], str(lab.folder)) for word in worker["args"]))
    assert events_by_key(activate(lab, sidecar, [{"job_type": "square"}]))[1]["event"] == "completed"
    assert service.requests[0].headers["Authorization"] == "Bearer token"


@pytest.mark.parametrize(
    ("change", "complaint"),
    [({"securityContext": {}}, 'violates PodSecurity "restricted'), ({"restartPolcy": "Always"}, "restartPolcy")],
)
def test_the_server_refuses_a_broken_sidecar(cluster, change, complaint):
    pod = pod_of(only(render("example"), "StatefulSet", "broker"), "broker-0")
    pod["spec"]["initContainers"][0] |= change
    result = cluster.apply([pod], "--dry-run=server")
    assert result.returncode != 0
    assert complaint in result.stderr


def test_the_service_lists_a_starting_pod_once_with_the_sidecars_ports(cluster):
    objects = render("example")
    pod = pod_of(only(objects, "StatefulSet", "broker"), "broker-1")
    cluster.create([only(objects, "Service", "jobstream"), pod])
    # As a kubelet would, give the pod an address of each of the cluster's families.
    addresses = [{4: "192.0.2.7", 6: "2001:db8::7"}[ipaddress.ip_network(r).version] for r in cluster.service_ranges]
    status = {"podIP": addresses[0], "podIPs": [{"ip": address} for address in addresses]}
    cluster.create([pod | {"spec": {}, "status": status}], "--subresource=status", "--field-manager=kubelet")

    def slices():
        found = [
            each for each in cluster.list("endpointslices") if each["metadata"]["namespace"] == "jobstream-example"
        ]
        return found if any(each.get("endpoints") for each in found) else None

    (found,) = cluster.wait_for(slices)
    assert {each["port"] for each in found["ports"] or []} == {5570, 5571, 5572}
    assert [(each["addresses"], each["conditions"]["ready"]) for each in found["endpoints"]] == [(addresses[:1], True)]


@pytest.mark.parametrize("folder", EXAMPLES)
def test_no_user_or_group_is_fixed_since_openshift_assigns_them(folder):
    assert re.findall(r"(runAsUser|runAsGroup|fsGroup):", yaml.safe_dump_all(render(folder))) == []


def test_resources_match_the_settings():
    pod = only(render("example"), "StatefulSet", "broker")["spec"]["template"]["spec"]
    (sidecar, _), (broker,) = pod["initContainers"], pod["containers"]
    settings = {each["name"]: each.get("value") for each in sidecar["env"]}
    memory = f"{2 * int(settings['JOBSTREAM_JOB_MEMORY'].removesuffix('MiB')) + 64}Mi"
    assert sidecar["resources"]["requests"]["memory"] == sidecar["resources"]["limits"]["memory"] == memory
    (job_memory_mib,) = re.findall(r"--job-memory=(\d+)MiB", " ".join(broker["args"]))
    assert broker["resources"]["limits"]["memory"] == f"{2 * int(job_memory_mib) + 64}Mi"


def test_a_broker_pods_grace_period_covers_the_manuals_hook_which_covers_a_drain():
    pod = pod_of(only(render("example"), "StatefulSet", "broker"), "broker-0")
    sidecar = pod["spec"]["initContainers"][0]
    drain_s = int(variables_of(sidecar, pod["metadata"])["JOBSTREAM_DRAIN_TIMEOUT"].removesuffix("s"))
    program, hook_s, *_ = broker_pre_stop()
    assert program == "timeout"
    assert drain_s + AFTER_DRAIN_TIMEOUT_S < int(hook_s) < pod["spec"]["terminationGracePeriodSeconds"]


@pytest.mark.parametrize("folder", EXAMPLES)
def test_a_gateway_pods_grace_period_covers_its_stop(folder):
    pod = only(render(folder), "Deployment", "gateway")["spec"]["template"]["spec"]
    (grace_s,) = re.findall(r"--grace=(\d+)s", " ".join(pod["containers"][0]["args"]))
    assert int(grace_s) + AFTER_GRACE_S <= pod["terminationGracePeriodSeconds"]


def test_gateways_discover_sidecars_that_have_names_and_outwait_a_dns_cache(team):
    pod = pod_of(only(team, "StatefulSet"), "broker-7")
    settings = variables_of(pod["spec"]["initContainers"][0], pod["metadata"])
    assert settings["JOBSTREAM_NAME"] == "broker-7.jobstream-example"
    assert int(settings["JOBSTREAM_RECLAIM_WINDOW"].removesuffix("s")) > DNS_CACHE_S

    service = only(team, "Service")
    (port,) = (each["port"] for each in service["spec"]["ports"] if each["name"] == "command")
    (gateway,) = only(render("example"), "Deployment", "gateway")["spec"]["template"]["spec"]["containers"]
    assert f"--discover={service['metadata']['name']}:{port}" in gateway["args"]


def test_selectors_and_ports_find_the_sidecar(team):
    template = only(team, "StatefulSet")["spec"]["template"]
    sidecar = template["spec"]["initContainers"][0]
    service, monitor, budget = (only(team, kind)["spec"] for kind in ("Service", "PodMonitor", "PodDisruptionBudget"))
    policies = {each["metadata"]["name"]: each["spec"] for each in team if each["kind"] == "NetworkPolicy"}
    selectors = [monitor["selector"], budget["selector"], *(each["podSelector"] for each in policies.values())]
    for labels in [service["selector"], *(each["matchLabels"] for each in selectors)]:
        assert labels.items() <= template["metadata"]["labels"].items()

    bound = {int(word.rpartition(":")[2]) for word in sidecar["args"] if "*:" in word}
    assert {each["port"] for each in service["ports"]} == bound
    assert f"--http=*:{port_number(sidecar, monitor['podMetricsEndpoints'][0]['port'])}" in sidecar["args"]
    assert {port["port"] for rule in policies["jobstream"]["ingress"] for port in rule["ports"]} == bound
    ranges = [each for each in policies["jobstream-broker-ports"]["ingress"][0]["ports"] if each["protocol"] == "TCP"]
    assert set(range(1, 65536)) - {n for each in ranges for n in range(each["port"], each["endPort"] + 1)} == bound

    admitted = policies["jobstream"]["ingress"][0]["from"][0]["podSelector"]["matchLabels"]
    assert (
        admitted.items()
        <= only(render("example"), "Deployment", "gateway")["spec"]["template"]["metadata"]["labels"].items()
    )


def test_prometheus_is_admitted_to_the_examples_activators():
    objects = render("example-scaling")
    template = only(objects, "StatefulSet", "broker")["spec"]["template"]
    (broker,) = template["spec"]["containers"]
    port = port_number(broker, only(objects, "PodMonitor")["spec"]["podMetricsEndpoints"][1]["port"])
    assert f"--http=*:{port}" in broker["args"]
    policy, sidecars_policy = (only(objects, "NetworkPolicy", name)["spec"] for name in ("broker", "jobstream"))
    assert policy["podSelector"]["matchLabels"].items() <= template["metadata"]["labels"].items()
    assert policy["ingress"] == [sidecars_policy["ingress"][1] | {"ports": [{"protocol": "TCP", "port": port}]}]
