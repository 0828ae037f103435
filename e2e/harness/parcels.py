"""The cargo of Switchyard's extension frames, as docs/federation-protocol.md has it. Nothing here checks anything."""

import hashlib
import time
from dataclasses import astuple, dataclass, replace
from typing import Any, TypeVar

import cbor2

from harness.reference_peer import Identity

GATEWAY, SIGNED, SEALED, INQUIRY = range(4)
#: The kinds of a reply's word.
CARD, RECEIPT = range(2)

_Self = TypeVar("_Self", bound="Parcel")


def sha256(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()


def raw_id(node_id: str) -> bytes:
    return bytes.fromhex(node_id.removeprefix("rf:"))


def now() -> list[int]:
    return list(divmod(time.time_ns(), 10**9))


@dataclass(frozen=True)
class Header:
    id: bytes
    origin: bytes
    form: int
    #: 0 for an emergency.
    priority: int
    expires_at: list[int]
    hop_limit: int
    recipient: bytes | None
    content: bytes
    files: list[Any]
    token: bytes


@dataclass(frozen=True)
class Parcel:
    signed_header: bytes
    #: Each is a leg and its signature.
    hops: list[Any]
    content: bytes

    @property
    def header(self) -> Header:
        return Header(*cbor2.loads(self.signed_header))

    @property
    def cargo(self) -> bytes:
        return cbor2.dumps([0, [[[self.signed_header, self.hops], self.content]]])

    @property
    def way(self) -> bytes:
        """What the next signature covers of the header and the hops."""
        return sha256(self.signed_header) + (self.hops[-1][1] if self.hops else bytes(64))

    def with_header(self: _Self, **fields: Any) -> _Self:
        return replace(self, signed_header=cbor2.dumps(astuple(replace(self.header, **fields))))

    def with_content(self: _Self, content: bytes) -> _Self:
        """And with its hash in the header."""
        return replace(self, content=content).with_header(content=sha256(content))

    def attested(self: _Self, signer: Identity, to: str, route: str) -> _Self:
        """With one more hop."""
        leg = [now(), raw_id(to), route, False]
        signature = signer.sign(b"switchyard-hop-v1:" + self.way + cbor2.dumps(leg))
        return replace(self, hops=[*self.hops, [leg, signature]])

    def answered(self, signer: Identity, word: bytes) -> "Reply":
        signature = signer.sign(b"switchyard-reply-v1:" + self.way + word)
        return Reply(replace(self, content=b""), word, signature)


@dataclass(frozen=True)
class Reply:
    #: Without its content.
    parcel: Parcel
    word: bytes
    signature: bytes

    @property
    def cargo(self) -> bytes:
        return cbor2.dumps([1, [[[self.parcel.signed_header, self.parcel.hops], self.word, self.signature]]])


def read_cargo(cargo: bytes) -> Parcel | Reply:
    kind, ((waybill, *rest),) = cbor2.loads(cargo)
    header, hops = waybill
    return Parcel(header, hops, *rest) if kind == 0 else Reply(Parcel(header, hops, b""), *rest)
