"""From commit to a final state: order, priorities, expiry, retries and dead letters."""

from datetime import UTC, datetime, timedelta

import pytest

from harness import EXTENSIONS, adapter, manifests, route, wait_equal, wait_for
from suites.support import (
    DELIVERED,
    config,
    dead,
    fate,
    grant_emergency,
    numbered,
    plain,
    send_all,
    timed,
    wait_fate,
    wait_health,
)

OUT = plain("out", "api:in", "b:out")
EXPIRED = ("expired", "TTL_EXPIRED")
PRIORITIES = ["emergency", "high", "normal", "bulk", "background"]


def delivery(node, message_id):
    return node.api.trace(message_id)["deliveries"][0]


def instant(text):
    """To the second."""
    return datetime.fromisoformat(text[:19])


def test_a_backlog_leaves_by_priority_and_then_in_order(lab, store):
    node = lab.node(config(OUT), store=store)
    grant_emergency(node)
    for number in range(3):
        for priority in reversed(PRIORITIES):
            node.api.send("api:in", f"{priority} {number}", priority=priority)

    b = node.plugin("b", settle=True)

    assert b.wait_bodies(15) == [f"{priority} {number}" for priority in PRIORITIES for number in range(3)]


def test_an_emergency_overtakes_a_long_backlog_on_a_busy_link(lab, store):
    node = lab.node(config(OUT), store=store)
    grant_emergency(node)
    b = node.plugin("b", EXTENSIONS, window=1)
    send_all(node.api, "api:in", numbered(1500), priority="bulk")
    in_flight = b.next()

    node.api.send("api:in", "mayday", priority="emergency")
    b.settle(in_flight)

    assert (b.next()["body"], b.sends[-1]["priority"]) == ("mayday", "emergency")


def test_a_route_can_set_the_priority_and_an_unknown_one_is_normal(lab):
    node = lab.node(config(plain("alarm", "a:alarm", "b:out", priority="emergency"), plain("chat", "a:chat", "b:out")))
    a, b = node.plugin("a"), node.plugin("b", EXTENSIONS, settle=True)

    a.inbound("alarm", "x", priority="background")
    a.inbound("chat", "x", priority="whenever")

    assert [b.next()["priority"], b.next()["priority"]] == ["emergency", "normal"]


def test_the_shortest_of_the_ttls_that_apply_wins(lab):
    node = lab.node(config(OUT, ttl={"default": "2h", "emergency": "6h", "bulk": "5m", "telemetry": "10m"}))
    grant_emergency(node)

    for fields, minutes in [
        ({}, 120),
        ({"priority": "emergency"}, 360),
        ({"kind": "telemetry"}, 10),
        ({"kind": "telemetry", "priority": "emergency"}, 10),
        ({"kind": "telemetry", "priority": "bulk"}, 5),
        ({"ttl_secs": 180}, 3),
        ({"ttl_secs": 86_400}, 120),
    ]:
        trace = node.api.trace(node.api.send("api:in", "x", **fields)["id"])
        life = instant(trace["deliveries"][0]["expires_at"]) - instant(trace["received_at"])
        assert round(life / timedelta(minutes=1)) == minutes, fields


def test_a_message_expires_while_its_adapter_is_away_and_is_never_sent(lab, store):
    node = lab.node(config(OUT, ttl={"telemetry": "1s"}), store=store)
    stale = node.api.send("api:in", "21.5", kind="telemetry")["id"]
    node.api.send("api:in", "still wanted")

    wait_fate(node, stale, EXPIRED)

    b = node.plugin("b", settle=True)
    wait_equal(node.api.queue, {"expired": 1, "delivered": 1})
    assert b.bodies == ["still wanted"]
    wait_equal(lambda: node.metric("deliveries_abandoned_total", reason="TTL_EXPIRED"), 1)


def test_a_message_expires_behind_a_full_window(lab, store):
    node = lab.node(config(OUT), store=store)
    b = node.plugin("b", EXTENSIONS, window=1)
    node.api.send("api:in", "slow")
    slow = b.next()
    stale = node.api.send("api:in", "stale", ttl_secs=1)["id"]
    node.api.send("api:in", "fresh")

    wait_fate(node, stale, EXPIRED)
    b.settle(slow)

    assert b.next()["body"] == "fresh"


def test_the_senders_deadline_reaches_the_adapter_and_one_in_the_past_is_not_sent(lab):
    node = lab.node(config(plain("r", "a:in", "b:out")))
    a, b = node.plugin("a", EXTENSIONS), node.plugin("b", EXTENSIONS)
    deadline = (datetime.now(UTC) + timedelta(hours=1)).strftime("%Y-%m-%dT%H:%M:%SZ")

    late = a.submit("in", "late", expires_at="2020-01-01T00:00:00Z")
    a.submit("in", "in time", expires_at=deadline)

    send = b.next()
    assert (send["body"], instant(send["expires_at"])) == ("in time", instant(deadline))
    wait_fate(node, late["message_id"], EXPIRED)


def test_retries_follow_the_schedule_under_one_id_and_then_give_up(lab, store):
    retry = {"delays": ["300ms", "1500ms"], "max_attempts": 4, "jitter": 0}
    node = lab.node(config(OUT, retry=retry), store=store)
    b = node.plugin("b")
    times = timed(b, lambda send: b.settle(send, "retry"))

    message = node.api.send("api:in", "hello")["id"]

    wait_fate(node, message, dead("RETRY_EXHAUSTED"))
    waits = [later - earlier for earlier, later in zip(times, times[1:], strict=False)]
    assert all(wait >= least for wait, least in zip(waits, [0.29, 1.49, 1.49], strict=True)), waits
    final = delivery(node, message)
    assert {send["corr"] for send in b.sends} == {final["id"]}
    assert (final["attempts"], final["delivery_state"]) == (4, "failed")


def test_jitter_spreads_retries_within_its_bounds_and_an_adapter_may_have_its_own_schedule(lab):
    endpoints = " ".join(f"b:{number}" for number in range(30))
    plugins = {"b": {"retry": {"delays": ["1000s"], "jitter": 0.5}}}
    node = lab.node(config(plain("r", "api:in", endpoints), plugins=plugins))
    b = node.plugin("b")
    timed(b, lambda send: b.settle(send, "retry"))

    node.api.send("api:in", "hello")

    wait_equal(node.api.queue, {"failed": 30})
    failed = node.api.deliveries(state="failed")
    waits = [(instant(each["next_attempt"]) - instant(each["updated_at"])).total_seconds() for each in failed]
    assert 440 <= min(waits) < max(waits) - 200 and max(waits) <= 1501, waits


def test_a_failure_does_not_hold_up_the_next_message_and_can_name_its_own_wait(lab, store):
    node = lab.node(config(OUT, retry={"delays": ["1s"]}), store=store)
    b = node.plugin("b", EXTENSIONS, window=1)
    first = node.api.send("api:in", "first")["id"]
    node.api.send("api:in", "second")

    b.settle(b.next(), "retry", retry_after_ms=3_600_000)

    assert b.next()["body"] == "second"
    wait_fate(node, first, ("failed", "SEND_FAILED"))
    failed = delivery(node, first)
    assert instant(failed["next_attempt"]) - instant(failed["updated_at"]) >= timedelta(minutes=59)


def test_an_unavailable_backend_costs_no_attempt_and_no_place(lab, store):
    node = lab.node(config(OUT, retry={"max_attempts": 1}), store=store)
    b = node.plugin("b", EXTENSIONS, window=1)
    send_all(node.api, "api:in", ["first", "second"])

    for outcome in ["unavailable", "unavailable", "sent", "sent"]:
        b.settle(b.next(), outcome)

    wait_equal(node.api.queue, {"delivered": 2})
    assert b.bodies == ["first", "first", "first", "second"]


def test_an_unanswered_send_is_repeated_after_the_send_timeout(lab, store):
    node = lab.node(config(OUT, plugins={"b": {"send_timeout": "1s"}}, retry={"delays": ["100ms"]}), store=store)
    b = node.plugin("b")
    message = node.api.send("api:in", "hello")["id"]

    ignored, again = b.next(), b.next()
    b.settle(again)

    assert again == ignored
    wait_fate(node, message, DELIVERED)


def test_a_crashed_plugin_gets_its_unanswered_sends_again_in_order(lab, store):
    node = lab.node(config(OUT), store=store)
    b = node.plugin("b", EXTENSIONS, window=4)
    send_all(node.api, "api:in", numbered(10))
    b.settle(b.next())
    b.wait_bodies(5)
    b.next("settled")

    b.close()
    successor = node.plugin("b", EXTENSIONS, settle=True)

    assert successor.wait_bodies(9) == numbered(10)[1:]
    assert [send["corr"] for send in successor.sends[:4]] == [send["corr"] for send in b.sends[1:]]


@pytest.mark.parametrize("ending", ["stop", "kill"])
def test_a_backlog_survives_the_node_and_what_was_settled_is_not_sent_again(lab, store, ending):
    node = lab.node(config(OUT), store=store, env={"SWITCHYARD_LEASE": "5s"})
    b = node.plugin("b", EXTENSIONS, window=1)
    b.handlers["drain"] = lambda _: b.close()
    send_all(node.api, "api:in", numbered(5))
    b.settle(b.next())
    assert b.next("settled")["corrs"] == [b.sends[0]["corr"]]

    getattr(node, ending)()
    node.start()

    assert node.plugin("b", settle=True).wait_bodies(4) == numbered(5)[1:]
    wait_equal(node.api.queue, {"delivered": 5})


def test_the_delivery_state_is_what_the_network_reported(lab, store):
    node = lab.node(config(OUT, plain("old", "api:old", "v1:out")), store=store)
    outcomes = ["sent", "transport_acknowledged", "destination_acknowledged"]
    messages = send_all(node.api, "api:in", outcomes)

    def progress(message):
        return delivery(node, message)["state"], delivery(node, message)["delivery_state"]

    assert progress(messages[0]) == ("pending", "accepted")
    b = node.plugin("b", EXTENSIONS)
    wait_equal(lambda: progress(messages[0]), ("attempting", "queued"))
    for message, outcome in zip(messages, outcomes, strict=True):
        b.settle(b.next(), outcome)
        wait_equal(lambda message=message: progress(message), ("delivered", outcome))

    node.plugin("v1", settle=True)
    message = node.api.send("api:old", "one bit")["id"]
    wait_equal(lambda: progress(message), ("delivered", "sent"))


def test_a_rejection_is_dead_lettered_at_once_with_the_adapters_reason(lab, store):
    node = lab.node(config(OUT), store=store)
    b = node.plugin("b", EXTENSIONS)
    named = [
        "PAYLOAD_TOO_LARGE",
        "DESTINATION_UNKNOWN",
        "POLICY_DENIED",
        "IDENTITY_INVALID",
        "PLUGIN_UNAVAILABLE",
        "UNSUPPORTED_CAPABILITY",
    ]

    for given, recorded in [*zip(named, named, strict=True), (None, "SEND_FAILED"), ("NO_SUCH_THING", "SEND_FAILED")]:
        message = node.api.send("api:in", "hello")["id"]
        b.settle(b.next(), "rejected", reason=given)
        wait_fate(node, message, dead(recorded))
        assert delivery(node, message)["attempts"] == 1

    wait_equal(lambda: node.metric("deliveries_abandoned_total"), 8)
    assert node.metric("deliveries_abandoned_total", reason="SEND_FAILED") == 2


def test_a_dead_letter_can_be_retried_and_a_waiting_message_purged(lab, store):
    node = lab.node(config(OUT), store=store)
    b = node.plugin("b", EXTENSIONS, window=1)
    message = node.api.send("api:in", "second chance")["id"]
    b.settle(b.next(), "rejected")
    wait_fate(node, message, dead("SEND_FAILED"))

    assert node.api.post("/v1/queue/retry", {"message_id": message})["affected"] == 1
    retried = b.next()
    unwanted, _ = send_all(node.api, "api:in", ["unwanted", "wanted"])
    assert node.api.post("/v1/queue/purge", {"state": "pending", "message_id": unwanted})["affected"] == 1
    b.settle(retried)

    assert (retried["body"], b.next()["body"]) == ("second chance", "wanted")
    assert fate(node, unwanted) == dead("PURGED")
    wait_fate(node, message, DELIVERED)


def test_an_undefined_adapter_dead_letters_and_a_disabled_one_waits(lab, store):
    node = lab.node(store=store)
    routes = route("lost", ["api:lost"], ["nowhere:out"]), route("held", ["api:held"], ["b:out"])
    node.api.apply(manifests(*routes, adapter("b", enabled=False)))

    held = node.api.send("api:held", "hello")["id"]
    wait_fate(node, node.api.send("api:lost", "hello")["id"], dead("DESTINATION_UNKNOWN"))
    wait_health(node, "b", "disabled")
    assert fate(node, held) == ("pending", None)

    node.api.apply(manifests(adapter("b")))
    node.plugin("b", settle=True)
    wait_fate(node, held, DELIVERED)


def test_deleting_a_route_dead_letters_its_queue_and_no_other(lab, store):
    node = lab.node(store=store)
    node.api.apply(manifests(adapter("b"), *(route(name, [f"api:{name}"], ["b:out"]) for name in ("gone", "kept"))))
    gone, kept = (node.api.send(f"api:{name}", name)["id"] for name in ("gone", "kept"))

    node.api.delete("/v1/resources/Route/gone")

    b = node.plugin("b", settle=True)
    wait_fate(node, gone, dead("ROUTE_REMOVED"))
    wait_fate(node, kept, DELIVERED)
    assert len(b.sends) == 1


def test_a_damaged_envelope_is_dead_lettered_and_holds_up_no_other(lab, store):
    node = lab.node(config(OUT), store=store)
    damaged = node.api.send("api:in", "damaged")["id"]
    node.stop()
    node.sql("UPDATE messages SET sealed = substr(sealed, 1, 50)", write=True)
    node.start()
    node.api.send("api:in", "sound")

    b = node.plugin("b", settle=True)

    wait_fate(node, damaged, dead("UNREADABLE"))
    assert b.wait_bodies(1) == ["sound"]


def test_a_silent_endpoint_delays_no_other_on_the_same_adapter(lab, store):
    node = lab.node(config(plain("stuck", "api:stuck", "b:stuck"), OUT), store=store)
    b = node.plugin("b", EXTENSIONS, window=4)
    b.handlers["send"] = lambda send: send["endpoint"] == "out" and b.settle(send)
    send_all(node.api, "api:stuck", numbered(3000), priority="high")

    send_all(node.api, "api:in", numbered(100))

    wait_for(node.api.queue, lambda counts: counts.get("delivered") == 100)
    assert [send["body"] for send in b.sends if send["endpoint"] == "out"] == numbered(100)
    assert [send["body"] for send in b.sends if send["endpoint"] == "stuck"] == numbered(4)


def test_a_failing_endpoint_is_probed_rather_than_fed_its_whole_queue(lab):
    node = lab.node(config(OUT, plain("other", "api:other", "b:other"), retry={"delays": ["1h"]}))
    b = node.plugin("b", EXTENSIONS, window=1)
    b.handlers["send"] = lambda send: b.settle(send, "retry" if send["endpoint"] == "out" else "sent")
    send_all(node.api, "api:in", numbered(200))
    b.wait_bodies(3)

    for body in numbered(20):
        wait_fate(node, node.api.send("api:other", body)["id"], DELIVERED)

    assert len([send for send in b.sends if send["endpoint"] == "out"]) < 20
