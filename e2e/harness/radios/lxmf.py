"""A Reticulum network of real peers, joined by one hub on loopback."""

import secrets
import sys
from multiprocessing.connection import Client
from pathlib import Path
from typing import Any

from harness.lab import Lab
from harness.ports import LOOPBACK
from harness.process import Process
from harness.programs import REPOSITORY
from harness.waiting import wait_for

#: The adapter, from its source.
ADAPTER = [sys.executable, "-m", "relayfabric_lxmf"]
ADAPTER_PATH = REPOSITORY / "adapters/lxmf"

_CONFIG = """
[reticulum]
enable_transport = {is_hub}
share_instance = No
discover_interfaces = No
[logging]
loglevel = 3
[interfaces]
[[loop]]
enabled = Yes
ingress_control = No
"""
_HUB = f"type = TCPServerInterface\nlisten_ip = {LOOPBACK}\nlisten_port = {{port}}\n"
_CLIENT = f"type = TCPClientInterface\ntarget_host = {LOOPBACK}\ntarget_port = {{port}}\n"


def write_config(folder: Path, port: int, *, is_hub: bool = False) -> Path:
    (folder / "config").write_text((_CONFIG + (_HUB if is_hub else _CLIENT)).format(is_hub=is_hub, port=port))
    return folder


class Peer(Process):
    """`call` runs a method of `lxmf_peer.Person`."""

    address: str

    def __init__(self, folder: Path, port: int, *, is_hub: bool = False) -> None:
        write_config(folder, port, is_hub=is_hub)
        (folder / "key").write_bytes(secrets.token_bytes(64))
        self._socket = folder / "control"
        program: list[str | Path] = [sys.executable, Path(__file__).with_name("lxmf_peer.py"), self._socket]
        super().__init__(folder.name, folder, program)

    def call(self, method: str, *arguments: object) -> Any:
        with Client(str(self._socket), "AF_UNIX") as person:
            person.send((method, arguments))
            return person.recv()

    def launch(self) -> None:
        self._socket.unlink(missing_ok=True)
        super().launch()

    def is_ready(self) -> bool:
        self.address = self.call("address")
        return bool(self.call("is_online"))

    def find(self, address: str) -> None:
        __tracebackhide__ = True
        wait_for(lambda: self.call("finds", address), what=f"a path to {address}")

    def send(self, to: str, text: str | bytes, **options: object) -> bytes:
        """Waits until the recipient's stack, or the propagation node, has it. Returns its id."""
        __tracebackhide__ = True
        self.find(to)
        lxm_id: bytes = self.call("send", to, text, options)
        wait_for(lambda: self.call("has_left", lxm_id), what=f"{text!r} to leave", timeout=180)
        return lxm_id

    def texts(self) -> list[str]:
        return [message["text"] for message in self.call("heard")]

    def wait_heard(self, count: int) -> list[dict[str, Any]]:
        __tracebackhide__ = True
        return wait_for(lambda: list(self.call("heard")), lambda heard: len(heard) >= count, what=f"{count} messages")


class Network:
    def __init__(self, lab: Lab) -> None:
        self._lab = lab
        self.port = lab.port()
        self.hub = lab._own(Peer(lab.folder("hub"), self.port, is_hub=True))
        #: For the adapter's `interfaces`.
        self.interfaces = {
            "hub": {
                "type": "TCPClientInterface",
                "target_host": LOOPBACK,
                "target_port": self.port,
                "ingress_control": False,
            }
        }

    def person(self, name: str, *, announces: bool = True, stamp_cost: int = 0) -> Peer:
        person = self._lab._own(Peer(self._lab.folder(name), self.port))
        if stamp_cost:
            person.call("demand_stamps", stamp_cost)
        if announces:
            person.call("announce")
            self.hub.find(person.address)
        return person
