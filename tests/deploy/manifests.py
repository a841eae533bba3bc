"""The manifests as kustomize renders them."""

import functools
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml
from support.lab import ROOT

KUBERNETES = ROOT / "deploy/kubernetes"
DNS_CACHE_S = 30


@functools.cache
def tool(name, version="common"):
    if not shutil.which("micromamba"):
        pytest.skip(f"micromamba is needed to install {name}")
    lines = subprocess.check_output([ROOT / "deploy/kubernetes-tools.sh"], text=True).splitlines()
    return Path(dict(line.split(maxsplit=1) for line in lines)[version]) / name


def render(folder):
    return list(yaml.safe_load_all(subprocess.check_output([tool("kustomize"), "build", KUBERNETES / folder])))


def only(objects, kind):
    (found,) = (each for each in objects if each["kind"] == kind)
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
    return re.sub(r"\$\((\w+)\)", lambda match: variables[match[1]], text)


def field_of(pod_metadata, path):
    field, key = re.fullmatch(r"metadata\.(\w+)(?:\['(.+)'\])?", path).groups()
    return pod_metadata[field][key] if key else pod_metadata[field]


def variables_of(container, pod_metadata):
    """As in Kubernetes, a value can refer only to the variables before it."""
    variables = {}
    for each in container.get("env", []):
        if "value" in each:
            variables[each["name"]] = expand(each["value"], variables)
        else:
            variables[each["name"]] = field_of(pod_metadata, each["valueFrom"]["fieldRef"]["fieldPath"])
    return variables


def port_number(container, port):
    return next(each["containerPort"] for each in container["ports"] if port in (each["name"], each["containerPort"]))
