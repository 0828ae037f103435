"""What the policy suite's tests are built from."""

import json
from dataclasses import dataclass, field

from harness import EXTENSIONS, Cluster, Node, adapter, manifests, route, wait_equal, wait_for

DELIVERED = ("delivered", None)
DENIED = ("dead_letter", "POLICY_DENIED")
HELD = ("failed", "HELD")
LIMITED = ("dead_letter", "RATE_LIMITED")
FULL = ("dead_letter", "QUEUE_FULL")
WAITING = ("pending", None)
DEBUG = {"RUST_LOG": "debug"}


def tagged(name, sources, destinations, **spec):
    """A Route. Endpoints are separated by spaces."""
    return route(name, sources.split(), destinations.split(), **spec)


def plain(name, sources, destinations, **spec):
    """A Route that puts no tag on the text."""
    return tagged(name, sources, destinations, render={"tag": "none"}, **spec)


def file(name, data, mime="application/octet-stream"):
    """An attachment, as a plugin gives and gets it."""
    return {"filename": name, "mime": mime, "data": data}


def hourly(messages):
    return {"messages": messages, "period": "1h"}


def verdict(ack):
    """The reason for a refusal, or else the outcome."""
    return ack.get("reason") or ack["outcome"]


@dataclass
class Site:
    """A backbone: a lone node on SQLite, or three routers. On a lone node, every index means that node."""

    nodes: list[Node]
    cluster: Cluster | None = None
    _adapters: set[str] = field(default_factory=set)

    @classmethod
    def start(cls, lab, kind, config=None, *, env=None):
        """`config` is the relayfabric.yaml of each node."""
        if kind == "sqlite":
            site = cls([lab.node(config, env=env)])
        else:
            cluster = lab.cluster(3, config, env=env)
            site = cls(cluster.routers, cluster)
        site._adapters.update((config or {}).get("plugins", {}))
        return site

    def __getitem__(self, index):
        return self.nodes[index % len(self.nodes)]

    @property
    def running(self):
        return [node for node in self.nodes if node.running]

    @property
    def api(self):
        return self.running[-1].api

    def apply(self, *resources):
        """Adds a bare Adapter for each that a Route names and none defines, and waits until every router has all."""
        self._adapters.update(each["metadata"]["name"] for each in resources if each["kind"] == "Adapter")
        routes = [each["spec"] for each in resources if each["kind"] == "Route"]
        named = {endpoint.split(":")[0] for spec in routes for endpoint in spec["sources"] + spec["destinations"]}
        missing = sorted(named - self._adapters - {"api", "drop"})
        applied = self.api.apply(manifests(*map(adapter, missing), *resources))
        self._adapters.update(missing)
        return self._wait_served(applied)

    def offer_resources(self, *resources):
        """The answer to an apply, whatever it is."""
        headers = {"Content-Type": "application/yaml"}
        return self.api.request("POST", "/v1/resources", body=manifests(*resources), headers=headers)

    def delete(self, kind, name):
        return self._wait_served(self.api.delete(f"/v1/resources/{kind}/{name}"))

    def _wait_served(self, applied):
        for node in self.running:
            wait_for(
                lambda node=node: node.api.get("/v1/status")["generation"] >= applied["generation"],
                what=f"{node.name} to serve the change",
            )
        return applied

    def plugin(self, name, at=0, *, settle=True, **capabilities):
        """A plugin with every extension, on the router `at`."""
        plugin = self[at].plugin(name, EXTENSIONS, settle=settle, capabilities=capabilities)
        plugin.handlers["drain"] = lambda _: plugin.finish()
        return plugin

    def offer(self, source, body, at=-1, **fields):
        """Submits a message to the API, and returns the answer whatever it is."""
        return self[at].api.request("POST", "/v1/messages", json={"source": source, "body": body, **fields})

    def send(self, source, body, at=-1, **fields):
        """Returns the id of a message that must be taken."""
        __tracebackhide__ = True
        return self.offer(source, body, at, **fields).ok()["id"]

    def batch(self, source, messages, at=-1):
        """The receipts for these, each of which is a body or a message's fields."""
        fields = [{"body": each} if isinstance(each, str) else each for each in messages]
        return self[at].api.post("/v1/messages", [{"source": source, "body": "hi"} | each for each in fields])[
            "results"
        ]

    def copies(self, message_id):
        """Its deliveries, by destination."""
        deliveries = self.api.trace(message_id)["deliveries"]
        by_destination = {each["destination"]: each for each in deliveries}
        assert len(by_destination) == len(deliveries), deliveries
        return by_destination

    def fates(self, message_id):
        return {to: (each["state"], each["reason"]) for to, each in self.copies(message_id).items()}

    def wait_fates(self, message_id, expected):
        __tracebackhide__ = True
        wait_equal(lambda: self.fates(message_id), expected)

    def wait_fate(self, message_id, expected):
        """For a message with one delivery."""
        __tracebackhide__ = True
        wait_equal(lambda: list(self.fates(message_id).values()), [expected])

    def metric(self, name, /, **labels):
        """Summed over the running routers."""
        return sum(node.metric(name, **labels) for node in self.running)

    def wait_metric(self, name, expected, /, **labels):
        __tracebackhide__ = True
        wait_equal(lambda: self.metric(name, **labels), expected)

    def restart(self, *, kill=True):
        """Of every router at once. Without `kill`, they drain and free their lanes."""
        for node in self.running:
            node.kill() if kill else node.stop()
        if self.cluster:
            self.cluster.start()
        else:
            self.nodes[0].start()

    def places(self, *message_ids):
        """Everywhere that private things must not be, for `sightings`."""
        lists = ["status", "plugins", "routes", "resources", "queue?limit=1000", "refusals?limit=1000"]
        paths = [f"/v1/{path}" for path in lists] + [f"/v1/messages/{each}" for each in message_ids]
        places = {
            "the logs": "".join(node.log + node.stdout for node in self.nodes),
            "the metrics": "".join(node.api.metrics().text for node in self.running),
            "the API": json.dumps([self.api.get(path) for path in paths], ensure_ascii=False),
            "the store": self.nodes[0].stored_bytes(),
        }
        if self.cluster:
            places |= {"NATS": self.cluster.nats.stored_bytes(), "Postgres's log": self.cluster.database.server.log}
        return places
