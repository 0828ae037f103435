"""From the node to the network: one copy of a send for each of its recipients."""

import asyncio
import hashlib
import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any
from weakref import WeakValueDictionary

import LXMF
import RNS
from LXMF import LXMessage

from relayfabric_lxmf import content, frames, stamps
from relayfabric_lxmf.airtime import TRANSMISSIONS, Air
from relayfabric_lxmf.frames import Frame
from relayfabric_lxmf.journal import Journal
from relayfabric_lxmf.propagation import Propagation
from relayfabric_lxmf.settings import DIRECT_PREFIX, Settings, parse_address
from relayfabric_lxmf.stack import Stack

# What became of one copy. The last three are final, and are also the node's reasons.
DELIVERED, PROPAGATED, FAILED = "destination_acknowledged", "transport_acknowledged", "retry"
TOO_LARGE, TOO_COSTLY, EXPIRED = "PAYLOAD_TOO_LARGE", "POLICY_DENIED", "TTL_EXPIRED"
_POLL = 0.05
_SECONDS_BETWEEN_PROBES = 120


def verdict(outcomes: list[str]) -> tuple[str, dict[str, str]]:
    """A send has got as far as its least lucky copy."""
    missing = [outcome for outcome in outcomes if outcome not in (DELIVERED, PROPAGATED)]
    if not missing:
        return PROPAGATED if PROPAGATED in outcomes else DELIVERED if outcomes else "sent", {}
    more = {"detail": f"{len(missing)} of {len(outcomes)} recipients do not have it"}
    if len(missing) < len(outcomes):
        more["reason"] = "PARTLY_DELIVERED"
    return ("retry", more) if FAILED in missing else ("rejected", {"reason": missing[0], **more})


def _seconds(timestamp: str | None, default: float) -> float:
    try:
        return datetime.fromisoformat(timestamp).timestamp() if timestamp else default
    except (ValueError, OverflowError):  # The sender chose it, and Python knows no year before 1.
        return default


def _stamp_cost(read: Callable[[bytes | None], object], address: bytes) -> int:
    try:
        cost = read(RNS.Identity.recall_app_data(address))
    except Exception:  # The announcer chose these bytes.
        return 0
    return max(cost, 0) if isinstance(cost, int) else 0


@dataclass
class _Job:
    send: Frame
    key: bytes
    timestamp: float
    text: str
    fields: dict[int, object]
    began: float = field(default_factory=time.monotonic)
    airtime_ms: int = 0

    @property
    def size(self) -> int:
        return len(self.send["body"].encode()) + sum(len(file["data"]) for file in self.send.get("attachments") or ())

    @property
    def has_expired(self) -> bool:
        return _seconds(self.send.get("expires_at"), math.inf) <= time.time()


@dataclass
class _Line:
    """The copies for one person, which go in order."""

    turn: asyncio.Lock = field(default_factory=asyncio.Lock)
    last_failure: float = -math.inf


class Outbox:
    def __init__(self, settings: Settings, journal: Journal, stack: Stack, propagation: Propagation, source: Any):
        self.air: Air | None = None
        self._settings, self._journal, self._propagation, self._source = settings, journal, propagation, source
        self._reticulum, self._router = stack.reticulum, stack.router
        self._lines: WeakValueDictionary[bytes, _Line] = WeakValueDictionary()
        #: Members whose last copy failed, with when to try them again.
        self._absent: dict[bytes, float] = {}

    async def send(self, send: Frame) -> Frame:
        recipients = self._recipients(send)
        if recipients is None:
            detail = "it is neither a channel with members nor an address"
            return frames.result(send["corr"], "rejected", reason="DESTINATION_UNKNOWN", detail=detail, airtime_ms=0)
        job = self._job(send)
        known = self._journal.outcomes(job.key)
        fresh = await asyncio.gather(
            *(self._deliver(job, to, len(recipients) > 1) for to in recipients if to not in known)
        )
        outcome, more = verdict([*fresh, *(known[to] for to in recipients if to in known)])
        return frames.result(send["corr"], outcome, **more, airtime_ms=job.airtime_ms)

    def _recipients(self, send: Frame) -> list[bytes] | None:
        endpoint = send.get("endpoint") or ""
        if (channel := self._settings.channels.get(endpoint)) and channel.members:
            author = parse_address(send.get("author"))
            return [member for member in channel.members if member != author]
        person = endpoint.removeprefix(DIRECT_PREFIX) if endpoint.startswith(DIRECT_PREFIX) else send.get("native_ref")
        return [address] if (address := parse_address(person)) else None

    def _job(self, send: Frame) -> _Job:
        # Without a message's id, a node may one day give the same number to a new message with the same text.
        origin = send.get("message_id") or int(time.time() // 600)
        parts = (send["corr"], origin, send.get("endpoint"), send.get("native_ref"), send["body"])
        key = hashlib.sha256(repr(parts).encode()).digest()
        limit, image_limit = self._settings.max_attachment_bytes, self._settings.image_max_bytes
        text, fields = content.write(send, max_attachment_bytes=limit, image_max_bytes=image_limit)
        written, is_direct = (
            _seconds(send.get("created_at"), time.time()),
            send.get("endpoint") not in self._settings.channels,
        )
        return _Job(send, key, self._journal.time_of(key, written, is_direct=is_direct), text, fields)

    async def _deliver(self, job: _Job, address: bytes, has_others: bool) -> str:
        is_emergency = job.send.get("priority") == "emergency"
        if has_others and not is_emergency and self._passes_over(address):
            return await self._leave(job, address)
        line = _Line() if is_emergency else self._lines.setdefault(address, _Line())
        async with line.turn:
            outcome = FAILED
            # Those that waited behind a failure share it, so that an absent person costs one wait and not one each.
            if job.began > line.last_failure:
                outcome = await self._attempt(job, address, LXMessage.OPPORTUNISTIC)
                if outcome == FAILED:
                    line.last_failure = time.monotonic()
                    self._reticulum.drop_path(address)
                    if has_others:
                        self._absent[address] = time.monotonic() + _SECONDS_BETWEEN_PROBES
            return await self._leave(job, address) if outcome == FAILED else outcome

    def _passes_over(self, member: bytes) -> bool:
        """One send now and then waits for an absent member, or they would fill the window. An announce ends that."""
        if member not in self._absent or RNS.Transport.has_path(member):
            self._absent.pop(member, None)
            return False
        if time.monotonic() < self._absent[member]:
            return True
        self._absent[member] = time.monotonic() + _SECONDS_BETWEEN_PROBES
        return False

    async def _leave(self, job: _Job, address: bytes) -> str:
        can_be_left = self._propagation.node and RNS.Identity.recall(address)
        return await self._attempt(job, address, LXMessage.PROPAGATED) if can_be_left else FAILED

    async def _attempt(self, job: _Job, address: bytes, method: int) -> str:
        if job.has_expired:
            return EXPIRED
        node = self._propagation.node if method == LXMessage.PROPAGATED else None
        if not await self._is_known(node or address):
            return FAILED
        cost = _stamp_cost(LXMF.stamp_cost_from_app_data, address)
        node_cost = _stamp_cost(LXMF.pn_stamp_cost_from_app_data, node) if node else 0
        if max(cost, node_cost) > self._settings.max_stamp_cost:
            return TOO_COSTLY if cost > self._settings.max_stamp_cost else FAILED

        message = self._compose(job, address, method)
        if cost:
            message.stamp = await asyncio.to_thread(stamps.make, message.hash, cost, stamps.FOR_A_PERSON)
            message.stamp_cost, message.packed = cost, None
            message.pack(payload_updated=True)
        if node:
            rounds = stamps.FOR_A_PROPAGATION_NODE
            message.propagation_stamp = await asyncio.to_thread(stamps.make, message.transient_id, node_cost, rounds)
            message.packed = None
            message.pack()
        copy = (job.key, address, message.hash, job.send.get("message_id"))
        # An answer can come before the proof.
        self._journal.note_copy(*copy, None)
        outcome = await self._transmit(job, message, 1 if node else TRANSMISSIONS)
        if outcome != FAILED:
            self._journal.note_copy(*copy, outcome)
        return outcome

    async def _is_known(self, address: bytes) -> bool:
        deadline = time.monotonic() + self._settings.attempt_timeout
        while not RNS.Identity.recall(address):
            if time.monotonic() > deadline:
                return False
            # The router spaces these out.
            self._router.request_path(address)
            await asyncio.sleep(_POLL)
        return True

    def _compose(self, job: _Job, address: bytes, method: int) -> Any:
        identity, fields = RNS.Identity.recall(address), dict(job.fields)
        if job.send.get("reply_to") and (subject := self._journal.id_of(job.send["reply_to"], address)):
            fields[LXMF.FIELD_REPLY_TO] = subject
        recipient = RNS.Destination(identity, RNS.Destination.OUT, RNS.Destination.SINGLE, LXMF.APP_NAME, "delivery")
        message = LXMessage(recipient, self._source, job.text, fields=fields, desired_method=method)
        message.timestamp = job.timestamp
        message.defer_stamp = message.defer_propagation_stamp = False
        message.pack()
        return message

    async def _transmit(self, job: _Job, message: Any, allowed: int) -> str:
        is_propagated = message.method == LXMessage.PROPAGATED
        progress, deadline = -1.0, 0.0
        self._router.handle_outbound(message)
        try:
            while True:
                if message.state == LXMessage.DELIVERED:
                    return DELIVERED
                if message.state == LXMessage.SENT and is_propagated:
                    return PROPAGATED
                if message.state == LXMessage.REJECTED:
                    return FAILED if is_propagated else TOO_LARGE
                if message.progress > progress:
                    progress, deadline = message.progress, time.monotonic() + self._settings.attempt_timeout
                if message.state in (LXMessage.FAILED, LXMessage.CANCELLED) or time.monotonic() > deadline:
                    self._router.cancel_outbound(message.hash)
                    return FAILED
                if self.air and message.delivery_attempts >= allowed and not message.awaiting_path:
                    message.next_delivery_attempt = math.inf
                await asyncio.sleep(_POLL)
                # A message that came while the router was busy would wait for its next round, four seconds on.
                if message.state == LXMessage.OUTBOUND and not (message.delivery_attempts or message.awaiting_path):
                    self._router.process_outbound()
        finally:
            if self.air:
                job.airtime_ms += self.air.milliseconds(job.size) * max(1, min(message.delivery_attempts, allowed))
