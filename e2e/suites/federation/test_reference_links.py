"""Links between a node and a reference peer."""

import time

import cbor2
import pytest

from harness import stays, wait_equal
from suites.federation import reference_support
from suites.federation.reference_support import THEIRS, federation_peer, outward, wait_closed
from suites.support import DELIVERED, plain, tagged, wait_fate

rig = reference_support.rig


def test_the_peer_dials(rig):
    node = rig.start()

    peer = rig.linked()

    rig.exchanges_with(peer)
    status = rig.status()
    assert (status["node_id"], status["trust"], status["transport"]) == (peer.node_id, "verified", "noise")
    assert status["extensions"] is False
    wait_equal(lambda: node.metric("federation_peer_up", peer="ref"), 1)
    peer.close()
    rig.wait_connected(connected=False)
    wait_equal(lambda: node.metric("federation_peer_up", peer="ref"), 0)
    assert rig.status()["last_seen"]


def test_the_node_dials_and_dials_again(rig):
    rig.start()
    peer = rig.stranger(name="ref")

    rig.apply(federation_peer("ref", peer.node_id, addresses=[rig.listening(peer)]), outward())

    rig.exchanges_with(peer)
    peer.link.close()
    rig.exchanges_with(peer)
    assert [(link.node_id, link.dialled) for link in peer.links] == [(rig.node_id, False)] * 2
    assert peer.failed_handshakes == []


def test_both_dial_at_once_and_settle_on_one_link(rig):
    """Each side may keep the link that the other drops. Ids differ, in case the node breaks the tie by them."""
    node = rig.start()
    peers = [rig.stranger(name=f"ref{number}") for number in range(6)]
    for peer in peers:
        name = peer.settings.name
        rig.apply(federation_peer(name, peer.node_id, addresses=[rig.listening(peer)]), outward(name))
    node.stop()
    for peer in peers:
        peer.settings.max_backoff_secs = peer.settings.repeat_secs = 0.1
        peer.keep_dialling(rig.port, rig.node_id)

    node.start()

    for peer in peers:
        rig.exchanges_with(peer)
    links = [peer.link for peer in peers]
    stays(lambda: [link.closed for link in links], [False] * 6, seconds=1.5)


@pytest.mark.parametrize("first", ["the peer's", "the node's"])
def test_a_second_link_that_the_peer_drops_does_not_cost_it_the_first(rig, first):
    rig.start()
    peer = rig.known()
    if first == "the peer's":
        rig.dial(peer)
    else:
        rig.apply(federation_peer("ref", peer.node_id, addresses=[rig.listening(peer)]))
    rig.exchanges_with(peer)
    link = peer.link

    for _ in range(3):
        assert rig.dial(peer).closed
        rig.exchanges_with(peer)

    stays(lambda: link.closed, False, seconds=0.3)
    assert peer.link is link


def test_a_peer_that_restarted_behind_a_dead_link_is_served_on_its_new_one(rig):
    node = rig.start({"federation": {"link_timeout_secs": 3}})
    before, proxy = rig.known(), rig.lab.proxy(rig.port)
    before.dial(proxy.port, rig.node_id)
    rig.exchanges_with(before)
    proxy.hold()
    sent = node.api.send("api:ref", "into the void")["id"]

    after = rig.stranger(before.identity, name="ref")
    after.keep_dialling(rig.port, rig.node_id)

    assert after.next().id == sent
    rig.exchanges_with(after)


def test_pings_keep_an_idle_link_and_a_peer_that_stops_answering_loses_it(rig):
    rig.start({"federation": {"link_timeout_secs": 6}})
    peer = rig.linked()
    link = peer.link

    peer.ping()
    stays(lambda: link.closed, False, seconds=8.5)
    assert peer.frames("ping")
    peer.withheld = {"pong"}

    wait_closed(peer, link)
    rig.wait_connected(connected=False)


def test_frames_may_be_cut_and_joined_anywhere(rig):
    rig.start()
    peer = rig.linked()
    bodies = ["one", "two", "three"]
    frames = [cbor2.dumps({"t": "envelope", "env": peer.message(body), "target_route": "in"}) for body in bodies * 2]
    framed = [len(frame).to_bytes(4, "big") + frame for frame in frames]

    peer.link.write(b"".join(framed[:3]), piece=3)
    peer.link.write(b"".join(framed[3:]))

    assert [rig.delivered()["body"] for _ in frames] == bodies * 2


@pytest.mark.parametrize("dialler", ["the node", "the peer"])
def test_the_references_own_federation_block_configures_a_node(rig, dialler):
    rig.adopt(node := rig.lab.node())
    peer, blocked = rig.stranger(name="phoenix"), rig.stranger()
    address = rig.listening(peer).removeprefix("noise://") if dialler == "the node" else f"127.0.0.1:{rig.lab.port()}"
    entry = {"name": "phoenix", "node_id": peer.node_id, "addr": address, "trust": "trusted"}
    node.write_config(
        {
            "routes": [
                plain("in", "api:unused", "api:out"),
                plain("out", "api:phoenix", f"fed:phoenix/{THEIRS}"),
                tagged("secret", "api:secret", f"fed:phoenix/{THEIRS}", security_mode="sealed"),
            ],
            "federation": {
                "listen": f"127.0.0.1:{rig.port}",
                "accept_from": "trusted",
                "max_hops": 2,
                "max_ttl_secs": 600,
                "identity_exposure": "full",
                "ingress_routes": ["in"],
                "trusted": [],
                "blocked": [blocked.node_id],
                "peers": [entry | {"messages_per_minute": 600, "sealed_key": peer.identity.sealed_key}],
            },
            "discovery": {"mode": "federation", "advert_ttl_secs": 300},
            "privacy": {"minimum_security": "gateway", "allow_gateway_decryption": True},
        }
    )
    node.restart()
    if dialler == "the peer":
        rig.dial(peer)

    rig.exchanges_with(peer)
    assert (rig.status("phoenix")["trust"], peer.link.node_id) == ("trusted", rig.node_id)
    sent = node.api.send("api:secret", "for phoenix", sender="alice")["id"]
    received = peer.next()
    assert (received.id, received.sealed, received.envelope["sender"]) == (sent, True, {"native_ref": "alice"})
    wait_fate(node, sent, DELIVERED)
    peer.send("out", peer.message("not into this route"))
    peer.send("in", peer.message("a hop too many") | {"hops": 2})
    peer.send("in", peer.message("too old", created=time.time_ns() - 700 * 10**9))
    wait_equal(lambda: rig.by_reason("federation_refusals"), {"ROUTE_NOT_ALLOWED": 1, "HOP_LIMIT": 1, "TTL_EXPIRED": 1})
    wait_closed(blocked, rig.dial(blocked))
    peer.link.send({"t": "advert_req"})
    assert peer.wait(lambda: peer.adverts, "an advertisement")[0]["expires"] <= time.time() + 301
