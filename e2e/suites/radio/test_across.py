"""From one network to another, with real counterparts at both ends."""

import itertools
import re

import pytest

from harness import route, wait_equal, wait_for
from harness.radios.lxmf import Network
from harness.radios.meshtastic import OWN, Device
from harness.radios.openhop import SLOT, Mesh
from harness.sites import Backbone, edge, federation_peer, wait_linked
from suites.radio.common import lxmf_address, lxmf_settings, plugin
from suites.support import config, mqtt, tagged, wait_health


class Meshtastic:
    name = "meshtastic"

    def __init__(self, lab):
        self.radio = Device(lab)
        self.settings = {"connection": self.radio.port.url, "channels": {"general": {"index": 1}}}
        self._echoed = 0

    def say(self, node, text):
        # The worst that a mesh does: it hands back what the gateway transmitted.
        for sent in self.radio.transmissions[self._echoed :]:
            self.radio.say(sent.text, sender=OWN, id=sent.packet.id)
            self._echoed += 1
        self.radio.say(text)

    def heard(self):
        return [sent.text for sent in self.radio.transmissions]


class MeshCore:
    name = "meshcore"

    def __init__(self, lab):
        self.mesh = Mesh(lab)
        self.settings = {"connection": self.mesh.url, "channels": {"general": {"index": SLOT}}}

    def say(self, node, text):
        self.mesh.person.say(text)

    def heard(self):
        return [text.removeprefix("GW: ") for text in self.mesh.person.heard()]


class Lxmf:
    name = "lxmf"

    def __init__(self, lab):
        network = Network(lab)
        self.person = network.person("ann")
        self.settings = lxmf_settings(lab, network, self.person)

    def say(self, node, text):
        self.person.send(lxmf_address(node), text)

    def heard(self):
        return self.person.texts()


def without_tags(texts):
    """Each must have one."""
    return [re.fullmatch(r"\[[A-Z]{4}-[0-9A-F]{4}\]\s(.*)", text)[1] for text in texts]


def converse(node, one, other):
    """Two rounds. An echo of the first would arrive before the second."""
    for number, (speaker, listener) in itertools.product(range(2), [(one, other), (other, one)]):
        speaker.say(node, f"{speaker.name} {number}")
        wait_for(lambda: len(listener.heard()) > number, what=f"{listener.name} to hear")  # noqa: B023
    for speaker, listener in [(one, other), (other, one)]:
        assert without_tags(listener.heard()) == [f"{speaker.name} 0", f"{speaker.name} 1"]
    wait_equal(node.api.queue, {"delivered": 4})


def bridge(lab, *sides):
    both = " ".join(f"{side.name}:{getattr(side, 'endpoint', 'general')}" for side in sides)
    node = lab.node(config(tagged("chat", both, both), plugins={it.name: plugin(it.name, it.settings) for it in sides}))
    for side in sides:
        wait_health(node, side.name)
    return node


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
