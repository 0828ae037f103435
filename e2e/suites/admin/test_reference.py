"""RelayFabric's routes, as its CLI asks for them: HTTP/1.0 on the socket, read to the end."""

import json

import pytest
import yaml

from harness import EXTENSIONS, manifests, route, wait_for
from suites.admin.common import watching
from suites.api.common import LOOP
from suites.support import config, plain

SECRET = "hunter2-hunter2"
SITE = config(
    plain("chat", "radio:chat phone:chat", "api:out", identity_mode="linked"),
    plugins={"phone": {"config": {"password": SECRET}}},
    limits={"per_sender": {"messages_per_minute": 30}},
    transport_budgets={"radio": {"messages_per_minute": 6}},
)


def ask(node, method, path, body=""):
    with node.socket_api.connect() as stream:
        stream.sendall(f"{method} {path} HTTP/1.0\r\nContent-Length: {len(body.encode())}\r\n\r\n{body}".encode())
        head, _, answer = stream.makefile("rb").read().decode().partition("\r\n\r\n")
    assert "chunked" not in head.lower()
    return int(head.split()[1]), json.loads(answer) if "json" in head else answer


def has(answer, names):
    __tracebackhide__ = True
    assert set(names.split()) <= answer.keys(), answer


def test_every_route_answers_in_the_references_shape(lab):
    node = lab.node(SITE)
    radio, _ = (
        node.plugin(name, EXTENSIONS, settle=True, capabilities={"direct_messages": True})
        for name in ("radio", "phone")
    )
    radio.send({"t": "gauges", "gauges": {"rssi": -90.0}})
    radio.submit("chat", "hello")

    def get(path):
        status, answer = ask(node, "GET", path)
        assert status == 200, answer
        return answer

    has(get("/v1/status"), "node node_id public plugins queue")
    has(get("/v1/plugins")["radio"], "connected capabilities gauges")
    has(wait_for(lambda: get("/v1/plugins")["radio"]["gauges"])["rssi"], "value age_secs")
    has(get("/v1/routes")["routes"][0], "name sources destinations identity_mode render policies")
    assert get("/v1/queue") == {"pending": 1}
    (delivery,) = get("/v1/queue?state=pending&limit=5")["deliveries"]
    has(delivery, "message_id route destination state reason attempts created_at updated_at")
    trace = get(f"/v1/messages/{delivery['message_id']}")
    has(trace, "id source kind body_bytes created_at received_at expires_at")
    has(trace["deliveries"][0], "route destination state reason attempts priority next_attempt expires_at")
    assert get("/v1/public") == {"public": False, "services": []}
    limits = get("/v1/limits")
    has(limits, "per_sender per_route global transport_budgets")
    assert limits["per_sender"]["messages_per_minute"] == 30
    assert limits["transport_budgets"] == {"radio": {"messages_per_minute": 6}}
    has(get("/v1/federation"), "peers")
    has(get("/v1/discovery"), "mode our_advert peers")
    assert "<html" in get("/docs") and get("/v1/openapi.json")["openapi"].startswith("3.1")

    link = json.dumps({"requester": "radio:a", "target": "phone:b", "display_name": "Ann"})
    status, started = ask(node, "POST", "/v1/identities/link", link)
    assert status == 202 and get("/v1/identities") == {"links": []}
    assert [each["id"] for each in get("/v1/identities/challenges")["challenges"]] == [started["challenge_id"]]
    status, refused = ask(node, "POST", "/v1/identities/link", link.replace("phone:b", "phone"))
    assert status == 400 and refused["error"]


def test_the_file_is_shown_checked_replaced_and_rolled_back_without_its_secret_leaving(lab):
    node = lab.node(SITE)
    node.config_path.write_text(original := "# Ours.\n" + node.config_path.read_text())
    routes = lambda: [each["name"] for each in node.api.get("/v1/routes")["routes"]]  # noqa: E731
    assert [ask(node, *each)[0] for each in [("GET", "/v1/config/prev?n=1"), ("POST", "/v1/config/rollback")]] == [
        404,
        404,
    ]

    shown = ask(node, "GET", "/v1/config")[1]
    assert SECRET not in shown + str(node.api.get("/v1/resources"))
    assert shown.replace(yaml.safe_load(shown)["plugins"]["phone"]["config"]["password"], SECRET) == original
    for method, path in [("POST", "/v1/config/validate"), ("PUT", "/v1/config")]:
        status, answer = ask(node, method, path, shown + "hop_limit: many\n")
        assert (status, answer["valid"]) == (422, False) and "hop_limit" in answer["errors"][0]
    assert [ask(node, "PUT", "/v1/config", text)[0] for text in ("routes: []", "\n")] == [409, 400]
    assert ask(node, "POST", "/v1/config/validate", "routes: []")[0] == 409
    edited = shown.replace("name: chat", "name: talk")
    assert ask(node, "POST", "/v1/config/validate", edited)[1]["valid"] and routes() == ["chat"]

    status, answer = ask(node, "PUT", "/v1/config", edited)
    assert (status, answer["applied"], answer["restart_required"], routes()) == (200, True, [], ["talk"])
    assert node.config_path.read_text() == original.replace("name: chat", "name: talk")
    assert node.ctl("config", "show", "--revision", 1).stdout == shown
    node.ctl("config", "rollback")
    assert (node.config_path.read_text(), routes()) == (original, ["chat"])
    assert SECRET not in node.log


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_the_file_is_shown_and_replaced_however_it_was_saved(lab, encoding):
    node, edited = lab.node(SITE), lab.folder() / "edited.yaml"
    node.config_path.write_text("# Café\n" + node.config_path.read_text(), encoding=encoding)

    shown = node.ctl("config", "show").stdout
    assert "name: chat" in shown and SECRET not in shown
    edited.write_text("# Café\n" + shown.replace("name: chat", "name: talk"), encoding=encoding, errors="replace")
    node.ctl("config", "apply", edited)

    assert [each["name"] for each in node.api.get("/v1/routes")["routes"]] == ["talk"]
    assert SECRET in node.config_path.read_text()


def test_events_come_from_every_router_without_content_or_sender(lab):
    here, there = lab.cluster(2, config(*LOOP["routes"], plain("chat", "radio:chat", "api:out")))
    with watching(here.api) as next_event:
        # A router passes events on once it has heard that somebody watches, and NATS keeps each router's order.
        here.api.apply(manifests(route("new", ["api:a"], ["api:b"])))
        has(next_event("config_applied"), "restart_required ts")
        radio = there.plugin("radio", EXTENSIONS)
        assert next_event("plugin").items() >= {"name": "radio", "up": True}.items()
        radio.submit("chat", "MARKER", sender="MARKER")
        ingress = next_event("ingress")
        assert (ingress["protocol"], ingress["sender_masked"], ingress["routes"]) == ("radio", "****", ["chat"])
        there.api.receive("out", 1)
        delivery = next_event("delivery")
        assert (delivery["id"], delivery["route"], delivery["state"]) == (ingress["id"], "chat", "delivered")
        assert "MARKER" not in str([ingress, delivery])
