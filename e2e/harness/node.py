"""One `switchyardd`: a lone node, or a router of a cluster."""

import sqlite3
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import yaml

from harness.api import Api, connect_unix
from harness.certificates import Certificates
from harness.plugin import Plugin
from harness.ports import LOOPBACK
from harness.postgres import Database
from harness.process import Command, Process, run
from harness.programs import built
from harness.waiting import wait_for

#: A relayfabric.yaml as data, which gets its `node` block filled in; or the exact text of the file.
Config = Mapping[str, Any] | str

ADMIN_TOKEN = "admin-token-for-the-tests"


class Node(Process):
    def __init__(
        self,
        name: str,
        folder: Path,
        port: int,
        config: Config,
        *,
        args: Command = (),
        env: Mapping[str, str] | None = None,
        database: Database | None = None,
        tls: Certificates | None = None,
        public_port: int | None = None,
        prefix: Command = (),
    ) -> None:
        """`prefix` puts it in another network namespace, where only its sockets in the file system can be reached."""
        self.port = port
        self.public_port = public_port
        self.url = f"{'https' if tls else 'http'}://{LOOPBACK}:{port}"
        self.database = database
        self.data_dir = folder / "d"
        self.config_path = folder / "relayfabric.yaml"
        self.admin_socket = self.data_dir / "admin.sock"
        self.token_file = folder / "admin.token"
        self.token_file.touch(0o600)
        self.token_file.write_text(ADMIN_TOKEN)
        self.socket_api = Api(self.admin_socket)
        #: Over TCP, with the admin token.
        self.api = self.socket_api if prefix else Api(port, ADMIN_TOKEN, tls.ca if tls else None)
        self._plugins: list[Plugin] = []
        settings = {
            "SWITCHYARD_DATA_DIR": str(self.data_dir),
            "SWITCHYARD_LISTEN": f"{LOOPBACK}:{port}",
            "SWITCHYARD_ADMIN_TOKEN_FILE": str(self.token_file),
            "SWITCHYARD_ROUTER_NAME": name,
        }
        if database:
            settings["SWITCHYARD_DATABASE_URL"] = database.url
        if public_port:
            settings["SWITCHYARD_PUBLIC_LISTEN"] = f"{LOOPBACK}:{public_port}"
        if tls:
            settings |= {"SWITCHYARD_TLS_CERT": str(tls.cert), "SWITCHYARD_TLS_KEY": str(tls.key)}
        command = [*prefix, built("switchyardd"), "--config", self.config_path, *args]
        super().__init__(name, folder, command, env=settings | dict(env or {}))
        self.write_config(config)

    @property
    def public(self) -> Api:
        assert self.public_port, f"{self.name} was made without public=True"
        return Api(self.public_port)

    @property
    def public_url(self) -> str:
        return f"http://{LOOPBACK}:{self.public.address}"

    def write_config(self, config: Config) -> None:
        """Replaces the file. The node reads it at its next start or reload."""
        if not isinstance(config, str):
            node = {"name": "e2e", "data_dir": str(self.data_dir), **config.get("node", {})}
            config = yaml.safe_dump({**config, "node": node}, sort_keys=False)
        self.config_path.write_text(config, encoding="utf-8")

    def is_ready(self) -> bool:
        return all(api.request("GET", "/readyz").status == 200 for api in (self.api, self.socket_api))

    def ctl_command(self, *args: str | Path | int) -> Command:
        return [built("switchyardctl"), "--socket", self.admin_socket, *args]

    def ctl(
        self, *args: str | Path | int, check: bool = True, input: str | None = None
    ) -> subprocess.CompletedProcess[str]:
        """Runs `switchyardctl` on the admin socket."""
        return run(self.ctl_command(*args), check=check, input=input, cwd=self.folder)

    def metric(self, name: str, /, **labels: str) -> float:
        return self.api.metrics().value(name, **labels)

    def sql(self, query: str, *, write: bool = False) -> list[list[str]]:
        """Queries the store, whichever it is. Every value comes back as text."""
        if self.database:
            return self.database.sql(query)
        address = f"file:{self.data_dir}/switchyard.db?mode={'rw' if write else 'ro'}"
        with closing(sqlite3.connect(address, uri=True, timeout=30, isolation_level=None)) as store:
            return [["" if value is None else str(value) for value in row] for row in store.execute(query)]

    def stored_bytes(self) -> bytes:
        """All that a thief of the store would get: a dump of Postgres, or the SQLite file with its log."""
        if self.database:
            return self.database.dump().encode()
        return b"".join(path.read_bytes() for path in sorted(self.data_dir.glob("switchyard.db*")))

    def plugin_socket(self, name: str) -> Path:
        return self.data_dir / "plugins.d" / f"{name}.sock"

    def connect(self, name: str, *, token: str | None = None) -> Plugin:
        """A plugin connection on which nothing has been said: remote with a token, and otherwise on the socket."""
        if token is None:
            stream = wait_for(lambda: connect_unix(self.plugin_socket(name)), what=f"the socket of {name}")
        else:
            status, stream = self.api.with_token(token).attach(name)
            assert status == 101, f"attaching as {name} gave HTTP {status}"
        self._plugins.append(plugin := Plugin(name, stream))
        return plugin

    def plugin(
        self,
        name: str,
        extensions: Sequence[str] = (),
        *,
        token: str | None = None,
        settle: bool = False,
        capabilities: Mapping[str, object] | None = None,
        **hello: object,
    ) -> Plugin:
        """A plugin that holds its lane. With `settle`, it answers every `send` with success."""
        plugin = self.connect(name, token=token)
        if settle:
            plugin.settle_all()
        plugin.hello(extensions, capabilities, **hello)
        plugin.wait_accepted()
        if "lease" in plugin.extensions:
            plugin.wait_held()
        return plugin

    def close(self) -> None:
        for plugin in self._plugins:
            plugin.close()
        super().close()
