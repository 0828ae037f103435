"""A gateway with one radio adapter: `api:out` leads to its channel `general`, and all that it hears to `api:in`."""

import json
import shlex

from harness import built, run, wait_equal, wait_for
from harness.radios import lxmf
from suites.support import config, plain, wait_health

NATIVE = [
    "snr",
    "rssi",
    "hops",
    "sender_time",
    "long_name",
    "ok_to_mqtt",
    "via_mqtt",
    "signature",
    "method",
    "nickname",
]


def program(name):
    return (
        ["env", f"PYTHONPATH={lxmf.ADAPTER_PATH}", *lxmf.ADAPTER] if name == "lxmf" else [built(f"relayfabric-{name}")]
    )


def plugin(name, settings, **spec):
    """A supervised adapter, for a node's file."""
    started = {"command": "exec " + shlex.join(program(name))} if name == "lxmf" else {"plugin": name}
    return {**started, "config": settings, **spec}


def start(lab, name, settings, *routes, health="healthy", **spec):
    node = lab.node(
        config(
            plain("out", "api:out", f"{name}:general"),
            plain("in", f"{name}:#", "api:in", native_metadata=NATIVE),
            *routes,
            plugins={name: plugin(name, settings, **spec)},
        )
    )
    wait_health(node, name, health)
    return node


def heard(node, count=1):
    """The next so many, and no more."""
    __tracebackhide__ = True
    deliveries = node.api.receive("in", count)
    assert len(deliveries) == count, deliveries
    return deliveries


def texts(node, count=1):
    __tracebackhide__ = True
    return [delivery["body"] for delivery in heard(node, count)]


def wait_state(node, message, state):
    """`state` is how far the network says that it got."""
    __tracebackhide__ = True
    wait_equal(lambda: node.api.trace(message["id"])["deliveries"][0]["delivery_state"], state)


def wait_detail(node, name, health, *words):
    __tracebackhide__ = True

    def is_so(status):
        return status["health"] == health and all(word in (status["detail"] or "") for word in words)

    wait_for(lambda: node.api.plugin(name), is_so, what=f"{health}: {words}")


def refusal_of(name, settings):
    """What the adapter says as it exits over its configuration."""
    env = {"RELAYFABRIC_SOCKET": "unused.sock", "RELAYFABRIC_PLUGIN_CONFIG": json.dumps(settings)}
    done = run(program(name), env=env, check=False)
    assert done.returncode == 2, done.stderr
    return done.stderr


def conformance(name, settings, *options):
    """The verdicts of `switchyardctl plugin test`, which must pass."""
    test = [built("switchyardctl"), "--output", "json", "plugin", "test", "--timeout", 60, "--endpoint", "general"]
    done = run([*test, "--config", json.dumps(settings), *options, *program(name)], timeout=400)
    return json.loads(done.stdout)


def lxmf_settings(lab, network, *members, channel=None, **more):
    general = {"name": "general", "members": [member.address for member in members], **(channel or {})}
    return {"storage": str(lab.folder("storage")), "interfaces": network.interfaces, "channels": [general], **more}


def lxmf_address(node):
    __tracebackhide__ = True
    wait_detail(node, "lxmf", "healthy", "its address is")
    return node.api.plugin("lxmf")["detail"].split()[-1]


def gauge(node, name, figure):
    return node.metric("plugin_gauge", plugin=name, name=figure)
