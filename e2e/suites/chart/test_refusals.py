"""A wrong value fails before anything is installed, and the error names it."""

import functools
import json
import re
import shutil

import pytest
import yaml

from harness import run
from suites.chart.rendering import CHART

POSTGRES = {"postgres.mode": "external", "postgres.external.url": "postgres://yard@db/yard"}
NATS = {"nats.mode": "external", "nats.external.url": "tls://nats:4222"}

WRONG_ALONE = {
    "fullnameOverride": "9lives",
    "commonLabels.team": "two words",
    "commonAnnotations.count": 3,
    "image.tag": 1.0,
    "image.digest": "sha256:abc",
    "image.repository": "switchyard:latest",
    "image.pullPolicy": "Sometimes",
    "imagePullSecrets": ["registry"],
    "crds.enabled": "yes",
    "config.hop_limit": 0,
    "config.ttl.default": "soon",
    "config.ttl.emergency": "0s",
    "config.retention_secs": "9999d",
    "config.node.name": "two\nlines",
    "config.node.public": "yes",
    "config.privacy.alias_length": 3,
    "config.privacy.location": "city",
    "config.privacy.minimum_security": "native",
    "config.federation.addresses": ["hub.example.org", "0.0.0.0:4433"],
    "config.federation.link_timeout_secs": 91,
    "config.discovery.mode": "lan",
    "config.retry.max_attempts": 2**32,
    "config.retry.jitter": 2,
    "keys.existingSecret": "My Keys",
    "admin.tls.extraNames": ["two words"],
    "admin.service.port": 70000,
    "public.service.type": "Ingress",
    "public.ingress.hosts": ["https://drop.example"],
    "router.replicas": -1,
    "router.lease": "11m",
    "router.podDisruptionBudget.maxUnavailable": 0,
    "router.resources.limits.memory": "1GB",
    "router.podSecurityContext.runAsUser": 0,
    "router.extraEnv": [{"name": "N", "value": 1}],
    "operator.adapterUser": 0,
    "postgres.mode": "sqlite",
    "postgres.external.sslMode": "prefer",
    "postgres.trial.storage.size": "8",
    "postgres.trial.image.tag": "",
    "nats.mode": "cnpg",
    "networkPolicy.adminFrom": [{}],
    "networkPolicy.apiServerEgress": [],
    "serviceMonitor.interval": 30,
    "logFormat": "xml",
}

#: The value that is blamed, and the values that were given.
CONTRADICTIONS = [
    ("commonLabels", {"commonLabels": {"app.kubernetes.io/name": "x"}}),
    ("router.podLabels", {"router.podLabels": {"app.kubernetes.io/component": "x"}}),
    ("crds.adopt", {"crds.adopt": True, "crds.enabled": False}),
    ("config.routes", {"config.routes": []}),
    ("admin.clients.caSecret.name", {"admin.clients.roles": {"ci": ["viewer"]}}),
    ("admin.clients.roles", {"admin.clients.caSecret.name": "staff"}),
    ("alerts.enabled", {"alerts.enabled": True}),
    ("alerts.without", {"alerts.without": ["SwitchyardNo"]}),
    ("router.autoscaling.targetDueBacklog", {"router.autoscaling.targetDueBacklog": 5}),
    ("config.federation.listen", {"config.federation.listen": "0.0.0.0:47000"}),
    ("config.federation.peers", {"config.federation.peers": []}),
    ("config.federation.addresses", {"config.federation.addresses": ["hub:4433"]}),
    ("config.federation.addresses", {"config.federation.addresses": ["noise://hub:4434"], "quic.enabled": True}),
    ("config.discovery.mode", {"config.discovery.mode": "public"}),
    ("config.ttl_default_secs", {"config.ttl_default_secs": 60, "config.ttl.default": "1h"}),
    ("admin.tls.existingSecret", {"admin.tls.existingSecret": "s", "admin.tls.certManager.enabled": True}),
    ("admin.tls.extraNames", {"admin.tls.existingSecret": "s", "admin.tls.extraNames": ["a.example"]}),
    ("admin.tls.certManager.issuerRef.name", {"admin.tls.certManager.enabled": True}),
    ("admin.tls.certManager.issuerRef", {"admin.tls.certManager.issuerRef.name": "ca"}),
    ("admin.service.nodePort", {"admin.service.nodePort": 30000}),
    ("quic.service.loadBalancerClass", {"quic.service.type": "NodePort", "quic.service.loadBalancerClass": "x"}),
    ("public.ingress.enabled", {"public.ingress.enabled": True}),
    ("public.gateway.enabled", {"public.gateway.enabled": True}),
    ("public.ingress.hosts", {"public.enabled": True, "public.ingress.enabled": True}),
    ("public.gateway.parentRefs", {"public.enabled": True, "public.gateway.enabled": True}),
    ("router.replicas", {"router.replicas": 13}),
    ("router.autoscaling.maxReplicas", {"router.autoscaling": {"enabled": True, "maxReplicas": 13}}),
    ("router.autoscaling.minReplicas", {"router.autoscaling": {"enabled": True, "minReplicas": 9}}),
    ("router.resources.requests.cpu", {"router.autoscaling.enabled": True, "router.resources": None}),
    ("router.extraEnv", {"router.extraEnv": [{"name": "SWITCHYARD_LISTEN", "value": ""}]}),
    ("router.extraVolumes", {"router.extraVolumes": [{"name": "keys", "emptyDir": {}}]}),
    ("operator.extraEnv", {"operator.extraEnv": [{"name": "POD_NAME", "value": "x"}]}),
    ("operator.serviceAccount.name", {"operator.serviceAccount.create": False}),
    (
        "operator.serviceAccount.annotations",
        {"operator.serviceAccount": {"create": False, "name": "a", "annotations": {"a": "b"}}},
    ),
    ("postgres.external.url", {"postgres.mode": "external"}),
    ("postgres.external.url", POSTGRES | {"postgres.external.urlSecret.name": "s"}),
    ("postgres.external.url", POSTGRES | {"postgres.mode": "trial"}),
    ("postgres.external.url", POSTGRES | {"postgres.external.url": "postgres://yard:hunter2@db/yard"}),
    ("postgres.external.url", POSTGRES | {"postgres.external.url": "postgres://db/yard?password=hunter2"}),
    ("postgres.external.url", POSTGRES | {"postgres.external.url": "postgres://db/yard?sslmode=disable"}),
    ("postgres.external.url", POSTGRES | {"postgres.external.url": "db:5432"}),
    ("postgres.external.caSecret", {"postgres.external.caSecret.name": "s"}),
    (
        "postgres.external.caSecret",
        POSTGRES | {"postgres.external.caSecret.name": "s", "postgres.external.sslMode": "require"},
    ),
    (
        "postgres.external.clientCertSecret",
        POSTGRES | {"postgres.external.clientCertSecret": "s", "postgres.external.sslMode": "disable"},
    ),
    ("postgres.external.sslMode", {"postgres.external.sslMode": "require"}),
    ("postgres.trial.existingSecret", POSTGRES | {"postgres.trial.existingSecret": "s"}),
    ("postgres.cnpg.cluster", {"postgres.mode": "cnpg"}),
    ("postgres.cnpg.cluster", {"postgres.cnpg.cluster": "ledger"}),
    ("nats.external.url", {"nats.mode": "external"}),
    ("nats.external.url", NATS | {"nats.external.url": "nats://hunter2@nats:4222"}),
    ("nats.external.url", NATS | {"nats.external.url": "http://nats:4222"}),
    ("nats.external.credsSecret", {"nats.mode": "none", "nats.external.credsSecret.name": "s"}),
    ("networkPolicy.routerEgress", NATS | {"networkPolicy.enabled": True}),
]


def nested(flat):
    values = {}
    for path, value in flat.items():
        *parents, last = path.split(".")
        functools.reduce(lambda level, key: level.setdefault(key, {}), parents, values)[last] = value
    return values


def refusal(template, flat, **options):
    done = template(nested(flat), check=False, **options)
    assert done.returncode != 0
    return done.stderr


def names(error, path):
    """Helm 4 writes a path with slashes, and Helm 3 with dots."""
    return re.search(path.replace(".", "[./]") + r"\b", error)


def test_each_value_that_is_wrong_alone_is_named(template):
    error = refusal(template, WRONG_ALONE)
    assert [path for path in WRONG_ALONE if not names(error, path)] == []


@pytest.mark.parametrize(("blamed", "values"), CONTRADICTIONS, ids=[blamed for blamed, _ in CONTRADICTIONS])
def test_a_contradiction_is_named_and_no_password_is_quoted(template, blamed, values):
    error = refusal(template, values)
    assert re.search(rf"\): {re.escape(blamed)}[:,] ", error), error
    assert "hunter2" not in error


def test_an_unknown_key_is_named_at_every_depth(template):
    def sections(values, prefix=""):
        yield prefix
        for key, value in values.items():
            if isinstance(value, dict) and value and key not in ("requests", "limits"):
                yield from sections(value, f"{prefix}{key}.")

    prefixes = [*sections(yaml.safe_load((CHART / "values.yaml").read_text())), "config.", "config.limits.global."]
    typos = {f"{prefix}typo{number}": 1 for number, prefix in enumerate(prefixes)}
    error = refusal(template, typos)
    assert [path for path in typos if not names(error, path.rpartition(".")[2])] == []


def test_a_release_whose_name_cannot_start_a_services_is_told_what_to_set(template):
    assert "fullnameOverride: " in refusal(template, {}, release="9lives")
    assert template({"fullnameOverride": "lives"}, release="9lives").stdout


def test_a_copy_of_the_chart_that_lost_its_crds_says_so(helm, tmp_path):
    shutil.copytree(CHART, tmp_path / "chart", ignore=shutil.ignore_patterns("crds"))
    assert "files/crds is empty" in run([helm, "template", tmp_path / "chart"], check=False).stderr
    run([helm, "template", tmp_path / "chart", "--values", "-"], input=json.dumps({"crds": {"enabled": False}}))
