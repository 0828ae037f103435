"""FederationPeers, and an edge outside the pods that joins through the Services."""

import json
import secrets
import time

import pytest

from harness import PATIENCE, adapter, route, wait_equal, wait_for
from harness.edge import new_edge
from suites.kubernetes.backbone import GUIDE, RELEASE, ROUTE, name_of
from suites.pages import blocks

PEER = "sypeer"
PORTS = {"quic": 4433, "noise": 4434}


def peer(name, **spec):
    return adapter(name, **spec) | {"kind": "FederationPeer"}


@pytest.fixture(scope="module")
def addresses(cluster, installation):
    """Each Service's, by its transport."""
    if not cluster.local:
        pytest.skip("the edge dials a Service's cluster address, which only e2e/test-cluster routes from here")
    kube, before = installation.kube, installation.pods("router")
    upgrade = ["upgrade", RELEASE, "charts/switchyard", "--reuse-values"]
    with installation.rolled_back():
        kube.helm(*upgrade, *(f"--set={name}.enabled=true" for name in PORTS))
        services = {name: kube.get("service", f"{RELEASE}-{name}")["spec"] for name in PORTS}
        addresses = {name: f"{name}://{services[name]['clusterIP']}:{port}" for name, port in PORTS.items()}
        kube.helm(*upgrade, "--wait", f"--set-json=config.federation.addresses={json.dumps([*addresses.values()])}")
        installation.wait_pods("router", len(before), without=before)
        yield addresses


def status(backbone, name):
    return backbone.kube.get(PEER, name)["status"]


def link(backbone, name):
    (found,) = (each for each in backbone.ask("federation")["peers"] if each["name"] == name)
    return found


def joined_edge(backbone, apply, lab, name, address):
    """Its `api:<name>-up` leads to the backbone's, and the backbone's `api:<name>-down` to its own."""
    up, down = f"{name}-up", f"{name}-down"
    apply(
        route(up, [], [f"api:{up}"]),
        route(down, [f"api:{down}"], [f"fed:{name}/{down}"]),
        peer(name, ingressRoutes=[up]),
    )
    for each in (up, down):
        backbone.kube.wait_ready(ROUTE, each)
    backbone.kube.wait_reason(PEER, name, "AwaitingInvite")
    invite = backbone.ctl("invite", name, "--address", address).stdout
    edge = new_edge(lab, invite=invite, prefix=backbone.kube.prefix)
    backbone.kube.wait_ready(PEER, name)
    return edge


def assert_crosses_each_way(backbone, edge, name):
    up, down = secrets.token_hex(4), secrets.token_hex(4)
    edge.api.send(f"api:{name}-up", up)
    backbone.send(f"{name}-down", down)
    assert backbone.receive(f"{name}-up") == up
    assert edge.api.receive(f"{name}-down", 1)[0]["body"].endswith(down)


def test_every_router_is_the_same_node(backbone):
    def identity(pod):
        shown = backbone.kube.kubectl("exec", name_of(pod), "--", "switchyardctl", "federation", "-o", "json").stdout
        return json.loads(shown)["node_id"], json.loads(shown)["sealed_key"]

    first, second = map(identity, backbone.pods("router"))
    assert first == second


def test_an_edge_joins_as_the_guide_says(backbone, addresses, terminal, lab):
    *invite, wait, show = blocks(GUIDE, "Peers and edges")[0].splitlines()
    try:
        new_edge(lab, invite=terminal.run("\n".join(invite)).stdout.splitlines()[-1], prefix=backbone.kube.prefix)

        assert "ridge True Ready verified true" in " ".join(terminal.run(f"{wait}\n{show}").stdout.split())
    finally:
        backbone.kube.delete(PEER, "ridge")


@pytest.mark.parametrize("transport", PORTS)
def test_an_edge_joins_through_the_service_and_outlives_its_router(backbone, addresses, apply, lab, transport):
    name = f"site-{transport}"
    edge = joined_edge(backbone, apply, lab, name, addresses[transport])

    expected = {
        "nodeId": edge.node_id,
        "trust": "verified",
        "connected": True,
        "transport": transport,
        "lastSeen": "now",
    }
    assert status(backbone, name).items() >= expected.items()
    assert_crosses_each_way(backbone, edge, name)

    holder = link(backbone, name)["router"]
    (pod,) = (pod for pod in backbone.pods("router") if holder.startswith(name_of(pod)))
    backbone.replace("router", [pod])

    def has_moved(found):
        return found["connected"] and found["router"] != holder

    wait_for(lambda: link(backbone, name), has_moved, what="the link to move", timeout=PATIENCE)
    backbone.kube.wait_ready(PEER, name)
    assert_crosses_each_way(backbone, edge, name)


def test_a_peers_status_rests_while_it_is_connected_and_counts_what_waits(backbone, addresses, apply, lab):
    kube, name = backbone.kube, "site-resting"
    edge = joined_edge(backbone, apply, lab, name, addresses["quic"])
    version, seen = kube.get(PEER, name)["metadata"]["resourceVersion"], link(backbone, name)["last_seen"]
    # Longer than the operator holds a change back.
    time.sleep(20)
    assert link(backbone, name)["last_seen"] != seen
    assert kube.get(PEER, name)["metadata"]["resourceVersion"] == version

    kube.patch(PEER, name, {"spec": {"trust": "blocked"}})
    kube.wait_reason(PEER, name, "Blocked")
    wait_equal(lambda: status(backbone, name)["connected"], False)
    backbone.send(f"{name}-down", "kept")
    wait_equal(lambda: status(backbone, name)["backlog"], 1)
    heading, row = kube.kubectl("get", PEER, name).stdout.splitlines()
    assert heading.split() == ["NAME", "READY", "REASON", "TRUST", "CONNECTED", "LAST", "SEEN", "BACKLOG", "AGE"]
    assert row.split()[:7] == [name, "False", "Blocked", "blocked", "false", status(backbone, name)["lastSeen"], "1"]

    kube.patch(PEER, name, {"spec": {"trust": "verified"}})
    kube.wait_ready(PEER, name)
    assert edge.api.receive(f"{name}-down", 1)[0]["body"].endswith("kept")

    edge.stop()
    kube.wait_reason(PEER, name, "NotConnected")


def test_peers_and_their_routes_arrive_in_any_order(backbone, apply):
    kube, node = backbone.kube, f"rf:{secrets.token_hex(32)}"
    apply(route("early", ["api:early"], ["fed:late/chat"]))
    assert kube.wait_reason(ROUTE, "early", "PeerNotFound")["Programmed"]["status"] == "True"

    apply(peer("late", nodeId=node))
    kube.wait_ready(ROUTE, "early")
    kube.wait_reason(PEER, "late", "NotConnected")
    queued = backbone.send("early", "waits")

    apply(peer("a-twin", nodeId=node))
    assert "FederationPeer/late" in kube.wait_reason(PEER, "a-twin", "SameNode")["Ready"]["message"]
    assert kube.conditions(PEER, "late")["Accepted"]["status"] == "True"
    assert "nodeId" not in status(backbone, "a-twin")

    kube.delete(PEER, "late")
    kube.wait_reason(PEER, "a-twin", "NotConnected")
    assert "wait until they expire" in kube.wait_reason(ROUTE, "early", "PeerNotFound")["Ready"]["message"]
    assert backbone.fate(queued)[0] == "pending"
