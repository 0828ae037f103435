"""Nostr on loopback: a third party's relay, and people on `nostr-tools`. See docs/testing.md."""

import secrets
import socket
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from harness.api import Api
from harness.lab import Lab
from harness.ports import LOOPBACK
from harness.process import Process
from harness.programs import installed
from harness.waiting import wait_for

Event = dict[str, Any]


class _Script(Process):
    def __init__(self, lab: Lab, name: str, *arguments: str | int) -> None:
        self.port, folder = lab.port(), lab.folder(name)
        script = Path(__file__).with_name(f"{name}.js")
        super().__init__(folder.name, folder, [installed("node"), script, self.port, *arguments])
        lab._own(self)

    def is_ready(self) -> bool:
        socket.create_connection((LOOPBACK, self.port)).close()
        return True


class Relay(_Script):
    """It keeps its events across a restart. With `auth`, it shows a direct message only to its recipient."""

    def __init__(self, lab: Lab, *, page_size: int = 1000, auth: bool = False) -> None:
        super().__init__(lab, "relay", "events.db", page_size, *["auth"] * auth)
        self.url = f"ws://{LOOPBACK}:{self.port}"


class Users(_Script):
    def __init__(self, lab: Lab) -> None:
        super().__init__(lab, "users")

    def call(self, name: str, *arguments: object) -> Any:
        return Api(self.port).post(f"/{name}", list(arguments))

    def person(self) -> "Person":
        return Person(self)

    def watch(self, url: str, filter: dict[str, object]) -> Callable[[int], list[Event]]:
        """A function that waits for so many events, stored or new, and gives all that have come."""
        number = self.call("watch", url, filter)
        return lambda count: wait_for(lambda: self.call("seen", number), lambda seen: len(seen) >= count, what="events")


class Person:
    def __init__(self, users: Users) -> None:
        self._users = users
        self.secret = secrets.token_hex(32)
        self.key: str = users.call("publicKey", self.secret)

    def sign_all(self, templates: Sequence[Event]) -> list[Event]:
        usual = {"kind": 1, "tags": [], "content": "", "created_at": int(time.time())}
        return list(self._users.call("sign", self.secret, [usual | template for template in templates]))

    def sign(self, content: str, *tags: list[str], **fields: int) -> Event:
        return self.sign_all([{"content": content, "tags": tags, **fields}])[0]

    def publish(self, url: str, *events: Event) -> None:
        self._users.call("publish", url, events)

    def post(self, url: str, content: str, *tags: list[str], **fields: int) -> Event:
        self.publish(url, event := self.sign(content, *tags, **fields))
        return event

    def write_to(self, url: str, to: str, text: str, answering: str | None = None) -> None:
        self.publish(url, self._users.call("wrap", self.secret, to, text, answering))

    def unwrap(self, wrap: Event) -> Event:
        return dict(self._users.call("unwrap", self.secret, wrap))
