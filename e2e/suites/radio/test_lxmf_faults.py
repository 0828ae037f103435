"""What has gone wrong for other LXMF bridges, and what can go wrong around this one."""

import os
import shlex
import signal
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from harness import route, stays, wait_equal, wait_for
from harness.process import descendants
from harness.radios import lxmf
from suites.radio.common import gauge, heard, lxmf_address, lxmf_settings, start, texts, wait_detail, wait_state
from suites.support import apply, dead, wait_fate, wait_health

NO_FORKS = """
import os
def refuse():
    raise PermissionError("no forks")
os.fork = refuse
"""


def worker_of(node):
    (pid,) = (pid for pid in descendants(node.pid) if b".worker" in Path(f"/proc/{pid}/cmdline").read_bytes())
    return pid


@pytest.fixture
def keeper(network):
    """The hub, as a propagation node."""
    return network.hub.call("serve_propagation")


def leave(person, keeper, address, text, **options):
    person.call("use_propagation", keeper)
    person.find(keeper)
    person.send(address, text, propagated=True, **options)


def test_a_signature_that_is_wrong_or_cannot_be_checked_is_never_the_claimed_senders(lab, network, ann):
    eve = network.person("eve", announces=False)
    unknown = "ab" * 16
    settings = lxmf_settings(lab, network, ann, verify_timeout_secs=5)
    settings["channels"][0]["members"].append(unknown)
    node = start(lab, "lxmf", settings)
    apply([node], route("channel", ["lxmf:general"], ["api:channel"]))
    address = lxmf_address(node)

    # Ann announced before the adapter joined, so it has to ask for her key.
    ann.send(address, "really Ann")
    assert heard(node)[0]["native"]["signature"] == "valid"
    eve.send(address, "forged", claiming=ann.address)
    wait_equal(lambda: gauge(node, "lxmf", "bad_signatures"), 1)
    eve.send(address, "unproven", claiming=unknown)

    assert [(it["body"], it["native"]["signature"]) for it in heard(node)] == [("unproven", "unverified")]
    assert len(node.api.pull("channel")) == 1


def test_what_was_left_at_a_propagation_node_is_fetched_and_judged_like_the_rest(lab, network, keeper, ann):
    node = start(lab, "lxmf", lxmf_settings(lab, network, ann, propagation_node=keeper))
    address, eve = lxmf_address(node), network.person("eve")
    for person in (ann, eve):
        person.find(address)
    node.stop()
    leave(eve, keeper, address, "forged", claiming=ann.address)
    leave(ann, keeper, address, "while you were out")

    node.start()
    assert [(it["body"], it["native"]["method"]) for it in heard(node)] == [("while you were out", "propagated")]
    wait_equal(lambda: gauge(node, "lxmf", "bad_signatures"), 1)
    wait_equal(lambda: network.hub.call("messages_kept"), 0)


def test_for_somebody_who_is_away_it_is_left_at_a_node_that_announced_itself(lab, network, ann):
    settings = lxmf_settings(lab, network, ann, propagation_node="auto", attempt_timeout_secs=8)
    node = start(lab, "lxmf", settings, health="degraded")
    wait_detail(node, "lxmf", "degraded", "no propagation node")
    network.hub.call("check_stamps_slowly", 1.5)
    keeper = network.hub.call("serve_propagation")
    wait_health(node, "lxmf")
    wait_state(node, node.api.send("api:out", "in person"), "destination_acknowledged")
    ann.kill()
    wait_state(node, node.api.send("api:out", "for later"), "transport_acknowledged")
    wait_equal(lambda: network.hub.call("messages_kept"), 1)

    ann.start()
    ann.find(keeper)
    ann.call("use_propagation", keeper)
    wait_equal(lambda: ann.texts() or ann.call("fetch"), ["for later"])


def test_stamps_are_made_without_forking_demanded_and_capped(lab, network):
    ann, greedy = network.person("ann", stamp_cost=16), network.person("greedy", stamp_cost=40)
    (sandbox := lab.folder()).joinpath("sitecustomize.py").write_text(NO_FORKS)
    command = f"PYTHONPATH={shlex.quote(f'{sandbox}:{lxmf.ADAPTER_PATH}')} exec {shlex.join(lxmf.ADAPTER)}"
    node = start(lab, "lxmf", lxmf_settings(lab, network, ann, stamp_cost=4), command=command)
    apply([node], route("greedy", ["api:greedy"], [f"lxmf:dm/{greedy.address}"]))
    node.api.send("api:out", "stamped")
    assert ann.wait_heard(1)[0]["stamp_valid"]
    wait_fate(node, node.api.send("api:greedy", "too dear")["id"], dead("POLICY_DENIED"))

    ann.send(lxmf_address(node), "free ride", unstamped=True)
    ann.send(lxmf_address(node), "paid")
    assert texts(node) == ["paid"]
    wait_equal(lambda: gauge(node, "lxmf", "bad_stamps"), 1)


def test_it_announces_once_and_answers_a_command_once(lab, network, ann):
    node = start(lab, "lxmf", lxmf_settings(lab, network, ann))
    apply([node], route("chat", ["lxmf:general"], ["api:chat"], commands=["status"]))
    address = lxmf_address(node)
    ann.send(address, "/status")
    ann.wait_heard(1)
    stays(lambda: (network.hub.call("announces").count(address), len(ann.texts())), (1, 1), seconds=11)


def test_a_crash_loop_does_not_flood_the_network_with_announces(lab, network, ann):
    node = start(lab, "lxmf", lxmf_settings(lab, network, ann))
    address = lxmf_address(node)
    for _ in range(3):
        node.restart()
        wait_health(node, "lxmf")
    ann.send(address, "still found")
    with closing(sqlite3.connect(lab.root / "storage1/journal.db")) as journal:
        times = [at for (at,) in journal.execute("SELECT at FROM announces")]
    assert len(times) == 4 and times[3] - times[2] >= 5


def test_a_kill_loses_nothing_that_was_acknowledged_and_forgets_no_duplicate(lab, network, ann):
    node = start(lab, "lxmf", lxmf_settings(lab, network, ann))
    address = lxmf_address(node)
    ann.send(address, "once", timestamp=1_000_000_000.0)
    assert heard(node)[0]["native"]["sender_time"] == 1_000_000_000
    with node.frozen():
        ann.send(address, "kept on disk")
        journal = lab.root / "storage1/journal.db"
        wait_for(lambda: b"kept on disk" in journal.read_bytes() and not Path(f"{journal}-journal").exists())
        # Children first: a worker that outlived its parent would shut down in good order.
        pids = descendants(node.pid)
        for pid in pids:
            os.kill(pid, signal.SIGSTOP)
        for pid in reversed(pids):
            os.kill(pid, signal.SIGKILL)
    node.kill()
    node.start()
    assert texts(node) == ["kept on disk"]
    wait_for(lambda: b"kept on disk" not in journal.read_bytes(), what="the text to be erased")

    ann.send(address, "once", timestamp=1_000_000_000.0)
    wait_equal(lambda: gauge(node, "lxmf", "duplicate_messages"), 1)


def test_reticulum_runs_on_a_main_thread_of_its_own_and_is_started_again_when_it_dies(lab, network, ann):
    node = start(lab, "lxmf", lxmf_settings(lab, network, ann))
    first = worker_of(node)
    os.kill(first, signal.SIGKILL)
    wait_state(node, node.api.send("api:out", "afterwards"), "destination_acknowledged")
    assert (worker_of(node) != first, node.api.plugin("lxmf")["restarts"]) == (True, 0)


def test_health_follows_the_interfaces(lab, network, ann):
    node = start(lab, "lxmf", lxmf_settings(lab, network, ann))
    address = lxmf_address(node)
    network.hub.kill()
    wait_detail(node, "lxmf", "down", "the interface hub is offline", str(network.port))
    sent = node.api.send("api:out", "waited")
    network.hub.start()
    wait_for(lambda: ann.call("is_online"), what="Ann to be back")
    ann.call("announce")
    wait_state(node, sent, "destination_acknowledged")
    assert lxmf_address(node) == address


def test_a_missing_radio_beside_a_working_interface_is_named(lab, network):
    radio = {"type": "RNodeInterface", "port": str(lab.root / "ttyUSB7"), "frequency": 869_525_000, "txpower": 7}
    radio |= {"bandwidth": 125_000, "spreadingfactor": 8, "codingrate": 5}
    settings = lxmf_settings(lab, network) | {"interfaces": {**network.interfaces, "lora": radio}}
    node = start(lab, "lxmf", settings, health="degraded")
    wait_detail(node, "lxmf", "degraded", "lora", "ttyUSB7", "/dev/serial/by-id")


@pytest.mark.parametrize("fault", ["no configuration", "bad configuration", "no device", "bad identity"])
def test_what_stops_reticulum_is_named_with_its_remedy(lab, fault):
    storage, folder = lab.folder("storage"), lab.folder("rns")
    settings = {"storage": str(storage), "rns_configdir": str(folder)}
    words = ["there is no Reticulum `config`", str(folder)]
    if fault == "bad configuration":
        (folder / "config").write_text("[reticulum]\nshare_instance = No\n[[[[\n")
        words = [str(folder / "config"), "line 3"]
    elif fault == "no device":
        settings = {
            "storage": str(storage),
            "interfaces": {"wire": {"type": "SerialInterface", "port": f"{folder}/tty"}},
        }
        words = ["wire", f"{folder}/tty", "plug the radio in"]
    elif fault == "bad identity":
        lxmf.write_config(folder, lab.port())
        (storage / "identity").write_text("half")
        words = [str(storage / "identity"), "restore it"]
    node = start(lab, "lxmf", settings, health="down")
    wait_detail(node, "lxmf", "down", *words)
    assert (folder / "config").exists() == fault.startswith("bad")
