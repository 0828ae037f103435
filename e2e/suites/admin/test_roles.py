"""Every operation, against every kind of caller."""

import re

import pytest

from harness import (
    Api,
    adapter,
    dead_drop,
    mail_service,
    manifests,
    policy,
    public_service,
    quota,
    route,
    signals_service,
)
from harness.sites import federation_peer
from suites.admin.common import DESCRIPTIONS, holder, operations
from suites.api.common import assert_problem, begin
from suites.support import config, plain

ROLES = ["viewer", "operator", "route-admin", "identity-admin", "security-admin"]
#: Besides `owner`, on the socket, who may do all.
CALLERS = ["nobody", "endpoint", "adapter", *ROLES, "administrator"]
ANYONE, ANY_ROLE = " ".join(CALLERS), " ".join([*ROLES, "administrator"])
ANY_TOKEN = f"endpoint adapter {ANY_ROLE}"

#: Who may make each request. It is written by hand, and not read from the description.
ALLOWED = {
    "GET /healthz": ANYONE,
    "GET /readyz": ANYONE,
    "GET /v1/openapi.json": ANYONE,
    "GET /v1/openapi/public.json": ANYONE,
    "GET /v1/session": ANY_TOKEN,
    "DELETE /v1/session": ANY_TOKEN,
    "POST /v1/session": ANY_ROLE,
    "GET /v1/adapters/{name}/attach": "adapter administrator",
    "GET /v1/messages/{id}": f"endpoint {ANY_ROLE}",
    "POST /v1/messages": "endpoint administrator",
    "POST /v1/attachments": "endpoint administrator",
    "GET /v1/attachments/{id}": "endpoint administrator",
    "POST /v1/endpoints/{name}/pull": "endpoint administrator",
    "POST /v1/endpoints/{name}/ack": "endpoint administrator",
    "POST /v1/endpoints/{name}/nack": "endpoint administrator",
    "GET /v1/endpoints/{name}/stream": "endpoint administrator",
    "GET /metrics": ANY_ROLE,
    "GET /v1/status": ANY_ROLE,
    "GET /v1/plugins": ANY_ROLE,
    "GET /v1/plugins/installed": ANY_ROLE,
    "GET /v1/routes": ANY_ROLE,
    "GET /v1/public": ANY_ROLE,
    "GET /v1/limits": ANY_ROLE,
    "GET /v1/events": ANY_ROLE,
    "GET /v1/diagnosis": ANY_ROLE,
    "GET /v1/queue": ANY_ROLE,
    "GET /v1/queue/flows": ANY_ROLE,
    "GET /v1/refusals": ANY_ROLE,
    "GET /v1/dead-drop/stats": ANY_ROLE,
    "GET /v1/federation": ANY_ROLE,
    "GET /v1/discovery": ANY_ROLE,
    "GET /v1/signals": ANY_ROLE,
    "POST /v1/reload": "operator administrator",
    "POST /v1/queue/retry": "operator administrator",
    "POST /v1/queue/purge": "operator administrator",
    "POST /v1/dead-drop/takedowns": "operator administrator",
    "POST /v1/mail/reindex": "operator administrator",
    "GET /v1/resources": "operator route-admin security-admin administrator",
    "GET /v1/resources/{kind}/{name}": "operator route-admin security-admin administrator",
    "GET /v1/history": "operator route-admin security-admin administrator",
    "POST /v1/resources": "route-admin security-admin administrator",
    "POST /v1/resources/delete": "route-admin security-admin administrator",
    "DELETE /v1/resources/{kind}/{name}": "route-admin security-admin administrator",
    "POST /v1/history/rollback": "route-admin security-admin administrator",
    "POST /v1/policy/test": "route-admin security-admin administrator",
    "GET /v1/identities": "identity-admin administrator",
    "GET /v1/identities/challenges": "identity-admin administrator",
    "POST /v1/identities/link": "identity-admin administrator",
    "DELETE /v1/identities/link/{id}": "identity-admin administrator",
    "POST /v1/mail/invites": "identity-admin administrator",
    "GET /v1/mail/participants": "identity-admin administrator",
    "DELETE /v1/mail/participants/{id}": "identity-admin administrator",
    "POST /v1/mail/attestations": "identity-admin administrator",
    "POST /v1/mail/withdrawals": "identity-admin administrator",
    "GET /v1/signals/devices": "identity-admin administrator",
    "POST /v1/signals/devices": "identity-admin administrator",
    "DELETE /v1/signals/devices/{id}": "identity-admin administrator",
    "POST /v1/signals/accounts/{principal}/reset": "identity-admin administrator",
    "DELETE /v1/signals/accounts/{principal}": "identity-admin administrator",
    "GET /v1/signals/scopes": "identity-admin administrator",
    "POST /v1/signals/scopes/{scope}": "identity-admin administrator",
    "DELETE /v1/signals/scopes/{scope}": "identity-admin administrator",
    "POST /v1/federation/peers/{name}/invites": "security-admin administrator",
    "POST /v1/federation/keys/rotate": "security-admin administrator",
    "POST /v1/keys/reseal": "security-admin administrator",
    "GET /v1/tokens": "security-admin administrator",
    "POST /v1/tokens": "security-admin administrator",
    "DELETE /v1/tokens/{name}": "security-admin administrator",
    "GET /v1/audit": "security-admin administrator",
    "GET /v1/audit/verify": "security-admin administrator",
    "POST /v1/resources/sync": "administrator",
    "GET /v1/dead-drop/export": "administrator",
    "POST /v1/dead-drop/import": "administrator",
    "POST /v1/identities/import": "administrator",
    "GET /v1/config": "",
    "PUT /v1/config": "",
    "GET /v1/config/prev": "",
    "POST /v1/config/validate": "",
    "POST /v1/config/rollback": "",
}
#: The public listener has no roles. A proof in the body opens a deposit, and no token does.
PUBLIC = [
    "GET /",
    "GET /.well-known/swarm-store",
    "GET /v1/drop/challenge",
    "GET /v1/drop/openapi.json",
    "GET /v1/drop/stats",
    "POST /v1/drop/collect",
    "POST /v1/drop/delete",
    "POST /v1/drop/deposits",
    "POST /v1/drop/read",
    "GET /v1/messaging/status",
]
#: These take a participant's signature, on any listener.
SIGNED = [
    f"{method} /v1/messaging/{path}"
    for method, paths in {
        "GET": "me vault outbox outbox/{id} requests contacts messages messages/{id} facts notifications",
        "POST": "nyms enrolments delegation delegation/end vault/restore outbox outbox/{id}/retry marks "
        "requests/{id}/accept requests/{id}/reject contacts/{id}",
        "DELETE": "outbox/{id}",
    }.items()
    for path in paths.split()
]
BOTH = config(plain("r", "api:it it:in", "api:it api:out"), plain("other", "api:other", "api:elsewhere"))
RELAY = [
    "GET /_arkret/describe",
    "POST /_arkret/self/signal",
    "GET /_arkret/self/signal/subscribe",
    "POST /_arkret/peer/signal",
    *(f"{method} /_switchyard/signals/scopes" for method in ("GET", "POST")),
    *(f"{method} /_switchyard/signals/scopes/{{scope}}" for method in ("GET", "POST", "DELETE")),
]


def ask(api, operation, message="0"):
    """The status alone, since a stream has no end. Every name is `it`, and a body is one that nothing takes."""
    method, path = operation.split()
    path = path.replace("/messages/{id}", f"/messages/{message}").replace("{kind}", "policy")
    stream = begin(api, method, re.sub(r"\{\w+\}", "it", path), None if method == "GET" else "?")
    with stream, stream.makefile("rb") as answer:
        return int(answer.readline().split()[1])


def callers(node):
    special = {"endpoint": holder(node, endpoints=["api:it"]), "adapter": holder(node, adapter="it")}
    return {"nobody": node.api.with_token(None), **special} | {role: holder(node, role) for role in CALLERS[3:]}


def test_the_tables_have_every_operation():
    assert sorted(ALLOWED) == sorted(operations("admin"))
    assert sorted(PUBLIC + SIGNED + RELAY) == sorted(operations("public"))


def test_each_operation_takes_only_those_in_the_table(lab, store):
    node = lab.node(BOTH, store=store)
    clients, message = callers(node), node.api.send("api:it", "hello")["id"]
    for operation, allowed in ALLOWED.items():
        statuses = {name: ask(api, operation, message) for name, api in clients.items()}
        refusals = {name: 401 if name == "nobody" else 403 for name in CALLERS if name not in allowed.split()}
        assert {name: status for name, status in statuses.items() if status in (401, 403)} == refusals, operation
        assert not {405, 429, 500, 503} & set(statuses.values()), (operation, statuses)
        assert ask(node.socket_api, operation, message) not in (401, 403, 405, 500), operation


def test_the_description_says_which_operations_need_no_credentials():
    paths = DESCRIPTIONS["admin"]["paths"]
    for operation, allowed in ALLOWED.items():
        method, path = operation.split()
        assert (paths[path][method.lower()].get("security") == []) == (allowed == ANYONE), operation


def test_a_token_changes_nothing_on_the_other_listeners_and_no_admin_route_is_there(lab):
    metrics = lab.port()
    node = lab.node(BOTH, public=True, args=["--metrics-listen", f"127.0.0.1:{metrics}"])
    node.api.apply(manifests(dead_drop(), mail_service(["example.org"]), signals_service("did:web:a", "https://a")))
    tokens = [api.token for api in callers(node).values()]
    for operation in SIGNED:
        statuses = {ask(api.with_token(token), operation) for api in (node.api, node.public) for token in tokens}
        assert statuses == {401}, operation
    for operation in RELAY:
        # The profile's own are refused earlier, for want of their selector.
        expected = {400 if "/_arkret/" in operation else 401}
        assert {ask(node.public.with_token(token), operation) for token in (None, node.api.token)} == expected
        assert ask(node.api, operation) == 404
    for operation in PUBLIC:
        (status,) = {ask(node.public.with_token(token), operation) for token in tokens}
        assert status in (200, 400, 422), operation
    for operation in [*ALLOWED, "GET /console/", "GET /console/main.js", "GET /docs"]:
        for token in (None, node.api.token):
            assert ask(node.public.with_token(token), operation) == (200 if operation == "GET /healthz" else 404)
            is_scraped = operation in ("GET /healthz", "GET /readyz", "GET /metrics")
            assert ask(Api(metrics, token), operation) == (200 if is_scraped else 404), operation


@pytest.mark.parametrize(
    ("resource", "writers"),
    [
        (route("new", ["api:a"], ["api:b"]), ["route-admin"]),
        (policy("new", action="deny"), ["route-admin", "security-admin"]),
        (quota("new", maxQueued=5), ["route-admin", "security-admin"]),
        (public_service("new", ["api"], ["api"]), ["security-admin"]),
        (federation_peer("new"), ["security-admin"]),
        (adapter("new"), []),
    ],
    ids=lambda value: value["kind"] if isinstance(value, dict) else "",
)
def test_each_kind_has_its_own_writers_also_for_a_delete_or_a_rollback(lone, resource, writers):
    for role in ("route-admin", "security-admin"):
        api, expected = holder(lone, role), 200 if role in writers else 403
        before = lone.api.get("/v1/status")["generation"]
        assert api.request("POST", "/v1/resources?dry_run=true", json=resource).status == expected
        lone.api.apply(manifests(resource))
        assert api.request("POST", "/v1/history/rollback?dry_run=true", json={"generation": before}).status == expected
        assert api.request("DELETE", f"/v1/resources/{resource['kind']}/new").status == expected
        lone.api.post("/v1/history/rollback", {"generation": before})


def test_a_token_for_endpoints_reaches_no_other(lab):
    node = lab.node(BOTH)
    own = holder(node, endpoints=["api:it"])
    foreign = node.api.send("api:other", "not yours")["id"]
    message = lambda source: {"source": source, "body": source}  # noqa: E731

    assert_problem(own.request("POST", "/v1/messages", json=message("api:other")), 403, "FORBIDDEN", "api:it")
    assert own.request("POST", "/v1/messages", json=[message("api:it"), message("api:other")]).status == 403
    for verb in ("pull", "ack", "nack"):
        answer = own.request("POST", f"/v1/endpoints/elsewhere/{verb}", json={} if verb == "pull" else {"leases": []})
        assert_problem(answer, 403, "FORBIDDEN")
    assert own.request("GET", "/v1/endpoints/elsewhere/stream").status == 403
    assert own.request("GET", f"/v1/messages/{foreign}").status in (403, 404)
    assert node.api.queue() == {"pending": 1}
    assert own.trace(own.send("api:it", "mine")["id"])["source"] == "api:it"


def test_nobody_makes_a_token_that_is_stronger_or_lasts_longer_than_their_own(lone):
    security = holder(lone, "security-admin", ttl="1h")
    for wish in (
        {},
        {"roles": ["administrator"]},
        {"roles": ["operator"]},
        {"endpoints": ["api:out"]},
        {"adapter": "a"},
    ):
        assert_problem(security.request("POST", "/v1/tokens", json={"name": "x", **wish}), 403, "FORBIDDEN")
    made = security.post("/v1/tokens", {"name": "x", "roles": ["viewer"], "ttl": "90d"})
    assert made["expires_at"] == security.get("/v1/session")["expires_at"]
    assert_problem(lone.api.request("POST", "/v1/tokens", json={"name": "y", "roles": []}), 400, "BAD_REQUEST", "empty")
