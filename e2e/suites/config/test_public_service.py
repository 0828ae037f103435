"""Who may open the one dead drop, and what a route into it is told."""

import pytest

from harness import Key, dead_drop, manifests, route

IN_FILE = {"public_services": [{"name": "filed", "type": "dead-drop"}]}


def services(node):
    items = node.api.get("/v1/resources")["items"]
    ours = [item for item in items if item["resource"]["kind"] == "PublicService"]
    return {item["resource"]["metadata"]["name"]: item["owner"] for item in ours}


def apply(node, *resources, check=True):
    return node.ctl("apply", "-f", "-", input=manifests(*resources), check=check)


def sync(node, put=(), keep=()):
    """Does as the operator does. Returns the names in force, and the message of each conflict by name."""

    def key(name):
        return {"kind": "PublicService", "name": name}

    desired = [{"resource": key(name), "manifest": dead_drop(name), "revision": "1"} for name in put]
    synced = node.api.post("/v1/resources/sync", {"put": desired, "keep": [key(name) for name in keep]})
    conflicts = {each["resource"]["name"]: each["message"] for each in synced["refused"] if each["conflict"]}
    return [held["resource"]["name"] for held in synced["in_force"]], conflicts


def test_switchyardctl_applies_shows_and_deletes_one(lab, store):
    node = lab.node(store=store)

    assert apply(node, dead_drop()).stdout == "PublicService/drop created\n"
    assert apply(node, dead_drop(url="https://drop.example", maxTtl="7d")).stdout == "PublicService/drop configured\n"
    node.restart()

    _, row = node.ctl("get", "publicservices").stdout.splitlines()
    assert row.split() == ["PublicService", "drop", "api", "dead-drop", "at", "https://drop.example"]
    written = node.ctl("get", "publicservice/drop", "-o", "yaml").stdout
    assert node.ctl("apply", "-f", "-", input=written).stdout == "PublicService/drop unchanged\n"
    node.ctl("delete", "publicservice", "drop")
    assert services(node) == {}


def test_a_bad_setting_changes_nothing(lab):
    node = lab.node()

    answer = node.api.request("POST", "/v1/resources", json=dead_drop(workBits=29))

    assert answer.status == 422 and "spec.deadDrop.workBits" in answer.text and "use 0 to 28" in answer.text
    assert services(node) == {}


@pytest.mark.parametrize("owner", ["file", "api", "kubernetes"])
def test_a_second_is_refused_whoever_owns_the_first(lab, owner):
    node = lab.node(IN_FILE) if owner == "file" else lab.node()
    if owner == "api":
        apply(node, dead_drop("applied"))
    elif owner == "kubernetes":
        sync(node, ["synced"])
    (first,) = services(node)
    named = f"one dead drop, and that is PublicService/{first}"

    applied = node.api.request("POST", "/v1/resources", json=dead_drop("another"))
    _, conflicts = sync(node, ["another"], keep=["synced"])
    node.write_config({"public_services": [{"name": name, "type": "dead-drop"} for name in ("filed", "another")]})
    twice_in_the_file = node.ctl("reload", check=False)

    assert applied.status == 409 and named in applied.text
    assert named in conflicts["another"]
    assert twice_in_the_file.returncode == 1 and "that is PublicService/filed" in twice_in_the_file.stderr
    assert services(node) == {first: owner}


def test_a_reload_cannot_add_one_beside_an_applied_one(lab):
    node = lab.node()
    apply(node, dead_drop("applied"))

    node.write_config(IN_FILE)
    refused = node.ctl("reload", check=False)

    assert refused.returncode == 1 and "that is PublicService/applied, from the API" in refused.stderr
    assert services(node) == {"applied": "api"}


def test_of_two_in_one_sync_the_first_wins_and_the_other_can_replace_it(lab):
    node = lab.node()

    in_force, conflicts = sync(node, ["b", "a"])
    assert (in_force, list(conflicts)) == (["b"], ["a"])
    in_force, conflicts = sync(node, ["a", "b"])
    assert (in_force, list(conflicts)) == (["b"], ["a"])

    assert sync(node, ["a"]) == (["a"], {})


def test_one_that_a_node_starts_with_hides_that_of_kubernetes_until_it_goes(lab):
    node = lab.node()
    sync(node, ["a"])

    node.write_config(IN_FILE)
    node.restart()

    in_force, conflicts = sync(node, ["a"])
    assert in_force == [] and "PublicService/filed" in conflicts["a"]
    assert "ignores a second" in node.log
    node.ctl("reload")
    node.write_config({"public_services": []})
    node.ctl("reload")
    assert sync(node, keep=["a"]) == (["a"], {})


def test_a_route_into_the_drop_draws_a_warning_while_there_is_none(lab):
    node = lab.node()
    into = route("into", ["api:in"], [f"drop:{Key().public}"])
    warning = "Route/into: spec.destinations[0]: no PublicService opens a dead drop"

    assert warning in apply(node, into).stderr
    assert warning in node.ctl("get", "routes").stderr
    assert apply(node, into, dead_drop()).stderr == ""
    assert node.ctl("get", "routes").stderr == ""
    assert warning in node.ctl("delete", "publicservice", "drop").stderr
