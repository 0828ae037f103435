"""Sealed routes between honest nodes: who may open them, what they refuse to become, and their keys."""

import random

import pytest

from harness import route, wait_equal, wait_for
from harness.sites import Backbone, connect, edge, lone, peer
from suites.federation.common import (
    DOWNGRADE,
    PLAIN,
    assert_crosses,
    attachment,
    chain,
    files,
    inward,
    opening,
    outward,
    sealing,
    transit,
    wait_dead,
    wait_handed_over,
)
from suites.support import api_traffic, numbered, send_all, wait_drained

ROTATE = "/v1/federation/keys/rotate"


@pytest.fixture
def sealed(near, middle, far):
    chain(near, middle, far)
    far.apply(opening(near))
    near.apply(sealing(middle, far))
    assert_crosses(near, far)


def progress(site, message):
    return site.api.trace(message)["deliveries"][0]["delivery_state"]


def test_a_seal_crosses_two_transit_nodes_and_its_receipt_returns(lab, near, middle, far):
    second = lone(lab, "second")
    chain(near, middle, second, far)
    far.apply(opening(near, receipts=True))
    near.apply(sealing(middle, far, receipts=True))

    data = random.randbytes(600_000)
    message = near.send("over three links", attachments=[attachment(data, "map.png", "image/png")])
    delivery = far.next()
    assert (delivery["message_id"], delivery["body"]) == (message, "over three links")
    assert files(delivery) == {"map.png": data}
    provenance = far.api.trace(message)["provenance"]
    assert [hop["node_id"] for hop in provenance["attestations"]] == [near.id, middle.id, second.id]
    assert provenance["opened"]
    for site in (middle, second):
        trace = site.api.trace(message)
        assert (trace["kind"], trace["body_bytes"], trace["provenance"]["opened"]) == ("sealed", 0, False)
    wait_equal(lambda: progress(near, message), "destination_acknowledged")


def test_a_receipt_is_given_only_if_both_ends_opt_in(near, far):
    names = {
        f"{asks}-{gives}": (asks == "asks", gives == "gives") for asks in ("asks", "no") for gives in ("gives", "no")
    }
    connect(near, far, theirs={"ingressRoutes": list(names)})
    for name, (asks, gives) in names.items():
        far.apply(opening(near, name=name, **{"receipts": True} if gives else {}))
        near.apply(sealing(far, far, name, into=name, **{"receipts": True} if asks else {}))

    # The one receipt is sent last, so any other would have come before it.
    messages = {name: assert_crosses(near, far, name, name)["message_id"] for name in reversed(names)}
    wait_equal(lambda: progress(near, messages["asks-gives"]), "destination_acknowledged")
    wait_drained(far)
    del messages["asks-gives"]
    assert {progress(near, message) for message in messages.values()} == {"transport_acknowledged"}


def test_only_listed_origins_are_given_keys_or_opened(lab, sealed, near, middle, far):
    other = lone(lab, "other")
    connect(other, middle)
    other.apply(sealing(middle, far))
    waiting = other.send("from an origin that is not listed")
    wait_for(lambda: far.metric("federation_refusals_total", reason="ORIGIN_NOT_ACCEPTED"), what="the refusal")
    assert far.id in wait_for(lambda: other.status(middle)["detail"], what="the status to say why")
    assert other.metric("sealed_egress_total") == 0

    far.apply(opening(other))
    assert far.next()["message_id"] == waiting
    # This one still has the keys.
    wait_dead(middle, near.send("from an origin that is listed no longer"), "ORIGIN_NOT_ACCEPTED")
    assert_crosses(other, far)


def test_sealed_route_names_the_only_route_that_may_open_it(sealed, near, middle, far):
    near.apply(sealing(middle, far, sealedRoute="in"))
    assert_crosses(near, far)
    near.apply(sealing(middle, far, sealedRoute="private"))
    wait_dead(middle, near.send("for another route"), "ROUTE_NOT_ALLOWED")
    assert far.api.pull("in") == []


def test_a_sealed_only_peer_is_sent_nothing_in_the_open(sealed, near, middle, far):
    near.apply(outward(middle, "open"), outward(middle, "signed", securityMode="signed"))
    middle.apply(peer(far, dial=True, sealedOnly=True))
    wait_dead(middle, near.send("in transit", "open"), DOWNGRADE)
    near.apply(peer(middle, dial=True, sealedOnly=True))
    for source in ("open", "signed"):
        wait_dead(near, near.send("at its origin", source), DOWNGRADE)
    assert_crosses(near, far)
    assert far.metric("federation_ingress_total") == far.metric("sealed_ingress_total") == 2


def test_a_transit_node_gives_a_seal_to_no_destination_of_its_own(sealed, near, middle, far):
    middle.apply(route("in", [], ["fed:far/in", "api:tap"]))
    assert_crosses(near, far)
    middle.apply(inward(to="api:tap"))
    wait_dead(middle, near.send("with nowhere else to go"), DOWNGRADE)
    assert middle.api.pull("tap") == []


def test_a_route_that_may_not_open_seals_keeps_them_as_dead_letters(sealed, near, far):
    far.apply(opening(near, allowGatewayDecryption=False))
    message = near.send("not to be opened")
    wait_dead(far, message, DOWNGRADE)
    trace = far.api.trace(message)
    assert (trace["body_bytes"], trace["provenance"]["opened"]) == (0, False)


@pytest.mark.parametrize("is_allowed", [False, True], ids=["by default", "if allowed"])
def test_what_was_opened_goes_on_unsealed_only_if_the_node_allows_it(lab, near, far, is_allowed):
    middle = lone(lab, "middle", {"privacy": {"allow_protocol_downgrade": True}} if is_allowed else {})
    chain(near, middle, far)
    far.apply(inward())
    middle.apply(transit(far, origins=[near.id]))
    near.apply(sealing(middle, middle))
    if is_allowed:
        assert_crosses(near, far)
    else:
        wait_dead(middle, near.send("sealed as far as the middle"), DOWNGRADE)
        assert far.api.queue() == {}


def test_the_origin_fits_a_message_to_the_far_destination_or_refuses_it(lab, near, middle):
    far = lone(lab, "far", {"plugins": {"lora": {"enabled": True}}})
    lora = far.node.plugin("lora", settle=True, capabilities={"text": True, "max_payload": 100})
    chain(near, middle, far)
    far.apply(opening(near, to="lora:ch"))
    near.apply(sealing(middle, far))

    wait_dead(near, near.send("x" * 101), "PAYLOAD_TOO_LARGE")
    near.send("a photo", attachments=[attachment(random.randbytes(50_000), "p.jpg", "image/jpeg")])
    assert lora.next()["body"] == "a photo\n[attachment omitted]"
    assert middle.metric("federation_file_bytes_total") == 0
    assert middle.metric("sealed_ingress_total") == 1

    # The first message after a change is sealed by the old capabilities, and brings the new ones back.
    far.apply(opening(near))
    assert_crosses(near, far)
    for site in (far, middle):
        wait_drained(site)
    near.send("x" * 101, attachments=[attachment(b"now it fits")])
    delivery = far.next()
    assert (delivery["body"], files(delivery)) == ("x" * 101, {"file.bin": b"now it fits"})


def test_a_key_rotates_under_traffic(lab, near, middle):
    # Each of its routers must open what is sealed to a key that another has made.
    far = Backbone(lab, "far")
    chain(near, middle, far)
    far.apply(opening(near))
    near.apply(sealing(middle, far))
    assert_crosses(near, far)

    def stored_card():
        return near.node.sql("SELECT hex(sealed) FROM peer_records WHERE kind = 'card'")

    keys = []
    with api_traffic([near.node], "api:out") as traffic:
        for router in far.nodes:
            traffic.flow(30)
            old = stored_card()
            keys.append(router.api.post(ROTATE))
            wait_for(stored_card, lambda card, old=old: card != old, what="the origin to have a new card")
        traffic.flow(30)
    assert len({key["current"] for key in keys}) == 3 and [key["retained"] for key in keys] == [1, 2, 3]
    assert sorted(far.bodies(len(traffic.acknowledged))) == sorted(traffic.acknowledged)
    for site in (near, middle, far):
        assert wait_drained(site).keys() == {"delivered"}
    assert far.metric("sealed_rejected_total") == 0


def test_a_rotation_strands_nothing_that_waits_in_the_backbone(lab):
    hub, near, far = Backbone(lab, "hub"), edge(lab, "near"), edge(lab, "far")
    for site in (near, far):
        connect(site, hub)
    hub.apply(transit(far))
    far.apply(opening(near))
    near.apply(sealing(hub, far))
    assert_crosses(near, far)

    far.apply(peer(hub, trust="blocked"))
    hub.wait_status(far, connected=False)
    send_all(near.api, "api:out", numbered(100))
    wait_handed_over(near, near.send("with a file", attachments=[attachment(b"sealed to the old key")]))
    assert hub.status(far)["backlog"] >= 101
    assert [far.api.post(ROTATE)["retained"] for _ in range(2)] == [1, 2]
    far.node.restart()

    far.apply(peer(hub, dial=True))
    deliveries = far.api.receive("in", 101)
    assert [delivery["body"] for delivery in deliveries] == [*numbered(100), "with a file"]
    assert files(deliveries[-1]) == {"file.bin": b"sealed to the old key"}
    assert_crosses(near, far)
    assert wait_drained(hub).keys() == {"delivered"}


def test_a_route_below_the_nodes_floor_is_refused_at_load(lab, far):
    near = lone(lab, "near", {"privacy": {"minimum_security": "sealed"}})
    connect(near, far)
    with pytest.raises(AssertionError, match="HTTP 4.*minimum_security"):
        near.apply(outward(far, **PLAIN))
    far.apply(opening(near))
    near.apply(sealing(far, far))
    assert_crosses(near, far)


def test_two_seals_of_one_message_both_cross_one_route_of_the_backbone(near, middle, far):
    chain(near, middle, far)
    middle.apply(route("in", [], ["fed:far/a", "fed:far/b"]))
    far.apply(opening(near, name="a"), opening(near, name="b"), peer(middle, ingressRoutes=["a", "b"]))
    for name in "ab":
        near.apply(
            route(name, ["api:out"], ["fed:middle/in"], securityMode="sealed", sealedTo=far.id, sealedRoute=name)
        )

    message = near.send("for both")

    assert [far.next(name)["message_id"] for name in "ab"] == [message] * 2


def test_what_waits_to_be_sealed_does_not_leave_when_its_route_is_made_weaker(near, middle, far):
    connect(near, middle)
    middle.apply(inward())
    near.apply(sealing(middle, far), sealing(middle, far, "other"))
    secret = near.send("a secret")
    near.wait_status(middle, connected=True)

    near.apply(outward(middle))

    wait_dead(near, secret, DOWNGRADE)
    assert near.api.trace(secret)["security_mode"] == "sealed"
    assert_crosses(near, middle)
    wait_for(lambda: near.status(middle)["detail"], lambda said: "route other" in (said or ""), what="a true status")


def test_a_blocked_node_gets_nothing_in_through_a_backbone(near, middle, far):
    chain(near, middle, far)
    far.apply(opening(near))
    near.apply(sealing(middle, far))
    assert_crosses(near, far)

    far.apply(peer(near, trust="blocked"))

    wait_dead(middle, near.send("shut out"), "ORIGIN_NOT_ACCEPTED")


def test_a_chat_over_two_backbones_is_not_sealed_back_to_its_origin(lab, near, middle, far):
    other = lone(lab, "other")
    for hub in (middle, other):
        for site in (near, far):
            connect(site, hub)
        hub.apply(route("in", [], ["fed:near/in", "fed:far/in"]))
    for site, to in [(near, far), (far, near)]:
        ways = ["api:in", "fed:middle/in", "fed:other/in"]
        site.apply(route("in", ["api:in"], ways, securityMode="sealed", sealedTo=to.id, origins=[to.id], **PLAIN))

    message = assert_crosses(near, far, "in")["message_id"]

    assert [copy["destination"] for copy in far.api.trace(message)["deliveries"]] == ["api:in"]
