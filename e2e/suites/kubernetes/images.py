"""The images that the suite's pods run, under the names that the chart and the examples ask for."""

import re
import shutil
import sys
from pathlib import Path

from harness import REPOSITORY, built, run

PROGRAMS = ("switchyardd", "switchyardctl", "switchyard-operator", "switchyard-sidecar")
ADAPTERS = ("mqtt", "meshtastic", "meshcore", "signal", "nostr", "bitchat", "webhook")
PROGRAMS += tuple(f"relayfabric-{name}" for name in ADAPTERS)
STAND_INS = Path(__file__).with_name("stand-ins")
EXAMPLES = REPOSITORY / "examples/kubernetes"


def image_names(manifests):
    return set(re.findall(r"""(?m)^[ -]*image: ["']?([^\s"']+)""", manifests))


def named(names, word):
    (name,) = (name for name in names if word in name)
    return name


def build_all(cluster, folder):
    """Our own image gets a second tag, to upgrade to."""
    rendered = cluster.kube.helm("template", "switchyard", "charts/switchyard").stdout
    names = image_names(rendered + "".join(path.read_text() for path in EXAMPLES.glob("*.yaml")))
    for server in ("nats", "postgres", "mosquitto"):
        cluster.build_image(named(names, server), STAND_INS / server)
    cluster.build_image(named(names, "radio-plugin"), third_party_context(folder / "third-party"))

    ours, context = named(names, "switchyard"), prebuilt_context(folder / "switchyard")
    for name in (ours, f"{ours}-next"):
        cluster.build_image(name, context, "--file", REPOSITORY / "Dockerfile", "--target", "prebuilt")


def prebuilt_context(folder):
    (folder / "bin").mkdir(parents=True)
    for program in PROGRAMS:
        run(["strip", "-o", folder / "bin" / program, built(program)])
    return folder


def build_lxmf(cluster, name, folder):
    """From wheels that are fetched here, since only this side knows how to reach the index."""
    shutil.copytree(REPOSITORY / "adapters/lxmf", folder)
    for_the_image = ["--dest", folder / "wheels", "--python-version", "3.11", "--only-binary", ":all:"]
    pinned = ["--constraint", REPOSITORY / "e2e/requirements.txt", "lxmf", "cbor2", "flit_core<5"]
    run([sys.executable, "-m", "pip", "download", "--quiet", *for_the_image, *pinned], timeout=600)
    cluster.build_image(name, folder, "--build-arg", "PIP_OPTIONS=--no-index --find-links /src/wheels")


def third_party_context(folder):
    shutil.copytree(STAND_INS / "third-party", folder)
    shutil.copy(REPOSITORY / "e2e/suites/conformance/python_sdk_plugin.py", folder)
    for_the_image = ["--target", folder, "--no-compile", "--python-version", "3.11", "--only-binary", ":all:"]
    pinned = ["--constraint", REPOSITORY / "e2e/requirements.txt", "relayfabric-sdk"]
    run([sys.executable, "-m", "pip", "install", "--quiet", *for_the_image, *pinned], timeout=600)
    return folder
