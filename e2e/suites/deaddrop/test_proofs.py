"""Nonces work once, anywhere, for one store, key and action. Signatures are verified strictly."""

import hashlib
import re
import time

import pytest
from nacl import bindings

from harness import Key, wait_for
from harness.drop import moment
from suites.cluster.parts import at_once
from suites.deaddrop.parts import Site, forged, ids, in_parallel, other_id, verdict

#: The order of ed25519's base point.
ORDER = 2**252 + 27742317777372353535851937790883648493
IDENTITY = (1).to_bytes(32, "little")
FIELD = 2**255 - 19


def assert_bad_nonce(answer):
    __tracebackhide__ = True
    assert answer.status == 401 and "result" not in answer.json, answer.text


def test_a_nonce_from_one_router_is_redeemed_on_another_once(drop, key):
    held = drop.put(key)
    proof = drop.via(0).proof(key)

    assert ids(drop.via(1).post("collect", proof).ok()["deposits"]) == [held]

    for router in range(3):
        assert_bad_nonce(drop.via(router).post("collect", proof))
    assert_bad_nonce(drop.post("collect", proof | {name: proof[name].upper() for name in ("public_key", "signature")}))


@pytest.mark.parametrize("action", ["collect", "read", "delete"])
def test_one_of_the_racers_for_a_nonce_wins(drop, key, action):
    for _ in range(5):
        held = drop.put(key)
        request = drop.proof(key, action) | ({} if action == "collect" else {"ids": [held]})
        statuses = at_once(lambda router, request=request: drop.via(router).post(action, request).status, range(9))
        assert sorted(statuses) == [200] + [401] * 8


def test_a_proof_that_found_nothing_cannot_be_used_later(drop, key):
    proof = drop.proof(key)
    assert verdict(drop.post("collect", proof)) == "ABSENT"
    drop.put(key)
    assert_bad_nonce(drop.post("collect", proof))


def test_a_failed_proof_does_not_spend_the_nonce(drop, key):
    drop.put(key)
    failed = forged(drop, key)
    assert verdict(drop.post("collect", failed)) == "DENIED"
    assert drop.post("collect", key.prove(failed["nonce"])).status == 200


def test_a_nonce_is_for_one_action(drop, key):
    held = drop.put(key)
    fields = {"collect": {}, "read": {"ids": [held]}, "delete": {"ids": [held]}}
    for issued in fields:
        for tried in fields.keys() - {issued}:
            nonce = drop.nonce(key.claim, issued)
            assert_bad_nonce(drop.post(tried, key.prove(nonce) | fields[tried]))
            assert_bad_nonce(drop.post(tried, key.prove(nonce.replace(f"={issued}", f"={tried}")) | fields[tried]))
    assert ids(drop.collect(key, unseen=True)) == [held]


def test_a_nonce_that_is_altered_in_any_way_is_not_ours(drop, key):
    drop.put(key)
    nonce, other = drop.nonce(key.claim), Key()
    one_letter_off = [nonce[:at] + ("1" if nonce[at] == "0" else "0") + nonce[at + 1 :] for at in range(len(nonce))]
    head, ticket = nonce.split("ticket=")
    respelled = [
        nonce + " ",
        nonce + "\n",
        nonce + "=",
        " " + nonce,
        nonce[:-1],
        nonce.replace(" ", "  "),
        nonce.replace(key.claim, key.claim.upper()),
        f"{head}ticket={ticket.swapcase()}",
        drop.nonce(other.claim).replace(other.claim, key.claim),
        "",
        "é" * 100,
    ]
    for answer in in_parallel(lambda text: drop.post("collect", key.prove(text)), one_letter_off + respelled, 4):
        assert_bad_nonce(answer)
    assert drop.post("collect", key.prove(nonce)).status == 200


def test_the_signature_is_over_exactly_the_nonce(drop, key):
    drop.put(key)
    nonce = drop.nonce(key.claim)
    for signed in (nonce + "\n", nonce.upper(), drop.nonce(key.claim), hashlib.sha256(nonce.encode()).hexdigest()):
        assert verdict(drop.post("collect", key.prove(signed) | {"nonce": nonce})) == "DENIED"


def test_a_malleated_signature_fails(drop, key):
    drop.put(key)
    proof = drop.proof(key)
    signature = bytes.fromhex(proof["signature"])
    same_modulo_the_order = (int.from_bytes(signature[32:], "little") + ORDER).to_bytes(32, "little")
    assert (
        verdict(drop.post("collect", proof | {"signature": (signature[:32] + same_modulo_the_order).hex()})) == "DENIED"
    )


def test_a_signature_whose_point_has_small_order_fails(drop, key):
    drop.put(key)
    proof = drop.proof(key)
    secret = int.from_bytes(bytes(key.signing.to_curve25519_private_key()), "little")
    digest = hashlib.sha512(IDENTITY + bytes.fromhex(key.public) + proof["nonce"].encode()).digest()
    scalar = int.from_bytes(digest, "little") * secret % ORDER
    assert (
        verdict(drop.post("collect", proof | {"signature": (IDENTITY + scalar.to_bytes(32, "little")).hex()}))
        == "DENIED"
    )


def test_a_weak_key_proves_nothing(drop):
    """With a key of small order, a lax verifier takes this one signature for every message, or for one in a few."""
    one = (1).to_bytes(32, "little")
    signature = bindings.crypto_scalarmult_ed25519_base_noclamp(one) + one
    for y in (1, FIELD + 1, FIELD - 1, 0, 2):
        public = y.to_bytes(32, "little")
        claim = hashlib.sha256(public).hexdigest()
        drop.put(Key(), claim_key=claim)
        for _ in range(8):
            proof = {"public_key": public.hex(), "nonce": drop.nonce(claim), "signature": signature.hex()}
            assert verdict(drop.post("collect", proof)) == "DENIED"


def test_hex_is_taken_in_either_case(drop, key):
    held = drop.put(key, claim_key=key.claim.upper())
    proof = key.prove(drop.nonce(key.claim.upper()))
    shouted = proof | {name: proof[name].upper() for name in ("public_key", "signature")}
    assert ids(drop.post("collect", shouted).ok()["deposits"]) == [held]


def test_a_challenge_reveals_nothing(drop, key):
    drop.put(key)
    answers = [drop.request("GET", f"/v1/drop/challenge?claim_key={each.claim}") for each in (key, key, Key())]
    assert len({(each.status, len(each.body), *each.headers, *each.json) for each in answers}) == 1
    assert len({answer.json["nonce"] for answer in answers}) == 3
    store = re.search(r"calls itself (\S+)\.", drop.page())[1]
    assert answers[0].json["nonce"].startswith(f"swarm-store/1 store={store} claim_key={key.claim} action=collect ")


def test_a_challenge_stores_nothing(site):
    drop = site.configure()
    node = site.nodes[0]
    catalog = "pg_tables WHERE schemaname = 'public'" if site.cluster else "sqlite_master WHERE type = 'table'"
    tables = [name for (name,) in node.sql(f"SELECT {'tablename' if site.cluster else 'name'} FROM {catalog}")]
    count_rows = "SELECT " + ", ".join(f"(SELECT count(*) FROM {table})" for table in tables)
    before = node.sql(count_rows)

    for _ in range(50):
        drop.nonce(Key().claim)

    assert node.sql(count_rows) == before


def test_a_nonce_goes_stale_by_the_clock_of_the_store(site, key):
    drop = site.configure(nonceTtl="1s")
    held = drop.put(key)
    challenge = drop.request("GET", f"/v1/drop/challenge?claim_key={key.claim}").ok()
    assert moment(challenge["expires_at"]) - moment(challenge["as_of"]) == pytest.approx(1, abs=1)
    wait_for(lambda: time.time() > moment(challenge["expires_at"]) + 0.01, what="the nonce to expire")

    assert_bad_nonce(drop.post("collect", key.prove(challenge["nonce"])))

    # A longer life for new nonces gives none to an old one.
    drop = site.configure(nonceTtl="1h")
    assert_bad_nonce(drop.post("collect", key.prove(challenge["nonce"])))
    assert ids(drop.collect(key)) == [held]


def test_a_crash_loses_no_deposit_and_revives_no_nonce(site, key):
    drop = site.configure()
    unread, read, gone = drop.put(key), drop.put(key), drop.put(key)
    drop.read(key, read)
    drop.delete(key, gone)
    spent, unspent = drop.proof(key), drop.proof(key)
    before = drop.post("collect", spent).ok()["deposits"]

    site.restart()

    assert_bad_nonce(drop.post("collect", spent))
    assert drop.post("collect", unspent).ok()["deposits"] == before
    assert ids(before) == [unread, read]
    assert drop.read(key, gone, other_id(gone)) == ["EXPIRED", "ABSENT"]


def test_the_nonce_of_another_store_is_not_ours_even_under_our_name(lab, key):
    ours, theirs = (Site.start(lab, "sqlite").configure(url="https://drop.test:8443") for _ in range(2))
    ours.put(key)
    proof = theirs.proof(key)
    assert " store=drop.test:8443 " in proof["nonce"]
    assert_bad_nonce(ours.post("collect", proof))
    assert verdict(ours.ask("collect", key, id=theirs.put(key))) == "ABSENT"
