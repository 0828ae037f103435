"""One side of a bridge for each radio network, and a conversation between any two sides."""

import itertools
import re

from harness import wait_equal, wait_for
from harness.radios.lxmf import Network
from harness.radios.meshtastic import OWN, Device
from harness.radios.openhop import SLOT, Mesh
from suites.radio.common import lxmf_address, lxmf_settings, plugin
from suites.support import config, tagged, wait_health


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
    both = " ".join(f"{side.name}:general" for side in sides)
    node = lab.node(config(tagged("chat", both, both), plugins={it.name: plugin(it.name, it.settings) for it in sides}))
    for side in sides:
        wait_health(node, side.name)
    return node
