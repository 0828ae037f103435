"""Rates of sending. What is over one waits."""

import time
from datetime import datetime
from itertools import pairwise

import pytest

from harness import quota, stays, wait_equal, wait_for
from suites.policy.parts import DELIVERED, Site, hourly, plain
from suites.support import numbered, send_all, timed

ROUTES = plain("slow", "api:in", "b:slow"), plain("fast", "api:fast", "b:fast")
SLOW = {"destinations": ["b:slow"]}


def slow_bodies(plugin):
    return [send["body"] for send in plugin.sends if send["endpoint"] == "slow"]


def assert_spent(site, plugin, expected):
    """A later message to an endpoint without a budget has come, and still only these have."""
    __tracebackhide__ = True
    wait_equal(lambda: slow_bodies(plugin), expected)
    site.wait_fate(site.send("api:fast", "unhindered"), DELIVERED)
    stays(lambda: slow_bodies(plugin), expected, seconds=0.3)


def test_a_budget_paces_in_order_and_spends_no_attempts(site):
    site.apply(*ROUTES, quota("air", SLOW, egress=[{"messages": 4, "period": "1s"}]))
    b = site.plugin("b")
    arrivals, start = timed(b, b.settle), time.monotonic()

    send_all(site.api, "api:in", numbered(12))

    assert b.wait_bodies(12) == numbered(12)
    assert all(arrival - start >= number // 4 for number, arrival in enumerate(arrivals))
    wait_equal(site.api.queue, {"delivered": 12})
    assert {each["attempts"] for each in site.api.deliveries()} == {1}
    assert site.metric("budget_deferred_total") > 0


def test_a_budget_stays_spent_through_a_restart_and_frees_the_rest_in_order_when_it_is_raised(site):
    site.apply(*ROUTES, quota("air", SLOW, egress=[hourly(3)]))
    send_all(site.api, "api:in", numbered(8))
    assert_spent(site, site.plugin("b"), numbered(3))

    site.restart(kill=False)
    b = site.plugin("b")
    assert_spent(site, b, [])
    site.apply(quota("air", SLOW, egress=[hourly(7)]))

    assert_spent(site, b, numbered(8)[3:7])


def test_a_budget_stays_spent_when_its_lane_moves_off_a_killed_router(lab):
    site = Site.start(lab, "cluster", env={"SWITCHYARD_LEASE": "4s"})
    site.apply(*ROUTES, quota("air", SLOW, egress=[hourly(5)]))
    send_all(site.api, "api:in", numbered(3))
    site.plugin("b", at=0)
    wait_equal(site.api.queue, {"delivered": 3})

    site[0].kill()
    send_all(site.api, "api:in", numbered(5, "late"))

    assert_spent(site, site.plugin("b", at=1), numbered(2, "late"))


def test_lanes_on_different_routers_share_one_budget(trio):
    trio.apply(plain("r", "api:in", "b:out c:out d:out"), quota("air", egress=[hourly(20)]))
    plugins = [trio.plugin(name, at) for at, name in enumerate("bcd")]

    send_all(trio.api, "api:in", numbered(30))

    wait_for(lambda: trio.api.queue().get("delivered", 0) >= 20)
    stays(lambda: sum(len(plugin.sends) for plugin in plugins), 20, seconds=1)


@pytest.mark.parametrize("exempt", [True, False], ids=["exempt", "hard"])
def test_an_emergency_passes_a_spent_budget_only_if_that_says_so(lone, exempt):
    air = quota("air", SLOW, egress=[hourly(1)], exemptEmergency=exempt)
    lone.apply(*ROUTES, air, quota("wardens", {"senders": ["warden"]}, grantEmergency=True))
    b = lone.plugin("b")
    send_all(lone.api, "api:in", numbered(2))
    assert_spent(lone, b, ["m0"])

    lone.send("api:in", "claimed", priority="emergency")
    lone.send("api:in", "mayday", priority="emergency", sender="warden")

    assert_spent(lone, b, ["m0", "mayday"] if exempt else ["m0"])
    lone.delete("Quota", "air")
    assert_spent(lone, b, ["m0", "mayday", "claimed", "m1"])


def test_one_senders_spent_budget_holds_up_no_other(lone):
    lone.apply(*ROUTES, quota("air", SLOW, per=["sender"], egress=[hourly(2)]))
    send_all(lone.api, "api:in", numbered(30), sender="flood")
    lone.send("api:in", "polite", sender="ann")

    assert_spent(lone, lone.plugin("b"), ["m0", "m1", "polite"])


def test_a_budget_of_bytes_counts_what_is_sent_and_what_can_never_fit_is_given_up(lone):
    lone.apply(*ROUTES, quota("air", SLOW, egress=[{"bytes": 100, "period": "1h"}]))
    huge = lone.send("api:in", "x" * 101)
    send_all(lone.api, "api:in", ["a" * 50, "b" * 50, "c"])

    assert_spent(lone, lone.plugin("b"), ["a" * 50, "b" * 50])
    assert lone.fates(huge)["b:slow"] == ("dead_letter", "PAYLOAD_TOO_LARGE")


def test_a_reader_of_the_api_is_held_to_a_budget_too(site):
    site.apply(plain("r", "api:in", "api:out"), quota("air", egress=[hourly(3)]))
    send_all(site.api, "api:in", numbered(5))

    assert [each["body"] for each in site[0].api.receive("out", 3)] == numbered(3)
    assert site[1].api.pull("out") == []


def test_a_senders_backlog_waits_in_order(lone):
    lone.apply(*ROUTES, quota("air", SLOW, per=["sender"], egress=[{"messages": 10, "period": "1s"}]))
    b = lone.plugin("b")

    send_all(lone.api, "api:in", numbered(50), sender="flood")

    assert b.wait_bodies(50) == numbered(50)
    assert lone.metric("budget_deferred_total") >= 40


def test_each_message_of_a_backlog_is_put_off_once_to_a_turn_of_its_own(lone):
    lone.apply(*ROUTES, quota("air", SLOW, per=["sender"], egress=[{"messages": 10, "period": "2m"}]))
    b = lone.plugin("b")
    # An adapter that comes up has what waits judged again, twice, and nothing shows when that is over.
    stays(lambda: b.sends, [], seconds=6)

    send_all(lone.api, "api:in", numbered(20), sender="flood")

    assert b.wait_bodies(10) == numbered(10)
    wait_equal(lambda: lone.metric("budget_deferred_total"), 10)
    turns = [datetime.fromisoformat(each["next_attempt"]) for each in lone.api.deliveries()[10:]]
    assert [round((later - earlier).total_seconds()) for earlier, later in pairwise(turns)] == [12] * 9


def test_a_raised_budget_is_not_kept_for_a_message_that_has_gone(lone):
    def allow(messages):
        lone.apply(*ROUTES, quota("air", SLOW, per=["sender"], egress=[hourly(messages)]))

    allow(1)
    b = lone.plugin("b")
    send_all(lone.api, "api:in", numbered(4), sender="flood")
    b.wait_bodies(1)
    (urgent,) = send_all(lone.api, "api:in", ["urgent"], sender="flood", priority="high", ttl_secs=2)
    wait_equal(lambda: lone.fates(urgent)["b:slow"][0], "expired")

    allow(1000)

    assert b.wait_bodies(4) == numbered(4)


def test_a_send_to_a_backend_that_is_down_spends_nothing(lone):
    lone.apply(*ROUTES, quota("air", SLOW, egress=[hourly(2)]))
    b = lone.plugin("b", settle=False)
    sent = lone.send("api:in", "hi")

    for _ in range(3):
        b.settle(b.next(), "unavailable")
    b.settle(b.next())

    lone.wait_fate(sent, DELIVERED)
