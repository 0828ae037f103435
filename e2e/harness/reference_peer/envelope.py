"""Envelopes, their origin's signature and their chain of attestations. Times are Unix nanoseconds."""

import calendar
import hashlib
import re
import secrets
import time
import uuid

import cbor2

from harness.reference_peer.identity import Identity, verify
from harness.reference_peer.wire import NULL, Map, Refused, Shape, require, shaped

SECOND = 10**9

SHAPE: Shape = {
    "version": int,
    "id": (bytes, str),
    "source": dict,
    "sender": dict,
    "kind": str,
    "body": str,
    "created_at": str,
    "received_at": str,
    "expires_at": str,
    "reply_to": (bytes, NULL),
    "hop_count": int,
    "hop_limit": int,
    "attachments": list,
    "priority": str,
    "origin": dict,
    "attestations": (list, NULL),
    "hops": (int, NULL),
}


def wire_time(nanoseconds: int, zone: str = "Z") -> str:
    """With 0, 3, 6 or 9 fractional digits, the fewest that lose nothing."""
    seconds, rest = divmod(nanoseconds, SECOND)
    fraction = re.sub("(000)+$", "", f"{rest:09}")
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(seconds)) + (fraction and f".{fraction}") + zone


def parse_time(text: str) -> int:
    if not (parts := re.fullmatch(r"(\d{4})-(\d\d)-(\d\d)T(\d\d):(\d\d):(\d\d)(?:\.(\d{1,9}))?Z", text)):
        raise Refused(f"{text!r} is not RFC 3339 with Z")
    *whole, fraction = parts.groups("")
    return calendar.timegm(tuple(map(int, whole))) * SECOND + int(fraction.ljust(9, "0"))


def new_id() -> uuid.UUID:
    milliseconds = time.time_ns() // 10**6
    return uuid.UUID(int=milliseconds << 80 | 7 << 76 | secrets.randbits(12) << 64 | 2 << 62 | secrets.randbits(62))


def id_of(envelope: Map) -> str:
    """Hyphenated, in lower case."""
    given = envelope["id"]
    try:
        return str(uuid.UUID(given) if isinstance(given, str) else uuid.UUID(bytes=given))
    except ValueError as error:
        raise Refused("the id is not a UUID") from error


def new(body: str, /, *, created: int | None = None, ttl_secs: int = 86_400, **fields: object) -> Map:
    """An envelope that nobody has signed."""
    now = time.time_ns()
    return {
        "version": 1,
        "id": new_id().bytes,
        "source": {"protocol": "radio", "endpoint": "ops"},
        "sender": {"native_ref": "RADI-0001"},
        "kind": "text",
        "body": body,
        "created_at": wire_time(now if created is None else created),
        "received_at": wire_time(now),
        "expires_at": wire_time(now + ttl_secs * SECOND),
        "reply_to": None,
        "hop_count": 0,
        "hop_limit": 8,
        "attachments": [],
        "priority": "normal",
    } | fields


def signed_content(envelope: Map) -> bytes:
    """The array that the protocol calls `C`."""
    files = [[file["sha256"], file["filename"], file["mime"], file["size"]] for file in envelope["attachments"]]
    return cbor2.dumps(
        [
            id_of(envelope),
            envelope["source"]["protocol"],
            envelope["source"]["endpoint"],
            envelope["sender"]["native_ref"],
            envelope["kind"],
            envelope["body"],
            _signed_time(envelope["created_at"]),
            sorted(files, key=lambda file: str(file[0])),
        ]
    )


def signed(envelope: Map, origin: Identity) -> Map:
    return envelope | {"origin": {"node_id": origin.node_id, "sig": origin.sign(_origin_message(envelope))}}


def passed_on(envelope: Map, *senders: Identity, at: int | None = None) -> Map:
    """As it is once each of these nodes has sent it: with one more attestation and one more hop for each."""
    for sender in senders:
        chain = envelope.get("attestations", [])
        stamp = wire_time(time.time_ns() if at is None else at)
        signature = sender.sign(_attested_message(envelope, [envelope["origin"], *chain][-1]["sig"], stamp))
        attestation = {"node_id": sender.node_id, "ts": stamp, "sig": signature}
        envelope = envelope | {"attestations": [*chain, attestation], "hops": envelope.get("hops", 0) + 1}
    return envelope


def attesters(envelope: Map) -> list[str]:
    return [attestation["node_id"] for attestation in envelope.get("attestations") or []]


def verified(value: object) -> Map:
    """`value`, if it is an envelope and every signature on it is right."""
    envelope = _decoded(value)
    previous = envelope["origin"]
    verify(previous["node_id"], _origin_message(envelope), previous["sig"], "the origin")
    for attestation in envelope.get("attestations") or []:
        message = _attested_message(envelope, previous["sig"], attestation["ts"])
        verify(attestation["node_id"], message, attestation["sig"], "an attestation")
        previous = attestation
    return envelope


def _decoded(value: object) -> Map:
    envelope = shaped(value, SHAPE, "the envelope")
    require(envelope["version"] == 1, "the version is not 1")
    shaped(envelope["source"], {"protocol": str, "endpoint": str}, "the source")
    shaped(envelope["sender"], {"native_ref": str}, "the sender")
    shaped(envelope["origin"], {"node_id": str, "sig": bytes}, "the origin")
    for file in envelope["attachments"]:
        shaped(file, {"filename": str, "mime": str, "size": int, "sha256": str}, "an attachment")
    for attestation in envelope.get("attestations") or []:
        shaped(attestation, {"node_id": str, "ts": str, "sig": bytes}, "an attestation")
    for key in ("received_at", "expires_at"):
        parse_time(envelope[key])
    for key in ("hop_count", "hop_limit"):
        require(0 <= envelope[key] <= 255, f"{key} is not 8 bits")
    require((envelope.get("hops") or 0) >= 0, "hops is negative")
    require(envelope.get("reply_to") is None or len(envelope["reply_to"]) == 16, "reply_to is not 16 bytes")
    return envelope


def _signed_time(on_the_wire: str) -> str:
    return wire_time(parse_time(on_the_wire), "+00:00")


def _origin_message(envelope: Map) -> bytes:
    return b"relayfabric-envelope-v1:" + signed_content(envelope)


def _attested_message(envelope: Map, previous: bytes, stamp: str) -> bytes:
    digest = hashlib.sha256(signed_content(envelope)).digest()
    return b"relayfabric-attest-v1:" + digest + previous + _signed_time(stamp).encode()
