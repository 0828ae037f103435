"""Envelopes cross JetStream, and NATS is disposable."""

from harness import EXTENSIONS, Cluster, wait_equal, wait_for
from suites.cluster.parts import BRIDGE, Destination, cluster_id, plugin_traffic, received, warm_up
from suites.support import config, numbered, plain, send_all, tagged, wait_drained, wait_none_lost


def assert_each_came_once_and_in_order(router, traffic, destination):
    __tracebackhide__ = True
    wait_none_lost(traffic.acknowledged, destination.bodies)
    assert wait_drained(router).keys() == {"delivered"}
    assert [body for body in destination.bodies() if not body.startswith("warm-up")] == traffic.acknowledged


def wait_handoffs(router):
    __tracebackhide__ = True
    before = received(router)
    wait_for(lambda: received(router) >= before + 10, what="hand-offs to cross JetStream")


def test_a_burst_crosses_jetstream_from_one_router_to_two_others(lab):
    cluster = lab.cluster(3, config(plain("fan-out", "a:in api:in", "b:out c:out")))
    token = cluster[0].api.adapter_token("c")
    a = cluster[0].plugin("a", EXTENSIONS)
    b = cluster[1].plugin("b", EXTENSIONS, settle=True, window=64)
    c = cluster[2].plugin("c", EXTENSIONS, settle=True, window=64, token=token)
    early = warm_up(cluster[0], cluster[1]) + warm_up(cluster[0], cluster[2])
    bodies = numbered(3000)

    a.burst("in", bodies)

    for plugin in (b, c):
        assert plugin.wait_bodies(early + len(bodies))[early:] == bodies
    wait_equal(cluster[0].api.queue, {"delivered": 2 * (early + len(bodies))})
    for router in cluster[1:]:
        wait_for(lambda router=router: received(router) > len(bodies), what="the whole burst to have crossed")
    (stream,) = cluster.nats.streams()
    assert stream["name"] == f"SWITCHYARD_{cluster_id(cluster)}"
    assert stream["config"]["subjects"] == [f"switchyard.{cluster_id(cluster)}.lane.>"]
    assert 0 < stream["state"]["last_seq"] < len(bodies), "a NATS message carries many envelopes"
    assert sum(consumer["delivered"]["consumer_seq"] > 0 for consumer in stream["consumer_detail"]) == 2
    assert stream["config"]["max_bytes"] > 0 and stream["config"]["max_age"] > 0


def test_a_lane_that_keeps_up_does_not_read_envelopes_back(lab):
    source, sink = lab.cluster(2, BRIDGE)
    b = sink.plugin("b", settle=True)
    early = warm_up(source, sink)
    before = sink.metric("store_envelope_reads_total")

    for count, body in enumerate(numbered(100), early + 1):
        source.api.send("api:in", body)
        b.wait_bodies(count)

    # Now and then a sweep sees a commit just before its hand-off arrives.
    assert sink.metric("store_envelope_reads_total") - before < 50


def test_nothing_is_lost_repeated_or_reordered_when_nats_is_stopped_and_wiped(lab):
    cluster = lab.cluster(3, BRIDGE)
    destination = Destination(cluster[1])

    with plugin_traffic(cluster[0].plugin("a", EXTENSIONS)) as traffic:
        for end in (cluster.nats.stop, cluster.nats.kill):
            wait_handoffs(cluster[1])
            end()
            cluster.nats.wipe()
            cluster.wait_conveyor("polling")
            destination.flow()
            assert all(router.is_ready() for router in cluster)
            assert cluster.metric("conveyor_up") == 0
            cluster.nats.start()
            cluster.wait_conveyor("connected")
        wait_handoffs(cluster[1])

    assert_each_came_once_and_in_order(cluster[2], traffic, destination)


def test_hand_offs_resume_when_nats_comes_back_with_its_data(lab):
    cluster = lab.cluster(2, BRIDGE)
    destination = Destination(cluster[1])

    with plugin_traffic(cluster[0].plugin("a", EXTENSIONS)) as traffic:
        wait_handoffs(cluster[1])
        cluster.nats.restart()
        wait_handoffs(cluster[1])

    assert_each_came_once_and_in_order(cluster[0], traffic, destination)


def test_messages_flow_while_nats_hangs_and_its_late_hand_offs_repeat_nothing(lab):
    cluster = lab.cluster(2, BRIDGE)
    destination = Destination(cluster[1])

    with plugin_traffic(cluster[0].plugin("a", EXTENSIONS)) as traffic:
        wait_handoffs(cluster[1])
        with cluster.nats.frozen():
            traffic.flow()
            wait_none_lost(list(traffic.acknowledged), destination.bodies)
        wait_handoffs(cluster[1])

    assert_each_came_once_and_in_order(cluster[0], traffic, destination)


def test_a_stream_that_is_deleted_is_made_again(lab):
    cluster = lab.cluster(2, BRIDGE)
    destination = Destination(cluster[1])

    with plugin_traffic(cluster[0].plugin("a", EXTENSIONS)) as traffic, cluster.nats.client() as nats:
        wait_handoffs(cluster[1])
        (deleted,) = cluster.nats.streams()
        nats.subscribe("answer")
        nats.publish(f"$JS.API.STREAM.DELETE.{deleted['name']}", reply_to="answer")
        assert b'"success":true' in wait_for(nats.messages, what="JetStream's answer")[0][1]
        wait_for(cluster.nats.streams, what="a new stream")
        wait_handoffs(cluster[1])

    assert_each_came_once_and_in_order(cluster[0], traffic, destination)


def test_routers_start_without_nats_and_find_it_later(lab):
    cluster = lab.cluster(2, BRIDGE, start=False)
    cluster.nats.stop()
    for router in cluster:
        router.start()
    cluster.wait_conveyor("polling")
    b = cluster[1].plugin("b", settle=True)
    cluster[0].api.send("api:in", "by polling")
    assert b.next()["body"] == "by polling"

    cluster.nats.start()

    warm_up(*cluster)


def test_a_cluster_with_no_nats_at_all_polls(lab):
    source, sink = cluster = lab.cluster(2, BRIDGE, start=False)
    for router in cluster:
        del router.env["SWITCHYARD_NATS_URL"]
        router.start()
    b = sink.plugin("b", settle=True)

    send_all(source.api, "api:in", numbered(20))

    assert b.wait_bodies(20) == numbered(20)
    cluster.wait_conveyor("polling")


def test_nats_credentials_come_from_the_url_and_wrong_ones_cost_only_speed(lab):
    nats = lab.nats("--user", "router", "--pass", "xyzzy p@ss")
    cluster = Cluster(lab.cluster(0).database, nats, lab.keys())
    source, sink, stranger = (
        lab.router(cluster, BRIDGE, env={"SWITCHYARD_NATS_URL": f"nats://router:{password}@127.0.0.1:{nats.port}"})
        for password in ("xyzzy%20p%40ss", "xyzzy%20p%40ss", "xyzzy-wrong")
    )
    b = sink.plugin("b", settle=True)
    early = warm_up(source, sink)

    stranger.api.send("api:in", "by polling")

    assert b.wait_bodies(early + 1)[early:] == ["by polling"]
    stranger.wait_log("cannot use NATS")
    assert not any("xyzzy" in router.log for router in cluster)


def test_a_router_that_alone_loses_nats_keeps_its_order(lab):
    cluster = lab.cluster(1, BRIDGE)
    link = lab.proxy(cluster.nats.port)
    source = lab.router(cluster, BRIDGE, env={"SWITCHYARD_NATS_URL": f"nats://127.0.0.1:{link.port}"})
    destination = Destination(cluster[0])

    with plugin_traffic(source.plugin("a", EXTENSIONS)) as traffic:
        wait_handoffs(cluster[0])
        link.hold("up")
        traffic.flow(10)
        link.cut()
        link.restore()
        wait_handoffs(cluster[0])

    assert_each_came_once_and_in_order(source, traffic, destination)
    assert cluster[0].metric("handoff_gaps_total") > 0


def test_replayed_and_damaged_hand_offs_send_nothing(lab):
    source, sink = cluster = lab.cluster(2, BRIDGE)
    destination = Destination(sink)
    with cluster.nats.client() as nats:
        nats.subscribe(f"switchyard.{cluster_id(cluster)}.lane.>")
        sent = warm_up(source, sink)
        handoffs = nats.messages()
        # A new holder has seen none of these hand-offs, so only the store can tell it that they are old.
        destination.copies[0].close()
        destination.attach(sink).wait_held()
        subject, last = handoffs[-1]
        before = received(sink)

        def replay():
            for _, handoff in handoffs * 2:
                nats.publish(subject, handoff)
            return received(sink) > before

        wait_for(replay, what="a replay to reach the lane")
        for damaged in (last[:-5], b"", b"\x9f" * 100_000, b"\x9b" + b"\xff" * 8):
            nats.publish(subject, damaged)

    sent += warm_up(source, sink)
    assert len(destination.sends) == sent


def test_an_envelope_too_large_for_nats_keeps_its_place(lab):
    source, sink = lab.cluster(2, BRIDGE)
    b = sink.plugin("b", settle=True)
    early = warm_up(source, sink)
    bodies = ["before", "x" * (1 << 20), "after", *(body.ljust(100_000, ".") for body in numbered(20))]

    for part in (bodies[:1], bodies[1:2], bodies[2:]):
        send_all(source.api, "api:in", part)

    assert b.wait_bodies(early + len(bodies))[early:] == bodies
    assert source.api.get("/v1/status")["conveyor"] == "connected"


def test_two_backbones_on_one_nats_hear_nothing_of_each_other(lab):
    first = lab.cluster(2, BRIDGE)
    second = Cluster(first.database.server.create_database(), first.nats, lab.keys())
    for _ in range(2):
        lab.router(second, BRIDGE)
    plugins = [cluster[1].plugin("b", settle=True) for cluster in (first, second)]
    early = warm_up(*first)

    assert received(second[1]) == 0
    assert plugins[1].sends == []
    later = warm_up(*second)
    assert [len(plugin.sends) for plugin in plugins] == [early, later]
    assert len(first.nats.streams()) == 2


def test_nothing_readable_passes_through_nats(lab):
    secret = "xyzzy-private"
    settings = config(tagged(f"{secret}-route", "a:in/# api:in", "b:out", native_metadata=["note"]))
    cluster = lab.cluster(0)
    link = lab.proxy(cluster.nats.port)
    source, sink = (
        lab.router(cluster, settings, env={"SWITCHYARD_NATS_URL": f"nats://127.0.0.1:{link.port}"}) for _ in range(2)
    )
    a, b = source.plugin("a", EXTENSIONS), sink.plugin("b", EXTENSIONS, settle=True)
    warm_up(source, sink)
    before, sizes = received(sink), {direction: len(data) for direction, data in link.seen.items()}

    body, files = secret * 1000, [{"filename": secret, "mime": "text/plain", "data": secret.encode() * 10_000}]
    a.submit(f"in/{secret}", body, sender=secret, id=secret, native={"note": secret}, attachments=files)

    b.wait(lambda: secret in b.bodies[-1], "the message")
    wait_for(lambda: received(sink) > before, what="its hand-off")
    # The text went this way, sealed, and the attachment did not.
    assert all(len(body) < len(link.seen[direction]) - size < 10 * len(body) for direction, size in sizes.items())
    assert secret.encode() not in link.seen["up"] + link.seen["down"]
