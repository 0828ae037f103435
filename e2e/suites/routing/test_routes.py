"""Which destinations a message reaches, and what they see of it."""

import hmac
import uuid

import pytest

from harness import EXTENSIONS, wait_equal
from suites.support import config, offer, plain, tagged, wait_drained


def destinations(node, ack):
    assert ack["outcome"] == "accepted"
    return sorted(delivery["destination"] for delivery in node.api.trace(ack["message_id"])["deliveries"])


def heard(plugin):
    return sorted((send["endpoint"], send["body"]) for send in plugin.sends)


def test_every_route_shape(lab, store):
    routes = [
        plain("one-to-one", "a:1", "b:1"),
        plain("one-to-many", "a:2", "b:2 c:2 b:two"),
        plain("many-to-one", "a:3 b:3", "c:3"),
        plain("many-to-many", "a:4 b:4 c:4", "a:4 b:4 c:4"),
    ]
    node = lab.node(config(*routes), store=store)
    a, b, c = (node.plugin(name, EXTENSIONS, settle=True) for name in "abc")

    for plugin, endpoint in [(a, "1"), (a, "2"), (a, "3"), (b, "3"), (a, "4"), (c, "4")]:
        assert plugin.submit(endpoint, f"from {plugin.name}")["outcome"] == "accepted"

    wait_equal(node.api.queue, {"delivered": 10})
    assert heard(a) == [("4", "from c")]
    assert heard(b) == [("1", "from a"), ("2", "from a"), ("4", "from a"), ("4", "from c"), ("two", "from a")]
    assert heard(c) == [("2", "from a"), ("3", "from a"), ("3", "from b"), ("4", "from a")]
    wait_equal(lambda: (node.metric("messages_ingress_total"), node.metric("messages_egress_total")), (6, 10))
    wait_equal(lambda: node.metric("route_messages_total", route="many-to-many"), 4)


def test_wildcards_match_as_in_mqtt(lab):
    routes = [
        plain("level", "a:sensors/+/alarm", "api:level"),
        plain("rest", "a:sensors/#", "api:rest"),
        plain("literal", "a:+15550100 a:#ops", "api:literal"),
    ]
    node = lab.node(config(*routes))
    a = node.plugin("a", EXTENSIONS)

    for endpoint, expected in {
        "sensors/7/alarm": ["api:level", "api:rest"],
        "sensors//alarm": ["api:level", "api:rest"],
        "sensors/7/8/alarm": ["api:rest"],
        "sensors/7/alarm/loud": ["api:rest"],
        "sensors": ["api:rest"],
        "+15550100": ["api:literal"],
        "#ops": ["api:literal"],
    }.items():
        assert destinations(node, a.submit(endpoint, "x")) == expected, endpoint
    for endpoint in ["sensorsX/7/alarm", "Sensors/7", "+15550101", "ops", "#"]:
        assert a.submit(endpoint, "x").get("reason") == "NO_ROUTE", endpoint


def test_two_sources_of_one_route_that_both_match_give_one_copy(lab):
    node = lab.node(config(plain("r", "a:x/# a:x/+ a:x/y", "api:out")))

    assert destinations(node, node.plugin("a", EXTENSIONS).submit("x/y", "hello")) == ["api:out"]


@pytest.mark.parametrize(("allow_echo", "expected"), [(False, ["a:x/2"]), (True, ["a:x/1", "a:x/2"])])
def test_the_ingress_endpoint_hears_an_echo_only_if_the_route_allows_it(lab, allow_echo, expected):
    node = lab.node(config(plain("r", "a:x/+", "a:x/1 a:x/2", allow_echo=allow_echo)))
    a = node.plugin("a", EXTENSIONS, settle=True)

    assert destinations(node, a.submit("x/1", "hello")) == expected
    assert wait_drained(node) == {"delivered": len(expected)}


def test_a_message_without_a_route_is_refused_counted_and_not_stored(lab, store):
    node = lab.node(config(plain("r", "a:routed", "b:out")), store=store)

    ack = node.plugin("a", EXTENSIONS).submit("other", "hello")
    answer = offer(node, "api:other", "hello")

    assert (ack["outcome"], ack["reason"]) == ("refused", "NO_ROUTE")
    assert (answer.status, answer.json["code"]) == (422, "NO_ROUTE")
    assert node.sql("SELECT count(*) FROM messages") == [["0"]]
    assert node.metric("messages_dropped_total") == node.metric("messages_refused_total", reason="NO_ROUTE") == 2


def test_a_message_keeps_its_uuid7_and_an_unknown_type_passes(lab, store):
    node = lab.node(config(plain("r", "a:in", "b:out")), store=store)
    a, b = node.plugin("a", EXTENSIONS), node.plugin("b", EXTENSIONS)
    body = "M 6.1\t' \" \\ é 🌋\n"

    # The store takes a NUL, and rendering removes it.
    ack = a.submit("in", f"\0{body}", kind="x-seismic")

    send = b.next()
    assert (send["kind"], send["body"], send["message_id"]) == ("x-seismic", body, ack["message_id"])
    assert uuid.UUID(ack["message_id"]).version == 7


def test_aliases_follow_the_reference_vector_and_are_scoped_to_the_route(lab):
    keys = lab.keys()
    (keys / "alias.key").write_text("11" * 32)
    routes = tagged("bench", "src:in", "dst:out"), tagged("other", "src:elsewhere", "dst:out")
    node = lab.node(config(*routes), env={"SWITCHYARD_KEYS_DIR": str(keys)})
    src, dst = node.plugin("src"), node.plugin("dst", settle=True)

    src.inbound("in", "ok", sender="n1")
    src.inbound("elsewhere", "ok", sender="n1")

    other = hmac.digest(b"\x11" * 32, b"src|n1|other", "sha256")[:2].hex().upper()
    assert dst.wait_bodies(2) == ["[SRC-17FA]\nok", f"[SRC-{other}]\nok"]


def test_an_alias_survives_a_restart(lab):
    node = lab.node(config(tagged("r", "api:in", "api:out")))
    node.api.send("api:in", "ok", sender="alice")
    node.restart()
    node.api.send("api:in", "ok", sender="alice")
    node.api.send("api:in", "ok", sender="bob")

    before, after, other = (delivery["body"] for delivery in node.api.receive("out", 3))

    key = bytes.fromhex((node.data_dir / "alias.key").read_text())
    alice, bob = (hmac.digest(key, f"api|{name}|r".encode(), "sha256")[:2].hex().upper() for name in ("alice", "bob"))
    assert (before, after, other) == (f"[API-{alice}]\nok", f"[API-{alice}]\nok", f"[API-{bob}]\nok")


def test_an_anonymous_route_shows_every_sender_alike(lab):
    node = lab.node(config(tagged("r", "meshtastic:in", "b:out", identity_mode="anonymous")))
    source, b = node.plugin("meshtastic"), node.plugin("b", settle=True)

    source.inbound("in", "hello", sender="alice")
    source.inbound("in", "hello", sender="bob")

    assert b.wait_bodies(2) == ["[Meshtastic User]\nhello"] * 2


def test_text_is_cut_in_bytes_on_a_character_boundary(lab):
    node = lab.node(config(plain("r", "api:in", "b:out")))
    b = node.plugin("b", settle=True, capabilities={"max_payload": 40})

    for body, expected in {
        "a" * 40: "a" * 40,
        "a" * 41: "a" * 37 + "…",
        "é" * 20: "é" * 20,
        "é" * 21: "é" * 18 + "…",
        "aa" + "🌋" * 10: "aa" + "🌋" * 8 + "…",
    }.items():
        node.api.send("api:in", body)
        assert b.next()["body"] == expected


@pytest.mark.parametrize(("declared", "configured"), [(50, 90), (90, 50)])
def test_the_smallest_limit_wins_and_includes_the_tag(lab, declared, configured):
    node = lab.node(config(tagged("r", "api:in", "b:out"), plugins={"b": {"max_payload_bytes": configured}}))
    b = node.plugin("b", capabilities={"max_payload": declared})

    node.api.send("api:in", "a" * 200)

    tag, text = b.next()["body"].split("\n")
    assert text == "a" * (50 - len(tag) - len("\n…".encode())) + "…"


def test_max_chars_counts_characters_before_the_tag(lab):
    node = lab.node(config(tagged("r", "api:in", "b:out", render={"max_chars": 16})))

    node.api.send("api:in", "é" * 17)

    assert node.plugin("b").next()["body"].split("\n")[1] == "é" * 15 + "…"


def test_attachments_cross_or_leave_a_note(lab, store):
    node = lab.node(config(plain("r", "a:in", "rich:out poor:out"), max_attachment_bytes=1000), store=store)
    rich, poor = node.plugin("rich", capabilities={"attachments": True}), node.plugin("poor")
    small = {"filename": "map.png", "mime": "image/png", "data": bytes(range(256))}
    large = {"filename": "film.mp4", "mime": "video/mp4", "data": bytes(1001)}

    node.plugin("a").inbound("in", "see this", attachments=[small, large])

    dropped = "[dropped film.mp4: 1001 B over 1000 B limit]"
    send = rich.next()
    assert (send["body"], send["attachments"]) == (f"see this\n{dropped}", [small])
    send = poor.next()
    assert (send["body"], send["attachments"]) == (f"see this\n{dropped}\n[attachment omitted]", [])
