"""A private nats-server with JetStream."""

import json
import shutil
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from harness.api import Api
from harness.ports import LOOPBACK
from harness.process import Command, Process, run
from harness.programs import installed
from harness.waiting import TIMEOUT


class Nats(Process):
    def __init__(
        self, name: str, folder: Path, port: int, monitor_port: int, extra: Command = (), *, prefix: Command = ()
    ) -> None:
        """`prefix` puts it in another network namespace, out of reach of `client` and `monitor`."""
        self._prefix = prefix
        self.port = port
        self.url = f"nats://{LOOPBACK}:{port}"
        self.store = folder / "store"
        self._monitor = Api(monitor_port)
        options = ["--addr", LOOPBACK, "--port", str(port), "--http_port", str(monitor_port), *extra]
        options += ["--jetstream", "--store_dir", self.store]
        super().__init__(name, folder, [*prefix, installed("nats-server"), *options])

    def is_ready(self) -> bool:
        if self._prefix:
            health = f"http://{LOOPBACK}:{self._monitor.address}/healthz"
            return (
                run([*self._prefix, installed("curl"), "--fail", "--noproxy", "*", health], check=False).returncode == 0
            )
        return self._monitor.request("GET", "/healthz").status == 200

    def wipe(self) -> None:
        assert not self.running, "stop NATS before wiping it"
        shutil.rmtree(self.store)

    def stored_bytes(self) -> bytes:
        """Every file of JetStream's."""
        return b"".join(path.read_bytes() for path in sorted(self.store.rglob("*")) if path.is_file())

    @contextmanager
    def client(self) -> Iterator["NatsClient"]:
        with socket.create_connection((LOOPBACK, self.port), TIMEOUT) as stream:
            yield NatsClient(stream)

    def monitor(self, path: str) -> Any:
        """One of the server's own reports, such as `/varz`."""
        return json.loads(self._monitor.request("GET", path).body)

    def streams(self) -> list[dict[str, Any]]:
        """Each stream's `name`, `config`, `state` and `consumer_detail`."""
        report = self.monitor("/jsz?accounts=1&streams=1&consumers=1&config=1")
        return [stream for account in report.get("account_details", []) for stream in account.get("stream_detail", [])]


class NatsClient:
    """Enough of the text protocol to watch what routers publish, and to publish in their place."""

    def __init__(self, stream: socket.socket) -> None:
        self._stream = stream
        self._unread = bytearray()
        self._messages: list[tuple[str, bytes]] = []
        self._exchange(b'CONNECT {"verbose":false,"echo":false}')

    def subscribe(self, subject: str) -> None:
        self._exchange(f"SUB {subject} {subject}".encode())

    def publish(self, subject: str, payload: bytes = b"", *, reply_to: str = "") -> None:
        self._exchange(f"PUB {subject} {reply_to} {len(payload)}\r\n".encode() + payload)

    def messages(self) -> list[tuple[str, bytes]]:
        """The subject and payload of all that its subscriptions have brought so far."""
        self._exchange(b"PONG")
        return list(self._messages)

    def _exchange(self, command: bytes) -> None:
        """Returns once the server has acted on `command`."""
        self._stream.sendall(command + b"\r\nPING\r\n")
        while (line := self._take_line()) != "PONG":
            assert not line.startswith("-ERR"), line
            if line.startswith("MSG "):
                _, subject, *_, size = line.split()
                self._messages.append((subject, self._take(int(size) + 2)[:-2]))

    def _take_line(self) -> str:
        while b"\r\n" not in self._unread:
            self._read()
        return self._take(self._unread.index(b"\r\n") + 2).decode().strip()

    def _take(self, count: int) -> bytes:
        while len(self._unread) < count:
            self._read()
        taken = bytes(self._unread[:count])
        del self._unread[:count]
        return taken

    def _read(self) -> None:
        if not (data := self._stream.recv(1 << 16)):
            raise ConnectionError("nats-server hung up")
        self._unread += data
