"""Reloading the node's own files, and the secrets that they name."""

import json
import signal

import pytest

from harness import manifests, route, wait_equal, wait_for
from suites.support import config, dead, fate, offer, plain, wait_fate

OLD = plain("old", "api:old", "api:out")
NEW = plain("new", "api:new", "api:out")


def routes(node):
    return [each["name"] for each in node.api.get("/v1/routes")["routes"]]


def recorder(name, **settings):
    """An adapter that appends the configuration of each of its starts to a file."""
    return {"command": f"printenv RELAYFABRIC_PLUGIN_CONFIG >> {name}.starts; exec cat", "config": settings}


def starts(node, name):
    return [json.loads(line) for line in (node.folder / f"{name}.starts").read_text().split("\n")[:-1]]


def private_file(path, text):
    path.parent.mkdir(exist_ok=True)
    path.touch(0o600)
    path.write_text(text)
    return path


@pytest.fixture(params=["sighup", "api", "ctl"])
def reload(request):
    return {
        "sighup": lambda node: node.signal(signal.SIGHUP),
        "api": lambda node: node.api.post("/v1/reload"),
        "ctl": lambda node: node.ctl("reload"),
    }[request.param]


def test_routes_change_while_a_plugin_stays_attached(lab, reload):
    steady = plain("steady", "radio:in", "radio:out")
    node = lab.node(config(OLD, steady))
    radio = node.plugin("radio", settle=True)

    node.write_config(config(NEW, steady))
    reload(node)

    wait_equal(lambda: routes(node), ["new", "steady"])
    assert "NO_ROUTE" in offer(node, "api:old", "late").text
    node.api.send("api:new", "hello")
    assert node.api.receive("out", 1)[0]["body"] == "hello"
    radio.inbound("in", "still here")
    assert radio.next()["body"] == "still here"


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ("", "the file is empty"),
        ("routes:\n\t- name: a\n", "relayfabric.yaml:2:"),
        (json.dumps(config(NEW, hop_limit=0)), "hop_limit: a hop limit of 0"),
        (json.dumps(config(NEW, plugins={"a": recorder("a", key="${env:UNSET}")})), "is not set"),
    ],
    ids=["half saved", "syntax", "one bad field", "missing secret"],
)
def test_a_bad_file_changes_nothing_and_the_next_good_one_loads(lab, text, says):
    node = lab.node(config(OLD))
    waiting = node.api.send("api:old", "waiting")["id"]
    node.write_config(text)

    answer = node.api.request("POST", "/v1/reload")
    refused = node.ctl("reload", check=False)
    node.signal(signal.SIGHUP)
    node.wait_log("was not reloaded")

    assert (answer.status, refused.returncode) == (422, 1)
    assert says in answer.text and says in refused.stderr and says in node.log
    assert (routes(node), fate(node, waiting)) == (["old"], ("pending", None))
    node.write_config(config(OLD, NEW))
    assert node.api.post("/v1/reload")["routes"] == 2


def test_what_a_removed_route_had_queued_is_dead_lettered(lab, store):
    node = lab.node(config(OLD, NEW), store=store)
    doomed, kept = (node.api.send(source, "hello")["id"] for source in ("api:old", "api:new"))

    node.write_config(config(NEW))
    node.api.post("/v1/reload")

    wait_fate(node, doomed, dead("ROUTE_REMOVED"))
    assert fate(node, kept) == ("pending", None)


def test_settings_take_effect_and_the_one_that_cannot_is_named(lab):
    node = lab.node(config(OLD))

    node.write_config(config(OLD, ttl={"default": "1s"}, hoplimit=3, node={"name": "renamed", "data_dir": "/else"}))
    reloaded = node.api.post("/v1/reload")

    assert reloaded["restart_required"] == ["node.data_dir"]
    assert 'did you mean "hop_limit"' in reloaded["warnings"][0]
    assert node.api.get("/v1/status")["node"] == "renamed"
    wait_fate(node, node.api.send("api:old", "brief")["id"], ("expired", "TTL_EXPIRED"))


def test_an_adapter_can_be_added_and_disabled(lab):
    out = plain("out", "api:in", "radio:out")
    node = lab.node(config(OLD))
    node.write_config(config(out))
    node.api.post("/v1/reload")
    radio = node.plugin("radio")

    node.write_config(config(out, plugins={"radio": {"enabled": False}}))
    (warning,) = node.api.post("/v1/reload")["warnings"]

    assert "is disabled" in warning
    wait_for(lambda: radio.closed or radio.frames("shutdown"))
    assert fate(node, node.api.send("api:in", "waits")["id"]) == ("pending", None)


def test_a_file_that_is_added_to_a_folder_is_read_and_applied_resources_stay(lab):
    folder = lab.folder()
    node = lab.node(config(OLD), args=["--config", folder])
    node.api.apply(manifests(route("applied", ["api:a"], ["api:b"])))

    (folder / "new.yaml").write_text(manifests(route("new", ["api:c"], ["api:d"])))
    node.api.post("/v1/reload")
    assert routes(node) == ["applied", "new", "old"]

    (folder / "clash.yaml").write_text(manifests(route("applied", ["api:e"], ["api:f"])))
    answer = node.api.request("POST", "/v1/reload")
    assert answer.status == 409 and "Route/applied was applied through the API" in answer.text


def test_secrets_reach_the_adapter_and_nothing_else(lab):
    password = private_file(lab.folder() / "password", "hunter-file\n")
    references = {"a": "${env:RADIO_KEY}", "b": [{"c": f"${{file:{password}}}"}], "d": "${secret:radio}"}
    settings = config(OLD, plugins={"radio": recorder("radio", **references)})
    node = lab.node(settings, env={"RADIO_KEY": 'hunter-"env" $HOME', "RUST_LOG": "debug"}, start=False)
    node.data_dir.mkdir(0o700)
    private_file(node.data_dir / "adapter-secrets/radio", "hunter-named\n")
    node.start()

    expected = {"a": 'hunter-"env" $HOME', "b": [{"c": "hunter-file"}], "d": "hunter-named"}
    wait_equal(lambda: starts(node, "radio"), [expected])

    shown = [node.api.request("GET", path).text for path in ("/v1/resources", "/v1/plugins", "/v1/status", "/metrics")]
    assert "${env:RADIO_KEY}" in shown[0]
    stored = [path.read_text(errors="replace") for path in node.data_dir.glob("switchyard.db*")]
    assert stored and "hunter" not in "".join([*shown, *stored, node.log, node.stdout])


def test_a_new_secret_restarts_only_the_adapter_that_uses_it(lab):
    password = private_file(lab.folder() / "password", "first")
    plugins = {"a": recorder("a", password=f"${{file:{password}}}"), "b": recorder("b", port=1)}
    node = lab.node(config(OLD, plugins=plugins))
    wait_for(lambda: starts(node, "a") and starts(node, "b"))

    password.write_text("second")
    node.api.post("/v1/reload")

    wait_equal(lambda: starts(node, "a"), [{"password": "first"}, {"password": "second"}])
    assert starts(node, "b") == [{"port": 1}]
