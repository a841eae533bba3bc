import os

import pytest
from support.postgres import Database, Postgres
from support.postgres_site import Site


@pytest.fixture(scope="session")
def server():
    with Postgres() as made:
        yield made


@pytest.fixture(autouse=True)
def private_defaults(server, monkeypatch, tmp_path):
    """Whatever a URL leaves out, libpq finds this process's server and nothing of the user's."""
    for name in [name for name in os.environ if name.startswith(("PG", "JOBSTREAM_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PGHOST", "127.0.0.1")
    monkeypatch.setenv("PGPORT", str(server.port))
    monkeypatch.setenv("PGPASSFILE", str(tmp_path / "pgpass"))


@pytest.fixture
def make_site(lab, server):
    """make_site(options) has a new database without the schema."""

    def make(options=""):
        database = server.create_database(options)
        lab.callback(Database(server, "postgres").rows, f"DROP DATABASE {database.name} WITH (FORCE)")
        return lab.enter_context(Site(lab, database))

    return make


@pytest.fixture
def empty_site(make_site):
    return make_site()


@pytest.fixture
def site(empty_site):
    empty_site.database.migrate()
    return empty_site


@pytest.fixture
def ordered_site(empty_site):
    """It has one partition, so the order of its jobs is exact."""
    empty_site.database.migrate("--partitions", "1")
    return empty_site


@pytest.fixture
def own_site(lab):
    """Its server is for the test to stop."""
    server = lab.enter_context(Postgres())
    return lab.enter_context(Site(lab, server.create_database().migrate()))
