"""The commands that a release lacks, against its sidecar beside one of this tree."""

import re

import pytest
from support.lab import until


@pytest.fixture
def sidecars(lab, release):
    """An old and a new one, at each of which a job waits. Its key is "old" or "new"."""
    made = [lab.sidecar(program=release.program), lab.sidecar()]
    for sidecar, key in zip(made, ["old", "new"], strict=True):
        lab.jobstream("activate", "--connect", sidecar.endpoint, lab.job_file([{"key": key, "job_type": "t"}]))
    until(lambda: all(each.metric("jobs_waiting") == 1 for each in made))
    return made


def run(lab, sidecars, words):
    return lab.run(*words.split(), *(f"--connect={each.endpoint}" for each in sidecars))


@pytest.mark.parametrize("words", ["pause t", "resume t", "limit t --rate none", "cordon gw", "cancel old"])
def test_an_old_sidecar_is_named(lab, sidecars, words):
    command = run(lab, sidecars, words)
    assert command.code == 1 and f"{sidecars[0].endpoint} is too old" in command.stderr()
    assert command.stdout().startswith(sidecars[1].endpoint)


def test_it_gets_no_share_of_a_rate_and_status_shows_the_gap(lab, sidecars):
    limit = run(lab, sidecars, "limit t --rate 10/s")
    assert (limit.code, limit.stdout()) == (1, f'{sidecars[1].endpoint}: limited "t" to 10/s.\n')
    status = run(lab, sidecars, "status")
    assert status.code == 0 and re.search(r"\n  t +0 +0 +2 ", status.stdout())
    assert re.search(rf"to 10/s +ONLY 1 OF 2, not {sidecars[0].endpoint}", status.stdout())


def test_it_does_not_hinder_a_cancel_elsewhere(lab, sidecars):
    assert run(lab, sidecars, "cancel new").code == 0
