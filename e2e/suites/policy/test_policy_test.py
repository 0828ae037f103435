"""`switchyardctl policy test`, `POST /v1/policy/test`, and what the other verbs show of policies."""

import base64
import json
import os
import re

import pytest
import yaml

from harness import REPOSITORY, adapter, built, manifests, policy, public_service, quota, run, wait_equal
from harness.sites import federation_peer
from suites.policy.parts import DENIED, file, hourly, plain, tagged

NIGHT = {"from": "22:00", "until": "06:00", "timeZone": "America/Los_Angeles"}
SITE = [
    adapter("mesh", protocol="meshtastic"),
    adapter("chat", aliasPrefix="Town"),
    tagged("main", "chat:town mesh:air", "mesh:air chat:town api:log", nativeMetadata=["rssi"]),
    plain("alarms", "chat:+", "api:alarms", match={"text": "fire"}),
    policy("short", {"destinations": ["mesh:#"]}, maxPayloadBytes=80, maxParts=2, location="rounded"),
    policy("night", {"destinations": ["mesh:#"], "timeOfDay": NIGHT, "priorities": ["bulk"]}, action="queue"),
    policy("detour", {"destinations": ["mesh:#"], "adaptersDown": ["mesh"]}, redirect=["api:spare"]),
    policy("audit", {"metadata": [{"key": "rssi", "max": -100}]}, mirror=["api:audit"]),
    policy("signed", {"types": ["order"]}, requireSignature=True),
    policy("spam", {"text": "casino"}, action="drop"),
    quota("each", per=["sender"], ingress=[hourly(3), {"bytes": 5000}]),
    quota("air", {"destinations": ["mesh:#"]}, egress=[hourly(50)], maxQueued=9),
]
HELLO = {"source": "chat:town", "body": "hello"}
TO_MESH = {"to": "mesh:air", "text": "[{alias}]\nhello"}
TO_LOG = {"to": "api:log"}


class Offline:
    def __init__(self, folder, resources):
        self.folder = folder
        (folder / "site.yaml").write_text(manifests(*resources))

    def test(self, *args):
        return run([built("switchyardctl"), "policy", "test", "-f", "site.yaml", *args], cwd=self.folder, check=False)

    def outcome(self, *args):
        done = self.test(*args, "-o", "json")
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    def expect(self, text, *args):
        (self.folder / "cases.yaml").write_text(text if isinstance(text, str) else yaml.safe_dump(text))
        return self.test("--expect", "cases.yaml", *args)


@pytest.fixture
def offline(lab):
    return Offline(lab.folder(), SITE)


def copies(outcome):
    return {copy["destination"]: copy for route in outcome["routes"] for copy in route["copies"]}


def verdicts(outcome):
    return {to: copy["reason"] or copy["verdict"] for to, copy in copies(outcome).items()}


def rehearse(node, adapters=None, **message):
    return node.api.post("/v1/policy/test", {"message": message, "adapters": adapters or {}})


def rows(done):
    return [re.split(r" {2,}", line) for line in done.stdout.splitlines()]


def test_the_example_passes_on_its_file_and_on_a_node(lab, broker):
    example, cases = (REPOSITORY / "examples" / f"public-node{part}.yaml" for part in ("", ".expectations"))
    node = lab.node(example.read_text().replace("mqtt://127.0.0.1:1883", broker.url))

    on_file = run([built("switchyardctl"), "policy", "test", "-f", example, "--expect", cases])

    assert on_file.stdout.endswith(f"{len(yaml.safe_load(cases.read_text())['cases'])} passed, 0 failed\n")
    assert node.ctl("policy", "test", "--expect", cases).stdout == on_file.stdout


def test_what_is_foretold_is_what_an_adapter_on_another_router_gets(site):
    site.apply(*SITE)
    mesh, chat = site.plugin("mesh", 1, location=True, max_payload=70), site.plugin("chat", 2)
    place = {"latitude": 34.14781, "longitude": -118.14452}
    message = {"sender": "ann", "body": "[MESH-0001]\ncafé " + "long words " * 9, "location": place}
    for node in site.nodes:
        wait_equal(lambda node=node: verdicts(rehearse(node, **HELLO))["mesh:air"], "deliver")
    chat.submit("town", "first", sender="ben", id="m1")
    mesh.next()
    chat.submit(
        "town",
        **message,
        reply_to_native="m1",
        reply_to_sender="ben",
        attachments=[file("a.png", b"x" * 70, "image/png")],
    )
    sent = mesh.next_parts()
    logged = site.api.receive("log", 2)[1]

    outcome = rehearse(
        site[0],
        source="chat:town",
        **message,
        reply={"source": "chat:town", "sender": "ben"},
        attachments=[{"filename": "a.png", "mime": "image/png", "size": 70}],
    )

    foretold = {to: copy["content"] for to, copy in copies(outcome).items()}
    assert len(sent) == 2 and foretold["mesh:air"]["parts"] == [part["body"] for part in sent]
    assert foretold["mesh:air"]["location"] == sent[0]["location"] == {"latitude": 34.15, "longitude": -118.14}
    assert foretold["api:log"]["parts"] == [logged["body"]]
    assert [each["filename"] for each in foretold["api:log"]["attachments"]] == ["a.png"]
    assert not [note for note in outcome["assumptions"] if "capabilities" in note]


def test_a_test_stores_nothing_spends_nothing_and_says_what_it_assumes(lone):
    lone.apply(*SITE)
    for _ in range(4):
        outcome = rehearse(lone[0], {"mesh": {"up": True}}, source="chat:town", sender="ann", body="marker")
        assert rehearse(lone[0], source="chat:town", body="casino")["refusal"]["reason"] == "POLICY_DROPPED"

    assert outcome["assumptions"] == ["mesh has reported no capabilities, so it is taken to carry text alone"]
    assert verdicts(rehearse(lone[0], **HELLO))["mesh:air"] == "REDIRECTED"
    assert lone.api.queue() == {} and lone.api.get("/v1/refusals")["refusals"] == []
    chat = lone.plugin("chat")
    outcomes = [chat.submit("town", "hi", sender="ann")["outcome"] for _ in range(4)]
    assert outcomes == ["accepted"] * 3 + ["refused"]


def test_the_nodes_keys_give_its_aliases_and_zeros_stand_in_for_them(lone, offline):
    lone.apply(*SITE)
    for source, prefix in (("chat:town", "Town"), ("mesh:air", "MESH")):
        real = rehearse(lone[0], source=source, sender="ann")["routes"][-1]["alias"]
        assert re.fullmatch(f"{prefix}-[0-9A-F]{{4}}", real)
        assert offline.outcome(source, "--sender", "ann", "--keys-dir", lone[0].data_dir)["routes"][-1]["alias"] == real
        assert offline.outcome(source, "--sender", "ann")["routes"][-1]["alias"] == f"{prefix}-0000"

    empty = offline.folder / "keys"
    empty.mkdir()
    done = offline.test("chat:town", "--keys-dir", empty)
    assert done.returncode == 2 and "alias.key" in done.stderr and not list(empty.iterdir())


def test_a_route_that_is_held_or_refused_says_why(lab):
    node = lab.node(manifests(adapter("a")))
    node.api.apply(manifests(plain("held", "a:in", "a:out", policies=["gone"]), plain("shut", "a:#", "api:x")))
    node.write_config(manifests(public_service("open", ["a"], ["a"]), adapter("a")))
    node.ctl("reload")

    outcome = rehearse(node, source="a:in", body="hi")
    listed = node.ctl("routes")

    assert verdicts(outcome) == {"a:out": "HELD", "api:x": "NOT_IN_FORCE"}
    held, shut = (route["problems"] for route in outcome["routes"])
    assert "gone" in held[0] and "no PublicService lists api" in shut[0]
    assert [(row[0], row[4], row[6]) for row in rows(listed)[1:]] == [
        ("held", "gateway", "held"),
        ("shut", "gateway", "refused"),
    ]
    assert "Policy/gone" in listed.stderr and "no PublicService lists api" in listed.stderr


@pytest.mark.parametrize(
    ("body", "fault"),
    [
        ({"message": {"source": "a:b", "bdoy": "x"}}, "bdoy"),
        ({"message": {"source": "a:b", "time": "2026-01-05T23:00"}}, "message.time"),
        ({"message": {"source": "a:b", "location": {"latitude": 91, "longitude": 0}}}, "message.location"),
        ({"message": {"source": "a:b", "attachments": [{"filename": "f", "mime": "a/b", "size": 2**64 - 1}]}}, "size"),
        ({"message": {"source": "a:b"}, "adapters": {"msh": {"up": False}}}, "msh"),
    ],
)
def test_a_bad_request_is_refused_by_name(lone, body, fault):
    answer = lone.api.request("POST", "/v1/policy/test", json=body)
    assert answer.status == 400 and fault in answer.text


def test_an_answer_is_bounded(lone):
    lone.apply(plain("wide", "api:in", " ".join(f"api:out{number}" for number in range(40))))
    answer = lone.api.request("POST", "/v1/policy/test", json={"message": {"source": "api:in", "body": "x" * 500_000}})
    assert answer.status == 400 and "at most" in answer.text


@pytest.mark.parametrize(
    ("args", "changes"),
    [
        ("hello", {}),
        ("fire", {"api:alarms": "deliver"}),
        ("hello --down mesh", {"mesh:air": "REDIRECTED", "api:spare": "deliver"}),
        ("hello --native rssi=-110", {"api:audit": "deliver"}),
        ("hello --type order", {"mesh:air": "POLICY_DENIED", "api:log": "POLICY_DENIED"}),
        ("hello --type order --security signed", {}),
        ("hello -p bulk --time 2026-01-05T23:00[America/Los_Angeles]", {"mesh:air": "HELD"}),
        ("hello -p bulk --time 2026-01-05T23:00Z", {}),
        ("casino", {"mesh:air": "POLICY_DROPPED", "api:log": "POLICY_DROPPED"}),
        ("hello --attachment big.bin:6000", {"mesh:air": "RATE_LIMITED", "api:log": "RATE_LIMITED"}),
    ],
)
def test_each_part_of_a_message_reaches_the_verdict(offline, args, changes):
    usual = {"api:alarms": "NOT_MATCHED", "mesh:air": "deliver", "chat:town": "ECHO", "api:log": "deliver"}
    assert verdicts(offline.outcome("chat:town", *args.split())) == usual | changes


def test_the_report_names_routes_policies_quotas_and_every_part(offline):
    text = "\x1b[2Jone two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen"
    report = offline.test("chat:town", text, "--native", "rssi=-110", "--priority", "emergency").stdout
    lines = [" ".join(line.split()) for line in report.splitlines()]

    for line in (
        "route alarms, from chat:+, security mode gateway, match does not hold",
        "to api:audit: delivered",
        "mirror by audit",
        "priority high",
        "policy short: location rounded, maxParts 2, maxPayloadBytes 80",
        "quota Quota/air: egress 50 messages per 1h, at most 9 queued",
        "quota Quota/each: ingress 3 messages per 1h, ingress 5000 bytes per 1m",
        "native rssi=-110",
        "| [Town-0000]",
    ):
        assert line in lines, report
    assert "part 2 of 2" in report and "\x1b" not in report


@pytest.mark.parametrize(
    ("case", "shown"),
    [
        (
            {
                "expect": [
                    TO_MESH,
                    TO_LOG,
                    {"to": "api:alarms", "nothing": "not_matched"},
                    {"to": "a:b", "nothing": True},
                ]
            },
            None,
        ),
        ({"expect": [TO_MESH | {"text": "[{alias}]\nhullo"}, TO_LOG]}, r'- expected  "[Town-0000]\nhullo"'),
        ({"expect": [TO_MESH]}, "api:log by main: not expected"),
        ({"expect": [TO_MESH, TO_LOG, TO_LOG]}, "no further copy"),
        ({"expect": [TO_MESH, TO_LOG, {"to": "api:alarms"}]}, "no copy (NOT_MATCHED)"),
        ({"expect": [TO_MESH, TO_LOG | {"nothing": True}]}, "api:log by main: verdict"),
        ({"expect": [TO_MESH, TO_LOG, {"to": "api:alarms", "nothing": "POLICY_DENIED"}]}, "no copy (NOT_MATCHED)"),
        ({"expect": [TO_MESH | {"policies": []}, TO_LOG]}, '+ actual    ["short"]'),
        ({"expect": [TO_MESH | {"quotas": ["each"]}, TO_LOG]}, '["air", "each"]'),
        ({"expect": [TO_MESH | {"priority": "high"}, TO_LOG]}, "priority"),
        ({"expect": [TO_MESH | {"location": "1,2"}, TO_LOG]}, "+ actual    none"),
        ({"expect": [TO_MESH | {"route": "alarms"}, TO_LOG]}, "mesh:air by main: not expected"),
        ({"refusal": "NO_ROUTE"}, "+ actual    accepted"),
        ({"message": {"source": "caht:town"}, "expect": []}, "refused: NO_ROUTE"),
        ({"message": HELLO | {"body": "casino"}, "expect": [{"to": "api:log", "nothing": "POLICY_DROPPED"}]}, None),
        (
            {
                "message": HELLO | {"body": "{alias}"},
                "adapters": {"mesh": {"up": False}},
                "expect": [TO_LOG, {"to": "api:spare", "text": "[{alias}]\n{{alias}}"}],
            },
            None,
        ),
        (
            {
                "message": HELLO | {"priority": "bulk", "time": "2026-01-06T07:00Z"},
                "expect": [TO_LOG, {"to": "mesh:air", "nothing": True}],
            },
            "held (HELD) until 2026-01-06T14:00:00Z",
        ),
    ],
)
def test_a_case_passes_only_if_all_of_it_holds(offline, case, shown):
    done = offline.expect({"cases": [{"name": "it", "message": HELLO} | case]})
    assert done.returncode == (1 if shown else 0), done.stdout + done.stderr
    assert (shown or "1 passed, 0 failed") in done.stdout


@pytest.mark.parametrize(
    ("line", "fault"),
    [
        ("expcet: []", 'cases.yaml:4:5: cases[0].expcet: unknown key; did you mean "expect"?'),
        ("expect: [{to: 'a:b', nothing: POLICY_DENEID}]", "4:26: cases[0].expect[0].nothing: unknown reason; did you"),
        ("expect: [{to: 'a:b', nothing: }]", "cases[0].expect[0].nothing: it has no value"),
        ("expect: [{to: 'a:b', nothing: true, text: x}]", "cases[0].expect[0].text: a destination that gets nothing"),
        ("adapters: {}", "cases[0].expect: the case expects nothing"),
    ],
)
def test_a_fault_in_the_file_has_its_position_and_its_own_status(offline, line, fault):
    done = offline.expect(f"cases:\n  - name: it\n    message: {{source: 'chat:town'}}\n    {line}\n")
    assert done.returncode == 2 and fault in done.stderr, done.stderr


def test_a_route_to_a_peer_is_taken_to_be_up(lab):
    far = federation_peer("far", nodeId="rf:" + "01" * 32)
    uplink = plain("uplink", "api:in", "fed:far/in")
    spare = plain("spare", "api:in", "api:spare", match={"routesDown": ["uplink"]})
    outcome = Offline(lab.folder(), [far, uplink, spare]).outcome("api:in", "hi")
    assert verdicts(outcome) == {"fed:far/in": "deliver", "api:spare": "NOT_MATCHED"}


def test_a_relayfabric_yaml_is_tested_without_its_secrets(offline):
    config = {
        "plugins": {"mqtt": {"enabled": True, "command": "false", "config": {"password": "${env:NOT_SET}"}}},
        "routes": [{"name": "r", "sources": ["mqtt:a"], "destinations": ["mqtt:b"], "render": {"tag": "none"}}],
    }
    (offline.folder / "site.yaml").write_text(yaml.safe_dump(config))
    assert copies(offline.outcome("mqtt:a", "hi"))["mqtt:b"]["content"]["parts"] == ["hi"]


def test_the_verbs_show_parts_positions_policies_and_refusals(lone):
    ctl = lone[0].ctl
    resources = [
        plain("r", "api:in", "api:out"),
        policy("short", maxPayloadBytes=40, maxParts=2, location="region", requireSignature=True),
        quota("two", per=["sender"], ingress=[hourly(2)]),
    ]
    ctl("apply", "-f", "-", input=manifests(*resources))
    assert rows(ctl("get", "quotas"))[1] == ["Quota", "two", "api", "ingress 2 messages per 1h, for each sender"]
    assert rows(ctl("get", "policies"))[1][:2] == ["Policy", "short"]
    assert rows(ctl("routes"))[1][5:7] == ["short", "in force"]

    unsigned = ctl("send", "in", "hi").stdout.split()[1]
    ctl("send", "in", "word " * 10, "--security", "signed", "--location", "-33.87,151.21")
    refused = ctl("send", "in", "one too many", check=False)

    lone.wait_fate(unsigned, DENIED)
    assert "short" in [row[-1] for row in rows(ctl("trace", unsigned)) if row]
    first, second = ctl("tail", "out", "-n", "1").stdout.splitlines()
    assert first.endswith("(1/2)") and second.endswith("(2/2) [location -34,151]")
    assert refused.returncode == 1 and "RATE_LIMITED" in refused.stderr and "trying again" not in refused.stderr
    message = refused.stderr.split()[-1]
    assert ["refused", "RATE_LIMITED"] in rows(ctl("trace", message))
    assert [[row[0], row[3]] for row in rows(ctl("refusals"))[1:]] == [[message, "RATE_LIMITED"]]
    assert ctl("delete", "quota", "two").stdout == "Quota/two deleted\n"
    ctl("send", "in", "free again")


def test_send_streams_large_files_and_pipes(lone):
    lone.apply(plain("r", "api:in", "api:out"))
    node, data, piped = lone[0], os.urandom(3_000_000), "line\n" * 100_000
    (node.folder / "big.bin").write_bytes(data)
    (node.folder / "huge.bin").write_bytes(bytes(9 << 20))
    send = ("send", "in", "files", "-a", "big.bin", "-a", "/dev/stdin", "--idempotency-key", "k")

    assert [node.ctl(*send, input=piped).stdout.split()[0] for _ in range(2)] == ["accepted", "duplicate"]
    too_large = node.ctl("send", "in", "x", "-a", "huge.bin", check=False)

    got = json.loads(node.ctl("tail", "out", "-n", "1", "-o", "json").stdout)["attachments"]
    assert [base64.b64decode(each["data"]) for each in got] == [data, piped.encode()]
    assert too_large.returncode == 1 and "huge.bin" in too_large.stderr and str(8 << 20) in too_large.stderr
    assert "trying again" not in too_large.stderr and lone.api.queue() == {"delivered": 1}
