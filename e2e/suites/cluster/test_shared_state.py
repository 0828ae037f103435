"""Three routers act as one node: dedup, readers, bounds and the ledger hold across them."""

from collections import Counter

from harness import EXTENSIONS, wait_equal, wait_for
from suites.cluster.parts import BRIDGE, at_once, standby
from suites.support import config, grant_emergency, numbered, offer, plain, send_all, tagged, wait_drained

INBOX = plain("inbox", "api:in", "api:inbox")


def test_of_copies_that_reach_every_router_at_once_one_is_accepted(lab):
    cluster = lab.cluster(3, BRIDGE)
    b = cluster[0].plugin("b", settle=True)
    batch = [{"source": "api:in", "body": body, "id": body} for body in numbered(300)]

    def send(router):
        step = -1 if router is cluster[1] else 1
        return router.api.post("/v1/messages", batch[::step])["results"][::step]

    for receipts in zip(*at_once(send, cluster), strict=True):
        assert sorted(receipt["outcome"] for receipt in receipts) == ["accepted", "duplicate", "duplicate"]
        assert len({receipt["id"] for receipt in receipts}) == 1
    assert wait_drained(cluster[2]) == {"delivered": 300}
    assert sorted(b.bodies) == sorted(numbered(300))
    assert cluster.metric("duplicate_messages_total") == 600


def test_an_idempotency_key_holds_on_every_router(lab):
    cluster = lab.cluster(3, BRIDGE)

    def send(router, body):
        message = {"source": "api:in", "body": body}
        return router.api.request("POST", "/v1/messages", json=message, headers={"Idempotency-Key": "key"})

    first = send(cluster[0], "pay").ok()
    assert send(cluster[1], "pay").ok() == {"outcome": "duplicate", "id": first["id"]}
    assert send(cluster[2], "pay more").json["code"] == "IDEMPOTENCY_CONFLICT"
    assert cluster[2].api.queue() == {"pending": 1}


def test_an_adapter_that_moves_is_heard_once_and_its_senders_keep_their_aliases(lab):
    cluster = lab.cluster(3, config(tagged("inbox", "a:in", "api:inbox")))
    first, second = cluster[0].plugin("a", EXTENSIONS), standby(cluster[1], "a")
    original = first.submit("in", "one", id="1")
    first.close()
    second.wait_held()

    again = second.submit("in", "one", id="1")
    second.submit("in", "two", id="2", reply_to_native="1")

    assert (again["outcome"], again["message_id"]) == ("duplicate", original["message_id"])
    one, two = cluster[0].api.receive("inbox", 1) + cluster[2].api.receive("inbox", 1)
    assert one["sender"] == two["sender"] and two["reply_to"] == one["message_id"]


def test_readers_on_every_router_share_an_endpoint_without_overlap(lab):
    cluster = lab.cluster(3, config(INBOX))
    send_all(cluster[0].api, "api:in", numbered(600))

    def read(index):
        bodies = []
        while pulled := cluster[index].api.pull("inbox", max=20, lease_secs=600):
            assert cluster[index - 1].api.ack("inbox", pulled) == {"settled": len(pulled), "stale": []}
            bodies += [delivery["body"] for delivery in pulled]
        return bodies

    assert Counter(body for bodies in at_once(read, range(3)) for body in bodies) == Counter(numbered(600))
    assert cluster[1].api.queue() == {"delivered": 600}


def test_a_waiting_reader_hears_of_a_message_from_another_router_with_or_without_nats(lab):
    cluster = lab.cluster(2, config(INBOX))
    for body in ("nudged", "polled"):
        actions = [lambda: cluster[1].api.receive("inbox", 1), lambda body=body: cluster[0].api.send("api:in", body)]
        (delivery,), _ = at_once(lambda action: action(), actions)
        assert delivery["body"] == body
        if cluster.nats.running:
            cluster.nats.stop()


def test_a_readers_lease_outlives_the_router_that_gave_it_and_then_runs_out(lab):
    doomed, second, third = lab.cluster(3, config(INBOX))
    send_all(doomed.api, "api:in", ["kept", "dropped"])
    kept, dropped = doomed.api.pull("inbox", max=1, lease_secs=600), doomed.api.pull("inbox", max=1, lease_secs=1)
    doomed.kill()

    (again,) = second.api.pull("inbox", wait_secs=50, lease_secs=600)

    assert (again["delivery_id"], again["attempt"]) == (dropped[0]["delivery_id"], 2)
    assert third.api.ack("inbox", kept + dropped + [again]) == {"settled": 2, "stale": [dropped[0]["lease"]]}


def test_a_dead_destination_is_bounded_across_routers_and_delays_no_other(lab):
    limits = {"per_destination": {"queue_max": 50}}
    cluster = lab.cluster(3, config(plain("r", "api:in", "b:dead b:live"), limits=limits))
    b = cluster[2].plugin("b", EXTENSIONS, window=2)
    b.handlers["send"] = lambda send: send["endpoint"] == "live" and b.settle(send)

    for done in range(30, 180, 30):
        at_once(lambda router: send_all(router.api, "api:in", numbered(10)), cluster)
        wait_equal(lambda: cluster[0].api.queue().get("delivered"), done)

    wait_equal(cluster[1].api.queue, {"delivered": 150, "dead_letter": 100, "attempting": 2, "pending": 48})
    wait_equal(lambda: cluster.metric("deliveries_abandoned_total", reason="QUEUE_FULL"), 100)


def test_a_backlog_from_one_router_makes_all_push_back_but_for_emergencies(lab):
    cluster = lab.cluster(3, BRIDGE | {"limits": {"global": {"queue_max": 100}}})
    grant_emergency(*cluster)
    send_all(cluster[0].api, "api:in", numbered(95))

    for router in cluster:
        wait_equal(lambda router=router: router.api.get("/v1/status")["admitting"], "emergencies")
        assert offer(router, "api:in", "turned away").json["code"] == "NODE_FULL"
        assert offer(router, "api:in", "mayday", priority="emergency").status == 202

    assert cluster[1].plugin("b", settle=True).wait_bodies(98) == ["mayday"] * 3 + numbered(95)
    wait_drained(cluster[1])
    assert [offer(router, "api:in", "welcome").status for router in cluster] == [202] * 3


def test_no_routers_memory_grows_with_a_backlog(lab):
    source, sink = cluster = lab.cluster(2, BRIDGE)
    b = sink.plugin("b", EXTENSIONS, window=1)

    def add_megabytes(count):
        for _ in range(count):
            send_all(source.api, "api:in", ["." * 100_000] * 10)
        return [router.peak_memory() for router in cluster]

    before, after = add_megabytes(20), add_megabytes(80)

    assert len(b.wait_bodies(1)) == 1
    assert all(late - early < 40_000_000 for early, late in zip(before, after, strict=True)), (before, after)


def test_the_ledger_balances_and_each_ending_is_counted_once_and_told_as_it_was(lab):
    routes = plain("out", "api:in", "b:out"), plain("nobody", "api:nobody", "away:out")
    cluster = lab.cluster(3, config(*routes, retry={"delays": ["10ms"], "max_attempts": 2}))
    b = cluster[2].plugin("b", EXTENSIONS)
    b.handlers["send"] = lambda send: b.settle(send, send["body"])
    outcomes = ["sent", "transport_acknowledged", "destination_acknowledged", "rejected", "retry"]

    for router in cluster:
        send_all(router.api, "api:in", outcomes * 2)
        send_all(router.api, "api:nobody", numbered(10), ttl_secs=1)
        assert offer(router, "api:unrouted", "denied by default").json["code"] == "NO_ROUTE"

    assert wait_drained(cluster[0]) == {"delivered": 18, "dead_letter": 12, "expired": 30}
    for router in cluster:
        assert Counter((each["delivery_state"], each["reason"]) for each in router.api.deliveries()) == {
            ("sent", None): 6,
            ("transport_acknowledged", None): 6,
            ("destination_acknowledged", None): 6,
            ("failed", "SEND_FAILED"): 6,
            ("failed", "RETRY_EXHAUSTED"): 6,
            ("failed", "TTL_EXPIRED"): 30,
        }
    counters = "messages_ingress", "messages_egress", "deliveries_abandoned", "messages_refused"
    wait_equal(lambda: [cluster.metric(f"{name}_total") for name in counters], [63, 18, 42, 3])


def test_a_dead_letter_that_one_router_retries_reaches_the_lane_on_another(lab):
    cluster = lab.cluster(2, BRIDGE)
    b = cluster[1].plugin("b", EXTENSIONS)
    cluster[0].api.send("api:in", "second chance")
    first = b.next()
    b.settle(first, "rejected")
    wait_equal(cluster[0].api.queue, {"dead_letter": 1})

    assert cluster[0].api.post("/v1/queue/retry", {})["affected"] == 1

    assert b.next()["corr"] == first["corr"]


def test_a_loop_through_two_routers_ends(lab):
    cluster = lab.cluster(2, config(plain("there", "a:x", "b:x"), plain("back", "b:x", "a:x")))
    a, b = cluster[0].plugin("a", EXTENSIONS), cluster[1].plugin("b", EXTENSIONS)
    for plugin in (a, b):
        plugin.handlers["send"] = lambda send, plugin=plugin: (
            plugin.settle(send),
            plugin.inbound("x", f"{send['body']}!", trail=send["trail"]),
        )

    a.submit("x", "round")

    wait_for(lambda: cluster[0].api.deliveries(reason="ROUTE_LOOP"), what="the loop to be ended")
    assert wait_drained(cluster[0])["delivered"] <= 2


def test_retention_on_three_routers_leaves_nothing_behind(lab):
    settings = config(plain("r", "api:in", "b:1 b:2 b:3"), retention_secs=1, dedup_ttl_secs=1)
    cluster = lab.cluster(3, settings)
    b = cluster[0].plugin("b", EXTENSIONS, settle=True, window=64)
    for router in cluster:
        router.api.post(
            "/v1/messages", [{"source": "api:in", "body": each, "id": each} for each in numbered(100, router.name)]
        )
    b.wait_bodies(900)

    rows = "SELECT (SELECT count(*) FROM messages), (SELECT count(*) FROM deliveries), (SELECT count(*) FROM dedup)"
    wait_equal(lambda: cluster.database.sql(rows), [["0", "0", "0"]])
    assert cluster[1].api.queue() == {}
