"""The radio adapters' examples and images. No pod has a radio, so each is pointed at its own loopback."""

import pytest
import yaml

from harness import PATIENCE, REPOSITORY, wait_for
from suites.kubernetes import images


def example(name):
    text = (REPOSITORY / f"examples/radios/{name}.yaml").read_text()
    return list(yaml.safe_load_all(text.replace("radio.lan", "127.0.0.1")))


def wait_detail(backbone, name, words):
    def detail():
        return backbone.ask("plugins").get(name, {}).get("detail") or ""

    return wait_for(detail, lambda it: words in it, what=words, timeout=PATIENCE)


@pytest.mark.parametrize(("name", "port"), [("meshtastic", 4403), ("meshcore", 5000)])
def test_it_attaches_and_says_that_its_radio_is_missing(backbone, apply, name, port):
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
