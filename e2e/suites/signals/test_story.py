"""Real devices with real MLS, at three backbones of which one is a cluster."""

import json
import shutil

from harness import wait_equal, wait_for
from harness.ephemeral import DESCRIBE, SUBSCRIBE
from harness.insider import opened_tables
from harness.sites import Backbone
from suites.signals.stations import Doorway, Person, Station

ROUTE = {"name": "loop", "sources": ["api:out"], "destinations": ["api:in"]}


def test_a_signal_crosses_once_and_decrypts_and_nothing_keeps_it(lab):
    doorway = Doorway(lab)
    a, b, c = Station(lab, "a"), Station(lab, Backbone(lab, "b", public=True)), Station(lab, "c", doorway.url)
    doorway.behind = c.node.public
    a.link(b)
    c.link(b)
    routers = [router.public_url for router in b.site.nodes]
    ann, cat = Person(a, "ann"), Person(c, "cat")
    bob, bea = Person(b, "bob", url=routers[1]), Person(b, "bea", url=routers[2])
    bob.ctl("create", "ops")
    realm = bob.json("add", "ops", ann.card, bea.card, cat.card)
    a.wait_copy(realm)
    c.wait_copy(realm)
    for person in (ann, bob, cat):
        others = 4 if person is bob else 3
        wait_for(lambda it=person: it.ctl("members", "ops").stdout.count(" active "), others.__eq__, what="devices")
    at_a, at_b, at_c = ann.listen(), bea.listen(), cat.listen()
    stored = b.site.cluster.database.sql("SELECT count(*) FROM authority_records")

    with b.site.cluster.nats.client() as nats:
        nats.subscribe("switchyard.>")
        sent = ann.say("ops", "from A")
        assert at_b.texts(1) == ["from A"]
        # B has a member at C and a way there, as its own device's signal shows.
        bob.say("ops", "from B")
        assert at_c.texts(1) == at_a.texts(1) == ["from B"] and at_b.texts(2) == ["from A", "from B"]
        published = nats.messages()
    assert [signal["sender_device_id"] for signal in doorway.relayed()] == [bob.id]
    assert a.dropped("dispatch", "no-peer") == 1

    first = at_b.signals()[0]
    assert (first["digest"], first["device"], first["name"], first["class"]) == (
        sent["digest"],
        ann.id,
        "ops",
        "session",
    )
    assert first["content"] == {"kind": "ak.typing", "payload_sequence": sent["payload_sequence"], "text": "from A"}
    assert b"typing" not in doorway.requests[0][1] and "typing" not in str(doorway.requests[0][0])

    assert [subject.rpartition(".")[2] for subject, _ in published if not subject.endswith(".notice")] == [
        "ephemeral"
    ] * 2
    assert not any(b"ak:realm" in payload for _, payload in published)
    assert [stream["state"]["last_seq"] for stream in b.site.cluster.nats.streams()] == [0]
    assert b.site.cluster.database.sql("SELECT count(*) FROM authority_records") == stored and not b.api.queue()
    assert not any(b"ciphertext" in value for table in opened_tables(b.site.cluster).values() for value in table)
    for station in (a, b, c):
        seen = station.node.stored_bytes().decode(errors="replace") + station.api.metrics().text
        seen += "".join(node.log for node in station.site.nodes) + json.dumps(station.api.get("/v1/audit"))
        names = [realm["scope"]["realm_id"], *(name for it in (ann, bob, cat) for name in (it.id, it.account[:50]))]
        assert not [name for name in names if name in seen or name.encode().hex() in seen]


def test_devices_come_and_go_and_each_epoch_is_for_its_members_alone(lab):
    home = Station(lab, "home")
    ann, bob, cat = (Person(home, name) for name in ("ann", "bob", "cat"))
    tablet = Person(home, "tablet", account=bob.account)
    ann.ctl("create", "ops")
    ann.ctl("add", "ops", "-", input=f"{bob.card}\n{cat.card}\n")
    ann.ctl("create", "ops/medics")
    ann.ctl("add", "ops/medics", bob.card)
    at_bob, at_cat, at_tablet = bob.listen(), cat.listen(), tablet.listen()

    ann.say("ops/medics", "circle")
    ann.say("ops", "realm")
    assert at_bob.texts(2) == ["circle", "realm"] and at_cat.texts(1) == ["realm"]
    assert [signal["name"] for signal in at_bob.signals()] == ["ops/medics", "ops"]
    assert at_tablet.discards(2) == ["leaf_mismatch"] * 2
    assert "not in the scope's group" in tablet.fails("send", "ops", "typing")[1]

    ann.ctl("add", "ops", tablet.card)
    bob.say("ops", "to my tablet")
    assert at_tablet.texts(1) == ["to my tablet"] and at_cat.texts(2)[-1] == "to my tablet"

    assert len(ann.json("remove", "ops", bob.account)["members"]) == 2
    assert [(it["name"], len(it["members"]), it["rekey_pending"]) for it in ann.json("list")["scopes"]] == [
        ("ops", 2, False),
        ("medics", 1, False),
    ]
    ann.say("ops", "without Bob")
    assert at_cat.texts(3)[-1] == "without Bob" and bob.fails("send", "ops", "typing")[0] == 3

    ann.ctl("add", "ops", bob.card)
    cat.say("ops", "Bob is back")
    assert at_bob.texts(3) == ["circle", "realm", "Bob is back"]


def test_nobody_who_is_gone_keeps_a_key_or_a_circle(lab):
    home = Station(lab, "home")
    ann, bob, cat, dan = (Person(home, name) for name in ("ann", "bob", "cat", "dan"))
    ann.ctl("create", "ops")
    ann.ctl("add", "ops", bob.card, cat.card, dan.card)
    ann.ctl("create", "ops/mine")
    ann.ctl("add", "ops/mine", dan.card)
    ann.ctl("moderator", "ops", bob.account)
    bob.ctl("create", "ops/desk")
    bob.ctl("add", "ops/desk", cat.card)

    home.node.ctl("signals", "account", "erase", dan.account, "--yes")
    assert " dan " not in home.node.ctl("signals", "device", "list").stdout
    assert "ops/mine has a new key too, and 1 member(s)" in ann.ctl("rekey", "ops").stderr
    assert "is revoked" in ann.fails("add", "ops", dan.card)[1] and dan.id not in ann.ctl("members", "ops").stdout

    assert "only its owner" in cat.fails("transfer", "ops/desk", cat.account)[1]
    assert "1 circle(s) have other owners" in ann.ctl("remove", "ops", bob.account).stderr
    assert bob.fails("delete", "desk", "--yes")[0] == 3
    cat.ctl("transfer", "ops/desk", cat.account)
    assert len(cat.json("rekey", "ops/desk")["members"]) == 1 and cat.say("ops/desk", "mine now")


def test_an_owner_who_lost_the_answer_has_the_key_and_one_who_lost_the_device_resets(lab):
    home, doorway = Station(lab, "home"), Doorway(lab)
    doorway.behind = home.node.public
    ann, bob = Person(home, "ann", url=doorway.url), Person(home, "bob")
    ann.ctl("create", "ops")
    doorway.loses_replies = True
    assert ann.fails("add", "ops", bob.card)[0] == 6
    at_bob, asked = bob.listen(), len(doorway.requests)
    assert ann.fails("send", "ops", "typing", '{"text": "once"}')[0] == 6
    assert at_bob.texts(1) == ["once"] and len(doorway.requests) == asked + 1

    home.revoke(ann)
    assert ann.fails("list")[0] == 5
    spare = Person(home, "spare", account=ann.account)
    assert "reset the scope" in spare.fails("rekey", "ops")[1] and "--yes" in spare.fails("reset", "ops")[1]
    spare.ctl("reset", "ops", "--yes")
    spare.ctl("add", "ops", bob.card)
    spare.say("ops", "anew")
    assert at_bob.texts(2) == ["once", "anew"]


def test_no_nonce_comes_twice_from_many_processes_or_from_a_folder_that_is_put_back(lab):
    home, doorway = Station(lab, "home"), Doorway(lab)
    doorway.behind = home.node.public
    ann = Person(home, "ann", url=doorway.url)
    ann.ctl("create", "ops")
    ann.say("ops", "first")
    shutil.copytree(ann.folder / "device", ann.folder / "backup")
    senders = [lab.spawn("sender", ann.command("send", "ops", "presence")) for _ in range(6)]
    assert [sender.wait() for sender in senders] == [0] * 6
    shutil.rmtree(ann.folder / "device")
    (ann.folder / "backup").rename(ann.folder / "device")
    latest = ann.say("ops", "again")["payload_sequence"]
    # As if the clock had been a year ahead.
    (counter,) = (ann.folder / "device/counters").iterdir()
    counter.write_bytes((ahead := latest + 365 * 86_400_000_000).to_bytes(8))
    assert [ann.say("ops", "later")["payload_sequence"] for _ in range(2)] == [ahead + 1, ahead + 2]

    nonces = [json.loads(body)["encrypted_payload"]["nonce"] for _, body in doorway.requests[1:]]
    assert len(set(nonces)) == len(nonces) == 10
    assert not any(path.stat().st_mode & 0o077 for path in (ann.folder / "device").rglob("*"))


def test_a_listener_misses_nothing_between_subscriptions_and_moves_to_another_router(lab):
    home = Station(lab, Backbone(lab, "home", public=True))
    first, second, third = home.site.nodes
    ann, bob = (
        Person(home, "ann", url=third.public_url),
        Person(home, "bob", url=f"{first.public_url},{second.public_url}"),
    )
    ann.ctl("create", "ops")
    ann.ctl("add", "ops", bob.card)
    # Two subscriptions overlap for 5 s, and then one is alone for 4 s.
    at_bob = bob.listen("--resubscribe", "14s")
    assert "has a listener already" in bob.fails("listen")[1]

    said = []

    def say_and_count_subscribers():
        said.append(str(len(said)))
        ann.say("ops", said[-1])
        return first.metric("ephemeral_subscribers")

    for subscribers in (2, 1):
        wait_equal(say_and_count_subscribers, subscribers)
    assert at_bob.texts(len(said)) == said and "discarded" not in at_bob.process.log

    first.stop()
    at_bob.process.wait_log("listening", count=2)
    ann.say("ops", "moved")
    assert at_bob.texts(len(said) + 1)[-1] == "moved"


def test_without_nats_a_cluster_claims_nothing_and_still_routes(lab):
    home = Station(lab, Backbone(lab, "home", {"routes": [ROUTE]}, public=True))
    ann, bob = home.handset(), home.handset(router=1)
    realm, stream = ann.commit(ann.create(), bob), bob.subscribe()

    def profiles():
        return home.node.public.request("GET", DESCRIBE[0], headers={"Arkret-Operation": DESCRIBE[1]}).ok()

    home.site.cluster.nats.stop()
    assert wait_for(profiles, lambda it: not it["supported_profiles"])["x_switchyard"]["operations"] == [DESCRIBE[1]]
    assert ann.offer(ann.envelope(realm)).json["code"] == "signal_rail_unavailable"
    assert ann.request("GET", SUBSCRIBE[0], headers={"Arkret-Operation": SUBSCRIBE[1]}).status == 503
    assert "no NATS" in home.node.ctl("signals", "status").stdout and stream.last_frame()["kind"] == "drain"
    home.site.send("still here")
    assert home.site.bodies(1)[0].endswith("still here")

    home.site.cluster.nats.start()
    home.site.cluster.wait_conveyor("connected")
    stream, envelope = bob.subscribe(), ann.envelope(realm)
    assert profiles()["supported_profiles"] and ann.offer(envelope).ok() and stream.wait() == [envelope]

    # The repeat comes in at a router that has only overheard the first.
    ann.api = home.site.nodes[1].public
    assert ann.offer(envelope).ok() and [envelope, ann.send(realm)] == stream.wait(2)
    assert home.dropped("entry", "duplicate") == 1
