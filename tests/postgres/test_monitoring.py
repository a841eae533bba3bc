"""Metrics, probes and logs."""

import json
import re
import subprocess

import pytest
from support.lab import until
from support.postgres_site import PARTITIONS, wait_until_even

HOSTILE = "a\"} 1 \\n\\ %s {} \u2028\u202e'; --é"


def backlog(pod, gauge):
    series = re.findall(rf'^jobstream_postgres_jobs_{gauge}\{{job_type=(".*")\}} (\S+)$', pod.get("/metrics")[1], re.M)
    return {json.loads(label): float(value) for label, value in series}


def test_every_pod_reports_the_whole_stored_backlog(site):
    pods = [site.pod(), site.pod()]
    site.enqueue_many(3000, "'t', tenant => 'tenant ' || n % 3")
    site.enqueue_many(7, "'t', run_at => now() + interval '1 hour'")
    hostile = site.enqueue(HOSTILE)
    for pod in pods:
        until(lambda pod=pod: backlog(pod, "due") == {"t": 3000, HOSTILE: 1})
        assert backlog(pod, "scheduled")["t"] == 7
    text = pods[0].get("/metrics")[1]
    check = subprocess.run(["promtool", "check", "metrics"], input=text, capture_output=True, text=True)
    assert check.returncode == 0, check.stdout + check.stderr
    site.cancel(hostile)
    until(lambda: backlog(pods[0], "due") == {"t": 3000})


@pytest.mark.heavy
def test_a_few_due_jobs_are_counted_behind_very_many_scheduled_ones(site):
    site.enqueue_many(101_000, "'t', priority => 1, run_at => now() + interval '1 day'")
    site.enqueue()
    pod = site.pod()
    assert until(lambda: backlog(pod, "due"))["t"] >= 1 and 80_000 < backlog(pod, "scheduled")["t"] < 120_000


def test_metrics_follow_a_job(site):
    pod = site.pod()
    wait_until_even(pod)
    for name, value in {"partitions": PARTITIONS, "database_up": 1, "sidecar_up": 1, "build_info": 1}.items():
        assert pod.metric(f"postgres_{name}") == value
    # A counter that appears only with its first event hides that event from rate().
    assert len(re.findall(r"^jobstream_postgres_outcomes_total\{.*\} 0$", pod.get("/metrics")[1], re.M)) == 4
    worker = site.worker(pod)
    site.enqueue_many(5)
    jobs = worker.take_jobs(5)
    until(lambda: pod.metric("postgres_jobs_in_flight") == pod.metric("postgres_jobs_due", job_type="t") == 5)
    worker.complete(*jobs)
    until(lambda: pod.metric("postgres_jobs_in_flight") == pod.metric("postgres_jobs_due") == 0)
    assert pod.metric("postgres_outcomes_total") == pod.metric("postgres_outcomes_total", outcome="completed") == 5
    assert pod.metric("postgres_database_errors_total") == 0 and pod.get("/other")[0] == 404


def test_a_pod_is_alive_but_not_ready_until_its_sidecar_comes(site):
    sidecar = site.sidecar()
    sidecar.kill()
    pod = site.start_pod(sidecar=sidecar)
    until(lambda: pod.metric("postgres_database_up"))
    assert (pod.get("/healthz")[0], pod.get("/readyz")[0], pod.partitions()) == (200, 503, 0)
    sidecar.start()
    until(lambda: pod.get("/readyz")[0] == 200)


def test_a_namespace_that_the_sidecar_lacks_is_reported(site):
    pod = site.start_pod("--namespace", "missing")
    assert pod.wait() == 1 and "missing" in pod.stderr()


def log_with_users_text(make_site, *flags):
    """LATIN1 lacks some of the type's characters, so the pod warns that it cannot store its pause."""
    site = make_site("TEMPLATE template0 ENCODING 'LATIN1'")
    site.database.migrate()
    pod = site.pod("--log-level", "trace", *flags)
    site.steer(pod, "pause", HOSTILE)
    pod.wait_for_stderr("--é")
    # The server quotes the error in a notice, as an application's trigger might.
    site.rows(
        """CREATE FUNCTION tell() RETURNS trigger LANGUAGE plpgsql AS
               'BEGIN RAISE WARNING ''%'', NEW.error; RETURN NULL; END';
           CREATE TRIGGER tell AFTER INSERT ON jobstream.finished_jobs FOR EACH ROW EXECUTE FUNCTION tell()"""
    )
    worker, key = site.worker(pod), site.enqueue(max_attempts=1)
    worker.fail(worker.take(), error="first\nforged line\r\x1b[2J")
    site.wait_for(key, state="dead")
    assert (pod.stop().wait(), pod.stdout()) == (0, "") and "forged" in pod.stderr()
    return pod.stderr_path.read_bytes().decode()


def test_json_logs_have_the_sidecars_fields_whatever_a_job_is_called(lab, make_site):
    fields = json.loads(lab.sidecar("--log-format", "json").stop().stderr().split("\n")[0]).keys()
    lines = [json.loads(line) for line in log_with_users_text(make_site, "--log-format", "json").splitlines()]
    assert all(line.keys() == fields for line in lines)


def test_a_jobs_text_cannot_forge_a_line_or_steer_a_terminal(make_site):
    assert not re.search("^forged|[\x1b\r\u2028\u202e]", log_with_users_text(make_site), re.M)


def test_a_job_that_dies_is_logged(site):
    pod = site.pod("--log-format", "json")
    worker = site.worker(pod, HOSTILE)
    site.enqueue(HOSTILE, max_attempts=1)
    worker.fail(worker.take(), error="out of\nstock", code="stock")
    site.wait_for_count("dead", 1)
    assert sum("stock" in str(json.loads(line)) for line in pod.stop().stderr().splitlines()) == 1


def test_a_fatal_error_is_json_too(empty_site):
    command = empty_site.command("run", "--database", empty_site.database.url, "--log-format", "json")
    assert command.code == 1 and "migrate" in str([json.loads(line) for line in command.stderr().splitlines()])
