"""The owner of everything that one test starts."""

import json
import os
import secrets
import shutil
import tempfile
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TypeVar

from harness.certificates import LOOPBACK_NAMES, Certificates
from harness.cluster import Cluster
from harness.mosquitto import Mosquitto, Subscriber
from harness.nats import Nats
from harness.node import Config, Node
from harness.ports import reserve_port
from harness.postgres import Postgres
from harness.process import Command, Process
from harness.programs import built
from harness.proxy import Proxy

P = TypeVar("P", bound=Process)

KEY_FILES = ("alias.key", "storage.key", "index.key", "identity/node.key")
# Long enough that a router on a busy machine does not lose its lanes by accident.
LEASE = "20s"


class Lab:
    """Each method starts something and waits until it is ready. `close` ends it all and deletes its files."""

    def __init__(self, shared_postgres: Callable[[], Postgres] | None = None) -> None:
        # Not under TMPDIR, which can be too long for a socket's path or closed to the user that Postgres runs as.
        self.root = Path(tempfile.mkdtemp(prefix="sy", dir=os.environ.get("SWITCHYARD_E2E_TMP", "/tmp")))
        self.root.chmod(0o711)
        self.processes: list[Process] = []
        self._shared_postgres = shared_postgres or self.postgres
        self._names: Counter[str] = Counter()
        self._cleanup = ExitStack()
        self._cleanup.callback(shutil.rmtree, self.root, ignore_errors=True)

    def close(self) -> None:
        self._cleanup.close()

    def at_close(self, end: Callable[[], object]) -> None:
        self._cleanup.callback(end)

    def folder(self, kind: str = "files") -> Path:
        """A new, empty folder with a short path."""
        self._names[kind] += 1
        path = self.root / f"{kind}{self._names[kind]}"
        path.mkdir()
        return path

    def port(self) -> int:
        port, claim = reserve_port()
        self._cleanup.enter_context(claim)
        return port

    def spawn(
        self,
        name: str,
        command: Command,
        *,
        env: Mapping[str, str] | None = None,
        cwd: Path | None = None,
        input: str | None = None,
    ) -> Process:
        """Any program, in the background."""
        folder = self.folder(name)
        (stdin := folder / "stdin").write_text(input or "")
        return self._own(Process(folder.name, folder, command, env=env, cwd=cwd, stdin=stdin))

    def postgres(self) -> Postgres:
        """A server of this test's own, which it may stop."""
        folder = self.folder("postgres")
        return self._own(Postgres(folder.name, folder, self.port()))

    def nats(self, *options: str) -> Nats:
        folder = self.folder("nats")
        return self._own(Nats(folder.name, folder, self.port(), self.port(), options))

    def mosquitto(self, *settings: str, persistence: bool = True, start: bool = True) -> Mosquitto:
        folder = self.folder("mosquitto")
        return self._own(Mosquitto(folder.name, folder, self.port(), persistence=persistence, settings=settings), start)

    def subscriber(self, broker: Mosquitto, topic: str, *options: str | Path | int) -> Subscriber:
        folder = self.folder("subscriber")
        return self._own(Subscriber(folder.name, folder, broker, topic, options))

    def proxy(self, target_port: int) -> Proxy:
        proxy = Proxy(self.port(), target_port)
        self._cleanup.callback(proxy.close)
        return proxy

    def certificates(self, names: Sequence[str] = LOOPBACK_NAMES) -> Certificates:
        return Certificates(self.folder("tls"), names)

    def keys(self) -> Path:
        """A folder of new keys, for SWITCHYARD_KEYS_DIR."""
        folder = self.folder("keys")
        for name in KEY_FILES:
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).touch(0o600)
            (folder / name).write_text(secrets.token_hex(32))
        return folder

    def node(
        self,
        config: Config | None = None,
        *,
        store: str = "sqlite",
        args: Command = (),
        env: Mapping[str, str] | None = None,
        tls: Certificates | None = None,
        public: bool = False,
        start: bool = True,
    ) -> Node:
        """A lone node on `sqlite`, or the only router of a cluster on `postgres`. `public` adds that listener."""
        if store == "postgres":
            return self.router(self.cluster(0), config, args=args, env=env, tls=tls, public=public, start=start)
        assert store == "sqlite", f"there is no store named {store}"
        folder = self.folder("node")
        public_port = self.port() if public else None
        node = Node(
            folder.name, folder, self.port(), config or {}, args=args, env=env, tls=tls, public_port=public_port
        )
        return self._own(node, start)

    def cluster(
        self,
        size: int = 3,
        config: Config | None = None,
        *,
        postgres: Postgres | None = None,
        env: Mapping[str, str] | None = None,
        public: bool = False,
        start: bool = True,
    ) -> Cluster:
        """Routers on a new database and their own NATS. The database's server is shared, unless one is given."""
        cluster = Cluster((postgres or self._shared_postgres()).create_database(), self.nats(), self.keys())
        for _ in range(size):
            self.router(cluster, config, env=env, public=public, start=False)
        if start and size:
            cluster.start()
        return cluster

    def router(
        self,
        cluster: Cluster,
        config: Config | None = None,
        *,
        args: Command = (),
        env: Mapping[str, str] | None = None,
        tls: Certificates | None = None,
        public: bool = False,
        start: bool = True,
    ) -> Node:
        """One more router."""
        folder = self.folder("router")
        shared = {"SWITCHYARD_NATS_URL": cluster.nats.url, "SWITCHYARD_KEYS_DIR": str(cluster.keys_dir)}
        env = shared | {"SWITCHYARD_LEASE": LEASE} | dict(env or {})
        router = Node(
            folder.name,
            folder,
            self.port(),
            config or {},
            args=args,
            env=env,
            database=cluster.database,
            tls=tls,
            public_port=self.port() if public else None,
        )
        cluster.routers.append(router)
        return self._own(router, start)

    def remote_adapter(
        self,
        program: str,
        name: str,
        config: Mapping[str, object],
        routers: Sequence[Node],
        token: str,
        *,
        env: Mapping[str, str] | None = None,
    ) -> Process:
        """One of our adapters, started as a pod would be. It does not wait for the adapter to attach."""
        settings = {
            "RELAYFABRIC_PLUGIN_NAME": name,
            "RELAYFABRIC_PLUGIN_CONFIG": json.dumps(config),
            "SWITCHYARD_URL": ",".join(router.url for router in routers),
            "SWITCHYARD_TOKEN": token,
        }
        return self.spawn(name, [built(program)], env=settings | dict(env or {}))

    def _own(self, process: P, start: bool = True) -> P:
        self.processes.append(process)
        self._cleanup.callback(process.close)
        if start:
            process.start()
        return process
