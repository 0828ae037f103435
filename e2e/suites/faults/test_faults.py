"""See docs/faults.md."""

import os
import subprocess
import sys

import pytest

from harness import REPOSITORY, installed
from harness.faults.ledger import Ledger
from harness.faults.plan import rounds
from harness.process import environment


@pytest.mark.timeout(0)
def test_no_fault_loses_a_message(request):
    options = [f"--{name}={request.config.getoption(name)}" for name in ("seed", "faults", "messages")]
    tether = [installed("setpriv"), "--pdeathsig", "KILL"]
    namespaces = [installed("unshare"), "--map-root-user", "--net", "--mount"]
    command, lines = [*tether, *namespaces, sys.executable, "-u", "-m", "harness.faults", *options], []
    env = environment({name: value for name, value in os.environ.items() if name.startswith("SWITCHYARD_E2E_")})
    with subprocess.Popen(command, cwd=REPOSITORY / "e2e", env=env, stdout=subprocess.PIPE, text=True) as run:
        for line in run.stdout:
            print(line, end="")
            lines.append(line)
    request.node.user_properties.append(("report", "".join(lines[-11:])))
    assert run.returncode == 0 and lines[-1] == "no invariant was broken\n", "".join(lines[-40:])


def test_a_seed_decides_the_faults():
    def first(seed):
        return [round for round, _ in zip(rounds(seed), range(60), strict=False)]

    assert first(1) == first(1) != first(2)
    assert len({(fault.kind, fault.target) for round in first(1) for fault in round.faults}) == 49


def test_the_ledger_sees_each_kind_of_wrong():
    ledger = Ledger("flow")
    ledger.acknowledged.update(ledger.take(4))
    ledger.refused.update(ledger.take(1))
    for number, delivery in [(1, "a"), (1, "a"), (1, "b"), (0, "c"), (4, "d"), (5, "e")]:
        ledger.arrive(ledger.body(number), delivery, keeps_order=True)
    ledger.arrive(ledger.body(2)[:-1], "f")
    assert [violation.split(",")[0].split()[1] for violation in ledger.audit()] == ["4", "4", "10", "10", "1", "5"]
    assert (ledger.lost, ledger.repeated) == ({2, 3}, 2)
