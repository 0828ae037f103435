"""Policies and the messages that are already waiting."""

import time
from datetime import UTC, datetime, timedelta

import pytest

from harness import policy, wait_equal
from suites.policy.parts import DELIVERED, DENIED, HELD, file, plain, tagged
from suites.support import numbered, send_all, timed

BRIDGE = plain("r", "api:in", "b:out")
#: A destination that is an adapter, or one that is read over the API.
both_outlets = pytest.mark.parametrize("outlet", ["b", "api"])


def reader(site, outlet, **capabilities):
    """A function that gives the next so many deliveries to `<outlet>:out`."""
    if outlet == "api":
        return lambda count: site[0].api.receive("out", count)
    b = site.plugin("b", **capabilities)
    return lambda count: [b.next() for _ in range(count)]


def bodies(deliveries):
    return [each["body"] for each in deliveries]


@both_outlets
def test_a_new_denial_stops_what_is_queued(site, outlet):
    site.apply(plain("r", "api:in", f"{outlet}:out"))
    doomed, _ = site.send("api:in", "doomed", sender="troll"), site.send("api:in", "spared")

    site.apply(policy("ban", {"senders": ["troll"]}, action="deny"))

    assert bodies(reader(site, outlet)(1)) == ["spared"]
    site.wait_fate(doomed, DENIED)
    site.wait_metric("policy_denials_total", 1)


@both_outlets
@pytest.mark.parametrize("change", ["added", "removed"])
def test_a_message_is_shown_no_more_openly_than_at_its_arrival_or_now(lone, outlet, change):
    rules = {"identityMode": "anonymous", "stripMetadata": True, "attachments": "reject", "location": "strip"}
    strict = policy("strict", **rules)
    lone.apply(tagged("r", "a:in", f"{outlet}:out", nativeMetadata=["rssi"]), policy("open", location="exact"))
    a = lone.plugin("a")
    rich = {"native": {"rssi": -90}, "attachments": [file("f", b"x")], "location": {"latitude": 1.5, "longitude": 2.5}}

    if change == "removed":
        lone.apply(strict)
    a.submit("in", "hello", **rich)
    lone.apply(strict) if change == "added" else lone.delete("Policy", "strict")
    read = reader(lone, outlet, attachments=True, location=True)

    (queued,) = read(1)
    assert queued["body"] == "[A User]\nhello\n[attachment omitted]"
    assert not any(queued.get(key) for key in rich)
    if change == "removed":
        a.submit("in", "hello", **rich)
        assert all(map(read(1)[0].get, rich))


@pytest.mark.parametrize("cause", ["queue", "missing"])
def test_held_messages_keep_their_order_and_attempts_through_a_restart(site, cause):
    held = plain("r", "api:in", "b:out", policies=["gate"])
    site.apply(held, plain("free", "api:free", "b:out"))
    if cause == "queue":
        site.apply(policy("gate", {"routes": ["r"]}, action="queue"))
    b = site.plugin("b")
    messages = send_all(site.api, "api:in", numbered(20))
    wait_equal(site.api.queue, {"failed": 20})
    site.wait_fate(site.send("api:free", "overtakes"), DELIVERED)
    assert site.metric("deliveries_held_total") >= 20

    site.restart(kill=False)
    again = site.plugin("b", at=1)
    messages += send_all(site.api, "api:in", numbered(5, "late"))
    wait_equal(site.api.queue, {"failed": 25, "delivered": 1})
    # A node that starts judges all that is held again, so they are briefly in other states.
    wait_equal(
        lambda: [(each["reason"], each["attempts"]) for each in site.api.deliveries(state="failed")], [("HELD", 0)] * 25
    )
    site.apply(policy("gate", action="allow"))

    assert again.wait_bodies(25) == numbered(20) + numbered(5, "late")
    assert b.bodies == ["overtakes"]
    site.wait_fate(messages[0], DELIVERED)
    assert site.copies(messages[0])["b:out"]["attempts"] == 1


def test_a_reader_gets_nothing_that_is_held(site):
    site.apply(plain("r", "api:in", "api:out"), policy("gate", {"types": ["bulk"]}, action="queue"))
    held = [site.send("api:in", body, kind="bulk") for body in numbered(3)]
    site.send("api:in", "overtakes")

    assert bodies(site[0].api.receive("out", 1)) == ["overtakes"]
    # Only a pull judges what housekeeping has put back in an `api:` queue.
    wait_equal(lambda: (site[0].api.pull("out"), site.fates(held[-1])), ([], {"api:out": HELD}))
    site.delete("Policy", "gate")

    assert [(each["body"], each["attempt"]) for each in site[1].api.receive("out", 3)] == [
        ("m0", 1),
        ("m1", 1),
        ("m2", 1),
    ]


def test_the_missing_policy_judges_what_waited_for_it(lone):
    lone.apply(tagged("r", "api:in", "b:out", policies=["gate"]))
    b = lone.plugin("b")
    doomed, spared = lone.send("api:in", "doomed", kind="spam"), lone.send("api:in", "spared")
    lone.wait_fate(spared, HELD)

    lone.apply(policy("gate", dropTypes=["spam"], identityMode="anonymous"))

    lone.wait_fate(doomed, DENIED)
    assert b.wait_bodies(1) == ["[Api User]\nspared"]


def test_deleting_a_policy_that_a_route_names_holds_its_traffic(lone):
    lone.apply(plain("r", "api:in", "b:out", policies=["gate"]), policy("gate", action="allow"))
    queued = lone.send("api:in", "queued")

    lone.delete("Policy", "gate")
    b = lone.plugin("b")

    lone.wait_fate(queued, HELD)
    lone.wait_fate(lone.send("api:in", "new"), HELD)
    assert b.sends == []


def test_a_message_is_held_while_another_network_is_down(site):
    site.apply(
        BRIDGE, plain("other", "api:other", "fibre:x"), policy("gate", {"adaptersDown": ["fibre"]}, action="queue")
    )
    b, message = site.plugin("b"), site.send("api:in", "hello")
    site.wait_fate(message, HELD)

    site.plugin("fibre", at=1)

    assert b.wait_bodies(1) == ["hello"]


def test_a_held_message_still_expires(lone):
    lone.apply(BRIDGE, policy("gate", action="queue"))
    b = lone.plugin("b")

    lone.wait_fate(lone.send("api:in", "hello", ttl_secs=1), ("expired", "TTL_EXPIRED"))

    assert b.sends == []


def test_quiet_hours_end_by_themselves(lone):
    end = (datetime.now(UTC) + timedelta(seconds=63)).replace(second=0, microsecond=0)
    hours = {"from": f"{end - timedelta(hours=1):%H:%M}", "until": f"{end:%H:%M}"}
    lone.apply(BRIDGE, policy("quiet", {"timeOfDay": hours}, action="queue"))
    b = lone.plugin("b")
    arrivals = timed(b, b.settle)
    quiet_until = time.monotonic() + end.timestamp() - time.time()

    lone.send("api:in", "good morning")

    assert b.wait_bodies(1, timeout=120) == ["good morning"]
    assert arrivals[0] >= quiet_until - 0.1
