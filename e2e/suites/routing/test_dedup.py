"""A copy is heard once, and a repeat twice."""

import pytest

from harness import EXTENSIONS, wait_equal, wait_for
from suites.support import config, plain

ROUTE = plain("r", "a:# b:#", "sink:out")
NOON = "2026-01-15T12:00:00Z"


@pytest.fixture
def node(lab, store):
    return lab.node(config(ROUTE), store=store)


def test_an_id_is_heard_once_and_answered_with_the_first_message_id(node):
    a = node.plugin("a", EXTENSIONS)

    first = a.submit("in", "hello", id="42")
    second = a.submit("in", "hello, said the relay", id="42")

    assert (first["outcome"], second["outcome"]) == ("accepted", "duplicate")
    assert second["message_id"] == first["message_id"]
    assert node.api.queue() == {"pending": 1}
    assert node.metric("duplicate_messages_total") == 1


def test_copies_within_one_commit_are_heard_once(node):
    a = node.plugin("a", EXTENSIONS)

    acks = [a.wait_ack(seq) for seq in a.burst("in", ["hello"] * 50, id="42")]

    assert [ack["outcome"] for ack in acks] == ["accepted"] + ["duplicate"] * 49
    assert len({ack["message_id"] for ack in acks}) == 1


def test_an_id_is_scoped_to_its_adapter_endpoint_and_sender(node):
    a, b = node.plugin("a", EXTENSIONS), node.plugin("b", EXTENSIONS)

    acks = [
        a.submit("in", "x", id="42"),
        b.submit("in", "x", id="42"),
        a.submit("other", "x", id="42"),
        a.submit("in", "x", id="42", sender="n2"),
        a.submit("in", "x", id="2", sender="n14"),
    ]

    assert [ack["outcome"] for ack in acks] == ["accepted"] * 5


def test_different_ids_outrank_equal_content_and_time(node):
    a = node.plugin("a", EXTENSIONS)

    assert [a.submit("in", "ok", id=id, created_at=NOON)["outcome"] for id in "12"] == ["accepted"] * 2


def test_content_counts_only_together_with_the_networks_timestamp(node):
    a, sink = node.plugin("a"), node.plugin("sink", settle=True)

    a.inbound("in", "21.5", created_at=NOON)
    a.inbound("in", "21.5", created_at=NOON)
    a.inbound("in", "21.5", created_at="2026-01-15T12:00:01Z")
    a.inbound("in", "21.6", created_at=NOON)
    a.inbound("in", "end")

    assert sink.wait_bodies(4) == ["21.5", "21.5", "21.6", "end"]


def test_a_person_who_writes_ok_twice_is_heard_twice(node):
    a, sink = node.plugin("a"), node.plugin("sink", settle=True)

    a.burst("in", ["ok", "ok", "end"])

    assert sink.wait_bodies(3) == ["ok", "ok", "end"]


def test_a_duplicate_is_recognised_after_a_crash(lab, store):
    node = lab.node(config(ROUTE), store=store, env={"SWITCHYARD_LEASE": "5s"})
    a = node.plugin("a", EXTENSIONS)
    firsts = [a.submit("in", "by id", id="42"), a.submit("in", "by time", created_at=NOON)]

    node.kill()
    node.start()

    a = node.plugin("a", EXTENSIONS)
    seconds = [a.submit("in", "by id", id="42"), a.submit("in", "by time", created_at=NOON)]
    assert [(ack["outcome"], ack["message_id"]) for ack in seconds] == [("duplicate", f["message_id"]) for f in firsts]


def test_a_duplicate_is_recognised_after_its_message_has_left_the_store(lab, store):
    node = lab.node(config(ROUTE, retention_secs=1), store=store)
    a = node.plugin("a", EXTENSIONS)
    node.plugin("sink", settle=True)
    a.submit("in", "hello", id="42")

    wait_equal(lambda: node.sql("SELECT count(*) FROM messages"), [["0"]])

    assert a.submit("in", "hello", id="42")["outcome"] == "duplicate"


def test_an_id_is_forgotten_after_the_dedup_ttl(lab, store):
    a = lab.node(config(ROUTE, dedup_ttl_secs=1), store=store).plugin("a", EXTENSIONS)
    first = a.submit("in", "hello", id="42")

    again = wait_for(lambda: a.submit("in", "hello", id="42"), lambda ack: ack["outcome"] == "accepted")

    assert again["message_id"] != first["message_id"]
