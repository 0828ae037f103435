"""Limits without identity. A source is a /24, so 127.0.1.1 and 127.0.2.1 are two."""

import itertools
import threading
import time
from collections import Counter

import pytest

from harness import Key, wait_equal, wait_for
from harness.drop import solve, work_bits
from suites.deaddrop.parts import KIB, Site, forged, ids, in_parallel, refusal

OVERHEAD = 512
SLOW_DOWN = (429, "SOURCE_RATE")


def daily(messages):
    """A rate that does not recover while a test runs."""
    return [{"messages": messages, "period": "24h"}]


def network(drop, number, host=1):
    return drop.from_address(f"127.0.{number}.{host}")


def fill(offer):
    """Deposits until one is refused. Returns the ids, and the refusal."""
    stored = []
    while (answer := offer()).status == 201:
        stored.append(answer.json["id"])
        assert len(stored) < 200, "nothing is refused"
    return stored, answer


def test_a_rate_holds_for_a_whole_network_on_all_routers(site, key):
    drop = site.configure(perSource=daily(12), workBits=0)

    answers = in_parallel(lambda host: network(drop, 1, host).offer(key), range(1, 41))

    assert Counter(map(refusal, answers)) == {(201, None): 12, SLOW_DOWN: 28}
    assert not any(answer.json.get("work") for answer in answers)
    assert drop.stats()["refusals"]["SOURCE_RATE"] == 28
    network(drop, 2).put(key)
    assert len(network(drop, 1).collect(key)) == 13

    site.restart()
    assert refusal(network(drop, 1).offer(key)) == SLOW_DOWN


def test_a_rate_of_bytes_holds(site, key):
    drop = site.configure(perSource=[{"bytes": 45 * KIB, "period": "24h"}])
    stored, refused = fill(lambda: drop.offer(key, bytes(10 * KIB)))
    assert (len(stored), refusal(refused)) == (4, SLOW_DOWN)


def test_a_source_that_waits_as_told_gets_in(site, key):
    drop = site.configure(perSource=[{"messages": 2, "period": "3s"}])
    _, refused = fill(lambda: drop.offer(key))
    assert refusal(refused) == SLOW_DOWN
    time.sleep(int(refused.headers["retry-after"]))
    assert drop.offer(key).status == 201


def test_while_one_source_floods_a_small_one_deposits_without_work(site, key):
    drop = site.configure(perSource=daily(30))
    flooded, stopping = [], threading.Event()

    def flood(host):
        while not stopping.is_set():
            flooded.append(refusal(network(drop, 66, host).offer(key, bytes(KIB))))

    flooders = [threading.Thread(target=flood, args=(host,)) for host in range(1, 13)]
    for flooder in flooders:
        flooder.start()
    try:
        wait_for(lambda: len(flooded) > 100, what="the flood to rise")
        small = [network(drop, 7).put(key) for _ in range(15)]
        assert all(flooder.is_alive() for flooder in flooders)
    finally:
        stopping.set()
        for flooder in flooders:
            flooder.join()

    assert Counter(flooded) == {(201, None): 30, SLOW_DOWN: len(flooded) - 30}
    assert set(small) <= set(ids(drop.collect(key)))


def test_a_proof_of_work_pays_for_one_deposit(site, key):
    drop = site.configure(perSource=daily(5), workBits=6)
    stored, refused = fill(lambda: drop.offer(key))
    work = refused.json["work"]
    assert (len(stored), refusal(refused)) == (5, SLOW_DOWN) and work["bits"] >= 6

    def pay(solution, payer=drop):
        return payer.with_header("Proof-Of-Work", solution).offer(key).status

    attempts = (f"{work['challenge']}:{number}" for number in itertools.count())
    nearly = next(attempt for attempt in attempts if work_bits(attempt) == work["bits"] - 1)
    invented = solve(work | {"challenge": work["challenge"][::-1]})
    assert [pay(nearly), pay(invented), pay("nonsense")] == [429] * 3

    neighbour = network(drop, 9)
    fill(lambda: neighbour.offer(key))
    solution = solve(work)
    assert pay(solution, neighbour) == 429
    assert sorted(in_parallel(pay, [solution] * 6)) == [201] + [429] * 5
    assert pay(solution) == 429
    assert len(drop.collect(key)) == 11


def test_work_buys_no_more_than_ten_times_the_rate(site, key):
    drop = site.configure(perSource=daily(1), workBits=1)
    drop.put(key)
    asked = []
    while work := drop.offer(key).json.get("work"):
        asked.append(work["bits"])
        assert len(asked) <= 10
        drop.with_header("Proof-Of-Work", solve(work)).put(key)
    assert len(asked) >= 9 and asked == sorted(asked)
    assert refusal(drop.offer(key)) == SLOW_DOWN


def test_a_retry_of_a_stored_deposit_is_answered_whatever_the_rate(site, key):
    drop = site.configure(perSource=daily(1))
    retrying = drop.with_header("Idempotency-Key", "only")
    stored = retrying.put(key)
    assert refusal(drop.offer(key)) == SLOW_DOWN
    assert {retrying.put(key) for _ in range(3)} == {stored}


def test_no_one_source_uses_up_a_claim_key(site, key):
    drop = site.configure(maxBytesPerClaimKey=64 * KIB)
    content = bytes(4 * KIB - OVERHEAD)

    answers = in_parallel(lambda _: network(drop, 1).offer(key, content), range(12))
    assert Counter(map(refusal, answers)) == {(201, None): 4, (429, "SOURCE_SHARE"): 8}
    network(drop, 1).put(Key(), content)
    network(drop, 1).put(key, content, namespace="concealed")

    # One network in 128 shares a share with another, so these are more than the three that it should take.
    refusals = [refusal(fill(lambda n=n: network(drop, n).offer(key, content))[1]) for n in range(2, 10)]
    assert (429, "CLAIM_KEY_FULL") in refusals
    held = ids(drop.collect(key))
    assert len(held) == 16

    drop.delete(key, *held)
    assert len(fill(lambda: network(drop, 1).offer(key, content))[0]) == 4


def test_a_full_store_refuses_and_evicts_nothing(site):
    drop = site.configure(maxBytesPerClaimKey=64 * KIB, maxTotalBytes=128 * KIB)
    content, stored = bytes(8 * KIB - OVERHEAD), []

    def offer(number, **fields):
        key = Key()
        answer = network(drop, number).offer(key, content, **fields)
        if answer.status == 201:
            stored.append((key, answer.json["id"]))
        return answer

    share, refused = fill(lambda: offer(1))
    assert (len(share), refusal(refused)) == (4, (429, "SOURCE_SHARE"))
    answers = in_parallel(offer, range(2, 42))
    assert len(stored) == 16
    assert (429, "STORE_FULL") in map(refusal, answers)
    assert all(ids(drop.collect(key)) == [held] for key, held in stored)

    drop.delete(*stored[0])
    assert offer(1, ttl_secs=1).status == 201
    wait_equal(lambda: offer(1).status, 201)


def test_proofs_have_a_rate_of_their_own(site, key):
    drop = site.configure(proofsPerMinute=5)
    drop.put(key)
    statuses = Counter(in_parallel(lambda _: network(drop, 1).ask("collect", key).status, range(30)))
    assert statuses.keys() == {200, 429} and 5 <= statuses[200] < 15
    assert network(drop, 2).ask("collect", key).status == 200
    assert network(drop, 1).offer(key).status == 201
    failing = Counter(network(drop, 3).post("collect", forged(drop, key)).status for _ in range(30))
    assert failing.keys() == {403, 429}


@pytest.mark.parametrize("header", ["x-forwarded-for", "forwarded"])
def test_only_a_listed_proxy_says_whom_it_speaks_for(site, key, header):
    drop = site.configure(perSource=daily(1), trustedProxies=["127.0.50.0/24"], forwardedHeader=header)
    unused_header = "forwarded" if header == "x-forwarded-for" else "x-forwarded-for"

    def status(peer, *hops, name=header):
        if name == "forwarded":
            hops = [f'for="[{hop}]:4711";proto=https' if ":" in hop else f"for={hop}" for hop in hops]
        return network(drop, peer).with_header(name, ", ".join(hops)).offer(key).status

    assert [status(50, "192.0.2.1"), status(50, "198.51.100.1"), status(50, "192.0.2.200")] == [201, 201, 429]
    assert status(50, "203.0.113.1", "192.0.2.1") == 429, "a caller's own entry was believed"
    assert status(50, "192.0.2.1", "127.0.50.9") == 429, "a second proxy was taken for the caller"
    assert status(50, "::ffff:192.0.2.1") == 429
    assert [status(50, f"2001:db8:{each}::1") for each in ("1:1", "1:2", "2:1")] == [201, 429, 201]

    assert [status(51, "203.0.113.1"), status(51, "2001:db8:3::1")] == [201, 429]

    # Without a header that it can use, the proxy is the source.
    assert status(50, "2001:db8:4::1", name=unused_header) == 201
    assert [status(50, "2001:db8:5::1", name=unused_header), status(50, "unknown")] == [429, 429]


def test_the_size_of_a_source_network_is_a_setting(lab, key):
    drop = Site.start(lab, "sqlite").configure(perSource=daily(1), ipv4Prefix=32)
    assert [network(drop, 1, host).offer(key).status for host in (1, 2, 1)] == [201, 201, 429]
