"""One run. It must be root of a user, network and mount namespace of its own, as `e2e/run faults` makes it."""

import argparse
import socket
import sys
import time
from contextlib import ExitStack, closing, suppress

from harness.faults import audit, plan, traffic
from harness.faults.world import World
from harness.lab import Lab
from harness.waiting import wait_for

#: A reader's lease lasts as long as its router's clock was ahead.
_PATIENCE = 240
#: What a fault and its recovery take, on average. It sets the pace of the traffic.
_SECONDS_PER_FAULT = 4.5


def wait_flowing(flows: list[traffic.Flow]) -> None:
    """Until each flow has carried a message that was not yet offered."""
    marks = [(flow.ledger, flow.ledger.offered) for flow in flows]
    wait_for(
        lambda: [ledger.name for ledger, mark in marks if ledger.highest_arrived < mark and not ledger.violations],
        lambda stuck: not stuck,
        what="every flow to move",
        timeout=_PATIENCE,
    )


def supervise(world: World) -> list[str]:
    """Starts the servers that have stopped, as Postgres does when it cannot write its log. Lists the unready."""
    for name, process in world.processes.items():
        if not process.running:
            assert name in ("postgres", "standby", "nats"), f"{name} has ended by itself:\n{process.log[-2000:]}"
            process.launch()
    return [name for name, process in world.processes.items() if not process.is_ready()]


def play(world: World, flows: list[traffic.Flow], round: plan.Round) -> None:
    violations = audit.violations_before(round, world)
    assert not violations, "\n".join(violations)
    with ExitStack() as faults:
        for fault in round.faults:
            faults.enter_context(fault.applied(world))
            time.sleep(round.seconds / len(round.faults))
        if {fault.target for fault in round.faults} == {"nats"}:
            # Invariant 2: everything moves without it.
            wait_flowing(flows)
    wait_for(lambda: supervise(world), lambda late: not late, what="every process to be ready", timeout=_PATIENCE)
    world.wait_in_step()


def run(world: World, flows: list[traffic.Flow], options: argparse.Namespace) -> int:
    """Returns the number of faults."""
    count, began = 0, time.monotonic()
    wait_flowing(flows)
    for round in plan.rounds(options.seed):
        acknowledged = sum(len(flow.ledger.acknowledged) for flow in flows)
        if any(flow.ledger.violations for flow in flows) or (
            count >= options.faults and acknowledged >= options.messages
        ):
            break
        count += len(round.faults)
        what = " and ".join(map(str, round.faults))
        print(
            f"{time.monotonic() - began:6.0f} s {acknowledged:8} acknowledged; {what} for {round.seconds:.1f} s", end=""
        )
        play(world, flows, round)
        healed = time.monotonic()
        wait_flowing(flows)
        print(f"; all moved {time.monotonic() - healed:.1f} s later")
    for flow in flows:
        flow.stop_sending()
    with suppress(AssertionError):
        # The audit names whatever is still owed.
        is_owed = {"pending", "attempting", "failed"}.intersection
        wait_for(lambda: not any(map(is_owed, audit.queues(world))), timeout=_PATIENCE)
        wait_for(lambda: not any(flow.ledger.lost for flow in flows), timeout=60)
        wait_for(lambda: not any(map(is_owed, audit.queues(world))), timeout=_PATIENCE)
    return count


def report(flows: list[traffic.Flow]) -> None:
    ledgers = [flow.ledger for flow in flows]
    rows = {
        it.name: (len(it.acknowledged), len(it.arrived), len(it.lost), it.repeated, len(it.refused)) for it in ledgers
    }
    totals = tuple(sum(column) for column in zip(*rows.values(), strict=True))
    header = ("acknowledged", "delivered", "lost", "repeated", "refused")
    for name, cells in (("", header), *rows.items(), ("in all", totals)):
        print(f"{name:12}" + "".join(f"{cell:>14}" for cell in cells))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("seed", "faults", "messages"):
        parser.add_argument(f"--{name}", type=int, required=True)
    options = parser.parse_args()
    if [name for _, name in socket.if_nameindex() if name.startswith(("eth", "en", "wl"))]:
        parser.error("this would change the machine's own firewall and mounts; use e2e/run faults")
    print(f"seed {options.seed}")
    with closing(Lab()) as lab:
        flows: list[traffic.Flow] = []
        try:
            world = World(lab)
            flows = traffic.start(world, options.messages / (options.faults * _SECONDS_PER_FAULT))
            print(f"seed {options.seed}: {run(world, flows, options)} faults")
            for flow in flows:
                flow.stop()
            violations = [it for flow in flows for it in flow.ledger.audit()] + audit.violations(world)
        except AssertionError as failure:
            violations = [*(it for flow in flows for it in flow.ledger.violations), str(failure)]
        for process in lab.processes if violations else []:
            print(f"\n--- {process.name}", *(line[:300] for line in process.log.splitlines()[-40:]), sep="\n")
        report(flows)
        print(*violations[:30] or ["no invariant was broken"], sep="\n")
    return bool(violations)


sys.exit(main())
