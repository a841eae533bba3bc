"""`jobstream work` and `activate` for jobs of the type "t"."""

import time

from support.lab import JOBSTREAM

ECHO_WINDOW_S = 0.4


def work(lab, sidecar, *arguments, prefix=(), **options):
    return lab.spawn(*prefix, JOBSTREAM, "work", "--connect", sidecar.endpoint, "--type", "t", *arguments, **options)


def send_second_signal(gateway, number):
    """Repeating the signal until it is logged would not do, because a third one kills the gateway."""
    gateway.wait_for_stderr("finishing the running jobs")
    time.sleep(ECHO_WINDOW_S)  # an earlier signal would count as the first
    gateway.signal(number)
    gateway.wait_for_stderr("stopping the running jobs")


def activate(lab, sidecar, jobs, *flags, **options):
    path = lab.job_file({"job_type": "t", **job} for job in jobs)
    return lab.jobstream("activate", "--connect", sidecar.endpoint, *flags, path, **options)


def events_by_key(activator, exit_code=0):
    assert activator.wait() == exit_code, activator.stderr()
    events = {event.pop("key"): event for event in activator.outcomes()}
    assert len(events) == len(activator.json_lines())
    return events
