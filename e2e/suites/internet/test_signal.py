"""The Signal adapter against a stand-in for signal-cli, with what has gone wrong for other bridges."""

import base64
import itertools
import json
import threading
import time

import pytest

from harness import adapter, route, sightings, wait_equal, wait_for
from harness.signal import Signal, named
from harness.signal.daemon import ACCOUNT, ANN, BOB, GROUP, NUMBERS, OWN_UUID, RpcError
from harness.sites import seconds
from suites.federation.common import attachment, files
from suites.radio.common import conformance, gauge, heard, refusal_of, start, texts, wait_detail, wait_state
from suites.support import (
    Traffic,
    apply,
    dead,
    fate,
    grant_emergency,
    numbered,
    plain,
    send_all,
    wait_fate,
    wait_health,
)

TO_ANN = plain("direct", "api:direct", f"signal:dm/{ANN}")
CAPTCHA = {"type": "RATE_LIMIT_FAILURE", "token": "9f6a-c0de", "retryAfterSeconds": 86400}
any_transport = pytest.mark.parametrize("transport", ["socket", "tcp", "http"])


def gateway(lab, signal, health="healthy", **more):
    return start(lab, "signal", signal.settings | {"receipt_wait_secs": 0} | more, TO_ANN, health=health)


def quote(timestamp, author=ANN, text=None):
    return {"id": timestamp, **named(author, "author"), "text": text, "attachments": []}


def reaction(timestamp, author, *, removed=False):
    return {"emoji": "👍", **named(author, "targetAuthor"), "targetSentTimestamp": timestamp, "isRemove": removed}


@any_transport
def test_a_group_and_a_person_cross_both_ways_and_it_comes_back_with_its_daemon(lab, transport):
    signal = Signal(lab, transport)
    node = gateway(lab, signal, receipt_wait_secs=10)
    apply([node], route("group", ["signal:general"], ["api:group"]))
    signal.on_send = signal.confirm
    wait_state(node, node.api.send("api:out", "to all"), "transport_acknowledged")
    wait_state(node, node.api.send("api:direct", "to Ann"), "destination_acknowledged")
    assert [it.get("groupId") or it["recipient"] for it in signal.wait_sent(2)] == [GROUP, [ANN]]

    signal.stop()
    wait_detail(node, "signal", "down", "--receive-mode manual")
    wait_equal(lambda: signal.subscribers, 0)
    signal.say("private", group=None)
    signal.say("another group", group=base64.b64encode(bytes(32)).decode())
    signal.say("public")
    signal.start()
    assert (texts(node, 2), len(node.api.pull("group"))) == (["private", "public"], 1)


@pytest.mark.parametrize("transport", ["socket", "http"])
def test_a_restart_of_the_node_loses_nothing_that_was_sent_meanwhile(lab, transport):
    signal = Signal(lab, transport)
    node = gateway(lab, signal)
    node.stop()
    wait_equal(lambda: signal.subscribers, 0)
    for text in numbered(200):
        signal.say(text)
    node.start()
    assert texts(node, 200) == numbered(200)


def test_rolling_the_pod_under_traffic_loses_and_repeats_nothing(lab, signal):
    node = lab.node({})
    apply([node], adapter("signal"), route("in", ["signal:general"], ["api:in"], render={"tag": "none"}))
    token = node.api.adapter_token("signal")
    pod = lab.remote_adapter("relayfabric-signal", "signal", signal.settings, [node], token)
    with Traffic(signal.say) as traffic:
        for _ in range(3):
            count = node.metric("messages_ingress_total")
            wait_for(lambda count=count: node.metric("messages_ingress_total") > count + 20, what="traffic")
            old, pod = pod, lab.remote_adapter("relayfabric-signal", "signal", signal.settings, [node], token)
            assert old.stop() == 0
    assert texts(node, len(traffic.acknowledged)) == traffic.acknowledged


def test_while_the_node_takes_nothing_messages_wait_at_signal(lab, signal):
    node = gateway(lab, signal)
    said = (text for text in numbered(10_000) if signal.say(text))
    with node.frozen():
        sent = []
        wait_for(lambda: sent.extend(itertools.islice(said, 10)) or signal.waiting, what="it to unsubscribe")
    assert texts(node, len(sent)) == sent


def test_a_daemon_that_is_not_in_manual_mode_repeats_nothing_but_loses_what_it_gets_alone(lab):
    signal = Signal(lab, mode="on-start")
    signal.say("lost")
    node = gateway(lab, signal)
    signal.say("told twice")
    signal.say("last")
    assert texts(node, 2) == ["told twice", "last"]


def test_quotes_and_reactions_are_native_both_ways_even_for_a_picture(lab, signal):
    node = gateway(lab, signal)
    picture = signal.say(None, attachments=[signal.file(b"jpeg")])
    shown = heard(node)[0]["message_id"]
    signal.say("nice", sender=BOB, quote=quote(picture))
    assert heard(node)[0]["reply_to"] == shown

    answer = node.api.send("api:out", "where?", reply_to=shown)
    node.api.send("api:out", "👍", reply_to=answer["id"], kind="reaction")
    reply, thumb = signal.wait_sent(2)
    assert (reply["quoteTimestamp"], reply["quoteAuthor"]) == (picture, ANN)
    assert (thumb["method"], thumb["targetAuthor"], thumb["targetTimestamp"]) == (
        "sendReaction",
        ACCOUNT,
        reply["timestamp"],
    )
    signal.say(None, reaction=reaction(reply["timestamp"], OWN_UUID))
    assert [(it["kind"], it["body"], it["reply_to"]) for it in heard(node)] == [("reaction", "👍", answer["id"])]


def test_edits_deletes_and_removed_reactions_cross_but_only_the_author_changes_a_message(lab, signal):
    other = base64.b64encode(b"o" * 32).decode()
    signal.groups[other] = [BOB]
    node = gateway(lab, signal, groups={"general": GROUP, "other": other})
    apply(
        [node],
        adapter("radio"),
        route("across", ["signal:general"], ["signal:other", "radio:a"], render={"tag": "none"}),
    )
    radio = node.plugin("radio", settle=True)

    def edit(target, text, sender=ANN):
        data = signal.data(text)
        signal.arrive(signal.envelope(sender, editMessage={"targetSentTimestamp": target, "dataMessage": data}))
        return data["timestamp"]

    steps = [
        lambda: edit(original, "at 5"),
        lambda: edit(times[1], "at 6"),
        lambda: signal.say(None, sender=BOB, reaction=reaction(original, ANN, removed=True)),
        lambda: edit(original, "never", sender=BOB),
        lambda: signal.say(None, remoteDelete={"timestamp": original}),
    ]
    times = [original := signal.say("at 4")]
    for count, step in enumerate(steps, 1):
        wait_equal(lambda: len(node.api.deliveries(state="delivered")), 2 * count)
        times.append(step())
    first, edited, again, removed, foreign, deleted = signal.wait_sent(6)
    assert [(it["editTimestamp"], it["message"]) for it in (edited, again)] == [
        (first["timestamp"], "at 5"),
        (edited["timestamp"], "at 6"),
    ]
    assert (removed["remove"], removed["targetTimestamp"]) == (True, first["timestamp"])
    assert ("editTimestamp" in foreign, foreign["message"]) == (False, "↳ edited:\nnever")
    assert (deleted["method"], deleted["targetTimestamp"]) == ("remoteDelete", first["timestamp"])
    in_words = radio.wait_bodies(6)
    assert [in_words[at] for at in (1, 3, 5)] == ["↳ edited:\nat 5", "↳ reaction removed:\n👍", "↳ deleted a message"]


def test_somebody_elses_message_cannot_be_edited_through_the_api(lab, signal):
    node = gateway(lab, signal)
    original = node.api.send("api:out", "mine", sender="ann")
    wait_state(node, original, "transport_acknowledged")
    for sender in ("eve", "ann"):
        node.api.send("api:out", "changed", sender=sender, kind="edit", reply_to=original["id"])
    assert ["editTimestamp" in it for it in signal.wait_sent(3)] == [False, False, True]


def test_no_number_or_uuid_crosses_through_a_mention_a_quote_or_an_error(lab, signal):
    node = gateway(lab, signal)
    apply([node], route("tagged", ["signal:#"], ["api:tagged"]))
    mention = {"name": NUMBERS[BOB], "number": NUMBERS[BOB], "uuid": BOB, "start": 3, "length": 1}
    quoted = quote(1, BOB, f"call {NUMBERS[BOB]}") | {"mentions": [mention]}
    signal.say("🙂 \ufffc look", mentions=[mention], quote=quoted)
    signal.say("direct", group=None)
    signal.errors.append(RpcError(-1, f"Failed for {NUMBERS[BOB]}"))
    wait_fate(node, node.api.send("api:out", "refused")["id"], dead("SEND_FAILED"))

    deliveries = node.api.receive("tagged", 2)
    assert deliveries[0]["body"].endswith("🙂 @someone look")
    traces = [node.api.trace(it["message_id"]) for it in deliveries]
    shown = json.dumps([deliveries, traces, node.api.get("/v1/plugins"), node.api.request("GET", "/metrics").text])
    assert sightings([BOB, NUMBERS[ANN], NUMBERS[BOB], ANN], {"answers": shown, "log": node.log}) == []


def test_disappearing_messages_expire_and_view_once_is_refused(lab, signal):
    node = gateway(lab, signal)
    signal.say(None, viewOnce=True, attachments=[signal.file(b"once")])
    signal.say("soon gone", expiresInSeconds=300, attachments=[signal.file(b"photo")])
    (delivery,) = heard(node)
    assert seconds(delivery["expires_at"]) <= time.time() + 300
    wait_equal(lambda: gauge(node, "signal", "view_once_messages"), 1)


def test_a_long_text_survives_whole_both_ways(lab, signal):
    node, text = gateway(lab, signal), "lång text " * 4000
    signal.say(text, attachments=[signal.file(text.encode(), "text/x-signal-plain")])
    assert [(it["body"], it.get("attachments", [])) for it in heard(node)] == [(text, [])]
    node.api.send("api:out", text)
    assert signal.wait_sent(1)[0]["message"] == text


@pytest.mark.parametrize("is_in_folder", [False, True])
def test_files_are_bounded_and_no_name_becomes_a_path(lab, signal, is_in_folder):
    folder = lab.folder("attachments")
    (secret := folder.parent / "secret").write_bytes(b"secret")
    more = {"attachment_dir": str(folder), "delete_attachments": True} if is_in_folder else {}
    node = gateway(lab, signal, max_attachment_bytes=1000, **more)
    entries = [
        signal.file(b"photo", filename="../../a.jpg"),
        signal.file(bytes(1001)),
        signal.file(bytes(1001), size=None),
        signal.file(None),
        signal.file(b"secret", id="../secret"),
    ]
    for name in list(signal.files)[:3] * is_in_folder:
        (folder / name).write_bytes(signal.files.pop(name))
    signal.say("files", attachments=entries)
    (delivery,) = heard(node)
    assert (files(delivery), delivery["body"].count("(dropped an attachment")) == ({"a.jpg": b"photo"}, 4)
    wait_equal(lambda: (gauge(node, "signal", "dropped_attachments"), list(folder.iterdir())), (4, []))
    assert secret.exists()

    node.api.send("api:out", str(secret), attachments=[attachment(b"x", "a;b,c=.txt", "text/x-signal-plain")])
    assert signal.wait_sent(1)[0]["attachments"] == ["data:application/octet-stream;filename=a_b_c_.txt;base64,eA=="]


def test_a_caption_crosses_and_no_download_is_left_behind(lab, signal):
    folder = lab.folder("attachments")
    node = gateway(lab, signal, attachment_dir=str(folder), delete_attachments=True)

    def download(name, mime="image/jpeg", **more):
        (folder / name).write_bytes(b"data")
        return signal.file(b"data", mime, id=name, **more)

    private = signal.data("private", group=None, attachments=[download("private")]) | named(BOB, "destination")
    signal.arrive(signal.envelope(OWN_UUID, syncMessage={"sentMessage": private}))
    attachments = [download("photo", caption="bridge is out"), download("text", "text/x-signal-plain")]
    signal.say("look", attachments=attachments, previews=[{"url": "https://example.org", "image": download("preview")}])
    assert texts(node) == ["look\nbridge is out"]
    wait_equal(lambda: list(folder.iterdir()), [])


def test_what_is_not_chat_or_not_allowed_is_counted_and_new_fields_are_passed_over(lab, signal):
    node = gateway(lab, signal, allowed_users=["+1 (202) 555-0171", OWN_UUID.upper()])
    signal.arrive({"exception": {"message": "x", "type": "UntrustedIdentityException"}})
    signal.arrive({"envelope": {"dataMessage": {"message": 7}}})
    signal.arrive(signal.envelope(typingMessage={"action": "STARTED", "timestamp": 1}))
    signal.say(None, isExpirationUpdate=True)
    signal.say("not allowed", sender=BOB)
    for text, group in [("to a friend", None), ("from the phone", GROUP)]:
        sent = signal.data(text, group=group) | named(BOB, "destination")
        signal.arrive(signal.envelope(OWN_UUID, syncMessage={"sentMessage": sent}))
    later = signal.envelope(dataMessage=signal.data("from 0.15"))
    later["envelope"]["dataMessage"] |= {"quote": "new form", "hologram": {}}
    signal.arrive(later)

    assert texts(node, 2) == ["from the phone", "from 0.15"]
    counters = [f"{name}_messages" for name in ("undecryptable", "malformed", "ignored", "disallowed")]
    wait_equal(lambda: [gauge(node, "signal", name) for name in counters], [1] * 4)


def test_members_who_missed_a_message_are_reported_and_the_others_get_it_once(lab, signal):
    node = gateway(lab, signal)
    signal.failures[BOB] = CAPTCHA
    wait_state(node, node.api.send("api:out", "half"), "transport_acknowledged")
    wait_detail(
        node, "signal", "degraded", "1 of 2 members", "rate limit", "submitRateLimitChallenge --challenge 9f6a-c0de"
    )
    signal.failures.clear()
    wait_state(node, node.api.send("api:out", "all"), "transport_acknowledged")
    wait_health(node, "signal")
    assert (len(signal.sent), gauge(node, "signal", "recipient_failures")) == (2, 1)


@pytest.mark.parametrize("is_named", [True, False])
def test_a_rate_limit_pauses_the_account_but_not_for_an_emergency(lab, signal, is_named):
    node = gateway(lab, signal)
    grant_emergency(node)
    if is_named:
        signal.failures[ANN] = CAPTCHA | {"retryAfterSeconds": -1}
    else:
        signal.errors.append(RpcError(-32603, "Failed to send message: [429] (RateLimitException)"))
    first = node.api.send("api:direct", "limited")
    wait_equal(lambda: fate(node, first["id"])[0], "failed")
    wait_fate(node, node.api.send("api:out", "waits")["id"], ("failed", "RATE_LIMITED"))
    assert signal.attempts == 1
    wait_state(node, node.api.send("api:out", "sos", priority="emergency"), "transport_acknowledged")


def test_a_changed_key_parks_a_message_until_it_is_trusted(lab, signal):
    node = gateway(lab, signal, keep_alive_secs=1)
    signal.failures[ANN] = {"type": "IDENTITY_FAILURE"}
    sent = node.api.send("api:direct", "parked")
    wait_fate(node, sent["id"], ("failed", "IDENTITY_INVALID"))
    wait_detail(node, "signal", "degraded", "signal-cli trust")
    signal.failures.clear()
    wait_state(node, sent, "transport_acknowledged")
    assert node.api.deliveries()[0]["attempts"] == 1


def test_only_a_failure_that_cannot_pass_is_final(lab, signal):
    node = gateway(lab, signal, keep_alive_secs=1)
    signal.failures = {ANN: {"type": "UNREGISTERED_FAILURE"}, BOB: {"type": "NETWORK_FAILURE"}}
    wait_fate(node, node.api.send("api:direct", "gone")["id"], dead("DESTINATION_UNKNOWN"))
    sent = node.api.send("api:out", "mixed")
    wait_fate(node, sent["id"], ("failed", "SEND_FAILED"))
    signal.groups.clear()
    wait_fate(node, sent["id"], dead("DESTINATION_UNKNOWN"))
    wait_detail(node, "signal", "degraded", "not a member of general")


def test_a_conversation_has_one_send_at_a_time_and_holds_up_no_other(lab, signal):
    node = start(lab, "signal", signal.settings | {"receipt_wait_secs": 0}, TO_ANN, window=8)
    release = threading.Event()
    signal.on_send = lambda call: "groupId" in call and release.wait(60)
    send_all(node.api, "api:out", numbered(5))
    signal.wait_sent(1)
    wait_state(node, node.api.send("api:direct", "meanwhile"), "transport_acknowledged")
    assert len(signal.sent) == 2
    release.set()
    assert [it["message"] for it in signal.wait_sent(6) if "groupId" in it] == numbered(5)


def test_health_notices_a_frozen_daemon_and_the_gauges_say_when_signal_was_last_heard_of(lab, signal):
    node = gateway(lab, signal, keep_alive_secs=1)

    def silences():
        return [gauge(node, "signal", f"seconds_since_{it}") or 0 for it in ("envelope", "send")]

    wait_for(lambda: min(silences()) >= 3, what="time to pass with no traffic at all")
    assert node.api.plugin("signal")["gauges"]["untrusted_senders"]["value"] == 0
    signal.say("hello")
    node.api.send("api:out", "hello")
    wait_for(lambda: max(silences()) < 3, what="both to start again")
    signal.is_frozen = True
    wait_detail(node, "signal", "down", "does not answer")
    signal.is_frozen = False
    wait_health(node, "signal")


def test_an_account_that_is_not_linked_is_named(lab, signal):
    wait_detail(gateway(lab, signal, "down", account="+12025550199"), "signal", "down", "link it")


def test_it_passes_the_plugin_test(signal):
    signal.on_send = lambda call: signal.say(f"heard {call['timestamp']}")
    conformance("signal", signal.settings, "--person", ANN)
    assert len(signal.wait_sent(10)) > 10


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"account": "hunter2"}, "`account` must be a phone number"),
        ({"groups": {"a": "hunter2"}}, "`groups.a` must be a group's id"),
        ({"groups": {"dm/a": GROUP}}, "does not start with dm/"),
        ({"allowed_users": []}, "`allowed_users` must list somebody"),
        ({"rpc_url": "localhost:7583"}, "`rpc_url` must be unix:///PATH"),
        ({"delete_attachments": True}, "no effect without `attachment_dir`"),
    ],
)
def test_a_bad_setting_is_named_and_not_quoted(change, words):
    said = refusal_of("signal", {"account": ACCOUNT, "rpc_url": "unix:///nonexistent"} | change)
    assert words in said and "hunter2" not in said
