"""The links between processes, in the run's own network namespace.

Each client dials each server at an address of that pair's own, which is translated to the server's. So one link can be
silenced without either end being told, and a database's address can move to its standby.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from harness.process import run
from harness.programs import installed

Link = tuple[str, str]

_TABLE = """
table ip faults {
    set silenced { type ipv4_addr; }
    chain moved {}
    chain translate {
        type nat hook output priority -100;
        jump moved
        ip daddr 127.1.0.0/16 dnat to 127.0.0.1
    }
    chain filter { type filter hook output priority 0; ct original ip daddr @silenced drop; }
}
"""


def _nft(script: str) -> None:
    run([installed("nft"), "--file", "-"], input=script)


class Wiring:
    def __init__(self) -> None:
        run([installed("ip"), "link", "set", "lo", "up"])
        _nft(_TABLE)
        self._addresses: dict[Link, str] = {}
        self._silenced: list[str] = []

    def address(self, client: str, server: str) -> str:
        return self._addresses.setdefault((client, server), f"127.1.0.{len(self._addresses) + 1}")

    def links_of(self, name: str) -> list[Link]:
        return [link for link in self._addresses if name in link]

    def move(self, dialled_port: int, port: int) -> None:
        """Whoever dials the one reaches the other, from now on."""
        rule = f"ip daddr 127.1.0.0/16 tcp dport {dialled_port} dnat to 127.0.0.1:{port}"
        _nft(f"flush chain ip faults moved\nadd rule ip faults moved {rule}")

    def _apply(self) -> None:
        added = "".join(f"add element ip faults silenced {{ {address} }}\n" for address in set(self._silenced))
        _nft(f"flush set ip faults silenced\n{added}")

    @contextmanager
    def silenced(self, links: Iterable[Link]) -> Iterator[None]:
        addresses = [self._addresses[link] for link in links]
        self._silenced += addresses
        self._apply()
        try:
            yield
        finally:
            for address in addresses:
                self._silenced.remove(address)
            self._apply()
