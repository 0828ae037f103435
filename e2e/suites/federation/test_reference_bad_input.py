"""What a peer must not get away with. Each is refused and counted, and the node goes on serving."""

import random
import socket
import threading
import time
from contextlib import ExitStack, suppress

import cbor2
import pytest

from harness import TIMEOUT, route, wait_equal, wait_for
from harness.reference_peer import MAX_FRAME_BYTES, Identity, envelope, identity_proof, seal
from harness.reference_peer.envelope import SECOND, wire_time
from suites.federation import reference_support
from suites.federation.reference_support import federation_peer, inward, outward, wait_closed
from suites.support import dead, wait_fate

rig = reference_support.rig


def flipped(data):
    return bytes([data[0] ^ 1]) + data[1:]


def without(message, key):
    return {name: value for name, value in message.items() if name != key}


def clear(message, into="in"):
    return {"t": "envelope", "env": message, "target_route": into}


def boxed(sealed, into="in"):
    return {"t": "sealed", "sealed": sealed, "target_route": into}


def assert_refused(rig, peer, reason, frames):
    """Sends each frame, by description, with a good message behind it."""
    for what, frame in frames.items():
        before, acks = rig.by_reason("federation_refusals"), len(peer.acks)
        expected = before | {reason: before.get(reason, 0) + 1}

        peer.link.send(frame)
        behind = peer.send("in", peer.message("behind it"))

        peer.wait_ack(behind)
        assert rig.delivered()["message_id"] == behind, f"one {what} was delivered"
        assert peer.acks[acks:] == [behind], f"one {what} was acknowledged"
        wait_for(lambda: rig.by_reason("federation_refusals"), expected.__eq__, what=f"one {what} to be {reason}")


def wait_links_refused(rig, expected):
    __tracebackhide__ = True
    wait_equal(lambda: rig.by_reason("federation_links_refused"), expected)


def test_a_node_that_is_unknown_or_not_trusted_enough_may_not_send(rig):
    rig.start({"federation": {"accept_from": "trusted"}})
    good = rig.linked(trust="trusted")
    outsiders = [rig.stranger(), rig.known("seen", trust="seen"), rig.known("verified")]

    for outsider in outsiders:
        rig.dial(outsider)
        # It is the adjacent node's trust that counts, and not the origin's.
        outsider.send("in", envelope.passed_on(good.message("let me in"), outsider.identity))
        outsider.send("in", outsider.message("let me in"), sealed_key=rig.sealed_key)

    wait_equal(lambda: rig.by_reason("federation_refusals"), {"PEER_NOT_TRUSTED": 6})
    rig.exchanges_with(good)
    assert [outsider.acks for outsider in outsiders] == [[], [], []]
    assert [(each["node_id"], each["trust"]) for each in rig.peers() if not each["name"]] == [
        (outsiders[0].node_id, "seen")
    ]


def test_a_blocked_node_is_hung_up_on(rig):
    rig.start()
    good, blocked = rig.linked(), rig.known("blocked", trust="blocked")

    link = rig.dial(blocked)
    link.send(clear(blocked.message("let me in")))

    wait_closed(blocked, link)
    wait_links_refused(rig, {"blocked": 1})
    rig.exchanges_with(good)
    assert (blocked.acks, rig.status("blocked")["connected"]) == ([], False)


def test_blocking_a_peer_closes_its_live_link(rig, store):
    node = rig.start(store=store)
    good, peer = rig.linked(), rig.linked("turncoat")
    rig.exchanges_with(peer)
    link = peer.link

    rig.apply(federation_peer("turncoat", peer.node_id, trust="blocked"))

    wait_closed(peer, link)
    rig.wait_connected("turncoat", False)
    node.api.send("api:turncoat", "not for it")
    wait_closed(peer, rig.dial(peer))
    wait_for(lambda: node.metric("federation_links_refused_total", reason="blocked"), what="it to be counted")
    rig.exchanges_with(good)
    assert len(peer.frames("envelope")) == 1


def test_a_live_link_loses_what_its_peer_loses(rig):
    rig.start()
    good, peer = rig.linked(), rig.linked("old")
    successor = rig.stranger(name="old")

    rig.apply(federation_peer("old", successor.node_id))
    rig.wait_connected("old", False)
    sent = rig.node.api.send("api:old", "for the new key")["id"]
    peer.links[0].send(clear(peer.message("from the old key")))

    rig.dial(successor)
    assert successor.next().id == sent
    rig.exchanges_with(good)
    assert peer.acks == peer.frames("envelope") == []


@pytest.mark.parametrize("claim", ["its own id", "the peer's id"])
def test_an_impostor_at_a_peers_address_gets_nothing(rig, claim):
    node = rig.start()
    real, impostor = rig.known(), rig.stranger()
    if claim == "the peer's id":
        impostor.proof = real.proof
    sent = node.api.send("api:ref", "for the real one")["id"]

    rig.apply(federation_peer("ref", real.node_id, addresses=[rig.listening(impostor)]))

    impostor.wait(lambda: impostor.failed_handshakes, "the node to hang up")
    assert impostor.links == [], "the node told it who was calling"
    wait_for(lambda: rig.by_reason("federation_links_refused"), what="it to be counted")
    wait_for(lambda: rig.status()["detail"], what="the status to say why")
    assert not rig.status()["connected"]
    rig.dial(real)
    assert real.next().id == sent


def test_a_forged_identity_proof_ends_the_handshake(rig):
    rig.start()
    real, forger = rig.linked(), rig.stranger()
    link = real.link
    proofs = [
        real.proof,
        identity_proof(forger.identity, node_id=real.node_id),
        identity_proof(forger.identity, node_id=real.node_id, sig=b""),
        identity_proof(forger.identity, sig=forger.identity.sign(forger.identity.noise_public)),
        # The neutral point as a key, under which a lax check passes this signature for any text.
        identity_proof(forger.identity, node_id="rf:01" + "00" * 31, sig=b"\x01" + bytes(63)),
        cbor2.dumps({"node_id": real.node_id}),
        b"\x81" * 60_000,
        b"",
    ]

    for count, forger.proof in enumerate(proofs, 1):
        forged = rig.dial(forger, source=f"127.0.1.{count}")
        forged.send(clear(real.message("in its name")))

        wait_closed(forger, forged)
        wait_links_refused(rig, {"handshake": count})
    rig.exchanges_with(real)
    assert real.link is link and [each["name"] for each in rig.peers()] == ["ref"]


def test_an_altered_message_is_refused(rig):
    rig.start()
    peer = rig.linked()
    file = {"filename": "a.txt", "mime": "text/plain", "size": 1, "sha256": "00" * 32}
    created = int(time.time()) * SECOND + 5
    # With no attestation, so that it is the origin's signature that must catch each change.
    message = envelope.signed(envelope.new("pay 10", created=created, attachments=[file]), peer.identity)
    changes = {
        "body": "pay 100",
        "id": envelope.new_id().bytes,
        "kind": "alert",
        "sender": {"native_ref": "RADI-0002"},
        "source": {"protocol": "radio", "endpoint": "hq"},
        "created_at": wire_time(created + 1),
        "attachments": [file | {"filename": "a.exe"}],
    }

    frames = {f"with another {key}": clear(message | {key: value}) for key, value in changes.items()}
    assert_refused(rig, peer, "SIGNATURE_INVALID", frames)

    rig.wait_count("federation_rejected", len(frames))
    sent = peer.send("in", message)
    assert rig.delivered()["message_id"] == sent, "a forgery used up the id"


def test_an_altered_or_stripped_origin_is_refused(rig):
    rig.start()
    peer = rig.linked()
    message = envelope.signed(envelope.new("hello"), peer.identity)
    origin = message["origin"]
    origins = {
        "with a changed signature": origin | {"sig": flipped(origin["sig"])},
        "with a short signature": origin | {"sig": origin["sig"][:63]},
        "with an empty signature": origin | {"sig": b""},
        "in another's name": origin | {"node_id": Identity().node_id},
        "under the neutral key": {"node_id": "rf:01" + "00" * 31, "sig": b"\x01" + bytes(63)},
        "with a null origin": None,
    }
    frames = {what: clear(message | {"origin": each}) for what, each in origins.items()}
    frames["with no origin"] = clear(without(message, "origin"))
    frames["with only an attestation"] = clear(without(peer.message("hello"), "origin"))

    assert_refused(rig, peer, "SIGNATURE_INVALID", frames)

    rig.wait_count("federation_rejected", len(frames))


def test_an_altered_attestation_is_refused(rig):
    rig.start()
    peer, origin = rig.linked(), Identity()
    message = envelope.passed_on(envelope.signed(envelope.new("hello"), origin), origin, Identity(), peer.identity)
    first, second, last = message["attestations"]
    chains = {
        "with a changed signature": [first, second, last | {"sig": flipped(last["sig"])}],
        "with a changed time": [first, second | {"ts": "2020-01-01T00:00:00Z"}, last],
        "with a changed node": [first | {"node_id": Identity().node_id}, second, last],
        "with a node left out": [first, last],
        "in another order": [second, first, last],
        "with another message's": peer.message("hello")["attestations"],
    }

    frames = {what: clear(message | {"attestations": chain}) for what, chain in chains.items()}
    assert_refused(rig, peer, "SIGNATURE_INVALID", frames)

    rig.wait_count("federation_rejected", len(frames))


def test_a_message_that_is_too_old_or_from_the_future_is_refused(rig):
    rig.start()
    peer = rig.linked(maxTtl="1h")

    def made(seconds_from_now):
        return peer.message("when", created=time.time_ns() + seconds_from_now * SECOND)

    old = {"too old": clear(made(-3700)), "too old and sealed": boxed(seal.sealed(made(-3700), rig.sealed_key))}
    early = {"too early": clear(made(500)), "too early and sealed": boxed(seal.sealed(made(500), rig.sealed_key))}
    assert_refused(rig, peer, "TTL_EXPIRED", old)
    assert_refused(rig, peer, "MALFORMED", early)

    for seconds in (-3400, 280):
        sent = peer.send("in", made(seconds))
        assert rig.delivered()["message_id"] == sent


def test_a_message_with_too_many_hops_is_refused(rig):
    rig.start()
    peer = rig.linked(maxHops=3)
    far = envelope.passed_on(peer.message("far"), Identity(), peer.identity)
    frames = {
        "at the limit": clear(far),
        "that understates its hops": clear(far | {"hops": 1}),
        "with hops that nobody attested": clear(peer.message("far") | {"hops": 3}),
        "with hops that wrap in a byte": clear(peer.message("far") | {"hops": 257}),
    }

    assert_refused(rig, peer, "HOP_LIMIT", frames)

    rig.wait_count("federation_rejected", len(frames))
    sent = peer.send("in", envelope.passed_on(peer.message("near enough"), peer.identity))
    assert rig.delivered()["message_id"] == sent


def test_a_route_that_is_not_the_peers_to_send_into_is_refused(rig):
    node = rig.start()
    rig.apply(route("private", ["api:private"], ["api:out"]))
    peer = rig.linked()
    rig.known("other", ingressRoutes=["private"])

    frames = {f"for {name!r}": clear(peer.message("psst"), name) for name in ("private", "to-ref", "none", "IN", "")}
    frames["sealed"] = boxed(seal.sealed(peer.message("psst"), rig.sealed_key), "private")
    assert_refused(rig, peer, "ROUTE_NOT_ALLOWED", frames)

    assert {delivery["route"] for delivery in node.api.deliveries()} == {"in"}


def test_an_origin_that_the_route_does_not_list_is_refused(rig):
    rig.start()
    peer, origin = rig.linked(), Identity()
    message = envelope.passed_on(envelope.signed(envelope.new("hello"), origin), origin, peer.identity)
    sealed = boxed(seal.sealed(message, rig.sealed_key))

    assert_refused(rig, peer, "ORIGIN_NOT_ACCEPTED", {"sealed, from afar, with no origin listed": sealed})
    rig.apply(inward(origins=[peer.node_id]))
    assert_refused(rig, peer, "ORIGIN_NOT_ACCEPTED", {"in the clear": clear(message), "sealed": sealed})

    rig.apply(inward(origins=[origin.node_id]))
    peer.link.send(sealed)
    assert rig.delivered()["message_id"] == envelope.id_of(message)


def test_a_seal_that_does_not_open_or_disagrees_with_its_content_is_refused(rig):
    rig.start()
    peer = rig.linked()
    message, other_id = peer.message("secret"), str(envelope.new_id())
    good = seal.sealed(message, rig.sealed_key)
    seals = {
        "for another key": seal.sealed(message, Identity().sealed_key),
        "with a changed tag": good | {"ct": flipped(good["ct"])},
        "with a changed text": good | {"ct": good["ct"][:-1] + flipped(good["ct"][-1:])},
        "shorter than a tag": good | {"ct": good["ct"][:15]},
        "with a changed nonce": good | {"nonce": flipped(good["nonce"])},
        "with a short nonce": good | {"nonce": b"short"},
        "with a key of small order": good | {"epk": bytes(32)},
        "with another outer id": good | {"id": other_id},
        "with another outer expiry": good | {"expires_at": good["expires_at"] - 1},
        "around a message with another id": seal.sealed(message, rig.sealed_key, claimed_id=other_id),
        "of an unknown algorithm": good | {"alg": "none"},
    }
    forged = seal.sealed(message | {"body": "forged"}, rig.sealed_key)

    assert_refused(rig, peer, "SEAL_INVALID", {what: boxed(each) for what, each in seals.items()})
    assert_refused(rig, peer, "SIGNATURE_INVALID", {"around a forgery": boxed(forged)})

    rig.wait_count("sealed_rejected", len(seals) + 1)
    peer.link.send(boxed(good))
    assert rig.delivered()["body"] == "secret"


@pytest.mark.parametrize("forbidden_by", ["the Route", "the node"])
def test_a_seal_that_may_not_be_opened_is_dead_lettered(rig, forbidden_by):
    node = rig.start({"privacy": {"allow_gateway_decryption": forbidden_by != "the node"}})
    peer = rig.linked()
    if forbidden_by == "the Route":
        rig.apply(inward(allowGatewayDecryption=False))

    sent = peer.send("in", peer.message("secret"), sealed_key=rig.sealed_key)

    rig.takes_from(peer)
    wait_equal(lambda: [each["message_id"] for each in node.api.deliveries(state="dead_letter")], [sent])
    wait_fate(node, sent, dead("SECURITY_DOWNGRADE_REFUSED"))
    wait_equal(lambda: rig.by_reason("federation_refusals"), {"SECURITY_DOWNGRADE_REFUSED": 1})
    rig.wait_count("sealed_rejected", 1)


def test_plaintext_does_not_enter_a_sealed_route(rig):
    node = rig.start()
    peer = rig.linked()
    rig.apply(inward(securityMode="sealed", origins=[peer.node_id]))

    refused = peer.send("in", peer.message("in the clear"))
    behind = peer.send("in", peer.message("sealed"), sealed_key=rig.sealed_key)

    assert rig.delivered()["message_id"] == behind
    wait_equal(lambda: rig.by_reason("federation_refusals"), {"SECURITY_DOWNGRADE_REFUSED": 1})
    wait_fate(node, refused, dead("SECURITY_DOWNGRADE_REFUSED"))


def test_plaintext_does_not_leave_for_a_peer_that_takes_only_seals(rig):
    node = rig.start()
    peer = rig.linked()
    rig.apply(federation_peer("ref", peer.node_id, sealedOnly=True, sealedKey=peer.identity.sealed_key))

    wait_fate(node, node.api.send("api:ref", "in the clear")["id"], dead("SECURITY_DOWNGRADE_REFUSED"))
    rig.apply(outward(securityMode="sealed"))
    node.api.send("api:ref", "sealed")

    assert (peer.next().body, peer.frames("envelope")) == ("sealed", [])


def test_an_oversized_frame_ends_the_link_before_it_is_read(rig):
    rig.start()
    good, peer = rig.linked(), rig.known("greedy")

    for count, length in enumerate([MAX_FRAME_BYTES + 1, 2**32 - 1], 1):
        link = rig.dial(peer)
        link.write(length.to_bytes(4, "big"))

        wait_closed(peer, link)
        wait_links_refused(rig, {"oversized": count})
    rig.exchanges_with(good)


def test_a_stranger_is_not_lent_the_memory_for_a_large_frame(rig):
    rig.start()
    good, stranger = rig.linked(), rig.stranger()

    link = rig.dial(stranger)
    wait_links_refused(rig, {"unknown": 1})
    link.write(MAX_FRAME_BYTES.to_bytes(4, "big"))

    wait_links_refused(rig, {"unknown": 1, "oversized": 1})
    wait_closed(stranger, link)
    rig.exchanges_with(good)


def test_a_body_over_the_nodes_limit_is_refused(rig):
    rig.start()
    peer = rig.linked()

    assert_refused(rig, peer, "PAYLOAD_TOO_LARGE", {"of 2 MiB": clear(peer.message("x" * (2 << 20)))})


def test_a_noise_message_that_does_not_decrypt_ends_the_link(rig):
    rig.start()
    good, peer = rig.linked(), rig.linked("noisy")
    link = peer.link

    link.write_unencrypted(bytes(64))

    wait_closed(peer, link)
    rig.exchanges_with(good)


def test_unknown_frames_are_ignored(rig):
    node = rig.start()
    peer = rig.linked()
    link = peer.link

    for frame in ({"t": "novel", "with": [1, {"a": b"b"}]}, {"t": "pong"}, {"t": "ping", "extra": 1}):
        link.send(frame)

    peer.wait(lambda: peer.frames("pong"), "a pong")
    rig.exchanges_with(peer)
    assert peer.link is link and node.metric("federation_rejected_total") == 0


def test_undecodable_and_deeply_nested_frames_are_counted_and_ignored(rig):
    node = rig.start()
    peer = rig.linked()
    link, message, depth = peer.link, peer.message("hello"), 100_000
    whole = cbor2.dumps(clear(message))
    opening = b"\xa3\x61t\x68envelope\x6ctarget_route\x62in\x63env"
    frames = {
        "that is empty": b"",
        "that is not CBOR": b"\xff\xfe\xfd",
        "that is cut short": whole[:-9],
        "that is no map": [1, 2, 3],
        "with no type": {"env": message},
        "with no envelope": {"t": "envelope", "target_route": "in"},
        "with a body that is a number": clear(message | {"body": 7}),
        "with a body that is not UTF-8": whole.replace(b"hello", b"hell\xff"),
        "with a short id": clear(message | {"id": b"short"}),
        "with a time that is none": clear(message | {"created_at": "yesterday"}),
        "of nested arrays": b"\x81" * depth + b"\x00",
        "with nested maps": opening + b"\xa1\x61a" * depth + b"\x00",
        "with nested tags": opening + b"\xc6" * depth + b"\x00",
        "with endless arrays": opening + b"\x9f" * depth,
        "with a vast array": opening + b"\xa1\x6battachments\x9b" + (2**60).to_bytes(8, "big"),
        "with vast bytes": opening + b"\xa1\x62id\x5b" + (2**40).to_bytes(8, "big"),
    }

    for count, (what, frame) in enumerate(frames.items(), 1):
        link.send(frame)

        wait_for(
            lambda: node.metric("federation_frames_ignored_total"),
            lambda seen, goal=count: seen == goal,
            what=f"a frame {what} to be counted",
        )
    rig.exchanges_with(peer)
    assert peer.link is link and len(peer.acks) == 1


def test_no_damage_to_a_frame_gets_altered_text_through(rig):
    node = rig.start()
    peer, chance = rig.linked(), random.Random(6)
    frame = cbor2.dumps(clear(message := peer.message("the one true text")))

    for _ in range(400):
        damaged = bytearray(frame)
        damaged[chance.randrange(len(frame))] = chance.randrange(256)
        peer.link.send(bytes(damaged))
    peer.link.send(frame)
    peer.wait_ack(peer.send("in", peer.message("the end")))

    bodies = [delivery["body"] for delivery in node.api.pull("out", max=1000)]
    assert bodies == [message["body"], "the end"]


def test_a_handshake_flood_does_not_stop_a_peer(rig):
    node = rig.start()
    peer, latecomer = rig.linked(), rig.known("late")
    link, stopping = peer.link, threading.Event()
    first_message = (32).to_bytes(2, "big") + Identity().noise_public

    def knock(saying):
        stream = socket.create_connection(("127.0.0.1", rig.port), TIMEOUT, ("127.0.2.1", 0))
        with suppress(OSError):
            stream.sendall(saying)
        return stream

    def flood():
        while not stopping.wait(0.002):
            with suppress(OSError):
                knock(first_message).close()

    with ExitStack() as held:
        for saying in [b"", b"\xff", first_message, b"GET / HTTP/1.1\r\n\r\n"] * 75:
            with suppress(ConnectionError):
                held.enter_context(knock(saying))
        (flooder := threading.Thread(target=flood)).start()
        held.callback(flooder.join)
        held.callback(stopping.set)
        wait_for(lambda: node.metric("federation_links_refused_total", reason="flood") >= 100, what="refusals")

        for _ in range(10):
            rig.exchanges_with(peer)
        rig.dial(latecomer)
        rig.exchanges_with(latecomer)

    assert peer.link is link
