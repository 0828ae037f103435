"""The LXMF adapter, among peers on the official `rns` and `lxmf`."""

import base64
import json
import os
import struct
import time

import pytest
from RNS.vendor import umsgpack

from harness import adapter, policy, route, wait_equal, wait_for
from harness.radios import lxmf
from suites.federation.common import attachment, files
from suites.radio.common import (
    conformance,
    gauge,
    heard,
    lxmf_address,
    lxmf_settings,
    program,
    refusal_of,
    start,
    texts,
    wait_state,
)
from suites.support import apply, dead, fate, numbered, plain, send_all, wait_fate, wait_health

TELEMETRY, FILES, IMAGE, AUDIO, ICON, REPLY, REACTION = 0x02, 0x05, 0x06, 0x07, 0x04, 0x30, 0x40
HERE = umsgpack.packb({2: [struct.pack("!i", part) for part in (34_147_785, -118_144_516, 26_300)]})
OUT_OF_TIME = b"\x81\x01\xc7\x0c\xff" + struct.pack("!Iq", 0, 2**40)


def gateway(lab, network, *members, routes=(), spec=None, **more):
    node = start(lab, "lxmf", lxmf_settings(lab, network, *members, **more), *routes, **(spec or {}))
    return node, lxmf_address(node)


def test_a_channel_reaches_each_member_in_order_and_hears_them_with_their_signatures(lab, network, ann, bob):
    node, address = gateway(lab, network, ann, bob)
    for person in (ann, bob):
        person.find(address)
    sent = send_all(node.api, "api:out", [*numbered(8), "same", "same"])
    wait_state(node, {"id": sent[-1]}, "destination_acknowledged")
    for person in (ann, bob):
        assert all(message["signature_validated"] for message in person.wait_heard(10))
        assert person.texts() == [*numbered(8), "same", "same"]

    ann.send(address, b"bad \xff text", title="Road")
    (delivery,) = heard(node)
    assert delivery["body"] == "Road\nbad \ufffd text"
    assert {"signature": "valid", "method": "opportunistic", "hops": 2}.items() <= delivery["native"].items()


def test_a_message_from_before_the_year_one_is_sent_with_the_present_time(lab, network, ann):
    node, _ = gateway(lab, network, ann)
    for year in ("0000", "-000001"):
        sent = node.api.send("api:out", year, created_at=f"{year}-01-01T00:00:00Z")
        wait_state(node, sent, "destination_acknowledged")
    assert all(abs(message["timestamp"] - time.time()) < 600 for message in ann.wait_heard(2))
    assert ann.texts() == ["0000", "-000001"]


def test_members_hear_each_other_and_never_themselves(lab, network, ann, bob):
    node, address = gateway(lab, network, ann, bob)
    apply([node], route("group", ["lxmf:general"], ["lxmf:general"], allowEcho=True, render={"tag": "none"}))
    ann.send(address, "from Ann")
    bob.wait_heard(1)
    bob.send(address, "from Bob")
    ann.wait_heard(1)
    wait_state(node, node.api.send("api:out", "last"), "destination_acknowledged")
    wait_equal(lambda: (ann.texts(), bob.texts()), (["from Bob", "last"], ["from Ann", "last"]))


@pytest.mark.parametrize("is_open", [False, True])
def test_a_stranger_has_an_endpoint_of_their_own_unless_the_channel_is_open(lab, network, ann, bob, is_open):
    direct = plain("direct", "api:direct", f"lxmf:dm/{bob.address}")
    node, address = gateway(lab, network, ann, channel={"open": is_open}, routes=[direct])
    apply([node], route("channel", ["lxmf:general"], ["api:channel"]), policy("signed", requireSignature=True))
    bob.send(address, "from outside")
    assert texts(node) == ["from outside"]
    assert len(node.api.pull("channel")) == is_open

    node.api.delete("/v1/resources/policies/signed")
    wait_state(node, node.api.send("api:direct", "for Bob"), "destination_acknowledged")
    wait_state(node, node.api.send("api:out", "for members"), "destination_acknowledged")
    wait_equal(lambda: (ann.texts(), bob.texts()), (["for members"], ["for Bob"]))


def test_attachments_cross_both_ways_within_their_limits(lab, network, ann):
    node, address = gateway(lab, network, ann, max_attachment_bytes=50_000, image_max_bytes=30_000)
    photo, report = os.urandom(20_000), os.urandom(40_000)
    sent = [attachment(photo, "a.jpg", "image/jpeg"), attachment(report, "a.pdf"), attachment(report, "b", "image/png")]
    wait_state(node, node.api.send("api:out", "look", attachments=sent), "destination_acknowledged")
    (message,) = ann.wait_heard(1)
    assert message["text"] == "look\n(dropped an attachment: 40000 B over 30000 B limit)"
    assert message["fields"] == {IMAGE: ["jpg", photo], FILES: [["a.pdf", report]]}

    listed = [["../../etc/passwd", report], ["big", bytes(50_001)], "nonsense"]
    ann.send(address, "", fields={IMAGE: ["webp", photo], AUDIO: [0x10, b"OggS"], FILES: listed})
    (delivery,) = heard(node)
    assert files(delivery) == {"image.webp": photo, "voice.ogg": b"OggS", "passwd": report}
    assert delivery["body"] == "(dropped an attachment: 50001 B over 50000 B limit)"

    ann.call("limit_transfers", 1)
    too_large = node.api.send("api:out", base64.b64encode(os.urandom(3000)).decode())
    wait_fate(node, too_large["id"], dead("PAYLOAD_TOO_LARGE"))


def test_replies_and_reactions_find_their_subject_though_each_member_knows_it_by_another_id(lab, network, ann, bob):
    node, address = gateway(lab, network, ann, bob)
    question = node.api.send("api:out", "anyone?")["id"]
    ids = [person.wait_heard(1)[0]["hash"] for person in (ann, bob)]
    answer = ann.send(address, "yes", fields={REPLY: ids[0]})
    bob.send(address, "", fields={REACTION: {0: ids[1], 1: "👍".encode()}})
    reply, reaction = heard(node, 2)
    assert [(it["kind"], it["reply_to"]) for it in (reply, reaction)] == [("text", question), ("reaction", question)]

    wait_equal(lambda: gauge(node, "lxmf", "waiting_messages"), 0)
    node.api.send("api:out", "good", reply_to=reply["message_id"])
    assert [person.wait_heard(2)[1]["fields"] for person in (ann, bob)] == [{REPLY: answer}, {}]


@pytest.mark.parametrize("positions", [False, True])
def test_housekeeping_is_no_blank_line_and_a_position_crosses_only_if_asked_for(lab, network, ann, positions):
    node, address = gateway(lab, network, ann, channel={"positions": positions})
    apply([node], policy("places", location="exact"))
    for nonsense in ({ICON: ["x"]}, {TELEMETRY: OUT_OF_TIME}, {REACTION: 7, IMAGE: [], FILES: {1: 2}, REPLY: "x"}):
        ann.send(address, "", fields=nonsense)
    ann.send(address, "here", fields={TELEMETRY: HERE})
    (delivery,) = heard(node)
    place = {"latitude": 34.147785, "longitude": -118.144516, "altitude": 263.0}
    assert (delivery["body"], delivery.get("location")) == ("here", place if positions else None)
    wait_equal(lambda: gauge(node, "lxmf", "ignored_messages"), 3)


def test_an_absent_member_delays_nobody_and_gets_what_they_missed_once(lab, network, ann, bob):
    node, _ = gateway(
        lab, network, ann, bob, attempt_timeout_secs=3, spec={"retry": {"delays": ["1s"], "max_attempts": 99}}
    )
    bob.kill()
    first = send_all(node.api, "api:out", numbered(5))
    wait_for(lambda: fate(node, first[-1])[1] == "PARTLY_DELIVERED", what="an attempt")
    send_all(node.api, "api:out", numbered(5, "later"))
    ann.wait_heard(10)

    bob.start()
    bob.call("announce")
    wait_equal(node.api.queue, {"delivered": 10})
    assert ann.texts() == numbered(5) + numbered(5, "later")
    wait_equal(lambda: sorted(bob.texts()), sorted(ann.texts()))


def test_who_never_got_it_is_not_called_delivered(lab, network, ann):
    never_announced = network.person("eve", announces=False)
    never_announced.kill()
    spec = {"retry": {"delays": ["1s"], "max_attempts": 2}}
    nobody = plain("nobody", "api:nobody", "lxmf:dm/zz")
    node, _ = gateway(lab, network, ann, never_announced, attempt_timeout_secs=5, spec=spec, routes=[nobody])
    wait_fate(node, node.api.send("api:out", "half")["id"], dead("PARTLY_DELIVERED"))
    wait_fate(node, node.api.send("api:nobody", "none")["id"], dead("DESTINATION_UNKNOWN"))
    assert ann.texts() == ["half"]


def test_a_bit_rate_puts_each_members_copy_under_the_budget(lab, network, ann, bob):
    node, _ = gateway(lab, network, ann, bob, bit_rate=8000, max_text_bytes=100, spec={"airtime": {"per_hour": "4s"}})
    first, second = send_all(node.api, "api:out", ["x" * 300] * 2)
    wait_state(node, {"id": first}, "destination_acknowledged")
    assert len(ann.wait_heard(1)[0]["text"].encode()) == 100
    wait_equal(lambda: fate(node, second), ("failed", "AIRTIME"))
    # 400 bytes of overhead and 115 of content, for two people.
    assert node.api.plugin("lxmf")["airtime"]["used_ms"] == 1030


def test_on_a_radio_a_photo_stays_behind_and_an_absent_member_is_waited_for_once(lab, network, ann):
    (absent := network.person("eve", announces=False)).kill()
    node, _ = gateway(lab, network, ann, absent, bit_rate=100_000, attempt_timeout_secs=10)
    node.api.send("api:out", "closed", attachments=[attachment(bytes(900_000), "a.jpg", "image/jpeg")])
    # With a wait for each window, these would take longer than the test does.
    send_all(node.api, "api:out", numbered(30))
    assert [it["text"] for it in ann.wait_heard(31)] == ["closed\n[attachment omitted]", *numbered(30)]


def test_a_channel_that_no_hour_can_pay_for_is_named(lab, network):
    members = [f"{number:032x}" for number in range(27)]
    node = start(
        lab, "lxmf", lxmf_settings(lab, network, channel={"members": members}, bit_rate=3125), health="degraded"
    )
    assert "a message to general can take 56 s" in node.api.plugin("lxmf")["detail"]


def test_a_members_reply_to_a_direct_message_stays_out_of_the_channel(lab, network, ann):
    node, address = gateway(lab, network, ann, routes=[plain("direct", "api:direct", f"lxmf:dm/{ann.address}")])
    apply([node], route("channel", ["lxmf:general"], ["api:channel"]))
    node.api.send("api:direct", "between us")
    ann.send(address, "agreed", fields={REPLY: ann.wait_heard(1)[0]["hash"]})
    assert (texts(node), node.api.pull("channel")) == (["agreed"], [])


def test_it_attaches_to_a_router_over_tls_with_the_references_settings(lab, network, ann):
    tls = lab.certificates()
    node = lab.node({}, tls=tls)
    apply([node], adapter("lxmf"), route("both", ["lxmf:general", "api:both"], ["lxmf:general", "api:both"]))
    settings = {
        "storage": str(lab.folder("storage")),
        "display_name": "Pasadena",
        "rns_configdir": str(lxmf.write_config(lab.folder("rns"), network.port)),
        "announce_interval": 3600,
        "stamp_cost": None,
        "propagation_node": None,
        "max_attachment_bytes": 1_000_000,
        "voice_to_codec2": None,
        "lxmf_delivery_limit_kb": 8192,
        "channels": [{"name": "general", "members": [f"<{ann.address.upper()}>"], "open": False}],
    }
    env = {
        "SWITCHYARD_URL": f"https://127.0.0.1:{lab.port()},{node.url}",
        "SWITCHYARD_TOKEN": node.api.adapter_token("lxmf"),
        "SWITCHYARD_CA_FILE": str(tls.ca),
        "RELAYFABRIC_PLUGIN_CONFIG": json.dumps(settings),
    }
    remote = lab.spawn("lxmf", program("lxmf"), env=env)
    ann.send(lxmf_address(node), "hello")
    assert node.api.receive("both", 1)[0]["body"].endswith("hello")

    node.restart()
    wait_health(node, "lxmf")
    wait_state(node, node.api.send("api:both", "again"), "destination_acknowledged")
    assert remote.stop() == 0
    assert ann.address not in remote.log


def test_it_passes_the_plugin_test(lab, network, ann):
    conformance("lxmf", lxmf_settings(lab, network, ann), "--person", ann.address)
    assert len(ann.texts()) > 10


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"storage": None}, "`storage` is missing"),
        ({"voice_to_codec2": 1200}, "`voice_to_codec2` must be left out"),
        ({"announce_interval": 10}, "`announce_interval` must be 60 to"),
        ({"stamp_cost": True}, "`stamp_cost` must be a whole number"),
        ({"propagation_node": "hunter2"}, "`propagation_node` must be `auto` or an address"),
        ({"channels": {"a": {}}}, "`channels` must be a list"),
        ({"channels": [{"name": "a", "members": ["hunter2"]}]}, "`channels[0].members[0]` must be an LXMF address"),
        ({"channels": [{"name": "a", "open": True}, {"name": "b", "open": True}]}, "only one of `channels`"),
        ({"channels": [{"name": "a", "memebrs": []}]}, "unknown field `channels[0].memebrs`"),
        ({"interfaces": {"a": {"type": "PipeInterface", "command": "true"}}}, "`interfaces.a.type` must be one of"),
        ({"interfaces": {"a": {"type": "UDPInterface", "location_cmd": "x"}}}, "`interfaces.a.location_cmd` is not"),
        ({"interfaces": {"a": {"type": "UDPInterface", "passphrase": "hunter2\n[[b]]"}}}, "one line of text"),
    ],
)
def test_a_bad_setting_is_named_and_not_quoted(change, words):
    said = refusal_of("lxmf", {"storage": "unused"} | change)
    assert words in said and "hunter2" not in said
