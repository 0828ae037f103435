"""A backbone that does with its peers' messages whatever a test tells it to. They dial it over Noise."""

import itertools
import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

import cbor2

from harness.parcels import Parcel, Reply, now, read_cargo
from harness.ports import LOOPBACK
from harness.reference_peer import HandshakeFailed, Identity, Link, identity_proof
from harness.sites import Party
from harness.waiting import TIMEOUT

T = TypeVar("T")

TAKEN = "taken"
_HELLO, _BEAT, _CARRY, _ANSWERS, _PIECE = range(5)
_EXCHANGE, _EXCHANGED = 2, 3
_PIECE_BYTES = 16 << 10


class ScriptedBackbone:
    """It takes custody of all that comes, and passes nothing on by itself. It carries no files."""

    def __init__(self, name: str, port: int) -> None:
        self.name = name
        self.identity = Identity()
        self.id = self.identity.node_id
        self.addresses = [f"noise://{LOOPBACK}:{port}"]
        self._links: dict[str, Link] = {}
        self._held: list[tuple[str, Parcel | Reply]] = []
        self._answers: dict[int, str] = {}
        #: What answers a peer's exchanges, by the service's name.
        self.services: dict[str, Callable[[bytes], bytes]] = {}
        self._arriving: dict[tuple[str, int, bool], bytes] = {}
        self._returned: dict[int, list[Any]] = {}
        self._numbers = itertools.count(1)
        self._changed = threading.Condition()
        self._listener = socket.create_server((LOOPBACK, port))
        threading.Thread(target=self._accept, name=f"backbone {name}", daemon=True).start()

    def held(self, form: int) -> list[Parcel]:
        """The parcels of that form that have come and that `parcel` has not returned."""
        return [cargo for _, cargo in self._held if isinstance(cargo, Parcel) and cargo.header.form == form]

    def parcel(self, sender: Party, form: int) -> Parcel:
        """Waits for the next of that form."""
        __tracebackhide__ = True
        parcel = self._take(sender.id, lambda cargo: isinstance(cargo, Parcel) and cargo.header.form == form)
        assert isinstance(parcel, Parcel)
        return parcel

    def reply(self, sender: Party, to: Parcel) -> Reply:
        __tracebackhide__ = True
        header = to.signed_header
        reply = self._take(sender.id, lambda cargo: isinstance(cargo, Reply) and cargo.parcel.signed_header == header)
        assert isinstance(reply, Reply)
        return reply

    def carry(self, receiver: Party, cargo: Parcel | Reply) -> str:
        """Sends it as it is, and returns the answer: `TAKEN`, or the reason for a refusal."""
        __tracebackhide__ = True
        number, node = next(self._numbers), receiver.id
        self._wait(lambda: node in self._links and not self._links[node].closed, f"a link with {receiver.name}")
        self._links[node].send([_CARRY, [number, False, cargo.cargo, []]])
        return self._wait(lambda: self._answers.get(number, ""), f"the answer of {receiver.name}")

    def pass_on(self, receiver: Party, parcel: Parcel, route: str = "in") -> str:
        """As `carry`, with the hop that an honest backbone adds."""
        __tracebackhide__ = True
        return self.carry(receiver, parcel.attested(self.identity, receiver.id, route))

    def exchange(self, receiver: Party, service: str, request: bytes) -> bytes:
        """Calls one of the receiver's services, and returns its answer."""
        __tracebackhide__ = True
        number, node = next(self._numbers), receiver.id
        self._wait(lambda: node in self._links and not self._links[node].closed, f"a link with {receiver.name}")
        self._send_pieces(self._links[node], number, False, [_EXCHANGE, [service, request]])
        kind, (answer,) = self._wait(lambda: self._returned.get(number, []), f"the answer of {receiver.name}")
        assert kind == _EXCHANGED, answer
        return bytes(answer)

    def close(self) -> None:
        with suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
        for link in list(self._links.values()):
            link.close()

    def _take(self, sender: str, is_wanted: Callable[[Parcel | Reply], bool]) -> Parcel | Reply:
        __tracebackhide__ = True
        with self._changed:
            found = self._wait(lambda: [it for it in self._held if it[0] == sender and is_wanted(it[1])], "cargo")[0]
            self._held.remove(found)
        return found[1]

    def _wait(self, probe: Callable[[], T], what: str) -> T:
        __tracebackhide__ = True
        with self._changed:
            value = self._changed.wait_for(probe, TIMEOUT)
        assert value, f"{self.name} waited {TIMEOUT:g} s for {what}"
        return value

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                threading.Thread(target=self._serve, args=(self._listener.accept()[0],), daemon=True).start()

    def _serve(self, stream: socket.socket) -> None:
        with suppress(HandshakeFailed):
            link = Link(stream, self.identity.noise_key, identity_proof(self.identity))
            link.send([_HELLO, [[now(), 90_000, True]]])
            with self._changed:
                self._links[link.node_id] = link
                self._changed.notify_all()
            for frame in map(cbor2.loads, link.frames()):
                if isinstance(frame, list):
                    self._handle(link, *frame)
                elif frame["t"] == "ping":
                    link.send({"t": "pong"})

    def _handle(self, link: Link, kind: int, fields: list[Any]) -> None:
        with self._changed:
            if kind == _BEAT:
                link.send([_BEAT, [now()]])
            elif kind == _CARRY:
                self._held.append((link.node_id, read_cargo(fields[2])))
                link.send([_ANSWERS, [[[fields[0], [0, []]]]]])
            elif kind == _ANSWERS:
                for number, (answer, reason) in fields[0]:
                    self._answers[number] = [TAKEN, "busy", "incomplete", *reason][answer]
            elif kind == _PIECE:
                self._take_piece(link, *fields[0])
            self._changed.notify_all()

    def _send_pieces(self, link: Link, number: int, is_answer: bool, value: object) -> None:
        whole = cbor2.dumps(value)
        for start in range(0, len(whole), _PIECE_BYTES):
            end = start + _PIECE_BYTES
            link.send([_PIECE, [[number, is_answer, end >= len(whole), whole[start:end]]]])

    def _take_piece(self, link: Link, number: int, is_answer: bool, is_last: bool, data: bytes) -> None:
        key = (link.node_id, number, is_answer)
        self._arriving[key] = self._arriving.get(key, b"") + data
        if not is_last:
            return
        kind, fields = cbor2.loads(self._arriving.pop(key))
        if is_answer:
            self._returned[number] = [kind, fields]
        elif kind == _EXCHANGE and fields[0] in self.services:
            self._send_pieces(link, number, True, [_EXCHANGED, [self.services[fields[0]](fields[1])]])
