"""Routers keep nothing: kill one, freeze it or cut it off at any line."""

import http.client
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from harness import EXTENSIONS, wait_equal, wait_for
from suites.cluster.parts import (
    BRIDGE,
    SHORT_LEASE,
    WINDOW,
    Destination,
    holder,
    plugin_traffic,
    received,
    router_id,
    standby,
    warm_up,
)
from suites.support import api_traffic, first_copies, numbered, send_all, timed, wait_drained, wait_none_lost


def test_none_is_lost_when_each_holder_in_turn_is_killed_under_traffic(lab):
    cluster = lab.cluster(3, BRIDGE, env=SHORT_LEASE)
    destination = Destination(*cluster)

    with api_traffic(cluster, "api:in") as traffic:
        destination.flow()
        for _ in range(2):
            holder(cluster, "b").kill()
            traffic.flow(10)
            destination.flow()
        for router in cluster:
            if not router.running:
                router.start()
        traffic.flow()

    wait_none_lost(traffic.acknowledged, destination.bodies)
    assert wait_drained(cluster[0]).keys() == {"delivered"}
    assert destination.repeats() <= 2 * WINDOW


def test_all_that_a_killed_source_router_acknowledged_arrives_once_and_in_order(lab):
    cluster = lab.cluster(3, BRIDGE)
    a, destination = cluster[0].plugin("a", EXTENSIONS), Destination(cluster[1])
    bodies = numbered(2000)
    for body in bodies:
        a.inbound("in", body)
    a.wait_ack(200)

    cluster[0].kill()

    a.wait_closed()
    wait_none_lost([bodies[seq - 1] for seq in a.acks], destination.bodies)
    wait_drained(cluster[2])
    arrived = destination.bodies()
    assert arrived == bodies[: len(arrived)]


def test_a_message_arrives_when_its_router_dies_between_commit_and_hand_off(lab):
    cluster = lab.cluster(2, BRIDGE)
    link = lab.proxy(cluster.nats.port)
    doomed = lab.router(cluster, BRIDGE, env={"SWITCHYARD_NATS_URL": f"nats://127.0.0.1:{link.port}"})
    sink = cluster[0]
    b = sink.plugin("b", settle=True)
    early = warm_up(doomed, sink)
    before = received(sink), sink.metric("handoff_gaps_total")

    # The holder sleeps through it, or its sweep could find the message while the router still lives.
    with sink.frozen():
        link.hold("up")
        doomed.api.send("api:in", "last words")
        doomed.kill()
        link.cut()

    assert b.wait_bodies(early + 1)[early:] == ["last words"]
    wait_equal(cluster[1].api.queue, {"delivered": early + 1})
    assert (received(sink), sink.metric("handoff_gaps_total")) == before


def test_a_commit_that_outlives_its_router_is_delivered_and_its_retry_is_a_duplicate(lab):
    doomed, sink, other = cluster = lab.cluster(3, BRIDGE)
    b = sink.plugin("b", settle=True)

    with ThreadPoolExecutor() as pool, cluster.database.stalled("INSERT ON messages") as wait_stalled:
        answer = pool.submit(doomed.api.send, "api:in", "unanswered", id="1")
        wait_stalled()
        doomed.kill()
    with pytest.raises((OSError, http.client.HTTPException)):
        answer.result()

    assert b.next()["body"] == "unanswered"
    assert other.api.send("api:in", "unanswered", id="1")["outcome"] == "duplicate"
    assert wait_drained(other) == {"delivered": 1}


def test_a_crash_repeats_only_the_window_and_under_the_same_ids(lab):
    cluster = lab.cluster(2, BRIDGE)
    doomed = lab.router(cluster, BRIDGE, env=SHORT_LEASE)
    first = doomed.plugin("b", EXTENSIONS, window=WINDOW)
    second = standby(cluster[1], "b")
    second.handlers["send"] = second.settle
    send_all(cluster[0].api, "api:in", numbered(30))
    for _ in range(5):
        first.settle(first.next())
    first.wait_bodies(5 + WINDOW)

    doomed.kill()

    assert second.wait_bodies(25) == numbered(30)[5:]
    assert [send["corr"] for send in second.sends[:WINDOW]] == [send["corr"] for send in first.sends[5:]]
    assert wait_drained(cluster[0]) == {"delivered": 30}


def test_a_holder_that_is_frozen_past_its_lease_sends_and_undoes_nothing_when_it_wakes(lab):
    cluster = lab.cluster(2, BRIDGE)
    sleeper = lab.router(cluster, BRIDGE, env=SHORT_LEASE)
    old, new = sleeper.plugin("b", EXTENSIONS, window=WINDOW), standby(cluster[1], "b")
    send_all(cluster[0].api, "api:in", numbered(20))
    old.wait_bodies(WINDOW)

    with sleeper.frozen():
        # These wait in its socket. They would open its window, and dead-letter what its successor has in flight.
        for send in old.sends:
            old.settle(send, "rejected")
        send_all(cluster[0].api, "api:in", numbered(20, "later"))
        new.wait_bodies(WINDOW)
    old.wait_closed()

    assert old.bodies == numbered(WINDOW)
    assert cluster[0].api.queue() == {"attempting": WINDOW, "pending": 40 - WINDOW}
    for _ in range(40):
        new.settle(new.next())
    assert new.bodies == numbered(20) + numbered(20, "later")
    assert wait_drained(sleeper) == {"delivered": 40}
    assert sleeper.api.plugin("b")["router"] == router_id(cluster[1])
    sleeper.api.send("api:in", "back at work")
    assert new.next()["body"] == "back at work"


def test_none_is_lost_when_a_holder_is_frozen_under_traffic(lab):
    cluster = lab.cluster(2, BRIDGE)
    sleeper = lab.router(cluster, BRIDGE, env=SHORT_LEASE)
    destination = Destination(sleeper, cluster[1])

    with plugin_traffic(cluster[0].plugin("a", EXTENSIONS)) as traffic:
        destination.flow()
        with sleeper.frozen():
            destination.copies[1].wait_held()
            destination.flow()
        destination.copies[0].wait_closed()
        destination.flow()

    wait_none_lost(traffic.acknowledged, destination.bodies)
    assert wait_drained(sleeper).keys() == {"delivered"}
    assert first_copies(destination.bodies()) == traffic.acknowledged
    assert destination.repeats() <= WINDOW


def test_the_row_locks_of_a_holder_frozen_inside_a_transaction_do_not_last(lab):
    cluster = lab.cluster(1, BRIDGE)
    sleeper = lab.router(cluster, BRIDGE, env=SHORT_LEASE)
    old, new = sleeper.plugin("b", EXTENSIONS, window=1), standby(cluster[0], "b")
    new.handlers["send"] = new.settle
    send_all(cluster[0].api, "api:in", numbered(3))
    first = old.next()
    idle = "SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND state = 'idle in transaction'"

    with ExitStack() as freeze:
        with cluster.database.stalled("UPDATE ON deliveries") as wait_stalled:
            # A refusal and the next claim are two statements of a transaction, where a success needs only one.
            old.settle(first, "rejected")
            wait_stalled()
            freeze.enter_context(sleeper.frozen())
        wait_for(lambda: cluster.database.sql(idle), what="an open transaction")

        assert new.wait_bodies(3) == numbered(3)
        assert wait_drained(cluster[0]) == {"delivered": 3}

    old.wait_closed()
    assert old.bodies == ["m0"]


def test_a_holder_whose_link_to_postgres_dies_lets_go_before_its_successor_starts(lab):
    cluster = lab.cluster(2, BRIDGE)
    link = lab.proxy(cluster.database.server.port)
    # A holder lets go a tenth of its lease early, which must cover this process's delay in reading a renewal.
    env = {"SWITCHYARD_LEASE": "15s", "SWITCHYARD_DATABASE_URL": cluster.database.url_via(link.port)}
    stranded = lab.router(cluster, BRIDGE, env=env)
    old = stranded.plugin("b", EXTENSIONS, settle=True)
    promised = []
    old.handlers["lease"] = lambda lease: (
        promised.append(time.monotonic() + lease["ttl_ms"] / 1000),
        old.send({"t": "pong"}),
    )
    new = standby(cluster[1], "b")
    arrivals = timed(new, new.settle)
    old.wait(lambda: promised, "a renewal")

    link.hold()
    cluster[0].api.send("api:in", "for the successor")

    assert new.next()["body"] == "for the successor"
    old.wait_closed()
    assert old.sends == [] and max(promised) < arrivals[0]
    assert "lease" in old.next("error")["message"]
    wait_equal(lambda: stranded.api.request("GET", "/readyz").status, 503)
    link.restore()
    stranded.wait_ready()
    stranded.api.send("api:in", "back at work")
    assert new.next()["body"] == "back at work"


def test_routers_with_empty_disks_take_over_all_that_their_predecessors_knew(lab):
    cluster = lab.cluster(1, BRIDGE, env=SHORT_LEASE)
    a = cluster[0].plugin("a", EXTENSIONS)
    first = a.submit("in", "owed", id="1", cursor={"key": "position", "value": "41"})
    token = cluster[0].api.adapter_token("a")
    cluster[0].kill()

    heir = lab.router(cluster, BRIDGE)

    a = heir.plugin("a", EXTENSIONS, token=token)
    assert a.wait_held()["checkpoints"] == {"position": "41"}
    again = a.submit("in", "owed", id="1")
    assert (again["outcome"], again["message_id"]) == ("duplicate", first["message_id"])
    assert heir.plugin("b", settle=True).wait_bodies(1) == ["owed"]
    assert [path for path in cluster[0].data_dir.rglob("*") if path.is_file() and path.stat().st_size] == []


#: No test waits this long, so a lane that moves was freed.
ENDLESS_LEASE = {"SWITCHYARD_LEASE": "10m"}


def wait_roll_calls(cluster, count):
    """Waits until each router with a session has called the roll so many times more."""
    sessions = "SELECT pid, query_start FROM pg_stat_activity WHERE datname = current_database() AND query LIKE "
    sessions += "'SELECT id, hashtext%'"
    starts = defaultdict(set)

    def fewest():
        rows = cluster.database.sql(sessions)
        for pid, start in rows:
            starts[pid].add(start)
        return min((len(starts[pid]) for pid, _ in rows), default=0)

    wait_for(fewest, lambda calls: calls > count, what="roll calls")


def test_the_lanes_of_a_killed_router_move_without_waiting_for_their_lease(lab):
    cluster = lab.cluster(2, BRIDGE, env=ENDLESS_LEASE)
    destination = Destination(cluster[0], cluster[1])
    wait_roll_calls(cluster, 2)

    cluster[0].kill()
    cluster[1].api.send("api:in", "taken over")

    wait_equal(destination.bodies, ["taken over"])


def test_a_router_that_loses_only_postgres_keeps_its_lanes_and_lets_go_when_it_loses_nats_too(lab):
    cluster = lab.cluster(1, BRIDGE)
    postgres, nats = lab.proxy(cluster.database.server.port), lab.proxy(cluster.nats.port)
    links = {
        "SWITCHYARD_DATABASE_URL": cluster.database.url_via(postgres.port),
        "SWITCHYARD_NATS_URL": f"nats://127.0.0.1:{nats.port}",
    }
    old = lab.router(cluster, BRIDGE, env=ENDLESS_LEASE | links).plugin("b", EXTENSIONS, settle=True)
    new = standby(cluster[0], "b")
    new.handlers["send"] = new.settle
    wait_roll_calls(cluster, 2)

    postgres.cut()
    cluster[0].api.send("api:in", "for the successor")
    wait_roll_calls(cluster, 10)
    assert not old.closed and new.sends == []

    nats.cut()
    old.wait_closed()
    assert new.wait_bodies(1) == ["for the successor"] and old.sends == []
