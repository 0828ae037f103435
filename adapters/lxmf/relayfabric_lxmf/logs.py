"""The log, on standard error."""

import json
import logging
import os
import re
from datetime import UTC, datetime

log = logging.getLogger("relayfabric_lxmf")

_ADDRESS = re.compile(r"[0-9a-f]{16,}")


def adapter_name() -> str:
    return os.environ.get("RELAYFABRIC_PLUGIN_NAME", "").strip() or "lxmf"


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        event = {
            "timestamp": datetime.fromtimestamp(record.created, UTC).isoformat().replace("+00:00", "Z"),
            "level": record.levelname.removesuffix("ING"),
            "message": super().format(record),
            "span": {"name": adapter_name()},
        }
        return json.dumps(event)


def start() -> None:
    name = adapter_name().replace("%", "%%")
    logging.basicConfig(level=logging.INFO, format=f"%(asctime)s %(levelname)s adapter {name}: %(message)s")
    if os.environ.get("SWITCHYARD_LOG_FORMAT", "").strip().lower() == "json":
        for handler in logging.getLogger().handlers:
            handler.setFormatter(_Json())


def without_addresses(line: str) -> str:
    """The libraries name the people that they talk to."""
    return _ADDRESS.sub("…", line)
