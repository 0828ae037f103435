"""The adapters as people get them: in a `.deb`, from an example, and from their pages."""

import os
import re
import shlex
import sys
import tomllib
from pathlib import Path

import pytest
import yaml

from harness import REPOSITORY, built, run, wait_for
from harness.radios import lxmf
from harness.radios.meshcore import Companion
from harness.radios.meshtastic import Device
from suites.edge.common import System
from suites.radio.common import lxmf_address, lxmf_settings, plugin, program, start, wait_detail
from suites.support import wait_health

BUILD = REPOSITORY / "gateway-edge/package/build-adapter-deb"
PLUGINS = "usr/lib/relayfabric/plugins"


def install(lab, name):
    command = [BUILD, name, built("switchyardd").parent, lab.folder()]
    package = run(command, env={"DPKG_DEB_COMPRESSOR_TYPE": "none"}, timeout=240).stdout.strip()
    system = System(lab)
    system.dpkg("--force-not-root", "--install", package)
    return system, Path(package)


@pytest.mark.parametrize(("name", "kind"), [("meshtastic", Device), ("meshcore", Companion)])
def test_a_packaged_adapter_drives_its_radio(lab, name, kind):
    (system, package), radio = install(lab, name), kind(lab)
    assert "libc6 (>= 2." in run(["dpkg-deb", "--field", package, "Depends"]).stdout
    settings = {"connection": radio.port.url, "channels": {"general": {"index": 1}}}
    node = start(lab, name, settings, plugin=None, command=f"exec {system.root}/{PLUGINS}/relayfabric-{name}")
    node.api.send("api:out", "packaged")
    assert radio.wait_transmitted(1)


def test_the_lxmf_package_fetches_its_libraries_and_holds_none(lab, network, ann):
    system, package = install(lab, "lxmf")
    assert not re.search("/(RNS|LXMF)/", run(["dpkg-deb", "--contents", package]).stdout)
    node = start(
        lab, "lxmf", lxmf_settings(lab, network, ann), command=f"exec {system.root}/{PLUGINS}/relayfabric-lxmf"
    )
    node.api.send("api:out", "packaged")
    assert ann.wait_heard(1)[0]["text"] == "packaged"
    node.stop()

    (system.root / "usr/lib/relayfabric/lxmf/venv/complete").unlink()
    assert "dpkg-reconfigure" in run([system.root / PLUGINS / "relayfabric-lxmf"], check=False).stderr
    system.dpkg("--force-not-root", "--purge", "relayfabric-lxmf")
    assert not (system.root / "usr/lib/relayfabric").exists()


def test_the_lxmf_adapter_has_the_projects_version_and_is_tested_on_what_it_pins():
    pinned = tomllib.loads((lxmf.ADAPTER_PATH / "pyproject.toml").read_text())["project"]["dependencies"]
    assert set(pinned) < set((REPOSITORY / "e2e/requirements.txt").read_text().split())
    said = run([sys.executable, "-c", "import relayfabric_lxmf as it; print(it.__version__)"], cwd=lxmf.ADAPTER_PATH)
    assert said.stdout.split() == run([built("switchyardd"), "--version"]).stdout.split()[1:]


@pytest.mark.parametrize("name", ["meshtastic", "meshcore", "lxmf"])
def test_the_page_leads_to_a_first_message(lab, request, name):
    page = (REPOSITORY / f"docs/{name}.md").read_text()
    config = yaml.safe_load(re.search(r"(?s)```yaml\n(.*?)```", page)[1])
    status, send, tail = (shlex.split(it, comments=True)[1:] for it in re.findall("(?m)^switchyardctl .*", page)[:3])
    settings = config["plugins"][name]["config"]
    if name == "lxmf":
        network, ann = (request.getfixturevalue(it) for it in ("network", "ann"))
        settings |= lxmf_settings(lab, network, ann)
    else:
        radio = Device(lab, "serial") if name == "meshtastic" else Companion(lab, "serial")
        radio.channels[0] = bytes(range(16))
        settings["connection"] = radio.port.url
    node = lab.node({**config, "plugins": {name: plugin(name, settings)}})
    wait_health(node, name)
    assert "healthy" in node.ctl(*status).stdout

    node.ctl(*send)
    reader = lab.spawn("tail", node.ctl_command(*tail))
    if name == "lxmf":
        assert lxmf_address(node) in node.ctl(*status).stdout
        assert "hello mesh" in ann.wait_heard(1)[0]["text"]
        ann.send(lxmf_address(node), "heard you")
    else:
        assert "hello mesh" in str(radio.wait_transmitted(1)[0].text)
        radio.say("heard you", channel=0) if name == "meshtastic" else radio.hear_channel("Ann: heard you", slot=0)
    wait_for(lambda: "heard you" in reader.stdout, what="the answer")


@pytest.mark.parametrize("name", ["meshtastic", "meshcore", "lxmf"])
def test_a_device_that_may_not_be_opened_is_named_with_the_remedy(lab, name):
    (device := lab.folder("dev") / "ttyUSB0").touch(0)
    settings = {"connection": f"serial://{device}"}
    if name == "lxmf":
        interfaces = {"wire": {"type": "SerialInterface", "port": str(device)}}
        settings = {"storage": str(lab.folder("storage")), "interfaces": interfaces}
    # Root opens any file, unless it gives up those capabilities.
    weakened = ["setpriv", "--bounding-set", "-dac_override,-dac_read_search"] if os.geteuid() == 0 else []
    command = shlex.join(map(str, ["exec", *weakened, *program(name)]))
    node = start(lab, name, settings, health="down", plugin=None, command=command)
    wait_detail(node, name, "down", str(device), "dialout")
