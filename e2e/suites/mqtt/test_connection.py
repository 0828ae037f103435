"""TLS, credentials, dead links and several copies of the adapter."""

import json
import re
import shutil
import time

import pytest

from harness import TIMEOUT, built, installed, policy, run, stays, wait_equal, wait_for
from suites.mqtt.rig import ROUTES, VERSIONS, connections, received, settings, start, wait_detail
from suites.support import apply, config, mqtt_traffic, plain, wait_health, wait_none_lost

PASSWORD = "correct horse: battery@staple"


def tls_broker(lab, certificates, *extra):
    """A broker with a second, TLS listener, and that listener's URL."""
    port = lab.port()
    files = [f"cafile {certificates.ca}", f"certfile {certificates.cert}", f"keyfile {certificates.key}"]
    return lab.mosquitto(f"listener {port} 127.0.0.1", *files, *extra), f"mqtts://127.0.0.1:{port}"


def node_at(lab, broker, url, **options):
    spec = settings(broker, **{key: str(value) for key, value in options.items()})
    spec["plugins"]["mqtt"]["config"]["broker"] = url
    return lab.node(spec)


@pytest.fixture
def guarded(lab):
    passwords = lab.folder() / "passwords"
    run([installed("mosquitto_passwd"), "-b", "-c", passwords, "bridge", PASSWORD])
    return lab.mosquitto("allow_anonymous false", f"password_file {passwords}")


@VERSIONS
def test_tls_with_a_client_certificate(lab, version):
    certificates = lab.certificates()
    broker, url = tls_broker(lab, certificates, "require_certificate true")
    cert, key = certificates.issue("client")
    files = {"ca_file": certificates.ca, "client_cert_file": cert, "client_key_file": key}
    node = node_at(lab, broker, url, protocol=version, **files)
    out = lab.subscriber(broker, "out")
    wait_health(node, "mqtt")

    broker.publish("in/a", "up")
    node.api.send("api:outbox", "down")

    assert (received(node, 1), out.wait_count(1)) == (["up"], ["down"])


@pytest.mark.parametrize("rule", ["requireEncryption", "requireSignature"])
def test_tls_to_the_broker_vouches_for_no_message(lab, rule):
    certificates = lab.certificates()
    broker, url = tls_broker(lab, certificates)
    node = node_at(lab, broker, url, ca_file=certificates.ca)
    apply([node], policy("strict", **{rule: True}))
    wait_health(node, "mqtt")

    broker.publish("in/a", "up")

    wait_equal(lambda: [letter["reason"] for letter in node.api.deliveries(state="dead_letter")], ["POLICY_DENIED"])


@VERSIONS
def test_a_broker_from_another_authority_is_refused_until_the_ca_file_is_replaced(lab, version):
    certificates, ca_file = lab.certificates(), lab.certificates().ca
    broker, url = tls_broker(lab, certificates)
    node = node_at(lab, broker, url, protocol=version, ca_file=ca_file)

    assert wait_detail(node, "invalid peer certificate")["health"] == "down"
    assert connections(broker) == 0

    shutil.copy(certificates.ca, ca_file)
    wait_health(node, "mqtt")


def test_a_certificate_for_another_host_is_refused(lab):
    certificates = lab.certificates(["DNS:broker.invalid"])
    node = node_at(lab, *tls_broker(lab, certificates), ca_file=certificates.ca)

    wait_detail(node, "not valid for name")


def test_a_missing_client_certificate_and_the_wrong_scheme_are_explained(lab):
    certificates = lab.certificates()
    broker, url = tls_broker(lab, certificates, "require_certificate true")

    wait_detail(node_at(lab, broker, url, ca_file=certificates.ca), "client")
    wait_detail(node_at(lab, broker, url.replace("mqtts", "mqtt")), "check the scheme and port")


@VERSIONS
def test_credentials(lab, guarded, version):
    node = start(lab, guarded, protocol=version, username="bridge", password=PASSWORD)

    guarded.publish("in/a", "hello", "-u", "bridge", "-P", PASSWORD)

    assert received(node, 1) == ["hello"]


@VERSIONS
def test_a_wrong_password_is_explained_and_retried_with_backoff(lab, guarded, version):
    started = time.monotonic()
    node = start(lab, guarded, health="down", protocol=version, username="bridge", password=f"not {PASSWORD}")

    wait_detail(node, "check `username` and `password`")
    guarded.wait_log("not authorised", count=5)

    assert time.monotonic() - started > 0.75
    assert node.log.count("refused the login") == 1
    assert PASSWORD not in node.log


def test_a_broker_that_starts_late_gets_what_waited(lab):
    broker = lab.mosquitto(start=False)
    node = start(lab, broker, health="down")
    wait_detail(node, "cannot reach the broker")
    node.api.send("api:outbox", "waited")

    broker.start()

    wait_equal(node.api.queue, {"delivered": 1})
    assert node.api.plugin("mqtt")["restarts"] == 0


def test_a_link_that_dies_silently_is_noticed_in_both_versions(lab, broker):
    link = lab.proxy(broker.port)
    options = {"through": link, "keep_alive_secs": 5}
    nodes = [start(lab, broker, protocol=version, client_id=version, **options) for version in ("5", "3.1.1")]

    link.hold()
    broker.publish("in/a", "meanwhile")
    for node in nodes:
        wait_detail(node, "did not answer in time")
    link.cut()
    link.restore()

    assert [received(node, 1) for node in nodes] == [["meanwhile"]] * 2


def test_an_adapter_without_topics_only_publishes(lab, broker):
    spec = {"plugin": "mqtt", "config": {"broker": broker.url}}
    node = lab.node(config(ROUTES[1], plugins={"mqtt": spec}))
    out = lab.subscriber(broker, "out")

    node.api.send("api:outbox", "hello")

    assert out.wait_count(1) == ["hello"]


@VERSIONS
def test_copies_of_the_adapter_take_turns_with_one_client_id(lab, broker, version):
    node = lab.node(config(plain("bridge", "mqtt:in", "mqtt:out")))
    token, out = node.api.adapter_token("mqtt"), lab.subscriber(broker, "out")

    def copy():
        options = {"broker": broker.url, "topics": ["in"], "protocol": version}
        adapter = lab.remote_adapter("relayfabric-mqtt", "mqtt", options, [node], token)
        adapter.wait_log("attached")
        return adapter

    old = copy()
    wait_health(node, "mqtt")
    with mqtt_traffic(broker, "in") as traffic:
        new = copy()
        traffic.flow()
        stays(lambda: connections(broker), 1, seconds=0.5)
        assert old.stop() == 0
        new.wait_log("connected to the broker")
        traffic.flow()

    wait_none_lost(traffic.acknowledged, lambda: out.texts)
    assert out.texts == traffic.acknowledged
    assert connections(broker) == 2


def test_an_adapter_whose_node_froze_lets_go_of_the_broker(lab, broker):
    link = lab.proxy(broker.port)
    node = lab.node(settings(broker, through=link), store="postgres", env={"SWITCHYARD_LEASE": "3s"})
    wait_health(node, "mqtt")

    with node.frozen():
        wait_for(lambda: link.connections == 0, what="the adapter to hang up")
        broker.publish("in/a", "meanwhile")

    assert received(node, 1) == ["meanwhile"]


@VERSIONS
def test_it_passes_the_conformance_check(broker, version):
    options = json.dumps({"broker": broker.url, "topics": ["in"], "protocol": version})
    check = [built("switchyardctl"), "plugin", "test", "--timeout", 30, "--config", options, built("relayfabric-mqtt")]

    with mqtt_traffic(broker, "in"):
        report = run(check, timeout=4 * TIMEOUT).stdout

    assert {"send", "inbound", "ack", "credit", "checkpoints", "repeat", "lease-expiry", "drain"} <= set(
        re.findall(r"(\S+) +pass ", report)
    )


def test_it_attaches_over_tls_with_a_token_file_and_only_to_a_router_that_it_trusts(lab, broker):
    certificates = lab.certificates()
    node = lab.node(config(*ROUTES), tls=certificates)
    (token_file := lab.folder() / "token").write_text(node.api.adapter_token("mqtt") + "\n")

    def copy(ca_file):
        env = {"SWITCHYARD_TOKEN_FILE": str(token_file), "SWITCHYARD_CA_FILE": str(ca_file)}
        options = {"broker": broker.url, "topics": ["in"]}
        return lab.remote_adapter("relayfabric-mqtt", "mqtt", options, [node], token="", env=env)

    copy(lab.certificates().ca).wait_log("TLS failed: invalid peer certificate")
    assert connections(broker) == 0

    copy(certificates.ca)
    wait_health(node, "mqtt")
    broker.publish("in", "hello")
    assert received(node, 1) == ["hello"]
