"""Hosts in network namespaces of a test's own, and a link between them that fails on request.

The namespaces have no names and no way out. Each ends with its last process, so nothing is left to remove, and none of
the machine's interfaces, routes or firewall rules is touched. They are in a user namespace, so they need no root.
"""

import json

from harness.lab import Lab
from harness.process import Command, run
from harness.programs import installed

#: From the ranges for documentation (RFC 5737).
_SERVER = "198.51.100.1"
_PUBLIC = ("198.51.100.2", "198.51.100.3")
_GATEWAY, _HOME = "192.168.7.1", "192.168.7.2"

_TABLE = """
table ip uplink {
    counter sent {}
    counter dropped {}
    chain faults { type filter hook forward priority 0; }
    chain count { type filter hook forward priority 1; oifname "wan" counter name sent; }
    chain translate { type nat hook postrouting priority 100; oifname "wan" masquerade; }
}
"""
_DROP = "counter name dropped drop"


class Host:
    """A network namespace. With `beside`, it can be wired to that host."""

    def __init__(self, lab: Lab, address: str, beside: "Host | None" = None) -> None:
        self.address = address
        unshare = installed("unshare")
        outer: Command = [*beside.prefix, unshare] if beside else [unshare, "--map-root-user"]
        holder = lab.spawn("host", [*outer, "--net", "sh", "-c", "echo made && exec sleep infinity"])
        holder.wait_until(lambda: "made" in holder.stdout, what="make a network namespace")
        self.pid = holder.pid
        #: Runs a command there.
        self.prefix: Command = [installed("nsenter"), "--target", self.pid, "--user", "--net", "--preserve-credentials"]
        #: The same, for a program that refuses to be root, which we are in there.
        self.unprivileged: Command = [*self.prefix, unshare, "--map-user=65534", "--map-group=65534"]
        self.ip("link set lo up")

    def run(self, program: str, *args: str, input: str | None = None) -> str:
        return run([*self.prefix, installed(program), *args], input=input).stdout

    def ip(self, *commands: str) -> None:
        self.run("ip", "-batch", "-", input="\n".join(commands))


class Uplink:
    """`home` reaches `server` through a NAT, where the faults are. So neither end is told of them."""

    def __init__(self, lab: Lab) -> None:
        self._nat = nat = Host(lab, _PUBLIC[0])
        self.home, self.server = Host(lab, _HOME, nat), Host(lab, _SERVER, nat)
        for host, side, ours in ((self.home, "lan", _GATEWAY), (self.server, "wan", nat.address)):
            nat.ip(
                f"link add {side} type veth peer name eth0 netns {host.pid}",
                f"address add {ours}/24 dev {side}",
                f"link set {side} up",
            )
            # Or packets would cross in bundles of up to 64 KiB, and be lost and counted as one.
            host.ip(f"address add {host.address}/24 dev eth0", "link set eth0 gso_max_segs 1 up")
        self.home.ip(f"route add default via {_GATEWAY}")
        nat.run("sh", "-c", "echo 1 >/proc/sys/net/ipv4/ip_forward")
        nat.run("nft", "--file", "-", input=_TABLE)

    @property
    def bytes_sent(self) -> int:
        """From `home`, past the faults. It includes what a throttle's queue then has no room for."""
        return self._counter("sent")["bytes"]

    @property
    def packets_dropped(self) -> int:
        return self._counter("dropped")["packets"]

    # Each of these six replaces the one before.

    def restore(self) -> None:
        self._set_faults()

    def cut(self) -> None:
        self._set_faults(_DROP)

    def cut_after(self, count: int) -> None:
        """Once so many more bytes have crossed."""
        self._set_faults(f"quota over {count} bytes {_DROP}")

    def lose(self, percent: int) -> None:
        """At random, in each direction."""
        self._set_faults(f"numgen random mod 100 < {percent} {_DROP}")

    def block_udp(self) -> None:
        self._set_faults(f"ip protocol udp {_DROP}")

    def block_tcp(self) -> None:
        self._set_faults(f"ip protocol tcp {_DROP}")

    def throttle(self, kilobits: int | None) -> None:
        """What `home` may send in a second. The queue holds a fifth of a second more."""
        shape = f"tbf rate {kilobits}kbit burst 4kb latency 200ms" if kilobits else "pfifo limit 1000"
        self._nat.run("tc", *f"qdisc replace dev wan root {shape}".split())

    def change_address(self) -> None:
        """The NAT gets another public address, and forgets its connections."""
        old, new = self._nat.address, _PUBLIC[self._nat.address == _PUBLIC[0]]
        self._nat.ip(f"address delete {old}/24 dev wan", f"address add {new}/24 dev wan")
        self._nat.address = new

    def _set_faults(self, *rules: str) -> None:
        commands = ["flush chain ip uplink faults", *(f"add rule ip uplink faults {rule}" for rule in rules)]
        self._nat.run("nft", "--file", "-", input="\n".join([*commands, ""]))

    def _counter(self, name: str) -> dict[str, int]:
        listed = json.loads(self._nat.run("nft", "--json", "list", "counter", "ip", "uplink", name))
        return dict(listed["nftables"][-1]["counter"])
