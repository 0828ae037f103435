"""What a station takes from a peer, which here is the test with that peer's own key."""

import json
import time

from harness import wait_for
from harness.ephemeral import PEER_COVERS, RELAY, Handset, Signer, content_digest, id_of, moment, sha
from harness.mail import base64url, canonical
from harness.sites import peer
from suites.signals.stations import ACCEPTED, Station, refusal, request_of


def whole(answer):
    return answer.status, answer.body, {name: value for name, value in answer.headers.items() if name != "date"}


def test_the_answer_is_the_same_to_the_byte_whatever_becomes_of_an_item(apart):
    a, b, ann, amy, realm = apart.a, apart.b, apart.ann, apart.amy, apart.realm
    answers = [a.relay(b, [ann.envelope(realm)])]
    wait_for(lambda: b.passed("arrival") == 1, what="the signal that has no recipient")
    streams = [it.subscribe() for it in (apart.bob, b.handset(apart.bob.principal), b.handset(apart.bob.principal))]
    answers.append(a.relay(b, [taken := ann.envelope(realm)]))
    assert [stream.wait() for stream in streams] == [[taken]] * 3

    good, only_at_a = ann.envelope(realm), ann.create("home")
    other_header = good["proof"] | {"jws": base64url(b'{"alg":"EdDSA"}') + good["proof"]["jws"][23:]}
    dropped = [
        ("duplicate", taken),
        ("expired", ann.envelope(realm, sent_at=moment(-31))),
        ("lifetime", ann.envelope(realm, life=31)),
        ("unknown-cut", ann.envelope(only_at_a)),
        (
            "unknown-cut",
            ann.envelope(realm | {"scope": realm["scope"] | {"kind": "circle", "circle_id": id_of("circle")}}, realm),
        ),
        ("membership", a.handset().envelope(realm)),
        ("class", amy.envelope(realm, signal_class="moderation")),
        ("basis", ann.envelope(realm | {"state": id_of("event")})),
        ("device", ann.envelope(realm, sender_device_id=None)),
        ("second-hop", apart.bob.envelope(realm)),
        ("proof", ann.prove(good, envelope_digest=sha(b""))),
        ("proof", ann.prove(good, verification_method=f"did:key:other#{ann.id}")),
        ("proof", good | {"proof": other_header}),
        ("proof", good | {"expires_at": moment(-1, good["expires_at"])}),
        ("proof", good | {"encrypted_payload": good["encrypted_payload"] | {"ciphertext": "A" * 22}}),
    ]
    answers += [a.relay(b, [envelope]) for _, envelope in dropped]
    b.wait_dropped("arrival", count=len(dropped))
    reasons = [reason for reason, _ in dropped]
    assert [b.dropped("arrival", reason) for reason in reasons] == [reasons.count(reason) for reason in reasons]

    answers.append(a.relay(b, [dropped[1][1], good]))
    assert streams[0].wait(2) == [taken, good]
    assert (answers[0].body, answers[0].headers["arkret-operation"]) == (ACCEPTED, RELAY[1])
    assert all(whole(answer) == whole(answers[0]) for answer in answers)
    assert b.copy_of(realm)["cut"] == realm["cut"] and not b.api.queue()


def test_a_peer_cannot_pass_on_what_a_third_station_sent(lab, apart):
    c = Station(lab, "c")
    c.link(apart.a)
    c.link(apart.b)
    cat = c.handset()
    realm = apart.ann.commit(apart.realm, apart.bob, cat)
    c.wait_copy(realm)
    stream, envelope = cat.subscribe(), apart.ann.envelope(realm)
    assert apart.b.relay(c, [envelope]).body == ACCEPTED
    c.wait_dropped("arrival", "second-hop")
    assert not c.passed("arrival") and apart.a.relay(c, [envelope]).body == ACCEPTED and stream.wait() == [envelope]


def test_admission_needs_no_device_and_a_frame_needs_the_right_one(apart):
    a, b, ann, stream = apart.a, apart.b, apart.ann, apart.bob.subscribe()
    # The same principal has this very device at B, which says nothing of the account at A.
    namesake = b.handset(ann.principal)
    unlisted = namesake.envelope(apart.realm, sender_actor_id={"kind": "account", "account_id": ann.account})
    forged = Signer().prove(ann.envelope(apart.realm))
    assert a.relay(b, [unlisted, forged]).body == ACCEPTED
    b.wait_dropped("delivery", "unknown-device")
    b.wait_dropped("delivery", "signature")
    assert b.passed("arrival") == 2 and [ann.send(apart.realm)] == stream.wait()


def test_a_bad_request_is_refused_whole(apart):
    a, b, ann, stream = apart.a, apart.b, apart.ann, apart.bob.subscribe()
    good, second = ann.envelope(apart.realm), ann.envelope(apart.realm)
    request, violation = request_of([good]), (422, "schema_violation")
    cases = [
        ([good, ann.envelope(ann.create("other"))], violation),
        ([good, {name: value for name, value in second.items() if name != "proof"}], violation),
        ([good, second | {"proof": second["proof"] | {"jws": "a.b.c"}}], violation),
        (canonical(request | {"signals": []}), violation),
        (canonical(request | {"recipients": []}), violation),
        (json.dumps(request, sort_keys=True).encode(), violation),
        (canonical(request) + b"\n", violation),
        (b"nonsense", violation),
        ([good, {"realm_id": good["realm_id"], "kind": "ak.typing"}], (400, "signal_plaintext_forbidden")),
        ([good, ann.envelope(apart.realm, size=65_536)], (413, "payload_too_large")),
    ]
    assert [refusal(a.relay(b, body)) for body, _ in cases] == [expected for _, expected in cases]
    assert (
        refusal(a.relay(b, [good], idempotency_key="1"))
        == refusal(a.relay(b, [good], content_encoding="gzip"))
        == violation
    )
    assert [ann.send(apart.realm)] == stream.wait()


def test_each_limit_is_met_exactly_and_one_more_refuses_all(apart):
    a, b, ann, realm = apart.a, apart.b, apart.ann, apart.realm

    def of_size(size):
        signals = [ann.envelope(realm, size=62_000) for _ in range(16)]
        rest = size - len(canonical(request_of([*signals, ann.envelope(realm)]))) + 22
        return [*signals, ann.envelope(realm, size=rest)]

    assert refusal(a.relay(b, [ann.envelope(realm) for _ in range(129)])) == (422, "schema_violation")
    assert refusal(a.relay(b, of_size(1_048_577))) == (413, "payload_too_large")
    assert refusal(a.relay(b, [ann.envelope(realm)], life=6)) == (403, "capability_denied")
    batches = [
        *([ann.envelope(realm) for _ in range(count)] for count in (127, 128)),
        *map(of_size, (1_048_575, 1_048_576)),
    ]
    for batch, life in zip(batches, (4, 5, 5, 5), strict=True):
        assert a.relay(b, batch, life=life).body == ACCEPTED
    wait_for(lambda: b.passed("arrival"), lambda count: count == 127 + 128 + 17 + 17)
    assert not b.dropped("arrival")


def test_a_peer_that_has_not_proved_itself_learns_nothing_and_not_quickly(lab, apart):
    a, b, stranger = apart.a, apart.b, Station(lab, "stranger")
    signals = [apart.ann.envelope(apart.realm)]
    endpoint = {"covers": (*PEER_COVERS, "destination-service-endpoint-digest")}
    faults = [
        {"signer": Signer()},
        {"signer": Signer(), "age": 300},
        {"url": "https://other.example"},
        {"source_service_id": stranger.id},
        {"destination_service_id": stranger.id},
        {"source_trust_domain": "ak:trust_domain:other"},
        {"destination_trust_domain": "ak:trust_domain:other"},
        {"content_digest": content_digest(b"other")},
        {"destination_service_endpoint_digest": sha(b"other"), **endpoint},
        {"destination_service_endpoint_digest": sha(b.url.encode())},
        {"after": {"Signature": None}},
        {"after": {"Signature-Input": "sig1=("}},
        *({"covers": [name for name in PEER_COVERS if name != left_out]} for left_out in PEER_COVERS),
    ]
    answers = [stranger.relay(b, signals)]
    for fault in faults:
        began = time.monotonic()
        answers.append(a.relay(b, signals, **fault))
        assert time.monotonic() - began >= 0.08, fault
    assert refusal(answers[0]) == (401, "signature_invalid") and all(whole(it) == whole(answers[0]) for it in answers)
    assert {refusal(a.relay(b, signals, age=age)) for age in (10, -120)} == {(401, "signature_window_invalid")}
    assert a.relay(b, signals, destination_service_endpoint_digest=sha(b.url.encode()), **endpoint).body == ACCEPTED

    b.site.apply(peer(a.site, signals=a.pin, trust="blocked"))
    assert whole(a.relay(b, signals)) == whole(answers[0]) and b.passed("arrival") + b.dropped("arrival") <= 1


def test_a_signal_waits_a_moment_for_the_cut_that_it_names(apart):
    stream = apart.bob.subscribe()
    with apart.b.node.frozen():
        newcomer = apart.a.handset()
        envelope = newcomer.send(apart.ann.commit(apart.realm, apart.bob, newcomer))
        wait_for(lambda: apart.doorway.requests, what="the request to be waiting beside the cut")
    assert stream.wait() == [envelope]


def test_a_stranger_with_a_card_of_its_own_is_no_device(apart):
    stranger = Handset(apart.b.node.public, apart.a.id)
    assert stranger.offer(stranger.envelope(apart.realm)).status == 401
    answer = apart.b.api.request("POST", "/v1/signals/devices", json={"card": stranger.card})
    assert answer.status == 400 and apart.a.id in answer.json["detail"]
