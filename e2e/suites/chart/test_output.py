"""What holds for the chart's output, whatever the values."""

import re

import pytest
import yaml

from harness import REPOSITORY, run
from suites.chart.rendering import CHART, PROFILES, Rendered, profile

every_profile = pytest.mark.parametrize("name", [None, *PROFILES])


def values_of(name):
    return ["--values", PROFILES[name]] if name else []


def leaves(values, prefix=""):
    for key, value in values.items():
        if isinstance(value, dict) and value:
            yield from leaves(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


@every_profile
def test_two_renders_are_identical_and_hold_no_secret(template, rendered, name):
    assert template({}, *values_of(name)).stdout == rendered(name).text
    assert not rendered(name).all("Secret")


@every_profile
def test_helm_finds_no_fault(helm, name):
    assert "0 chart(s) failed" in run([helm, "lint", "--strict", CHART, *values_of(name)]).stdout


@every_profile
def test_every_pod_is_restricted_and_only_the_operator_has_a_token(rendered, name):
    assert {"router", "operator", "test"} <= rendered(name).pods.keys()
    for component, pod in rendered(name).pods.items():
        spec = pod["spec"]
        assert spec["securityContext"]["runAsNonRoot"] and spec["securityContext"]["runAsUser"] > 0
        assert spec["securityContext"]["seccompProfile"] == {"type": "RuntimeDefault"}
        assert spec["automountServiceAccountToken"] == (component == "operator")
        assert not [field for field in spec if field.startswith("host")]
        for volume in spec.get("volumes", []):
            assert volume.keys() <= {"name", "configMap", "emptyDir", "projected", "secret"}
        for container in spec.get("initContainers", []) + spec["containers"]:
            context = container["securityContext"]
            assert context["allowPrivilegeEscalation"] is False and context["readOnlyRootFilesystem"]
            assert context["capabilities"] == {"drop": ["ALL"]}
            assert container["resources"]["limits"]["memory"]
            # A subPath would never see a renewed certificate.
            assert not [mount for mount in container.get("volumeMounts", []) if "subPath" in mount]


@every_profile
def test_every_service_leads_to_a_port_of_exactly_one_workload(rendered, name):
    for service in rendered(name).all("Service").values():
        selector = service["spec"]["selector"].items()
        (component,) = [c for c, pod in rendered(name).pods.items() if selector <= pod["metadata"]["labels"].items()]
        ports = {(port["name"], port["protocol"]) for port in rendered(name).container(component)["ports"]}
        (port,) = service["spec"]["ports"]
        assert (port["targetPort"], port["protocol"]) in ports


@every_profile
def test_only_the_crds_are_outside_the_namespace(rendered, name):
    outside = [each for each in rendered(name).objects if each["metadata"].get("namespace") != "backbone"]
    assert {each["kind"] for each in outside if each["metadata"]["name"] != "extra"} <= {"CustomResourceDefinition"}


def test_the_crds_are_the_generated_ones_and_are_kept_also_from_a_package(helm, tmp_path):
    run([helm, "package", CHART, "--destination", tmp_path])
    crds = Rendered(run([helm, "template", *tmp_path.glob("*.tgz")]).stdout).all("CustomResourceDefinition")
    generated = [yaml.safe_load(path.read_text()) for path in (REPOSITORY / "crds").glob("*.yaml")]
    assert len(generated) == 6
    assert {name: crd["spec"] for name, crd in crds.items()} == {c["metadata"]["name"]: c["spec"] for c in generated}
    assert {crd["metadata"]["annotations"]["helm.sh/resource-policy"] for crd in crds.values()} == {"keep"}


def test_the_role_names_every_kind_and_no_wildcard(rendered):
    rules = rendered().all("Role")["switchyard-operator"]["rules"]
    allowed = {(resource, verb) for rule in rules for resource in rule["resources"] for verb in rule["verbs"]}
    for crd in rendered().all("CustomResourceDefinition").values():
        plural = crd["spec"]["names"]["plural"]
        assert {verb for resource, verb in allowed if resource == plural} == {"get", "list", "watch"}
        assert (f"{plural}/status", "patch") in allowed
    assert "*" not in str(rules)


def test_it_works_as_a_dependency(helm, tmp_path):
    (tmp_path / "Chart.yaml").write_text("{apiVersion: v2, name: site, version: 1.0.0}")
    (tmp_path / "values.yaml").write_text("{global: {a: b}, switchyard: {router: {replicas: 3}}}")
    run([helm, "package", CHART, "--destination", tmp_path / "charts"])
    output = Rendered(run([helm, "template", "site", tmp_path]).stdout)
    assert output.all("Deployment")["site-switchyard-router"]["spec"]["replicas"] == 3


@pytest.mark.parametrize("release", ["a", "true", "v1.2", "x" * 53, f"{'x' * 39}-switchyard"])
def test_any_release_gets_names_that_kubernetes_takes(render, release):
    output = render({"crds": {"enabled": False}}, release=release)
    for each in output.objects:
        assert re.fullmatch(r"[a-z]([-a-z0-9]{0,50}[a-z0-9])?", each["metadata"]["name"])
        assert each["metadata"]["labels"]["app.kubernetes.io/instance"] == release
    # The same in every release, which is what makes a second one in a namespace collide.
    assert output.all("ConfigMap")["switchyard-backbone"]["data"] == {"release": release}


def test_the_version_is_the_workspaces():
    version = re.search(r'(?m)^version = "(.*)"', (REPOSITORY / "Cargo.toml").read_text())[1]
    assert yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"] == version


def test_every_value_is_in_the_manual_and_in_a_profile():
    defaults = dict(leaves(yaml.safe_load((CHART / "values.yaml").read_text())))
    changed = {path for name in PROFILES for path, value in leaves(profile(name)) if value != defaults.get(path)}
    manual = set(re.findall(r"\w+", " ".join(re.findall(r"`([^`]+)`", (REPOSITORY / "docs/chart.md").read_text()))))
    # Any other security context is not restricted, and test_options.py sets the names that have a default.
    exempt = r"^securityContext|runAsNonRoot|seccompProfile|cnpg\.\w+Secret"
    paths = [path for path in defaults if not re.search(exempt, path)]
    assert [path for path in paths if not any(f"{each}.".startswith(f"{path}.") for each in changed)] == []
    assert [path for path in paths if not manual >= set(path.split("."))] == []
