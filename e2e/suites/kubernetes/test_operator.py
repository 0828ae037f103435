"""The operator at rest, away, and cut off."""

import json
import time
from contextlib import contextmanager

from harness import PATIENCE, route, wait_for
from suites.kubernetes.backbone import ADAPTER, NAMESPACE, ROUTE, lives, name_of

# The operator lists 500 objects to a page.
MORE_THAN_A_PAGE = 510


@contextmanager
def api_server_unreachable(node):
    """From pods. The tests and the kubelet reach it on loopback."""
    # Both ways, or an open watch would still bring news.
    rules = (["INPUT", "--in-interface", "cni0", "--dport"], ["OUTPUT", "--out-interface", "cni0", "--sport"])

    def change(verb):
        for chain, *match in rules:
            node.run(["iptables", "--wait", verb, chain, "--protocol", "tcp", *match, 6443, "--jump", "DROP"])

    change("--insert")
    try:
        yield
    finally:
        change("--delete")


def test_at_rest_it_writes_only_its_lease(backbone, apply):
    apply(route("restless", ["api:restless"], ["absent:ops"]))
    backbone.kube.wait_reason(ROUTE, "restless", "AdapterNotFound")
    backbone.kube.wait_ready(ADAPTER, "mqtt")

    def writes_during(seconds):
        before = backbone.kube.api_writes()
        time.sleep(seconds)
        return backbone.kube.api_writes() - before

    wait_for(lambda: writes_during(3), lambda writes: not writes, what="the last changes to settle")
    lease, generation = backbone.kube.get("lease", "switchyard-operator"), backbone.ask("status")["generation"]

    assert writes_during(15) == {}
    assert backbone.ask("status")["generation"] == generation
    assert backbone.kube.get("lease", "switchyard-operator")["spec"]["renewTime"] > lease["spec"]["renewTime"]


def test_routing_goes_on_without_it_and_it_catches_up(backbone, traffic, apply):
    apply(route("dropped", ["api:dropped-in"], ["api:dropped-out"]))
    backbone.kube.wait_ready(ROUTE, "dropped")

    with backbone.scaled("operator", 0):
        backbone.kube.delete(ROUTE, "dropped")
        apply(route("added", ["api:added-in"], ["api:added-out"]))
        # New routers find their configuration in the store.
        backbone.replace("router", backbone.pods("router")[:1])
        traffic.wait_flowing()
        assert backbone.routes().keys() & {"dropped", "added"} == {"dropped"}

    backbone.kube.wait_ready(ROUTE, "added")
    assert backbone.routes().keys() & {"dropped", "added"} == {"added"}
    traffic.finish()


def test_routing_goes_on_without_the_api_server(backbone, traffic, apply, own_node):
    backbone.wait_pods("operator", 2)
    backbone.wait_leader()
    apply(route("seen", ["api:seen-in"], ["api:seen-out"]))
    backbone.kube.wait_ready(ROUTE, "seen")
    routers, before = lives(backbone.pods("router")), backbone.routes()

    with api_server_unreachable(own_node):
        lease = backbone.kube.get("lease", "switchyard-operator")["spec"]
        apply(route("unseen", ["api:unseen-in"], ["api:unseen-out"]))
        # One operator starts without ever having seen a list, and the other outlasts its Lease.
        (follower,) = {*map(name_of, backbone.pods("operator"))} - {lease["holderIdentity"]}
        backbone.kube.delete("pod", follower, "--wait=false")
        time.sleep(lease["leaseDurationSeconds"] + 2)
        traffic.wait_flowing()
        assert backbone.routes() == before

    backbone.kube.wait_ready(ROUTE, "unseen")
    backbone.wait_pods("operator", 2)
    traffic.finish()
    assert lives(backbone.pods("router")) == routers


def test_after_a_restart_it_applies_no_partial_list(backbone, apply):
    names = [f"many-{number:03}" for number in range(MORE_THAN_A_PAGE)]
    routes = [route(name, [f"api:{name}-in"], [f"api:{name}-out"]) for name in names]
    for each in routes:
        each["metadata"]["labels"] = {"many": "true"}
    collection = f"/apis/switchyard.dev/v1alpha1/namespaces/{NAMESPACE}/routes?labelSelector=many"
    try:
        backbone.kube.kubectl("create", "--validate=false", "-f", "-", input="\n".join(map(json.dumps, routes)))
        wait_for(lambda: len({*names} - backbone.routes().keys()), lambda missing: not missing, timeout=PATIENCE)
        queued = backbone.send(f"{names[-1]}-in", "on the last page")
        generation = backbone.ask("status")["generation"]

        backbone.replace("operator")
        apply(route("witness", ["api:witness-in"], ["api:witness-out"]))
        backbone.kube.wait_ready(ROUTE, "witness")

        assert backbone.ask("status")["generation"] == generation + 1
        assert backbone.fate(queued) == ("pending", None)
        assert backbone.receive(f"{names[-1]}-out") == "on the last page"
    finally:
        backbone.kube.kubectl("delete", "--raw", collection)
    wait_for(lambda: len({*names} & backbone.routes().keys()), lambda left: not left, timeout=PATIENCE)
