"""The synced Maildir, read with Python's `mailbox`."""

import email.policy
import mailbox
from email import message_from_bytes

HEADERS = {"Message-ID", "Date", "To", "From", "Subject", "X-Switchyard-Id", "X-Switchyard-Content-Type"}
HEADERS |= {"MIME-Version", "Content-Type", "Content-Transfer-Encoding"}


def opened(person, folder=None):
    root = mailbox.Maildir(person.folder / "Mail", create=False)
    return root.get_folder(folder) if folder else root


def parsed(box):
    copies = [message_from_bytes(box.get_bytes(key), policy=email.policy.default) for key in box.iterkeys()]
    return {copy["X-Switchyard-Id"]: copy for copy in copies}


def test_a_reader_gets_the_bodies_and_the_threads(ann, bob):
    ann.befriend(bob), bob.befriend(ann)
    body = "Zażółć 🌉\n\nFrom here on\n" + "long " * 400
    first = ann.deliver(bob, body, "--markdown")
    reply = bob.json("reply", first, "noted", "--wait", "50s")["id"]
    assert bob.json("sync", "Mail")["copied"] == 4 and bob.json("sync", "Mail")["copied"] == 0

    letter, answer = parsed(opened(bob))[first], parsed(opened(bob, "Sent"))[reply]
    assert (letter["From"], letter["To"], letter["Subject"]) == (f"Ann <{ann.handle}>", bob.handle, "Zażółć 🌉")
    assert (letter.get_content(), letter.get_content_type()) == (body, "text/plain")
    assert answer["In-Reply-To"] == letter["Message-ID"]
    assert "another mailbox" in ann.ctl("sync", bob.folder / "Mail", check=False).stderr


def test_flags_go_both_ways_and_nothing_is_deleted(ann, bob):
    first, second = ann.befriend(bob), ann.deliver(bob, "second")
    bob.ctl("sync", "Mail")
    box = opened(bob)
    keys = {box[key]["X-Switchyard-Id"]: key for key in box.iterkeys()}
    read = box[keys[first]]
    read.set_subdir("cur"), read.set_flags("FRS")
    box[keys[first]] = read
    bob.ctl("mark", "read", second)
    assert bob.json("sync", "Mail") == {"copied": 0, "changed_here": 1, "changed_there": 2}
    assert bob.inbox(unread="true") == [] and bob.inbox(crisis="true") == ["hello"]
    assert opened(bob)[keys[second]].get_flags() == "S"

    bob.ctl("mark", "unread", first)
    bob.ctl("mark", "archive", first)
    opened(bob).remove(keys[second])
    bob.ctl("sync", "Mail")
    assert len(opened(bob)) == 0 and opened(bob, "Archive")[keys[first]].get_flags() == "FR"
    assert bob.inbox() == ["second"]
    (archived,) = (bob.folder / "Mail/.Archive/cur").iterdir()
    archived.rename(bob.folder / "Mail/cur" / archived.name)
    bob.ctl("sync", "Mail")
    assert bob.inbox() == ["hello", "second"]
    bob.ctl("mark", "delete", first)
    bob.ctl("sync", "Mail")
    assert len(opened(bob)) == 1


def test_no_field_injects_a_header_or_names_a_file(bob, eve):
    eve.ask(bob.handle, **{"sender/display-name": 'x"\r\nBcc: a@b.example\n\n<boss@home.example>, =?utf-8?q?=0A?='})
    passport = bob.accept(eve)["grants"][0]["passport"]
    texts = [
        "=?utf-8?q?a=0ABcc:_a@b.example?=",
        "a\x0b\x85\u2028Bcc: a@b.example",
        "\r\n\r\nContent-Type: text/html",
        "",
    ]
    for text in texts:
        links = {"thread/id": "../..\r\nBcc: a@b.example", "parent/message-id": "message:a::b"}
        assert eve.deliver(eve.key.envelope(passport, text, links)) == "accepted"
    bob.ctl("sync", "Mail")
    copies = parsed(opened(bob)).values()
    assert len(copies) == len(texts)
    for copy in copies:
        assert sorted(copy.keys()) == sorted(HEADERS | {"In-Reply-To", "References"})
        assert [address.addr_spec for address in copy["From"].addresses] == [eve.handle]
        assert copy.get_content_type() == "text/plain" and len(str(copy["Subject"]).splitlines()) <= 1
