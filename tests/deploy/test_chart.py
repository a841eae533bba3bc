"""The Helm chart's values, and what it makes of them. test_manifests.py gives it to a real control plane."""

import json
import re
import subprocess

import pytest
import yaml
from deploy.manifests import (
    CHART,
    DNS_CACHE_S,
    all_of,
    expand,
    full_chart_values,
    helm,
    only,
    pod_of,
    port_number,
    render,
    render_chart,
    variables_of,
)
from support.lab import JOBSTREAM, free_port
from support.postgres import JOBSTREAM_POSTGRES
from support.service import Service
from support.work import activate, events_by_key

SCHEMA = json.loads((CHART / "values.schema.json").read_text())
COMMAND = {"jobTypes": ["t"], "exec": ["true"]}
SCALING = {"maxReplicas": 2, "jobsPerReplica": 1}
ODD_TEXT = "a\"b' #: {{ .Values }} $(POD_NAME) $$ \\n é"


def pod_spec(objects, kind):
    return only(objects, kind)["spec"]["template"]["spec"]


def containers_of(objects):
    pod = pod_spec(objects, "StatefulSet")
    return {each["name"]: each for each in pod["initContainers"] + pod["containers"]}


def start_gateway(lab, sidecar, gateway):
    pod = pod_of(only(render_chart({"gateways": {"g": gateway}}), "Deployment"), "g-0")
    (container,) = pod["spec"]["containers"]
    variables = variables_of(container, pod["metadata"])
    variables["JOBSTREAM_DISCOVER"] = sidecar.endpoint.removeprefix("tcp://")
    program, *words = container["command"] + container["args"]
    assert program == "jobstream"
    lab.jobstream(*(expand(word, variables) for word in words))


@pytest.mark.parametrize("version", ["helm3", "helm4"])
def test_it_passes_helms_lint(version):
    for values in ({}, full_chart_values()):
        result = helm("lint", "--strict", CHART, values=values, version=version)
        assert result.returncode == 0, result.stdout + result.stderr


def test_both_versions_of_helm_render_the_same():
    assert render_chart(full_chart_values(), version="helm3") == render_chart(full_chart_values(), version="helm4")


def test_it_names_the_images_of_this_version():
    version = subprocess.check_output([JOBSTREAM, "--version"], text=True).split()[1]
    assert containers_of(render_chart())["jobstream"]["image"] == f"jobstream:{version}"
    pushed = containers_of(render_chart({"image": {"registry": "registry.example:5000/team/", "tag": "1.10"}}))
    assert pushed["migrate"]["image"] == "registry.example:5000/team/jobstream-postgres:1.10"


@pytest.mark.parametrize(
    ("values", "complaint"),
    [
        ({"replica": 3}, "'replica' not allowed"),
        ({"replicas": "many"}, "/replicas"),
        ({"replicas": 5, "migrate": {"partitions": 4}}, "above migrate.partitions"),
        ({"database": {"url": "postgresql://"}}, "'url' not allowed"),
        ({"database": {"env": [{"name": "PGPASSWORD", "value": "hunter2"}]}}, "secretKeyRef"),
        ({"database": {"env": [{"name": "JOBSTREAM_POSTGRES_DATABASE", "value": "hunter2"}]}}, "database.secretName"),
        ({"activator": {"flags": {"retension": "1d"}}}, "'retension' not allowed"),
        ({"activator": {"flags": {"retention": 7}}}, "/activator/flags/retention"),
        ({"sidecar": {"flags": {"reclaimWindow": "soon"}}}, "/sidecar/flags/reclaimWindow"),
        ({"networkPolicy": {"gatewaysFrom": [{}]}}, "/networkPolicy/gatewaysFrom/0"),
        ({"gateways": {"My_Gateway": COMMAND}}, "My_Gateway"),
        ({"gateways": {"g": {"imgae": "x"}}}, "'imgae' not allowed"),
        ({"gateways": {"g": {}}}, "gateways.g: give an image"),
        ({"gateways": {"g": {"url": "http://x"}}}, "need jobTypes"),
        ({"gateways": {"g": {"image": "x", "autoscaling": SCALING}}}, "need jobTypes"),
        ({"gateways": {"g": {"image": "x", "jobTypes": ["t"]}}}, "registers its types itself"),
        ({"gateways": {"g": {"image": "x", "capacity": 2}}}, "need exec or url"),
        ({"gateways": {"g": {"jobTypes": ["t"], "url": "http://me:hunter2@x/"}}}, "--header-file"),
        ({"gateways": {"g": COMMAND | {"url": "http://x"}}}, "exec or url, not both"),
        ({"gateways": {"g": COMMAND | {"args": ["x"]}}}, "workArgs"),
        ({"gateways": {"g": COMMAND | {"replicas": 2, "autoscaling": SCALING}}}, "replicas or autoscaling"),
        ({"gateways": {"g": COMMAND | {"autoscaling": SCALING | {"minReplicas": 3}}}}, "above maxReplicas"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_a_bad_value_is_refused_by_name(values, complaint):
    result = helm("template", CHART, values=values)
    assert result.returncode != 0
    assert complaint in result.stderr
    assert "hunter2" not in result.stderr


@pytest.mark.parametrize(
    ("part", "command"), [("sidecar", [JOBSTREAM, "serve"]), ("activator", [JOBSTREAM_POSTGRES, "run"])]
)
def test_each_flag_in_the_schema_is_one_of_its_program(part, command):
    samples = {"logLevel": "warn", "logFormat": "text"}
    flags = {
        name: samples.get(name, "2s" if "duration" in rule.get("$ref", "") else 10_000_000)
        for name, rule in SCHEMA["properties"][part]["properties"]["flags"]["properties"].items()
    }
    container = containers_of(render_chart({part: {"flags": flags}}))["jobstream" if part == "sidecar" else part]
    given = dict(word.split("=", 1) for word in container["args"][1:])
    assert given.keys() <= set(re.findall(r"--[\w-]+", subprocess.check_output([*command, "--help"], text=True)))
    for name, value in flags.items():
        assert given["--" + re.sub("([A-Z])", r"-\1", name).lower()] == str(value)


def test_migrate_names_a_number_of_partitions_only_if_asked_since_an_existing_schema_may_have_another():
    assert containers_of(render_chart())["migrate"]["args"] == ["migrate"]
    asked = containers_of(render_chart({"migrate": {"partitions": 64}}))
    assert asked["migrate"]["args"] == ["migrate", "--partitions=64"]
    assert "migrate" not in containers_of(render_chart({"migrate": {"enabled": False}}))


def test_the_database_is_named_only_through_secrets():
    objects = render_chart(full_chart_values())
    assert all_of(objects, "Secret", "ConfigMap") == []
    secrets = {"shop-database": {"uri": "runner", "password": "p"}, "shop-database-owner": {"uri": "owner"}}
    metadata = pod_of(only(objects, "StatefulSet"), "pod-0")["metadata"]
    for name, url in [("migrate", "owner"), ("activator", "runner")]:
        container = containers_of(objects)[name]
        variables = variables_of(container, metadata, secrets)
        assert (variables["JOBSTREAM_POSTGRES_DATABASE"], variables["PGPASSWORD"]) == (url, "p")
        assert not re.search("database|PGPASSWORD", " ".join(container["args"]), re.I)
        assert variables["PGSSLROOTCERT"] in [each["mountPath"] + "/ca.crt" for each in container["volumeMounts"]]
    assert "secretKeyRef" not in yaml.safe_dump([containers_of(objects)["jobstream"], all_of(objects, "Deployment")])


def test_a_command_gets_its_words_and_job_type_as_they_were_written(lab):
    sidecar = lab.sidecar()
    start_gateway(lab, sidecar, {"jobTypes": [ODD_TEXT], "exec": ["printf", "%s|", ODD_TEXT, "no", "1e3", "a\nb"]})
    result = events_by_key(activate(lab, sidecar, [{"job_type": ODD_TEXT}]))[1]
    assert result["variables"] == {"stdout": f"{ODD_TEXT}|no|1e3|a\nb|"}


def test_a_url_gets_its_jobs_with_the_extra_flags(lab):
    service, sidecar = lab.enter_context(Service(free_port())), lab.sidecar()
    start_gateway(lab, sidecar, {"jobTypes": ["square"], "url": service.url, "workArgs": ["--header=Team: #1"]})
    assert events_by_key(activate(lab, sidecar, [{"job_type": "square"}]))[1]["event"] == "completed"
    assert service.requests[0].headers["Team"] == "#1"


def test_a_program_keeps_its_own_settings_and_is_told_where_the_sidecars_are():
    own = {"image": "mine:1", "args": ["--fast"], "securityContext": {"readOnlyRootFilesystem": False}}
    own["pod"] = {"labels": {"team": "007", "app.kubernetes.io/name": "mine"}, "annotations": {"note": ODD_TEXT}}
    objects = render_chart({"gateways": {"g": own, "removed": None}, "keys": {"enabled": True}})
    deployment = only(objects, "Deployment")
    pod = pod_of(deployment, "g-0")
    (container,) = pod["spec"]["containers"]
    assert (container["image"], container.get("command"), container["args"]) == ("mine:1", None, ["--fast"])
    security = container["securityContext"]
    assert (security["readOnlyRootFilesystem"], security["allowPrivilegeEscalation"]) == (False, False)
    assert (pod["metadata"]["labels"]["team"], pod["metadata"]["annotations"]) == ("007", {"note": ODD_TEXT})
    assert deployment["spec"]["selector"]["matchLabels"].items() <= pod["metadata"]["labels"].items()
    variables = variables_of(container, pod["metadata"])
    assert variables["JOBSTREAM_DISCOVER"] == only(objects, "Service")["metadata"]["name"] + ":5570"
    assert variables["JOBSTREAM_SECRET_KEY"] == "/etc/jobstream/gateway.key_secret"


def selectors_in(tree):
    if isinstance(tree, dict):
        for name, value in tree.items():
            if name in ("selector", "podSelector", "labelSelector"):
                yield value.get("matchLabels", value)
            else:
                yield from selectors_in(value)
    elif isinstance(tree, list):
        for each in tree:
            yield from selectors_in(each)


@pytest.mark.parametrize(
    "releases", [("shop", "shop-jobstream"), ("a.b", "a-b"), ("x" * 52 + "1", "x" * 52 + "2")], ids=lambda r: r[0][:8]
)
def test_two_releases_and_the_example_share_no_name_and_select_only_their_own_pods(releases):
    installations = [render_chart(full_chart_values(), release) for release in releases] + [render("example-scaling")]
    names = [(each["kind"], each["metadata"]["name"]) for objects in installations for each in objects]
    assert len(set(names)) == len(names)
    pods = [
        (owner, each["spec"]["template"]["metadata"]["labels"])
        for owner, objects in enumerate(installations)
        for each in all_of(objects, "StatefulSet", "Deployment")
    ]
    for owner, objects in enumerate(installations):
        selectors = list(selectors_in(objects))
        assert selectors
        for selector in selectors:
            assert {whose for whose, labels in pods if selector.items() <= labels.items()} == {owner}, selector


def test_the_policy_admits_gateways_and_prometheus_to_their_ports():
    objects = render_chart(full_chart_values())
    gateways, prometheus = only(objects, "NetworkPolicy")["spec"]["ingress"]
    admitted = gateways["from"][0]["podSelector"]["matchLabels"]
    for each in all_of(objects, "Deployment"):
        assert admitted.items() <= each["spec"]["template"]["metadata"]["labels"].items()
    assert [each["port"] for each in gateways["ports"]] == [5570, 5571]
    endpoints = only(objects, "PodMonitor")["spec"]["podMetricsEndpoints"]
    for name, endpoint, port in zip(["jobstream", "activator"], endpoints, prometheus["ports"], strict=True):
        container = containers_of(objects)[name]
        assert port_number(container, endpoint["port"]) == port["port"]
        assert f"--http=*:{port['port']}" in container["args"]
    assert only(render_chart({"networkPolicy": {"metricsFrom": []}}), "NetworkPolicy")["spec"]["ingress"] == [gateways]


def test_the_pod_monitor_is_the_components_with_a_label_for_the_release():
    chart, component = (
        only(each, "PodMonitor") for each in (render_chart(full_chart_values()), render("example-scaling"))
    )
    for endpoint in component["spec"]["podMetricsEndpoints"]:
        endpoint["relabelings"].append({"action": "replace", "targetLabel": "release", "replacement": "shop"})
    assert chart["spec"]["podMetricsEndpoints"] == component["spec"]["podMetricsEndpoints"]


def test_memory_and_grace_periods_follow_the_settings():
    values = {
        "sidecar": {"jobMemoryMiB": 1024, "drainTimeoutSeconds": 100},
        "activator": {"resources": {"limits": {"memory": "200Mi"}}},
        "gateways": {"g": COMMAND | {"graceSeconds": 600}},
    }
    objects = render_chart(values)
    sidecar, activator = (containers_of(objects)[name] for name in ("jobstream", "activator"))
    assert {"--job-memory=1024MiB", "--drain-timeout=100s"} <= set(sidecar["args"])
    assert sidecar["resources"] == {"requests": {"cpu": "250m", "memory": "2112Mi"}, "limits": {"memory": "2112Mi"}}
    assert activator["resources"] == {"requests": {"cpu": "250m", "memory": "200Mi"}, "limits": {"memory": "200Mi"}}
    # The activator takes up to 5 s, and the sidecar a second after its drain.
    assert pod_spec(objects, "StatefulSet")["terminationGracePeriodSeconds"] > 5 + 100 + 1
    gateway = pod_spec(objects, "Deployment")
    assert "--grace=600s" in gateway["containers"][0]["args"]
    assert gateway["terminationGracePeriodSeconds"] >= 600 + 3


def test_a_new_pod_outwaits_a_dns_cache():
    waits = re.findall(r"--(reclaim-window|join-delay)=(\d+)s", yaml.safe_dump_all(render_chart()))
    assert {flag for flag, seconds in waits if int(seconds) > DNS_CACHE_S} == {"reclaim-window", "join-delay"}


def test_keda_alone_sets_the_replicas_of_a_gateway_that_scales():
    objects = render_chart({"gateways": {"g": COMMAND | {"autoscaling": SCALING | {"minReplicas": 0}}}})
    deployment, scaler = only(objects, "Deployment"), only(objects, "ScaledObject")["spec"]
    assert "replicas" not in deployment["spec"]
    assert (scaler["scaleTargetRef"]["name"], scaler["minReplicaCount"]) == (deployment["metadata"]["name"], 0)
    assert only(render_chart({"gateways": {"g": COMMAND | {"replicas": 0}}}), "Deployment")["spec"]["replicas"] == 0


def test_no_user_or_group_is_fixed_since_openshift_assigns_them():
    assert re.findall(r"(runAsUser|runAsGroup|fsGroup):", yaml.safe_dump_all(render_chart(full_chart_values()))) == []
