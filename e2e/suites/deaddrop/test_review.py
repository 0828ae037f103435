"""Open deposits are reviewed before they are stored. Sealed ones never are. Operators can take either down."""

import json
from collections import Counter
from contextlib import closing

import pytest

from harness import Key, installed, run, wait_equal
from harness.drop import payload
from suites.deaddrop.parts import MIB, Site, ids, other_id, refusal, verdict
from suites.deaddrop.reviewer import ACCEPT, Reviewer

# In pieces, so that no scanner takes this file for a leak.
CREDENTIALS = [
    "AKIA" + "Q7RZ3M5XW2LKD4TB",
    "ghp_" + "a1B2c3D4e5F6" * 3,
    "xoxb-" + "1234567890-1234567890-aB3dE5gH7jK9mN1pQ3sT5vX7",
]


def private_key(*options):
    return run([installed("openssl"), "genpkey", "-algorithm", *options]).stdout.encode()


def growth(before, after, name):
    return Counter(after[name]) - Counter(before[name])


@pytest.fixture
def reviewer(lab):
    with closing(Reviewer(lab.port())) as reviewer:
        yield reviewer


def test_credentials_and_private_keys_are_refused_and_counted(drop, key):
    before = drop.stats()
    pem = private_key("ed25519")
    for secret in CREDENTIALS:
        answer = drop.offer(key, f"use {secret} to get in".encode())
        assert refusal(answer) == (422, "CREDENTIALS")
        assert secret not in answer.text
    disguises = [pem, pem.replace(b" PRIVATE", b" OPENSSH PRIVATE"), b"\xff\0" * 200_000 + pem]
    for content in [*disguises, json.dumps({"key": pem.decode()}).encode()]:
        assert refusal(drop.offer(key, content)) == (422, "PRIVATE_KEY")

    counted = {"CREDENTIALS": 3, "PRIVATE_KEY": 4}
    wait_equal(lambda: growth(before, drop.stats(), "refusals"), counted)
    for router in range(3):
        after = drop.via(router).stats()
        assert growth(before, after, "refusals") == counted
        assert after["deposits"] == before["deposits"]
    assert verdict(drop.ask("collect", key)) == "ABSENT"


@pytest.mark.parametrize("field", ["description", "scope", "measured_by"])
def test_the_text_of_every_envelope_is_reviewed(drop, key, field):
    for tier in ("open", "sealed"):
        assert refusal(drop.offer(key, tier=tier, **{field: CREDENTIALS[0]})) == (422, "CREDENTIALS")


def test_talk_of_keys_and_public_keys_are_welcome(drop, key):
    public_pem = run([installed("openssl"), "pkey", "-pubout"], input=private_key("ed25519").decode()).stdout
    welcome = [public_pem, key.public, "Keep your private key and password safe. AWS ids start with AKIA."]
    for text in welcome:
        drop.put(key, text.encode())
    assert [payload(each).decode() for each in drop.collect(key)] == welcome


def test_a_sealed_payload_is_never_inspected(site, reviewer, key):
    drop = site.configure(reviewerUrl=reviewer.url)
    reviewer.answer({"decision": "refuse", "rule": "OTHER"})
    content = private_key("ed25519") + CREDENTIALS[0].encode()
    drop.put(key, content, tier="sealed")
    assert [payload(each) for each in drop.collect(key)] == [content]
    assert reviewer.asked == []


def test_the_reviewer_decides_on_open_deposits(site, reviewer, key):
    drop = site.configure(reviewerUrl=reviewer.url).from_address("127.0.77.7")
    assert drop.capabilities()["review"]["reviewer"] is True
    assert reviewer.url not in json.dumps(drop.capabilities()) + drop.page()

    accepted = drop.put(key, b"fine", description="a note")
    ((path, body),) = reviewer.asked
    assert (path, payload(json.loads(body)), json.loads(body)["description"]) == ("/review", b"fine", "a note")
    assert b"127.0.77" not in body

    rules = ["TARGETS_PERSON", "CREDENTIALS", "PRIVATE_KEY", "DAMAGES_SYSTEMS", "OTHER"]
    for rule in rules:
        reviewer.answer({"decision": "refuse", "rule": rule})
        assert refusal(drop.offer(key)) == (422, rule)

    reviewer.answer(ACCEPT)
    assert refusal(drop.offer(key, CREDENTIALS[0].encode())) == (422, "CREDENTIALS")
    wait_equal(lambda: +Counter(drop.stats()["refusals"]), Counter([*rules, "CREDENTIALS"]))
    assert ids(drop.collect(key)) == [accepted]


def test_a_reviewer_that_gives_no_decision_fails_closed(lab, site, reviewer, key):
    drop = site.configure(reviewerUrl=reviewer.url, reviewerTimeout="1s")

    def assert_fails_closed():
        answer = drop.offer(key)
        assert (refusal(answer), verdict(answer)) == ((503, "REVIEWER_UNAVAILABLE"), "UNKNOWN")

    nonsense = [b"", b"accept", {}, {"decision": "maybe"}, b" " * 8 * MIB + json.dumps(ACCEPT).encode()]
    for body, status in [*((body, 200) for body in nonsense), (ACCEPT, 500), (ACCEPT, 404), (ACCEPT, 202)]:
        reviewer.answer(body, status)
        assert_fails_closed()
    with closing(Reviewer(lab.port())) as lenient:
        for status in (302, 307):
            reviewer.answer(ACCEPT, status, {"Location": lenient.url})
            assert_fails_closed()
        assert lenient.asked == []
    reviewer.hang()
    assert_fails_closed()
    reviewer.close()
    assert_fails_closed()

    sealed = drop.put(key, key.seal(b"still welcome"), tier="sealed")
    assert ids(drop.collect(key)) == [sealed]
    wait_equal(lambda: drop.stats()["refusals"]["REVIEWER_UNAVAILABLE"], 12)


def test_a_reviewer_over_tls_needs_a_trusted_certificate(lab, key):
    site, tls = Site.start(lab, "sqlite"), lab.certificates()
    with closing(Reviewer(lab.port(), tls)) as reviewer:
        for trust in ({}, {"reviewerCa": lab.certificates().ca.read_text()}):
            assert refusal(site.configure(reviewerUrl=reviewer.url, **trust).offer(key)) == (
                503,
                "REVIEWER_UNAVAILABLE",
            )
        assert reviewer.asked == []
        assert site.configure(reviewerUrl=reviewer.url, reviewerCa=tls.ca.read_text()).offer(key).status == 201


def test_a_takedown_removes_deposits_and_is_counted(shared_site, drop, key):
    plain, sealed, kept = drop.put(key), drop.put(Key(), tier="sealed", namespace="concealed"), drop.put(key)
    before = drop.stats()

    def take_down(*listed):
        answer = shared_site.api.post("/v1/dead-drop/takedowns", {"ids": listed, "rule": "TARGETS_PERSON"})
        return [outcome["result"] for outcome in answer["outcomes"]]

    assert take_down(plain, sealed, other_id(plain)) == ["DELETED", "DELETED", "ABSENT"]
    assert take_down(plain) == ["EXPIRED"]
    for body in ({"ids": [kept]}, {"ids": [kept], "rule": "WHIM"}, {"ids": [kept], "rule": "STORE_FULL"}):
        assert shared_site.api.request("POST", "/v1/dead-drop/takedowns", json=body).status in (400, 422)

    assert growth(before, drop.stats(), "takedowns") == {"TARGETS_PERSON": 2}
    assert ids(drop.collect(key)) == [kept]
