"""Participants, their outboxes and their mailboxes."""

import json

import pytest

from harness import mail_service, manifests, wait_equal, wait_for
from harness.mail import MailKey, from_now, schema_faults
from harness.sites import Site, federation_peer, lone
from suites.admin.common import HOSTILE, operations
from suites.api.common import assert_problem
from suites.mail.people import Person, join, open_mail
from suites.mail.views import fill

SIGNED = [it for it in operations("public") if "/messaging/" in it and not it.endswith("/status")]


def test_mail_is_off_until_it_is_declared(lab):
    node = lab.node(public=True)
    for api in (node.api, node.public):
        for operation in [*SIGNED, "GET /v1/messaging/status", "GET /mail/", "GET /mail/style.css"]:
            assert api.request(*operation.replace("{id}", "x").split()).status == 404, operation
    assert "PublicService" in node.ctl("mail", "invite", "ann@home.example", check=False).stderr


def test_no_token_role_or_other_key_opens_a_mailbox(home, ann, bob):
    message = ann.befriend(bob)
    for operation in SIGNED:
        method, path = operation.replace("{id}", message).split()
        for api in (home.api, home.node.socket_api, home.node.public):
            assert_problem(api.request(method, path), 401, "UNAUTHORIZED", "no token or role")
        if not path.endswith(("/nyms", "/enrolments")):
            answer = MailKey().request(home.node.public, bob.home, method, path.removeprefix("/v1/messaging/"))
            assert_problem(answer, 401, "UNAUTHORIZED", "not enrolled")
    assert bob.key.request(home.node.public, bob.home, "GET", f"messages/{message}").ok()["body"] == "hello"
    assert home.node.public.request("GET", "/mail/main.js").status == 404


def test_a_signature_is_good_for_one_request_to_one_node_at_one_time(home, ann, bob):
    api, path, body = home.node.public, "/v1/messaging/outbox", json.dumps({"to": bob.handle, "body": "a"}).encode()
    post = lambda headers, sent=body: api.request("POST", path, body=sent, headers=headers)  # noqa: E731
    signed = ann.key.authorization(ann.home, "POST", path, body)
    assert_problem(post(signed, body.replace(b'"a"', b'"b"')), 401, "UNAUTHORIZED", "not the one")
    assert_problem(post(ann.key.authorization(f"node:{bob.key.did}", "POST", path, body)), 401, "UNAUTHORIZED")
    assert_problem(post(ann.key.authorization(ann.home, "POST", path + "s", body)), 401, "UNAUTHORIZED")
    assert_problem(post(ann.key.authorization(ann.home, "POST", path, body, age=600)), 401, "UNAUTHORIZED", "clock")
    assert post(signed).status == 200
    assert_problem(post(signed), 401, "UNAUTHORIZED", "before")
    assert len(ann.get("outbox")["items"]) == 1


def test_an_invite_works_once_with_any_client(home):
    key, node = MailKey(), home.api.get("/v1/messaging/status")["node"]
    call = lambda path, value: key.request(home.node.public, node, "POST", path, value)  # noqa: E731
    terms = {
        "delegation_id": "delegation:key:a",
        "proxy_key": call("nyms", {"delegation_id": "delegation:key:a"}).ok()["proxy_key"],
        "grants": {"signing/messaging-send": ["messaging-send"], "signing/vault-snapshot": ["messaging"]},
        "expires_at": from_now(days=1),
    }
    delegation = terms | {"schema": "key-delegation.v1", "max_chain_depth": 0, "issued_at": from_now()}
    delegation |= {
        "issuer/participant_id": key.id,
        "issuer/node_id": node,
        "signature": key.signature(terms | {"principal_key": key.did}),
    }
    assert schema_faults(delegation) == []
    invite = home.api.post("/v1/mail/invites", {"handle": "py@home.example"})["invite"]
    enrolment = {"invite": invite, "vault_key": "CQ" + "A" * 41, "delegation": delegation}
    assert call("enrolments", enrolment | {"delegation": delegation | {"max_chain_depth": 1}}).status == 400
    assert call("enrolments", enrolment).ok()["handles"][0]["handle"] == "py@home.example"
    assert_problem(call("enrolments", enrolment), 401, "UNAUTHORIZED", "used")
    for taken, status in (("py@home.example", 409), ("py@other.example", 400), ("a b@home.example", 400)):
        assert home.api.request("POST", "/v1/mail/invites", json={"handle": taken}).status == status


def test_a_handle_lapses_and_its_next_holder_inherits_nothing(lab, home, ann, bob):
    ann.befriend(bob)
    home.node.ctl("mail", "attest", bob.handle, "--for", "1s")
    wait_for(lambda: not bob.get("me")["handles"][0]["is_attested"])
    carol = Person(lab, home, "carol")
    asked = carol.send(bob, "anybody?")
    assert carol.wait_failure(asked) == "unknown-handle"

    successor = Person(lab, home, "bob")
    ann.deliver(bob, "for the Bob that I know")
    carol.ctl("retry", asked)
    successor.accept(carol)
    carol.wait_state(asked, "delivered")
    assert (bob.inbox(), successor.inbox()) == (["hello", "for the Bob that I know"], ["anybody?"])


def test_a_reply_reaches_only_the_participant_whom_it_answers(lab, home, ann, bob):
    carol = Person(lab, home, "carol")
    ann.befriend(bob)
    of_the_first = bob.befriend(carol)
    carol.wait_state(carol.send(bob, "unanswered"), "waiting-for-contact-permission")
    bob.wait_request(carol.handle)
    home.node.ctl("mail", "withdraw", bob.handle)
    second = Person(lab, home, "bob")
    assert bob.get("requests")["requests"] == []

    to_the_second = ann.json("reply", second.befriend(ann), "to the second")["id"]
    second.accept(ann)
    ann.wait_state(to_the_second, "delivered")
    to_the_first = carol.json("reply", of_the_first, "to the first")["id"]
    carol.ctl("retry", to_the_first)
    second.accept(carol)
    assert carol.wait_failure(to_the_first) == "handle-reassigned"
    wait_equal(second.inbox, ["to the second", "unanswered"])
    assert bob.inbox() == ["hello"]


def test_a_reply_is_from_the_handle_that_was_written_to_and_a_block_covers_all(lab, home, ann, bob):
    first, bob.handle, carol = bob.handle, "night@home.example", Person(lab, home, "carol")
    bob.enrol()
    bob.ctl("reply", ann.befriend(bob), "yes")
    ann.wait_request("night@home.example")

    for address in (first, bob.handle):
        carol.ctl("send", address, "a")
    wait_equal(lambda: len(bob.get("requests")["requests"]), 2)
    bob.ctl("block", carol.handle)
    assert bob.get("requests") == {"requests": [], "rejected": []}


def test_a_rejection_or_a_block_can_be_taken_back(lab, home, ann, bob):
    carol, message = Person(lab, home, "carol"), ann.send(bob, "a")
    bob.wait_request(ann.handle)
    bob.ctl("reject", ann.handle)
    bob.ctl("accept", ann.handle)
    ann.wait_state(message, "delivered")

    message = carol.send(bob, "b")
    bob.wait_request(carol.handle)
    for verb in ("reject", "block", "unblock"):
        bob.ctl(verb, carol.handle)
    carol.ctl("cancel", message)
    carol.send(bob, "c")
    bob.wait_request(carol.handle)


def test_one_id_from_two_senders_is_two_messages_and_takes_no_sent_copy(lab, home, ann, bob):
    carol, write = Person(lab, home, "carol"), lambda id, to: {"id": f"message:{id}", "to": to.handle, "body": id}
    ann.befriend(bob)
    ann.wait_state(ann.post("outbox", write("one", bob))["id"], "delivered")
    dan = Person(lab, home, "dan")
    carol.befriend(dan)
    carol.wait_state(carol.post("outbox", write("one", dan))["id"], "delivered")

    bob.post("outbox", write("two", carol))
    assert ann.wait_failure(ann.post("outbox", write("two", bob))["id"]) == "contacts-policy-denied"
    carol.accept(bob)
    wait_equal(lambda: [it["preview"] for it in bob.messages(folder="sent")], ["two"])


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_read_the_same_however_they_were_saved(ann, bob, encoding):
    ann.befriend(bob)
    wait_for(lambda: ann.get("vault")["entries"])
    ann.ctl("vault", "export", "vault")
    for name, text in [
        ("words", "\u00a0".join(ann.words.read_text().split()).title() + "\r\n"),
        ("vault", (ann.folder / "vault").read_text().replace("\n", "\r\n")),
        ("letter", "cafe\u0301"),
    ]:
        (ann.folder / name).write_bytes(text.encode(encoding))
    ann.ctl("send", bob.handle, "--file", "letter", "--wait", "50s")
    assert bob.inbox(search="Café") == ["cafe\u0301"]
    assert "snapshot:1" in ann.ctl("vault", "read", "vault").stdout


def test_a_removed_participant_is_erased(home, ann, bob):
    ann.befriend(bob)
    assert home.node.ctl("mail", "remove", bob.key.id, check=False).returncode == 1
    home.node.ctl("mail", "remove", bob.key.id, "--yes")
    assert bob.ctl("list", check=False).returncode == 5
    assert ann.wait_failure(ann.send(bob, "gone")) == "contacts-policy-denied"
    wait_equal(lambda: home.node.sql("SELECT count(*) FROM mail_envelopes"), [["1"]])
    assert bob.handle not in home.node.ctl("mail", "participants").stdout


def test_mail_waits_for_consent_beyond_the_routing_ttl_and_no_longer_than_its_own(lab):
    site = open_mail(Site("home", [lab.node({"ttl_default_secs": 5})]))
    ann, bob, carol = (Person(lab, site, name) for name in ("ann", "bob", "carol"))
    patient = ann.send(bob, "patient")
    site.apply(mail_service(["home.example"], maxTtl="7s"))
    assert ann.wait_failure(ann.send(carol, "hasty")) == "no-consent"
    bob.accept(ann)
    ann.wait_state(patient, "delivered")


def test_a_node_without_a_delegation_signs_nothing(ann, bob):
    message = ann.send(bob, "waiting")
    bob.wait_request(ann.handle)
    ann.ctl("undelegate")
    bob.accept(ann)
    assert ann.wait_failure(message) == "delegation-lapsed"
    assert "rotate" in ann.ctl("send", bob.handle, "a", check=False).stderr
    ann.ctl("rotate")
    ann.ctl("retry", message)
    ann.wait_state(message, "delivered")


def test_an_id_makes_a_send_safe_to_repeat_and_a_cancelled_one_never_leaves(ann, bob):
    waiting = ann.ctl("send", bob.handle, "withdrawn", "--wait", "1s", check=False)
    assert waiting.returncode == 7
    ann.ctl("cancel", waiting.stdout.split()[0])
    (message,) = {ann.send(bob, "once", "--key", "b", "--notify") for _ in range(2)}
    assert bob.send(ann, "once", "--key", "b") != message
    assert "new message" in ann.ctl("send", bob.handle, "once", "--key", "b", "--record", check=False).stderr
    assert "new message" in ann.ctl("send", bob.handle, "edited", "--key", "b", check=False).stderr
    bob.accept(ann)
    assert "is delivered" in ann.ctl("watch", "--all", "-n", "2").stdout
    assert bob.inbox() == ["once"]


def test_a_message_that_is_cancelled_while_the_link_is_down_asks_nobody(lab):
    east, west = open_mail(lone(lab, "east")), open_mail(lone(lab, "west"))
    join(east, west)
    ann, bob, cy = Person(lab, east, "ann"), Person(lab, west, "bob"), Person(lab, west, "cy")
    west.node.stop()
    ann.ctl("cancel", ann.send(bob, "meant for Cy", "--greeting", "it is Ann"))
    ann.send(cy, "hello")
    west.node.start()
    cy.wait_request(ann.handle)
    assert bob.get("requests")["requests"] == []


def test_a_dash_is_standard_input_and_an_empty_one_is_not_sent(ann, bob):
    ann.befriend(bob)
    assert "empty" in ann.ctl("send", bob.handle, input="", check=False).stderr
    ann.ctl("send", bob.handle, "-", "--wait", "50s", input="piped")
    assert sorted(bob.inbox()) == ["hello", "piped"]


def test_a_body_of_a_mebibyte_crosses_and_one_byte_more_is_refused(apart):
    ann, bob = apart
    ann.befriend(bob)
    for size, member in ((64 << 10, "inline"), (1 << 20, "ref")):
        body = "\x01" * size
        message = bob.get(f"messages/{ann.json('send', bob.handle, '--wait', '50s', input=body)['id']}")
        assert message["body"] == body and member in json.loads(message["envelope"])["body"]
    assert "limit of 1048576" in ann.ctl("send", bob.handle, input=body + "x", check=False).stderr
    assert_problem(ann.request("POST", "outbox", {"to": bob.handle, "body": body + "x"}), 400, "BAD_REQUEST", "1048576")
    assert "answers for nowhere.example" in ann.ctl("send", "a@nowhere.example", "a", check=False).stderr


def test_a_full_mailbox_makes_mail_wait_and_loses_none(apart):
    ann, bob = apart
    open_mail(bob.site, maxMailboxBytes=4 << 20)
    ann.befriend(bob)
    ids = [ann.post("outbox", {"to": bob.handle, "body": letter * (1 << 20)})["id"] for letter in "abc"]
    ann.wait_state(ids[1], "delivered")
    wait_for(
        lambda: [
            it for it in ann.site.api.get("/v1/queue", state="failed")["deliveries"] if it["reason"] == "RATE_LIMITED"
        ]
    )
    assert ann.get(f"outbox/{ids[2]}")["state"] == "in-flight"
    bob.ctl("mark", "delete", ids[0])
    ann.wait_state(ids[2], "delivered")


def test_searches_flags_and_marks(ann, bob):
    fill(ann, bob)
    found = lambda *args: [it["preview"] for it in bob.json(*args)["messages"]]  # noqa: E731
    assert found("search", "ÄRGER", "7") == ["note 7"] and found("search", "ärge") == found("search", "6") == []
    assert found("list", "--folder", "archive") == ["note 5"]
    assert found("list", "--unread")[-3:] == ["note 7", "note 0", "hello"]
    assert [it["preview"] for it in bob.messages(crisis="true")] == ["hello", "an answer"]
    page = bob.json("list", "--limit", 2)
    assert found("list", "--limit", 1, "--before", page["next"]) == ["note 17"]
    assert ann.messages(crisis="true") == []


def test_traffic_makes_no_facts_and_a_flag_never_more_than_one(ann, bob):
    message = ann.befriend(bob)
    count = len(bob.get("facts")["facts"])
    for number in range(10):
        ann.post("outbox", {"to": bob.handle, "body": "a"})
        assert bob.post("marks", {"ids": [message], "read": number % 2 == 0}) == {"facts": 1}
    assert bob.post("marks", {"ids": [message], "read": False}) == {"facts": 0}
    wait_equal(lambda: len(bob.inbox()), 11)
    assert [fact["flag/state"] for fact in bob.get("facts")["facts"][count:]] == ["cleared"]


def test_hostile_text_stays_text_on_a_terminal(bob, eve):
    eve.ask(bob.handle, greeting=HOSTILE, **{"sender/display-name": HOSTILE})
    shown = bob.ctl("requests").stdout
    passport = bob.accept(eve)["grants"][0]["passport"]
    eve.deliver(eve.key.envelope(passport, HOSTILE, {"message/id": "message:a"}))
    shown += "".join(bob.ctl(*verb).stdout for verb in (["contacts"], ["list"], ["show", "a"]))
    assert shown.count("<img") == 6 and not {"\x1b", "\u202e"} & set(shown)


@pytest.mark.parametrize(
    ("resources", "field"),
    [
        ([mail_service([])], "needs a domain"),
        ([mail_service(["Not a domain"])], "spec.mail.domains"),
        ([mail_service(["a.example"]), mail_service(["b.example"], name="second")], "spec.type"),
        ([federation_peer(name, mailDomains=["a.example"]) for name in "ab"], "mailDomains"),
    ],
)
def test_a_configuration_that_leaves_a_handles_home_in_doubt_is_refused(lab, resources, field):
    answer = lab.node().api.request("POST", "/v1/resources", body=manifests(*resources))
    assert answer.status == 422 and field in answer.text, answer.text
