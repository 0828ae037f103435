"""From the node to the broker, and there and back."""

import pytest

from harness import policy, stays, wait_equal
from suites.mqtt.rig import PUBLISH, ROUTES, VERSIONS, Tap, payload_of, received, start, wait_gauge
from suites.support import DELIVERED, apply, dead, fate, numbered, plain, send_all, wait_fate, wait_health


def progress(node, message_id):
    (delivery,) = node.api.trace(message_id)["deliveries"]
    return delivery["delivery_state"]


def send(node, body, source="api:outbox", **fields):
    return node.api.send(source, body, **fields)["id"]


@VERSIONS
def test_messages_are_published_in_order_whole_and_unretained(lab, broker, version):
    node = start(lab, broker, protocol=version)
    out = lab.subscriber(broker, "out", "--retain-as-published")
    bodies = [*numbered(500), "é" * 100_000]

    last = send_all(node.api, "api:outbox", bodies)[-1]

    assert out.wait_count(len(bodies)) == bodies
    assert not any(message.retained for message in out.messages)
    wait_equal(lambda: progress(node, last), "transport_acknowledged")


@VERSIONS
def test_a_publish_without_its_puback_does_not_count_as_sent(lab, broker, version):
    link = lab.proxy(broker.port)
    node = start(lab, broker, through=link, protocol=version)
    out, tap = lab.subscriber(broker, "out"), Tap(link)

    link.hold("up")
    message = send(node, "hello")
    tap.wait("up", PUBLISH, 1)
    stays(lambda: fate(node, message)[0], "attempting", seconds=0.3)
    link.cut()
    wait_fate(node, message, ("pending", "PLUGIN_UNAVAILABLE"))
    link.restore()

    wait_fate(node, message, DELIVERED)
    send(node, "end")
    assert out.wait_count(2) == ["hello", "end"]


def test_a_repeated_publish_has_the_id_of_the_first(lab, broker):
    link = lab.proxy(broker.port)
    node = start(lab, broker, through=link)
    out = lab.subscriber(broker, "out")

    link.hold("down")
    send(node, "hello")
    out.wait_count(1)
    link.cut()
    link.restore()
    send(node, "hello")

    out.wait_count(3)
    first, repeat, other = (message.user_properties.split()[0] for message in out.messages)
    assert first.startswith("relayfabric-id:") and first == repeat != other


@VERSIONS
def test_a_message_that_expired_during_an_outage_is_not_published(lab, broker, version):
    link = lab.proxy(broker.port)
    node = start(lab, broker, through=link, protocol=version)
    out = lab.subscriber(broker, "out")
    link.cut()
    wait_health(node, "mqtt", "down")

    stale = send(node, "stale", ttl_secs=1)
    send(node, "fresh", ttl_secs=600)
    wait_equal(lambda: fate(node, stale)[0], "expired")
    link.restore()

    assert out.wait_count(1) == ["fresh"]
    expiry = out.messages[0].expiry
    assert 0 < expiry < 600 if version == "5" else expiry is None


def test_expiry_content_type_and_trail_cross_a_bridge(lab, broker):
    start(lab, broker, routes=[plain("bridge", "mqtt:in/#", "mqtt:out", native_metadata=["content_type"])])
    out = lab.subscriber(broker, "out")
    typed = lab.subscriber(broker, "out", "-F", "%C")
    properties = ["-D", "publish", "message-expiry-interval", 300, "-D", "publish", "content-type", "application/json"]

    broker.publish("in/a", "{}", "-V", 5, *properties)

    out.wait_count(1)
    assert 0 < out.messages[0].expiry <= 300
    assert "relayfabric-trail:1." in out.messages[0].user_properties
    wait_equal(lambda: typed.stdout, "application/json\n")


def test_a_reply_is_published_in_its_text_form_and_each_part_under_its_own_id(lab, broker):
    node = start(lab, broker)
    out = lab.subscriber(broker, "out")
    send(node, "here", reply_to=send(node, "anyone?"))
    assert out.wait_count(2) == ["anyone?", "↳ reply:\nhere"]

    apply([node], policy("split", maxPayloadBytes=50, maxParts=3))
    wait_fate(node, send(node, "word " * 22), DELIVERED)

    assert "".join(out.wait_count(5)[2:]).count("word") == 22
    assert len({message.user_properties.split()[0] for message in out.messages}) == 5


@VERSIONS
@pytest.mark.parametrize("payload", [bytes(range(256)) * 100, b"\x08\x00\x12\x02\r\n"], ids=["any bytes", "protobuf"])
def test_a_binary_payload_crosses_a_tagged_route_untouched(lab, broker, version, payload):
    route = {"name": "bridge", "sources": ["mqtt:in/#"], "destinations": ["mqtt:out", "api:inbox"]}
    node = start(lab, broker, routes=[route], protocol=version)
    out = lab.subscriber(broker, "out")

    broker.publish("in/a", payload)

    wait_equal(lambda: [message.payload for message in out.messages], [payload])
    (delivery,) = node.api.receive("inbox", 1)
    assert (delivery["kind"], payload_of(delivery)) == ("binary", payload)


def test_a_publish_that_the_broker_denies_is_dead_lettered(lab):
    (acl := lab.folder() / "acl").write_text("topic readwrite #\ntopic deny secret/#\n")
    broker = lab.mosquitto(f"acl_file {acl}")
    node = start(lab, broker, routes=[*ROUTES, plain("denied", "api:secret", "mqtt:secret/x")])

    # Mosquitto 2.0.11 also hangs up after each.
    for message in send_all(node.api, "api:secret", numbered(20)):
        wait_fate(node, message, dead("POLICY_DENIED"))

    # Nobody listens, which is no failure.
    wait_fate(node, send(node, "hello"), DELIVERED)


@pytest.mark.parametrize(
    ("version", "limit", "reason"),
    [
        ("5", "max_packet_size", "PAYLOAD_TOO_LARGE"),
        # Of these two limits the broker tells us nothing.
        ("5", "message_size_limit", "RETRY_EXHAUSTED"),
        ("3.1.1", "max_packet_size", "RETRY_EXHAUSTED"),
    ],
)
def test_a_message_too_large_for_the_broker_blocks_no_other(lab, version, limit, reason):
    broker = lab.mosquitto(f"{limit} 2000")
    node = start(lab, broker, protocol=version)

    before, large, after = send_all(node.api, "api:outbox", ["before", "x" * 3000, "after"])

    wait_fate(node, large, dead(reason))
    wait_fate(node, after, DELIVERED)
    assert fate(node, before) == DELIVERED


def test_a_topic_that_mqtt_cannot_carry_is_dead_lettered(lab, broker):
    node = start(lab, broker, routes=[plain("odd", "api:outbox", "mqtt:c++")])

    wait_fate(node, send(node, "hello"), dead("DESTINATION_UNKNOWN"))


def test_a_broker_without_qos_1_is_degraded_and_its_deliveries_only_sent(lab):
    broker = lab.mosquitto("max_qos 0")
    node = start(lab, broker, health="degraded")

    message = send(node, "hello")

    wait_equal(lambda: progress(node, message), "sent")
    assert "only QoS 0" in node.api.plugin("mqtt")["detail"]


@VERSIONS
def test_our_own_publish_is_not_heard_but_the_same_words_from_another_are(lab, broker, version):
    node = start(lab, broker, routes=[ROUTES[0], plain("down", "api:outbox", "mqtt:in/a")], protocol=version)

    wait_fate(node, send(node, "ok"), DELIVERED)
    broker.publish_lines("in/a", ["ok", "end"])

    assert received(node, 2) == ["ok", "end"]
    wait_gauge(node, "ignored_echo", 0 if version == "5" else 1)


def test_an_echo_that_arrives_after_a_restart_is_still_known(lab):
    broker = lab.mosquitto("max_inflight_messages 1")
    routes = [ROUTES[0], plain("down", "api:outbox", "mqtt:in/a")]
    node = start(lab, broker, routes=routes, protocol="3.1.1")

    # Echoes come one at a time, and so fall behind.
    wait_fate(node, send_all(node.api, "api:outbox", numbered(400))[-1], DELIVERED)
    node.restart()
    broker.publish("in/a", "end")

    assert received(node, 1) == ["end"]
