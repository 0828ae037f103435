"""Allowances on the way in, bounds on queues, and who may claim an emergency."""

import http.client
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import policy, quota, wait_equal, wait_for
from suites.policy.parts import FULL, WAITING, file, hourly, plain, verdict
from suites.support import numbered

BRIDGE = plain("r", "a:in api:in", "b:out")
HUNDRED = quota("hundred", ingress=[hourly(100)])

#: For each key, what makes a message draw on another allowance. By default it is from n1 at a:one/x, on the route one.
OTHER = {
    "adapter": {"via": "c"},
    "route": {"endpoint": "two/x"},
    "endpoint": {"endpoint": "one/y"},
    "sender": {"sender": "n2"},
    "type": {"kind": "alert"},
}
#: For each key, the changes that it tells apart.
SEPARATES = {
    "adapter": {"adapter"},
    "route": {"route"},
    "endpoint": {"adapter", "route", "endpoint"},
    "sender": {"adapter", "sender"},
    "pseudonym": {"adapter", "route", "sender"},
    "type": {"type"},
}


@pytest.mark.parametrize("key", SEPARATES)
def test_each_value_of_a_key_has_an_allowance_of_its_own(lone, key):
    routes = plain("one", "a:one/# c:one/#", "b:one"), plain("two", "a:two/#", "b:two")
    lone.apply(*routes, quota("q", per=[key], ingress=[hourly(1)]))
    plugins = {name: lone.plugin(name) for name in "ac"}

    def submit(via="a", **fields):
        return verdict(plugins[via].submit(**{"endpoint": "one/x", "body": "hello"} | fields))

    assert [submit(), submit()] == ["accepted", "RATE_LIMITED"]
    assert {change for change, fields in OTHER.items() if submit(**fields) == "accepted"} == SEPARATES[key]


def test_bytes_are_those_of_text_and_attachments_and_a_refusal_spends_none(lone):
    lone.apply(BRIDGE, quota("q", ingress=[{"bytes": 100, "period": "1h"}]))
    a = lone.plugin("a")

    assert verdict(a.submit("in", "x" * 101)) == "RATE_LIMITED"
    assert verdict(a.submit("in", "é" * 20, attachments=[file("f", bytes(50))])) == "accepted"
    assert [verdict(a.submit("in", "x" * size)) for size in (11, 10, 1)] == ["RATE_LIMITED", "accepted", "RATE_LIMITED"]


def test_a_message_is_charged_once_however_many_copies_it_has(lone):
    lone.apply(plain("r", "api:in", "b:one b:two"), plain("s", "api:in", "b:three"), quota("q", ingress=[hourly(2)]))

    receipts = lone.batch("api:in", numbered(3))

    assert list(map(verdict, receipts)) == ["accepted", "accepted", "RATE_LIMITED"]
    assert lone.api.queue() == {"pending": 6}


def test_a_sender_who_is_over_their_own_quota_spends_nobody_elses(lone):
    lone.apply(BRIDGE, quota("each", per=["sender"], ingress=[hourly(2)]), quota("all", ingress=[hourly(4)]))

    receipts = lone.batch("api:in", [{"sender": "flood"}] * 50 + [{"sender": name} for name in ("ann", "bob", "cy")])

    assert [number for number, each in enumerate(receipts) if verdict(each) == "accepted"] == [0, 1, 50, 51]


def test_a_banned_sender_spends_nothing_of_what_others_share(lone):
    lone.apply(BRIDGE, policy("ban", {"senders": ["troll"]}, action="deny"), quota("all", ingress=[hourly(1)]))

    lone.batch("api:in", [{"sender": "troll"}] * 5)

    assert list(map(verdict, lone.batch("api:in", numbered(2)))) == ["accepted", "RATE_LIMITED"]


def test_an_allowance_comes_back_and_a_refused_message_may_then_be_sent_again(lone):
    lone.apply(BRIDGE, quota("q", ingress=[{"messages": 1, "period": "1s"}]))

    assert list(map(verdict, lone.batch("api:in", [{"id": "1"}, {"id": "2"}]))) == ["accepted", "RATE_LIMITED"]
    again = wait_for(lambda: lone.offer("api:in", "hi", id="2"), lambda answer: answer.status != 429)

    assert again.json["outcome"] == "accepted"


def test_what_was_spent_survives_a_crash_and_an_edit_of_the_quota(site):
    site.apply(BRIDGE, quota("q", per=["sender"], ingress=[hourly(3)]))
    site.batch("api:in", numbered(2))

    site.restart()
    assert [site.offer("api:in", "hi", at).status for at in range(3)] == [202, 429, 429]
    site.apply(quota("q", per=["sender"], ingress=[hourly(4)]))

    assert [site.offer("api:in", "hi", at).status for at in range(3)] == [202, 429, 429]


def load(site, routers, each=lambda number: None):
    """Offers one message to each of `routers`, from 12 clients. Returns how many were accepted, and how many lost."""

    def offer(number):
        each(number)
        try:
            return site.offer("api:in", f"m{number}", routers[number], id=str(number)).status
        except (OSError, http.client.HTTPException):
            return None

    with ThreadPoolExecutor(12) as pool:
        statuses = Counter(pool.map(offer, range(len(routers))))
    assert statuses.keys() <= {202, 429, None} and statuses[429]
    return statuses[202], statuses[None]


@pytest.mark.parametrize("turns", [[0, 1, 2], [0] * 18 + [1, 2]], ids=["even", "skewed"])
def test_a_quota_of_100_admits_95_to_100_across_three_routers(trio, turns):
    trio.apply(BRIDGE, HUNDRED)

    accepted, lost = load(trio, (turns * 100)[:300])

    assert 95 <= accepted <= 100 and not lost
    assert trio.api.queue() == {"pending": accepted}
    assert trio.metric("ratelimited_total") == 300 - accepted


def test_a_quota_of_100_admits_95_to_100_when_a_router_is_killed(trio):
    trio.apply(BRIDGE, HUNDRED)

    accepted, lost = load(trio, [0, 1, 2] * 100, lambda number: number == 50 and trio[0].kill())

    # A message may be committed in the instant before the kill, and its answer lost.
    (stored,) = trio.api.queue().values()
    assert lost and accepted <= stored and 95 <= stored <= 100
    trio[0].start()
    assert load(trio, [0] * 150)[0] == stored == trio.api.queue()["pending"]


def test_duplicates_spend_none_of_a_quota_and_are_still_recognised_when_it_is_spent(site):
    site.apply(BRIDGE, HUNDRED)

    def offer_everywhere(ids):
        messages = [{"id": each} for each in ids for _ in range(2)]
        with ThreadPoolExecutor(3) as pool:
            answers = pool.map(lambda at: site.batch("api:in", messages, at), range(3))
        return Counter(verdict(receipt) for receipts in answers for receipt in receipts)

    assert offer_everywhere(numbered(60)) == {"accepted": 60, "duplicate": 300}
    assert offer_everywhere(numbered(100)) == {"accepted": 40, "duplicate": 560}
    assert offer_everywhere(numbered(101)) == {"duplicate": 600, "RATE_LIMITED": 6}


def test_a_full_queue_loses_its_least_urgent_and_newest(site):
    site.apply(
        plain("r", "api:in", "b:out"), plain("other", "api:other", "b:out"), quota("q", per=["route"], maxQueued=3)
    )
    priorities = ["normal", "bulk", "normal", "normal", "high"]
    messages = [site.send("api:in", f"m{at}", at, priority=priority) for at, priority in enumerate(priorities)]
    site.batch("api:other", numbered(3, "other"))

    wait_equal(lambda: [site.fates(each)["b:out"] for each in messages], [WAITING, FULL, WAITING, FULL, WAITING])

    assert site.plugin("b").wait_bodies(6) == ["m4", "m0", "m2", *numbered(3, "other")]
    site.wait_metric("queue_rejected_total", 2)


def test_a_cap_covers_all_the_destinations_that_share_it(site):
    site.apply(plain("r", "api:in", "b:one b:two c:out"), quota("q", {"destinations": ["b:#"]}, maxQueued=10))

    for at in range(3):
        site.batch("api:in", numbered(10), at)

    wait_equal(site.api.queue, {"pending": 40, "dead_letter": 50})
    assert len(site.api.deliveries(state="pending", destination="c:out")) == 30


def test_an_emergency_needs_a_grant(lone):
    lone.apply(
        BRIDGE,
        plain("sos", "a:sos", "b:out", priority="emergency"),
        quota("wardens", {"senders": ["warden"]}, grantEmergency=True),
    )
    a = lone.plugin("a")

    a.submit("in", "routine", sender="warden")
    a.submit("in", "claimed", priority="emergency")
    lone.send("api:in", "claimed over the API", priority="emergency")
    a.submit("in", "granted", sender="warden", priority="emergency")
    a.submit("sos", "by its route")

    b = lone.plugin("b")
    assert [(send["body"], send["priority"]) for send in (b.next() for _ in range(5))] == [
        ("granted", "emergency"),
        ("by its route", "emergency"),
        ("claimed", "high"),
        ("claimed over the API", "high"),
        ("routine", "normal"),
    ]


def test_a_granted_emergency_lifts_no_rate_and_no_cap(lone):
    lone.apply(BRIDGE, quota("grant", grantEmergency=True), quota("q", ingress=[hourly(3)], maxQueued=2))

    receipts = lone.batch("api:in", [{"priority": "emergency"}] * 4)

    assert list(map(verdict, receipts)) == ["accepted"] * 3 + ["RATE_LIMITED"]
    wait_equal(lone.api.queue, {"pending": 2, "dead_letter": 1})
