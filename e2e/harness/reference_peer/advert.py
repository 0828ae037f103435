"""Advertisements."""

import re
import time
from collections.abc import Iterable

import cbor2

from harness.reference_peer.identity import Identity, verify
from harness.reference_peer.wire import NULL, Map, Shape, require, shaped

MAX_BYTES = 16 << 10

SHAPE: Shape = {
    "rf_version": int,
    "node_id": str,
    "name": str,
    "services": dict,
    "protocols": dict,
    "security": dict,
    "expires": int,
    "sig": bytes,
}
# These two are in the order in which they are signed.
PROTOCOL: Shape = {"rx": bool, "tx": bool, "text": bool, "files": bool, "max_payload": (int, NULL)}
SECURITY: Shape = {"translate": bool, "signed": bool, "sealed": bool, "sealed_key": (str, NULL)}


def new(
    node: Identity, name: str, services: Iterable[str] = (), protocols: Iterable[str] = (), ttl_secs: int = 3600
) -> Map:
    """An advertisement that nobody has signed."""
    abilities = {"rx": True, "tx": True, "text": True, "files": False, "max_payload": None}
    return {
        "rf_version": 1,
        "node_id": node.node_id,
        "name": name,
        "services": dict.fromkeys(["federation", *services], True),
        "protocols": {protocol: dict(abilities) for protocol in protocols},
        "security": {"translate": True, "signed": True, "sealed": True, "sealed_key": node.sealed_key},
        "expires": int(time.time()) + ttl_secs,
    }


def signed_content(advert: Map) -> bytes:
    protocols = {name: {key: it.get(key) for key in PROTOCOL} for name, it in advert["protocols"].items()}
    return b"relayfabric-advert-v1:" + cbor2.dumps(
        [
            advert["rf_version"],
            advert["node_id"],
            advert["name"],
            _sorted_by_bytes(advert["services"]),
            _sorted_by_bytes(protocols),
            [advert["security"].get(key) for key in SECURITY],
            advert["expires"],
        ]
    )


def signed(advert: Map, signer: Identity) -> Map:
    return advert | {"sig": signer.sign(signed_content(advert))}


def verified(value: object, adjacent: str) -> Map:
    """`value`, if it is an advertisement that a node would take from the peer `adjacent`."""
    advert = shaped(value, SHAPE, "the advertisement")
    shaped(advert["security"], SECURITY, "its security")
    shaped(advert["services"], dict.fromkeys(advert["services"], bool), "its services")
    for protocol in advert["protocols"].values():
        shaped(protocol, PROTOCOL, "a protocol")
    for key in [*advert["services"], *advert["protocols"]]:
        require(type(key) is str and re.fullmatch("[a-z0-9_-]{1,32}", key), f"{key!r} may not be advertised")
    require(advert["rf_version"] == 1, "the version is not 1")
    require(len(cbor2.dumps(advert)) <= MAX_BYTES, "the advertisement is too large")
    require(advert["node_id"] == adjacent, "the advertisement is another node's")
    verify(adjacent, signed_content(advert), advert["sig"], "the advertisement")
    require(advert["expires"] > time.time(), "the advertisement has expired")
    return advert


def _sorted_by_bytes(entries: Map) -> Map:
    return {key: entries[key] for key in sorted(entries, key=str.encode)}
