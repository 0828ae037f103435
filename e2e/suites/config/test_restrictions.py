"""What a node says of policies, quotas and routed public services. The policy suite tests what they do."""

from harness import adapter, manifests, policy, public_service, quota, route
from suites.support import config, plain

CHAT = route("chat", ["api:in"], ["api:out"])
OPEN = public_service("open", ["api"], ["api"])
LIMIT = quota("limit", per=["sender"], ingress=[{"messages": 100}])
UNLISTED = "the node is public, and no PublicService lists"


def apply(node, *resources):
    return node.api.apply(manifests(*resources))["warnings"]


def refusal(node, *resources):
    answer = node.api.request("POST", "/v1/resources", json=list(resources))
    assert answer.status == 422
    return answer.text


def served(node, name):
    return next(each for each in node.api.get("/v1/routes")["routes"] if each["name"] == name)


def listed(node):
    """The warnings of each resource, by kind and name."""
    items = node.api.get("/v1/resources")["items"]
    return {f"{each['resource']['kind']}/{each['resource']['metadata']['name']}": each["warnings"] for each in items}


def sync(node, *resources):
    keys = [{"kind": each["kind"], "name": each["metadata"]["name"]} for each in resources]
    put = [{"resource": key, "manifest": each, "revision": "1"} for key, each in zip(keys, resources, strict=True)]
    return node.api.post("/v1/resources/sync", {"put": put, "keep": []})


def test_routes_list_their_policies_and_those_that_they_wait_for(lab):
    node = lab.node()
    named = route("chat", ["api:in"], ["api:out"], policies=["later"])
    elsewhere = policy("elsewhere", {"destinations": ["api:other"]}, action="deny")

    (warning,) = apply(node, named, policy("all", location="strip"), elsewhere)

    assert warning.startswith('Route/chat: spec.policies[0]: no Policy named "later" is in force')
    assert listed(node)["Route/chat"] == [warning]
    expected = {"policies": ["all"], "missing_policies": ["later"], "security_mode": "gateway", "refusals": []}
    assert served(node, "chat").items() >= expected.items()

    assert apply(node, policy("later", maxParts=2)) == []
    assert served(node, "chat").items() >= {"policies": ["all", "later"], "missing_policies": []}.items()
    assert "holds its messages" in node.ctl("delete", "policies", "later").stderr


def test_deleting_a_route_warns_of_what_names_it(lab):
    node = lab.node()
    assert apply(node, CHAT, quota("cap", {"routes": ["chat"]}, maxQueued=5)) == []

    assert (
        'Quota/cap: spec.match.routes[0]: there is no route named "chat"' in node.ctl("delete", "route", "chat").stderr
    )


def test_a_public_node_refuses_a_whole_apply_that_would_expose_more(lab):
    node = lab.node()
    apply(node, adapter("signal"))

    assert f"{UNLISTED} signal under egress" in refusal(node, OPEN, route("leak", ["api:in"], ["signal:group"]))
    assert "spec.rules.mirror[0]" in refusal(node, OPEN, policy("leak", mirror=["signal:group"]))

    assert list(listed(node)) == ["Adapter/signal"]
    assert node.api.get("/v1/status")["public"] is False


def test_a_service_shuts_earlier_routes_out_and_its_deletion_lets_them_back(lab):
    node = lab.node()
    apply(node, adapter("signal"), CHAT, route("private", ["api:private"], ["signal:group"]))

    shut_out, queued, unlimited = apply(node, OPEN)

    assert shut_out.startswith(f"Route/private is not in force: spec.destinations[0]: {UNLISTED} signal")
    assert "ROUTE_REMOVED" in queued and "has no limit on senders" in unlimited
    assert apply(node, LIMIT) == []
    assert node.api.get("/v1/status")["public"] is True
    assert (listed(node)["Route/private"], listed(node)["Route/chat"]) == ([shut_out], [])
    (reason,) = served(node, "private")["refusals"]
    assert shut_out.endswith(reason)
    assert node.ctl("send", "api:private", "hello", check=False).returncode == 1

    assert "the node is private and every Route is in force" in node.ctl("delete", "publicservice", "open").stderr
    assert served(node, "private")["refusals"] == []
    node.ctl("send", "api:private", "hello")


def test_a_reload_says_which_applied_routes_it_shuts_out(lab):
    node = lab.node()
    apply(node, CHAT, route("named", ["api:named"], ["api:out"], identityMode="linked"))

    node.write_config({"privacy": {"identity_linking": False}})

    assert "Route/named is not in force: spec.identityMode" in node.ctl("reload").stderr
    assert node.ctl("send", "api:named", "hello", check=False).returncode == 1
    (rehearsed,) = node.api.post("/v1/policy/test", {"message": {"source": "api:named", "body": "hello"}})["routes"]
    assert rehearsed["problems"] == ["not in force: the node's privacy.identity_linking is false"]
    assert "identity_linking is false" in refusal(node, route("links", ["api:a"], ["api:b"], commands=["link"]))

    node.write_config({"node": {"public": True}})

    assert f"Route/chat is not in force: spec.sources[0]: {UNLISTED} api" in node.ctl("reload").stderr


def test_the_number_of_policies_is_bounded_across_owners(lab):
    node = lab.node({"policies": [{"name": "filed", "rules": {"max_payload": 200}}]})
    node.api.post("/v1/resources", [policy(f"p{number}", maxParts=2) for number in range(998)])

    synced = sync(node, policy("last", maxParts=2), policy("over", maxParts=2), CHAT)

    (refused,) = synced["refused"]
    assert refused["resource"]["name"] == "over" and "at most 1000" in refused["message"]
    assert {held["resource"]["name"] for held in synced["in_force"]} == {"last", "chat"}
    assert "at most 1000" in refusal(node, policy("over", maxParts=2))
    assert apply(node, policy("p0", maxParts=3)) == []


def test_a_sync_refuses_an_exposing_route_alone_and_keeps_a_policy_whose_target_is_unlisted(lab):
    node = lab.node()
    leak, copy = route("leak", ["api:in"], ["signal:group"]), policy("copy", mirror=["signal:group"])

    synced = sync(node, leak, CHAT, copy, adapter("signal"), OPEN)

    assert [(each["resource"]["name"], each["cause"]) for each in synced["refused"]] == [("leak", "NotExposed")]
    assert [(each["resource"]["name"], each["cause"]) for each in synced["hindered"]] == [("copy", "TargetNotExposed")]
    assert {held["resource"]["name"] for held in synced["in_force"]} == {"chat", "copy", "signal", "open"}


def test_the_references_blocks_restrict_traffic(lab):
    policies = [
        {"name": "Short radio", "match": {"destination_protocol": ["radio"]}, "rules": {"max_payload": 40}},
        {"name": "No telemetry", "match": {}, "rules": {"drop_kinds": ["telemetry"]}},
    ]
    limits = {"per_sender": {"messages_per_minute": 2, "bytes_per_hour": 0}}
    node = lab.node(config(plain("air", "api:in", "radio:out"), policies=policies, limits=limits))
    radio = node.plugin("radio", settle=True)

    def offer(sender):
        return node.api.request("POST", "/v1/messages", json={"source": "api:in", "sender": sender, "body": "x" * 99})

    denied = node.api.send("api:in", "7 V", type="telemetry")
    statuses = [offer(sender).status for sender in "aaab"]

    assert node.api.trace(denied["id"])["deliveries"][0]["reason"] == "POLICY_DENIED"
    assert statuses == [202, 202, 429, 202]
    assert radio.wait_bodies(3) == ["x" * 37 + "…"] * 3
    assert served(node, "air")["policies"] == ["No telemetry", "Short radio"]
