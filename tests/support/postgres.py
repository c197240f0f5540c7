"""A throw-away PostgreSQL cluster on loopback."""

import os
import pwd
import shutil
import subprocess
import tempfile
import uuid
from pathlib import Path

import psycopg

from tests.support.server import free_port

# PostgreSQL and PgBouncer refuse to run as root.
USER = pwd.getpwnam("nobody").pw_uid if os.geteuid() == 0 else None


def run_sql(url, statement):
    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(statement)
        return cursor.fetchall() if cursor.description else None


def find_programs():
    """The directory of initdb and pg_ctl, or None."""
    on_path = shutil.which("initdb")
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    return Path(on_path).resolve().parent if on_path else debian[-1].parent if debian else None


class Cluster:
    """Empty, or a base backup of `copy_of` that is left stopped. `wrapper` prefixes its start."""

    def __init__(self, copy_of=None, **settings):
        self._copy_of = copy_of
        self.wrapper = ()
        self.programs = find_programs()
        self.port = free_port()
        self.settings = {
            "port": self.port,
            "listen_addresses": "127.0.0.1",
            "unix_socket_directories": "",
            **settings,
        }

    def __enter__(self):
        self.directory = Path(tempfile.mkdtemp(prefix="hushwave-postgres-"))
        if USER is not None:
            os.chown(self.directory, USER, -1)
        options = ("--no-sync", "--username=hushwave")
        if self._copy_of is None:
            self._run("initdb", *options, "--auth=trust", "--encoding=UTF8")
        else:
            source = ("--host=127.0.0.1", f"--port={self._copy_of.port}")
            self._run("pg_basebackup", *options, *source, "--checkpoint=fast")
        with (self.directory / "data/postgresql.conf").open("a") as conf:
            conf.writelines(f"{name} = '{value}'\n" for name, value in self.settings.items())
        if self._copy_of is None:
            self.start()
        return self

    def __exit__(self, *_):
        if (self.directory / "data/postmaster.pid").exists():
            self.crash()
        shutil.rmtree(self.directory)

    def start(self):
        self._run("pg_ctl", "start", "--wait", "--log", "log", wrapper=self.wrapper)

    def start_as_standby(self):
        (self.directory / "data/standby.signal").touch()
        source = f"host=127.0.0.1 port={self._copy_of.port} user=hushwave"
        with (self.directory / "data/postgresql.conf").open("a") as conf:
            conf.write(f"primary_conninfo = '{source}'\n")
        self.start()

    def promote(self):
        self._run("pg_ctl", "promote", "--wait")

    def crash(self):
        self._run("pg_ctl", "stop", "--wait", "--mode=immediate")

    def new_database(self):
        """The URL of an empty database."""
        name = f"test_{uuid.uuid4().hex}"
        root = f"postgresql://hushwave@127.0.0.1:{self.port}"
        run_sql(f"{root}/postgres", f"CREATE DATABASE {name}")
        return f"{root}/{name}"

    def _run(self, program, *arguments, wrapper=()):
        command = [*wrapper, self.programs / program, "--pgdata", "data", *arguments]
        done = subprocess.run(
            command,
            cwd=self.directory,
            user=USER,
            capture_output=True,
            text=True,
            check=False,
        )
        assert done.returncode == 0, done.stdout + done.stderr
