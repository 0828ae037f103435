"""The destination `drop:<public key>` seals a routed message into the drop."""

import base64
import json

from harness import TIMEOUT, wait_equal, wait_for
from harness.drop import moment, payload
from suites.cluster.parts import SHORT_LEASE
from suites.deaddrop.parts import Site, start_waiting
from suites.support import (
    DELIVERED,
    api_traffic,
    config,
    fate,
    numbered,
    plain,
    send_all,
    tagged,
    wait_drained,
    wait_fate,
)


def opened(drop, key):
    return [json.loads(key.unseal(payload(deposit))) for deposit in drop.collect(key)]


def test_a_routed_message_is_sealed_to_the_key(lab, kind, key):
    site = Site.start(lab, kind, config(tagged("out", "api:in", f"drop:{key.public.upper()}")))
    drop = site.configure()
    waiting = start_waiting(drop.via(0), key)
    attachment = {
        "filename": "map.bin",
        "mime": "application/octet-stream",
        "data": base64.b64encode(b"\0\xff").decode(),
    }

    sent = site.api.send("api:in", "meet at dawn", sender="+15550100", priority="high", attachments=[attachment])["id"]

    (deposit,) = waiting.result(TIMEOUT).ok()["deposits"]
    assert (deposit["tier"], deposit["basis"], deposit["namespace"]) == ("sealed", "relaying", "default")
    message = json.loads(key.unseal(payload(deposit)))
    assert {
        "message_id": sent,
        "kind": "text",
        "priority": "high",
        "attachments": [attachment],
    }.items() <= message.items()
    assert message["body"].endswith("meet at dawn") and message["sender"] in message["body"]
    assert moment(message["created_at"]) <= moment(deposit["accepted_at"])
    assert "15550100" not in json.dumps([message, deposit])
    wait_fate(site.nodes[0], sent, DELIVERED)


def test_deliveries_wait_until_there_is_a_dead_drop(lab, kind, key):
    site = Site.start(lab, kind, config(plain("out", "api:in", f"drop:{key.public}"), plain("echo", "api:x", "api:y")))
    node, bodies = site.nodes[0], numbered(20)
    first, *_ = send_all(site.api, "api:in", bodies)
    site.api.send("api:x", "behind")
    site.api.receive("y", 1)
    assert fate(node, first)[0] == "pending"

    drop = site.configure()

    assert wait_drained(node) == {"delivered": 21}
    assert [message["body"] for message in opened(drop, key)] == bodies


def test_a_message_too_large_for_the_drop_is_dead_lettered_and_holds_up_no_other(lab, kind, key):
    site = Site.start(lab, kind, config(plain("out", "api:in", f"drop:{key.public}")))
    drop = site.configure(maxDepositBytes=64)
    sent = site.api.send("api:in", "x" * 1000)["id"]
    wait_fate(site.nodes[0], sent, ("dead_letter", "PAYLOAD_TOO_LARGE"))

    drop = site.configure()
    wait_fate(site.nodes[0], site.api.send("api:in", "small")["id"], DELIVERED)
    assert [message["body"] for message in opened(drop, key)] == ["small"]


def test_each_message_is_left_once_though_every_router_is_killed(lab, kind, key):
    site = Site.start(lab, kind, config(plain("out", "api:in", f"drop:{key.public}")), env=SHORT_LEASE)
    drop = site.configure()

    with api_traffic(site.nodes, "api:in") as traffic:
        for node in site.nodes:
            traffic.flow(30)
            wait_for(lambda: drop.stats()["held"], what="deposits to be made")
            node.kill()
            node.start()
        traffic.flow(30)

    (delivered,) = wait_drained(site.nodes[0]).values()
    wait_equal(lambda: drop.stats()["held"], delivered)
    bodies = [message["body"] for message in opened(drop, key)]
    assert len(bodies) == len(set(bodies)) == delivered
    assert set(traffic.acknowledged) <= set(bodies)
