"""A federation peer that behaves as a RelayFabric 0.4.0 node does, and misbehaves on request.

It was written from the description of that protocol alone and shares no code with the node. Keep it so: its worth is
that it does not share the node's mistakes. Messages are plain maps, as on the wire, so that a test can alter any part.
"""

from harness.reference_peer import advert, envelope, seal
from harness.reference_peer.identity import Identity
from harness.reference_peer.link import MAX_FRAME_BYTES, HandshakeFailed, Link, identity_proof
from harness.reference_peer.peer import Received, ReferencePeer
from harness.reference_peer.settings import Settings
from harness.reference_peer.wire import Map, Refused

__all__ = [
    "MAX_FRAME_BYTES",
    "HandshakeFailed",
    "Identity",
    "Link",
    "Map",
    "Received",
    "ReferencePeer",
    "Refused",
    "Settings",
    "advert",
    "envelope",
    "identity_proof",
    "seal",
]
