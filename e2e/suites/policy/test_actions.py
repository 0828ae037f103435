"""Each action of §37, and what happens when several meet."""

import re

import pytest

from harness import VOUCHED, adapter, policy, quota, wait_equal
from suites.policy.parts import DELIVERED, DENIED, LIMITED, WAITING, hourly, plain, tagged, verdict
from suites.policy.people import Person
from suites.support import wait_drained

MARKED = {"types": ["marked"]}
BRIDGE = plain("r", "a:in api:in", "b:out")


def marked_and_not(site, *resources, body="hello", **fields):
    """What the destination gets of a message that has the type `marked`, and of one that does not."""
    site.apply(*resources)
    a, b = site.plugin("a"), site.plugin("b")
    for kind in ("marked", "text"):
        a.submit("in", body, kind=kind, **fields)
    return b.next(), b.next()


def test_allow_opens_a_route_that_denies_by_default(lone):
    lone.apply(plain("r", "api:in", "b:out", defaultAction="deny"), policy("yes", MARKED, action="allow"))
    b = lone.plugin("b")

    lone.wait_fate(lone.send("api:in", "unasked"), DENIED)
    lone.wait_fate(lone.send("api:in", "allowed", kind="marked"), DELIVERED)

    assert b.bodies == ["allowed"]


@pytest.mark.parametrize("rules", [{"action": "deny"}, {"dropTypes": ["marked"]}], ids=["deny", "dropTypes"])
def test_deny_makes_a_dead_letter_that_names_its_policy(lone, rules):
    lone.apply(BRIDGE, policy("no", MARKED if "action" in rules else None, **rules))
    b = lone.plugin("b")

    denied = lone.send("api:in", "denied", kind="marked")
    lone.send("api:in", "passed")

    assert b.wait_bodies(1) == ["passed"]
    assert lone.fates(denied) == {"b:out": DENIED}
    assert lone.copies(denied)["b:out"]["policies"] == ["no"]
    lone.wait_metric("policy_denials_total", 1)


def test_drop_keeps_nothing_of_a_message(lone):
    lone.apply(BRIDGE, policy("no", MARKED, action="drop"))
    a, b = lone.plugin("a"), lone.plugin("b")

    assert verdict(a.submit("in", "dropped", kind="marked")) == "POLICY_DROPPED"
    a.submit("in", "passed")

    assert b.wait_bodies(1) == ["passed"]
    assert wait_drained(lone[0]) == {"delivered": 1}


def test_a_dropped_copy_cannot_be_retried_and_a_denied_one_only_once_it_is_allowed(lone):
    lone.apply(
        plain("r", "api:in", "b:dropped b:denied"),
        policy("drop", {"destinations": ["b:dropped"]}, action="drop"),
        policy("deny", {"destinations": ["b:denied"]}, action="deny"),
    )
    b, message = lone.plugin("b"), lone.send("api:in", "hello")
    dropped = ("dead_letter", "POLICY_DROPPED")

    lone.api.post("/v1/queue/retry", {})
    lone.wait_fates(message, {"b:dropped": dropped, "b:denied": DENIED})
    lone.delete("Policy", "drop")
    lone.delete("Policy", "deny")
    lone.api.post("/v1/queue/retry", {})

    lone.wait_fates(message, {"b:dropped": dropped, "b:denied": DELIVERED})
    assert [send["endpoint"] for send in b.sends] == ["denied"]


def test_truncate(lone):
    marked, other = marked_and_not(lone, BRIDGE, policy("p", MARKED, maxPayloadBytes=40), body="x" * 100)

    assert (marked["body"], other["body"]) == ("x" * 37 + "…", "x" * 100)


def test_transform(lone):
    marked, other = marked_and_not(lone, BRIDGE, policy("p", MARKED, template="ALERT: {body}"))

    assert (marked["body"], other["body"]) == ("ALERT: hello", "hello")


def test_strip_metadata(lone):
    route = plain("r", "a:in", "b:out", nativeMetadata=["rssi"])

    marked, other = marked_and_not(lone, route, policy("p", MARKED, stripMetadata=True), native={"rssi": -90, "id": 7})

    assert (marked.get("native", {}), other["native"]) == ({}, {"rssi": -90})


def test_anonymize(lone):
    marked, other = marked_and_not(lone, tagged("r", "a:in", "b:out"), policy("p", MARKED, identityMode="anonymous"))

    assert marked["body"] == "[A User]\nhello"
    assert re.fullmatch(r"\[A-[0-9A-F]{4}\]\nhello", other["body"])


def test_pseudonymize(lone):
    lone.apply(tagged("r", "a:chat b:chat", "api:out", identityMode="linked", commands=["link"]))
    one, other = (Person(lone, lone.plugin(name, direct_messages=True), "ann") for name in "ab")
    one.ask("/link b ann Ann")
    other.ask(f"/link {other.codes[-1]}")
    assert one.tag() == "Ann"

    lone.apply(policy("p", identityMode="pseudonymous"))

    assert re.fullmatch("A-[0-9A-F]{4}", one.tag())


def test_a_policy_cannot_show_a_sender_more_openly_than_the_route_does(lone):
    route = tagged("r", "a:in", "b:out", identityMode="anonymous")

    marked, _ = marked_and_not(lone, route, policy("p", MARKED, identityMode="pseudonymous"))

    assert marked["body"] == "[A User]\nhello"


@pytest.mark.parametrize(("rule", "claim"), [("requireSignature", "signed"), ("requireEncryption", "encrypted")])
def test_a_requirement_is_met_by_what_the_adapter_vouches_for(lone, rule, claim):
    sure = adapter("sure", vouches={claim: True})
    lone.apply(sure, plain("r", "a:in sure:in api:in", "b:out"), policy("p", **{rule: True}))
    a, sure = lone.plugin("a"), lone.plugin("sure")

    def fate(plugin, **fields):
        return lone.fates(plugin.submit("in", "hello", **fields)["message_id"])["b:out"]

    assert fate(a) == DENIED
    assert fate(a, security=VOUCHED | {claim: False}) == DENIED
    assert fate(a, native={claim: True, "security": VOUCHED}) == DENIED
    assert fate(a, security={claim: True}) == WAITING
    assert fate(sure) == WAITING
    assert fate(sure, security={claim: False}) == DENIED
    assert lone.fates(lone.send("api:in", "hello")) == {"b:out": DENIED}
    assert lone.fates(lone.send("api:in", "hello", security={claim: True})) == {"b:out": WAITING}
    assert lone.plugin("b").wait_bodies(3) == ["hello"] * 3


def test_rate_limit_is_shared_by_all_that_match_on_every_router(site):
    site.apply(BRIDGE, policy("slow", MARKED, rateLimit=hourly(2)))

    statuses = [site.offer("api:in", "hi", at, kind="marked", sender=f"s{at}").status for at in range(4)]

    assert statuses == [202, 202, 429, 429]
    assert site.offer("api:in", "hi").status == 202


def test_only_the_copies_that_are_over_a_rate_are_stopped(lone):
    lone.apply(plain("r", "api:in", "b:slow b:fast"), policy("slow", {"destinations": ["b:slow"]}, rateLimit=hourly(1)))

    assert lone.fates(lone.send("api:in", "one")) == {"b:slow": WAITING, "b:fast": WAITING}
    assert lone.fates(lone.send("api:in", "two")) == {"b:slow": LIMITED, "b:fast": WAITING}


@pytest.mark.parametrize(("rule", "reached"), [("redirect", ["audit"]), ("mirror", ["audit", "out"])])
def test_redirect_and_mirror(site, rule, reached):
    site.apply(BRIDGE, policy("p", MARKED, **{rule: ["b:audit"]}))
    b = site.plugin("b")

    site.wait_fates(site.send("api:in", "marked", kind="marked"), {f"b:{name}": DELIVERED for name in reached})
    site.wait_fates(site.send("api:in", "other"), {"b:out": DELIVERED})

    assert sorted((send["body"], send["endpoint"]) for send in b.sends) == [
        *(("marked", name) for name in reached),
        ("other", "out"),
    ]


@pytest.mark.parametrize(("rule", "reached"), [("redirect", {"b:two"}), ("mirror", {"b:one", "b:two"})])
def test_policies_that_point_at_each_other_divert_once(lone, rule, reached):
    ring = [("one", "two"), ("two", "three"), ("three", "one")]
    lone.apply(
        plain("r", "api:in", "b:one"),
        *(policy(name, {"destinations": [f"b:{name}"]}, **{rule: [f"b:{onward}"]}) for name, onward in ring),
    )
    lone.plugin("b")

    lone.wait_fates(lone.send("api:in", "hello"), dict.fromkeys(reached, DELIVERED))

    assert wait_drained(lone[0]) == {"delivered": len(reached)}


@pytest.mark.parametrize("rule", ["redirect", "mirror"])
@pytest.mark.parametrize("carries_trail", [True, False], ids=["with a trail", "without"])
def test_a_diverted_copy_that_its_network_brings_back_stops(lone, rule, carries_trail):
    lone.apply(tagged("r", "api:in b:one b:two", "b:out"), policy("p", **{rule: ["b:one", "b:two"]}))
    b = lone.plugin("b")

    def echo(send):
        # Before the result, so that an empty queue means that no echo is on its way.
        b.inbound(send["endpoint"], send["body"], **({"trail": send["trail"]} if carries_trail else {}))
        b.settle(send)

    b.handlers["send"] = echo
    lone.send("api:in", "hello")

    first_round = 2 if rule == "redirect" else 3
    wait_equal(lambda: len(b.acks), first_round)
    assert wait_drained(lone[0])["delivered"] == len(b.sends) == first_round
    assert {each["reason"] for each in lone.api.deliveries(state="dead_letter")} == {"ROUTE_LOOP"}


def test_a_diverted_copy_meets_the_policies_of_both_destinations(lone):
    lone.apply(
        tagged("r", "api:in", "b:out"),
        policy("copy", {"destinations": ["b:out"]}, mirror=["b:audit", "b:closed"], identityMode="anonymous"),
        policy("short", {"destinations": ["b:audit"]}, maxPayloadBytes=40),
        policy("no", {"destinations": ["b:closed"]}, action="deny"),
    )
    b = lone.plugin("b")

    lone.wait_fates(lone.send("api:in", "x" * 50), {"b:out": DELIVERED, "b:audit": DELIVERED, "b:closed": DENIED})

    assert {send["endpoint"]: send["body"] for send in b.sends} == {
        "out": "[Api User]\n" + "x" * 50,
        "audit": "[Api User]\n" + "x" * 26 + "…",
    }


@pytest.mark.parametrize("name", ["a-first", "z-last"])
def test_a_denial_wins_over_everything_whatever_its_name(lone, name):
    lone.apply(
        plain("r", "api:in", "b:out", priority="emergency"),
        quota("grant", grantEmergency=True),
        policy(name, action="deny"),
        policy("m-allow", action="allow"),
        policy("m-queue", action="queue"),
        policy("m-redirect", redirect=["b:elsewhere"]),
        policy("m-mirror", mirror=["b:audit"]),
    )

    assert lone.fates(lone.send("api:in", "mayday", priority="emergency")) == {"b:out": DENIED}


def test_of_several_limits_the_strictest_holds(lone):
    limits = [policy(name, maxPayloadBytes=size) for name, size in [("a", 90), ("b", 40), ("c", 60)]]

    marked, _ = marked_and_not(lone, BRIDGE, *limits, body="x" * 100)

    assert len(marked["body"].encode()) == 40
