"""Two edges, and between them a backbone that has its own key and no scruples."""

import secrets
import time
from dataclasses import replace

import cbor2
import pytest

from harness import wait_for
from harness.parcels import CARD, GATEWAY, INQUIRY, RECEIPT, SEALED, SIGNED, raw_id, sha256
from harness.scripted_backbone import TAKEN
from harness.sites import edge, peer
from suites.federation.common import DOWNGRADE, inward, opening, outward, sealing, wait_dead, wait_handed_over

FORGED = "SIGNATURE_INVALID"


class Way:
    """The backbone is trusted as far as a peer can be, as it is after `join`."""

    def __init__(self, lab, hub):
        self.hub, self.near, self.far = hub, edge(lab, "near"), edge(lab, "far")
        for site in (self.near, self.far):
            site.apply(peer(hub, dial=True, trust="trusted", ingressRoutes=["in", "other"]))

    def seal(self, **spec):
        """Sets up a sealed route, and returns the far edge's card without passing it back."""
        self.far.apply(opening(self.near, **spec))
        self.near.apply(sealing(self.hub, self.far, sealedRoute="in", **spec))
        inquiry = self.hub.parcel(self.near, INQUIRY)
        assert self.hub.pass_on(self.far, inquiry) == TAKEN
        return self.hub.reply(self.far, inquiry)

    def open(self, form, **spec):
        """Sets up a route, honestly."""
        if form == SEALED:
            assert self.hub.carry(self.near, self.seal(**spec)) == TAKEN
        else:
            self.far.apply(inward(securityMode="signed", origins=[self.near.id]))
            self.near.apply(outward(self.hub, securityMode="signed"))

    def intercept(self, form, body="the truth", **fields):
        self.near.send(body, **fields)
        return self.hub.parcel(self.near, form)

    def assert_delivers_only(self, parcel, body="the truth"):
        """The control: passed on honestly it arrives, whatever was tried with it before."""
        __tracebackhide__ = True
        assert self.hub.pass_on(self.far, parcel) == TAKEN
        delivery = self.far.next()
        assert (delivery["body"], delivery["message_id"].replace("-", "")) == (body, parcel.header.id.hex())
        assert [it["message_id"] for it in self.far.api.deliveries(destination="api:in")] == [delivery["message_id"]]

    def refusals(self, site, reason=FORGED):
        return site.metric("federation_refusals_total", reason=reason)


@pytest.fixture
def way(lab, scripted):
    return Way(lab, scripted)


each_form = pytest.mark.parametrize("form", [SIGNED, SEALED], ids=["signed", "sealed"])


def key_id(reply):
    """Of the key on a card."""
    _, ((_, _, (_, public), _),) = cbor2.loads(reply.word)
    return int.from_bytes(sha256(public)[:8], "big")


def sealed_to(parcel):
    return cbor2.loads(parcel.content)[1]


def flipped(data):
    return data[:-20] + bytes([data[-20] ^ 1]) + data[-19:]


@each_form
def test_an_altered_field_is_caught(way, form):
    way.open(form)
    parcel = way.intercept(form)
    header, (expiry, _) = parcel.header, parcel.header.expires_at
    assert parcel.with_header() == parcel, "so that only the change can be what is refused"
    altered = {
        "later expiry": parcel.with_header(expires_at=[expiry + 60, 0]),
        "earlier expiry": parcel.with_header(expires_at=[expiry - 60, 0]),
        "higher priority": parcel.with_header(priority=0),
        "lower priority": parcel.with_header(priority=4),
        "hop limit": parcel.with_header(hop_limit=header.hop_limit + 1),
        "id": parcel.with_header(id=secrets.token_bytes(16)),
        "mode": parcel.with_header(form=GATEWAY, recipient=None),
        "content": replace(parcel, content=flipped(parcel.content)),
        "content and its hash": parcel.with_content(flipped(parcel.content)),
        "files": parcel.with_header(files=[[1, [bytes(32)]]]),
    }
    ((at, to, _, withholds), signature) = parcel.hops[0]
    altered["destination"] = replace(parcel, hops=[[[at, to, "other", withholds], signature]])
    if form == SEALED:
        altered["recipient"] = parcel.with_header(recipient=raw_id(way.hub.id))

    answers = {what: way.hub.pass_on(way.far, changed) for what, changed in altered.items()}
    assert answers == dict.fromkeys(altered, FORGED)
    assert way.refusals(way.far) == len(altered)
    way.assert_delivers_only(parcel)


@each_form
def test_a_stripped_hop_or_signature_is_caught(way, form):
    way.open(form)
    parcel, hub, far = way.intercept(form), way.hub, way.far
    whole = parcel.attested(hub.identity, far.id, "in")
    (first_leg, _), last_hop = whole.hops
    stripped = {
        "the origin's hop": replace(whole, hops=[last_hop]),
        "the origin's hop, signed again": replace(parcel, hops=[]).attested(hub.identity, far.id, "in"),
        "the origin's signature": replace(parcel, hops=[[first_leg, bytes(64)]]).attested(hub.identity, far.id, "in"),
        "its own hop": parcel,
        "every hop": replace(parcel, hops=[]),
    }
    assert {what: hub.carry(far, changed) for what, changed in stripped.items()} == dict.fromkeys(stripped, FORGED)
    assert way.refusals(far) == len(stripped)
    way.assert_delivers_only(parcel)


def test_a_forged_message_is_caught(way):
    way.open(SIGNED)
    parcel, hub, far = way.intercept(SIGNED), way.hub, way.far
    lie = parcel.with_content(parcel.content.replace(b"the truth", b"a bad lie")).with_header(id=b"1" * 16)
    unsigned = replace(lie, hops=[])
    in_its_own_name = unsigned.with_header(origin=raw_id(hub.id))

    assert hub.pass_on(far, lie) == FORGED
    assert hub.pass_on(far, unsigned.attested(hub.identity, hub.id, "in")) == FORGED
    assert hub.pass_on(far, in_its_own_name) == "ORIGIN_NOT_ACCEPTED"
    way.assert_delivers_only(parcel)

    # It is well made: a Route that takes any origin delivers it, as the backbone's.
    far.apply(inward("other"))
    assert hub.pass_on(far, in_its_own_name, "other") == TAKEN
    delivery = far.next("other")
    assert delivery["body"] == "a bad lie"
    assert far.api.trace(delivery["message_id"])["provenance"]["origin"] == hub.id


def test_a_seal_cannot_be_claimed_or_led_into_another_route(way):
    way.open(SEALED)
    parcel, hub, far = way.intercept(SEALED), way.hub, way.far
    claimed = replace(parcel, hops=[]).with_header(origin=raw_id(hub.id))
    assert hub.pass_on(far, claimed) == "ORIGIN_NOT_ACCEPTED"

    far.apply(opening(way.near, hub, name="other"))
    assert hub.pass_on(far, claimed, "other") == "SEAL_INVALID"
    assert hub.pass_on(far, parcel, "other") == "ROUTE_NOT_ALLOWED"
    assert far.metric("sealed_rejected_total") == 3
    assert far.api.deliveries(destination="api:other") == []
    way.assert_delivers_only(parcel)


def test_an_open_message_of_the_same_origin_cannot_be_led_into_a_sealed_route(way):
    way.open(SEALED)
    way.near.apply(outward(way.hub, "chat"))
    message = way.near.send("small talk", "chat")
    way.hub.pass_on(way.far, way.hub.parcel(way.near, GATEWAY))
    wait_dead(way.far, message, DOWNGRADE)
    assert way.far.api.pull("in") == []


def test_a_substituted_key_is_caught_and_nothing_is_sealed_to_it(way):
    genuine, hub, near = way.seal(), way.hub, way.near
    message = near.send("the truth")
    _, ((issued_at, expires_at, (algorithm, public), reach),) = cbor2.loads(genuine.word)
    # A valid X-Wing key: ML-KEM's coefficients, and then an X25519 point.
    own_key = bytes(len(public) - 32) + hub.identity.noise_public
    word = cbor2.dumps([CARD, [[[issued_at[0] + 1, 0], expires_at, [algorithm, own_key], reach]]])
    substitutes = {
        "under the far edge's signature": replace(genuine, word=word),
        "under its own": genuine.parcel.answered(hub.identity, word),
        "as the recipient": genuine.parcel.with_header(recipient=raw_id(hub.id)).answered(hub.identity, word),
    }
    assert {how: hub.carry(near, card) for how, card in substitutes.items()} == dict.fromkeys(substitutes, FORGED)
    assert way.refusals(near) == len(substitutes)
    wait_for(lambda: "waits for the sealing keys" in (near.status(hub)["detail"] or ""), what="the status to say why")
    assert hub.held(SEALED) == []

    assert hub.carry(near, genuine) == TAKEN
    parcel = hub.parcel(near, SEALED)
    assert sealed_to(parcel) == key_id(genuine) and b"the truth" not in parcel.cargo
    wait_handed_over(near, message)
    way.assert_delivers_only(parcel)


def test_a_replaced_key_cannot_be_brought_back(way):
    old, hub, near, far = way.seal(), way.hub, way.near, way.far
    assert hub.carry(near, old) == TAKEN
    far.api.post("/v1/federation/keys/rotate")
    parcel = way.intercept(SEALED)
    way.assert_delivers_only(parcel)
    new = hub.reply(far, parcel)
    assert sealed_to(parcel) == key_id(old) != key_id(new)

    assert hub.carry(near, new) == TAKEN
    hub.carry(near, old)
    assert sealed_to(way.intercept(SEALED)) == key_id(new)


def test_a_forged_receipt_is_caught(way):
    way.open(SEALED, receipts=True)
    hub, near, far = way.hub, way.near, way.far
    dropped, message = near.send("is dropped"), near.send("the truth")
    lost, parcel = hub.parcel(near, SEALED), hub.parcel(near, SEALED)
    way.assert_delivers_only(parcel)
    genuine = hub.reply(far, parcel)
    assert genuine.word == cbor2.dumps([RECEIPT, []])

    way_of_lost = lost.attested(hub.identity, far.id, "in")
    assert hub.carry(near, way_of_lost.answered(hub.identity, genuine.word)) == FORGED
    assert hub.carry(near, replace(genuine, parcel=way_of_lost)) == FORGED
    assert hub.carry(near, genuine) == TAKEN

    def progress():
        return [near.api.trace(each)["deliveries"][0]["delivery_state"] for each in (dropped, message)]

    wait_for(progress, ["transport_acknowledged", "destination_acknowledged"].__eq__, what="only one receipt")


@each_form
def test_a_replay_is_not_delivered_again(way, form):
    way.open(form)
    parcel, hub, far = way.intercept(form), way.hub, way.far
    exact = parcel.attested(hub.identity, far.id, "in")
    assert [hub.carry(far, exact), hub.carry(far, exact)] == [TAKEN, TAKEN]
    way.assert_delivers_only(parcel)
    far.node.kill()
    far.node.start()
    far.wait_status(hub, connected=True)
    assert [hub.carry(far, exact), hub.pass_on(far, parcel)] == [TAKEN, TAKEN]

    assert hub.pass_on(far, way.intercept(form, "the next")) == TAKEN
    assert far.bodies(1) == ["the next"]
    assert len(far.api.deliveries(destination="api:in")) == 2
    assert (far.metric("messages_ingress_total"), far.metric("federation_ingress_total")) == (3, 1)


def test_a_message_that_was_held_back_until_it_expired_is_refused(way):
    way.open(SIGNED)
    way.near.wait_status(way.hub, connected=True)
    stale, fresh = way.intercept(SIGNED, "stale", ttl_secs=4), way.intercept(SIGNED)
    wait_for(lambda: time.time() > stale.header.expires_at[0] + 2, what="its expiry")
    assert way.hub.pass_on(way.far, stale) == "TTL_EXPIRED"
    way.assert_delivers_only(fresh)
