"""From one network to another, with real counterparts at both ends."""

import pytest

from harness import route
from harness.sites import Backbone, edge, federation_peer, wait_linked
from suites.radio.across import Lxmf, MeshCore, Meshtastic, bridge, converse, without_tags
from suites.radio.common import plugin
from suites.support import mqtt


@pytest.mark.parametrize(
    "pair", [(Meshtastic, Lxmf), (MeshCore, Lxmf), (MeshCore, Meshtastic)], ids=lambda it: f"{it[0].name}-{it[1].name}"
)
def test_two_networks_talk_without_echo(lab, pair):
    one, other = (side(lab) for side in pair)
    converse(bridge(lab, one, other), one, other)


def test_a_radios_message_goes_from_an_edge_through_the_backbone_to_mqtt_and_the_answer_comes_back(lab, broker):
    mesh = Meshtastic(lab)
    hub = Backbone(lab, "hub", {"plugins": {"mqtt": {"enabled": True, **mqtt(broker, "ops/say")}}})
    hub.apply(
        federation_peer("ridge", ingressRoutes=["reports"]),
        route("reports", [], ["mqtt:ops/heard"]),
        route("answers", ["mqtt:ops/say"], ["fed:ridge/to-radio"]),
    )
    site = {"plugins": {"meshtastic": plugin("meshtastic", mesh.settings)}}
    ridge = edge(
        lab, "ridge", site, invite=hub.invite("ridge"), resources=[route("to-radio", [], ["meshtastic:general"])]
    )
    ridge.apply(route("to-hub", ["meshtastic:general"], ["fed:hub/reports"]))
    wait_linked(ridge, hub)
    operator = lab.subscriber(broker, "ops/heard")
    broker.wait_subscribed("ops/say")

    mesh.radio.say("bridge is out")
    assert without_tags(operator.wait_count(1)) == ["bridge is out"]
    broker.publish("ops/say", "crew is coming", "-q", 1)
    assert without_tags([mesh.radio.wait_transmitted(1)[0].text]) == ["crew is coming"]
    assert ridge.status(hub)["transport"] == "quic"
