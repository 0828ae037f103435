"""A public node exposes only what a PublicService lists."""

import re

from harness import adapter, policy, public_service, quota, wait_for
from suites.policy.parts import DENIED, WAITING, Site, hourly, tagged, verdict

ADAPTERS = [adapter("mesh", protocol="meshtastic"), adapter("lxmf"), adapter("signal")]
CHAT = public_service("chat", ["mesh", "lxmf"], ["mesh", "lxmf"])
LIMITS = quota("limits", per=["sender"], ingress=[hourly(100)])
LISTED = tagged("listed", "mesh:in", "lxmf:out")
LEAK = tagged("leak", "mesh:leak", "signal:out")
PLACE = {"latitude": 34.147785, "longitude": -118.144516}


def routes(site):
    return {each["name"]: each for each in site.api.get("/v1/routes")["routes"]}


def test_a_route_that_would_expose_more_is_refused_by_name(lone):
    lone.apply(*ADAPTERS, CHAT, LIMITS, LISTED)

    for route, cause in [
        (LEAK, "signal under egress"),
        (tagged("in", "signal:in", "mesh:out"), "signal under ingress"),
        (tagged("api", "mesh:in", "api:out"), "api under egress"),
        (tagged("names", "mesh:in", "lxmf:out", identityMode="linked"), "linked"),
    ]:
        answer = lone.offer_resources(route)
        assert answer.status == 422 and cause in answer.text, answer.text

    assert list(routes(lone)) == ["listed"] and routes(lone)["listed"]["security_mode"] == "gateway"
    assert lone.api.get("/v1/status")["public"] is True
    assert verdict(lone.plugin("mesh").submit("leak", "hello")) == "NO_ROUTE"


def test_going_public_takes_an_unlisted_route_out_of_force_on_every_router_and_says_why(site):
    site.apply(*ADAPTERS, LISTED, LEAK)
    mesh = site.plugin("mesh")
    queued = mesh.submit("leak", "from before")["message_id"]

    site.apply(CHAT, LIMITS)

    signal = site.plugin("signal", at=1)
    assert verdict(mesh.submit("leak", "hello")) == "NO_ROUTE"
    assert verdict(mesh.submit("in", "hello")) == "accepted"
    assert "signal under egress" in str(site.api.get("/v1/resources/Route/leak")["warnings"])
    wait_for(lambda: site.fates(queued)["signal:out"][0] == "dead_letter", what="the queued message to be given up")
    assert signal.sends == []
    site.apply(public_service("bridge", ["mesh"], ["signal"]))
    assert verdict(mesh.submit("leak", "hello")) == "accepted"


def test_a_policy_cannot_divert_to_what_is_not_listed(lone):
    lone.apply(*ADAPTERS, LISTED, policy("copy", mirror=["signal:out"]))

    lone.apply(CHAT, LIMITS)

    message = lone.plugin("mesh").submit("in", "hello")["message_id"]
    assert lone.fates(message) == {"lxmf:out": WAITING, "signal:out": DENIED}


def test_a_public_node_has_longer_aliases_and_passes_no_position_even_to_a_radio(lone):
    lone.apply(*ADAPTERS, LISTED)
    mesh, lxmf = lone.plugin("mesh"), lone.plugin("lxmf", location=True)
    mesh.submit("in", "hello", location=PLACE)
    private = lxmf.next()

    lone.apply(CHAT, LIMITS)
    mesh.submit("in", "hello", location=PLACE)

    public = lxmf.next()
    assert re.match(r"\[MESH-[0-9A-F]{4}\]\n", private["body"]) and private["location"] == PLACE
    assert re.match(r"\[MESH-[0-9A-F]{8}\]\n", public["body"]) and "location" not in public
    assert "34.1" not in public["body"]


def test_a_service_bounds_how_long_a_message_waits(lone):
    lone.apply(*ADAPTERS, public_service("chat", ["mesh"], ["lxmf"], maxTtl="1s"), LIMITS, LISTED)

    message = lone.plugin("mesh").submit("in", "hello")["message_id"]

    lone.wait_fate(message, ("expired", "TTL_EXPIRED"))


def test_a_node_that_is_declared_public_carries_nothing_until_a_service_is_listed(lab):
    site = Site.start(lab, "sqlite", {"node": {"public": True}})
    site.apply(*ADAPTERS)

    assert site.offer_resources(LISTED).status == 422
    site.apply(CHAT, LISTED)

    assert verdict(site.plugin("mesh").submit("in", "hello")) == "accepted"


def test_a_public_node_without_a_quota_is_warned(lone):
    warnings = lone.apply(*ADAPTERS, CHAT, LISTED)["warnings"]

    assert any("Quota" in warning or "limit" in warning for warning in warnings), warnings
