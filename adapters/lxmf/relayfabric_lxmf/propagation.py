"""The propagation node: choosing one, and fetching what it keeps for us."""

import asyncio
import time
from contextlib import suppress
from typing import Any

import LXMF
import RNS
from RNS.vendor import umsgpack

from relayfabric_lxmf.settings import Settings, parse_address
from relayfabric_lxmf.stack import Stack, write_durably

# After so many, `auto` takes the next node that it hears of.
_FAILURES_BEFORE_A_CHANGE = 3
_RETRY_SECONDS = 30


class Propagation:
    #: Reticulum hands `received_announce` the announces of this aspect.
    aspect_filter = "lxmf.propagation"

    def __init__(self, stack: Stack, settings: Settings) -> None:
        self._stack, self._router, self._settings = stack, stack.router, settings
        self._choice = settings.storage / "propagation_node"
        self._failures = 0
        self._is_due = asyncio.Event()
        self._loop = asyncio.get_running_loop()
        node = settings.propagation_node
        if node == "auto":
            RNS.Transport.register_announce_handler(self)
            node = parse_address(self._choice.read_text("ascii", "replace")) if self._choice.exists() else None
        if node:
            self._router.set_outbound_propagation_node(node)

    @property
    def node(self) -> bytes | None:
        node: bytes | None = self._router.get_outbound_propagation_node()
        return node

    @property
    def problem(self) -> str | None:
        if self._settings.propagation_node and not self.node:
            return "no propagation node has announced itself yet"
        return "the propagation node does not answer" if self._failures else None

    def received_announce(self, destination_hash: bytes, announced_identity: Any, app_data: bytes | None) -> None:
        # People's messages wait where they were left, so a node that works is kept.
        is_wanted = not self.node or self._failures >= _FAILURES_BEFORE_A_CHANGE
        if is_wanted and LXMF.pn_announce_data_is_valid(app_data) and umsgpack.unpackb(app_data)[2]:
            write_durably(self._choice, destination_hash.hex().encode())
            self._router.set_outbound_propagation_node(destination_hash)
            self._failures = 0
            self._loop.call_soon_threadsafe(self._is_due.set)

    def fetch_now(self) -> None:
        self._is_due.set()

    async def run(self) -> None:
        await self._is_due.wait()
        while True:
            self._is_due.clear()
            if self.node:
                self._failures = 0 if await self._fetch() else self._failures + 1
                # One answer holds only so much.
                if not self._failures and self._router.propagation_transfer_last_result:
                    continue
            interval = self._settings.sync_interval
            wait = min(interval, _RETRY_SECONDS << min(self._failures - 1, 12)) if self._failures else interval
            with suppress(TimeoutError):
                await asyncio.wait_for(self._is_due.wait(), max(wait, 1))

    async def _fetch(self) -> bool:
        router, seen, deadline = self._router, None, 0.0
        router.acknowledge_sync_completion(reset_state=True)
        router.request_messages_from_propagation_node(self._stack.identity)
        while (state := router.propagation_transfer_state) != router.PR_COMPLETE:
            if seen != (state, router.propagation_transfer_progress):
                seen = (state, router.propagation_transfer_progress)
                deadline = time.monotonic() + self._settings.attempt_timeout
            if state > router.PR_COMPLETE or time.monotonic() > deadline:
                router.cancel_propagation_node_requests()
                return False
            await asyncio.sleep(0.1)
            # A link that a message opened does not start the fetch when it is ready.
            if state == router.PR_IDLE:
                router.request_messages_from_propagation_node(self._stack.identity)
        await asyncio.sleep(0.5)
        return True
