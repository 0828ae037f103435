"""Which faults come when. The seed decides all of it, though not what each one happens to interrupt."""

import itertools
import random
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from harness.faults.world import ADAPTERS, EDGES, ROUTERS, World, full

_EVERY = (*ROUTERS, *EDGES, *ADAPTERS, "nats", "postgres", "standby")
_TARGETS = {
    "kill": _EVERY,
    "freeze": _EVERY,
    "partition": _EVERY,
    "cut-one-link": (*ROUTERS, *EDGES, *ADAPTERS),
    "wipe": ("nats",),
    "fail-over": ("postgres",),
    "fill-disk": ("postgres", "nats", *EDGES),
    "skew": (*ROUTERS, *EDGES, "postgres"),
}
#: So that the shortest run has each kind of fault, and loses each kind of process.
_OPENING = (
    (("freeze", "postgres"), ("kill", "router1")),
    (("wipe", "nats"),),
    (("partition", "router2"), ("kill", "edge1")),
    (("kill", "postgres"), ("skew", "router3")),
    (("fill-disk", "edge2"), ("freeze", "adapter1")),
    (("fail-over", "postgres"), ("kill", "adapter2")),
    (("fill-disk", "postgres"), ("cut-one-link", "edge1")),
)


@dataclass(frozen=True)
class Fault:
    kind: str
    target: str
    #: From 0 to 1. It picks the link, or how far off the clock is.
    chance: float

    def __str__(self) -> str:
        return f"{self.kind} {self.target}" + (f" by {self._offset:+} s" if self.kind == "skew" else "")

    @property
    def _offset(self) -> int:
        return round((2 * self.chance - 1) * 120)

    @contextmanager
    def applied(self, world: World) -> Iterator[None]:
        process, links = world.processes[self.target], world.wiring.links_of(self.target)
        match self.kind:
            case "kill" | "wipe":
                process.kill()
                if self.kind == "wipe":
                    world.nats.wipe()
                yield
                process.launch()
            case "freeze":
                with process.frozen():
                    yield
            case "partition" | "cut-one-link":
                with world.wiring.silenced(
                    links if self.kind == "partition" else [links[int(self.chance * len(links))]]
                ):
                    yield
            case "fail-over":
                world.fail_over()
                yield
            case "fill-disk":
                with full(world.disks[self.target]):
                    yield
            case "skew":
                world.clocks[self.target].shift(self._offset)
                yield
                world.clocks[self.target].shift(0)


@dataclass(frozen=True)
class Round:
    """The second fault, if there is one, begins halfway through the first."""

    faults: tuple[Fault, ...]
    seconds: float


def _pairs(chances: random.Random) -> Iterator[tuple[tuple[str, str], ...]]:
    yield from _OPENING
    while True:
        # A whole deck before any comes again, with more of those that have only one target.
        deck = [
            (kind, target) for kind, targets in _TARGETS.items() for target in targets * (3 if len(targets) == 1 else 1)
        ]
        chances.shuffle(deck)
        while deck:
            first = deck.pop()
            parts = {"postgres" if target == "standby" else target for _, target in (first, *deck[-1:])}
            yield (first, deck.pop()) if len(parts) == 2 and chances.random() < 0.7 else (first,)


def rounds(seed: int) -> Iterator[Round]:
    chances = random.Random(seed)
    for number, pair in zip(itertools.count(), _pairs(chances)):
        # Some outlast a lease, and a few the store's deadline.
        lengths = [chances.uniform(0.5, 3), chances.uniform(5, 8), 18]
        (seconds,) = chances.choices(lengths, [14, 5, 1]) if number >= len(_OPENING) else [3]
        yield Round(tuple(Fault(kind, target, chances.random()) for kind, target in pair), seconds)
