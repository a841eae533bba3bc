"""A flag that is given twice either counts twice or is refused."""

import pytest
from support.lab import until


@pytest.mark.parametrize(
    "words",
    [
        "serve --max-workers 1 --max-workers 2",
        "serve --log-level info --log-level=info",
        "activate --connect a:1 --connect b:1",
        "work --lease 1s --type t --lease 2s -- true",
        "tap --timeout 1s --timeout 2s",
        "status --namespace a --namespace b",
        "status --json --json",
        "job --secret-key a --secret-key b 1",
        "evict --epoch a --epoch b gw",
        "drain --namespace a --namespace b",
    ],
)
def test_a_flag_that_cannot_repeat_is_refused(lab, words):
    command = lab.run(*words.split())
    assert (command.code, command.stderr()) == (2, f"jobstream: {words.split()[1]}: it may be given only once\n")


@pytest.mark.parametrize(
    "flags", ["--type a --type c", "--gateway a --gateway c", "--namespace default --gateway a --gateway c"]
)
def test_a_tap_takes_several_types_and_gateways(lab, flags):
    sidecar = lab.sidecar()
    tap = lab.jobstream("tap", "--push", sidecar.push, "--json", *flags.split())
    tap.wait_for_stderr("listening")
    for name in "abc":
        lab.jobstream("work", "--connect", sidecar.endpoint, "--name", name, "--type", name, "--", "true")
        assert lab.run("activate", "--connect", sidecar.endpoint, lab.job_file([{"job_type": name}])).code == 0
    until(lambda: len(tap.json_lines()) >= 2)
    assert [job["job_type"] for job in tap.json_lines()] == ["a", "c"]
