"""A reviewer webhook on loopback, which answers as a test tells it to."""

import json
import ssl
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from harness import TIMEOUT
from harness.ports import LOOPBACK

ACCEPT = {"decision": "accept"}


class Reviewer:
    def __init__(self, port, tls=None):
        self.url = f"{'https' if tls else 'http'}://{LOOPBACK}:{port}/review"
        #: The path and body of each request.
        self.asked = []
        self._closing = threading.Event()
        self._server = ThreadingHTTPServer((LOOPBACK, port), _Handler)
        self._server.reviewer = self
        if tls:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(tls.cert, tls.key)
            self._server.socket = context.wrap_socket(self._server.socket, server_side=True)
        self.answer(ACCEPT)
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    def answer(self, body, status=200, headers=None):
        self._answer = status, headers or {}, body if isinstance(body, bytes) else json.dumps(body).encode()

    def hang(self):
        self._answer = None

    def close(self):
        self._closing.set()
        self._server.shutdown()
        self._server.server_close()

    def serve(self, request):
        self.asked.append((request.path, request.rfile.read(int(request.headers.get("Content-Length", 0)))))
        if self._answer is None:
            self._closing.wait(2 * TIMEOUT)
            return
        status, headers, body = self._answer
        with suppress(OSError):
            request.send_response(status)
            for name, value in {"Content-Type": "application/json", "Content-Length": len(body), **headers}.items():
                request.send_header(name, str(value))
            request.end_headers()
            request.wfile.write(body)


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.reviewer.serve(self)

    do_GET = do_POST

    def log_message(self, *_):
        pass
