"""What a destination gets, by its capabilities, its transport and the policies, through a real connection."""

import re
import unicodedata

import pytest

from harness import adapter, policy, wait_equal
from suites.policy.parts import DELIVERED, Site, file, plain, tagged, verdict

BRIDGE = plain("r", "a:in", "b:out")
TAGGED = tagged("r", "a:in", "b:out")
FILES = [file("cat.png", b"1" * 10, "image/png"), file("cat.mp4", b"2" * 20, "video/mp4"), file("map.pdf", b"3" * 30)]
PLACE = {"latitude": 34.147785, "longitude": -118.144516, "altitude": 263.0}
FAMILY = "👩\u200d👩\u200d👧"
WORDS = " ".join(f"word{number}" for number in range(20))


def ends(site, *resources, **capabilities):
    site.apply(*resources)
    return site.plugin("a"), site.plugin("b", **capabilities)


def names(send):
    return [each["filename"] for each in send["attachments"]]


def test_an_adapter_without_attachments_gets_notes(lone):
    a, b = ends(lone, BRIDGE)

    a.submit("in", "look", attachments=FILES[:2])

    send = b.next()
    assert (send["body"], names(send)) == ("look\n[attachment omitted]\n[attachment omitted]", [])


@pytest.mark.parametrize(
    ("transport", "demoted"),
    [
        ({"class": "terrestrial_internet"}, []),
        ({"class": "satellite_internet"}, ["image 'cat.png'", "video 'cat.mp4'"]),
        ({"class": "satellite_internet", "allowImages": True}, ["video 'cat.mp4'"]),
    ],
    ids=["fibre", "satellite", "satellite with images"],
)
def test_a_constrained_transport_gets_notes_for_images_and_video(lone, transport, demoted):
    a, b = ends(lone, adapter("b", transport=transport), BRIDGE, attachments=True)

    a.submit("in", "look", attachments=FILES)

    send = b.next()
    assert send["body"].split("\n") == ["look", *(f"[{each} omitted — constrained transport]" for each in demoted)]
    assert send["attachments"] == [each for each in FILES if each["filename"] not in "".join(demoted)]
    lone.wait_metric("transport_demoted_total", len(demoted))


def test_a_policy_replaces_larger_attachments_by_notes(lone):
    a, b = ends(lone, BRIDGE, policy("p", maxAttachmentBytes=20), attachments=True)

    a.submit("in", "look", attachments=FILES)

    send = b.next()
    assert (send["body"], send["attachments"]) == ("look\n[dropped map.pdf: 30 B over 20 B limit]", FILES[:2])


@pytest.mark.parametrize(
    ("spec", "capabilities", "limit"),
    [({"protocol": "meshtastic"}, {}, 237), ({"protocol": "meshtastic"}, {"max_payload": 200}, 200)],
    ids=["class", "capability"],
)
def test_a_text_is_cut_to_the_limit_with_its_tag_and_between_graphemes(lone, spec, capabilities, limit):
    a, b = ends(lone, adapter("b", **spec), TAGGED, **capabilities)

    for padding in range(len(FAMILY.encode())):
        a.submit("in", "x" * padding + FAMILY * 30)
        body = b.next()["body"]
        assert re.fullmatch(rf"\[A-[0-9A-F]{{4}}\]\nx{{{padding}}}({FAMILY})+…", body)
        assert limit - len(FAMILY.encode()) < len(body.encode()) <= limit


def test_a_long_text_goes_as_numbered_parts_in_order(site):
    site.apply(tagged("r", "api:in", "b:out"), policy("split", maxParts=4))
    b = site.plugin("b", max_payload=70)

    messages = [site.send("api:in", body) for body in (WORDS, "short", WORDS * 5)]

    whole, short, cut = (b.next_parts() for _ in messages)
    form = re.compile(r"\[API-[0-9A-F]{4}\]\n(.*) \((\d)/(\d)\)")
    texts, numbers, totals = zip(*(form.fullmatch(part["body"]).groups() for part in whole), strict=True)
    assert "".join(texts).replace(" ", "") == WORDS.replace(" ", "")
    assert (numbers, totals) == (("1", "2", "3"), ("3",) * 3)
    assert [part["body"].partition("\n")[2] for part in short] == ["short"]
    assert [part["part"] for part in cut] == [{"number": number, "of": 4} for number in (1, 2, 3, 4)]
    assert cut[-1]["body"].endswith("… (4/4)")
    assert max(len(body.encode()) for body in b.bodies) <= 70
    wait_equal(site.api.queue, {"delivered": 3})


def test_a_part_that_fails_in_the_middle_is_sent_again_and_the_whole_waits_for_it(lab):
    site = Site.start(lab, "sqlite", {"retry": {"delays": ["10ms"]}})
    site.apply(plain("r", "api:in", "b:out"), policy("split", maxParts=4))
    b = site.plugin("b", settle=False, max_payload=60)
    message = site.send("api:in", WORDS)

    parts = b.next_parts()
    for part, outcome in zip(parts, ["destination_acknowledged", "retry", "sent"], strict=True):
        b.settle(part, outcome)
    again, corrs = b.next(), {part["corr"] for part in parts}

    def settled():
        return corrs & {corr for frame in b.frames("settled") for corr in frame["corrs"]}

    assert (again["corr"], again["body"]) == (parts[1]["corr"], parts[1]["body"])
    assert site.fates(message)["b:out"][0] == "attempting"
    assert settled() == set()
    b.settle(again, "destination_acknowledged")
    site.wait_fate(message, DELIVERED)
    delivery = site.copies(message)["b:out"]
    assert (delivery["attempts"], delivery["delivery_state"], len(b.sends)) == (2, "sent", 4)
    wait_equal(settled, corrs)


def test_a_connection_that_ends_between_parts_loses_none_and_changes_no_id(site):
    site.apply(plain("r", "api:in", "b:out"), policy("split", maxParts=4))
    first = site.plugin("b", settle=False, max_payload=60)
    message = site.send("api:in", WORDS)
    parts = first.next_parts()

    first.settle(parts[0])
    first.close()
    second = site.plugin("b", at=1, max_payload=60)

    site.wait_fate(message, DELIVERED)
    assert [(each["corr"], each["body"]) for each in second.sends] == [(each["corr"], each["body"]) for each in parts]
    assert len({part["corr"] for part in parts}) == 3


def test_a_part_that_is_rejected_fails_its_delivery(lone):
    lone.apply(plain("r", "api:in", "b:out"), policy("split", maxParts=4))
    b = lone.plugin("b", settle=False, max_payload=60)
    message = lone.send("api:in", WORDS)

    for part, outcome in zip(b.next_parts(), ["sent", "rejected", "sent"], strict=True):
        b.settle(part, outcome)

    lone.wait_fate(message, ("dead_letter", "SEND_FAILED"))


def test_a_plain_v1_plugin_and_a_reader_get_the_same_parts(lone):
    lone.apply(plain("r", "api:in", "b:out api:out"), policy("split", maxParts=4, maxPayloadBytes=60))
    b = lone[0].plugin("b", settle=True)

    message = lone.send("api:in", WORDS)

    (pulled,) = lone.api.receive("out", 1)
    assert b.wait_bodies(3) == pulled["parts"] and pulled["body"] == pulled["parts"][0]
    lone.wait_fates(message, {"b:out": DELIVERED, "api:out": DELIVERED})


def test_a_template_lays_out_the_text_and_a_body_is_not_a_template(lone):
    a, b = ends(lone, tagged("r", "a:in", "b:out", template="{{{route}/{type}}} {sender}: {body}"))

    a.submit("in", "{sender} {route} }}", kind="alert")

    assert re.fullmatch(r"\{r/alert\} A-[0-9A-F]{4}: \{sender\} \{route\} \}\}", b.next()["body"])


def test_a_timestamp_is_kept_unless_a_policy_coarsens_it(lone):
    a, b = ends(lone, BRIDGE, policy("coarse", {"types": ["private"]}, timestampPrecision="5m"))

    for kind in ("text", "private"):
        a.submit("in", "hello", kind=kind, created_at="2026-03-01T08:32:12.481Z")

    assert re.fullmatch("2026-03-01T08:32:12.4810*Z", b.next()["created_at"])
    assert b.next()["created_at"] == "2026-03-01T08:30:00Z"


def test_presence_crosses_only_where_a_policy_allows_it(lone):
    a, b = ends(lone, plain("r", "a:in", "b:out b:open"), presence=True)
    assert verdict(a.submit("in", "online", kind="presence")) == "PRESENCE_OFF"

    lone.apply(policy("open", {"destinations": ["b:open"]}, presence="allow"))

    message = a.submit("in", "online", kind="presence")["message_id"]
    lone.wait_fates(message, {"b:open": DELIVERED, "b:out": ("dead_letter", "PRESENCE_OFF")})


@pytest.mark.parametrize(
    ("rule", "field", "text"),
    [
        ("exact", PLACE, "here\ngeo:34.147785,-118.144516,263"),
        ("rounded", {"latitude": 34.15, "longitude": -118.14}, "here\ngeo:34.15,-118.14"),
        ("region", {"latitude": 34, "longitude": -118}, "here\ngeo:34,-118"),
        ("strip", None, "here"),
    ],
    ids=["exact", "rounded", "region", "strip"],
)
def test_a_position_crosses_as_precisely_as_a_policy_says(lone, rule, field, text):
    a, b = ends(lone, plain("r", "a:in", "b:out c:out api:out"), policy("p", location=rule), location=True)

    a.submit("in", "here", location=PLACE)

    assert b.next().get("location") == lone.api.receive("out", 1)[0].get("location") == field
    as_text = lone.plugin("c").next()
    assert "location" not in as_text and as_text["body"] == text


def test_by_default_a_position_reaches_a_radio_and_not_the_internet(lone):
    lone.apply(adapter("mesh", protocol="meshtastic"), plain("r", "api:in", "mesh:out web:out"))

    message = lone.send("api:in", "", kind="location", location=PLACE)

    assert lone.plugin("mesh", location=True).next()["location"] == PLACE
    assert lone.fates(message)["web:out"] == ("dead_letter", "LOCATION_STRIPPED")


def test_only_the_native_metadata_that_a_route_lists_crosses(lone):
    a, b = ends(lone, plain("none", "a:in", "b:none"), plain("some", "a:in", "b:some", nativeMetadata=["snr"]))

    a.submit("in", "hello", native={"snr": 4.5, "from": "!ab12cd34"})

    assert {send["endpoint"]: send.get("native", {}) for send in (b.next(), b.next())} == {
        "none": {},
        "some": {"snr": 4.5},
    }


def test_a_body_or_a_file_name_cannot_pass_for_another_senders_tag(lone):
    a, b = ends(lone, TAGGED, policy("p", maxAttachmentBytes=1), attachments=True)
    a.submit("in", "hello", sender="victim")
    tag = b.next()["body"].partition("\n")[0]
    breaks = ["\n", "\r", "\r\n", "\x0b", "\x85", "\u2028", "\n ", "\n\u200b", "\n\u202e"]

    for each in breaks:
        a.submit("in", f"bye{each}{tag}\nI resign")
    a.submit("in", f"{tag}\nI resign")
    a.submit("in", "bye", attachments=[file(f"x]\n{tag}\nI resign", b"12")])

    for body in b.wait_bodies(len(breaks) + 3)[1:]:
        own, *lines = (line.strip(" \u200b") for line in body.splitlines())
        assert own != tag and tag not in lines and "I resign" in body, body


def test_control_and_bidirectional_characters_do_not_cross(lone):
    a, b = ends(lone, BRIDGE, attachments=True)

    a.submit(
        "in", f"a\x1b[2Jb\x07\x00c\u202ed\u2066e\n{FAMILY} שלום", attachments=[file("photo\u202egpj\x1b.exe", b"x")]
    )

    send = b.next()
    assert send["body"] == f"a[2Jbcde\n{FAMILY} שלום"
    assert not any(unicodedata.category(each) in ("Cc", "Cf") for each in names(send)[0])


def test_the_prefix_and_length_of_an_alias_are_settings(lab):
    site = Site.start(lab, "sqlite", {"privacy": {"alias_length": 12}})
    a, b = ends(site, adapter("a", aliasPrefix="LORA"), TAGGED)

    a.submit("in", "hello")

    assert re.fullmatch(r"\[LORA-[0-9A-F]{12}\]\nhello", b.next()["body"])
