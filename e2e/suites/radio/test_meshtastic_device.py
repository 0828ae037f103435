"""The simulated radio: the official client accepts it, and it has the faults that the firmware has."""

import queue
from contextlib import closing

import pytest
from meshtastic.serial_interface import SerialInterface
from meshtastic.tcp_interface import TCPInterface
from pubsub import pub

from harness import TIMEOUT, wait_equal
from harness.radios.meshtastic import ANN, OWN, Device


@pytest.mark.parametrize("kind", ["tcp", "serial"])
def test_the_official_client_works_with_it(lab, kind):
    radio, texts = Device(lab, kind), queue.Queue()

    def hear(packet, interface):
        texts.put((packet["from"], packet["decoded"]["text"]))

    pub.subscribe(hear, "meshtastic.receive.text")
    port = radio.port
    client = TCPInterface("127.0.0.1", portNumber=port.number) if kind == "tcp" else SerialInterface(str(port.path))
    with closing(client):
        assert (client.myInfo.my_node_num, client.getLongName()) == (OWN, "Gateway")
        radio.say("hello")
        assert texts.get(timeout=TIMEOUT) == (ANN, "hello")

        with port.lock:
            client.sendText("first", channelIndex=1)
            client.sendText("too soon", channelIndex=1)
        wait_equal(lambda: radio.discarded, 1)
        assert [sent.text for sent in radio.transmissions] == ["first"]
