"""The API server's verdict on the chart, with the options that the rest of the suite leaves off."""

import shutil

import pytest
import yaml

from suites.chart.rendering import CHART, PROFILES, Rendered

#: Their definitions come with other projects, which the cluster does not have.
FOREIGN = ("Certificate", "HTTPRoute", "PrometheusRule", "ServiceMonitor")
#: With these a release starts no pod.
IDLE = "router.replicas=0,operator.replicas=0,nats.mode=none,postgres.mode=cnpg,postgres.cnpg.cluster=none"


@pytest.mark.parametrize("name", PROFILES)
def test_every_option_passes_a_server_side_dry_run(kube, name):
    output = Rendered(kube.helm("template", "dry", CHART, "--values", PROFILES[name]).stdout)
    objects = [each for each in output.objects if each["kind"] not in (*FOREIGN, "CustomResourceDefinition")]
    # Pod Security is enforced on pods and not on their templates. A dry run makes no account or claim for them.
    for component, pod in output.pods.items():
        spec = pod["spec"] | {"serviceAccountName": "default"}
        spec["volumes"] = spec.get("volumes", []) + [{"name": "data", "emptyDir": {}}] * (
            component in ("nats", "postgres")
        )
        objects.append({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": component}, "spec": spec})
    done = kube.apply(*objects, dry_run=True)
    assert done.stdout.count("(server dry run)") == len(objects)
    assert done.stderr == ""


def test_a_release_leaves_others_crds_alone_and_shares_its_namespace_with_no_other(kube):
    kube = kube.new_namespace(f"{kube.namespace}-twice")
    before = kube.get("customresourcedefinition", "routes.switchyard.dev")["metadata"]
    notes = kube.helm("install", "first", CHART, "--set", IDLE).stdout
    try:
        assert "this release does not upgrade them" in notes
        assert f"helm test -n {kube.namespace} first" in notes
        refused = kube.helm("install", "second", CHART, "--set", IDLE, check=False)
        assert refused.returncode != 0 and "a namespace holds one backbone" in refused.stderr
        assert "the release first" in refused.stderr
        kube.helm("upgrade", "first", CHART, "--set", IDLE)
    finally:
        kube.helm("uninstall", "first")
    assert kube.get("customresourcedefinition", "routes.switchyard.dev")["metadata"] == before


def test_a_crd_is_upgraded_can_change_hands_and_is_never_deleted(kube, tmp_path):
    # A kind of its own, since the rest of the suite is using the real ones.
    name, chart = "copies.test.switchyard.dev", tmp_path / "chart"
    shutil.copytree(CHART, chart, ignore=shutil.ignore_patterns("crds"))
    (chart / "files/crds").mkdir()
    crd = yaml.safe_load((CHART / "files/crds/quotas.yaml").read_text())
    crd["metadata"]["name"], crd["spec"]["group"] = name, name.partition(".")[2]
    old, new = (kube.new_namespace(f"{kube.namespace}-{each}") for each in ("old", "new"))

    def release(where, short_name, *options):
        crd["spec"]["names"] = {"kind": "Copy", "plural": "copies", "shortNames": [short_name]}
        (chart / "files/crds/quotas.yaml").write_text(yaml.safe_dump(crd))
        where.helm("upgrade", "--install", "yard", chart, "--set", IDLE, *options)
        return kube.get("customresourcedefinition", name)["spec"]["names"]["shortNames"]

    try:
        assert release(old, "one") == ["one"]
        assert release(old, "two") == ["two"]
        assert release(new, "three") == ["two"]
        assert release(new, "four", "--set", "crds.adopt=true", "--take-ownership", "--force-conflicts") == ["four"]
        assert release(old, "five") == ["four"]
        for each in (old, new):
            each.helm("uninstall", "yard")
        assert "deletionTimestamp" not in kube.get("customresourcedefinition", name)["metadata"]
    finally:
        kube.delete("customresourcedefinition", name)
