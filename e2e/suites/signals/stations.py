"""Backbones that relay signals, the devices at them, and an HTTP server that stands between two parties."""

import hmac
import json
import queue
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from harness import built, run, signals_service, wait_for
from harness.ephemeral import PEER_COVERS, RELAY, SUBSCRIBE, Handset, Signer, content_digest, scope_path
from harness.mail import canonical
from harness.ports import LOOPBACK
from harness.sites import connect, lone

ACCEPTED = b'{"accepted":true}'
# So that no test but those of rates meets one.
GENEROUS = dict.fromkeys(["devicePerSecond", "realmPerSecond", "peerPerSecond", "totalPerSecond"], 100_000)


class Station:
    def __init__(self, lab, site, url=None, **settings):
        """`site` may be the name for a new lone node."""
        self.lab, self.site = lab, lone(lab, site, public=True) if isinstance(site, str) else site
        self.name, self.node, self.api = self.site.name, self.site.node, self.site.api
        self.id, self.url = f"ak:did_core:web:{self.name}.example", url or self.node.public_url
        self.configure(**settings)
        self.pin = self.api.get("/v1/signals")["station"]

    def configure(self, **settings):
        self.site.apply(signals_service(f"did:web:{self.name}.example", self.url, **GENEROUS | settings))

    def link(self, other, **pin):
        connect(self.site, other.site, {"signals": other.pin | pin}, {"signals": self.pin})

    def handset(self, principal=None, router=0, **fields):
        handset = Handset(self.site.nodes[router].public, self.id, principal)
        self.lab.at_close(handset.close)
        named = {"principal_id": principal} if principal else {}
        self.api.post("/v1/signals/devices", {"card": handset.card, **named, **fields})
        return handset

    def revoke(self, device):
        self.api.delete(f"/v1/signals/devices/{device.id}")

    def amend(self, scope, kind, **change):
        scope |= self.api.post(f"/v1/signals/scopes/{scope_path(scope['scope'])}", {"change": {"kind": kind, **change}})

    def copy_of(self, scope):
        return next((it for it in self.api.get("/v1/signals/scopes")["scopes"] if it["scope"] == scope["scope"]), {})

    def wait_copy(self, scope, standing="current"):
        __tracebackhide__ = True
        expected = {"cut": scope["cut"], "standing": standing}
        wait_for(lambda: self.copy_of(scope), lambda it: expected.items() <= it.items(), what=f"a {standing} copy")

    def passed(self, stage):
        return self.site.metric("ephemeral_passed_total", stage=stage)

    def dropped(self, stage, reason=None):
        return self.site.metric("ephemeral_dropped_total", stage=stage, **({"reason": reason} if reason else {}))

    def wait_dropped(self, stage, reason=None, count=1):
        __tracebackhide__ = True
        wait_for(lambda: self.dropped(stage, reason), lambda it: it == count, what=f"{count} {reason} at {stage}")

    @property
    def signer(self):
        """With a lone node's own key, so that a test can say what this station never would."""
        identity = bytes.fromhex((self.node.data_dir / "identity/node.key").read_text())
        return Signer(hmac.digest(identity, b"switchyard station key", "sha256"))

    def relay(self, to, signals, *, signer=None, url=None, covers=PEER_COVERS, life=5, age=0, after=None, **headers):
        """`signals` may be a whole body. `headers` change before the request is signed, and `after` after."""
        body = signals if isinstance(signals, bytes) else canonical(request_of(signals))
        usual = {
            "arkret-operation": RELAY[1],
            "content-digest": content_digest(body),
            "source-service-id": self.id,
            "destination-service-id": to.id,
            "source-trust-domain": self.pin["trustDomain"],
            "destination-trust-domain": to.pin["trustDomain"],
        }
        headers = usual | {name.replace("_", "-"): value for name, value in headers.items()}
        key_id, target = f"did:web:{self.name}.example#any", (url or to.url) + RELAY[0]
        signed = (signer or self.signer).sign_request("POST", target, headers, key_id, covers, life, age)
        sent = {name: value for name, value in (signed | (after or {})).items() if value is not None}
        return to.node.public.request("POST", RELAY[0], body=body, headers=sent)


def request_of(signals):
    return {"realm_id": signals[0]["realm_id"], "signals": signals}


def refusal(answer):
    problem = answer.json
    assert answer.headers["content-type"] == "application/problem+json" and "arkret-operation" not in answer.headers
    assert (problem["type"], problem["status"]) == (f"https://arkret.org/problems/{problem['code']}", answer.status)
    return (answer.status, problem["code"], *([problem["reason"]] if "reason" in problem else []))


class Person:
    """A device with real MLS, through `switchyardctl signals`."""

    def __init__(self, station, name, *, account=None, url=None, init=()):
        self.lab, self.folder = station.lab, station.lab.folder(name)
        joining = ["--account", account] if account else []
        made = self.json("init", url or station.node.public_url, *joining, *init)
        self.id, self.account, self.card = made["device_id"], made["account"], made["card"]
        station.node.ctl("signals", "device", "add", self.card, "--label", name, *joining)

    def command(self, *args):
        return [built("switchyardctl"), "signals", "--device-dir", self.folder / "device", *args]

    def ctl(self, *args, **options):
        return run(self.command(*args), cwd=self.folder, **options)

    def json(self, *args, **options):
        return json.loads(self.ctl(*args, "-o", "json", **options).stdout)

    def fails(self, *args):
        done = self.ctl(*args, check=False)
        assert done.returncode and not done.stdout, done
        return done.returncode, done.stderr

    def say(self, scope, text, *options):
        return self.json("send", scope, "typing", json.dumps({"text": text}), *options)

    def listen(self, *options):
        return Listener(self.lab.spawn("listener", self.command("listen", "-o", "json", *options)))


class Listener:
    def __init__(self, process):
        self.process = process
        process.wait_log("listening")

    def signals(self):
        return [json.loads(line) for line in self.process.stdout.split("\n")[:-1]]

    def texts(self, count):
        """All so far, once there are that many."""
        __tracebackhide__ = True
        self.process.wait_until(lambda: len(self.signals()) >= count, what=f"show {count} signal(s)")
        return [signal["content"].get("text") for signal in self.signals()]

    def discards(self, count):
        __tracebackhide__ = True
        self.process.wait_log("discarded: .*\n", count=count)
        return [line.removeprefix("discarded: ") for line in self.process.log.splitlines() if "discarded: " in line]


class Doorway:
    """Passes requests on to `behind`, and keeps them. Subscriptions get whatever a test puts into `frames`."""

    def __init__(self, lab):
        self.url, self.behind = f"http://{LOOPBACK}:{(port := lab.port())}", None
        self.requests, self.frames, self.loses_replies = [], queue.Queue(), False
        #: While it is clear, requests wait.
        self.open = threading.Event()
        self.open.set()
        self.server = ThreadingHTTPServer((LOOPBACK, port), _Handler)
        self.server.doorway = self
        threading.Thread(target=self.server.serve_forever, args=(0.05,), daemon=True).start()
        lab.at_close(self.close)

    def secure(self, context):
        self.server.socket = context.wrap_socket(self.server.socket, server_side=True)
        self.url = self.url.replace("http:", "https:")

    def relayed(self):
        return [signal for _, body in self.requests for signal in json.loads(body)["signals"]]

    def close(self):
        self.open.set()
        self.frames.put(None)
        self.server.shutdown()
        self.server.server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *_):
        pass

    def stream(self, frames):
        self.send_response(200)
        self.send_header("Connection", "close")
        self.end_headers()
        while (frame := frames.get()) is not None:
            self.wfile.write(canonical(frame) + b"\n")

    def answer(self):
        doorway, headers = self.server.doorway, dict(self.headers)
        if self.path.startswith(SUBSCRIBE[0]):
            return self.stream(doorway.frames)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.command == "POST":
            doorway.requests.append((headers, body))
        doorway.open.wait()
        answer = doorway.behind.request(self.command, self.path, body=body or None, headers=headers)
        if doorway.loses_replies and self.command == "POST":
            self.close_connection = True
            return None
        self.send_response(answer.status)
        self.send_header("Content-Length", str(len(answer.body)))
        self.end_headers()
        return self.wfile.write(answer.body)

    def do_GET(self):
        with suppress(OSError):
            self.answer()

    do_POST = do_GET
