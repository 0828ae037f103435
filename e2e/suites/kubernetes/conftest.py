"""One cluster and one installation for the whole suite. See docs/testing.md."""

import json
import os

import pytest

from harness.fixtures import skip_if_unavailable
from harness.kube_cluster import kube_cluster
from suites.kubernetes import images
from suites.kubernetes.backbone import NAMESPACE, RELEASE, Backbone, Traffic, name_of
from suites.kubernetes.terminal import Terminal

KEEP = os.environ.get("SWITCHYARD_E2E_KEEP") == "1"


def needs_pods(request):
    return any("installation" in item.fixturenames for item in request.session.items)


def traces_of_switchyard(kube):
    """Whatever the suite would make outside a namespace."""
    names = kube.kubectl("get", "namespaces,customresourcedefinitions", "-o", "name").stdout.split()
    return [name for name in names if name.startswith(f"namespace/{NAMESPACE}") or name.endswith(".switchyard.dev")]


@pytest.fixture(scope="session")
def cluster(request):
    with skip_if_unavailable(), kube_cluster(pods=needs_pods(request)) as cluster:
        if cluster.disposable or KEEP:
            yield cluster
            return
        if found := traces_of_switchyard(cluster.kube):
            pytest.fail(f"the suite needs a cluster without Switchyard, and this one has {found}", pytrace=False)
        yield cluster
        if made := traces_of_switchyard(cluster.kube):
            cluster.kube.delete("--wait=false", *made)


@pytest.fixture(scope="session")
def installation(cluster, tmp_path_factory):
    """What the README's commands leave: the chart, a broker, the Adapter `mqtt` and the Route `field-to-ops`."""
    backbone = Backbone(cluster.kube.within(NAMESPACE))
    if not KEEP or backbone.kube.helm("status", RELEASE, check=False).returncode != 0:
        images.build_all(cluster, tmp_path_factory.mktemp("images"))
        try:
            backbone.readme("install")
            backbone.readme("apply")
        except AssertionError as failure:
            pytest.fail("\n".join([str(failure), *(text for _, text in evidence(backbone))]), pytrace=False)
    return backbone


@pytest.fixture(scope="session")
def kube(request, cluster):
    """A namespace that enforces `restricted` and has no operator, in a cluster that has the CRDs."""
    # Helm would refuse CRDs that somebody else had installed.
    if needs_pods(request):
        request.getfixturevalue("installation")
    else:
        cluster.kube.install_crds()
    return cluster.kube.new_namespace(f"{NAMESPACE}-bare")


@pytest.fixture
def backbone(installation):
    yield installation
    before, panic, after = installation.logs().partition("panicked at")
    assert not panic, f"{before[-1000:]}{panic}{after[:1000]}"


@pytest.fixture
def apply(backbone):
    """Applies objects, and deletes them after the test."""
    applied = {}

    def apply(*objects):
        applied.update({(each["kind"], name_of(each)): each for each in objects})
        backbone.kube.apply(*objects)

    yield apply
    if applied:
        listed = {"apiVersion": "v1", "kind": "List", "items": list(applied.values())}
        backbone.kube.kubectl("delete", "--ignore-not-found", "--wait=false", "-f", "-", input=json.dumps(listed))


@pytest.fixture
def traffic(backbone, lab):
    traffic = Traffic(backbone.kube, lab)
    try:
        traffic.wait_flowing()
        yield traffic
    finally:
        traffic.stop()


@pytest.fixture
def terminal(backbone, lab):
    return Terminal(backbone.kube, lab)


@pytest.fixture
def own_node(cluster):
    """For a test that changes the node or its network."""
    if not cluster.local:
        pytest.skip("it changes the node, which the suite does only to e2e/test-cluster")
    return cluster.kube


def evidence(backbone):
    def listed(*args):
        done = backbone.kube.kubectl("get", *args, check=False)
        return "\n".join(line[:300] for line in (done.stdout + done.stderr).splitlines()[-40:])

    return [
        ("pods", listed("pods")),
        ("resources", listed("routes.switchyard.dev,adapters.switchyard.dev", "-o", "wide")),
        ("warnings", listed("events", "--field-selector", "type=Warning", "--sort-by", "lastTimestamp")),
        ("logs", backbone.logs(20)),
    ]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.failed and report.when == "call" and (backbone := item.funcargs.get("backbone")):
        report.sections += evidence(backbone)
    return report
