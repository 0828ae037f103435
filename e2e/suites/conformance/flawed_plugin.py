"""A mirror with every extension, which keeps to the protocol except for the flaws that its arguments name."""

import itertools
import os
import select
import signal
import socket
import sys
import time
from contextlib import suppress
from datetime import UTC, datetime

import cbor2

FLAWS = set(sys.argv[1:])
EXTENSIONS = ["ack", "credit", "results", "health", "envelope", "checkpoints", "lease"]
MAX_PAYLOAD = 200
CAPABILITIES = {"attachments": True, "direct_messages": True, "reactions": True, "max_payload": MAX_PAYLOAD}

# These outlive a connection.
waiting = []
unsettled = {}
numbers = itertools.count(1)


def flawed(flaw, wrong, right):
    return wrong if flaw in FLAWS else right


def hang():
    time.sleep(600)


class Connection:
    def __init__(self):
        self.stream = socket.socket(socket.AF_UNIX)
        self.stream.connect(os.environ["RELAYFABRIC_SOCKET"])
        self.agreed = []
        self.credit = None
        self.held = False
        self.lease_ends = None
        self.draining = False
        self.unacknowledged = {}
        self.is_slow = "hears-late" in FLAWS
        self.is_opening = "opens-late" in FLAWS

    def write(self, *frames):
        bodies = [cbor2.dumps(frame) for frame in frames]
        order = flawed("little-endian", "little", "big")
        self.stream.sendall(b"".join(len(body).to_bytes(4, order) + body for body in bodies))

    def read(self):
        patience = None if self.lease_ends is None else max(0, self.lease_ends - time.monotonic())
        if not select.select([self.stream], [], [], patience)[0]:
            raise ConnectionError("the lease ran out")
        if not (prefix := self.stream.recv(4, socket.MSG_WAITALL)):
            if "lingers" in FLAWS:
                hang()
            raise ConnectionError("the node hung up")
        return cbor2.loads(self.stream.recv(int.from_bytes(prefix, "big"), socket.MSG_WAITALL))

    def greet(self):
        hello = {
            "t": "hello",
            "plugin": flawed("fixed-name", "mirror", os.environ["RELAYFABRIC_PLUGIN_NAME"]),
            "version": "1.0",
            "protocol_version": flawed("version-2", 2, 1),
            "capabilities": CAPABILITIES | {"replies": not FLAWS & {"v1", "checkpoints-alone"}},
            "extensions": flawed("v1", [], flawed("checkpoints-alone", ["checkpoints"], EXTENSIONS)),
            "window": flawed("no-window", 0, 8),
        }
        if "replies-alone" in FLAWS:
            hello["extensions"] = ["ack"]
        if "waits-for-node" not in FLAWS:
            self.write(flawed("no-hello", {"t": "pong"}, hello))
        answer = self.read()
        if answer["error"]:
            if "ignores-refusal" not in FLAWS:
                sys.exit(1)
            self.write({"t": "gauges", "gauges": {}})
        self.agreed = answer.get("extensions", [])
        self.credit = flawed("ignores-credit", None, answer.get("credit", {}).get("messages"))
        if "lease" not in self.agreed or "no-standby" in FLAWS:
            self.open_backend()

    def open_backend(self):
        self.held = True
        if flawed("assumes-health", True, "health" in self.agreed) and "silent-health" not in FLAWS:
            self.write({"t": "health", "state": flawed("backend-down", "down", "healthy"), "detail": "no radio\x1b"})
        if "checkpoints-first" in FLAWS and "checkpoints" in self.agreed:
            waiting[:0] = [{"t": "checkpoint", "key": f"key{number}", "value": "set"} for number in range(self.credit)]
        if "unknown-frame" in FLAWS and self.agreed:
            self.write({"t": "telemetry"})
        while "floods" in FLAWS:
            self.write(*[{"t": "gauges", "gauges": {}}] * 100)

    def serve(self):
        self.greet()
        while not (self.draining and not waiting and not self.unacknowledged):
            frame = self.read()
            if handler := getattr(self, f"on_{frame['t']}", None):
                handler(frame)
            elif "strict-frames" in FLAWS:
                sys.exit(1)
            self.submit()

    def submit(self):
        frames = []
        while waiting and self.held and (self.credit is None or len(self.unacknowledged) < self.credit):
            frames.append(message := waiting.pop(0))
            if "ack" in self.agreed and "no-seq" not in FLAWS:
                message["seq"] = flawed("same-seq", 1, next(numbers))
                self.unacknowledged[message["seq"]] = message
        self.write(*frames)

    def on_inbound_ack(self, frame):
        for ack in frame["acks"]:
            self.unacknowledged.pop(ack["seq"], None)

    def on_settled(self, frame):
        for corr in frame["corrs"]:
            unsettled.pop(corr, None)

    def on_ping(self, _):
        if "dies-on-ping" in FLAWS:
            sys.exit(1)
        if "ignores-ping" not in FLAWS:
            self.write({"t": "pong"})

    def on_lease(self, frame):
        if "outstays-lease" not in FLAWS:
            self.lease_ends = time.monotonic() + frame["ttl_ms"] / 1000
        if frame["held"] and not self.held:
            if "resumes-at-cursor" in FLAWS:
                cursor = int(frame.get("checkpoints", {}).get("feed", 0))
                waiting[:] = [message for message in waiting if int(message["id"]) > cursor]
            self.open_backend()
        if frame["held"] or "mute-standby" not in FLAWS:
            self.write({"t": "pong"})

    def on_drain(self, _):
        self.draining = "ignores-drain" not in FLAWS

    def on_shutdown(self, _):
        if "ignores-shutdown" not in FLAWS:
            sys.exit(flawed("bad-status", 3, 0))

    def on_send(self, frame):
        if self.is_opening and not self.agreed:
            self.is_opening = False
            time.sleep(5)
        if "strict-keys" in FLAWS and "from_a_later_version" in frame:
            sys.exit(1)
        if "no-result" in FLAWS or ("drops-on-drain" in FLAWS and self.is_drain_next()):
            return
        key = flawed("by-message-id", frame.get("message_id", frame["corr"]), frame["corr"])
        if key not in unsettled or "forgets-results" in FLAWS:
            unsettled[key] = self.transmit(frame)
        corr = flawed("float-corr", int(float(frame["corr"])), flawed("text-corr", str(frame["corr"]), frame["corr"]))
        self.write({"t": "delivery_result", "corr": flawed("own-corr", 7, corr)} | unsettled[key])
        if self.is_slow:
            self.is_slow = False
            time.sleep(1)

    def on_send_direct(self, frame):
        if "ignores-direct" not in FLAWS:
            self.write({"t": "delivery_result", "corr": frame["corr"], "delivered": frame["native_ref"] == "n1"})

    def is_drain_next(self):
        with suppress(BlockingIOError):
            return b"drain" in self.stream.recv(64, socket.MSG_PEEK | socket.MSG_DONTWAIT)

    def transmit(self, frame):
        expiry = frame.get("expires_at")
        if expiry and datetime.fromisoformat(expiry) < datetime.now(UTC) and "ignores-expiry" not in FLAWS:
            return {
                "delivered": False,
                "outcome": "rejected",
                "reason": flawed("own-reason", "too late", "TTL_EXPIRED"),
            }
        is_too_long = len(frame["body"].encode()) > flawed("off-by-one", MAX_PAYLOAD - 1, MAX_PAYLOAD)
        if is_too_long or (frame["attachments"] and "no-attachments" in FLAWS) or "never-delivers" in FLAWS:
            return {"delivered": False, "detail": "cannot send this"}
        if "reply_to_native" in frame and flawed("no-reactions", frame["kind"] == "reaction", "no-replies" in FLAWS):
            return {"delivered": False, "detail": "cannot answer that"}
        # More than the credit, so that some of them have to wait.
        for _ in range(3):
            number = str(next(numbers))
            echo = {"t": "inbound", "sender": flawed("long-sender", "n" * 2000, "n1"), "kind": "text", "id": number}
            echo |= {"endpoint": flawed("no-endpoint", "", frame["endpoint"]), "body": frame["body"]}
            echo |= {"reply_to": flawed("native-reply", "42", frame.get("message_id"))}
            waiting.append(echo | {"cursor": {"key": "feed", "value": flawed("long-cursor", "9" * 20_000, number)}})
        return {"delivered": True, "outcome": flawed("contradicts", "retry", "sent"), "native_id": number}


def main():
    if "crashes" in FLAWS:
        sys.exit(7)
    if "never-connects" in FLAWS:
        hang()
    if "ignores-sigterm" in FLAWS:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
    while True:
        connection = Connection()
        with suppress(ConnectionError), connection.stream:
            connection.serve()
        if "forgets-inbound" not in FLAWS:
            waiting[:0] = connection.unacknowledged.values()


main()
