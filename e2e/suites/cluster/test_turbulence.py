"""Order and exactness under a burst, while the links to NATS and Postgres keep failing."""

import random
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import EXTENSIONS
from suites.support import config, plain, wait_drained

ENDPOINTS = ["x", "y", "z"]


# One link of each router fails. A router that loses both lets go of its lanes, which allows repeats.
@pytest.mark.parametrize(
    ("seed", "window", "failing"), [(1, 8, "nats postgres"), (2, 128, "postgres nats"), (3, 128, "nats postgres")]
)
def test_each_message_comes_once_and_in_order_within_its_priority(lab, seed, window, failing):
    dice = random.Random(seed)
    settings = config(*(plain(name, f"a:{name}", f"b:{name}") for name in ENDPOINTS))
    cluster, links = lab.cluster(0), []
    for service in failing.split():
        nats, postgres = lab.proxy(cluster.nats.port), lab.proxy(cluster.database.server.port)
        links.append(nats if service == "nats" else postgres)
        env = {
            "SWITCHYARD_NATS_URL": f"nats://127.0.0.1:{nats.port}",
            "SWITCHYARD_DATABASE_URL": cluster.database.url_via(postgres.port),
            "SWITCHYARD_LEASE": "600s",
        }
        lab.router(cluster, settings, env=env)
    a, b = cluster[0].plugin("a", EXTENSIONS), cluster[1].plugin("b", EXTENSIONS, settle=True, window=window)
    sent, count = defaultdict(list), 0

    def disturb(link, direction, seconds, is_cut):
        link.hold(direction)
        time.sleep(seconds)
        if is_cut:
            link.cut()
        link.restore()

    with ThreadPoolExecutor(1) as pool:
        for _ in range(15):
            trouble = pool.submit(
                disturb, dice.choice(links), dice.choice(["up", "down"]), dice.random() / 5, dice.random() < 0.7
            )
            for _ in range(8):
                endpoint, priority = dice.choice(ENDPOINTS), dice.choice(["high", "normal", "normal"])
                # A few are too large for a hand-off.
                amount, size = (1, 150_000) if dice.random() < 0.05 else (dice.randint(1, 40), 0)
                bodies = [f"{count + number}".ljust(size) for number in range(amount)]
                last = a.burst(endpoint, bodies, priority=priority)[-1]
                sent[endpoint, priority] += range(count, count := count + amount)
                if dice.random() < 0.5:
                    a.wait_ack(last)
            trouble.result()

    b.wait_bodies(count)
    assert wait_drained(cluster[0]) == {"delivered": count}
    arrived = defaultdict(list)
    for send in b.sends:
        arrived[send["endpoint"], send["priority"]].append(int(send["body"]))
    assert arrived == sent
