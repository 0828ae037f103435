"""A plugin on the RelayFabric Python SDK. What is sent to an endpoint comes back from it."""

import os

from relayfabric_sdk import ipc
from relayfabric_sdk.runner import run_plugin


class Mirror:
    def __init__(self, config, socket):
        self.socket = socket

    def start(self):
        pass

    def handle_send(self, frame):
        ipc.write_frame(self.socket, ipc.inbound(frame["endpoint"], "mirror", frame["body"]))
        ipc.write_frame(self.socket, ipc.delivery_result(frame["corr"], True))

    def stop(self):
        pass


run_plugin(os.environ["RELAYFABRIC_PLUGIN_NAME"], "1.0", Mirror, ipc.capabilities(attachments=True, max_payload=200))
