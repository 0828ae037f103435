"""Pods come and go under traffic. A graceful change may not even repeat a message."""

from harness import PATIENCE, route, wait_equal
from suites.kubernetes.backbone import ADAPTER, GUIDE, ROUTE, lives, name_of
from suites.pages import blocks, quoted


def image_of(pod):
    return pod["spec"]["containers"][0]["image"]


def test_routers_scale_from_two_to_four_to_one(backbone, traffic, terminal):
    upgrade, (to_four, force) = blocks(GUIDE, "Upgrade")[0].strip(), quoted(GUIDE, "Upgrade", "--")
    to_two = f"{upgrade} --set router.replicas=2"
    backbone.wait_pods("router", 2)

    try:
        terminal.run(f"{upgrade} {to_four}")
        wait_equal(lambda: len(backbone.ask("status")["routers"]), 4)
        traffic.wait_flowing()
        backbone.scale("router", 1)
        wait_equal(lambda: len(backbone.ask("status")["routers"]), 1)
        traffic.finish()
        assert "conflict" in terminal.run(to_two, check=False).stderr
    finally:
        terminal.run(f"{to_two} {force}")
    backbone.wait_pods("router", 2)


def test_the_router_that_holds_the_adapter_is_deleted(backbone, traffic):
    holder = backbone.ask("plugins")["mqtt"]["router"]
    (pod,) = (pod for pod in backbone.pods("router") if holder.startswith(name_of(pod)))
    adapter = lives(backbone.pods("adapter/mqtt"))

    backbone.replace("router", [pod])

    traffic.finish()
    assert lives(backbone.pods("adapter/mqtt")) == adapter


def test_nats_and_its_volume_are_deleted(backbone, traffic):
    (nats,) = backbone.pods("nats")
    volumes = [volume.get("persistentVolumeClaim") for volume in nats["spec"]["volumes"]]
    routers = lives(backbone.pods("router"))

    # Without a claim its files are in an emptyDir, which goes with the pod.
    for claim in filter(None, volumes):
        backbone.kube.delete("persistentvolumeclaim", claim["claimName"], "--wait=false")
    backbone.replace("nats")

    wait_equal(lambda: backbone.ask("status")["conveyor"], "connected", timeout=PATIENCE)
    traffic.finish()
    assert lives(backbone.pods("router")) == routers


def test_postgres_is_deleted(backbone, traffic):
    routers = lives(backbone.pods("router"))

    backbone.replace("postgres")

    traffic.finish(repeats=True)
    assert lives(backbone.wait_pods("router", 2)) == routers


def test_the_operators_leader_is_deleted(backbone, traffic, apply):
    with backbone.scaled("operator", 2):
        leader = backbone.wait_leader()

        backbone.kube.delete("pod", name_of(leader))
        apply(route("succession", ["api:succession-in"], ["api:succession-out"]))

        backbone.kube.wait_ready(ROUTE, "succession")
        assert name_of(backbone.wait_leader()) != name_of(leader)
        assert backbone.carries("succession-in", "succession-out")
    traffic.finish()


def test_helm_upgrade_moves_every_pod_to_a_new_image_and_keeps_the_secrets(backbone, traffic, terminal):
    secrets = backbone.own_secrets()
    before = {component: backbone.pods(component) for component in ("router", "operator", "adapter/mqtt")}
    old = image_of(before["router"][0])
    new = old.removesuffix("-next") if old.endswith("-next") else f"{old}-next"

    terminal.run(f"{blocks(GUIDE, 'Upgrade')[0].strip()} --set image.tag={new.rpartition(':')[2]}")

    for component, pods in before.items():
        assert {image_of(pod) for pod in backbone.wait_pods(component, len(pods), without=pods)} == {new}
    backbone.kube.wait_ready(ADAPTER, "mqtt")
    traffic.finish()
    assert backbone.own_secrets() == secrets
