"""The six guides, with their commands and files taken from their pages."""

import json
import os
import re
import sqlite3
from contextlib import closing

import pytest
import yaml

from harness import REPOSITORY, Api, built, installed, run, wait_equal, wait_for
from suites.pages import blocks, quoted, section
from suites.support import config, tagged

#: What a guide uses of a real machine. `apt` and `systemctl restart` are the test's to do.
STAND_INS = {
    "sudo": '[ "$1" = -u ] && shift 2\nexec "$@"',
    "ssh": 'shift\nexec sh -c "$(echo "$*" | sed "s|$MACHINE|$OTHER_MACHINE|g")"',
    "systemctl": '[ "$*" = "reload switchyard-edge" ] && exec switchyardctl reload',
    "cargo": """[ "$1" = build ] && exit
program=switchyardd
while [ "$1" != -- ]; do
    [ "$1" = -p ] && program=$2
    shift
done
shift
exec "$program" "$@"
""",
}


class Machine:
    """A folder that stands for /. `places` replaces the hosts and ports that a page names."""

    def __init__(self, lab, places=None, config="etc/relayfabric/relayfabric.yaml"):
        self.lab, self.root = lab, lab.folder("m")
        self.data, self.config, self.home = self.root / "var/lib/relayfabric", self.root / config, self.root / "home"
        self.places = {"/var/lib/": f"{self.root}/var/lib/", "/etc/": f"{self.root}/etc/"} | (places or {})
        for folder in ("bin", "home", "var/lib", "etc/relayfabric", "etc/switchyard-edge"):
            (self.root / folder).mkdir(parents=True)
        for name, script in STAND_INS.items():
            (self.root / "bin" / name).write_text(f"#!/bin/sh\n{script}\n")
            (self.root / "bin" / name).chmod(0o755)
        path = [self.root / "bin", built("switchyardd").parent, installed("psql").parent, os.environ["PATH"]]
        self.env = {
            "PATH": os.pathsep.join(map(str, path)),
            "MACHINE": str(self.root),
            "SWITCHYARD_CONTEXTS": str(self.home / "contexts.yaml"),
        }
        # In place of the programs' default paths. Without `config`, the guide names its own.
        if config:
            self.env |= {"SWITCHYARD_DATA_DIR": str(self.data), "SWITCHYARD_CONFIG": str(self.config)}
        self.api = Api(self.data / "admin.sock")

    def here(self, text):
        return re.sub("|".join(map(re.escape, self.places)), lambda found: self.places[found[0]], text)

    def save(self, path, text):
        (self.home / path).write_text(self.here(text))

    def sh(self, script, *, env=None, **options):
        command = ["bash", "-e", "-o", "pipefail", "-c", self.here(script)]
        return run(command, env=self.env | (env or {}), cwd=self.home, **options)

    def start(self, script):
        """The script's last line is a node, which takes the shell's place so that it gets the signals."""
        *before, last = self.here(script).strip().splitlines()
        command = ["bash", "-ec", "\n".join([*before, f"exec {last}"])]
        node = self.lab.spawn("node", command, env=self.env, cwd=self.home)
        node.wait_log(r"INFO ready\b")
        return node

    def start_edge(self):
        unit = (REPOSITORY / "gateway-edge/package/switchyard-edge.service").read_text()
        return self.start(re.search("ExecStart=/usr/bin/(.*)", unit)[1])

    @property
    def node_id(self):
        return self.api.get("/v1/status")["node_id"]


def edge_machine(lab, places=None):
    """With the file that the package installs. test_programs.py installs the package itself."""
    edge = Machine(lab, places, "etc/switchyard-edge")
    edge.save(edge.config / "site.yaml", (REPOSITORY / "gateway-edge/package/site.yaml").read_text())
    return edge


def hub_machine(lab, places=None):
    address = f"127.0.0.1:{lab.port()}"
    hub = Machine(lab, {"0.0.0.0:4433": address, "hub.example.org:4433": address} | (places or {}))
    hub.save(hub.config, blocks("operations.md", "A regional backbone", "yaml")[0])
    return hub


def join_an_edge(lab, hub, places=None):
    prepare, join, answer, read = blocks("edge.md", "Joining")
    hub.save("ridge.yaml", *blocks("edge.md", "Joining", "yaml"))
    invite = hub.sh(prepare).stdout.splitlines()[-1]
    edge = edge_machine(lab, places)
    install, join = join.split("\n", 1)
    version = edge.sh("switchyard-edge --version").stdout.split()[1]
    assert install == f"sudo apt install ./switchyard-edge_{version}_arm64.deb"
    edge.start_edge()

    edge.sh(join, input=f"{invite}\n")

    assert re.search(r"(?s)\] Hello\n.*ridge +rf:\S+ +verified +(quic|noise)", hub.sh(answer).stdout)
    assert edge.sh(read).stdout.endswith("] Storm at six\n")
    return edge


def test_a_regional_backbone_takes_an_edge_and_is_upgraded_one_router_at_a_time(lab):
    postgres, nats = lab.postgres(), lab.nats()
    servers = {"@db/": f"@127.0.0.1:{postgres.port}/", "nats://nats:4222": nats.url}
    machines = first, second = hub_machine(lab, servers), hub_machine(lab, servers)
    database, start, copy_keys, send, read = blocks("operations.md", "A regional backbone")
    login = {"PGHOST": "127.0.0.1", "PGPORT": str(postgres.port), "PGUSER": "postgres", "PGPASSWORD": postgres.password}

    first.sh(database, env=login)
    routers = [first.start(start)]
    first.sh(copy_keys, env={"OTHER_MACHINE": str(second.root)})
    routers.append(second.start(start))
    first.save("hello.yaml", blocks("operations.md", "A regional backbone", "yaml")[1])
    first.sh(send)

    shown = second.sh(read).stdout
    ids = [re.search(r'ready router="(.*?)"', router.log)[1] for router in routers]
    assert all(each in shown for each in ids) and shown.endswith("] Hello, region\n")
    assert first.node_id == second.node_id
    edge = join_an_edge(lab, second)

    (ready,) = quoted("operations.md", "Upgrading", "switchyardctl ")
    for machine, router in zip(machines, routers, strict=True):
        assert router.stop() == 0
        edge.api.send("api:reports", machine.root.name)
        machine.start(start)
        wait_for(lambda machine=machine: machine.sh(ready, check=False).returncode == 0, what="the router")
        assert [each["body"].split()[-1] for each in first.api.receive("reports", 1)] == [machine.root.name]


def test_an_edge_site_joins_a_lone_node_and_gets_a_radio(lab, broker):
    hub = hub_machine(lab)
    hub.start("switchyardd")
    edge = join_an_edge(lab, hub, {"mqtt://localhost": broker.url})
    site, joined = edge.config / "site.yaml", edge.config / "backbone-hub.yaml"

    edge.save(site, site.read_text() + blocks("edge.md", "Adding a radio", "yaml")[0])
    text = section("edge.md", "Adding a radio")
    resources = {each["metadata"]["name"]: each for each in yaml.safe_load_all(joined.read_text())}
    source, up = re.search(r"add `(\S+)` to the `sources` of `(\S+)`", text).groups()
    destination, down = re.search(r"put `(\S+)` in the\s`destinations` of `(\S+)`", text).groups()
    resources[up]["spec"]["sources"].append(source)
    resources[down]["spec"]["destinations"] = [destination]
    joined.write_text(yaml.safe_dump_all(resources.values()))
    (reload,) = blocks("edge.md", "Adding a radio")
    wait_for(lambda: edge.sh(reload).stdout, lambda shown: " healthy " in shown)

    radio = lab.subscriber(broker, "radio/say")
    broker.wait_subscribed("radio/heard")
    broker.publish("radio/heard", "smoke")
    hub.api.send("api:alerts", "leave now")
    assert hub.api.receive("reports", 1)[0]["body"].endswith("smoke")
    assert radio.wait_count(1)[0].endswith("leave now")


def test_an_edge_site_without_the_package(lab):
    hub, edge = hub_machine(lab), Machine(lab, config="")
    hub.start("switchyardd")
    hub.save("ridge.yaml", *blocks("edge.md", "Joining", "yaml"))
    invite = hub.sh(blocks("edge.md", "Joining")[0]).stdout.splitlines()[-1]
    join, start, socket = re.findall("`([^`]*(?:--data-dir|--socket) edge[^`]*)`", section("edge.md", "Joining"))

    edge.sh(join, input=invite)
    edge.start(start)
    edge.sh(f"switchyardctl {socket} send reports Hello")

    assert hub.api.receive("reports", 1)[0]["body"].endswith("Hello")


def test_a_dead_drop_is_used_moved_and_has_a_deposit_taken_down(lab):
    start, use, operate = blocks("dead-drop.md", "A first drop")
    old, new = (Machine(lab, {"127.0.0.1:8080": f"127.0.0.1:{lab.port()}"}, config="") for _ in range(2))
    for machine in (old, new):
        (machine.home / "examples").symlink_to(REPOSITORY / "examples")
        machine.start(start)

    shown = old.sh(use).stdout
    assert shown.startswith("A DEAD DROP FOR AGENTS") and "Hello, successor" in shown.split("FAIR USE")[1]

    def collect(machine, options=""):
        get = f"switchyardctl drop get --key {old.home}/me.pem -o json {options}"
        return machine.sh(f"{use.splitlines()[0]}\n{get}", check=False)

    assert collect(old, "--unseen").stdout == ""
    moving = quoted("dead-drop.md", "Export, import and closing", "switchyardctl drop ")
    for machine, command in zip((old, new), moving, strict=True):
        machine.sh(operate + command.replace("FILE", str(old.home / "deposits")))
    deposit = json.loads(collect(new).stdout)
    assert (deposit["text"], deposit["state"]) == ("Hello, successor", "read")

    (takedown,) = blocks("dead-drop.md", "Review and takedown")
    new.sh(operate + takedown.replace("ID", deposit["id"]))
    assert collect(new).returncode == 4


def test_the_terms_of_a_public_drop_apply_without_a_restart(lab):
    node = lab.node(public=True)
    assert node.public.request("GET", "/").status == 404

    node.ctl("apply", "-f", "-", input=blocks("dead-drop.md", "Turning it on", "yaml")[0])

    wait_for(lambda: "calls itself drop.example.org" in node.public.request("GET", "/").text, what="the page")


def test_a_first_adapter_passes_the_plugin_test_and_carries_a_message(lab):
    page = ("writing-an-adapter.md", "A first adapter")
    checkout = Machine(lab, config="")
    (checkout.home / "target/debug/examples").mkdir(parents=True)
    (checkout.home / "target/debug/examples/echo").symlink_to(built("examples/echo"))
    check, start, send = blocks(*page)

    checkout.sh(check, timeout=300)
    checkout.save("echo.yaml", *blocks(*page, "yaml"))
    checkout.start(start)

    (shown,) = blocks(*page, "text")
    assert re.fullmatch(r"accepted \S+\n" + re.escape(shown).replace("7F21", "[0-9A-F]{4}"), checkout.sh(send).stdout)


@pytest.mark.parametrize("program", ["switchyardd", "switchyard-edge"])
def test_moving_from_relayfabric_keeps_the_node_id_the_aliases_and_the_links(lab, program):
    """A node of ours stands in for the old one, and leaves only the files that RelayFabric documents."""
    check, move, start, finish, as_edge = blocks("backup.md", "From RelayFabric")
    site = config(tagged("r", "api:in radio:chat phone:chat", "api:out"))
    machine = Machine(lab) if program == "switchyardd" else edge_machine(lab)
    old = lab.node(site)

    def identity(api):
        api.send("api:in", "hello", sender="ann")
        return api.get("/v1/status")["node_id"], api.receive("out", 1)[0]["sender"]

    before = identity(old.api)
    old.stop()
    (machine.data / "identity").mkdir(parents=True)
    for name in ("alias.key", "identity/node.key"):
        (old.data_dir / name).rename(machine.data / name)
    with closing(sqlite3.connect(machine.data / "relayfabric.db")) as database, database:
        database.execute("CREATE TABLE links (a_protocol, a_ref, b_protocol, b_ref, display_name, verified_at)")
        database.execute("INSERT INTO links VALUES ('radio', '!0', 'phone', '+1555', 'Ann', '2026-01-01T00:00:00Z')")
    file = machine.root / "etc/relayfabric/relayfabric.yaml"
    machine.save(file, yaml.safe_dump(site | {"node": {"name": "old", "data_dir": "/var/lib/relayfabric"}}))

    assert "configuration valid" in machine.sh(check, env={"SWITCHYARD_CONFIG": str(file)}).stdout
    if program == "switchyardd":
        assert machine.sh(move, check=False).returncode == 9
        machine.start(start)
        shown = machine.sh(finish).stdout
    else:
        machine.sh(move.splitlines()[0])
        service = machine.start_edge()
        replace, again = as_edge.split("sudo systemctl restart switchyard-edge\n")
        assert machine.sh(replace, check=False).returncode == 9
        service.stop()
        machine.start_edge()
        shown = machine.sh(again).stdout

    assert "imported 1 link" in shown and identity(machine.api) == before
    assert [link["display_name"] for link in machine.api.get("/v1/identities")["links"]] == ["Ann"]


def test_a_lone_node_is_upgraded_with_its_queue_and_can_go_back(lab):
    """One version plays both parts. test_stores.py opens what earlier ones stored."""
    back_up, check, look, go_back = blocks("install.md", "Upgrading")
    machine = Machine(lab)
    machine.save(machine.config, yaml.safe_dump(config(tagged("r", "api:in", "api:out"))))
    node = machine.start("switchyardd")
    node_id = machine.node_id
    machine.api.send("api:in", "before")

    machine.sh(back_up)
    assert "configuration valid" in machine.sh(check).stdout
    assert node.stop() == 0
    node = machine.start("switchyardd")
    assert re.search(r"pending +1\b", machine.sh(look).stdout)

    machine.api.send("api:in", "after")
    assert node.stop() == 0
    machine.sh(go_back)
    machine.start("switchyardd")
    wait_equal(machine.api.queue, {"pending": 1})
    assert machine.node_id == node_id and machine.api.receive("out", 1)[0]["body"].endswith("before")
