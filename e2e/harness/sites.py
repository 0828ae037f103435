"""The parties to a federation: lone nodes, edges and backbones."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from functools import cached_property
from typing import Any, Protocol

from harness.api import Api
from harness.cluster import Cluster
from harness.config import manifests
from harness.edge import new_edge
from harness.lab import LEASE, Lab
from harness.nats import Nats
from harness.network import Host
from harness.node import Node
from harness.ports import LOOPBACK
from harness.postgres import Postgres
from harness.waiting import TIMEOUT, wait_for

Manifest = dict[str, Any]


class Party(Protocol):
    name: str
    addresses: list[str]

    @property
    def id(self) -> str: ...


def federation_peer(name: str, **spec: object) -> Manifest:
    return {"apiVersion": "switchyard.dev/v1alpha1", "kind": "FederationPeer", "metadata": {"name": name}, "spec": spec}


def peer(party: Party, *, dial: bool = False, **spec: object) -> Manifest:
    """The FederationPeer for a party. Unless `spec` says otherwise, it may send into the Route `in`."""
    pinned = {"nodeId": party.id, "ingressRoutes": ["in"]} | ({"addresses": party.addresses} if dial else {})
    return federation_peer(party.name, **pinned | spec)


def seconds(timestamp: str) -> float:
    """Of a time in the admin API, since 1970."""
    whole, _, fraction = timestamp.removesuffix("Z").partition(".")
    return datetime.fromisoformat(f"{whole}+00:00").timestamp() + float(f"0.{fraction}")


class Site:
    """One identity, and the processes that have it."""

    def __init__(self, name: str, nodes: Sequence[Node], addresses: Sequence[str] = ()) -> None:
        self.name = name
        self.nodes = list(nodes)
        #: Where each of the nodes takes links.
        self.addresses = list(addresses)

    @property
    def running(self) -> list[Node]:
        return [node for node in self.nodes if node.running]

    @property
    def node(self) -> Node:
        """The first that is running, if any is."""
        return (self.running or self.nodes)[0]

    @property
    def api(self) -> Api:
        return self.node.api

    @cached_property
    def id(self) -> str:
        return str(self.api.get("/v1/federation")["node_id"])

    def apply(self, *resources: Manifest) -> None:
        """Waits until each running node serves them."""
        __tracebackhide__ = True
        generation = self.api.apply(manifests(*resources))["generation"]
        wait_for(
            lambda: all(node.api.get("/v1/status")["generation"] >= generation for node in self.running),
            what=f"{self.name} to serve the change",
        )

    def send(self, body: str, source: str = "out", **fields: object) -> str:
        """`source` is without `api:`. It returns the message's id."""
        return str(self.api.send(f"api:{source}", body, **fields)["id"])

    def next(self, endpoint: str = "in") -> Any:
        """Pulls and acknowledges one delivery."""
        __tracebackhide__ = True
        return self.api.receive(endpoint, 1)[0]

    def bodies(self, count: int, endpoint: str = "in") -> list[str]:
        __tracebackhide__ = True
        return [delivery["body"] for delivery in self.api.receive(endpoint, count)]

    def metric(self, name: str, /, **labels: str) -> float:
        """Summed over the running nodes."""
        return sum(node.metric(name, **labels) for node in self.running)

    def status(self, other: Party, at: Node | None = None) -> dict[str, Any]:
        peers = (at or self.node).api.get("/v1/federation")["peers"]
        return dict(next(status for status in peers if status["name"] == other.name))

    def wait_status(
        self, other: Party, at: Node | None = None, *, timeout: float = TIMEOUT, **expected: object
    ) -> dict[str, Any]:
        __tracebackhide__ = True
        return wait_for(
            lambda: self.status(other, at),
            lambda status: expected.items() <= status.items(),
            what=f"{self.name} to say of {other.name} {expected}",
            timeout=timeout,
        )

    def serving(self, other: Party) -> Node:
        """The router that has that peer's link, once one has."""
        __tracebackhide__ = True
        name = self.wait_status(other, connected=True)["router"]
        return next(node for node in self.nodes if name.startswith(f"{node.name}-"))


def settings(name: str, config: Mapping[str, Any] | None = None, **federation: object) -> dict[str, Any]:
    """A relayfabric.yaml. `federation` adds to that block."""
    config = dict(config or {})
    node = config.get("node", {}) | {"name": name}
    return config | {"node": node, "federation": config.get("federation", {}) | federation}


def lone(
    lab: Lab, name: str, config: Mapping[str, Any] | None = None, *, host: Host | None = None, public: bool = False
) -> Site:
    """A `switchyardd` on SQLite, which listens."""
    folder, address = lab.folder(name), f"{host.address if host else LOOPBACK}:{lab.port()}"
    config = settings(name, config, listen=address, addresses=[address])
    public_port = lab.port() if public else None
    node = Node(folder.name, folder, lab.port(), config, public_port=public_port, prefix=host.prefix if host else ())
    return Site(name, [lab._own(node)], [address])


def edge(
    lab: Lab,
    name: str,
    config: Mapping[str, Any] | None = None,
    *,
    host: Host | None = None,
    invite: str | None = None,
    resources: Sequence[Manifest] = (),
) -> Site:
    """A `switchyard-edge`, which only dials. `resources` are in its files before it joins."""
    node = new_edge(lab, settings(name, config), prefix=host.prefix if host else (), start=False)
    if resources:
        node.write_manifests(*resources)
    if invite:
        node.join(invite)
    node.start()
    return Site(name, [node])


class Backbone(Site):
    """Three routers, each with a port of its own. On a `host`, Postgres and NATS are there too."""

    def __init__(
        self,
        lab: Lab,
        name: str,
        config: Mapping[str, Any] | None = None,
        *,
        host: Host | None = None,
        lease: str = LEASE,
        env: Mapping[str, str] | None = None,
        tap_nats: bool = False,
        public: bool = False,
    ) -> None:
        self.cluster = cluster = _services_on(lab, host) if host else lab.cluster(0)
        #: With `tap_nats`, all that passes between the routers and NATS.
        self.tap = lab.proxy(cluster.nats.port) if tap_nats else None
        addresses = [f"{host.address if host else LOOPBACK}:{lab.port()}" for _ in range(3)]
        shared = {
            "SWITCHYARD_NATS_URL": f"nats://{LOOPBACK}:{(self.tap or cluster.nats).port}",
            "SWITCHYARD_KEYS_DIR": str(cluster.keys_dir),
            "SWITCHYARD_LEASE": lease,
        }
        for address in addresses:
            folder = lab.folder("router")
            router = Node(
                folder.name,
                folder,
                lab.port(),
                settings(name, config, listen=address, addresses=addresses),
                env=shared | dict(env or {}),
                database=cluster.database,
                public_port=lab.port() if public else None,
                prefix=host.prefix if host else (),
            )
            cluster.routers.append(lab._own(router, start=False))
        cluster.start()
        super().__init__(name, cluster.routers, addresses)

    def invite(self, name: str, router: int | None = None) -> str:
        """For the FederationPeer of that name, to dial any router or only one."""
        request = {} if router is None else {"addresses": [self.addresses[router]]}
        return str(self.api.post(f"/v1/federation/peers/{name}/invites", request)["invite"])


def _services_on(lab: Lab, host: Host) -> Cluster:
    folder = lab.folder("postgres")
    postgres = lab._own(Postgres(folder.name, folder, lab.port(), prefix=host.unprivileged))
    folder = lab.folder("nats")
    nats = lab._own(Nats(folder.name, folder, lab.port(), lab.port(), prefix=host.prefix))
    return Cluster(postgres.create_database(), nats, lab.keys())


def connect(
    caller: Site, called: Site, ours: Mapping[str, object] | None = None, theirs: Mapping[str, object] | None = None
) -> None:
    """Makes them peers, and waits for the link. `ours` is the caller's FederationPeer for the other."""
    __tracebackhide__ = True
    called.apply(peer(caller, dial=False, **theirs or {}))
    caller.apply(peer(called, dial=True, **ours or {}))
    wait_linked(caller, called)


def wait_linked(one: Site, other: Site, connected: bool = True) -> None:
    """Until both say so."""
    __tracebackhide__ = True
    one.wait_status(other, connected=connected)
    other.wait_status(one, connected=connected)
