"""A graceful roll of all three routers, under traffic, neither loses nor repeats."""

import itertools
import threading

from harness import EXTENSIONS, adapter, manifests, route, wait_equal, wait_for
from suites.cluster.parts import BRIDGE, WINDOW, Destination, holder, standby
from suites.support import (
    api_traffic,
    config,
    mqtt,
    mqtt_traffic,
    numbered,
    plain,
    repeated,
    send_all,
    wait_drained,
    wait_none_lost,
)

#: Longer than any wait, so a lane that moves must have been handed over.
ENDLESS_LEASE = {"SWITCHYARD_LEASE": "600s"}


def roll(cluster, adapter, flow, *, restarted=lambda router: None):
    """Restarts every router, each time the one that holds the lane if it has not yet had its turn."""
    waiting = list(cluster)
    while waiting:
        flow()
        busy = holder(cluster, adapter)
        router = waiting.pop(waiting.index(busy) if busy in waiting else 0)
        assert router.stop() == 0
        flow()
        router.start()
        restarted(router)
    flow()


def test_a_roll_repeats_no_send(lab):
    cluster = lab.cluster(3, BRIDGE, env=ENDLESS_LEASE)
    destination = Destination(*cluster)

    with api_traffic(cluster, "api:in") as traffic:
        roll(cluster, "b", destination.flow, restarted=destination.attach)

    wait_none_lost(traffic.acknowledged, destination.bodies)
    assert wait_drained(cluster[0]).keys() == {"delivered"}
    # No more than these, either: a router that stops answers every request that it has taken.
    assert sorted(destination.bodies()) == sorted(traffic.acknowledged)


def test_a_roll_with_a_full_window_hands_the_backlog_on_in_order(lab):
    cluster = lab.cluster(3, BRIDGE, env=ENDLESS_LEASE)
    send_all(cluster[0].api, "api:in", numbered(100))
    b, arrived = cluster[0].plugin("b", EXTENSIONS, window=WINDOW), []

    for router, successor in itertools.pairwise([*cluster, cluster[0]]):
        b.wait_bodies(WINDOW)
        heir = standby(successor, "b")
        router.signal(router.stop_signal)
        b.next("drain")
        assert heir.sends == []
        for send in b.sends:
            b.settle(send)
        b.finish()
        assert router.wait() == 0
        router.start()
        arrived, b = arrived + b.bodies, heir

    for _ in range(100 - len(arrived)):
        b.settle(b.next())
    assert arrived + b.bodies == numbered(100)
    assert wait_drained(cluster[0]) == {"delivered": 100}


def assert_a_roll_is_invisible_on_mqtt(lab, cluster, broker):
    __tracebackhide__ = True
    out = lab.subscriber(broker, "out")
    broker.wait_subscribed("in")

    with mqtt_traffic(broker, "in") as traffic:
        roll(cluster, "mqtt", lambda: out.wait_count(len(out.texts) + 30))

    wait_none_lost(traffic.acknowledged, lambda: out.texts)
    assert wait_drained(cluster[0]) == {"delivered": len(traffic.acknowledged)}
    assert out.texts == traffic.acknowledged


def test_an_adapter_pod_follows_a_roll_without_a_duplicate(lab, broker):
    cluster = lab.cluster(3, env=ENDLESS_LEASE)
    bridge = route("bridge", ["mqtt:in"], ["mqtt:out"], render={"tag": "none"})
    cluster[0].api.apply(manifests(adapter("mqtt"), bridge))
    settings = mqtt(broker, "in")["config"]
    lab.remote_adapter("relayfabric-mqtt", "mqtt", settings, cluster.routers, cluster[0].api.adapter_token("mqtt"))

    assert_a_roll_is_invisible_on_mqtt(lab, cluster, broker)


def test_an_adapter_that_every_router_supervises_follows_a_roll_without_a_duplicate(lab, broker):
    bridge = config(plain("bridge", "mqtt:in", "mqtt:out"), plugins={"mqtt": mqtt(broker, "in")})

    assert_a_roll_is_invisible_on_mqtt(lab, lab.cluster(3, bridge, env=ENDLESS_LEASE), broker)


def test_a_reader_that_follows_a_roll_gets_each_message_once(lab):
    cluster = lab.cluster(3, config(plain("inbox", "api:in", "api:inbox")))
    routers, read, done = itertools.cycle(cluster), [], threading.Event()

    def on_any_router(path, request):
        def ask():
            return next(routers).api.request("POST", f"/v1/endpoints/inbox/{path}", json=request)

        return wait_for(ask, lambda answer: answer.status == 200, what=f"a router to answer the {path}").json

    def reader():
        while not done.is_set():
            deliveries = on_any_router("pull", {"wait_secs": 1, "lease_secs": 600})["deliveries"]
            on_any_router("ack", {"leases": [delivery["lease"] for delivery in deliveries]})
            read.extend(delivery["body"] for delivery in deliveries)

    (reading := threading.Thread(target=reader)).start()
    try:
        with api_traffic(cluster, "api:in") as traffic:
            for router in cluster:
                traffic.flow()
                router.restart()
        wait_none_lost(traffic.acknowledged, lambda: list(read))
    finally:
        done.set()
        reading.join()

    assert repeated(read) == []
    wait_equal(cluster[0].api.queue, {"delivered": len(read)})


def test_routers_keep_running_and_restart_on_a_schema_that_a_newer_version_has_migrated(lab):
    source, sink = cluster = lab.cluster(2, BRIDGE)
    b = sink.plugin("b", settle=True)
    source.api.send("api:in", "old schema")
    wait_for(lambda: b.sends, what="the first message")

    cluster.database.sql("""
        ALTER TABLE messages ADD COLUMN novelty text;
        ALTER TABLE deliveries ADD COLUMN novelty bigint NOT NULL DEFAULT 0;
        INSERT INTO _sqlx_migrations (version, description, success, checksum, execution_time)
        VALUES (9999, 'newer', true, '', 0);
    """)
    source.api.send("api:in", "new schema")
    source.restart()
    source.api.send("api:in", "rolled back")

    assert b.wait_bodies(3) == ["old schema", "new schema", "rolled back"]
