"""Subscriptions, rates, and the relay's switch."""

import time

from harness import manifests, route, signals_service, wait_for
from harness.ephemeral import DESCRIBE, RELAY, SCOPES, SEND, SUBSCRIBE
from harness.sites import connect, lone
from suites.signals.stations import ACCEPTED, Station, refusal

PROFILE = "ak.profile.signal_peer_relay.v1"


def describe(node):
    return node.public.request("GET", DESCRIBE[0], headers={"Arkret-Operation": DESCRIBE[1]})


def test_it_is_off_until_a_service_opens_it_and_federation_works_either_way(lab):
    on, off = Station(lab, "on"), lone(lab, "off", public=True)
    for method, (path, operation) in [
        ("GET", DESCRIBE),
        ("POST", SEND),
        ("GET", SUBSCRIBE),
        ("POST", RELAY),
        ("GET", (SCOPES, "")),
    ]:
        assert off.node.public.request(method, path, headers={"Arkret-Operation": operation}).status == 404
    assert off.node.ctl("signals", "status", check=False).returncode == 3
    connect(on.site, off, {"signals": on.pin | {"serviceId": "did:web:off.example"}}, {"signals": on.pin})
    on.site.apply(route("out", ["api:out"], ["fed:off/in"]))
    off.apply(route("in", ["api:none"], ["api:in"]))
    on.site.send("routed")
    assert off.bodies(1)[0].endswith("routed") and "never given" in on.node.ctl("signals", "status").stdout

    answer = describe(on.node)
    described = answer.json
    assert (described["service_id"], described["supported_profiles"], described["verified_profiles"]) == (
        on.id,
        [PROFILE],
        [],
    )
    assert described["transport_bindings"] == [
        {"kind": "http_json", "base_url": on.url, "extension_profile_required": None}
    ]
    assert described["supported_operation_bundles"] == ["ak.operation_bundle.station.describe.v1"]
    assert described["x_switchyard"]["operations"] == [it[1] for it in (DESCRIBE, SEND, SUBSCRIBE, RELAY)]
    assert not any(kind in answer.text for kind in ("typing", "presence", "call", "receipt", "message"))

    stream = on.handset().subscribe()
    on.node.ctl("delete", "publicservice", "signals")
    assert stream.last_frame()["kind"] == "drain" and describe(on.node).status == 404


def test_a_router_with_no_public_listener_says_so_and_a_service_id_is_one_backbones(lab):
    node = lab.node()
    node.api.apply(manifests(signals_service("did:web:a.example", "https://a.example")))
    node.wait_log("there is a relay for signals, and this router has no public listener")
    status = node.api.get("/v1/signals")
    assert "--public-listen" in status["obstacles"][0]
    twin = {"apiVersion": "switchyard.dev/v1alpha1", "kind": "FederationPeer", "metadata": {"name": "twin"}}
    refused = node.ctl(
        "apply", "-f", "-", input=manifests(twin | {"spec": {"signals": status["station"]}}), check=False
    )
    assert refused.returncode == 1 and "is the id of PublicService/signals" in refused.stderr


def test_a_stream_beats_ends_on_time_and_takes_no_cursor(home):
    began, stream = time.monotonic(), home.bob.subscribe("max_duration_ms=3000&heartbeat_ms=100")
    assert stream.answer.headers["content-type"] == "application/x-ndjson"
    assert stream.answer.headers["arkret-operation"] == SUBSCRIBE[1]
    assert stream.last_frame() == {"kind": "drain", "reason": "max_duration_ms"} and time.monotonic() - began >= 3
    assert 2 <= len(stream.frames("heartbeat")) <= 31
    for query in ("cursor=1", "max_duration_ms=600001", "max_duration_ms=0", "heartbeat_ms=99", "heartbeat_ms=x"):
        answer = home.bob.request("GET", f"{SUBSCRIBE[0]}?{query}", headers={"Arkret-Operation": SUBSCRIBE[1]})
        assert refusal(answer) == (400, "param_invalid"), query

    home.ann.send(home.realm)
    oldest, *others = (home.bob.subscribe() for _ in range(5))
    assert oldest.last_frame()["reason"] == "replaced"
    latest = home.ann.send(home.realm)
    assert [stream.wait() for stream in others] == [[latest]] * 4
    assert home.station.node.stop() == 0 and others[0].last_frame()["reason"] == "this router is stopping"


def test_a_slow_subscriber_is_dropped_and_delays_no_other(home):
    stalled, brisk, node = home.bob.open_stream(), home.bob.subscribe(), home.station.node
    sent = 0
    while not node.metric("ephemeral_slow_subscribers_total"):
        assert sent < 1000
        for _ in range(8):
            home.ann.send(home.realm, size=62_000)
        sent += 8
        wait_for(lambda count=sent: len(brisk.lines) > count, what="the other subscriber to keep up")
    assert stalled.follow().last_frame() == {"kind": "drain", "reason": "too slow"}
    assert len(stalled.frames()) <= sent - 32 and len(brisk.frames()) == sent and not brisk.has_ended


def test_a_device_and_a_realm_each_have_a_rate_and_a_large_signal_counts_as_many(home):
    ann, bob, other = home.ann, home.bob, home.bob.create("other")
    home.station.configure(devicePerSecond=1)
    ann.send(home.realm, size=62_000)
    answer = ann.offer(ann.envelope(home.realm))
    assert refusal(answer) == (429, "rate_limited") and answer.headers["retry-after"] == "1"
    assert ann.request("GET", SCOPES).ok() and bob.send(home.realm)

    home.station.configure(realmPerSecond=1)
    bob.send(home.realm, size=62_000)
    assert refusal(bob.offer(bob.envelope(home.realm))) == (429, "rate_limited") and bob.send(other)
    home.station.configure(totalPerSecond=1)
    bob.send(other, size=62_000)
    third = bob.create("third")
    assert refusal(bob.offer(bob.envelope(third))) == (429, "rate_limited")


def test_a_peer_over_its_rate_gets_the_same_answer_and_holds_up_no_local_device(apart):
    apart.b.configure(peerPerSecond=1)
    flood = [apart.ann.envelope(apart.realm, size=62_000 if number == 0 else 22) for number in range(100)]
    assert {apart.a.relay(apart.b, part).body for part in (flood[:50], flood[50:])} == {ACCEPTED}
    assert apart.b.dropped("arrival", "rate") == 99
    stream = apart.ann.subscribe()
    assert [apart.bob.send(apart.realm)] == stream.wait()
