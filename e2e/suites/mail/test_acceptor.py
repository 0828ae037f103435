"""What a dishonest peer can get into a mailbox, and what it can learn."""

import json

import pytest

from harness import wait_for
from harness.mail import MailKey, base64url, digest, from_now, new_id, schema_faults
from suites.admin.common import wait_audited
from suites.mail.people import DENIED, Person, Stranger, handle


def assert_refused(eve, envelope, reason):
    __tracebackhide__ = True
    before, stored = (
        eve.site.metric("mail_refused_total", reason=reason),
        eve.site.node.sql("SELECT key FROM mail_envelopes"),
    )
    assert eve.deliver(envelope) == DENIED
    assert eve.site.metric("mail_refused_total", reason=reason) == before + 1, eve.site.api.metrics().text
    assert eve.site.node.sql("SELECT key FROM mail_envelopes") == stored


def test_an_envelope_is_kept_byte_for_byte_and_once(bob, eve):
    passport = eve.passport_from(bob)
    envelope = eve.key.envelope(passport, "żółw", {"a member from the future": [1]})
    text = json.dumps(envelope, indent=3)
    assert [eve.deliver(text), eve.deliver(text), eve.deliver(envelope)] == ["accepted"] * 3
    (message,) = bob.messages()
    assert bob.get(f"messages/{message['id']}")["envelope"] == text

    assert_refused(
        eve, eve.key.envelope(passport, "other", {"envelope/id": envelope["envelope/id"]}), "identity-conflict"
    )
    bob.ctl("mark", "delete", message["id"])
    assert eve.deliver(text) == "accepted" and bob.inbox() == []


def test_another_senders_mail_with_the_id_of_a_deleted_message_reaches_the_inbox(ann, bob, eve):
    message = ann.befriend(bob)
    bob.ctl("mark", "delete", message)
    assert eve.deliver(eve.key.envelope(eve.passport_from(bob), "new", {"message/id": message})) == "accepted"
    assert bob.inbox() == ["new"]


def test_a_forged_sender_is_refused(bob, eve):
    passport, mallory = eve.passport_from(bob), MailKey()
    assert_refused(eve, mallory.envelope(passport, "as myself"), "sender-mismatch")
    assert_refused(
        eve, mallory.envelope(passport, "as Eve", {"sender/subject": {"participant/id": eve.key.id}}), "sender-mismatch"
    )
    assert_refused(
        eve, eve.key.envelope(passport, "a", {"sender/subject": {"contact-nym/id": "contact-nym:a"}}), "sender-mismatch"
    )
    assert_refused(eve, eve.key.envelope(passport, "signed") | {"thread/id": "added later"}, "signature-invalid")


def test_a_nym_needs_a_delegation_in_force_from_the_accepted_participant(bob, eve):
    passport, nym = eve.passport_from(bob), MailKey()

    def under(proof):
        authorization = {"passport-ref": passport["passport_id"], "delegation-proof": proof}
        return nym.envelope(
            passport, "a nym", {"sender/subject": {"nym/id": f"nym:{nym.did}"}, "authorization": authorization}
        )

    tomorrow = from_now(days=1)
    assert_refused(eve, under(MailKey().proof_for(nym.did, tomorrow)), "sender-mismatch")
    assert_refused(eve, under(eve.key.proof_for(MailKey().did, tomorrow)), "delegation-invalid")
    assert_refused(eve, under(eve.key.proof_for(nym.did, tomorrow, "signing/capability")), "delegation-invalid")
    assert_refused(eve, under(eve.key.proof_for(nym.did, from_now(hours=-1))), "delegation-expired")
    assert eve.deliver(under(eve.key.proof_for(nym.did, tomorrow))) == "accepted"
    assert [it["from"] for it in bob.messages()] == [eve.handle]


def test_an_envelope_outside_its_passports_scope_is_refused_and_audited(ann, bob, eve):
    passport, anns = eve.passport_from(bob, public_handle=handle(bob.handle)), eve.passport_from(ann)
    elsewhere = {"receiver/route": {"contact-nym/id": anns["scope"]["profiles"][0]["recipient_routes"][0]}}
    assert_refused(eve, eve.key.envelope(passport, "a", elsewhere), "receiver-mismatch")
    assert_refused(
        eve, eve.key.envelope(passport, "a", {"receiver/public-handle": handle(ann.handle)}), "public-handle-mismatch"
    )
    for reason in ("receiver-mismatch", "public-handle-mismatch"):
        wait_audited(eve.site.node, "mail.refused", subject=reason, actor="peer:hub")
    assert eve.deliver(eve.key.envelope(passport, "with no handle")) == "accepted"


def test_nobody_signs_their_own_consent_and_a_passport_ends_at_its_time(bob, eve):
    passport = eve.passport_from(bob, expires_at=from_now(seconds=6))
    request = {"id": new_id("contact-request"), "participant": eve.key.id, "node": passport["node_id"]}
    own = eve.key.passport(
        request, bob.home, **{"recipient_routes": passport["scope"]["profiles"][0]["recipient_routes"]}
    )
    assert_refused(eve, eve.key.envelope(own, "a", {"authorization": {"passport": own}}), "passport-unknown")
    wait_for(lambda: from_now() > passport["expires_at"])
    assert_refused(eve, eve.key.envelope(passport, "a"), "passport-expired")


def test_a_handle_tells_nothing_of_whose_a_nym_is(ann, bob, eve):
    passport = eve.passport_from(bob)
    for guess in (bob.handle, ann.handle, "nobody@home.example"):
        assert eve.deliver(eve.key.envelope(passport, guess, {"receiver/public-handle": handle(guess)})) == "accepted"
    seen = [bob.get(f"messages/{it['id']}")["handle_status"] for it in bob.messages()]
    assert seen == ["verified", "mismatch", "unverified"] and ann.inbox() == []


def test_what_cannot_be_bound_to_a_participant_goes_to_the_operator_with_its_reason(lab, home, ann, bob, eve):
    operator, gone = Person(lab, home, "ops", "--operator"), Person(lab, home, "gone")
    home.node.ctl("mail", "withdraw", gone.handle)
    eve.passport_from(bob)
    eve.ask("@home.example")
    passport = operator.accept(eve)["grants"][0]["passport"]
    for to in (None, "nobody@home.example", gone.handle, ann.handle, bob.handle):
        named = {"receiver/public-handle": handle(to)} if to else {}
        assert eve.deliver(eve.key.envelope(passport, str(to), named)) == "accepted"

    reasons = [it["resolution"] for it in operator.messages(mailbox="operator")]
    assert reasons == ["no-public-handle", "unknown-public-handle", "revoked", "no-consent"]
    assert (operator.inbox(), ann.inbox(), gone.inbox(), bob.inbox()) == ([], [], [], [bob.handle])
    assert bob.request("GET", "messages?mailbox=operator").status == 403


def test_a_reply_may_not_drop_the_lineage_of_a_recorded_message(bob, eve):
    passport = eve.passport_from(bob)

    def recorded(id, **more):
        return {
            "message/id": id,
            "recording": {"required": True, "artifact/kind": "message-envelope.v1", "artifact/id": id},
            **more,
        }

    reply = {"parent/message-id": "message:one"}
    assert eve.deliver(eve.key.envelope(passport, "on record", recorded("message:one"))) == "accepted"
    bob.ctl("mark", "delete", "one")
    assert_refused(eve, eve.key.envelope(passport, "off record", reply), "recording-lineage-required")
    assert eve.deliver(eve.key.envelope(passport, "still on", recorded("message:two", **reply))) == "accepted"


def test_a_revocation_holds_at_once_whatever_the_senders_node_does(bob, eve):
    passport = eve.passport_from(bob)
    in_flight = eve.key.envelope(passport, "signed before")
    bob.ctl("revoke", eve.handle)
    assert_refused(eve, in_flight, "passport-revoked")
    facts = [(fact["schema"], fact.get("status")) for fact in bob.get("facts")["facts"]]
    assert facts == [
        ("messaging.passport-issued.v1", None),
        ("relationship-membership-fact.v1", "active"),
        ("messaging.passport-revoked.v1", None),
        ("relationship-membership-fact.v1", "revoked"),
    ]


def test_limits_hold_and_can_be_lifted(bob, eve):
    passport = eve.passport_from(bob)
    bob.ctl("limit", eve.handle, "--per-day", 2, "--max-bytes", 4)
    assert_refused(eve, eve.key.envelope(passport, "12345"), "body-limit-exceeded")
    assert [eve.deliver(eve.key.envelope(passport, "1234")) for _ in range(2)] == ["accepted"] * 2
    assert_refused(eve, eve.key.envelope(passport, "3"), "rate-limit-exceeded")
    bob.ctl("limit", eve.handle)
    assert eve.deliver(eve.key.envelope(passport, "12345")) == "accepted"


def test_what_is_malformed_is_refused_by_the_node_and_by_the_schema(bob, eve):
    passport = eve.passport_from(bob)
    good = eve.key.envelope(passport, "good")
    assert schema_faults(good) == []
    for changes in (
        {"schema/v": 2},
        {"envelope/id": "message-envelope:../X"},
        {"authorization": {}},
        {"body": good["body"] | {"content-type": "text/html"}},
        {"body": good["body"] | {"ref": "artifact-store:a"}},
        {"receiver/route": {}},
    ):
        assert schema_faults(bad := eve.key.envelope(passport, "good", changes)), changes
        assert_refused(eve, bad, "malformed")
    for text in (
        "",
        "[" * 5000,
        json.dumps(good)[:-1] + ', "schema/v": 1}',
        json.dumps(eve.key.envelope(passport, "x" * 65537)),
    ):
        assert_refused(eve, text, "malformed")
    assert_refused(
        eve, eve.key.envelope(passport, "good", {"body": good["body"] | {"inline": "evil"}}), "body-mismatch"
    )

    data = b"y" * 70_000
    body = {"content-type": "text/plain", "encoding": "utf-8", "size/bytes": len(data), "sha256": digest(data)}
    large = eve.key.envelope(passport, "", {"body": body | {"ref": "artifact-store:a"}})
    assert [eve.deliver(large, base64url(beside)) for beside in (data[1:], data)] == [DENIED, "accepted"]


def test_requests_collapse_and_are_answered_alike_whatever_becomes_of_them(scripted, home, bob, eve):
    for _ in range(3):
        eve.ask(bob.handle)
    assert len(bob.get("requests")["requests"]) == len(bob.get("notifications", after=0)["notifications"]) == 1
    spammer, impostor = Stranger(scripted, home, "spam"), Stranger(scripted, home)
    impostor.handle = "ann@home.example"
    spammer.ask(bob.handle)
    bob.ctl("reject", eve.handle)
    bob.ctl("block", spammer.handle)
    for stranger in (eve, spammer, impostor):
        stranger.ask(bob.handle)
    assert bob.get("requests")["requests"] == [] and home.metric("mail_refused_total", reason="handle-not-pinned") == 1
    bob.ctl("unblock", spammer.handle)
    spammer.ask(bob.handle)
    bob.wait_request(spammer.handle)


def test_lookup_takes_only_an_exact_handle_and_only_so_often(bob, eve):
    assert eve.call(lookup=bob.handle)["route"].keys() == {"routing-subject/id"}
    assert eve.call(lookup="bo@home.example") == eve.call(lookup="bob@other.example") == {"route": None}
    assert eve.call(lookup="*@home.example") == DENIED
    answers = [eve.call(lookup=f"n{number}@home.example") for number in range(598)]
    assert answers[:-1] == [{"route": None}] * 597 and "busy" in answers[-1]


@pytest.mark.parametrize("answer", [b'"taken"', b'{"busy": {"retry_after_secs": 1}}'])
def test_only_the_acceptors_receipt_counts_as_delivery(scripted, ann, eve, answer):
    calls = []

    def serve(request):
        calls.append(call := json.loads(request))
        return (
            b'{"route": {"routing-subject/id": "routing:%s"}}' % eve.key.did.encode()
            if "lookup" in call
            else answer
            if "deliver" in call
            else b'"taken"'
        )

    scripted.services["mail"] = serve
    message = ann.send(eve, "only for Eve")
    request = wait_for(lambda: [call["request"] for call in calls if "request" in call])[0]
    assert schema_faults(request) == [] and "only for Eve" not in json.dumps(calls)
    passport = eve.key.passport({"id": request["request/id"], "participant": ann.key.id, "node": ann.home}, ann.home)
    eve.call(present={"to": eve.handle, "passport": passport})
    wait_for(lambda: any("deliver" in call for call in calls))
    ann.wait_state(message, "in-flight")
    # The lane has taken that answer by the time that it carries the next errand, or repeats this one.
    ann.send(eve, "next")
    wait_for(lambda: sum("deliver" in call for call in calls) > 1)
    assert ann.get(f"outbox/{message}")["state"] == "in-flight" and ann.messages() == []
