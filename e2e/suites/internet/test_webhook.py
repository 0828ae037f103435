"""The webhook adapter, with the Standard Webhooks project's own library on the far side."""

import base64
import json
import threading
import time
from collections import deque
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import parse_qs

import pytest
import yaml
from standardwebhooks import Webhook, WebhookVerificationError

from harness import REPOSITORY, Api, wait_equal, wait_for
from suites.federation.common import attachment, files
from suites.internet.common import FAST
from suites.radio.common import conformance, gauge, heard, plugin, refusal_of, start, texts, wait_detail, wait_state
from suites.support import config, dead, fate, plain, send_all, wait_fate, wait_health

SECRET, OLD, WRONG = (f"whsec_{base64.b64encode(letter * 32).decode()}" for letter in (b"s", b"o", b"w"))
HOSTILE = 'a "b" \\ {{body}} &x=1\n<!channel> @all ![x](http://127.0.0.1/x) 🙂'


class Receiver:
    def __init__(self, lab):
        self.requests = requests = []
        #: For the next requests, each a status and headers.
        self.answers = answers = deque()

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers["Content-Length"])).decode()
                requests.append(SimpleNamespace(path=self.path, headers=dict(self.headers), body=body, at=time.time()))
                status, headers = answers.popleft() if answers else (204, {})
                self.send_response(status)
                for header in headers.items():
                    self.send_header(*header)
                self.end_headers()

            def log_message(self, *_):
                pass

        server = ThreadingHTTPServer(("127.0.0.1", lab.port()), Handler)
        self.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        lab.at_close(server.server_close)
        lab.at_close(server.shutdown)

    def wait(self, count):
        __tracebackhide__ = True
        return wait_for(lambda: list(self.requests), lambda seen: len(seen) >= count, what=f"{count} requests")


@pytest.fixture
def receiver(lab):
    return Receiver(lab)


def caller(lab, receiver, spec=None, **hook):
    settings = {"send": {"general": {"url": f"{receiver.url}/hook?token=t0ken", "secret": SECRET, **hook}}}
    return start(lab, "webhook", settings, **(spec or {}))


def listener(lab, **hook):
    port = lab.port()
    receive = {"alerts": {"secret": SECRET, "previous_secret": OLD, **hook}}
    return start(lab, "webhook", {"listen": f"127.0.0.1:{port}", "receive": receive, "max_request_bytes": 4096}), Api(
        port
    )


def post(door, body, *, id="msg_1", secret=SECRET, age=0, path="/alerts", **headers):
    body, at = body if isinstance(body, str) else json.dumps(body), datetime.now(UTC) - timedelta(seconds=age)
    signed = {"webhook-id": id, "webhook-timestamp": str(int(at.timestamp()))}
    signed["webhook-signature"] = f"v1a,other {Webhook(secret).sign(id, at, body)}"
    return door.request("POST", path, body=body.encode(), headers=signed | headers)


def test_a_request_verifies_under_either_secret_and_keeps_its_id_through_retries(lab, receiver):
    node = caller(lab, receiver, FAST, previous_secret=OLD, headers={"Authorization": "Bearer x"})
    receiver.answers.extend([(500, {}), (404, {})])
    sent = node.api.send("api:out", HOSTILE, attachments=[attachment(b"data")])
    wait_state(node, sent, "transport_acknowledged")

    for request in receiver.wait(3):
        data = Webhook(SECRET).verify(request.body, request.headers)["data"]
        assert Webhook(OLD).verify(request.body, request.headers)["data"] == data
        assert (data["id"], data["body"], files(data)) == (sent["id"], HOSTILE, {"file.bin": b"data"})
        assert request.headers["webhook-id"] == f"{node.api.deliveries()[0]['id']}_{sent['id']}"
        assert (request.path, request.headers["authorization"]) == ("/hook?token=t0ken", "Bearer x")
    with pytest.raises(WebhookVerificationError):
        Webhook(WRONG).verify(request.body, request.headers)
    assert "t0ken" not in node.log


@pytest.mark.parametrize("as_date", [False, True])
def test_retry_after_holds_the_whole_webhook_and_costs_no_attempt(lab, receiver, as_date):
    node = caller(lab, receiver)
    until = datetime.now(UTC).replace(microsecond=0) + timedelta(seconds=4)
    receiver.answers.append((429, {"Retry-After": format_datetime(until, usegmt=True) if as_date else "3"}))
    send_all(node.api, "api:out", ["one", "two"])
    wait_equal(node.api.queue, {"delivered": 2})
    refused, *later = receiver.requests
    assert min(it.at for it in later) >= (until.timestamp() if as_date else refused.at + 3) - 0.01
    assert [it["attempts"] for it in node.api.deliveries()] == [1, 1]


def test_no_redirect_is_followed_and_only_configured_urls_are_called(lab, receiver):
    elsewhere = Receiver(lab)
    node = start(
        lab,
        "webhook",
        {"send": {"general": {"url": receiver.url}}},
        plain("any", "api:any", f"webhook:{elsewhere.url}"),
    )
    wait_fate(node, node.api.send("api:any", elsewhere.url)["id"], dead("DESTINATION_UNKNOWN"))
    receiver.answers.append((307, {"Location": elsewhere.url}))
    sent = node.api.send("api:out", "moved")
    wait_detail(node, "webhook", "degraded", "general", "307", "no redirect")
    wait_for(lambda: fate(node, sent["id"])[0] != "attempting", what="its result")
    assert elsewhere.requests == []


@pytest.mark.parametrize(
    ("status", "reason"), [(400, "SEND_FAILED"), (410, "DESTINATION_UNKNOWN"), (413, "PAYLOAD_TOO_LARGE")]
)
def test_an_answer_that_will_not_change_is_final(lab, receiver, status, reason):
    node = caller(lab, receiver)
    receiver.answers.append((status, {}))
    wait_fate(node, node.api.send("api:out", "refused")["id"], dead(reason))


def test_the_examples_templates_keep_text_as_text(lab, receiver):
    example = next(yaml.safe_load_all((REPOSITORY / "examples/internet/webhook.yaml").read_text()))
    hooks = {name: hook for name, hook in example["spec"]["config"]["send"].items() if "template" in hook}
    hooks["form"] = {"format": "form", "template": "to=ops&text={{ body }}"}
    send = {name: {**hook, "url": f"{receiver.url}/{name}", "headers": {}} for name, hook in hooks.items()}
    everywhere = plain("out", "api:out", " ".join(f"webhook:{name}" for name in send))
    node = lab.node(config(everywhere, plugins={"webhook": plugin("webhook", {"send": send})}))
    node.api.send("api:out", HOSTILE, attachments=[attachment(b"data")])
    bodies, text = {it.path[1:]: it.body for it in receiver.wait(5)}, f"{HOSTILE}\n[attachment omitted]"

    assert parse_qs(bodies["form"]) == {"to": ["ops"], "text": [text]}
    assert (json.loads(bodies["ntfy"])["message"], json.loads(bodies["gotify"])["message"]) == (text, text)
    for chat in ("slack", "mattermost"):
        said = json.loads(bodies[chat])["text"]
        assert said.startswith('a "b" \\ {{body}}') and "<!channel" not in said and "@all" not in said
    assert "](" not in json.loads(bodies["mattermost"])["text"]


def test_a_signed_request_is_committed_once_whichever_secret_signed_it(lab):
    node, door = listener(lab)
    message = {
        "type": "alert",
        "data": {"body": HOSTILE, "sender": "pump-7", "attachments": [attachment(b"x", "../a")], "new": 1},
    }
    first, again = post(door, message), post(door, message, secret=OLD)
    assert (first.status, again.status, again.json) == (202, 200, first.json)
    assert post(door, "plain", id="msg_2", **{"Content-Type": "text/plain"}).status == 202
    one, two = heard(node, 2)
    assert (one["message_id"], one["body"], files(one), two["body"]) == (
        first.json["id"],
        HOSTILE,
        {"a": b"x"},
        "plain",
    )


def test_text_at_takes_a_senders_own_form(lab):
    node, door = listener(lab, text_at="/alerts/0/summary")
    assert post(door, {"alerts": [{"summary": "disk full"}]}).status == 202
    assert "/alerts/0/summary" in post(door, {"alerts": []}, id="msg_2").json["detail"]
    assert texts(node) == ["disk full"]


def test_what_is_forged_stale_huge_or_malformed_is_refused_and_counted(lab):
    node, door = listener(lab)
    good = {"data": {"body": "hello"}}
    answers = [
        post(door, good, secret=WRONG),
        post(door, good, age=400),
        post(door, good, age=-400),
        post(door, good, **{"webhook-id": "msg_other"}),
        post(door, good, **{"webhook-signature": ""}),
        post(door, "x" * 5000),
        post(door, "{"),
        post(door, "[" * 2000),
        post(door, {"data": {"body": 7}}),
        post(door, {"data": {"body": "x", "priority": "soon"}}),
        post(door, {"data": {"location": {"latitude": 999, "longitude": 0}}}),
        post(door, good, path="/other"),
        door.request("GET", "/alerts"),
    ]
    assert [answer.status for answer in answers] == [401] * 5 + [413] + [400] * 5 + [404, 405]
    counted = {"bad_signatures": 5, "oversize_requests": 1, "malformed_requests": 5}
    wait_equal(lambda: {name: gauge(node, "webhook", name) for name in counted}, counted)
    assert node.api.deliveries() == []


def test_without_a_commit_there_is_no_yes(lab):
    node, door = listener(lab)
    with node.frozen():
        unsure = post(door, {"data": {"body": "held"}})
    assert (unsure.status, unsure.headers["retry-after"]) == (503, "5")
    wait_for(lambda: post(door, {"data": {"body": "held"}}).status in (200, 202), what="a verdict")
    assert texts(node) == ["held"]


def test_one_node_calls_another_over_it_and_a_loop_between_them_ends(lab):
    ports = [lab.port(), lab.port()]
    nodes = []
    for own, other in (ports, reversed(ports)):
        settings = {"listen": f"127.0.0.1:{own}", "receive": {"in": {"secret": SECRET}}}
        settings["send"] = {"out": {"url": f"http://127.0.0.1:{other}/in", "secret": SECRET}}
        routes = plain("on", "webhook:in api:out", "webhook:out")
        nodes.append(lab.node(config(routes, plugins={"webhook": plugin("webhook", settings)})))
        wait_health(nodes[-1], "webhook")
    nodes[0].api.send("api:out", "round")
    wait_for(lambda: nodes[0].api.deliveries(reason="ROUTE_LOOP"), what="the loop's end")


def test_it_passes_the_plugin_test(receiver):
    conformance("webhook", {"send": {"general": {"url": receiver.url, "secret": SECRET}}})
    assert len(receiver.requests) > 10


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"url": "https://me:hunter2@127.0.0.1/"}, "`send.a.url` must be a URL"),
        ({"secret": "hunter2"}, "`send.a.secret`"),
        ({"template": '{"text": {{body}}}'}, "each placeholder inside a string"),
        ({"template": '{"text": "{{sender}}"}'}, "none of body"),
        ({"format": "slack"}, "no effect without `template`"),
        ({"headers": {"X-Key": "hunter2\r\nHost: x"}}, "`send.a.headers.X-Key` must be one line"),
        ({"headers": {"Webhook-Id": "1"}}, "not a header that the adapter sets"),
    ],
)
def test_a_bad_setting_is_named_and_not_quoted(change, words):
    said = refusal_of("webhook", {"send": {"a": {"url": "http://127.0.0.1:1"} | change}})
    assert words in said and "hunter2" not in said
