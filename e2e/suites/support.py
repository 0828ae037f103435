"""What the routing and cluster suites share."""

import http.client
import itertools
import threading
import time
from collections import Counter
from contextlib import contextmanager

from paho.mqtt import client as paho

from harness import TIMEOUT, manifests, quota, wait_equal, wait_for

DELIVERED = ("delivered", None)


def tagged(name, sources, destinations, **settings):
    """A route of relayfabric.yaml. Endpoints are separated by spaces."""
    return {"name": name, "sources": sources.split(), "destinations": destinations.split(), **settings}


def plain(name, sources, destinations, **settings):
    """A route that leaves the text as it is."""
    return tagged(name, sources, destinations, render={"tag": "none"}, **settings)


def config(*routes, plugins=None, **settings):
    """A relayfabric.yaml in which every adapter that a route names is enabled."""
    names = {endpoint.split(":")[0] for route in routes for endpoint in route["sources"] + route["destinations"]}
    plugins = {name: {} for name in sorted(names - {"api", "drop"})} | (plugins or {})
    return {
        "plugins": {name: {"enabled": True, **spec} for name, spec in plugins.items()},
        "routes": list(routes),
        **settings,
    }


def mqtt(broker, *topics, **settings):
    """A supervised MQTT adapter."""
    return {"plugin": "mqtt", "config": {"broker": broker.url, "topics": list(topics), **settings}}


def apply(nodes, *resources):
    """Applies manifests, and waits until each of the nodes serves them."""
    __tracebackhide__ = True
    generation = nodes[0].api.apply(manifests(*resources))["generation"]
    for node in nodes:
        wait_for(lambda node=node: node.api.get("/v1/status")["generation"] >= generation, what="the change")


def grant_emergency(*nodes):
    """Lets any message claim the priority `emergency`."""
    apply(nodes, quota("emergencies", grantEmergency=True))


def numbered(count, prefix="m"):
    return [f"{prefix}{number}" for number in range(count)]


def send_all(api, source, bodies, **fields):
    """Submits them in batches, and returns their ids."""
    receipts = []
    for start in range(0, len(bodies), 500):
        batch = [{"source": source, "body": body, **fields} for body in bodies[start : start + 500]]
        receipts += api.post("/v1/messages", batch)["results"]
    assert [receipt["outcome"] for receipt in receipts] == ["accepted"] * len(bodies)
    return [receipt["id"] for receipt in receipts]


def offer(node, source, body, **fields):
    """Submits a message, and returns the answer whatever it is."""
    return node.api.request("POST", "/v1/messages", json={"source": source, "body": body, **fields})


def dead(reason):
    return ("dead_letter", reason)


def fate(node, message_id):
    """The state and reason of a message's only delivery."""
    (delivery,) = node.api.trace(message_id)["deliveries"]
    return delivery["state"], delivery["reason"]


def wait_fate(node, message_id, expected):
    __tracebackhide__ = True
    wait_equal(lambda: fate(node, message_id), expected)


def wait_drained(node):
    """Waits until no delivery is owed, and returns the counts by state."""
    __tracebackhide__ = True
    owed = {"pending", "attempting", "failed"}
    return wait_for(node.api.queue, lambda counts: not owed & counts.keys(), what="the queue to drain")


def wait_health(node, adapter, health="healthy"):
    __tracebackhide__ = True
    wait_equal(lambda: node.api.plugin(adapter)["health"], health)


def first_copies(bodies):
    return list(dict.fromkeys(bodies))


def repeated(bodies):
    return [body for body, copies in Counter(bodies).items() if copies > 1]


def wait_none_lost(acknowledged, received):
    """`received` is a function that gives the bodies so far."""
    __tracebackhide__ = True
    assert acknowledged
    wait_for(lambda: set(acknowledged) - set(received()), lambda lost: not lost, what="no message to be missing")


class Traffic:
    """Sends numbered messages, one at a time, until its block ends. `send` says whether one was acknowledged."""

    def __init__(self, send):
        self.acknowledged = []
        self._send = send
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._stopping.set()
        self._thread.join(2 * TIMEOUT)

    def flow(self, count=50):
        """Waits until this many more are acknowledged."""
        __tracebackhide__ = True
        goal = len(self.acknowledged) + count
        wait_for(lambda: len(self.acknowledged), lambda seen: seen >= goal, what=f"{goal} acknowledged messages")

    def _run(self):
        for number in itertools.count():
            acknowledged = self._send(f"m{number}")
            if acknowledged:
                self.acknowledged.append(f"m{number}")
            # Paced, so that an outage leaves a backlog that a debug build clears quickly.
            if self._stopping.wait(0.004 if acknowledged else 0.05):
                return


def api_traffic(routers, source):
    """Traffic to each router in turn."""
    turns = itertools.cycle(routers)

    def send(body):
        try:
            return offer(next(turns), source, body).status == 202
        except (OSError, http.client.HTTPException):
            return False

    return Traffic(send)


@contextmanager
def mqtt_traffic(broker, topic):
    """Traffic to a broker. `mosquitto_pub` cannot say which messages of a stream were acknowledged."""
    publisher = paho.Client(paho.CallbackAPIVersion.VERSION2)
    publisher.reconnect_delay_set(1, 1)
    publisher.connect("127.0.0.1", broker.port)
    publisher.loop_start()

    def send(body):
        if not publisher.is_connected():
            return False
        try:
            message = publisher.publish(topic, body, qos=1)
            message.wait_for_publish(TIMEOUT)
            return message.is_published()
        except RuntimeError:
            return False

    try:
        with Traffic(send) as traffic:
            yield traffic
    finally:
        publisher.disconnect()
        publisher.loop_stop()


def timed(plugin, answer):
    """Answers each send with `answer`, and returns the list in which their times of arrival collect."""
    times = []
    plugin.handlers["send"] = lambda send: (times.append(time.monotonic()), answer(send))
    return times
