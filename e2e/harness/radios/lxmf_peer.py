"""One person on the official `rns` and `lxmf`, as a process. `harness.radios.lxmf` calls its methods over a socket."""

import sys
import time
from multiprocessing.connection import Listener
from pathlib import Path
from typing import Any

import LXMF
import RNS
from LXMF import LXMessage, LXStamper


class Person:
    aspect_filter = "lxmf.delivery"

    def __init__(self, folder: Path) -> None:
        # Six round trips on loopback are over before a propagation node has checked a stamp.
        RNS.Link.TRAFFIC_TIMEOUT_MIN_MS = 10_000
        RNS.Reticulum(configdir=str(folder))
        self._identity = RNS.Identity.from_bytes((folder / "key").read_bytes())
        cheapest = LXMF.LXMRouter.PROPAGATION_COST_MIN
        self._router = LXMF.LXMRouter(self._identity, str(folder), propagation_cost=cheapest, autopeer=False)
        self._router.register_delivery_callback(self._receive)
        self._own = self._router.register_delivery_identity(self._identity, folder.name)
        self._heard: list[dict[str, Any]] = []
        self._announces: list[str] = []
        self._sent: dict[bytes, Any] = {}
        RNS.Transport.register_announce_handler(self)

    def _receive(self, message: Any) -> None:
        names = ("hash", "fields", "timestamp", "signature_validated", "method", "stamp_valid")
        self._heard.append({"text": message.content_as_string(), **{name: getattr(message, name) for name in names}})

    def received_announce(self, destination_hash: bytes, announced_identity: Any, app_data: bytes) -> None:
        self._announces.append(destination_hash.hex())

    def address(self) -> str:
        return str(self._own.hash.hex())

    def heard(self) -> list[dict[str, Any]]:
        return self._heard

    def announces(self) -> list[str]:
        return self._announces

    def announce(self) -> None:
        self._router.announce(self._own.hash)

    def is_online(self) -> bool:
        return all(interface.online for interface in RNS.Transport.interfaces)

    def finds(self, address: str) -> bool:
        if not RNS.Transport.has_path(bytes.fromhex(address)):
            self._router.request_path(bytes.fromhex(address))
            return False
        return RNS.Identity.recall(bytes.fromhex(address)) is not None

    def demand_stamps(self, cost: int) -> None:
        self._router.set_inbound_stamp_cost(self._own.hash, cost)
        self._router.enforce_stamps()

    def limit_transfers(self, kilobytes: int) -> None:
        self._router.delivery_per_transfer_limit = kilobytes

    def serve_propagation(self) -> str:
        if not self._router.propagation_node:
            self._router.enable_propagation()
        self._router.propagation_destination.announce()
        return str(self._router.propagation_destination.hash.hex())

    def check_stamps_slowly(self, seconds: float) -> None:
        """As a propagation node on a small computer does."""
        check = LXStamper.validate_pn_stamps

        def check_slowly(*arguments: object) -> Any:
            time.sleep(seconds)
            return check(*arguments)

        LXStamper.validate_pn_stamps = check_slowly

    def messages_kept(self) -> int:
        return len(self._router.propagation_entries)

    def use_propagation(self, node: str) -> None:
        self._router.set_outbound_propagation_node(bytes.fromhex(node))

    def fetch(self) -> None:
        """Unless a fetch is under way. The library does not repeat one that fails."""
        if not self._router.PR_IDLE < self._router.propagation_transfer_state < self._router.PR_COMPLETE:
            self._router.request_messages_from_propagation_node(self._identity)

    def send(self, to: str, text: str | bytes, options: dict[str, Any]) -> bytes:
        identity = RNS.Identity.recall(bytes.fromhex(to))
        recipient = RNS.Destination(identity, RNS.Destination.OUT, RNS.Destination.SINGLE, "lxmf", "delivery")
        source = self._own
        if claimed := options.get("claiming"):
            # Signed with our own key, under another's address.
            source = RNS.Destination(self._identity, RNS.Destination.OUT, RNS.Destination.SINGLE, "lxmf", "delivery")
            source.hash = bytes.fromhex(claimed)
        method = LXMessage.PROPAGATED if options.get("propagated") else LXMessage.OPPORTUNISTIC
        message = LXMessage(recipient, source, text, options.get("title"), options.get("fields"), method)
        message.timestamp = options.get("timestamp")
        if options.get("unstamped"):
            message.pack()
            message.defer_stamp = False
        self._router.handle_outbound(message)
        self._sent[message.hash] = message
        return bytes(message.hash)

    def has_left(self, lxm_id: bytes) -> bool:
        message = self._sent[lxm_id]
        return bool(
            message.state == (LXMessage.SENT if message.method == LXMessage.PROPAGATED else LXMessage.DELIVERED)
        )


if __name__ == "__main__":
    person = Person(Path.cwd())
    with Listener(sys.argv[1], "AF_UNIX") as listener:
        while True:
            with listener.accept() as caller:
                method, arguments = caller.recv()
                caller.send(getattr(person, method)(*arguments))
