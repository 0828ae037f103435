"""From the broker to the node."""

import os
import signal

from harness import stays, wait_equal, wait_for
from suites.mqtt.rig import (
    PUBACK,
    PUBLISH,
    SUBACK,
    VERSIONS,
    Tap,
    connections,
    received,
    settings,
    start,
    wait_gauge,
)
from suites.support import numbered, plain, wait_health


@VERSIONS
def test_the_broker_is_acknowledged_only_after_the_commit(lab, broker, version):
    link = lab.proxy(broker.port)
    node = start(lab, broker, through=link, protocol=version)
    (adapter,) = node.pids_of("relayfabric-mqtt")
    tap = Tap(link)

    with node.frozen():
        broker.publish("in/a", "keep me")
        tap.wait("down", PUBLISH, 1)
        stays(lambda: tap.ids("up", PUBACK), [], seconds=0.5)
        os.kill(adapter, signal.SIGKILL)
        node.kill()
    node.start()

    assert received(node, 1) == ["keep me"]
    tap.wait("up", PUBACK, 1)


@VERSIONS
def test_acknowledgements_keep_the_order_of_arrival_and_cover_refusals(lab, broker, version):
    link = lab.proxy(broker.port)
    node = start(lab, broker, "in/#", "unrouted", through=link, protocol=version)
    tap = Tap(link)

    with node.frozen():
        broker.publish_lines("in/a", numbered(5))
        # The adapter can answer this one by itself, at once.
        broker.publish("in/a", b"x" * (15 * 2**20 + 1))
        broker.publish_lines("unrouted", numbered(30))
        broker.publish_lines("in/a", numbered(100, "late"))
        tap.wait("down", PUBLISH, 7)

    assert received(node, 105) == numbered(5) + numbered(100, "late")
    assert tap.wait("up", PUBACK, 136) == tap.ids("down", PUBLISH)


@VERSIONS
def test_an_acknowledgement_for_an_old_connection_is_not_sent_on_the_new_one(lab, version):
    broker = lab.mosquitto(persistence=False)
    link = lab.proxy(broker.port)
    node = start(lab, broker, through=link, protocol=version)
    old = Tap(link)

    with node.frozen():
        broker.publish("in/a", "old")
        (packet_id,) = old.wait("down", PUBLISH, 1)
        broker.restart()
        old.wait("down", SUBACK, 1)
        link.hold("down")
        broker.publish("in/a", "new")
        assert old.wait("down", PUBLISH, 2) == [packet_id, packet_id]

    assert received(node, 1) == ["old"]
    stays(lambda: old.ids("up", PUBACK), [], seconds=0.5)
    link.cut()
    link.restore()
    assert received(node, 1) == ["new"]


@VERSIONS
def test_a_redelivery_after_a_broken_link_is_not_routed_twice(lab, broker, version):
    link = lab.proxy(broker.port)
    node = start(lab, broker, through=link, protocol=version)
    tap = Tap(link)

    with node.frozen():
        broker.publish_lines("in/a", ["21.5"] * 3)
        tap.wait("down", PUBLISH, 3)
        link.cut()
        link.restore()
        tap.wait("down", PUBLISH, 6)
    broker.publish("in/a", "end")

    assert received(node, 4) == ["21.5"] * 3 + ["end"]


@VERSIONS
def test_it_subscribes_again_at_a_broker_that_forgot_the_session(lab, version):
    broker = lab.mosquitto(persistence=False)
    node = start(lab, broker, protocol=version)

    broker.restart()
    broker.wait_subscribed("in/#", count=2)
    broker.publish("in/a", "after")

    assert received(node, 1) == ["after"]


@VERSIONS
def test_what_is_published_while_the_node_is_away_arrives(lab, broker, version):
    node = start(lab, broker, protocol=version)
    assert node.stop() == 0

    broker.publish_lines("in/a", numbered(300))
    node.start()

    assert received(node, 300) == numbered(300)


@VERSIONS
def test_no_size_of_message_breaks_the_connection(lab, broker, version):
    node = start(lab, broker, protocol=version)
    fitting = ["a" * 10_241, "b" * 2**20]

    for payload in [*fitting, "c" * (2**20 + 1), "d" * (15 * 2**20 + 1), "e" * (17 * 2**20), "end"]:
        broker.publish("in/a", payload)

    assert received(node, 3) == [*fitting, "end"]
    # A version 5 broker keeps the largest to itself.
    wait_gauge(node, "dropped_oversize", 1 if version == "5" else 2)
    assert connections(broker) == 1


@VERSIONS
def test_what_a_full_backlog_leaves_unacknowledged_is_fetched_again_in_order(lab, version):
    broker = lab.mosquitto("max_inflight_messages 0")
    link = lab.proxy(broker.port)
    node = start(lab, broker, "in/#", "ballast", through=link, protocol=version)
    ballast = b"\xff" * 8 * 2**20

    with node.frozen():
        for body in numbered(15):
            broker.publish("ballast", ballast)
            broker.publish("in/a", body)
        wait_for(lambda: len(link.seen["down"]) > 15 * len(ballast), what="the adapter to read it all")
    broker.publish("in/a", "end")

    assert received(node, 16) == [*numbered(15), "end"]
    assert connections(broker) > 1


@VERSIONS
def test_a_full_node_empties_through_the_connection_that_filled_it(lab, broker, version):
    routes, limits = [plain("bridge", "mqtt:in", "mqtt:out")], {"global": {"queue_max": 100}}
    link = lab.proxy(broker.port)
    start(lab, broker, "in", through=link, routes=routes, limits=limits, protocol=version)
    out = lab.subscriber(broker, "out")

    link.hold("down")
    broker.publish_lines("in", numbered(600))
    link.restore()

    assert out.wait_count(600) == numbered(600)


def test_a_burst_of_10000_survives_mosquittos_default_queue_limit(lab):
    broker = lab.mosquitto("max_queued_messages 1000")
    node = start(lab, broker)

    with node.frozen():
        broker.publish_lines("in/a", numbered(10_000))

    assert received(node, 10_000) == numbered(10_000)


@VERSIONS
def test_a_retained_message_crosses_once_however_often_the_node_restarts(lab, broker, version):
    broker.publish("in/before", "from before our time", "-r")
    node = start(lab, broker, protocol=version)
    broker.publish("in/state", "live", "-r")
    assert received(node, 1) == ["live"]

    node.restart()
    wait_health(node, "mqtt")
    broker.publish("in/a", "end")

    assert received(node, 1) == ["end"]


@VERSIONS
def test_a_filter_that_left_the_configuration_is_unsubscribed(lab, broker, version):
    node = start(lab, broker, "in/old", "in/kept", protocol=version)
    broker.publish("in/old", "wanted")
    assert received(node, 1) == ["wanted"]
    assert node.stop() == 0
    broker.publish("in/old", "stray")

    node.write_config(settings(broker, "in/kept", protocol=version))
    node.start()
    broker.wait_log(r"(?m)^\d+: relayfabric in/old$")
    broker.publish("in/old", "never sent to us")
    broker.publish("in/kept", "end")

    assert received(node, 1) == ["end"]
    wait_gauge(node, "ignored_stray", 1)


@VERSIONS
def test_filters_that_cover_each_other_give_one_copy_at_any_qos(lab, broker, version):
    node = start(lab, broker, "in/a", "in/#", "in/+", protocol=version)

    for qos in (0, 1, 2):
        broker.publish("in/a", f"qos {qos}", "-q", qos)
        assert received(node, 1) == [f"qos {qos}"]
    broker.publish("in/a", "")

    assert received(node, 1) == [""]
    wait_equal(node.api.queue, {"delivered": 4})


def test_a_publishers_own_id_makes_a_repeat_a_duplicate(lab, broker):
    node = start(lab, broker)

    for body, name in [("first", "1"), ("again", "1"), ("second", "2")]:
        broker.publish("in/a", body, "-V", 5, "-D", "publish", "user-property", "relayfabric-id", name)

    assert received(node, 2) == ["first", "second"]
