#!/usr/bin/python3
"""Tries each thing that its config names, logs which were allowed, and waits to be stopped."""

import json
import os
import socket
import sys
from pathlib import Path

ACTIONS = {
    "read": lambda path: Path(path).read_bytes(),
    "write": lambda path: Path(path).write_text("x"),
    "dial": lambda port: socket.create_connection(("127.0.0.1", port)),
    "connect": lambda path: socket.socket(socket.AF_UNIX).connect(path),
    "signal": lambda _: os.kill(os.getppid(), 0),
}


def is_allowed(action, target):
    try:
        ACTIONS[action](target)
    except PermissionError:
        return False
    return True


probes = json.loads(os.environ["RELAYFABRIC_PLUGIN_CONFIG"])["probes"]
print("allowed:", json.dumps(sorted(name for name, probe in probes.items() if is_allowed(*probe))), file=sys.stderr)
sys.stdin.read()
