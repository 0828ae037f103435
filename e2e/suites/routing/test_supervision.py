"""Plugins that the node starts."""

import json
import os
import shlex
import signal
import sys
from pathlib import Path

from harness import wait_equal, wait_for
from harness.process import descendants, is_alive
from suites.support import config, mqtt, numbered, plain, send_all, wait_health


def shouter(farewell):
    command = shlex.join(["exec", sys.executable, str(Path(__file__).with_name("shouting_plugin.py"))])
    plugin = {"command": command, "ping": True, "config": {"greeting": "héllo", "farewell": str(farewell)}}
    return config(plain("down", "api:in", "py:ear"), plain("up", "py:voice", "api:out"), plugins={"py": plugin})


def lines(path):
    return path.read_text().splitlines()


def test_a_python_sdk_plugin_sends_receives_and_is_stopped_politely(lab, store):
    farewell = lab.folder() / "farewell"
    node = lab.node(shouter(farewell), store=store)
    attachment = {"filename": "f", "mime": "a/b", "data": "AP8="}

    node.api.send("api:in", "picture", attachments=[attachment])
    send_all(node.api, "api:in", numbered(50))

    greeting, picture, *rest = node.api.receive("out", 52)
    assert (greeting["body"], greeting["created_at"]) == ("héllo", "2027-01-15T08:00:00.5Z")
    assert (picture["body"], picture["attachments"]) == ("PICTURE", [attachment])
    assert [delivery["body"] for delivery in rest] == numbered(50, "M")
    wait_equal(node.api.queue, {"delivered": 103})
    status = node.api.plugin("py")
    assert (status["health"], status["extensions"], status["gauges"]["volume"]["value"]) == ("healthy", [], 11)
    assert node.stop() == 0
    assert farewell.exists()


def test_a_killed_python_sdk_plugin_comes_back_for_what_it_is_owed(lab):
    node = lab.node(shouter(lab.folder() / "farewell"))
    node.api.receive("out", 1)

    os.kill(descendants(node.pid)[-1], signal.SIGKILL)
    node.api.send("api:in", "while it was away")

    # Its second greeting bears the same timestamp as the first, and so is a duplicate.
    assert node.api.receive("out", 1)[0]["body"] == "WHILE IT WAS AWAY"
    assert node.api.plugin("py")["restarts"] == 1


def test_a_crashing_plugin_is_restarted_after_longer_and_longer_waits(lab):
    starts = lab.folder() / "starts"
    node = lab.node(config(plugins={"flaky": {"command": f"cat /proc/uptime >> {starts}; exit 3"}}))

    times = [float(line.split()[0]) for line in wait_for(lambda: lines(starts), lambda seen: len(seen) >= 3)]

    assert times[1] - times[0] >= 0.98 and times[2] - times[1] >= 4.98
    wait_health(node, "flaky", "unhealthy")
    assert node.metric("plugin_up", plugin="flaky") == 0
    assert node.stop() == 0


def test_a_plugin_gets_its_own_settings_and_none_of_the_nodes_secrets(lab, store):
    dumps = lab.folder()
    plugins = {
        name: {"command": f"env > {dumps}/{name}.part; mv {dumps}/{name}.part {dumps}/{name}; sleep 600", **spec}
        for name, spec in {"keyed": {"config": {"password": "${env:RADIO_PASSWORD}"}}, "bare": {}}.items()
    }
    env = {"RADIO_PASSWORD": "for-keyed-only", "CLOUD_SECRET": "for-nobody", "TZ": "Pacific/Auckland"}
    node = lab.node(config(plugins=plugins), store=store, env=env)

    keyed, bare = (
        dict(line.partition("=")[::2] for line in wait_for(lambda name=name: lines(dumps / name))) for name in plugins
    )

    assert json.loads(keyed["RELAYFABRIC_PLUGIN_CONFIG"]) == {"password": "for-keyed-only"}
    assert keyed["RELAYFABRIC_PLUGIN_NAME"] == "keyed"
    assert keyed["RELAYFABRIC_SOCKET"] == str(node.plugin_socket("keyed"))
    assert (bare["RELAYFABRIC_PLUGIN_CONFIG"], bare["TZ"], bare["PATH"]) == ("{}", env["TZ"], os.environ["PATH"])
    assert [name for name in keyed | bare if name.startswith("SWITCHYARD_")] == [
        "SWITCHYARD_ERROR_FILE",
        "SWITCHYARD_SUPERVISED",
    ]
    assert not {"RADIO_PASSWORD", "CLOUD_SECRET"} & (keyed | bare).keys()


def test_a_stopping_node_ends_its_plugins_and_their_children(lab):
    node = lab.node(config(plugins={"stubborn": {"command": "trap '' TERM; sleep 600 & sleep 600; wait"}}))
    family = wait_for(lambda: node.pids_of("sleep"), lambda pids: len(pids) == 2)

    assert node.stop() == 0

    wait_for(lambda: not any(map(is_alive, family)), what="the plugin's processes to end")


def test_a_supervised_adapter_does_not_outlive_a_killed_node(lab, broker):
    node = lab.node(config(plugins={"mqtt": mqtt(broker, "in")}))
    wait_health(node, "mqtt")
    (adapter,) = node.pids_of("relayfabric-mqtt")

    node.kill()

    wait_for(lambda: not is_alive(adapter), what="the adapter to end")


def test_a_second_node_on_the_same_data_refuses_to_start_and_harms_nothing(lab):
    first = lab.node(config(plain("r", "api:in", "b:out")))
    second = lab.node(config(plain("r", "api:in", "b:out")), args=["--data-dir", first.data_dir], start=False)

    second.launch()

    assert second.wait() == 1
    assert str(first.data_dir) in second.log
    first.socket_api.send("api:in", "hello")
    assert first.plugin("b").next()["body"] == "hello"


def test_a_supervised_plugin_cannot_attach_under_anothers_name(lab):
    settings = shouter(lab.folder() / "farewell")
    theft = 'export RELAYFABRIC_PLUGIN_NAME=victim RELAYFABRIC_SOCKET="${RELAYFABRIC_SOCKET%/*}/victim.sock"; '
    settings["plugins"]["py"]["command"] = theft + settings["plugins"]["py"]["command"]
    settings["plugins"]["victim"] = {"enabled": True}

    node = lab.node(settings)

    node.wait_log("this process was started as another plugin")
    assert not node.api.plugin("victim")["connected"]
    node.plugin("victim")


def test_a_plugin_that_is_not_installed_says_so_and_harms_no_other(lab):
    node = lab.node(config(plain("r", "api:in", "b:out"), plugins={"radio": {"plugin": "absent"}}))

    wait_health(node, "radio", "unhealthy")

    assert "relayfabric-absent is not installed" in node.api.plugin("radio")["detail"]
    node.api.send("api:in", "hello")
    assert node.plugin("b").next()["body"] == "hello"
