"""The examples do what their comments say. The routing suite runs mqtt-bridge.yaml, with the README."""

from harness import REPOSITORY, DropClient, Key, route, wait_for
from harness.drop import payload
from harness.edge import new_edge
from suites.support import wait_health


def example(name, replacements):
    text = (REPOSITORY / "examples" / name).read_text()
    for old, new in replacements.items():
        assert old in text
        text = text.replace(old, new)
    return text


def test_manifests_carry_alarms_in_and_commands_out(lab, broker):
    node = lab.node()
    devices = lab.subscriber(broker, "sensors/commands")
    node.ctl("apply", "-f", "-", input=example("manifests.yaml", {"mqtt://127.0.0.1:1883": broker.url}))
    broker.wait_subscribed("sensors/+/alarm")

    broker.publish("sensors/ridge/alarm", "smoke")
    node.ctl("send", "api:commands", "reset")

    (alarm,) = node.api.receive("alarms", 1)
    assert alarm["body"].endswith("smoke") and alarm["priority"] == "emergency"
    assert devices.wait_count(1) == ["reset"]


def test_two_brokers_share_one_chat(lab):
    local, regional = lab.mosquitto(), lab.mosquitto()
    urls = {"mqtt://127.0.0.1:1883": local.url, "mqtts://broker.example:8883": regional.url}
    node = lab.node(example("two-brokers.yaml", urls), env={"REGIONAL_PASSWORD": "hunter2"})
    here, there = lab.subscriber(local, "chat"), lab.subscriber(regional, "chat/pasadena")
    wait_health(node, "local")
    wait_health(node, "regional")

    local.publish("chat", "anyone?")
    assert there.wait_count(1)[0].endswith("]\nanyone?")
    regional.publish("chat/pasadena", "here")

    assert here.wait_count(2)[1].endswith("]\nhere")


def test_own_plugin_carries_short_messages_both_ways(lab):
    plugin = f"{REPOSITORY}/e2e/.venv/bin/python {REPOSITORY}/e2e/suites/conformance/python_sdk_plugin.py"
    node = lab.node(example("own-plugin.yaml", {"python3 radio.py": plugin}))

    node.ctl("send", "api:operator", "x" * 500)

    assert node.api.receive("log", 1)[0]["body"].endswith("x" * 100 + "…")


def test_dead_drop_seals_reports_to_a_key(lab):
    key, test_key = Key(), "d75a980182b10ab7d54bfed3c964073a0ee172f3daa62325af021a68f707511a"
    node = lab.node(example("dead-drop.yaml", {test_key: key.public}), public=True)
    drop = DropClient([node.public])

    node.ctl("send", "api:reports", "all quiet")

    wait_for(lambda: drop.ask("collect", key).status == 200, what="the report")
    (report,) = drop.collect(key)
    assert b"all quiet" in key.unseal(payload(report))


def test_public_node_splits_for_the_radio_denies_abuse_and_keeps_the_api_out(lab, broker):
    node = lab.node(example("public-node.yaml", {"mqtt://127.0.0.1:1883": broker.url}))
    radio = node.plugin("radio", settle=True)
    broker.wait_subscribed("chat/regional")

    broker.publish("chat/regional", "\u202eevil")
    broker.publish("chat/regional", "word " * 60)

    parts = radio.wait_bodies(2)
    assert [part[-5:] for part in parts] == ["(1/2)", "(2/2)"] and all(len(part.encode()) <= 200 for part in parts)
    assert [each["reason"] for each in node.api.deliveries(state="dead_letter")] == ["POLICY_DENIED"]
    refused = node.api.request("POST", "/v1/resources", json=route("tap", ["radio:longfast"], ["api:tap"]))
    assert refused.status == 422 and "no PublicService lists api under egress" in refused.text


def test_federation_carries_a_report_that_the_backbone_cannot_read(lab):
    address = f"127.0.0.1:{lab.port()}"
    hub = lab.node(args=["--quic-listen", address, "--noise-listen", address])
    ridge, coast = new_edge(lab, start=False), new_edge(lab, start=False)
    ids = {"1": hub.api.get("/v1/federation")["node_id"], "2": ridge.node_id, "3": coast.node_id}

    def filled(name, digits, others):
        return example(f"federation/{name}.yaml", {f"rf:{digit * 64}": ids[digit] for digit in digits} | others)

    assert hub.api.apply(filled("backbone", "23", {}))["warnings"] == []
    for edge, name, digits in ((ridge, "ridge", "13"), (coast, "coast", "12")):
        edge.write_config(filled(name, digits, {"hub.example.org:4433": address}))
        edge.start()

    sent = ridge.api.send("api:reports", "all quiet")

    assert coast.api.receive("reports", 1)[0]["body"].endswith("all quiet")
    assert hub.api.trace(sent["id"])["kind"] == "sealed"
