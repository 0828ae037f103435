"""No message passes one that had to wait."""

from harness import wait_equal, wait_for
from harness.sites import connect, lone, peer
from suites.federation.common import assert_crosses, inward, opening, outward, sealing
from suites.support import api_traffic, numbered, send_all


def test_a_full_peer_leaves_messages_with_their_sender_and_in_order(lab, near):
    far = lone(lab, "far", {"limits": {"global": {"queue_max": 50}}})
    connect(near, far)
    far.apply(inward())
    near.apply(outward(far))
    assert_crosses(near, far)
    assert far.metric("federation_put_off_total") == 0

    send_all(near.api, "api:out", numbered(600))

    wait_for(lambda: far.metric("federation_put_off_total"), lambda count: count > 0)
    assert far.bodies(600) == numbered(600)
    wait_equal(near.api.queue, {"delivered": 601})


def test_what_was_held_for_a_late_card_goes_before_what_follows(near, far):
    connect(near, far, theirs={"ingressRoutes": []})
    far.apply(opening(near))
    near.apply(sealing(far, far))
    # So many that others arrive while they are being released.
    send_all(near.api, "api:out", held := numbered(1500, "held"))
    wait_equal(near.api.queue, {"failed": len(held)})

    far.apply(peer(near))
    with api_traffic([near.node], "api:out") as traffic:
        wait_for(lambda: far.metric("sealed_ingress_total"), what="the card")

    assert far.bodies(len(held + traffic.acknowledged)) == held + traffic.acknowledged
