"""Finding plugins, and keeping each to what its manifest declares."""

import ctypes
import json
import re
import shlex
import shutil
import sys
from pathlib import Path

import pytest
import yaml

from harness import REPOSITORY, built, wait_for
from harness.radios import lxmf
from suites.admin.common import ctl_json
from suites.support import config, mqtt, plain, wait_health

#: The kernel's version of Landlock, or -1.
ABI = ctypes.CDLL(None).syscall(444, None, 0, 1)
#: From which version on each probe can be stopped.
SINCE = {"tcp": 4, "signal": 6, "admin socket": 9}


def install(folder, name="probe", **manifest):
    shutil.copy(Path(__file__).with_name("probing_plugin.py"), program := folder / f"relayfabric-{name}")
    program.chmod(0o755)
    if manifest:
        fields = {"name": name, "version": "1.2", "protocol_version": 1} | manifest
        (folder / f"relayfabric-{name}.yaml").write_text("\ufeff" + yaml.safe_dump(fields).replace("\n", "\r\n"))


def start(lab, folder, **settings):
    node = lab.node(env={"SWITCHYARD_PLUGIN_PATH": str(folder)}, start=False)
    for name in ("declared", "other", "state"):
        (folder / name).mkdir()
        (folder / name / "file").touch()
    probes = {
        "key": ["read", f"{node.data_dir}/storage.key"],
        "store": ["read", f"{node.data_dir}/switchyard.db"],
        "configuration": ["read", str(node.config_path)],
        "admin socket": ["connect", str(node.admin_socket)],
        "own socket": ["connect", str(node.plugin_socket("p"))],
        "signal": ["signal", None],
        "tcp": ["dial", node.port],
        **{
            f"{action} {name}": [action, f"{folder}/{name}/file"]
            for action in ("read", "write")
            for name in ("declared", "other", "state")
        },
    }
    settings = {"probes": probes, "state": f"{folder}/state"} | {name: value(node) for name, value in settings.items()}
    # Its first try may come before the node listens, which is another error than a denial.
    node.start()
    node.write_config(config(plugins={"p": {"plugin": "probe", "config": settings}}))
    node.ctl("reload")
    return node, set(probes)


def allowed(node):
    node.wait_log("allowed: ")
    return set(re.findall(r'"([a-z ]+)\\?"', node.log.partition("allowed: ")[2].splitlines()[0]))


@pytest.mark.parametrize("network", [False, True])
def test_a_plugin_reaches_what_its_manifest_declares_and_its_status_tells_the_truth(lab, network):
    folder = lab.folder()
    install(folder, permissions={"network": network, "read": ["declared"], "folder_settings": ["state"]})
    node, everything = start(lab, folder)

    declared = {"own socket", "read declared", "read state", "write state"} | ({"tcp"} if network else set())
    unstoppable = {probe for probe in everything if SINCE.get(probe, 1) > ABI}
    assert allowed(node) == declared | unstoppable
    expected = "unconfined" if ABI < 1 else "confined" if (9 if network else 10) <= ABI else "partial"
    assert node.api.plugin("p")["sandbox"]["state"] == expected
    assert expected in node.ctl("plugins").stdout


def test_a_plugin_without_a_manifest_is_free_and_says_so(lab):
    install(folder := lab.folder())
    node, everything = start(lab, folder)
    assert allowed(node) == everything
    sandbox = node.api.plugin("p")["sandbox"]
    assert sandbox["state"] == "unconfined" and "manifest" in sandbox["detail"]


def test_a_setting_cannot_lead_a_plugin_to_the_nodes_own_files(lab):
    install(folder := lab.folder(), permissions={"folder_settings": ["state"]})
    node, _ = start(lab, folder, state=lambda node: str(node.data_dir))
    wait_health(node, "p", "unhealthy")
    assert "config.state leads to the node's own files" in node.api.plugin("p")["detail"]
    assert "allowed" not in node.log


def test_plugins_are_found_and_a_faulty_manifest_keeps_its_plugin_from_running(lab):
    folder = lab.folder()
    install(folder, "good", permissions={"serial": True}, capabilities={"text": True, "groups": False})
    install(folder, "future", protocol_version=2)
    install(folder, "typo", permissions={"netwrk": True})
    node = lab.node(config(plugins={"t": {"plugin": "typo"}}), env={"SWITCHYARD_PLUGIN_PATH": str(folder)})

    found = {plugin["name"]: plugin for plugin in ctl_json(node, "plugin", "list")["plugins"]}
    assert (found["good"]["version"], found["good"]["capabilities"], found["good"]["problem"]) == (
        "1.2",
        ["text"],
        None,
    )
    assert "protocol_version" in found["future"]["problem"] and "netwrk" in found["typo"]["problem"]
    assert "netwrk" in wait_for(lambda: node.api.plugin("t")["detail"])


def test_every_shipped_manifest_is_read_and_a_confined_adapter_carries_messages(lab, broker):
    folders = sorted(path for path in (REPOSITORY / "adapters").iterdir() if path.is_dir())
    plugins = lab.folder()
    for folder in folders:
        shutil.copy(folder / f"relayfabric-{folder.name}.yaml", plugins)
    shutil.copy(built("relayfabric-mqtt"), plugins / "relayfabric-lxmf")
    settings = config(plain("r", "api:in", "mqtt:out"), plugins={"mqtt": mqtt(broker, "out")})
    node = lab.node(settings, env={"SWITCHYARD_PLUGIN_PATH": str(plugins)})

    found = {plugin["name"]: plugin for plugin in node.api.get("/v1/plugins/installed")["plugins"]}
    assert all(found[folder.name]["permissions"]["network"] for folder in folders), json.dumps(found)
    node.api.send("api:in", "hello")
    wait_for(lambda: node.api.queue() == {"delivered": 1}, what="the delivery")
    assert (node.api.plugin("mqtt")["sandbox"]["state"] == "unconfined") == (ABI < 1)


def test_a_plugin_says_why_it_ended_and_cannot_have_the_node_read_a_key_for_it(lab):
    explains = {"command": 'echo "no such\nport" > "$SWITCHYARD_ERROR_FILE"; exit 2'}
    links = {"command": 'ln -s ../../storage.key "$SWITCHYARD_ERROR_FILE"; exit 2'}
    node = lab.node(config(plugins={"explains": explains, "links": links}))
    assert wait_for(lambda: node.api.plugin("explains")["detail"]).endswith("2): no such port")
    assert wait_for(lambda: node.api.plugin("links")["detail"]).endswith("has what it printed")


def test_a_confined_plugin_creates_its_file_in_a_new_folder(lab):
    install(folder := lab.folder(), permissions={"write_settings": ["key"], "existing_folder_settings": ["shared"]})
    key, shared = str(folder / "new/id.key"), str(folder / "mistyped")
    settings = {"key": key, "shared": shared, "probes": {"create": ["write", key]}}
    node = lab.node(
        config(plugins={"p": {"plugin": "probe", "config": settings}}), env={"SWITCHYARD_PLUGIN_PATH": str(folder)}
    )
    assert allowed(node) == {"create"} and not Path(shared).exists()


def test_lxmf_runs_confined_on_the_users_own_reticulum_folder(lab):
    plugins, home = lab.folder(), lab.folder()
    manifest = yaml.safe_load((lxmf.ADAPTER_PATH / "relayfabric-lxmf.yaml").read_text())
    # As installed, Python is under /usr.
    manifest["permissions"]["read"] = [sys.base_prefix, sys.prefix]
    (plugins / "relayfabric-lxmf.yaml").write_text(yaml.safe_dump(manifest))
    (program := plugins / "relayfabric-lxmf").write_text(f"#!/bin/sh\nexec {shlex.join(lxmf.ADAPTER)}")
    program.chmod(0o755)
    (home / ".config/reticulum").mkdir(parents=True)
    interface = f"[[hub]]\ntype = TCPServerInterface\nenabled = yes\nlisten_ip = 127.0.0.1\nlisten_port = {lab.port()}"
    (home / ".config/reticulum/config").write_text(f"[reticulum]\nshare_instance = no\n[interfaces]\n{interface}\n")
    env = {"SWITCHYARD_PLUGIN_PATH": str(plugins), "HOME": str(home), "PYTHONPATH": str(lxmf.ADAPTER_PATH)}
    node = lab.node(config(plugins={"lxmf": {"plugin": "lxmf", "config": {"storage": str(home / "lxmf")}}}), env=env)
    wait_health(node, "lxmf")
    assert (node.api.plugin("lxmf")["sandbox"]["state"] == "unconfined") == (ABI < 1)
