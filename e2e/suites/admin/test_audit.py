"""What is recorded, and that a change to the record shows."""

import pytest

from harness import EXTENSIONS, adapter, manifests, policy, route, wait_equal
from harness.sites import federation_peer
from suites.admin.common import audit, ctl_json, holder, wait_audited
from suites.api.common import LOOP
from suites.support import config, dead, plain, send_all, wait_fate


def test_every_kind_of_event_is_recorded_with_who_did_it(lab, store):
    settings = config(plain("loop", "api:in radio:chat", "api:out"))
    node = lab.node(settings, store=store)
    ann = holder(node, name="ann")
    ann.apply(manifests(route("r", ["api:a"], ["api:b"]), adapter("extra"), federation_peer("ridge")))
    ann.apply(manifests(policy("closed", {"routes": ["r"]}, action="deny")))
    wait_fate(node, ann.send("api:a", "MARKER text", sender="MARKER sender")["id"], dead("POLICY_DENIED"))
    ann.post("/v1/queue/purge", {})
    ann.post("/v1/federation/keys/rotate")
    ann.post(
        "/v1/identities/import",
        {"links": [{"requester": "radio:MARKER", "target": "extra:MARKER", "display_name": "Ann"}]},
    )
    ann.delete(f"/v1/identities/link/{ann.get('/v1/identities')['links'][0]['id']}")
    ann.delete("/v1/resources/route/r")
    node.plugin("radio", EXTENSIONS)
    node.write_config(settings | {"hop_limit": 5})
    ann.post("/v1/reload")

    wait_audited(node, "policy.denied", subject="Route/r")
    entries = audit(node)
    by_ann = [(entry["action"], entry["subject"]) for entry in entries if entry["actor"] == "token:ann"]
    assert by_ann.count(("route.changed", "Route/r")) == 2
    assert {
        ("plugin.changed", "Adapter/extra"),
        ("federation.changed", "FederationPeer/ridge"),
        ("config.changed", "Policy/closed"),
        ("config.changed", "settings"),
    } <= set(by_ann)
    assert {"queue.changed", "secret.rotated", "identity.changed"} <= {action for action, _ in by_ann}
    wait_audited(node, "token.changed", actor="admin-token", subject="token:ann")
    assert "MARKER" not in str(entries) + node.log and ann.token not in str(entries) + node.log
    assert node.api.get("/v1/audit/verify")["intact"]


def test_an_edit_of_the_file_while_the_node_is_stopped_is_recorded(lone):
    lone.stop()
    lone.write_config(config(plain("loop", "api:in", "api:elsewhere")))
    lone.start()
    assert "configured" in wait_audited(lone, "route.changed", subject="Route/loop")["detail"]


def test_a_flood_of_denials_is_a_few_entries_that_count_all_of_it(lone):
    lone.api.apply(manifests(policy("closed", action="deny")))
    send_all(lone.api, "api:in", [f"m{number}" for number in range(2000)])
    wait_equal(lambda: sum(entry["count"] for entry in audit(lone, action="policy.denied")), 2000)
    assert len(audit(lone, action="policy.denied")) < 10


@pytest.mark.parametrize(
    ("statement", "fault"),
    [
        ("UPDATE audit SET actor = 'token:bob' WHERE seq = 3", "entry 3 was altered"),
        ("DELETE FROM audit WHERE seq = 3", "entry 3 is missing"),
        ("DELETE FROM audit WHERE seq = (SELECT max(seq) FROM audit)", "is missing"),
        ("UPDATE audit_ends SET last = last - 1", "ends was altered"),
    ],
)
def test_an_altered_log_is_detected_also_after_more_entries(node, statement, fault):
    for _ in range(4):
        holder(node, "viewer")
    assert node.ctl("audit", "verify").stdout.startswith("intact")

    node.sql(statement, write=True)

    for _ in range(2):
        verdict = node.ctl("audit", "verify", check=False)
        assert verdict.returncode == 9 and fault in verdict.stdout, verdict.stdout
        holder(node, "viewer")


def test_routers_write_one_chain_and_pages_of_it_join_up(lab):
    cluster = lab.cluster(2, LOOP)
    names = [f"n{number}" for number in range(12)]
    for number, name in enumerate(names):
        holder(cluster[number % 2], "viewer", name=name)
    head = ctl_json(cluster[0], "audit", "verify")["head"]
    assert cluster[1].ctl("audit", "verify", "--head", head).returncode == 0

    seen, more = [], []
    while more is not None:
        page = ctl_json(cluster[1], "audit", "--action", "token.changed", "--limit", 5, *more)
        seen += [entry["subject"] for entry in page["entries"]]
        more = ["--before", page["next"]] if "next" in page else None
    assert seen == [f"token:{name}" for name in reversed(names)]
