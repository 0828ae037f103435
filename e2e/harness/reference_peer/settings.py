"""A node's configuration, and the checks that follow from it."""

import time
from dataclasses import dataclass, field

from harness.reference_peer.envelope import SECOND, parse_time
from harness.reference_peer.wire import Map, require

LEVELS = ("blocked", "unknown", "seen", "verified", "trusted")
MAX_SECS_AHEAD = 300


@dataclass
class Settings:
    name: str = "reference"
    #: By node id. Any other node that completes a handshake is `seen`.
    trust: dict[str, str] = field(default_factory=dict)
    accept_from: str = "verified"
    max_hops: int = 4
    max_ttl_secs: int = 86_400
    ingress_routes: list[str] = field(default_factory=list)
    allow_gateway_decryption: bool = True
    discovery: str = "disabled"
    advert_ttl_secs: int = 3600
    services: list[str] = field(default_factory=list)
    protocols: list[str] = field(default_factory=list)

    # The reference cannot change these.
    ping_secs: float = 30
    silence_secs: float = 90
    repeat_secs: float = 60
    reconnect_secs: float = 8 * 3600
    max_backoff_secs: float = 60
    max_incoming: int = 64

    def level(self, node_id: str) -> str:
        return self.trust.get(node_id, "seen")

    def accepts_from(self, node_id: str) -> bool:
        return LEVELS.index(self.level(node_id)) >= LEVELS.index(self.accept_from)

    def discovers_with(self, node_id: str) -> bool:
        if self.discovery == "public":
            return self.level(node_id) != "blocked"
        return self.discovery == "federation" and self.accepts_from(node_id)

    def admit(self, envelope: Map, adjacent: str, route: str, *, sealed: bool) -> None:
        """The checks between those of the signatures and that of the id, in the reference's order."""
        require(self.accepts_from(adjacent), "the peer is not trusted")
        age = time.time_ns() - parse_time(envelope["created_at"])
        require(age <= self.max_ttl_secs * SECOND, "it is too old")
        require(age >= -MAX_SECS_AHEAD * SECOND, "it is from the future")
        require(sealed or (envelope.get("hops") or 0) < self.max_hops, "it has too many hops")
        require(route in self.ingress_routes, "the route is not open to peers")
        require(self.allow_gateway_decryption or not sealed, "seals may not be opened")
