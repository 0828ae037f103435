"""Reading an api: endpoint: pulls, streams and their leases."""

import time
from concurrent.futures import ThreadPoolExecutor

from harness import EXTENSIONS, stays, wait_equal, wait_for
from suites.api.common import LOOP, assert_problem, begin, bodies, events, read_answer, take
from suites.support import config, dead, fate, grant_emergency, numbered, plain, send_all, wait_fate


def test_a_leased_delivery_is_hidden_until_it_is_settled(node):
    send_all(node.api, "api:in", ["a", "b", "c"])

    first, rest = node.api.pull("out", max=2), node.api.pull("out")

    assert (bodies(first), bodies(rest), node.api.pull("out")) == (["a", "b"], ["c"], [])
    assert node.api.queue() == {"attempting": 3}
    assert node.api.ack("out", first) == {"settled": 2, "stale": []}
    assert node.api.ack("out", first + rest) == {"settled": 1, "stale": [each["lease"] for each in first]}
    assert node.api.queue() == {"delivered": 3}


def test_the_most_urgent_comes_first(node):
    grant_emergency(node)
    for priority in ("background", "normal", "emergency", "bulk", "high"):
        node.api.send("api:in", priority, priority=priority)

    assert bodies(node.api.pull("out")) == ["emergency", "high", "normal", "bulk", "background"]


def test_a_lease_that_runs_out_is_handed_out_again_and_settles_nothing(node):
    node.api.send("api:in", "x")
    started = time.monotonic()
    (first,) = node.api.pull("out", lease_secs=1)

    (second,) = node.api.pull("out", wait_secs=50, lease_secs=600)

    assert time.monotonic() - started >= 0.99
    assert (second["delivery_id"], first["attempt"], second["attempt"]) == (first["delivery_id"], 1, 2)
    assert node.api.ack("out", [first]) == {"settled": 0, "stale": [first["lease"]]}
    assert node.api.ack("out", [second])["settled"] == 1


def test_a_lease_outlives_a_crash_of_the_node(node):
    node.api.send("api:in", "x")
    leased = node.api.pull("out", lease_secs=600)

    node.kill()
    node.start()

    assert node.api.pull("out") == []
    assert node.api.ack("out", leased)["settled"] == 1


def test_a_delivery_that_is_given_back_is_retried_and_at_last_dead_lettered(node):
    message = node.api.send("api:in", "x")["id"]

    for attempt in (1, 2, 3):
        (delivery,) = node.api.pull("out", wait_secs=50)
        assert delivery["attempt"] == attempt
        assert node.api.nack("out", [delivery])["settled"] == 1

    wait_fate(node, message, dead("RETRY_EXHAUSTED"))


def test_a_delivery_that_is_given_back_waits_for_its_backoff(lab, store):
    node = lab.node(LOOP | {"retry": {"delays": ["1h"]}}, store=store)
    message = node.api.send("api:in", "x")["id"]

    node.api.nack("out", node.api.pull("out"))

    assert fate(node, message) == ("failed", "SEND_FAILED")
    stays(lambda: node.api.pull("out"), [], seconds=1.2)


def test_a_lease_settles_only_at_its_own_endpoint(lab, store):
    odd = "a/b?c%d#é"
    node = lab.node(config(plain("r", "api:in", f"api:out api:{odd}")), store=store)
    node.api.send("api:in", "x")
    leased = node.api.pull(odd)

    assert node.api.ack("out", leased)["settled"] == 0
    assert node.api.ack(odd, leased)["settled"] == 1
    assert bodies(node.api.pull("out")) == ["x"]


def test_readers_on_two_routers_share_a_queue_and_can_settle_at_either(lab):
    a, b = lab.cluster(2, LOOP)
    send_all(a.api, "api:in", numbered(300))

    def read(routers):
        source, other = routers
        seen = []
        while pulled := source.api.pull("out", max=7, lease_secs=600):
            assert other.api.ack("out", pulled)["stale"] == []
            seen += bodies(pulled)
        return seen

    with ThreadPoolExecutor(4) as pool:
        seen = [body for share in pool.map(read, [(a, b), (b, a)] * 2) for body in share]

    assert sorted(seen) == sorted(numbered(300))


def test_a_long_poll_waits_for_a_message_or_its_time(node):
    started = time.monotonic()
    assert node.api.pull("out", wait_secs=1) == []
    assert time.monotonic() - started >= 1

    with begin(node.api, "POST", "/v1/endpoints/out/pull", {"wait_secs": 60}) as waiting:
        node.api.send("api:in", "x")
        assert bodies(read_answer(waiting).ok()["deliveries"]) == ["x"]


def test_a_reader_that_has_hung_up_takes_nothing(lone):
    with begin(lone.api, "POST", "/v1/endpoints/out/pull", {"wait_secs": 60}) as waiting:
        waiting.shutdown(1)
        assert waiting.recv(1) == b""

    lone.api.send("api:in", "x")

    assert bodies(lone.api.pull("out")) == ["x"]


def test_a_mistaken_reader_is_told_why(lone):
    def post(path, **body):
        return lone.api.request("POST", f"/v1/endpoints/{path}", json=body)

    assert_problem(post("typo/pull"), 404, "NOT_FOUND", "no route leads to api:typo")
    assert_problem(post("api:out/pull"), 404, "NOT_FOUND", "without api:")
    assert_problem(post("out/pull", max=0), 400, "BAD_REQUEST", "max", "1 to 1000")
    assert_problem(post("out/pull", wait_secs=61), 400, "BAD_REQUEST", "wait_secs", "60")
    assert_problem(post("out/pull", lease_secs=601), 400, "BAD_REQUEST", "lease_secs", "600")
    assert_problem(post("out/pull?wait_secs=5"), 400, "BAD_REQUEST", "JSON body")
    assert_problem(post("out/ack", leases=["17"]), 400, "BAD_REQUEST", "leases[0]")
    assert_problem(post("out/ack", leases=["1.1"] * 1001), 400, "BAD_REQUEST", "1000")
    assert_problem(post("a%00b/pull"), 400, "BAD_REQUEST", "control")
    assert_problem(post("%ff/pull"), 400, "BAD_REQUEST", "UTF-8")
    assert_problem(lone.api.request("GET", "/v1/endpoints/typo/stream"), 404, "NOT_FOUND")
    assert_problem(lone.api.request("GET", "/v1/endpoints/out/stream?max=0"), 400, "BAD_REQUEST", "max")
    assert lone.api.request("POST", "/v1/endpoints/out/pull").ok() == {"deliveries": []}


def test_a_stream_holds_no_more_than_its_window(node):
    forged = "x\n\nevent: problem\ndata: {}\n\n"
    send_all(node.api, "api:in", [forged, *numbered(6)])

    with events(node.api, "out", "max=3&lease_secs=600") as stream:
        first = take(stream, 3)
        stays(node.api.queue, {"attempting": 3, "pending": 4}, seconds=0.5)
        node.api.ack("out", first[:2])
        second = take(stream, 2)
        assert node.api.queue() == {"attempting": 3, "pending": 2, "delivered": 2}
        node.api.ack("out", first[2:] + second)
        node.api.send("api:in", "live")

        assert bodies(first + second + take(stream, 3)) == [forged, *numbered(6), "live"]


def test_a_stream_repeats_what_was_not_acknowledged(node):
    node.api.send("api:in", "x")

    with events(node.api, "out", "max=1&lease_secs=1") as stream:
        assert [delivery["attempt"] for delivery in take(stream, 2)] == [1, 2]


def test_a_streams_window_opens_when_another_router_takes_the_acknowledgement(lab):
    a, b = lab.cluster(2, LOOP)
    send_all(b.api, "api:in", numbered(5))

    with events(a.api, "out", "max=1&lease_secs=600") as stream:
        for body in numbered(5):
            delivery = take(stream, 1)
            assert bodies(delivery) == [body]
            b.api.ack("out", delivery)


def test_asking_only_for_a_streams_head_leases_nothing(lone):
    lone.api.send("api:in", "x")

    assert lone.api.request("HEAD", "/v1/endpoints/out/stream").status == 200

    assert bodies(lone.api.pull("out")) == ["x"]


def test_a_stream_ends_with_its_token(lone):
    reader = lone.api.with_token(lone.api.post("/v1/tokens", {"name": "reader"})["token"])

    with events(reader, "out") as stream:
        lone.api.delete("/v1/tokens/reader")
        lone.api.send("api:in", "not for the reader")

        assert [(name, data["code"]) for name, data in stream] == [("problem", "UNAUTHORIZED")]


def test_a_stop_ends_streams_and_long_polls_and_finishes_a_request_in_flight(lone):
    body = b'{"source": "api:in", "body": "last"}'
    with (
        begin(lone.api, "POST", "/v1/endpoints/out/pull", {"wait_secs": 60}) as polling,
        events(lone.api, "out") as stream,
        lone.socket_api.connect() as sending,
        begin(lone.api, "GET", "/healthz") as idle,
    ):
        read_answer(idle).ok()
        sending.sendall(b"POST /v1/messages HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: %d\r\n\r\n" % len(body))
        assert sending.recv(100).startswith(b"HTTP/1.1 100")

        lone.signal(lone.stop_signal)

        assert [(name, data["code"]) for name, data in stream if name][-1:] == [("problem", "UNAVAILABLE")]
        assert read_answer(polling).status in (200, 503)
        wait_for(lambda: not lone.admin_socket.exists(), what="the socket to go")
        sending.sendall(body)
        assert read_answer(sending).status == 202
        assert idle.recv(1) == b""
    assert lone.wait() == 0
    lone.start()
    wait_equal(lambda: bodies(lone.api.pull("out")), ["last"])


def test_a_router_that_is_draining_sends_long_requests_elsewhere(lab):
    node = lab.node(config(plain("loop", "api:in", "api:out"), plain("slow", "api:slow", "radio:out")))
    radio = node.plugin("radio", EXTENSIONS)
    node.api.send("api:slow", "holds the drain up")
    unanswered = radio.next()

    node.signal(node.stop_signal)

    wait_equal(lambda: node.api.request("GET", "/readyz").status, 503)
    upgrade = {"Connection": "upgrade", "Upgrade": "relayfabric-plugin/1"}
    for answer in (
        node.api.request("POST", "/v1/endpoints/out/pull", json={"wait_secs": 60}),
        node.api.request("GET", "/v1/endpoints/out/stream"),
        node.api.request("GET", "/v1/adapters/radio/attach", headers=upgrade),
    ):
        assert_problem(answer, 503, "UNAVAILABLE", "stopping")
    radio.settle(unanswered)
    radio.finish()
    assert node.wait() == 0
