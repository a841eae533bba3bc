"""What every example of a worker for the type "square" does."""

from support.work import activate, events_by_key

GOOD = [7, -(2**31)]
BAD = [{}, {"m": 3}, {"n": "7"}, {"n": 2**31}]


def assert_it_squares(lab, sidecar):
    """It squares 32-bit integers, and fails any other job without stopping."""
    variables = [*BAD, *({"other": [], "n": n} for n in GOOD)]
    jobs = [{"job_type": "square", "variables": each} for each in variables]
    events = [event for _, event in sorted(events_by_key(activate(lab, sidecar, jobs), exit_code=1).items())]
    assert [event["event"] for event in events[: len(BAD)]] == ["failed"] * len(BAD)
    assert events[len(BAD) :] == [{"event": "completed", "variables": {"square": n * n}} for n in GOOD]
