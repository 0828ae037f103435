"""Ephemeral signals, written from docs/ephemeral-protocol.md and sharing no code with the node.

Requests are signed and verified by http-message-signatures. A `Handset` has no MLS, so its ciphertexts are noise.
"""

import base64
import hashlib
import http.client
import json
import secrets
import socket
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace
from typing import Any

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from http_message_signatures import HTTPMessageSigner, HTTPMessageVerifier, HTTPSignatureKeyResolver, algorithms

from harness.api import Api, Response
from harness.mail import base64url, canonical, did_of
from harness.waiting import wait_for

Json = dict[str, Any]

DESCRIBE = ("/_arkret/describe", "ak.server.read.describe.v1")
SEND = ("/_arkret/self/signal", "ak.self.signal.command.send.v1")
SUBSCRIBE = ("/_arkret/self/signal/subscribe", "ak.self.signal.stream.subscribe.v1")
RELAY = ("/_arkret/peer/signal", "ak.peer.signal.command.relay.v1")
SCOPES = "/_switchyard/signals/scopes"
SUITE = "MLS_128_DHKEMX25519_AES128GCM_SHA256_Ed25519"
PEER_COVERS = (
    "@method",
    "@target-uri",
    "@authority",
    "arkret-operation",
    "content-digest",
    "source-service-id",
    "destination-service-id",
    "source-trust-domain",
    "destination-trust-domain",
)
DEVICE_COVERS = ("@method", "@path", "@query", "content-digest", "destination-service-id")


def moment(seconds: float = 0, after: str | None = None) -> str:
    start = datetime.fromisoformat(after) if after else datetime.now(UTC)
    return (start + timedelta(seconds=seconds)).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def sha(data: bytes) -> str:
    return f"sha256:{hashlib.sha256(data).hexdigest()}"


def id_of(kind: str, data: bytes | None = None) -> str:
    digest = hashlib.sha256(secrets.token_bytes(16) if data is None else data).digest()
    return f"ak:{kind}:{base64url(bytes([1]) + digest)}"


def content_digest(body: bytes) -> str:
    return f"sha-256=:{base64.b64encode(hashlib.sha256(body).digest()).decode()}:"


def signed_text(kind: str, content: object) -> bytes:
    return canonical({"context": f"switchyard.authority.{kind}.v1", "content": content})


def scope_path(scope: Mapping[str, str]) -> str:
    return ".".join(scope[name] for name in ("realm_id", "circle_id") if name in scope)


class _OneKey(HTTPSignatureKeyResolver):
    def __init__(self, key: Ed25519PrivateKey | Ed25519PublicKey) -> None:
        self._key = key

    def resolve_private_key(self, key_id: str) -> object:
        return self._key

    def resolve_public_key(self, key_id: str) -> object:
        return self._key


class Signer:
    def __init__(self, secret: bytes | None = None) -> None:
        self.secret = secret or secrets.token_bytes(32)
        self._key = Ed25519PrivateKey.from_private_bytes(self.secret)
        self.public = self._key.public_key().public_bytes_raw()

    def signed(self, kind: str, content: object) -> Json:
        """Something of the authority record."""
        return {"content": content, "signature": base64url(self._key.sign(signed_text(kind, content)))}

    def prove(self, envelope: Json, **proof: object) -> Json:
        """The envelope with a new proof."""
        bare = {name: value for name, value in envelope.items() if name != "proof"}
        did = "did:" + bare["sender_actor_id"]["account_id"]["principal_id"].removeprefix("ak:did_core:")
        method = f"{did}#{bare.get('sender_device_id', 'key')}"
        proof = {"verification_method": method, "envelope_digest": sha(canonical(bare)), **proof}
        sender: Json = {name: bare[name] for name in ("sender_actor_id", "sender_device_id") if name in bare}
        transcript = {"context": "ak.signal_proof.v1", "created_at": bare["sent_at"], **sender, **proof}
        header = base64url(b'{"alg":"Ed25519"}')
        signature = self._key.sign(f"{header}.{base64url(canonical(transcript))}".encode())
        return bare | {"proof": {"kind": "detached_jws", "jws": f"{header}..{base64url(signature)}", **proof}}

    def sign_request(
        self, method: str, url: str, headers: Json, key_id: str, covers: Sequence[str], life: int, age: int = 0
    ) -> Json:
        covered = {name: value for name, value in headers.items() if name.lower() in covers}
        message = SimpleNamespace(method=method, url=url, headers=covered)
        created = datetime.now(UTC).replace(microsecond=0) - timedelta(seconds=age)
        HTTPMessageSigner(signature_algorithm=algorithms.ED25519, key_resolver=_OneKey(self._key)).sign(
            message,
            key_id=key_id,
            label="sig1",
            created=created,
            expires=created + timedelta(seconds=life),
            covered_component_ids=covers,
            use_existing_digest="content-digest" in covers,
        )
        return headers | dict(message.headers)


def verify_relay(url: str, headers: Mapping[str, str], body: bytes, public_key: bytes) -> Json:
    """The signature's parameters. It raises unless that key has signed the request and its body."""
    keys = _OneKey(Ed25519PublicKey.from_public_bytes(public_key))
    verifier = HTTPMessageVerifier(signature_algorithm=algorithms.ED25519, key_resolver=keys)
    message = SimpleNamespace(method="POST", url=url, headers=dict(headers))
    (result,) = verifier.verify(message, require_components=PEER_COVERS, body=body)
    return dict(result.parameters)


class Stream:
    """A subscription, which is open once this is made. Nothing is read from it before `follow`."""

    def __init__(self, stream: socket.socket, target: str, headers: Mapping[str, str]) -> None:
        self._socket = stream
        connection = http.client.HTTPConnection("localhost")
        connection.sock = stream.dup()
        connection.request("GET", target, headers=dict(headers))
        self.answer = connection.getresponse()
        assert self.answer.status == 200, self.answer.read()
        self.lines = [self.answer.readline()]
        self.has_ended = False

    def follow(self) -> "Stream":
        threading.Thread(target=self._read, daemon=True).start()
        return self

    def _read(self) -> None:
        with self.answer, suppress(OSError, http.client.HTTPException):
            self.lines.extend(iter(self.answer.readline, b""))
        self.has_ended = True

    def frames(self, kind: str = "signal") -> list[Json]:
        return [frame for frame in map(json.loads, list(self.lines)) if frame["kind"] == kind]

    def wait(self, count: int = 1) -> list[Json]:
        """All the envelopes so far, once there are that many."""
        __tracebackhide__ = True
        frames = wait_for(self.frames, lambda found: len(found) >= count, what=f"{count} signal(s)")
        return [frame["envelope"] for frame in frames]

    def last_frame(self) -> Json:
        __tracebackhide__ = True
        wait_for(lambda: self.has_ended, what="the stream to end")
        return dict(json.loads(self.lines[-1]))

    def close(self) -> None:
        with self._socket, suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)


class Handset(Signer):
    """A device. It is not authorised until an operator has been given its `card`."""

    def __init__(self, api: Api, station: str, principal: str | None = None) -> None:
        super().__init__()
        self.api = api
        digits = secrets.token_hex(16)
        self.id = f"ak:device:{digits[:8]}-{digits[8:12]}-7{digits[13:16]}-8{digits[17:20]}-{digits[20:]}"
        self.principal = principal or did_of(self.public).replace("did:", "ak:did_core:")
        self.account = {"principal_id": self.principal, "station_id": station}
        self.streams: list[Stream] = []

    @property
    def card(self) -> str:
        card = {"account_id": self.account, "device_id": self.id, "key": base64url(self.public), "key_package": ""}
        return f"sycard1.{base64url(canonical(self.signed('card', card)))}."

    def headers(self, method: str, target: str, body: bytes = b"", *, life: int = 30, age: int = 0) -> Json:
        headers = {"Content-Digest": content_digest(body), "Destination-Service-ID": self.account["station_id"]}
        key_id = f"{self.principal.replace('ak:did_core:', 'did:')}#{self.id}"
        return self.sign_request(method, f"http://any{target}", headers, key_id, DEVICE_COVERS, life, age)

    def request(self, method: str, target: str, value: object = None, headers: Json | None = None) -> Response:
        body = value if isinstance(value, bytes) else b"" if value is None else canonical(value)
        signed = self.headers(method, target, body) | (headers or {})
        return self.api.request(method, target, body=body or None, headers=signed)

    def create(self, name: str = "ops", realm: Json | None = None) -> Json:
        """This and all that change a scope return its summary."""
        new = {"name": name, "group_state_ref": (state := id_of("event"))}
        inside = {"realm_id": realm["scope"]["realm_id"]} if realm else {}
        return dict(self.request("POST", SCOPES, new | inside).ok()) | {"state": state}

    def amend(self, scope: Json, kind: str, **change: object) -> Json:
        """It brings `scope` up to date."""
        target = f"{SCOPES}/{scope_path(scope['scope'])}"
        last = self.request("GET", f"{target}?after={2**40}").ok()["cut"]
        scope |= self.request("POST", target, {"after": last, "change": {"kind": kind, **change}}).ok()
        scope["state"] = change.get("group_state_ref", scope["state"])
        return scope

    def commit(self, scope: Json, *others: "Handset") -> Json:
        members = [handset.account for handset in (self, *others)]
        return self.amend(scope, "commit", members=members, group_state_ref=id_of("event"), handshake={"commit": "AA"})

    def envelope(
        self, scope: Json, realm: Json | None = None, *, life: float = 30, size: int = 22, **changes: object
    ) -> Json:
        """`changes` replace members before it is signed, and one that is None is left out."""
        payload = {
            "scheme": "ak.signal_exporter_aead.v1",
            "purpose": "ak.signal.v1",
            "key_ref": {"group_state_ref": scope["state"]},
            "aead_profile": SUITE,
            "epoch": scope["epoch"],
            "nonce": base64url(secrets.token_bytes(12)),
            "ciphertext": secrets.token_urlsafe(size)[:size],
        }
        sent_at = str(changes.get("sent_at") or moment())
        envelope = {
            "realm_id": scope["scope"]["realm_id"],
            "scope_ref": scope["scope"],
            "sender_actor_id": {"kind": "account", "account_id": self.account},
            "sender_device_id": self.id,
            "authority_commit_id": scope["cut"],
            "parent_realm_authority_commit_id": realm and realm["cut"],
            "signal_class": "session",
            "sent_at": sent_at,
            "expires_at": moment(life, sent_at),
            "encrypted_payload": payload,
        }
        return self.prove({name: value for name, value in (envelope | changes).items() if value is not None})

    def offer(self, envelope: object, **headers: str) -> Response:
        return self.request("POST", SEND[0], envelope, {"Arkret-Operation": SEND[1]} | headers)

    def send(self, scope: Json, realm: Json | None = None, **options: Any) -> Json:
        self.offer(envelope := self.envelope(scope, realm, **options)).ok()
        return envelope

    def open_stream(self, query: str = "max_duration_ms=600000") -> Stream:
        target = f"{SUBSCRIBE[0]}?{query}"
        headers = self.headers("GET", target) | {"Arkret-Operation": SUBSCRIBE[1]}
        self.streams.append(Stream(self.api.connect(), target, headers))
        return self.streams[-1]

    def subscribe(self, query: str = "max_duration_ms=600000") -> Stream:
        return self.open_stream(query).follow()

    def close(self) -> None:
        for stream in self.streams:
            stream.close()
