"""Plugins that crash, stall or talk nonsense."""

import re

import pytest

from harness import EXTENSIONS, VOUCHED, adapter, encode, policy, route, wait_equal
from suites.sidecar.pod import Pod, radio, wait_written
from suites.support import DELIVERED, apply, dead, numbered, plain, send_all, wait_drained, wait_fate, wait_health

QUICK = {"delays": ["100ms"], "max_attempts": 3}


def test_it_speaks_plain_v1_whatever_the_plugin_offers(lab):
    node = lab.node(radio())
    plugin = Pod(lab, node).plugin(extensions=EXTENSIONS, capabilities={"attachments": True})
    file = {"filename": "f", "mime": "a/b", "data": b"\0\xff"}
    plugin.inbound("in", "with a file", attachments=[file])
    node.api.send("api:in", "plain")

    assert plugin.frames("hello_ack") == [{"t": "hello_ack", "protocol_version": 1, "error": None}]
    assert plugin.next().keys() == {"t", "corr", "endpoint", "kind", "body", "attachments"}
    assert node.plugin("ear", capabilities={"attachments": True}).next()["attachments"] == [file]
    assert sorted(node.api.plugin("radio")["extensions"]) == sorted(EXTENSIONS)


def test_what_plain_v1_cannot_carry_is_not_claimed_and_comes_as_text(lab):
    node = lab.node(radio(plain("back", "ear:out", "radio:in")))
    apply([node], policy("places", location="exact"))
    claims = {"replies": True, "reactions": True, "location": True}
    plugin = Pod(lab, node).plugin(settle=True, extensions=EXTENSIONS, capabilities=claims | {"groups": True})
    ear = node.plugin("ear", EXTENSIONS, settle=True)
    plugin.inbound("in", "anyone?", id="r-1")
    question = ear.next()["message_id"]

    ear.submit("out", "here", reply_to=question)
    ear.submit("out", "👍", kind="reaction", reply_to=question)
    ear.submit("out", "", kind="location", location={"latitude": 12.5, "longitude": 34.25})

    assert plugin.wait_bodies(3) == ["↳ reply:\nhere", "↳ reaction:\n👍", "geo:12.5,34.25"]
    shown = node.api.plugin("radio")["capabilities"]
    assert shown["groups"] and not any(shown[claim] for claim in claims)


def test_it_vouches_for_nothing(lab):
    node = lab.node(radio())
    apply([node], policy("signed", requireSignature=True))

    Pod(lab, node).plugin(extensions=EXTENSIONS).inbound("in", "trust me", security=VOUCHED)

    wait_equal(lambda: [letter["reason"] for letter in node.api.deliveries(state="dead_letter")], ["POLICY_DENIED"])


def test_a_v1_plugins_user_gets_a_code_by_direct_message_and_is_linked_if_the_operator_vouches(lab):
    node = lab.node()
    chat = route("chat", ["radio:chat", "phone:chat"], ["api:out"], identityMode="linked", commands=["link"])
    apply([node], adapter("radio", vouches={"authenticated": True}), adapter("phone"), chat)
    plugin = Pod(lab, node).plugin(settle=True, capabilities={"direct_messages": True})
    phone = node.plugin("phone", EXTENSIONS, settle=True)
    wait_health(node, "radio")

    phone.submit("chat", "/link radio n7 Jascha", security=VOUCHED)
    direct = plugin.next("send_direct")
    plugin.inbound("chat", re.search(r"/link \d+", direct["body"])[0], sender="n7")

    assert (list(direct), direct["native_ref"]) == (["t", "corr", "native_ref", "body"], "n7")
    wait_equal(lambda: [link["display_name"] for link in node.api.get("/v1/identities")["links"]], ["Jascha"])
    wait_drained(node)


def test_a_split_text_comes_as_plain_sends_and_only_the_part_that_failed_comes_again(lab):
    node = lab.node(radio(retry=QUICK))
    apply([node], policy("split", maxParts=3))
    plugin = Pod(lab, node).plugin(capabilities={"max_payload": 50})
    message = node.api.send("api:in", "word " * 22)["id"]

    parts = [plugin.next() for _ in range(3)]
    for part, outcome in zip(parts, ["sent", "retry", "sent"], strict=True):
        plugin.settle(part, outcome)
    plugin.settle(plugin.next())

    wait_fate(node, message, DELIVERED)
    assert plugin.sends == [*parts, parts[1]]
    assert [part["corr"] >> 48 for part in parts] == [1, 2, 3]
    assert sum(part["body"].count("word") for part in parts) == 22
    assert all("part" not in part and len(part["body"].encode()) <= 50 for part in parts)


def test_a_plugin_that_crashes_is_down_and_then_gets_what_it_is_owed(lab):
    node = lab.node(radio())
    pod = Pod(lab, node)
    wait_health(node, "radio", "down")
    crashing = pod.plugin()
    send_all(node.api, "api:in", numbered(20))
    crashing.wait_bodies(8)

    crashing.close()
    wait_health(node, "radio", "down")

    assert pod.plugin(settle=True).wait_bodies(20) == numbered(20)
    assert wait_drained(node) == {"delivered": 20}


def test_a_send_that_always_crashes_the_plugin_runs_out_of_attempts(lab):
    node = lab.node(radio(retry=QUICK))
    pod = Pod(lab, node)
    poison = node.api.send("api:in", "poison")["id"]

    # The first crash is not held against it.
    for _ in range(1 + QUICK["max_attempts"]):
        plugin = pod.plugin()
        assert plugin.next()["body"] == "poison"
        plugin.close()

    wait_fate(node, poison, dead("RETRY_EXHAUSTED"))


def test_a_send_that_is_ignored_or_fails_is_retried(lab):
    node = lab.node(radio(spec={"send_timeout": "1s"}, retry=QUICK | {"max_attempts": 8}))
    plugin = Pod(lab, node).plugin()
    message = node.api.send("api:in", "persist")["id"]

    ignored, failed = plugin.next(), plugin.next()
    with plugin.paused():
        plugin.settle(failed, "retry")
        plugin.settle_all()

    wait_fate(node, message, DELIVERED)
    assert ignored == failed


def test_a_message_with_the_networks_time_is_a_duplicate_across_restarts_of_the_pod(lab):
    node = lab.node(radio())
    ear = node.plugin("ear", settle=True)
    for run in ("first", "second"):
        pod = Pod(lab, node)
        plugin = pod.plugin()
        plugin.inbound("in", "replayed", created_at="2027-01-15T08:00:00Z")
        plugin.inbound("in", run)
        wait_written(plugin)
        assert pod.sidecar.stop() == 0

    assert ear.wait_bodies(3) == ["replayed", "first", "second"]


def test_a_bad_hello_is_refused_with_its_cause_and_disturbs_no_other_plugin(lab):
    node = lab.node(radio())
    pod = Pod(lab, node)
    good = pod.plugin()
    hello = {"t": "hello", "plugin": "radio", "version": "1", "protocol_version": 1, "capabilities": {}}
    for first, cause in [
        (hello | {"plugin": "other"}, "plugin name does not match socket"),
        (hello | {"protocol_version": 2}, "unsupported protocol version"),
        ({"t": "pong"}, "the first frame must be hello"),
        (hello | {"version": "x" * 70_000}, "frame too large"),
        (b"\xff", "not a CBOR map"),
    ]:
        bad = pod.connect()
        bad.send(first)
        assert cause in bad.next("hello_ack")["error"]
        bad.wait_closed()

    node.api.send("api:in", "still here")
    assert good.next()["body"] == "still here"


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (encode(b"\xffsecret"), "not a CBOR map"),
        (encode({"t": "inbound", "endpoint": "in", "body": "secret"}), "malformed `inbound` frame"),
        (b"\xff\xff\xff\xff", "frame too large"),
    ],
    ids=["garbage", "missing key", "huge"],
)
def test_a_bad_frame_ends_the_connection_and_keeps_what_came_before(lab, data, cause):
    node = lab.node(radio())
    pod = Pod(lab, node)
    plugin = pod.plugin()
    plugin.send({"t": "from_the_future"})
    plugin.send({"t": "delivery_result", "corr": 999, "delivered": True})
    plugin.inbound("nowhere", "secret")
    plugin.inbound("in", "before")
    plugin.write(data)

    plugin.wait_closed()
    pod.plugin().inbound("in", "after")

    assert node.plugin("ear", settle=True).wait_bodies(2) == ["before", "after"]
    assert cause in pod.sidecar.log and "secret" not in pod.sidecar.log


def test_it_pings_when_asked(lab):
    node = lab.node(radio())
    assert Pod(lab, node, env={"SWITCHYARD_PING": "true"}).plugin().next("ping", timeout=60) == {"t": "ping"}
