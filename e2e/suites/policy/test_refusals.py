"""Every message that is refused has a reason in its trace and in the metrics, and bad input costs bounded memory."""

import cbor2

from harness import EXTENSIONS, encode, policy, quota, wait_equal, wait_for
from suites.policy.parts import DELIVERED, hourly, plain, verdict

MIB = 1 << 20
HERE = {"latitude": 34.1, "longitude": -118.1}
RESOURCES = (
    plain("r", "a:in api:in", "b:out"),
    policy("drop", {"types": ["spam"]}, action="drop"),
    quota("q", {"types": ["bulky"]}, ingress=[{"bytes": 1, "period": "1h"}]),
)
#: Each reason, a message that earns it, and the API's status for it.
REFUSALS = {
    "NO_ROUTE": ({"endpoint": "nowhere"}, 422),
    "PAYLOAD_TOO_LARGE": ({"native": {"blob": "x" * 17_000}}, 413),
    "RATE_LIMITED": ({"kind": "bulky"}, 429),
    "POLICY_DROPPED": ({"kind": "spam"}, 422),
    "LOCATION_STRIPPED": ({"kind": "location", "location": HERE}, 422),
    "PRESENCE_OFF": ({"kind": "presence"}, 422),
}


def assert_traced(site, message_id, reason):
    __tracebackhide__ = True
    trace = wait_for(lambda: site[1].api.request("GET", f"/v1/messages/{message_id}"), lambda got: got.status == 200)
    assert (trace.json["refusal"]["reason"], trace.json["deliveries"]) == (reason, [])
    assert trace.json["refusal"]["detail"]


def test_each_refusal_can_be_traced_from_any_router_and_is_counted(site):
    site.apply(*RESOURCES)
    a, expected = site.plugin("a"), {}

    for reason, (fields, status) in REFUSALS.items():
        message = {"endpoint": "in", "body": "hello"} | fields
        ack = a.submit(**message)
        source = "api:" + message.pop("endpoint")
        answer, (receipt,) = site.offer(source, **message), site.batch(source, [message])
        assert (verdict(ack), answer.status, answer.json["code"], verdict(receipt)) == (reason, status, reason, reason)
        expected[ack["message_id"]] = ("a", reason)
        expected |= dict.fromkeys((answer.json["message_id"], receipt["id"]), ("api", reason))
    expected[a.submit("in\0", "hello")["message_id"]] = ("a", "MALFORMED")

    for message_id, (_, reason) in expected.items():
        assert_traced(site, message_id, reason)
    listed = site[1].api.get("/v1/refusals", limit=100)["refusals"]
    assert {each["id"]: (each["adapter"], each["reason"]) for each in listed} == expected
    counted = {reason: site.metric("messages_refused_total", reason=reason) for reason in [*REFUSALS, "MALFORMED"]}
    assert counted == dict.fromkeys(REFUSALS, 3) | {"MALFORMED": 1}
    assert site.metric("ratelimited_total") == 3
    assert site.api.queue() == {}


def test_a_plugin_that_is_told_nothing_still_has_its_refusals_listed(lone):
    lone.apply(*RESOURCES)

    lone[0].plugin("a").inbound("in", "hello", kind="spam")

    wait_equal(lambda: [each["reason"] for each in lone.api.get("/v1/refusals")["refusals"]], ["POLICY_DROPPED"])


def test_each_copy_that_is_stopped_has_its_own_reason(site):
    def only(name):
        return {"destinations": [f"b:{name}"]}

    site.apply(
        plain("r", "api:in", "b:deny b:drop b:rate b:pass"),
        policy("deny", only("deny"), action="deny"),
        policy("drop", only("drop"), action="drop"),
        policy("rate", only("rate"), rateLimit={"bytes": 1}),
    )
    site.plugin("b")
    reasons = {"deny": "POLICY_DENIED", "drop": "POLICY_DROPPED", "rate": "RATE_LIMITED"}

    message = site.send("api:in", "hello", at=1)

    site.wait_fates(
        message, {f"b:{name}": ("dead_letter", why) for name, why in reasons.items()} | {"b:pass": DELIVERED}
    )
    for name, reason in reasons.items():
        assert site.copies(message)[f"b:{name}"]["policies"] == [name]
        site.wait_metric("deliveries_abandoned_total", 1, reason=reason)
    assert site.api.trace(message)["security_mode"] == "gateway"


def test_invalid_utf8_is_turned_away_with_a_reason(lone):
    lone.apply(*RESOURCES)
    frame = {"t": "inbound", "seq": 1, "endpoint": "in", "sender": "n1", "kind": "text", "body": "hello"}

    for field in ("body", "sender", "kind"):
        a = lone.plugin("a")
        a.write(encode(cbor2.dumps(frame | {field: "@@@@"}).replace(b"@@@@", b"\xff\xfe\xc0\x80")))
        assert a.next("error")["message"]
        a.wait_closed()
    for text in (b"\xff\xfe", rb"\ud800"):
        answer = lone.api.request("POST", "/v1/messages", body=b'{"source": "api:in", "body": "%s"}' % text)
        assert (answer.status, answer.json["code"]) == (400, "BAD_REQUEST")

    assert lone.api.queue() == {}
    assert verdict(lone.plugin("a").submit("in", "still here")) == "accepted"


def test_huge_native_maps_are_refused_in_bounded_memory(lone):
    lone.apply(*RESOURCES)
    a, before = lone.plugin("a"), lone[0].peak_memory()

    for native in ({"blob": "x" * 8 * MIB}, {f"key{number}": number for number in range(30_000)}):
        assert verdict(a.submit("in", "hello", native=native)) == "PAYLOAD_TOO_LARGE"
        assert lone.offer("api:in", "hello", native=native).status == 413
    # Small on the wire, and far larger in memory if it were ever built.
    wide = {"rows": [[]] * MIB}
    assert lone.offer("api:in", "hello", native=wide).status == 413
    a.inbound("in", "hello", native=wide)
    assert "too many" in a.next("error")["message"]

    assert lone[0].peak_memory() - before < 100 * MIB
    assert verdict(lone.plugin("a").submit("in", "still here")) == "accepted"


def test_a_position_that_is_not_on_earth_does_not_cross(lone):
    lone.apply(*RESOURCES, policy("open", location="exact"))
    a, b = lone.plugin("a"), lone.plugin("b", location=True)

    for latitude in (91.0, float("nan"), "north"):
        a.submit("in", "hello", location=HERE | {"latitude": latitude})
        assert b.next().get("location") is None
    assert lone.offer("api:in", "hello", location=HERE | {"latitude": 91}).status == 400


def test_made_up_senders_do_not_grow_a_router(lone):
    """Each is admitted, is given an allowance and an alias, and is delivered."""
    each = quota("each", per=["sender"], ingress=[hourly(1)]), quota("out", per=["sender"], egress=[hourly(1)])
    lone.apply(plain("r", "a:in", "b:out"), *each)
    a, _ = lone.plugin("a"), lone[0].plugin("b", EXTENSIONS, settle=True, window=256)
    count = 0

    def invent(senders):
        nonlocal count
        for _ in range(senders // 1000):
            numbers = [a.inbound("in", "hello", sender=f"{count + number:0>1000}") for number in range(1000)]
            assert {verdict(a.wait_ack(number)) for number in numbers} == {"accepted"}
            count += 1000
            wait_equal(lone.api.queue, {"delivered": count})
        return lone[0].peak_memory()

    before, after = invent(10_000), invent(30_000)

    # The first ten thousand fill its caches. The names of the rest alone are 30 MB.
    assert after - before < 8 * MIB
    assert verdict(a.submit("in", "again", sender="0" * 1000)) == "RATE_LIMITED"


def test_the_list_of_refusals_is_bounded(lone):
    lone.apply(*RESOURCES)

    batches = [lone.batch("api:nowhere", [{"sender": f"{turn}-{n}"} for n in range(1000)]) for turn in range(12)]

    assert_traced(lone, batches[-1][-1]["id"], "NO_ROUTE")
    wait_equal(lambda: lone.api.request("GET", f"/v1/messages/{batches[0][0]['id']}").status, 404)
    assert lone.metric("messages_refused_total", reason="NO_ROUTE") == 12_000
