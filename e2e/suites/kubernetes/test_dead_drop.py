"""A dead drop that kubectl opens and closes."""

import json

from harness import PATIENCE, Key, dead_drop, route, wait_equal
from harness.drop import deposit_body
from suites.kubernetes.backbone import GUIDE, RELEASE, ROUTE
from suites.pages import blocks

SERVICE = "publicservices.switchyard.dev"


def deposit(backbone):
    """The status that another pod gets from the public Service, or None. The broker's image has bash, and no curl."""
    body, host = json.dumps(deposit_body(Key())), f"{RELEASE}-public"
    head = ["POST /v1/drop/deposits HTTP/1.1", f"Host: {host}", "Connection: close", f"Content-Length: {len(body)}"]
    script = f'exec 3<>/dev/tcp/{host}/80 && printf %s "$0" >&3 && head -n 1 <&3'
    command = ["timeout", 10, "bash", "-c", script, "\r\n".join([*head, "", body])]
    words = backbone.kube.kubectl("exec", "deploy/mosquitto", "--", *command, check=False).stdout.split()
    return int(words[1]) if words else None


def test_the_public_service_takes_deposits_only_while_the_resource_exists(backbone, terminal, lab):
    listen, apply, wait, forward = blocks(GUIDE, "A dead drop")[0].splitlines()
    before, port = {component: backbone.pods(component) for component in ("router", "operator")}, lab.port()
    with backbone.rolled_back():
        terminal.run(listen)
        for component, pods in before.items():
            backbone.wait_pods(component, len(pods), without=pods)
        wait_equal(lambda: deposit(backbone), 404, timeout=PATIENCE)

        try:
            terminal.run(f"{apply}\n{wait}")
            assert deposit(backbone) == 201
            terminal.forward(forward.replace("8080", str(port)))
            assert terminal.run(f"curl -sS http://127.0.0.1:{port}/").stdout.startswith("A DEAD DROP FOR AGENTS")
        finally:
            backbone.kube.delete("-f", "examples/dead-drop.yaml")
        wait_equal(lambda: deposit(backbone), 404, timeout=PATIENCE)


def test_conditions_follow_the_one_dead_drop(backbone, apply):
    kube = backbone.kube
    apply(route("dropped", ["api:dropped"], [f"drop:{Key().public}"]))
    assert kube.wait_reason(ROUTE, "dropped", "DeadDropNotFound")["ResolvedRefs"]["status"] == "False"

    apply(dead_drop("older"))
    assert kube.wait_reason(SERVICE, "older", "NoPublicListener")["Programmed"]["status"] == "True"
    kube.wait_ready(ROUTE, "dropped")

    apply(dead_drop("newer"))
    assert "PublicService/older" in kube.wait_reason(SERVICE, "newer", "Conflict")["Ready"]["message"]

    kube.delete(SERVICE, "older")
    kube.wait_reason(SERVICE, "newer", "Programmed", of="Programmed")

    kube.delete(SERVICE, "newer")
    kube.wait_reason(ROUTE, "dropped", "DeadDropNotFound")
