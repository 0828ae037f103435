"""A store that holds every kind of record, packed with its keys and with what its node said about it.

From e2e, `.venv/bin/python -m suites.install.keepsake` writes this version's into `stores/`. See docs/testing.md.
"""

import base64
import json
import shutil
import tarfile
import time
from contextlib import closing
from pathlib import Path

from harness import EXTENSIONS, VOUCHED, DropClient, Key, adapter, built, dead_drop, policy, quota, route, run, wait_for
from harness.lab import Lab
from harness.sites import Site, connect, lone, settings
from suites.admin.common import holder
from suites.federation.common import opening, sealing
from suites.mail.people import Person, open_mail
from suites.radio.test_airtime import tune_in, wait_waiting
from suites.signals.stations import Station
from suites.support import config, plain, tagged

STORES = Path(__file__).with_name("stores")
PHOTO = base64.b64encode(bytes(range(256)) * 4).decode()
SITE = config(
    tagged("chat", "mesh:chat phone:chat", "mesh:chat phone:chat", identity_mode="linked", commands=["link"]),
    plain("loop", "api:in", "api:out"),
    plain("flaky", "api:flaky", "phone:flaky"),
    plain("filing", "api:filing", "api:filed"),
    retry={"delays": ["1h"]},
)
VIEWS = (
    "queue?limit=1000",
    "queue/flows",
    "refusals",
    "resources",
    "history",
    "tokens",
    "audit?limit=1000",
    "identities",
    "identities/challenges",
    "federation",
    "mail/participants",
    "signals/devices",
    "signals/scopes",
)
EMPTY_ON_SQLITE = {"routers"}


def home(lab, store, keys, **options):
    """Its node, which takes links at `addresses`."""
    address = f"127.0.0.1:{lab.port()}"
    node = lab.node(
        settings("home", SITE, listen=address),
        store=store,
        public=True,
        env={"SWITCHYARD_KEYS_DIR": str(keys)},
        **options,
    )
    return Site("home", [node], [address])


def chatting(node, name):
    return node.plugin(name, EXTENSIONS, capabilities={"direct_messages": True, "replies": True})


def row_counts(node):
    in_sqlite = "SELECT name FROM sqlite_schema WHERE type = 'table' AND name NOT LIKE 'sqlite%'"
    tables = node.sql("SELECT tablename FROM pg_tables WHERE schemaname = 'public'" if node.database else in_sqlite)
    counts = node.sql(" UNION ALL ".join(f"SELECT '{name}', count(*) FROM {name}" for (name,) in tables))
    return {name: int(count) for name, count in counts}


def views_of(node, views):
    """Of a node that has just started, which puts what waits for airtime back in its queue."""
    wait_waiting(node, 0)
    return {view: node.api.get(f"/v1/{view}") for view in views}


def _messages(site):
    """A delivery in each state, and all that a message can bring with it."""
    node, api = site.node, site.api
    site.apply(
        quota("two", {"routes": ["metered"]}, ingress=[{"messages": 2, "period": "1h"}]),
        policy("no-spam", {"types": ["spam"]}, action="deny"),
        adapter("radio", airtime={"perHour": "2s", "emergencyReserve": "1s"}),
        route("air", ["api:air"], ["radio:a"]),
        route("metered", ["api:metered"], ["api:counted"]),
    )
    site.apply(route("metered", ["api:metered"], ["api:counted"], priority="high"))
    api.send("api:in", "leased")
    api.pull("out", lease_secs=600, wait_secs=30)
    api.send("api:in", "photo", attachments=[{"filename": "a.png", "mime": "image/png", "data": PHOTO}])
    api.send("api:in", "too late", ttl_secs=1)
    api.request("POST", "/v1/messages", json={"source": "api:in", "body": "spam", "type": "spam"})
    api.request("POST", "/v1/messages", json={"source": "api:nowhere", "body": "lost"})
    api.send("api:metered", "one of two")
    upload = api.request("POST", "/v1/attachments", body=b"an upload").ok()["id"]

    mesh, phone = chatting(node, "mesh"), chatting(node, "phone")
    mesh.settle_all()
    mesh.wait_ack(mesh.checkpoint("cursor", "42"))
    mesh.submit("chat", "a question", sender="cy", id="q1")
    phone.settle(question := phone.next(), native_id="on-the-phone")
    api.send("api:flaky", "to be retried")
    phone.settle(phone.next(), "retry")
    phone.settle_all()
    mesh.submit("chat", "/link phone dee Dee", sender="dee", security=VOUCHED)
    code = phone.wait_directs("dee")[0].split("/link ")[1][:6]
    api.post("/v1/identities/import", {"links": [{"requester": "mesh:a", "target": "phone:b", "display_name": "Ann"}]})

    radio = tune_in(node)
    for body in ("on the air", "waits for airtime"):
        api.send("api:air", body)
    wait_waiting(node, 1)
    wait_for(api.queue, lambda counts: len(counts) == 6, what="a delivery in each state")
    for plugin in (mesh, phone, radio):
        plugin.close()
    return {"upload": upload, "code": code, "alias": question["body"].splitlines()[0]}


def _services(lab, site, far):
    site.apply(dead_drop())
    far.apply(dead_drop())
    connect(far, site, {"mirrorDeadDrop": True}, {"mirrorDeadDrop": True})
    drop, key = DropClient([site.node.public]), Key()
    wait_for(drop.capabilities, lambda it: it["mirrors"] == 1, what="the mirror")
    drop.put(key, b"left here")
    drop.delete(key, drop.put(key, b"erased"))
    far.apply(opening(site))
    site.apply(sealing(far, far, "sealed"))
    site.send("crosses now", "sealed")
    far.next()
    far.node.stop()
    site.wait_status(far, connected=False)
    site.send("crosses later", "sealed")

    ann, bob = (Person(lab, open_mail(site), name) for name in ("ann", "bob"))
    ann.befriend(bob)
    ann.deliver(bob, "for the record", "--record")
    bob.ctl("mark", "read", bob.messages()[0]["id"])
    bob.wait_state(bob.send(ann, "waits for consent"), "waiting-for-contact-permission")
    station = Station(lab, site)
    owner, member = station.handset(), station.handset()
    realm = owner.commit(owner.create(), member)
    owner.create("circle", realm)
    station.revoke(member)
    words = {"ann": ann.words.read_text(), "bob": bob.words.read_text()}
    return {"drop_key": bytes(key.signing).hex(), "words": words, "realm": realm["scope"]["realm_id"]}


def _file_dedup_keys(node):
    """A lone node files its keys in `dedup_index` only once it has 65,536, so it is lent more for one commit.

    They share the last slot of its round, so it files all the real ones first.
    """
    lent = "x'ffffffff000000000000000000000000'"
    many = "WITH RECURSIVE many(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM many LIMIT 70000)"
    columns = "key, message_id, fingerprint, expires_at"
    node.stop()
    node.sql(f"{many} INSERT INTO dedup ({columns}) SELECT {lent}, {lent}, n, 1 << 50 FROM many", write=True)
    node.start()
    node.api.send("api:filing", "makes room")
    node.stop()
    for statement in (f"DELETE FROM dedup WHERE key = {lent}", "DELETE FROM dedup_index WHERE slot = -1", "VACUUM"):
        node.sql(statement, write=True)
    assert node.sql("SELECT id FROM dedup, dedup_filing WHERE id >= first_unfiled") == [], "each key must be filed"
    node.start()


def write(lab, store, archive):
    folder, keys = lab.folder(), lab.keys()
    site, far = home(lab, store, keys), lone(lab, "far", public=True)
    node = site.node
    notes = {"token": holder(node, "viewer", name="viewer").token} | _services(lab, site, far) | _messages(site)
    wait_for(lambda: node.api.get("/v1/refusals")["refusals"], what="the refusal to be stored")
    if not node.database:
        _file_dedup_keys(node)
    node.restart()
    views = views_of(node, VIEWS)
    node.stop()
    rows = row_counts(node)
    empty = {table for table, count in rows.items() if not count}
    assert empty == (set() if node.database else EMPTY_ON_SQLITE), "each table needs a row"

    (folder / "notes.json").write_text(json.dumps(notes | {"at": time.time(), "rows": rows, "views": views}, indent=1))
    shutil.copytree(keys, folder / "keys")
    shutil.copytree(far.node.data_dir, folder / "far", ignore=shutil.ignore_patterns("*.sock", "*.lock", "config.*"))
    if node.database:
        # Newer dumps have commands for psql that older ones lack.
        lines = node.database.dump().splitlines(keepends=True)
        (folder / "switchyard.sql").write_text(
            "".join(it for it in lines if not it.startswith(("\\restr", "\\unrestr")))
        )
    else:
        shutil.copy(node.data_dir / "switchyard.db", folder)

    def anonymous(member):
        member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
        return member

    with tarfile.open(archive, "w:xz") as packed:
        packed.add(folder, ".", filter=anonymous)


if __name__ == "__main__":
    version = run([built("switchyardd"), "--version"]).stdout.split()[1]
    for store in ("sqlite", "postgres"):
        with closing(Lab()) as lab:
            write(lab, store, STORES / f"{version}-{store}.tar.xz")
