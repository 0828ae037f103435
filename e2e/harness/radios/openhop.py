"""A MeshCore mesh of `openhop-core`'s radios: other people's packets, keys and companion protocol."""

import asyncio
import secrets
import threading
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

from openhop_core import LocalIdentity
from openhop_core.companion import CompanionFrameServer, CompanionRadio

from harness.lab import Lab
from harness.ports import LOOPBACK
from harness.waiting import TIMEOUT, wait_for

T = TypeVar("T")
SLOT = 1
RSSI, SNR = -80, 6.25


class _Antenna:
    def __init__(self, air: list["_Antenna"]) -> None:
        self._air = air
        self._receive: Callable[[bytes, int, float], object] | None = None
        air.append(self)

    def set_rx_callback(self, callback: Callable[[bytes, int, float], object]) -> None:
        self._receive = callback

    def get_last_rssi(self) -> int:
        return RSSI

    def get_last_snr(self) -> float:
        return SNR

    async def send(self, data: bytes) -> dict[str, object]:
        for other in self._air:
            if other is not self and other._receive:
                other._receive(data, RSSI, SNR)
        return {}


class Station:
    def __init__(self, mesh: "Mesh", radio: Any, key: bytes) -> None:
        self.key = key
        self.radio = radio
        self._mesh = mesh
        self._heard: list[str] = []

    def say(self, text: str) -> None:
        assert self._mesh.run(self.radio.send_channel_message(SLOT, text))

    def write_to(self, other: "Station", text: str) -> None:
        self._mesh.run(self.radio.send_text_message(other.key, text, wait_for_ack=False))

    def heard(self) -> list[str]:
        """The texts that it has received, on the channel or directly."""

        async def fetch() -> None:
            while message := self.radio.sync_next_message():
                self._heard.append(message.text)

        self._mesh.run(fetch())
        return list(self._heard)

    def wait_heard(self, count: int) -> list[str]:
        __tracebackhide__ = True
        return wait_for(self.heard, lambda texts: len(texts) >= count, what=f"{count} texts")


class Mesh:
    """A gateway's radio at `url`, and a person's. They share a channel and are each other's contacts."""

    def __init__(self, lab: Lab) -> None:
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, daemon=True).start()
        lab.at_close(lambda: self._loop.call_soon_threadsafe(self._loop.stop))
        air: list[_Antenna] = []
        channel_key, port = secrets.token_bytes(16), lab.port()
        self.url = f"tcp://{LOOPBACK}:{port}"
        self.gateway, self.person = (self.run(self._station(air, name, channel_key)) for name in ("GW", "Ann"))

        async def serve() -> Any:
            server = CompanionFrameServer(self.gateway.radio, "01", port=port, bind_address=LOOPBACK)
            await server.start()
            return server

        server = self.run(serve())
        lab.at_close(lambda: self.run(self._stop(server)))
        for station, other in [(self.gateway, self.person), (self.person, self.gateway)]:
            self.run(station.radio.advertise())
            wait_for(other.radio.get_contact_count, what="an advert")

    def run(self, work: Coroutine[Any, Any, T]) -> T:
        return asyncio.run_coroutine_threadsafe(work, self._loop).result(TIMEOUT)

    async def _station(self, air: list[_Antenna], name: str, channel_key: bytes) -> Station:
        identity = LocalIdentity(secrets.token_bytes(32))
        radio = CompanionRadio(_Antenna(air), identity, node_name=name)
        radio.set_channel(SLOT, "general", channel_key)
        await radio.start()
        return Station(self, radio, identity.get_public_key())

    async def _stop(self, server: Any) -> None:
        for part in (server, self.gateway.radio, self.person.radio):
            await part.stop()
