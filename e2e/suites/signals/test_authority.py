"""The authority record: who changes it, how it travels, and that it fails closed."""

import json
from contextlib import closing

import pytest

from harness import wait_for
from harness.ephemeral import SCOPES, SUITE, Handset, Signer, id_of, moment, scope_path, sha, signed_text
from harness.mail import base64url, canonical
from harness.scripted_backbone import ScriptedBackbone
from harness.sites import Site, peer
from suites.signals.stations import Station, refusal

DENIED = (403, "signal_class_denied")
OLD_BASIS = (400, "param_invalid")


def verdict(handset, scope, realm=None, **options):
    answer = handset.offer(handset.envelope(scope, realm, **options))
    return None if answer.status == 200 else refusal(answer)


def test_a_right_must_hold_at_the_named_cut_and_now(home):
    station, ann, bob, realm = home.station, home.ann, home.bob, home.realm
    before = dict(realm)
    granted = dict(ann.amend(realm, "moderator", account_id=bob.account, may_moderate=True))
    assert [verdict(bob, it, signal_class="moderation") for it in (before, granted)] == [DENIED, None]
    ann.amend(realm, "moderator", account_id=bob.account, may_moderate=False)
    assert [verdict(bob, granted, signal_class=it) for it in ("moderation", "session")] == [DENIED, None]

    for status in ("frozen", "archived"):
        station.amend(realm, "status", status=status)
        assert verdict(ann, realm) == verdict(ann, before) == DENIED
    paused = dict(realm)
    station.amend(realm, "status", status="active")
    assert [verdict(ann, it) for it in (paused, before, realm)] == [DENIED, None, None]

    station.amend(realm, "transfer", account_id=bob.account)
    assert [verdict(ann, it) for it in (before, realm)] == [DENIED, None]
    station.amend(realm, "expel", account_id=ann.account)
    assert [verdict(it, realm) for it in (ann, bob)] == [DENIED, OLD_BASIS]
    rekeyed = dict(bob.commit(realm))
    assert verdict(bob, rekeyed) is None
    bob.amend(realm, "reset", group_state_ref=rekeyed["state"])
    assert [verdict(bob, it) for it in (realm | {"cut": rekeyed["cut"]}, realm)] == [DENIED, None]


def test_a_circle_binds_both_cuts_and_its_members_very_join(lab, store):
    station = Station(lab, Site("home", [lab.node(store=store, public=True)]))
    ann, bob, cat = (station.handset() for _ in range(3))
    before = dict(realm := ann.commit(ann.create(), bob, cat))
    circle = ann.commit(ann.create("medics", realm), bob)
    realm |= station.copy_of(realm)
    in_circle, outside = ann.subscribe(), cat.subscribe()

    assert [verdict(bob, circle, parent) for parent in (before, circle, ann.create("other"))] == [DENIED] * 3
    assert verdict(bob, circle) == (400, "json_invalid") and verdict(cat, circle, realm) == DENIED
    assert verdict(bob, circle, realm, signal_class="moderation") == DENIED
    ann.amend(realm, "moderator", account_id=bob.account, may_moderate=True)
    sent = [bob.send(circle, realm, signal_class="moderation"), bob.send(realm)]
    assert in_circle.wait(2) == sent and outside.wait() == sent[1:]

    # A new epoch of the realm leaves the circle's alone, and so does an older cut of the realm.
    earlier = dict(realm)
    ann.commit(realm, bob)
    assert verdict(bob, circle, earlier) is None
    for scope in (realm, circle):
        station.amend(scope, "status", status="frozen")
        assert verdict(bob, circle, earlier) == DENIED
        station.amend(scope, "status", status="active")
    assert verdict(bob, circle, earlier) is None

    ann.commit(realm)
    ann.commit(realm, bob)
    assert [verdict(bob, circle, it) for it in (earlier, realm)] == [DENIED] * 2 and verdict(
        ann, circle, realm
    ) == OLD_BASIS
    assert verdict(bob, ann.commit(circle, bob), realm) is None
    owned = dict(realm)
    station.amend(realm, "transfer", account_id=bob.account)
    assert [verdict(bob, circle, it) for it in (owned, realm)] == [DENIED, None]

    bob.request("DELETE", f"{SCOPES}/{scope_path(realm['scope'])}").ok()
    assert [it["name"] for it in station.api.get("/v1/signals/scopes")["scopes"]] == ["other"]
    assert station.node.sql("SELECT count(*) FROM authority_records WHERE kind = 'cut'") == [["1"]]


def test_only_the_owner_changes_a_scope_and_only_at_its_own_station(apart):
    ann, realm, outsider = apart.ann, apart.realm, apart.a.handset()
    target, frozen = f"{SCOPES}/{scope_path(realm['scope'])}", {"kind": "status", "status": "frozen"}
    amendment = {"after": realm["cut"], "change": frozen}
    assert [it.request("POST", target, amendment).status for it in (apart.amy, outsider, apart.bob)] == [403, 404, 409]
    assert [it.request("DELETE", target).status for it in (apart.amy, outsider, apart.bob)] == [403, 404, 403]
    assert outsider.request("GET", target).body == outsider.request("GET", f"{SCOPES}/{id_of('realm')}").body
    assert (
        apart.amy.request(
            "POST", SCOPES, {"name": "c", "realm_id": realm["scope"]["realm_id"], "group_state_ref": id_of("event")}
        ).status
        == 403
    )

    operators = f"/v1/signals/scopes/{scope_path(realm['scope'])}"
    assert [
        apart.b.api.request(method, operators, json={"change": frozen}).status for method in ("POST", "DELETE")
    ] == [409] * 2
    reset = {"kind": "reset", "group_state_ref": id_of("event")}
    assert apart.a.api.request("POST", operators, json={"change": reset}).status == 400

    far = {"principal_id": ann.principal, "station_id": "ak:did_core:web:far.example"}
    crowd = [ann.account, *({**ann.account, "principal_id": f"ak:did_core:key:{n}"} for n in range(256))]
    commit = {"kind": "commit", "group_state_ref": id_of("event"), "handshake": {"commit": "AA"}}
    for wrong, why in [
        (amendment | {"after": id_of("realm_commit")}, "changed meanwhile"),
        (amendment | {"change": commit | {"members": [ann.account, far]}}, "no peer for signals"),
        (amendment | {"change": commit | {"members": crowd}}, "256 members"),
        (amendment | {"change": {"kind": "transfer", "account_id": apart.bob.account}}, "own station"),
    ]:
        assert why in ann.request("POST", target, wrong).json["detail"]
    assert apart.a.copy_of(realm)["cut"] == realm["cut"]


def test_a_card_joins_an_account_only_when_that_is_meant_and_a_revocation_is_for_good(home):
    station, ann = home.station, home.ann

    def add(handset, **fields):
        return station.api.request("POST", "/v1/signals/devices", json={"card": handset.card, **fields})

    intruder = Handset(ann.api, station.id, ann.principal)
    assert add(intruder).status == 409 and add(intruder, principal_id=home.bob.principal).status == 400
    add(ann, valid_for="1s").ok()
    wait_for(lambda: verdict(ann, home.realm) == (401, "signature_invalid"), what="the device to expire")
    renewed = add(ann, label="Ann's phone").ok()
    assert (renewed["label"], renewed["state"]) == ("Ann's phone", "active") and verdict(ann, home.realm) is None

    stream = ann.subscribe()
    station.revoke(ann)
    assert stream.last_frame() == {"kind": "unauthorized"} and add(ann, principal_id=ann.principal).status == 409
    actions = [entry["detail"] for entry in station.api.get("/v1/audit", action="signals.changed")["entries"]]
    assert actions[:2] == ["revoked", "authorised"]


def test_a_peer_is_told_only_what_concerns_it_and_forgets_what_no_longer_does(apart):
    a, b, ann, stream = apart.a, apart.b, apart.ann, apart.bob.subscribe()
    ann.commit(ann.create("private"), a.handset())
    ann.commit(ann.create("inner", apart.realm), apart.amy)
    a.revoke(apart.amy)
    target = f"{SCOPES}/{scope_path(apart.realm['scope'])}"
    wait_for(lambda: '"revoked":true' in apart.bob.request("GET", target).text, what="the revocation to arrive")
    assert [scope["name"] for scope in b.api.get("/v1/signals/scopes")["scopes"]] == ["ops"]
    assert b.node.sql("SELECT count(*) FROM authority_records WHERE kind = 'account'") == [["3"]]

    b.wait_copy(apart.realm | a.copy_of(apart.realm))
    a.relay(b, [apart.amy.envelope(apart.realm)]).ok()
    b.wait_dropped("delivery", "device")
    ann.commit(apart.realm)
    wait_for(lambda: b.node.sql("SELECT kind FROM authority_records ORDER BY kind"), [["account"], ["word"]].__eq__)
    assert not stream.frames()


def test_a_copy_fails_closed_once_its_authority_is_silent_and_catches_up_after(apart):
    a, b, bob, realm = apart.a, apart.b, apart.bob, apart.realm
    b.node.stop()
    for _ in range(40):
        a.amend(realm, "status", status="active")
    b.node.start()
    b.wait_copy(realm)
    a.configure(authorityTtl="3s")
    wait_for(lambda: b.api.get("/v1/signals")["peers"][0]["fresh_until"] <= moment(3), what="the new term", timeout=30)

    a.node.stop()
    b.wait_copy(realm, "stale")
    assert verdict(bob, realm) == DENIED and "lapsed" in b.node.ctl("signals", "status").stdout
    a.relay(b, [apart.ann.envelope(realm)]).ok()
    b.wait_dropped("arrival", "stale")
    assert verdict(bob, bob.create("local")) is None

    a.node.start()
    wait_for(lambda: verdict(bob, realm) is None, what="the copy to be believed again")


def test_a_copy_that_was_deleted_comes_back_with_its_peer(apart):
    apart.b.site.apply(peer(apart.a.site))
    apart.b.api.delete(f"/v1/signals/scopes/{scope_path(apart.realm['scope'])}")
    apart.a.link(apart.b)
    apart.a.configure(authorityTtl="1h")
    apart.b.wait_copy(apart.realm)


class Authority:
    """A peer that signs whatever a test likes."""

    def __init__(self, backbone, station):
        self.backbone, self.station, self.signer, self.bob = backbone, station, Signer(), station.handset()
        self.id = "ak:did_core:web:hub.example"
        self.origin = {"station_id": self.id, "key": base64url(self.signer.public), "salt": sha(b"")}
        self.scope, self.state = {"kind": "realm", "realm_id": id_of("realm", canonical(self.origin))}, id_of("event")
        backbone.services["signals"] = lambda _: b'"nothing"'
        pin = {"serviceId": self.id, "publicKey": self.signer.public.hex(), "url": "http://127.0.0.1:1"}
        station.site.apply(peer(backbone, dial=True, signals=pin))

    def cut(self, last=None, **changes):
        return {
            "origin": self.origin,
            "scope": self.scope,
            **({"position": last["position"] + 1, "previous": self.id_of(last)} if last else {"position": 1}),
            "at": moment(-1),
            "name": "ops",
            "status": "active",
            "generation": 0,
            "owner": self.bob.account,
            "members": [{"account_id": self.bob.account, "joined": 1, "may_moderate": False}],
            "basis": {"suite": SUITE, "epoch": 0, "group_state_ref": self.state, "rekey_pending": False},
        } | changes

    def id_of(self, cut):
        return id_of("realm_commit", signed_text("cut", cut))

    def tell(self, **told):
        return json.loads(self.backbone.exchange(self.station.site, "signals", json.dumps(told).encode()))

    def state_tip(self, cut, accounts=(), signer=None, **changes):
        tip = {"scope": cut["scope"], "origin": cut["origin"], "position": cut["position"], "id": self.id_of(cut)}
        roll = {"tips": [tip], "accounts": list(accounts)}
        times = {"issued_at": moment(), "until": moment(600)}
        statement = {"issuer": self.id, "audience": self.station.id, "roll": sha(canonical(roll)), **times, **changes}
        return self.tell(statement=[(signer or self.signer).signed("statement", statement), roll])

    def give(self, *cuts, signer=None):
        return self.tell(cuts=[{"cut": (signer or self.signer).signed("cut", cut)} for cut in cuts])

    def outcome(self, cut):
        summary = {"scope": self.scope, "cut": self.id_of(cut), "epoch": 0, "state": self.state}
        return self.station.copy_of(summary).get("standing"), verdict(self.bob, summary)


@pytest.fixture
def hub(lab):
    with closing(ScriptedBackbone("hub", lab.port())) as backbone:
        yield Authority(backbone, Station(lab, "home"))


def test_a_missing_cut_a_gap_a_step_back_and_a_fork_all_fail_closed(hub):
    third = hub.cut(second := hub.cut(first := hub.cut()))
    assert hub.state_tip(first) == {"cuts": {"scope": hub.scope, "after": 0}} and hub.outcome(first) == (None, DENIED)
    assert hub.give(first) == "nothing" and hub.outcome(first) == ("current", None)

    hub.state_tip(third)
    with pytest.raises(AssertionError, match="not the next"):
        hub.give(third)
    assert hub.outcome(first) == ("stale", DENIED)
    assert hub.give(second, third) == "nothing" and hub.outcome(first) == hub.outcome(third) == ("current", None)

    hub.state_tip(second)
    assert hub.outcome(second) == ("stale", DENIED)
    hub.state_tip(hub.cut(second, name="rival"))
    hub.state_tip(third)
    assert hub.outcome(third) == ("forked", DENIED)


def test_a_peer_that_has_lost_its_memory_revives_no_device_and_may_still_add_one(hub):
    old, new = Handset(None, hub.id), Handset(None, hub.id)
    first = hub.cut()
    first["members"].append({"account_id": old.account, "joined": 1, "may_moderate": False})

    def stated(generation, *devices):
        rest = {"authorization_ref": id_of("event", b""), "generation": 0, "valid_until": moment(600), "revoked": False}
        listed = [{"device_id": it.id, "key": base64url(it.public), **rest} for it in devices]
        return [{"account_id": old.account, "generation": generation, "devices": listed}]

    hub.state_tip(first, stated(1, old))
    hub.give(first)
    hub.state_tip(first, stated(0, old, new))
    accounts = hub.bob.request("GET", f"{SCOPES}/{hub.scope['realm_id']}").ok()["accounts"]
    (account,) = (it for it in accounts if it["account_id"] == old.account)
    assert (account["generation"], [device["revoked"] for device in account["devices"]]) == (0, [True, False])


def test_a_peer_states_nothing_but_its_own_and_only_under_its_pinned_key(hub):
    first, local = hub.cut(), hub.bob.create()
    usurped = {"account_id": hub.bob.account, "generation": 0, "devices": []}
    hub.state_tip(first)
    for attempt, why in [
        (lambda: hub.state_tip(first, signer=Signer()), "publicKey"),
        (lambda: hub.state_tip(first, audience="ak:did_core:web:other"), "serviceId"),
        (lambda: hub.state_tip(first, until=moment(4000)), "out of range"),
        (lambda: hub.state_tip(first, issued_at=moment(-300)), "a later statement"),
        (lambda: hub.state_tip(first, roll=sha(b"")), "not the one that is signed"),
        (lambda: hub.state_tip(first, [usurped]), "only its own"),
        (lambda: hub.state_tip(hub.cut(scope=local["scope"])), "only its own"),
        (lambda: hub.give(first, signer=Signer()), "not one that you may state"),
        (lambda: hub.give(hub.cut(scope=local["scope"])), "not one that you may state"),
    ]:
        with pytest.raises(AssertionError, match=why):
            attempt()
    assert hub.outcome(first) == (None, DENIED) and verdict(hub.bob, local) is None
