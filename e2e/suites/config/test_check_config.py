"""`switchyardd --check-config`, and what a node makes of a bad file. The loader's own tests cover each fault."""

import re

import pytest

from harness import REPOSITORY, adapter, built, dead_drop, manifests, policy, public_service, quota, route, run
from suites.support import config, plain

MANUAL = (REPOSITORY / "docs/configuration.md").read_text()
EXAMPLES = sorted(path for path in (REPOSITORY / "examples").glob("*.yaml") if ".expectations" not in path.suffixes)
EXAMPLES += sorted(path for it in ("federation", "radios") for path in (REPOSITORY / "examples" / it).glob("*.yaml"))
CHAT = route("chat", ["api:in"], ["api:out"])


def check(*paths, env=None, cwd=None):
    options = [word for path in paths for word in ("--config", path)]
    return run([built("switchyardd"), "--check-config", *options], check=False, env=env, cwd=cwd)


def write(folder, name, text):
    (folder / name).write_text(text)
    return folder / name


def test_it_counts_over_files_and_folders_and_starts_nothing(tmp_path):
    (tmp_path / "routes.d").mkdir()
    write(tmp_path, "node.yaml", "node: {data_dir: data}\nplugins:\n  radio: {command: touch started}\n")
    write(tmp_path, "routes.d/a.yaml", manifests(CHAT, route("air", ["radio:in"], ["other:out"])))
    write(tmp_path, "routes.d/b.yml", manifests(adapter("other")))

    done = check("node.yaml", "routes.d", cwd=tmp_path)

    assert (done.returncode, done.stdout, done.stderr) == (0, "configuration valid: 2 route(s), 2 plugin(s)\n", "")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["node.yaml", "routes.d"]


def test_every_error_of_every_file_names_its_line_field_and_remedy(tmp_path):
    write(tmp_path, "a.yaml", manifests(route("chat", ["api:in"], ["mqt:out"], identityMod="anonymous")))
    write(tmp_path, "b.yaml", "plugins:\n  mqtt:\n    window: 0\npolicies:\n  - name: small\n")

    done = check("a.yaml", "b.yaml", cwd=tmp_path)

    assert (done.returncode, done.stdout) == (1, "")
    assert done.stderr.splitlines()[:-1] == [
        'a.yaml:9:5: spec.destinations[0]: there is no adapter named "mqt"; did you mean "mqtt"?',
        'a.yaml:10:3: spec.identityMod: unknown key; did you mean "identityMode"?',
        "b.yaml:3:5: plugins.mqtt.window: the window is out of range; use 1 to 4096",
        "b.yaml:5:5: policies[0].rules: the key is missing or has no value; set rules",
    ]


def test_an_unknown_key_of_relayfabric_yaml_and_a_missing_plugin_are_warnings(tmp_path):
    write(tmp_path, "a.yaml", "hoplimit: 3\nplugins:\n  broker: {plugin: mqt}\n")

    done = check("a.yaml", cwd=tmp_path)

    assert done.returncode == 0
    assert 'warning: a.yaml:1:1: hoplimit: unknown key, which is ignored; did you mean "hop_limit"?' in done.stderr
    assert "relayfabric-mqt is not installed" in done.stderr


def test_a_missing_file_is_named(tmp_path):
    done = check(tmp_path / "absent.yaml")

    assert done.returncode == 1
    assert f"{tmp_path}/absent.yaml: cannot read it" in done.stderr


def test_a_node_with_a_bad_file_does_not_start(lab):
    node = lab.node(config(plain("chat", "api:in", "api:out"), hop_limit="many"), start=False)

    node.launch()

    assert node.wait() == 1
    assert 'hop_limit: "many" is not a whole number' in node.log
    assert not node.data_dir.exists()


def test_a_file_from_windows_with_anchors_and_empty_documents_routes(lab):
    text = """\
---
# Nothing here.
---
x-plain: &plain {render: {tag: none}, sources: [{protocol: api, endpoint: in}]}
routes:
  - <<: *plain  # shared
    name: chat
    destinations: [api:out]
---
"""
    node = lab.node("\ufeff" + text.replace("\n", "\r\n"))

    node.api.send("api:in", "hello")

    assert node.api.receive("out", 1)[0]["body"] == "hello"


def test_the_api_refuses_an_alias_bomb_and_carries_on(lab):
    node = lab.node()
    levels = [f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 10)}]" for n in range(1, 30)]
    bomb = "\n".join([manifests(CHAT), "a0: &a0 x", *levels])

    answer = node.api.request("POST", "/v1/resources", body=bomb, headers={"Content-Type": "application/yaml"})

    assert answer.status == 422 and "with aliases expanded" in answer.text
    assert node.api.apply(manifests(CHAT))["changes"][0]["change"] == "created"


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.name)
def test_every_example_loads_without_a_warning(path):
    done = check(path, env=dict.fromkeys(re.findall(r"\$\{env:(\w+)\}", path.read_text()), "a secret"))

    # One that names its own image is for Kubernetes, and its program is not here.
    expected = ("outside Kubernetes", "is not installed") if "  image:" in path.read_text() else ()
    assert done.returncode == 0
    assert [line for line in done.stderr.splitlines() if not any(words in line for words in expected)] == []


def test_the_manuals_examples_load_with_no_warning_but_for_a_pod(tmp_path):
    blocks = re.findall(r"(?s)```yaml\n(.*?)```", MANUAL)

    manifest, with_a_pod, *others = (check(write(tmp_path, "a.yaml", block)) for block in blocks)

    assert [done.stderr for done in (manifest, *others)] == [""] * 8
    (warning,) = with_a_pod.stderr.splitlines()
    assert with_a_pod.returncode == 0 and "no effect outside Kubernetes" in warning


def test_the_manual_names_every_key_that_the_loader_knows(tmp_path):
    unknown = {"zzzzzzzzzzzz": 1}
    sections = ["node", "retry", "privacy", "security", "logging", "discovery"]
    limits = dict.fromkeys(["per_sender", "per_route", "per_destination", "global"], unknown)
    settings = dict.fromkeys(sections, unknown) | {"limits": limits, "plugins": {"a": {}}, "transports": {"a": unknown}}
    settings["federation"] = unknown | {"peers": [{"name": "p"} | unknown]}
    resources = route("r", ["a:in"], ["a:out"], render=unknown, **unknown), adapter("b", retry=unknown, **unknown)
    criteria = unknown | {"trust": unknown, "metadata": [unknown], "timeOfDay": unknown}
    resources += dead_drop(perSource=[unknown], **unknown), adapter("c", transport=unknown, vouches=unknown)
    resources += policy("p", criteria, spec=unknown, **unknown), quota("q", **unknown)
    resources += adapter("peer", **unknown) | {"kind": "FederationPeer"}, public_service("s", [], [], cost=unknown)

    done = check(write(tmp_path, "a.yaml", manifests(settings | unknown, *resources)))

    known = {key for keys in re.findall(r"use one of: (.*)", done.stderr) for key in keys.split(", ")}
    documented = set(re.findall(r"\w+", " ".join(re.findall(r"`([^`\n]+)`", MANUAL))))
    assert len(known) > 60 and known - documented == set()
