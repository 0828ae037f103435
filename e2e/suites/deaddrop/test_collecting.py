"""Waiting for deposits, and paging through many."""

import time
from concurrent.futures import ThreadPoolExecutor

from harness import TIMEOUT, Key
from harness.drop import payload
from suites.deaddrop.parts import KIB, MIB, Site, forged, ids, in_parallel, start_waiting, verdict

#: Longer than the tests wait for any answer, so a collect that is never woken fails its test.
FOR_EVER = 120


def woken(waiting):
    return ids(waiting.result(TIMEOUT).ok()["deposits"])


def test_waiting_collects_wake_on_a_deposit_made_elsewhere(drop, key):
    waiting = [start_waiting(drop.via(router), key, wait_secs=FOR_EVER) for router in range(3)]
    drop.put(Key())
    drop.put(key, namespace="team")
    awaited = drop.via(0).put(key)
    assert [woken(each) for each in waiting] == [[awaited]] * 3


def test_a_wait_is_for_what_was_selected(drop, key):
    drop.read(key, drop.put(key, namespace="concealed"))
    (page,) = drop.pages(key, namespace="concealed")
    waiting = [
        start_waiting(drop.via(1), key, namespace="concealed", wait_secs=FOR_EVER, **selection)
        for selection in ({"unseen": True}, {"cursor": page["resume_cursor"]})
    ]
    awaited = drop.via(2).put(key, namespace="concealed")
    assert [woken(each) for each in waiting] == [[awaited]] * 2


def test_a_wait_that_ends_gives_the_answer_it_would_have_given(drop):
    unused, emptied, all_read = Key(), Key(), Key()
    drop.delete(emptied, drop.put(emptied))
    drop.read(all_read, drop.put(all_read))

    def wait_in_vain(key):
        start = time.monotonic()
        answer = drop.ask("collect", key, unseen=True, wait_secs=1)
        assert time.monotonic() - start >= 0.99
        return verdict(answer), answer.json.get("deposits")

    assert in_parallel(wait_in_vain, [unused, emptied, all_read]) == [("ABSENT", None), ("EXPIRED", None), (200, [])]


def test_nobody_waits_who_has_an_answer(drop, key):
    held = drop.put(key)
    assert ids(drop.collect(key, wait_secs=FOR_EVER)) == [held]
    assert verdict(drop.post("collect", forged(drop, key) | {"wait_secs": FOR_EVER})) == "DENIED"
    stranger = forged(drop, key) | {"wait_secs": FOR_EVER, "namespace": "concealed"}
    assert verdict(drop.post("collect", stranger)) == "ABSENT"


def test_a_waiting_collect_wakes_without_nats(lab, key):
    site = Site.start(lab, "cluster")
    drop = site.configure()
    from_before = start_waiting(drop.via(1), key, wait_secs=FOR_EVER)
    site.cluster.nats.kill()
    site.cluster.wait_conveyor("polling")
    from_after = start_waiting(drop.via(2), key, wait_secs=FOR_EVER)

    awaited = drop.via(0).put(key)

    assert woken(from_before) == woken(from_after) == [awaited]


def test_a_router_that_stops_answers_those_who_wait(site, key):
    waiting = start_waiting(site.configure().via(0), key, wait_secs=FOR_EVER)
    assert site.nodes[0].stop() == 0
    assert verdict(waiting.result(TIMEOUT)) in ("ABSENT", "UNKNOWN")


def test_a_follower_misses_nothing_that_is_deposited_meanwhile(drop, key):
    followed, cursor = [], {}
    with ThreadPoolExecutor(8) as pool:
        depositing = [pool.submit(drop.put, key) for _ in range(200)]
        while len(followed) < len(depositing):
            page = drop.ask("collect", key, wait_secs=30, **cursor).ok()
            assert page["deposits"], f"the cursor passed over {len(depositing) - len(followed)} deposits"
            followed += ids(page["deposits"])
            cursor = {"cursor": page["resume_cursor"]}
    assert sorted(followed) == sorted(each.result() for each in depositing)


def test_ten_thousand_deposits_on_one_key_page_in_bounded_memory(site, key):
    # In all, well over what a store may cache.
    count, size = 10_000, 4 * KIB
    drop = site.configure(maxBytesPerClaimKey=512 * MIB)
    stored = in_parallel(lambda number: drop.put(key, b"%04d" % number * (size // 4), tier="sealed"), range(count), 32)
    # So that the peak starts afresh.
    router, drop = site.nodes[0], drop.via(0)
    router.restart()
    drop.collect(key, id=stored[0])
    before = router.peak_memory()

    collected = [(each["id"], int(payload(each)[-4:])) for page in drop.pages(key) for each in page["deposits"]]

    assert sorted(collected) == sorted(zip(stored, range(count), strict=True))
    assert router.peak_memory() - before < count * size


def test_a_cursor_works_only_for_the_mailbox_that_gave_it(drop, key):
    other = Key()
    drop.put(key), drop.put(key, namespace="concealed"), drop.put(other)
    cursor = drop.ask("collect", other).json["resume_cursor"]
    assert drop.collect(other, cursor=cursor) == []
    assert drop.ask("collect", key, cursor=cursor).status == 422
    assert drop.ask("collect", other, cursor=cursor, namespace="concealed").status == 422
    assert drop.ask("collect", other, cursor="1" + cursor).status == 422
