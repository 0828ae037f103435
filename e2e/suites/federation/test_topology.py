"""More than one way to go: rings, and services that several peers offer."""

import itertools

from harness import public_service, route, wait_equal, wait_for
from harness.sites import connect, lone, peer, seconds, wait_linked
from suites.federation.common import IMPATIENT, PLAIN, assert_crosses, inward, outward
from suites.support import numbered, send_all, wait_drained

DISCOVERABLE = {"discovery": {"mode": "federation"}}


def ring(lab, both_ways):
    """Each delivers to its own `api:in`, and passes on to the next or to both of the others."""
    sites = [lone(lab, name) for name in "abc"]
    for site, following in itertools.pairwise([*sites, sites[0]]):
        connect(site, following)
    for index, site in enumerate(sites):
        onward = [f"fed:{sites[(index + step) % 3].name}/in" for step in ((1, 2) if both_ways else (1,))]
        site.apply(route("in", ["api:out"], ["api:in", *onward], **PLAIN))
    return sites


def assert_each_gets_once(sites, bodies):
    __tracebackhide__ = True
    for site in sites:
        assert sorted(site.bodies(len(bodies))) == sorted(bodies)
    # A node commits a message before its sender counts it as delivered, so a copy still on its way would show.
    for site in sites * 3:
        assert wait_drained(site).keys() == {"delivered"}
    assert [len(site.api.deliveries(destination="api:in")) for site in sites] == [len(bodies)] * len(sites)


def test_a_ring_delivers_once_and_nothing_returns_to_its_origin(lab):
    sites = ring(lab, both_ways=False)
    for site in sites:
        send_all(site.api, "api:out", numbered(20, site.name))
    assert_each_gets_once(sites, [body for site in sites for body in numbered(20, site.name)])
    assert [site.metric("federation_egress_total") for site in sites] == [40] * 3


def test_a_ring_that_floods_both_ways_delivers_once(lab):
    sites = ring(lab, both_ways=True)
    for site in sites:
        send_all(site.api, "api:out", numbered(20, site.name))
    assert_each_gets_once(sites, [body for site in sites for body in numbered(20, site.name)])
    # Two links would reach everybody, so the others carried duplicates.
    assert sum(site.metric("federation_egress_total") for site in sites) >= 3 * 60
    assert [site.metric("federation_ingress_total") for site in sites] == [40] * 3


def provider(lab, name, **cost):
    site = lone(lab, name, DISCOVERABLE)
    site.apply(inward(), public_service("chat", ["fed"], ["api"], route="in", cost=cost))
    return site


def wait_offers(client, *providers):
    __tracebackhide__ = True

    def offering():
        return {advert["name"] for advert in client.api.get("/v1/discovery")["peers"] if "chat" in advert["offers"]}

    wait_for(offering, {site.name for site in providers}.__le__, what="the advertisements")


def test_a_service_route_takes_the_cheapest_peer_that_it_trusts_enough(lab):
    # In public mode it also hears those whom it does not trust. The names sort against the order of choice.
    client = lone(lab, "client", {"node": {"public": True}, "discovery": {"mode": "public"}})
    stranger = provider(lab, "a-stranger", bandwidth="high", latency="low")
    metered, narrow = (
        provider(lab, "b-metered", metered=True, bandwidth="high"),
        provider(lab, "c-low", bandwidth="low"),
    )
    cheap = provider(lab, "d-cheap")
    stranger.apply(peer(client))
    client.apply(peer(stranger, dial=True, trust="unknown"))
    for site, trust in [(metered, "trusted"), (narrow, "trusted"), (cheap, "verified")]:
        connect(client, site, {"trust": trust})
    client.apply(
        public_service("relay", ["api"], ["fed"], type="relay"),
        route("out", ["api:out"], ["fed:@chat"]),
        route("careful", ["api:careful"], ["fed:@chat"], serviceTrust="trusted"),
    )
    wait_offers(client, stranger, metered, narrow, cheap)

    assert_crosses(client, cheap)
    assert_crosses(client, narrow, "careful")
    assert client.status(stranger)["trust"] == "seen"

    # The choice is made for each message.
    narrow.api.delete("/v1/resources/publicservices/chat")
    wait_for(lambda: sum(bool(it["offers"]) for it in client.api.get("/v1/discovery")["peers"]) == 3, what="the news")
    assert_crosses(client, metered, "careful")
    assert stranger.api.queue() == {}


def test_a_service_keeps_to_the_chosen_peers_longest_life(lab):
    client, far = lone(lab, "client"), provider(lab, "far")
    connect(client, far, {"maxTtl": "10m"})
    client.apply(route("out", ["api:out"], ["fed:@chat"]))

    trace = far.api.trace(assert_crosses(client, far)["message_id"])

    assert seconds(trace["expires_at"]) - seconds(trace["received_at"]) <= 600


def test_a_service_passes_over_the_peer_that_a_message_came_from(lab):
    hub, cheap, dear = lone(lab, "hub"), provider(lab, "cheap"), provider(lab, "dear", metered=True)
    connect(hub, cheap)
    hub.apply(route("in", [], ["fed:@chat"]))
    cheap.apply(public_service("up", ["api"], ["fed"], type="relay"), outward(hub))
    wait_offers(hub, cheap)

    waiting = cheap.send("before there is another")
    wait_equal(lambda: [it["reason"] for it in hub.api.deliveries()], ["HELD"])
    connect(hub, dear)
    assert dear.next()["message_id"] == waiting
    assert_crosses(cheap, dear)
    assert wait_drained(hub) == {"delivered": 2}
    assert cheap.api.pull("in") == []


def test_a_service_route_fails_over_and_back(lab):
    client = lone(lab, "client", IMPATIENT)
    cheap, dear = provider(lab, "cheap"), provider(lab, "dear", metered=True)
    for site in (cheap, dear):
        connect(client, site)
    client.apply(route("out", ["api:out"], ["fed:@chat"]))
    wait_offers(client, cheap, dear)
    assert_crosses(client, cheap)
    wait_drained(client)

    # These are given to a peer that is already dead.
    cheap.node.kill()
    send_all(client.api, "api:out", numbered(50))
    assert sorted(dear.bodies(50)) == sorted(numbered(50))
    wait_drained(client)

    # With nobody to take it, it waits.
    dear.node.stop()
    client.wait_status(dear, connected=False)
    client.send("for whoever is back first")
    cheap.node.start()
    assert cheap.bodies(1) == ["for whoever is back first"]

    dear.node.start()
    wait_linked(client, dear)
    assert_crosses(client, cheap)
    wait_equal(client.api.queue, {"delivered": 53})
    assert (cheap.api.queue(), dear.api.queue()) == ({"delivered": 3}, {"delivered": 50})
