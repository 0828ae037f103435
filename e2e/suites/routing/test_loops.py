"""A message that comes back must stop, however little the network carries for us."""

import pytest

from harness import EXTENSIONS, wait_equal, wait_for
from suites.support import config, dead, mqtt, plain, tagged, wait_drained, wait_fate, wait_health

ROUTE_KINDS = pytest.mark.parametrize("route", [tagged, plain])


def wait_loop_ended(node):
    """A loop has one copy under way at a time, so its dead letter is its end. Returns the copies that were sent."""
    (letter,) = wait_for(lambda: node.api.deliveries(state="dead_letter"), what="a dead letter")
    counts = wait_drained(node)
    assert counts["dead_letter"] == 1
    return letter["reason"], counts["delivered"]


def echo(plugin, *carried):
    """Makes the plugin's network hand back everything that it is sent, with these keys of the frame."""

    def answer(send):
        plugin.settle(send)
        plugin.inbound(send["endpoint"], send["body"], sender="gateway", **{key: send[key] for key in carried})

    plugin.handlers["send"] = answer


@ROUTE_KINDS
@pytest.mark.parametrize("version", ["5", "3.1.1"])
def test_two_topics_bridged_both_ways_get_one_copy_each(lab, broker, route, version):
    routes = route("there", "mqtt:t/a", "mqtt:t/b"), route("back", "mqtt:t/b", "mqtt:t/a")
    node = lab.node(config(*routes, plugins={"mqtt": mqtt(broker, "t/#", protocol=version)}))
    broker.wait_subscribed("t/#")
    watcher = lab.subscriber(broker, "t/#")

    # Each is published after the copy of the one before, so an echo of that copy is routed ahead of it.
    for number, topic in enumerate(["t/a", "t/b", "t/a"], start=1):
        broker.publish(topic, f"m{number}")
        watcher.wait_count(2 * number)

    assert wait_drained(node)["delivered"] == 3
    seen = [(message.topic, message.text[-2:]) for message in watcher.messages]
    assert seen == [("t/a", "m1"), ("t/b", "m1"), ("t/b", "m2"), ("t/a", "m2"), ("t/a", "m3"), ("t/b", "m3")]


# With neither a tag nor a trail, each lap would be exactly a sensor repeating its reading.
@pytest.mark.parametrize(("route", "version"), [(tagged, "5"), (plain, "5"), (tagged, "3.1.1")])
def test_a_loop_through_two_adapters_on_one_broker_ends(lab, broker, route, version):
    plugins = {
        "east": mqtt(broker, "t/a", client_id="east", protocol=version),
        "west": mqtt(broker, "t/b", client_id="west", protocol=version),
    }
    # Each adapter publishes where the other listens, so neither can tell the message for its own.
    node = lab.node(config(route("ab", "east:t/a", "east:t/b"), route("ba", "west:t/b", "west:t/a"), plugins=plugins))
    for name in plugins:
        wait_health(node, name)
    broker.wait_subscribed("t/a")
    broker.wait_subscribed("t/b")
    watcher = lab.subscriber(broker, "t/#")

    broker.publish("t/a", "round and round")

    reason, copies = wait_loop_ended(node)
    assert reason in ("ROUTE_LOOP", "HOP_LIMIT")
    assert 1 <= copies <= (2 if version == "5" else 8)
    assert len(watcher.wait_count(1 + copies)) == 1 + copies


@pytest.mark.parametrize(("route", "ending"), [(tagged, ("ROUTE_LOOP", 1)), (plain, ("HOP_LIMIT", 8))])
def test_a_loop_through_echoing_v1_plugins_ends(lab, store, route, ending):
    node = lab.node(config(route("chat", "a:room b:room", "a:room b:room")), store=store)
    a, b = node.plugin("a"), node.plugin("b")
    echo(a)
    echo(b)

    a.inbound("room", "round and round")

    assert wait_loop_ended(node) == ending


def test_the_trail_ends_a_loop_even_when_the_text_changes(lab):
    node = lab.node(config(plain("chat", "a:room b:room", "a:room b:room")))
    a, b = node.plugin("a", EXTENSIONS), node.plugin("b", EXTENSIONS)
    a.submit("room", "hello")
    send = b.next()

    returned = b.submit("room", "somebody said: hello", trail=send["trail"])

    wait_fate(node, returned["message_id"], dead("ROUTE_LOOP"))
    assert node.api.trace(returned["message_id"])["hops"] == 1


def test_a_route_that_allows_revisits_is_ended_by_the_hop_limit(lab):
    node = lab.node(config(plain("chat", "a:room b:room", "a:room b:room", allow_revisit=True), hop_limit=5))
    a, b = node.plugin("a", EXTENSIONS), node.plugin("b", EXTENSIONS)
    echo(a, "trail")
    echo(b, "trail")

    a.submit("room", "round and round")

    assert wait_loop_ended(node) == ("HOP_LIMIT", 5)


def test_tags_from_other_gateways_count_as_hops(lab):
    node = lab.node(config(tagged("out", "a:room", "b:room"), hop_limit=3))
    a, b = node.plugin("a", EXTENSIONS), node.plugin("b", settle=True)

    too_far = a.submit("room", "[MESH-0001]\n[MQTT-00A2]\n[SIGN-FFFF]\nhello")
    a.submit("room", "[MESH-0001]\n[MQTT-00A2]\nhello")

    wait_fate(node, too_far["message_id"], dead("HOP_LIMIT"))
    assert b.next()["body"].endswith("]\n> [MESH-0001]\n> [MQTT-00A2]\nhello")


def test_people_who_answer_ok_with_ok_are_not_a_loop(lab):
    node = lab.node(config(plain("chat", "a:room b:room", "a:room b:room")))
    a, b = node.plugin("a", settle=True), node.plugin("b", settle=True)

    for _ in range(2):
        a.inbound("room", "ok", sender="alice")
        assert b.next()["body"] == "ok"
        b.inbound("room", "ok", sender="bob")
        assert a.next()["body"] == "ok"

    wait_equal(node.api.queue, {"delivered": 4})


def test_a_crowd_that_says_ok_is_not_a_loop(lab):
    node = lab.node(config(plain("chat", "a:room b:room", "a:room b:room")))
    sides = node.plugin("a", settle=True), node.plugin("b", settle=True)

    for number in range(20):
        sides[number % 2].inbound("room", "ok", sender=f"person {number}")
        assert sides[1 - number % 2].next()["body"] == "ok"


@pytest.mark.parametrize("version", ["5", "3.1.1"])
def test_two_bridged_topics_that_keep_saying_the_same_are_not_a_loop(lab, broker, version):
    both = plain("both", "mqtt:t/a mqtt:t/b", "mqtt:t/a mqtt:t/b")
    node = lab.node(config(both, plugins={"mqtt": mqtt(broker, "t/#", protocol=version)}))
    broker.wait_subscribed("t/#")

    for number in range(1, 13):
        broker.publish("t/a" if number % 2 else "t/b", "ON")
        wait_equal(node.api.queue, {"delivered": number})
