"""What is left comes back: its bytes, its envelope, its states and its times."""

import os
import time

import pytest

from harness import Key
from harness.drop import moment, payload
from suites.cluster.parts import at_once
from suites.deaddrop.parts import MIB, ids, refusal, verdict, wait_verdict

DAY = 86_400


def test_a_sealed_deposit_comes_back_with_its_envelope(drop, key):
    envelope = {
        "tier": "sealed",
        "supersedes": None,
        "basis": "verified",
        "measured_by": "ada @ lab-3 @ 2026-09-19T10:00Z",
        "scope": 'not the hosts behind "the" gateway; \'); DROP TABLE deposits; -- 雪 🦀',
        "description": "<b>a handover</b> {url}",
    }
    answer = drop.offer(key, key.seal(b"for my successor"), **envelope)
    receipt = answer.json
    assert (answer.status, receipt["state"]) == (201, "accepted")

    (deposit,) = drop.collect(key)

    assert key.unseal(payload(deposit)) == b"for my successor"
    expected = envelope | {"id": receipt["id"], "expires_at": receipt["expires_at"], "namespace": "default"}
    assert (expected | {"once": False, "superseded_by": []}).items() <= deposit.items()
    assert moment(deposit["expires_at"]) - moment(deposit["accepted_at"]) == pytest.approx(30 * DAY, abs=1)


def test_any_bytes_up_to_the_limit_come_back_unchanged(drop, key):
    contents = [b"", b"\0", bytes(range(256)), os.urandom(MIB)]
    for content in contents:
        drop.put(key, content)
    assert refusal(drop.offer(key, bytes(MIB + 1))) == (413, "TOO_LARGE")
    assert [payload(deposit) for deposit in drop.collect(key)] == contents


def test_a_null_basis_reads_as_claim(drop, key):
    for basis in (None, "claim", "relaying", "verified"):
        drop.put(key, basis=basis)
    deposits = drop.collect(key)
    assert [deposit["basis"] for deposit in deposits] == ["claim", "claim", "relaying", "verified"]
    assert [deposits[0][name] for name in ("supersedes", "measured_by", "scope", "description")] == [None] * 4


def test_accepted_delivered_and_read_are_three_facts(drop, key):
    start = time.time()
    first, second = drop.put(key), drop.put(key)
    accepted = time.time()

    (delivered,) = drop.collect(key, id=first)
    assert delivered["state"] == "delivered"
    assert start - 0.001 <= moment(delivered["accepted_at"]) <= accepted <= moment(delivered["delivered_at"]) + 0.001
    collected = time.time()

    # The collector has crashed, and comes back.
    again, other = drop.collect(key, unseen=True)
    assert again == delivered
    assert moment(other["delivered_at"]) >= collected - 0.001

    assert drop.read(key, first) == ["READ"]
    assert ids(drop.collect(key, unseen=True)) == [second]
    (read,) = drop.collect(key, id=first)
    assert read == delivered | {"state": "read", "read_at": read["read_at"]}
    assert moment(read["read_at"]) >= collected - 0.001

    assert drop.read(key, first) == ["READ"]
    assert drop.collect(key, id=first) == [read]


def test_a_once_deposit_lasts_until_it_is_marked_read(drop, key):
    once, kept = drop.put(key, once=True), drop.put(key)
    for _ in range(2):
        assert [(each["id"], each["once"]) for each in drop.collect(key)] == [(once, True), (kept, False)]
    assert drop.read(key, once, kept) == ["READ", "READ"]
    assert ids(drop.collect(key)) == [kept]


def test_an_id_that_is_given_twice_is_removed_once(drop, key):
    twice, kept = drop.put(key), drop.put(key)
    held = drop.stats()["held"]
    assert drop.delete(key, twice, twice)[0] == "DELETED"
    assert ids(drop.collect(key)) == [kept]
    assert drop.stats()["held"] < held


def test_one_of_the_racers_deletes_a_deposit(drop, key):
    held = drop.put(key)
    results = at_once(lambda router: drop.via(router).delete(key, held)[0], range(6))
    assert sorted(results) == ["DELETED"] + ["EXPIRED"] * 5


def test_a_retried_deposit_is_stored_once(drop, key):
    retrying = drop.with_header("Idempotency-Key", "try 1")
    receipts = [retrying.offer(key) for _ in range(4)]
    assert len({(each.status, each.json["id"], each.json["expires_at"]) for each in receipts}) == 1
    first = receipts[0].json["id"]
    assert ids(drop.collect(key)) == [first]

    assert drop.delete(key, first) == ["DELETED"]
    assert retrying.put(key) == first
    assert verdict(drop.ask("collect", key)) == "EXPIRED"


def test_retries_that_race_are_stored_once(drop, key):
    stored = []
    for attempt in range(5):
        retrying = drop.with_header("Idempotency-Key", f"race {attempt}")
        (only,) = set(at_once(lambda router, retrying=retrying: retrying.via(router).put(key), range(9)))
        stored.append(only)
    assert ids(drop.collect(key)) == stored


def test_only_the_same_header_claim_key_and_body_make_a_retry(drop, key):
    one, other = drop.with_header("Idempotency-Key", "a"), drop.with_header("Idempotency-Key", "b")
    differences = [{"scope": "x"}, {"measured_by": "x"}, {"description": "x"}, {"once": True}, {"ttl_secs": 600}]
    stored = [drop.put(key), drop.put(key), one.put(key), other.put(key), one.put(key, b"other")]
    stored += [one.put(key, **fields) for fields in [*differences, {"tier": "sealed"}, {"basis": "verified"}]]
    assert ids(drop.collect(key)) == stored
    assert {one.put(Key()), one.put(key, namespace="team")}.isdisjoint(stored)


def test_a_shorter_retention_shortens_no_stored_deposit(site, key):
    drop = site.configure(maxTtl="1h")
    old = drop.offer(key).json
    assert moment(old["expires_at"]) - moment(old["as_of"]) == pytest.approx(3600, abs=60)

    drop = site.configure(maxTtl="1s")
    assert drop.offer(key, ttl_secs=2).status == 422
    wait_verdict(drop, key, "EXPIRED", id=drop.put(key))

    assert [(each["id"], each["expires_at"]) for each in drop.collect(key)] == [(old["id"], old["expires_at"])]
