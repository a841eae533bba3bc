"""The SQL of docs/postgres.md does what the page says, and its tables name what the program has."""

import os
import re
import subprocess
import sys

import pytest
from support.lab import BUILD, ROOT, until
from support.postgres import JOBSTREAM_POSTGRES, Postgres, start_activator

PAGE = (ROOT / "docs/postgres.md").read_text()
SECTIONS = dict(section.split("\n", 1) for section in PAGE.split("\n## ")[1:])
FIRST_STEPS = "From an empty database to a worker"
STATES = "SELECT (variables->'n')::text, state, attempts FROM jobstream.jobs ORDER BY id"


def blocks(heading, language="sql"):
    return re.findall(rf"^```{language}\n(.*?)^```", SECTIONS[heading], re.M | re.S)


def names_in_first_column(heading, pattern):
    return set(re.findall(pattern, " ".join(re.findall(r"^\|([^|]*)", SECTIONS[heading], re.M))))


def psql(url, script):
    command = ["psql", "--no-psqlrc", "--set=ON_ERROR_STOP=1", "--pset=footer=off", url]
    done = subprocess.run(command, input=script, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return [line.rstrip() for line in done.stdout.rstrip().splitlines()]


@pytest.fixture
def database(lab):
    return lab.enter_context(Postgres()).create_database().migrate()


@pytest.fixture
def start_pod_and_worker(lab):
    def start(url):
        sidecar = lab.sidecar()
        [source] = blocks(FIRST_STEPS, "python")
        source = source.replace("127.0.0.1:5570", sidecar.endpoint)
        lab.spawn(sys.executable, "-B", "-c", source, env={**os.environ, "PYTHONPATH": str(BUILD / "python")})
        return start_activator(lab, url, sidecar)

    return start


def test_the_sql_of_every_section_is_run_below():
    counts = {heading: len(blocks(heading)) for heading in SECTIONS if blocks(heading)}
    assert counts == {FIRST_STEPS: 1, "Enqueue": 1, "The view": 1, "Cancel and retry": 1, "Grants": 2}


def test_a_reader_who_runs_it_in_order_sees_what_it_says(database, start_pod_and_worker):
    start_pod_and_worker(database.url)
    enqueue, look = blocks(FIRST_STEPS)[0].splitlines()
    psql(database.url, enqueue)
    until(lambda: database.count("completed"))
    assert psql(database.url, look) == blocks(FIRST_STEPS, "text")[0].splitlines()

    psql(database.url, *blocks("Enqueue"))
    psql(database.url, blocks("Enqueue")[0].splitlines()[0])
    database.rows("SELECT jobstream.enqueue('square', '{\"n\": null}', max_attempts => 1)")
    until(lambda: database.count("pending") == 1)
    counts = [line.replace(" ", "") for line in psql(database.url, *blocks("The view"))[2:]]
    assert counts == ["square|completed|5", "square|dead|1", "square|pending|1"]

    died_at = "SELECT max(finished_at) FROM jobstream.jobs WHERE state = 'dead'"
    first_death = database.value(died_at)
    psql(database.url, *blocks("Cancel and retry"))
    until(lambda: database.value(died_at) not in (None, first_death))
    done = [(n, "completed", 1) for n in ("7", "12", "1", "2", "3")]
    assert database.rows(STATES) == [*done[:2], ("13", "cancelled", 0), *done[2:], ("null", "dead", 1)]


def test_the_grants_suffice_for_an_application_and_an_activator(database, start_pod_and_worker):
    def url_of(role):
        database.rows(f"ALTER ROLE {role} PASSWORD '{database.server.password}'")
        return database.url.replace("//jobstream:", f"//{role}:")

    psql(database.url, "".join(blocks("Grants")))
    shop, activator = url_of("shop"), start_pod_and_worker(url_of("activator"))
    psql(shop, "".join([*blocks("Enqueue"), *blocks("The view"), *blocks("Cancel and retry")]))
    until(lambda: (database.count("completed"), database.count("cancelled")) == (4, 1))
    assert activator.metric("postgres_database_errors_total") == 0, activator.stderr_so_far()
    with pytest.raises(AssertionError, match="permission denied"):
        psql(shop, "DELETE FROM jobstream.pending_jobs")


def test_it_lists_every_argument_and_metric(lab, database):
    arguments = database.value("SELECT proargnames FROM pg_proc WHERE oid = 'jobstream.enqueue'::regproc")
    assert names_in_first_column("Enqueue", r"`(\w+)`") == set(arguments)

    database.rows("SELECT jobstream.enqueue('unserved')")
    activator = start_activator(lab, database.url, lab.sidecar())
    until(lambda: activator.metric("postgres_jobs_due"))
    served = set(re.findall(r"^# TYPE (\w+)", activator.get("/metrics")[1], re.M))
    assert names_in_first_column("Metrics and probes", r"`(\w+)`") == served


def test_it_lists_every_flag():
    helps = [subprocess.check_output([JOBSTREAM_POSTGRES, name, "--help"], text=True) for name in ("migrate", "run")]
    flags = set(re.findall(r"^  (--[\w-]+)", "".join(helps), re.M))
    assert names_in_first_column("Commands and flags", r"`(--[\w-]+)`") == flags
