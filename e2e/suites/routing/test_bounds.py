"""Queue bounds, backpressure and retention."""

import shutil

from harness import EXTENSIONS, stays, wait_equal, wait_for
from suites.support import (
    DELIVERED,
    config,
    dead,
    fate,
    grant_emergency,
    numbered,
    offer,
    plain,
    send_all,
    wait_drained,
    wait_fate,
)

OUT = plain("out", "api:in a:in", "b:out")


def wait_admitting(node, expected):
    __tracebackhide__ = True
    wait_equal(lambda: node.api.get("/v1/status")["admitting"], expected)


def assert_pushed_back(answer):
    assert (answer.status, answer.json["code"]) == (503, "NODE_FULL")
    assert int(answer.headers["retry-after"]) >= 1


def rows(node):
    return {
        table: int(node.sql(f"SELECT count(*) FROM {table}")[0][0]) for table in ("messages", "deliveries", "dedup")
    }


def test_a_full_destination_neither_pushes_back_nor_delays_another(lab, store):
    limits = {"per_destination": {"queue_max": 50}, "global": {"queue_max": 100_000}}
    node = lab.node(config(plain("r", "a:in", "b:stuck b:live"), limits=limits), store=store)
    a, b = node.plugin("a", EXTENSIONS), node.plugin("b", EXTENSIONS, window=2)
    b.handlers["send"] = lambda send: send["endpoint"] == "live" and b.settle(send)

    for start in range(0, 200, 20):
        acks = [a.wait_ack(seq) for seq in a.burst("in", numbered(200)[start : start + 20])]
        assert {ack["outcome"] for ack in acks} == {"accepted"}
        wait_equal(lambda: node.api.queue().get("delivered"), start + 20)

    assert [send["body"] for send in b.sends if send["endpoint"] == "live"] == numbered(200)
    wait_equal(lambda: len(node.api.deliveries(destination="b:stuck", reason="QUEUE_FULL")), 150)
    wait_equal(lambda: node.metric("queue_rejected_total"), 150)
    wait_admitting(node, "all")


def test_a_full_destination_gives_up_its_least_urgent_and_newest(lab, store):
    node = lab.node(config(OUT, limits={"per_destination": {"queue_max": 4}}), store=store)
    grant_emergency(node)
    bulk = send_all(node.api, "api:in", numbered(4, "bulk"), priority="bulk")

    node.api.send("api:in", "mayday", priority="emergency")
    wait_fate(node, bulk[-1], dead("QUEUE_FULL"))
    wait_fate(node, node.api.send("api:in", "idle", priority="background")["id"], dead("QUEUE_FULL"))

    assert node.plugin("b", settle=True).wait_bodies(4) == ["mayday", "bulk0", "bulk1", "bulk2"]
    assert wait_drained(node) == {"delivered": 4, "dead_letter": 2}


def test_a_full_node_pushes_back_but_takes_emergencies_and_recovers(lab, store):
    node = lab.node(config(OUT, limits={"global": {"queue_max": 100}}), store=store)
    grant_emergency(node)
    a = node.plugin("a", EXTENSIONS)
    send_all(node.api, "api:in", numbered(95))
    wait_admitting(node, "emergencies")

    assert_pushed_back(offer(node, "api:in", "turned away"))
    held = a.inbound("in", "held")
    assert a.submit("in", "mayday", priority="emergency")["outcome"] == "accepted"
    assert offer(node, "api:in", "pan-pan", priority="emergency").status == 202
    assert held not in a.acks

    b = node.plugin("b", settle=True)
    assert a.wait_ack(held)["outcome"] == "accepted"
    assert b.wait_bodies(98) == ["mayday", "pan-pan", *numbered(95), "held"]
    wait_admitting(node, "all")


def test_the_reserve_for_emergencies_is_bounded_too(lab, store):
    node = lab.node(config(OUT, limits={"global": {"queue_max": 20}}), store=store)
    grant_emergency(node)

    answers = [offer(node, "api:in", body, priority="emergency") for body in numbered(25)]

    assert [answer.status for answer in answers] == [202] * 20 + [503] * 5
    assert_pushed_back(answers[-1])
    wait_admitting(node, "nothing")


def test_a_full_node_still_reads_results_from_the_plugin_that_it_holds_back(lab, store):
    node = lab.node(config(plain("r", "a:in", "a:out"), limits={"global": {"queue_max": 40}}), store=store)
    a = node.plugin("a", EXTENSIONS)
    a.handlers["send"] = a.settle

    a.burst("in", numbered(600))

    assert a.wait_bodies(600) == numbered(600)


def test_a_full_node_stops_reading_from_a_v1_plugin_and_loses_nothing(lab):
    node = lab.node(config(OUT, limits={"global": {"queue_max": 200}}))
    a = node.plugin("a")
    bodies = [body.ljust(8000, ".") for body in numbered(5000)]

    a.burst("in", bodies)

    wait_for(lambda: node.api.get("/v1/status")["admitting"] != "all", what="the node to fill")
    stays(lambda: a.unsent_bytes > 0 and node.api.queue()["pending"] <= 200, True, seconds=2)
    assert node.plugin("b", settle=True).wait_bodies(len(bodies), timeout=180) == bodies


def test_a_full_disk_pushes_back_but_takes_emergencies(lab):
    # Emergencies need an eighth of it to be free.
    more_than_is_free = 3 * shutil.disk_usage(lab.root).free
    node = lab.node(config(OUT, limits={"global": {"min_free_disk_bytes": more_than_is_free}}))
    grant_emergency(node)
    a, b = node.plugin("a", EXTENSIONS), node.plugin("b", settle=True)
    wait_admitting(node, "emergencies")

    assert_pushed_back(offer(node, "api:in", "turned away"))
    held = a.inbound("in", "held")
    wait_fate(node, a.submit("in", "mayday", priority="emergency")["message_id"], DELIVERED)
    assert held not in a.acks

    node.write_config(config(OUT))
    node.api.post("/v1/reload")
    assert a.wait_ack(held)["outcome"] == "accepted"
    assert b.wait_bodies(2) == ["mayday", "held"]


def test_retention_empties_the_tables_and_spares_what_is_owed(lab, store):
    routes = OUT, plain("shared", "api:shared", "b:out away:out")
    node = lab.node(config(*routes, retention_secs=1, dead_letter_retention_secs=1, dedup_ttl_secs=1), store=store)
    a, b = node.plugin("a", EXTENSIONS), node.plugin("b", EXTENSIONS)
    b.handlers["send"] = lambda send: b.settle(send, "rejected" if send["body"].endswith("0") else "sent")
    node.api.send("api:shared", "still owed")
    file = {"filename": "f", "mime": "a/b", "data": b"data"}
    for seq in [a.inbound("in", body, id=body, attachments=[file]) for body in numbered(100)]:
        a.wait_ack(seq)

    wait_equal(lambda: rows(node), {"messages": 1, "deliveries": 1, "dedup": 0})
    wait_equal(lambda: [node.sql(f"SELECT count(*) FROM {table}") for table in ("chunks", "chunk_uses")], [[["0"]]] * 2)

    assert len(b.sends) == 101
    assert node.plugin("away", settle=True).wait_bodies(1) == ["still owed"]
    wait_equal(lambda: rows(node), {"messages": 0, "deliveries": 0, "dedup": 0})


def test_dead_letters_outlive_delivered_messages(lab, store):
    node = lab.node(config(OUT, retention_secs=1), store=store)
    b = node.plugin("b", EXTENSIONS)
    rejected, _ = send_all(node.api, "api:in", ["rejected", "delivered"])

    b.settle(b.next(), "rejected")
    b.settle(b.next())

    wait_equal(node.api.queue, {"dead_letter": 1})
    assert fate(node, rejected) == dead("SEND_FAILED")


def test_a_delivery_id_is_not_reused_once_the_tables_are_empty(lab, store):
    node = lab.node(config(OUT, retention_secs=1), store=store)
    b = node.plugin("b", settle=True)
    node.api.send("api:in", "first")
    first = b.next()
    wait_equal(node.api.queue, {})
    b.close()
    node.restart()

    node.api.send("api:in", "second")

    assert node.plugin("b").next()["corr"] != first["corr"]


def test_a_full_node_gets_at_the_results_behind_a_v1_plugins_flood(lab):
    node = lab.node(config(plain("r", "a:in", "a:out"), limits={"global": {"queue_max": 20}}))
    a = node.plugin("a")
    bodies = [body.ljust(100_000, ".") for body in numbered(150)]
    a.burst("in", bodies)
    # Every result is written after all of those, and they are more than the node holds for a plugin.
    with a.paused():
        a.handlers["send"] = a.settle
        for send in a.sends:
            a.settle(send)

    counts = wait_for(node.api.queue, lambda counts: counts.get("delivered", 0) + counts.get("dead_letter", 0) == 150)

    assert counts["delivered"] >= 80
    assert len(node.api.deliveries(reason="QUEUE_FULL")) == counts["dead_letter"]


def test_a_full_node_that_stops_keeps_a_v1_plugins_messages_as_dead_letters(lab, store):
    node = lab.node(config(OUT, limits={"global": {"queue_max": 100}}), store=store)
    a = node.plugin("a")
    a.burst("in", numbered(500))
    wait_admitting(node, "emergencies")
    wait_for(lambda: a.unsent_bytes == 0)

    assert node.stop() == 0

    node.write_config(config(OUT))
    node.start()
    assert node.api.queue() == {"pending": 95, "dead_letter": 405}
    node.api.post("/v1/queue/retry", {"reason": "QUEUE_FULL"})
    assert node.plugin("b", settle=True).wait_bodies(500) == numbered(500)
