"""`jobstream work` and `activate` for jobs of the type "t"."""

from support.lab import JOBSTREAM


def work(lab, sidecar, *arguments, prefix=(), **options):
    return lab.spawn(*prefix, JOBSTREAM, "work", "--connect", sidecar.endpoint, "--type", "t", *arguments, **options)


def activate(lab, sidecar, jobs, *flags, **options):
    path = lab.job_file({"job_type": "t", **job} for job in jobs)
    return lab.jobstream("activate", "--connect", sidecar.endpoint, *flags, path, **options)


def events_by_key(activator, exit_code=0):
    assert activator.wait() == exit_code, activator.stderr()
    events = {event.pop("key"): event for event in activator.outcomes()}
    assert len(events) == len(activator.json_lines())
    return events
