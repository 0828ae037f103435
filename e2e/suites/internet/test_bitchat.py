"""The Bitchat adapter on a third party's relay, with `nostr-tools` as the phone."""

import pytest

from harness import wait_equal
from harness.nostr.scripted import ScriptedRelay
from suites.internet.common import tags
from suites.radio.common import conformance, gauge, heard, refusal_of, start, texts, wait_state
from suites.support import plain, wait_health

CHAT, HERE = 20000, ["g", "9q5f"]


def settings(*relays, **more):
    channels = {"general": {"geohash": "9Q5F", "nickname": "valley"}, "coast": {"geohash": "9q5b", "teleport": True}}
    return {"relays": [relay.url for relay in relays], "channels": channels, **more}


def test_a_place_crosses_both_ways_with_nicknames_and_enough_work_for_androids_filter(lab, relay, users, ann):
    node = start(lab, "bitchat", settings(relay))
    phone = users.watch(relay.url, {"kinds": [CHAT], "#g": ["9q5f"]})
    wait_state(node, node.api.send("api:out", "road is clear"), "transport_acknowledged")
    (event,) = phone(1)
    assert (event["content"], tags(event, "n"), tags(event, "nonce")[0][1]) == ("road is clear", [["valley"]], "12")
    assert users.call("work", event["id"]) >= 12

    ann.post(relay.url, "", HERE, kind=20001)
    ann.post(relay.url, "a smaller cell", ["g", "9q5fh"], kind=CHAT)
    ann.post(relay.url, "thanks", HERE, ["n", "ann"], kind=CHAT)
    assert [(it["body"], it["native"]["nickname"]) for it in heard(node)] == [("thanks", "ann")]


def test_each_place_has_a_key_of_its_own_that_outlasts_a_restart(lab, scripted):
    node = start(lab, "bitchat", settings(scripted, pow_bits=0), plain("coast", "api:coast", "bitchat:coast"))
    for source in ("api:out", "api:coast"):
        wait_state(node, node.api.send(source, "hello"), "transport_acknowledged")
    node.restart()
    node.api.send("api:out", "again")
    first, coast, again = scripted.wait_offered(3, kind=CHAT)
    assert first["pubkey"] == again["pubkey"] != coast["pubkey"]
    assert (tags(first, "t"), tags(coast, "t"), node.api.pull("in")) == ([], [["teleport"]], [])


def test_forgeries_presence_and_replays_do_not_cross_and_two_messages_of_one_moment_do(lab, scripted, ann):
    node = start(lab, "bitchat", settings(scripted) | {"channels": {"general": {"geohash": "9q5f"}}})
    one, two = ann.sign_all([{"kind": CHAT, "tags": [HERE], "content": text} for text in ("one", "two")])
    scripted.stored += [one, two]
    scripted.push(one | {"content": "forged"}, ann.sign("here", HERE, kind=20001), one, two)
    assert texts(node, 2) == ["one", "two"]
    wait_equal(lambda: gauge(node, "bitchat", "bad_signatures"), 1)
    node.restart()
    wait_health(node, "bitchat")
    scripted.push(ann.sign("three", HERE, kind=CHAT))
    assert texts(node) == ["three"]


def test_it_uses_the_five_nearest_relays_of_each_list(lab):
    relays = [ScriptedRelay(lab) for _ in range(7)]
    rows = [f"{relay.url},{34 + number},-118" for number, relay in enumerate(relays)]
    ios, android = lab.folder() / "ios.csv", lab.folder() / "android.csv"
    ios.write_text("\n".join(["Relay URL,Latitude,Longitude", *reversed(rows)]))
    android.write_bytes("\r\n".join(["\ufeffRelay URL,Latitude,Longitude", rows[5], ""]).encode())
    node = start(lab, "bitchat", settings(relay_files=[str(ios), str(android)]))
    node.api.send("api:out", "hello")
    assert len({relay.wait_offered(1, kind=CHAT)[0]["id"] for relay in relays[:6]}) == 1
    assert relays[6].connections == 0


def test_it_passes_the_plugin_test(relay):
    conformance("bitchat", settings(relay, pow_bits=4))


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"channels": {"a": {"geohash": "oslo"}}}, "`channels.a.geohash` must be"),
        ({"channels": {"a": {"geohash": "u4"}, "b": {"geohash": "U4"}}}, "that of another channel"),
        ({"relays": []}, "must name a relay"),
        ({"relay_files": ["/dev/null"]}, "/dev/null: it has no header"),
        ({"channels": {"a": {"geohash": "u4", "nickname": "a\nb"}}}, "`channels.a.nickname` must be one line"),
    ],
)
def test_a_bad_setting_is_named(change, words):
    assert words in refusal_of(
        "bitchat", {"relays": ["ws://127.0.0.1:1"], "channels": {"a": {"geohash": "u4"}}} | change
    )
