"""What the dead drop's tests are built from."""

import itertools
import time
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait
from dataclasses import dataclass

from harness import TIMEOUT, Cluster, DropClient, Key, Node, dead_drop, manifests, wait_for

KIB = 1024
MIB = 1024 * KIB
#: For tests that are not about rates.
UNLIMITED = {"perSource": [{"messages": 1_000_000, "period": "1s"}], "proofsPerMinute": 1_000_000}

_markers = itertools.count()


@dataclass
class Site:
    """A dead drop: a lone node on SQLite, or the routers of a cluster."""

    nodes: list[Node]
    cluster: Cluster | None = None

    @classmethod
    def start(cls, lab, kind, config=None, *, env=None):
        """The drop is off until `configure`, unless `config` turns it on."""
        if kind == "sqlite":
            return cls([lab.node(config, env=env, public=True)])
        cluster = lab.cluster(3, config, env=env, public=True)
        return cls(cluster.routers, cluster)

    @property
    def api(self):
        return self.nodes[-1].api

    @property
    def url(self):
        return self.nodes[0].public_url

    def client(self):
        return DropClient([node.public for node in self.nodes])

    def configure(self, **settings):
        """Applies a PublicService, waits until every router has it, and returns a client."""
        if settings.keys() & UNLIMITED.keys():
            # Every source's allowance starts afresh at midnight UTC.
            wait_for(lambda: -time.time() % 86_400 > 45, what="midnight to pass")
        # The notice is the one setting that tells each version from the last.
        notice = settings.setdefault("closingNotice", f"Terms number {next(_markers)}.")
        self.api.apply(manifests(dead_drop(**UNLIMITED | settings)))
        self.wait_page(lambda page: page.status == 200 and notice in " ".join(page.text.split()))
        return self.client()

    def turn_off(self):
        self.api.delete("/v1/resources/PublicService/drop")
        self.wait_page(lambda page: page.status == 404)

    def wait_page(self, until):
        for node in self.nodes:
            wait_for(
                lambda node=node: node.public.request("GET", "/"), until, what=f"the page of {node.name} to change"
            )

    def restart(self):
        for node in self.nodes:
            node.kill()
        for node in self.nodes:
            node.launch()
        for node in self.nodes:
            node.wait_ready()

    def stored_bytes(self):
        """All that a thief of the store would get."""
        if self.cluster:
            return self.cluster.database.dump().encode()
        return b"".join(path.read_bytes() for path in self.nodes[0].data_dir.glob("switchyard.db*"))


def verdict(answer):
    """The kind of no, or else the status."""
    return answer.json.get("result", answer.status)


def refusal(answer):
    return answer.status, answer.json.get("code")


def ids(deposits):
    return [deposit["id"] for deposit in deposits]


def forged(drop, key, action="collect"):
    """A proof for `key` by someone who knows only its public half."""
    return Key().prove(drop.nonce(key.claim, action)) | {"public_key": key.public}


def in_parallel(action, items, workers=16):
    with ThreadPoolExecutor(workers) as pool:
        return list(pool.map(action, items))


def start_waiting(drop, key, **fields):
    """A collect that has been admitted, as a future. It goes twice, and the copy that gets a 401 shows the other in."""
    request = {**drop.proof(key), "wait_secs": 50, **fields}
    pool = ThreadPoolExecutor(2)
    copies = [pool.submit(drop.post, "collect", request) for _ in range(2)]
    pool.shutdown(wait=False)
    done, waiting = wait(copies, TIMEOUT, FIRST_COMPLETED)
    assert [copy.result().status for copy in done] == [401]
    return waiting.pop()


def wait_verdict(drop, key, expected, **fields):
    __tracebackhide__ = True
    wait_for(lambda: verdict(drop.ask("collect", key, **fields)), lambda seen: seen == expected, what=str(expected))


def other_id(known):
    """An id of the right form that the store never gave."""
    middle = len(known) * 3 // 4
    return known[:middle] + ("2" if known[middle] == "3" else "3") + known[middle + 1 :]


def but_for_time(answer):
    """All that a caller can see of an answer, less the clock."""
    as_of = answer.json["as_of"].encode()
    headers = answer.headers | {"date": None, "content-length": int(answer.headers["content-length"]) - len(as_of)}
    return answer.status, list(headers.items()), answer.body.replace(as_of, b"")
