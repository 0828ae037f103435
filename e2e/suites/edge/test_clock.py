"""A machine with no clock battery: it starts in 1970, and the network sets its time later."""

import time
from datetime import datetime

import pytest

from harness import wait_for
from harness.clock import Clock
from harness.edge import new_edge
from suites.edge.common import assert_carries_both_ways, invite, texts, wait_connected
from suites.support import numbered, send_all, wait_drained


class UnsetClock(Clock):
    def __init__(self, lab):
        super().__init__(lab)
        self.unset()

    def unset(self):
        self.shift(10 - int(time.time()))

    def set(self):
        self.shift(0)


@pytest.fixture
def clock(lab):
    return UnsetClock(lab)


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
