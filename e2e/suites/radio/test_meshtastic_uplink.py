"""The Meshtastic adapter on Mosquitto, with envelopes that the official protobuf classes make and read."""

import base64
import os
import signal
import struct

import pytest
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from meshtastic.protobuf import mesh_pb2, mqtt_pb2
from paho.mqtt import publish

from harness import wait_for
from harness.ports import LOOPBACK
from harness.radios.meshtastic import ANN, BROADCAST, TEXT
from suites.radio.common import conformance, refusal_of, start, texts, wait_detail, wait_state
from suites.support import numbered, wait_health

KEY = bytes(range(1, 33))
TOPIC = "msh/US/2/e/Valley"
#: `hi` on LongFast, under the default key.
VECTOR = "0a1f0dd4c3b2a115ffffffff18082a082c86a203c911efae35040302014803780312084c6f6e67466173741a09213131323233333434"


def settings(broker, **channel):
    channel = channel or {"topic_channel": "Valley", "psk": base64.b64encode(KEY).decode()}
    return {"broker": broker.url, "topic_root": "msh/US", "channels": {"general": {"index": 1, **channel}}}


def crypt(sender, packet_id, data, key=KEY):
    return Cipher(algorithms.AES(key), modes.CTR(struct.pack("<QII", packet_id, sender, 0))).encryptor().update(data)


def channel_hash():
    result = 0
    for byte in b"Valley" + KEY:
        result ^= byte
    return result


def sealed(text, packet_id, key=KEY, gateway="!00000001"):
    data = mesh_pb2.Data(portnum=TEXT, payload=text.encode())
    content = {"encrypted": crypt(ANN, packet_id, data.SerializeToString(), key)} if key else {"decoded": data}
    packet = {"from": ANN, "to": BROADCAST, "id": packet_id, "channel": channel_hash(), **content}
    return mqtt_pb2.ServiceEnvelope(packet=packet, channel_id="Valley", gateway_id=gateway).SerializeToString()


def uplink(broker, text, packet_id, *, key=KEY, gateway="!00000001"):
    broker.publish(f"{TOPIC}/{gateway}", sealed(text, packet_id, key, gateway))


def test_the_references_settings_read_the_vector(lab, broker):
    node = start(lab, "meshtastic", settings(broker, topic_channel="LongFast"))
    broker.publish("msh/US/2/e/LongFast/!11223344", bytes.fromhex(VECTOR))
    assert texts(node) == ["hi"]


def test_a_private_channel_crosses_both_ways_once_and_without_echo(lab, broker):
    node = start(lab, "meshtastic", settings(broker))
    radios = lab.subscriber(broker, f"{TOPIC}/+")
    wait_state(node, node.api.send("api:out", "to the mesh"), "transport_acknowledged")

    (message,) = wait_for(lambda: radios.messages, what="the downlink")
    envelope = mqtt_pb2.ServiceEnvelope.FromString(message.payload)
    packet, sender = envelope.packet, getattr(envelope.packet, "from")
    assert (message.topic, packet.channel, packet.hop_limit) == (f"{TOPIC}/!{sender:08x}", channel_hash(), 3)
    assert mesh_pb2.Data.FromString(crypt(sender, packet.id, packet.encrypted)).payload == b"to the mesh"

    uplink(broker, "forged, in the clear", 6, key=None)
    for gateway in ("!00000001", "!00000002"):
        uplink(broker, "from the mesh", 7, gateway=gateway)
    uplink(broker, "last", 8)
    assert texts(node, 2) == ["from the mesh", "last"]


def test_a_burst_is_not_dropped_while_the_node_has_room(lab, broker):
    node, burst = start(lab, "meshtastic", settings(broker)), numbered(500)
    (pid,) = node.pids_of("relayfabric-meshtastic")
    os.kill(pid, signal.SIGSTOP)
    packets = [(f"{TOPIC}/!00000001", sealed(text, number)) for number, text in enumerate(burst, 1)]
    publish.multiple(packets, LOOPBACK, broker.port)
    os.kill(pid, signal.SIGCONT)
    assert texts(node, len(burst)) == burst


def test_a_wrong_key_is_named_and_wedges_nothing(lab, broker):
    node = start(lab, "meshtastic", settings(broker))
    broker.publish(f"{TOPIC}/!00000001", b"\xff not protobuf")
    for packet_id in range(1, 4):
        uplink(broker, "unreadable", packet_id, key=bytes(16))
    wait_detail(node, "meshtastic", "degraded", "general", "psk")
    uplink(broker, "readable", 9)
    assert texts(node) == ["readable"]
    wait_health(node, "meshtastic")


def test_it_comes_back_with_its_broker(lab, broker):
    node = start(lab, "meshtastic", settings(broker))
    broker.stop()
    wait_health(node, "meshtastic", "down")
    sent = node.api.send("api:out", "waited")
    broker.start()
    wait_state(node, sent, "transport_acknowledged")


def test_it_passes_the_plugin_test(broker):
    conformance("meshtastic", settings(broker))


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"topic_root": "msh/#"}, "`topic_root` must be"),
        ({"gateway_id": "12345"}, "eight hex digits"),
        ({"channels": {"a": {"psk": "hunter2!"}}}, "`channels.a.psk` must be the key in base64"),
        ({"modem_preset": "Fastest"}, "a preset's name"),
    ],
)
def test_a_bad_setting_is_named_and_not_quoted(change, words):
    good = {"broker": "mqtt://127.0.0.1", "topic_root": "msh", "channels": {"a": {}}}
    said = refusal_of("meshtastic", good | change)
    assert words in said and "hunter2" not in said
