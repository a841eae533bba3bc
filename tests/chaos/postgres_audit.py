"""Judges the PostgreSQL chaos test from what was enqueued, the gateways' journal, the rows, and triggers on them."""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import NamedTuple

# A change that is rolled back takes its line with it. The table has no key, so a second end would show.
TRIGGERS = """
CREATE TABLE public.audit (number bigserial, id bigint, change text, at timestamptz DEFAULT clock_timestamp());
CREATE FUNCTION public.audit() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  INSERT INTO public.audit (id, change) VALUES (coalesce(NEW.id, OLD.id), TG_OP);
  RETURN NULL;
END $$;
CREATE TRIGGER audit AFTER INSERT OR UPDATE OR DELETE ON jobstream.finished_jobs
  FOR EACH ROW EXECUTE FUNCTION public.audit();
"""

ROWS = """
SELECT id, state, result, attempts, coalesce(changes, '{}'), coalesce(ended_at, 'infinity')
FROM jobstream.jobs LEFT JOIN (
  SELECT id, array_agg(change ORDER BY number) AS changes, date_part('epoch', min(at)) AS ended_at
  FROM public.audit GROUP BY id) AS audit USING (id)
"""


class Row(NamedTuple):
    id: int
    state: str
    result: dict | None
    attempts: int
    changes: list[str]
    ended_at: float


@dataclass
class Run:
    pid: int
    started_at: float
    after_fault: str
    ended_at: float = math.inf


@dataclass
class Outage:
    """From a gateway's kill or pause until the next fault, by when it has dealt with the pushes that waited for it."""

    pid: int
    began_at: float
    ended_at: float = math.inf


def read_rows(database):
    return [Row(*row) for row in database.rows(ROWS)]


def read_journal(lines):
    """Returns each job's runs, and the outages. The test writes `fault NAME TIME` and `outage PID TIME`."""
    runs_by_id, outages, fault = defaultdict(list), [], "none"
    for kind, *words, time in lines:
        if kind == "fault":
            [fault] = words
            if outages:
                outages[-1].ended_at = min(outages[-1].ended_at, float(time))
        elif kind == "outage":
            outages.append(Outage(int(words[0]), float(time)))
        else:
            pid, runs = int(words[0]), runs_by_id[int(words[1].rpartition("/")[2])]
            if kind == "start":
                runs.append(Run(pid, float(time), fault))
            else:
                next(run for run in runs if run.pid == pid and run.ended_at == math.inf).ended_at = float(time)
    return dict(runs_by_id), outages


def split_runs(row, runs, outages):
    """Returns the runs that must count, and those that an outage of their gateway may have made void.

    An outage excuses nothing of a job that had ended before it, or that first started after it.
    """
    pids = {each.pid for each in outages if runs[0].started_at < each.ended_at and each.began_at < row.ended_at}
    return [run for run in runs if run.pid not in pids], [run for run in runs if run.pid in pids]


def complaints_of_row(job, row):
    if row.changes != ["INSERT"]:
        yield "did not end exactly once"
    expected = ("dead", None) if job.is_hopeless() else ("completed", {"square": job.n**2})
    if (row.state, row.result) != expected:
        yield "has the wrong outcome"
    if job.is_hopeless() and row.attempts != job.max_attempts:
        yield "was not tried as often as it may be"


def complaints_of_runs(job, row, sound, excused):
    # `attempts` counts the runs whose outcomes were stored.
    if len(sound) > row.attempts:
        yield "ran again although its gateway was well"
    if len(sound) + len(excused) < row.attempts:
        yield "has more attempts than runs"
    if not job.failures and row.attempts != 1:
        yield "was retried although it never failed"
    if job.failures and not excused and row.attempts < min(job.failures + 1, job.max_attempts):
        yield "lost a failure"
    if job.run_at and any(run.started_at < job.run_at for run in sound + excused):
        yield "started before its time"


def complaints_of_key(limit, runs_with_ids):
    running = []
    for id, run in sorted(runs_with_ids, key=lambda pair: pair[1].started_at):
        running = [*((other_id, other) for other_id, other in running if other.ended_at > run.started_at), (id, run)]
        if len(running) > limit:
            yield "exceeded its key's limit", f"{limit} allowed: {running}"


def complaints(jobs, rows, runs_by_id, outages):
    """Yields what is wrong, each with its evidence."""
    row_counts = Counter(row.id for row in rows)
    for id in jobs.keys() | row_counts.keys() | runs_by_id.keys():
        if id not in jobs:
            yield "was never committed", f"{id} {runs_by_id.get(id)}"
        elif row_counts[id] != 1:
            yield "does not have exactly one row", f"{id} {jobs[id]}"
    sound_runs_by_key = defaultdict(list)
    for row in (row for row in rows if row.id in jobs):
        job, runs = jobs[row.id], runs_by_id.get(row.id, [])
        sound, excused = split_runs(row, runs, outages) if runs else ([], [])
        for complaint in (*complaints_of_row(job, row), *complaints_of_runs(job, row, sound, excused)):
            yield complaint, f"{row} {job} {runs}"
        if job.concurrency_key:
            sound_runs_by_key[job.concurrency_key, job.concurrency_limit] += [(row.id, run) for run in sound]
    for (_, limit), runs_with_ids in sound_runs_by_key.items():
        yield from complaints_of_key(limit, runs_with_ids)


def summary(found, examples=3):
    evidence = defaultdict(list)
    for complaint, each in found:
        evidence[complaint].append(each)
    return "\n".join(
        "\n  ".join([f"{len(each)} times, a job {complaint}:", *each[:examples]])
        for complaint, each in evidence.items()
    )
