"""What a message keeps on its way, and what a sender learns of a refusal."""

import time

from harness import quota, route, wait_equal
from harness.sites import connect, peer, seconds
from suites.federation.common import (
    DOWNGRADE,
    assert_crosses,
    attachment,
    chain,
    files,
    inward,
    outward,
    wait_dead,
    wait_handed_over,
)
from suites.support import grant_emergency


def test_the_id_never_changes_and_each_trace_shows_who_signed(near, middle, far):
    chain(near, middle, far)
    far.apply(inward())
    near.apply(outward(middle))
    began = time.time()
    message = near.send("hello", priority="bulk", attachments=[attachment(b"a map")])
    delivery = far.next()
    assert (delivery["message_id"], delivery["priority"], files(delivery)) == (message, "bulk", {"file.bin": b"a map"})

    assert "provenance" not in near.api.trace(message)
    for site, signers in [(middle, [near]), (far, [near, middle])]:
        provenance = site.api.trace(message)["provenance"]
        assert (provenance["id"], provenance["origin"], provenance["opened"]) == (message, near.id, False)
        assert [hop["node_id"] for hop in provenance["attestations"]] == [signer.id for signer in signers]
        times = [began, *(seconds(hop["at"]) for hop in provenance["attestations"]), time.time()]
        assert times == sorted(times)
    wait_handed_over(near, message)
    assert near.api.trace(message)["deliveries"][0]["delivery_state"] == "transport_acknowledged"


def test_a_route_can_demand_signed(near, middle, far):
    chain(near, middle, far)
    far.apply(inward(securityMode="signed"))
    near.apply(outward(middle, "gateway"), outward(middle, securityMode="signed"))
    wait_dead(far, near.send("not in that mode", "gateway"), DOWNGRADE)
    message = assert_crosses(near, far)["message_id"]
    assert [site.api.trace(message)["security_mode"] for site in (near, middle, far)] == ["signed"] * 3


def test_origins_are_those_who_signed_first_and_not_the_last_hop(near, middle, far):
    chain(near, middle, far)
    far.apply(inward(origins=[near.id]))
    near.apply(outward(middle))
    middle.apply(outward(far))
    wait_dead(middle, middle.send("the peer's own"), "ORIGIN_NOT_ACCEPTED")
    assert_crosses(near, far)


def test_a_refusal_reaches_the_senders_dead_letters_with_its_reason_and_can_be_retried(near, far):
    connect(near, far, theirs={"ingressRoutes": ["in", "picky"]})
    far.apply(inward(), inward("private"), inward("picky", origins=[far.id]))
    reasons = {"private": "ROUTE_NOT_ALLOWED", "missing": "ROUTE_NOT_ALLOWED", "picky": "ORIGIN_NOT_ACCEPTED"}
    near.apply(outward(far), *(outward(far, name, into=name) for name in reasons))
    messages = {name: near.send("let me in", name, attachments=[attachment(b"a file")]) for name in reasons}
    for name, reason in reasons.items():
        wait_dead(near, messages[name], reason)
    assert "ROUTE_NOT_ALLOWED" in near.node.ctl("trace", messages["private"]).stdout
    assert far.metric("federation_refusals_total", reason="ROUTE_NOT_ALLOWED") == 2
    assert far.metric("federation_rejected_total") == 3
    assert far.api.queue() == {}
    assert_crosses(near, far)

    far.apply(peer(near, ingressRoutes=["private"]))
    near.api.post("/v1/queue/retry", {"message_id": messages["private"]})
    delivery = far.next("private")
    assert (delivery["message_id"], files(delivery)) == (messages["private"], {"file.bin": b"a file"})
    wait_dead(near, near.send("this route is closed now"), "ROUTE_NOT_ALLOWED")


def test_only_a_trusted_peers_emergency_needs_no_grant(near, far):
    connect(near, far)
    far.apply(inward())
    near.apply(outward(far))
    grant_emergency(near.node)

    def standing():
        return assert_crosses(near, far, priority="emergency")["priority"]

    assert standing() == "high"
    far.apply(peer(near, trust="trusted"))
    assert standing() == "emergency"
    far.apply(peer(near), quota("emergencies", grantEmergency=True))
    assert standing() == "emergency"


def test_a_transit_node_does_not_lend_its_standing_to_an_emergency_that_it_did_not_grant(near, middle, far):
    chain(near, middle, far)
    far.apply(inward(), peer(middle, trust="trusted"))
    near.apply(outward(middle))
    grant_emergency(near.node)
    assert assert_crosses(near, far, priority="emergency")["priority"] == "high"
    middle.apply(peer(near, trust="trusted"))
    assert assert_crosses(near, far, priority="emergency")["priority"] == "emergency"


def test_one_message_reaches_two_routes_of_a_peer(near, far):
    connect(near, far, theirs={"ingressRoutes": ["in", "log"]})
    far.apply(inward(), inward("log"))
    near.apply(route("out", ["api:out"], ["fed:far/in", "fed:far/log"]))
    message = near.send("for both")
    deliveries = [far.next(endpoint) for endpoint in ("in", "log")]
    assert [(delivery["message_id"], delivery["body"]) for delivery in deliveries] == [(message, "for both")] * 2
    wait_equal(near.api.queue, {"delivered": 2})
