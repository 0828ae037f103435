"""The scheduler, with a scripted radio whose every message costs at most a second."""

import time

import pytest

from harness import EXTENSIONS, adapter, policy, quota, route, stays, wait_equal, wait_for
from harness.sites import seconds
from suites.support import apply, config, dead, grant_emergency, numbered, plain, send_all, wait_fate

SECOND = {"tariff": {"steps": [[200, 1000]]}}
HOUR = 3600


def gateway(lab, store="sqlite", per_hour="8s", reserve="2s"):
    node = lab.node(config(plugins={"mesh": {"protocol": "meshcore"}}), store=store)
    budget(node, per_hour, reserve)
    apply([node], route("out", ["api:in", "mesh:near"], ["radio:a"], render={"tag": "none"}))
    apply([node], route("other", ["api:other"], ["radio:b"], render={"tag": "none"}))
    grant_emergency(node)
    return node


def budget(node, per_hour, reserve):
    apply([node], adapter("radio", airtime={"perHour": per_hour, "emergencyReserve": reserve}))


def tune_in(node, airtime=SECOND, *, settle=True, **capabilities):
    radio = node.connect("radio")
    if settle:
        radio.settle_all()
    radio.hello(EXTENSIONS, capabilities, window=1)
    radio.extensions = radio.next("hello_ack")["extensions"]
    radio.wait_held()
    radio.send({"t": "health", "state": "healthy", "airtime": airtime})
    return radio


def wait_waiting(node, count):
    __tracebackhide__ = True
    wait_equal(lambda: len(node.api.deliveries(reason="AIRTIME", state="failed")), count)


def wait_used(node, ms):
    __tracebackhide__ = True
    wait_equal(lambda: node.api.plugin("radio").get("airtime", {}).get("used_ms"), ms)


def wait_expected_in_hours(node, ids, hours):
    """A delivery has no next attempt for a moment, whenever it is called up or judged again."""
    __tracebackhide__ = True

    def expected(message_id):
        at = node.api.trace(message_id)["deliveries"][0]["next_attempt"]
        return at and round((seconds(at) - time.time()) / HOUR)

    wait_equal(lambda: [expected(it) for it in ids], hours)


def test_endpoints_share_one_budget_and_the_reserve_is_for_emergencies(lab, store):
    node = gateway(lab, store)
    radio = tune_in(node)
    send_all(node.api, "api:in", numbered(5, "a"))
    send_all(node.api, "api:other", numbered(5, "b"))
    radio.wait_bodies(6)
    wait_waiting(node, 4)

    send_all(node.api, "api:in", numbered(3, "sos"), priority="emergency")

    assert radio.wait_bodies(8)[6:] == ["sos0", "sos1"]
    wait_waiting(node, 5)
    wait_used(node, 8000)
    assert len(radio.bodies) == 8
    figures = [node.metric("airtime_seconds", plugin="radio", figure=it) for it in ("used", "budget", "reserve")]
    assert figures == [8, 8, 2]


def test_the_order_is_emergency_local_radio_remote_and_bulk(lab, store):
    node = gateway(lab, store, "1m")
    node.api.send("api:in", "bulk", priority="bulk")
    node.api.send("api:other", "remote", priority="high")
    node.plugin("mesh", ["ack"]).submit("near", "local")
    node.api.send("api:other", "emergency", priority="emergency")

    assert tune_in(node).wait_bodies(4) == ["emergency", "local", "remote", "bulk"]


def test_a_flood_from_one_sender_hides_nobody_behind_it(lab, store):
    node = gateway(lab, store)
    send_all(node.api, "api:in", numbered(1500, "flood"), sender="flood")
    for sender in ("ann", "bob"):
        send_all(node.api, "api:in", numbered(2, sender), sender=sender)

    assert tune_in(node).wait_bodies(6) == ["flood0", "ann0", "bob0", "flood1", "ann1", "bob1"]


def test_an_emergency_does_not_wait_for_the_answer_to_another_message(lab):
    node = gateway(lab)
    radio = tune_in(node, settle=False)
    send_all(node.api, "api:in", numbered(2))
    node.api.send("api:other", "elsewhere")
    assert radio.next()["body"] == "m0"
    wait_waiting(node, 2)

    node.api.send("api:in", "sos", priority="emergency")

    assert radio.next()["body"] == "sos"


@pytest.mark.parametrize("how", ["stop", "kill"])
def test_a_restart_does_not_refill_the_hour(lab, store, how):
    node = gateway(lab, store)
    if store == "postgres":
        node.env["SWITCHYARD_LEASE"] = "3s"
        node.restart()
    radio = tune_in(node, settle=False)
    send_all(node.api, "api:in", numbered(7))
    for _ in range(5):
        radio.settle(radio.next())
    radio.next()

    if how == "stop":
        radio.close()
    getattr(node, how)()
    node.start()
    radio = tune_in(node)

    wait_used(node, 6000)
    wait_waiting(node, 2)
    node.api.send("api:in", "sos", priority="emergency")
    assert radio.wait_bodies(1) == ["sos"]


def test_what_was_not_used_is_given_back_and_every_retry_is_charged(lab):
    node = gateway(lab)
    apply([node], adapter("radio", retry={"delays": ["10ms"]}))
    radio = tune_in(node, settle=False)
    node.api.send("api:in", "hello")

    radio.settle(radio.next(), "unavailable", airtime_ms=0)
    radio.settle(radio.next(), "retry")
    radio.settle(radio.next(), "retry", airtime_ms=900)
    radio.settle(radio.next(), airtime_ms=300)

    wait_equal(node.api.queue, {"delivered": 1})
    wait_used(node, 1000 + 900 + 300)


def test_each_part_is_charged_and_a_text_that_no_hour_could_hold_is_given_up(lab):
    node = gateway(lab)
    apply([node], policy("split", maxParts=8))
    radio = tune_in(node, max_payload=64)

    wait_fate(node, node.api.send("api:in", "word " * 75)["id"], dead("PAYLOAD_TOO_LARGE"))
    node.api.send("api:in", "word " * 30)

    assert len(radio.next_parts()) == 3
    wait_used(node, 3000)


def test_an_endpoint_can_have_a_tariff_of_its_own(lab):
    node = gateway(lab)
    radio = tune_in(node, SECOND | {"endpoints": {"b": {"steps": [[0, 100]], "us_per_byte": 10_000}}})
    node.api.send("api:other", "12345")
    radio.wait_bodies(1)
    wait_used(node, 150)


def test_no_setting_and_no_emergency_lifts_the_legal_limit(lab):
    node = gateway(lab, per_hour="1h", reserve="15m")
    radio = tune_in(node, SECOND | {"legal_ms": 4000})
    send_all(node.api, "api:in", numbered(6), priority="emergency")

    radio.wait_bodies(4)
    wait_waiting(node, 2)
    stays(lambda: len(radio.bodies), 4, seconds=1)
    assert node.api.plugin("radio")["airtime"] == {
        "used_ms": 4000,
        "budget_ms": 4000,
        "reserve_ms": 1000,
        "legal_ms": 4000,
    }


def test_the_trace_says_why_a_message_waits_and_about_how_long(lab):
    node = gateway(lab)
    radio = tune_in(node)
    send_all(node.api, "api:in", numbered(6))
    radio.wait_bodies(6)
    wait_equal(node.api.queue, {"delivered": 6})

    ids = send_all(node.api, "api:in", numbered(13))
    wait_waiting(node, 13)

    # The first is called up for a moment, to learn its exact cost.
    waiting = wait_for(
        lambda: [node.api.trace(ids[index])["deliveries"][0] for index in (0, 5, 6, 12)],
        lambda waiting: all(it["next_attempt"] and seconds(it["next_attempt"]) > time.time() for it in waiting),
    )
    assert [round((seconds(it["next_attempt"]) - time.time()) / HOUR) for it in waiting] == [1, 1, 2, 3]
    assert {(it["reason"], it["attempts"], it["delivery_state"]) for it in waiting} == {("AIRTIME", 0, "queued")}
    assert "AIRTIME" in node.ctl("trace", ids[5]).stdout


def test_a_message_that_is_judged_again_keeps_its_place_in_the_estimate(lab, store):
    node = gateway(lab, store)
    radio = tune_in(node)
    # More than the lane reads at once.
    ids = send_all(node.api, "api:in", numbered(600))
    radio.wait_bodies(6)
    wait_expected_in_hours(node, [ids[17], ids[305], ids[599]], [2, 50, 99])

    budget(node, "14s", "2s")

    wait_expected_in_hours(node, [ids[17], ids[305], ids[599]], [1, 25, 49])


def test_an_urgent_message_is_expected_before_those_that_it_passes(lab, store):
    node = gateway(lab, store)
    radio = tune_in(node)
    ids = send_all(node.api, "api:in", numbered(24))
    radio.wait_bodies(6)
    wait_expected_in_hours(node, ids[-1:], [3])

    urgent = node.api.send("api:in", "urgent", priority="high")["id"]

    def deferred():
        return node.api.trace(urgent)["deliveries"][0]["next_attempt"]

    assert round((seconds(wait_for(deferred)) - time.time()) / HOUR) == 1


def test_a_larger_budget_takes_effect_at_once_and_keeps_the_order(lab, store):
    node = gateway(lab, store)
    radio = tune_in(node)
    send_all(node.api, "api:in", numbered(20))
    wait_waiting(node, 14)

    budget(node, "1m", "2s")

    assert radio.wait_bodies(20) == numbered(20)


def test_a_spent_quota_on_one_endpoint_leaves_the_radio_to_the_others(lab):
    node = gateway(lab)
    apply([node], quota("one", {"destinations": ["radio:a"]}, egress=[{"messages": 1, "period": "1h"}]))
    radio = tune_in(node)
    send_all(node.api, "api:in", numbered(3))
    radio.wait_bodies(1)

    send_all(node.api, "api:other", numbered(2, "b"))

    assert radio.wait_bodies(3) == ["m0", "b0", "b1"]
    wait_used(node, 3000)


def test_a_plain_plugin_is_budgeted_by_a_bit_rate_or_says_that_it_is_not(lab):
    node = lab.node(config(plain("out", "api:in", "radio:a"), plugins={"radio": {"airtime": {"per_hour": "4s"}}}))
    radio = node.plugin("radio", settle=True)
    wait_for(lambda: node.api.plugin("radio"), lambda it: it["health"] == "degraded" and "bitRate" in it["detail"])

    airtime = {"per_hour": "4s", "bit_rate": 800, "overhead_bytes": 98}
    node.write_config(config(plain("out", "api:in", "radio:a"), plugins={"radio": {"airtime": airtime}}))
    node.api.post("/v1/reload")
    wait_used(node, 0)
    send_all(node.api, "api:in", numbered(5))

    wait_waiting(node, 2)
    assert radio.wait_bodies(3) == numbered(3)
    wait_used(node, 3000)
