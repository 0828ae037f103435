"""What a FederationPeer lets cross."""

import time

import pytest

from harness import EXTENSIONS, adapter, policy, quota, route, sightings, stays, wait_equal, wait_for
from harness.parcels import GATEWAY
from harness.sites import connect, lone, peer, seconds
from suites.federation.common import assert_crosses, attachment, chain, inward, outward, wait_dead, wait_outcome
from suites.support import grant_emergency, numbered, send_all

HOUR = 3600


@pytest.fixture
def linked(near, far):
    connect(near, far)
    far.apply(inward())
    near.apply(outward(far))


def test_a_peer_sends_into_no_route_by_default(linked, near, far):
    assert_crosses(near, far)
    far.apply(peer(near, ingressRoutes=[]))
    wait_dead(near, near.send("unasked"), "ROUTE_NOT_ALLOWED")
    assert far.api.pull("in") == []


def test_egress_routes_are_the_only_ones_that_reach_a_peer(linked, near, far):
    near.apply(outward(far, "gossip"))
    assert_crosses(near, far, "gossip")
    near.apply(peer(far, dial=True, egressRoutes=["out"]))
    wait_dead(near, near.send("not for them", "gossip"), "POLICY_DENIED")
    assert_crosses(near, far)


def test_max_ttl_shortens_a_messages_life_at_either_end(linked, near, far):
    def life(**fields):
        """In hours. It began between the two readings of the clock."""
        before = time.time()
        expires_at = seconds(assert_crosses(near, far, **fields)["expires_at"])
        return pytest.approx((expires_at - before) / HOUR, abs=(time.time() - before + 1) / HOUR)

    assert life() == 24
    near.apply(peer(far, dial=True, maxTtl="3h"))
    assert life() == 3
    far.apply(peer(near, maxTtl="2h"))
    assert life() == 2
    assert life(ttl_secs=HOUR) == 1

    far.node.stop()
    near.apply(peer(far, dial=True, maxTtl="1s"))
    wait_outcome(near, near.send("cannot wait"), ("expired", "TTL_EXPIRED"))


def test_max_hops_holds_at_either_end_of_a_link(near, middle, far):
    chain(near, middle, far)
    far.apply(inward(), peer(middle, maxHops=3))
    middle.apply(outward(far), peer(far, dial=True, maxHops=3))
    near.apply(outward(middle))
    assert_crosses(near, far)

    far.apply(peer(middle, maxHops=2))
    wait_dead(middle, near.send("refused by the receiver"), "HOP_LIMIT")
    middle.apply(peer(far, dial=True, maxHops=2))
    wait_dead(middle, near.send("not sent"), "HOP_LIMIT")
    assert far.metric("federation_refusals_total", reason="HOP_LIMIT") == 1
    assert_crosses(middle, far)


def test_the_origins_hop_limit_holds_at_other_nodes(lab, middle, far):
    near = lone(lab, "near", {"hop_limit": 1})
    chain(near, middle, far)
    far.apply(inward())
    near.apply(outward(middle))
    wait_dead(middle, near.send("for one link"), "HOP_LIMIT")


def test_what_is_over_the_rate_limit_waits_and_an_emergency_does_not(linked, near, far):
    near.apply(peer(far, dial=True, rateLimit={"messages": 5, "period": "24h"}))
    grant_emergency(near.node)
    send_all(near.api, "api:out", numbered(20))
    assert far.bodies(5) == numbered(5)
    assert_crosses(near, far, priority="emergency")
    near.wait_status(far, backlog=15)
    assert far.api.pull("in") == []

    near.apply(peer(far, dial=True))
    assert far.bodies(15) == numbered(20)[5:]


def test_a_rate_limit_counts_only_the_bytes_that_cross(linked, near, far):
    near.apply(peer(far, dial=True, rateLimit={"bytes": 1000, "period": "24h"}))
    near.apply(policy("text-only", {"routes": ["out"]}, attachments="reject"))
    near.send("look", attachments=[attachment(bytes(5000))])
    assert far.bodies(1) == ["look\n[attachment omitted]"]


def test_the_status_command_counts_a_peer_that_is_linked_as_up(near, far):
    connect(near, far)
    near.apply(adapter("radio"), route("chat", ["radio:chat"], [f"fed:{far.name}/in"], commands=["status"]))
    far.apply(inward())
    near.apply(outward(far))
    assert_crosses(near, far)
    radio = near.node.plugin("radio", EXTENSIONS, settle=True)
    radio.submit("chat", "/status")
    assert radio.wait_bodies(1) == ["The bridge is running. Networks up: 1 of 1."]


@pytest.mark.parametrize("limit", ["rateLimit", "acceptRate"])
def test_a_rate_paces_messages_and_loses_none(linked, near, far, limit):
    rate = {limit: {"messages": 20, "period": "1s"}}
    if limit == "rateLimit":
        near.apply(peer(far, dial=True, **rate))
    else:
        far.apply(peer(near, **rate))
    began = time.monotonic()
    send_all(near.api, "api:out", numbered(80))
    assert far.bodies(80) == numbered(80)
    assert time.monotonic() - began > 2
    wait_equal(near.api.queue, {"delivered": 80})


def test_a_peer_over_its_accept_rate_keeps_the_rest_and_slows_no_other(lab, linked, near, far):
    quiet = lone(lab, "quiet")
    connect(quiet, far)
    quiet.apply(outward(far))
    spent = {"acceptRate": {"messages": 5, "period": "24h"}}
    far.apply(peer(near, trust="trusted", **spent))
    grant_emergency(near.node)
    send_all(near.api, "api:out", numbered(1500))
    assert far.bodies(5) == numbered(5)

    send_all(quiet.api, "api:out", numbered(200, "quiet"))
    assert far.bodies(200) == numbered(200, "quiet")
    assert_crosses(near, far, priority="emergency")
    near.wait_status(far, connected=True, backlog=1495)
    stays(lambda: far.api.pull("in"), [], seconds=0.5)

    far.apply(peer(near))
    assert far.bodies(1495) == numbered(1500)[5:]
    wait_equal(near.api.queue, {"delivered": 1501})


def test_a_peer_sees_a_native_name_only_with_full_exposure(near, scripted):
    def sees_name():
        near.send("hello", sender="+15550100199")
        return bool(sightings(["+15550100199"], {"the link": scripted.parcel(near, GATEWAY).cargo}))

    near.apply(peer(scripted, dial=True, trust="trusted"), outward(scripted))
    assert not sees_name()
    near.apply(peer(scripted, dial=True, identityExposure="full"))
    assert sees_name()
    for hiding in ({"identityMode": "anonymous"}, {"render": {"tag": "none"}}, {"template": "{body}"}):
        near.apply(outward(scripted, **hiding))
        assert not sees_name(), hiding


def test_a_native_name_does_not_go_on_to_a_peer_that_may_not_see_it(near, middle, far):
    chain(near, middle, far)
    far.apply(inward())
    near.apply(outward(middle), peer(middle, dial=True, identityExposure="full"))
    wait_dead(middle, near.send("under my own name", sender="alice"), "POLICY_DENIED")
    middle.apply(peer(far, dial=True, identityExposure="full"))
    assert_crosses(near, far, sender="alice")


def test_senders_stay_apart_under_their_aliases(linked, near, far):
    far.apply(inward(render={"tag": "alias"}))
    for sender in ("alice", "bob", "alice"):
        near.send("hello", sender=sender)
    first, second, third = (delivery["sender"] for delivery in far.api.receive("in", 3))
    assert first == third != second and "alice" not in first.lower()


@pytest.mark.parametrize("trust", ["seen", "verified"])
def test_a_peer_that_is_trusted_too_little_keeps_its_messages_until_that_changes(lab, near, trust):
    far = lone(lab, "far", {"federation": {"accept_from": "trusted"}} if trust == "verified" else {})
    far.apply(peer(near, trust=trust), inward())
    near.apply(peer(far, dial=True), outward(far))
    message = near.send("when you are ready")
    wait_for(lambda: near.status(far)["detail"], lambda detail: "trusted enough" in detail, what="the reason")
    near.wait_status(far, connected=False, backlog=1)
    assert far.api.queue() == {}

    far.apply(peer(near, trust="trusted"))
    assert far.next()["message_id"] == message


def test_what_a_peers_quota_refuses_waits_at_no_cost_in_attempts_and_holds_up_nobody(lab, far):
    near = lone(lab, "near", {"retry": {"max_attempts": 1}})
    connect(near, far)
    far.apply(inward(), quota("each", per=["sender"], ingress=[{"messages": 2, "period": "1h"}]))
    near.apply(outward(far))

    for body in numbered(5):
        near.send(body, sender="talker")
    assert far.bodies(2) == numbered(2)
    assert_crosses(near, far, sender="another")
    wait_equal(
        lambda: [(it["reason"], it["attempts"]) for it in near.api.deliveries(state="failed")],
        [("RATE_LIMITED", 0)] * 3,
    )

    far.api.delete("/v1/resources/quotas/each")
    assert sorted(far.bodies(3)) == numbered(5)[2:]
