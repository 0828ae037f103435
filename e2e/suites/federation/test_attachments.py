"""Attachments on an uplink that is cut, or slow."""

import random

import pytest

from harness import wait_equal, wait_for
from harness.sites import connect, edge, lone, peer, wait_linked
from suites.federation.common import (
    IMPATIENT,
    MIB,
    assert_crosses,
    attachment,
    files,
    inward,
    opening,
    outward,
    sealing,
)
from suites.support import grant_emergency

CHUNK = 256 << 10


@pytest.mark.parametrize("mode", ["gateway", "sealed"])
def test_a_cut_attachment_resumes(lab, uplink, mode):
    pi, hub = edge(lab, "pi", IMPATIENT, host=uplink.home), lone(lab, "hub", IMPATIENT, host=uplink.server)
    connect(pi, hub)
    hub.apply(opening(pi) if mode == "sealed" else inward())
    pi.apply(sealing(hub, hub) if mode == "sealed" else outward(hub))
    assert_crosses(pi, hub)

    data = random.randbytes(5 * MIB)
    uplink.cut_after(4 * MIB)
    message = pi.send("a survey", attachments=[attachment(data)])
    wait_for(lambda: uplink.packets_dropped, what="the cut")
    wait_linked(pi, hub, connected=False)
    assert 0 < hub.metric("federation_file_bytes_total", direction="received") < len(data)
    assert hub.api.pull("in") == []
    # So it is not in either one's memory how far they had come.
    for site in (pi, hub):
        site.node.kill()
        site.node.start()

    before = uplink.bytes_sent
    uplink.restore()
    delivery = hub.next()
    assert delivery["message_id"] == message and files(delivery) == {"file.bin": data}
    assert MIB < uplink.bytes_sent - before < len(data) * 3 / 4


@pytest.mark.parametrize("transport", ["quic", "noise"])
def test_an_emergency_overtakes_an_attachment_on_a_slow_link(lab, uplink, transport):
    pi, hub = edge(lab, "pi", host=uplink.home), lone(lab, "hub", host=uplink.server)
    connect(pi, hub, {"addresses": [f"{transport}://{hub.addresses[0]}"]}, {"trust": "trusted"})
    hub.apply(inward())
    pi.apply(outward(hub))
    grant_emergency(pi.node)

    # A chunk takes 16 seconds, and the file four minutes.
    uplink.throttle(128)
    data, before = random.randbytes(4 * MIB), uplink.bytes_sent
    pi.send("a survey", attachments=[attachment(data)])
    wait_for(lambda: uplink.bytes_sent > before + (48 << 10), what="the attachment to fill the link")
    assert assert_crosses(pi, hub, priority="emergency")["priority"] == "emergency"
    # Four chunks are on their way at a time.
    assert hub.metric("federation_file_bytes_total", direction="received") <= CHUNK, "it waited behind them"
    pi.send("the wound", priority="emergency", attachments=[attachment(b"a photo")])
    assert files(hub.next()) == {"file.bin": b"a photo"}

    uplink.throttle(None)
    assert files(hub.next()) == {"file.bin": data}


def test_an_emergency_that_was_held_for_a_card_waits_for_no_attachment_that_was_held_with_it(lab, uplink):
    pi, hub = edge(lab, "pi", host=uplink.home), lone(lab, "hub", host=uplink.server)
    connect(pi, hub, theirs={"ingressRoutes": []})
    hub.apply(opening(pi))
    pi.apply(sealing(hub, hub))
    grant_emergency(pi.node)
    data = random.randbytes(4 * MIB)
    pi.send("a survey", attachments=[attachment(data)])
    pi.send("help", priority="emergency")
    wait_equal(pi.api.queue, {"failed": 2})

    uplink.throttle(128)
    hub.apply(peer(pi, trust="trusted"))

    assert hub.next()["body"] == "help"
    assert hub.metric("federation_file_bytes_total", direction="received") < len(data) / 2
    uplink.throttle(None)
    assert files(hub.next()) == {"file.bin": data}
