"""/help, /status, /who and /routes."""

from harness import adapter, policy, sightings, wait_for
from suites.policy.parts import DEBUG, Site, plain, tagged
from suites.policy.people import Person, wait_quiet

NODE_ID = "!a1b2c3d4"
ALL = ["help", "status", "who", "routes", "link"]


def test_a_command_is_answered_in_its_chat_and_never_relayed(lab, kind):
    site = Site.start(lab, kind, env=DEBUG)
    site.apply(
        adapter("private-uplink", protocol="mqtt"),
        tagged("general", "radio:chat", "radio:chat private-uplink:secret/topic api:out", commands=ALL),
        tagged("hidden", "radio:chat", "api:hidden"),
    )
    user = Person(site, site.plugin("radio"), NODE_ID)
    assert user.ask("/HELP") == "Commands: /help, /status, /who, /routes, /link NETWORK ID NAME, /unlink"
    assert user.ask("/routes") == "Routes from here: general to api, mqtt."
    assert user.ask("/who") == "You appear under an alias. Saying it here would tie it to you."
    assert user.ask("/status") == "The bridge is running. Networks up: 2 of 3."

    uplink = site.plugin("private-uplink", 1)
    user.say("/helpful")
    assert [body.splitlines()[1] for body in uplink.wait_bodies(1)] == ["/helpful"]
    assert [len(site.api.pull(endpoint)) for endpoint in ("out", "hidden")] == [1, 1]
    assert sightings([NODE_ID[1:]], site.places()) == []


def test_status_follows_the_routes_networks(lone):
    lone.apply(tagged("r", "radio:chat", "phone:a phone:b", commands=["status"]))
    user = Person(lone, lone.plugin("radio"), NODE_ID)
    assert user.ask("/status") == "The bridge is running. Networks up: 0 of 1."
    lone.plugin("phone")
    wait_for(lambda: lone.api.plugin("phone")["health"] == "healthy", what="the adapter")
    assert user.ask("/status") == "The bridge is running. Networks up: 1 of 1."


def test_a_command_that_its_route_does_not_list_is_text(lone):
    lone.apply(plain("r", "radio:chat", "api:out", commands=["help"]), plain("quiet", "radio:quiet", "api:out"))
    user = Person(lone, lone.plugin("radio"), NODE_ID)
    assert user.ask("/help") == "Commands: /help"
    sent = [("/who", "chat"), ("/link radio n2 Jascha", "chat"), ("/help", "quiet")]
    assert [user.ask(*each) for each in sent] == [None] * 3
    assert [each["body"] for each in lone.api.receive("out", 3)] == [text for text, _ in sent]


def test_who_tells_an_alias_only_to_its_proven_owner_and_in_private(site):
    site.apply(tagged("r", "radio:chat", "api:out", commands=["who"]))
    user = Person(site, site.plugin("radio", 1, direct_messages=True), NODE_ID)
    assert user.ask("/who", authenticated=False) == "You appear under an alias. Saying it here would tie it to you."
    assert user.directs == []
    assert user.ask("/who") is None
    assert user.directs == [f"You appear as {user.tag()} on r."]

    site.apply(policy("hide", {"routes": ["r"]}, identityMode="anonymous"))
    assert user.ask("/who") == "You appear only as a user of this network."
    site.apply(plain("r", "radio:chat", "api:out", commands=["who"]))
    assert user.ask("/who") == "Your messages cross with no name."
    site.apply(tagged("r", "radio:chat", "api:out", commands=["who"], template="{body}"))
    assert user.ask("/who") == "Your messages cross with no name."


def test_answers_are_limited_by_sender_and_by_chat_across_restarts(site):
    site.apply(tagged("r", "radio:+", "api:out", commands=ALL))

    def answers(senders, chat):
        before = len(radio.sends)
        for sender in senders:
            Person(site, radio, sender, chat).say("/help")
        wait_quiet(site)
        return len(radio.sends) - before

    radio = site.plugin("radio")
    assert answers(["eager"] * 20, "a") == 8
    assert answers([f"n{number}" for number in range(30)], "a") == 7
    records = site[0].sql("SELECT count(*) FROM command_records")

    site.restart(kill=False)
    radio = site.plugin("radio", 2)
    assert (answers(["eager"], "b"), answers(["new"], "a")) == (0, 0)
    assert site[0].sql("SELECT count(*) FROM command_records") == records
    assert answers(["new"], "b") == 1
    assert site.api.pull("out") == []


def test_a_flood_of_commands_does_not_block_an_unlink(lone):
    lone.apply(tagged("r", "radio:chat", "api:out", commands=ALL, identityMode="linked"))
    radio = lone.plugin("radio", direct_messages=True)
    one, other = Person(lone, radio, "n1"), Person(lone, radio, "n2")
    one.ask("/link radio n2 Jascha")
    for number in range(20):
        Person(lone, radio, f"forged{number}").say("/help", authenticated=False)
    wait_quiet(lone)
    assert other.ask(f"/link {other.codes[0]}") is None
    assert one.tag() == "Jascha"
    assert one.ask("/unlink") is None
    assert one.tag() != "Jascha"


def test_no_answer_is_a_command_to_another_gateway(lone):
    lone.apply(plain("r", "radio:+", "api:out", commands=ALL))
    user = Person(lone, lone.plugin("radio"), NODE_ID, "a")
    answers = [user.ask(command) for command in ["/help", "/status", "/who", "/routes", "/link", "/unlink"]]
    other_gateway = Person(lone, user.plugin, "gateway", "b")
    assert [other_gateway.ask(answer) for answer in answers] == [None] * 6
    assert [each["body"] for each in lone.api.receive("out", 6)] == answers
