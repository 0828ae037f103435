"""Each criterion of §26 and each filter of §81 tells one message from another that differs in little else."""

from datetime import datetime, timedelta, timezone

import pytest

from harness import adapter, policy, quota, wait_equal
from suites.policy.parts import DENIED, WAITING, file, plain, tagged, verdict
from suites.support import wait_health

RADIOS = [adapter(name, protocol="meshtastic") for name in ("north", "south")]
SOURCES = "north:# south:# web:#"

#: The criteria, a message that meets them, and one that does not. By default a message is from north:chat.
CASES = {
    "source protocol": ({"sourceProtocols": ["meshtastic"]}, {"via": "south"}, {"via": "web"}),
    "source instance": ({"sources": ["north:#"]}, {"via": "north"}, {"via": "south"}),
    "source endpoint": ({"sources": ["north:ops/+"]}, {"endpoint": "ops/fire"}, {"endpoint": "chat/fire"}),
    "sender": ({"senders": ["!ab12cd34"]}, {"sender": "!ab12cd34"}, {"sender": "!ab12cd35"}),
    "type": ({"types": ["telemetry", "alert"]}, {"kind": "alert"}, {"kind": "text"}),
    "priority": ({"priorities": ["bulk"]}, {"priority": "bulk"}, {"priority": "background"}),
    "content metadata": (
        {"metadata": [{"key": "lang", "equals": "es"}]},
        {"native": {"lang": "es"}},
        {"native": {"lang": "en"}},
    ),
    "metadata that is present": ({"metadata": [{"key": "via_mqtt"}]}, {"native": {"via_mqtt": True}}, {}),
    "a weak signal": (
        {"metadata": [{"key": "rssi", "max": -110}]},
        {"native": {"rssi": -110}},
        {"native": {"rssi": -109}},
    ),
    "a clear signal": ({"metadata": [{"key": "snr", "min": 2.5}]}, {"native": {"snr": 2.5}}, {"native": {"snr": 2.25}}),
    "least size": ({"minBytes": 10}, {"body": "ééééé"}, {"body": "123456789"}),
    "greatest size": ({"maxBytes": 10}, {"body": "ééééé"}, {"body": "hello", "attachments": [file("f", b"123456")]}),
    "binary data": ({"content": ["binary"]}, {"body": "a\x00b"}, {"body": "a\tb\n"}),
    "a file": ({"content": ["binary"]}, {"attachments": [file("f", b"x")]}, {}),
    "malformed Unicode": ({"content": ["malformed-unicode"]}, {"body": "photo\u202egpj.exe"}, {"body": "שלום é"}),
    "a pile of marks": (
        {"content": ["malformed-unicode"]},
        {"body": "z" + "\u0301" * 40},
        {"body": "Vie\u0323\u0302t"},
    ),
    "a dangerous command": ({"content": ["dangerous-command"]}, {"body": "ok\nAT+RESET"}, {"body": "AT the gate"}),
    "spam": ({"text": r"(?i)free\s+crypto"}, {"body": "Get FREE  crypto"}, {"body": "free of crypto"}),
    "spam with a hidden character": ({"text": "crypto"}, {"body": "cry\u202dpto"}, {"body": "cry pto"}),
    "two at once": ({"types": ["alert"], "senders": ["n1"]}, {"kind": "alert"}, {"kind": "alert", "sender": "n2"}),
}


@pytest.mark.parametrize("case", CASES)
def test_a_route_and_a_policy_match_on(lone, case):
    criteria, meets, misses = CASES[case]
    lone.apply(
        *RADIOS,
        plain("picky", SOURCES, "out:picky", match=criteria),
        plain("all", SOURCES, "out:all"),
        policy("no", criteria | {"routes": ["all"]}, action="deny"),
    )
    plugins = {name: lone.plugin(name) for name in ("north", "south", "web")}

    def fates(via="north", **fields):
        return lone.fates(plugins[via].submit(**{"endpoint": "chat", "body": "hello"} | fields)["message_id"])

    assert fates(**meets) == {"out:picky": WAITING, "out:all": DENIED}
    assert fates(**misses) == {"out:all": WAITING}


@pytest.mark.parametrize(
    ("criteria", "denied"),
    [
        ({"destinations": ["north:#"]}, {"north:a", "north:b"}),
        ({"destinations": ["north:b", "web:+"]}, {"north:b", "web:a"}),
        ({"destinationProtocols": ["meshtastic"]}, {"north:a", "north:b", "south:a"}),
        ({"destinationProtocols": ["south"]}, {"south:a"}),
        ({"securityModes": ["gateway"]}, {"north:a", "north:b", "south:a", "web:a"}),
        ({"securityModes": ["sealed", "signed"]}, set()),
    ],
    ids=["adapter", "endpoint", "protocol", "adapter as protocol", "its security mode", "another security mode"],
)
def test_a_policy_matches_on_where_and_how_a_copy_goes(lone, criteria, denied):
    lone.apply(*RADIOS, plain("r", "api:in", "north:a north:b south:a web:a"), policy("no", criteria, action="deny"))

    fates = lone.fates(lone.send("api:in", "hello"))

    assert len(fates) == 4
    assert {to for to, fate in fates.items() if fate == DENIED} == denied


def test_a_pseudonym_matches_on_the_route_where_it_was_seen(lone):
    lone.apply(tagged("one", "api:in", "api:one"), tagged("two", "api:in", "out:two"))
    lone.send("api:in", "spam", sender="troll")
    (seen,) = lone.api.receive("one", 1)

    lone.apply(policy("ban", {"pseudonyms": [seen["sender"]]}, action="deny"))

    assert lone.fates(lone.send("api:in", "more", sender="troll")) == {"api:one": DENIED, "out:two": WAITING}
    assert lone.fates(lone.send("api:in", "more", sender="alice")) == {"api:one": WAITING, "out:two": WAITING}


def test_the_time_of_day_is_taken_in_its_zone_and_may_span_midnight(lone):
    there = datetime.now(timezone(timedelta(hours=5, minutes=30)))
    before, after = (f"{there + timedelta(hours=shift):%H:%M}" for shift in (-1, 1))
    windows = {
        "now": {"from": before, "until": after, "timeZone": "Asia/Kolkata"},
        "the-rest": {"from": after, "until": before, "timeZone": "Asia/Kolkata"},
        "now-utc": {"from": before, "until": after},
        "the-rest-utc": {"from": after, "until": before},
    }
    lone.apply(*(plain(name, "api:in", f"out:{name}", match={"timeOfDay": hours}) for name, hours in windows.items()))

    assert set(lone.fates(lone.send("api:in", "hello"))) == {"out:now", "out:the-rest-utc"}


def test_trust_domains_restrict_the_routes_that_declare_them(lone):
    outward = {"ingress": "untrusted", "gateway": "trusted", "destination": "external"}
    lone.apply(
        plain("outward", "api:in", "out:outward", trust=outward),
        plain("inward", "api:in", "out:inward", trust=outward | {"destination": "trusted"}),
        plain("silent", "api:in", "out:silent"),
        policy("no", {"trust": {"ingress": "untrusted", "destination": "external"}}, action="deny"),
    )

    fates = lone.fates(lone.send("api:in", "hello"))

    assert fates == {"out:outward": DENIED, "out:inward": WAITING, "out:silent": WAITING}


def test_network_availability_and_route_health_are_those_of_the_whole_cluster(site):
    watchers = {"adaptersUp": "fibre", "adaptersDown": "fibre", "routesUp": "main", "routesDown": "main"}
    site.apply(
        plain("main", "api:elsewhere", "fibre:out"),
        *(plain(key.lower(), "api:in", f"out:{key}", match={key: [name]}) for key, name in watchers.items()),
    )

    def wait_taken(*expected):
        wait_equal(lambda: set(site.fates(site.send("api:in", "hello", at=0))), {f"out:{key}" for key in expected})

    wait_taken("adaptersDown", "routesDown")
    fibre = site.plugin("fibre", at=1)
    wait_taken("adaptersUp", "routesUp")
    site.apply(plain("main", "api:elsewhere", "fibre:out", policies=["missing"]))
    wait_taken("adaptersUp", "routesDown")
    site.apply(plain("main", "api:elsewhere", "fibre:out"))
    fibre.send({"t": "health", "state": "down"})
    wait_health(site[1], "fibre", "down")
    wait_taken("adaptersDown", "routesDown")


def test_unless_makes_an_allow_list(lone):
    lone.apply(plain("r", "api:in", "out:x"), policy("members", spec={"unless": {"senders": ["ann"]}}, action="deny"))

    assert lone.fates(lone.send("api:in", "hello", sender="ann")) == {"out:x": WAITING}
    assert lone.fates(lone.send("api:in", "hello", sender="bob")) == {"out:x": DENIED}


def test_a_policy_may_apply_only_where_it_is_named(lone):
    lone.apply(
        plain("named", "api:in", "out:named", policies=["no"]),
        plain("other", "api:in", "out:other"),
        policy("no", spec={"onlyWhereNamed": True}, action="deny"),
    )

    assert lone.fates(lone.send("api:in", "hello")) == {"out:named": DENIED, "out:other": WAITING}


def test_a_quota_counts_only_what_it_matches(lone):
    lone.apply(plain("r", "api:in", "out:x"), quota("q", {"types": ["telemetry"]}, ingress=[{"messages": 1}]))

    receipts = lone.batch("api:in", [{"kind": kind} for kind in ("text", "telemetry", "telemetry", "text")])

    assert list(map(verdict, receipts)) == ["accepted", "accepted", "RATE_LIMITED", "accepted"]


def test_patterns_that_would_backtrack_without_end_are_answered(lone):
    patterns = [r"^(a+)+$", r"^(a|aa)*b$", r"(.*a){20}b"]
    policies = [policy(f"p{number}", {"text": text}, action="deny") for number, text in enumerate(patterns)]
    lone.apply(plain("r", "api:in", "out:x"), *policies)

    assert lone.fates(lone.send("api:in", "a" * 100_000 + "!")) == {"out:x": WAITING}
    assert lone.fates(lone.send("api:in", "a" * 100_000)) == {"out:x": DENIED}


@pytest.mark.parametrize("pattern", [r"(a)\1", r"(?=a)b", r"(\w{500}){500}", "("])
def test_a_pattern_that_cannot_be_matched_in_linear_time_and_bounded_space_is_refused(lone, pattern):
    answer = lone.offer_resources(policy("spam", {"text": pattern}, action="deny"))

    assert answer.status == 422
    assert "spec.match.text" in answer.text
