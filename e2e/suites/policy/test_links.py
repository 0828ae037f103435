"""Identity links, from chat and from the API."""

import contextlib
import json
import re

import pytest

from harness import adapter, sightings, wait_equal
from suites.policy.parts import DEBUG, Site, tagged
from suites.policy.people import Person, wait_quiet

NODE_ID, PHONE = "!a1b2c3d4", "+15550104477"
ALIAS = re.compile(r"(RADI|PHON)-[0-9A-F]{4}")
REQUESTED = "If that account can be reached, it gets a code. Send /link CODE from there."
WRONG = "That code is wrong or has expired."
UNLINKED = "You have no link now, and none is waiting."
ROUTE = tagged("r", "radio:chat radio:side/+ phone:chat", "api:out", identityMode="linked", commands=["link"])


def attach(site):
    radio, phone = site.plugin("radio", 0, direct_messages=True), site.plugin("phone", 1, direct_messages=True)
    return Person(site, radio, NODE_ID), Person(site, phone, PHONE)


def open_site(site, route=ROUTE):
    """One person's two accounts."""
    site.apply(route)
    return attach(site)


def like(person, native_id):
    """Somebody else on the same network. On the radio they have their own chat, with its own answers to spend."""
    return Person(person.site, person.plugin, native_id, f"side/{native_id}" if person.id == NODE_ID else "chat")


def request(requester, target, name="Jascha"):
    return requester.ask(f"/link {target.plugin.name} {target.id} {name}")


def link(requester, target, name="Jascha"):
    assert request(requester, target, name) == REQUESTED
    assert target.ask(f"/link {target.codes[-1]}") == "Linked."


def other_than(code):
    return f"{(int(code) + 1) % 10**6:06}"


def names(site):
    return [each["display_name"] for each in site.api.get("/v1/identities")["links"]]


def pending(site):
    return site.api.get("/v1/identities/challenges")["pending_count"]


def start(site, requester, target, name="Jascha"):
    fields = {"requester": requester, "target": target, "display_name": name}
    return site.api.request("POST", "/v1/identities/link", json=fields)


def test_a_link_from_chat_names_both_sides_once_the_target_has_answered(site):
    radio, phone = open_site(site)
    assert request(radio, phone) == REQUESTED
    (code,) = phone.codes
    assert phone.directs == [
        f'Link with an account on radio, both shown as "Jascha"? Only if it is yours, send /link {code} in 15 min.'
    ]
    assert ALIAS.fullmatch(radio.tag())

    # The code is the target's alone, and it may come from a chat that no route names.
    assert radio.ask(f"/link {code}") == WRONG
    assert like(phone, "+15550100000").ask(f"/link {code}") == WRONG
    assert phone.ask(f"/link {code}", "private") is None
    assert radio.directs == phone.directs[1:] == ["This account is now linked. Send /unlink to undo that."]
    assert (radio.tag(), phone.tag()) == ("Jascha", "Jascha")
    assert phone.ask(f"/link {code}") == WRONG
    assert site.metric("links_verified_total") == 1

    site.restart(kill=False)
    radio, phone = attach(site)
    assert radio.tag() == "Jascha"
    assert ALIAS.fullmatch(radio.tag(authenticated=False))
    site.apply(tagged("r", "radio:chat", "api:out"))
    assert ALIAS.fullmatch(radio.tag())


def test_a_link_from_the_api_needs_both_codes_and_no_commands(site):
    radio, phone = open_site(site, tagged("r", "radio:chat", "api:out phone:chat", identityMode="linked"))
    answer = start(site, radio.identity, phone.identity)
    assert answer.status == 202
    wait_quiet(site)
    listed = site.api.get("/v1/identities/challenges")
    (challenge,) = listed["challenges"]
    assert (listed["pending_count"], challenge.keys()) == (1, {"id", "target", "expires_at"})
    assert (challenge["id"], challenge["target"]) == (answer.json["challenge_id"], "phone:****")

    phone.ask(f"/link {phone.codes[0]}", "private")
    assert (phone.directs[-1], names(site)) == ("Code accepted. The other account must send its own.", [])
    radio.ask(f"/link {radio.codes[0]}")
    (shown,) = site.api.get("/v1/identities")["links"]
    assert shown.pop("verified_at").endswith("Z")
    assert shown == {"id": challenge["id"], "a": "radio:****", "b": "phone:****", "display_name": "Jascha"}
    assert (radio.tag(), pending(site)) == ("Jascha", 0)

    # Users cannot start a link here, and can still end one.
    assert request(radio, like(phone, "+15550100000")) is None
    assert pending(site) == 0
    phone.ask("/unlink", "private")
    assert (phone.directs[-1], names(site)) == (UNLINKED, [])


@pytest.mark.parametrize("by", ["requester", "target", "operator"])
def test_unlink_removes_associations(lab, kind, by):
    site = Site.start(lab, kind, env=DEBUG)
    radio, phone = open_site(site)
    link(radio, phone, "Marker Name")
    assert request(radio, like(phone, "+15550109988"), "Second Marker") == REQUESTED
    markers = [NODE_ID[1:], PHONE[1:], "15550109988", "Second Marker", f"/link {phone.codes[0]}"]
    lists = json.dumps([site.api.get("/v1/identities"), site.api.get("/v1/identities/challenges")])
    assert sightings(markers, site.places() | {"the lists": lists}) == []
    assert sightings(["Marker Name"], site.places()) == []

    # What ties the two for somebody who has the keys as well: each row's hashes and its sealed part.
    columns = "a, b, name, sealed" if site.cluster else "hex(a), hex(b), hex(name), hex(sealed)"
    rows = site[0].sql(f"SELECT {columns} FROM links UNION ALL SELECT {columns} FROM link_challenges")
    traces = [
        value.removeprefix("\\x").encode() if site.cluster else bytes.fromhex(value) for row in rows for value in row
    ]

    def remaining():
        stored = site[0].stored_bytes()
        return sum(trace in stored for trace in traces)

    assert remaining() == 8
    if by == "operator":
        path = f"/v1/identities/link/{site.api.get('/v1/identities')['links'][0]['id']}"
        assert [site.api.request("DELETE", path).status for _ in range(2)] == [204, 404]
    else:
        assert (radio if by == "requester" else phone).ask("/unlink phone") == UNLINKED
    wait_equal(remaining, 0)
    assert (names(site), pending(site), site[0].sql("SELECT count(*) FROM messages")) == ([], 0, [["0"]])
    assert sightings([*markers, "Marker Name"], site.places()) == []
    assert ALIAS.fullmatch(radio.tag())
    assert ALIAS.fullmatch(phone.tag())


def test_an_identity_that_is_not_authenticated_can_do_nothing(lone):
    radio, phone = open_site(lone)
    refused = "This network does not prove who sent that, so it cannot link or unlink."
    assert radio.ask(f"/link phone {PHONE} Jascha", authenticated=False) == refused
    assert phone.directs == []

    request(radio, phone)
    (code,) = phone.codes
    for forged in [code, *[other_than(code)] * 5]:
        assert phone.ask(f"/link {forged}", authenticated=False) == refused
    assert names(lone) == []
    assert phone.ask(f"/link {code}") == "Linked."
    assert phone.ask("/unlink", authenticated=False) == refused
    assert names(lone) == ["Jascha"]


def test_a_code_ends_after_five_wrong_ones_or_when_it_expires(site):
    radio, phone = open_site(site)
    request(radio, phone)
    for left in [1, 1, 1, 1, 0]:
        assert phone.ask(f"/link {other_than(phone.codes[0])}") == WRONG
        assert pending(site) == left
    assert phone.ask(f"/link {phone.codes[0]}") == WRONG

    request(radio, phone)
    site[0].sql("UPDATE link_challenges SET at = at - 900000", write=True)
    assert phone.ask(f"/link {phone.codes[1]}") == WRONG
    wait_equal(lambda: site[0].sql("SELECT count(*) FROM link_challenges"), [["0"]])
    assert names(site) == []


def test_the_rates_of_codes_hold_across_routers_and_restarts(site):
    radio, phone = open_site(site)
    for number in range(3):
        assert request(radio, like(phone, f"+1555010000{number}")) == REQUESTED
        assert request(like(radio, f"n{number}"), phone) == REQUESTED
    assert len(phone.codes) == 3

    site.restart(kill=False)
    radio, phone = attach(site)
    assert request(radio, like(phone, "+15550100009")) == "Too many link requests. Try again in an hour."
    assert request(like(radio, "n9"), phone) == REQUESTED
    assert phone.plugin.frames("send_direct") == []


def test_many_requesters_together_reach_sixty_people_an_hour(lone):
    radio, phone = open_site(lone)
    for number in range(70):
        like(radio, f"n{number}").say(f"/link phone +155501{number:05} Jascha")
    wait_quiet(lone)
    assert len(phone.plugin.frames("send_direct")) == pending(lone) == 60


def test_a_request_reaches_only_networks_that_opted_in_and_carries_no_message(lone):
    lone.apply(tagged("other", "mail:chat", "api:mail", identityMode="linked"), adapter("unrouted"))
    lone.apply(tagged("groups", "irc:chat", "api:irc", commands=["link"]))
    radio, phone = open_site(lone)
    mail, irc = lone.plugin("mail", direct_messages=True), lone.plugin("irc")
    for network in ["mail", "irc", "unrouted", "api", "nowhere"]:
        assert radio.ask(f"/link {network} somebody Jascha") == "That network cannot be linked here."
    for name in ["see evil.example", "Call 5550100", "MESH-7F21", "MESH 7F21", "Radio User", "[Bob]", "a b c d"]:
        assert request(like(radio, "n1"), phone, name).startswith("Choose another name: ")
    assert radio.ask(f"/link radio {NODE_ID} Jascha") == "An account cannot be linked with itself."
    assert radio.ask("/link").startswith("Send /link NETWORK ID NAME")

    # Outside the route's chats, strangers get no answer and start nothing.
    for command in [f"/link phone {PHONE} Jascha", "/link 123456", "/link", "/unlink"]:
        assert radio.ask(command, "private") is None
    assert [plugin.frames("send_direct") for plugin in (radio.plugin, phone.plugin, mail, irc)] == [[]] * 4


def test_a_chat_can_start_a_link_when_only_its_second_route_has_the_command(lone):
    lone.apply(tagged("first", "radio:chat", "api:first", identityMode="linked"))
    radio, phone = open_site(lone)
    link(radio, phone)
    assert (names(lone), lone.api.pull("first")) == (["Jascha"], [])


def test_a_name_is_one_links_and_a_new_link_replaces_the_old(lone):
    radio, phone = open_site(lone)
    link(radio, phone, "William")
    stranger, second_phone = like(radio, "n1"), like(phone, "+15550100000")
    for target in (phone, second_phone):
        assert request(stranger, target, "WI11IAM") == "That name is taken. Start again with another."
        assert request(stranger, target, "Sam") == REQUESTED

    link(radio, second_phone, "William")
    assert (names(lone), second_phone.tag()) == (["William"], "William")
    assert ALIAS.fullmatch(phone.tag())
    link(stranger, second_phone, "")
    assert re.fullmatch(r"Member \d{8}", stranger.tag())
    assert ALIAS.fullmatch(radio.tag())


@pytest.mark.parametrize("command", ["request", "wrong code", "right code"])
def test_a_command_that_is_repeated_after_a_crash_acts_once(lab, command):
    site = Site([lab.node(store="postgres", env={"SWITCHYARD_LEASE": "3s"})])
    radio, phone = open_site(site)
    request(radio, phone)
    (code,) = phone.codes
    for _ in range(3):
        phone.ask(f"/link {other_than(code)}")
    sender, text = {
        "request": (radio, f"/link phone {PHONE} Jascha"),
        "wrong code": (phone, f"/link {other_than(code)}"),
        "right code": (phone, f"/link {code}"),
    }[command]

    # The router dies with the command's effects committed and nothing said of them.
    with site[0].database.locked("link_challenges") as wait_blocked:
        sender.say(text)
        wait_blocked(1)
        speech = contextlib.ExitStack()
        wait_stalled = speech.enter_context(site[0].database.stalled("INSERT ON messages"))
    with speech:
        wait_stalled()
        site[0].kill()
    site[0].start()
    radio, phone = attach(site)
    wait_quiet(site)

    if command == "request":
        assert (radio.plugin.bodies, len(phone.codes)) == ([REQUESTED], 1)
        assert request(radio, phone) == REQUESTED
    elif command == "wrong code":
        assert phone.plugin.bodies == [WRONG]
        assert phone.ask(f"/link {code}") == "Linked."
    else:
        assert (phone.plugin.bodies, len(radio.directs), len(phone.directs)) == (["Linked."], 1, 1)


def test_the_api_refuses_by_name(lone):
    def refusal(*request):
        answer = start(lone, *request)
        assert answer.json["error"] == answer.json["detail"]
        assert PHONE not in answer.text
        return answer.status, answer.json["error"]

    radio, phone = open_site(lone, tagged("r", "radio:chat phone:chat", "api:out"))
    status, error = refusal(radio.identity, phone.identity)
    assert (status, "linking is off" in error) == (409, True)
    lone.apply(ROUTE)
    for fields, expected, cause in [
        ((PHONE, radio.identity), 400, "requester is not an identity"),
        ((radio.identity, "phone:"), 400, "target is not an identity"),
        ((radio.identity, f"{PHONE}:x"), 400, "adapter of target is on no route"),
        ((phone.identity, phone.identity), 400, "the same identity"),
        ((radio.identity, phone.identity, "PHON-7F21"), 400, "display_name"),
        ((radio.identity, phone.identity, None), 400, "display_name"),
        (("api:bot", phone.identity), 409, "direct message"),
    ]:
        status, error = refusal(*fields)
        assert (status, cause in error) == (expected, True), error

    assert [start(lone, radio.identity, phone.identity).status for _ in range(3)] == [202] * 3
    answer = start(lone, "radio:n1", phone.identity)
    assert (answer.status, answer.json["code"], pending(lone)) == (429, "RATE_LIMITED", 1)
    assert 3000 < int(answer.headers["retry-after"]) <= 3661
    assert lone.api.request("DELETE", "/v1/identities/link/first").status == 400


def test_the_command_line_links_lists_and_unlinks(lone):
    radio, phone = open_site(lone)
    ctl = lone[0].ctl

    def begin():
        started = ctl("link", radio.identity, phone.identity, "Mary", "Ann", "-o", "json")
        wait_quiet(lone)
        return str(json.loads(started.stdout)["challenge_id"])

    cancelled = begin()
    assert ctl("identities", "--pending").stdout.splitlines()[1].split()[:2] == [cancelled, "phone:****"]
    ctl("unlink", cancelled)
    assert phone.ask(f"/link {phone.codes[-1]}") == WRONG

    kept = begin()
    for side in (radio, phone):
        side.ask(f"/link {side.codes[-1]}")
    assert ctl("identities").stdout.splitlines()[1].split()[:5] == [kept, "Mary", "Ann", "radio:****", "phone:****"]
    assert ctl("unlink", kept).stdout == f"unlinked {kept}\n"
    assert (names(lone), ctl("unlink", kept, check=False).returncode) == ([], 3)
