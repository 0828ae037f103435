"""switchyardctl against real nodes."""

import base64
import json
import os
import re
import shlex
import signal
import stat

import yaml

from harness import Api, adapter, built, manifests, route, run, wait_equal
from suites.api.common import LOOP, bodies
from suites.support import config, numbered, plain, send_all, tagged

CTL = "switchyardctl"


def rows(done):
    """A table as lists of cells."""
    return [re.split(r" {2,}", line) for line in done.stdout.splitlines()]


def as_json(node, *args):
    return json.loads(node.ctl(*args, "-o", "json").stdout)


def assert_fails(done, *words, status=1):
    __tracebackhide__ = True
    assert done.returncode == status and all(word in done.stderr for word in words), (done.returncode, done.stderr)


def test_the_two_commands_that_dev_prints_work(lab):
    folder = lab.folder()
    dev = lab.spawn("dev", [built("switchyardd"), "--dev"], cwd=folder)
    dev.wait_until(lambda: "Ctrl-C" in dev.stdout, what="say how to use it")
    send, tail = (shlex.split(line) for line in dev.stdout.splitlines() if line.startswith("  "))

    assert run(send, cwd=folder).stdout.startswith("accepted ")
    watching = lab.spawn("tail", tail, cwd=folder)
    watching.wait_until(lambda: re.fullmatch(rf"\[\S+\] {send[-1]}\n", watching.stdout), what="show the message")

    token = folder / ".switchyard/admin.token"
    assert stat.S_IMODE(token.stat().st_mode) == 0o600
    api = Api(int(re.search(r"http://127\.0\.0\.1:(\d+)", dev.stdout)[1]), token.read_text().strip())
    wait_equal(api.queue, {"delivered": 1})
    assert api.with_token(None).request("GET", "/v1/status").status == 401
    assert run([send[0], "reload"], cwd=folder).stdout == "reloaded: 1 route(s), 0 plugin(s)\n"

    dev.signal(signal.SIGINT)
    assert dev.wait() == 0
    assert_fails(run(send, cwd=folder, check=False), ".switchyard/admin.sock", "start switchyardd", status=8)


def test_the_verbs_that_read(lab, store):
    node = lab.node(config(plain("r", "api:in", "radio:out away:out")), store=store)
    node.plugin("radio", settle=True)
    message = as_json(node, "send", "in", "secret")["id"]
    wait_equal(node.api.queue, {"delivered": 1, "pending": 1})

    status = rows(node.ctl("status"))
    for row in (["switchyardd", "healthy"], ["store", store], ["radio", "healthy"], ["away", "offline"]):
        assert row in status
    assert [row[:3] for row in rows(node.ctl("plugins"))[1:]] == [["away", "offline", "1"], ["radio", "healthy", "0"]]
    (listed,) = rows(node.ctl("routes"))[1:]
    assert listed == ["r", "api:in", "radio:out,away:out", "pseudonymous", "gateway", "-", "in force", "file"]
    assert ["pending", "1"] in rows(node.ctl("queue"))
    (listed,) = rows(node.ctl("queue", "list", "--state", "pending"))[1:]
    assert listed[1:5] == [message, "r", "away:out", "pending"]
    trace = node.ctl("trace", message)
    assert ["ingress", "api:in"] in rows(trace) and "away:out" in trace.stdout and "secret" not in trace.stdout
    assert (node.ctl("health").stdout, node.ctl("ready").stdout) == ("ok\n", "ready\n")
    assert "relayfabric_messages_ingress_total 1\n" in node.ctl("metrics").stdout
    for verb, path in [("routes", "routes"), ("queue", "queue"), ("openapi", "openapi.json")]:
        assert as_json(node, verb) == yaml.safe_load(node.ctl(verb, "-o", "yaml").stdout) == node.api.get(f"/v1/{path}")


def test_queue_purge_and_retry(node):
    first, _ = send_all(node.api, "api:in", ["a", "b"])

    assert_fails(node.ctl("queue", "purge", first, check=False), "--state")
    assert node.ctl("queue", "purge", "--state", "pending").stdout == "purged 2 deliveries\n"
    assert node.ctl("queue", "retry", first).stdout == "retried 1 delivery\n"
    assert node.ctl("queue", "purge").stdout == "purged 1 delivery\n"

    assert bodies(node.api.pull("out")) == ["a"]


def test_pull_nack_and_ack(node):
    node.api.send("api:in", "x")

    ((stale, _, attempt, text),) = rows(node.ctl("pull", "out"))[1:]
    assert (attempt, text, node.ctl("nack", "out", stale).stdout) == ("1", "x", "settled 1 delivery\n")
    (again,) = as_json(node, "pull", "api:out", "--wait", "50s")["deliveries"]

    assert_fails(node.ctl("ack", "out", stale, check=False), "stale")
    node.ctl("ack", "out", again["lease"])
    assert node.api.queue() == {"delivered": 1}


def test_apply_get_and_delete(lab, node):
    folder = lab.folder()
    (folder / "a.yaml").write_text("\ufeff" + manifests(route("new", ["radio:a"], ["api:b"])), newline="\r\n")
    (folder / "b.json").write_text(json.dumps(adapter("radio", config={"on": "no", "port": "0x10", "é": "😀"})))
    # A node skips it too. Opening it would wait for ever.
    os.mkfifo(folder / "pipe.yaml")

    assert "Route/new created (dry run)\n" in node.ctl("apply", "-f", folder, "--dry-run").stdout
    assert node.ctl("apply", "-f", folder).stdout == "Route/new created\nAdapter/radio created\n"
    assert rows(node.ctl("get", "route/new"))[1:] == [["Route", "new", "api", "radio:a -> api:b"]]
    printed = node.ctl("get", "--owner", "api", "-o", "yaml").stdout
    assert node.ctl("apply", "-f", "-", input=printed).stdout == "Adapter/radio unchanged\nRoute/new unchanged\n"

    (bad := lab.folder() / "bad.yaml").write_text(manifests(route("bad", ["api:a"], ["api:b"], prority="high")))
    assert_fails(node.ctl("apply", "-f", bad, check=False), f"{bad}:10:", "priority")
    assert_fails(node.ctl("delete", "route", "loop", check=False), "configuration file", "CONFLICT")
    assert node.ctl("delete", "-f", folder).stdout == "Route/new deleted\nAdapter/radio deleted\n"
    assert_fails(node.ctl("get", "route", "new", check=False), "there is no Route/new", status=3)


def test_send_takes_text_input_and_files(lab, lone):
    (file := lab.folder() / "map.png").write_bytes(bytes(range(256)))

    lone.ctl("send", "api:in", "-5", "--priority", "HIGH", "--kind", "reading", "--attach", file)
    lone.ctl("send", "in", input="\ufefftwo\nlines\n")
    first, second = (lone.ctl("send", "in", "once", "--idempotency-key", "k").stdout.split() for _ in range(2))

    assert (first[0], second) == ("accepted", ["duplicate", first[1]])
    assert_fails(lone.ctl("send", "in", check=False), "empty")
    assert_fails(lone.ctl("send", "nowhere", "x", check=False), "NO_ROUTE")
    assert_fails(lone.ctl("send", "mqtt:in", "x", check=False), "api:", status=2)
    received = lone.api.pull("out")
    assert bodies(received) == ["-5", "two\nlines", "once"]
    attachment = {"filename": "map.png", "mime": "image/png", "data": base64.b64encode(file.read_bytes()).decode()}
    assert received[0].items() >= {"priority": "high", "kind": "reading", "attachments": [attachment]}.items()


def test_lines_go_through_whole_and_in_order_and_a_keyed_rerun_adds_nothing(node):
    lines = "".join(f"{line}\n" for line in numbered(1500))
    send = ("send", "in", "--lines", "--idempotency-key", "import")

    assert node.ctl(*send, input=lines).stdout == "1500 accepted, 0 duplicate, 0 refused\n"
    assert node.ctl(*send, input=lines + "more\n").stdout == "1 accepted, 1500 duplicate, 0 refused\n"

    assert node.ctl("tail", "out", "-n", 1500).stdout == lines
    assert node.api.queue() == {"delivered": 1500, "pending": 1}


def test_send_waits_for_a_full_node_even_with_more_lines_than_it_has_room_for(lab):
    node = lab.node(LOOP | {"limits": {"global": {"queue_max": 100}}})
    send_all(node.api, "api:in", numbered(95))
    assert_fails(node.ctl("send", "in", "x", "--retry-for", "0s", check=False), "NODE_FULL", status=8)

    sending = lab.spawn("send", node.ctl_command("send", "in", "--lines"), input="\n".join(numbered(300, "n")))
    sending.wait_log("trying again")

    assert bodies(node.api.receive("out", 395)) == numbered(95) + numbered(300, "n")
    assert sending.wait() == 0


def test_a_send_whose_answer_is_lost_is_stored_once_or_said_to_be_in_doubt(lab, lone):
    link = lab.proxy(lone.port)
    command = [built(CTL), "--url", f"http://127.0.0.1:{link.port}", "--token-file", lone.token_file, "send", "in", "x"]

    link.hold("down")
    patient = lab.spawn("send", command)
    wait_equal(lone.api.queue, {"pending": 1})
    link.cut()
    link.restore()
    assert patient.wait() == 0 and patient.stdout.startswith("duplicate ")

    link.hold("down")
    hasty = lab.spawn("send", [*command, "--retry-for", "3s"])
    wait_equal(lone.api.queue, {"pending": 2})
    link.close()
    assert hasty.wait() == 6 and "may" in hasty.log.partition("error: ")[2]


def test_tail_shows_text_as_text_and_follows_the_node_through_a_restart(lab):
    node = lab.node(config(tagged("r", "api:in", "api:out")))
    # The node removes all but the line break and the tab.
    hostile = "a\x1b[2J\x9b\r\n\t\u202eb"
    node.api.send("api:in", hostile)
    assert json.loads(node.ctl("tail", "out", "-n", 1, "-o", "json").stdout)["body"].endswith("]\na[2J\n\tb")

    tail = lab.spawn("tail", node.ctl_command("tail", "out"))
    node.api.send("api:in", hostile)
    wait_equal(node.api.queue, {"delivered": 2})
    node.restart()
    node.api.send("api:in", "after")
    wait_equal(node.api.queue, {"delivered": 3})

    tail.signal(signal.SIGINT)
    assert tail.wait() == 0
    assert [line.partition("] ")[2] for line in tail.stdout.splitlines()] == [r"a[2J\n\tb", "after"]
    assert_fails(node.ctl("tail", "typo", check=False), "no route leads to api:typo", status=3)


def test_tail_acknowledges_nothing_that_it_could_not_print(lone):
    lone.api.send("api:in", "x")

    full = run(["sh", "-c", '"$@" >/dev/full', "sh", *lone.ctl_command("tail", "out")], check=False)

    assert_fails(full, "cannot write")
    assert bodies(lone.api.pull("out", wait_secs=50)) == ["x"]


def test_tokens_and_a_url_over_tls(lab):
    tls = lab.certificates()
    node = lab.node(LOOP, tls=tls)
    token = node.ctl("token", "create", "ci").stdout
    node.ctl("token", "create", "pod", "--adapter", "radio")
    (token_file := lab.folder() / "token").write_text(token)

    def remote(*args, **env):
        return run([built(CTL), *args], check=False, env={"SWITCHYARD_URL": node.url} | env)

    trusting = {"SWITCHYARD_CA_FILE": str(tls.ca)}
    listed = remote("token", "list", SWITCHYARD_TOKEN=token, **trusting)
    assert [row[:2] for row in rows(listed)[1:]] == [["ci", "administrator"], ["pod", "adapter:radio"]]
    both = f"https://127.0.0.1:{lab.port()},{node.url}"
    assert remote("--url", both, "--token-file", token_file, "--ca-file", tls.ca, "routes").returncode == 0
    assert_fails(remote("status", **trusting), "UNAUTHORIZED", status=5)
    assert_fails(remote("status", "--ca-file", lab.certificates().ca), "TLS failed", status=8)
    assert_fails(remote("status", "--url", node.url.replace("https", "http")), "use https://")

    assert node.ctl("token", "revoke", "ci").stdout == "revoked ci\n"
    assert_fails(remote("status", SWITCHYARD_TOKEN=token, **trusting), "revoked", status=5)


def test_the_node_is_found_by_its_variables_and_misuse_exits_2(lone):
    for env in ({"SWITCHYARD_SOCKET": str(lone.admin_socket)}, {"SWITCHYARD_DATA_DIR": str(lone.data_dir)}):
        assert run([built(CTL), "health"], env=env, cwd=lone.folder).stdout == "ok\n"
    for args in (["stats"], ["trace", "7"], ["delete", "route"], ["get", "route/"], ["status", "--url", lone.url]):
        assert_fails(lone.ctl(*args, check=False), "error", status=2)
