"""A router that cannot reach Postgres says UNKNOWN, within the five seconds that the page promises."""

import time
from contextlib import contextmanager

import pytest

from harness import TIMEOUT, Key
from suites.deaddrop.parts import Site, forged, ids, in_parallel, start_waiting, verdict, wait_verdict

PROMISED_SECONDS = 5


def behind_links(lab, postgres=None):
    """Three routers, each with its own link to Postgres."""
    cluster = lab.cluster(0, postgres=postgres)
    links = [lab.proxy(cluster.database.server.port) for _ in range(3)]
    for link in links:
        env = {"SWITCHYARD_DATABASE_URL": cluster.database.url_via(link.port)}
        lab.router(cluster, env=env, public=True, start=False)
    cluster.start()
    return Site(cluster.routers, cluster), links


@contextmanager
def cut_off(links):
    for link in links:
        link.cut()
    yield
    for link in links:
        link.restore()


def timed(request):
    start = time.monotonic()
    return verdict(request()), time.monotonic() - start


@pytest.mark.parametrize("fault", ["cut off", "frozen"])
def test_without_postgres_every_answer_is_unknown(lab, key, fault):
    postgres = lab.postgres() if fault == "frozen" else None
    site, links = behind_links(lab, postgres)
    drop = site.configure()
    emptied, unused, patient = Key(), Key(), Key()
    held, gone = drop.put(key), drop.put(emptied)
    drop.delete(emptied, gone)
    retrying = drop.with_header("Idempotency-Key", "in doubt")
    doubtful, doomed = Key(), drop.put(key)
    waiting = start_waiting(drop.via(1), patient)
    requests = {
        "a key that holds something": lambda: drop.ask("collect", key),
        "an emptied key": lambda: drop.ask("collect", emptied),
        "an unused key": lambda: drop.ask("collect", unused),
        "an id": lambda: drop.ask("collect", key, id=held),
        "a wait": lambda: drop.ask("collect", unused, wait_secs=50),
        "the concealed namespace": lambda: drop.ask("collect", unused, namespace="concealed"),
        "a failed proof": lambda: drop.post("collect", forged(drop, key)),
        "a read": lambda: drop.ask("read", key, ids=[doomed]),
        "a delete": lambda: drop.ask("delete", key, ids=[doomed]),
        "a deposit": lambda: retrying.offer(doubtful),
        "the stats": lambda: drop.request("GET", "/v1/drop/stats"),
        "a wait that had begun": lambda: waiting.result(TIMEOUT),
    }

    with postgres.frozen() if postgres else cut_off(links):
        answers = dict(zip(requests, in_parallel(timed, requests.values()), strict=True))
        assert {name: said for name, (said, _) in answers.items()} == dict.fromkeys(requests, "UNKNOWN")
        assert {name: took for name, (_, took) in answers.items() if took > PROMISED_SECONDS} == {}
        assert "DEAD DROP" in drop.page()
        assert drop.capabilities()["namespaces"]
        proof = drop.proof(key)

    for router in range(3):
        wait_verdict(drop.via(router), unused, "ABSENT")
    assert held in ids(drop.post("collect", proof).ok()["deposits"])
    assert verdict(drop.ask("collect", emptied)) == "EXPIRED"
    settled = retrying.put(doubtful)
    assert ids(drop.collect(doubtful)) == [settled]


def test_a_router_that_is_cut_off_does_not_speak_for_the_others(lab, key):
    site, links = behind_links(lab)
    drop = site.configure()
    assert verdict(drop.via(0).ask("collect", key)) == "ABSENT"

    with cut_off(links[:1]):
        held = drop.via(1).put(key)
        assert verdict(drop.via(0).ask("collect", key)) == "UNKNOWN"
        assert ids(drop.via(2).post("collect", drop.via(0).proof(key)).ok()["deposits"]) == [held]

    wait_verdict(drop.via(0), key, 200)


def test_a_deposit_is_not_acknowledged_before_its_commit_is_confirmed(lab, key):
    site, links = behind_links(lab)
    drop = site.configure().with_header("Idempotency-Key", "one")
    drop.via(0).put(Key())

    links[0].hold("down")
    assert verdict(drop.via(0).offer(key)) == "UNKNOWN"
    links[0].restore()

    stored = drop.via(1).put(key)
    wait_verdict(drop.via(0), key, 200)
    assert ids(drop.collect(key)) == [stored]
