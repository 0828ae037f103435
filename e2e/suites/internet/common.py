"""Nostr gateways. As for the radios, `api:out` leads to `general`, and all that is heard to `api:in`."""

from harness import wait_for
from suites.radio.common import start

TOPIC = ["t", "valley"]
FAST = {"retry": {"delays": ["200ms"], "max_attempts": 100}}


def nostr_settings(*relays, channel=None, **more):
    general = channel or {"filter": {"kinds": [1, 5, 7], "#t": ["valley"]}}
    return {"relays": [relay.url for relay in relays], "channels": {"general": general}, **more}


def nostr(lab, *relays, routes=(), spec=None, health="healthy", **more):
    return start(lab, "nostr", nostr_settings(*relays, **more), *routes, health=health, **(spec or {}))


def key_of(node, users):
    __tracebackhide__ = True
    detail = wait_for(lambda: node.api.plugin("nostr")["detail"] or "", lambda it: "npub" in it, what="its key")
    return users.call("decode", detail.split()[-1])


def tags(event, name):
    return [tag[1:] for tag in event["tags"] if tag[0] == name]
