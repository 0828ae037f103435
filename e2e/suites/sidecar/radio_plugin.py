"""A plugin on the RelayFabric Python SDK. It prints what it transmits, and hears an answer to each."""

import os

from relayfabric_sdk import ipc
from relayfabric_sdk.runner import run_plugin


class Radio:
    def __init__(self, config, socket):
        self.socket = socket

    def start(self):
        pass

    def handle_send(self, frame):
        print(frame["body"], flush=True)
        ipc.write_frame(self.socket, ipc.inbound("in", "n1", f"re: {frame['body']}"))
        ipc.write_frame(self.socket, ipc.delivery_result(frame["corr"], True))

    def stop(self):
        pass


run_plugin(os.environ["RELAYFABRIC_PLUGIN_NAME"], "1.0", Radio, ipc.capabilities(max_payload=200))
