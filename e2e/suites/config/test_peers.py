"""Peers and floors, as they are applied and reloaded."""

from harness import adapter, manifests, route
from suites.support import config, plain

NODE_ID = "rf:" + "ab" * 32
OUT = route("out", ["api:in"], ["fed:far/chat"])


def peer(name, **spec):
    return adapter(name, **spec) | {"kind": "FederationPeer"}


def refusal(node, resource):
    answer = node.api.request("POST", "/v1/resources", json=resource)
    assert answer.status == 422
    return answer.text


def test_blocking_or_deleting_a_peer_says_what_becomes_of_its_queue_and_keeps_it(lab):
    node = lab.node()
    assert "no FederationPeer" in node.api.apply(manifests(OUT))["warnings"][0]
    assert node.api.apply(manifests(peer("far", nodeId=NODE_ID)))["warnings"] == []
    queued = node.api.send("api:in", "kept")["id"]

    (blocked,) = node.api.apply(manifests(peer("far", nodeId=NODE_ID, trust="blocked")))["warnings"]
    deleted = node.ctl("delete", "FederationPeer", "far").stderr

    assert "waits until it expires" in blocked and "wait until they expire" in deleted
    assert [each["state"] for each in node.api.trace(queued)["deliveries"]] == ["pending"]


def test_the_api_refuses_a_second_peer_for_one_node(lab):
    node = lab.node(config(federation={"blocked": [NODE_ID]}))

    assert "node-abababab-abababab has the same node id" in refusal(node, peer("far", nodeId=NODE_ID))


def test_a_reload_raises_the_floor_under_what_was_applied(lab):
    node = lab.node()
    node.api.apply(manifests(route("weak", ["api:in"], ["api:out"])))

    node.write_config(config(privacy={"minimum_security": "signed"}))
    (warning,) = node.api.post("/v1/reload")["warnings"]

    assert warning.startswith("Route/weak is not in force: spec.securityMode")
    assert "minimum_security" in refusal(node, route("other", ["api:in"], ["api:out"]))


def test_peers_reload_and_the_listener_needs_a_restart(lab):
    node = lab.node(config(federation={"listen": "127.0.0.1:0"}))
    out = plain("out", "api:in", "fed:far/chat")

    peers = [{"name": "far", "node_id": NODE_ID}]
    node.write_config({"routes": [out], "federation": {"listen": "127.0.0.1:0", "peers": peers}})
    assert node.api.post("/v1/reload")["restart_required"] == []
    assert [each["name"] for each in node.api.get("/v1/federation")["peers"]] == ["far"]

    node.write_config(config(federation={"listen": f"127.0.0.1:{lab.port()}"}))
    assert node.api.post("/v1/reload")["restart_required"] == ["federation.listen"]


def test_a_rehearsal_shows_what_would_cross_to_a_peer(lab):
    node = lab.node()
    cut = route("out", ["api:in"], ["fed:far/chat", "fed:shy/chat"], render={"maxChars": 16})
    node.api.apply(manifests(cut, peer("far"), peer("shy", sealedOnly=True)))

    outcome = node.api.post("/v1/policy/test", {"message": {"source": "api:in", "body": "x" * 20}})

    far, shy = outcome["routes"][0]["copies"]
    assert far["content"]["parts"] == ["x" * 15 + "…"]
    assert (shy["verdict"], shy["reason"]) == ("dead_letter", "SECURITY_DOWNGRADE_REFUSED")
