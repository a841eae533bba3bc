"""`migrate`, and the schema as a stored format."""

import subprocess

import pytest
from support.lab import free_port, until
from support.postgres import JOBSTREAM_POSTGRES
from support.postgres_site import PARTITIONS, wait_until_even

NEWER_VERSION = 9999


def versions(site):
    return [version for (version,) in site.rows("SELECT version FROM jobstream.migrations ORDER BY 1")]


def make_newer(site):
    site.rows("INSERT INTO jobstream.migrations (version) VALUES (%s)", NEWER_VERSION)


@pytest.mark.parametrize("isolation", ["read committed", "serializable"])
def test_many_pods_migrate_at_once(lab, empty_site, isolation):
    site = empty_site
    site.rows(f"ALTER DATABASE {site.database.name} SET default_transaction_isolation = '{isolation}'")
    # No migration can make the schema while this is open, so all of them are under way together.
    obstacle = site.transaction()
    obstacle.execute("CREATE SCHEMA jobstream")
    commands = [lab.spawn(JOBSTREAM_POSTGRES, "migrate", "--database", site.database.url) for _ in range(8)]
    until(lambda: site.blocked_sessions() == len(commands))
    obstacle.rollback()
    for command in commands:
        assert (command.wait(), command.stderr(), command.stdout().count("\n")) == (0, "", 1)
    assert versions(site) == list(range(1, len(versions(site)) + 1)) and len(site.terms()) == PARTITIONS


def test_migrating_again_changes_nothing_and_waits_for_no_producer(site):
    key, before = site.enqueue(), versions(site)
    site.transaction().execute("SELECT jobstream.enqueue('t')")
    again = site.command("migrate", "--database", site.database.url)
    assert (again.code, again.stderr(), again.stdout().count("\n")) == (0, "", 1)
    assert versions(site) == before and site.job(key).state == "pending"


def test_the_number_of_partitions_is_fixed_by_the_first_migration(empty_site):
    site = empty_site
    site.database.migrate("--partitions", "3")
    site.database.migrate()
    other = site.command("migrate", "--database", site.database.url, "--partitions", 5)
    assert "3" in other.stdout() + other.stderr() and len(site.terms()) == 3
    pod = site.pod()
    wait_until_even(pod, partitions=3)
    assert pod.metric("postgres_partitions") == 3


def test_an_owner_who_is_no_superuser_migrates_and_runs(empty_site):
    site, server = empty_site, empty_site.database.server
    owner = f"owner_of_{site.database.name}"
    site.rows(f"CREATE ROLE {owner} LOGIN PASSWORD '{server.password}'")
    # An administrator often makes the schema, and gives its owner no right to make others.
    site.rows(f"CREATE SCHEMA jobstream AUTHORIZATION {owner}")
    url = site.database.url.replace("//jobstream:", f"//{owner}:")
    migrate = site.command("migrate", "--database", url)
    assert migrate.code == 0, migrate.stderr()
    site.pass_a_job_through(site.pod(url=url))


@pytest.mark.parametrize("name", ["migrate", "run"])
def test_a_newer_schema_is_refused(site, name):
    make_newer(site)
    command = site.command(name, "--database", site.database.url)
    assert command.code == 1 and "newer" in command.stderr() and str(NEWER_VERSION) in command.stderr()
    assert site.rows("SELECT * FROM jobstream.activators") == []


def test_a_running_pod_stops_when_the_schema_becomes_newer(site):
    pod = site.pod()
    make_newer(site)
    assert pod.wait() == 1 and "newer" in pod.stderr()


def test_run_without_the_schema_says_how_to_make_it(empty_site):
    command = empty_site.command("run", "--database", empty_site.database.url)
    assert command.code == 1 and "migrate" in command.stderr()
    assert empty_site.value("SELECT to_regnamespace('jobstream')") is None


def test_migrate_fails_without_a_database(empty_site):
    command = empty_site.command("migrate", "--database", empty_site.database.server.url(port=free_port()))
    assert (command.code, command.stdout()) == (1, "") and "refused" in command.stderr()


def test_a_migration_that_fails_leaves_nothing_behind(empty_site):
    site = empty_site
    site.rows("CREATE SCHEMA jobstream; CREATE TABLE jobstream.jobs (mine int)")
    command = site.command("migrate", "--database", site.database.url)
    assert command.code == 1 and "jobs" in command.stderr()
    assert site.rows("SELECT relname FROM pg_class WHERE relnamespace = 'jobstream'::regnamespace") == [("jobs",)]


def test_a_dump_restores_to_a_database_that_works(site, make_site):
    done, waiting = site.enqueue(idempotency_key="k"), site.enqueue("later", concurrency_key="c")
    site.worker(site.pod()).finish(1)
    site.wait_for(done, state="completed")
    site.pods[0].stop()
    copy = make_site()
    dump = subprocess.run(["pg_dump", site.database.url], capture_output=True, check=True).stdout
    subprocess.run(["psql", "-X", "-v", "ON_ERROR_STOP=1", copy.database.url], input=dump, check=True)
    assert copy.enqueue(idempotency_key="k") == done and copy.enqueue("later") > waiting
    copy.worker(copy.pod(), "later").finish(2)
    copy.wait_for_count("completed", 3)
