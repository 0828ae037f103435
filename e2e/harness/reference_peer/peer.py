"""The node: its links, what it does with each frame, and its timers."""

import random
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import TypeVar

from harness.ports import LOOPBACK
from harness.reference_peer import advert, envelope, seal
from harness.reference_peer.identity import Identity
from harness.reference_peer.link import HandshakeFailed, Link, identity_proof
from harness.reference_peer.settings import Settings
from harness.reference_peer.wire import Map, Refused, Shape, decode, require, shaped
from harness.waiting import TIMEOUT, abridged

T = TypeVar("T")

FRAMES: dict[str, Shape] = {
    "envelope": {"env": dict, "target_route": str},
    "sealed": {"sealed": dict, "target_route": str},
    "ack": {"id": str},
    "ping": {},
    "pong": {},
    "advert_req": {},
    "advert": {"advert": dict},
}
_TICK_SECS = 0.05


@dataclass(frozen=True)
class Received:
    """A message that passed every check. Its envelope is as it came."""

    envelope: Map
    route: str
    sealed: bool

    @property
    def id(self) -> str:
        return envelope.id_of(self.envelope)

    @property
    def body(self) -> str:
        return str(self.envelope["body"])


@dataclass
class _Owed:
    node_id: str
    frame: Map
    sent_at: float


class ReferencePeer:
    """It keeps a record of all that it is sent, since on the wire its refusals are silent."""

    def __init__(self, settings: Settings | None = None, identity: Identity | None = None) -> None:
        self.settings = settings or Settings()
        self.identity = identity or Identity()
        self.node_id = self.identity.node_id

        # Ways to misbehave. For the rest, alter a message and give it to `link.send`.
        #: What it presents in handshakes.
        self.proof = identity_proof(self.identity)
        #: The types of frame that it fails to send by itself, such as `ack` or `pong`.
        self.withheld: set[str] = set()

        self.received: list[Received] = []
        self.refusals: list[str] = []
        self.duplicates: list[str] = []
        #: Frames that are unknown or undecodable.
        self.ignored: list[bytes] = []
        self.adverts: list[Map] = []
        self.failed_handshakes: list[str] = []
        #: Every link that completed its handshake, those that it then dropped included.
        self.links: list[Link] = []

        self._frames: list[Map] = []
        self._live: dict[str, Link] = {}
        self._owed: dict[str, _Owed] = {}
        self._seen: set[str] = set()
        self._taken = 0
        self._listener: socket.socket | None = None
        self._changed = threading.Condition()
        self._stopping = threading.Event()
        _spawn(self._keep_time)

    # Links.

    def listen(self, port: int) -> None:
        self._listener = listener = socket.create_server((LOOPBACK, port))
        _spawn(lambda: self._accept(listener))

    def dial(self, port: int, node_id: str, *, source: str = LOOPBACK) -> Link:
        """Connects once, from the loopback address `source`."""
        stream = socket.create_connection((LOOPBACK, port), TIMEOUT, (source, 0))
        link = Link(stream, self.identity.noise_key, self.proof, node_id)
        self._adopt(link)
        _spawn(lambda: self._serve(link))
        return link

    def keep_dialling(self, port: int, node_id: str) -> None:
        """Connects whenever it has no link to that node, as to a configured peer."""

        def run() -> None:
            pause = 0.0
            while not self._stopping.wait(pause * random.uniform(0.5, 1)):
                if self._link_to(node_id):
                    pause = _TICK_SECS
                    continue
                with suppress(OSError, HandshakeFailed):
                    self.dial(port, node_id)
                pause = min(max(2 * pause, _TICK_SECS), self.settings.max_backoff_secs)

        _spawn(run)

    @property
    def link(self) -> Link:
        """Its link, once it has one. It is for a peer that knows only one node."""
        __tracebackhide__ = True
        return self.wait(lambda: [link for link in self._live.values() if not link.closed], "a link")[0]

    def close(self) -> None:
        self._stopping.set()
        if self._listener:
            with suppress(OSError):
                self._listener.shutdown(socket.SHUT_RDWR)
        with self._changed:
            for link in self.links:
                link.close()

    # To the other node.

    def message(self, body: str, /, *, created: int | None = None, **fields: object) -> Map:
        """An envelope as it leaves this node, which is its origin."""
        unsigned = envelope.new(body, created=created, ttl_secs=self.settings.max_ttl_secs) | fields
        return envelope.passed_on(envelope.signed(unsigned, self.identity), self.identity)

    def send(self, route: str, message: Map, *, sealed_key: str | None = None) -> str:
        """Sends an envelope, sealed if there is a key, and repeats it until it is acknowledged. Returns its id."""
        frame: Map = {"t": "envelope", "env": message, "target_route": route}
        if sealed_key:
            sealed = seal.sealed(message, sealed_key, ttl_secs=self.settings.max_ttl_secs)
            frame = {"t": "sealed", "sealed": sealed, "target_route": route}
        link, message_id = self.link, envelope.id_of(message)
        with self._changed:
            self._owed[message_id] = _Owed(link.node_id, frame, time.monotonic())
        link.send(frame)
        return message_id

    def advertisement(self) -> Map:
        it = self.settings
        unsigned = advert.new(self.identity, it.name, it.services, it.protocols, it.advert_ttl_secs)
        return advert.signed(unsigned, self.identity)

    def ping(self) -> None:
        """Waits for the answer."""
        __tracebackhide__ = True
        before = len(self.frames("pong"))
        self.link.send({"t": "ping"})
        self.wait(lambda: len(self.frames("pong")) > before, "a pong")

    # From the other node.

    def frames(self, kind: str) -> list[Map]:
        """Every frame of this type so far, accepted or not."""
        with self._changed:
            return [frame for frame in self._frames if frame["t"] == kind]

    @property
    def acks(self) -> list[str]:
        return [frame["id"] for frame in self.frames("ack")]

    def wait_ack(self, message_id: str, count: int = 1) -> None:
        __tracebackhide__ = True
        self.wait(lambda: self.acks.count(message_id) >= count, f"acknowledgement {count} of {message_id}")

    def next(self) -> Received:
        """The oldest message that no earlier call returned."""
        __tracebackhide__ = True
        self.wait(lambda: len(self.received) > self._taken, f"message number {self._taken + 1}")
        self._taken += 1
        return self.received[self._taken - 1]

    def wait(self, probe: Callable[[], T], what: str, *, timeout: float = TIMEOUT) -> T:
        """Waits for `probe` to be true, looking after each frame and each change of a link."""
        __tracebackhide__ = True
        with self._changed:
            if value := self._changed.wait_for(probe, timeout):
                return value
            seen = {
                "links open": [not link.closed for link in self.links],
                "failed handshakes": self.failed_handshakes,
                "refusals": self.refusals,
                "ignored": self.ignored,
                "frames": [frame["t"] for frame in self._frames],
            }
        raise AssertionError(f"{self.settings.name} waited {timeout:g} s for {what}; {abridged(seen)}")

    def _link_to(self, node_id: str) -> Link | None:
        link = self._live.get(node_id)
        return link if link and not link.closed else None

    def _accept(self, listener: socket.socket) -> None:
        slots = threading.Semaphore(self.settings.max_incoming)

        def answer(stream: socket.socket) -> None:
            try:
                link = Link(stream, self.identity.noise_key, self.proof)
                self._adopt(link)
                self._serve(link)
            except HandshakeFailed as error:
                with self._changed:
                    self.failed_handshakes.append(str(error))
                    self._changed.notify_all()
            finally:
                slots.release()

        with listener, suppress(OSError):
            while True:
                stream, _ = listener.accept()
                if slots.acquire(blocking=False):
                    threading.Thread(target=answer, args=[stream], daemon=True).start()
                else:
                    stream.close()

    def _adopt(self, link: Link) -> None:
        with self._changed:
            self.links.append(link)
            if self.settings.level(link.node_id) == "blocked" or self._link_to(link.node_id) or self._stopping.is_set():
                link.close()
            else:
                self._live[link.node_id] = link
            self._changed.notify_all()
        if self.settings.discovers_with(link.node_id):
            self._say(link, {"t": "advert_req"})

    def _serve(self, link: Link) -> None:
        is_kept = self._live.get(link.node_id) is link
        for body in link.frames():
            if not is_kept:
                continue
            with self._changed:
                answer = self._take(link.node_id, body)
            # Before anyone is woken, so that a test that has seen a frame knows that it was answered.
            if answer:
                self._say(link, answer)
            with self._changed:
                self._changed.notify_all()
        with self._changed:
            self._changed.notify_all()

    def _say(self, link: Link, frame: Map) -> None:
        if frame["t"] not in self.withheld:
            link.send(frame)

    def _take(self, adjacent: str, body: bytes) -> Map | None:
        """Records a frame, and gives the answer to it."""
        try:
            frame = shaped(decode(body), {"t": str}, "the frame")
            require(frame["t"] in FRAMES, "the frame is unknown")
            self._frames.append(shaped(frame, FRAMES[frame["t"]], "the frame"))
        except Refused:
            self.ignored.append(body)
            return None
        try:
            match frame["t"]:
                case "envelope" | "sealed":
                    return self._take_message(adjacent, frame)
                case "ack":
                    self._owed.pop(frame["id"], None)
                case "ping":
                    return {"t": "pong"}
                case "advert_req" if self.settings.discovers_with(adjacent):
                    return {"t": "advert", "advert": self.advertisement()}
                case "advert":
                    self.adverts.append(advert.verified(frame["advert"], adjacent))
        except Refused as refusal:
            self.refusals.append(str(refusal))
        return None

    def _take_message(self, adjacent: str, frame: Map) -> Map | None:
        sealed, route = frame["t"] == "sealed", frame["target_route"]
        message = seal.opened(frame["sealed"], self.identity.sealing_key) if sealed else envelope.verified(frame["env"])
        self.settings.admit(message, adjacent, route, sealed=sealed)
        if (message_id := envelope.id_of(message)) in self._seen:
            self.duplicates.append(message_id)
            return None
        self._seen.add(message_id)
        self.received.append(Received(message, route, sealed))
        return {"t": "ack", "id": message_id}

    def _keep_time(self) -> None:
        while not self._stopping.wait(_TICK_SECS):
            with self._changed:
                links = [link for link in self._live.values() if not link.closed]
                due = [(link, frame) for link in links for frame in self._due(link, time.monotonic())]
            for link, frame in due:
                self._say(link, frame)

    def _due(self, link: Link, now: float) -> list[Map]:
        it = self.settings
        if now - link.heard_at > it.silence_secs or now - link.opened_at > it.reconnect_secs:
            link.close()
            return []
        frames: list[Map] = []
        if now - link.pinged_at >= it.ping_secs:
            link.pinged_at = now
            frames.append({"t": "ping"})
        if now - link.advertised_at >= it.advert_ttl_secs / 2 and it.discovers_with(link.node_id):
            link.advertised_at = now
            frames.append({"t": "advert", "advert": self.advertisement()})
        for owed in self._owed.values():
            if owed.node_id == link.node_id and now - owed.sent_at >= it.repeat_secs:
                owed.sent_at = now
                frames.append(owed.frame)
        return frames


def _spawn(run: Callable[[], None]) -> None:
    threading.Thread(target=run, name="reference peer", daemon=True).start()
