"""MQTT to MQTT through the real adapter: a burst, and crashes under traffic."""

import os
import signal

import pytest

from harness import wait_equal, wait_for
from suites.support import (
    config,
    first_copies,
    mqtt,
    mqtt_traffic,
    numbered,
    plain,
    wait_drained,
    wait_none_lost,
)


@pytest.fixture
def node(lab, broker, store):
    bridge = config(plain("bridge", "mqtt:in", "mqtt:out"), plugins={"mqtt": mqtt(broker, "in")})
    node = lab.node(bridge, store=store, env={"SWITCHYARD_LEASE": "5s"})
    broker.wait_subscribed("in")
    return node


@pytest.fixture
def out(lab, broker):
    return lab.subscriber(broker, "out")


def wait_flowing(out):
    out.wait_count(len(out.texts) + 100)


def assert_nothing_lost(node, traffic, out):
    wait_none_lost(traffic.acknowledged, lambda: out.texts)
    assert wait_drained(node).keys() == {"delivered"}


def test_a_burst_of_10000_arrives_whole_and_in_order(lab, broker, store, out):
    node = lab.node(config(plain("bridge", "mqtt:in", "mqtt:out"), plugins={"mqtt": mqtt(broker, "in")}), store=store)
    broker.wait_subscribed("in")
    bodies = [body.ljust(200, ".") for body in numbered(10_000)]

    broker.publish_lines("in", bodies)

    out.wait_count(len(bodies), timeout=240)
    wait_equal(node.api.queue, {"delivered": len(bodies)})
    assert out.texts == bodies


def test_none_is_lost_when_the_node_is_killed(node, broker, out):
    with mqtt_traffic(broker, "in") as traffic:
        for _ in range(2):
            wait_flowing(out)
            node.kill()
            traffic.flow()
            node.start()
        wait_flowing(out)

    assert_nothing_lost(node, traffic, out)
    assert first_copies(out.texts) == traffic.acknowledged


def test_none_is_lost_when_the_adapter_is_killed(node, broker, out):
    with mqtt_traffic(broker, "in") as traffic:
        wait_flowing(out)
        (adapter,) = node.pids_of("relayfabric-mqtt")
        os.kill(adapter, signal.SIGKILL)
        wait_for(lambda: set(node.pids_of("relayfabric-mqtt")) - {adapter}, what="a new adapter")
        wait_flowing(out)

    assert_nothing_lost(node, traffic, out)
    assert node.api.plugin("mqtt")["restarts"] == 1


def test_none_is_lost_when_the_broker_restarts(node, broker, out):
    with mqtt_traffic(broker, "in") as traffic:
        wait_flowing(out)
        broker.restart()
        traffic.flow()
        wait_flowing(out)

    assert_nothing_lost(node, traffic, out)


def test_a_graceful_restart_neither_loses_nor_repeats(node, broker, out):
    with mqtt_traffic(broker, "in") as traffic:
        for _ in range(2):
            wait_flowing(out)
            assert node.stop() == 0
            node.start()
        wait_flowing(out)

    assert_nothing_lost(node, traffic, out)
    assert out.texts == traffic.acknowledged
