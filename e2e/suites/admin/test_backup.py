"""Backups under traffic, the move into a cluster, and a new storage key."""

import base64
import secrets

import pytest

from harness import EXTENSIONS, DropClient, Key, built, dead_drop, installed, manifests, route, run, wait_for
from harness.drop import payload
from harness.sites import Site
from suites.admin.common import audit, ctl_json, holder
from suites.mail.people import Person, open_mail
from suites.signals.stations import Station
from suites.support import api_traffic, config, plain, tagged

SITE = config(plain("loop", "api:in", "api:out"), tagged("chat", "radio:chat phone:chat", "api:chat"))
PHOTO = base64.b64encode(bytes(range(256)) * 2000).decode()


class Belongings:
    """One of each kind of thing that a node stores."""

    def __init__(self, lab, node):
        node.api.apply(manifests(dead_drop(), route("files", ["api:files"], ["api:kept"])))
        node.api.apply(manifests(route("files", ["api:files"], ["api:kept"], priority="high")))
        self.node_id, self.token, self.key = node.api.get("/v1/status")["node_id"], holder(node, "viewer").token, Key()
        node.api.send("api:files", "photo", attachments=[{"filename": "a.png", "mime": "image/png", "data": PHOTO}])
        node.api.post(
            "/v1/identities/import", {"links": [{"requester": "radio:a", "target": "phone:b", "display_name": "Ann"}]}
        )
        drop = DropClient([node.public])
        wait_for(lambda: drop.offer(self.key, b"left here").status < 300, what="the drop to open")
        radio = node.plugin("radio", EXTENSIONS)
        radio.wait_ack(radio.checkpoint("cursor", "42"))
        radio.submit("chat", "before", id="native-1")
        (self.before,) = node.api.receive("chat", 1)
        radio.close()
        self.ann, self.bob = (Person(lab, open_mail(Site("home", [node])), name) for name in ("ann", "bob"))
        self.ann.befriend(self.bob)
        self.handset = Station(lab, Site("home", [node])).handset()
        self.realm = self.handset.create()

    def assert_all_are_at(self, node):
        assert node.api.with_token(self.token).get("/v1/status")["node_id"] == self.node_id
        assert node.api.receive("kept", 1)[0]["attachments"][0]["data"] == PHOTO
        assert [link["display_name"] for link in node.api.get("/v1/identities")["links"]] == ["Ann"]
        assert [payload(each) for each in DropClient([node.public]).collect(self.key)] == [b"left here"]
        radio = node.plugin("radio", EXTENSIONS)
        assert radio.wait_held()["checkpoints"] == {"cursor": "42"}
        assert radio.submit("chat", "before", id="native-1")["outcome"] == "duplicate"
        radio.submit("chat", "after")
        (after,) = node.api.receive("chat", 1)
        assert after["sender"] == self.before["sender"] and after["delivery_id"] > self.before["delivery_id"]
        self.ann.node = self.bob.node = node
        self.ann.deliver(self.bob, "hello again")
        assert self.bob.inbox(search="hello") == ["hello", "hello again"] and self.bob.get("vault")["entries"]
        self.handset.api = node.public
        wait_for(lambda: self.handset.offer(self.handset.envelope(self.realm)).status == 200, what="the relay to open")
        node.ctl("rollback", 1)
        assert "priority" not in node.api.get("/v1/resources/route/files")["resource"]["spec"]
        assert node.api.get("/v1/audit/verify")["intact"]


def verb(node, *args, check=True):
    """With the node's own settings, whether it runs or not."""
    return run([built("switchyardd"), *args, "--config", node.config_path], env=node.env, check=check)


def under_traffic(node, back_up):
    """What had been acknowledged when the backup began, and all that was by its end."""
    with api_traffic([node], "api:in") as traffic:
        traffic.flow(100)
        before = list(traffic.acknowledged)
        back_up()
        traffic.flow(20)
    return before, traffic.acknowledged


def assert_a_whole_beginning(node, before, acknowledged):
    count = sum(
        flow["states"]["pending"] for flow in node.api.get("/v1/queue/flows")["flows"] if flow["route"] == "loop"
    )
    assert len(before) <= count <= len(acknowledged)
    assert [delivery["body"] for delivery in node.api.receive("out", count)] == acknowledged[:count]


def test_a_backup_fails_if_it_cannot_list_the_secrets(lab):
    node = lab.node(SITE)
    (node.data_dir / "adapter-secrets").symlink_to("adapter-secrets")
    done = verb(node, "backup", "--out", lab.folder() / "backup", check=False)
    assert done.returncode == 1 and "cannot list" in done.stderr


@pytest.mark.parametrize("into", ["sqlite", "postgres"])
def test_a_backup_under_traffic_restores_whole_as_a_lone_node_or_into_a_cluster(lab, into):
    old, backup = lab.node(SITE, public=True), lab.folder() / "backup"
    belongings = Belongings(lab, old)
    (old.data_dir / "adapter-secrets").mkdir()
    (old.data_dir / "adapter-secrets/radio").write_text("hunter2")
    sent = under_traffic(old, lambda: verb(old, "backup", "--out", backup))
    old.kill()
    run(["sha256sum", "--check", "SHA256SUMS"], cwd=backup)
    assert not any(path.stat().st_mode & 0o077 for path in [backup, *backup.rglob("*")])
    assert (backup / "config/relayfabric.yaml").read_text() == old.config_path.read_text()

    new = lab.node(SITE, store=into, public=True, env={"SWITCHYARD_KEYS_DIR": str(lab.folder())}, start=False)
    verb(new, "restore", "--in", backup)
    new.start()

    assert new.api.get("/v1/status")["store"] == into
    assert_a_whole_beginning(new, *sent)
    belongings.assert_all_are_at(new)
    assert (new.data_dir / "adapter-secrets/radio").read_text() == "hunter2"
    assert audit(new, action="data.copied")
    assert verb(new, "restore", "--in", backup, check=False).returncode == 1
    assert new.api.queue()["delivered"] > len(sent[0])


def test_the_postgres_procedure_restores_whole(lab):
    cluster = lab.cluster(1, SITE, public=True)
    (old,), dump = cluster, lab.folder() / "switchyard.dump"
    belongings = Belongings(lab, old)
    assert "pg_dump" in verb(old, "backup", "--out", dump, check=False).stderr
    sent = under_traffic(old, lambda: run([installed("pg_dump"), "--format=custom", "--file", dump, old.database.url]))
    old.kill()

    new = lab.router(lab.cluster(0), SITE, env={"SWITCHYARD_KEYS_DIR": str(cluster.keys_dir)}, public=True, start=False)
    run([installed("pg_restore"), "--single-transaction", "--no-owner", "--dbname", new.database.url, dump])
    new.sql("SELECT setval('deliveries_id_seq', nextval('deliveries_id_seq') + 4294967296)")
    new.start()

    assert_a_whole_beginning(new, *sent)
    belongings.assert_all_are_at(new)


def test_a_damaged_or_unfinished_backup_restores_nothing_and_no_backup_is_written_over(lab, lone):
    backup, new = lab.folder() / "backup", lab.node(start=False)
    verb(lone, "backup", "--out", backup)
    assert "not empty" in verb(lone, "backup", "--out", backup, check=False).stderr
    with (backup / "switchyard.db").open("r+b") as store:
        store.seek(5000)
        store.write(b"rot")
    assert "damaged" in verb(new, "restore", "--in", backup, check=False).stderr
    (backup / "SHA256SUMS").unlink()
    assert "not finished" in verb(new, "restore", "--in", backup, check=False).stderr
    assert not new.data_dir.exists()


def test_the_storage_key_is_replaced_under_traffic_and_the_old_one_is_then_of_no_use(lab, store):
    keys = lab.keys()
    node = lab.node(SITE, store=store, public=True, env={"SWITCHYARD_KEYS_DIR": str(keys)})
    belongings, file = Belongings(lab, node), keys / "storage.key"
    old, new = file.read_text(), secrets.token_hex(32)

    def assert_refuses(key):
        node.stop()
        file.write_text(key)
        node.launch()
        assert node.wait() == 1 and "storage.key" in node.log.splitlines()[-1]

    file.write_text(f"{new}\n{old}")
    assert "restart the router" in node.ctl("keys", "reseal", check=False).stderr
    assert_refuses(new)
    file.write_text(f"{new}\r\n{old}\r\n")
    node.start()
    assert "reseal" in node.ctl("doctor", check=False).stdout
    outcome = {}
    sent = under_traffic(node, lambda: outcome.update(ctl_json(node, "keys", "reseal")))
    assert outcome["resealed"] > 5 and outcome["unreadable"] == 0
    assert_refuses(old)
    file.write_text(new)
    node.start()

    assert_a_whole_beginning(node, sent[1], sent[1])
    belongings.assert_all_are_at(node)


def test_a_reseal_waits_until_every_router_has_the_new_key(lab):
    cluster = lab.cluster(2, SITE)
    file = cluster.keys_dir / "storage.key"
    old, new = file.read_text(), secrets.token_hex(32)
    file.write_text(f"{old}\n{new}\n")
    for router in cluster:
        router.restart()
    file.write_text(f"{new}\n{old}\n")
    cluster[0].restart()
    cluster[0].api.send("api:in", "under the new key")
    assert cluster[1].api.receive("out", 1)[0]["body"] == "under the new key"

    assert "encrypts with another key" in cluster[0].ctl("keys", "reseal", check=False).stderr
    cluster[1].restart()
    assert "needs only the first key" in cluster[0].ctl("keys", "reseal").stdout
