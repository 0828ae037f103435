"""A node's keys."""

import re
import secrets
from dataclasses import dataclass, field

from nacl.bindings import crypto_scalarmult_base
from nacl.exceptions import CryptoError
from nacl.signing import SigningKey, VerifyKey

from harness.reference_peer.wire import Refused, require


def _new_key() -> bytes:
    return secrets.token_bytes(32)


@dataclass(frozen=True)
class Identity:
    node_key: bytes = field(default_factory=_new_key, repr=False)
    noise_key: bytes = field(default_factory=_new_key, repr=False)
    sealing_key: bytes = field(default_factory=_new_key, repr=False)

    @property
    def node_id(self) -> str:
        return f"rf:{bytes(SigningKey(self.node_key).verify_key).hex()}"

    @property
    def noise_public(self) -> bytes:
        return crypto_scalarmult_base(self.noise_key)

    @property
    def sealed_key(self) -> str:
        """What others seal to, as their configuration spells it."""
        return crypto_scalarmult_base(self.sealing_key).hex()

    def sign(self, message: bytes) -> bytes:
        return SigningKey(self.node_key).sign(message).signature


def verify(node_id: str, message: bytes, signature: bytes, what: str) -> None:
    """libsodium is strict: it takes no key of small order and no signature that is not canonical."""
    require(re.fullmatch("rf:[0-9a-f]{64}", node_id), f"{what} names no node")
    try:
        VerifyKey(bytes.fromhex(node_id.removeprefix("rf:"))).verify(message, signature)
    except CryptoError as error:
        raise Refused(f"{what} is wrongly signed") from error
