"""A stand-in for signal-cli's daemon and the service behind it. It needs only the standard library.

Like the real one it forgets a message once it has written it, answers requests in any order, and can fail for single
members of a group. Unlike the real one it refuses a parameter that it does not know.
"""

import base64
import itertools
import json
import re
import socketserver
import sys
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from http.server import BaseHTTPRequestHandler
from io import BufferedIOBase
from typing import Any

Json = dict[str, Any]

ACCOUNT, OWN_UUID = "+12025550100", "5b1f0c3e-0000-4000-8000-0000000000ff"
GROUP = base64.b64encode(bytes(range(32))).decode()
ANN, BOB = (f"5b1f0c3e-0000-4000-8000-00000000000{digit}" for digit in "12")
NUMBERS = {ANN: "+12025550171", BOB: "+12025550172", OWN_UUID: ACCOUNT}

_ADDRESSED = {"recipient", "groupId"}
_PARAMETERS = {
    "version": set(),
    "listGroups": set(),
    "subscribeReceive": set(),
    "unsubscribeReceive": {"subscription"},
    "getAttachment": {"id"},
    "send": _ADDRESSED | {"message", "attachments", "quoteTimestamp", "quoteAuthor", "quoteMessage", "editTimestamp"},
    "sendReaction": _ADDRESSED | {"emoji", "targetAuthor", "targetTimestamp", "remove"},
    "remoteDelete": _ADDRESSED | {"targetTimestamp"},
}
_DATA_URI = re.compile(r"data:[\w.+-]+/[\w.+-]+;filename=[^;,/]+;base64,[A-Za-z0-9+/=]*")


class RpcError(Exception):
    def __init__(self, code: int, message: str, data: Json | None = None) -> None:
        self.error = {"code": code, "message": message, "data": data}


class Daemon:
    def __init__(self, mode: str = "manual") -> None:
        assert mode in ("manual", "on-start")
        self.mode = mode
        #: The calls that reached at least one recipient, with their `method` and `timestamp`.
        self.sent: list[Json] = []
        self.attempts = 0
        #: What was wrong with requests.
        self.complaints: list[str] = []
        self.files: dict[str, bytes] = {}
        self.groups = {GROUP: [ANN, BOB]}
        #: By recipient, what replaces `SUCCESS` in their result.
        self.failures: dict[str, Json] = {}
        #: For the next sends.
        self.errors: deque[RpcError] = deque()
        #: Called before a send is answered, on its own thread.
        self.on_send: Callable[[Json], object] = lambda call: None
        self.most_at_once = 0
        self.is_frozen = False
        self.waiting: deque[Json] = deque()
        self.lock = threading.RLock()
        self._listeners: dict[tuple[object, object], Callable[[Json], None]] = {}
        self._numbers = itertools.count()
        self._times = itertools.count(int(time.time() * 1000))
        self._sending = 0

    def now(self) -> int:
        return next(self._times)

    @property
    def subscribers(self) -> int:
        return len(self._listeners)

    def arrive(self, received: Json) -> None:
        with self.lock:
            self.waiting.append({"account": ACCOUNT, **received})
            self._flush()

    def _flush(self) -> None:
        while self.waiting and (self._listeners or self.mode == "on-start"):
            received = self.waiting.popleft()
            for listener in self._listeners.values():
                with suppress(OSError):
                    listener(received)

    def _listen(self, key: tuple[object, object], listener: Callable[[Json], None] | None) -> None:
        with self.lock:
            self._listeners.pop(key, None)
            if listener:
                self._listeners[key] = listener
                self._flush()

    def _check(self, method: str, params: Json) -> None:
        if method not in _PARAMETERS:
            raise RpcError(-32601, "Method not implemented")
        if params.pop("account", ACCOUNT) != ACCOUNT:
            raise RpcError(-32602, "Specified account does not exist")
        faults = [f"unknown parameter {name}" for name in params.keys() - _PARAMETERS[method]]
        faults += [f"{name} is no number" for name in params if "Timestamp" in name and type(params[name]) is not int]
        faults += ["it would read a path" for uri in params.get("attachments", ()) if not _DATA_URI.fullmatch(uri)]
        faults += ["a quote needs its author"] * (("quoteTimestamp" in params) != ("quoteAuthor" in params))
        if faults:
            self.complaints += faults
            raise RpcError(-1, faults[0])

    def answer(self, request: Json, write: Callable[[Json], None] | None) -> Json:
        """`write` is the socket's, for notifications."""
        method, params = request["method"], request.get("params", {})
        try:
            self._check(method, params)
            outcome = {"result": self._call(method, params, write)}
        except RpcError as refusal:
            outcome = {"error": refusal.error}
        return {"jsonrpc": "2.0", **outcome, "id": request["id"]}

    def _call(self, method: str, params: Json, write: Callable[[Json], None] | None) -> Any:
        if method == "version":
            return {"version": "0.14.6"}
        if method == "listGroups":
            return [{"id": group, "name": "Test", "isMember": True} for group in self.groups]
        if method == "getAttachment":
            if params["id"] not in self.files:
                raise RpcError(-1, "Unable to find attachment with ID")
            return {"data": base64.b64encode(self.files[params["id"]]).decode()}
        if "ubscribeReceive" not in method:
            return self._send(method, params)
        if write is None:
            raise RpcError(-32601, "Method not implemented")
        if method == "unsubscribeReceive":
            self._listen((write, params["subscription"]), None)
            return {}
        number = next(self._numbers)

        def notify(received: Json) -> None:
            write({"jsonrpc": "2.0", "method": "receive", "params": {"subscription": number, "result": received}})

        self._listen((write, number), notify)
        return number

    def _send(self, method: str, params: Json) -> Json:
        self.attempts += 1
        if self.errors:
            raise self.errors.popleft()
        if "groupId" in params and params["groupId"] not in self.groups:
            raise RpcError(-1, f"Failed to send message: Group not found: {params['groupId']}")
        results = [
            {"recipientAddress": {"uuid": person, "number": NUMBERS.get(person), "username": None}, "type": "SUCCESS"}
            | self.failures.get(person, {})
            for person in params.get("recipient") or self.groups[params["groupId"]]
        ]
        response = {"timestamp": self.now(), "results": results}
        if "SUCCESS" not in (kinds := {result["type"] for result in results}):
            code = -4 if kinds == {"IDENTITY_FAILURE"} else -5 if kinds == {"RATE_LIMIT_FAILURE"} else -1
            raise RpcError(code, "Failed to send message", {"response": response})
        with self.lock:
            self.sent.append(call := {"method": method, "timestamp": response["timestamp"], **params})
            self._sending += 1
            self.most_at_once = max(self.most_at_once, self._sending)
        self.on_send(call)
        with self.lock:
            self._sending -= 1
        return response

    def serve_lines(self, reader: BufferedIOBase, writer: BufferedIOBase) -> None:
        def write(frame: Json) -> None:
            with self.lock, suppress(OSError, ValueError):
                writer.write(json.dumps(frame).encode() + b"\n")

        if self.mode == "on-start":
            self._listen((write, None), lambda it: write({"jsonrpc": "2.0", "method": "receive", "params": it}))
        with suppress(OSError):
            for line in reader:
                if not self.is_frozen:
                    threading.Thread(target=lambda it: write(self.answer(it, write)), args=[json.loads(line)]).start()
        with self.lock:
            self._listeners = {key: it for key, it in self._listeners.items() if key[0] is not write}

    def handler(self, transport: str) -> type[socketserver.StreamRequestHandler]:
        daemon = self

        class Lines(socketserver.StreamRequestHandler):
            def handle(self) -> None:
                daemon.serve_lines(self.rfile, self.wfile)

        class Http(BaseHTTPRequestHandler):
            def log_message(self, format: str, *arguments: object) -> None:
                pass

            def do_POST(self) -> None:
                if self.path != "/api/v1/rpc" or self.headers["Content-Type"] != "application/json":
                    return self.send_error(415)
                request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                body = json.dumps(daemon.answer(request, None)).encode()
                self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body))

            def do_GET(self) -> None:
                if self.path != f"/api/v1/events?account=%2B{ACCOUNT[1:]}":
                    return self.send_error(400)
                self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n\r\n:\n")

                def notify(received: Json) -> None:
                    self.wfile.write(f"event:receive\ndata:{json.dumps(received)}\n\n".encode())

                daemon._listen((self, None), notify)
                with suppress(OSError):
                    self.rfile.read()
                daemon._listen((self, None), None)

        return Http if transport == "http" else Lines


if __name__ == "__main__":
    (path,) = (argument.removeprefix("--socket=") for argument in sys.argv if argument.startswith("--socket="))
    socketserver.ThreadingUnixStreamServer(path, Daemon().handler("socket")).serve_forever()
