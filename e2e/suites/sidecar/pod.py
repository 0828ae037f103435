"""The adapter `radio` as its pod runs it: a sidecar, and whichever plugin a test puts beside it."""

import secrets
import sys
from pathlib import Path

from harness import Plugin, built, run, wait_for
from harness.api import connect_unix
from suites.support import config, plain


def radio(*routes, spec=None, **settings):
    """`api:in` is transmitted, and what the radio hears goes to the adapter `ear`."""
    both_ways = plain("out", "api:in", "radio:out"), plain("in", "radio:in", "ear:out")
    return config(*both_ways, *routes, plugins={"radio": spec or {}}, **settings)


class Pod:
    def __init__(self, lab, *routers, url=None, env=None):
        self._lab = lab
        folder = lab.folder("pod")
        self.socket = folder / "plugin.sock"
        (folder / "token").write_text(routers[0].api.adapter_token("radio", f"pod-{secrets.token_hex(4)}"))
        self._shared = {"RELAYFABRIC_SOCKET": str(self.socket), "RELAYFABRIC_PLUGIN_NAME": "radio"}
        self.env = self._shared | {
            "SWITCHYARD_URL": url or ",".join(router.url for router in routers),
            "SWITCHYARD_TOKEN_FILE": str(folder / "token"),
            **(env or {}),
        }
        self.sidecar = lab.spawn("sidecar", [built("switchyard-sidecar")], env=self.env)
        self.wait_listening()

    def probe(self):
        return run([built("switchyard-sidecar"), "--probe"], env=self.env, check=False)

    def wait_listening(self):
        self.sidecar.wait_until(lambda: self.probe().returncode == 0, what="listen")

    def connect(self):
        """A connection on which nothing has been said. Its thread ends with the sidecar."""
        return Plugin("radio", connect_unix(self.socket))

    def plugin(self, *, settle=False, **hello):
        plugin = self.connect()
        if settle:
            plugin.settle_all()
        plugin.hello(**hello)
        plugin.wait_accepted()
        return plugin

    def python_plugin(self):
        return self._lab.spawn("radio", [sys.executable, Path(__file__).with_name("radio_plugin.py")], env=self._shared)


def wait_written(plugin):
    __tracebackhide__ = True
    wait_for(lambda: plugin.unsent_bytes == 0, what="the plugin's frames to be written")


def wait_gauge(node, plugin, value):
    """Reports a gauge and waits for the node to show it, by when all that the plugin said before has been read."""
    __tracebackhide__ = True
    plugin.send({"t": "gauges", "gauges": {"mark": value}})
    wait_for(lambda: gauges(node).get("mark") == value, what="the gauge to arrive")


def gauges(node):
    return {name: gauge["value"] for name, gauge in node.api.plugin("radio")["gauges"].items()}
