"""The verbs that set a node up, find its faults and undo changes."""

import json
import secrets
import sqlite3
from contextlib import closing

import pytest
import yaml

from harness import EXTENSIONS, adapter, built, manifests, policy, route, run, wait_for
from suites.admin.common import HOSTILE, ctl_json, holder, wait_audited
from suites.api.common import LOOP
from suites.support import config, dead, offer, plain, tagged, wait_fate, wait_health


def ctl(*args, **options):
    return run([built("switchyardctl"), *args], **options)


def test_a_site_is_set_up_with_three_commands(lab, broker):
    folder = lab.folder()
    file, data = folder / "etc/relayfabric.yaml", folder / "data"
    made = json.loads(ctl("node", "init", "--name", "ridge", "--config", file, "--data-dir", data, "-o", "json").stdout)
    assert "there already" in ctl("node", "init", "--config", file, check=False).stderr
    lab.spawn("node", [built("switchyardd"), "--config", file]).wait_log("ready")

    def here(*args, **options):
        return ctl("--socket", data / "admin.sock", *args, **options)

    assert json.loads(here("status", "-o", "json").stdout)["node_id"] == made["node_id"]
    assert "not installed" in here("plugin", "enable", "pigeon", check=False).stderr
    mistyped = here("plugin", "enable", "mqtt", "--set", "topcs=chat", "--wait", 1, check=False)
    assert mistyped.returncode == 9
    wait_for(lambda: "unknown field `topcs`" in here("plugins").stdout)
    enabled = here(
        "plugin",
        "enable",
        "mqtt",
        "--unset",
        "topcs",
        "--set",
        f"broker={broker.url}",
        "--set",
        'topics=["chat"]',
        "--wait",
        60,
    )
    assert "mqtt is healthy" in enabled.stderr
    assert here("public", "enable", check=False).returncode == 2
    assert "apply a PublicService" in here("public", "enable", "--type", "mail", check=False).stderr
    here("apply", "-f", "-", input=manifests(route("private", ["api:a"], ["api:b"])))
    assert "would stop private" in here("public", "enable", "--ingress", "mqtt", check=False).stderr
    assert "routing is private" in here("public").stdout
    here("public", "enable", "--ingress", "mqtt", "--messages-per-minute", 3, "--yes")
    assert yaml.safe_load(here("public", "-o", "yaml").stdout)["services"][0]["egress"] == ["mqtt"]
    assert "public-chat" in here("get", "quotas").stdout
    here("public", "disable", "chat")
    here("plugin", "disable", "mqtt")
    assert "public-chat" not in here("get").stdout and "disabled" in here("plugins").stdout


def test_doctor_finds_the_usual_mistakes_and_gives_remedies(lab):
    node = lab.node(LOOP)
    assert node.ctl("doctor").stdout == "nothing is wrong\n"
    held = route("held", ["api:a"], ["radio:b"], policies=["missing"])
    node.api.apply(
        manifests(
            adapter("radio", config={"password": "hunter2"}), held, policy("no", {"routes": ["loop"]}, action="deny")
        )
    )
    wait_fate(node, node.api.send("api:in", "denied")["id"], dead("POLICY_DENIED"))
    offer(node, "api:typo", "goes nowhere")
    (node.data_dir / "alias.key").chmod(0o644)

    expected = ["not attached", "missing", "hold a secret", "POLICY_DENIED", "NO_ROUTE", "every user may read"]
    report = wait_for(
        lambda: node.ctl("doctor", check=False), lambda done: all(each in done.stdout for each in expected)
    )
    assert (
        report.returncode == 9 and report.stdout.count("remedy: ") >= len(expected) and "hunter2" not in report.stdout
    )

    node.stop()
    node.write_config("routes: [{name: r, sources: [api:a], destination: [api:b]}]")
    report = node.ctl("doctor", "--config", node.config_path, check=False)
    assert report.returncode == 9 and "start the node" in report.stdout and "destinations" in report.stdout


def test_a_trace_says_why_a_message_waits(lab):
    node = lab.node(config(plain("r", "api:in", "radio:a")))
    message = node.api.send("api:in", "MARKER")["id"]
    assert "radio is not attached" in node.ctl("message", "trace", message).stdout
    node.plugin("radio", EXTENSIONS).send({"t": "health", "state": "down", "detail": "no /dev/ttyUSB0"})
    wait_for(
        lambda: (
            "no /dev/ttyUSB0" in node.ctl("trace", message).stdout or "handed over" in node.ctl("trace", message).stdout
        )
    )
    assert "MARKER" not in node.ctl("trace", message, "-o", "json").stdout


def test_diff_shows_a_change_without_making_it_and_a_rollback_undoes_one(node):
    first, second = route("r", ["api:a"], ["api:b"]), route("r", ["api:a"], ["api:c"])
    node.api.apply(manifests(first))
    assert node.ctl("diff", "-f", "-", input=manifests(first)).stdout == ""
    differs = node.ctl("diff", "-f", "-", input=manifests(second), check=False)
    changed = [line.replace(" ", "") for line in differs.stdout.splitlines()[2:] if line[0] in "+-"]
    assert (differs.returncode, changed) == (9, ["--api:b", "+-api:c"])

    holder(node, "route-admin", name="ann").apply(manifests(second, route("new", ["api:x"], ["api:y"])))
    latest = ctl_json(node, "history")["generations"][0]
    assert (latest["generation"], latest["actor"], len(latest["changes"])) == (2, "token:ann", 2)
    node.ctl("rollback", 1)
    assert node.ctl("diff", "-f", "-", input=manifests(first)).stdout == ""
    assert node.ctl("get", "route", "new", check=False).returncode == 3
    assert node.ctl("rollback", 99, check=False).returncode == 3


def test_a_written_secret_is_never_shown_and_survives_an_edit(lone):
    secret = {"password": "hunter2", "pin_secret": 83749201, "send": {"headers": {"Cookie": "hunter4"}}}
    lone.api.apply(manifests(adapter("a", config=secret | {"port": 1})))
    shown = lone.ctl("get", "adapter", "a", "-o", "yaml").stdout
    lone.ctl("apply", "-f", "-", input=shown.replace("port: 1", "port: 2"))
    same = manifests(adapter("a", config=secret | {"port": 2}))
    assert lone.ctl("diff", "-f", "-", input=same).stdout == ""
    other = lone.ctl("diff", "-f", "-", input=same.replace("hunter2", "hunter3"), check=False).stdout
    assert "a secret in it changes" in other and "83749201" not in shown
    assert "hunter" not in shown + other + lone.ctl("audit").stdout + lone.ctl("history").stdout + lone.log


def test_contexts_name_nodes_and_hold_no_secret(lab):
    east, west = (lab.node({"node": {"name": name}}) for name in ("east", "west"))
    file = lab.folder() / "new/contexts.yaml"

    def with_contexts(*args, **options):
        return ctl(*args, env={"SWITCHYARD_CONTEXTS": str(file)}, **options)

    def name(*args):
        return json.loads(with_contexts("status", "-o", "json", *args).stdout)["node"]

    with_contexts("context", "set", "east", "--socket", east.admin_socket)
    with_contexts("context", "set", "west", "--url", west.url, "--token-file", west.token_file)
    with_contexts("context", "use", "west")
    assert [name(), name("--context", "east"), name("--socket", east.admin_socket)] == ["west", "east", "east"]
    assert west.api.token not in file.read_text()
    file.write_bytes("# Café\n".encode("cp1252") + file.read_bytes())
    assert name() == "west"
    assert with_contexts("status", "--context", "north", check=False).returncode == 2
    west.stop()
    assert with_contexts("status", check=False).returncode == 8


@pytest.mark.parametrize("shell", ["bash", "zsh", "fish"])
def test_completions_know_the_verbs(shell):
    script = ctl("completions", shell).stdout
    assert "doctor" in script and "reseal" in script
    if shell == "bash":
        probe = 'COMP_WORDS=(switchyardctl aud); COMP_CWORD=1; _switchyardctl switchyardctl aud; echo "${COMPREPLY[@]}"'
        assert run(["bash", "-c", f"source /dev/stdin; {probe}"], input=script).stdout == "audit\n"


def test_events_are_lines_of_json(lab, lone):
    watcher = lab.spawn("events", lone.ctl_command("events", "-n", 1))
    watcher.wait_log("watching")
    message = lone.api.send("api:in", "hello")["id"]
    assert watcher.wait() == 0 and json.loads(watcher.stdout)["id"] == message


def test_hostile_text_stays_text_in_the_terminal_and_the_log(lab):
    node = lab.node(config(plain("r", "radio:in", "api:out")), env={"RUST_LOG": "debug"})
    radio = node.plugin("radio", EXTENSIONS, version=HOSTILE)
    radio.submit("nowhere", "x", sender=HOSTILE, kind=HOSTILE)
    radio.send({"t": "health", "state": "down", "detail": HOSTILE})
    wait_health(node, "radio", "down")
    answers = [
        node.ctl(*verb.split(), check=False) for verb in ("plugins", "plugins -o yaml", "doctor", "refusals", "audit")
    ]
    answers.append(node.ctl("get", "route", HOSTILE.partition("\n")[0], check=False))
    said = "".join(answer.stdout + answer.stderr for answer in answers) + node.log
    assert "onerror" in said and not any(text in said for text in ("\x1b", "\u202e", "\nINFO forged"))


def test_an_imported_site_keeps_its_aliases_its_node_id_and_its_links(lab):
    """The folder is made here from the documented key files. No database of the reference's own is tested."""
    site = config(tagged("r", "radio:chat phone:chat", "api:out"))
    old = lab.node(site)

    def identity(node):
        node.plugin("radio", EXTENSIONS).submit("chat", secrets.token_hex(), sender="!a1b2c3d4")
        return node.api.get("/v1/status")["node_id"], node.api.receive("out", 1)[0]["sender"]

    before = identity(old)
    old.stop()
    with closing(sqlite3.connect(old.data_dir / "relayfabric.db")) as database, database:
        database.execute("CREATE TABLE pairs (id, a_protocol, a_ref, b_protocol, b_ref, display_name, verified_at)")
        database.execute("INSERT INTO pairs VALUES (1, 'radio', '!0', 'phone', '+1555', 'Ann', '2026-01-01T00:00:00Z')")
    new = lab.node(site)
    command = ["node", "import", old.data_dir, "--data-dir", new.data_dir]

    assert "--replace" in new.ctl(*command, check=False).stderr
    assert new.ctl(*command, "--replace", check=False).returncode == 9
    new.restart()
    assert "imported 1 link" in new.ctl(*command).stdout
    assert "1 were here already" in new.ctl(*command).stdout
    assert identity(new) == before
    wait_audited(new, "secret.rotated", subject="alias.key")
    assert [link["display_name"] for link in new.api.get("/v1/identities")["links"]] == ["Ann"]
