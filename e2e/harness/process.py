"""Child processes that log to a file and do not outlive the tests."""

import os
import pwd
import re
import signal
import subprocess
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

from harness.programs import installed
from harness.waiting import TIMEOUT, wait_for

Command = Sequence[str | Path | int]

# Linux sends the parent-death signal when the thread that forked ends, so one long-lived thread forks everything.
_FORKER = ThreadPoolExecutor(max_workers=1, thread_name_prefix="forker")


def environment(extra: Mapping[str, str] | None = None) -> dict[str, str]:
    """Our own environment, less anything that could point a test at a real node or database."""
    private = ("SWITCHYARD_", "RELAYFABRIC_", "PG")
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(private)}
    return inherited | {"NO_COLOR": "1", "RUST_LOG": "info"} | dict(extra or {})


def _tethered(command: Command, user: str | None, death_signal: signal.Signals) -> list[str]:
    wrapper = [str(installed("setpriv")), "--pdeathsig", death_signal.name.removeprefix("SIG")]
    if user is not None:
        account = pwd.getpwnam(user)
        wrapper += [f"--reuid={account.pw_uid}", f"--regid={account.pw_gid}", "--clear-groups"]
    return [*wrapper, "--", *map(str, command)]


def run(
    command: Command,
    *,
    check: bool = True,
    input: str | None = None,
    env: Mapping[str, str] | None = None,
    cwd: Path | None = None,
    user: str | None = None,
    timeout: float = TIMEOUT,
) -> subprocess.CompletedProcess[str]:
    """Runs a command to its end and captures its output."""
    __tracebackhide__ = True
    done = subprocess.run(
        _tethered(command, user, signal.SIGKILL),
        input=input or "",
        env=environment(env),
        cwd=cwd,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        timeout=timeout,
    )
    if check and done.returncode != 0:
        raise AssertionError(f"{command[0]} exited with {done.returncode}:\n{done.stdout}{done.stderr}")
    return done


def descendants(pid: int) -> list[int]:
    """Parents come before their children."""
    children: list[int] = []
    with suppress(OSError):
        for task in os.listdir(f"/proc/{pid}/task"):
            with suppress(OSError):
                children += map(int, Path(f"/proc/{pid}/task/{task}/children").read_text().split())
    return [member for child in children for member in (child, *descendants(child))]


def _state_of(task: Path) -> str:
    return (task / "stat").read_text().rpartition(") ")[2][0]


def _has_stopped(pid: int) -> bool:
    return all(_state_of(task) in "TtZX" for task in Path(f"/proc/{pid}/task").glob("*"))


def is_alive(pid: int) -> bool:
    """A zombie is not."""
    try:
        return _state_of(Path(f"/proc/{pid}")) not in "ZX"
    except OSError:
        return False


class Process:
    """A program that can be started again after it ends. Its output accumulates across runs."""

    user: str | None = None
    stop_signal = signal.SIGTERM
    #: Ends it at once, when the tests end or die.
    death_signal = signal.SIGKILL

    def __init__(
        self,
        name: str,
        folder: Path,
        command: Command,
        *,
        env: Mapping[str, str] | None = None,
        cwd: Path | None = None,
        stdin: Path | None = None,
    ) -> None:
        self.name = name
        self.folder = folder
        self.command = list(command)
        self.env = dict(env or {})
        self.cwd = cwd or folder
        self._stdin = stdin or Path(os.devnull)
        self._stdout = folder / "stdout"
        self._stderr = folder / "stderr"
        self._stdout.touch()
        self._stderr.touch()
        self._child: subprocess.Popen[bytes] | None = None
        # Descendants that a kill may have orphaned, as pidfds, which cannot come to mean another process.
        self._orphans: list[int] = []

    def launch(self) -> None:
        """Starts it without waiting for it to be ready."""
        assert not self.running, f"{self.name} is already running"
        with self._stdin.open("rb") as stdin, self._stdout.open("ab") as stdout, self._stderr.open("ab") as stderr:
            self._child = _FORKER.submit(
                lambda: subprocess.Popen(
                    _tethered(self.command, self.user, self.death_signal),
                    stdin=stdin,
                    stdout=stdout,
                    stderr=stderr,
                    env=environment(self.env),
                    cwd=self.cwd,
                    start_new_session=True,
                )
            ).result()

    def is_ready(self) -> bool:
        return True

    def wait_ready(self) -> None:
        self.wait_until(self.is_ready, what="be ready")

    def start(self) -> None:
        self.launch()
        self.wait_ready()

    def wait_until(self, condition: Callable[[], object], *, what: str, timeout: float = TIMEOUT) -> None:
        """Like `wait_for`, but gives up as soon as the process has ended."""
        __tracebackhide__ = True

        def probe() -> object:
            ended = not self.running
            with suppress(*([OSError] if ended else [])):
                if (value := condition()) or not ended:
                    return value
            raise AssertionError(f"{self.name} exited with {self.wait()} and did not {what}:\n{self.log[-2000:]}")

        wait_for(probe, what=f"{self.name} to {what}", timeout=timeout)

    def wait_log(self, pattern: str, *, count: int = 1, timeout: float = TIMEOUT) -> None:
        """Waits until the regular expression has matched `count` times, over all runs."""
        __tracebackhide__ = True
        self.wait_until(lambda: len(re.findall(pattern, self.log)) >= count, what=f"log {pattern!r}", timeout=timeout)

    @property
    def pid(self) -> int:
        assert self._child is not None, f"{self.name} was never started"
        return self._child.pid

    @property
    def running(self) -> bool:
        return self._child is not None and self._child.poll() is None

    @property
    def stdout(self) -> str:
        return self._stdout.read_text(errors="replace")

    @property
    def log(self) -> str:
        """Its standard error."""
        return self._stderr.read_text(errors="replace")

    def pids_of(self, program: str) -> list[int]:
        """Its live descendants that run `program`, such as a supervised adapter."""
        found = []
        for pid in descendants(self.pid):
            with suppress(OSError):
                if Path(f"/proc/{pid}/cmdline").read_text().split("\0")[0].rpartition("/")[2] == program:
                    found.append(pid)
        return found

    def peak_memory(self) -> int:
        """The most bytes that it has had resident."""
        status = dict(line.split(":", 1) for line in Path(f"/proc/{self.pid}/status").read_text().splitlines())
        return int(status["VmHWM"].split()[0]) * 1024

    def signal(self, number: int) -> None:
        assert self._child is not None and self.running, f"{self.name} is not running:\n{self.log[-2000:]}"
        self._remember_descendants()
        self._child.send_signal(number)

    def wait(self, timeout: float = TIMEOUT) -> int:
        """Waits for it to end, and returns its exit status."""
        assert self._child is not None, f"{self.name} was never started"
        return self._child.wait(timeout)

    def stop(self) -> int:
        """Asks it to stop, and returns its exit status."""
        self.signal(self.stop_signal)
        return self.wait()

    def kill(self) -> None:
        """`kill -9`, of this process alone."""
        self.signal(signal.SIGKILL)
        self.wait()

    def restart(self) -> None:
        self.stop()
        self.start()

    @contextmanager
    def frozen(self) -> Iterator[None]:
        self.signal(signal.SIGSTOP)
        try:
            # Its other threads run on until the one that got the signal has had a core.
            wait_for(lambda: _has_stopped(self.pid), what="every thread to stop")
            yield
        finally:
            if self.running:
                self.signal(signal.SIGCONT)

    def close(self) -> None:
        """Ends it and everything that it started."""
        if self.running:
            self.signal(self.death_signal)
            try:
                self.wait(10)
            except subprocess.TimeoutExpired:
                self.kill()
        while self._orphans:
            orphan = self._orphans.pop()
            with suppress(ProcessLookupError):
                signal.pidfd_send_signal(orphan, signal.SIGKILL)
            os.close(orphan)

    def _remember_descendants(self) -> None:
        for pid in descendants(self.pid):
            with suppress(ProcessLookupError):
                self._orphans.append(os.pidfd_open(pid))
