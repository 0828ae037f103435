"""The operator's call, and the public listener."""

import hashlib

from harness import EXTENSIONS
from harness.api import Api
from suites.support import config, plain

TOKEN = "swy_" + "a" * 64


def desired(kind, name, spec, revision="1", **fields):
    manifest = {"apiVersion": "switchyard.dev/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec}
    return {"resource": {"kind": kind, "name": name}, "manifest": manifest, "revision": revision, **fields}


def route(name, destination="api:out", revision="1", **spec):
    return desired("Route", name, {"sources": ["api:in"], "destinations": [destination], **spec}, revision)


def sync(node, *put, keep=(), query=""):
    body = {"put": list(put), "keep": [{"kind": "Route", "name": name} for name in keep]}
    return node.api.post(f"/v1/resources/sync{query}", body)


def revisions(synced):
    return {held["resource"]["name"]: held["revision"] for held in synced["in_force"]}


def test_a_sync_replaces_only_the_set_of_kubernetes(lab, store):
    node = lab.node(config(plain("filed", "api:in", "api:out")), store=store)
    node.api.post("/v1/resources", route("applied")["manifest"])
    first = sync(node, route("kept"), route("edited"), route("dropped"))

    second = sync(node, route("edited", "api:other", "2"), keep=["kept", "never-there"])

    assert revisions(second) == {"kept": "1", "edited": "2"}
    assert second["generation"] == first["generation"] + 1
    assert sync(node, route("edited", "api:other", "2"), keep=["kept"]) == second
    assert sync(node, query="?dry_run=true") == second
    node.restart()
    owners = {item["name"]: item["owner"] for item in node.api.get("/v1/routes")["routes"]}
    assert owners == {"filed": "file", "applied": "api", "kept": "kubernetes", "edited": "kubernetes"}


def test_a_refused_resource_keeps_its_last_version_and_holds_up_no_other(lab):
    node = lab.node(config(plain("filed", "api:in", "api:out")))
    node.api.post("/v1/resources", route("applied")["manifest"])
    sync(node, route("spoiled"))

    synced = sync(node, route("spoiled", revision="2", fromTheFuture=1), route("filed"), route("applied"), route("new"))

    assert revisions(synced) == {"spoiled": "1", "new": "1"}
    refused = {each["resource"]["name"]: each for each in synced["refused"]}
    assert {name: each["conflict"] for name, each in refused.items()} == {
        "spoiled": False,
        "filed": True,
        "applied": True,
    }
    assert "fromTheFuture" in refused["spoiled"]["message"]


def test_only_kubernetes_changes_what_it_owns_and_only_at_the_generation_that_it_saw(lab):
    node = lab.node()
    generation = sync(node, route("r"))["generation"]

    answers = [
        node.api.request("POST", "/v1/resources", json=route("r", "api:other")["manifest"]),
        node.api.request("DELETE", "/v1/resources/route/r"),
        node.api.request("POST", f"/v1/resources/sync?if_generation={generation - 1}", json={"put": [], "keep": []}),
    ]

    assert [answer.status for answer in answers] == [409] * 3
    assert node.api.request("POST", "/v1/resources/sync", json={}).status == 400
    assert revisions(sync(node, query="?dry_run=true")) == {"r": "1"}


def test_an_adapters_token_comes_and_goes_with_it_and_no_router_runs_its_plugin(lab):
    cluster = lab.cluster(2)
    token_sha256 = hashlib.sha256(TOKEN.encode()).hexdigest()
    sync(cluster[0], desired("Adapter", "radio", {"plugin": "mqtt"}, token_sha256=token_sha256))

    radio = cluster[1].plugin("radio", EXTENSIONS, token=TOKEN)

    holder = cluster[0].api.with_token(TOKEN)
    assert holder.request("GET", "/v1/status").status == 403
    assert not any("started its program" in router.log for router in cluster)
    sync(cluster[0])
    radio.wait_closed()
    assert holder.request("GET", "/v1/status").status == 401


def test_the_public_listener_has_no_admin_route(lab):
    port = lab.port()
    node = lab.node(env={"SWITCHYARD_PUBLIC_LISTEN": f"127.0.0.1:{port}"})
    public = Api(port, node.token_file.read_text())

    statuses = {path: public.request("GET", path).status for path in node.api.get("/v1/openapi.json")["paths"]}

    assert statuses.pop("/healthz") == 200
    assert set(statuses.values()) == {404}
