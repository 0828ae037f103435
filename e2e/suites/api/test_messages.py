"""POST /v1/messages, and the trace of what it took."""

import base64
import json
import uuid
from concurrent.futures import ThreadPoolExecutor

from suites.api.common import assert_problem, bodies
from suites.support import config, numbered, offer, plain, send_all


def keyed(node, key, body):
    return node.api.request("POST", "/v1/messages", json=body, headers={"Idempotency-Key": key})


def message(body, source="api:in", **fields):
    return {"source": source, "body": body, **fields}


def outcomes(answer):
    return [receipt.get("reason", receipt["outcome"]) for receipt in answer.ok()["results"]]


def test_a_message_arrives_with_its_fields_and_can_be_traced(node):
    parent = node.api.send("api:in", "question")["id"]
    node.api.receive("out", 1)
    text = 'né\n"東京" \0 👩‍🚒'
    file = {"filename": "a.bin", "mime": "application/octet-stream", "data": base64.b64encode(bytes(256)).decode()}
    fields = {"kind": "weather", "priority": "high", "reply_to": parent, "created_at": "2026-01-02T03:04:05Z"}

    answer = offer(node, "api:in", text, attachments=[file], **fields)

    assert (answer.status, answer.json["outcome"]) == (202, "accepted")
    assert node.api.get(answer.headers["location"])["deliveries"][0]["delivery_state"] == "accepted"
    (delivery,) = node.api.receive("out", 1)
    expected = {"message_id": answer.json["id"], "attachments": [file], "route": "loop", **fields}
    assert {key: delivery[key] for key in expected} == expected
    assert delivery["body"] == text.replace("\0", "")
    trace = node.api.trace(answer.json["id"])
    assert (trace["source"], trace["kind"], trace["body_bytes"]) == ("api:in", "weather", len(text.encode()))
    assert [(each["state"], each["delivery_state"], each["priority"]) for each in trace["deliveries"]] == [
        ("delivered", "destination_acknowledged", 1)
    ]
    assert_problem(node.api.request("GET", f"/v1/messages/{uuid.uuid4()}"), 404, "NOT_FOUND")
    assert_problem(node.api.request("GET", "/v1/messages/7"), 400, "BAD_REQUEST", "UUID")


def test_a_refused_message_has_the_status_of_its_reason(lone):
    assert_problem(offer(lone, "api:nowhere", "x"), 422, "NO_ROUTE")
    assert_problem(offer(lone, "api:in", "x" * (2**20 + 1)), 413, "PAYLOAD_TOO_LARGE", "1048576")
    assert_problem(offer(lone, "mqtt:in", "x"), 400, "MALFORMED", "api:")
    assert_problem(offer(lone, "api:in", "x", ttl_secs=0), 400, "MALFORMED", "ttl_secs")
    file = {"filename": "a", "mime": "text/plain", "data": "not base64!"}
    assert_problem(offer(lone, "api:in", "x", attachments=[file]), 400, "MALFORMED", "attachments[0].data")
    assert lone.api.queue() == {}


def test_the_largest_message_fits_in_a_request_and_in_a_pull(lone):
    files = [{"filename": name, "mime": "a/b", "data": base64.b64encode(bytes(7 << 20)).decode()} for name in "ab"]

    # JSON spends six bytes on each control character, which is the most in a request. A pull has none.
    for text, delivered in [("\x01" * (2**20 - 1) + ".", 1), ('"' * 2**20, 2**20)]:
        lone.api.send("api:in", text, attachments=files)

        (delivery,) = lone.api.receive("out", 1)
        assert delivery["attachments"] == files and len(delivery["body"]) == delivered


def test_a_batch_has_a_receipt_for_each_message_in_order(node):
    batch = [message("a", id="1"), message("lost", "api:nowhere"), message("again", id="1"), message("b")]

    answer = node.api.request("POST", "/v1/messages", json=batch)

    assert (answer.status, outcomes(answer)) == (200, ["accepted", "NO_ROUTE", "duplicate", "accepted"])
    assert answer.json["results"][0]["id"] == answer.json["results"][2]["id"]
    assert bodies(node.api.pull("out")) == ["a", "b"]


def test_a_batch_holds_1_to_1000_messages_and_a_bad_field_stops_all_of_it(node):
    def post(batch):
        return node.api.request("POST", "/v1/messages", json=batch)

    assert_problem(post([]), 400, "BAD_REQUEST", "from 1 to 1000")
    assert_problem(post([message("x")] * 1001), 400, "BAD_REQUEST", "1001")
    assert_problem(post([message("x"), message("y", priority="urgent")]), 400, "BAD_REQUEST", "[1].priority")
    assert node.api.queue() == {}

    assert outcomes(post([message(body) for body in numbered(1000)])) == ["accepted"] * 1000
    assert bodies(node.api.receive("out", 1000)) == numbered(1000)


def test_an_idempotency_key_makes_a_repeat_harmless_even_after_a_crash(node):
    first = keyed(node, "k1", message("once")).ok()
    node.kill()
    node.start()

    assert keyed(node, "k1", message("once")).ok() == {"outcome": "duplicate", "id": first["id"]}
    assert_problem(keyed(node, "k1", message("other")), 422, "IDEMPOTENCY_CONFLICT")
    assert keyed(node, "k2", message("once")).ok()["outcome"] == "accepted"
    assert node.api.send("api:in", "once")["outcome"] == "accepted"
    assert bodies(node.api.pull("out")) == ["once"] * 3


def test_a_key_that_is_used_again_for_any_other_message_is_a_conflict(lone):
    file = {"filename": "a", "mime": "text/plain", "data": "AAAA"}
    original = message("x", attachments=[file])
    keyed(lone, "k", original).ok()

    for change in [
        {"sender": "someone"},
        {"kind": "other"},
        {"priority": "bulk"},
        {"ttl_secs": 5},
        {"native": {"rssi": -90}},
        {"reply_to": str(uuid.uuid4())},
        {"created_at": "2026-01-01T00:00:00Z"},
        {"attachments": [file | {"filename": "b"}]},
    ]:
        assert_problem(keyed(lone, "k", original | change), 422, "IDEMPOTENCY_CONFLICT")
    assert keyed(lone, "k", dict(reversed(original.items()))).ok()["outcome"] == "duplicate"


def test_a_key_covers_each_message_of_a_batch(node):
    batch = [message("ok"), message("ok"), message("third")]
    first = keyed(node, "k", batch)

    again = keyed(node, "k", batch)

    assert (outcomes(first), outcomes(again)) == (["accepted"] * 3, ["duplicate"] * 3)
    assert [each["id"] for each in again.json["results"]] == [each["id"] for each in first.json["results"]]
    assert bodies(node.api.pull("out")) == ["ok", "ok", "third"]


def test_racing_repeats_are_stored_once(node):
    with ThreadPoolExecutor(16) as pool:
        receipts = list(pool.map(lambda _: keyed(node, "k", message("once")).ok(), range(16)))

    assert sorted(receipt["outcome"] for receipt in receipts) == ["accepted"] + ["duplicate"] * 15
    assert len({receipt["id"] for receipt in receipts}) == 1
    assert node.api.queue() == {"pending": 1}


def test_a_key_has_a_bounded_length(lone):
    for key in ("", "k" * 256):
        assert_problem(keyed(lone, key, message("x")), 400, "BAD_REQUEST", "Idempotency-Key", "255")
    assert keyed(lone, "k" * 255, message("x")).status == 202


def test_a_body_may_come_as_curl_and_editors_make_it(lone):
    text = json.dumps([message("x")], indent=2).replace("\n", "\r\n")
    form = {"Content-Type": "application/x-www-form-urlencoded"}

    assert outcomes(lone.api.request("POST", "/v1/messages", body=f"\ufeff {text}\r\n", headers=form)) == ["accepted"]


def test_a_full_node_asks_for_a_retry_and_keeps_nothing_of_the_request(lab, store):
    node = lab.node(config(plain("loop", "api:in", "api:out"), limits={"global": {"queue_max": 20}}), store=store)
    send_all(node.api, "api:in", numbered(19))

    assert_problem(keyed(node, "k", message("late")), 503, "NODE_FULL")

    node.api.receive("out", 19)
    assert keyed(node, "k", message("late")).ok()["outcome"] == "accepted"
