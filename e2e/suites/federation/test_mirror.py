"""Two backbones that mirror their dead drops: a lone node on SQLite, and two routers on Postgres."""

import shutil
from dataclasses import dataclass

import pytest

from harness import DropClient, Key, Node, dead_drop, manifests, wait_for
from harness.drop import payload
from harness.ports import LOOPBACK
from harness.proxy import Proxy
from harness.waiting import wait_equal

UNLIMITED = {"perSource": [{"messages": 1_000_000, "period": "1s"}], "proofsPerMinute": 1_000_000}
BEHIND = ("UNKNOWN", "MIRROR_BEHIND")
ABSENT = ("ABSENT", "ABSENT")
EXPIRED = ("EXPIRED", "EXPIRED")


@dataclass
class Backbone:
    name: str
    nodes: list[Node]
    #: Where it dials the other one.
    dials: list[str]

    def __post_init__(self):
        self.api = self.nodes[0].api
        self.node_id = self.api.get("/v1/status")["node_id"]
        self.drop = DropClient([node.public for node in self.nodes])
        self.api.apply(manifests(dead_drop(**UNLIMITED)))
        for node in self.nodes:
            wait_for(lambda node=node: node.public.request("GET", "/").status == 200, what="the drop to open")

    def opt_in(self, other, is_on=True):
        spec = {"nodeId": other.node_id, "addresses": self.dials, "mirrorDeadDrop": is_on}
        peer = {"apiVersion": "switchyard.dev/v1alpha1", "kind": "FederationPeer", "metadata": {"name": other.name}}
        self.api.apply(manifests(peer | {"spec": spec}))
        for index in range(len(self.nodes)):
            wait_equal(lambda index=index: self.drop.via(index).capabilities()["mirrors"], int(is_on))

    def says(self, key, **fields):
        """The ids that a collect returns, or its kind of no."""
        answer = self.drop.ask("collect", key, **fields).json
        return [it["id"] for it in answer["deposits"]] if "deposits" in answer else (answer["result"], answer["code"])

    def catch_up(self):
        """Only a store that has all that its mirror has can say that a new key holds nothing."""
        wait_equal(lambda: self.says(Key()), ABSENT)


@dataclass
class Pair:
    lone: Backbone
    cluster: Backbone
    #: The lone node reaches the cluster's first router through it.
    wire: Proxy

    def join(self):
        self.lone.opt_in(self.cluster)
        self.cluster.opt_in(self.lone)
        self.catch_up()

    def catch_up(self):
        self.lone.catch_up()
        self.cluster.catch_up()

    def with_host(self, name):
        """The host, and its mirror."""
        return (self.lone, self.cluster) if name == "lone" else (self.cluster, self.lone)


@pytest.fixture
def mirrors(lab):
    cluster, port = lab.cluster(0), lab.port()
    lab.router(cluster, env={"SWITCHYARD_NOISE_LISTEN": f"{LOOPBACK}:{port}"}, public=True)
    lab.router(cluster, public=True)
    wire = lab.proxy(port)
    lone = Backbone("lone", [lab.node(public=True)], [f"noise://{LOOPBACK}:{wire.port}"])
    return Pair(lone, Backbone("cluster", cluster.routers, []), wire)


either_host = pytest.mark.parametrize("host_name", ["lone", "cluster"])


@either_host
def test_a_deposit_is_collected_from_the_mirror_after_its_host_is_gone(mirrors, host_name):
    (host, mirror), key = mirrors.with_host(host_name), Key()
    before = host.drop.put(key, key.seal(b"left before opting in"), tier="sealed")
    mirrors.join()
    large = b"a marker in the open " * 49_000
    after = host.drop.put(key, large, supersedes=before)
    assert host.drop.read(key, before) == ["READ"]
    mirror.catch_up()
    for node in host.nodes:
        node.kill()

    first, second = mirror.drop.collect(key)
    assert (first["id"], first["state"], first["superseded_by"]) == (before, "read", [after])
    assert (key.unseal(payload(first)), payload(second)) == (b"left before opting in", large)
    stored = mirror.nodes[0].stored_bytes()
    assert large[:20] not in stored and large[:20].hex().encode() not in stored
    assert "We copy each deposit to another store" in " ".join(mirror.drop.page().split())

    assert mirror.says(Key()) == BEHIND
    mirror.opt_in(host, False)
    assert (mirror.says(Key()), mirror.says(key)) == (ABSENT, [before, after])


@either_host
def test_a_lagging_mirror_answers_unknown(mirrors, host_name):
    (host, mirror), key, fresh = mirrors.with_host(host_name), Key(), Key()
    mirrors.join()
    old = host.drop.put(key)
    wait_equal(lambda: mirror.drop.read(key, old), ["READ"])

    # The link is silent and not closed, so neither side has been told that it is down.
    mirrors.wire.hold()
    new, only = host.drop.put(key), host.drop.put(fresh)
    assert [mirror.says(fresh), mirror.says(key, unseen=True), mirror.says(key, id=new)] == [BEHIND] * 3
    assert mirror.drop.delete(key, new) == ["UNKNOWN"]
    assert mirror.says(key) == [old]
    lag = "drop_mirror_lag_seconds"
    wait_for(lambda: all(node.metric(lag, peer=host.name) >= 2 for node in mirror.nodes), what="the lag to show")

    mirrors.wire.restore()
    mirror.catch_up()
    assert (mirror.says(fresh), mirror.says(key, unseen=True)) == ([only], [new])


@either_host
def test_a_linked_mirror_never_denies_what_its_host_has_just_taken(mirrors, host_name):
    host, mirror = mirrors.with_host(host_name)
    mirrors.join()
    found = 0
    for key in (Key() for _ in range(20)):
        left = host.drop.put(key)
        answer = mirror.says(key)
        assert answer in ([left], BEHIND)
        found += answer == [left]
    assert found > 10


def test_a_deleted_deposit_never_comes_back(lab, mirrors):
    lone, cluster, key = mirrors.lone, mirrors.cluster, Key()
    mirrors.join()
    doomed = [backbone.drop.put(key) for backbone in (lone, lone, cluster, cluster)]
    mirrors.catch_up()
    node, backup = lone.nodes[0], lab.folder("backup")
    assert node.stop() == 0
    for path in node.data_dir.glob("switchyard.db*"):
        shutil.copy(path, backup)

    # While they are apart, each deletes one of its own and one of the other's, and goes on handing out the rest.
    mirrors.wire.cut()
    node.start()
    assert lone.drop.delete(key, *doomed[0::2]) == cluster.drop.delete(key, *doomed[1::2]) == ["DELETED"] * 2
    assert (lone.says(key), set(cluster.says(key))) == (doomed[1::2], set(doomed[0::2]))
    mirrors.wire.restore()
    mirrors.catch_up()
    kept = lone.drop.put(key)
    wait_equal(lambda: (lone.says(key), cluster.says(key)), ([kept], [kept]))

    # The backup has all four, and not the last.
    mirrors.wire.cut()
    assert node.stop() == 0
    for path in node.data_dir.glob("switchyard.db*"):
        path.unlink()
    shutil.copytree(backup, node.data_dir, dirs_exist_ok=True)
    node.start()
    assert lone.drop.read(key, *doomed) == ["READ"] * 4
    mirrors.wire.restore()
    mirrors.catch_up()
    for backbone in (lone, cluster):
        assert backbone.says(key) == [kept]
        for gone in doomed:
            wait_equal(lambda backbone=backbone, gone=gone: backbone.says(key, id=gone), EXPIRED)
