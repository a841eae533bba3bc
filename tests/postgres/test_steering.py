"""Pauses, rates, cordons and checkpoints are stored, and outlive every restart."""

import time
from types import SimpleNamespace

from support.lab import until
from support.postgres_site import controls_of, wait_until_even


def test_a_control_and_its_end_reach_every_pod(site):
    first, second = site.pod(), site.pod()
    for words in (["pause", "t"], ["limit", "u", "--rate", "0.5/s"], ["cordon", "gw"], ["pause", "'\"\\é", "--for=1h"]):
        site.steer(first, *words)
    until(lambda: controls_of(second) == controls_of(first))
    assert len(controls_of(second)) == 4
    for words in (["resume", "t"], ["limit", "u", "--rate", "none"], ["uncordon", "gw"], ["resume", "'\"\\é"]):
        site.steer(second, *words)
    until(lambda: controls_of(first) == {})


def test_controls_and_checkpoints_outlive_a_restart_of_everything(own_site):
    site, server = own_site, own_site.database.server
    old = site.pod("--partition-lease", "2s")
    worker, key = site.worker(old, "long"), site.enqueue("long")
    worker.ok("progress", jobs=[{"lease": worker.take()["lease"], "variables": {"page": 7}}])
    for words in (["pause", "t"], ["pause", "resumed"], ["resume", "resumed"], ["limit", "slow", "--rate", "1/h"]):
        site.steer(old, *words)
    controls = controls_of(old)
    until(lambda: site.value("SELECT checkpoint IS NOT NULL FROM jobstream.pending_jobs"))
    witness = site.pod("--partition-lease", "2s")
    until(lambda: controls_of(witness) == controls)
    for pod in (old, witness):
        pod.kill()
        pod.sidecar.kill()
    paused = site.enqueue_many(20)
    site.enqueue_many(20, "'slow'")
    server.crash()
    server.start()
    site.reconnect()

    # The workers are there first, so a job that was offered before its control would start.
    stand_in = SimpleNamespace(sidecar=site.sidecar())
    workers = {job_type: site.worker(stand_in, job_type) for job_type in ("t", "slow", "long")}
    new = site.pod(sidecar=stand_in.sidecar)
    job = workers["long"].take()
    assert (job["key"], job["checkpoint"]) == (key, {"page": 7})
    wait_until_even(new)
    site.pass_a_job_through(new)
    assert controls_of(new) == controls and workers["t"].arrived() == [] and len(workers["slow"].arrived()) <= 1
    site.steer(new, "resume", "t")
    assert sorted(job["key"] for job in workers["t"].finish(20)) == paused


def test_a_pause_outlives_a_restart_of_the_sidecar(site):
    pod = site.pod()
    site.steer(pod, "pause", "t")
    site.enqueue_many(20)
    until(lambda: pod.sidecar.status()["job_types"])
    pod.sidecar.restart()
    worker = site.worker(pod)
    site.pass_a_job_through(pod)
    assert worker.arrived() == [] and ("pause", "t") in controls_of(pod)


def test_the_latest_control_counts_when_a_pod_returns_to_its_sidecar(site):
    away, other = site.pod(), site.pod()
    site.steer(away, "pause", "resumed elsewhere")
    until(lambda: controls_of(other))
    away.stop()
    site.steer(other, "resume", "resumed elsewhere")
    site.steer(away, "pause", "paused meanwhile")
    away.start()
    until(lambda: list(controls_of(away)) == list(controls_of(other)) == [("pause", "paused meanwhile")])


def test_a_pause_just_before_a_stop_is_stored(site):
    pod = site.pod()
    wait_until_even(pod)
    site.steer(pod, "pause", "t")
    # Events come in order, so the pod has heard of the pause once it has stored this job's result.
    site.pass_a_job_through(pod)
    pod.stop()
    later = site.pod()
    until(lambda: ("pause", "t") in controls_of(later))


def test_a_stored_pause_ends_at_its_time(site):
    old = site.pod()
    wait_until_even(old)
    started = time.monotonic()
    site.steer(old, "pause", "t", "--for", "2s")
    site.pass_a_job_through(old)
    old.stop()
    site.enqueue()
    site.worker(site.pod()).take()
    assert time.monotonic() - started >= 1.99


def test_a_retry_gets_the_last_checkpoint_of_the_failed_run(site):
    worker = site.worker(site.pod("--retry-delay", "10ms"))
    site.enqueue()
    job = worker.take()
    assert "checkpoint" not in job
    for page in (1, 2):
        worker.ok("progress", jobs=[{"lease": job["lease"], "variables": {"page": page}}])
        worker.fail(job)
        job = worker.take()
        assert job["checkpoint"] == {"page": page}
    worker.fail(job)
    assert worker.take()["checkpoint"] == {"page": 2}
