"""A MeshCore companion radio that a test scripts, for the faults that a working one cannot be made to have."""

import hashlib
import struct
from collections import Counter
from dataclasses import dataclass

from harness.lab import Lab
from harness.radios.port import Framing, Port
from harness.waiting import wait_for

SEND_DIRECT, SEND_TO_CHANNEL, CONTACTS, SET_TIME, NEXT_MESSAGE, RESET_PATH, GET_CHANNEL = 2, 3, 4, 6, 10, 13, 31
PLAIN, COMMAND_OUTPUT, ROOM_POST = range(3)
_OK, _NOT_FOUND, _TABLE_FULL = b"\x00", b"\x01\x02", b"\x01\x03"
_MAX_TEXT = 160


@dataclass(frozen=True)
class Transmission:
    #: A channel's slot, or the start of a contact's key.
    to: int | bytes
    time: int
    text: bytes
    attempt: int = 0

    @property
    def ack(self) -> bytes:
        return hashlib.sha256(struct.pack("<IB", self.time, self.attempt) + self.text).digest()[:4]


class Companion:
    def __init__(self, lab: Lab, kind: str = "tcp", *, name: str = "GW", kilohertz: int = 910_525) -> None:
        self.name = name
        self.kilohertz = kilohertz
        self.channels = {1: b"k" * 16}
        self.contacts: list[bytes] = []
        self.inbox: list[bytes] = []
        self.transmissions: list[Transmission] = []
        self.commands: Counter[int] = Counter()
        #: How many more of each command get no answer.
        self.ignores: Counter[int] = Counter()
        #: Whether sends find its queue full.
        self.is_busy = False
        self.is_frozen = False
        #: Written before each frame.
        self.noise = b""
        self.port = Port(lab, kind, Framing(b"<", b">", "little"), self._serve)
        self.port.plug_in()

    def hear(self, frame: bytes, *, tells: bool = True) -> None:
        with self.port.lock:
            self.inbox.append(frame)
            if tells:
                self._send(b"\x83")

    def hear_channel(self, text: str | bytes, *, slot: int = 1, path: int = 0, time: int = 1_700_000_000) -> None:
        text = text.encode() if isinstance(text, str) else text
        self.hear(struct.pack("<Bb2xBBBI", 0x11, 25, slot, path, PLAIN, time) + text)

    def hear_direct(self, key: bytes, text: bytes, *, kind: int = PLAIN, time: int = 1_700_000_000) -> None:
        self.hear(struct.pack("<Bb2x6sBBI", 0x10, 25, key, 0xFF, kind, time) + text)

    def acknowledge(self, transmission: Transmission) -> None:
        self._send(b"\x82" + transmission.ack + bytes(4))

    def wait_transmitted(self, count: int) -> list[Transmission]:
        __tracebackhide__ = True
        return wait_for(lambda: list(self.transmissions), lambda all: len(all) >= count, what=f"{count} transmissions")

    def _send(self, body: bytes) -> None:
        self.port.write(self.noise + self.port.framed(body))

    def _serve(self, frame: bytes) -> None:
        if not frame or self.is_frozen:
            return
        self.commands[frame[0]] += 1
        if self.ignores[frame[0]]:
            self.ignores[frame[0]] -= 1
            return
        for reply in self._answer(frame[0], frame[1:]):
            self._send(reply)

    def _answer(self, command: int, body: bytes) -> list[bytes]:
        if command == 0x16:
            return [b"\x0d\x0d\x32\x08" + bytes(76)]
        if command == 0x01:
            return [b"\x05" + bytes(47) + struct.pack("<IIBB", self.kilohertz, 62_500, 7, 5) + self.name.encode()]
        if command == GET_CHANNEL:
            return [b"\x12" + body + bytes(32) + self.channels.get(body[0], bytes(16)) if body[0] < 8 else _NOT_FOUND]
        if command == CONTACTS:
            return [b"\x02" + bytes(4), *(b"\x03" + key + bytes(115) for key in self.contacts), b"\x04" + bytes(4)]
        if command == NEXT_MESSAGE:
            return [self.inbox.pop(0) if self.inbox else b"\x0a"]
        if command in (SEND_DIRECT, SEND_TO_CHANNEL):
            return [self._transmit(command, body)]
        if command == 0x38:
            return [b"\x18\x01" + struct.pack("<hbbII", -110, -71, 25, 12, 34) if body == b"\x01" else b"\x01\x01"]
        return [_OK if command in (SET_TIME, RESET_PATH) else b"\x01\x01"]

    def _transmit(self, command: int, body: bytes) -> bytes:
        _, number, time = struct.unpack_from("<BBI", body)
        if self.is_busy:
            return _TABLE_FULL if command == SEND_DIRECT else _NOT_FOUND
        if command == SEND_TO_CHANNEL:
            self.transmissions.append(Transmission(number, time, (f"{self.name}: ".encode() + body[6:])[:_MAX_TEXT]))
            return _OK
        prefix, text = body[6:12], body[12:]
        if not any(key.startswith(prefix) for key in self.contacts):
            return _NOT_FOUND
        if len(text) > _MAX_TEXT:
            return _TABLE_FULL
        self.transmissions.append(sent := Transmission(prefix, time, text, number))
        return b"\x06\x01" + sent.ack + struct.pack("<I", 1000)
