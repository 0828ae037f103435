"""A node with one MQTT adapter between `in/#` and `api:inbox`, and `api:outbox` and the topic `out`."""

import base64
from collections import namedtuple

import pytest

from harness import wait_equal, wait_for
from suites.support import config, mqtt, plain, wait_health

VERSIONS = pytest.mark.parametrize("version", ["5", "3.1.1"])
ROUTES = plain("up", "mqtt:in mqtt:in/#", "api:inbox"), plain("down", "api:outbox", "mqtt:out")
PUBLISH, PUBACK, SUBACK = 3, 4, 9

Packet = namedtuple("Packet", "kind packet_id")


def settings(broker, *topics, through=None, routes=ROUTES, limits=None, **options):
    """`through` is a proxy in front of the broker."""
    adapter = mqtt(broker, *(topics or ["in/#"]), **options)
    if through:
        adapter["config"]["broker"] = f"mqtt://127.0.0.1:{through.port}"
    retry = {"delays": ["50ms"], "max_attempts": 2}
    return config(*routes, plugins={"mqtt": adapter}, retry=retry, **({"limits": limits} if limits else {}))


def start(lab, broker, *topics, health="healthy", **options):
    """The lease is long, so that the adapter carries on while a test has the node frozen."""
    node = lab.node(settings(broker, *topics, **options), env={"SWITCHYARD_LEASE": "120s"})
    wait_health(node, "mqtt", health)
    return node


def received(node, count):
    return [delivery["body"] for delivery in node.api.receive("inbox", count)]


def payload_of(delivery):
    (attachment,) = delivery["attachments"]
    return base64.b64decode(attachment["data"])


def wait_gauge(node, name, expected):
    __tracebackhide__ = True
    wait_equal(lambda: node.api.plugin("mqtt")["gauges"].get(name, {}).get("value"), expected)


def wait_detail(node, text):
    __tracebackhide__ = True
    return wait_for(lambda: node.api.plugin("mqtt"), lambda status: text in (status["detail"] or ""), what=repr(text))


def connections(broker):
    return broker.log.count(" as relayfabric (")


class Tap:
    """The packets that pass a proxy from now on. Make it while the link is quiet."""

    def __init__(self, proxy):
        self._seen = proxy.seen
        self._start = {direction: len(data) for direction, data in proxy.seen.items()}

    def ids(self, direction, kind):
        return [packet.packet_id for packet in self._packets(direction) if packet.kind == kind]

    def wait(self, direction, kind, count):
        __tracebackhide__ = True
        return wait_for(lambda: self.ids(direction, kind), lambda ids: len(ids) >= count, what=f"{count} packets")

    def _packets(self, direction):
        data, at = bytes(self._seen[direction]), self._start[direction]
        while at + 1 < len(data):
            kind, length, body = data[at] >> 4, 0, at + 1
            for shift, byte in zip((0, 7, 14, 21), data[body : body + 4], strict=False):
                length, body = length | (byte & 0x7F) << shift, body + 1
                if byte < 0x80:
                    break
            if (at := body + length) > len(data):
                return
            if kind == PUBLISH:
                body += 2 + int.from_bytes(data[body : body + 2], "big")
            yield Packet(kind, int.from_bytes(data[body : body + 2], "big"))
