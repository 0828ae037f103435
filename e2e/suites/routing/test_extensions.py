"""The handshake, and what each extension of the plugin protocol adds."""

import os
import signal

import pytest

from harness import EXTENSIONS, stays, wait_equal
from suites.support import DELIVERED, config, fate, grant_emergency, numbered, plain, send_all, wait_fate, wait_health

CHAT = plain("chat", "api:in a:room b:room", "a:room b:room")
OUT = plain("out", "api:in a:in", "b:out")


def test_a_v1_plugin_gets_only_v1_frames_and_keys(lab):
    node = lab.node(config(CHAT), env={"SWITCHYARD_LEASE": "1s"})
    a = node.plugin("a", settle=True)
    a.inbound("room", "up")
    node.api.send("api:in", "down")
    wait_equal(lambda: node.api.queue().get("delivered"), 1)
    a.handlers["shutdown"] = lambda _: a.close()

    assert node.stop() == 0

    assert a.frames("hello_ack") == [{"t": "hello_ack", "protocol_version": 1, "error": None}]
    assert list(a.sends[0]) == ["t", "corr", "endpoint", "kind", "body", "attachments"]
    assert [kind for kind in ("ping", "inbound_ack", "settled", "lease", "drain", "error") if a.frames(kind)] == []


def test_the_node_confirms_the_extensions_that_it_knows_and_that_have_what_they_need(lab):
    node = lab.node(config(CHAT))

    assert sorted(node.plugin("a", [*EXTENSIONS, "telepathy"]).extensions) == sorted(EXTENSIONS)
    assert node.plugin("b", ["results", "checkpoints"]).extensions == ["results"]


def test_unknown_frames_and_keys_and_a_second_hello_are_ignored(lab):
    node = lab.node(config(OUT))
    a = node.plugin("a", EXTENSIONS)

    a.send({"t": "from_the_future", "what": [1, {"x": b"y"}]})
    a.hello()

    assert a.submit("in", "hello", colour="blue")["outcome"] == "accepted"
    assert len(a.frames("hello_ack")) == 1


def test_an_acknowledged_message_survives_an_immediate_crash(lab, store):
    node = lab.node(config(OUT), store=store, env={"SWITCHYARD_LEASE": "5s"})
    a = node.plugin("a", EXTENSIONS)
    bodies = numbered(1000)
    numbers = a.burst("in", bodies)
    a.wait_ack(numbers[0])

    node.kill()
    a.wait_closed()
    node.start()

    stored = node.plugin("b", settle=True).wait_bodies(len(a.acks))
    assert stored[: len(a.acks)] == bodies[: len(a.acks)]


def test_a_plugin_within_its_credit_is_read_while_a_full_node_holds_it_back(lab):
    node = lab.node(config(OUT, plain("down", "api:down", "a:out"), limits={"global": {"queue_max": 100}}))
    grant_emergency(node)
    a = node.plugin("a", EXTENSIONS)
    credit = a.frames("hello_ack")[0]["credit"]
    owed = node.api.send("api:down", "hello")["id"]
    send_all(node.api, "api:in", numbered(97), priority="emergency")
    wait_equal(lambda: node.api.get("/v1/status")["admitting"], "emergencies")

    held = a.burst("in", numbered(credit["messages"]))
    a.settle(a.next())
    mayday = a.submit("in", "mayday", priority="emergency")

    wait_fate(node, owed, DELIVERED)
    assert mayday["outcome"] == "accepted"
    assert not a.acks.keys() & held


def test_a_plugin_beyond_its_credit_is_slowed_down_and_loses_nothing(lab):
    node = lab.node(config(OUT))
    a, b = node.plugin("a", EXTENSIONS), node.plugin("b", EXTENSIONS, settle=True, window=256)
    bodies = numbered(3 * a.frames("hello_ack")[0]["credit"]["messages"])

    numbers = [a.inbound("in", body) for body in bodies]

    assert b.wait_bodies(len(bodies), timeout=180) == bodies
    assert {a.wait_ack(seq)["outcome"] for seq in numbers} == {"accepted"}


@pytest.mark.parametrize(
    ("extensions", "asked", "configured", "window"),
    [((), None, None, 8), (EXTENSIONS, 3, None, 3), (EXTENSIONS, 20, 5, 5), ((), None, 2, 2)],
)
def test_no_more_than_the_window_is_unanswered(lab, extensions, asked, configured, window):
    node = lab.node(config(OUT, plugins={"b": {"window": configured} if configured else {}}))
    b = node.plugin("b", extensions, window=asked)
    send_all(node.api, "api:in", numbered(30))

    b.wait_bodies(window)
    stays(lambda: len(b.sends), window, seconds=0.5)
    b.settle(b.next())

    assert b.wait_bodies(window + 1) == numbered(window + 1)


def test_nothing_is_sent_while_the_backend_is_down(lab):
    node = lab.node(config(OUT))
    b = node.plugin("b", EXTENSIONS, settle=True)
    b.send({"t": "health", "state": "down", "detail": "no radio on the serial port"})
    wait_health(node, "b", "down")
    assert node.api.plugin("b")["detail"] == "no radio on the serial port"

    node.api.send("api:in", "a" * 100)
    stays(lambda: b.sends, [], seconds=1.5)
    b.send({"t": "health", "state": "degraded", "capabilities": {"max_payload": 40}})

    assert b.next()["body"] == "a" * 37 + "…"
    wait_health(node, "b", "degraded")


def test_gauges_are_cleaned_bounded_and_replaced(lab):
    node = lab.node(config(OUT))
    a = node.plugin("a")

    def gauges():
        return {name: gauge["value"] for name, gauge in node.api.plugin("a")["gauges"].items()}

    a.send({"t": "gauges", "gauges": {"RSSI": -90, 'snr"\n': 7.5, "broken": float("nan")}})
    wait_equal(gauges, {"rssi": -90, "snr__": 7.5})
    assert node.metric("plugin_gauge", plugin="a", name="rssi") == -90

    a.send({"t": "gauges", "gauges": {f"g{number:03}": 1.0 for number in range(100)}})
    wait_equal(gauges, {f"g{number:03}": 1.0 for number in range(32)})


def test_replies_are_matched_by_canonical_and_by_native_id(lab, store):
    node = lab.node(config(CHAT), store=store)
    a, b = node.plugin("a", EXTENSIONS, settle=True), node.plugin("b", EXTENSIONS)
    question = a.submit("room", "anyone?", id="a-1", sender="alice")["message_id"]
    b.settle(b.next(), native_id="b-7")
    b.next("settled")

    b.submit("room", "by canonical id", reply_to=question)
    b.submit("room", "by the id that our copy got", reply_to_native="b-7")
    b.submit("room", "to something else", reply_to_native="a-1")
    a.submit("room", "by the id that it came with", reply_to_native="a-1", reply_to_sender="alice")

    assert [a.next().get("reply_to") for _ in range(3)] == [question, question, None]
    assert b.next()["reply_to"] == question


def test_only_the_native_metadata_that_the_route_lists_crosses(lab, store):
    routes = plain("open", "a:in", "b:open", native_metadata=["rssi", "path", "gone"]), plain("shut", "a:in", "b:shut")
    node = lab.node(config(*routes), store=store)
    native = {"rssi": -90.5, "path": [1, None, {"via": "x"}], "node_id": "!a1b2"}

    node.plugin("a", EXTENSIONS).submit("in", "hello", native=native)

    b = node.plugin("b", EXTENSIONS)
    crossed = {send["endpoint"]: send.get("native") for send in (b.next(), b.next())}
    assert crossed == {"open": {"rssi": -90.5, "path": [1, None, {"via": "x"}]}, "shut": None}


def test_cursors_and_checkpoints_survive_a_crash_and_belong_to_one_adapter(lab, store):
    node = lab.node(config(OUT), store=store, env={"SWITCHYARD_LEASE": "5s"})
    a = node.plugin("a", EXTENSIONS)
    a.checkpoint("session", "s1")
    a.checkpoint("doomed", "x")
    a.inbound("in", "first", cursor={"key": "feed", "value": "1"})
    a.inbound("unrouted", "refused, yet read", cursor={"key": "feed", "value": "2"})
    a.wait_ack(a.checkpoint("doomed", None))

    node.kill()
    node.start()

    assert node.plugin("a", EXTENSIONS).wait_held()["checkpoints"] == {"session": "s1", "feed": "2"}
    assert "checkpoints" not in node.plugin("b", EXTENSIONS).wait_held()


def test_a_cursor_does_not_pass_a_message_that_is_held_back(lab):
    node = lab.node(config(OUT, limits={"global": {"queue_max": 100}}))
    grant_emergency(node)
    a = node.plugin("a", EXTENSIONS)
    a.submit("in", "stored", cursor={"key": "feed", "value": "1"})
    send_all(node.api, "api:in", numbered(94))
    wait_equal(lambda: node.api.get("/v1/status")["admitting"], "emergencies")

    a.inbound("in", "held back", cursor={"key": "feed", "value": "2"})
    a.submit("in", "mayday", priority="emergency", cursor={"key": "feed", "value": "3"})
    node.kill()
    node.start()

    assert node.plugin("a", EXTENSIONS).wait_held()["checkpoints"] == {"feed": "1"}


def test_checkpoints_are_bounded(lab, store):
    a = lab.node(config(OUT), store=store).plugin("a", EXTENSIONS)

    assert a.wait_ack(a.checkpoint("key", "x" * (16 * 1024 + 1)))["outcome"] == "refused"
    assert a.wait_ack(a.checkpoint("k" * 257, "x"))["outcome"] == "refused"
    acks = [a.wait_ack(seq) for seq in [a.checkpoint(key, "x") for key in numbered(513)]]
    assert [ack["outcome"] for ack in acks] == ["accepted"] * 512 + ["refused"]
    assert a.wait_ack(a.checkpoint("m0", "still replaceable"))["outcome"] == "accepted"


def test_a_second_connection_waits_as_a_standby(lab, store):
    node = lab.node(config(OUT), store=store)
    first = node.plugin("b", EXTENSIONS, settle=True)
    second = node.connect("b")
    second.hello(EXTENSIONS)
    second.wait_accepted()
    assert second.next("lease")["held"] is False

    wait_fate(node, node.api.send("api:in", "to the holder")["id"], DELIVERED)
    first.close()
    second.wait_held()
    node.api.send("api:in", "to its successor")

    assert (first.bodies, second.wait_bodies(1)) == (["to the holder"], ["to its successor"])


def test_a_stopping_node_waits_for_the_sends_that_are_open(lab, store):
    node = lab.node(config(OUT), store=store)
    b = node.plugin("b", EXTENSIONS, window=1)
    open_send, waiting = send_all(node.api, "api:in", ["open", "waiting"])
    send = b.next()
    b.handlers["drain"] = lambda _: b.settle(send)
    b.handlers["settled"] = lambda _: b.close()

    assert node.stop() == 0

    node.start()
    assert b.bodies == ["open"]
    assert (fate(node, open_send), fate(node, waiting)) == (DELIVERED, ("pending", None))


def test_a_stopping_node_waits_for_a_slow_v1_plugin_while_it_makes_progress(lab):
    node = lab.node(config(OUT))
    b = node.plugin("b")
    send_all(node.api, "api:in", numbered(3))
    b.wait_bodies(3)

    os.kill(node.pid, signal.SIGTERM)
    for send in b.sends:
        stays(lambda: b.closed, False, seconds=4)
        b.settle(send)

    assert node.wait() == 0
    node.start()
    assert node.api.queue() == {"delivered": 3}
