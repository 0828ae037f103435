"""The Python peer by itself: the protocol's vectors, and the habits of the reference that the other tests rely on."""

import time
import uuid
from contextlib import closing

import cbor2
import pytest

from harness.reference_peer import (
    HandshakeFailed,
    Identity,
    ReferencePeer,
    Refused,
    Settings,
    advert,
    envelope,
    identity_proof,
    seal,
)
from harness.reference_peer.envelope import SECOND


def test_the_signature_vector():
    origin = Identity(node_key=b"\x01" * 32)
    message_id = uuid.UUID("00000000-0000-7000-8000-000000000001")

    message = envelope.signed(envelope.new("ok", id=message_id.bytes, created_at="2027-01-15T08:00:00.500Z"), origin)

    assert origin.node_id == "rf:8a88e3dd7409f195fd52db2d3cba5d72ca6709bf1d94121bf3748801b40f6f5c"
    assert envelope.signed_content(message).hex() == (
        "88782430303030303030302d303030302d373030302d383030302d3030303030"
        "3030303030303165726164696f636f707369524144492d303030316474657874"
        "626f6b781d323032372d30312d31355430383a30303a30302e3530302b30303a"
        "303080"
    )
    assert message["origin"]["sig"].hex() == (
        "1889beb8bcd2dc5b1e6b19e310aaf83e3b909ade1a8466ee02c2ab47b39a8c18"
        "f51aadd32ffbf44d4ffdd6cc325a821a983e90b9bf54d33201d83470e8e29705"
    )


def test_the_seal_vector():
    recipient, ephemeral = (Identity(sealing_key=byte * 32) for byte in (b"\x03", b"\x04"))
    nonce = b"\x05" * 24

    boxed = seal.box(b"ok", nonce, bytes.fromhex(recipient.sealed_key), ephemeral.sealing_key)

    assert recipient.sealed_key == "5dfedd3b6bd47f6fa28ee15d969d5bb0ea53774d488bdaf9df1c6e0124b3ef22"
    assert ephemeral.sealed_key == "ac01b2209e86354fb853237b5de0f4fab13c7fcbf433a61c019369617fecf10b"
    assert boxed.hex() == "3a81a20843d02aac20c03ffd2f110f71c21f"
    assert seal.unbox(boxed, nonce, bytes.fromhex(ephemeral.sealed_key), recipient.sealing_key) == b"ok"
    with pytest.raises(Refused, match="does not open"):
        seal.unbox(boxed[:-1] + b"!", nonce, bytes.fromhex(ephemeral.sealed_key), recipient.sealing_key)


def test_a_signed_time_has_the_fewest_groups_of_digits_that_lose_nothing():
    forms = {"": "", ".000": "", ".5": ".500", ".0001": ".000100", ".120000000": ".120", ".1000001": ".100000100"}
    for on_the_wire, signed in forms.items():
        content = envelope.signed_content(envelope.new("", created_at=f"2027-01-15T08:00:00{on_the_wire}Z"))
        assert cbor2.loads(content)[6] == f"2027-01-15T08:00:00{signed}+00:00"


def test_an_advertisement_is_signed_with_its_keys_sorted_by_their_bytes():
    content = advert.signed_content(advert.new(Identity(), "n", ["git", "chat"], ["mqtt", "meshtastic"]))

    _, _, _, services, protocols, _, _ = cbor2.loads(content.removeprefix(b"relayfabric-advert-v1:"))

    assert (list(services), list(protocols)) == (["chat", "federation", "git"], ["meshtastic", "mqtt"])


@pytest.fixture
def pair(lab):
    """A peer, the one that it dials, and a function that dials."""
    with closing(ReferencePeer()) as near, closing(ReferencePeer(Settings(ingress_routes=["in"]))) as far:
        near.settings.trust[far.node_id] = far.settings.trust[near.node_id] = "verified"
        far.listen(port := lab.port())
        yield near, far, lambda expected=far.node_id: near.dial(port, expected)


def test_it_acknowledges_what_is_new_and_is_silent_about_the_rest(pair):
    near, far, dial = pair
    link, good, now = dial(), near.message("good" * 50_000), time.time_ns()
    relayed = envelope.passed_on(near.message("far"), Identity(), Identity(), near.identity)

    near.send("in", good)
    near.send("in", good)
    near.send("in", near.message("signed") | {"body": "altered"})
    near.send("in", near.message("attested") | {"attestations": good["attestations"]})
    near.send("in", near.message("old", created=now - 86_401 * SECOND))
    near.send("in", near.message("early", created=now + 400 * SECOND))
    near.send("in", relayed)
    near.send("private", near.message("elsewhere"))
    near.send("in", near.message("for another"), sealed_key=Identity().sealed_key)
    link.send({"t": "novel"})
    link.send(b"\xa1")
    near.send("in", relayed, sealed_key=far.identity.sealed_key)
    near.ping()

    assert near.acks == [each.id for each in far.received] == [envelope.id_of(good), envelope.id_of(relayed)]
    assert (far.duplicates, len(far.ignored)) == ([envelope.id_of(good)], 2)
    assert far.refusals == [
        "the origin is wrongly signed",
        "an attestation is wrongly signed",
        "it is too old",
        "it is from the future",
        "it has too many hops",
        "the route is not open to peers",
        "the seal does not open",
    ]


def test_it_repeats_a_message_whose_acknowledgement_was_lost(pair):
    near, far, dial = pair
    near.settings.repeat_secs, far.withheld = 0.05, {"ack"}
    dial()

    sent = near.send("in", near.message("again"))

    assert far.wait(lambda: far.duplicates[1:], "two repeats")[0] == sent


def test_it_keeps_one_link_and_checks_who_is_on_it(pair):
    near, far, dial = pair
    first = dial()
    near.ping()

    assert dial().closed
    with pytest.raises(HandshakeFailed, match="answered in place of"):
        dial(Identity().node_id)
    far.proof = identity_proof(Identity(), node_id=far.node_id)
    with pytest.raises(HandshakeFailed, match="wrongly signed"):
        dial()

    near.ping()
    assert near.link is first
