"""The pytest plugin: fixtures, and logs in the report of a failure."""

import functools
import os
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from harness.kube_cluster import Unavailable, find_helm
from harness.lab import Lab
from harness.mosquitto import Mosquitto
from harness.postgres import Postgres

_LABS = pytest.StashKey[list[Lab]]()
_REPORTED_LINES = 60


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("the faults suite")
    group.addoption("--seed", type=int, default=1, help="decides which faults come when")
    group.addoption("--faults", type=int, default=13, help="the least number of faults")
    group.addoption("--messages", type=int, default=10_000, help="the least number of acknowledged messages")


def pytest_terminal_summary(terminalreporter: pytest.TerminalReporter) -> None:
    """Shows what a test has recorded as its `report`, though it passed."""
    for passed in terminalreporter.getreports("passed"):
        for name, text in passed.user_properties:
            if name == "report":
                terminalreporter.write(f"\n{text}")


@pytest.fixture(scope="session")
def shared_postgres() -> Iterator[Callable[[], Postgres]]:
    """One server for all tests that leave it running, started when the first of them asks."""
    with closing(Lab()) as lab:
        yield functools.cache(lab.postgres)


@pytest.fixture
def lab(request: pytest.FixtureRequest, shared_postgres: Callable[[], Postgres]) -> Iterator[Lab]:
    with closing(Lab(shared_postgres)) as lab, watched(request, lab):
        yield lab


@contextmanager
def watched(request: pytest.FixtureRequest, lab: Lab) -> Iterator[None]:
    """Shows the lab's logs if the test fails, and fails it if one has a panic."""
    request.node.stash.setdefault(_LABS, []).append(lab)
    yield
    # A panic in a task leaves the process running, so a test could pass without noticing it.
    for process in lab.processes:
        before, panic, after = process.log.partition("panicked at")
        assert not panic, f"{process.name} {panic}{after[:1000]}\nafter logging:\n{before[-1000:]}"


@pytest.fixture(params=["sqlite", "postgres"])
def store(request: pytest.FixtureRequest) -> str:
    """Runs a test once for each store. Pass it to `lab.node`."""
    return str(request.param)


@pytest.fixture
def broker(lab: Lab) -> Mosquitto:
    return lab.mosquitto()


@contextmanager
def skip_if_unavailable() -> Iterator[None]:
    """Not every machine can run Kubernetes, but one that gates changes must."""
    try:
        yield
    except Unavailable as lack:
        if os.environ.get("CI") == "true":
            pytest.fail(f"{lack} (a failure, since CI=true)", pytrace=False)
        pytest.skip(f"unavailable: {lack}")


@pytest.fixture
def as_root() -> None:
    """For tests that act as another user, or give files to one."""
    with skip_if_unavailable():
        if os.geteuid() != 0:
            raise Unavailable("this test needs root")


@pytest.fixture(scope="session")
def helm() -> Path:
    """The program, for tests that need no cluster."""
    with skip_if_unavailable():
        return find_helm()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    if report.failed and report.when != "teardown":
        for process in (process for lab in item.stash.get(_LABS, []) for process in lab.processes):
            for title, text in (("stdout", process.stdout), ("log", process.log)):
                if lines := text.splitlines()[-_REPORTED_LINES:]:
                    report.sections.append((f"{title} of {process.name}", "\n".join(line[:400] for line in lines)))
    return report
