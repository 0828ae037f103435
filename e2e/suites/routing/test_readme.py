"""The README's own steps, with the port changed and with `cargo` standing for the programs that are already built."""

import os
import re
import shlex

from harness import wait_for
from harness.ports import is_listening
from harness.process import run
from harness.programs import REPOSITORY, built, installed

CARGO = """#!/bin/sh
[ "$1" = build ] && exit
program=switchyardd
while [ "$1" != -- ]; do
    [ "$1" = --bin ] && program=$2
    shift
done
shift
exec {folder}/$program "$@"
"""


def blocks(heading, language):
    section = (REPOSITORY / "README.md").read_text().partition(f"\n## {heading}\n")[2].partition("\n## ")[0]
    return re.findall(rf"(?s)```{language}\n(.*?)```", section)


def test_the_mqtt_bridge(lab):
    checkout, port = lab.folder(), str(lab.port())
    (checkout / "examples").mkdir()
    example = (REPOSITORY / "examples/mqtt-bridge.yaml").read_text()
    (checkout / "examples/mqtt-bridge.yaml").write_text(example.replace("1883", port))
    (checkout / "cargo").write_text(CARGO.format(folder=shlex.quote(str(built("switchyardd").parent))))
    (checkout / "cargo").chmod(0o755)
    path = os.pathsep.join([str(checkout), str(installed("mosquitto").parent), os.environ["PATH"]])
    place = {"cwd": checkout, "env": {"PATH": path}}
    broker, node, listen, publish = (
        ["bash", "-e", "-c", block.replace("1883", port).strip()] for block in blocks("Bridge MQTT topics", "sh")
    )

    # A retained message reaches a subscriber whenever it subscribes, and so shows that it has.
    lab.spawn("broker", broker, **place)
    wait_for(lambda: is_listening(int(port)))
    run(["mosquitto_pub", "-p", port, "-q", 1, "-r", "-t", "ops/feed", "-m", "subscribed"])
    lab.spawn("node", node, **place)
    subscriber = lab.spawn("subscriber", listen, **place)
    wait_for(lambda: subscriber.stdout == "subscribed\n")
    wait_for(lambda: " healthy " in run([built("switchyardctl"), "plugins"], check=False, cwd=checkout).stdout)

    queue = run(publish, **place).stdout

    (shown,) = blocks("Bridge MQTT topics", "text")
    expected = "subscribed\n" + re.escape(shown).replace("7F21", "[0-9A-F]{4}")
    wait_for(lambda: subscriber.stdout, lambda printed: re.fullmatch(expected, printed))
    assert "STATE" in queue
