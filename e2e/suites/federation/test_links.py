"""Making, closing and watching links."""

import time

import pytest

from harness import stays, wait_equal, wait_for
from harness.sites import Backbone, connect, edge, lone, peer, seconds, wait_linked
from suites.federation.common import IMPATIENT, assert_crosses, inward, links_made, outward, transit
from suites.support import api_traffic, numbered, send_all, wait_drained


def route_both_ways(one, other):
    one.apply(inward(), outward(other))
    other.apply(inward(), outward(one))


def by_name(site, scheme=""):
    return [scheme + address.replace("127.0.0.1", "localhost") for address in site.addresses]


@pytest.mark.parametrize("transport", ["quic", "noise"])
def test_a_link_that_is_dialled_by_host_name_carries_both_ways(near, far, transport):
    connect(near, far, {"addresses": by_name(far, f"{transport}://")})
    route_both_ways(near, far)
    assert_crosses(near, far)
    assert_crosses(far, near)
    for site, other in [(near, far), (far, near)]:
        site.wait_status(other, transport=transport, extensions=True, node_id=other.id, detail=None)


def test_a_backbone_dials_too_and_with_one_router(lab, far):
    hub = Backbone(lab, "hub")
    connect(hub, far, {"addresses": by_name(far)})
    route_both_ways(hub, far)
    for router in hub.nodes:
        message = router.api.send("api:out", "from any router")["id"]
        assert far.next()["message_id"] == message
    assert_crosses(far, hub)
    stays(lambda: links_made(far), 1, seconds=3)

    # Another takes over the dialling.
    hub.serving(far).stop()
    assert_crosses(hub, far)
    assert_crosses(far, hub)


def test_both_sides_dial_at_once_and_each_message_arrives_once(near, far):
    pairs = [(near, far), (far, near)]
    for site, other in pairs:
        site.apply(peer(other), inward(), outward(other))
        send_all(site.api, "api:out", numbered(200, site.name))
    # Neither can answer until both have begun to dial.
    with far.node.frozen():
        near.apply(peer(far, dial=True))
    with near.node.frozen():
        far.apply(peer(near, dial=True))
    for site, other in pairs:
        assert site.bodies(200) == numbered(200, other.name)
    for site, _ in pairs:
        wait_equal(site.api.queue, {"delivered": 400})
    stays(lambda: max(links_made(near), links_made(far)) <= 2, True, seconds=2)
    wait_linked(near, far)


def test_another_node_at_a_peers_address_is_not_that_peer(near, middle, far):
    middle.apply(peer(near), inward())
    near.apply(peer(far, addresses=middle.addresses), outward(far))
    message = near.send("for far alone")
    wait_for(lambda: near.metric("federation_links_refused_total", reason="impostor"), what="the refusal")
    wait_for(lambda: middle.id in near.status(far)["detail"], what="the status to name who answered")

    far.apply(peer(near), inward())
    near.apply(peer(far, dial=True))
    assert far.next()["message_id"] == message
    assert middle.api.queue() == {} and links_made(middle) == 0


def test_blocking_closes_the_live_link_and_both_queues_outlast_it(lab):
    hub, pi = Backbone(lab, "hub"), edge(lab, "pi", IMPATIENT)
    connect(pi, hub)
    route_both_ways(pi, hub)
    assert_crosses(pi, hub)
    serving = hub.serving(pi)
    # The block is applied at a router that does not have the link.
    hub.nodes.sort(key=lambda router: router is serving)

    hub.apply(peer(pi, trust="blocked"))
    serving.wait_log("the link has ended: the peer has been blocked")
    wait_linked(pi, hub, connected=False)
    for site in (pi, hub):
        send_all(site.api, "api:out", numbered(30, site.name))
    wait_for(lambda: hub.metric("federation_links_refused_total", reason="blocked") >= 2, what="it to dial in vain")
    hub.wait_status(pi, connected=False, trust="blocked", backlog=30)
    pi.wait_status(hub, connected=False, backlog=30)
    assert pi.api.pull("in") == hub.api.pull("in") == []

    hub.apply(peer(pi))
    assert hub.bodies(30) == numbered(30, "pi")
    assert pi.bodies(30) == numbered(30, "hub")


def test_every_router_tells_how_a_peer_stands(lab):
    hub, pi = Backbone(lab, "hub"), edge(lab, "pi")
    hub.apply(peer(pi, trust="trusted"), outward(pi))

    def everywhere(**expected):
        return [hub.wait_status(pi, router, **expected) for router in hub.nodes]

    everywhere(connected=False, trust="trusted", node_id=pi.id, last_seen=None, backlog=0, router=None)
    linked_at = time.time()
    pi.apply(peer(hub, addresses=[hub.addresses[1]]), inward())
    for status in everywhere(connected=True, transport="quic", extensions=True):
        assert status["router"].startswith(hub.nodes[1].name)
        assert seconds(status["last_seen"]) > linked_at
    assert [router.metric("federation_peer_up", peer="pi") for router in hub.nodes] == [0, 1, 0]

    heard_at = time.time()
    assert_crosses(hub, pi)
    wait_drained(hub)
    pi.node.stop()
    everywhere(connected=False)
    gone_at = time.time()
    send_all(hub.api, "api:out", numbered(7))
    everywhere(connected=False, trust="trusted", backlog=7, router=None)
    for router in hub.nodes:
        wait_for(
            lambda router=router: seconds(hub.status(pi, router)["last_seen"]),
            lambda last_seen: heard_at < last_seen < gone_at,
            what=f"a time from {heard_at} to {gone_at}",
        )
    assert hub.metric("federation_peer_up", peer="pi") == 0

    pi.node.start()
    everywhere(connected=True, backlog=0)


def test_a_graceful_restart_of_any_node_repeats_nothing(lab):
    hub, near, far = Backbone(lab, "hub"), edge(lab, "near"), lone(lab, "far")
    for site in (near, far):
        connect(site, hub)
    hub.apply(transit(far))
    far.apply(inward())
    near.apply(outward(hub))

    def flow():
        goal = far.metric("federation_ingress_total") + 30
        wait_for(lambda: far.metric("federation_ingress_total") > goal, what="messages to flow")

    with api_traffic([near.node], "api:out") as traffic:
        for node in [near.node, *hub.nodes]:
            flow()
            assert node.stop() == 0
            node.start()
        flow()
    for site in (near, hub):
        assert wait_drained(site).keys() == {"delivered"}
    arrived = far.bodies(far.api.queue()["pending"])
    assert len(arrived) == len(set(arrived)) and set(arrived) >= set(traffic.acknowledged)
    # This counts duplicates as well, so none even crossed the last link twice.
    assert far.metric("messages_ingress_total") == len(arrived)


@pytest.mark.parametrize("restarted", ["sender", "receiver"])
def test_a_graceful_restart_with_a_full_window_sends_nothing_twice(near, far, restarted):
    far.apply(peer(near), inward())
    near.apply(peer(far), outward(far))
    send_all(near.api, "api:out", numbered(4000))
    near.apply(peer(far, dial=True))
    wait_for(lambda: far.metric("federation_ingress_total"), what="the first to arrive")
    (near if restarted == "sender" else far).node.restart()

    assert far.bodies(4000) == numbered(4000)
    wait_equal(near.api.queue, {"delivered": 4000})
    assert far.api.queue() == {"delivered": 4000}
    # Only the first counts duplicates.
    assert far.metric("messages_ingress_total") == far.metric("federation_ingress_total") > 0
