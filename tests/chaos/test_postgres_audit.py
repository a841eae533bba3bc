"""The audit of the PostgreSQL chaos test finds each thing that it looks for."""

import pytest
from chaos import postgres_audit as audit
from chaos.postgres_jobs import Job
from support.postgres import Postgres

JOB = Job(n=3)
ROW = audit.Row(id=1, state="completed", result={"square": 9}, attempts=1, changes=["INSERT"], ended_at=50)
ONCE = "start 7 p/1 10, end 7 p/1 11"
AGAIN = "start 8 p/1 30, end 8 p/1 31"
RAN_AGAIN = "ran again although its gateway was well"


def complaints(journal, jobs, rows):
    runs_by_id, outages = audit.read_journal([line.split() for line in journal.split(",")])
    return [complaint for complaint, _ in audit.complaints(jobs, rows, runs_by_id, outages)]


@pytest.mark.parametrize(
    ("journal", "expected"),
    [
        (ONCE, []),
        (f"{ONCE}, {AGAIN}", [RAN_AGAIN]),
        (f"{ONCE}, outage 7 20, {AGAIN}", []),
        (f"{ONCE}, outage 9 20, {AGAIN}", [RAN_AGAIN]),
        (f"{ONCE}, {AGAIN}, outage 7 60", [RAN_AGAIN]),
        (f"outage 7 1, fault next 2, {ONCE}, {AGAIN}", [RAN_AGAIN]),
        (f"{ONCE}, outage 7 20, {AGAIN}, start 8 p/1 40", [RAN_AGAIN]),
        (f"{ONCE}, start 7 p/2 12", ["was never committed"]),
        ("fault first 1", ["has more attempts than runs"]),
    ],
)
def test_only_an_outage_of_its_gateway_while_the_job_was_open_excuses_a_run(journal, expected):
    assert complaints(journal, {1: JOB}, [ROW]) == expected


@pytest.mark.parametrize(
    ("job", "rows", "expected"),
    [
        (JOB, [], "does not have exactly one row"),
        (JOB, [ROW, ROW], "does not have exactly one row"),
        (JOB, [ROW._replace(result={"square": 4})], "has the wrong outcome"),
        (JOB, [ROW._replace(attempts=2)], "was retried although it never failed"),
        (Job(n=3, failures=1), [ROW], "lost a failure"),
        (Job(n=3, failures=9, max_attempts=2), [ROW._replace(state="dead")], "was not tried as often as it may be"),
        (Job(n=3, run_at=10.5), [ROW], "started before its time"),
    ],
)
def test_a_row_must_match_its_job(job, rows, expected):
    assert expected in complaints(ONCE, {1: job}, rows)


@pytest.mark.parametrize(("limit", "expected"), [(1, ["exceeded its key's limit"]), (2, [])])
def test_runs_of_a_key_may_overlap_only_within_its_limit(limit, expected):
    jobs = dict.fromkeys([1, 2], Job(n=3, concurrency_key="k", concurrency_limit=limit))
    journal = "start 7 p/1 10, start 8 p/2 11, end 7 p/1 12, end 8 p/2 13"
    assert complaints(journal, jobs, [ROW, ROW._replace(id=2)]) == expected


def test_the_triggers_see_a_row_that_ends_twice(lab):
    database = lab.enter_context(Postgres()).create_database().migrate()
    database.rows(audit.TRIGGERS)
    id = database.value("SELECT jobstream.enqueue('square')")

    def ended_once():
        [row] = audit.read_rows(database)
        return "did not end exactly once" not in audit.complaints_of_row(JOB, row)

    assert not ended_once()
    database.rows("SELECT jobstream.cancel(%s)", [id])
    assert ended_once()
    database.rows("UPDATE jobstream.finished_jobs SET finished_at = now()")
    assert not ended_once()
