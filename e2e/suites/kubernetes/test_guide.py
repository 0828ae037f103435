"""The manual's commands for Kubernetes. Those for peers, upgrades and backups are with the other tests of these."""

import re
import secrets
import shutil

from harness import PATIENCE, REPOSITORY, adapter, public_service, route, wait_equal, wait_for
from suites.kubernetes.backbone import ADAPTER, GUIDE, NAMESPACE, RELEASE, ROUTE, Backbone, lives, readme_steps
from suites.kubernetes.terminal import Terminal
from suites.pages import blocks, quoted
from suites.support import config, tagged


def test_it_installs_as_the_readme_does(backbone, terminal):
    (install,) = blocks(GUIDE, "Install")
    assert {*install.splitlines()} <= {*"".join(readme_steps().values()).splitlines()}

    shown = terminal.run(*blocks(GUIDE, "An Adapter and a Route")).stdout
    assert re.search(r"(?s)/mqtt +True.*/field-to-ops +True", shown)

    shown = terminal.run(*blocks("resources.md", "Resources in Kubernetes")).stdout
    assert "secretMounts" in shown and shown.endswith("field-to-ops condition met\n")


def test_the_admin_api_answers_in_a_pod_and_through_a_forwarded_port(backbone, terminal, lab):
    in_a_pod, forward, ask = blocks(GUIDE, "The admin API")
    port, node_id = lab.port(), backbone.ask("status")["node_id"]

    assert node_id in terminal.run(in_a_pod).stdout
    terminal.forward(forward.replace(" 8443", f" {port}:8443"))
    assert node_id in terminal.run(ask.replace(":8443", f":{port}")).stdout


def test_an_adapter_gets_the_secrets_that_were_made_from_files(backbone, terminal, apply):
    (terminal.folder / "password.txt").write_text("hunter2\r\n", encoding="utf-16")
    (terminal.folder / "channel-key").write_text("AQ==\n")
    page = (REPOSITORY / "docs/configuration.md").read_text()
    try:
        terminal.run(*blocks(GUIDE, "An Adapter's secrets"))
        terminal.run("\n".join(re.findall(r"(?m)^kubectl .*", page)))
        env = {"PASSWORD": "${secret:broker/password}", "KEY": "${secret:radio/channel-key}"}
        apply(adapter("told", plugin="mqtt", config={"broker": "mqtt://mosquitto:1883"}, pod={"env": env}))

        backbone.kube.wait_ready(ADAPTER, "told")
        shown = terminal.run(f"kubectl exec deploy/{RELEASE}-adapter-told -- printenv PASSWORD KEY").stdout
        assert shown == "hunter2\nAQ==\n"
    finally:
        backbone.kube.delete("secret", "broker", "radio")


def test_a_public_node_serves_only_what_a_service_lists(backbone, terminal, apply):
    (go_public,) = blocks(GUIDE, "A public node")
    with backbone.rolled_back():
        assert "field-to-ops" in terminal.run(go_public).stdout
        backbone.kube.wait_reason(ROUTE, "field-to-ops", "NotExposed")

        apply(public_service("bridge", ["mqtt", "api"], ["mqtt", "api"]))

        backbone.kube.wait_ready(ROUTE, "field-to-ops")
        assert re.search(r"Phase: +Succeeded", backbone.readme("try"))
        backbone.kube.delete("syservice", "bridge")


def test_each_of_the_backbones_own_secrets_is_replaced(backbone, terminal, apply):
    restart_routers, restart_operator, psql = quoted(GUIDE, "The backbone's own Secrets", "kubectl ")
    kube, before = backbone.kube, backbone.own_secrets()

    def restart(command, component):
        pods = backbone.pods(component)
        terminal.run(command)
        backbone.wait_pods(component, len(pods), without=pods)

    def change(name, key):
        value = secrets.token_hex(16)
        kube.patch("secret", f"{RELEASE}-{name}", {"stringData": {key: value}})
        return value

    def assert_works(name):
        apply(route(name, [f"api:{name}-in"], [f"api:{name}-out"]))
        kube.wait_ready(ROUTE, name)
        assert backbone.carries(f"{name}-in", f"{name}-out")

    change("admin-token", "token")
    restart(restart_routers, "router")
    assert_works("new-token")

    password = change("postgres", "password")
    terminal.run(psql, input=f"\\password\n{password}\n{password}\n")
    change("nats", "password")
    backbone.replace("nats")
    restart(restart_routers, "router")
    wait_equal(lambda: backbone.ask("status")["conveyor"], "connected", timeout=PATIENCE)
    assert_works("new-passwords")

    routers, adapters = lives(backbone.pods("router")), backbone.pods("adapter/mqtt")
    kube.delete("secret", f"{RELEASE}-admin-tls")
    restart(restart_operator, "operator")
    assert_works("new-certificate")
    backbone.wait_pods("adapter/mqtt", 1, without=adapters)
    kube.wait_ready(ADAPTER, "mqtt")
    assert lives(backbone.pods("router")) == routers
    assert [name for name, data in backbone.own_secrets().items() if data == before[name]] == [f"{RELEASE}-keys"]


def test_a_second_release_takes_a_lone_nodes_keys_and_is_uninstalled(backbone, lab):
    node = lab.node(config(tagged("r", "api:in", "api:out")))
    second = Backbone(backbone.kube.new_namespace(f"{NAMESPACE}-second"))
    terminal = Terminal(second.kube, lab)
    shutil.copytree(node.data_dir, terminal.folder / "moved", ignore=shutil.ignore_patterns("*.sock"))
    install = blocks(GUIDE, "Install")[0].splitlines()[1]

    def run_there(script):
        return terminal.run(script.replace(f"-n {NAMESPACE}", f"-n {second.kube.namespace}"))

    try:
        run_there(blocks("backup.md", "From a lone node into a cluster")[1])
        run_there(f"{install} --set keys.existingSecret=moved-keys --set router.replicas=1")
        assert second.ask("status")["node_id"] == node.api.get("/v1/status")["node_id"]
        second.kube.apply(adapter("mqtt", plugin="mqtt", config={"broker": "mqtt://127.0.0.1"}))
        wait_for(lambda: second.pods("adapter/mqtt"), timeout=PATIENCE)

        run_there(*blocks(GUIDE, "Uninstall"))

        wait_equal(lambda: second.kube.items("pods"), [], timeout=PATIENCE)
        assert second.kube.items("persistentvolumeclaims") and backbone.kube.get(ROUTE, "field-to-ops")
        (remove_all,) = quoted(GUIDE, "Uninstall", "kubectl ")
        assert run_there(f"{remove_all} --dry-run=server").stdout.count(" deleted") == 6
    finally:
        backbone.kube.delete("namespace", second.kube.namespace, "--wait=false")
