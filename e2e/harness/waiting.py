"""Waiting on conditions. A deadline only ends a test that has already failed, so it is generous."""

import http.client
import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")

TIMEOUT = 60.0


def wait_for(
    probe: Callable[[], T], until: Callable[[T], object] = bool, *, what: str = "a condition", timeout: float = TIMEOUT
) -> T:
    """Returns the first value of `probe` that satisfies `until`. A server that is out of reach counts as "not yet"."""
    __tracebackhide__ = True
    deadline = time.monotonic() + timeout
    pause = 0.005
    while True:
        seen: object
        try:
            seen = value = probe()
        except (OSError, http.client.HTTPException) as error:
            seen = error
        else:
            if until(value):
                return value
        if time.monotonic() > deadline:
            raise AssertionError(f"waited {timeout:g} s for {what}; last saw {abridged(seen)}")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.2)


def wait_equal(probe: Callable[[], T], expected: T, *, timeout: float = TIMEOUT) -> None:
    __tracebackhide__ = True
    wait_for(probe, lambda value: value == expected, what=abridged(expected), timeout=timeout)


def stays(probe: Callable[[], T], expected: T, *, seconds: float) -> None:
    """For a thing that must not happen, where no later event proves that it did not. Load cannot make it fail."""
    __tracebackhide__ = True
    deadline = time.monotonic() + seconds
    while True:
        last_look = time.monotonic() > deadline
        if (value := probe()) != expected:
            raise AssertionError(f"expected {abridged(expected)} to last {seconds:g} s, but saw {abridged(value)}")
        if last_look:
            return
        time.sleep(0.05)


def abridged(value: object, limit: int = 2000) -> str:
    text = repr(value)
    return text if len(text) <= limit else f"{text[: limit // 2]} ... {text[-limit // 2 :]}"
