"""A machine with no clock battery: it starts in 1970, and the network sets its time later."""

import time
from datetime import datetime
from pathlib import Path

import pytest

from harness import wait_for
from harness.edge import new_edge
from suites.edge.common import assert_carries_both_ways, invite, texts, wait_connected
from suites.support import numbered, send_all, wait_drained


class Clock:
    """The wall clock of the programs that have `env`. Their monotonic clock is left alone, as NTP leaves it."""

    def __init__(self, lab):
        library = next(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"), None)
        assert library, "libfaketime is not installed; e2e/setup installs it"
        self._file = lab.folder("clock") / "offset"
        self.env = {
            "LD_PRELOAD": str(library),
            "FAKETIME_TIMESTAMP_FILE": str(self._file),
            "FAKETIME_NO_CACHE": "1",
            "FAKETIME_DONT_FAKE_MONOTONIC": "1",
        }
        self.unset()

    def unset(self):
        self._shift(10 - int(time.time()))

    def set(self):
        self._shift(0)

    def _shift(self, seconds):
        (draft := self._file.with_suffix(".new")).write_text(f"{seconds:+}\n")
        draft.replace(self._file)


@pytest.fixture
def clock(lab):
    return Clock(lab)


def received_at(edge, message_id):
    return datetime.fromisoformat(edge.api.trace(message_id)["received_at"])


def test_it_joins_and_works_in_1970_and_after_the_jump(lab, hub, clock):
    edge = new_edge(lab, invite=invite(hub), env=clock.env)
    assert edge.log.startswith("1970-")
    assert_carries_both_ways(edge, hub)
    hub.api.send("api:announce", "unread at the jump")
    wait_drained(hub)

    clock.set()
    edge.wait_log("the clock has been set")
    assert texts(edge, "down", 1) == ["unread at the jump"]
    assert_carries_both_ways(edge, hub)
    assert set(wait_drained(edge)) == {"delivered"}


@pytest.mark.parametrize("jump", ["while running", "while stopped", "as the link returns"])
def test_the_jump_expires_nothing_that_is_queued(lab, hub, clock, jump):
    edge = new_edge(lab, invite=invite(hub), env=clock.env)
    hub.stop()
    ids = send_all(edge.api, "api:up", queued := numbered(300), ttl_secs=600)
    assert received_at(edge, ids[0]).year == 1970

    if jump == "while stopped":
        edge.kill()
        clock.set()
        edge.start()
    elif jump == "while running":
        clock.set()
        edge.wait_log("the clock has been set")
    hub.start()
    if jump == "as the link returns":
        wait_connected(edge, "hub")
        clock.set()

    arrived = texts(hub, "arrived", len(queued))
    # What is on its way at the jump is sent again, and may be overtaken.
    assert sorted(arrived) == sorted(queued) if jump == "as the link returns" else arrived == queued
    assert wait_drained(edge) == {"delivered": len(queued)}
    assert hub.api.pull("arrived") == []
    wait_for(lambda: received_at(edge, ids[0]).year > 1970, what="the ledger to be dated")


def test_what_was_queued_before_a_power_cut_is_delivered_in_1970(lab, hub, clock):
    clock.set()
    edge = new_edge(lab, invite=invite(hub), env=clock.env)
    hub.stop()
    send_all(edge.api, "api:up", queued := numbered(50))
    edge.kill()

    clock.unset()
    edge.start()
    hub.start()
    assert texts(hub, "arrived", len(queued)) == queued
    assert_carries_both_ways(edge, hub)
