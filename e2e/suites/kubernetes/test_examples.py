"""The adapters' examples and images. No pod has a radio or the Internet, so each is pointed at its own loopback."""

import re
import shutil

import pytest
import yaml

from harness import PATIENCE, REPOSITORY, wait_for
from suites.kubernetes import images


def example(name):
    (path,) = (REPOSITORY / "examples").glob(f"*/{name}.yaml")
    return list(yaml.safe_load_all(re.sub(r"radio\.lan|\w+\.example\.org", "127.0.0.1", path.read_text())))


def wait_detail(backbone, name, words):
    def detail():
        return backbone.ask("plugins").get(name, {}).get("detail") or ""

    return wait_for(detail, lambda it: words in it, what=words, timeout=PATIENCE)


@pytest.mark.parametrize(
    ("name", "port"), [("meshtastic", 4403), ("meshcore", 5000), ("nostr", "wss"), ("bitchat", "wss")]
)
def test_it_attaches_and_says_that_its_network_is_missing(backbone, apply, name, port):
    apply(*example(name))
    assert str(port) in wait_detail(backbone, name, "127.0.0.1")


def test_lxmf_runs_from_its_image_and_keeps_its_address(cluster, backbone, apply, tmp_path):
    adapter, route = example("lxmf")
    images.build_lxmf(cluster, adapter["spec"]["pod"]["image"], tmp_path / "lxmf")
    hub = {"type": "TCPServerInterface", "listen_ip": "127.0.0.1", "listen_port": 4242}
    adapter["spec"]["config"]["interfaces"] = {"hub": hub}
    apply(adapter, route)
    first = wait_detail(backbone, "lxmf", "its address is")
    backbone.replace("adapter/lxmf")
    assert wait_detail(backbone, "lxmf", "its address is") == first


def test_the_webhooks_take_their_secrets(backbone, apply):
    values = dict.fromkeys(["slack-url", "mattermost-url"], "http://127.0.0.1:1") | {"gotify-token": "t"}
    values |= dict.fromkeys(["own-secret", "alerts-secret"], "whsec_" + "A" * 32)
    metadata = {"name": "webhooks", "labels": {"switchyard.dev/adapter-secret": "true"}}
    apply({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": values}, *example("webhook"))
    backbone.kube.wait_ready("adapters.switchyard.dev", "webhook")


def test_signal_runs_beside_its_daemon(cluster, backbone, apply, tmp_path):
    shutil.copy(REPOSITORY / "e2e/harness/signal/daemon.py", tmp_path)
    shutil.copy(images.STAND_INS / "signal-cli/Dockerfile", tmp_path)
    cluster.build_image("signal-cli:0.14.6", tmp_path)
    apply(*example("signal"))
    backbone.kube.wait_ready("adapters.switchyard.dev", "signal")
    sent = backbone.ask("send", "signal", "hello")

    def state():
        return backbone.ask("trace", sent["id"])["deliveries"][0]["delivery_state"]

    wait_for(state, lambda it: it == "transport_acknowledged", what="the send", timeout=PATIENCE)
