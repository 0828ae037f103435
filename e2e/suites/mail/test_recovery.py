"""Crashes, a lost index, a vault that cannot be written, and a lost store."""

import json
import shutil

from nacl.public import PrivateKey, SealedBox

from harness import wait_equal, wait_for
from harness.mail import derive
from harness.sites import Backbone, Site, lone
from suites.federation.common import IMPATIENT
from suites.mail.people import Person, join, open_mail, status
from suites.mail.views import answers, fill, from_base64url


def test_a_kill_in_mid_write_leaves_nothing_and_the_message_then_arrives_once(lab):
    ridge, city = open_mail(lone(lab, "ridge", IMPATIENT)), open_mail(Backbone(lab, "city"))
    join(ridge, city)
    ann, bob = Person(lab, ridge, "ann"), Person(lab, city, "bob")
    ann.befriend(bob)
    database, writer = city.cluster.database, city.serving(ridge)
    with database.stalled("INSERT ON mail_index") as wait_stalled:
        message = ann.send(bob, "cut short")
        wait_stalled()
        writer.kill()
        ann.wait_state(message, "in-flight")
        assert database.sql("SELECT count(*) FROM mail_envelopes") == [["1"]]
    ann.wait_state(message, "delivered")
    assert bob.inbox() == ["hello", "cut short"]


def test_a_dropped_index_rebuilds_to_the_same_answers(lab, either):
    ann, bob, node = Person(lab, either, "ann"), Person(lab, either, "bob"), either.node
    fill(ann, bob)
    before = answers(bob)
    assert all(before)

    node.sql("DROP TABLE mail_index", write=True)
    assert bob.request("GET", "messages").status >= 500 and status(either)["state"] == "degraded"
    node.ctl("mail", "reindex")
    wait_equal(lambda: status(either)["state"], "ready")
    assert answers(bob) == before

    node.stop()
    for table in ("mail_index", "mail_words"):
        node.sql(f"DROP TABLE {table}", write=True)
    node.start()
    node.wait_log("the index of mail is rebuilt", count=2)
    wait_equal(lambda: status(either)["state"], "ready")
    assert answers(bob) == before


def test_a_damaged_index_is_noticed_and_rebuilt(home, ann, bob):
    ann.befriend(bob)
    home.node.sql("UPDATE mail_index SET sealed = x'00'", write=True)
    assert bob.get("messages")["reindexing"]
    wait_equal(bob.inbox, ["hello"])


def test_damaged_records_that_are_due_are_kept_and_hold_up_no_other(home, ann, bob):
    home.node.sql(
        """
        WITH RECURSIVE places (place) AS (SELECT -40 UNION ALL SELECT place + 1 FROM places WHERE place < -1),
            kinds (kind) AS (VALUES ('outgoing'), ('errand'), ('vault job'), ('departure'))
        INSERT INTO mail_records (key, kind, owner, tag, marks, place, due, sealed)
        SELECT randomblob(16), kind, randomblob(16), randomblob(16), 0, place, 0, x'00' FROM places, kinds
        """,
        write=True,
    )
    ann.befriend(bob)
    assert bob.inbox() == ["hello"]
    home.node.wait_log("postponed records of mail that cannot be read")
    wait_equal(lambda: home.node.sql("SELECT count(*) FROM mail_records WHERE sealed = x'00' AND due > 0"), [["160"]])


def test_status_and_lists_say_so_while_the_index_is_rebuilt(lab):
    site = open_mail(Site("home", [lab.node(store="postgres")]))
    ann, bob = Person(lab, site, "ann"), Person(lab, site, "bob")
    message = ann.befriend(bob)
    with site.node.database.locked("mail_facts") as wait_blocked:
        site.node.ctl("mail", "reindex")
        wait_blocked(1)
        assert (status(site)["state"], status(site)["reindexing"]) == ("reindexing", True)
        assert bob.get("messages") == {"messages": [], "next": None, "reindexing": True}
        assert "rebuilding its index" in bob.ctl("list").stderr
    wait_equal(lambda: status(site)["state"], "ready")
    assert [it["id"] for it in bob.messages()] == [message]


def vault(person):
    """Opened with libsodium."""
    box, entries, page = SealedBox(PrivateKey(derive(person.words.read_text(), "vault"))), [], person.get("vault")
    while page["entries"]:
        entries += page["entries"]
        page = person.get("vault", after=page["cursor"])
    return [json.loads(box.decrypt(from_base64url(entry["sealed"]))) for entry in entries]


def recorded(person):
    return [json.loads(it["message"]["envelope"])["body"]["inline"] for it in vault(person) if "message" in it]


def test_a_vault_that_cannot_be_written_holds_up_nothing_and_catches_up(home, ann, bob):
    home.node.stop()
    home.node.sql("ALTER TABLE mail_vault RENAME TO away", write=True)
    home.node.start()
    ann.befriend(bob)
    message = ann.deliver(bob, "for the record", "--record")
    wait_equal(lambda: bob.get(f"messages/{message}")["vault"], "vault.failed-retryable")
    wait_equal(lambda: (status(home)["state"], status(home)["vault_waiting"]), ("degraded", True))

    home.node.sql("ALTER TABLE away RENAME TO mail_vault", write=True)
    for person in (ann, bob):
        wait_equal(lambda person=person: person.get(f"messages/{message}")["vault"], "vault.stored")
        assert recorded(person) == ["for the record"]
    wait_equal(lambda: status(home)["state"], "ready")
    assert [it["snapshot"]["contacts"][0]["handle"] for it in vault(bob) if "snapshot" in it] == [ann.handle]
    assert bob.inbox() == ["hello", "for the record"]


def test_a_recorded_thread_outlasts_deletion_in_an_export_that_only_its_mnemonic_opens(ann, bob):
    ann.befriend(bob), bob.befriend(ann)
    first = ann.deliver(bob, "on record", "--record")
    reply = bob.json("reply", first, "inherited", "--wait", "50s")["id"]
    bob.ctl("mark", "delete", first, reply)
    wait_equal(lambda: recorded(bob), ["on record", "inherited"])
    bob.ctl("vault", "export", "vault.jsonl")
    assert "exists" in bob.ctl("vault", "export", "vault.jsonl", check=False).stderr
    bob.site.node.stop()
    assert "inherited" in bob.ctl("vault", "read", "vault.jsonl").stdout
    assert "another mnemonic's" in ann.ctl("vault", "read", bob.folder / "vault.jsonl", check=False).stderr


def test_contacts_come_back_after_a_lost_store_and_none_that_was_revoked(lab, apart):
    ann, bob = apart
    here, there = Person(lab, ann.site, "here"), Person(lab, ann.site, "there")
    for sender in (ann, here, there):
        sender.befriend(bob)
    bob.befriend(ann)
    latest = lambda: [it["snapshot"] for it in vault(bob)][-1]  # noqa: E731
    wait_for(latest, lambda snapshot: len(snapshot["contacts"]) == 3 and snapshot["held"])
    bob.ctl("vault", "export", "old.jsonl")
    bob.ctl("revoke", here.handle)
    Person(lab, bob.site, "bob", words=bob.words).ctl("revoke", there.handle)
    expected = {ann.handle: "active", here.handle: "revoked", there.handle: "revoked"}

    # The node knows of both revocations.
    bob.ctl("vault", "restore", "old.jsonl", "--yes")
    assert bob.contacts() == expected

    def lose_the_store():
        bob.site.node.stop()
        for path in bob.site.node.data_dir.glob("switchyard.db*"):
            shutil.move(path, lab.folder())
        bob.site.node.start()
        join(ann.site, open_mail(bob.site))
        bob.enrol()

    lose_the_store()
    unasked = bob.ctl("vault", "restore", "old.jsonl", check=False)
    assert f"{ann.handle},{there.handle}\n" in unasked.stderr and bob.contacts() == {}
    assert bob.json("vault", "restore", "old.jsonl", "--except", there.handle, "--yes") == {
        "active": 1,
        "closed": 2,
        "held": 1,
    }
    assert bob.contacts() == expected
    ann.deliver(bob, "with the old passport")
    bob.deliver(ann, "and back")

    lose_the_store()
    bob.ctl("vault", "restore", "old.jsonl", "--yes")
    assert bob.contacts() == expected

    # The newer export has the lower version.
    lose_the_store()
    assert ann.wait_failure(refused := ann.send(bob, "again")) == "contacts-policy-denied"
    ann.ctl("retry", refused)
    bob.wait_request(ann.handle)
    bob.ctl("block", ann.handle)
    wait_for(lambda: vault(bob))
    bob.ctl("vault", "export", "new.jsonl")
    lose_the_store()
    bob.ctl("vault", "restore", "old.jsonl", "new.jsonl", "--yes")
    assert bob.contacts() == {ann.handle: "blocked"}
