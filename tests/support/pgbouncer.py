"""A private PgBouncer in transaction mode."""

import contextlib
import os

import psycopg

from support.lab import free_port, until

SETTINGS = """
[databases]
* = host=127.0.0.1 port={server_port}
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {port}
unix_socket_dir =
auth_type = scram-sha-256
auth_file = {users}
pool_mode = transaction
default_pool_size = {pool_size}
; Each transaction then gets another server connection than the last, so nothing works by luck.
server_round_robin = 1
server_login_retry = 1
"""


def start_pgbouncer(lab, database, pool_size=4):
    """Returns the process, whose `url` leads to the database."""
    server, port = database.server, free_port()
    users, settings = server.folder / f"users-{port}.txt", server.folder / f"pgbouncer-{port}.ini"
    users.write_text(f'"jobstream" "{server.password}"\n')
    settings.write_text(SETTINGS.format(server_port=server.port, port=port, users=users, pool_size=pool_size))
    # It refuses to run as root.
    as_owner = ["--user", "postgres"] if os.geteuid() == 0 else []
    process = lab.spawn("/usr/sbin/pgbouncer", *as_owner, settings)
    process.url = server.url(database.name, port)

    def accepts_connections():
        assert process.running(), process.stderr()
        with contextlib.suppress(psycopg.OperationalError), psycopg.connect(process.url):
            return True
        return False

    until(accepts_connections)
    return process
