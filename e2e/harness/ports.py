"""Loopback ports that stay free while their server is down."""

import random
import socket

LOOPBACK = "127.0.0.1"
# Below the kernel's range for outgoing connections, so that no client takes a port during a restart.
_CANDIDATES = range(12_000, 32_000)


def reserve_port() -> tuple[int, socket.socket]:
    """A free port, and a claim on it that other test runs respect until it is closed."""
    for port in random.SystemRandom().sample(_CANDIDATES, 200):
        claim = socket.socket(socket.AF_UNIX)
        try:
            claim.bind(f"\0switchyard-e2e-port-{port}")
            with socket.socket() as trial:
                trial.bind((LOOPBACK, port))
        except OSError:
            claim.close()
        else:
            return port, claim
    raise RuntimeError("found no free loopback port")


def is_listening(port: int) -> bool:
    with socket.socket() as client:
        client.settimeout(5)
        return client.connect_ex((LOOPBACK, port)) == 0
