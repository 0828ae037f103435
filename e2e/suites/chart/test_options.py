"""Each value reaches the place where it has its effect."""

import json
import re

import pytest

from suites.chart.rendering import CHART, by_name, profile

EVERYTHING = profile("everything")
WORKLOADS = {
    "router": EVERYTHING["router"],
    "operator": EVERYTHING["operator"],
    "postgres": EVERYTHING["postgres"]["trial"],
    "nats": EVERYTHING["nats"]["trial"],
}


def image_of(values):
    return "{registry}/{repository}:{tag}@{digest}".format(**values)


def components(peers):
    return [peer["podSelector"]["matchLabels"]["app.kubernetes.io/component"] for peer in peers]


def test_by_default_nothing_is_exposed_and_the_operator_makes_every_secret(rendered):
    output = rendered()
    assert {name: each["spec"]["replicas"] for name, each in output.all("Deployment").items()} == {
        "switchyard-router": 2,
        "switchyard-operator": 2,
    }
    services = output.all("Service")
    assert services.keys() == {"switchyard-admin", "switchyard-nats", "switchyard-postgres"}
    assert {each["spec"].get("type", "ClusterIP") for each in services.values()} == {"ClusterIP"}
    assert "SWITCHYARD_PUBLIC_LISTEN" not in output.env("router")
    assert "--no-public-listener" in output.container("operator")["args"]
    created = {name for kind in ("keys", "token", "certificate", "password") for name in output.flags(f"create-{kind}")}
    used = [*output.env("router").values(), *output.secret_files("router").values()]
    assert created == {each[0] for each in used if isinstance(each, tuple)}
    assert "volumes" not in output.pods["operator"]["spec"]


def test_a_router_drains_and_is_never_restarted_for_want_of_postgres(rendered):
    for name, delay in [(None, 5), ("everything", 12), ("external", 0)]:
        router = rendered(name).container("router")
        assert router.get("lifecycle") == ({"preStop": {"sleep": {"seconds": delay}}} if delay else None)
        assert rendered(name).pods["router"]["spec"]["terminationGracePeriodSeconds"] > delay + 75
        paths = [router[f"{probe}Probe"]["httpGet"]["path"] for probe in ("startup", "liveness", "readiness")]
        assert paths == ["/healthz", "/healthz", "/readyz"]


def test_a_changed_setting_replaces_the_routers_alone(rendered, render):
    before, after = rendered().pods, render({"config": {"ttl": {"default": "6h"}}}).pods
    assert [component for component in before if before[component] != after[component]] == ["router"]


@pytest.mark.parametrize("component", WORKLOADS)
def test_a_workload_takes_its_own_overrides(rendered, component):
    values, output = WORKLOADS[component], rendered("everything")
    pod = output.pods[component]
    assert pod["metadata"]["labels"].items() >= (values["podLabels"] | EVERYTHING["commonLabels"]).items()
    annotations = values["podAnnotations"] | EVERYTHING["commonAnnotations"]
    assert pod["metadata"]["annotations"].items() >= annotations.items()
    for field in ("nodeSelector", "tolerations", "affinity", "priorityClassName"):
        assert pod["spec"][field] == values[field]
    assert pod["spec"]["securityContext"].items() >= values["podSecurityContext"].items()
    assert pod["spec"]["imagePullSecrets"] == EVERYTHING["imagePullSecrets"]
    image = values.get("image", EVERYTHING["image"])
    for container in pod["spec"].get("initContainers", []) + pod["spec"]["containers"]:
        assert (container["image"], container["imagePullPolicy"]) == (image_of(image), image["pullPolicy"])
        assert container["resources"] == values["resources"]
        assert container["securityContext"]["runAsNonRoot"]
    if "storage" in values:
        (claim,) = output.all("StatefulSet")[f"west-{component}"]["spec"]["volumeClaimTemplates"]
        assert claim["spec"]["storageClassName"] == values["storage"]["className"]
        assert claim["spec"]["resources"]["requests"]["storage"] == values["storage"]["size"]
    else:
        assert output.container(component)["env"][-1:] == values["extraEnv"]
        assert output.container(component)["volumeMounts"][-1:] == values["extraVolumeMounts"]
        assert pod["spec"]["volumes"][-1:] == values["extraVolumes"]
        budget = output.all("PodDisruptionBudget")[f"west-{component}"]["spec"]
        assert budget["maxUnavailable"] == values["podDisruptionBudget"]["maxUnavailable"]
        assert budget["selector"]["matchLabels"].items() <= pod["metadata"]["labels"].items()


def test_common_metadata_is_on_every_object_and_users_text_stays_text(rendered):
    output = rendered("everything")
    (extra,) = EVERYTHING["extraObjects"]
    assert extra in output.objects
    for each in (each for each in output.objects if each != extra):
        labels = EVERYTHING["commonLabels"] | {"app.kubernetes.io/name": "yard"}
        assert each["metadata"]["labels"].items() >= labels.items()
        assert each["metadata"]["annotations"].items() >= EVERYTHING["commonAnnotations"].items()
    assert json.loads(output.all("ConfigMap")["west-router"]["data"]["relayfabric.yaml"]) == EVERYTHING["config"]


def test_a_spread_constraint_counts_its_own_pods_unless_it_says_otherwise(rendered):
    output = rendered("everything")
    (router,), (operator,) = (output.pods[each]["spec"]["topologySpreadConstraints"] for each in ("router", "operator"))
    selector = output.all("Deployment")["west-router"]["spec"]["selector"]
    assert router == EVERYTHING["router"]["topologySpreadConstraints"][0] | {"labelSelector": selector}
    assert [operator] == EVERYTHING["operator"]["topologySpreadConstraints"]


def test_user_ids_can_be_left_to_the_platform(render):
    unset = {"podSecurityContext": dict.fromkeys(["runAsUser", "runAsGroup", "fsGroup"])}
    trial = {"trial": unset}
    output = render({"router": unset, "operator": unset | {"adapterUser": None}, "postgres": trial, "nats": trial})
    for pod in output.pods.values():
        assert not pod["spec"]["securityContext"].keys() & unset["podSecurityContext"].keys()
    assert output.flags("adapter-user") == []


def test_the_operator_is_told_how_to_run_adapters(rendered):
    output = rendered("everything")
    expected = {
        "name": ["west"],
        "router-url": ["https://west-admin.backbone.svc:443"],
        "image": [image_of(EVERYTHING["image"])],
        "image-pull-policy": ["Always"],
        "image-pull-secret": ["pull-a", "pull-b"],
        "adapter-user": ["1000660001"],
        "metrics-listen": ["[::]:9090"],
        "create-password": [],
    }
    assert {flag: output.flags(flag) for flag in expected} == expected
    names = {"west-admin.backbone.svc", "west-admin.backbone.svc.k8s.example", "localhost"}
    assert set(output.flags("certificate-name")) >= names | set(EVERYTHING["admin"]["tls"]["extraNames"])
    assert output.all("Deployment")["west-operator"]["spec"]["replicas"] == 3
    assert output.all("ServiceAccount")["yardmaster"]["metadata"]["annotations"]["example.org/role"] == "operator"
    assert output.all("RoleBinding")["west-operator"]["subjects"][0]["name"] == "yardmaster"
    assert output.pods["operator"]["spec"]["serviceAccountName"] == "yardmaster"


def test_trial_servers_and_routers_share_each_password(rendered):
    output = rendered("everything")
    router = output.env("router")
    assert router["NATS_PASSWORD"] == output.env("nats")["PASSWORD"] == ("own-nats", "password")
    assert router["PGPASSWORD"] == ("own-postgres", "password")
    assert by_name(output.pods["postgres"]["spec"]["volumes"])["password"]["secret"]["secretName"] == "own-postgres"


def test_each_listener_has_its_own_service_and_port_number(rendered):
    output = rendered("everything")
    for listener in ("admin", "public", "quic", "noise"):
        values, service = dict(EVERYTHING[listener]["service"]), output.all("Service")[f"west-{listener}"]
        assert service["metadata"]["annotations"].items() >= values.pop("annotations").items()
        assert (service["spec"] | service["spec"]["ports"][0]).items() >= values.items()
    ports = by_name(output.container("router")["ports"])
    assert len({port["containerPort"] for port in ports.values()}) == 5
    assert [name for name, port in ports.items() if port["protocol"] == "UDP"] == ["quic"]
    for listener in ("public", "quic", "noise"):
        assert (
            output.env("router")[f"SWITCHYARD_{listener.upper()}_LISTEN"] == f"[::]:{ports[listener]['containerPort']}"
        )
    assert output.env("router")["SWITCHYARD_LEASE"] == "20s"


def test_a_dead_drop_is_open_to_anyone_and_reaches_its_reviewer_under_network_policies(render):
    reviewer = {"to": [{"podSelector": {"matchLabels": {"app": "reviewer"}}}], "ports": [{"port": 8443}]}
    output = render({"public": {"enabled": True}, "networkPolicy": {"enabled": True, "routerEgress": [reviewer]}})
    policy = output.all("NetworkPolicy")["switchyard-router"]["spec"]
    port = by_name(output.container("router")["ports"])["public"]["containerPort"]

    assert {"ports": [{"port": port, "protocol": "TCP"}]} in policy["ingress"]
    assert reviewer in policy["egress"]
    assert "--no-public-listener" not in output.container("operator")["args"]


def test_peers_reach_the_routers_and_are_reached_only_once_a_listener_is_on(render):
    def router_policy(output):
        return output.all("NetworkPolicy")["switchyard-router"]["spec"]

    policies, ports = (
        {"networkPolicy": {"enabled": True}},
        [{"port": 4433, "protocol": "UDP"}, {"port": 4434, "protocol": "TCP"}],
    )
    off, on = render(policies), render(policies | {"quic": {"enabled": True}, "noise": {"enabled": True}})

    for output, is_open in ((off, False), (on, True)):
        assert [{"ports": [port]} in router_policy(output)["ingress"] for port in ports] == [is_open] * 2
        assert ({"ports": ports} in router_policy(output)["egress"]) == is_open
        assert ("SWITCHYARD_QUIC_LISTEN" in output.env("router")) == is_open


def test_a_load_balancer_for_peers_keeps_their_addresses_unless_told_otherwise(render):
    balanced = {"type": "LoadBalancer"}
    services = render(
        {
            "quic": {"enabled": True, "service": balanced},
            "noise": {"enabled": True, "service": balanced | {"externalTrafficPolicy": "Cluster"}},
            "admin": {"service": balanced},
        }
    ).all("Service")

    policies = [
        services[f"switchyard-{name}"]["spec"].get("externalTrafficPolicy") for name in ("quic", "noise", "admin")
    ]
    assert policies == ["Local", "Cluster", None]


def test_the_ingress_and_the_gateway_lead_only_to_the_public_listener(rendered):
    output, values = rendered("everything"), EVERYTHING["public"]
    ingress, route = output.all("Ingress")["west-public"], output.all("HTTPRoute")["west-public"]
    assert [each["metadata"]["annotations"]["example.org/way"] for each in (ingress, route)] == ["ingress", "gateway"]
    assert ingress["spec"]["ingressClassName"] == "front"
    assert ingress["spec"]["tls"] == [{"secretName": "public-tls", "hosts": values["ingress"]["hosts"]}]
    backends = {rule["host"]: [path["backend"] for path in rule["http"]["paths"]] for rule in ingress["spec"]["rules"]}
    public = [{"service": {"name": "west-public", "port": {"name": "public"}}}]
    assert backends == dict.fromkeys(values["ingress"]["hosts"], public)
    assert route["spec"] == {
        "parentRefs": values["gateway"]["parentRefs"],
        "hostnames": values["gateway"]["hosts"],
        "rules": [{"backendRefs": [{"name": "west-public", "port": 8000}]}],
    }


def test_the_autoscaler_alone_sets_the_number_of_routers(rendered):
    output = rendered("everything")
    scaler = output.all("HorizontalPodAutoscaler")["west-router"]["spec"]
    assert "replicas" not in output.all("Deployment")[scaler["scaleTargetRef"]["name"]]["spec"]
    assert (scaler["minReplicas"], scaler["maxReplicas"]) == (3, 9)
    assert scaler["metrics"][0]["resource"]["target"]["averageUtilization"] == 55
    assert scaler["behavior"] == EVERYTHING["router"]["autoscaling"]["behavior"]
    backlog = scaler["metrics"][1]["external"]
    assert backlog["target"] == {"type": "AverageValue", "averageValue": "500"}
    assert backlog["metric"]["selector"]["matchLabels"]["job"] in output.all("Service")


def test_alerts_watch_only_their_own_release_and_the_dashboard_is_whole(rendered):
    output = rendered("everything")
    (group,) = output.all("PrometheusRule")["west-alerts"]["spec"]["groups"]
    names = {rule["alert"] for rule in group["rules"]}
    assert "SwitchyardStoreDown" in names and "SwitchyardPeerDown" not in names
    jobs = {job for rule in group["rules"] for job in re.findall(r'(?:namespace="\w+", )?job="[^"]*"', rule["expr"])}
    assert jobs == {f'namespace="backbone", job="west-{name}-metrics"' for name in ("router", "operator")}
    holder = output.all("ConfigMap")["west-dashboard"]
    assert holder["metadata"]["labels"]["grafana_dashboard"] == "yes"
    (text,) = holder["data"].values()
    assert json.loads(text)["panels"] == json.loads((CHART / "files/dashboard.json").read_text())["panels"]


def test_clients_get_their_roles_and_both_programs_the_log_format(rendered):
    env = rendered("everything").env("router")
    assert env["SWITCHYARD_TLS_CLIENT_CA"] == ("staff-ca", "root.pem")
    assert env["SWITCHYARD_GRANTS"] == "cert:ci.example.org=route-admin cert:ops.example.org=operator,security-admin"
    assert env["SWITCHYARD_LOG_FORMAT"] == rendered("everything").env("operator")["SWITCHYARD_LOG_FORMAT"] == "json"


def test_each_monitor_finds_one_metrics_port(rendered):
    output = rendered("everything")
    assert output.all("ServiceMonitor").keys() == {"west-router", "west-operator"}
    for name, monitor in output.all("ServiceMonitor").items():
        assert monitor["metadata"]["labels"]["release"] == "prometheus"
        assert monitor["spec"]["endpoints"] == [{"port": "metrics", "path": "/metrics", "interval": "15s"}]
        found = [
            service["metadata"]["name"]
            for service in output.all("Service").values()
            if monitor["spec"]["selector"]["matchLabels"].items() <= service["metadata"]["labels"].items()
            and "metrics" in by_name(service["spec"]["ports"])
        ]
        assert found == [f"{name}-metrics"]


def test_network_policies_let_only_routers_reach_the_servers(rendered):
    values = EVERYTHING["networkPolicy"]
    policies = {name: each["spec"] for name, each in rendered("everything").all("NetworkPolicy").items()}
    assert [policy["policyTypes"] for policy in policies.values()] == [["Ingress", "Egress"]] * 4
    for server in ("west-postgres", "west-nats"):
        assert [components(rule["from"]) for rule in policies[server]["ingress"]] == [["router"]]
        assert "egress" not in policies[server]
    sources = {rule["ports"][0]["port"]: rule.get("from") for rule in policies["west-router"]["ingress"]}
    admin = sources.pop(8443)
    assert (components(admin[:3]), admin[3:]) == (["operator", "test", "adapter"], values["adminFrom"])
    assert sources == {8080: None, 4433: None, 4434: None, 9090: values["metricsFrom"]}
    dns, *servers, peers = policies["west-router"]["egress"]
    assert [peers] == values["peerEgress"]
    assert dns == {"ports": [{"port": 53, "protocol": "UDP"}, {"port": 53, "protocol": "TCP"}]}
    assert [components(rule["to"]) for rule in servers] == [["postgres"], ["nats"]]
    operator_dns, routers, *rest = policies["west-operator"]["egress"]
    assert (operator_dns, components(routers["to"]), rest) == (dns, ["router"], values["apiServerEgress"])


def test_what_the_user_brings_is_used_and_not_made(rendered):
    output = rendered("external")
    kinds = {"ConfigMap", "Deployment", "NetworkPolicy", "Pod", "Route", "Service"}
    assert {each["kind"] for each in output.objects} == kinds
    assert not [word for word in output.container("operator")["args"] if word.startswith("--create")]
    assert output.flags("token-secret") + output.flags("tls-secret") == ["own-token", "own-tls"]
    assert output.all("Deployment")["switchyard-router"]["spec"]["replicas"] == 20
    assert output.secret_files("router")["/etc/switchyard/keys/identity/node.key"] == ("own-keys", "node.key")
    expected = {
        "SWITCHYARD_ADMIN_TOKEN_FILE": ("own-token", "token"),
        "SWITCHYARD_TLS_KEY": ("own-tls", "tls.key"),
        "SWITCHYARD_DATABASE_URL": "postgres://yard@db.example:5432/yard",
        "PGPASSWORD": ("db-login", "pw"),
        "PGSSLMODE": "verify-ca",
        "PGSSLROOTCERT": ("db-ca", "root.pem"),
        "PGSSLKEY": ("db-client", "tls.key"),
        "SWITCHYARD_NATS_URL": "tls://a.example:4222,tls://b.example:4222",
        "SWITCHYARD_NATS_CREDS": ("nats-login", "user.creds"),
        "SWITCHYARD_NATS_CA_FILE": ("nats-ca", "root.pem"),
        "SWITCHYARD_NATS_KEY": ("nats-client", "tls.key"),
    }
    assert output.env("router").items() >= expected.items()
    egress = output.all("NetworkPolicy")["switchyard-router"]["spec"]["egress"]
    assert egress[1:] == profile("external")["networkPolicy"]["routerEgress"]


def test_urls_can_come_from_secrets(rendered):
    env = rendered("secret-urls").env("router")
    assert (env["SWITCHYARD_DATABASE_URL"], env["SWITCHYARD_NATS_URL"]) == (("db", "dsn"), ("bus", "servers"))
    assert env["PGSSLMODE"] == "verify-full"


def test_cloudnativepg_is_verified_and_its_authoritys_key_is_not_mounted(rendered, render):
    output = rendered("operators")
    env = output.env("router")
    assert (env["SWITCHYARD_DATABASE_URL"], env["PGSSLMODE"]) == (("ledger-app", "uri"), "verify-full")
    assert [key for secret, key in output.secret_files("router").values() if secret == "ledger-ca"] == ["ca.crt"]
    assert "SWITCHYARD_NATS_URL" not in env and not output.all("StatefulSet")
    _, database = output.all("NetworkPolicy")["switchyard-router"]["spec"]["egress"]
    assert database["to"] == [{"podSelector": {"matchLabels": {"cnpg.io/cluster": "ledger"}}}]

    cnpg = {"cluster": "ledger", "appSecret": "login", "caSecret": "roots"}
    env = render({"postgres": {"mode": "cnpg", "cnpg": cnpg}}).env("router")
    assert (env["SWITCHYARD_DATABASE_URL"], env["PGSSLROOTCERT"]) == (("login", "uri"), ("roots", "ca.crt"))


def test_cert_manager_can_issue_the_admin_certificate(rendered):
    output = rendered("operators")
    certificate = output.all("Certificate")["switchyard-admin"]["spec"]
    assert certificate["issuerRef"] == {"name": "internal", "kind": "ClusterIssuer"}
    assert {"switchyard-admin.backbone.svc", "admin.example.org"} <= set(certificate["dnsNames"])
    assert certificate["ipAddresses"] == ["127.0.0.1", "192.0.2.7"]
    assert output.env("router")["SWITCHYARD_TLS_CERT"] == (certificate["secretName"], "tls.crt")
    assert (output.flags("tls-secret"), output.flags("create-certificate")) == ([certificate["secretName"]], [])
