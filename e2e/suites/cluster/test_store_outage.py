"""With the store down, routers say so: never a false yes, and never a false no."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import EXTENSIONS, manifests, route, wait_equal, wait_for
from suites.cluster.parts import BRIDGE, SHORT_LEASE, WINDOW, Destination, plugin_traffic
from suites.support import (
    Traffic,
    config,
    first_copies,
    numbered,
    offer,
    plain,
    wait_drained,
    wait_none_lost,
)

#: An outage, however long the machine makes it, then costs no lane its holder.
LONG_LEASE = {"SWITCHYARD_LEASE": "120s"}
READING_CONNECTIONS = 4


def wait_all_ready(cluster):
    for router in cluster:
        router.wait_ready()


@pytest.mark.parametrize("ending", ["stop", "kill"])
def test_none_is_lost_or_repeated_when_postgres_restarts_under_traffic(lab, ending):
    postgres = lab.postgres()
    cluster = lab.cluster(3, BRIDGE, postgres=postgres, env=LONG_LEASE)
    destination = Destination(cluster[1])
    from_api = Traffic(lambda body: offer(cluster[2], "api:in", f"api {body}").status == 202)

    with plugin_traffic(cluster[0].plugin("a", EXTENSIONS)) as from_plugin, from_api:
        for _ in range(2):
            destination.flow()
            getattr(postgres, ending)()
            postgres.start()
            from_plugin.flow(20)
            from_api.flow(20)

    wait_none_lost(from_plugin.acknowledged + [f"api {body}" for body in from_api.acknowledged], destination.bodies)
    assert wait_drained(cluster[0]).keys() == {"delivered"}
    assert destination.repeats() == 0
    assert [body for body in destination.bodies() if body.startswith("m")] == numbered(len(from_plugin.acknowledged))


def test_lanes_are_won_again_after_an_outage_longer_than_their_leases(lab):
    postgres = lab.postgres()
    cluster = lab.cluster(3, BRIDGE, postgres=postgres, env=SHORT_LEASE)
    destination = Destination(cluster[1], cluster[2])

    with Traffic(lambda body: offer(cluster[0], "api:in", body).status == 202) as traffic:
        destination.flow()
        postgres.stop()
        destination.copies[0].wait_closed()
        postgres.start()
        destination.copies[1].wait_held()
        traffic.flow()

    wait_none_lost(traffic.acknowledged, destination.bodies)
    assert wait_drained(cluster[1]).keys() == {"delivered"}
    assert destination.repeats() <= WINDOW
    assert [body for body in first_copies(destination.bodies()) if body in traffic.acknowledged] == traffic.acknowledged


def test_with_the_store_down_every_answer_is_503_and_no_plugin_is_acknowledged(lab):
    postgres = lab.postgres()
    settings = config(plain("inbox", "a:in api:in", "api:inbox"))
    router, other = cluster = lab.cluster(2, settings, postgres=postgres, env=LONG_LEASE)
    a = router.plugin("a", EXTENSIONS)
    known = router.api.send("api:in", "before")["id"]
    (delivery,) = other.api.pull("inbox", lease_secs=600)
    admin = router.api.with_token(router.api.post("/v1/tokens", {"name": "admin"})["token"])

    postgres.stop()

    held = a.inbound("in", "held")
    wait_equal(lambda: [each.api.request("GET", "/readyz").status for each in cluster], [503, 503])
    yaml = {"Content-Type": "application/yaml"}
    requests = [
        lambda: offer(other, "api:in", "turned away"),
        lambda: router.api.request("GET", f"/v1/messages/{known}"),
        lambda: router.api.request("GET", "/v1/queue?limit=9"),
        lambda: router.api.request("POST", "/v1/endpoints/inbox/pull", json={}),
        lambda: router.api.request("POST", "/v1/endpoints/inbox/ack", json={"leases": [delivery["lease"]]}),
        lambda: other.api.request(
            "POST", "/v1/resources", body=manifests(route("r", ["api:a"], ["api:b"])), headers=yaml
        ),
        lambda: admin.request("GET", "/v1/routes"),
    ]
    with ThreadPoolExecutor(len(requests)) as pool:
        answers = list(pool.map(lambda request: request(), requests))
    assert [answer.status for answer in answers] == [503] * len(requests)
    assert answers[0].json["code"] == "UNAVAILABLE" and int(answers[0].headers["retry-after"]) >= 1
    assert {answer.json["code"] for answer in answers} <= {"UNAVAILABLE", "UNKNOWN"}
    assert router.api.request("GET", "/healthz").status == 200
    assert cluster.metric("store_up") == 0
    assert held not in a.acks
    assert not any(postgres.password in text for text in [router.log, other.log, *(each.text for each in answers)])

    postgres.start()

    assert a.wait_ack(held)["outcome"] == "accepted"
    wait_all_ready(cluster)
    assert other.api.ack("inbox", [delivery])["settled"] == 1
    assert [each["body"] for each in router.api.receive("inbox", 1)] == ["held"]
    assert wait_drained(router) == {"delivered": 2}


@pytest.fixture
def linked(lab):
    """A cluster of two routers, and the link on which the second reaches Postgres."""
    cluster = lab.cluster(1, BRIDGE)
    link = lab.proxy(cluster.database.server.port)
    lab.router(cluster, BRIDGE, env=LONG_LEASE | {"SWITCHYARD_DATABASE_URL": cluster.database.url_via(link.port)})
    return cluster, link


def test_a_commit_whose_answer_is_lost_is_reported_as_unknown_and_is_safe_to_retry(linked):
    cluster, link = linked
    b = cluster[0].plugin("b", settle=True)

    def send(router):
        message = {"source": "api:in", "body": "once"}
        return router.api.request("POST", "/v1/messages", json=message, headers={"Idempotency-Key": "key"})

    with ThreadPoolExecutor() as pool, cluster.database.stalled("INSERT ON messages") as wait_stalled:
        sending = pool.submit(send, cluster[1])
        wait_stalled()
        assert not sending.done() and b.sends == []
        link.cut()
        answer = sending.result()

    assert (answer.status, answer.json["code"]) == (503, "UNKNOWN")
    assert b.next()["body"] == "once"
    assert send(cluster[0]).ok()["outcome"] == "duplicate"
    assert wait_drained(cluster[0]) == {"delivered": 1}


def test_a_plugins_commit_whose_answer_is_lost_is_stored_once_and_keeps_its_place(linked):
    cluster, link = linked
    a, b = cluster[1].plugin("a", EXTENSIONS), cluster[0].plugin("b", settle=True)

    with cluster.database.stalled("INSERT ON messages") as wait_stalled:
        first = a.inbound("in", "first")
        wait_stalled()
        second = a.inbound("in", "second")
        link.cut()
    assert b.next()["body"] == "first"
    assert a.acks == {}
    link.restore()

    assert [a.wait_ack(seq)["outcome"] for seq in (first, second)] == ["accepted", "accepted"]
    assert wait_drained(cluster[0]) == {"delivered": 2}
    assert b.bodies == ["first", "second"]


def test_a_claim_whose_answer_is_lost_is_sent_once_and_costs_one_attempt(linked):
    cluster, link = linked
    b = cluster[1].plugin("b", EXTENSIONS, settle=True)

    with cluster.database.stalled("UPDATE ON deliveries") as wait_stalled:
        message = cluster[0].api.send("api:in", "once")["id"]
        wait_stalled()
        link.cut()
    wait_equal(cluster[0].api.queue, {"attempting": 1})
    assert b.sends == []
    link.restore()

    assert wait_drained(cluster[0]) == {"delivered": 1}
    assert b.bodies == ["once"]
    assert cluster[0].api.trace(message)["deliveries"][0]["attempts"] == 1


def test_a_router_recovers_when_all_its_connections_to_postgres_go_silent_for_good(linked):
    (_, router), link = linked
    message = router.api.send("api:in", "before")["id"]

    def trace():
        return router.api.request("GET", f"/v1/messages/{message}").status

    # The lock keeps every connection of the reading pool in the middle of a query.
    with ThreadPoolExecutor(READING_CONNECTIONS) as pool, router.database.locked("messages") as wait_blocked:
        answers = [pool.submit(trace) for _ in range(READING_CONNECTIONS)]
        wait_blocked(READING_CONNECTIONS)
        link.strand()

    assert [answer.result() for answer in answers] == [503] * READING_CONNECTIONS
    wait_equal(trace, 200)
    wait_equal(lambda: offer(router, "api:in", "after").status, 202)


def test_a_router_that_starts_before_postgres_waits_for_it(lab):
    postgres = lab.postgres()
    (router,) = lab.cluster(1, BRIDGE, postgres=postgres, start=False)
    postgres.stop()
    router.launch()
    router.wait_log("out of reach")

    postgres.start()

    router.wait_ready()
    assert router.api.send("api:in", "hello")["outcome"] == "accepted"


def test_a_router_stops_when_asked_although_the_store_is_down(lab):
    postgres = lab.postgres()
    (router,) = lab.cluster(1, BRIDGE, postgres=postgres)
    a, _ = router.plugin("a", EXTENSIONS), Destination(router)
    a.handlers["drain"] = lambda _: a.finish()
    postgres.stop()
    a.inbound("in", "never acknowledged")
    wait_for(lambda: router.metric("store_up") == 0, what="the router to notice")

    assert router.stop() == 0
    assert a.acks == {}


def test_no_later_part_of_a_large_batch_is_stored_once_an_earlier_one_has_failed(lab):
    router = lab.cluster(1, config(plain("fan", "api:in", "api:a api:b api:c")))[0]
    # A sequence is not rolled back, so this fails one commit, in the way of a server that is going down.
    router.sql("""
        CREATE SEQUENCE inserts;
        CREATE FUNCTION fail_once() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            IF nextval('inserts') = 1 THEN RAISE admin_shutdown; END IF;
            RETURN NULL;
        END $$;
        CREATE TRIGGER fail_once AFTER INSERT ON messages FOR EACH ROW EXECUTE FUNCTION fail_once();
    """)
    batch = [{"source": "api:in", "body": body} for body in numbered(1000)]

    def submit():
        return router.api.request("POST", "/v1/messages", json=batch, headers={"Idempotency-Key": "once"}).status

    assert submit() == 503
    wait_equal(submit, 200)
    assert [delivery["body"] for delivery in router.api.receive("a", len(batch))] == numbered(1000)
