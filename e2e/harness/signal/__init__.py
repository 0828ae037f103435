"""Signal on loopback, through a stand-in for signal-cli. See docs/testing.md."""

import socket
import socketserver
import threading
from contextlib import suppress
from typing import Any

from harness.lab import Lab
from harness.ports import LOOPBACK
from harness.signal import schema
from harness.signal.daemon import ACCOUNT, ANN, GROUP, NUMBERS, Daemon, Json, RpcError
from harness.waiting import wait_for


def named(person: str, prefix: str) -> Json:
    """As the daemon names somebody: the bare field has their number whenever that is known."""
    return {prefix: NUMBERS[person], f"{prefix}Number": NUMBERS[person], f"{prefix}Uuid": person}


class Signal(Daemon):
    """`transport` is `socket`, `tcp` or `http`."""

    def __init__(self, lab: Lab, transport: str = "socket", mode: str = "manual") -> None:
        super().__init__(mode)
        self._transport, self._port, self._path = transport, lab.port(), lab.folder("signal") / "socket"
        self.url = f"unix://{self._path}" if transport == "socket" else f"{transport}://{LOOPBACK}:{self._port}"
        self.settings = {"account": ACCOUNT, "groups": {"general": GROUP}, "rpc_url": self.url}
        self._clients: list[socket.socket] = []
        self.start()
        lab.at_close(self.stop)

    def start(self) -> None:
        clients, is_unix = self._clients, self._transport == "socket"

        class Server(socketserver.ThreadingTCPServer):
            address_family = socket.AF_UNIX if is_unix else socket.AF_INET
            allow_reuse_address = daemon_threads = True
            request_queue_size = 64

            def verify_request(self, request: Any, client_address: object) -> bool:
                clients.append(request)
                return True

        address: Any = str(self._path) if is_unix else (LOOPBACK, self._port)
        self._server = Server(address, self.handler(self._transport))
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()

    def stop(self) -> None:
        self._server.shutdown()
        self._server.socket.close()
        self._path.unlink(missing_ok=True)
        for client in self._clients:
            with suppress(OSError):
                client.shutdown(socket.SHUT_RDWR)

    def _send(self, method: str, params: Json) -> Json:
        try:
            response = super()._send(method, params)
        except RpcError as refusal:
            if isinstance(data := refusal.error["data"], dict):
                schema.RESPONSE.validate(data["response"])
            raise
        schema.RESPONSE.validate(response)
        return response

    def data(self, text: str | None, *, group: str | None = GROUP, **fields: object) -> Json:
        usual = {"timestamp": self.now(), "expiresInSeconds": 0, "isExpirationUpdate": False, "viewOnce": False}
        where = (
            {"groupInfo": {"groupId": group, "groupName": "Test", "revision": 4, "type": "DELIVER"}} if group else {}
        )
        return {**usual, "message": text, **where, **fields}

    def envelope(self, sender: str = ANN, **content: Json) -> Json:
        times = dict.fromkeys(["timestamp", "serverReceivedTimestamp", "serverDeliveredTimestamp"], self.now())
        received = {
            "envelope": {**named(sender, "source"), "sourceName": "Test User", "sourceDevice": 1, **times, **content}
        }
        schema.RECEIVED.validate(received)
        return received

    def say(self, text: str | None, *, sender: str = ANN, **fields: Any) -> int:
        """In the group, unless `group` is `None`. Returns its timestamp."""
        data = self.data(text, **fields)
        self.arrive(self.envelope(sender, dataMessage=data))
        return int(data["timestamp"])

    def file(self, data: bytes | None, mime: str = "image/jpeg", **fields: object) -> Json:
        """An entry for `attachments`. Without data, its download has failed."""
        entry = {"contentType": mime, "filename": None, "id": f"file{self.now()}.bin", "caption": None}
        numbers = {"size": data and len(data), "width": None, "height": None, "uploadTimestamp": None}
        if data is not None:
            self.files[str(fields.get("id", entry["id"]))] = data
        return {**entry, **numbers, **fields}

    def confirm(self, call: Json) -> None:
        receipt = {"when": self.now(), "isDelivery": True, "isRead": False, "isViewed": False}
        self.arrive(self.envelope(receiptMessage={**receipt, "timestamps": [call["timestamp"]]}))

    def wait_sent(self, count: int) -> list[Json]:
        __tracebackhide__ = True
        sent = wait_for(
            lambda: list(self.sent), lambda sent: len(sent) >= count or self.complaints, what=f"{count} sends"
        )
        assert not self.complaints
        return sent
