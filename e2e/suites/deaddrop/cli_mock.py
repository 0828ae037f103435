"""A store that misbehaves on demand. As a program, it serves while one command runs, and reports what it was sent."""

import json
import subprocess
import sys
import threading
import time
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

NOW = "2030-01-01T00:00:00Z"
ID = "ab" * 32
RECEIPT = (201, {"id": ID, "state": "accepted", "expires_at": NOW})
HANG_UP = None

_LIMITS = """max_payload_bytes max_field_bytes overhead_bytes max_bytes_per_claim_key max_total_bytes
    source_share_percent proofs_per_minute source_ipv4_prefix source_ipv6_prefix work_bits nonce_ttl_secs
    idempotency_secs max_wait_secs max_ids remembered_claim_keys"""


def problem(status, code, retry_after=None, **fields):
    headers = {"Retry-After": str(retry_after)} if retry_after else {}
    return status, {"status": status, "title": code, "code": code, "detail": "no", **fields}, headers


def page(*deposits, next_cursor=None):
    usual = {"id": ID, "namespace": "default", "tier": "open", "payload": "aGk=", "basis": "claim", "once": False}
    usual |= {"superseded_by": [], "state": "delivered", "accepted_at": NOW, "expires_at": NOW}
    return 200, {"deposits": [usual | fields for fields in deposits], "next_cursor": next_cursor, "resume_cursor": "r"}


@dataclass
class Post:
    path: str
    headers: dict
    body: dict
    at: float


class MockStore(ThreadingHTTPServer):
    def __init__(self, host="127.0.0.1", port=0, tls=None):
        super().__init__((host, port), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        #: What its capabilities call it.
        self.name = f"{host}:{self.server_port}"
        self.url = f"{'https' if tls else 'http'}://{self.name}"
        #: Replaces fields of its nonces.
        self.nonce = {}
        #: For each POST in turn. The last is repeated.
        self.answers = [page({})]
        self.posts = []
        self.headers_seen = []
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def server_bind(self):
        # The base class would look its address up in the DNS.
        self.socket.bind(self.server_address)
        self.server_port = self.socket.getsockname()[1]

    def close(self):
        self.shutdown()
        self.server_close()

    def capabilities(self):
        review = {"built_in": [], "reviewer": False, "inspects_sealed_payloads": False, "summary": ""}
        return {
            "protocol": "swarm-store/1",
            "store": self.name,
            "retention_secs": 60,
            "limits": dict.fromkeys(_LIMITS.split(), 1) | {"per_source": []},
            "review": review,
            "unlisted_namespaces": "absent-or-denied",
            "failure_directions": {},
            "accepting_deposits": True,
        } | {name: [] for name in ("tiers", "refusal_rules", "namespaces")}


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        url = urlsplit(self.path)
        if url.path != "/v1/drop/challenge":
            return self.answer(200, self.server.capabilities())
        fields = {"store": self.server.name, **dict(parse_qsl(url.query)), "ticket": "t"} | self.server.nonce
        nonce = " ".join(["swarm-store/1", *(f"{name}={value}" for name, value in fields.items())])
        return self.answer(200, {"nonce": nonce, "expires_at": NOW})

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        posts, answers = self.server.posts, self.server.answers
        posts.append(Post(self.path, dict(self.headers), body, time.monotonic()))
        answer = answers[min(len(posts), len(answers)) - 1]
        if answer is HANG_UP:
            self.close_connection = True
        else:
            self.answer(*answer)

    def answer(self, status, fields, headers=None):
        self.server.headers_seen.append(str(self.headers))
        body = json.dumps(fields | {"as_of": NOW}).encode()
        self.send_response(status)
        for name, value in {"Content-Length": str(len(body)), **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


if __name__ == "__main__":
    host, port, name, *command = sys.argv[1:]
    store = MockStore(host, int(port))
    store.name = name
    status = subprocess.run(command, stdout=subprocess.DEVNULL).returncode
    print(json.dumps({"status": status, "requests": len(store.headers_seen), "proofs": len(store.posts)}))
