"""The Meshtastic adapter on a radio, with what has gone wrong for other bridges."""

import itertools
import json
import socket
import time

import pytest
from meshtastic.protobuf import mesh_pb2, telemetry_pb2

from harness import policy, route, wait_equal, wait_for
from harness.radios import meshtastic as mesh
from harness.radios.meshtastic import ANN, BOB, OWN, Device
from suites.radio.common import conformance, heard, refusal_of, start, texts, wait_detail, wait_state
from suites.support import apply, dead, fate, numbered, plain, send_all, wait_fate, wait_health

either_link = pytest.mark.parametrize("kind", ["tcp", "serial"])
TO_ANN = plain("direct", "api:direct", f"meshtastic:dm/!{ANN:08x}")


def settings(radio, channel=None, **more):
    return {"connection": radio.port.url, "channels": {"general": {"index": 1, **(channel or {})}}, **more}


def gateway(lab, radio, health="healthy", **more):
    return start(lab, "meshtastic", settings(radio, **more), TO_ANN, health=health)


def used_ms(node):
    return node.api.plugin("meshtastic")["airtime"]["used_ms"]


def assert_works(node, radio):
    __tracebackhide__ = True
    word, before = f"alive {time.time()}", len(radio.transmissions)
    radio.say(word)
    assert texts(node) == [word]
    wait_state(node, node.api.send("api:out", word), "transport_acknowledged")
    assert [sent.text for sent in radio.transmissions[before:]] == [word]


@either_link
def test_a_text_crosses_both_ways_with_its_signal_and_its_airtime(lab, kind):
    radio = Device(lab, kind, region=mesh.EU_868)
    node = gateway(lab, radio)
    radio.say("hello")
    native = {"rssi": -90, "snr": 5.5, "hops": 1, "long_name": "Ann", "ok_to_mqtt": False, "via_mqtt": False}
    assert heard(node)[0]["native"] == native
    wait_equal(lambda: node.metric("plugin_gauge", plugin="meshtastic", name="rssi"), -90)

    wait_state(node, node.api.send("api:out", "x" * 50), "transport_acknowledged")
    packet = radio.transmissions[0].packet
    assert (getattr(packet, "from"), packet.to, packet.channel, packet.hop_limit) == (OWN, mesh.BROADCAST, 1, 3)
    wait_equal(lambda: used_ms(node), 805)
    assert node.api.plugin("meshtastic")["airtime"]["legal_ms"] == 360_000


def test_each_state_is_what_the_mesh_said(lab):
    radio = Device(lab)
    node = gateway(lab, radio)
    wait_state(node, node.api.send("api:direct", "answered"), "destination_acknowledged")
    radio.has_relay, before = False, used_ms(node)
    wait_state(node, node.api.send("api:out", "x" * 50), "sent")
    wait_equal(lambda: used_ms(node) - before, 2415)
    radio.errors.append(mesh.TOO_LARGE)
    wait_fate(node, node.api.send("api:out", "refused")["id"], dead("PAYLOAD_TOO_LARGE"))
    assert len(radio.transmissions) == 2


def test_replies_and_reactions_are_native_both_ways(lab):
    radio = Device(lab)
    node = gateway(lab, radio)
    question = radio.say("anyone?")
    asked = heard(node)[0]["message_id"]
    answer = node.api.send("api:out", "yes", reply_to=asked)
    node.api.send("api:out", "👍", reply_to=asked, kind="reaction")
    reply, reaction = (sent.packet for sent in radio.wait_transmitted(2))
    assert [(it.decoded.reply_id, it.decoded.emoji) for it in (reply, reaction)] == [(question.id, 0), (question.id, 1)]

    wait_state(node, answer, "transport_acknowledged")
    radio.say("🙏", sender=BOB, data={"reply_id": reply.id, "emoji": 1})
    radio.say("me too", sender=BOB, data={"reply_id": question.id})
    assert [(it["kind"], it["reply_to"]) for it in heard(node, 2)] == [("reaction", answer["id"]), ("text", asked)]


def test_positions_and_telemetry_cross_only_from_a_channel_that_asks_for_them(lab):
    radio = Device(lab)
    channels = {"general": {"index": 1, "positions": True, "telemetry": True}, "quiet": {"index": 0}}
    node = start(lab, "meshtastic", {"connection": radio.port.url, "channels": channels})
    apply([node], policy("places", location="exact"))
    position = mesh_pb2.Position(latitude_i=341477850, longitude_i=-1181445160).SerializeToString()
    readings = telemetry_pb2.Telemetry(device_metrics={"voltage": 4.2, "air_util_tx": 1.5}).SerializeToString()
    for slot in (0, 1):
        radio.say(position, channel=slot, data={"portnum": mesh.POSITION})
        radio.say(readings, channel=slot, data={"portnum": mesh.TELEMETRY})
    radio.say(readings, sender=OWN, data={"portnum": mesh.TELEMETRY})

    place, telemetry = heard(node, 2)
    assert (place["location"]["latitude"], json.loads(telemetry["body"])["voltage"]) == (34.147785, 4.2)
    wait_equal(lambda: node.metric("plugin_gauge", plugin="meshtastic", name="air_util_tx"), 1.5)
    assert len(node.api.deliveries()) == 2


def test_a_direct_message_never_enters_the_primary_channels_route_and_is_seen_if_unrouted(lab):
    radio = Device(lab)
    node = lab.node(
        {
            "plugins": {"meshtastic": {"plugin": "meshtastic", "config": settings(radio, {"index": 0})}},
            "routes": [plain("in", "meshtastic:general", "api:in")],
        }
    )
    radio.write_to_gateway("private")
    radio.say("for another", to=BOB, channel=0)
    radio.say("public", channel=0)
    assert texts(node) == ["public"]
    assert node.metric("messages_refused_total", reason="NO_ROUTE") == 1


def test_a_command_is_answered_and_not_relayed(lab):
    radio = Device(lab)
    node = gateway(lab, radio)
    apply([node], route("chat", ["meshtastic:#"], ["meshtastic:general"], commands=["status"]))
    radio.write_to_gateway("/status")
    (answer,) = radio.wait_transmitted(1)
    assert (answer.packet.to, "/status" in answer.text) == (ANN, False)
    assert node.api.pull("in") == []


@either_link
def test_it_comes_back_after_each_loss_and_relays_each_message_once(lab, kind):
    radio = Device(lab, kind)
    node = gateway(lab, radio)
    for count in range(2):
        radio.unplug()
        wait_detail(node, "meshtastic", "down", str(radio.port.path if kind == "serial" else radio.port.number))
        radio.say(f"kept {count}")
        radio.port.plug_in()
        assert texts(node) == [f"kept {count}"]
    radio.reboot()
    wait_equal(lambda: radio.handshakes, 4)
    assert_works(node, radio)


def test_a_first_handshake_that_times_out_and_a_dead_link_are_both_survived(lab):
    radio = Device(lab)
    radio.ignored_handshakes = 1
    node = gateway(lab, radio, keep_alive_secs=1)
    wait_for(lambda: radio.heartbeats, what="a heartbeat")
    radio.is_frozen = True
    sent = node.api.send("api:out", "into a dead socket")
    wait_detail(node, "meshtastic", "down", "does not answer")
    radio.is_frozen = False
    wait_state(node, sent, "transport_acknowledged")
    assert [it.text for it in radio.transmissions] == ["into a dead socket"]


def test_a_second_client_costs_a_reconnect_and_no_message(lab):
    radio = Device(lab)
    node = gateway(lab, radio)
    for count in range(2):
        with socket.create_connection(("127.0.0.1", radio.port.number)):
            wait_for(lambda count=count: radio.port.connections > 2 * count + 1, what="the eviction")
            radio.say(f"meanwhile {count}")
            assert texts(node) == [f"meanwhile {count}"]
    assert_works(node, radio)


def test_a_direct_message_that_waits_for_its_addressee_holds_up_no_channel(lab):
    radio = Device(lab)
    radio.addressee_answers = False
    node = gateway(lab, radio)
    waiting = node.api.send("api:direct", "anyone?")
    wait_state(node, node.api.send("api:out", "meanwhile"), "transport_acknowledged")
    assert fate(node, waiting["id"])[0] == "attempting"


def test_a_preset_of_a_later_firmware_is_reckoned_as_a_slow_one(lab):
    radio = Device(lab, preset=99)
    node = gateway(lab, radio, "degraded")
    wait_detail(node, "meshtastic", "degraded", "LongSlow")
    assert_works(node, radio)


def test_parts_are_capped_and_paced_so_that_the_radio_discards_none(lab):
    radio = Device(lab)
    node = gateway(lab, radio)
    apply([node], policy("split", maxParts=3))
    wait_state(node, node.api.send("api:out", "word " * 1000), "transport_acknowledged")
    assert (len(radio.transmissions), radio.discarded) == (3, 0)
    assert all(later.at - earlier.at >= 2 for earlier, later in itertools.pairwise(radio.transmissions))


def test_the_longest_text_fits_even_a_reply_in_a_direct_message(lab):
    radio = Device(lab)
    node = gateway(lab, radio, max_text_bytes=215)
    radio.write_to_gateway("tell me all")
    sent = node.api.send("api:direct", "x" * 300, reply_to=heard(node)[0]["message_id"])
    wait_state(node, sent, "destination_acknowledged")
    data = radio.transmissions[0].packet.decoded
    assert (len(data.payload), bool(data.reply_id)) == (215, True)


def test_a_backlog_that_comes_again_is_known_whatever_its_clock_says(lab):
    radio = Device(lab)
    node = gateway(lab, radio)
    packets = [radio.say("no clock", rx_time=0), radio.say("from 2001", rx_time=1_000_000_000)]
    assert texts(node, 2) == ["no clock", "from 2001"]
    node.restart()
    wait_health(node, "meshtastic")
    for packet in packets:
        radio.hear(packet)
    assert_works(node, radio)


def test_its_own_words_noise_and_what_it_has_no_key_for_are_passed_over_and_the_rest_is_kept(lab):
    radio = Device(lab, "serial")
    radio.noise = b"INFO | ??:??:?? 3 [Router] \x94 \x94\xc3\xff\xff\r\n"
    node = gateway(lab, radio)
    radio.port.write(b"\x94\xc3\x01\xf0\x12half")
    radio.say("mine, half an hour late", sender=OWN)
    radio.hear(mesh_pb2.MeshPacket(**{"from": BOB, "to": mesh.BROADCAST, "id": 9, "encrypted": b"\x2c\x86"}))
    radio.say("🙂", sender=BOB)
    radio.say(b"bad \xff text")
    assert texts(node, 2) == ["🙂", "bad \ufffd text"]


def test_a_burst_waits_in_the_node_while_the_radios_queue_is_full(lab):
    radio = Device(lab)
    radio.free = 0
    node = gateway(lab, radio)
    send_all(node.api, "api:out", numbered(25))
    wait_for(lambda: radio.heartbeats >= 2, what="the adapter to ask for room")
    radio.free = 16
    radio.wait_transmitted(3)
    assert (radio.discarded, node.api.queue().keys() & {"dead_letter", "expired"}) == (0, set())


def test_the_radios_duty_cycle_means_try_again_later(lab):
    radio = Device(lab, region=mesh.UA_868)
    # An adapter that comes up has what waits tried again, twice.
    radio.errors.extend([mesh.DUTY_CYCLE_LIMIT] * 4)
    node = gateway(lab, radio)
    sent = node.api.send("api:out", "later")
    wait_equal(lambda: fate(node, sent["id"]), ("failed", "RATE_LIMITED"))
    wait_detail(node, "meshtastic", "degraded", "duty cycle", "again later")
    wait_equal(lambda: [(it["state"], it["attempts"]) for it in node.api.deliveries()], [("failed", 0)])
    wait_equal(lambda: (used_ms(node), node.api.plugin("meshtastic")["airtime"]["budget_ms"]), (0, 36_000))


@pytest.mark.parametrize(("fault", "words"), [("region", "set its region"), ("slot", "no channel in slot 1")])
def test_a_radio_that_is_not_set_up_says_so_and_still_hears(lab, fault, words):
    radio = Device(lab, region=0 if fault == "region" else mesh.US)
    if fault == "slot":
        del radio.channels[1]
    node = gateway(lab, radio, "degraded")
    wait_detail(node, "meshtastic", "degraded", words)
    radio.write_to_gateway("heard")
    assert texts(node) == ["heard"]


def test_it_passes_the_plugin_test(lab):
    radio = Device(lab)
    conformance("meshtastic", settings(radio), "--person", f"!{ANN:08x}")
    assert len(radio.transmissions) > 10


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"broker": "mqtt://127.0.0.1"}, "either `connection`"),
        ({"topic_root": "msh/US"}, "`topic_root` has no effect without `broker`"),
        ({"channels": {"a": {"index": 8}}}, "0 to 7"),
        ({"channels": {"a": {"index": 1}, "b": {"index": 1}}}, "no other entry"),
        ({"channels": {" ": {"index": 1}}}, '`channels` cannot have " "'),
        ({"channels": {"a\nb": {"index": 1}}}, '`channels` cannot have "a\\nb"'),
        ({"max_text_bytes": 237}, "`max_text_bytes` must be 64 to 215"),
    ],
)
def test_a_bad_setting_is_named(change, words):
    assert words in refusal_of("meshtastic", {"connection": "serial:///dev/null"} | change)


@pytest.mark.parametrize(
    ("broker", "words"),
    [
        ("mqtt://:hunter2@127.0.0.1", "`broker` holds credentials"),
        ("mqtt://127.0.0.1?hunter2", "`broker` may hold nothing after the port"),
        ("mqtt://127.0.0.1#hunter2", "`broker` may hold nothing after the port"),
        ("mqtt://127.0.0.1:0", "`broker` has port 0"),
    ],
)
def test_a_broker_is_a_host_and_a_port_and_no_more(broker, words):
    said = refusal_of("meshtastic", {"broker": broker, "topic_root": "msh/US", "channels": {"LongFast": {}}})
    assert words in said and "hunter2" not in said
