"""Joining a cluster, and the resources that its routers share."""

import pytest

from harness import EXTENSIONS, adapter, manifests, route, wait_equal, wait_for
from harness.lab import KEY_FILES
from suites.cluster.parts import BRIDGE, at_once, router_id
from suites.support import config, dead, offer, plain, wait_fate


def inbox(name="inbox", source="api:in"):
    return route(name, [source], ["api:inbox"], render={"tag": "none"})


def route_names(router):
    return sorted(each["name"] for each in router.api.get("/v1/routes")["routes"])


def members(router):
    return {each["id"]: each["generation"] for each in router.api.get("/v1/status")["routers"]}


def apply_answer(router, resource, query=""):
    yaml = {"Content-Type": "application/yaml"}
    return router.api.request("POST", f"/v1/resources{query}", body=manifests(resource), headers=yaml)


def test_routers_that_found_a_cluster_together_make_one_set_of_keys(lab):
    cluster = lab.cluster(
        3, config(plain("inbox", "api:in", "api:inbox")), env={"SWITCHYARD_KEYS_DIR": str(lab.folder())}
    )

    assert len({router.api.get("/v1/status")["node_id"] for router in cluster}) == 1
    for index, router in enumerate(cluster):
        router.api.send("api:in", router.name)
        assert cluster[index - 1].api.receive("inbox", 1)[0]["body"] == router.name


def test_a_router_with_any_other_key_refuses_to_start_and_names_it(lab):
    cluster = lab.cluster(1, BRIDGE)

    for name in KEY_FILES:
        keys = lab.keys()
        for same in set(KEY_FILES) - {name}:
            (keys / same).write_text((cluster.keys_dir / same).read_text())
        stranger = lab.router(cluster, BRIDGE, env={"SWITCHYARD_KEYS_DIR": str(keys)}, start=False)
        stranger.launch()
        assert stranger.wait() == 1
        assert f"{keys / name} is not the key" in stranger.log
        assert (keys / name).read_text() not in stranger.log

    assert list(members(cluster[0])) == [router_id(cluster[0])]


def test_a_router_without_keys_makes_none_for_a_cluster_that_has_them(lab):
    cluster, empty = lab.cluster(1, BRIDGE), lab.folder()
    stranger = lab.router(cluster, BRIDGE, env={"SWITCHYARD_KEYS_DIR": str(empty)}, start=False)

    stranger.launch()

    assert stranger.wait() == 1
    assert f"copy {empty}/" in stranger.log
    assert list(empty.iterdir()) == []


def test_the_status_lists_the_routers_that_are_alive(lab):
    cluster = lab.cluster(3)
    ids = [router_id(router) for router in cluster]
    wait_equal(lambda: [sorted(members(router)) for router in cluster], [ids] * 3)

    cluster[2].stop()
    assert ids[2] not in members(cluster[0])
    cluster[1].kill()
    wait_equal(lambda: list(members(cluster[0])), ids[:1])


@pytest.mark.parametrize("nats", ["up", "down"])
def test_what_is_applied_on_one_router_is_served_by_all_and_so_is_its_deletion(lab, nats):
    cluster = lab.cluster(3)
    if nats == "down":
        cluster.nats.stop()
    assert [offer(router, "api:in", "too early").json["code"] for router in cluster] == ["NO_ROUTE"] * 3

    applied = cluster[0].api.apply(manifests(adapter("b"), route("out", ["api:in"], ["b:out"], render={"tag": "none"})))

    for router in cluster:
        if router_id(router) in applied["lagging_routers"]:
            wait_equal(lambda router=router: route_names(router), ["out"])
    messages = [router.api.send("api:in", router.name)["id"] for router in cluster]
    b = cluster[2].plugin("b", EXTENSIONS, window=1)
    b.settle(b.next())
    wait_equal(lambda: list(members(cluster[1]).values()), [applied["generation"]] * 3)
    assert route_names(lab.router(cluster)) == ["out"]

    cluster[1].api.delete("/v1/resources/Route/out")

    wait_equal(lambda: [route_names(router) for router in cluster], [[]] * 4)
    assert offer(cluster[0], "api:in", "too late").json["code"] == "NO_ROUTE"
    wait_fate(cluster[0], messages[-1], dead("ROUTE_REMOVED"))


def test_concurrent_applies_on_every_router_all_take_effect(lab):
    cluster = lab.cluster(3)
    writers = [(f"route-{number}", cluster[number % 3]) for number in range(9)]

    answers = at_once(lambda writer: writer[1].api.apply(manifests(inbox(writer[0]))), writers)

    assert sorted(answer["generation"] for answer in answers) == list(range(1, 10))
    wait_equal(lambda: [route_names(router) for router in cluster], [[name for name, _ in writers]] * 3)


def test_of_concurrent_applies_on_one_generation_one_wins(lab):
    cluster = lab.cluster(3)

    answers = at_once(lambda router: apply_answer(router, inbox(router.name), "?if_generation=0"), cluster)

    assert sorted(answer.status for answer in answers) == [200, 409, 409]


def test_an_apply_names_a_router_that_lags_and_that_router_catches_up(lab):
    first, sleeper = lab.cluster(2)
    sleeper_id = router_id(sleeper)

    with sleeper.frozen():
        applied = first.api.apply(manifests(inbox()))
        # On a slow machine it has been silent for so long by now that it is no longer counted.
        assert applied["lagging_routers"] == [sleeper_id] or sleeper_id not in members(first)

    wait_equal(lambda: route_names(sleeper), ["inbox"])


def test_switching_an_adapter_off_warns_of_a_router_that_lags(lab):
    first, sleeper = lab.cluster(2)
    sleeper_id = router_id(sleeper)
    first.api.apply(manifests(adapter("radio")))

    with sleeper.frozen():
        said = first.ctl("plugin", "disable", "radio").stderr
        assert f"router {sleeper_id} does not serve generation 2 yet" in said or sleeper_id not in members(first)


def test_a_route_in_one_routers_file_is_delivered_by_another_and_cannot_be_applied_over(lab):
    cluster = lab.cluster(1, config(plugins={"b": {}}))
    owner = lab.router(cluster, config(plain("local", "api:in", "b:out")))
    message = owner.api.send("api:in", "from the file")["id"]
    # Its expiry shows that housekeeping has since had its chance to take the message for an orphan.
    wait_fate(cluster[0], owner.api.send("api:in", "brief", ttl_secs=2)["id"], ("expired", "TTL_EXPIRED"))

    assert cluster[0].plugin("b", settle=True).next()["body"] == "from the file"
    wait_fate(owner, message, ("delivered", None))
    assert apply_answer(cluster[0], inbox("local")).status == 409


def test_a_resource_that_cannot_be_read_takes_no_other_down(lab):
    cluster = lab.cluster(2)
    cluster[0].api.apply(manifests(inbox("good"), inbox("damaged", "api:other")))

    cluster.database.sql("""
        UPDATE resources SET sealed = 'x' WHERE name = 'damaged';
        UPDATE configuration SET generation = generation + 1;
    """)

    cluster[0].restart()
    wait_for(lambda: all(route_names(router) == ["good"] for router in cluster), what="the good route alone")
    cluster[0].api.send("api:in", "unharmed")
    assert cluster[1].api.receive("inbox", 1)[0]["body"] == "unharmed"
