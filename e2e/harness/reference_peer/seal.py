"""Sealed messages. Despite its name the cipher is NaCl's box with XChaCha20, which neither library offers whole."""

import secrets
import struct

import cbor2
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.ciphers import Cipher, CipherContext
from cryptography.hazmat.primitives.ciphers.algorithms import ChaCha20
from cryptography.hazmat.primitives.poly1305 import Poly1305
from nacl.bindings import crypto_scalarmult, crypto_scalarmult_base
from nacl.exceptions import CryptoError

from harness.reference_peer.envelope import SECOND, id_of, parse_time, verified
from harness.reference_peer.wire import Map, Refused, Shape, decode, require, shaped

ALGORITHM = "x25519-xchacha20poly1305-v1"
SHAPE: Shape = {"alg": str, "id": str, "expires_at": int, "epk": bytes, "nonce": bytes, "ct": bytes}


def box(plaintext: bytes, nonce: bytes, public: bytes, secret: bytes) -> bytes:
    """The tag, and then the ciphertext."""
    stream = _key_stream(nonce, public, secret)
    tag_key = stream.update(bytes(32))
    ciphertext = stream.update(plaintext)
    return Poly1305.generate_tag(tag_key, ciphertext) + ciphertext


def unbox(boxed: bytes, nonce: bytes, public: bytes, secret: bytes) -> bytes:
    try:
        stream = _key_stream(nonce, public, secret)
        Poly1305.verify_tag(stream.update(bytes(32)), boxed[16:], boxed[:16])
    except (CryptoError, InvalidSignature) as error:
        raise Refused("the seal does not open") from error
    return stream.update(boxed[16:])


def sealed(envelope: Map, sealed_key: str, *, ttl_secs: int = 86_400, claimed_id: str | None = None) -> Map:
    """`claimed_id` takes the place of the envelope's own id, both outside the seal and beside the envelope in it."""
    message_id = claimed_id or id_of(envelope)
    expires_at = parse_time(envelope["created_at"]) // SECOND + ttl_secs
    secret, nonce = secrets.token_bytes(32), secrets.token_bytes(24)
    plaintext = cbor2.dumps([cbor2.dumps(envelope), message_id, expires_at])
    return {
        "alg": ALGORITHM,
        "id": message_id,
        "expires_at": expires_at,
        "epk": crypto_scalarmult_base(secret),
        "nonce": nonce,
        "ct": box(plaintext, nonce, bytes.fromhex(sealed_key), secret),
    }


def opened(value: object, sealing_key: bytes) -> Map:
    """The envelope inside, with its signatures verified."""
    seal = shaped(value, SHAPE, "the seal")
    require(seal["alg"] == ALGORITHM, "the algorithm is unknown")
    require((len(seal["epk"]), len(seal["nonce"])) == (32, 24), "the key or the nonce has the wrong length")
    inner = decode(unbox(seal["ct"], seal["nonce"], seal["epk"], sealing_key))
    require(type(inner) is list and len(inner) == 3 and type(inner[0]) is bytes, "the seal holds no envelope")
    require(inner[1:] == [seal["id"], seal["expires_at"]], "the id or the expiry differs inside the seal")
    envelope = verified(decode(inner[0]))
    require(type(envelope["id"]) is bytes and id_of(envelope) == seal["id"], "the envelope has another id")
    return envelope


def _key_stream(nonce: bytes, public: bytes, secret: bytes) -> CipherContext:
    key = _hchacha20(crypto_scalarmult(secret, public), bytes(16))
    return _chacha20(_hchacha20(key, nonce[:16]), bytes(8) + nonce[16:])


def _chacha20(key: bytes, counter_and_nonce: bytes) -> CipherContext:
    return Cipher(ChaCha20(key, counter_and_nonce), mode=None).encryptor()


def _hchacha20(key: bytes, nonce: bytes) -> bytes:
    """The first and last rows of a ChaCha20 block, without the input that the block function adds to them."""
    block = _chacha20(key, nonce).update(bytes(64))
    rows, added = struct.unpack("<8I", block[:16] + block[48:]), struct.unpack("<8I", b"expand 32-byte k" + nonce)
    return struct.pack("<8I", *((word - more) % 2**32 for word, more in zip(rows, added, strict=True)))
