"""What must hold of the stores, the logs and the processes."""

import base64
from pathlib import Path

from harness.faults.ledger import MARKER
from harness.faults.plan import Round
from harness.faults.world import World
from harness.process import run
from harness.programs import installed

_MOST_BYTES = 512 << 20
_COUNTED = "SELECT state, count(*) FROM deliveries GROUP BY state"
_ORPHANS = "SELECT count(*) FROM messages WHERE NOT EXISTS (SELECT 1 FROM deliveries WHERE message_id = messages.id)"


def queues(world: World) -> list[dict[str, int]]:
    return [node.api.queue() for node in (world.routers[0], *world.edges)]


def _oversized(world: World) -> list[str]:
    peaks = {node.name: node.peak_memory() for node in (*world.routers, *world.edges)}
    return [f"invariant 6: {name} has taken {peak >> 20} MiB" for name, peak in peaks.items() if peak > _MOST_BYTES]


def _exposed(world: World, folder: Path) -> list[str]:
    """Files come and go during the search, so its exit status says nothing. It must find a control instead."""
    forms = (MARKER, MARKER.encode().hex(), base64.b64encode(MARKER.encode()[:18]).decode())
    (control := world.lab.root / "control").write_text(MARKER)
    options = ["--recursive", "--files-with-matches", "--devices=skip", "--fixed-strings", "\n".join(forms)]
    places = set(run([installed("grep"), *options, folder, control], check=False, timeout=300).stdout.split())
    assert str(control) in places, "the search for bodies does not work"
    return [f"invariant 8: a body is in {place}" for place in places - {str(control)}]


def violations_before(round: Round, world: World) -> list[str]:
    """Those whose evidence the round would destroy."""
    lost = [world.disks[fault.target] for fault in round.faults if fault.kind in ("wipe", "fail-over")]
    return _oversized(world) + [violation for disk in lost for violation in _exposed(world, disk)]


def violations(world: World) -> list[str]:
    """Once all is quiet."""
    found = _oversized(world) + _exposed(world, world.lab.root)
    for name, sql, counts in zip(
        ("the hub", "edge1", "edge2"),
        (world.database.sql, *(edge.sql for edge in world.edges)),
        queues(world),
        strict=True,
    ):
        rows = {state: int(count) for state, count in sql(_COUNTED)}
        if rows != counts or rows.keys() != {"delivered"} or sql(_ORPHANS) != [["0"]]:
            reasons = sql(
                "SELECT route, state, reason, count(*) FROM deliveries WHERE state <> 'delivered' GROUP BY 1, 2, 3"
            )
            found.append(f"invariant 1: {name} counts {counts}, and has {rows}: {reasons}")
    for node in (*world.routers, *world.edges):
        answer = node.api.request("POST", "/v1/messages", json={"source": "api:no-route", "body": MARKER})
        if answer.json.get("code") != "NO_ROUTE":
            found.append(f"invariant 7: {node.name} answers a message with no route with {answer.text}")
    return found + [f"{it.name} has panicked" for it in world.lab.processes if "panicked at" in it.log]
