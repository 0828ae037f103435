"""A private nats-server with JetStream."""

import json
import shutil
from pathlib import Path
from typing import Any

from harness.api import Api
from harness.ports import LOOPBACK
from harness.process import Process
from harness.programs import installed


class Nats(Process):
    def __init__(self, name: str, folder: Path, port: int, monitor_port: int) -> None:
        self.port = port
        self.url = f"nats://{LOOPBACK}:{port}"
        self.store = folder / "store"
        self._monitor = Api(monitor_port)
        options = ["--addr", LOOPBACK, "--port", str(port), "--http_port", str(monitor_port)]
        super().__init__(name, folder, [installed("nats-server"), *options, "--jetstream", "--store_dir", self.store])

    def is_ready(self) -> bool:
        return self._monitor.request("GET", "/healthz").status == 200

    def wipe(self) -> None:
        assert not self.running, "stop NATS before wiping it"
        shutil.rmtree(self.store)

    def monitor(self, path: str) -> Any:
        """One of the server's own reports, such as `/varz`."""
        return json.loads(self._monitor.request("GET", path).body)

    def streams(self) -> list[dict[str, Any]]:
        """Each stream's `name`, `config`, `state` and `consumer_detail`."""
        report = self.monitor("/jsz?accounts=1&streams=1&consumers=1&config=1")
        return [stream for account in report.get("account_details", []) for stream in account.get("stream_detail", [])]
