"""The log, on standard error."""

import logging
import os
import re

log = logging.getLogger("relayfabric_lxmf")

_ADDRESS = re.compile(r"[0-9a-f]{16,}")


def adapter_name() -> str:
    return os.environ.get("RELAYFABRIC_PLUGIN_NAME", "").strip() or "lxmf"


def start() -> None:
    name = adapter_name().replace("%", "%%")
    logging.basicConfig(level=logging.INFO, format=f"%(asctime)s %(levelname)s adapter {name}: %(message)s")


def without_addresses(line: str) -> str:
    """The libraries name the people that they talk to."""
    return _ADDRESS.sub("…", line)
