"""A backbone with one edge in mind, and what the tests ask of both."""

import os
import re

from harness import installed, route, run, wait_for
from suites.support import apply

PLAIN = {"render": {"tag": "none"}}


def peer(name, **spec):
    return {"apiVersion": "switchyard.dev/v1alpha1", "kind": "FederationPeer", "metadata": {"name": name}, "spec": spec}


def backbone(lab, name="hub"):
    """The edge `pi` may send into `up`, which leads to api:arrived; api:announce leads to its Route `down`."""
    address = f"127.0.0.1:{lab.port()}"
    hub = lab.node({"node": {"name": name}, "federation": {"listen": address, "addresses": [address]}})
    hub.address = address
    up, down = route("up", [], ["api:arrived"], **PLAIN), route("announce", ["api:announce"], ["fed:pi/down"], **PLAIN)
    apply([hub], peer("pi", ingressRoutes=["up"]), up, down)
    return hub


def invite(hub, *options):
    return hub.ctl("invite", "pi", *options).stdout


def node_id(node):
    return node.api.get("/v1/federation")["node_id"]


def status(node, name):
    return next(found for found in node.api.get("/v1/federation")["peers"] if found["name"] == name)


def wait_connected(node, name):
    __tracebackhide__ = True
    wait_for(lambda: status(node, name), lambda found: found["connected"], what=f"a link to {name}")


def texts(node, endpoint, count):
    """Without the line that names the sender."""
    return [delivery["body"].splitlines()[-1] for delivery in node.api.receive(endpoint, count)]


def assert_carries_both_ways(edge, hub):
    __tracebackhide__ = True
    edge.api.send("api:up", "from the edge")
    assert texts(hub, "arrived", 1) == ["from the edge"]
    hub.api.send("api:announce", "from the backbone")
    assert texts(edge, "down", 1) == ["from the backbone"]


def assert_fails(done, *words, status=1):
    __tracebackhide__ = True
    assert done.returncode == status and all(word in done.stderr for word in words), (done.returncode, done.stderr)


def files(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


class System:
    """An empty root, as an image builder has one."""

    def __init__(self, lab):
        self.root = lab.folder("root")
        for folder in ("etc", "var/lib/dpkg"):
            (self.root / folder).mkdir(parents=True)
        (self.root / "etc/passwd").write_text("root:x:0:0::/root:/bin/sh\n")
        (self.root / "etc/group").write_text("root:x:0:\ndialout:x:20:\n")
        self.data, self.config = self.root / "var/lib/relayfabric", self.root / "etc/switchyard-edge"

    def dpkg(self, *args):
        inside = [f"--root={self.root}", f"--log={self.root}/dpkg.log", "--force-script-chrootless", "--force-depends"]
        path = {"PATH": f"{os.environ['PATH']}:/usr/sbin:/sbin"}
        return run([installed("dpkg"), *inside, *args], env=path, timeout=240).stdout

    def edge(self, *args, **options):
        places = ["--data-dir", self.data, "--config", self.config]
        return run([self.root / "usr/bin/switchyard-edge", *args, *places], **options)

    @property
    def user(self):
        found = re.search(r"^switchyard:x:(\d+):(\d+):.*nologin$", (self.root / "etc/passwd").read_text(), re.M)
        return int(found[1]), int(found[2])
