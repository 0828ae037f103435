"""Bad input gets a problem that names its cause, says nothing about any deposit, and stores nothing."""

import json
import socket

from harness import Key
from harness.drop import ENVELOPE, deposit_body
from suites.deaddrop.parts import MIB, ids, verdict

OPERATIONS = ("deposits", "collect", "read", "delete")
BAD_KEYS = ["", "ab", "a" * 63, "a" * 66, "g" * 64, "é" * 32, "0x" + "a" * 62, "+a" * 32, 7, None, ["a" * 64]]
BAD_TEXTS = [7, True, ["x"], {"x": 1}, "x" * 2049, "é" * 1025]


def unnamed(answers):
    """Those of the (field, value, answer) that are not a 422 which names the field."""
    return [
        (field, repr(value)[:40], answer.status, answer.text[:300])
        for field, value, answer in answers
        if (answer.status, answer.json.get("result")) != (422, None) or field not in answer.json["detail"]
    ]


def without(body, field):
    return {name: value for name, value in body.items() if name != field}


def test_a_missing_field_is_named(drop, key):
    fields = ("claim_key", "tier", "payload", *ENVELOPE)
    answers = [(field, None, drop.post("deposits", without(deposit_body(key), field))) for field in fields]
    held = drop.put(Key())
    for action, extra in (("collect", {}), ("read", {"ids": [held]}), ("delete", {"ids": [held]})):
        request = drop.proof(key, action) | extra
        answers += [(field, None, drop.post(action, without(request, field))) for field in request]
    assert unnamed(answers) == []
    assert verdict(drop.ask("collect", key)) == "ABSENT"


def test_a_bad_field_of_a_deposit_is_named(drop, key):
    bad = {
        "claim_key": BAD_KEYS,
        "tier": ["", "secret", "OPEN", None, 1],
        "payload": ["not base64!", "a", "aGk=aGk=", "é", None, 5, [104]],
        "supersedes": ["", "nonsense", "\0", *BAD_TEXTS],
        "basis": ["absent", "", "Verified", 0, False],
        "measured_by": BAD_TEXTS,
        "scope": BAD_TEXTS,
        "description": BAD_TEXTS,
        "namespace": ["", "nowhere", "DEFAULT", "\0", *BAD_TEXTS],
        "ttl_secs": [0, -1, 1.5, "60", 30 * 86_400 + 1, 2**63, 2**64 - 1, 10**30],
        "once": ["yes", 1],
        "onse": [True],
    }
    assert unnamed((field, value, drop.offer(key, **{field: value})) for field in bad for value in bad[field]) == []
    assert verdict(drop.ask("collect", key)) == "ABSENT"


def test_a_bad_field_of_a_collect_is_named(drop, key):
    drop.put(key)
    bad = {
        "public_key": BAD_KEYS,
        "signature": ["", "ab", "a" * 127, "a" * 130, "g" * 128, None, 7],
        "nonce": [None, 7, []],
        "namespace": ["", "nowhere", 7],
        "id": [7, []],
        "unseen": ["yes", 1],
        "cursor": ["nonsense", "\0", "é", "9" * 400, []],
        "wait_secs": [-1, 121, 0.5, "1", 2**64],
        "unsen": [True],
    }
    answers = [(field, value, drop.ask("collect", key, **{field: value})) for field in bad for value in bad[field]]
    assert unnamed(answers) == []


def test_bad_ids_are_named_and_settle_nothing(drop, key):
    held = drop.put(key)
    for action in ("read", "delete"):
        bad = [None, held, [7], [held, None], [held] * 1001]
        assert unnamed(("ids", value, drop.ask(action, key, ids=value)) for value in bad) == []
    assert ids(drop.collect(key, unseen=True)) == [held]


def test_text_that_is_no_id_finds_nothing(drop, key):
    held = drop.put(key)
    for text in ("", "nonsense", "\0", "é" * len(held), held + "0", held[:-1], "' OR 1=1 --"):
        assert verdict(drop.ask("collect", key, id=text)) == "ABSENT"
        assert drop.delete(key, text) == ["ABSENT"]
    assert ids(drop.collect(key)) == [held]


def test_a_bad_challenge_is_named(drop, key):
    queries = [("claim_key", query) for query in ("", "claim_key=", "claim_key=zz", "claim_key=%ff%00")]
    queries += [("action", f"claim_key={key.claim}&action={action}") for action in ("", "steal", "read%20x")]
    assert unnamed((field, query, drop.request("GET", f"/v1/drop/challenge?{query}")) for field, query in queries) == []


def test_control_characters_in_the_envelope_come_back_or_are_refused(drop, key):
    for text in ("a\0b", "a\nb", "\x1b[2J", "\u202e", ""):
        answer = drop.offer(key, scope=text, description=text, measured_by=text)
        if answer.status != 422:
            (deposit,) = drop.collect(key, id=answer.ok()["id"])
            assert deposit["scope"] == deposit["description"] == deposit["measured_by"] == text


def test_a_body_that_is_not_a_json_object_is_refused(drop, key):
    not_json = [b"{", b"\xff\xfe", b"claim_key=1", b'{"a":1}x', b'{"scope":"\xff"}']
    wrong_shape = [b"", b"null", b"[]", b"7", b"[" * 5000, b'{"scope":"\\ud800"}']
    twice = json.dumps(deposit_body(key))[:-1].encode() + b',"tier":"sealed"}'
    for operation in OPERATIONS:
        path = f"/v1/drop/{operation}"
        assert {drop.request("POST", path, body=body).status for body in not_json} <= {400, 422}
        assert drop.request("POST", path, body=b"not JSON").status == 400
        assert {drop.request("POST", path, body=body).status for body in [*wrong_shape, twice]} <= {400, 422}
    assert verdict(drop.ask("collect", key)) == "ABSENT"


def test_a_huge_body_is_refused_before_it_is_sent(drop):
    for operation in OPERATIONS:
        with drop.listeners[0].connect() as stream:
            stream.sendall(
                f"POST /v1/drop/{operation} HTTP/1.1\r\nHost: x\r\nContent-Length: {64 * MIB}\r\n\r\n".encode()
            )
            assert stream.recv(1024).startswith(b"HTTP/1.1 413 ")


def test_a_deposit_that_is_cut_short_is_not_stored(drop, key):
    body = json.dumps(deposit_body(key))
    with drop.listeners[0].connect() as stream:
        head = f"POST /v1/drop/deposits HTTP/1.1\r\nHost: x\r\nContent-Length: {len(body) + 1}\r\n\r\n"
        stream.sendall((head + body).encode())
        stream.shutdown(socket.SHUT_WR)
        assert b" 201 " not in stream.recv(1024)
    assert verdict(drop.ask("collect", key)) == "ABSENT"


def test_a_bad_idempotency_key_is_named(drop, key):
    answers = [
        ("Idempotency-Key", text, drop.with_header("Idempotency-Key", text).offer(key)) for text in ("", "k" * 256)
    ]
    assert unnamed(answers) == []


def test_the_largest_of_everything_is_taken(drop, key):
    texts = dict.fromkeys(("scope", "measured_by", "description"), "é" * 1024)
    held = drop.with_header("Idempotency-Key", "k" * 255).put(key, bytes(MIB), ttl_secs=30 * 86_400, **texts)
    assert texts.items() <= drop.collect(key)[0].items()
    assert drop.read(key, *[held] * 1000) == ["READ"] * 1000


def test_a_wrong_path_or_method_is_no_answer_about_deposits(drop):
    assert verdict(drop.request("GET", "/v1/drop/nothing")) == 404
    assert verdict(drop.request("GET", "/v1/drop/deposits")) == 405
    assert verdict(drop.request("DELETE", "/v1/drop/stats")) == 405
