"""The MeshCore adapter, with `openhop-core` as its radio and as the rest of the mesh."""

import pytest

from harness import policy, route, wait_for
from harness.radios.openhop import SLOT, SNR, Mesh
from suites.radio.common import conformance, heard, refusal_of, start, texts, wait_state
from suites.support import apply, dead, plain, wait_fate


@pytest.fixture
def mesh(lab):
    return Mesh(lab)


def settings(mesh):
    return {"connection": mesh.url, "channels": {"general": {"index": SLOT}}}


def test_a_channel_crosses_both_ways_and_the_gateways_own_words_do_not_return(lab, mesh):
    node = start(lab, "meshcore", settings(mesh))

    sent = node.api.send("api:out", "road is clear")
    assert mesh.person.wait_heard(1) == ["GW: road is clear"]
    wait_state(node, sent, "sent")
    mesh.person.say("thanks: 🙏")

    (delivery,) = heard(node)
    assert (delivery["body"], delivery["native"]["snr"]) == ("thanks: 🙏", SNR)
    assert node.api.plugin("meshcore")["airtime"]["used_ms"] > 0


def test_a_direct_message_is_acknowledged_and_never_enters_the_channels_route(lab, mesh):
    person = f"meshcore:dm/{mesh.person.key[:6].hex()}"
    node = start(lab, "meshcore", settings(mesh), plain("direct", "api:direct", person))
    apply([node], route("channel", ["meshcore:general"], ["api:channel"]))

    wait_state(node, node.api.send("api:direct", "for you"), "destination_acknowledged")
    assert mesh.person.wait_heard(1) == ["for you"]
    mesh.person.write_to(mesh.gateway, "Bob: between us")

    assert texts(node) == ["Bob: between us"]
    assert node.api.pull("channel") == []


def test_only_a_direct_messages_sender_is_vouched_for(lab, mesh):
    node = start(lab, "meshcore", settings(mesh))
    apply([node], policy("proven", requireEncryption=True))

    mesh.person.say("anybody")
    (denied,) = wait_for(node.api.deliveries, what="the channel's message")
    mesh.person.write_to(mesh.gateway, "only me")

    assert texts(node) == ["only me"]
    wait_fate(node, denied["message_id"], dead("POLICY_DENIED"))


def test_it_passes_the_plugin_test(mesh):
    conformance("meshcore", settings(mesh), "--person", mesh.person.key.hex())
    assert len(mesh.person.heard()) > 10


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"connection": "ble://AA:BB"}, "Bluetooth is not supported"),
        ({"connection": "radio.lan"}, "tcp://HOST:PORT"),
        ({"channels": {"a": {"index": 1}, "b": {"index": 1}}}, "two have the index 1"),
        ({"channels": {"dm/a": {"index": 1}}}, '`channels` cannot have "dm/a"'),
        ({"channels": {" ": {"index": 1}}}, '`channels` cannot have " "'),
        ({"channels": {"a\nb": {"index": 1}}}, '`channels` cannot have "a\\nb"'),
        ({"channels": {"a": {"index": 256}}}, "channels.a.index"),
        ({"max_text_bytes": 237}, "`max_text_bytes` must be 64 to 160"),
        ({"chanels": {}}, "unknown field `chanels`"),
    ],
)
def test_a_bad_setting_is_named(change, words):
    assert words in refusal_of("meshcore", {"connection": "serial:///dev/null"} | change)
