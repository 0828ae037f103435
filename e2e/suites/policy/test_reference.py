"""The blocks of the reference implementation's relayfabric.yaml mean here what they mean there."""

import re

from harness import built, run, stays, wait_equal
from suites.policy.parts import DELIVERED, DENIED, FULL, WAITING, Site, file, verdict
from suites.support import config, numbered, plain

FILES = [file("cat.png", b"1" * 10, "image/png"), file("map.pdf", b"2" * 30, "application/pdf")]
NO_LIMITS = {"per_sender": {"messages_per_minute": 0, "bytes_per_hour": 0}, "per_route": {"queue_max": 0}}


def start(lab, destinations="b:out", **blocks):
    """With a route from the plugin `a`, which it also returns."""
    site = Site.start(lab, "sqlite", config(plain("r", "a:in", destinations), **blocks))
    return site, site.plugin("a")


def test_policies(lab):
    def on(name, plugins, **rules):
        return {"name": name, "match": {"destination_protocol": plugins}, "rules": rules}

    policies = [
        on("closed", ["closed"], deny=True),
        on("radio", ["radio", "closed"], max_payload=60, attachments="reject"),
        on("narrow", ["narrow"], max_attachment_bytes=20),
        on("Everywhere else", [], drop_kinds=["telemetry"], max_payload=100, attachments="allow"),
    ]
    site, a = start(lab, "closed:x radio:x narrow:x", policies=policies)
    radio, narrow = (site.plugin(name, attachments=True) for name in ("radio", "narrow"))

    telemetry = a.submit("in", "21 C", kind="telemetry")["message_id"]
    files = a.submit("in", "look", attachments=FILES)["message_id"]
    a.submit("in", "x" * 200)

    site.wait_fates(telemetry, dict.fromkeys(["closed:x", "radio:x", "narrow:x"], DENIED))
    site.wait_fates(files, {"closed:x": DENIED, "radio:x": DELIVERED, "narrow:x": DELIVERED})
    assert radio.wait_bodies(2) == ["look\n[attachment omitted]\n[attachment omitted]", "x" * 57 + "…"]
    assert narrow.wait_bodies(2) == ["look\n[dropped map.pdf: 30 B over 20 B limit]", "x" * 97 + "…"]
    assert (radio.sends[0]["attachments"], narrow.sends[0]["attachments"]) == ([], FILES[:1])


def test_limits_per_sender(lab):
    site, a = start(lab, limits={"per_sender": {"messages_per_minute": 2, "bytes_per_hour": 100}})

    assert [verdict(a.submit("in", "hi", sender="ann")) for _ in range(3)] == ["accepted", "accepted", "RATE_LIMITED"]
    assert [verdict(a.submit("in", "x" * 60, sender="bob")) for _ in range(2)] == ["accepted", "RATE_LIMITED"]
    assert site.metric("ratelimited_total") == 2


def test_limits_per_route(lab):
    routes = plain("r", "a:in", "b:one b:two"), plain("s", "a:other", "b:one")
    site = Site.start(lab, "sqlite", config(*routes, limits={"per_route": {"queue_max": 2}}))
    a = site.plugin("a")

    first, second, other = (a.submit(endpoint, "hi")["message_id"] for endpoint in ("in", "in", "other"))

    site.wait_fates(second, {"b:one": FULL, "b:two": FULL})
    assert {*site.fates(first).values(), *site.fates(other).values()} == {WAITING}


def test_limits_on_the_attachment_store_and_zero_for_none(lab):
    site, a = start(lab, limits=NO_LIMITS | {"global": {"queue_max": 0, "cas_max_bytes": 25}})

    a.submit("in", "look", attachments=[FILES[0], FILES[1] | {"filename": "/home/alice/map.pdf"}])

    send = site.plugin("b", attachments=True).next()
    assert (send["body"], send["attachments"]) == ("look\n[dropped map.pdf: cas budget exceeded]", FILES[:1])


def test_transport_budgets(lab):
    routes = (
        plain("r", "a:in", "b:one"),
        plain("s", "a:other", "b:two c:out"),
        plain("sos", "a:sos", "b:one", priority="emergency"),
    )
    site = Site.start(lab, "sqlite", config(*routes, transport_budgets={"b": {"messages_per_minute": 2}}))
    a, b, c = (site.plugin(name) for name in "abc")

    a.burst("in", numbered(3))
    b.wait_bodies(2)
    a.submit("other", "to another endpoint")
    a.submit("sos", "mayday")

    assert c.wait_bodies(1) == ["to another endpoint"]
    wait_equal(lambda: b.bodies, ["m0", "m1", "mayday"])
    stays(lambda: len(b.sends), 3, seconds=0.3)
    assert site.metric("budget_deferred_total") > 0


def test_transports(lab):
    transports = {"dish": {"class": "satellite_internet", "max_payload_bytes": 100}}
    site, a = start(lab, "dish:x meshtastic:x", transports=transports)
    dish, mesh = (site.plugin(name, attachments=True) for name in ("dish", "meshtastic"))

    a.submit("in", "look", attachments=FILES)
    a.submit("in", "x" * 300)

    note = "look\n[image 'cat.png' omitted — constrained transport]"
    assert dish.wait_bodies(2) == [note, "x" * 97 + "…"]
    assert mesh.wait_bodies(2) == [note, "x" * 234 + "…"]
    assert dish.sends[0]["attachments"] == FILES[1:]


def test_transport_settings_that_do_nothing_there_load_here_with_a_warning(lab):
    site, _ = start(lab, transports={"b": {"class": "satellite_internet", "compress": True, "batch_telemetry": True}})

    assert "transports.b.compress" in site[0].log and "transports.b.batch_telemetry" in site[0].log


def test_public_services(lab):
    blocks = {
        "public_services": [{"name": "regional-chat", "type": "chat", "ingress": ["a"], "egress": ["b"]}],
        "limits": {"per_sender": {"messages_per_minute": 10, "bytes_per_hour": 50_000}},
    }
    public = {"node": {"public": True}, **blocks}
    site, a = start(lab, **public)
    node = site[0]
    assert verdict(a.submit("in", "hi")) == "accepted" and site.api.get("/v1/status")["public"] is True

    def check(**blocks):
        node.write_config(config(plain("leak", "a:in", "signal:x"), plugins={"b": {}}, **blocks))
        return run([built("switchyardd"), "--config", node.config_path, "--check-config"], check=False)

    refused = check(**public)
    assert refused.returncode == 1 and re.search("signal.*egress", refused.stderr)
    # There, the list binds only a node that says that it is public.
    assert check(**blocks).returncode == 0
