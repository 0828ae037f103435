"""Content and native identifiers appear nowhere but at the destination."""

import base64
import hashlib
import json

import pytest

from harness import EXTENSIONS, wait_equal
from suites.support import config, mqtt, offer, plain, tagged, wait_drained

# Every private string has this in it.
SECRET = "xyzzy-private"


def spellings(text):
    data = text.encode()
    shifted = [base64.b64encode(b"." * offset + data)[4:-4] for offset in range(3)]
    return [data, data.hex().encode(), *shifted]


def stored_bytes(node):
    if node.database:
        return node.database.dump().encode()
    return b"".join(path.read_bytes() for path in node.data_dir.glob("switchyard.db*"))


@pytest.mark.parametrize("level", ["info", "trace"])
def test_nothing_private_is_in_logs_metrics_admin_answers_or_the_store(lab, broker, store, level):
    routes = [tagged("visible-route", "a:in/# mqtt:in/# api:in", "b:out", native_metadata=["note"])]
    settings = config(*routes, plugins={"mqtt": mqtt(broker, "in/#")}, retry={"delays": ["10ms"], "max_attempts": 2})
    node = lab.node(settings, store=store, env={"RUST_LOG": level})
    a, b = node.plugin("a", EXTENSIONS), node.plugin("b", EXTENSIONS)
    private = {
        "sender": f"{SECRET} sender",
        "id": f"{SECRET} id",
        "native": {"note": f"{SECRET} metadata"},
        "attachments": [{"filename": f"{SECRET}.png", "mime": "image/png", "data": SECRET.encode()}],
        "cursor": {"key": f"{SECRET} key", "value": f"{SECRET} cursor"},
    }
    broker.wait_subscribed("in/#")

    message = a.submit(f"in/{SECRET}", f"{SECRET} body", **private)["message_id"]
    b.settle(b.next(), native_id=f"{SECRET} native id")
    broker.publish(f"in/{SECRET}", f"{SECRET} payload")
    b.settle(b.next(), "rejected", reason=SECRET, detail=f"{SECRET} detail")
    node.api.send("api:in", f"{SECRET} body", sender=SECRET, id=SECRET)
    for _ in range(2):
        b.settle(b.next(), "retry", detail=f"{SECRET} detail")
    assert a.submit(f"in/{SECRET}", f"{SECRET} body", **private)["outcome"] == "duplicate"
    assert a.submit(f"unrouted/{SECRET}", f"{SECRET} body", **private)["outcome"] == "refused"
    assert offer(node, "api:in", SECRET, priority=SECRET).status in (400, 422)
    a.inbound("in", SECRET, created_at=SECRET)
    a.wait_closed()
    assert wait_drained(node) == {"delivered": 1, "dead_letter": 2}
    wait_equal(lambda: node.metric("route_messages_total", route="visible-route"), 1)

    answers = [node.api.get(f"/v1/{path}") for path in ("status", "plugins", "queue?limit=9", f"messages/{message}")]
    places = {
        "log": (node.log + node.stdout).encode(),
        "metrics": node.api.metrics().text.encode(),
        "admin API": json.dumps(answers).encode(),
        "store": stored_bytes(node),
    }
    assert all(SECRET in body for body in b.bodies)
    assert b"visible-route" in places["store"]
    unkeyed = hashlib.sha256(f"{SECRET} id".encode()).digest()[:16]
    for place, content in places.items():
        for spelling in [*spellings(SECRET), unkeyed, unkeyed.hex().encode()]:
            at = content.find(spelling)
            assert at < 0, f"the {place} holds {content[max(at - 300, 0) : at + 100]!r}"


def test_a_trail_does_not_link_a_source_across_routes_or_messages(lab):
    routes = plain("open", "a:alice", "b:open"), plain("tips", "a:alice", "b:tips", identity_mode="anonymous")
    node = lab.node(config(*routes))
    a, b = node.plugin("a", EXTENSIONS), node.plugin("b", EXTENSIONS, settle=True)

    a.burst("alice", ["one", "two"])

    marks = [mark for _ in range(4) for mark in b.next()["trail"].split(".")[1:]]
    assert len(set(marks)) == len(marks) == 8


@pytest.mark.parametrize("modes", [("anonymous", "pseudonymous"), ("pseudonymous", "anonymous")])
def test_a_queued_message_is_anonymous_if_its_route_was_or_is(lab, modes):
    before, after = (config(tagged("r", "api:in", "b:out", identity_mode=mode)) for mode in modes)
    node = lab.node(before)
    node.api.send("api:in", "a tip")

    node.write_config(after)
    node.api.post("/v1/reload")

    assert node.plugin("b").next()["body"] == "[Api User]\na tip"
