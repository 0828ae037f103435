"""A wall clock that a test sets, through libfaketime."""

from pathlib import Path

from harness.lab import Lab


class Clock:
    """That of the programs that have `env`. Their monotonic clock is left alone, as NTP leaves it."""

    def __init__(self, lab: Lab, *, is_cached: bool = False) -> None:
        """With `is_cached`, reading it is quick, and a change takes up to two seconds."""
        library = next(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"), None)
        assert library, "libfaketime is not installed; e2e/setup installs it"
        self._file = lab.folder("clock") / "offset"
        self.env = {
            "LD_PRELOAD": str(library),
            "FAKETIME_TIMESTAMP_FILE": str(self._file),
            "FAKETIME_CACHE_DURATION" if is_cached else "FAKETIME_NO_CACHE": "1",
            "FAKETIME_DONT_FAKE_MONOTONIC": "1",
        }
        self.shift(0)

    def shift(self, seconds: int) -> None:
        """From the true time."""
        (draft := self._file.with_suffix(".new")).write_text(f"{seconds:+}\n")
        draft.replace(self._file)
