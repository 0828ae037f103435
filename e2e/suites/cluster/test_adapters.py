"""Adapter pods: they attach to any router, fail over, and never open their backend twice."""

import re

import pytest

from harness import EXTENSIONS, adapter, manifests, route, wait_equal, wait_for
from suites.cluster.parts import BRIDGE, SHORT_LEASE, holder, router_id, standby
from suites.support import (
    first_copies,
    mqtt,
    mqtt_traffic,
    numbered,
    repeated,
    wait_drained,
    wait_health,
    wait_none_lost,
)

CLIENT_ID = "the-only-bridge"


@pytest.fixture
def cluster(lab):
    cluster = lab.cluster(3, env=SHORT_LEASE)
    bridge = route("bridge", ["mqtt:in"], ["mqtt:out"], render={"tag": "none"})
    cluster[0].api.apply(manifests(adapter("mqtt"), bridge))
    return cluster


@pytest.fixture
def start_pod(lab, cluster, broker):
    token, settings = cluster[0].api.adapter_token("mqtt"), mqtt(broker, "in", client_id=CLIENT_ID)["config"]
    return lambda *routers: lab.remote_adapter("relayfabric-mqtt", "mqtt", settings, routers, token)


@pytest.fixture
def out(lab, broker):
    return lab.subscriber(broker, "out")


def flow(out):
    out.wait_count(len(out.texts) + 50)


def connections(broker):
    return len(re.findall(rf"New client connected from \S+ as {CLIENT_ID} ", broker.log))


def assert_never_connected_twice(broker):
    assert f"Client {CLIENT_ID} already connected" not in broker.log


def test_mqtt_reaches_mqtt_through_pods_on_different_routers(lab, broker, out):
    cluster = lab.cluster(3)
    bridge = route("bridge", ["field:in"], ["ops:out"], render={"tag": "none"})
    cluster[2].api.apply(manifests(adapter("field"), adapter("ops"), bridge))
    for name, router, topics in (("field", cluster[0], ["in"]), ("ops", cluster[1], [])):
        token = cluster[2].api.adapter_token(name)
        lab.remote_adapter("relayfabric-mqtt", name, mqtt(broker, *topics)["config"], [router], token)
        wait_health(cluster[2], name)
    broker.wait_subscribed("in")
    bodies = numbered(1000)

    broker.publish_lines("in", bodies)

    assert out.wait_count(len(bodies)) == bodies
    assert cluster[1].metric("handoff_envelopes_total", direction="received") > 0


def test_a_pod_moves_on_when_its_router_is_killed(cluster, start_pod, broker, out):
    start_pod(*cluster)
    broker.wait_subscribed("in")

    with mqtt_traffic(broker, "in") as traffic:
        flow(out)
        holder(cluster, "mqtt").kill()
        survivor = holder(cluster, "mqtt")
        flow(out)

    wait_none_lost(traffic.acknowledged, lambda: out.texts)
    assert wait_drained(survivor).keys() == {"delivered"}
    assert first_copies(out.texts) == traffic.acknowledged


def test_a_second_copy_stays_off_the_broker_until_the_first_is_gone(cluster, start_pod, broker, out):
    first = start_pod(cluster[0])
    broker.wait_subscribed("in")
    second = start_pod(cluster[1])
    cluster[1].wait_log("stands by")

    with mqtt_traffic(broker, "in") as traffic:
        flow(out)
        assert connections(broker) == 1
        assert first.stop() == 0
        assert holder(cluster, "mqtt") is cluster[1]
        flow(out)
        assert repeated(out.texts) == []
        first.start()
        cluster[0].wait_log("stands by")
        second.kill()
        flow(out)

    wait_none_lost(traffic.acknowledged, lambda: out.texts)
    assert connections(broker) == 3
    assert_never_connected_twice(broker)


def test_the_pod_of_a_frozen_router_leaves_the_broker_before_its_standby_connects(cluster, start_pod, broker, out):
    start_pod(cluster[0])
    broker.wait_subscribed("in")
    start_pod(cluster[1])
    cluster[1].wait_log("stands by")

    with mqtt_traffic(broker, "in") as traffic:
        flow(out)
        with cluster[0].frozen():
            wait_equal(lambda: connections(broker), 2)
            flow(out)
        cluster[0].wait_log("stands by")
        flow(out)

    wait_none_lost(traffic.acknowledged, lambda: out.texts)
    assert connections(broker) == 2
    assert_never_connected_twice(broker)


def test_one_of_many_copies_holds_the_lane_and_every_router_says_which(lab):
    cluster = lab.cluster(3, BRIDGE)
    copies = [(router, router.connect("b")) for router in cluster for _ in range(2)]
    for _, copy in copies:
        copy.hello(EXTENSIONS)
    for _, copy in copies:
        copy.wait_accepted()

    while copies:
        holding = wait_for(
            lambda: [pair for pair in copies if any(lease["held"] for lease in pair[1].frames("lease"))],
            what="a copy to get the lane",
        )
        ((router, copy),) = holding
        cluster[0].api.send("api:in", "hello")
        copy.settle(copy.next())
        copy.next("settled")
        assert [each.api.plugin("b")["router"] for each in cluster] == [router_id(router)] * 3
        copies.remove((router, copy))
        assert not any(other.sends for _, other in copies)
        copy.close()
    wait_equal(lambda: [router.api.plugin("b")["connected"] for router in cluster], [False] * 3)


def test_a_standby_starts_from_the_holders_last_checkpoint_and_cannot_move_it_meanwhile(lab):
    cluster = lab.cluster(2, BRIDGE)
    first, second = cluster[0].plugin("a", EXTENSIONS), standby(cluster[1], "a")
    first.submit("in", "hello", cursor={"key": "position", "value": "41"})
    assert second.wait_ack(second.checkpoint("position", "0"))["outcome"] == "refused"

    first.close()

    assert second.wait_held()["checkpoints"] == {"position": "41"}


def test_a_token_works_on_every_router_until_any_of_them_revokes_it(lab):
    cluster = lab.cluster(3, BRIDGE)
    token = cluster[0].api.adapter_token("b", "pod")
    b = cluster[1].plugin("b", EXTENSIONS, token=token)

    cluster[2].api.delete("/v1/tokens/pod")

    for router in cluster:
        status, stream = router.api.with_token(token).attach("b")
        stream.close()
        assert status == 401
    b.wait_closed()
