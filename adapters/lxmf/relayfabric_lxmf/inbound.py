"""From the network to the node. A message is on disk from the library's callback until the node's verdict."""

import asyncio
import json
import math
import sqlite3
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import LXMF
import RNS
from LXMF import LXMessage

from relayfabric_lxmf import content
from relayfabric_lxmf.frames import Frame
from relayfabric_lxmf.journal import Journal, Waiting
from relayfabric_lxmf.settings import DIRECT_PREFIX, UNVERIFIED, Settings

_METHODS = {LXMessage.OPPORTUNISTIC: "opportunistic", LXMessage.DIRECT: "direct", LXMessage.PROPAGATED: "propagated"}
# Each one floods the network, and anybody can claim a new address in each message.
_SECONDS_BETWEEN_PATH_REQUESTS = 0.5
_SECONDS_BEFORE_ASKING_AGAIN = 20
_MAX_UNANSWERED = 256


def _number(value: object) -> float | None:
    return value if isinstance(value, int | float) and abs(value) < 2**53 else None


def _display_name(address: bytes) -> str | None:
    try:
        name = LXMF.display_name_from_app_data(RNS.Identity.recall_app_data(address))
    except Exception:  # The announcer chose these bytes.
        return None
    return str(name)[:128] if name else None


class Inbox:
    def __init__(self, settings: Settings, journal: Journal, credit: Frame | None, tell: Callable[[Frame], None]):
        self.counts: Counter[str] = Counter()
        self.signal: dict[str, float] = {}
        #: Why the latest message was lost, if it was.
        self.problem: str | None = None
        self._settings, self._journal, self._tell = settings, journal, tell
        self._max_messages = min((credit or {}).get("messages", _MAX_UNANSWERED), _MAX_UNANSWERED)
        self._max_bytes = (credit or {}).get("bytes", 8 << 20)
        self._loop, self._has_news = asyncio.get_running_loop(), asyncio.Event()
        self._last_seq = 0
        #: With the time until which its sender's key is waited for.
        self._waiting: dict[int, tuple[Waiting, float]] = {}
        #: With its id, if it was verified.
        self._unanswered: dict[int, tuple[Waiting, bytes | None]] = {}
        self._asked: dict[bytes, float] = {}

    def __len__(self) -> int:
        return len(self._waiting) + len(self._unanswered)

    def receive(self, message: Any) -> None:
        """Runs on the library's threads, after the sender has been told that the message arrived."""
        if self._settings.stamp_cost and not message.stamp_valid:
            self.counts["bad_stamps"] += 1
            return
        signal = {"rssi": _number(message.rssi), "snr": _number(message.snr), "quality": _number(message.q)}
        self.signal = {name: value for name, value in signal.items() if value is not None} or self.signal
        facts = {**signal, "method": _METHODS.get(message.method), "stamp_value": message.stamp_value}
        try:
            is_kept = self._journal.keep(message.source_hash, message.packed, json.dumps(facts))
            self.problem = None if is_kept else "messages are being lost, since too many wait for the node"
        except sqlite3.Error as error:
            self.problem = f"messages are being lost, since {self._settings.storage} cannot be written: {error}"
        self.counts["dropped_messages"] += self.problem is not None
        self._loop.call_soon_threadsafe(self._has_news.set)

    def acknowledge(self, acks: list[Frame]) -> None:
        received = []
        for ack in acks:
            # The answer may be to what an earlier worker submitted.
            self._waiting.pop(ack["seq"], None)
            waiting, lxm_id = self._unanswered.pop(ack["seq"], (None, None))
            if waiting and lxm_id:
                received.append((lxm_id, waiting.source, ack.get("message_id")))
        self._journal.release([ack["seq"] for ack in acks], received)
        self._has_news.set()

    async def run(self) -> None:
        while True:
            self._has_news.clear()
            for waiting in self._journal.waiting_after(self._last_seq):
                self._waiting[waiting.seq] = (waiting, time.monotonic() + self._settings.verify_timeout)
                self._last_seq = waiting.seq
            self._submit_what_is_ready()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._has_news.wait(), 0.25 if self._waiting else None)

    def _submit_what_is_ready(self) -> None:
        unknown: dict[bytes, None] = {}
        for waiting, patience in list(self._waiting.values()):
            unanswered_bytes = sum(it.size for it, _ in self._unanswered.values())
            if len(self._unanswered) >= self._max_messages or unanswered_bytes >= self._max_bytes:
                break
            if waiting.source in unknown or (time.monotonic() < patience and not RNS.Identity.recall(waiting.source)):
                unknown[waiting.source] = None
            else:
                del self._waiting[waiting.seq]
                self._submit(waiting)
        self._ask_for_a_key(list(unknown))

    def _ask_for_a_key(self, unknown: list[bytes]) -> None:
        now = time.monotonic()
        self._asked = {source: at for source, at in self._asked.items() if now - at < _SECONDS_BEFORE_ASKING_AGAIN}
        source = next((source for source in unknown if source not in self._asked), None)
        if source and now - max(self._asked.values(), default=-math.inf) >= _SECONDS_BETWEEN_PATH_REQUESTS:
            self._asked[source] = now
            RNS.Transport.request_path(source)

    def _submit(self, waiting: Waiting) -> None:
        packed, facts = self._journal.read(waiting.seq)
        try:
            # However it came, this is where its signature is judged.
            message = LXMessage.unpack_from_bytes(packed)
            frame = self._inbound(message, json.loads(facts))
        except sqlite3.Error:
            raise
        except Exception:  # It is in the journal, so it would end every later worker too.
            return self._discard(waiting, "malformed_messages")
        is_verified = message.signature_validated
        if not is_verified and message.unverified_reason != LXMessage.SOURCE_UNKNOWN:
            return self._discard(waiting, "bad_signatures")
        if self._journal.has_seen(message.hash):
            return self._discard(waiting, "duplicate_messages")
        if not frame:
            return self._discard(waiting, "ignored_messages")
        self.counts["unverified_messages"] += not is_verified
        self._unanswered[waiting.seq] = (waiting, message.hash if is_verified else None)
        self._tell({"t": "inbound", "seq": waiting.seq, **frame})

    def _discard(self, waiting: Waiting, reason: str) -> None:
        self.counts[reason] += 1
        self._journal.release([waiting.seq], [])

    def _inbound(self, message: Any, facts: Frame) -> Frame | None:
        source, is_verified = message.source_hash, bool(message.signature_validated)
        channel = self._settings.channel_of(source) if is_verified else None
        limit, positions = self._settings.max_attachment_bytes, bool(channel and channel.positions)
        said = content.read(
            message.title, message.content, message.fields, max_attachment_bytes=limit, positions=positions
        )
        if said is None:
            return None
        answered = self._journal.copy(said.subject, source) if said.subject and is_verified else None
        if answered and answered.is_direct:
            channel, said.location = None, None
        facts |= {"signature": "valid" if is_verified else "unverified", "sender_time": _number(message.timestamp)}
        if is_verified:
            endpoint, sender = channel.name if channel else DIRECT_PREFIX + source.hex(), source.hex()
            facts["display_name"] = _display_name(source)
            facts["hops"] = RNS.Transport.hops_to(source) if RNS.Transport.has_path(source) else None
        else:
            endpoint, sender = UNVERIFIED, f"{UNVERIFIED}/{source.hex()}"
        return {
            "endpoint": endpoint,
            "sender": sender,
            "id": message.hash.hex(),
            "kind": said.kind,
            "body": said.body,
            "attachments": said.attachments,
            "location": said.location,
            "priority": "bulk" if said.kind == "location" else None,
            "reply_to": answered and answered.message_id,
            "reply_to_native": said.subject and said.subject.hex(),
            "security": {"authenticated": is_verified, "signed": is_verified, "encrypted": True},
            "native": {name: fact for name, fact in facts.items() if fact is not None},
            # LXMF has no echoes, so equal texts are no sign of a loop.
            "trail": "0",
        }
