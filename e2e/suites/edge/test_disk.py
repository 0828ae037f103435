"""A full disk: a small tmpfs in a mount namespace of the test's own."""

import os
from contextlib import suppress
from pathlib import Path

import pytest

from harness import Api, installed, wait_for
from harness.edge import new_edge
from suites.edge.common import assert_carries_both_ways, assert_fails, invite, status, texts
from suites.support import numbered, offer, send_all, wait_drained

MIB = 1 << 20


class Disk:
    def __init__(self, lab, mebibytes):
        self.path = lab.folder("disk")
        script = 'mount -t tmpfs -o "size=$1" tmpfs "$2" && echo mounted && exec sleep infinity'
        unshare = [installed("unshare"), "--map-root-user", "--mount"]
        holder = lab.spawn("mounts", [*unshare, "sh", "-c", script, "sh", mebibytes * MIB, self.path])
        holder.wait_until(lambda: "mounted" in holder.stdout, what="mount a tmpfs")
        self.prefix = [installed("nsenter"), "--target", holder.pid, "--user", "--mount", "--preserve-credentials"]
        #: The same folder, from outside the namespace.
        self.outside = Path(f"/proc/{holder.pid}/root{self.path}")

    def fill(self):
        """To the last block, as another program's log would."""
        with open(self.outside / "filler", "ab", buffering=0) as filler, suppress(OSError):
            while filler.write(bytes(MIB)):
                pass
        assert os.statvfs(self.outside).f_bavail == 0

    def clear(self):
        (self.outside / "filler").unlink()


def edge_on(lab, disk, hub):
    """Its data is on the disk."""
    edge = new_edge(lab, prefix=disk.prefix, start=False)
    edge.data_dir.symlink_to(disk.path)
    edge.api = edge.socket_api = Api(disk.outside / "admin.sock")
    edge.join(invite(hub))
    edge.start()
    return edge


def send_until_refused(edge, size):
    accepted = []
    for number in range(20_000):
        answer = offer(edge, "api:up", body := f"m{number}".ljust(size, "."), id=f"m{number}")
        if answer.status != 202:
            assert answer.status == 503, answer.text
            return accepted, answer.json["code"]
        accepted.append(body)
    raise AssertionError("the disk never filled")


def wait_admitting(edge, what):
    wait_for(lambda: edge.api.request("GET", "/v1/status").json.get("admitting") == what, what=f"it to admit {what}")


def assert_arrived_once(edge, hub, bodies):
    __tracebackhide__ = True
    assert texts(hub, "arrived", len(bodies)) == bodies
    assert set(wait_drained(edge)) <= {"delivered"}
    assert hub.api.pull("arrived") == []


def test_a_queue_that_fills_the_disk_is_refused_more_and_delivered_whole(lab, hub):
    # 64 MiB of it are the reserve, and 40 are set aside.
    edge = edge_on(lab, Disk(lab, 128), hub)
    hub.stop()
    accepted, code = send_until_refused(edge, 30_000)
    assert (code, len(accepted) > 100) == ("NODE_FULL", True)

    hub.start()
    assert_arrived_once(edge, hub, accepted)
    wait_admitting(edge, "all")
    assert_carries_both_ways(edge, hub)


@pytest.mark.parametrize("restart", [False, True])
def test_a_disk_that_another_program_fills_loses_nothing(lab, hub, restart):
    disk = Disk(lab, 128)
    edge = edge_on(lab, disk, hub)
    hub.stop()
    send_all(edge.api, "api:up", queued := numbered(300))
    disk.fill()
    wait_admitting(edge, "nothing")
    assert offer(edge, "api:up", "no room").status == 503
    if restart:
        edge.kill()
        edge.start()

    hub.start()
    hub.api.send("api:announce", "kept by the backbone")
    assert texts(hub, "arrived", len(queued)) == queued
    assert offer(edge, "api:up", "still no room").status == 503
    assert status(hub, "pi")["backlog"] == 1

    disk.clear()
    assert texts(edge, "down", 1) == ["kept by the backbone"]
    assert_arrived_once(edge, hub, [])
    wait_admitting(edge, "all")
    assert_carries_both_ways(edge, hub)


def test_join_finds_a_full_disk_before_it_spends_the_invite(lab, hub):
    disk, secret = Disk(lab, 1), invite(hub)
    edge = new_edge(lab, prefix=disk.prefix, start=False)
    edge.config_dir.rmdir()
    edge.config_dir.symlink_to(disk.path)
    disk.fill()

    assert_fails(edge.join(secret, check=False), "not spent", "No space left")
    assert (os.listdir(disk.outside), status(hub, "pi")["node_id"]) == (["filler"], None)
    disk.clear()
    edge.join(secret)
