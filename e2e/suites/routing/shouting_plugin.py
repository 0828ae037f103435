"""A plugin on the RelayFabric Python SDK. It greets, and answers each message with the same in capitals."""

import os
from pathlib import Path

from relayfabric_sdk import ipc
from relayfabric_sdk.runner import run_plugin


class Shouter:
    def __init__(self, config, socket):
        self.config = config
        self.socket = socket

    def start(self):
        ipc.write_frame(self.socket, ipc.gauges({"volume": 11}))
        ipc.write_frame(self.socket, ipc.inbound("voice", "shouter", self.config["greeting"], 1_800_000_000.5))

    def handle_send(self, frame):
        ipc.write_frame(self.socket, ipc.delivery_result(frame["corr"], True))
        answer = ipc.inbound("voice", "shouter", frame["body"].upper(), attachments=frame["attachments"])
        ipc.write_frame(self.socket, answer)

    def stop(self):
        Path(self.config["farewell"]).touch()


run_plugin(os.environ["RELAYFABRIC_PLUGIN_NAME"], "1.0", Shouter, ipc.capabilities(attachments=True))
