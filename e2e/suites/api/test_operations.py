"""Status, the queue, resources, reloads, metrics, and a store that is down."""

import json
import re
import uuid
from concurrent.futures import ThreadPoolExecutor

from harness import EXTENSIONS, Api, adapter, manifests, route, wait_equal, wait_for
from suites.api.common import LOOP, assert_problem, assert_serving, bodies
from suites.support import config, dead, fate, numbered, offer, plain, send_all, tagged


def changes(applied):
    return [(each["kind"], each["name"], each["change"]) for each in applied["changes"]]


def route_names(node):
    return [each["name"] for each in node.api.get("/v1/routes")["routes"]]


def test_status_plugins_and_routes_have_the_reference_implementations_fields(lab, store):
    node = lab.node(config(tagged("r", "api:in", "radio:out away:out")), store=store)
    node.plugin("radio", settle=True, capabilities={"text": True, "max_payload": 200})
    node.api.send("api:in", "x")
    wait_equal(node.api.queue, {"delivered": 1, "pending": 1})

    status, plugins = node.api.get("/v1/status"), node.api.get("/v1/plugins")

    expected = {"node": "e2e", "public": False, "plugins": {"radio": True, "away": False}, "store": store}
    assert status.items() >= (expected | {"queue": {"delivered": 1, "pending": 1}}).items() and status["node_id"]
    assert (plugins["radio"]["connected"], plugins["radio"]["capabilities"]["max_payload"]) == (True, 200)
    assert plugins["away"].items() >= {"capabilities": None, "gauges": {}, "health": "offline", "queued": 1}.items()
    assert node.api.get("/v1/routes")["routes"] == [
        {
            "name": "r",
            "sources": ["api:in"],
            "destinations": ["radio:out", "away:out"],
            "identity_mode": "pseudonymous",
            "render": {"tag": "alias", "max_chars": 0},
            "policies": [],
            "missing_policies": [],
            "security_mode": "gateway",
            "refusals": [],
            "owner": "file",
        }
    ]


def test_the_queue_lists_newest_first_in_pages_and_by_filter(lab, store):
    node = lab.node(config(plain("a", "api:a", "api:out"), plain("b", "api:b", "api:other")), store=store)
    sent = send_all(node.api, "api:a", numbered(5)) + send_all(node.api, "api:b", numbered(2))
    node.api.receive("out", 1)

    def listed(**query):
        return [each["message_id"] for each in node.api.deliveries(**query)]

    pages = [node.api.get("/v1/queue", limit=3)]
    while "next" in pages[-1]:
        pages.append(node.api.get("/v1/queue", limit=3, before=pages[-1]["next"]))

    assert [each["message_id"] for page in pages for each in page["deliveries"]] == sent[::-1] and len(pages) == 3
    assert (listed(state="delivered"), listed(route="b"), listed(destination="api:out")) == (
        sent[:1],
        sent[5:],
        sent[:5],
    )
    assert listed(route="a' OR '1'='1") == []
    assert_problem(node.api.request("GET", "/v1/queue?route=%00"), 400, "BAD_REQUEST", "NUL")


def test_purge_and_retry_touch_only_what_they_select(node):
    first, second, third = send_all(node.api, "api:in", numbered(3))

    for message in (first, second):
        assert node.api.post("/v1/queue/purge", {"state": "pending", "message_id": message})["affected"] == 1
    assert [fate(node, each) for each in (first, second, third)] == [dead("PURGED")] * 2 + [("pending", None)]

    # Each of these could be mistaken for "every dead letter".
    for path, body in [("purge?route=x", {}), ("purge", []), ("purge", {"rout": "x"}), ("retry", {"state": "pending"})]:
        assert_problem(node.api.request("POST", f"/v1/queue/{path}", json=body), 400, "BAD_REQUEST")
    assert node.api.post("/v1/queue/retry", {"route": "other"})["affected"] == 0
    assert node.api.post("/v1/queue/retry", {"message_id": second})["affected"] == 1
    assert node.api.post("/v1/queue/purge")["affected"] == 1

    assert sorted(bodies(node.api.receive("out", 2))) == ["m1", "m2"]
    assert node.api.queue() == {"delivered": 2}


def test_an_applied_resource_works_at_once_and_until_it_is_deleted(node):
    new = route("new", ["api:a"], ["api:b"], render={"tag": "none"})
    new["metadata"]["annotations"] = {"note": "👩‍🚒 \u2028\t\x7f\x85"}

    created = node.api.post("/v1/resources", [new, adapter("radio")])

    assert changes(created) == [("Route", "new", "created"), ("Adapter", "radio", "created")]
    node.api.send("api:a", "x")
    assert bodies(node.api.receive("b", 1)) == ["x"]
    node.restart()
    read = node.api.get("/v1/resources/routes/new")
    assert (read["owner"], read["resource"]["metadata"]) == ("api", new["metadata"])
    raw = node.api.request("POST", "/v1/resources", body=json.dumps(read["resource"], ensure_ascii=False)).ok()
    assert (changes(raw), raw["generation"]) == ([("Route", "new", "unchanged")], created["generation"])
    assert changes(node.api.apply(manifests(route("new", ["api:a"], ["api:c"])))) == [("Route", "new", "configured")]
    owners = {each["resource"]["metadata"]["name"]: each["owner"] for each in node.api.get("/v1/resources")["items"]}
    assert owners == {"loop": "file", "new": "api", "radio": "api"}

    assert changes(node.api.delete("/v1/resources/Route/new")) == [("Route", "new", "deleted")]
    assert_problem(offer(node, "api:a", "x"), 422, "NO_ROUTE")
    assert_problem(node.api.request("GET", "/v1/resources/route/new"), 404, "NOT_FOUND", "Route/new")
    assert_problem(node.api.request("GET", "/v1/resources/pod/new"), 404, "NOT_FOUND", "Adapter, Policy, Quota, Route")
    assert len(re.findall(r'route.changed.*"Route/new"', node.log)) == 3


def test_a_change_is_all_or_nothing(node):
    good = route("good", ["api:a"], ["api:b"])

    def apply(*resources, query=""):
        return node.api.request("POST", f"/v1/resources?{query}", body=manifests(*resources))

    misspelt = route("bad", ["api:a"], ["api:b"], identityMod="anonymous")
    assert_problem(apply(good, misspelt), 422, "INVALID", "request:20:", "identityMode")
    assert_problem(apply(good, adapter("shell", command="true")), 422, "INVALID", "command")
    assert_problem(apply(good, route("loop", ["api:a"], ["api:b"])), 409, "CONFLICT", "Route/loop", "file")
    assert_problem(apply(good, query="if_generation=99"), 409, "CONFLICT", "99")
    assert_problem(apply(good, query="dryrun=true"), 400, "BAD_REQUEST", "did you mean `dry_run`")
    assert_problem(apply(), 422, "INVALID", "no manifest")
    assert changes(apply(good, query="dry_run=true").ok()) == [("Route", "good", "created")]
    assert route_names(node) == ["loop"]

    apply(good, query=f"if_generation={node.api.get('/v1/resources')['generation']}").ok()
    for other, status, code in [("missing", 404, "NOT_FOUND"), ("loop", 409, "CONFLICT")]:
        keys = [{"kind": "Route", "name": name} for name in ("good", other)]
        assert_problem(node.api.request("POST", "/v1/resources/delete", json={"resources": keys}), status, code, other)
    node.api.delete("/v1/resources/route/good?dry_run=true")
    assert route_names(node) == ["good", "loop"]


def test_a_reload_takes_a_good_file_and_keeps_the_last_one_over_a_bad_one(lone):
    lone.write_config(LOOP | {"routes": [*LOOP["routes"], plain("new", "api:a", "api:b")], "hop_limt": 3})
    reloaded = lone.api.post("/v1/reload")
    assert (reloaded["routes"], reloaded["restart_required"]) == (2, [])
    assert ["hop_limit" in warning for warning in reloaded["warnings"]] == [True]

    lone.write_config("routes: [{name: broken}]\n")

    assert_problem(lone.api.request("POST", "/v1/reload"), 422, "INVALID", f"{lone.config_path}:1:")
    assert route_names(lone) == ["loop", "new"]


def test_the_metrics_of_the_specification_count_what_happened(lab, store):
    port = lab.port()
    routes = config(plain("r", "api:in", "radio:out"), plain("waiting", "api:later", "away:out"))
    node = lab.node(routes, store=store, args=["--metrics-listen", f"127.0.0.1:{port}"])
    radio = node.plugin("radio", EXTENSIONS, settle=True)
    radio.send({"t": "gauges", "gauges": {"rssi": -91.5}})
    for native_id in "aab":
        node.api.send("api:in", "x", id=native_id)
    node.api.send("api:later", "x")
    offer(node, "api:nowhere", "x")
    expected = {
        "messages_ingress_total": 5,
        "messages_egress_total": 2,
        "messages_dropped_total": 1,
        "duplicate_messages_total": 1,
        "policy_denials_total": 0,
        'route_messages_total{route="r"}': 2,
        'queue_depth{state="pending"}': 1,
        'queue_depth{state="delivered"}': 2,
        "delivery_latency_seconds_count": 2,
        'plugin_up{plugin="radio"}': 1,
        'plugin_up{plugin="away"}': 0,
        'plugin_gauge{plugin="radio",name="rssi"}': -91.5,
    }

    def scrape():
        samples = re.findall(r"(?m)^relayfabric_(\S+) (\S+)$", Api(port).metrics().text)
        return {series: float(value) for series, value in samples if series in expected}

    wait_equal(scrape, expected)
    answer = node.api.request("GET", "/metrics")
    assert answer.headers["content-type"].startswith("application/openmetrics-text") and answer.text.endswith("# EOF\n")
    assert node.metric("delivery_latency_seconds_sum") > 0


def test_without_its_store_the_node_says_neither_yes_nor_no(lab):
    cluster = lab.cluster(0)
    link = lab.proxy(cluster.database.server.port)
    node = lab.router(cluster, LOOP, env={"SWITCHYARD_DATABASE_URL": cluster.database.url_via(link.port)})
    stored = node.api.with_token(node.api.post("/v1/tokens", {"name": "ci"})["token"])
    node.api.send("api:in", "x")
    leases = {"leases": [delivery["lease"] for delivery in node.api.pull("out", lease_secs=600)]}

    link.cut()

    unready = wait_for(lambda: node.api.request("GET", "/readyz"), lambda answer: answer.status == 503)
    assert unready.json == {"status": "unavailable"}
    assert node.api.get("/healthz") == {"status": "ok"}
    assert node.metric("store_up") == 0
    requests = [
        (stored, "GET", "/v1/routes", None),
        (node.api, "POST", "/v1/messages", {"source": "api:in", "body": "refused"}),
        (node.api, "GET", f"/v1/messages/{uuid.uuid4()}", None),
        (node.api, "GET", "/v1/queue", None),
        (node.api, "GET", "/v1/status", None),
        (node.api, "POST", "/v1/endpoints/out/pull", {}),
        (node.api, "POST", "/v1/endpoints/out/ack", leases),
        (node.api, "POST", "/v1/resources", route("new", ["api:a"], ["api:b"])),
        (node.api, "GET", "/v1/resources/route/new", None),
        (node.api, "DELETE", "/v1/tokens/ci", None),
    ]
    with ThreadPoolExecutor(len(requests)) as pool:
        answers = pool.map(lambda each: each[0].request(each[1], each[2], json=each[3]), requests)
        for answer in answers:
            assert_problem(answer, 503, "UNKNOWN" if "may or may not" in answer.text else "UNAVAILABLE")

    link.restore()
    node.wait_ready()
    wait_equal(lambda: stored.request("POST", "/v1/endpoints/out/ack", json=leases).status, 200)
    assert_serving(node)
    assert node.api.queue() == {"delivered": 2}
