"""The side of a radio that faces its client: a TCP port or a serial line, with frames of a marker and a length."""

import os
import pty
import select
import socket
import threading
import tty
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

from harness.lab import Lab
from harness.ports import LOOPBACK


@dataclass(frozen=True)
class Framing:
    to_radio: bytes
    from_radio: bytes
    order: Literal["big", "little"]


class Port:
    """It has one client, and a new connection evicts the old. `serve` is called with each frame."""

    def __init__(self, lab: Lab, kind: str, framing: Framing, serve: Callable[[bytes], None]) -> None:
        assert kind in ("tcp", "serial")
        self.kind = kind
        self.number = lab.port()
        self.path = lab.folder("dev") / "ttyUSB0"
        self.url = f"tcp://{LOOPBACK}:{self.number}" if kind == "tcp" else f"serial://{self.path}"
        self.connections = 0
        #: Held while `serve` runs.
        self.lock = threading.RLock()
        self._framing = framing
        self._serve = serve
        self._listener: socket.socket | None = None
        self._client: int | None = None
        self._far_end: int | None = None
        self._unread = b""
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)
        lab.at_close(self._close)

    def plug_in(self) -> None:
        with self.lock:
            if self.kind == "tcp":
                self._listener = socket.create_server((LOOPBACK, self.number))
            else:
                # The far end stays open here too, or the line would hang up between two clients.
                self._client, self._far_end = pty.openpty()
                tty.setraw(self._far_end)
                self.path.symlink_to(os.ttyname(self._far_end))
            if self._thread.ident is None:
                self._thread.start()

    def unplug(self) -> None:
        with self.lock:
            self._hang_up()
            self.path.unlink(missing_ok=True)
            if self._listener:
                # Closing alone leaves it listening while the other thread selects on it.
                self._listener.shutdown(socket.SHUT_RDWR)
                self._listener.close()
            if self._far_end is not None:
                os.close(self._far_end)
            self._listener = self._far_end = None

    def write(self, data: bytes) -> None:
        with self.lock, suppress(OSError):
            while data and self._client is not None:
                data = data[os.write(self._client, data) :]

    def framed(self, body: bytes) -> bytes:
        return self._framing.from_radio + len(body).to_bytes(2, self._framing.order) + body

    def send(self, body: bytes) -> None:
        self.write(self.framed(body))

    def _hang_up(self) -> None:
        if self._client is not None:
            os.close(self._client)
        self._client, self._unread = None, b""

    def _close(self) -> None:
        self._closing.set()
        self.unplug()

    def _run(self) -> None:
        while not self._closing.is_set():
            with suppress(OSError, ValueError):
                select.select([each for each in (self._listener, self._client) if each is not None], [], [], 0.05)
            with self.lock:
                if self._listener and select.select([self._listener], [], [], 0)[0]:
                    self._hang_up()
                    self._client = self._listener.accept()[0].detach()
                    self.connections += 1
                if self._client is not None and select.select([self._client], [], [], 0)[0]:
                    self._read(self._client)

    def _read(self, client: int) -> None:
        data = b""
        with suppress(OSError):
            data = os.read(client, 4096)
        if not data:
            return self._hang_up()
        self._unread += data
        marker = self._framing.to_radio
        while (start := self._unread.find(marker)) >= 0:
            body = start + len(marker) + 2
            end = body + int.from_bytes(self._unread[body - 2 : body], self._framing.order)
            if len(self._unread) < end:
                break
            frame, self._unread = self._unread[body:end], self._unread[end:]
            self._serve(frame)
