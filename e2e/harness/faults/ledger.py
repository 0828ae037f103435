"""What was acknowledged and what arrived, as the senders and the readers saw it."""

from collections.abc import Hashable
from dataclasses import dataclass, field

#: In every body, so that a log or a disk that has one shows it.
MARKER = "canary-of-the-faults"


@dataclass
class Ledger:
    """Of one flow, whose messages are numbered from 0. One thread sends, and one reads."""

    name: str
    offered: int = 0
    acknowledged: set[int] = field(default_factory=set)
    #: The node has said that it stored none of these.
    refused: set[int] = field(default_factory=set)
    #: With the id that each came under.
    arrived: dict[int, Hashable] = field(default_factory=dict)
    repeated: int = 0
    highest_arrived: int = -1
    violations: list[str] = field(default_factory=list)

    def take(self, count: int) -> range:
        self.offered += count
        return range(self.offered - count, self.offered)

    def body(self, number: int) -> str:
        return f"{MARKER} {self.name} {number} ".ljust(200, ".")

    def violate(self, invariant: int, what: str) -> None:
        self.violations.append(f"invariant {invariant}, {self.name}: {what}")

    def arrive(self, body: str, delivery: Hashable, *, keeps_order: bool = False) -> None:
        """`keeps_order` is for a first attempt on a way that has no other leg."""
        words = body.split(" ")
        number = int(words[2]) if len(words) == 4 and words[2].isdigit() else -1
        if not 0 <= number < self.offered or body != self.body(number):
            return self.violate(10, f"this arrived, and was never sent: {body[:80]!r}")
        if number in self.arrived:
            self.repeated += 1
            if self.arrived[number] != delivery:
                self.violate(4, f"{number} came as {self.arrived[number]}, and again as {delivery}")
        elif keeps_order and number < self.highest_arrived:
            self.violate(4, f"the first attempt at {number} came after {self.highest_arrived}")
        self.arrived.setdefault(number, delivery)
        self.highest_arrived = max(self.highest_arrived, number)
        return None

    @property
    def lost(self) -> set[int]:
        return set(self.acknowledged).difference(list(self.arrived))

    def audit(self) -> list[str]:
        """Once all is quiet."""
        if lost := sorted(self.lost):
            self.violate(1, f"{len(lost)} acknowledged messages never arrived, such as {lost[:5]}")
        if denied := sorted(self.refused & self.arrived.keys()):
            self.violate(5, f"{len(denied)} messages arrived though the node had said no, such as {denied[:5]}")
        return self.violations
