"""Personal mail's signatures and requests, written from docs/mail-protocol.md and sharing no code with the node."""

import base64
import hashlib
import hmac
import json
import secrets
import struct
import time
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from typing import Any

from jsonschema import Draft202012Validator
from nacl.signing import SigningKey
from referencing import Registry
from referencing.jsonschema import DRAFT202012

from harness.api import Api, Response
from harness.programs import REPOSITORY

Json = dict[str, Any]

_BASE58 = "123456789ABCDEFGHJKLMNPQRSTUVWXYZabcdefghijkmnopqrstuvwxyz"
SCHEMAS = {path.name: json.loads(path.read_text()) for path in (REPOSITORY / "schemas/mail").glob("*.json")}
_REGISTRY: Registry[Any] = Registry().with_resources(
    (name, DRAFT202012.create_resource(schema)) for name, schema in SCHEMAS.items()
)


def schema_faults(artifact: Mapping[str, Any]) -> list[str]:
    """By the schema that it names."""
    validator = Draft202012Validator(SCHEMAS[f"{artifact['schema']}.json"], registry=_REGISTRY)
    return [fault.message for fault in validator.iter_errors(artifact)]


def base64url(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).decode().rstrip("=")


def digest(data: bytes) -> str:
    return f"sha256:{base64url(hashlib.sha256(data).digest())}"


def canonical(value: object) -> bytes:
    """RFC 8785, for values without fractions and with ASCII names."""
    return json.dumps(value, sort_keys=True, separators=(",", ":"), ensure_ascii=False).encode()


def did_of(public_key: bytes) -> str:
    number, digits = int.from_bytes(b"\xed\x01" + public_key), ""
    while number:
        number, digit = divmod(number, 58)
        digits = _BASE58[digit] + digits
    return f"did:key:z{digits}"


def from_now(**span: float) -> str:
    return (datetime.now(UTC) + timedelta(**span)).isoformat().replace("+00:00", "Z")


def new_id(prefix: str) -> str:
    return f"{prefix}:{secrets.token_hex(8)}"


def derive(mnemonic: str, purpose: str) -> bytes:
    seed = hashlib.pbkdf2_hmac("sha512", " ".join(mnemonic.split()).encode(), b"mnemonic", 2048)
    return hmac.digest(hmac.digest(b"switchyard-mail.v1", seed, "sha256"), purpose.encode() + b"\x01", "sha256")


class MailKey:
    def __init__(self, secret: bytes | None = None) -> None:
        self._key = SigningKey(secret or secrets.token_bytes(32))
        self.did = did_of(bytes(self._key.verify_key))
        self.id = f"participant:{self.did}"

    def sign(self, value: object, domain: str | None = None) -> str:
        message = canonical(value)
        if domain:
            head = b"orbiplex-sig-v1\0" + struct.pack(">I", len(domain)) + domain.encode()
            message = hashlib.sha256(head + struct.pack(">Q", len(message)) + message).digest()
        return base64url(self._key.sign(message).signature)

    def signature(self, value: object, domain: str | None = None) -> Json:
        return {"alg": "ed25519", "value": self.sign(value, domain)}

    def proof_for(self, proxy: str, expires_at: str, grant: str = "signing/messaging-send") -> Json:
        """A delegation as an envelope has it."""
        proof = {"delegation_id": new_id("delegation:key"), "proxy_key": proxy, "principal_key": self.did}
        signed = proof | {"grants": {grant: ["*"]}, "expires_at": expires_at}
        return signed | {"principal_signature": self.sign(signed)}

    def authorization(self, node: str, method: str, target: str, body: bytes = b"", age: float = 0) -> dict[str, str]:
        millis, nonce = int((time.time() - age) * 1000), secrets.token_hex(8)
        proof = {"node": node, "method": method, "target": target, "time": millis, "nonce": nonce, "body": digest(body)}
        signature = self.sign(proof, "switchyard-mail-request.v1")
        return {"Authorization": f"Participant {self.did}.{millis}.{nonce}.{digest(body)}.{signature}"}

    def request(self, api: Api, node: str, method: str, path: str, value: object = None) -> Response:
        """`path` is what follows /v1/messaging/."""
        target, body = f"/v1/messaging/{path}", b"" if value is None else json.dumps(value).encode()
        return api.request(method, target, body=body or None, headers=self.authorization(node, method, target, body))

    def contact_request(self, handle: str, route: Json | None, **more: object) -> Json:
        request = {
            "schema": "contact-request.v1",
            "schema/v": 1,
            "request/id": new_id("contact-request"),
            "request/kind": "messaging-contact",
            "sender/subject": {"participant/id": self.id},
            "sender/handle": {"kind": "email", "value": handle},
            **({"recipient/route": route} if route else {}),
            "requested/capability-id": "messaging-receive",
            "requested/purposes": ["messaging"],
            "issued/at": from_now(),
            "expires/at": from_now(days=1),
            **more,
        }
        return request | {"proof/signature": self.signature(request, "contact-request.v1")}

    def passport(self, request: Json, home: str, expires_at: str | None = None, **profile: object) -> Json:
        """For a request as /v1/messaging/requests lists it."""
        usual = {
            "profile": "messaging-receive@v1",
            "request/id": request["id"],
            "sender_subjects": [request["participant"]],
            "recipient_routes": [new_id("contact-nym")],
            "purposes": ["messaging"],
        }
        passport = {
            "schema": "capability-passport.v1",
            "passport_id": new_id("passport:capability"),
            "node_id": request["node"],
            "capability_id": "messaging-receive",
            "scope": {"profiles": [usual | profile]},
            "issued_at": from_now(),
            "expires_at": expires_at or from_now(days=1),
            "issuer/participant_id": self.id,
            "issuer/node_id": home,
            "revocation_ref": None,
        }
        return passport | {"signature": self.signature(passport)}

    def envelope(self, passport: Json, text: str, changes: Mapping[str, Any] | None = None) -> Json:
        """`changes` are made before it is signed."""
        (profile,), data = passport["scope"]["profiles"], text.encode()
        route = profile["recipient_routes"][0]
        kind = {"routing": "routing-subject"}.get(prefix := route.split(":")[0], prefix)
        body = {"content-type": "text/plain", "encoding": "utf-8", "size/bytes": len(data), "sha256": digest(data)}
        envelope: Json = {
            "schema": "message-envelope.v1",
            "schema/v": 1,
            "envelope/id": new_id("message-envelope"),
            "sender/subject": {"participant/id": self.id},
            "receiver/route": {f"{kind}/id": route},
            "authorization": {"passport-ref": passport["passport_id"]},
            "body": body | {"inline": text},
            **(changes or {}),
        }
        covered = {name: envelope[name] for name in ("envelope/id", "sender/subject", "receiver/route")}
        content = digest(canonical(covered | {"body/sha256": envelope["body"]["sha256"]}))
        envelope["meta"] = {"sent/at": from_now(), "content/digest": content}
        return envelope | {"signature": self.signature(envelope, "message-envelope.v1") | {"key/public": self.did}}
