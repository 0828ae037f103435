"""Advertisements between a node and reference peers."""

import time

import cbor2
import pytest

from harness import EXTENSIONS, adapter, public_service, route, sightings, stays, wait_equal, wait_for
from harness.reference_peer import Identity, advert
from suites.federation import reference_support
from suites.federation.reference_support import federation_peer, wait_closed

rig = reference_support.rig

DISCOVERING = {"discovery": "federation", "services": ["chat", "git"], "protocols": ["mqtt", "meshtastic"]}


def start(rig, mode, node=None, **discovery):
    """A node that offers `chat` on two adapters, whose names sort one way by bytes and another by length."""
    rig.start({"node": {"name": "Pasadena", **(node or {})}, "discovery": {"mode": mode, **discovery}})
    rig.apply(
        adapter("meshtastic"), adapter("mqtt"), public_service("talk", ["api", "meshtastic", "mqtt"], ["api", "mqtt"])
    )
    return rig.node


def private(rig, mode, **discovery):
    return start(rig, mode, {"public": False}, **discovery)


def heard(node):
    return {each["node_id"]: each for each in node.api.get("/v1/discovery")["peers"]}


def first_advert(peer):
    __tracebackhide__ = True
    peer.wait(lambda: peer.frames("advert"), "an advertisement")
    assert peer.refusals == []
    return peer.adverts[0]


@pytest.mark.parametrize("mode", ["local", "federation", "public"])
def test_advertisements_cross_both_ways(rig, mode):
    node = start(rig, mode, {"public": mode == "public"})

    peer = rig.linked(settings=DISCOVERING)

    ours = first_advert(peer)
    assert (ours["node_id"], ours["name"], ours.keys()) == (rig.node_id, "Pasadena", advert.SHAPE.keys())
    assert ours["services"] == {"federation": True, "chat": True}
    directions = {name: (it["rx"], it["tx"]) for name, it in ours["protocols"].items()}
    assert (directions["mqtt"], directions["meshtastic"]) == ((True, True), (True, False))
    assert ours["security"] == {"translate": True, "signed": True, "sealed": True, "sealed_key": rig.sealed_key}
    assert time.time() + 3000 < ours["expires"] <= time.time() + 3600
    theirs = wait_for(lambda: heard(node), what="the peer's advertisement")[peer.node_id]
    for key in ("rf_version", "name", "services", "protocols", "security"):
        assert theirs[key] == peer.advertisement()[key]
    discovery = node.api.get("/v1/discovery")
    assert (discovery["mode"], discovery["our_advert"]["services"]) == (mode, ours["services"])
    wait_for(lambda: node.metric("advert_rx_total") and node.metric("advert_tx_total"), what="both to be counted")
    assert node.metric("advert_rejected_total") == 0


def test_with_discovery_disabled_nothing_is_told(rig):
    node = private(rig, "disabled")
    peer = rig.linked(settings=DISCOVERING)

    peer.link.send({"t": "advert_req"})
    rig.exchanges_with(peer)

    stays(lambda: peer.frames("advert"), [], seconds=0.3)
    assert node.api.get("/v1/discovery") == {"mode": "disabled", "our_advert": None, "peers": []}
    assert node.metric("advert_tx_total") == 0


@pytest.mark.parametrize("mode", ["local", "federation"])
def test_only_peers_that_may_send_are_told_or_heard(rig, mode):
    node = private(rig, mode)
    outsiders = [rig.stranger(**DISCOVERING), rig.known("seen", DISCOVERING, trust="seen")]

    for outsider in outsiders:
        rig.dial(outsider).send({"t": "advert", "advert": outsider.advertisement()})
    peer = rig.linked(settings=DISCOVERING)

    assert first_advert(peer)["node_id"] == rig.node_id
    wait_equal(lambda: list(heard(node)), [peer.node_id])
    stays(lambda: [outsider.frames("advert") for outsider in outsiders], [[], []], seconds=0.3)


def test_a_public_node_tells_a_stranger_no_more_than_a_peer_and_a_blocked_node_nothing(rig):
    start(rig, "public", {"public": True})
    stranger, blocked = rig.stranger(**DISCOVERING), rig.known("blocked", DISCOVERING, trust="blocked")

    rig.dial(stranger)
    wait_closed(blocked, rig.dial(blocked))

    reduced, whole = first_advert(stranger), first_advert(rig.linked(settings=DISCOVERING))
    assert (reduced["node_id"], reduced["services"]) == (rig.node_id, whole["services"])
    assert reduced["protocols"].keys() <= whole["protocols"].keys()
    assert blocked.frames("advert") == []


@pytest.mark.parametrize("mode", ["federation", "public"])
def test_nothing_private_is_advertised(rig, mode):
    """The list is that of the specification's section 111.4."""
    secrets = {
        "phone": "+15550100123",
        "mesh_node": "!a1b2c3d4",
        "lxmf": "9f86d081884c7d659a2feaa0c55ad015",
        "device": "/dev/ttyUSB7",
        "broker": "127.0.77.66",
        "position": "34.147785,-118.144516",
    }
    node = start(rig, mode, {"public": mode == "public"})
    sources = [f"meshtastic:{secrets['mesh_node']}", f"api:{secrets['lxmf']}"]
    rig.apply(
        adapter("meshtastic", config=secrets),
        adapter("hidden-adapter"),
        route("hidden-route", sources, [f"mqtt:{secrets['phone']}"]),
        route("hidden-door", [], ["mqtt:door"]),
        public_service("hidden-name", ["mqtt"], ["mqtt"], type="telemetry", route="hidden-door"),
        federation_peer("hidden-peer", (elsewhere := Identity()).node_id),
    )
    node.plugin("meshtastic", EXTENSIONS).submit(secrets["mesh_node"], "hello", sender=secrets["phone"])
    peers = [rig.linked(settings=DISCOVERING)]
    if mode == "public":
        rig.dial(stranger := rig.stranger(**DISCOVERING))
        peers.append(stranger)

    told = [(first_advert(peer), peer.frames("advert"), peer.ignored) for peer in peers]

    places = {"the frames": cbor2.dumps(told), "our_advert": str(node.api.get("/v1/discovery")["our_advert"])}
    assert len(sightings(["telemetry"], places)) == 2
    markers = [*secrets.values(), "hidden-", "127.0.0.1", str(node.data_dir), elsewhere.node_id.removeprefix("rf:")]
    assert sightings(markers, places) == []


def test_discovery_never_raises_trust(rig):
    node = start(rig, "public", {"public": True})
    stranger, seen = rig.stranger(name="ref", **DISCOVERING), rig.known("seen", DISCOVERING, trust="seen")
    peer = rig.linked(settings=DISCOVERING)

    for outsider in (stranger, seen):
        boast = advert.new(outsider.identity, "ref", ["chat", "trusted", "verified"]) | {"trust": "trusted"}
        rig.dial(outsider).send({"t": "advert", "advert": advert.signed(boast, outsider.identity)})
        first_advert(outsider)
        outsider.send("in", outsider.message("let me in"))

    wait_equal(lambda: rig.by_reason("federation_refusals"), {"PEER_NOT_TRUSTED": 2})
    wait_for(lambda: peer.node_id in heard(node), what="the peer's advertisement")
    trust = {each["node_id"]: (each["name"], each["trust"]) for each in rig.peers()}
    assert trust == {
        stranger.node_id: (None, "seen"),
        seen.node_id: ("seen", "seen"),
        peer.node_id: ("ref", "verified"),
    }
    rig.exchanges_with(peer)
    assert stranger.acks == seen.acks == stranger.received == []


def test_an_advertisement_is_renewed_and_one_that_is_not_lapses(rig):
    node = private(rig, "federation", advert_ttl_secs=4)
    peer = rig.linked(settings=DISCOVERING | {"advert_ttl_secs": 3})
    first = first_advert(peer)
    wait_for(lambda: heard(node), what="the peer's advertisement")

    peer.withheld = {"advert"}

    peer.wait(lambda: peer.adverts[-1]["expires"] > first["expires"], "a later advertisement")
    wait_equal(lambda: heard(node), {})


def test_bad_advertisements_are_refused_and_leave_the_good_one(rig):
    node = private(rig, "federation")
    peer, other = rig.linked(settings=DISCOVERING), Identity()
    wait_for(lambda: heard(node), what="the peer's advertisement")
    unsigned = advert.new(peer.identity, "bad")

    def signed(**changes):
        return advert.signed(unsigned | changes, peer.identity)

    bad = {
        "altered": signed() | {"services": {"federation": True, "chat": True}},
        "with another sealing key": signed() | {"security": unsigned["security"] | {"sealed_key": other.sealed_key}},
        "signed by another": advert.signed(unsigned, other),
        "with an empty signature": signed() | {"sig": b""},
        "passed on": advert.signed(advert.new(other, "bad"), other),
        "expired": signed(expires=int(time.time()) - 3600),
        "of another version": signed(rf_version=2),
        "too large": signed(services={f"service-{number:020}": True for number in range(600)}),
        "with a bad service": signed(services={"Chat\n": True}),
        "with a long protocol": signed(protocols=advert.new(other, "", protocols=["p" * 33])["protocols"]),
    }

    for count, (what, each) in enumerate(bad.items(), 1):
        peer.link.send({"t": "advert", "advert": each})

        wait_for(
            lambda: node.metric("advert_rejected_total"),
            lambda seen, goal=count: seen == goal,
            what=f"one {what} to be refused",
        )
    assert [(each["node_id"], each["name"]) for each in heard(node).values()] == [(peer.node_id, "ref")]
    rig.exchanges_with(peer)
