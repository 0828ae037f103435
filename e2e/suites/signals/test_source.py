"""What a station takes from its own devices, and what it then sends to a peer."""

import json
import time

import pytest

from harness import stays, wait_for
from harness.ephemeral import DESCRIBE, RELAY, SEND, SUBSCRIBE, Handset, Signer, id_of, moment, sha, verify_relay
from harness.mail import base64url, canonical
from harness.sites import Site
from suites.signals.stations import Station, refusal, request_of

DENIED = (403, "signal_class_denied")
BAD_PROOF = (400, "param_invalid", "proof_invalid")


def test_a_signal_reaches_the_other_members_devices_unchanged_and_once(home):
    ann, bob, outsider = home.ann, home.bob, home.station.handset()
    own, second, bobs, nobodys = (it.subscribe() for it in (ann, home.station.handset(ann.principal), bob, outsider))
    envelope = ann.prove(ann.envelope(home.realm), domain="é", audience=["a", "b"])
    answers = [ann.offer(body) for body in (envelope, json.dumps(envelope, indent=2).encode())]
    reply = bob.send(home.realm)

    for answer in answers:
        assert answer.headers["arkret-operation"] == SEND[1]
        assert answer.json.keys() == {"accepted", "realm_id", "envelope_digest", "server_received_at"}
        assert (answer.json["accepted"], answer.json["envelope_digest"]) == (True, envelope["proof"]["envelope_digest"])
    assert (second.wait(2), own.wait(), bobs.wait(), nobodys.frames()) == ([envelope, reply], [reply], [envelope], [])
    key = {
        "actor": envelope["sender_actor_id"],
        "verification_method": envelope["proof"]["verification_method"],
        "public_key_b64u": base64url(ann.public),
        "authorization_ref": bobs.frames()[0]["delivery_authority"]["key"]["authorization_ref"],
    }
    frame = {
        "kind": "signal",
        "envelope": envelope,
        "delivery_authority": {"recipient_account_id": bob.account, "key": key},
    }
    assert bobs.lines[:2] == [b'{"kind":"heartbeat"}\n', canonical(frame) + b"\n"]


def test_each_operation_is_selected_once_and_by_its_own_name(home):
    public = home.station.node.public
    for method, (path, own) in [("GET", DESCRIBE), ("POST", SEND), ("GET", SUBSCRIBE), ("POST", RELAY)]:
        assert refusal(public.request(method, path)) == (400, "operation_selector_required")
        other = SEND[1] if path == RELAY[0] else RELAY[1]
        for headers in (
            {"Arkret-Operation": other},
            {"Arkret-Operation": own + "2"},
            {"Arkret-Operation": own, "arkret-operation": own},
        ):
            assert refusal(public.request(method, path, headers=headers)) == (422, "unsupported_operation_version")


def test_each_bad_envelope_gets_its_own_error_and_reaches_nobody(home):
    ann, realm, stream = home.ann, home.realm, home.bob.subscribe()
    good, revoked = ann.envelope(realm), home.station.handset(ann.principal)
    home.station.revoke(revoked)
    text, payload = canonical(good), good["encrypted_payload"]
    cases = [
        *(
            (body, (400, "json_invalid"))
            for body in (b"", b"[]", b"{}", b"[" * 5000, text[:-1], b"\xef\xbb\xbf" + text)
        ),
        (text.replace(b'"epoch":1', b'"epoch":1.0'), (400, "json_invalid")),
        (text.replace(b'"epoch":1', b'"epoch":1,"epoch":1'), (400, "json_invalid")),
        (ann.prove(good, domain="e\u0301"), (400, "json_invalid")),
        (ann.prove(good | {"aad_digest": sha(b"")}), (400, "json_invalid")),
        (ann.envelope(realm, realm), (400, "json_invalid")),
        (ann.envelope(realm, scope_ref=realm["scope"] | {"kind": "sidecar"}), (400, "json_invalid")),
        (ann.envelope(realm, size=65_536), (413, "payload_too_large")),
        (text + b" " * 140_000, (413, "payload_too_large")),
        ({"kind": "ak.typing", "typing": True}, (400, "signal_plaintext_forbidden")),
        (ann.envelope(realm, encrypted_payload=None), (400, "signal_plaintext_forbidden")),
        (ann.envelope(realm, encrypted_payload=payload | {"scheme": "none"}), (400, "signal_plaintext_forbidden")),
        (ann.envelope(realm, life=30.001), (400, "signal_ttl_out_of_range")),
        (ann.envelope(realm, life=60.001, signal_class="moderation"), (400, "signal_ttl_out_of_range")),
        (ann.envelope(realm, life=120.001, signal_class="setup"), (400, "signal_ttl_out_of_range")),
        (ann.envelope(realm, life=0), (400, "signal_ttl_out_of_range")),
        (ann.envelope(realm, sent_at=moment(-31)), (400, "param_invalid")),
        (ann.envelope(realm, sent_at=moment(120)), (400, "param_invalid")),
        (ann.envelope(realm | {"epoch": 0}), (400, "param_invalid")),
        (ann.envelope(realm | {"state": id_of("event")}), (400, "param_invalid")),
        (ann.envelope(realm, encrypted_payload=payload | {"aead_profile": "other"}), (400, "param_invalid")),
        (Signer().prove(good), BAD_PROOF),
        (good | {"signal_class": "setup"}, BAD_PROOF),
        (ann.prove(good, verification_method=f"did:key:other#{ann.id}"), BAD_PROOF),
        (revoked.envelope(realm), BAD_PROOF),
        (ann.envelope(realm, sender_device_id=home.bob.id), BAD_PROOF),
        (ann.envelope(realm, sender_device_id=None), BAD_PROOF),
        (home.bob.envelope(realm), (403, "capability_denied")),
        (Handset(ann.api, "ak:did_core:web:other", ann.principal).envelope(realm), (403, "capability_denied")),
    ]
    assert [refusal(ann.offer(body)) for body, _ in cases] == [expected for _, expected in cases]
    assert refusal(ann.offer(good, **{"Idempotency-Key": "1"})) == (422, "schema_violation")

    limits = [{"life": 60, "signal_class": "moderation"}, {"life": 120, "signal_class": "setup"}, {"size": 62_827}]
    assert [ann.send(realm, **limit) for limit in limits] == stream.wait(3)


def test_every_refusal_by_the_authority_record_reads_the_same(home):
    ann, bob, realm, other = home.ann, home.bob, home.realm, home.ann.create("other")
    outsider, unknown = home.station.handset(), {"kind": "realm", "realm_id": id_of("realm")}
    answers = [
        outsider.offer(outsider.envelope(realm)),
        ann.offer(ann.envelope(realm | {"scope": unknown})),
        ann.offer(ann.envelope(realm | {"cut": id_of("realm_commit")})),
        ann.offer(ann.envelope(realm | {"cut": other["cut"]})),
        ann.offer(ann.envelope(realm, sent_at=moment(-60), life=120, signal_class="setup")),
        bob.offer(bob.envelope(realm, signal_class="moderation")),
    ]
    assert refusal(answers[0]) == DENIED and len({answer.body for answer in answers}) == 1


def test_a_device_that_has_not_proved_itself_learns_nothing_and_not_quickly(home):
    ann, revoked, stranger = home.ann, home.station.handset(), Handset(home.ann.api, home.station.id)
    home.station.revoke(revoked)
    impostor = Handset(ann.api, home.station.id, ann.principal)
    impostor.id, body = ann.id, canonical(ann.envelope(home.realm))

    def send(headers):
        began = time.monotonic()
        answer = ann.api.request("POST", SEND[0], body=body, headers=headers | {"Arkret-Operation": SEND[1]})
        assert time.monotonic() - began >= 0.08
        return answer

    answers = [send(it.headers("POST", SEND[0], body)) for it in (revoked, stranger, impostor)]
    answers += [send({}), send({"Authorization": f"Bearer {home.station.api.token}"})]
    answers += [send(ann.headers("POST", SEND[0], b"other")), send(ann.headers("POST", RELAY[0], body))]
    answers += [send(impostor.headers("POST", SEND[0], body, age=300))]
    assert refusal(answers[0]) == (401, "signature_invalid") and len({answer.body for answer in answers}) == 1
    assert refusal(send(ann.headers("POST", SEND[0], body, age=300))) == (401, "signature_window_invalid")
    assert refusal(send(ann.headers("POST", SEND[0], body, life=31))) == (403, "capability_denied")


def test_with_the_store_down_nothing_is_claimed_taken_or_denied(lab):
    postgres = lab.postgres()
    station = Station(lab, Site("home", lab.cluster(1, postgres=postgres, public=True).routers))
    ann = station.handset()
    realm = ann.create()
    postgres.kill()
    assert refusal(ann.offer(ann.envelope(realm))) == (503, "signal_rail_unavailable")
    assert not ann.api.request("GET", DESCRIBE[0], headers={"Arkret-Operation": DESCRIBE[1]}).ok()["supported_profiles"]
    postgres.start()
    wait_for(lambda: ann.offer(ann.envelope(realm)).status == 200, what="the relay to be back")


def test_a_relay_request_is_canonical_names_no_recipient_and_verifies_elsewhere(apart):
    stream, envelope = apart.bob.subscribe(), apart.ann.send(apart.realm)
    assert stream.wait() == [envelope]
    ((headers, body),) = apart.doorway.requests
    assert body == canonical(request_of([envelope])) and apart.bob.principal not in str(headers)
    signature = verify_relay(apart.b.url + RELAY[0], headers, body, bytes.fromhex(apart.a.pin["publicKey"]))
    assert (signature["expires"] - signature["created"], signature["keyid"]) == (5, "did:web:a.example#signals")
    assert "idempotency-key" not in map(str.lower, headers)


def test_after_a_lost_reply_exactly_one_request_was_made(apart):
    stream, doorway = apart.bob.subscribe(), apart.doorway
    first = apart.ann.send(apart.realm)
    wait_for(lambda: apart.a.passed("dispatch"))
    # On a connection that has been used, which is where HTTP clients try again by themselves.
    doorway.loses_replies = True
    lost = apart.ann.send(apart.realm)
    apart.a.wait_dropped("dispatch", "unconfirmed")
    doorway.loses_replies = False
    apart.a.node.restart()
    stays(doorway.relayed, [first, lost], seconds=1)
    last = apart.ann.send(apart.realm)
    assert stream.wait(3) == doorway.relayed() == [first, lost, last] and not apart.a.api.queue()


CHANGES = {
    "revoked": ("device", lambda it, _: it.a.revoke(it.amy)),
    "fenced": ("device", lambda it, _: it.a.api.post(f"/v1/signals/accounts/{it.amy.principal}/reset")),
    "left": ("membership", lambda it, _: it.ann.commit(it.realm, it.bob)),
    "no-grant": (
        "class",
        lambda it, _: it.a.amend(it.realm, "moderator", account_id=it.amy.account, may_moderate=False),
    ),
    "expired": ("expired", lambda _, envelope: wait_for(lambda: moment() > envelope["expires_at"])),
    "new-epoch": ("basis", lambda it, _: it.ann.commit(it.realm, it.amy, it.bob)),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_between_entry_and_dispatch_stops_a_signal(apart, change):
    (reason, make), doorway = CHANGES[change], apart.doorway
    apart.a.amend(apart.realm, "moderator", account_id=apart.amy.account, may_moderate=True)
    doorway.open.clear()
    ahead = apart.ann.send(apart.realm)
    wait_for(lambda: doorway.requests, what="the request that the next signal waits behind")
    make(apart, apart.amy.send(apart.realm, signal_class="moderation", life=3 if change == "expired" else 60))
    doorway.open.set()
    apart.a.wait_dropped("dispatch", reason)
    last = apart.ann.send(apart.realm)
    assert wait_for(doorway.relayed, lambda signals: last in signals) == [ahead, last]


def test_what_waits_for_a_peer_goes_in_batches_of_one_realm_within_the_limits(apart):
    ann, doorway = apart.ann, apart.doorway
    other, stream = ann.commit(ann.create("other"), apart.bob), apart.bob.subscribe()
    apart.b.wait_copy(other)
    envelopes = [ann.envelope(other if number % 2 else apart.realm, size=62_000) for number in range(40)]
    doorway.open.clear()
    for envelope in envelopes:
        ann.offer(envelope).ok()
    doorway.open.set()
    wait_for(lambda: len(doorway.relayed()) == 40)
    batches = [json.loads(body) for _, body in doorway.requests]
    assert all(signal["realm_id"] == batch["realm_id"] for batch in batches for signal in batch["signals"])
    assert max(len(batch["signals"]) for batch in batches) == 16 and stream.wait()
    assert [it for it in doorway.relayed() if it["realm_id"] == other["scope"]["realm_id"]] == envelopes[1::2]
