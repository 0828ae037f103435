"""The process that runs Reticulum. Its standard input is a socket to the link, and it ends when that does."""

import asyncio
import os
import signal
import socket
import sqlite3
import time
import traceback
from collections.abc import Coroutine
from typing import Any, NoReturn

import RNS

from relayfabric_lxmf import frames, logs, settings
from relayfabric_lxmf.airtime import Air
from relayfabric_lxmf.frames import Frame
from relayfabric_lxmf.inbound import Inbox
from relayfabric_lxmf.journal import Journal
from relayfabric_lxmf.link import CAPABILITIES
from relayfabric_lxmf.outbound import Outbox
from relayfabric_lxmf.propagation import Propagation
from relayfabric_lxmf.stack import Stack, StackError, claim_storage, write_durably

# The seconds to wait after so many announces within an hour. A crash loop must not flood the network, but an
# address that has reconnected cannot be reached until it announces.
_ANNOUNCE_GAPS = (0, 0, 0, 5, 10, 20, 40, 80, 160, 320, 600)
_DRAIN_SECONDS = 5
_ONE_PACKET_BYTES = 287
_COUNTS = ("bad_signatures", "bad_stamps", "unverified_messages", "duplicate_messages", "ignored_messages")
_COUNTS_OF_LOSSES = ("malformed_messages", "dropped_messages")


def _leave_signals_to_the_link() -> None:
    """They come to the whole process group, and the libraries' handlers would exit in the middle of a drain."""
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, signal.SIG_IGN)


class _Worker:
    def __init__(self, writer: asyncio.StreamWriter, credit: Frame | None) -> None:
        self._writer = writer
        self._settings = chosen = settings.from_environment()
        claim_storage(chosen.storage)
        self._journal = Journal(chosen.storage / "journal.db")
        self._stack = Stack(chosen, last_words=lambda detail: self._tell(frames.down(detail)))
        _leave_signals_to_the_link()
        router = self._stack.router
        self._inbox = Inbox(chosen, self._journal, credit, self._tell)
        # Before there is an address, or the first messages would be acknowledged and not kept.
        router.register_delivery_callback(self._inbox.receive)
        self._address = router.register_delivery_identity(self._stack.identity, chosen.display_name, chosen.stamp_cost)
        write_durably(chosen.storage / "address", f"{self._address.hash.hex()}\n".encode())
        self._propagation = Propagation(self._stack, chosen)
        self._outbox = Outbox(chosen, self._journal, self._stack, self._propagation, self._address)
        self._told: dict[str, Frame] = {}
        self._online = 0
        self._next_announce = self._next_trim = self._next_gauges = 0.0
        self._has_news_to_announce = False
        self._sends: set[asyncio.Task[None]] = set()

    def _tell(self, frame: Frame) -> None:
        frames.write(self._writer, frame)

    async def run(self, reader: asyncio.StreamReader) -> None:
        self._look_around()
        for work in (self._inbox.run(), self._propagation.run(), self._watch()):
            _start(work, self._writer)
        while frame := await frames.read(reader):
            if frame["t"] == "inbound_ack":
                self._inbox.acknowledge(frame["acks"])
            elif frame["t"] == "drain":
                _start(self._drain(), self._writer)
            else:
                self._sends.add(task := _start(self._send(frame), self._writer))
                task.add_done_callback(self._sends.discard)
        self._exit()

    async def _send(self, send: Frame) -> None:
        self._tell(await self._outbox.send(send))

    async def _drain(self) -> None:
        """The link hands back what is still open, and the journal keeps what has no verdict."""
        if self._sends:
            await asyncio.wait(self._sends, timeout=_DRAIN_SECONDS)
        await self._writer.drain()
        self._exit()

    def _exit(self) -> NoReturn:
        self._stack.router.exit_handler()
        RNS.exit(0)
        os._exit(0)

    async def _watch(self) -> None:
        while True:
            await asyncio.sleep(0.5)
            self._look_around()

    def _look_around(self) -> None:
        survey, now = self._stack.survey(), time.monotonic()
        if survey.online > self._online:
            self._has_news_to_announce = True
            self._propagation.fetch_now()
        self._online = survey.online
        if survey.online:
            self._announce_if_due(now)
        if now >= self._next_trim:
            self._journal.trim()
            self._next_trim = now + 3600

        problems = [it for it in (*survey.problems, self._inbox.problem, self._propagation.problem) if it]
        if survey.online and self._has_news_to_announce:
            problems.append("it has reconnected often, and waits before it announces its address again")
        state = "down" if not survey.online else "degraded" if problems else "healthy"
        detail = "; ".join(problems) or f"its address is {self._address.hash.hex()}"
        capabilities = {**CAPABILITIES, "max_payload": self._settings.max_text_bytes or None}
        health: Frame = {"t": "health", "state": state, "detail": detail, "capabilities": capabilities}
        if bit_rate := self._settings.bit_rate or survey.bit_rate:
            self._outbox.air = Air(bit_rate)
            # Either would otherwise cost more than a whole hour allows, and take the rest of its message along.
            capabilities["attachments"] = self._settings.wants_attachments
            capabilities["max_payload"] = self._settings.max_text_bytes or _ONE_PACKET_BYTES
            health["airtime"] = self._outbox.air.tariffs(self._settings)
        counts = {name: self._inbox.counts[name] for name in (*_COUNTS, *_COUNTS_OF_LOSSES)}
        gauges = {**counts, **survey.gauges, **self._inbox.signal, "waiting_messages": len(self._inbox)}
        # Nodes hide gauges that are ten minutes old.
        if now >= self._next_gauges:
            self._told.pop("gauges", None)
            self._next_gauges = now + 60
        self._tell_if_new(health)
        self._tell_if_new({"t": "gauges", "gauges": gauges})

    def _tell_if_new(self, frame: Frame) -> None:
        if self._told.get(frame["t"]) != frame:
            self._told[frame["t"]] = frame
            self._tell(frame)

    def _announce_if_due(self, now: float) -> None:
        if self._has_news_to_announce:
            earlier = self._journal.announces_in_the_last_hour()
            if earlier and time.time() < earlier[-1] + _ANNOUNCE_GAPS[min(len(earlier), len(_ANNOUNCE_GAPS) - 1)]:
                return
        elif now < self._next_announce:
            return
        self._journal.note_announce()
        self._stack.router.announce(self._address.hash)
        self._has_news_to_announce, self._next_announce = False, now + self._settings.announce_interval


def _fail(error: BaseException, writer: asyncio.StreamWriter) -> NoReturn:
    if isinstance(error, StackError | OSError | sqlite3.Error):
        detail = str(error)
    else:
        # Its text may quote a message.
        detail = f"an internal error ({type(error).__name__}); see the log"
        logs.log.error("%s\n%s", type(error).__name__, "".join(traceback.format_tb(error.__traceback__)))
    frames.write(writer, frames.down(logs.without_addresses(detail)))
    os._exit(1)


_running: set[asyncio.Task[None]] = set()


def _start(work: Coroutine[Any, Any, None], writer: asyncio.StreamWriter) -> asyncio.Task[None]:
    """A task whose failure ends the process, which the link then starts again."""

    def finish(task: asyncio.Task[None]) -> None:
        _running.discard(task)
        if not task.cancelled() and (error := task.exception()):
            _fail(error, writer)

    _running.add(task := asyncio.create_task(work))
    task.add_done_callback(finish)
    return task


async def _main() -> None:
    reader, writer = await asyncio.open_connection(sock=socket.socket(fileno=os.dup(0)))
    # So that `drain` waits for every byte.
    writer.transport.set_write_buffer_limits(0)
    try:
        if start := await frames.read(reader):
            await _Worker(writer, start.get("credit")).run(reader)
    except Exception as error:
        _fail(error, writer)


if __name__ == "__main__":
    _leave_signals_to_the_link()
    os.umask(0o077)
    logs.start()
    asyncio.run(_main())
