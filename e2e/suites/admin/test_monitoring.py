"""The chart's dashboard and alerts, against a real Prometheus; and the log as JSON."""

import json
import re
from contextlib import closing

import pytest
import yaml

from harness import EXTENSIONS, REPOSITORY, Api, Lab, built, dead_drop, installed, manifests, run, wait_equal, wait_for
from harness.sites import Site, connect
from harness.sites import lone as listening
from suites.admin.common import HOSTILE
from suites.chart.rendering import CHART
from suites.radio.test_airtime import gateway, tune_in
from suites.support import config, mqtt, plain, wait_health

RULES = {
    rule["alert"]: rule for rule in yaml.safe_load((CHART / "files/alerts.yaml").read_text())["groups"][0]["rules"]
}
DASHBOARD = json.loads((CHART / "files/dashboard.json").read_text())
PANELS = [target["expr"] for panel in DASHBOARD["panels"] for target in panel.get("targets", [])]


def operator_without_a_cluster(lab):
    """It serves its metrics all the same."""
    port, kubeconfig = lab.port(), lab.folder() / "kubeconfig"
    cluster = {"name": "c", "cluster": {"server": f"http://127.0.0.1:{lab.port()}"}}
    contexts = [{"name": "c", "context": {"cluster": "c"}}]
    kubeconfig.write_text(json.dumps({"clusters": [cluster], "contexts": contexts, "current-context": "c"}))
    flags = ["--name=x", "--image=x", "--token-secret=x", f"--router-url=http://127.0.0.1:{lab.port()}"]
    command = [built("switchyard-operator"), *flags, f"--metrics-listen=127.0.0.1:{port}"]
    lab.spawn("operator", command, env={"KUBECONFIG": str(kubeconfig)})
    return port


@pytest.fixture(scope="module")
def query():
    """Asks a Prometheus that scrapes a healthy node with a radio, a peer and a dead drop."""
    with closing(Lab()) as lab:
        node = gateway(lab)
        node.api.apply(manifests(dead_drop()))
        connect(Site("here", [node]), listening(lab, "there"))
        tune_in(node).send({"t": "gauges", "gauges": {"rssi": -90.0, "snr": 5.0}})
        node.plugin("mesh", EXTENSIONS)
        node.api.send("api:in", "hello")
        wait_equal(node.api.queue, {"delivered": 1})

        folder, port = lab.folder(), lab.port()
        jobs = [
            {
                "job_name": job,
                "static_configs": [{"targets": [f"127.0.0.1:{target}"]}],
                "authorization": {"credentials": node.api.token},
            }
            for job, target in [("switchyard", node.port), ("switchyard-operator", operator_without_a_cluster(lab))]
        ]
        (folder / "config").write_text(json.dumps({"global": {"scrape_interval": "1s"}, "scrape_configs": jobs}))
        flags = [f"--config.file={folder}/config", f"--storage.tsdb.path={folder}/data"]
        lab.spawn("prometheus", [installed("prometheus"), *flags, f"--web.listen-address=127.0.0.1:{port}"])

        def query(expression):
            for variable, value in [("$namespace", ".*"), ("$job", "switchyard"), ("$__rate_interval", "1m")]:
                expression = expression.replace(variable, value)
            return Api(port).get("/api/v1/query", query=expression)["data"]["result"]

        wait_for(lambda: Api(port).request("GET", "/-/ready").status == 200, what="Prometheus")
        wait_for(lambda: len(query("sum_over_time(up[1m]) >= 2")) == 2, what="two scrapes of each")
        yield query


def test_every_series_in_the_dashboard_and_the_alerts_exists_and_a_healthy_node_raises_none(query):
    expressions = [*PANELS, *(rule["expr"] for rule in RULES.values())]
    selectors = {found for expression in expressions for found in re.findall(r"\w+\{[^}]*\}", expression)}
    named = {name for expression in expressions for name in re.findall(r"(?:relayfabric|switchyard)_\w+", expression)}
    assert len(named) > 25 and named <= {selector.partition("{")[0] for selector in selectors}
    # An adapter has a series only for the state that it is in.
    healthy = [re.sub(r'state=~?"(offline|degraded)[^"]*"', 'state="healthy"', selector) for selector in selectors]
    wait_equal(lambda: [selector for selector in healthy if not query(selector)], [])
    wait_equal(lambda: [expression for expression in PANELS if not query(expression.removesuffix(" > 0"))], [])
    wait_equal(lambda: [name for name, rule in RULES.items() if query(rule["expr"])], ["SwitchyardOperatorStuck"])


#: For each alert, series that raise it: a name with labels, and values a minute apart.
CAUSES = {
    "SwitchyardNoRouter": {"up{}": "0x60"},
    "SwitchyardStoreDown": {"relayfabric_store_up{}": "0x60"},
    "SwitchyardFull": {"relayfabric_admitting{}": "1x60"},
    "SwitchyardAdapterDown": {'relayfabric_plugin_health{plugin="a", state="down"}': "1x60"},
    "SwitchyardAdapterDegraded": {'relayfabric_plugin_health{plugin="a", state="degraded"}': "1x60"},
    "SwitchyardPeerDown": {'relayfabric_federation_peer_up{peer="a"}': "0x60"},
    "SwitchyardMessagesGivenUp": {'relayfabric_deliveries_abandoned_total{reason="TTL_EXPIRED"}': "0x50 1x10"},
    "SwitchyardBacklog": {"relayfabric_due_backlog{}": "5000x60"},
    "SwitchyardSlowStore": {
        f'relayfabric_commit_latency_seconds_bucket{{le="{bound}"}}': values
        for bound, values in [("1.0935", "0x60"), ("3.2805", "0+5x60"), ("+Inf", "0+5x60")]
    },
    "SwitchyardNatsDown": {"relayfabric_conveyor_up{}": "0x60"},
    "SwitchyardAirtimeSpent": {
        'relayfabric_airtime_seconds{plugin="a", figure="used"}': "30x60",
        'relayfabric_airtime_seconds{plugin="a", figure="reserve"}': "6x60",
        'relayfabric_airtime_seconds{plugin="a", figure="budget"}': "36x60",
        'relayfabric_plugin_queue_depth{plugin="a"}': "3x60",
    },
    "SwitchyardAccessDenied": {'relayfabric_api_requests_total{status="401"}': "0+20x60"},
    "SwitchyardOperatorStuck": {"switchyard_operator_leader{}": "1x60", "switchyard_operator_routers_up{}": "0x60"},
}


def test_each_alert_fires_on_its_cause_and_has_its_remedy_in_the_manual(tmp_path):
    manual = (REPOSITORY / "docs/monitoring.md").read_text()
    assert CAUSES.keys() == RULES.keys() == set(re.findall(r"(?m)^\| `(Switchyard\w+)` \|.+\|.+\|$", manual))

    def case(name, series):
        job = "switchyard-operator" if "Operator" in name else "switchyard"
        given = [{"series": each.replace("{", f'{{job="{job}", '), "values": values} for each, values in series.items()]
        fired = {"expr": f'count(ALERTS{{alertname="{name}", alertstate="firing"}})', "eval_time": "59m"}
        return {"interval": "1m", "input_series": given, "promql_expr_test": [fired | {"exp_samples": [{"value": 1}]}]}

    cases = {"rule_files": [str(CHART / "files/alerts.yaml")], "tests": [case(*each) for each in CAUSES.items()]}
    (tmp_path / "cases.yaml").write_text(json.dumps(cases))
    run([installed("promtool"), "test", "rules", tmp_path / "cases.yaml"])


def test_the_due_backlog_counts_only_what_more_routers_could_help_with(lab):
    node = lab.node(config(plain("r", "api:in", "api:out slow:a away:a")))
    node.plugin("slow", EXTENSIONS)
    for number in range(7):
        node.api.send("api:in", str(number))
    wait_equal(lambda: node.metric("queue_depth", state="pending") + node.metric("queue_depth", state="attempting"), 21)
    wait_equal(lambda: node.metric("due_backlog"), 7)


def test_no_request_and_no_message_makes_a_new_series(lone):
    def series_after(number):
        for path in (f"/v1/messages/{number}", f"/v1/resources/route/r{number}", f"/nothing/{number}"):
            lone.api.request("GET", path)
        lone.api.request(f"X{number}", "/v1/status")
        lone.api.request("POST", "/v1/messages", json={"source": f"api:s{number}", "body": "x", "kind": f"k{number}"})
        lone.api.metrics()
        return {(name, *labels.items()) for name, labels, _ in lone.api.metrics().samples}

    assert series_after(1) == series_after(2)


def test_a_json_log_has_an_object_on_every_line_an_adapters_too(lab, broker):
    settings = config(plain("r", "mqtt:in radio:in", "api:out"), plugins={"mqtt": mqtt(broker, "in")})
    node = lab.node(settings, env={"SWITCHYARD_LOG_FORMAT": "json", "RUST_LOG": "debug"})
    wait_health(node, "mqtt")
    node.plugin("radio", EXTENSIONS).send({"t": "health", "state": "down", "detail": HOSTILE})
    wait_health(node, "radio", "down")
    node.stop()
    events = [json.loads(line) for line in node.log.splitlines()]
    assert all({"timestamp", "level", "message"} <= event.keys() for event in events)
    assert "ready" in [event["message"] for event in events] and "\x1b" not in node.log
