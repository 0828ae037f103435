"""A Meshtastic radio with its firmware's limits and silent drops, and the mesh around it.

Frames are read and written with the official client's protobuf classes, which only the tests use.
"""

import itertools
import time
from collections import deque
from dataclasses import dataclass
from typing import Any

from google.protobuf.message import DecodeError
from meshtastic.protobuf import mesh_pb2

from harness.lab import Lab
from harness.radios.port import Framing, Port
from harness.waiting import wait_for

OWN, ANN, BOB, BROADCAST = 0x11223344, 0xA1B2C3D4, 0xB0B0B0B0, 0xFFFFFFFF
TEXT, POSITION, ROUTING, TELEMETRY = 1, 3, 5, 67
MAX_RETRANSMIT, NO_CHANNEL, TOO_LARGE, DUTY_CYCLE_LIMIT, TOO_SOON, NO_KEY = 5, 6, 7, 9, 38, 39
US, EU_868, UA_868 = 1, 3, 15
_TEXT_GAP = 2.0
_QUEUE = 16
_BACKLOG = 32


@dataclass(frozen=True)
class Transmission:
    at: float
    #: A `MeshPacket`.
    packet: Any

    @property
    def text(self) -> str:
        return str(self.packet.decoded.payload.decode())


class Device:
    def __init__(self, lab: Lab, kind: str = "tcp", *, region: int = US, preset: int = 0) -> None:
        self.region = region
        self.preset = preset
        #: Each enabled slot's key.
        self.channels = {0: b"\x01", 1: bytes(range(16))}
        #: The nodes whose names and keys it has.
        self.names = {OWN: "Gateway", ANN: "Ann"}
        self.transmissions: list[Transmission] = []
        #: Texts that it said it had queued, and discarded.
        self.discarded = 0
        self.heartbeats = 0
        self.handshakes = 0
        #: Routing errors for its next packets, instead of transmitting them.
        self.errors: deque[int] = deque()
        self.has_relay = True
        self.addressee_answers = True
        self.free = _QUEUE
        self.ignored_handshakes = 0
        self.is_frozen = False
        #: Written before each frame.
        self.noise = b""
        self._client: int | None = None
        self._backlog: deque[Any] = deque(maxlen=_BACKLOG)
        self._recent_ids: deque[int] = deque(maxlen=20)
        self._last_text = float("-inf")
        self._ids = itertools.count(0x7000)
        self.port = Port(lab, kind, Framing(b"\x94\xc3", b"\x94\xc3", "big"), self._serve)
        self.port.plug_in()

    def packet(
        self, payload: str | bytes, *, sender: int = ANN, data: dict[str, int] | None = None, **fields: object
    ) -> Any:
        """A text on slot 1, unless `data` and `fields` say otherwise."""
        payload = payload.encode() if isinstance(payload, str) else payload
        usual = {"from": sender, "to": BROADCAST, "channel": 1, "id": next(self._ids), "rx_rssi": -90, "rx_snr": 5.5}
        decoded = {"portnum": TEXT, "payload": payload, **(data or {})}
        return mesh_pb2.MeshPacket(**{**usual, "hop_start": 3, "hop_limit": 2, "decoded": decoded, **fields})

    def hear(self, packet: Any) -> Any:
        """With no client that has shaken hands, it keeps the latest few."""
        with self.port.lock:
            if self._client == self.port.connections:
                self._send(packet=packet)
            else:
                self._backlog.append(packet)
        return packet

    def say(self, text: str | bytes, **fields: Any) -> Any:
        return self.hear(self.packet(text, **fields))

    def write_to_gateway(self, text: str) -> Any:
        return self.say(text, to=OWN, channel=0, pki_encrypted=True)

    def reboot(self) -> None:
        """As on a serial line, which stays open."""
        with self.port.lock:
            self._client = None
            self.port.write(b"\r\nESP-ROM:esp32s3\r\nrst:0x1 (POWERON)\r\n\x94\xff\x00")
            self._send(rebooted=True)

    def unplug(self) -> None:
        with self.port.lock:
            self._client = None
            self.port.unplug()

    def wait_transmitted(self, count: int) -> list[Transmission]:
        __tracebackhide__ = True
        return wait_for(lambda: list(self.transmissions), lambda all: len(all) >= count, what=f"{count} transmissions")

    def _send(self, **fields: Any) -> None:
        self.port.write(self.noise + self.port.framed(mesh_pb2.FromRadio(**fields).SerializeToString()))

    def _serve(self, frame: bytes) -> None:
        if self.is_frozen:
            return
        try:
            request = mesh_pb2.ToRadio.FromString(frame)
        except DecodeError:
            return
        if request.HasField("want_config_id"):
            self._introduce(request.want_config_id)
        elif self._client != self.port.connections:
            pass
        elif request.HasField("heartbeat"):
            assert request.heartbeat.nonce != 1, "that nonce makes a radio transmit"
            self.heartbeats += 1
            self._send(queueStatus={"free": self.free, "maxlen": _QUEUE})
        # A longer payload does not fit the firmware's buffer, so the frame is never read.
        elif request.HasField("packet") and len(request.packet.decoded.payload) <= 233:
            self._take(request.packet)

    def _introduce(self, nonce: int) -> None:
        if self.ignored_handshakes:
            self.ignored_handshakes -= 1
            return
        self._send(my_info={"my_node_num": OWN})
        self._send(metadata={"firmware_version": "2.7.26.abcdef"})
        for slot in range(8):
            role = 0 if slot not in self.channels else 2 if slot else 1
            self._send(channel={"index": slot, "role": role, "settings": {"psk": self.channels.get(slot, b"")}})
        lora = {
            "use_preset": True,
            "modem_preset": self.preset,
            "region": self.region,
            "hop_limit": 3,
            "tx_enabled": True,
        }
        self._send(config={"lora": lora})
        for number, name in self.names.items():
            self._send(
                node_info={"num": number, "user": {"id": f"!{number:08x}", "long_name": name, "short_name": name[:4]}}
            )
        self._send(config_complete_id=nonce)
        self.handshakes += 1
        self._client = self.port.connections
        while self._backlog:
            self._send(packet=self._backlog.popleft())

    def _take(self, packet: Any) -> None:
        if packet.id in self._recent_ids:
            return
        self._recent_ids.append(packet.id)
        now, is_direct = time.monotonic(), packet.to != BROADCAST
        self._send(
            queueStatus={
                "res": 0 if self.free else 32,
                "free": self.free,
                "maxlen": _QUEUE,
                "mesh_packet_id": packet.id,
            }
        )
        if not self.free:
            return
        if packet.decoded.portnum == TEXT and now - self._last_text < _TEXT_GAP:
            self.discarded += 1
            if getattr(packet, "from"):
                self._route(packet, OWN, TOO_SOON)
            return
        self._last_text = now
        packet.decoded.bitfield = 0
        if self.errors:
            self._route(packet, OWN, self.errors.popleft())
        elif 16 + packet.decoded.ByteSize() + 12 * is_direct > 255:
            self._route(packet, OWN, TOO_LARGE)
        elif packet.channel not in self.channels:
            self._route(packet, OWN, NO_CHANNEL)
        elif is_direct and packet.to not in self.names:
            self._route(packet, OWN, NO_KEY)
        else:
            self.transmissions.append(Transmission(now, packet))
            self._acknowledge(packet)

    def _acknowledge(self, packet: Any) -> None:
        is_answered = packet.to != BROADCAST and self.addressee_answers
        if packet.want_ack and self.has_relay:
            self._route(packet, OWN, 0)
        if packet.want_ack and is_answered:
            self._route(packet, packet.to, 0)
        if packet.want_ack and not self.has_relay and not is_answered:
            self._route(packet, OWN, MAX_RETRANSMIT)

    def _route(self, packet: Any, sender: int, error: Any) -> None:
        result = mesh_pb2.Routing(error_reason=error).SerializeToString()
        self.hear(self.packet(result, sender=sender, to=OWN, data={"portnum": ROUTING, "request_id": packet.id}))
