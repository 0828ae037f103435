"""Policies, quotas and public services through kubectl.

These change how a whole backbone behaves, so each test has its own: a lone node and an operator, run as processes
beside the API server. They need no pods.
"""

import secrets

import pytest

from harness import adapter, built, policy, public_service, quota, route, wait_equal, wait_for
from harness.node import ADMIN_TOKEN
from suites.kubernetes.backbone import NAMESPACE, ROUTE

POLICY, QUOTA, SERVICE = "sypolicy", "syquota", "syservice"
PLAIN = {"render": {"tag": "none"}}


@pytest.fixture
def start(kube, lab):
    """Given the node's file, returns a new namespace and the admin API of the node that serves it."""

    def start(config=None):
        here = kube.new_namespace(f"{NAMESPACE}-{secrets.token_hex(4)}")
        here.kubectl("create", "secret", "generic", "admin", f"--from-literal=token={ADMIN_TOKEN}")
        # Only its files and its socket are used. Its listener has to be on the API server's network.
        node = lab.node(config, start=False)
        options = ["--config", node.config_path, "--listen", node.url.removeprefix("http://")]
        options += ["--admin-token-file", node.token_file]
        lab.spawn("router", [*kube.prefix, built("switchyardd"), *options], env=kube.env)
        wait_for(lambda: node.ctl("status", check=False).returncode == 0, what="the node")
        options = ["--name", "test", "--namespace", here.namespace, "--image", "unused", "--no-public-listener"]
        options += ["--router-url", node.url, "--token-secret", "admin"]
        lab.spawn("operator", [*kube.prefix, built("switchyard-operator"), *options], env=kube.env)
        return here, node.socket_api

    return start


def fate(api, sent):
    (delivery,) = api.trace(sent["id"])["deliveries"]
    return delivery["state"], delivery["reason"]


def offer(api, source):
    return api.request("POST", "/v1/messages", json={"source": source, "body": "hello"}).status


def served(api, name):
    return next((each for each in api.get("/v1/routes")["routes"] if each["name"] == name), None)


def test_a_policy_and_a_quota_take_effect_and_end_with_their_deletion(start):
    kube, api = start()
    kube.apply(
        route("chat", ["api:in"], ["api:out"], **PLAIN),
        policy("no-spam", {"text": "(?i)spam"}, action="deny"),
        quota("two", ingress=[{"messages": 2, "period": "1h"}]),
    )
    for kind, name in ((ROUTE, "chat"), (POLICY, "no-spam"), (QUOTA, "two")):
        kube.wait_ready(kind, name)

    assert kube.get(ROUTE, "chat")["status"]["securityMode"] == "gateway"
    assert [offer(api, "api:in") for _ in range(3)] == [202, 202, 429]
    assert fate(api, api.send("api:in", "SPAM")) == ("dead_letter", "POLICY_DENIED")

    kube.delete(f"{POLICY}/no-spam", f"{QUOTA}/two")

    wait_equal(lambda: len(api.get("/v1/resources")["items"]), 1)
    assert fate(api, api.send("api:in", "SPAM")) == ("pending", None)


def test_a_route_is_held_until_its_policy_is_valid(start):
    kube, api = start()
    # The API server cannot see what is wrong with this pattern.
    kube.apply(route("chat", ["api:in"], ["api:out"], policies=["short"], **PLAIN))
    kube.apply(policy("short", {"text": "(x"}, maxPayloadBytes=32))

    invalid = kube.wait_reason(POLICY, "short", "Invalid")["Ready"]["message"]
    assert "spec.match.text" in invalid and invalid.endswith("It is not in force")
    conditions = kube.wait_reason(ROUTE, "chat", "PolicyNotFound")
    assert [conditions[each]["status"] for each in ("Accepted", "ResolvedRefs")] == ["True", "False"]
    assert "holds its messages" in conditions["Ready"]["message"]
    held = api.send("api:in", "x" * 100)
    assert api.pull("out") == []
    wait_equal(lambda: fate(api, held), ("failed", "HELD"))

    kube.apply(policy("short", {"text": "(x)"}, maxPayloadBytes=32))

    kube.wait_ready(ROUTE, "chat")
    assert api.receive("out", 1)[0]["body"] == "x" * 29 + "…"


def test_a_public_node_refuses_a_route_until_a_service_lists_its_adapters(start):
    kube, api = start({"node": {"public": True}})
    kube.apply(adapter("signal"), route("chat", ["api:in"], ["api:out"]))

    conditions = kube.wait_reason(ROUTE, "chat", "NotExposed")
    assert conditions["Accepted"]["status"] == "False"
    assert "no PublicService lists api under ingress" in conditions["Ready"]["message"]
    assert offer(api, "api:in") != 202

    kube.apply(public_service("chat", ["api"], ["api"]))
    kube.wait_ready(SERVICE, "chat")
    kube.wait_ready(ROUTE, "chat")
    assert offer(api, "api:in") == 202

    kube.apply(route("chat", ["api:in"], ["api:out", "signal:group"]), policy("copy", mirror=["signal:group"]))
    message = kube.wait_reason(ROUTE, "chat", "NotExposed")["Ready"]["message"]
    assert "spec.destinations[1]" in message and message.endswith("Generation 1, the last good one, stays in force")
    assert served(api, "chat")["destinations"] == ["api:out"]
    assert "spec.rules.mirror[0]" in kube.wait_reason(POLICY, "copy", "TargetNotExposed")["Ready"]["message"]


def test_a_route_that_a_changed_service_shuts_out_says_why(start):
    kube, api = start()
    kube.apply(public_service("chat", ["api"], ["api"]), route("chat", ["api:in"], ["api:out"]))
    kube.wait_ready(ROUTE, "chat")

    kube.patch(SERVICE, "chat", {"spec": {"identityMode": "anonymous"}})

    message = kube.wait_reason(ROUTE, "chat", "NotExposed")["Ready"]["message"]
    assert "allow only anonymous" in message and message.endswith("It is not in force")
    assert "securityMode" not in kube.get(ROUTE, "chat")["status"]
    assert offer(api, "api:in") != 202


def test_a_service_on_a_private_node_and_a_name_of_nothing_are_not_ready(start):
    kube, _ = start({"node": {"public": False}})
    kube.apply(public_service("chat", ["api"], ["api"]), quota("cap", {"routes": ["later"]}, maxQueued=5))
    kube.apply(route("early", ["api:in"], ["later:out"]))

    kube.wait_reason(SERVICE, "chat", "NodeIsPrivate")
    kube.wait_reason(QUOTA, "cap", "RouteNotFound", of="ResolvedRefs")
    kube.wait_reason(ROUTE, "early", "AdapterNotFound", of="ResolvedRefs")

    kube.apply(route("later", ["api:in"], ["api:out"]), adapter("later"))

    kube.wait_ready(QUOTA, "cap")
    kube.wait_ready(ROUTE, "early")
