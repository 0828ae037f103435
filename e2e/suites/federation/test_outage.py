"""An edge behind a NAT loses its uplink to a three-router backbone, and catches up through one fault or another."""

import time

import pytest

from harness import route, wait_equal, wait_for
from harness.sites import Backbone, edge, federation_peer, settings, wait_linked
from suites.federation.common import IMPATIENT, PLAIN, inward, links_made
from suites.support import grant_emergency, numbered, send_all

BACKLOG = 10_000
EMERGENCIES, SHORT_LIVED, LONG_LIVED, DOWNWARD = 50, 100, 100, 200
CATCHING_UP = 300
RADIOS = {"plugins": {"lora": {"enabled": True}, "mesh": {"enabled": True}}}


class Outage:
    """Once it is made, the uplink is cut, both ends know, and the backlog waits."""

    def __init__(self, lab, uplink):
        self.uplink = uplink
        self.hub = hub = Backbone(lab, "hub", host=uplink.server, lease="4s")
        down = route("down", ["api:down"], ["fed:pi/down"])
        hub.apply(federation_peer("pi", ingressRoutes=["in"], trust="trusted"), inward(), down)
        local = [route("local", ["lora:ch"], ["mesh:ch"], **PLAIN), inward("down")]
        self.pi = pi = edge(lab, "pi", RADIOS | IMPATIENT, host=uplink.home, invite=hub.invite("pi"), resources=local)
        grant_emergency(pi.node)
        wait_linked(pi, hub)
        assert pi.status(hub)["transport"] == "quic"

        uplink.cut()
        # The first of these leave on the dead link. Emergencies are queued amid the others, and last.
        ordinary = numbered(BACKLOG - EMERGENCIES - LONG_LIVED)
        urgent, lasting = numbered(EMERGENCIES, "sos"), numbered(LONG_LIVED, "lasting")
        self.sent = {}
        self._queue(ordinary[:5000])
        send_all(pi.api, "api:in", numbered(SHORT_LIVED, "stale"), ttl_secs=2)
        stale_at = time.monotonic() + 2
        self._queue(urgent[:25], priority="emergency")
        self._queue(lasting, ttl_secs=900)
        self._queue(ordinary[5000:])
        self._queue(urgent[25:], priority="emergency")
        self.downward = numbered(DOWNWARD, "down")
        send_all(hub.api, "api:down", self.downward)

        pi.wait_status(hub, connected=False)
        lora, mesh = pi.node.plugin("lora", ["ack"]), pi.node.plugin("mesh", settle=True)
        lora.burst("ch", numbered(20, "local"))
        assert mesh.wait_bodies(20) == numbered(20, "local")
        wait_for(lambda: time.monotonic() > stale_at, what="the short-lived messages to expire")
        assert pi.status(hub)["backlog"] >= BACKLOG and self.arrived() == 0

    def _queue(self, bodies, **fields):
        self.sent |= zip(send_all(self.pi.api, "api:in", bodies, **fields), bodies, strict=True)

    def arrived(self):
        return int(self.hub.node.sql("SELECT count(*) FROM deliveries WHERE destination = 'api:in'")[0][0])

    def restore_slowly(self, restore=None):
        """Returns in the middle of the backlog, which at this rate takes over a minute."""
        self.uplink.throttle(400)
        (restore or self.uplink.restore)()
        wait_for(self.arrived, lambda count: count > 2 * EMERGENCIES, what="the first of the backlog")

    def be_patient(self):
        """From now on, only a link that is really dead is given up."""
        self.pi.node.write_config(settings("pi", RADIOS))
        self.pi.node.ctl("reload")

    def assert_caught_up(self):
        pi, hub = self.pi, self.hub
        pi.wait_status(hub, backlog=0, timeout=CATCHING_UP)
        assert self.arrived() == BACKLOG
        # A reader is given emergencies first in any case, so the order that counts is that of the backbone's commits.
        query = "SELECT priority FROM deliveries WHERE destination = 'api:in' ORDER BY created_at, id"
        places = [place for place, (priority,) in enumerate(hub.node.sql(query)) if priority == "0"]
        assert places == list(range(EMERGENCIES))
        assert {it["message_id"]: it["body"] for it in hub.api.receive("in", BACKLOG)} == self.sent

        assert sorted(pi.bodies(DOWNWARD, "down")) == sorted(self.downward)
        wait_equal(pi.api.queue, {"delivered": BACKLOG + DOWNWARD + 20, "expired": SHORT_LIVED})
        wait_equal(hub.api.queue, {"delivered": BACKLOG + DOWNWARD})


@pytest.fixture
def outage(lab, uplink):
    return Outage(lab, uplink)


def test_the_backlog_arrives_once_when_the_uplink_returns(outage, uplink):
    uplink.restore()
    outage.assert_caught_up()


def test_the_backlog_arrives_once_with_a_fifth_of_all_packets_lost(outage, uplink):
    dropped = uplink.packets_dropped
    uplink.lose(20)
    outage.pi.wait_status(outage.hub, connected=True)
    outage.be_patient()
    outage.assert_caught_up()
    assert uplink.packets_dropped > dropped + 300


def test_the_link_follows_a_change_of_source_address_in_the_middle_of_the_backlog(outage, uplink):
    # Whichever handshake ends first wins, and the edge may be anywhere in its dialling.
    outage.restore_slowly(uplink.block_tcp)
    outage.be_patient()
    assert outage.pi.wait_status(outage.hub, connected=True)["transport"] == "quic"
    links = links_made(outage.pi)
    uplink.change_address()
    assert outage.arrived() < BACKLOG / 2
    uplink.throttle(None)
    outage.assert_caught_up()
    assert links_made(outage.pi) == links


def test_the_backlog_arrives_once_over_noise_when_udp_is_blocked(outage, uplink):
    uplink.block_udp()
    outage.assert_caught_up()
    outage.pi.wait_status(outage.hub, connected=True, transport="noise")
    outage.hub.wait_status(outage.pi, connected=True, transport="noise")


def test_the_link_moves_when_its_router_is_killed_in_the_middle_of_the_backlog(outage, uplink):
    hub, pi = outage.hub, outage.pi
    outage.restore_slowly()
    # The one that is taking messages, since the lane may still be with the link from before the cut.
    before = {router: router.metric("federation_ingress_total") for router in hub.nodes}
    victim = wait_for(lambda: [it for it in before if it.metric("federation_ingress_total") > before[it]])[0]
    victim.kill()
    assert outage.arrived() < BACKLOG / 2
    uplink.throttle(None)
    outage.assert_caught_up()
    wait_for(lambda: hub.serving(pi) is not victim, what="the lane to move")
    hub.send("after the move", "down")
    assert pi.bodies(1, "down") == ["after the move"]
