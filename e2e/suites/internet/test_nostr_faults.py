"""What has gone wrong for other Nostr bridges, mostly against a scripted relay."""

import json
import socket
import time
from types import SimpleNamespace

import pytest

from harness import adapter, route, wait_equal, wait_for
from harness.nostr.scripted import ScriptedRelay
from harness.sites import seconds
from suites.internet.common import FAST, TOPIC, key_of, nostr, nostr_settings
from suites.radio.common import gauge, heard, texts, wait_detail, wait_state
from suites.support import apply, dead, fate, numbered, plain, send_all, wait_fate, wait_health


def test_a_closed_subscription_is_reported_and_opened_again(lab, scripted, ann):
    node = nostr(lab, scripted)
    scripted.refusal = "error: shutting down idle subscription"
    scripted.close_subscriptions(scripted.refusal)
    wait_detail(node, "nostr", "degraded", "does not let general be read")
    scripted.stored.append(ann.sign("meanwhile", TOPIC))
    scripted.refusal = None
    assert texts(node) == ["meanwhile"]
    wait_health(node, "nostr")
    assert scripted.connections == 1


def test_a_burst_into_a_node_that_is_not_reading_loses_nothing(lab, scripted, ann):
    node, burst = nostr(lab, scripted), numbered(4500)
    drafts = [{"content": text, "tags": [TOPIC]} for text in burst]
    # Signing them in one request can outlast its timeout.
    events = [event for start in range(0, 4500, 500) for event in ann.sign_all(drafts[start : start + 500])]
    with node.frozen():
        scripted.push(*events)
    wait_equal(lambda: node.metric("messages_ingress_total"), 4500)


def test_paging_works_where_until_leaves_its_second_out(lab, ann):
    relay = ScriptedRelay(lab, page_size=5)
    node = nostr(lab, relay)
    node.stop()
    now = int(time.time())
    relay.stored += ann.sign_all([{"content": f"m{n}", "tags": [TOPIC], "created_at": now + n // 3} for n in range(30)])
    node.start()
    assert sorted(texts(node, 30)) == sorted(numbered(30))


def test_what_a_relay_should_not_have_sent_is_counted_and_blinds_nothing(lab, scripted, users, ann):
    node = nostr(lab, scripted)
    honest, future = ann.sign("honest", TOPIC), ann.sign("from 2099", TOPIC, created_at=4_070_908_800)
    scripted.push(
        honest | {"content": "altered"},
        users.person().sign("as Ann", TOPIC) | {"pubkey": ann.key},
        ann.sign("off topic", ["t", "coast"]),
        ann.sign("long ago", TOPIC, created_at=1_700_000_000),
        future,
        ann.sign("x" * 200_000, TOPIC),
        {"id": 7},
        ann.sign("gone", TOPIC, ["expiration", "1700000000"]),
        honest | {"new_field": [1]},
    )
    assert texts(node) == ["honest"]
    counted = {"bad_signatures": 2, "off_filter_events": 2, "future_events": 1, "oversize_events": 1}
    counted |= {"malformed_events": 1, "ignored_events": 1}
    wait_equal(lambda: {name: gauge(node, "nostr", name) for name in counted}, counted)

    node.stop()
    scripted.stored += [future, ann.sign("while away", TOPIC)]
    node.start()
    assert texts(node) == ["while away"]


def test_a_dead_relay_and_a_mute_one_slow_no_other_and_fill_no_log(lab, scripted, ann):
    gone, mute = (
        SimpleNamespace(url=f"ws://127.0.0.1:{lab.port()}"),
        SimpleNamespace(url=f"ws://127.0.0.1:{(port := lab.port())}"),
    )
    with socket.create_server(("127.0.0.1", port)):
        node = nostr(lab, gone, mute, scripted, health="degraded")
        # At ten seconds for each, these would outlast the wait.
        send_all(node.api, "api:out", numbered(30))
        assert [it["content"] for it in scripted.wait_offered(30)] == numbered(30)
        scripted.push(ann.sign("heard", TOPIC))
        assert texts(node) == ["heard"]
        wait_detail(node, "nostr", "degraded", gone.url, mute.url)
    assert node.log.count(gone.url) == 1


def test_a_retry_and_a_failover_post_the_same_bytes(lab, scripted):
    cluster = lab.cluster(2)
    apply(
        cluster.routers,
        adapter("nostr", retry={"delays": ["200ms"], "maxAttempts": 100}),
        route("out", ["api:out"], ["nostr:general"]),
    )
    node = cluster.routers[0]
    token = node.api.adapter_token("nostr")
    first = lab.remote_adapter("relayfabric-nostr", "nostr", nostr_settings(scripted), [node], token)
    scripted.judge = lambda event: (False, "error: try again")
    sent = node.api.send("api:out", "once")
    scripted.wait_offered(2)
    first.kill()
    before = len(scripted.offered)
    scripted.judge = lambda event: (False, "duplicate: have it")
    lab.remote_adapter("relayfabric-nostr", "nostr", nostr_settings(scripted), cluster.routers[1:], token)
    wait_state(node, sent, "transport_acknowledged")
    assert len(scripted.offered) > before and len({json.dumps(event) for event in scripted.offered}) == 1


@pytest.mark.parametrize(
    ("said", "expected", "words"),
    [
        ("rate-limited: slow down", ("failed", "RATE_LIMITED"), "a rate limit"),
        ("blocked: no", dead("POLICY_DENIED"), "blocked"),
        ("pow: 28 bits", dead("POLICY_DENIED"), "pow_bits"),
        ("invalid: no", dead("SEND_FAILED"), "invalid"),
    ],
)
def test_a_refusal_by_every_relay_is_no_delivery(lab, scripted, said, expected, words):
    node = nostr(lab, scripted)
    scripted.judge = lambda event: (False, said)
    wait_fate(node, node.api.send("api:out", "refused")["id"], expected)
    wait_detail(node, "nostr", "degraded", words)


def test_it_tells_who_it_is_only_to_the_relays_that_may_know(lab, users, ann):
    trusted, nosy = (ScriptedRelay(lab, wants_auth=True) for _ in range(2))
    node = nostr(lab, trusted, nosy, auth_relays=[trusted.url], health="degraded", spec=FAST)
    wait_state(node, node.api.send("api:out", "hello"), "transport_acknowledged")
    trusted.stored.append(note := ann.sign("welcome", TOPIC))
    trusted.push(note)
    assert texts(node) == ["welcome"]
    wait_detail(node, "nostr", "degraded", nosy.url, "auth_relays")
    assert (set(trusted.authenticated), nosy.authenticated) == ({trusted.stored[0]["pubkey"]}, [])


def direct(lab, scripted, ann, *inbox):
    scripted.stored.append(ann.sign("", *(["relay", url] for url in inbox), kind=10050))
    return nostr(lab, scripted, direct_messages=True, routes=[plain("direct", "api:direct", f"nostr:dm/{ann.key}")])


def test_a_wrap_that_is_too_old_for_a_relay_is_made_again_around_the_same_rumor(lab, scripted, ann):
    node = direct(lab, scripted, ann, scripted.url)
    verdicts = iter([(False, "invalid: created_at too early")])
    scripted.judge = lambda event: next(verdicts, (True, "")) if event["kind"] == 1059 else (True, "")
    began = int(time.time())
    wait_state(node, node.api.send("api:direct", "fresh"), "transport_acknowledged")
    old, new = scripted.wait_offered(2, kind=1059)
    assert ann.unwrap(old) == ann.unwrap(new) and new["created_at"] >= began


def test_an_inbox_that_is_not_allowed_is_never_dialled(lab, scripted, ann):
    strangers = ScriptedRelay(lab)
    node = direct(lab, scripted, ann, strangers.url, f"{scripted.url}/other", "nonsense")
    sent = node.api.send("api:direct", "secret")
    wait_for(lambda: fate(node, sent["id"]) == dead("POLICY_DENIED"), what="its end")
    assert (strangers.connections, [it for it in scripted.offered if it["kind"] == 1059]) == (0, [])


def test_a_rumor_in_somebody_elses_seal_is_a_forgery(lab, scripted, users, ann):
    node, eve = direct(lab, scripted, ann), users.person()
    own = key_of(node, users)
    rumor = {key: value for key, value in ann.sign("it is me", ["p", own], kind=14).items() if key != "sig"}
    wraps = [users.call("wrapRumor", person.secret, own, rumor) for person in (eve, ann)]
    scripted.push(eve.sign("not base64", ["p", own], kind=1059), *wraps)
    assert len(heard(node)) == 1
    wait_equal(lambda: [gauge(node, "nostr", name) for name in ("bad_signatures", "malformed_events")], [1, 1])


def test_a_direct_message_expires_with_its_wrap(lab, scripted, users, ann):
    node, now = direct(lab, scripted, ann), int(time.time())
    own = key_of(node, users)
    scripted.push(*(users.call("wrapUntil", ann.secret, own, "brief", str(now + secs)) for secs in (-60, 60)))
    assert [seconds(it["expires_at"]) <= now + 60 for it in heard(node)] == [True]
    wait_equal(lambda: gauge(node, "nostr", "ignored_events"), 1)
