"""A running job starts only once while the parts around it are upgraded or rolled back.

A test's name gives the versions at the start. The replaced part comes back in the other version.
"""

import signal

import pytest
from compat.versions import mixes
from support.lab import until

pytestmark = mixes("sidecar", "gateway", "broker")


class RunningJob:
    """The gateway has a second slot, so a job that went out again would start again."""

    def __init__(self, mix, gate):
        self.mix, self.gate = mix, gate
        self.sidecar = mix.sidecar("--drain-timeout", "100ms")
        self.gateway = mix.gateway(self.sidecar, "--capacity", 2, "--reclaim", "10s", *gate.command)
        self.job_file = mix.lab.job_file([{"job_type": "t"}])
        self.broker = mix.broker(self.sidecar, "--name", "b", self.job_file)
        gate.wait_for_starts(1)

    def replace_sidecar(self):
        self.mix.switch("sidecar")
        self.sidecar.replace_with(self.mix.version("sidecar").program)

    def replace_broker(self, *flags):
        self.broker.kill()
        self.mix.switch("broker")
        self.broker = self.mix.broker(self.sidecar, "--name", "b", *flags, self.job_file)

    def wait_until_offered_and_leased(self):
        until(lambda: self.sidecar.metric("jobs_active") == 1)

    def assert_the_first_run_counts(self):
        self.gate.open()
        assert self.broker.wait() == 0, self.broker.stderr()
        ((_, _, pid),) = self.gate.starts()
        outcomes = [(event["event"], event["key"], event["variables"]) for event in self.broker.json_lines()]
        assert outcomes == [("completed", 1, {"pid": pid})]


@pytest.fixture
def job(mix, gate):
    return RunningJob(mix, gate)


def test_a_job_survives_the_replacement_of_its_sidecar(job):
    job.replace_sidecar()
    job.wait_until_offered_and_leased()
    job.assert_the_first_run_counts()


def test_a_job_outlasts_a_drain_and_survives_to_the_next_sidecar(job):
    job.sidecar.signal(signal.SIGTERM)
    assert job.sidecar.wait() == 0
    job.replace_sidecar()
    job.wait_until_offered_and_leased()
    job.assert_the_first_run_counts()


def test_a_result_from_between_two_sidecars_counts(job):
    job.sidecar.kill()
    job.gate.open()
    until(lambda: not job.gateway.has_children())
    job.replace_sidecar()
    job.assert_the_first_run_counts()


def test_a_job_survives_the_replacement_of_its_broker(job):
    job.broker.kill()
    until(lambda: job.sidecar.metric("leases_unmatched") == 1)
    job.replace_broker()
    job.wait_until_offered_and_leased()
    job.assert_the_first_run_counts()


def test_a_result_from_between_two_brokers_counts(job):
    job.broker.kill()
    until(lambda: job.sidecar.metric("leases_unmatched") == 1)
    job.gate.open()
    until(lambda: job.sidecar.metric("results_kept") == 1)
    job.replace_broker()
    job.assert_the_first_run_counts()


def test_a_job_survives_the_replacement_of_its_sidecar_and_broker_at_once(job):
    job.broker.kill()
    job.replace_sidecar()
    job.replace_broker("--again")
    job.wait_until_offered_and_leased()
    job.assert_the_first_run_counts()
