"""Three routers on a Postgres with a synchronous standby, two edges, and two copies of the MQTT adapter."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harness.api import Api
from harness.clock import Clock
from harness.config import adapter, dead_drop, route
from harness.edge import new_edge
from harness.faults.wiring import Wiring
from harness.lab import Lab
from harness.nats import Nats
from harness.node import Node
from harness.ports import LOOPBACK
from harness.postgres import Database, Postgres
from harness.process import Command, Process, run
from harness.programs import installed
from harness.sites import Site, federation_peer, settings
from harness.waiting import wait_for

ROUTERS = ("router1", "router2", "router3")
EDGES = ("edge1", "edge2")
ADAPTERS = ("adapter1", "adapter2")
DATABASE = "switchyard1"
_DISK_BYTES = 16 << 30
# An attempt that a fault cuts short counts, and no message may be given up for that here.
_SETTINGS = {"retry": {"delays": ["1s"], "max_attempts": 1000}}
_PLAIN = {"render": {"tag": "none"}}


def _mount(path: Path, options: str) -> bool:
    return run([installed("mount"), "-t", "tmpfs", "-o", options, "tmpfs", path], check=False).returncode == 0


def _disk(path: Path) -> Path:
    path.mkdir(exist_ok=True)
    assert _mount(path, f"size={_DISK_BYTES},mode=700"), "cannot mount a tmpfs"
    return path


@contextmanager
def full(path: Path) -> Iterator[None]:
    """Shrinks that disk to what is on it."""

    def shrink() -> bool:
        usage = os.statvfs(path)
        return _mount(path, f"remount,size={(usage.f_blocks - usage.f_bfree + 16) * usage.f_frsize}")

    wait_for(shrink, what="the disk to shrink")
    try:
        yield
    finally:
        assert _mount(path, f"remount,size={_DISK_BYTES}")


def _unprivileged() -> Command:
    return [installed("unshare"), "--map-user=65534", "--map-group=65534"]


class _Standby(Postgres):
    def __init__(self, folder: Path, port: int, primary: Postgres, address: str) -> None:
        self._source = f"postgres://postgres:{primary.password}@{address}:{primary.port}"
        super().__init__(folder.name, folder, port, prefix=_unprivileged())
        self.password = primary.password

    def _initialise(self) -> None:
        options = ["--write-recovery-conf", "--checkpoint=fast", "--no-sync", "--no-manifest"]
        run([*self.prefix, installed("pg_basebackup"), *options, "-d", self._source, "-D", self._data], timeout=300)


class World:
    def __init__(self, lab: Lab) -> None:
        self.lab, self.wiring = lab, Wiring()
        self.clocks = {name: Clock(lab, is_cached=True) for name in (*ROUTERS, *EDGES, "postgres")}
        self.broker = lab.mosquitto("max_inflight_messages 0", persistence=False)
        self._start_stores()
        self._start_routers()
        self.edges = [self._start_edge(name) for name in EDGES]
        self.adapters = [self._start_adapter(name) for name in ADAPTERS]
        self.broker.wait_subscribed("in")

    @property
    def processes(self) -> dict[str, Process]:
        programs = zip((*ROUTERS, *EDGES, *ADAPTERS), (*self.routers, *self.edges, *self.adapters), strict=True)
        return {**dict(programs), "nats": self.nats, "postgres": self.primary, "standby": self.standby}

    @property
    def disks(self) -> dict[str, Path]:
        of_edges = {name: edge.data_dir for name, edge in zip(EDGES, self.edges, strict=True)}
        return of_edges | {"nats": self.nats.folder, "postgres": self.primary.folder}

    @property
    def database(self) -> Database:
        return Database(self.primary, DATABASE)

    def _start_stores(self) -> None:
        lab = self.lab
        folder = _disk(lab.folder("postgres"))
        self.primary = lab._own(Postgres(folder.name, folder, lab.port(), prefix=_unprivileged()), start=False)
        self.primary.env = self.clocks["postgres"].env
        self.primary.start()
        self.primary.create_database()
        self.database.sql("""
            ALTER SYSTEM SET synchronous_standby_names = '*';
            ALTER SYSTEM SET wal_keep_size = '512MB';
            ALTER SYSTEM SET wal_retrieve_retry_interval = '200ms';
            SELECT pg_reload_conf();
        """)
        self._database_port = lab.port()
        self.wiring.move(self._database_port, self.primary.port)
        self._add_standby()
        folder = _disk(lab.folder("nats"))
        self.nats = lab._own(Nats(folder.name, folder, lab.port(), lab.port()))

    def _add_standby(self) -> None:
        address = self.wiring.address("standby", "postgres")
        self.standby: Postgres = _Standby(_disk(self.lab.folder("postgres")), self.lab.port(), self.primary, address)
        self.standby.env = self.clocks["postgres"].env
        self.lab._own(self.standby)
        self.wait_in_step()

    def wait_in_step(self) -> None:
        states = "SELECT sync_state FROM pg_stat_replication WHERE state = 'streaming'"
        wait_for(lambda: ["sync"] in self.database.sql(states), what="the standby to be synchronous", timeout=180)

    def fail_over(self) -> None:
        """The primary is lost with its disk. Nothing commits until the new one has a standby of its own."""
        lost = self.primary
        lost.kill()
        self.primary = self.standby
        assert self.database.sql("SELECT pg_promote(wait_seconds => 55)") == [["t"]]
        self.wiring.move(self._database_port, self.primary.port)
        shutil.rmtree(lost.folder / "data")
        self._add_standby()

    def _start_routers(self) -> None:
        lab, keys, address = self.lab, self.lab.keys(), self.wiring.address
        self.routers: list[Node] = []
        self._link_ports = [lab.port() for _ in ROUTERS]
        for name, port in zip(ROUTERS, self._link_ports, strict=True):
            database = self.database.url_via(self._database_port).replace(LOOPBACK, address(name, "postgres"))
            env = {
                "SWITCHYARD_DATABASE_URL": database,
                "SWITCHYARD_NATS_URL": f"nats://{address(name, 'nats')}:{self.nats.port}",
                "SWITCHYARD_KEYS_DIR": str(keys),
            }
            config = settings("hub", _SETTINGS, listen=f"{LOOPBACK}:{port}", link_timeout_secs=5)
            env |= self.clocks[name].env
            router = Node(name, lab.folder("router"), lab.port(), config, env=env, public_port=lab.port())
            self.routers.append(lab._own(router))
        self.hub = Site("hub", self.routers)
        self.hub.apply(
            adapter("mqtt"),
            route("api", ["api:in"], ["api:out"], **_PLAIN),
            route("mqtt", ["mqtt:in"], ["mqtt:out"], **_PLAIN),
            dead_drop(perSource=[{"messages": 1_000_000, "period": "1s"}], proofsPerMinute=1_000_000),
        )
        self._token = self.hub.api.adapter_token("mqtt")

    def _start_edge(self, name: str) -> Node:
        edge = new_edge(self.lab, settings(name, _SETTINGS, link_timeout_secs=5), start=False)
        _disk(edge.data_dir)
        ways = zip(ROUTERS, self._link_ports, strict=True)
        addresses = [f"{self.wiring.address(name, router)}:{port}" for router, port in ways]
        edge.write_manifests(
            federation_peer("hub", nodeId=self.hub.id, addresses=addresses, ingressRoutes=["down"]),
            route("up", ["api:in"], [f"fed:hub/from-{name}"], **_PLAIN),
            route("down", [], ["api:out"], **_PLAIN),
        )
        self.hub.apply(
            federation_peer(name, nodeId=edge.node_id, ingressRoutes=[f"from-{name}"]),
            route(f"from-{name}", [], [f"api:from-{name}"], **_PLAIN),
            route(f"to-{name}", [f"api:to-{name}"], [f"fed:{name}/down"], **_PLAIN),
        )
        edge.env = self.clocks[name].env
        edge.start()
        return edge

    def _start_adapter(self, name: str) -> Process:
        address = self.wiring.address
        urls = [f"http://{address(name, it)}:{router.port}" for it, router in zip(ROUTERS, self.routers, strict=True)]
        config = {
            "broker": f"mqtt://{address(name, 'broker')}:{self.broker.port}",
            "topics": ["in"],
            "keep_alive_secs": 5,
        }
        return self.lab.remote_adapter(
            "relayfabric-mqtt", "mqtt", config, [], self._token, env={"SWITCHYARD_URL": ",".join(urls)}
        )

    @property
    def admin(self) -> list[Api]:
        return [router.api for router in self.routers]
