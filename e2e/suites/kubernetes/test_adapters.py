"""An Adapter as a Deployment: what its pod gets, and what it does not."""

import json

import yaml

from harness import PATIENCE, adapter, wait_equal, wait_for
from suites.kubernetes.backbone import ADAPTER, ROUTE, lives, name_of
from suites.kubernetes.images import EXAMPLES

FOR_ADAPTERS = {"switchyard.dev/adapter-secret": "true"}


def mqtt(name, *, config=None, **pod):
    return adapter(name, plugin="mqtt", config={"broker": "mqtt://mosquitto:1883", **(config or {})}, pod=pod)


def secret(name, labels, **data):
    return {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name, "labels": labels}, "stringData": data}


def inside(backbone, name, *command, check=True):
    (pod,) = backbone.wait_pods(f"adapter/{name}", 1)
    return backbone.kube.kubectl("exec", name_of(pod), "--container", "adapter", "--", *command, check=check)


def test_its_token_attaches_as_that_adapter_and_does_nothing_else(backbone, apply):
    apply(adapter("neighbour"))
    backbone.kube.wait_reason(ADAPTER, "neighbour", "NotAttached")

    for verb in (["status"], ["send", "api:anywhere", "hello"], ["token", "create", "more"], ["get", "adapters"]):
        refused = inside(backbone, "mqtt", "switchyardctl", *verb, check=False)
        assert refused.returncode == 5 and "adapter:mqtt" in refused.stderr, refused.stderr

    as_neighbour = ["env", "RELAYFABRIC_PLUGIN_NAME=neighbour", "timeout", 5, "relayfabric-mqtt"]
    assert "403" in inside(backbone, "mqtt", *as_neighbour, check=False).stderr
    assert not backbone.ask("plugins")["neighbour"]["connected"]


def test_its_pod_has_no_other_credentials(backbone):
    (pod,) = backbone.pods("adapter/mqtt")

    assert pod["spec"]["automountServiceAccountToken"] is False
    assert inside(backbone, "mqtt", "sh", "-c", "test -e /run/secrets; echo $?").stdout == "1\n"
    assert not [name for name in backbone.own_secrets() if f'"{name}"' in json.dumps(pod["spec"])]
    environment = inside(backbone, "mqtt", "env").stdout
    assert "postgres://" not in environment and "nats://" not in environment


def test_the_nodes_keys_are_out_of_its_reach(backbone, apply):
    (keys,) = (name for name, data in backbone.own_secrets().items() if "storage.key" in data)
    reference = f"${{secret:{keys}/storage.key}}"
    attempts = [
        mqtt("by-config", config={"username": "x", "password": reference}),
        mqtt("by-env", env={"KEY": reference}),
        mqtt("by-mount", secretMounts=[{"secret": keys, "mountPath": "/keys"}]),
    ]

    apply(*attempts)

    for name in map(name_of, attempts):
        message = backbone.kube.wait_reason(ADAPTER, name, "SecretNotFound")["Ready"]["message"]
        assert keys in message and "switchyard.dev/adapter-secret" in message
        assert backbone.kube.get("deployment", f"switchyard-adapter-{name}") is None


def test_a_changed_secret_rolls_the_pod_and_deleting_the_adapter_leaves_only_its_volume(backbone, apply):
    apply(
        secret("login", {}, password="first $(HOME)"),
        mqtt(
            "keeper",
            env={"PASSWORD": "${secret:login}", "PLAIN": "$(PASSWORD)"},
            secretMounts=[{"secret": "login", "mountPath": "/login"}],
            volume={"size": "10Mi", "mountPath": "/data"},
        ),
    )
    backbone.kube.wait_reason(ADAPTER, "keeper", "SecretNotFound")
    show = ["sh", "-c", 'echo "$PASSWORD|$(cat /login/password)|$PLAIN"']

    apply(secret("login", FOR_ADAPTERS, password="first $(HOME)"))

    backbone.kube.wait_ready(ADAPTER, "keeper")
    assert inside(backbone, "keeper", *show).stdout == "first $(HOME)|first $(HOME)|$(PASSWORD)\n"
    inside(backbone, "keeper", "sh", "-c", "echo remembered >/data/state")
    before = backbone.pods("adapter/keeper")
    assert "first" not in json.dumps(before[0]["spec"])

    apply(secret("login", FOR_ADAPTERS, password="second"))

    (pod,) = backbone.wait_pods("adapter/keeper", 1, without=before)
    assert inside(backbone, "keeper", *show).stdout == "second|second|$(PASSWORD)\n"
    assert inside(backbone, "keeper", "cat", "/data/state").stdout == "remembered\n"

    backbone.kube.delete(ADAPTER, "keeper")

    backbone.wait_pods("adapter/keeper", 0)
    wait_equal(lambda: backbone.kube.get("secret", "switchyard-adapter-keeper"), None)
    wait_for(
        lambda: [token for token in backbone.ask("token", "list")["tokens"] if token.get("adapter") == "keeper"] == []
    )
    (claim,) = filter(None, (volume.get("persistentVolumeClaim") for volume in pod["spec"]["volumes"]))
    assert "deletionTimestamp" not in backbone.kube.get("persistentvolumeclaim", claim["claimName"])["metadata"]


def test_it_waits_for_a_node_with_its_label_and_its_device(backbone, apply, own_node):
    (node,) = map(name_of, own_node.items("nodes"))

    def wait_unschedulable(why):
        wait_for(lambda: json.dumps([pod["status"] for pod in backbone.pods("adapter/roof")]), lambda seen: why in seen)

    def advertise(label, devices):
        own_node.patch("node", node, {"metadata": {"labels": {"example.org/site": label}}})
        amounts = {"example.org/radio": devices}
        status = json.dumps({"status": {"capacity": amounts, "allocatable": amounts}})
        own_node.kubectl("patch", "node", node, "--subresource=status", "--type=merge", "--patch", status)

    apply(mqtt("roof", nodeSelector={"example.org/site": "roof"}, resources={"limits": {"example.org/radio": 1}}))
    try:
        wait_unschedulable("node affinity/selector")
        advertise("roof", None)
        wait_unschedulable("Insufficient example.org/radio")
        assert backbone.kube.conditions(ADAPTER, "roof")["Ready"]["status"] == "False"
        advertise("roof", "1")
        backbone.kube.wait_ready(ADAPTER, "roof")
    finally:
        advertise(None, None)


def test_it_is_not_ready_while_its_backend_is_down_or_it_is_disabled(backbone, apply):
    unplugged = mqtt("unplugged", config={"broker": "mqtt://127.0.0.1:1"})
    apply(unplugged)
    assert backbone.kube.wait_reason(ADAPTER, "unplugged", "BackendDown")["Programmed"]["status"] == "True"

    backbone.kube.patch(ADAPTER, "unplugged", {"spec": {"enabled": False}})

    backbone.kube.wait_reason(ADAPTER, "unplugged", "Disabled")
    backbone.wait_pods("adapter/unplugged", 0)


def test_a_third_partys_v1_plugin_works_and_survives_a_restart_of_the_routers(backbone, apply):
    apply(*yaml.safe_load_all((EXAMPLES / "own-image.yaml").read_text()))
    for kind, name in ((ADAPTER, "radio"), (ROUTE, "to-radio"), (ROUTE, "from-radio")):
        backbone.kube.wait_ready(kind, name)
    # The plugin sends back whatever it is given.
    assert backbone.carries("to-radio", "from-radio")
    assert json.loads(inside(backbone, "radio", "printenv", "RELAYFABRIC_PLUGIN_CONFIG").stdout) == {
        "channel_key": "change-me"
    }
    plugin = lives(backbone.pods("adapter/radio"))

    backbone.replace("router")

    wait_for(lambda: backbone.ask("plugins")["radio"]["connected"], timeout=PATIENCE)
    assert backbone.carries("to-radio", "from-radio")
    assert lives(backbone.pods("adapter/radio")) == plugin


def test_it_stays_manageable_with_a_claim_that_cannot_change_and_a_secret_that_is_gone(backbone, apply):
    def stuck(size, **spec):
        manifest = mqtt("stuck", env={"PIN": "${secret:pin}"}, volume={"size": size, "mountPath": "/data"})
        return manifest | {"spec": manifest["spec"] | spec}

    apply(secret("pin", FOR_ADAPTERS, pin="first"), stuck("20Mi"))
    backbone.kube.wait_ready(ADAPTER, "stuck")
    before = backbone.pods("adapter/stuck")

    apply(stuck("10Mi"))
    message = backbone.kube.wait_reason(ADAPTER, "stuck", "WorkloadFailed")["Ready"]["message"]
    apply(secret("pin", FOR_ADAPTERS, pin="second"))

    assert message.startswith("spec.pod.volume: ")
    backbone.wait_pods("adapter/stuck", 1, without=before)
    assert inside(backbone, "stuck", "printenv", "PIN").stdout == "second\n"

    backbone.kube.delete("secret", "pin")
    apply(stuck("20Mi", enabled=False))

    backbone.kube.wait_reason(ADAPTER, "stuck", "Disabled")
    backbone.wait_pods("adapter/stuck", 0)
