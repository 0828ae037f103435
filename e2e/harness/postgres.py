"""A private Postgres server, with fsync on."""

import itertools
import os
import secrets
import shutil
import signal
import subprocess
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from harness.ports import LOOPBACK
from harness.process import Command, Process, descendants, environment, is_alive, run
from harness.programs import installed
from harness.waiting import wait_for


class Postgres(Process):
    # SIGTERM would wait for every client to leave.
    stop_signal = signal.SIGINT
    # Unlike SIGKILL, this frees its shared memory.
    death_signal = signal.SIGQUIT

    def __init__(self, name: str, folder: Path, port: int, *, prefix: Command = ()) -> None:
        """`prefix` puts it and its clients in another network namespace, as a user other than root."""
        self.prefix = prefix
        self.port = port
        self.password = secrets.token_hex(12)
        self._data = folder / "data"
        self._numbers = itertools.count(1)
        settings = [f"listen_addresses={LOOPBACK}", f"port={port}", "unix_socket_directories=", "max_connections=200"]
        command = [*prefix, installed("postgres"), "-D", self._data, *(f"--{each}" for each in settings)]
        super().__init__(name, folder, command)
        if os.geteuid() == 0 and not prefix:
            # Postgres refuses to run as root.
            self.user = "nobody"
            shutil.chown(folder, self.user)
        self._initialise()

    @property
    def url(self) -> str:
        """For the superuser."""
        return Database(self, "postgres").url

    def is_ready(self) -> bool:
        command = [*self.prefix, installed("pg_isready"), "-h", LOOPBACK, "-p", self.port, "-U", "postgres"]
        return run(command, check=False).returncode == 0

    def create_database(self) -> "Database":
        name = f"switchyard{next(self._numbers)}"
        Database(self, "postgres").sql(f"CREATE DATABASE {name}")
        return Database(self, name)

    def kill(self) -> None:
        """A crash. The next start recovers from the write-ahead log."""
        backends = descendants(self.pid)
        super().kill()
        self.close()
        # A new server will not start while a backend of the old one holds the shared memory.
        wait_for(lambda: not any(map(is_alive, backends)), what="the backends to end")

    @contextmanager
    def frozen(self) -> Iterator[None]:
        """Its backends too. Their connections stay open, and nothing answers on them."""
        with super().frozen(), ExitStack() as thaw:
            # A stopped server reaps no child, so none of these ids can pass to another process.
            for backend in descendants(self.pid):
                with suppress(ProcessLookupError):
                    os.kill(backend, signal.SIGSTOP)
                    thaw.callback(os.kill, backend, signal.SIGCONT)
            yield

    def wipe(self) -> None:
        assert not self.running, "stop Postgres before wiping it"
        shutil.rmtree(self._data)
        self._initialise()

    def _initialise(self) -> None:
        password_file = self.folder / "password"
        password_file.write_text(self.password)
        password_file.chmod(0o600)
        if self.user is not None:
            shutil.chown(password_file, self.user)
        # SCRAM's hashing would be a sixth of Postgres's work in the tests. The Kubernetes suite logs in with it.
        options = ["--no-sync", "--no-locale", "--encoding=UTF8", "--username=postgres", "--auth=md5"]
        command = [*self.prefix, installed("initdb"), *options, "--pwfile", password_file, self._data]
        run(command, user=self.user, cwd=self.folder)


@dataclass(frozen=True)
class Database:
    server: Postgres
    name: str

    @property
    def url(self) -> str:
        return self.url_via(self.server.port)

    def url_via(self, port: int) -> str:
        """The URL through a proxy."""
        return f"postgres://postgres:{self.server.password}@{LOOPBACK}:{port}/{self.name}"

    def sql(self, query: str) -> list[list[str]]:
        options = ["--no-psqlrc", "--quiet", "--no-align", "--tuples-only", "--set=ON_ERROR_STOP=1"]
        command = [*self.server.prefix, installed("psql"), *options, "--field-separator=\t", self.url]
        output = run(command, input=query).stdout
        return [line.split("\t") for line in output.splitlines()]

    @contextmanager
    def stalled(self, event: str) -> Iterator[Callable[[], object]]:
        """Stops each statement that has done `event`, such as `INSERT ON messages`, just short of its commit.

        It yields a function that waits until one is stopped. At the end of the block they all go on.
        """
        self.sql(f"""
            CREATE TABLE stall AS SELECT;
            CREATE FUNCTION stall() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
                WHILE EXISTS (SELECT FROM stall) LOOP PERFORM pg_sleep(0.02); END LOOP;
                RETURN NULL;
            END $$;
            CREATE TRIGGER stall AFTER {event} FOR EACH ROW EXECUTE FUNCTION stall();
        """)
        sleepers = f"SELECT pid FROM pg_stat_activity WHERE datname = '{self.name}' AND wait_event = 'PgSleep'"
        try:
            yield lambda: wait_for(lambda: self.sql(sleepers), what=f"a statement to {event}")
        finally:
            self.sql("DELETE FROM stall")

    @contextmanager
    def locked(self, table: str) -> Iterator[Callable[[int], object]]:
        """Blocks every use of `table`. It yields a function that waits until so many statements are blocked."""
        here = f"database = (SELECT oid FROM pg_database WHERE datname = '{self.name}')"
        locks = f"SELECT pid FROM pg_locks WHERE {here} AND relation = '{table}'::regclass AND"
        command = [*map(str, self.server.prefix), str(installed("psql")), "--no-psqlrc", "--quiet", self.url]
        # The lock lasts until psql's input ends.
        with subprocess.Popen(command, stdin=subprocess.PIPE, env=environment(), bufsize=0) as psql:
            assert psql.stdin is not None
            psql.stdin.write(f"BEGIN; LOCK {table};\n".encode())
            wait_for(lambda: self.sql(f"{locks} granted AND mode = 'AccessExclusiveLock'"), what="the lock")
            yield lambda count: wait_for(
                lambda: len(self.sql(f"{locks} NOT granted")) >= count, what="statements to wait"
            )

    def dump(self) -> str:
        return run([*self.server.prefix, installed("pg_dump"), self.url]).stdout
