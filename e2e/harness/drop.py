"""A client of the dead drop, written from its public page and RFC-0001 alone. It shares no code with the server.

It holds every answer to what the page promises of all answers, so each test checks those promises too.
"""

import base64
import hashlib
import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any
from urllib.parse import urlencode

from nacl.public import SealedBox
from nacl.signing import SigningKey

from harness.api import Api, Response

NEGATIVES = {"ABSENT": 404, "EXPIRED": 410, "DENIED": 403, "UNKNOWN": 503}
ENVELOPE = ("supersedes", "basis", "measured_by", "scope")
STATES = ("accepted", "delivered", "read")

_RFC_3339 = re.compile(r"(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d)(\.\d+)?(Z|[+-]\d\d:\d\d)")
_NONCE = re.compile(r"swarm-store/1 store=(\S+) claim_key=([0-9a-f]{64}) action=(\S+) ticket=[!-~]+")


def moment(text: str) -> float:
    """An RFC 3339 time, in seconds since 1970."""
    parts = _RFC_3339.fullmatch(text)
    assert parts, f"{text!r} is not an RFC 3339 time"
    return datetime.fromisoformat(parts[1] + parts[3].replace("Z", "+00:00")).timestamp() + float(parts[2] or 0)


def work_bits(solution: str) -> int:
    """The zero bits that its SHA-256 starts with."""
    return 256 - int.from_bytes(hashlib.sha256(solution.encode()).digest(), "big").bit_length()


def solve(work: Mapping[str, Any]) -> str:
    """A Proof-Of-Work header for the `work` of a 429."""
    attempts = (f"{work['challenge']}:{number}" for number in itertools.count())
    return next(attempt for attempt in attempts if work_bits(attempt) >= work["bits"])


@dataclass(frozen=True)
class Key:
    signing: SigningKey = field(default_factory=SigningKey.generate, repr=False)

    @property
    def public(self) -> str:
        return bytes(self.signing.verify_key).hex()

    @property
    def claim(self) -> str:
        return hashlib.sha256(bytes(self.signing.verify_key)).hexdigest()

    def prove(self, nonce: str) -> dict[str, str]:
        """Signs whatever it is given."""
        return {
            "public_key": self.public,
            "nonce": nonce,
            "signature": self.signing.sign(nonce.encode()).signature.hex(),
        }

    def seal(self, plaintext: bytes) -> bytes:
        return SealedBox(self.signing.verify_key.to_curve25519_public_key()).encrypt(plaintext)

    def unseal(self, box: bytes) -> bytes:
        return SealedBox(self.signing.to_curve25519_private_key()).decrypt(box)


def deposit_body(key: Key, content: bytes = b"hello", /, **fields: object) -> dict[str, object]:
    """An open deposit with a null envelope, unless `fields` say otherwise."""
    payload = base64.b64encode(content).decode()
    return {"claim_key": key.claim, "tier": "open", "payload": payload, **dict.fromkeys(ENVELOPE), **fields}


def payload(deposit: Mapping[str, Any]) -> bytes:
    return base64.b64decode(deposit["payload"], validate=True)


@dataclass(frozen=True)
class DropClient:
    """Each request goes to the next listener, so a challenge and its proof reach different routers."""

    listeners: Sequence[Api]
    headers: Mapping[str, str] = field(default_factory=dict)
    _turns: Iterator[int] = field(default_factory=itertools.count, repr=False)

    def via(self, index: int) -> "DropClient":
        """Keeps to one listener. The index wraps around, so that one test serves a lone node and a cluster."""
        return replace(self, listeners=[self.listeners[index % len(self.listeners)]])

    def from_address(self, source: str) -> "DropClient":
        return replace(self, listeners=[replace(listener, source=source) for listener in self.listeners])

    def with_header(self, name: str, value: str) -> "DropClient":
        return replace(self, headers={**self.headers, name: value})

    # These return the answer whatever its status.

    def request(self, method: str, path: str, json: object = None, body: str | bytes | None = None) -> Response:
        listener = self.listeners[next(self._turns) % len(self.listeners)]
        answer = listener.request(method, path, json=json, body=body, headers=self.headers)
        if answer.status >= 400 or path not in ("/", "/healthz", "/v1/drop/openapi.json"):
            _check_answer(answer)
        return answer

    def post(self, operation: str, json: object) -> Response:
        return self.request("POST", f"/v1/drop/{operation}", json)

    def offer(self, key: Key, content: bytes = b"hello", /, **fields: object) -> Response:
        return self.post("deposits", deposit_body(key, content, **fields))

    def ask(self, action: str, key: Key, /, **fields: object) -> Response:
        """`collect`, `read` or `delete`, with a new proof."""
        return self.post(action, {**self.proof(key, action), **fields})

    # The rest insist on success.

    def page(self) -> str:
        answer = self.request("GET", "/")
        assert answer.status == 200, f"HTTP {answer.status}: {answer.text}"
        return answer.text

    def capabilities(self) -> Any:
        return self.request("GET", "/.well-known/swarm-store").ok()

    def stats(self) -> Any:
        return self.request("GET", "/v1/drop/stats").ok()

    def nonce(self, claim: str, action: str = "collect") -> str:
        query = urlencode({"claim_key": claim, "action": action})
        nonce: str = self.request("GET", f"/v1/drop/challenge?{query}").ok()["nonce"]
        named = _NONCE.fullmatch(nonce)
        assert named and (named[2], named[3]) == (claim.lower(), action), f"not the nonce that we asked for: {nonce!r}"
        return nonce

    def proof(self, key: Key, action: str = "collect") -> dict[str, str]:
        return key.prove(self.nonce(key.claim, action))

    def put(self, key: Key, content: bytes = b"hello", /, **fields: object) -> str:
        """Returns the id."""
        __tracebackhide__ = True
        answer = self.offer(key, content, **fields)
        assert answer.status == 201, f"HTTP {answer.status}: {answer.text}"
        return str(answer.json["id"])

    def pages(self, key: Key, /, **fields: object) -> Iterator[Any]:
        while True:
            page = self.ask("collect", key, **fields).ok()
            for deposit in page["deposits"]:
                _check_deposit(deposit)
            yield page
            if page["next_cursor"] is None:
                return
            fields["cursor"] = page["next_cursor"]

    def collect(self, key: Key, /, **fields: object) -> list[Any]:
        """The deposits of every page."""
        return [deposit for page in self.pages(key, **fields) for deposit in page["deposits"]]

    def read(self, key: Key, *ids: str) -> list[str]:
        return self._settle("read", key, ids)

    def delete(self, key: Key, *ids: str) -> list[str]:
        return self._settle("delete", key, ids)

    def _settle(self, action: str, key: Key, ids: Sequence[str]) -> list[str]:
        """The result for each id."""
        outcomes = self.ask(action, key, ids=ids).ok()["outcomes"]
        assert [outcome["id"] for outcome in outcomes] == list(ids)
        return [outcome["result"] for outcome in outcomes]


def _check_answer(answer: Response) -> None:
    seen = f"HTTP {answer.status} {answer.headers}: {answer.text[:500]}"
    media_type = "application/json" if answer.status < 400 else "application/problem+json"
    assert answer.headers.get("content-type") == media_type, seen
    body = answer.json
    assert "as_of" in body, seen
    moment(body["as_of"])
    if answer.status < 400:
        return
    assert body["status"] == answer.status and body["code"] and body["detail"], seen
    assert "result" not in body or NEGATIVES[body["result"]] == answer.status, seen
    # A 404 may also be about a path, which is no question about deposits.
    assert "result" in body or answer.status not in (403, 410, 503), f"a bare negative: {seen}"
    assert answer.status != 429 or int(answer.headers["retry-after"]) > 0, seen


def _check_deposit(deposit: Mapping[str, Any]) -> None:
    promised = {"id", "namespace", "tier", "payload", "description", "once", "superseded_by", "expires_at", *ENVELOPE}
    assert promised <= deposit.keys(), f"a deposit lacks {promised - deposit.keys()}"
    reached = STATES[: STATES.index(deposit["state"]) + 1]
    times = [moment(deposit[f"{state}_at"]) for state in reached]
    assert times[0] == min(times), deposit
    assert all(deposit[f"{state}_at"] is None for state in STATES if state not in reached), deposit
