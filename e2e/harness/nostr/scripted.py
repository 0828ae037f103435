"""A relay that a test scripts, for what a working one cannot be made to do. It checks no signature."""

import json
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from websockets.exceptions import ConnectionClosed
from websockets.sync.server import ServerConnection, serve

from harness.lab import Lab
from harness.nostr import Event
from harness.ports import LOOPBACK
from harness.waiting import wait_for


def _matches(filter: dict[str, Any], event: Event) -> bool:
    tagged = (
        any(tag[:1] == [key[1]] and tag[1] in values for tag in event["tags"])
        for key, values in filter.items()
        if key.startswith("#")
    )
    listed = (
        event[name] in filter.get(f"{key}s", [event[name]])
        for key, name in [("kind",) * 2, ("id",) * 2, ("author", "pubkey")]
    )
    # Unlike NIP-01, and like some real relays, `until` leaves its own second out.
    return all(tagged) and all(listed) and filter.get("since", 0) <= event["created_at"] < filter.get("until", 2**62)


class ScriptedRelay:
    def __init__(self, lab: Lab, *, page_size: int = 500, wants_auth: bool = False) -> None:
        port = lab.port()
        self.url = f"ws://{LOOPBACK}:{port}"
        self.stored: list[Event] = []
        #: Every event that was published to it, whatever became of it.
        self.offered: list[Event] = []
        self.authenticated: list[str] = []
        self.connections = 0
        #: The `OK` for an event, or `None` for silence.
        self.judge: Callable[[Event], tuple[bool, str] | None] = lambda event: (True, "")
        #: If set, each request is closed with it.
        self.refusal: str | None = None
        self._page_size, self._wants_auth = page_size, wants_auth
        self._subscriptions: dict[tuple[ServerConnection, str], dict[str, Any]] = {}
        self._lock = threading.RLock()
        server = serve(self._serve, LOOPBACK, port, max_size=None)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        lab.at_close(server.shutdown)

    def push(self, *events: object) -> None:
        """To every open subscription, whether or not it matches."""
        with self._lock:
            for client, name in self._subscriptions:
                for event in events:
                    self._say(client, "EVENT", name, event)

    def close_subscriptions(self, why: str) -> None:
        with self._lock:
            for client, name in self._subscriptions:
                self._say(client, "CLOSED", name, why)
            self._subscriptions.clear()

    def wait_offered(self, count: int, kind: int = 1) -> list[Event]:
        __tracebackhide__ = True

        def offered() -> list[Event]:
            return [event for event in self.offered if event["kind"] == kind]

        return wait_for(offered, lambda events: len(events) >= count, what=f"{count} events of kind {kind}")

    def _say(self, client: ServerConnection, *frame: object) -> None:
        with suppress(ConnectionClosed):
            client.send(json.dumps(frame))

    def _serve(self, client: ServerConnection) -> None:
        self.connections += 1
        is_known, challenge = not self._wants_auth, f"challenge-{self.connections}"
        with suppress(ConnectionClosed):
            for text in client:
                with self._lock:
                    match json.loads(text):
                        case ["AUTH", {"kind": 22242, "tags": tags} as event] if ["challenge", challenge] in tags:
                            is_known = ["relay", self.url] in tags
                            self.authenticated.append(event["pubkey"])
                            self._say(client, "OK", event["id"], is_known, "")
                        case ["EVENT" | "REQ" as verb, subject, *_] if not is_known:
                            self._say(client, "AUTH", challenge)
                            refusal = ("OK", subject["id"], False) if verb == "EVENT" else ("CLOSED", subject)
                            self._say(client, *refusal, "auth-required: who are you?")
                        case ["EVENT", event]:
                            self._take(client, event)
                        case ["REQ", name, filter]:
                            self._subscribe(client, name, filter)
                        case ["CLOSE", name]:
                            self._subscriptions.pop((client, name), None)
        with self._lock:
            self._subscriptions = {key: it for key, it in self._subscriptions.items() if key[0] is not client}

    def _take(self, client: ServerConnection, event: Event) -> None:
        self.offered.append(event)
        if verdict := self.judge(event):
            self._say(client, "OK", event["id"], *verdict)
        if verdict and verdict[0]:
            self.stored.append(event)
            for (other, name), filter in self._subscriptions.items():
                if _matches(filter, event):
                    self._say(other, "EVENT", name, event)

    def _subscribe(self, client: ServerConnection, name: str, filter: dict[str, Any]) -> None:
        if self.refusal:
            return self._say(client, "CLOSED", name, self.refusal)
        newest_first = sorted((it for it in self.stored if _matches(filter, it)), key=lambda it: -it["created_at"])
        for event in newest_first[: self._page_size]:
            self._say(client, "EVENT", name, event)
        self._subscriptions[client, name] = filter
        self._say(client, "EOSE", name)
