"""Each item of §95, by planting markers and then searching everywhere. test_links.py has the one about unlinking."""

import json
import re
import uuid

import cbor2
import pytest

from harness import adapter, policy, quota, sightings, wait_for
from suites.policy.parts import DEBUG, Site, file, hourly, tagged, verdict
from suites.support import wait_drained

PHONE, ACCOUNT, NODE_ID = "6265550173", "7f3c9a52-1b6e-4d80-9c47-e2a5d0b8f613", "ab12cd34"
SENDERS = {"signal": [f"+1{PHONE}", ACCOUNT], "mesh": [f"!{NODE_ID}"]}
PLACE = {"latitude": 34.1477851, "longitude": -118.1445163}
NATIVE_IDS = ["id-from-the-network", "id-of-the-delivery"]
IDENTIFIERS = [PHONE, ACCOUNT, uuid.UUID(ACCOUNT).bytes, NODE_ID, str(int(NODE_ID, 16)), *NATIVE_IDS, *PLACE.values()]
CONTENT = ["meet at the old mill", "plans-for-tuesday", "the bytes of the attachment"]
BODY, FILENAME, DATA = CONTENT
#: Stored in clear, so that finding it shows that the search reads each place.
CONTROL = "visible-route"


def plant(plugin, sender, number, **fields):
    """A message with a marker in every field that a network fills in."""
    marked = {
        "sender": sender,
        "id": f"{NATIVE_IDS[0]} {number}",
        "location": PLACE,
        "native": {"from": sender, "number": int(NODE_ID, 16), **PLACE},
        "attachments": [file(FILENAME, DATA.encode())],
    }
    return plugin.submit(**{"endpoint": f"in/{sender}", "body": BODY} | marked | fields)


def test_no_marker_reaches_the_far_side_or_any_place_that_an_operator_or_a_thief_can_read(lab, kind):
    site = Site.start(lab, kind, env=DEBUG)
    site.apply(
        adapter("mesh", protocol="meshtastic"),
        tagged(CONTROL, "signal:in/# mesh:in/#", "web:out api:out"),
        tagged("tips", "signal:in/# mesh:in/#", "web:tips", identityMode="anonymous"),
        policy("ban", {"types": ["banned"]}, action="deny"),
        policy("drop", {"types": ["spam"]}, action="drop"),
        policy("hold", {"types": ["later"]}, action="queue"),
        quota("in", {"types": ["once"]}, per=["sender", "endpoint"], ingress=[hourly(1)]),
        quota("out", per=["sender", "pseudonym"], egress=[hourly(1000)]),
    )
    web = site.plugin("web", at=1, attachments=True, location=True, replies=True)
    web.handlers["send"] = lambda send: web.settle(send, native_id=f"{NATIVE_IDS[1]} {send['corr']}", detail=BODY)
    acks = []

    for name, senders in SENDERS.items():
        plugin = site.plugin(name)
        for sender in senders:
            variants = [{}, {"reply_to_native": f"{NATIVE_IDS[0]} 0", "reply_to_sender": sender}, {"endpoint": sender}]
            variants += [{"kind": kind} for kind in ("once", "once", "banned", "spam", "later", "location", "presence")]
            acks += [plant(plugin, sender, number, **fields) for number, fields in enumerate(variants)]
            acks.append(plant(plugin, sender, 0))
    refusals = {"NO_ROUTE", "RATE_LIMITED", "POLICY_DROPPED", "LOCATION_STRIPPED", "PRESENCE_OFF"}
    assert set(map(verdict, acks)) == {"accepted", "duplicate", *refusals}
    web.wait_bodies(18)
    pulled = site.api.receive("out", 9)
    wait_for(lambda: site.api.queue().get("delivered") == 27 and len(site.api.get("/v1/refusals")["refusals"]) == 15)

    # The far side knows the ids that it gave itself.
    far_side = {"the far plugin": cbor2.dumps(web.sends), "the far reader": json.dumps(pulled)}
    assert sightings([each for each in IDENTIFIERS if each != NATIVE_IDS[1]], far_side) == []
    assert len(sightings(CONTENT, far_side)) == 2 * len(CONTENT)
    places = site.places(*(ack["message_id"] for ack in acks)) | {"the acknowledgements": json.dumps(acks)}
    assert sightings(IDENTIFIERS + CONTENT, places) == []
    readable = ["the metrics", "the API", "the store"]
    assert [place for place in readable if not sightings([CONTROL], {place: places[place]})] == []
    assert not site.cluster or sightings([".lane.web"], {"NATS": places["NATS"]})
    assert "DEBUG" in places["the logs"] and acks[0]["message_id"] in places["the logs"]


def test_the_search_finds_a_marker_that_is_stored_as_bytes_or_in_base64(lab, store):
    node = lab.node(store=store)
    markers = [PHONE, uuid.UUID(ACCOUNT).bytes, PLACE["latitude"]]
    node.sql(f"CREATE TABLE planted (value {'bytea' if node.database else 'blob'})", write=True)
    assert sightings(markers, {"the store": node.stored_bytes()}) == []

    for value in (b"?KzE2MjY1NTUwMTcz", uuid.UUID(ACCOUNT).bytes, cbor2.dumps(PLACE)):
        literal = f"'\\x{value.hex()}'" if node.database else f"x'{value.hex()}'"
        node.sql(f"INSERT INTO planted VALUES ({literal})", write=True)

    assert len(sightings(markers, {"the store": node.stored_bytes()})) == 3


def test_an_alias_is_stable_on_a_route_and_differs_on_every_other(site):
    names = [f"route{number}" for number in range(4)]
    site.apply(*(tagged(name, "api:in", f"api:{name}") for name in names))

    for at in range(3):
        site.send("api:in", "hello", at, sender=SENDERS["mesh"][0])

    aliases = [{each["sender"] for each in site.api.receive(name, 3)} for name in names]
    assert [len(on_route) for on_route in aliases] == [1] * 4
    assert all(re.fullmatch("API-[0-9A-F]{4}", alias) for (alias,) in aliases)
    # Two of them are the same by chance once in 11,000 runs.
    assert len(set.union(*aliases)) >= 3


@pytest.mark.parametrize("rule", ["exact", "rounded", "region", "strip"])
def test_the_digits_of_a_position_cross_only_if_it_is_exact_wherever_the_network_put_it(lone, rule):
    lone.apply(tagged("r", "mesh:in", "web:out text:out", nativeMetadata=list(PLACE)), policy("p", location=rule))
    mesh, far_side = lone.plugin("mesh"), [lone.plugin("web", location=True), lone.plugin("text")]

    for fields in [{"location": PLACE}, {"native": PLACE}, {"kind": "telemetry", "body": json.dumps(PLACE)}]:
        mesh.submit(**{"endpoint": "in", "body": "here"} | fields)
        seen = sightings(PLACE.values(), {plugin.name: cbor2.dumps(plugin.next()) for plugin in far_side})
        assert len(seen) == (4 if rule == "exact" else 0), (fields, seen)


def test_a_policy_that_lists_people_keeps_them_out_of_the_store_and_the_logs(lab, store):
    site = Site([lab.node(store=store, env=DEBUG)])
    site.apply(tagged("r", "api:in", "web:out"), policy("ban", {"senders": SENDERS["signal"]}, action="deny"))

    site.send("api:in", BODY, sender=ACCOUNT)

    assert wait_drained(site[0]) == {"dead_letter": 1}
    places = site.places()
    assert len(sightings([PHONE, ACCOUNT], {"the API": places.pop("the API")})) == 2
    assert sightings([PHONE, ACCOUNT], places) == []
