"""Routers on one database and one NATS server."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from harness.nats import Nats
from harness.node import Node
from harness.postgres import Database
from harness.waiting import wait_for


@dataclass
class Cluster:
    database: Database
    nats: Nats
    keys_dir: Path
    routers: list[Node] = field(default_factory=list)

    def __iter__(self) -> Iterator[Node]:
        return iter(self.routers)

    def __getitem__(self, index: int) -> Node:
        return self.routers[index]

    def start(self) -> None:
        """Starts all routers at the same moment."""
        for router in self:
            router.launch()
        for router in self:
            router.wait_ready()
        self.wait_conveyor("connected")

    def wait_conveyor(self, state: str) -> None:
        """Waits until every running router is `connected` to NATS, or `polling` without it."""
        wait_for(
            lambda: {router.api.get("/v1/status")["conveyor"] for router in self if router.running},
            lambda states: states == {state},
            what=f"every conveyor to be {state}",
        )

    def metric(self, name: str, /, **labels: str) -> float:
        """Summed over the running routers."""
        return sum(router.metric(name, **labels) for router in self if router.running)
