"""`switchyard-edge join`, against a real backbone."""

import os
import pty
import shlex
import subprocess
import textwrap

import pytest

from harness import TIMEOUT, built, installed, route, run, wait_for
from harness.edge import new_edge
from harness.process import environment
from suites.edge.common import (
    assert_carries_both_ways,
    assert_fails,
    backbone,
    files,
    invite,
    node_id,
    peer,
    status,
    texts,
    wait_connected,
)
from suites.support import apply

NOBODY = 65534


def assert_unspent(lab, hub, secret):
    __tracebackhide__ = True
    assert status(hub, "pi")["node_id"] is None
    new_edge(lab, invite=secret, start=False)


def test_a_message_goes_each_way_after_only_the_commands_that_are_printed(lab, hub):
    folder = lab.folder()
    env = {"PATH": f"{built('switchyard-edge').parent}:{os.environ['PATH']}"}
    said = run(["switchyard-edge", "join", invite(hub).strip(), "--data-dir", "d"], cwd=folder, env=env).stdout
    start, peers, send, tail = (shlex.split(line) for line in said.splitlines() if line.startswith("  "))

    edge = lab.spawn("edge", start, cwd=folder, env=env)
    edge.wait_log(" ready ")
    assert "warn" not in edge.log.lower()
    message = run(send, cwd=folder, env=env).stdout.split()[1]
    assert texts(hub, "arrived", 1) == ["Hello"]
    hub.api.send("api:announce", "Welcome")
    assert "Welcome" in run([*tail, "-n", 1], cwd=folder, env=env).stdout

    edge_id = status(hub, "pi")["node_id"]
    assert edge_id in said
    assert run(peers, cwd=folder, env=env).stdout.splitlines()[-1].split()[:4] == [
        "hub",
        f"{node_id(hub)[:19]}…",
        "trusted",
        "quic",
    ]
    trace = [" ".join(line.split()) for line in hub.ctl("trace", message).stdout.splitlines()]
    assert f"origin {edge_id} (signature verified)" in trace
    assert any(line.startswith(f"attested by {edge_id} at ") for line in trace)


def test_it_pins_both_identities_and_keeps_the_secret_out_of_every_file(hub, edge):
    secret = invite(hub)
    done = edge.join(secret)

    pin, up, down = edge.joined()
    assert pin == peer("hub", nodeId=node_id(hub), addresses=[hub.address], trust="trusted", ingressRoutes=["down"])
    assert up == route("to-up", ["api:up"], ["fed:hub/up"])
    assert (down["metadata"]["name"], down["spec"]) == ("down", {"destinations": ["api:down"]})
    assert status(hub, "pi")["node_id"] == edge.node_id
    assert list(files(edge.config_dir)) == ["backbone-hub.yaml"]
    assert edge.verb("run", "--check-config").stderr == ""
    assert secret.strip() not in done.stdout + done.stderr + hub.log + edge.joined_path.read_text()


@pytest.mark.parametrize("way", ["utf-8-sig", "utf-16", "words", "terminal"])
def test_an_invite_is_taken_as_a_mail_program_leaves_it(hub, edge, way):
    lines = textwrap.wrap(invite(hub), 40, break_on_hyphens=False)
    if way.startswith("utf"):
        (path := edge.folder / "invite.txt").write_text("\r\n".join(lines) + "\r\n", encoding=way)
        edge.verb("join", path)
    elif way == "words":
        edge.verb("join", *lines)
    else:
        keyboard, terminal = pty.openpty()
        with open(keyboard, "wb", buffering=0) as keys, open(terminal, "rb") as stdin:
            keys.write("\n".join([*lines, ""]).encode())
            command = [built("switchyard-edge"), "join", "--data-dir", edge.data_dir, "--config", edge.config_dir]
            subprocess.run(command, stdin=stdin, env=environment(), timeout=TIMEOUT, check=True)
    assert status(hub, "pi")["node_id"] == edge.node_id


def test_a_running_edge_takes_up_its_backbone_at_once(hub, edge):
    edge.start()
    assert "It is running, and has this backbone in force" in edge.join(invite(hub)).stdout
    assert_carries_both_ways(edge, hub)


def test_an_invite_admits_one_edge(lab, hub, edge):
    secret = invite(hub)
    first = new_edge(lab, invite=secret)

    assert_fails(edge.join(secret, check=False), "invite")
    assert files(edge.config_dir) == {}
    assert status(hub, "pi")["node_id"] == first.node_id
    assert_carries_both_ways(first, hub)


def test_an_expired_invite_is_refused(hub, edge):
    secret = invite(hub, "--ttl", "1s")
    wait_for(lambda: status(hub, "pi")["invite_expires_at"] is None, what="the invite to expire")

    assert_fails(edge.join(secret, check=False), "expired")
    assert (files(edge.config_dir), status(hub, "pi")["node_id"]) == ({}, None)


def test_a_mistyped_invite_is_noticed_and_not_quoted(lab, hub, edge):
    secret = invite(hub).strip()
    middle = len(secret) // 2
    wrong = secret[:middle] + ("a" if secret[middle].lower() != "a" else "b") + secret[middle + 1 :]
    for text in (wrong, secret[:-5], node_id(hub), "invite.txt"):
        for done in (edge.join(text, check=False), edge.verb("join", text, check=False)):
            assert_fails(done, "invite")
            assert secret[-25:-5] not in done.stderr
    assert_fails(edge.join("", check=False), "no invite was given")
    assert not edge.data_dir.exists()
    assert_unspent(lab, hub, secret)


def test_another_backbone_at_the_address_is_not_joined(lab, hub, edge):
    other = backbone(lab)
    invite(other)

    assert_fails(edge.join(invite(hub, "--address", other.address), check=False), other.address)
    assert files(edge.config_dir) == {}
    assert [status(node, "pi")["node_id"] for node in (hub, other)] == [None, None]


def test_an_unreachable_backbone_can_be_tried_again(hub, edge):
    secret = invite(hub)
    hub.stop()
    assert_fails(edge.join(secret, check=False), hub.address)
    assert files(edge.config_dir) == {}

    hub.start()
    edge.join(secret)
    edge.start()
    assert_carries_both_ways(edge, hub)


def test_it_joins_over_tcp_alone(lab, hub):
    edge = new_edge(lab, invite=invite(hub, "--address", f"noise://{hub.address}"))
    assert_carries_both_ways(edge, hub)
    assert status(edge, "hub")["transport"] == "noise"


def test_a_repeat_keeps_the_operators_edits_and_restores_a_lost_file(hub, edge):
    secret = invite(hub)
    edge.join(secret)
    written = edge.joined_path.read_text()
    edge.joined_path.write_text(written.replace("trust: trusted", "trust: verified  # by Ana"))
    edited = files(edge.config_dir)
    apply([hub], peer("pi", ingressRoutes=["up", "weather"]), route("weather", [], ["api:weather"]))

    said = edge.join(secret).stdout
    assert "no file was changed" in said and "a Route to fed:hub/weather" in said
    assert files(edge.config_dir) == edited

    edge.joined_path.unlink()
    edge.join(secret)
    edge.start()
    assert_carries_both_ways(edge, hub)


def test_a_second_backbone_of_the_same_name_leaves_the_first_alone(lab, hub, edge):
    edge.join(invite(hub))
    before = files(edge.config_dir)
    other = backbone(lab)

    said = edge.join(invite(other)).stdout
    assert "Joined hub-2" in said and "Route down, which was already here" in said
    assert before.items() < files(edge.config_dir).items()
    edge.start()
    wait_connected(edge, "hub-2")
    assert_carries_both_ways(edge, hub)
    edge.api.send("api:up-2", "for the second")
    assert texts(other, "arrived", 1) == ["for the second"]


def test_names_from_the_backbone_stay_names(lab, edge):
    hub = backbone(lab, name="../../Hub: #1")
    odd = 'a: "b" # c'
    apply([hub], peer("pi", ingressRoutes=[odd, "#"]), *(route(name, [], ["api:odd"]) for name in (odd, "#")))

    assert "route # is left out" in edge.join(invite(hub)).stderr
    assert list(files(edge.config_dir)) == ["backbone-hub-1.yaml"]
    edge.start()
    edge.api.send(f"api:{odd}", "quoted")
    assert texts(hub, "odd", 1) == ["quoted"]


@pytest.mark.parametrize("closed", ["config_dir", "data_dir"])
def test_an_unwritable_folder_does_not_cost_the_invite(lab, hub, closed):
    # Root may write anywhere, unless it gives that up.
    prefix = [installed("setpriv"), "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    edge, secret = new_edge(lab, prefix=prefix, start=False), invite(hub)
    folder = getattr(edge, closed)
    folder.mkdir(exist_ok=True)
    folder.chmod(0o500)

    assert_fails(edge.join(secret, check=False), str(folder), "Permission denied", "sudo")
    assert_unspent(lab, hub, secret)


def test_a_file_that_exists_is_never_written_to(lab, hub):
    folder, secret = lab.folder(), invite(hub)
    join = [built("switchyard-edge"), "join", "--data-dir", "d", "--config", "site.yaml"]
    (folder / "site.yaml").write_text("node: {name: [pi]}\n")
    assert_fails(run(join, input=secret, cwd=folder, check=False), "site.yaml:1", "not valid")
    (folder / "site.yaml").write_text("node: {name: pi}\n")
    assert_fails(run(join, input=secret, cwd=folder, check=False), "not spent", "a folder or a new file")
    assert status(hub, "pi")["node_id"] is None

    run([*join, "--config", "hub.yaml"], input=secret, cwd=folder)
    assert (folder / "site.yaml").read_text() == "node: {name: pi}\n"
    assert node_id(hub) in (folder / "hub.yaml").read_text()


@pytest.mark.usefixtures("as_root")
def test_root_leaves_everything_usable_by_the_services_user(lab, hub):
    edge = new_edge(lab, prefix=["sh", "-c", 'umask 077 && exec "$@"', "sh"], start=False)
    edge.data_dir.mkdir(0o700)
    os.chown(edge.data_dir, NOBODY, NOBODY)

    edge.join(invite(hub))
    assert edge.joined_path.stat().st_mode & 0o777 == 0o644
    edge.start()
    try:
        assert_carries_both_ways(edge, hub)
    finally:
        edge.stop()
    assert {(path.stat().st_uid, path.stat().st_gid) for path in edge.data_dir.rglob("*")} == {(NOBODY, NOBODY)}
