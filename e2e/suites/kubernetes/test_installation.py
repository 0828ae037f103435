"""The README's steps, and what an installation keeps."""

import re
from functools import partial

from harness import route, wait_equal
from suites.kubernetes.backbone import ADAPTER, NAMESPACE, RELEASE, ROUTE, readme_blocks, readme_steps
from suites.pages import blocks, quoted


def test_the_readme_builds_the_image_that_the_chart_runs(backbone):
    rendered = backbone.kube.helm("template", RELEASE, "charts/switchyard").stdout
    (image,) = set(re.findall(r"switchyard:[\w.]+", readme_steps()["image"]))

    assert re.search(rf'image: "?{re.escape(image)}"?\n', rendered)


def test_a_message_crosses_the_broker_and_helm_test_passes(backbone):
    labels = backbone.kube.get("namespace", NAMESPACE)["metadata"]["labels"]
    assert labels["pod-security.kubernetes.io/enforce"] == "restricted"

    printed = backbone.readme("try")

    (shown,) = readme_blocks("text")
    assert re.match(re.escape(shown).replace("7F21", "[0-9A-F]{4}"), printed)
    assert re.search(r"Phase: +Succeeded", printed)
    assert "road is clear" not in backbone.logs()


def test_the_commands_in_the_charts_notes_work(backbone):
    notes = backbone.kube.helm("get", "notes", RELEASE).stdout
    commands = "\n".join(line for line in notes.splitlines() if line.startswith("  "))

    printed = backbone.kube.run(["bash", "-e", "-c", commands]).stdout
    backbone.kube.delete(ROUTE, "hello")

    assert "Hello" in printed and "field-to-ops" in printed


def test_helm_test_shows_its_message_and_leaves_nothing_behind(backbone):
    assert "received: helm test" in backbone.kube.helm("test", RELEASE, "--logs").stdout

    for kind in ("pod", ROUTE):
        wait_equal(partial(backbone.kube.get, kind, f"{RELEASE}-test"), None)


def test_ready_resources_have_all_four_conditions(backbone):
    for kind, name in ((ROUTE, "field-to-ops"), (ADAPTER, "mqtt")):
        conditions = backbone.kube.wait_ready(kind, name)

        assert {each["type"]: each["status"] for each in conditions.values()} == dict.fromkeys(
            ("Accepted", "ResolvedRefs", "Programmed", "Ready"), "True"
        )


def test_all_survives_an_uninstall_and_the_packaged_chart_routes_on(backbone, apply, terminal, tmp_path):
    apply(route("kept", ["api:kept-in"], ["api:kept-out"]))
    backbone.kube.wait_ready(ROUTE, "kept")
    backbone.send("kept-in", "from before")
    secrets, node_id = backbone.own_secrets(), backbone.ask("status")["node_id"]
    assert {"storage.key", "token", "tls.key", "password"} <= {key for data in secrets.values() for key in data}

    backbone.kube.helm("uninstall", RELEASE, "--wait")

    for component in ("router", "operator", "postgres"):
        backbone.wait_pods(component, 0)
    assert backbone.own_secrets() == secrets
    assert backbone.kube.get(ROUTE, "kept")

    terminal.run(blocks("backup.md", "A cluster")[0].splitlines()[0])
    backbone.kube.delete("secret", f"{RELEASE}-keys")
    terminal.run(*quoted("backup.md", "A cluster", "kubectl "))

    backbone.kube.helm("package", "charts/switchyard", "--destination", tmp_path)
    backbone.kube.helm("install", RELEASE, *tmp_path.glob("switchyard-*.tgz"), "--wait")

    assert backbone.own_secrets() == secrets
    assert backbone.ask("status")["node_id"] == node_id
    assert backbone.receive("kept-out") == "from before"
    backbone.send("kept-in", "from after")
    assert backbone.receive("kept-out") == "from after"
    backbone.kube.wait_ready(ADAPTER, "mqtt")
