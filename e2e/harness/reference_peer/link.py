"""One connection: Noise XX on TCP, and the frames inside it."""

import socket
import threading
import time
from collections.abc import Iterator
from contextlib import suppress

import cbor2
from cryptography.exceptions import InvalidTag
from noise.connection import Keypair, NoiseConnection  # type: ignore[import-untyped]
from noise.exceptions import NoiseInvalidMessage, NoiseValueError  # type: ignore[import-untyped]

from harness.reference_peer.identity import Identity, verify
from harness.reference_peer.wire import Refused, decode, require, shaped

MAX_FRAME_BYTES = 16 << 20
MAX_PLAINTEXT_BYTES = 65_519
BLOCKED_WRITE_SECS = 30

_PROTOCOL = b"Noise_XX_25519_ChaChaPoly_BLAKE2s"
_PROOF_CONTEXT = b"relayfabric-noise-static-v1:"


class HandshakeFailed(Exception):
    pass


def identity_proof(identity: Identity, /, **fields: object) -> bytes:
    """The payload of handshake messages 2 and 3. `fields` replace its own."""
    proof: dict[str, object] = {
        "node_id": identity.node_id,
        "sig": identity.sign(_PROOF_CONTEXT + identity.noise_public),
    }
    return cbor2.dumps(proof | fields)


class Link:
    """Making one performs the handshake. With `expected` it is the connecting side, and insists on that node."""

    def __init__(self, stream: socket.socket, noise_key: bytes, proof: bytes, expected: str | None = None) -> None:
        self.dialled = expected is not None
        #: Whether either side has ended it.
        self.closed = False
        self.opened_at = self.heard_at = self.pinged_at = self.advertised_at = time.monotonic()
        self._writing = threading.Lock()
        self._stream = stream
        self._noise = NoiseConnection.from_name(_PROTOCOL)
        self._noise.set_keypair_from_private_bytes(Keypair.STATIC, noise_key)
        try:
            stream.settimeout(BLOCKED_WRITE_SECS)
            stream.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self.node_id = self._respond(proof) if expected is None else self._initiate(proof, expected)
        except (OSError, ValueError, Refused, InvalidTag, NoiseValueError) as error:
            stream.close()
            raise HandshakeFailed(str(error) or type(error).__name__) from error

    def send(self, frame: object) -> None:
        """Bytes are taken to be a frame's body, already encoded."""
        body = frame if isinstance(frame, bytes) else cbor2.dumps(frame)
        self.write(len(body).to_bytes(4, "big") + body)

    def write(self, plaintext: bytes, piece: int = MAX_PLAINTEXT_BYTES) -> None:
        """Any part of the stream of frames, in Noise messages of `piece` bytes. A failure ends the link."""
        with self._writing:
            try:
                for start in range(0, len(plaintext), piece):
                    self._write_message(self._noise.encrypt(plaintext[start : start + piece]))
            except OSError:
                self.close()

    def write_unencrypted(self, message: bytes) -> None:
        with self._writing:
            self._write_message(message)

    def frames(self) -> Iterator[bytes]:
        """The body of each frame, until the link ends."""
        unread = bytearray()
        try:
            with suppress(OSError, NoiseInvalidMessage):
                while True:
                    unread += self._noise.decrypt(self._read_message(patiently=True))
                    self.heard_at = time.monotonic()
                    while len(unread) >= 4:
                        if (length := int.from_bytes(unread[:4], "big")) > MAX_FRAME_BYTES:
                            return
                        if len(unread) < 4 + length:
                            break
                        yield bytes(unread[4 : 4 + length])
                        del unread[: 4 + length]
        finally:
            self.close()
            with self._writing:
                self._stream.close()

    def close(self) -> None:
        self.closed = True
        with suppress(OSError):
            self._stream.shutdown(socket.SHUT_RDWR)

    def _initiate(self, proof: bytes, expected: str) -> str:
        self._noise.set_as_initiator()
        self._noise.start_handshake()
        self._write_message(self._noise.write_message())
        node_id = self._read_proof()
        require(node_id == expected, f"{node_id} answered in place of {expected}")
        self._write_message(self._noise.write_message(proof))
        return node_id

    def _respond(self, proof: bytes) -> str:
        self._noise.set_as_responder()
        self._noise.start_handshake()
        require(not self._noise.read_message(self._read_message()), "the first message has a payload")
        self._write_message(self._noise.write_message(proof))
        return self._read_proof()

    def _read_proof(self) -> str:
        # The library forgets this state, and the remote static key with it, once the last message is read.
        state = self._noise.noise_protocol.handshake_state
        payload = bytes(self._noise.read_message(self._read_message()))
        proof = shaped(decode(payload), {"node_id": str, "sig": bytes}, "the identity proof")
        verify(proof["node_id"], _PROOF_CONTEXT + state.rs.public_bytes, proof["sig"], "the identity proof")
        return str(proof["node_id"])

    def _write_message(self, message: bytes) -> None:
        self._stream.sendall(len(message).to_bytes(2, "big") + message)

    def _read_message(self, patiently: bool = False) -> bytes:
        return self._read(int.from_bytes(self._read(2, patiently), "big"), patiently)

    def _read(self, count: int, patiently: bool) -> bytes:
        data = b""
        while len(data) < count:
            with suppress(*([TimeoutError] if patiently else [])):
                if not (more := self._stream.recv(count - len(data))):
                    raise ConnectionError("the other side hung up")
                data += more
        return data
