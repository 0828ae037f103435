"""A client for the admin API, over TCP, TLS or the Unix socket."""

import http.client
import json as jsonlib
import re
import socket
import ssl
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode

from harness.ports import LOOPBACK
from harness.waiting import TIMEOUT


@dataclass(frozen=True)
class Response:
    status: int
    #: By lower-case name.
    headers: dict[str, str]
    body: bytes

    @property
    def text(self) -> str:
        return self.body.decode(errors="replace")

    @property
    def json(self) -> Any:
        return jsonlib.loads(self.body)

    def ok(self) -> Any:
        """The JSON of a successful answer."""
        __tracebackhide__ = True
        assert 200 <= self.status < 300, f"HTTP {self.status}: {self.text}"
        return self.json if self.body else None


class Metrics:
    """One scrape. Names leave out the `relayfabric_` prefix."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.samples = [
            (name, dict(re.findall(r'(\w+)="((?:[^"\\]|\\.)*)"', labels)), float(value))
            for name, labels, value in re.findall(r"(?m)^relayfabric_(\w+)(\{.*\})? (\S+)$", text)
        ]

    def value(self, name: str, /, **labels: str) -> float:
        """The sum of the samples with these labels, or 0 if there is none."""
        return sum(value for found, has, value in self.samples if found == name and labels.items() <= has.items())


@dataclass(frozen=True)
class Api:
    #: A loopback port, or the path of a Unix socket.
    address: int | Path
    token: str | None = None
    #: Turns TLS on.
    ca_file: Path | None = None
    #: The loopback address that its connections come from.
    source: str | None = None

    def with_token(self, token: str | None) -> "Api":
        return replace(self, token=token)

    def connect(self, timeout: float = TIMEOUT) -> socket.socket:
        """A bare connection, for a test that writes its own bytes."""
        if isinstance(self.address, Path):
            return connect_unix(self.address, timeout)
        stream = socket.create_connection((LOOPBACK, self.address), timeout, (self.source, 0) if self.source else None)
        stream.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if self.ca_file is None:
            return stream
        return ssl.create_default_context(cafile=self.ca_file).wrap_socket(stream, server_hostname=LOOPBACK)

    def request(
        self,
        method: str,
        path: str,
        *,
        json: object = None,
        body: str | bytes | None = None,
        headers: Mapping[str, str] | None = None,
        timeout: float = TIMEOUT,
    ) -> Response:
        """Any answer, whatever its status."""
        sent = self._authorization()
        if json is not None:
            body = jsonlib.dumps(json)
            sent["Content-Type"] = "application/json"
        connection = http.client.HTTPConnection(LOOPBACK, self.address if isinstance(self.address, int) else None)
        connection.sock = self.connect(timeout)
        try:
            connection.request(
                method, path, body.encode() if isinstance(body, str) else body, sent | dict(headers or {})
            )
            answer = connection.getresponse()
            return Response(answer.status, {name.lower(): value for name, value in answer.getheaders()}, answer.read())
        finally:
            connection.close()

    def attach(self, adapter: str) -> tuple[int, socket.socket]:
        """Asks to upgrade to the plugin protocol. After a 101, frames follow on the socket."""
        headers = {"Host": LOOPBACK, "Connection": "upgrade", "Upgrade": "relayfabric-plugin/1"} | self._authorization()
        lines = [
            f"GET /v1/adapters/{adapter}/attach HTTP/1.1",
            *(f"{name}: {value}" for name, value in headers.items()),
        ]
        stream = self.connect()
        stream.sendall("\r\n".join([*lines, "", ""]).encode())
        head = b""
        # A byte at a time, so as not to swallow the first frame.
        while not head.endswith(b"\r\n\r\n"):
            if not (byte := stream.recv(1)):
                stream.close()
                raise ConnectionError(f"the node hung up after {head!r}")
            head += byte
        return int(head.split()[1]), stream

    def _authorization(self) -> dict[str, str]:
        return {} if self.token is None else {"Authorization": f"Bearer {self.token}"}

    # The rest insist on success, and return the answer's JSON.

    def get(self, path: str, **query: object) -> Any:
        return self.request("GET", f"{path}?{urlencode(query)}" if query else path).ok()

    def post(self, path: str, json: object = None) -> Any:
        return self.request("POST", path, json=json).ok()

    def delete(self, path: str) -> Any:
        return self.request("DELETE", path).ok()

    def apply(self, manifests: str) -> Any:
        return self.request("POST", "/v1/resources", body=manifests, headers={"Content-Type": "application/yaml"}).ok()

    def send(self, source: str, body: str, **fields: object) -> Any:
        """Returns the receipt."""
        return self.post("/v1/messages", {"source": source, "body": body, **fields})

    def pull(self, endpoint: str, **options: int | str) -> list[Any]:
        """`endpoint` is without `api:`."""
        return list(self.post(f"/v1/endpoints/{quote(endpoint, safe='')}/pull", options)["deliveries"])

    def ack(self, endpoint: str, deliveries: list[Any], *, verb: str = "ack") -> Any:
        leases = [delivery["lease"] for delivery in deliveries]
        return self.post(f"/v1/endpoints/{quote(endpoint, safe='')}/{verb}", {"leases": leases})

    def nack(self, endpoint: str, deliveries: list[Any]) -> Any:
        return self.ack(endpoint, deliveries, verb="nack")

    def receive(self, endpoint: str, count: int) -> list[Any]:
        """Pulls and acknowledges exactly `count` deliveries."""
        __tracebackhide__ = True
        received: list[Any] = []
        while len(received) < count:
            pulled = self.pull(endpoint, max=min(count - len(received), 1000), wait_secs=50, lease_secs=600)
            assert pulled, f"api:{endpoint} gave {len(received)} of {count} deliveries"
            self.ack(endpoint, pulled)
            received += pulled
        return received

    def queue(self) -> dict[str, int]:
        """Deliveries by state."""
        return dict(self.get("/v1/queue"))

    def deliveries(self, **query: object) -> list[Any]:
        """The newest thousand that match, oldest first."""
        return list(reversed(self.get("/v1/queue", limit=1000, **query)["deliveries"]))

    def trace(self, message_id: str) -> Any:
        return self.get(f"/v1/messages/{message_id}")

    def plugin(self, name: str) -> Any:
        return self.get("/v1/plugins")[name]

    def adapter_token(self, adapter: str, name: str | None = None) -> str:
        return str(self.post("/v1/tokens", {"name": name or adapter, "adapter": adapter})["token"])

    def metrics(self) -> Metrics:
        answer = self.request("GET", "/metrics")
        assert answer.status == 200, f"HTTP {answer.status}: {answer.text}"
        return Metrics(answer.text)


def connect_unix(path: Path, timeout: float = TIMEOUT) -> socket.socket:
    stream = socket.socket(socket.AF_UNIX)
    try:
        stream.connect(str(path))
    except OSError:
        stream.close()
        raise
    stream.settimeout(timeout)
    return stream
