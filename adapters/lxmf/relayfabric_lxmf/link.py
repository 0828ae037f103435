"""The connection to the node, and a worker for as long as that holds the lane."""

import asyncio
import itertools
import math
import random
import socket
import sys
import time
from collections.abc import Awaitable, Callable
from contextlib import closing, suppress
from dataclasses import dataclass

from relayfabric_lxmf import __version__, frames
from relayfabric_lxmf.frames import Frame, FrameError
from relayfabric_lxmf.logs import log
from relayfabric_lxmf.target import Place, Socket, Streams

CAPABILITIES = {"text": True, "direct_messages": True, "groups": True, "attachments": True, "receipts": True}
_EXTENSIONS = ["ack", "credit", "results", "health", "envelope", "lease"]
_ATTACH_TIMEOUT = 5
_FIRST_LEASE_TIMEOUT = 10
# With the time to close the connection, within the ten seconds that the node waits.
_DRAIN_TIMEOUT = 7
_TICK = 0.25


class Refused(Exception):
    """The node turned down `hello`."""


class _Backoff:
    _FIRST, _STABLE = 0.1, 5

    def __init__(self, longest: float) -> None:
        self._next, self._longest = self._FIRST, longest

    def after(self, lasted: float) -> float:
        delay = self._FIRST if lasted >= self._STABLE else self._next
        self._next = min(delay * 2, self._longest)
        return delay * random.uniform(0.5, 1)


@dataclass
class _Worker:
    process: asyncio.subprocess.Process
    writer: asyncio.StreamWriter
    pump: asyncio.Task[None]
    #: When it first reported that the network works.
    up_since: float | None = None
    last_words: str | None = None


_Event = tuple[Callable[[Frame | None], Awaitable[None]], Frame | None]


class _Session:
    def __init__(self, streams: Streams, greeting: Frame, stop: asyncio.Event) -> None:
        self._reader, self._writer = streams
        self._agreed = set(greeting.get("extensions") or ())
        self._credit = greeting.get("credit")
        self._stop = stop
        self._events: asyncio.Queue[_Event] = asyncio.Queue(16)
        self._is_held = "lease" not in self._agreed
        self._lease_ends = math.inf if self._is_held else time.monotonic() + _FIRST_LEASE_TIMEOUT
        self._drain_ends: float | None = None
        #: We asked to drain, and sends may still be on their way.
        self._awaits_drain = False
        self._worker: _Worker | None = None
        self._backoff, self._restart_at = _Backoff(10), 0.0
        self._last_failure = ""
        self._open: set[int] = set()
        self._unacknowledged: set[int] = set()

    async def run(self) -> None:
        """Returns after a drain, and otherwise raises why the connection ended."""
        tasks = [asyncio.create_task(self._pump(self._reader, self._from_node)), asyncio.create_task(self._tick())]
        try:
            while await self._goes_on():
                handle, frame = await self._events.get()
                # First, since after a freeze the leases that wait in the socket are stale.
                if time.monotonic() >= self._lease_ends:
                    raise ConnectionError("the node stopped renewing the lease")
                await handle(frame)
        finally:
            for task in tasks:
                task.cancel()
            await self._end_worker("standing by")
        await asyncio.wait(tasks)
        # Closing with frames unread would reset the connection, and could cost the node our last results.
        with suppress(OSError):
            if self._writer.can_write_eof():
                self._writer.write_eof()
                await asyncio.wait_for(self._reader.read(), 1)
            else:
                self._writer.close()
                await asyncio.wait_for(self._writer.wait_closed(), 1)

    async def _goes_on(self) -> bool:
        if self._stop.is_set() and self._drain_ends is None:
            if "lease" in self._agreed:
                frames.write(self._writer, {"t": "drain"})
                self._awaits_drain = self._is_held
            self._drain()
        if self._drain_ends is not None:
            return time.monotonic() < self._drain_ends and (self._awaits_drain or self._worker is not None)
        if self._is_held and self._worker is None and time.monotonic() >= self._restart_at:
            await self._start_worker()
        return True

    def _drain(self) -> None:
        if self._drain_ends is None:
            self._drain_ends = time.monotonic() + _DRAIN_TIMEOUT
            self._tell_worker({"t": "drain"})

    async def _pump(self, stream: asyncio.StreamReader, handle: Callable[[Frame | None], Awaitable[None]]) -> None:
        try:
            while frame := await frames.read(stream):
                await self._events.put((handle, frame))
        except FrameError as error:
            log.warning("%s", error)
        await self._events.put((handle, None))

    async def _tick(self) -> None:
        async def nothing(_: Frame | None) -> None:
            pass

        while True:
            await asyncio.sleep(_TICK)
            await self._events.put((nothing, None))

    async def _from_node(self, frame: Frame | None) -> None:
        match frame:
            case None:
                raise ConnectionError("the node closed the connection")
            case {"t": "error"}:
                raise ConnectionError(f"the node ended the connection: {frame.get('message')!r}")
            case {"t": "lease", "held": bool(is_held), "ttl_ms": int(ttl_ms)}:
                self._is_held, self._lease_ends = is_held, time.monotonic() + ttl_ms / 1000
                frames.write(self._writer, {"t": "pong"})
                if not is_held:
                    await self._end_worker("standing by")
            case {"t": "ping"}:
                frames.write(self._writer, {"t": "pong"})
            case {"t": "drain" | "shutdown" as kind}:
                self._awaits_drain = False
                self._drain()
                if kind == "shutdown":
                    self._stop.set()
            case {"t": "send" | "send_direct", "corr": int(corr)}:
                if self._worker is None or self._drain_ends is not None:
                    if corr not in self._open:
                        frames.write(self._writer, frames.result(corr, "unavailable", airtime_ms=0))
                # The node may have timed it out, and one result answers both attempts.
                elif corr not in self._open:
                    self._open.add(corr)
                    self._tell_worker(frame)
            case {"t": "inbound_ack", "acks": list(acks)}:
                self._unacknowledged.difference_update(ack["seq"] for ack in acks)
                self._tell_worker(frame)

    async def _from_worker(self, worker: _Worker, frame: Frame | None) -> None:
        match frame:
            case None:
                is_wanted = self._drain_ends is None
                await self._end_worker(worker.last_words or "Reticulum stopped" if is_wanted else "standing by")
            case {"t": "health", "state": state, "detail": detail}:
                worker.last_words = detail if state == "down" else None
                if state != "down":
                    worker.up_since, self._last_failure = worker.up_since or time.monotonic(), ""
                self._report(frame)
            case {"t": "inbound", "seq": seq}:
                # An earlier worker's may still wait for its answer.
                if seq not in self._unacknowledged:
                    frames.write(self._writer, frame)
                if "ack" in self._agreed:
                    self._unacknowledged.add(seq)
                else:
                    await self._writer.drain()
                    self._tell_worker({"t": "inbound_ack", "acks": [{"seq": seq}]})
            case {"t": "delivery_result", "corr": corr}:
                self._open.discard(corr)
                frames.write(self._writer, frame)
            case _:
                frames.write(self._writer, frame)

    def _report(self, health: Frame) -> None:
        if health["state"] == "down" and self._drain_ends is None and health["detail"] != self._last_failure:
            self._last_failure = health["detail"]
            log.warning("the backend is down: %s", self._last_failure)
        if "health" in self._agreed:
            frames.write(self._writer, health)

    def _tell_worker(self, frame: Frame) -> None:
        if self._worker:
            frames.write(self._worker.writer, frame)

    async def _start_worker(self) -> None:
        ours, theirs = socket.socketpair()
        with theirs:
            # `-P` keeps the current folder off its path.
            command = [sys.executable, "-P", "-m", "relayfabric_lxmf.worker"]
            process = await asyncio.create_subprocess_exec(*command, stdin=theirs.fileno())
        reader, writer = await asyncio.open_connection(sock=ours)

        async def handle(frame: Frame | None) -> None:
            if self._worker is worker:
                await self._from_worker(worker, frame)

        self._worker = worker = _Worker(process, writer, asyncio.create_task(self._pump(reader, handle)))
        self._tell_worker({"t": "start", "credit": self._credit})

    async def _end_worker(self, why: str) -> None:
        worker, self._worker = self._worker, None
        if worker is None:
            return
        worker.pump.cancel()
        worker.writer.close()
        with suppress(ProcessLookupError):
            worker.process.kill()
        await worker.process.wait()
        now = time.monotonic()
        self._restart_at = now + self._backoff.after(now - (worker.up_since or now))
        self._report(frames.down(why))
        # An attempt that may itself have ended the worker counts, or it would come back first for ever.
        has_crashed = worker.up_since is not None and self._is_held and self._drain_ends is None
        for corr in self._open:
            frames.write(self._writer, frames.result(corr, "retry" if has_crashed else "unavailable", detail=why))
        self._open.clear()


async def _attach(place: Place, hello: Frame) -> tuple[Streams, Frame]:
    reader, writer = await place.connect(hello["plugin"])
    try:
        frames.write(writer, hello)
        greeting = await frames.read(reader)
        if not greeting or greeting["t"] != "hello_ack":
            raise ConnectionError("the node did not answer `hello`")
        if greeting.get("error"):
            raise Refused(f"the node refused this adapter: {greeting['error']!r}")
        return (reader, writer), greeting
    except BaseException:
        writer.close()
        raise


async def serve(name: str, window: int, places: list[Place], stop: asyncio.Event) -> None:
    hello = {"t": "hello", "plugin": name, "version": __version__, "protocol_version": 1}
    hello |= {"capabilities": CAPABILITIES, "extensions": _EXTENSIONS, "window": window}
    backoff, was_accepted, lasted, failures = _Backoff(3), False, 0.0, dict.fromkeys(places, "")
    for place in itertools.cycle(places):
        began = time.monotonic()
        try:
            streams, greeting = await asyncio.wait_for(_attach(place, hello), _ATTACH_TIMEOUT)
            log.info("attached to %s", place)
            was_accepted, failures[place] = True, ""
            with closing(streams[1]):
                await _Session(streams, greeting, stop).run()
        except (Refused, OSError, EOFError, FrameError, asyncio.LimitOverrunError) as error:
            # A router may be behind on its configuration. On a socket, the name or the path is wrong.
            if isinstance(error, Refused) and isinstance(place, Socket) and not was_accepted:
                raise
            if failures[place] != (failure := str(error) or "it did not answer in time"):
                log.warning("no connection to %s: %s; retrying", place, failure)
                failures[place] = failure
        lasted = max(lasted, time.monotonic() - began)
        if place == places[-1]:
            with suppress(TimeoutError):
                await asyncio.wait_for(stop.wait(), backoff.after(lasted))
            lasted = 0
        if stop.is_set():
            return
