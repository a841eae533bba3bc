"""Every file that a release reads means the same to this tree. Each case runs against both."""

import codecs
import json
import os

import pytest
import zmq
from compat.versions import mixes
from support.wire import Peer

ENCODINGS = {
    "utf-8": (b"", "utf-8"),
    "utf-8-bom": (codecs.BOM_UTF8, "utf-8"),
    "utf-16le": (b"", "utf-16-le"),
    "utf-16le-bom": (codecs.BOM_UTF16_LE, "utf-16-le"),
    "utf-16be": (b"", "utf-16-be"),
    "utf-16be-bom": (codecs.BOM_UTF16_BE, "utf-16-be"),
}
LINE_ENDS = ["\n", "\r\n", "\r"]

# Each sets the same four values.
CONFIGS = {
    "flags": "max-job-bytes = 1KiB\nheartbeat-interval = 1.5s\nheartbeat-timeout = 1m30s\nnamespace = a, b\n",
    "toml": "[serve]\nmax_job_bytes = 1024 # é😀\nheartbeat_interval = \"1500ms\"\nheartbeat_timeout = '90s'\n"
    'namespace = [\n  "a", # first\n  "b",\n]\n',
    "yaml": "---\nmax-job-bytes: 1Ki\nheartbeat-interval: 1500ms\nheartbeat-timeout: 90s\nnamespace: [a, b]",
    "pasted": "; a comment\n\n\t--max-job-bytes=1KiB ; another\nHEARTBEAT_INTERVAL\u00a0=\u00a01500ms\n"
    '"heartbeat-timeout" = 90s\nnamespace = a\nnamespace = b\n',
}
VARIABLES = {"text": 'é😀 \\"],{', "whole": 1.0, "extremes": [2**64 - 1, -(2**63)], "nothing": None}
JOBS = [
    {"job_type": "t", "variables": VARIABLES},
    {"key": "k", "job_type": "t", "tenant": None, "headers": {"h": 1}, "variables": {"n": 2}},
    {"key": None, "job_type": "t", "variables": {"n": 3}},
]
JOB_FILES = {
    "lines": "".join(json.dumps(job, ensure_ascii=False) + "\n" for job in JOBS),
    "spaced lines": "\n \t" + "\n\n".join(json.dumps(job) for job in JOBS),
    "array": json.dumps(JOBS, ensure_ascii=False, indent="\t") + "\n",
}

every_encoding = pytest.mark.parametrize("encoding", ENCODINGS)


def save(path, text, encoding, line_end):
    mark, codec = ENCODINGS[encoding]
    path.write_bytes(mark + text.replace("\n", line_end).encode(codec))
    return path


def assert_has_the_settings(sidecar):
    with zmq.Context() as context:
        peer = Peer(context, sidecar.endpoint)
        try:
            welcome = peer.hello("operator", "ops", namespace="a", session_timeout_ms=None).welcome
        finally:
            peer.close()
    assert [welcome[name] for name in ("max_job_bytes", "heartbeat_ms", "session_timeout_ms")] == [1024, 1500, 90_000]
    assert sorted(each["name"] for each in json.loads(sidecar.get("/status")[1])["namespaces"]) == ["a", "b"]
    assert "warning" not in sidecar.stop().stderr()


@mixes("sidecar")
@every_encoding
def test_config_files(lab, mix, encoding):
    for text in CONFIGS.values():
        for line_end in LINE_ENDS:
            assert_has_the_settings(mix.sidecar("--config", save(lab.folder / "config", text, encoding, line_end)))


@mixes("sidecar")
def test_settings_in_the_environment(mix):
    settings = {
        "MAX_JOB_BYTES": "1KiB\n",
        "HEARTBEAT_INTERVAL": "1.5s",
        "HEARTBEAT_TIMEOUT": "90s",
        "NAMESPACE": "a, b",
    }
    settings |= {"JOB_MEMORY": "", "PORT": "tcp://127.0.0.1:1", "PUSH_SERVICE_HOST": "127.0.0.1"}
    assert_has_the_settings(mix.sidecar(env=os.environ | {f"JOBSTREAM_{k}": v for k, v in settings.items()}))


@mixes("broker")
@every_encoding
def test_job_files(lab, mix, encoding):
    sidecar = lab.sidecar()
    lab.jobstream("work", "--connect", sidecar.endpoint, "--type", "t", "--", "cat")
    for name, text in JOB_FILES.items():
        for line_end in LINE_ENDS:
            broker = mix.broker(sidecar, save(lab.folder / "jobs", text, encoding, line_end))
            assert broker.wait() == 0, (name, line_end, broker.stderr())
            results = {event["key"]: event["variables"] for event in broker.json_lines()}
            assert results == {1: VARIABLES, "k": {"n": 2}, 3: {"n": 3}}
            assert '"whole":1.0' in broker.stdout()


def make_keys(mix, authorized, encoding="utf-8", line_end="\n"):
    """Returns each owner's flags. In `authorized`, {gateway} and {broker} stand for the public keys."""
    folder, public = mix.lab.folder / f"keys-{LINE_ENDS.index(line_end)}", {}
    folder.mkdir()
    for name in ("sidecar", "gateway", "broker"):
        public[name] = mix.run("keygen", "keygen", folder / name).stdout().strip()
    for path in folder.iterdir():
        save(path, path.read_text(), encoding, line_end)
    save(folder / "authorized", authorized.format(**public), encoding, line_end)
    flags = {name: ["--secret-key", folder / f"{name}.key_secret"] for name in public}
    flags["sidecar"] += ["--authorized-keys", folder / "authorized"]
    for name in ("gateway", "broker"):
        flags[name] += ["--server-key", folder / "sidecar.key"]
    return flags


@mixes("keygen", "sidecar", "gateway", "broker")
def test_a_job_runs_with_keys_from_either_keygen(lab, mix):
    keys = make_keys(mix, "gateway default {gateway}\nbroker default {broker}\n")
    sidecar = mix.sidecar(*keys["sidecar"])
    mix.gateway(sidecar, *keys["gateway"], "--", "true")
    broker = mix.broker(sidecar, *keys["broker"], lab.job_file([{"job_type": "t"}]))
    assert broker.wait() == 0, broker.stderr()


@mixes("keygen", "sidecar")
@every_encoding
def test_key_files_and_authorized_keys(mix, encoding):
    authorized = '# é😀\n\n  gateway\tdefault\u00a0{gateway} # a comment\nbroker , operator  other, def* "{broker}"'
    for line_end in LINE_ENDS:
        keys = make_keys(mix, authorized, encoding, line_end)
        sidecar = mix.sidecar(*keys["sidecar"])
        # The sidecar's version is the client's too, so that one version reads every file.
        status = ["status", "--connect", sidecar.endpoint]
        allowed, refused = (mix.run("sidecar", *status, *keys[name]) for name in ("broker", "gateway"))
        assert allowed.code == 0, allowed.stderr()
        assert refused.code == 1 and "forbidden" in refused.stderr()
