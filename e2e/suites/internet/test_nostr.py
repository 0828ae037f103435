"""The Nostr adapter on a third party's relay, with `nostr-tools` as the people."""

import time

import pytest

from harness import route, wait_equal, wait_for
from harness.nostr import Relay
from suites.internet.common import TOPIC, key_of, nostr, nostr_settings, tags
from suites.radio.common import conformance, gauge, heard, refusal_of, start, texts, wait_detail, wait_state
from suites.support import apply, dead, numbered, plain, send_all, wait_fate


def test_notes_cross_both_ways_once_over_two_relays_and_our_own_do_not_return(lab, relay, users, ann):
    other = Relay(lab)
    node = nostr(lab, relay, other)
    wait_equal(lambda: gauge(node, "nostr", "relays_connected"), 2)
    assert node.api.plugin("nostr")["gauges"]["disallowed_inboxes"]["value"] == 0
    seen = [users.watch(it.url, {"#t": ["valley"]}) for it in (relay, other)]
    wait_state(node, {"id": send_all(node.api, "api:out", ["ok", "ok"])[1]}, "transport_acknowledged")
    assert seen[0](2) == seen[1](2) and [it["content"] for it in seen[0](2)] == ["ok", "ok"]
    assert {it["pubkey"] for it in seen[0](2)} == {key_of(node, users)}

    ann.publish(other.url, ann.post(relay.url, "hello", TOPIC))
    ann.post(other.url, "another topic", ["t", "coast"])
    ann.post(other.url, "last", TOPIC)
    assert sorted(texts(node, 2)) == ["hello", "last"]
    wait_equal(lambda: node.metric("messages_ingress_total"), 4)


def test_a_thread_and_its_reactions_hold_across_a_restart(lab, relay, users, ann):
    node, bob = nostr(lab, relay), users.person()
    ours = users.watch(relay.url, {"authors": [own := key_of(node, users)]})
    root = ann.post(relay.url, "road?", TOPIC)
    asked = heard(node)[0]["message_id"]
    reply = bob.post(relay.url, "which?", TOPIC, ["e", root["id"], "", "root"], ["p", ann.key])
    (followed,) = heard(node)
    assert followed["reply_to"] == asked
    node.restart()

    answer = node.api.send("api:out", "route 9", reply_to=followed["message_id"])
    node.api.send("api:out", "🙏", reply_to=asked, kind="reaction")
    note, reaction = ours(2)
    assert tags(note, "e") == [[root["id"], "", "root"], [reply["id"], "", "reply", bob.key]]
    assert (reaction["kind"], reaction["content"], tags(reaction, "e")[0][0]) == (7, "🙏", root["id"])
    wait_state(node, answer, "transport_acknowledged")
    ann.post(relay.url, "+", TOPIC, ["e", note["id"]], ["p", own], kind=7)
    assert [(it["kind"], it["body"], it["reply_to"]) for it in heard(node)] == [("reaction", "👍", answer["id"])]


def test_a_deletion_counts_only_from_the_author(lab, scripted, users, ann):
    node = nostr(lab, scripted)
    notes = [ann.sign(text, TOPIC) for text in ("regretted", "this too")]
    scripted.push(*notes)
    originals = [it["message_id"] for it in heard(node, 2)]
    scripted.push(*(it.sign("", TOPIC, *(["e", note["id"]] for note in notes), kind=5) for it in (users.person(), ann)))
    assert [(it["kind"], it["reply_to"]) for it in heard(node, 2)] == [("delete", id) for id in originals]
    wait_equal(lambda: gauge(node, "nostr", "ignored_events"), 1)


def test_answers_to_other_peoples_notes_are_followed_though_they_lack_the_topic(lab, relay, users, ann):
    node, bob = nostr(lab, relay, channel={"filter": {"#t": ["valley"]}, "follow_replies": True}), users.person()
    elsewhere, note = ann.post(relay.url, "elsewhere"), ann.post(relay.url, "road?", TOPIC)
    original = heard(node)[0]["message_id"]
    bob.post(relay.url, "not for us", ["e", elsewhere["id"], "", "root"], ["p", ann.key])
    bob.post(relay.url, "open", ["e", note["id"], "", "root"], ["p", ann.key])
    bob.post(relay.url, "+", ["e", note["id"]], ["p", ann.key], kind=7)
    assert {(it["body"], it["reply_to"]) for it in heard(node, 2)} == {("open", original), ("👍", original)}


def test_more_channels_than_a_relay_lets_one_connection_have_all_hear(lab, relay, ann):
    names = ["general", *numbered(24)]
    channels = {name: {"filter": {"#t": [name]}} for name in names}
    node = start(lab, "nostr", {"relays": [relay.url], "channels": channels})
    for round in ("stored", "live"):
        ann.publish(relay.url, *ann.sign_all([{"content": f"{round} {it}", "tags": [["t", it]]} for it in names]))
        assert sorted(texts(node, 25)) == sorted(f"{round} {it}" for it in names)


def test_replies_to_our_notes_can_be_followed_outside_the_filter(lab, relay, users, ann):
    node = nostr(lab, relay, channel={"filter": {"#t": ["valley"]}, "follow_replies": True})
    ours = users.watch(relay.url, {"authors": [own := key_of(node, users)]})
    sent = node.api.send("api:out", "anyone?")
    wait_state(node, sent, "transport_acknowledged")
    node.restart()
    ann.post(relay.url, "a mere mention", ["p", own])
    ann.post(relay.url, "me", ["e", ours(1)[0]["id"], "", "root"], ["p", own])
    assert [(it["body"], it["reply_to"]) for it in heard(node)] == [("me", sent["id"])]


def test_a_group_is_joined_and_its_chat_has_replies(lab, relay, users, ann):
    group = users.watch(relay.url, {"#h": ["ops"]})
    node = nostr(lab, relay, channel={"group": "ops", "invite_code": "s3"})
    assert [(it["kind"], tags(it, "code")) for it in group(1)] == [(9021, [["s3"]])]
    question = ann.post(relay.url, "ready?", ["h", "ops"], kind=9)
    sent = node.api.send("api:out", "yes", reply_to=heard(node)[0]["message_id"])
    answer = group(3)[2]
    assert (answer["kind"], tags(answer, "q")) == (9, [[question["id"], "", ann.key]])
    wait_state(node, sent, "transport_acknowledged")
    ann.post(relay.url, "good", ["h", "ops"], ["q", answer["id"]], kind=9)
    assert heard(node)[0]["reply_to"] == sent["id"]


def test_after_downtime_a_backlog_beyond_the_relays_cap_comes_once_and_in_order(lab, users, ann):
    relay = Relay(lab, page_size=20)
    ann.post(relay.url, "before it ever ran", TOPIC, created_at=int(time.time()) - 60)
    node = nostr(lab, relay)
    ann.post(relay.url, "heard live", TOPIC)
    assert texts(node) == ["heard live"]
    node.stop()
    now, missed = int(time.time()), numbered(130)
    ann.publish(
        relay.url,
        *ann.sign_all([{"content": it, "tags": [TOPIC], "created_at": now + n // 7} for n, it in enumerate(missed)]),
    )

    node.start()
    bodies = texts(node, 130)
    assert [set(bodies[at : at + 7]) for at in range(0, 130, 7)] == [
        set(missed[at : at + 7]) for at in range(0, 130, 7)
    ]
    assert node.metric("duplicate_messages_total") == 0


def test_it_comes_back_with_its_relay_and_notices_a_silent_one(lab, relay, ann):
    proxy = lab.proxy(relay.port)
    proxy.url = f"ws://127.0.0.1:{proxy.port}"
    node = nostr(lab, proxy, keep_alive_secs=1)
    proxy.hold("up", "down")
    wait_detail(node, "nostr", "down", proxy.url, "does not answer")
    ann.post(relay.url, "meanwhile", TOPIC)
    sent = node.api.send("api:out", "waited")
    proxy.restore()
    assert texts(node) == ["meanwhile"]
    wait_state(node, sent, "transport_acknowledged")


def test_direct_messages_go_to_the_recipients_inbox_and_come_in_however_they_are_backdated(lab, relay, users, ann):
    inbox = Relay(lab)
    to_ann = plain("direct", "api:direct", f"nostr:dm/{ann.key}")
    node = nostr(lab, relay, direct_messages=True, allowed_relays=[inbox.url], routes=[to_ann])
    apply([node], route("channel", ["nostr:general"], ["api:channel"]))
    own = key_of(node, users)
    assert tags(users.watch(relay.url, {"kinds": [10050], "authors": [own]})(1)[0], "relay") == [[relay.url]]
    wait_fate(node, node.api.send("api:direct", "nowhere to go")["id"], dead("DESTINATION_UNKNOWN"))

    ann.post(relay.url, "", ["relay", inbox.url], kind=10050)
    sent = node.api.send("api:direct", "for you")
    rumor = ann.unwrap(users.watch(inbox.url, {"kinds": [1059], "#p": [ann.key]})(1)[0])
    assert (rumor["kind"], rumor["pubkey"], rumor["content"]) == (14, own, "for you")
    assert users.watch(relay.url, {"kinds": [1059]})(0) == []
    wait_state(node, sent, "transport_acknowledged")

    node.stop()
    for text in numbered(8):
        ann.write_to(relay.url, own, text, rumor["id"])
    node.start()
    assert sorted((it["body"], it["reply_to"]) for it in heard(node, 8)) == [(it, sent["id"]) for it in numbered(8)]
    node.restart()
    ann.write_to(relay.url, own, "last")
    assert (texts(node), node.api.pull("channel"), node.metric("duplicate_messages_total")) == (["last"], [], 0)


def test_a_relay_that_wants_to_know_its_reader_is_told(lab, users, ann):
    relay = Relay(lab, auth=True)
    node = nostr(lab, relay, channel={"filter": {"kinds": [4], "#t": ["valley"]}}, health="degraded")
    wait_detail(node, "nostr", "degraded", "general", "auth_relays")
    node = nostr(lab, relay, channel={"filter": {"kinds": [1, 4], "#t": ["valley"]}}, auth_relays=[relay.url])
    ann.post(relay.url, "let in", TOPIC)
    assert texts(node) == ["let in"]


def test_the_key_is_kept_by_the_node_or_in_a_file(lab, relay, users):
    node = nostr(lab, relay)
    own = key_of(node, users)
    node.restart()
    assert key_of(node, users) == own
    path = lab.folder() / "identity"
    own = key_of(nostr(lab, relay, identity_file=str(path)), users)
    assert (users.call("publicKey", path.read_text().strip()), path.stat().st_mode & 0o777) == (own, 0o600)


def test_it_passes_the_plugin_test(relay, users, ann):
    ann.post(relay.url, "", ["relay", relay.url], kind=10050)
    conformance("nostr", nostr_settings(relay, direct_messages=True), "--person", ann.key)
    wait_for(lambda: len(users.watch(relay.url, {"#t": ["valley"]})(0)) > 10, what="its notes")


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"relays": ["https://relay.example"]}, "`relays` must list"),
        ({"relays": []}, "must name a relay"),
        ({"secret_key": "hunter2"}, "`secret_key` must hold a secret key"),
        ({"channels": {"a": {"filter": {"author": ["x"]}}}}, "`channels.a.filter.author` is not taken"),
        ({"channels": {"a": {"filter": {"authors": ["hunter2"]}}}}, "must list public keys"),
        ({"channels": {"a": {"filter": {"kinds": []}}}}, "a list that is not empty"),
        ({"channels": {"a": {"filter": {}}}}, "would match every note"),
        ({"channels": {"a": {}}}, "or `group` must be set"),
        ({"allowed_relays": ["ws://127.0.0.1:1"]}, "`direct_messages` must be true"),
        ({"pow_bits": 40}, "`pow_bits` must be 0 to 20"),
    ],
)
def test_a_bad_setting_is_named_and_not_quoted(change, words):
    said = refusal_of("nostr", {"relays": ["ws://127.0.0.1:1"], "channels": {"a": {"group": "a"}}} | change)
    assert words in said and "hunter2" not in said
