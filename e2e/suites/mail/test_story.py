"""From a typed handle to a refusal, between a lone node and a cluster."""

import json
import mailbox
import os
import re

from harness import REPOSITORY, built, run, sightings, wait_for
from harness.insider import opened_tables
from harness.mail import SCHEMAS, schema_faults
from harness.sites import Backbone, lone, wait_linked
from suites.admin.common import wait_audited
from suites.mail.people import DENIED, Person, join, open_mail

SECRET = "the ford at Kettle Creek is passable"


def test_the_whole_story(lab):
    ridge, city = open_mail(lone(lab, "ridge")), open_mail(Backbone(lab, "city"))
    join(ridge, city)
    daniel, marcin = Person(lab, ridge, "daniel"), Person(lab, city, "marcin")

    first = daniel.json("send", "Marcin <MARCIN@city.example>", SECRET, "--greeting", "we met at the ford")["id"]
    daniel.wait_state(first, "waiting-for-contact-permission")
    assert "daniel@ridge.example asks to write to you" in marcin.ctl("watch", "--all", "-n", "1").stdout
    assert marcin.wait_request(daniel.handle)["greeting"] == "we met at the ford"
    in_the_city = lambda: b"".join(b"".join(rows) for rows in opened_tables(city.cluster).values())  # noqa: E731
    assert marcin.inbox() == [] and SECRET.encode() not in in_the_city()

    marcin.accept(daniel)
    daniel.wait_state(first, "delivered")
    assert marcin.inbox() == [SECRET] and SECRET.encode() in in_the_city()

    # Consent is one-way.
    reply = marcin.json("reply", first, "then we cross at dawn")["id"]
    marcin.wait_state(reply, "waiting-for-contact-permission")
    daniel.accept(marcin)
    marcin.wait_state(reply, "delivered")
    assert [it["id"] for it in daniel.json("list", "--thread", reply)["messages"]] == [reply, first]

    phone = Person(lab, city, "marcin", words=marcin.words, node=city.nodes[2])
    assert marcin.inbox(unread="true") == [SECRET]
    assert SECRET in phone.ctl("show", first).stdout
    assert marcin.inbox(unread="true") == []

    nym = daniel.get("me")["nym"]
    rotated = daniel.json("rotate")["nym"]
    later = daniel.deliver(marcin, "from a new nym")
    envelopes = [json.loads(marcin.get(f"messages/{id}")["envelope"]) for id in (first, later)]
    assert [it["sender/subject"]["nym/id"] for it in envelopes] == [nym, rotated] and nym != rotated
    assert marcin.get("requests")["requests"] == []

    # It has left the outbox, and its acceptor has not seen it.
    with city.cluster.database.stalled("INSERT ON mail_facts") as wait_stalled:
        revoking = lab.spawn("revoke", marcin.command("revoke", daniel.handle))
        wait_stalled()
        late = daniel.send(marcin, "too late")
        daniel.wait_state(late, "in-flight")
    assert revoking.wait() == 0
    assert daniel.wait_failure(late) == DENIED
    wait_audited(city.node, "mail.refused", subject="passport-revoked", actor="peer:ridge")
    assert marcin.inbox() == [SECRET, "from a new nym"] and marcin.contacts() == {daniel.handle: "revoked"}

    # A new consent lets the same message through.
    daniel.ctl("retry", late)
    marcin.accept(daniel)
    daniel.wait_state(late, "delivered")
    assert marcin.messages(folder="inbox")[-1]["id"] == late

    marcin.ctl("sync", "Mail")
    copies = mailbox.Maildir(marcin.folder / "Mail", create=False)
    assert sorted(copy["Subject"] for copy in copies) == ["from a new nym", SECRET, "too late"]

    marcin.ctl("mark", "crisis", first)
    marcin.ctl("mark", "archive", first)
    grant = marcin.get("contacts")["contacts"][0]["grants"][0]
    facts = [json.loads(line) for line in marcin.ctl("facts").stdout.splitlines()]
    artifacts = [*envelopes, grant["passport"], grant["revocation"], *facts]
    assert [fault for artifact in artifacts for fault in schema_faults(artifact)] == []
    untried = SCHEMAS.keys() - {f"{artifact['schema']}.json" for artifact in artifacts}
    assert untried == {"common.json", "messaging-receive.v1.json", "contact-request.v1.json", "key-delegation.v1.json"}

    places = {node.name: node.log + node.api.metrics().text for node in [*city.nodes, ridge.node]}
    places |= {f"store of {site.name}": site.node.stored_bytes() for site in (city, ridge)}
    places |= {f"audit of {site.name}": site.api.request("GET", "/v1/audit").text for site in (city, ridge)}
    assert sightings([SECRET, "Kettle", daniel.handle, marcin.handle, daniel.key.did, marcin.key.did], places) == []


def test_mail_waits_out_a_dead_link_and_a_restart_and_keeps_its_order(apart):
    ann, bob = apart
    bob.site.node.stop()
    wait_for(lambda: not ann.site.status(bob.site)["connected"])
    ids = [ann.post("outbox", {"to": bob.handle, "body": str(number)})["id"] for number in range(20)]
    assert ann.get(f"outbox/{ids[0]}")["state"] == "waiting-for-route"
    ann.site.node.kill()
    ann.site.node.start()
    bob.site.node.start()
    wait_linked(ann.site, bob.site)
    bob.accept(ann)
    ann.wait_state(ids[-1], "delivered")
    assert bob.inbox() == [str(number) for number in range(20)]


def test_the_manual_runs_as_written(lab):
    node, folder = lab.node(), lab.folder()
    (folder / "examples").symlink_to(REPOSITORY / "examples")
    script = re.search(r"(?s)```sh\n(.*?)```", (REPOSITORY / "docs/mail.md").read_text())[1]
    env = {"SWITCHYARD_SOCKET": str(node.admin_socket), "PATH": f"{built('switchyardctl').parent}:{os.environ['PATH']}"}
    assert run(["bash", "-ec", script], env=env, cwd=folder).stdout.endswith("The bridge is out\n")
