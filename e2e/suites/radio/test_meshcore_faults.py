"""What has gone wrong for other MeshCore bridges, against a scripted radio."""

import socket
import struct
import time

import pytest

from harness import policy, stays, wait_equal, wait_for
from harness.radios.meshcore import COMMAND_OUTPUT, GET_CHANNEL, NEXT_MESSAGE, RESET_PATH, ROOM_POST, Companion
from harness.sites import seconds
from suites.radio.common import heard, start, texts, wait_detail, wait_state
from suites.support import apply, fate, grant_emergency, numbered, plain, send_all, wait_health

ANN = bytes(range(32))
TO_ANN = plain("direct", "api:direct", f"meshcore:dm/{ANN[:6].hex()}")
either_link = pytest.mark.parametrize("kind", ["tcp", "serial"])


def gateway(lab, radio, health="healthy", **settings):
    radio.contacts.append(ANN)
    settings = {"connection": radio.port.url, "channels": {"general": {"index": 1}}, **settings}
    return start(lab, "meshcore", settings, TO_ANN, health=health)


def assert_works(node, radio):
    __tracebackhide__ = True
    word, before = f"alive {time.time()}", len(radio.transmissions)
    radio.hear_channel(f"Ann: {word}")
    assert texts(node) == [word]
    node.api.send("api:out", word)
    assert radio.wait_transmitted(before + 1)[before].text.decode() == f"{radio.name}: {word}"


@either_link
def test_it_comes_back_after_the_radio_has_lost_power_and_says_what_to_do_meanwhile(lab, kind):
    radio = Companion(lab, kind)
    node = gateway(lab, radio)
    for _ in range(2):
        radio.port.unplug()
        remedy = [str(radio.port.path), "/dev/serial/by-id"] if kind == "serial" else [str(radio.port.number), "Wi-Fi"]
        wait_detail(node, "meshcore", "down", *remedy)
        radio.port.plug_in()
        assert_works(node, radio)
    assert node.api.plugin("meshcore")["restarts"] == 0


@either_link
def test_a_link_that_is_open_and_dead_is_noticed(lab, kind):
    radio = Companion(lab, kind)
    node = gateway(lab, radio, keep_alive_secs=1)
    radio.is_frozen = True
    wait_detail(node, "meshcore", "down", "does not answer")
    radio.is_frozen = False
    assert_works(node, radio)


def test_it_does_not_run_on_without_its_channels(lab):
    radio = Companion(lab)
    radio.ignores[GET_CHANNEL] = 1
    assert_works(gateway(lab, radio), radio)
    assert radio.port.connections == 2


def test_nothing_is_sent_from_an_empty_slot(lab):
    radio = Companion(lab)
    key = radio.channels.pop(1)
    node = gateway(lab, radio, "degraded", keep_alive_secs=1)
    wait_detail(node, "meshcore", "degraded", "slot 1", "general")
    sent = node.api.send("api:out", "secret")
    wait_for(lambda: fate(node, sent["id"])[0] == "failed", what="an attempt")
    assert radio.transmissions == []

    radio.channels[1] = key
    wait_health(node, "meshcore")
    assert radio.wait_transmitted(1)[0].text == b"GW: secret"


def test_the_limit_is_in_bytes_and_leaves_room_for_the_radios_name(lab):
    radio = Companion(lab, name="é" * 15 + "x")
    node = gateway(lab, radio)
    assert node.api.plugin("meshcore")["capabilities"]["max_payload"] == 127
    node.api.send("api:out", "🙂" * 60)
    assert radio.wait_transmitted(1)[0].text.decode() == f"{radio.name}: {'🙂' * 31}…"


def test_a_long_name_a_cut_character_and_a_room_post_are_read_right(lab):
    radio = Companion(lab)
    node = gateway(lab, radio)
    radio.hear_channel("n" * 31 + ": long name")
    radio.hear_channel("Zoë: cut 🙂".encode()[:-2])
    radio.hear_channel(b"no name, and \xff bad")
    radio.hear_direct(ANN, b"> OK", kind=COMMAND_OUTPUT)
    radio.hear_direct(ANN, b"\x00\x3a\x20\xffwhole post", kind=ROOM_POST)
    assert texts(node, 4) == ["long name", "cut ", "no name, and \ufffd bad", "whole post"]


def test_a_retried_message_is_relayed_once_even_across_a_restart(lab):
    radio = Companion(lab)
    node = gateway(lab, radio)
    for _ in range(2):
        radio.hear_direct(ANN, b"again")
        radio.hear_channel("Ann: again")
    assert texts(node, 2) == ["again"] * 2
    node.restart()
    radio.hear_direct(ANN, b"again")
    radio.hear_channel("Ann: again")
    radio.hear_channel("Ann: again", time=1_700_000_001)
    assert heard(node)[0]["native"]["sender_time"] == 1_700_000_001


def test_an_unacknowledged_message_is_tried_three_times_and_called_no_more_than_sent(lab):
    radio = Companion(lab)
    node = gateway(lab, radio)
    wait_state(node, node.api.send("api:direct", "anyone?"), "sent")
    assert [(it.attempt, it.time) for it in radio.transmissions] == [(n, radio.transmissions[0].time) for n in range(3)]
    assert radio.commands[RESET_PATH] == 1
    # 26 bytes at SF7 and 62.5 kHz, three times.
    wait_equal(lambda: node.api.plugin("meshcore")["airtime"]["used_ms"], 518)


def test_a_late_acknowledgement_of_an_earlier_attempt_counts_and_an_emergency_does_not_wait_for_it(lab):
    radio = Companion(lab)
    node = gateway(lab, radio)
    grant_emergency(node)
    sent = node.api.send("api:direct", "slow")
    first = radio.wait_transmitted(1)[0]
    node.api.send("api:out", "sos", priority="emergency")
    wait_for(lambda: any(it.text == b"GW: sos" for it in radio.transmissions), what="the emergency")
    radio.acknowledge(first)
    wait_state(node, sent, "destination_acknowledged")


def test_the_hop_count_is_masked_and_a_wrong_clock_misdates_nothing(lab):
    radio = Companion(lab)
    node = gateway(lab, radio)
    radio.hear_channel("Ann: from 2001", path=0x84, time=1_000_000_000)
    (delivery,) = heard(node)
    assert delivery["native"] == {"hops": 4, "snr": 6.25, "sender_time": 1_000_000_000}
    assert abs(seconds(delivery["created_at"]) - time.time()) < 3600


def test_a_second_client_costs_no_duplicate(lab):
    radio = Companion(lab)
    node = gateway(lab, radio)
    for count in range(3):
        with socket.create_connection(("127.0.0.1", radio.port.number)):
            wait_for(lambda count=count: radio.port.connections > 2 * count + 1, what="the eviction")
            assert_works(node, radio)
    assert_works(node, radio)
    assert len(radio.transmissions) == 4


def test_fetching_that_times_out_starts_afresh_and_a_lost_push_is_made_up_for(lab):
    radio = Companion(lab)
    node = gateway(lab, radio, keep_alive_secs=1)
    radio.ignores[NEXT_MESSAGE] = 1
    radio.hear_channel("Ann: first")
    assert texts(node) == ["first"]
    wait_equal(lambda: radio.port.connections, 2)
    radio.hear(b"\x1b binary data", tells=False)
    radio.hear(struct.pack("<BBBBI", 0x08, 1, 0, 0, 5) + b"Ann: in the old layout", tells=False)
    assert texts(node) == ["in the old layout"]


def test_each_message_is_committed_before_the_next_is_fetched(lab):
    radio = Companion(lab)
    node = gateway(lab, radio)
    with node.frozen():
        for body in numbered(3):
            radio.hear_channel(f"Ann: {body}")
        wait_equal(lambda: len(radio.inbox), 2)
        stays(lambda: len(radio.inbox), 2, seconds=1)
    assert texts(node, 3) == numbered(3)


def test_boot_logs_half_frames_and_a_strangers_raw_packet_wedge_nothing(lab):
    radio = Companion(lab, "serial")
    radio.noise = b"DEBUG: a > b\r\n\xff\x00>>"
    node = gateway(lab, radio)
    forged = radio.port.framed(struct.pack("<Bb2x6sBBI", 0x10, 0, ANN, 0, 0, 1) + b"forged")
    radio.port.write(radio.port.framed(b"\x88\x00\x00" + forged) + b">\xb0\x00\x88half")
    assert_works(node, radio)


def test_parts_and_bursts_are_paced_and_no_two_share_a_time(lab):
    radio = Companion(lab)
    node = gateway(lab, radio, max_text_bytes=64)
    apply([node], policy("split", maxParts=3))
    began = time.monotonic()
    send_all(node.api, "api:out", ["word " * 20, "same", "same"])
    sent = radio.wait_transmitted(4)
    assert time.monotonic() - began >= 3
    assert [it.time for it in sent] == sorted({it.time for it in sent})
    assert [b"1/2" in sent[0].text, b"2/2" in sent[1].text] == [True, True]


def test_a_full_queue_in_the_radio_means_later_and_costs_nothing(lab):
    radio = Companion(lab, kilohertz=868_300)
    radio.is_busy = True
    node = gateway(lab, radio)
    sent = node.api.send("api:out", "later")
    wait_equal(lambda: fate(node, sent["id"]), ("failed", "RATE_LIMITED"))
    wait_equal(
        lambda: node.api.plugin("meshcore")["airtime"],
        {"used_ms": 0, "budget_ms": 36_000, "reserve_ms": 9000, "legal_ms": 36_000},
    )
    radio.is_busy = False
    wait_state(node, sent, "sent")
    assert node.api.deliveries()[0]["attempts"] == 1
    assert node.metric("plugin_gauge", plugin="meshcore", name="rssi") == -71
