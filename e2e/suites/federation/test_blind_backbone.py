"""Edge, three routers, edge: what the backbone can learn of a sealed message, with all of its own keys."""

import secrets
from uuid import UUID

from harness import sightings
from harness.insider import opened_hand_offs, opened_tables
from harness.sites import Backbone, edge, federation_peer, wait_linked
from suites.federation.common import attachment, files, inward, opening, outward, sealing, transit
from suites.support import wait_drained


class Planted:
    """A message with a marker in each of its parts."""

    def __init__(self):
        self.text, self.sender, self.filename, self.line = (secrets.token_hex(12) for _ in range(4))
        self.markers = [self.text, self.sender, self.filename, self.line]
        # The first has three chunks. The second would be given away by its hash.
        self.files = {self.filename: self.line.encode() * 25_000, "short": self.line.encode()}

    def cross(self, near, far, name):
        attachments = [attachment(data, filename) for filename, data in self.files.items()]
        self.id = near.send(self.text, name, sender=self.sender, attachments=attachments)
        delivery = far.next(name)
        assert (delivery["message_id"], delivery["body"]) == (self.id, self.text)
        assert files(delivery) == self.files

    def found_in(self, places):
        return {place for place, content in places.items() if sightings(self.markers, {place: content})}


def everywhere(hub, listener, message):
    cluster = hub.cluster
    places = {f"opened {table}": b"".join(rows) for table, rows in opened_tables(cluster).items()}
    places["opened hand-offs"] = b"".join(opened_hand_offs(cluster, listener.messages()))
    places["database"] = cluster.database.dump()
    places["NATS traffic"] = bytes(hub.tap.seen["up"] + hub.tap.seen["down"])
    places["NATS files"] = cluster.nats.stored_bytes()
    places["logs"] = "".join(process.log + process.stdout for process in [*cluster, cluster.nats])
    paths = ["/metrics", "/v1/federation", "/v1/refusals", "/v1/queue?limit=100", f"/v1/messages/{message}"]
    places["admin API"] = b"".join(router.api.request("GET", path).body for router in cluster for path in paths)
    return places


def test_a_sealed_message_crosses_and_the_backbone_holds_nothing_of_it(lab):
    hub = Backbone(lab, "hub", env={"RUST_LOG": "debug"}, tap_nats=True)
    # All three show native names where they may, so that only the seal hides the sender.
    full = {"identityExposure": "full"}
    hub.apply(federation_peer("near", ingressRoutes=["sealed", "open"]), federation_peer("far", **full))
    near = edge(lab, "near", invite=hub.invite("near", router=0))
    joined = near.node.joined()
    joined[0]["spec"] |= full
    near.node.write_manifests(joined[0], path=near.node.joined_path)
    near.node.ctl("reload")
    far_routes = [opening(near, name="sealed"), inward("open")]
    far = edge(lab, "far", resources=far_routes)
    hub.apply(transit(far, "sealed", "sealed"), transit(far, "open", "open"))
    far.node.join(hub.invite("far", router=2))
    wait_linked(near, hub)
    wait_linked(far, hub)
    assert hub.serving(near) is not hub.serving(far), "so that the message has to cross NATS"

    with hub.cluster.nats.client() as listener:
        listener.subscribe(">")
        near.apply(sealing(hub, far, "sealed", into="sealed"), outward(hub, "open", into="open"))
        secret = Planted()
        secret.cross(near, far, "sealed")
        wait_drained(hub)
        places = everywhere(hub, listener, secret.id)
        assert not sightings(secret.markers, places)

        # It was in each of those places, unreadable.
        trace = hub.api.trace(secret.id)
        assert (trace["security_mode"], trace["kind"], trace["body_bytes"]) == ("sealed", "sealed", 0)
        assert len(places["opened chunks"]) > sum(map(len, secret.files.values()))
        assert secret.id in places["logs"] and secret.id in places["database"]
        assert UUID(secret.id).bytes in places["opened hand-offs"]
        assert far.api.trace(secret.id)["provenance"]["opened"]

        # The same search finds each marker of a message that is not sealed, though only with the storage key.
        control = Planted()
        control.cross(near, far, "open")
        places = everywhere(hub, listener, control.id)
        assert control.found_in(places) == {"opened messages", "opened chunks", "opened hand-offs"}
        assert all(sightings([marker], places) for marker in control.markers)
        assert not sightings(secret.markers, places)
