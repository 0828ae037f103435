"""The plugin's connection outlives routers."""

from harness import EXTENSIONS, stays, wait_equal, wait_for
from suites.cluster.parts import holder
from suites.sidecar.pod import Pod, gauges, radio, wait_gauge, wait_written
from suites.support import (
    DELIVERED,
    api_traffic,
    config,
    numbered,
    plain,
    repeated,
    send_all,
    wait_drained,
    wait_fate,
    wait_health,
    wait_none_lost,
)

LEASE = {"SWITCHYARD_LEASE": "5s"}


def test_a_python_sdk_plugin_outlives_rolled_and_killed_routers_and_repeats_nothing(lab):
    mirror = config(plain("out", "api:in", "radio:out"), plain("in", "radio:in", "api:heard"))
    cluster = lab.cluster(2, mirror, env=LEASE)
    plugin = Pod(lab, *cluster).python_plugin()
    wait_health(cluster[0], "radio")

    def flow():
        goal = len(plugin.stdout.split()) + 30
        plugin.wait_until(lambda: len(plugin.stdout.split()) >= goal, what="transmit")

    with api_traffic(cluster.routers, "api:in") as traffic:
        for end in ("stop", "stop", "kill"):
            flow()
            router = holder(cluster, "radio")
            getattr(router, end)()
            router.start()
            wait_for(lambda: cluster[0].api.plugin("radio")["health"] == "healthy")
        flow()

    wait_none_lost(traffic.acknowledged, lambda: plugin.stdout.split())
    wait_equal(lambda: [each for state in ("pending", "attempting") for each in owed(cluster[0], state)], [])
    transmitted = plugin.stdout.split()
    heard = [delivery["body"] for delivery in cluster[0].api.receive("heard", len(transmitted))]
    assert plugin.running
    assert repeated(transmitted) == []
    assert heard == [f"re: {body}" for body in transmitted]
    assert cluster[0].api.pull("heard") == []


def owed(node, state):
    return node.api.deliveries(destination="radio:out", state=state)


def test_what_is_written_with_no_router_is_held_up_to_a_bound_and_arrives_in_order(lab):
    node = lab.node(radio(), env=LEASE)
    plugin = Pod(lab, node).plugin()
    bodies = [f"{body} {'x' * 200_000}" for body in numbered(300)]
    node.kill()

    plugin.burst("in", bodies)
    wait_for(lambda: plugin.unsent_bytes < 45 << 20, what="the sidecar to take its share")
    stays(lambda: plugin.unsent_bytes > 0, True, seconds=1)
    node.start()

    assert node.plugin("ear", settle=True).wait_bodies(300, timeout=120) == bodies
    assert not plugin.closed


def test_a_resubmission_is_a_duplicate_but_a_repeated_word_is_not(lab):
    node = lab.node(radio(), env=LEASE)
    ear, proxy = node.plugin("ear", settle=True), lab.proxy(node.port)
    plugin = Pod(lab, node, url=f"http://127.0.0.1:{proxy.port}").plugin()
    wait_health(node, "radio")

    proxy.hold("down")
    plugin.burst("in", ["ok", "ok"])
    plugin.inbound("in", "stamped", created_at="2027-01-15T08:00:00Z")
    plugin.inbound("in", "no id", id="")
    ear.wait_bodies(4)
    proxy.cut()
    proxy.restore()
    plugin.inbound("in", "last")

    assert ear.wait_bodies(5) == ["ok", "ok", "stamped", "no id", "last"]


def test_a_send_that_is_open_or_answered_when_its_router_dies_is_transmitted_once(lab):
    node = lab.node(radio(), env=LEASE)
    plugin = Pod(lab, node).plugin()
    ids = send_all(node.api, "api:in", ["answered meanwhile", "still open"])
    first, second = plugin.next(), plugin.next()

    node.kill()
    plugin.settle(first)
    node.start()
    wait_fate(node, ids[0], DELIVERED)
    node.api.send("api:in", "later")
    plugin.settle(plugin.next())
    plugin.settle(second)

    assert wait_drained(node) == {"delivered": 3}
    assert plugin.bodies == ["answered meanwhile", "still open", "later"]


def test_capabilities_and_gauges_are_passed_on_again_after_a_restart(lab):
    node = lab.node(radio())
    plugin = Pod(lab, node).plugin(settle=True, capabilities={"max_payload": 20, "groups": True})
    wait_gauge(node, plugin, 7.5)

    node.restart()

    wait_health(node, "radio")
    wait_equal(lambda: gauges(node), {"mark": 7.5})
    assert node.api.plugin("radio")["capabilities"]["groups"] is True
    node.api.send("api:in", "x" * 100)
    assert len(plugin.next()["body"].encode()) <= 20


def test_the_plugin_outlives_an_outage_of_the_store(lab):
    postgres = lab.postgres()
    (router,) = lab.cluster(1, radio(), postgres=postgres, env=LEASE)
    pod = Pod(lab, router)
    plugin = pod.plugin()

    postgres.kill()
    plugin.burst("in", numbered(20))
    pod.sidecar.wait_log("detached")
    # Long enough for a standby to conclude that the lane is another's.
    stays(lambda: plugin.closed, False, seconds=12)
    postgres.start()

    wait_health(router, "radio")
    assert router.plugin("ear", settle=True).wait_bodies(20) == numbered(20)
    assert not plugin.closed


def test_the_plugin_is_welcomed_only_when_its_sidecar_holds_the_lane(lab):
    node = lab.node(radio())
    first = Pod(lab, node)
    first.plugin()
    second = Pod(lab, node)
    dead, waiting = second.connect(), second.connect()
    dead.hello()
    second.sidecar.wait_log("said hello")
    dead.close()
    waiting.hello()

    second.sidecar.wait_log("stands by")
    assert waiting.frames("hello_ack") == [] and not waiting.closed
    assert first.sidecar.stop() == 0

    waiting.wait_accepted()
    node.api.send("api:in", "yours")
    assert waiting.next()["body"] == "yours"


def test_the_plugin_is_disconnected_when_another_copy_has_the_lane_and_its_messages_still_arrive(lab):
    node = lab.node(radio(), store="postgres", env=LEASE)
    ear, proxy = node.plugin("ear", settle=True), lab.proxy(node.port)
    pod = Pod(lab, node, url=f"http://127.0.0.1:{proxy.port}")
    plugin = pod.plugin()

    proxy.cut()
    pod.sidecar.wait_log("detached")
    rival = node.plugin("radio", EXTENSIONS)
    plugin.burst("in", numbered(20))
    wait_written(plugin)
    proxy.restore()

    plugin.wait_closed()
    assert ear.wait_bodies(20) == numbered(20)
    assert "another copy holds the lane" in pod.sidecar.log
    rival.close()
    pod.plugin()


def test_a_sidecar_whose_plugin_stays_away_leaves_the_lane_to_one_that_has_a_plugin(lab):
    node = lab.node(radio())
    first = Pod(lab, node)
    crashing = first.plugin()
    second = Pod(lab, node)
    standby = second.connect()
    standby.hello()

    crashing.close()
    standby.wait_accepted()

    assert second.sidecar.stop() == 0
    wait_health(node, "radio", "offline")
    node.api.send("api:in", "welcome back")
    assert first.plugin().next()["body"] == "welcome back"


def test_results_get_past_the_messages_that_a_full_node_holds_back(lab):
    loop = plain("loop", "radio:loop", "radio:out")
    node = lab.node(radio(loop, limits={"global": {"queue_max": 20}}))
    pod = Pod(lab, node)
    plugin = pod.plugin()
    plugin.burst("loop", numbered(4096 + 8192 + 100))
    plugin.wait_bodies(8)
    with plugin.paused():
        for send in plugin.sends:
            plugin.settle(send)

    wait_for(lambda: node.api.queue().get("delivered", 0) >= 8, what="the results", timeout=120)
    assert 0 < wait_for(lambda: gauges(node).get("sidecar_dropped_messages"), what="the count of drops") <= 100
    assert "dropping messages" in pod.sidecar.log
