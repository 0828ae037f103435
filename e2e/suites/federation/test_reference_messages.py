"""Messages between a node and reference peers: signed, sealed and in transit."""

import base64
import hashlib
import re
import time
import uuid

import cbor2
import pytest

from harness import route, sightings, stays, wait_equal
from harness.reference_peer import Identity, envelope, seal
from harness.reference_peer.envelope import SECOND, parse_time, wire_time
from suites.federation import reference_support
from suites.federation.reference_support import THEIRS, federation_peer, inward, outward
from suites.support import DELIVERED, dead, fate, numbered, send_all, wait_drained, wait_fate

rig = reference_support.rig

PHONE = "+15550100123"
#: One for each length that a signed time can have.
FRACTIONS = [0, 500_000_000, 120_034_000, 123_456_789, 1]


def this_second():
    return int(time.time()) * SECOND


def named_file(name, data=b"bytes"):
    return {"filename": name, "mime": "text/plain", "size": len(data), "sha256": hashlib.sha256(data).hexdigest()}


def transit(rig, **spec):
    """Two peers, and a Route from the first to the second."""
    near, far = rig.linked("near"), rig.linked("far")
    rig.apply(route("in", [], [f"fed:far/{THEIRS}"], **spec))
    return near, far


def test_a_message_from_the_peer_keeps_its_id_its_time_and_its_chain(rig, store):
    node = rig.start(store=store)
    peer, origin = rig.linked(), Identity()

    for created in (this_second() + fraction for fraction in FRACTIONS):
        message = envelope.signed(envelope.new("héllo ✓", created=created), origin)
        sent = peer.send("in", envelope.passed_on(message, origin, peer.identity, at=created))

        peer.wait_ack(sent)
        delivery, provenance = rig.delivered(), node.api.trace(sent)["provenance"]
        assert (delivery["message_id"], delivery["kind"], delivery["body"]) == (sent, "text", "héllo ✓")
        assert parse_time(delivery["created_at"]) == created
        assert (provenance["id"], provenance["origin"], provenance["opened"]) == (sent, origin.node_id, False)
        chain = [(each["node_id"], parse_time(each["at"])) for each in provenance["attestations"]]
        assert chain == [(origin.node_id, created), (peer.node_id, created)]
    rig.wait_count("federation_ingress", len(FRACTIONS))
    assert node.metric("federation_rejected_total") == 0


def test_a_message_to_the_peer_keeps_its_id_and_its_time_and_is_signed(rig, store):
    node = rig.start(store=store)
    peer = rig.linked()

    for created in (this_second() + fraction for fraction in FRACTIONS):
        sent = node.api.send("api:ref", "héllo ✓", sender="alice", created_at=wire_time(created))["id"]

        message = (received := peer.next()).envelope
        assert (received.route, message["id"], message["kind"]) == (THEIRS, uuid.UUID(sent).bytes, "text")
        assert message["body"] == "héllo ✓", "the far node adds the tag"
        assert parse_time(message["created_at"]) == created
        assert (message["origin"]["node_id"], envelope.attesters(message)) == (rig.node_id, [rig.node_id])
        assert (message["hops"], message.keys()) == (1, envelope.SHAPE.keys())
        wait_fate(node, sent, DELIVERED)
    rig.wait_count("federation_egress", len(FRACTIONS))
    assert (peer.refusals, peer.duplicates) == ([], [])


def test_all_that_the_reference_may_leave_out_or_spell_otherwise_is_taken(rig):
    rig.start()
    peer = rig.linked()
    messages = [
        envelope.signed(envelope.new("no attestations and no hops"), peer.identity),
        peer.message("an id as text", id=str(envelope.new_id())),
        peer.message("a time with spare digits", created_at=wire_time(this_second(), ".500000Z")),
        peer.message("a key from a later version", novelty={"a": [1, 2]}),
        peer.message("unused hop fields", hop_count=255, hop_limit=0),
        peer.message("its keys in another order"),
    ]
    messages[-1] = dict(reversed(messages[-1].items()))

    for message in messages:
        peer.wait_ack(peer.send("in", message))

        assert rig.delivered()["body"] == message["body"]


def test_long_messages_and_many_cross_both_ways_in_order(rig):
    node = rig.start()
    peer = rig.linked()
    bodies = ["long " * 40_000 + "end", *numbered(300)]

    sent = [peer.send("in", peer.message(body)) for body in bodies]
    send_all(node.api, "api:ref", bodies)

    assert [delivery["body"] for delivery in node.api.receive("out", len(bodies))] == bodies
    assert [peer.next().body for _ in bodies] == bodies
    peer.wait(lambda: sorted(peer.acks) == sorted(sent), "one acknowledgement of each")
    assert wait_drained(node) == {"delivered": 2 * len(bodies)}


def test_the_peer_sees_an_alias_unless_exposure_is_full(rig):
    node = rig.start()
    ref, other, full = rig.linked(), rig.linked("other"), rig.linked("full", identityExposure="full")

    def seen_by(peer, sender):
        node.api.send(f"api:{peer.settings.name}", "hello", sender=sender)
        return peer.next().envelope["sender"]["native_ref"]

    alias = seen_by(ref, PHONE)
    assert re.fullmatch("API-[0-9A-F]{4}", alias)
    assert seen_by(ref, PHONE) == alias
    # An alias has 16 bits, so one pair in 65,536 is equal.
    senders = [f"{PHONE}{digit}" for digit in range(3)]
    assert len({seen_by(ref, sender) for sender in senders}) > 1
    assert [seen_by(ref, sender) for sender in senders] != [seen_by(other, sender) for sender in senders]
    assert sightings([PHONE], {"the frames": cbor2.dumps(ref.frames("envelope") + other.frames("envelope"))}) == []
    assert seen_by(full, PHONE) == PHONE


def test_a_native_sender_from_the_peer_is_shown_as_an_alias(rig):
    rig.start()
    peer = rig.linked()
    rig.apply(inward(render={"tag": "alias"}))

    peer.send("in", peer.message("hello", sender={"native_ref": PHONE}))

    delivery = rig.delivered()
    assert re.fullmatch(r"\[[A-Z]{1,4}-[0-9A-F]{4}\]\nhello", delivery["body"])
    assert PHONE not in str(delivery)


def test_the_acknowledgement_waits_for_the_commit(rig):
    node = rig.start(store="postgres")
    peer = rig.linked()
    message = peer.message("held up")

    with node.database.stalled("INSERT ON messages") as wait_stalled:
        sent = peer.send("in", message)
        wait_stalled()
        # Nor is a repeat a duplicate yet.
        peer.send("in", message)
        stays(lambda: peer.acks, [], seconds=0.5)

    peer.wait_ack(sent)
    assert rig.delivered()["message_id"] == sent
    rig.takes_from(peer)


@pytest.mark.parametrize("sealed", [False, True], ids=["plain", "sealed"])
def test_a_replay_is_acknowledged_and_delivered_once_even_after_a_crash(rig, store, sealed):
    node = rig.start(store=store)
    peer, other = rig.linked(), rig.linked("other")
    message, key = peer.message("once"), rig.sealed_key if sealed else None

    sent = peer.send("in", message, sealed_key=key)
    peer.wait_ack(sent)
    node.kill()
    node.start()
    rig.dial(peer)
    rig.dial(other)
    assert rig.delivered()["message_id"] == sent

    peer.send("in", message, sealed_key=key)
    peer.wait_ack(sent, 2)
    # What is not signed can be changed by anyone on the way.
    other.send("in", envelope.passed_on(message | {"priority": "high"}, other.identity), sealed_key=key)
    other.wait_ack(sent)

    rig.takes_from(peer)
    rig.wait_count("duplicate_messages", 2)


def test_a_message_is_owed_until_the_peer_acknowledges_it(rig):
    node = rig.start()
    peer = rig.known()
    sent = node.api.send("api:ref", "while it was away")["id"]
    wait_equal(lambda: rig.status()["backlog"], 1)
    peer.withheld = {"ack"}

    rig.dial(peer)
    assert peer.next().id == sent
    for stray in (str(envelope.new_id()), "no id at all"):
        peer.link.send({"t": "ack", "id": stray})
    bystander = rig.linked("other")
    bystander.link.send({"t": "ack", "id": sent})
    bystander.ping()
    peer.ping()
    assert fate(node, sent) != DELIVERED

    # The reference forgets ids when it restarts.
    peer.close()
    rig.wait_connected(connected=False)
    rig.dial(restarted := rig.stranger(peer.identity))
    assert restarted.next().id == sent
    wait_fate(node, sent, DELIVERED)


def test_a_message_that_the_peer_silently_refuses_does_not_hold_up_the_rest(rig):
    node = rig.start()
    peer = rig.linked()
    rig.apply(route("lost", ["api:lost"], ["fed:ref/closed"]))

    lost = node.api.send("api:lost", "unanswered")["id"]
    peer.wait(lambda: peer.refusals, "the refusal")

    wait_fate(node, node.api.send("api:ref", "answered")["id"], DELIVERED)
    assert fate(node, lost) != DELIVERED


@pytest.mark.parametrize("trust", ["verified", "trusted"])
def test_an_unsigned_priority_is_reset(rig, trust):
    rig.start()
    peer = rig.linked(trust=trust)

    for priority in ("emergency", "high", "background", "unheard-of"):
        peer.send("in", peer.message("look at me", priority=priority))

        assert rig.delivered()["priority"] == "normal"


def test_an_unsigned_expiry_is_capped(rig):
    rig.start()
    peer = rig.linked(maxTtl="10m")

    peer.send("in", peer.message("for ever", expires_at="2999-01-01T00:00:00Z"))

    expires = parse_time(rig.delivered()["expires_at"])
    assert time.time_ns() < expires <= time.time_ns() + 600 * SECOND


def test_the_recipient_gets_a_note_for_each_file_that_the_peer_names(rig):
    rig.start()
    peer = rig.linked()
    # Out of the order in which they are signed.
    files = sorted([named_file("map.txt", b"a"), named_file("list.txt", b"b")], key=lambda file: file["sha256"])[::-1]

    peer.wait_ack(peer.send("in", peer.message("see these", attachments=files)))

    delivery = rig.delivered()
    text, *notes = delivery["body"].split("\n")
    assert (text, delivery.get("attachments", [])) == ("see these", [])
    assert sorted(notes) == ["[attachment list.txt unavailable]", "[attachment map.txt unavailable]"]


def test_a_named_file_is_not_taken_from_what_the_node_holds_for_others(rig):
    node = rig.start()
    peer, data = rig.linked(), b"somebody else's file"
    rig.apply(route("private", ["api:private"], ["api:kept"]))
    file = {"filename": "theirs.txt", "mime": "text/plain", "data": base64.b64encode(data).decode()}
    node.api.send("api:private", "mine", attachments=[file])

    peer.send("in", peer.message("guess", attachments=[named_file("guess.txt", data)]))

    delivery = rig.delivered()
    assert (delivery["body"], delivery.get("attachments", [])) == ("guess\n[attachment guess.txt unavailable]", [])


def test_a_file_never_travels_to_the_peer_whose_recipient_is_told_of_it(rig):
    node = rig.start()
    peer, data = rig.linked(), b"the bytes of the file"
    file = {"filename": "map.txt", "mime": "text/plain", "data": base64.b64encode(data).decode()}

    sent = node.api.send("api:ref", "see this", attachments=[file])["id"]

    message = peer.next().envelope
    # The reference writes the note itself for a file that is only named.
    told = (message["body"], message["attachments"])
    assert told in [("see this", [named_file("map.txt", data)]), ("see this\n[attachment omitted]", [])]
    wait_fate(node, sent, DELIVERED)
    assert data not in cbor2.dumps([peer.frames("envelope"), peer.ignored])


@pytest.mark.parametrize("attested", [True, False], ids=["attested", "bare"])
def test_the_node_opens_what_the_peer_seals(rig, attested):
    node = rig.start()
    peer = rig.linked()
    message = peer.message("secret") if attested else envelope.signed(envelope.new("secret"), peer.identity)

    sent = peer.send("in", message, sealed_key=rig.sealed_key)

    peer.wait_ack(sent)
    delivery, provenance = rig.delivered(), node.api.trace(sent)["provenance"]
    assert (delivery["message_id"], delivery["body"]) == (sent, "secret")
    assert (provenance["origin"], provenance["opened"]) == (peer.node_id, True)
    rig.wait_count("sealed_ingress", 1)


def test_the_key_that_a_peer_has_pinned_outlives_a_rotation_and_a_restart(rig):
    node = rig.start()
    peer = rig.known()

    node.api.post("/v1/federation/keys/rotate")
    node.restart()
    rig.dial(peer)
    sent = peer.send("in", peer.message("to the pinned key"), sealed_key=rig.sealed_key)

    assert rig.delivered()["message_id"] == sent


@pytest.mark.parametrize("key_on", ["the FederationPeer", "the Route"])
def test_the_peer_opens_what_the_node_seals(rig, key_on):
    node = rig.start()
    peer = rig.linked()
    key = {"sealedKey": peer.identity.sealed_key}
    if key_on == "the Route":
        rig.apply(outward(securityMode="sealed", sealedTo=peer.node_id, **key))
    else:
        rig.apply(federation_peer("ref", peer.node_id, **key), outward(securityMode="sealed"))

    for _ in range(2):
        sent = node.api.send("api:ref", "the marker text", sender=PHONE)["id"]

        received = peer.next()
        assert (received.id, received.sealed, received.route, received.body) == (sent, True, THEIRS, "the marker text")
        assert received.envelope["origin"]["node_id"] == rig.node_id
        assert PHONE not in str(received.envelope)
        wait_fate(node, sent, DELIVERED)
    one, two = (frame["sealed"] for frame in peer.frames("sealed"))
    assert one.keys() == seal.SHAPE.keys() and one["epk"] != two["epk"] and one["nonce"] != two["nonce"]
    assert time.time() < one["expires_at"] <= time.time() + 86_400
    assert peer.frames("envelope") == []
    assert sightings(["the marker text"], {"the frames": cbor2.dumps([one, two, peer.ignored])}) == []
    rig.wait_count("sealed_egress", 2)


def test_transit_leaves_the_origins_signature_intact(rig, store):
    node = rig.start(store=store)
    near, far = transit(rig)
    files = [named_file("b.txt", b"b"), named_file("a.txt", b"a")]
    messages = [near.message("onward", created=this_second() + fraction) for fraction in FRACTIONS]
    # What the node would tidy or drop, were the message its own.
    messages += [near.message(" untidy\r\n\u202e\x07 ", kind="Notice"), near.message("files", attachments=files)]

    for message in messages:
        sent = near.send("in", message)

        arrived = far.next().envelope
        assert envelope.signed_content(arrived) == envelope.signed_content(message)
        assert (arrived["origin"], arrived["hops"]) == (message["origin"], 2)
        assert envelope.attesters(arrived) == [near.node_id, rig.node_id]
        wait_fate(node, sent, DELIVERED)
    assert (far.refusals, near.received) == ([], [])


def test_transit_counts_hops_that_nobody_attested_and_stops_at_the_limit(rig):
    node = rig.start()
    near, far = transit(rig)

    stopped = near.send("in", near.message("its last link") | {"hops": 3})
    passed = near.send("in", near.message("one more link") | {"hops": 2})

    arrived = far.next()
    assert (arrived.id, arrived.envelope["hops"], far.refusals) == (passed, 3, [])
    wait_fate(node, stopped, dead("HOP_LIMIT"))


def test_transit_does_not_send_a_message_back(rig):
    rig.start()
    near, far = transit(rig)
    rig.apply(route("in", [], [f"fed:near/{THEIRS}", f"fed:far/{THEIRS}"]))

    sent = near.send("in", near.message("onward"))

    assert far.next().id == sent
    behind = rig.node.api.send("api:near", "behind it")["id"]
    assert near.next().id == behind


def test_what_came_sealed_does_not_go_on_in_the_clear(rig):
    node = rig.start()
    near, far = transit(rig)

    sent = near.send("in", near.message("secret"), sealed_key=rig.sealed_key)

    near.wait_ack(sent)
    wait_fate(node, sent, dead("SECURITY_DOWNGRADE_REFUSED"))
    behind = near.send("in", near.message("open"))
    assert far.next().id == behind
