"""The OpenAPI documents are true, and other people's tools can work from them."""

import json
import sys
from pathlib import Path

import pytest

from harness import REPOSITORY, dead_drop, mail_service, manifests, route, run, signals_service
from suites.admin.common import DESCRIPTIONS
from suites.api.common import LOOP
from suites.support import config, plain

TOOLS = Path(sys.executable).parent
CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
#: They answer for as long as the client stays. The API's own suite reads them.
STREAMS = "/(events|stream)$"
SIGNALS = signals_service("did:web:a.example", "https://a.example")
#: Schemathesis computes for minutes, on cores that it shares with a compiler.
pytestmark = pytest.mark.timeout(1300)


def fuzz(lab, listener, url, *options):
    command = [TOOLS / "schemathesis", "run", REPOSITORY / f"openapi/{listener}.json", "--url", url, *options]
    command += ["--checks", CHECKS, "--seed", 1, "--max-examples", 15, "--phases", "coverage,fuzzing"]
    command += ["--suppress-health-check", "all", "--generation-database", "none", "--request-timeout", 70]
    report = run(command, cwd=lab.folder(), timeout=1200).stdout
    assert "Tested: " in report and "Skipped: " not in report, report


@pytest.mark.parametrize(
    "part", ["^/v1/(resources|policy)", "^(?!/v1/(resources|policy))"], ids=["resources", "others"]
)
def test_schemathesis_finds_no_fault_on_the_admin_listener(lab, part):
    node = lab.node(config(plain("loop", "api:in radio:in", "api:out radio:out")))
    node.api.apply(manifests(dead_drop(), mail_service(["example.org"]), SIGNALS, route("r", ["api:a"], ["api:b"])))
    node.api.send("api:in", "so that lists are not empty")
    options = ["--include-path-regex", part, "--exclude-path-regex", STREAMS]
    fuzz(lab, "admin", node.url, "--header", f"Authorization: Bearer {node.api.token}", *options)
    assert node.api.get("/v1/audit/verify")["intact"]


def test_schemathesis_finds_no_fault_on_the_public_listener(lab):
    node = lab.node(public=True)
    node.api.apply(manifests(dead_drop(), mail_service(["example.org"]), SIGNALS))
    fuzz(lab, "public", node.public_url)


USE_THE_CLIENT = """
import sys
from generated import AuthenticatedClient
from generated.api.messages import send, trace
from generated.models import NewMessage

client = AuthenticatedClient(base_url=sys.argv[1], token=sys.argv[2])
receipt = send.sync(client=client, body=NewMessage(source="api:in", body="from a generated client"))
(delivery,) = trace.sync(receipt.id, client=client).deliveries
print(delivery.destination, delivery.state.value)
"""


def test_a_generated_client_sends_and_traces_a_message(lab):
    node, folder = lab.node(LOOP), lab.folder()
    not_json = ["application/yaml", "application/openmetrics-text", "application/x-ndjson"]
    as_bytes = dict.fromkeys(not_json, "application/octet-stream")
    (folder / "generator.json").write_text(json.dumps({"post_hooks": [], "content_type_overrides": as_bytes}))
    for listener, package in [("admin", "generated"), ("public", "generated_public")]:
        options = ["--meta", "none", "--output-path", package, "--config", "generator.json", "--fail-on-warning"]
        run(
            [TOOLS / "openapi-python-client", "generate", "--path", REPOSITORY / f"openapi/{listener}.json", *options],
            cwd=folder,
            timeout=120,
        )

    assert (
        run([sys.executable, "-c", USE_THE_CLIENT, node.url, node.api.token], cwd=folder).stdout == "api:out pending\n"
    )
    assert node.api.receive("out", 1)[0]["body"] == "from a generated client"


def test_the_node_serves_both_committed_documents_to_anyone(lone):
    anyone = lone.api.with_token(None)
    assert anyone.get("/v1/openapi.json") == DESCRIPTIONS["admin"]
    assert anyone.get("/v1/openapi/public.json") == DESCRIPTIONS["public"]
