"""Plugins that are broken or lie."""

import os
import stat

import cbor2
import pytest

from harness import EXTENSIONS, encode, wait_for
from harness.api import connect_unix
from suites.support import DELIVERED, config, fate, plain, wait_fate

MIB = 1 << 20
CONFIG = config(plain("good", "good:in", "good:out"), plain("bad", "bad:in api:in", "bad:out"))
INBOUND = {"t": "inbound", "endpoint": "in", "sender": "n1", "kind": "text", "body": "hello"}


def inbound_with(value):
    """An inbound frame with one more key, whose value is these bytes."""
    return encode(cbor2.dumps(INBOUND | {"extra": None})[:-1] + value)


BAD_FRAMES = {
    "empty": (encode(b""), "empty"),
    "not CBOR": (encode(b"\xff\xfe\xfd"), "CBOR"),
    "not a map": (encode([1, 2, 3]), "map"),
    "unnamed": (encode({"body": "hello"}), "`t`"),
    "missing a key": (encode({"t": "inbound", "endpoint": "in", "sender": "n1", "kind": "text"}), "body"),
    "a wrong type": (encode(INBOUND | {"endpoint": 7}), "endpoint"),
    "not UTF-8": (encode(INBOUND | {"body": b"\xff"}), "body"),
    "a bad time": (encode(INBOUND | {"created_at": "noon"}), "created_at"),
    "one byte too large": ((16 * MIB + 1).to_bytes(4, "big"), "too large"),
    "four gigabytes": (b"\xff\xff\xff\xff", "too large"),
    "HTTP": (b"GET / HTTP/1.1\r\n\r\n", "too large"),
    "nested arrays": (inbound_with(b"\x81" * MIB + b"\x00"), "nested"),
    "nested maps": (inbound_with(b"\xa1\x61k" * MIB + b"\x00"), "nested"),
    "a million items": (inbound_with(b"\x9f" + b"\x00" * MIB + b"\xff"), "too many"),
    "a string that claims an exabyte": (inbound_with(b"\x5b\x10" + bytes(7)), "CBOR"),
    "an array that never ends": (inbound_with(b"\x9f\x00\x00"), "CBOR"),
}


@pytest.fixture
def node(lab):
    return lab.node(CONFIG)


@pytest.fixture
def good(node):
    return node.plugin("good", EXTENSIONS, settle=True)


def assert_undisturbed(good):
    assert good.submit("in", "still here")["outcome"] == "accepted"
    assert good.next()["body"] == "still here"


@pytest.mark.parametrize("remote", [False, True], ids=["socket", "remote"])
def test_a_bad_frame_is_refused_by_name_and_disturbs_nobody(node, good, remote):
    token = node.api.adapter_token("bad") if remote else None

    for name, (frame, cause) in BAD_FRAMES.items():
        bad = node.plugin("bad", EXTENSIONS, token=token)
        bad.write(frame)
        assert cause in bad.next("error")["message"], name
        bad.wait_closed()
        assert_undisturbed(good)

    assert node.api.deliveries(route="bad") == []


def test_a_bad_frame_from_a_v1_plugin_is_logged_and_what_came_before_it_is_kept(node):
    bad = node.plugin("bad")

    bad.write(encode(INBOUND) + encode([1, 2, 3]))

    bad.wait_closed()
    node.wait_log("not a CBOR map")
    assert bad.frames("error") == []
    assert node.plugin("bad").next()["body"] == "hello"


def test_half_a_frame_is_not_a_message(node):
    bad = node.plugin("bad")
    bad.write(encode(INBOUND)[:-2])
    wait_for(lambda: bad.unsent_bytes == 0)
    bad.close()

    again = node.plugin("bad")
    again.inbound("in", "whole")

    assert again.next()["body"] == "whole"


def test_a_message_over_a_limit_is_refused_and_the_connection_goes_on(node):
    bad = node.plugin("bad", EXTENSIONS)
    attachment = {"filename": "f", "mime": "a/b", "data": b"x"}

    for fields, reason in [
        ({"body": "x" * (MIB + 1)}, "PAYLOAD_TOO_LARGE"),
        ({"attachments": [attachment] * 65}, "PAYLOAD_TOO_LARGE"),
        ({"native": {"blob": "x" * 17_000}}, "PAYLOAD_TOO_LARGE"),
        ({"endpoint": ""}, "MALFORMED"),
        ({"endpoint": "in\0"}, "MALFORMED"),
        ({"endpoint": "x" * 1025}, "MALFORMED"),
        ({"sender": "x" * 1025}, "PAYLOAD_TOO_LARGE"),
        ({"id": "x" * 1025}, "PAYLOAD_TOO_LARGE"),
        ({"kind": "x" * 65}, "PAYLOAD_TOO_LARGE"),
    ]:
        ack = bad.submit(**{"endpoint": "in", "body": "hello"} | fields)
        assert (ack["outcome"], ack.get("reason")) == ("refused", reason), list(fields)
        assert ack["detail"]

    assert bad.submit("in", "x" * MIB)["outcome"] == "accepted"
    assert bad.next()["body"] == "x" * MIB


def test_absurd_times_and_numbers_do_no_harm(lab, store):
    node = lab.node(CONFIG, store=store)
    bad = node.plugin("bad", EXTENSIONS, window=2**32 - 1, capabilities={"max_payload": 2**64 - 1})

    for moment in ["0001-01-02T00:00:00Z", "9999-12-30T00:00:00Z"]:
        ack = bad.submit("in", "hello", created_at=moment, expires_at="9999-12-30T00:00:00Z", trail="?", reply_to="?")
        assert ack["outcome"] == "accepted"
        bad.settle(bad.next(), "retry", retry_after_ms=2**64 - 1, native_id="x" * 5000, detail="x" * MIB)
        wait_for(lambda ack=ack: fate(node, ack["message_id"])[0] in ("failed", "expired"))
    for corr in [-(2**63), -1, 0, 2**63 - 1]:
        bad.settle({"corr": corr})

    assert_undisturbed(node.plugin("good", EXTENSIONS))
    assert "delivered" not in node.api.queue()


def test_an_endless_frame_is_cut_off_without_being_read(node, good):
    bad = node.plugin("bad", EXTENSIONS)

    bad.write(b"\x7f\xff\xff\xff" + bytes(64 * MIB))

    bad.wait_closed()
    assert bad.unsent_bytes > 32 * MIB
    assert_undisturbed(good)


def test_connections_that_never_say_hello_are_closed_and_keep_nobody_out(node, good):
    silent, dribbling = node.connect("bad"), node.connect("bad")
    dribbling.write(encode({"t": "hello"})[:-1])

    assert node.plugin("bad", EXTENSIONS).submit("in", "hello")["outcome"] == "accepted"
    silent.wait_closed()
    dribbling.wait_closed()
    assert_undisturbed(good)


def test_a_first_frame_that_is_not_hello_ends_the_connection(node):
    bad = node.connect("bad")

    bad.inbound("in", "before any hello")

    bad.wait_closed()
    assert node.api.queue() == {}


def test_a_plugin_that_never_reads_disturbs_nobody(node, good):
    with connect_unix(node.plugin_socket("bad")) as deaf:
        deaf.sendall(encode({"t": "hello", "plugin": "bad", "version": "1", "protocol_version": 1, "capabilities": {}}))
        for _ in range(12):
            node.api.send("api:in", "x" * 500_000)
        wait_for(lambda: node.api.queue().get("attempting"), what="sends to the deaf plugin")

        assert_undisturbed(good)

    assert len(node.plugin("bad", settle=True).wait_bodies(12)) == 12


@pytest.mark.parametrize("remote", [False, True], ids=["socket", "remote"])
@pytest.mark.parametrize(
    ("hello", "error"),
    [({"plugin": "good"}, "plugin name does not match"), ({"protocol_version": 2}, "unsupported protocol version")],
    ids=["another's name", "another version"],
)
def test_a_wrong_hello_is_refused(node, good, remote, hello, error):
    impostor = node.connect("bad", token=node.api.adapter_token("bad") if remote else None)

    impostor.hello(**hello)

    assert error in impostor.next("hello_ack")["error"]
    impostor.wait_closed()
    assert_undisturbed(good)


def test_an_adapters_token_does_not_attach_as_another(node, good):
    status, stream = node.api.with_token(node.api.adapter_token("bad")).attach("good")
    stream.close()

    assert status == 403
    assert_undisturbed(good)


def test_a_plugin_cannot_speak_for_anothers_endpoint(node):
    ack = node.plugin("bad", EXTENSIONS).submit("good:in", "hello", plugin="good", source="good:in")

    assert ack["reason"] == "NO_ROUTE"


def test_a_plugin_cannot_settle_anothers_delivery(lab, store):
    node = lab.node(CONFIG, store=store)
    good, bad = node.plugin("good", EXTENSIONS), node.plugin("bad", EXTENSIONS)
    message = good.submit("in", "mine")["message_id"]
    send = good.next()

    bad.settle(send, "rejected")
    bad.settle(send)
    # Its own result comes after those, so once that is stored they have been dealt with.
    own = node.api.send("api:in", "its own")["id"]
    bad.settle(bad.next())
    wait_fate(node, own, DELIVERED)

    assert fate(node, message) == ("attempting", None)
    good.settle(send)
    wait_fate(node, message, DELIVERED)


def test_only_the_configured_user_may_attach(lab):
    plugins = {"ours": {"peer_uid": os.geteuid()}, "theirs": {"peer_uid": os.geteuid() + 1}, "default": {}}
    node = lab.node(config(plugins=plugins))

    stranger = node.connect("theirs")
    stranger.hello()
    stranger.wait_closed()
    node.plugin("ours")
    node.plugin("default")

    assert stranger.frames("hello_ack") == []
    modes = {name: stat.S_IMODE(node.plugin_socket(name).stat().st_mode) for name in ("theirs", "default")}
    assert modes == {"theirs": 0o666, "default": 0o600}


def test_connections_beyond_the_limit_are_refused_until_one_leaves(node, good):
    crowd = [node.connect("bad") for _ in range(32)]
    for plugin in crowd:
        plugin.hello(EXTENSIONS)
        plugin.wait_accepted()

    def refusal():
        late = node.connect("bad")
        late.hello(EXTENSIONS)
        return late.next("hello_ack")["error"]

    assert "too many connections" in refusal()
    assert_undisturbed(good)
    crowd[-1].close()
    wait_for(lambda: refusal() is None)


def test_revoking_a_token_ends_its_connection(node):
    token = node.api.post("/v1/tokens", {"name": "pod", "adapter": "bad"})["token"]
    bad = node.plugin("bad", EXTENSIONS, token=token)

    node.api.request("DELETE", "/v1/tokens/pod")

    assert "revoked" in bad.next("error")["message"]
    bad.wait_closed()
