"""Replies and reactions become native ones where the network has them, and otherwise text."""

import pytest

from harness import policy, wait_equal
from suites.policy.parts import tagged
from suites.support import wait_drained

CHAT = tagged("chat", "a:room b:room", "a:room b:room")
NATIVE = {"replies": True, "reactions": True}


def members(site, at=(0, 1), **capabilities):
    plugins = site.plugin("a", at[0], **capabilities), site.plugin("b", at[1], **capabilities)
    for plugin in plugins:
        plugin.settle_with_ids()
    return plugins


def ask(site, a, b, body="anyone?"):
    """Ann's question, as `b` got it. Its native id is stored by then."""
    a.submit("room", body, sender="ann", id="q1")
    parts = b.next_parts()
    wait_drained(site[0])
    return parts


def subject(send):
    return send.get("reply_to_native"), send.get("reply_to_sender")


def text(send):
    """Without its tag."""
    return send["body"].partition("\n")[2]


def alias(send):
    return send["body"].partition("\n")[0].strip("[]")


def test_a_thread_is_native_in_both_directions_across_a_restart(site):
    site.apply(CHAT)
    a, b = members(site, **NATIVE)
    (question,) = ask(site, a, b)

    site.restart(kill=False)
    a, b = members(site, at=(2, 0), **NATIVE)
    b.submit("room", "yes", sender="bob", id="r1", reply_to_native=b.native_id(question))

    answer = a.next()
    assert (subject(answer), text(answer), answer["reply_to"]) == (("q1", "ann"), "yes", question["message_id"])
    wait_drained(site[0])
    a.submit("room", "good", sender="ann", id="q2", reply_to_native=a.native_id(answer))
    assert subject(b.next()) == ("r1", "bob")
    a.submit("room", "me too", sender="cy", id="q3", reply_to_native="q1", reply_to_sender="ann")
    assert subject(b.next()) == (b.native_id(question), None)


def test_a_reaction_is_native_in_both_directions(site):
    site.apply(CHAT)
    a, b = members(site, **NATIVE)
    (question,) = ask(site, a, b)

    b.submit("room", "👍", kind="reaction", sender="bob", reply_to_native=b.native_id(question))
    a.submit("room", "🙏", kind="reaction", sender="cy", reply_to_native="q1", reply_to_sender="ann")

    assert [(send["kind"], send["body"], subject(send)) for send in (a.next(), b.next())] == [
        ("reaction", "👍", ("q1", "ann")),
        ("reaction", "🙏", (b.native_id(question), None)),
    ]


def test_a_reply_to_any_part_is_a_reply_to_the_whole(site):
    site.apply(CHAT, policy("split", {"destinations": ["b:#"]}, maxParts=3, maxPayloadBytes=60))
    a, b = members(site, **NATIVE)
    parts = ask(site, a, b, "long " * 24)
    assert len(parts) == 3

    for part in parts:
        b.submit("room", "yes", sender="bob", reply_to_native=b.native_id(part))
    a.submit("room", "and", sender="ann", reply_to_native="q1")

    assert [subject(a.next()) for _ in parts] == [("q1", "ann")] * 3
    assert subject(b.next()) == (b.native_id(parts[0]), None)


@pytest.mark.parametrize(("kind", "word"), [("text", "reply"), ("reaction", "reaction")])
def test_a_network_without_them_gets_the_text_form(lone, kind, word):
    lone.apply(CHAT)
    a, b = members(lone)
    (question,) = ask(lone, a, b)

    a.submit("room", "👍", kind=kind, sender="cy", reply_to_native="q1", reply_to_sender="ann")

    send = b.next()
    assert (text(send), send["kind"], subject(send)) == (f"↳ {word} to {alias(question)}:\n👍", "text", (None, None))


def test_a_reply_to_what_has_no_id_there_is_text_even_where_replies_are_native(lone):
    lone.apply(CHAT)
    a, b = lone.plugin("a"), lone.plugin("b", **NATIVE)
    (question,) = ask(lone, a, b)

    a.submit("room", "well?", sender="ann", reply_to_native="q1")

    send = b.next()
    assert (text(send), subject(send)) == (f"↳ reply to {alias(question)}:\nwell?", (None, None))


def test_a_reply_to_an_unknown_id_is_still_delivered_and_the_id_is_not(lone):
    lone.apply(CHAT)
    a, b = members(lone, **NATIVE)

    a.submit("room", "yes", reply_to_native="never-seen")

    send = b.next()
    assert text(send).endswith("yes") and "never-seen" not in repr(send)


def test_native_ids_go_only_to_the_endpoint_that_they_belong_to(lone):
    lone.apply(tagged("chat", "a:room b:room", "a:room a:annex b:room"))
    a, b = lone.plugin("a", **NATIVE), lone.plugin("b", **NATIVE)
    b.settle_with_ids()
    (question,) = ask(lone, a, b)

    b.submit("room", "yes", sender="bob", reply_to_native=b.native_id(question))

    wait_equal(
        lambda: {send["endpoint"]: subject(send) for send in a.sends[1:]},
        {"room": ("q1", "ann"), "annex": (None, None)},
    )


def test_a_reply_does_not_name_a_sender_who_was_anonymous(lone):
    lone.apply(CHAT, policy("tips", {"types": ["tip"]}, identityMode="anonymous"))
    a, b = members(lone)
    (known,) = ask(lone, a, b)
    a.submit("room", "a secret", kind="tip", sender="ann", id="tip")
    assert alias(b.next()) == "A User"

    a.submit("room", "who said that?", sender="cy", reply_to_native="tip", reply_to_sender="ann")

    assert alias(known) not in b.next()["body"]


def test_a_reply_does_not_name_a_sender_who_was_made_anonymous_while_their_message_waited(lone):
    lone.apply(CHAT)
    a = lone.plugin("a")
    a.submit("room", "a secret", kind="tip", sender="ann", id="tip")
    lone.apply(policy("tips", {"types": ["tip"]}, identityMode="anonymous"))
    b = lone.plugin("b")
    assert alias(b.next()) == "A User"
    (known,) = ask(lone, a, b)

    a.submit("room", "who said that?", sender="cy", reply_to_native="tip", reply_to_sender="ann")

    assert alias(known) not in b.next()["body"]


def test_a_reply_does_not_name_the_sender_of_a_message_that_never_came_this_way(lone):
    lone.apply(CHAT, tagged("private", "a:private", "c:private"))
    a, b = members(lone)
    (known,) = ask(lone, a, b)
    secret = a.submit("private", "a secret", sender="ann")["message_id"]

    a.submit("room", "who said that?", sender="cy", reply_to=secret)

    assert alias(known) not in b.next()["body"]
