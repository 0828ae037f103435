"""Between the Internet and the radios, and between two Internet networks."""

import os
import re
import signal as signals

import pytest

from harness import wait_equal, wait_for
from harness.signal import Signal, named
from harness.signal.daemon import OWN_UUID
from suites.internet.common import TOPIC, nostr_settings, tags
from suites.radio.across import Lxmf, MeshCore, Meshtastic, bridge, converse


class SignalGroup:
    name = "signal"

    def __init__(self, lab):
        self.daemon = Signal(lab)
        self.settings = self.daemon.settings

    def say(self, node, text):
        self.daemon.say(text)

    def heard(self):
        return [call["message"] for call in self.daemon.sent]


class Nostr:
    name = "nostr"

    def __init__(self, relay):
        self.settings = nostr_settings(relay)


@pytest.mark.parametrize("radio", [Lxmf, MeshCore, Meshtastic])
def test_signal_and_a_radio_talk_without_echo(lab, radio):
    one, other = SignalGroup(lab), radio(lab)
    converse(bridge(lab, one, other), one, other)


def test_a_photo_reaches_the_radio_as_text_with_a_note(lab):
    group, mesh = SignalGroup(lab), Meshtastic(lab)
    bridge(lab, group, mesh)
    group.daemon.say("Look at this", attachments=[group.daemon.file(os.urandom(4_000_000))])
    assert re.fullmatch(r"\[SIGN-\w{4}\]\nLook at this\n\[attachment omitted\]", mesh.radio.wait_transmitted(1)[0].text)


def test_a_reply_keeps_its_thread_across_three_networks_and_a_restart(lab, relay, users, ann):
    group, mesh = SignalGroup(lab), Meshtastic(lab)
    node, notes = bridge(lab, group, mesh, Nostr(relay)), users.watch(relay.url, {"#t": ["valley"]})
    question = mesh.radio.say("road?")
    wait_equal(node.api.queue, {"delivered": 2})
    (on_signal,), (on_nostr,) = group.daemon.sent, notes(1)
    node.restart()

    quoted = {"id": on_signal["timestamp"], **named(OWN_UUID, "author"), "text": "road?", "attachments": []}
    answer = group.daemon.say("closed", quote=quoted)
    wait_equal(node.api.queue, {"delivered": 4})
    assert mesh.radio.transmissions[0].packet.decoded.reply_id == question.id
    assert tags(notes(2)[1], "e")[0][:3] == [on_nostr["id"], "", "root"]
    node.restart()

    ann.post(relay.url, "since when?", TOPIC, ["e", on_nostr["id"], "", "root"], ["e", notes(2)[1]["id"], "", "reply"])
    assert group.daemon.wait_sent(2)[1]["quoteTimestamp"] == answer
    first, second = (sent.packet for sent in mesh.radio.wait_transmitted(2))
    assert second.decoded.reply_id == first.id


def test_killing_one_adapter_disturbs_no_other(lab, scripted):
    group, mesh = SignalGroup(lab), Meshtastic(lab)
    node = bridge(lab, group, mesh, Nostr(scripted))
    others = node.pids_of("relayfabric-signal") + node.pids_of("relayfabric-meshtastic")
    (victim,) = node.pids_of("relayfabric-nostr")
    os.kill(victim, signals.SIGSTOP)
    for speaker, listener in [(group, mesh), (mesh, group)]:
        speaker.say(node, "still here")
        wait_for(listener.heard, what=f"{listener.name} to hear")
    os.kill(victim, signals.SIGKILL)

    assert len(scripted.wait_offered(2)) == 2
    assert node.pids_of("relayfabric-signal") + node.pids_of("relayfabric-meshtastic") == others
    assert ([len(side.heard()) for side in (group, mesh)], mesh.radio.handshakes) == ([1, 1], 1)
