"""A node and the reference peers around it, for the `test_reference_*` files."""

from contextlib import ExitStack, closing

import pytest

from harness import route, wait_equal, wait_for
from harness.reference_peer import ReferencePeer, Settings
from suites.support import DELIVERED, apply, wait_fate

#: The route of a reference peer that our node sends into.
THEIRS = "theirs"
UNTAGGED = {"tag": "none"}


def federation_peer(name, node_id, **spec):
    spec = {"nodeId": node_id, "ingressRoutes": ["in"], **spec}
    return {"apiVersion": "switchyard.dev/v1alpha1", "kind": "FederationPeer", "metadata": {"name": name}, "spec": spec}


def inward(**spec):
    """The Route `in`, from peers to `api:out`."""
    return route("in", [], ["api:out"], **{"render": UNTAGGED, **spec})


def outward(peer="ref", **spec):
    """The Route `to-<peer>`, from `api:<peer>` to that peer."""
    return route(f"to-{peer}", [f"api:{peer}"], [f"fed:{peer}/{THEIRS}"], **spec)


class Rig:
    def __init__(self, lab, cleanup):
        self.lab = lab
        self.port = lab.port()
        self._cleanup = cleanup

    def start(self, config=None, *resources, store="sqlite"):
        """Starts the node, with a Noise listener, the Route `in` and these resources."""
        self.adopt(self.lab.node(config, store=store, args=["--noise-listen", f"127.0.0.1:{self.port}"]))
        self.apply(inward(), *resources)
        return self.node

    def adopt(self, node):
        federation = node.api.get("/v1/federation")
        self.node, self.node_id, self.sealed_key = node, federation["node_id"], federation["sealed_key"]

    def apply(self, *resources):
        apply([self.node], *resources)

    def stranger(self, identity=None, **settings):
        """A peer that trusts the node, which has not heard of it."""
        defaults = {"trust": {self.node_id: "verified"}, "ingress_routes": [THEIRS]}
        return self._cleanup.enter_context(closing(ReferencePeer(Settings(**defaults | settings), identity)))

    def known(self, name="ref", settings=None, **spec):
        """A peer with a FederationPeer and an outward Route, and no link yet."""
        peer = self.stranger(name=name, **settings or {})
        self.apply(federation_peer(name, peer.node_id, **spec), outward(name))
        return peer

    def linked(self, name="ref", settings=None, **spec):
        """As `known`, once it has dialled and its link takes messages."""
        peer = self.known(name, settings, **spec)
        self.dial(peer)
        self.wait_connected(name)
        return peer

    def dial(self, peer, **options):
        return peer.dial(self.port, self.node_id, **options)

    def listening(self, peer):
        """Has a peer listen, and gives its address."""
        peer.listen(port := self.lab.port())
        return f"noise://127.0.0.1:{port}"

    def peers(self):
        return self.node.api.get("/v1/federation")["peers"]

    def status(self, name="ref"):
        (status,) = (peer for peer in self.peers() if peer["name"] == name)
        return status

    def wait_connected(self, name="ref", connected=True):
        __tracebackhide__ = True
        wait_for(lambda: self.status(name), lambda status: status["connected"] == connected, what=f"{name}'s link")

    def wait_count(self, counter, expected, **labels):
        __tracebackhide__ = True
        wait_equal(lambda: self.node.metric(f"{counter}_total", **labels), expected)

    def by_reason(self, counter):
        """The samples of a counter that are not zero."""
        samples = self.node.api.metrics().samples
        return {labels["reason"]: value for name, labels, value in samples if name == f"{counter}_total" and value}

    def delivered(self):
        """The next delivery of the Route `in`."""
        __tracebackhide__ = True
        (delivery,) = self.node.api.receive("out", 1)
        return delivery

    def takes_from(self, peer):
        """Shows that a peer's message gets through, and so that none that came before it did."""
        __tracebackhide__ = True
        sent = peer.send("in", peer.message("still serving"))
        peer.wait_ack(sent)
        assert self.delivered()["message_id"] == sent

    def exchanges_with(self, peer):
        """Shows that messages cross both ways."""
        __tracebackhide__ = True
        self.takes_from(peer)
        sent = self.node.api.send(f"api:{peer.settings.name}", "still sending")["id"]
        assert peer.next().id == sent
        # Or a fault that follows could take its acknowledgement, and it would come again.
        wait_fate(self.node, sent, DELIVERED)


def wait_closed(peer, link):
    __tracebackhide__ = True
    peer.wait(lambda: link.closed, "the node to hang up")


@pytest.fixture
def rig(lab):
    with ExitStack() as cleanup:
        yield Rig(lab, cleanup)
