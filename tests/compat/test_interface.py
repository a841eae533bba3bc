"""Whatever scripts and dashboards can name in a release is still there. The release itself says what that is."""

import json
import re
import urllib.request

import pytest
from compat.versions import CURRENT, fields_of
from support.lab import until

SERIES = re.compile(r"^(jobstream_\w+)(?:\{(.*)\})? \S+$", re.M)


def help_of(lab, version, *command):
    process = lab.run(*command, "--help", program=version.program)
    assert process.code == 0, process.stderr()
    return process.stdout()


def flags_in(help_text):
    """Each spelling in the first column, such as -h and --help."""
    columns = re.findall(r"^ {1,8}(-[\w-]+(?:, ?-[\w-]+)*)", help_text, re.M)
    return {flag.strip() for column in columns for flag in column.split(",")}


def test_every_command_and_flag_is_still_there(lab, release):
    commands = re.findall(r"^  ([a-z]+)  ", help_of(lab, release).partition("Subcommands:")[2], re.M)
    assert "serve" in commands
    for command in [[], *([name] for name in commands)]:
        old, new = (flags_in(help_of(lab, version, *command)) for version in (release, CURRENT))
        assert "--help" in old
        assert old - new == set(), command


@pytest.fixture
def sidecars(lab, release):
    """An old and a new one. Each has finished a job, has one waiting, and has turned a connection away."""
    made = []
    for name in ("sidecar", "stranger"):
        assert lab.run("keygen", lab.folder / name, program=release.program).code == 0
    (lab.folder / "authorized").touch()
    keys = ["--secret-key", lab.folder / "sidecar.key_secret", "--authorized-keys", lab.folder / "authorized"]
    stranger = ["--secret-key", lab.folder / "stranger.key_secret", "--server-key", lab.folder / "sidecar.key"]
    jobs = lab.job_file([{"job_type": "t"}, {"job_type": "unserved"}])
    for version in (release, CURRENT):
        local = f"ipc://{lab.folder}/{len(made)}"
        sidecar = lab.sidecar("--listen", local, *keys, push=f"{local}-push", program=version.program)
        lab.jobstream("work", "--connect", local, "--type", "t", "--", "true", program=release.program)
        until(lab.jobstream("activate", "--connect", local, jobs, program=release.program).json_lines)
        assert lab.run("status", "--connect", sidecar.endpoint, *stranger, program=release.program).code == 1
        until(lambda sidecar=sidecar: sidecar.metric("auth_failures_total") > 0)
        made.append(sidecar)
    return made


def test_every_route_answers_with_the_same_type(sidecars):
    def content_type(sidecar, route):
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(f"http://{sidecar.http}{route}", timeout=20) as reply:
            return reply.headers["Content-Type"]

    old, new = sidecars
    status, hint = old.get("/no-such-route")
    routes = re.findall(r"/\w*", hint)
    assert status == new.get("/no-such-route")[0] == 404 and "/metrics" in routes
    assert [content_type(new, route) for route in routes] == [content_type(old, route) for route in routes]


def test_the_status_has_every_field(sidecars):
    old, new = (fields_of(json.loads(sidecar.get("/status")[1])) for sidecar in sidecars)
    assert ".namespaces[].gateways[].streams[].workers[].capacity: int" in old
    assert old - new == set()


def test_every_metric_has_its_type_and_its_series(sidecars):
    def series_of(text):
        # These two have label values that differ between runs or versions, so only the labels' names count.
        varying = ("jobstream_build_info", "jobstream_commands_total")
        return {
            (name, frozenset(re.findall(r"(\w+)=" if name in varying else r'\w+="[^"]*"', labels)))
            for name, labels in SERIES.findall(text)
        }

    old, new = (sidecar.get("/metrics")[1] for sidecar in sidecars)
    old_types, new_types = (set(re.findall(r"^# TYPE (.*)", text, re.M)) for text in (old, new))
    assert {"jobstream_job_run_seconds histogram", "jobstream_auth_failures_total counter"} <= old_types
    assert old_types - new_types == set()
    assert len(series_of(old)) > len(old_types)
    assert series_of(old) - series_of(new) == set()
