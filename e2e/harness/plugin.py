"""A scriptable plugin. It shares no code with the node or either SDK, and sends whatever it is told to."""

import itertools
import select
import socket
import ssl
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any, TypeVar

import cbor2

from harness.waiting import TIMEOUT, abridged

T = TypeVar("T")
Frame = dict[str, Any]

EXTENSIONS = ("ack", "credit", "results", "health", "envelope", "checkpoints", "lease")
#: For `security=` on a message, from a plugin with the `envelope` extension.
VOUCHED = {"authenticated": True, "signed": True, "encrypted": True}
_SUCCESSES = ("sent", "transport_acknowledged", "destination_acknowledged")
_WOULD_BLOCK = (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError)


def encode(frame: object) -> bytes:
    """A whole frame. Bytes are taken to be its body, already encoded."""
    body = frame if isinstance(frame, bytes) else cbor2.dumps(frame)
    return len(body).to_bytes(4, "big") + body


class Plugin:
    """One connection. A thread records each frame from the node and answers `ping` and `lease`. No write blocks."""

    def __init__(self, name: str, stream: socket.socket) -> None:
        self.name = name
        self.extensions: list[str] = []
        #: Called on the plugin's thread with each frame of the given type.
        self.handlers: dict[str, Callable[[Frame], object]] = {"ping": self._pong, "lease": self._pong}
        self.acks: dict[int, Frame] = {}
        self.closed = False
        self._credit: int | None = None
        self._frames: defaultdict[str, list[Frame]] = defaultdict(list)
        self._taken: defaultdict[str, int] = defaultdict(int)
        self._sequence = itertools.count(1)
        self._last_seq = 0
        self._unsent = bytearray()
        self._finishing = False
        self._changed = threading.Condition()
        self._stream = stream
        self._stream.setblocking(False)
        self._bell, self._ringer = socket.socketpair()
        self._thread = threading.Thread(target=self._serve, name=f"plugin {name}", daemon=True)
        self._thread.start()

    # To the node.

    def write(self, data: bytes) -> None:
        with self._changed:
            if self._finishing:
                return
            idle = not self._unsent
            self._unsent += data
            if idle and not self.closed:
                self._ringer.send(b"!")

    def send(self, frame: object) -> None:
        self.write(encode(frame))

    def hello(
        self, extensions: Sequence[str] = (), capabilities: Mapping[str, object] | None = None, **fields: object
    ) -> None:
        frame: Frame = {"t": "hello", "plugin": self.name, "version": "1.0", "protocol_version": 1}
        frame["capabilities"] = dict(capabilities or {})
        if extensions:
            frame["extensions"] = list(extensions)
        self.send(frame | fields)

    def wait_accepted(self) -> None:
        """Waits for a `hello_ack` without an error, and reports good health if the node expects a report."""
        answer = self.next("hello_ack")
        assert answer["error"] is None, f"the node refused {self.name}: {answer['error']}"
        self.extensions = answer.get("extensions", [])
        self._credit = answer.get("credit", {}).get("messages")
        if "health" in self.extensions:
            self.send({"t": "health", "state": "healthy"})

    def wait_held(self) -> Frame:
        """Waits for the `lease` that grants the lane."""
        return self.wait(lambda: [lease for lease in self._frames["lease"] if lease["held"]], "the lane")[0]

    def inbound(self, endpoint: str, body: str, **fields: object) -> int:
        """Sends a message whatever the credit, and returns the `seq` that it has if `ack` was agreed."""
        frame: Frame = {"t": "inbound", "endpoint": endpoint, "sender": "n1", "kind": "text", "body": body}
        return self._send_numbered(frame | fields)

    def checkpoint(self, key: str, value: str | None) -> int:
        return self._send_numbered({"t": "checkpoint", "key": key, "value": value})

    def submit(self, endpoint: str, body: str, **fields: object) -> Frame:
        """Sends a message and returns its acknowledgement."""
        return self.wait_ack(self.inbound(endpoint, body, **fields))

    def burst(self, endpoint: str, bodies: Iterable[str], **fields: object) -> list[int]:
        """Sends small messages as fast as credit allows."""
        numbers = []
        for body in bodies:
            self.wait(lambda: self._credit is None or self._last_seq - len(self.acks) < self._credit, "credit")
            numbers.append(self.inbound(endpoint, body, **fields))
        return numbers

    def settle(self, send: Frame, outcome: str = "sent", **fields: object) -> None:
        """Answers a `send` or `send_direct`. Without the `results` extension, only success or failure gets through."""
        frame: Frame = {"t": "delivery_result", "corr": send["corr"], "delivered": outcome in _SUCCESSES}
        if "results" in self.extensions:
            frame["outcome"] = outcome
        self.send(frame | fields)

    def settle_all(self) -> None:
        """Answers every later `send` and `send_direct` with success."""
        self.handlers["send"] = self.handlers["send_direct"] = self.settle

    def settle_with_ids(self) -> None:
        """As `settle_all`, and gives each `send` the native id that `native_id` tells, for replies to name."""
        self.settle_all()
        self.handlers["send"] = lambda send: self.settle(send, native_id=self.native_id(send))

    def native_id(self, send: Frame) -> str:
        return f"{self.name}-{send['corr']}"

    def paused(self) -> threading.Condition:
        """A context in which no frame from the node is recorded or handled."""
        return self._changed

    # From the node.

    def frames(self, kind: str) -> list[Frame]:
        """Every frame of this type so far."""
        with self._changed:
            return list(self._frames[kind])

    @property
    def sends(self) -> list[Frame]:
        return self.frames("send")

    @property
    def bodies(self) -> list[str]:
        return [send["body"] for send in self.sends]

    def directs(self, native_ref: str) -> list[str]:
        """The bodies of the direct messages to one person so far."""
        return [direct["body"] for direct in self.frames("send_direct") if direct["native_ref"] == native_ref]

    @property
    def unsent_bytes(self) -> int:
        """What the node has not read and the kernel has no room for."""
        return len(self._unsent)

    def next(self, kind: str = "send", *, timeout: float = TIMEOUT) -> Frame:
        """The oldest frame of this type that no earlier call returned."""
        __tracebackhide__ = True
        index = self._taken[kind]
        self.wait(lambda: len(self._frames[kind]) > index, f"{kind} number {index + 1}", timeout=timeout)
        self._taken[kind] += 1
        return self._frames[kind][index]

    def next_parts(self, *, timeout: float = TIMEOUT) -> list[Frame]:
        """The sends of the next delivery's first attempt, split or not. It needs the `envelope` extension."""
        __tracebackhide__ = True
        first = self.next(timeout=timeout)
        return [first, *(self.next(timeout=timeout) for _ in range(first.get("part", {"of": 1})["of"] - 1))]

    def wait_directs(self, native_ref: str, count: int = 1, *, timeout: float = TIMEOUT) -> list[str]:
        """Waits for at least `count` direct messages to one person, and returns the bodies of all that came."""
        __tracebackhide__ = True
        self.wait(lambda: len(self.directs(native_ref)) >= count, f"{count} direct messages", timeout=timeout)
        return self.directs(native_ref)

    def wait_bodies(self, count: int, *, timeout: float = TIMEOUT) -> list[str]:
        """Waits for at least `count` sends, and returns the bodies of all that came."""
        __tracebackhide__ = True
        self.wait(lambda: len(self._frames["send"]) >= count, f"{count} sends", timeout=timeout)
        return self.bodies

    def wait_ack(self, seq: int, *, timeout: float = TIMEOUT) -> Frame:
        __tracebackhide__ = True
        self.wait(lambda: seq in self.acks, f"the acknowledgement of {seq}", timeout=timeout)
        return self.acks[seq]

    def wait_closed(self, *, timeout: float = TIMEOUT) -> None:
        __tracebackhide__ = True
        self.wait(lambda: self.closed, "the node to hang up", timeout=timeout)

    def wait(self, probe: Callable[[], T], what: str, *, timeout: float = TIMEOUT) -> T:
        """Waits for `probe` to be true, looking after each frame. It gives up when the connection closes."""
        __tracebackhide__ = True
        with self._changed:
            self._changed.wait_for(lambda: probe() or self.closed, timeout)
            if value := probe():
                return value
            seen = {kind: (len(frames), frames[-1]) for kind, frames in self._frames.items() if frames}
        cause = "the connection closed" if self.closed else f"{timeout:g} s passed"
        raise AssertionError(f"{cause} while {self.name} waited for {what}; frames (count, last): {abridged(seen)}")

    def finish(self) -> None:
        """Writes what is left and then half-closes, as a plugin does once it has drained."""
        with self._changed:
            self._finishing = True
            if not self.closed:
                self._ringer.send(b"!")

    def close(self) -> None:
        """Hangs up at once, as a crash would."""
        with self._changed:
            if not self.closed:
                self.closed = True
                self._ringer.send(b"!")
        if threading.current_thread() is not self._thread:
            self._thread.join(TIMEOUT)

    def _pong(self, _: Frame) -> None:
        self.send({"t": "pong"})

    def _send_numbered(self, frame: Frame) -> int:
        with self._changed:
            self._last_seq = next(self._sequence)
            self.send({"seq": self._last_seq} | frame if "ack" in self.extensions else frame)
            return self._last_seq

    def _serve(self) -> None:
        received = bytearray()
        poller = select.poll()
        poller.register(self._bell, select.POLLIN)
        try:
            while not self.closed:
                poller.register(self._stream, select.POLLIN | (select.POLLOUT if self._unsent else 0))
                if self._bell.fileno() in dict(poller.poll()):
                    self._bell.recv(4096)
                self._flush()
                try:
                    data = self._stream.recv(1 << 18)
                except _WOULD_BLOCK:
                    continue
                except OSError:
                    break
                if not data:
                    break
                received += data
                while len(received) >= (end := 4 + int.from_bytes(received[:4], "big")):
                    self._record(cbor2.loads(bytes(received[4:end])))
                    del received[:end]
        finally:
            with self._changed:
                self.closed = True
                for each in (self._stream, self._bell, self._ringer):
                    each.close()
                self._changed.notify_all()

    def _flush(self) -> None:
        # A failed write is not the end: the node's last words may still be unread.
        with self._changed, suppress(OSError):
            if self._unsent:
                del self._unsent[: self._stream.send(self._unsent[: 1 << 18])]
                self._changed.notify_all()
            if self._finishing and not self._unsent:
                self._stream.shutdown(socket.SHUT_WR)

    def _record(self, frame: Frame) -> None:
        with self._changed:
            self._frames[frame["t"]].append(frame)
            if frame["t"] == "inbound_ack":
                self.acks.update((ack["seq"], ack) for ack in frame["acks"])
            if handler := self.handlers.get(frame["t"]):
                handler(frame)
            self._changed.notify_all()
