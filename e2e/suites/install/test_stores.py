"""What a released version stored opens whole. The archives in `stores/` are never written again."""

import json
import secrets
import shutil
import time

import pytest
from nacl.signing import SigningKey

from harness import VOUCHED, DropClient, Key, built, run, wait_equal, wait_for
from harness.clock import Clock
from harness.drop import payload
from harness.sites import lone, peer
from suites.admin.common import ctl_json
from suites.install import keepsake
from suites.radio.test_airtime import tune_in, wait_used
from suites.support import offer

#: They tell the time, or which process answers.
OF_THE_MOMENT = {"as_of", "router", "oldest_secs"}


def lacking(saved, found, path=""):
    """Where `found` does not say all that `saved` did. It may say more."""
    if isinstance(saved, dict) and isinstance(found, dict):
        names = saved.keys() - OF_THE_MOMENT
        return [it for name in names for it in lacking(saved[name], found.get(name), f"{path}.{name}")]
    if isinstance(saved, list) and isinstance(found, list) and found:
        return [it for one in saved for it in min((lacking(one, other, f"{path}[]") for other in found), key=len)]
    return [] if saved == found else [f"{path} was {saved}, and is {found}"]


def test_a_comparison_allows_additions_and_nothing_else():
    saved = {"rows": [{"id": 1, "state": "failed"}, {"id": 2}]}
    assert lacking(saved, {"rows": [{"id": 2, "new": 0}, {"id": 3}, {"id": 1, "state": "failed"}], "more": 1}) == []
    assert lacking(saved, {"rows": [{"id": 1, "state": "failed"}]}) == [".rows[].id was 2, and is 1"]
    assert lacking(saved, {"rows": []}) and lacking(saved, {})


def open_at_its_own_time(lab, archive, store, monkeypatch):
    """So that nothing in it has expired. Every program that starts from here on has that clock."""
    folder, clock = lab.folder(), Clock(lab)
    run(["tar", "--extract", "--file", archive], cwd=folder)
    notes = json.loads((folder / "notes.json").read_text())
    site = keepsake.home(lab, store, folder / "keys", start=False)
    if site.node.database:
        site.node.sql((folder / "switchyard.sql").read_text())
    else:
        site.node.data_dir.mkdir(0o700)
        shutil.copy(folder / "switchyard.db", site.node.data_dir)
    clock.shift(round(notes["at"] + 2 - time.time()))
    for name, value in clock.env.items():
        monkeypatch.setenv(name, value)
    site.node.start()
    return site, folder, notes


def assert_messages_go_on(node, notes):
    api = node.api
    (photo,) = api.receive("out", 1)
    assert (photo["body"], photo["attachments"][0]["data"]) == ("photo", keepsake.PHOTO)
    assert api.request("GET", f"/v1/attachments/{notes['upload']}").body == b"an upload"
    assert [offer(node, "api:metered", "more").status for _ in range(2)] == [202, 429]

    mesh, phone = keepsake.chatting(node, "mesh"), keepsake.chatting(node, "phone")
    mesh.settle_all()
    assert mesh.wait_held()["checkpoints"] == {"cursor": "42"}
    assert mesh.submit("chat", "a question", sender="cy", id="q1")["outcome"] == "duplicate"
    mesh.submit("chat", "another", sender="cy")
    phone.settle(another := phone.next())
    assert another["body"].splitlines()[0] == notes["alias"]
    phone.settle_all()
    phone.submit("chat", "an answer", sender="bo", reply_to_native="on-the-phone")
    assert mesh.wait_bodies(1) and mesh.sends[0]["reply_to_native"] == "q1"
    phone.submit("chat", f"/link {notes['code']}", sender="dee", security=VOUCHED)
    wait_equal(lambda: sorted(it["display_name"] for it in api.get("/v1/identities")["links"]), ["Ann", "Dee"])
    api.post("/v1/queue/retry", {"route": "flaky", "state": "failed"})
    wait_for(lambda: "to be retried" in phone.bodies, what="the retry")
    tune_in(node)
    wait_used(node, 1000)


def assert_services_go_on(lab, site, folder, notes):
    node = site.node
    deposits = DropClient([node.public]).collect(Key(SigningKey(bytes.fromhex(notes["drop_key"]))))
    assert [payload(it) for it in deposits] == [b"left here"]

    far = lone(lab, "far", public=True)
    far.node.stop()
    shutil.rmtree(far.node.data_dir)
    shutil.copytree(folder / "far", far.node.data_dir)
    far.node.start()
    far.apply(peer(site, dial=True))
    assert far.bodies(1) == ["crosses later"]

    def mail(who, *args):
        (words := folder / who).write_text(notes["words"][who])
        return run([built("switchyardctl"), "--url", node.url, "mail", "--mnemonic-file", words, *args]).stdout

    mail("ann", "send", "bob@home.example", "hello again", "--wait", "50s")
    assert mail("bob", "search", "hello").count("hello") == 2
    mail("ann", "accept", "bob@home.example")
    wait_for(lambda: "waits for consent" in mail("ann", "list"), what="the mail that waited")
    mail("bob", "vault", "export", folder / "vault")
    assert "for the record" in mail("bob", "vault", "read", folder / "vault")
    node.ctl("signals", "scope", "set-status", notes["realm"], "frozen")


def assert_opens_whole(lab, archive, store, monkeypatch):
    site, folder, notes = open_at_its_own_time(lab, archive, store, monkeypatch)
    node = site.node
    rows = keepsake.row_counts(node)
    # These follow from other rows, or list processes.
    kept = notes["rows"].keys() - {"tallies", "routers"}
    assert {table: min(rows[table], notes["rows"][table]) for table in kept} == {it: notes["rows"][it] for it in kept}
    assert lacking(notes["views"], keepsake.views_of(node, notes["views"])) == []
    assert node.api.with_token(notes["token"]).get("/v1/status") and node.api.get("/v1/audit/verify")["intact"]

    # A new key makes it decrypt every value that it has.
    file = folder / "keys/storage.key"
    file.write_text(f"{secrets.token_hex(32)}\n{file.read_text()}")
    node.restart()
    outcome = ctl_json(node, "keys", "reseal")
    assert outcome["unreadable"] == 0 and outcome["resealed"] > notes["rows"]["messages"]

    assert_messages_go_on(node, notes)
    assert_services_go_on(lab, site, folder, notes)
    node.ctl("rollback", 1)


@pytest.mark.parametrize("archive", sorted(keepsake.STORES.iterdir()), ids=lambda path: path.name)
def test_a_store_that_was_checked_in_opens_whole(lab, archive, monkeypatch):
    assert_opens_whole(lab, archive, "sqlite" if "sqlite" in archive.name else "postgres", monkeypatch)


def test_this_version_can_write_one_with_a_row_in_every_table(lab, store):
    keepsake.write(lab, store, lab.folder() / "store.tar.xz")
