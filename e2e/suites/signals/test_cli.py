"""`switchyardctl signals`, with files and words as people have them."""

import json
import re
import ssl
import textwrap

import yaml

from harness import REPOSITORY, built, run, wait_for
from harness.sites import Site
from suites.signals.stations import Doorway, Person, Station


def test_the_manuals_commands_run_as_they_are_printed(lab):
    node = lab.node((REPOSITORY / "examples/signals.yaml").read_text(), public=True)
    manual = (REPOSITORY / "docs/ephemeral-signals.md").read_text()
    script = re.findall(r"```sh\n(.*?)```", manual, re.DOTALL)[1].replace("http://127.0.0.1:8080", node.public_url)
    path = f"{built('switchyardctl').parent}:/usr/bin:/bin"
    shell = lab.spawn(
        "manual", ["bash", "-ec", script], env={"PATH": path, "SWITCHYARD_SOCKET": str(node.admin_socket)}
    )
    shell.wait_log("listening")
    (send,) = re.findall(r"```sh\n(.*?)```", manual, re.DOTALL)[2:3]
    run(["bash", "-ec", send], env={"PATH": path}, cwd=shell.cwd)
    assert shell.wait() == 0 and re.search(r'ops session ak:did_core:key:\S+ \{.*"kind":"ak.typing"', shell.stdout)


def test_cards_and_content_read_as_they_are_saved_and_content_stays_text(lab):
    home = Station(lab, "home")
    ann, bob = Person(home, "ann"), Person(home, "bob")
    ann.ctl("create", "équipe")
    wrapped = "".join(f"> {line}\r\n" for line in textwrap.wrap(bob.card, 70))
    (ann.folder / "bob.txt").write_text(f"Hi Ann.\r\n{wrapped}Bob", encoding="utf-16")
    ann.ctl("add", "équipe", "bob.txt", bob.card)
    listener = lab.spawn("listener", bob.command("listen", "-n", 2))
    listener.wait_log("listening")

    (ann.folder / "call.json").write_text('\ufeff{\r\n  "sdp": "cafe\u0301"\r\n}\r\n')
    ann.ctl("send", "équipe", "call.signal", "-f", "call.json", "--class", "setup", "--ttl", "2m")
    ann.ctl("send", "équipe", "ak.presence", json.dumps({"note": "\x1b[2J\n\u202e"}))
    assert listener.wait() == 0
    call, presence = listener.stdout.splitlines()
    assert '"sdp":"caf\u00e9"' in call and " setup " in call and presence.isprintable()

    for args, status, why in [
        (["send", "équipe", "chat"], 2, "use one of presence"),
        (["send", "équipe", "typing", "[1]"], 2, "a JSON object"),
        (["send", "équipe", "typing", '{"level": 0.5}'], 1, "not a plain integer"),
        (["send", "équipe", "typing", '{"payload_sequence": 1}'], 1, "the device's to set"),
        (["send", "équipe", "typing", json.dumps({"a": "a" * 47_104})], 1, "may have 47104 bytes"),
        (["send", "équipe", "typing", "--ttl", "31s"], 1, "signal_ttl_out_of_range"),
        (["send", "nowhere", "typing"], 3, "no realm or circle nowhere"),
        (["send", "équipe", "typing", "--url", "http://127.0.0.1:1"], 2, "not for a device"),
        (["add", "équipe", bob.card[:-20]], 1, "cut short"),
        (["remove", "équipe", ann.id], 1, "cannot remove itself"),
        (["create", "équipe"], 1, "of that name already"),
        (["init", home.url], 1, "has a device already"),
        (["listen", "--timeout", "1s"], 7, "time is up"),
    ]:
        failed, said = ann.fails(*args)
        assert failed == status and why in said, (args[:3], failed, said)
    assert bob.fails("send", "équipe", "typing", "--class", "moderation")[0] == 5
    assert "only its owner" in bob.fails("rekey", "équipe")[1]
    ann.ctl("send", "équipe", "typing", json.dumps({"a": "a" * 47_000}))


def test_an_operator_and_an_owner_make_the_same_changes_and_a_name_is_never_guessed(lab):
    home = Station(lab, "home")
    ann, bob, cat = (Person(home, name) for name in ("ann", "bob", "cat"))
    ours, theirs = ann.json("create", "ops"), cat.json("create", "ops")
    ann.ctl("add", "ops", bob.card)
    cat.ctl("add", "ops", bob.card)
    assert "give its id" in bob.fails("send", "ops", "typing")[1] and bob.say(ours["scope"]["realm_id"], "by id")

    def operator(*args):
        return home.node.ctl("signals", *args).stdout

    operator("scope", "delete", theirs["scope"]["realm_id"], "--yes")
    ann.ctl("moderator", "ops", bob.account)
    bob.say("ops", "mute", "--class", "moderation")
    bob.ctl("create", "ops/desk")
    assert "is frozen" in operator("scope", "set-status", "ops/desk", "frozen")
    assert re.search(r"ops/desk +frozen", operator("scope", "list")) and bob.fails("send", "ops/desk", "typing")[0] == 5
    ann.ctl("moderator", "ops", bob.account, "--revoke")
    operator("scope", "set-status", "ops", "archived")
    assert re.search(r"ops/desk +archived", bob.ctl("list").stdout)
    operator("scope", "set-status", "ops", "active")
    operator("scope", "transfer", "ops", bob.account)
    assert "rekey-pending" in bob.ctl("expel", "ops", ann.account).stdout
    assert "yet to re-key" in bob.fails("send", "ops", "typing")[1]
    bob.ctl("rekey", "ops")
    bob.say("ops", "alone", "--class", "moderation")

    listener = bob.listen().process
    operator("account", "reset", bob.account, "--yes")
    assert listener.wait() == 5 and re.search(rf"{bob.id} +fenced .* bob ", operator("device", "list"))
    operator("account", "erase", cat.account, "--yes")
    assert cat.id not in operator("device", "list")
    assert "set it up anew" in home.node.ctl("signals", "device", "add", cat.card, check=False).stderr


def test_a_peer_and_a_device_reach_a_station_behind_tls_and_check_its_certificate(lab):
    doorway, tls = Doorway(lab), lab.certificates()
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tls.cert, tls.key)
    doorway.secure(context)
    a, b = Station(lab, "a"), Station(lab, "b", doorway.url + "/")
    doorway.behind = b.node.public
    printed = b.node.ctl("signals", "status").stdout.split("has:\n")[1].split("\n\n")[0]
    assert yaml.safe_load(textwrap.dedent(printed)) == {"signals": b.pin}

    a.link(b, ca=lab.certificates().ca.read_text())
    ann, bob = Person(a, "ann"), Person(b, "bob", url=doorway.url, init=["--ca-file", tls.ca])
    ann.ctl("create", "ops")
    b.wait_copy(ann.json("add", "ops", bob.card))
    assert "ops" in bob.ctl("list").stdout
    ann.say("ops", "to an impostor")
    a.node.wait_log("cannot relay signals.*TLS failed")
    a.link(b, ca=tls.ca.read_text())
    ann.say("ops", "over TLS")
    wait_for(lambda: b.passed("arrival"))
    assert len(doorway.relayed()) == 1


def test_a_relayfabric_yaml_opens_the_relay_too(lab):
    service = {
        "name": "s",
        "type": "signals",
        "signals": {"service_id": "did:web:a.example", "url": "https://a.example"},
    }
    site = Site("a", [lab.node({"public_services": [service]}, public=True)])
    assert site.api.get("/v1/signals")["station"]["serviceId"] == "ak:did_core:web:a.example"
