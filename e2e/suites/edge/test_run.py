"""The edge as a service."""

import os
import re
import secrets
import socket

import pytest

from harness import TIMEOUT, built, run
from harness.edge import new_edge
from suites.edge.common import assert_fails, invite, node_id, texts
from suites.support import config, mqtt, plain, wait_health


def test_id_makes_the_identity_that_the_node_then_has(edge):
    first = edge.node_id
    assert re.fullmatch("rf:[0-9a-f]{64}", first)
    edge.start()
    assert node_id(edge) == edge.node_id == first


def test_id_makes_no_new_storage_key_for_an_old_store(edge):
    edge.start()
    edge.stop()
    (edge.data_dir / "storage.key").unlink()
    assert_fails(edge.verb("id", check=False), "storage.key", "backup")
    assert not (edge.data_dir / "storage.key").exists()


@pytest.mark.parametrize("abstract", [False, True])
def test_systemd_is_told_when_it_is_ready_and_when_it_stops(lab, abstract):
    name = f"@switchyard-e2e-{secrets.token_hex(8)}" if abstract else str(lab.folder() / "notify")
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(name.replace("@", "\0"))
        manager.settimeout(TIMEOUT)
        edge = new_edge(lab, env={"NOTIFY_SOCKET": name}, start=False)
        edge.launch()
        assert manager.recv(100) == b"READY=1"
        assert edge.ctl("ready").stdout == "ready\n"
        assert edge.stop() == 0
        assert manager.recv(100) == b"STOPPING=1"


def test_with_no_verb_it_runs_and_switchyardctl_finds_it(lab, hub):
    env = {"SWITCHYARD_DATA_DIR": str(lab.folder() / "d")}
    edge = lab.spawn("edge", [built("switchyard-edge")], env=env)
    edge.wait_log(" ready ")
    assert "in force" in run([built("switchyard-edge"), "join"], input=invite(hub), env=env).stdout
    run([built("switchyardctl"), "send", "up", "found"], env=env)
    assert texts(hub, "arrived", 1) == ["found"]


def test_a_flag_of_run_in_front_of_a_verb_is_not_ignored(edge):
    for flags in (["--check-config"], ["--listen", "127.0.0.1:0"]):
        assert_fails(edge.verb(*flags, "run", check=False), "after `run`", status=2)


def test_it_bridges_a_broker_to_the_backbone_and_goes_on_without_it(lab, hub, broker):
    local = plain("local", "mqtt:radio/heard", "mqtt:radio/say")
    edge = new_edge(lab, config(local, plugins={"mqtt": mqtt(broker, "radio/heard")}), invite=invite(hub), start=False)
    edge.joined_path.write_text(edge.joined_path.read_text().replace('["api:up"]', '["api:up", "mqtt:radio/heard"]'))
    hub.stop()
    edge.start()
    wait_health(edge, "mqtt")
    listener = lab.subscriber(broker, "radio/say")

    broker.publish("radio/heard", "no uplink")
    assert listener.wait_count(1) == ["no uplink"]
    edge.kill()
    edge.start()
    hub.start()
    assert texts(hub, "arrived", 1) == ["no uplink"]


def test_an_idle_edge_has_few_threads_on_any_machine(lab, hub):
    edge = new_edge(lab, invite=invite(hub))
    # Its own, and one for each of SQLite's three connections.
    edge.wait_until(lambda: len(os.listdir(f"/proc/{edge.pid}/task")) <= 4, what="settle at four threads")
