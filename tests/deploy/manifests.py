"""The manifests as kustomize and Helm render them."""

import functools
import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml
from support.lab import ROOT

KUBERNETES = ROOT / "deploy/kubernetes"
CHART = ROOT / "deploy/helm/jobstream"
DNS_CACHE_S = 30


@functools.cache
def tool(name, version="common"):
    if not shutil.which("micromamba"):
        pytest.skip(f"micromamba is needed to install {name}")
    lines = subprocess.check_output([ROOT / "deploy/kubernetes-tools.sh"], text=True).splitlines()
    return Path(dict(line.split(maxsplit=1) for line in lines)[version]) / name


def render(folder):
    return list(yaml.safe_load_all(subprocess.check_output([tool("kustomize"), "build", KUBERNETES / folder])))


def helm(*arguments, values=None, version="helm4"):
    command = [tool("helm", version), *arguments, "--values=-"]
    return subprocess.run(command, input=json.dumps(values or {}), capture_output=True, text=True)


def render_chart(values=None, release="shop", version="helm4"):
    result = helm("template", release, CHART, "--namespace=jobstream-example", values=values, version=version)
    assert result.returncode == 0, result.stderr
    return [each for each in yaml.safe_load_all(result.stdout) if each]


def yaml_blocks(page):
    return [yaml.safe_load(block) for block in re.findall(r"```yaml\n(.*?)```", (ROOT / page).read_text(), re.S)]


def full_chart_values():
    """Every example in the chart's manual at once."""
    values = {}
    for block in yaml_blocks("docs/helm.md"):
        for name, value in block.items():
            values[name] = values.get(name, {}) | value if isinstance(value, dict) else value
    return values


def broker_pre_stop():
    (container,) = (each for each in yaml_blocks("docs/operations.md") if "lifecycle" in each)
    return container["lifecycle"]["preStop"]["exec"]["command"]


def all_of(objects, *kinds):
    return [each for each in objects if each["kind"] in kinds]


def only(objects, kind, name=None):
    (found,) = (each for each in all_of(objects, kind) if name in (None, each["metadata"]["name"]))
    return found


def pod_of(workload, name):
    """The Pod that the workload's controller would make."""
    spec = workload["spec"]
    pod_spec = dict(spec["template"]["spec"])
    if workload["kind"] == "StatefulSet":
        claims = [claim["metadata"]["name"] for claim in spec.get("volumeClaimTemplates", [])]
        volumes = [{"name": claim, "persistentVolumeClaim": {"claimName": f"{claim}-{name}"}} for claim in claims]
        pod_spec |= {"hostname": name, "subdomain": spec["serviceName"], "volumes": pod_spec["volumes"] + volumes}
    metadata = {**spec["template"]["metadata"], "name": name, "namespace": workload["metadata"]["namespace"]}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": pod_spec}


def expand(text, variables):
    return re.sub(r"\$\$|\$\((\w+)\)", lambda match: variables[match[1]] if match[1] else "$", text)


def field_of(pod_metadata, path):
    field, key = re.fullmatch(r"metadata\.(\w+)(?:\['(.+)'\])?", path).groups()
    return pod_metadata[field][key] if key else pod_metadata[field]


def variables_of(container, pod_metadata, secrets=None):
    """As in Kubernetes, a value can refer only to the variables before it."""
    variables = {}
    for each in container.get("env", []):
        if "value" in each:
            variables[each["name"]] = expand(each["value"], variables)
        elif source := each["valueFrom"].get("secretKeyRef"):
            variables[each["name"]] = secrets[source["name"]][source["key"]]
        else:
            variables[each["name"]] = field_of(pod_metadata, each["valueFrom"]["fieldRef"]["fieldPath"])
    return variables


def port_number(container, port):
    return next(each["containerPort"] for each in container["ports"] if port in (each["name"], each["containerPort"]))
