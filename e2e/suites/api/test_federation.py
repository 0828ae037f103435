"""Peers, invites, discovery and sealing keys, as an administrator sees them. No link is made here."""

import json
import re
import socket
import time
from datetime import datetime

import pytest

from harness import built, manifests, public_service, route, run
from suites.api.common import assert_problem

INVITES = "/v1/federation/peers/pi/invites"
NOWHERE = "127.0.0.1:9"
FAR_ID = "rf:8a88e3dd7409f195fd52db2d3cba5d72ca6709bf1d94121bf3748801b40f6f5c"


def peer(name, **spec):
    return {"apiVersion": "switchyard.dev/v1alpha1", "kind": "FederationPeer", "metadata": {"name": name}, "spec": spec}


def rows(done):
    return [re.split(r" {2,}", line) for line in done.stdout.splitlines()]


def test_a_peer_is_a_resource_and_has_a_status(node):
    resources = manifests(peer("far", nodeId=FAR_ID, trust="trusted"), route("out", ["api:far"], ["fed:far/in"]))
    assert "FederationPeer/far created" in node.ctl("apply", "-f", "-", input=resources).stdout
    node.api.send("api:far", "waits")

    listed = node.api.get("/v1/federation")
    assert listed["node_id"] == node.api.get("/v1/status")["node_id"]
    (far,) = listed["peers"]
    reference = {"name": "far", "node_id": FAR_ID, "trust": "trusted", "connected": False, "last_seen": None}
    assert reference.items() <= far.items()
    shown = ["far", f"{FAR_ID[:19]}…", "trusted", "down", "-", "1"]
    node.wait_until(lambda: rows(node.ctl("federation"))[-1][:6] == shown, what="show the backlog")
    assert node.api.get("/v1/resources/federationpeers/far")["resource"]["spec"]["nodeId"] == FAR_ID
    assert rows(node.ctl("get", "peers"))[1:] == [["FederationPeer", "far", "api", f"trusted, {FAR_ID[:19]}…"]]
    assert 'relayfabric_federation_peer_up{peer="far"} 0' in node.ctl("metrics").stdout

    node.ctl("delete", "route", "out")
    node.ctl("delete", "peer/far")
    assert node.api.get("/v1/federation")["peers"] == []


def test_an_invite_is_shown_once_and_kept_nowhere(node):
    node.api.apply(manifests(peer("pi")))
    answer = node.api.request("POST", INVITES, json={"addresses": [NOWHERE], "ttl": "1h"})
    assert (answer.status, answer.headers["cache-control"], answer.json["peer"]) == (201, "no-store", "pi")
    assert abs(datetime.fromisoformat(answer.json["expires_at"]).timestamp() - time.time() - 3600) < 120
    assert node.api.get("/v1/federation")["peers"][0]["invite_expires_at"]

    done = node.ctl("invite", "pi", "--address", NOWHERE)
    (secret,) = done.stdout.splitlines()
    assert secret != answer.json["invite"] and "switchyard-edge join" in done.stderr
    listed = node.ctl("federation").stdout
    assert "invite" in listed
    assert secret not in listed + node.log + done.stderr and secret.encode() not in node.stored_bytes()


def test_an_invite_that_could_not_work_is_refused(lone):
    assert_problem(lone.api.request("POST", INVITES, json={"addresses": [NOWHERE]}), 404, "NOT_FOUND", "pi")
    lone.api.apply(manifests(peer("pi")))
    for body, word in [
        ({}, "address"),
        ({"addresses": ["https://hub"]}, "address"),
        ({"addresses": [NOWHERE], "ttl": "31d"}, "ttl"),
        ({"address": NOWHERE}, "addresses"),
    ]:
        assert_problem(lone.api.request("POST", INVITES, json=body), 400, "BAD_REQUEST", word)
    assert_problem(lone.api.request("POST", f"{INVITES}?ttl=1s"), 400, "BAD_REQUEST", "query")
    assert lone.ctl("invite", "pi", "--address", "hub", check=False).returncode == 2
    assert lone.api.get("/v1/federation")["peers"][0]["invite_expires_at"] is None


def test_each_rotation_makes_a_key_and_keeps_the_last(node):
    first = node.api.post("/v1/federation/keys/rotate")
    second = json.loads(node.ctl("federation", "rotate-key", "-o", "json").stdout)
    assert second["current"] != first["current"]
    assert second["retained"] == first["retained"] + 1


def test_discovery_shows_what_is_advertised(lab, lone):
    assert lone.api.get("/v1/discovery") == {"mode": "disabled", "our_advert": None, "peers": []}

    node = lab.node({"node": {"name": "hub"}, "discovery": {"mode": "federation"}})
    service = public_service("chat", ["api"], ["api"], route="in", cost={"metered": True})
    node.api.apply(manifests(route("in", ["api:in"], ["api:out"]), service))
    ours = rows(node.ctl("discovery"))[-1]
    assert (ours[:2], ours[-1]) == (["this node", "hub"], "@chat (metered, medium bandwidth, medium latency)")


def test_the_ready_line_names_the_ports_for_links(lab):
    node = lab.node(args=["--quic-listen", "127.0.0.1:0"], env={"SWITCHYARD_NOISE_LISTEN": "127.0.0.1:0"})
    quic, noise = re.search(r" ready .* quic=(127\S+:[1-9]\d*) noise=127\S+:(\d+)", node.log).groups()
    socket.create_connection(("127.0.0.1", int(noise))).close()

    rival = lab.node(args=["--quic-listen", quic], start=False)
    rival.launch()
    assert rival.wait() == 1 and quic in rival.log and not rival.admin_socket.exists()


@pytest.mark.parametrize("flag", ["--noise-listen", "--metrics-listen"])
def test_dev_does_not_listen_for_other_machines(lab, flag):
    done = run([built("switchyardd"), "--dev", flag, "192.0.2.1:4434"], cwd=lab.folder(), check=False)
    assert done.returncode == 1 and "only on loopback" in done.stderr
