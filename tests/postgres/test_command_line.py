"""Flags, libpq's ways to log in, and passwords that stay secret."""

import os
import subprocess

import pytest
from support.lab import JOBSTREAM, free_port, until
from support.postgres import JOBSTREAM_POSTGRES

# Each half is looked for, because a parser may cut a password in two.
HEAD, TAIL = "hunter", "swordfish"


def test_only_this_binary_needs_libpq():
    def libraries(program):
        return subprocess.run(["ldd", program], capture_output=True, text=True, check=True).stdout

    assert "libpq" in libraries(JOBSTREAM_POSTGRES) and "libpq" not in libraries(JOBSTREAM)


def test_a_bad_flag_is_named(empty_site):
    for words in [
        "migrate --partitions 0",
        "migrate --partitions many",
        "migrate --partitions 1000000000",
        "run --retention 7",
        "run --retry-delay soon",
        "run --poll-interval 0",
        "run --partition-lease 0",
        "run --job-memory 1",
        "run --log-format xml",
        "run --namespace a/b",
        "run --http nowhere",
    ]:
        command = empty_site.command(*words.split(), "--database", empty_site.database.url)
        assert command.code == 2 and words.split()[1] in command.stderr(), (words, command.stderr())


def logins(site, folder):
    """(flags, variables) for each way to say where the database is."""
    server, name = site.database.server, site.database.name
    for file, text in {
        "passwords": f"127.0.0.1:{server.port}:*:jobstream:{server.password}\n",
        "services": f"[jobs]\ndbname={name}\nuser=jobstream\npassword={server.password}\n",
    }.items():
        (folder / file).touch(0o600)
        (folder / file).write_text(text)
    without_password = site.database.url.replace(f":{server.password}", "")
    return {
        "variables": ([], {"PGUSER": "jobstream", "PGPASSWORD": server.password, "PGDATABASE": name}),
        "password file": (["--database", without_password], {"PGPASSFILE": str(folder / "passwords")}),
        "service file": ([], {"PGSERVICE": "jobs", "PGSERVICEFILE": str(folder / "services")}),
        "keywords": (["--database", f"dbname={name} user=jobstream password={server.password}"], {}),
        "own variable": ([], {"JOBSTREAM_POSTGRES_DATABASE": site.database.url}),
        "saved line": ([], {"JOBSTREAM_POSTGRES_DATABASE": site.database.url + " \r\n"}),
    }


@pytest.mark.parametrize(
    "way", ["variables", "password file", "service file", "keywords", "own variable", "saved line"]
)
def test_each_way_to_log_in_works_and_shows_no_password(lab, empty_site, way):
    site = empty_site
    flags, variables = logins(site, lab.folder)[way]
    environment = {**os.environ, **variables}
    migrate = site.command("migrate", *flags, env=environment)
    assert migrate.code == 0, migrate.stderr()
    sidecar = site.sidecar()
    pod = lab.spawn(
        JOBSTREAM_POSTGRES, "run", "--connect", sidecar.endpoint, "--log-level", "trace", *flags, env=environment
    )
    pod.sidecar = sidecar
    site.pass_a_job_through(pod)
    for process in (migrate, pod.stop(), site.command("run", "--help", env=environment)):
        assert site.database.server.password not in process.stdout() + process.stderr()


@pytest.mark.parametrize("name", ["migrate", "run"])
def test_a_refused_login_ends_the_command(site, name):
    url = site.database.url.replace(site.database.server.password, HEAD)
    command = site.command(name, "--database", url)
    assert command.code == 1 and "password authentication failed" in command.stderr()
    assert HEAD not in command.stdout() + command.stderr()


MISTAKES = [
    *(
        ["--database", f"postgresql://jobstream:{HEAD}{odd}{TAIL}@127.0.0.1:PORT/postgres"]
        for odd in ["%zz", "%00", "%", "@", "/", "?", "#", " ", ":", "[", '"', "\n", "@[", "/?"]
    ),
    *(
        ["--database", text.replace("SECRET", HEAD + TAIL)]
        for text in [
            "postgresql://jobstream:SECRET@[::1:PORT/postgres",
            "postgresql://jobstream:SECRET@127.0.0.1:PORT/postgres?nonsense=1",
            "postgresql://jobstream:SECRET@127.0.0.1:PORT/postgres?sslmode",
            "postgresql://jobstream:SECRET/postgres",
            "postgresql://jobstream@127.0.0.1:PORT/postgres?password=SECRET%zz",
            "postgresql://jobstream@127.0.0.1:PORT/postgres?password=SECRET=",
            "postgresql:/jobstream:SECRET@127.0.0.1:PORT/postgres",
            "postgresql+psycopg://jobstream:SECRET@127.0.0.1:PORT/postgres",
            "jdbc:postgresql://127.0.0.1:PORT/postgres?user=jobstream&password=SECRET",
            " postgresql://jobstream:SECRET@127.0.0.1:PORT/postgres",
            '"postgresql://jobstream:SECRET@127.0.0.1:PORT/postgres"',
            "user=jobstream password='SECRET",
            "user=jobstream;password=SECRET",
        ]
    ),
    ["--database", f"user=jobstream password={HEAD} {TAIL}"],
    ["--database", "user=jobstream", f"password={HEAD}{TAIL}"],
    *(
        [*before, f"{joined}postgresql://jobstream:{HEAD}{TAIL}@127.0.0.1:PORT/postgres"]
        for before, joined in [
            ([], ""),
            ([], "--databse="),
            (["--databse"], ""),
            (["-d"], ""),
            (["--"], ""),
            (["--partitions"], ""),
            (["--retention"], ""),
            (["--http"], ""),
            (["--database", "dbname=postgres", "--database"], ""),
        ]
    ),
]


@pytest.mark.parametrize("name", ["migrate", "run"])
def test_no_mistake_shows_the_password(lab, server, monkeypatch, name):
    # A piece of a password can end up as the host's name, and must not be looked up.
    monkeypatch.setenv("PGHOSTADDR", "127.0.0.1")
    monkeypatch.setenv("PGPASSWORD", server.password)
    monkeypatch.setenv("PGUSER", "jobstream")
    connect = ["--connect", f"tcp://127.0.0.1:{free_port()}"] if name == "run" else []
    shown = []
    for mistake in MISTAKES:
        words = [word.replace("PORT", str(server.port)) for word in mistake]
        command = lab.spawn(JOBSTREAM_POSTGRES, name, *connect, *words)
        # `run` may take the mistake for a database that is away, and try again.
        until(lambda command=command: not command.running() or "warn" in command.stderr_so_far().lower())
        output = command.stop().stdout() + command.stderr()
        assert output, words
        if HEAD in output or TAIL in output:
            shown.append(f"{words}: {output}")
    assert not shown, "\n".join(shown)


def test_a_url_in_place_of_the_command_or_the_sidecar_is_not_shown(lab, server, monkeypatch):
    url = server.url()
    for words in ([url], ["--database", url, "migrate"], ["run", "--connect", url]):
        command = lab.run(*words, program=JOBSTREAM_POSTGRES)
        assert command.code == 2 and server.password not in command.stdout() + command.stderr(), words


def test_a_missing_database_role_or_grant_ends_run(site):
    server, role = site.database.server, f"stranger_to_{site.database.name}"
    site.rows(f"CREATE ROLE {role} LOGIN PASSWORD '{server.password}'")
    for url, cause in [
        (server.url("missing"), "does not exist"),
        (site.database.url.replace("//jobstream:", "//missing:"), "authentication failed"),
        (site.database.url.replace("//jobstream:", f"//{role}:"), "permission denied"),
        (site.database.url.replace(f":{server.password}", ""), "no password"),
    ]:
        command = site.command("run", "--database", url)
        assert command.code == 1 and cause in command.stderr()
