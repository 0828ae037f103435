"""A bad request gets a clear refusal, costs bounded memory and disturbs no other."""

import gzip
import json
import resource
import select
from contextlib import ExitStack

import pytest

from harness import wait_for
from suites.api.common import assert_problem, assert_serving, begin, bodies, head, read_answer

MIB = 2**20
MAX_CONNECTIONS = 1024


@pytest.fixture
def many_files():
    """Room for more connections than a listener takes."""
    before = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (before[1], before[1]))
    yield
    resource.setrlimit(resource.RLIMIT_NOFILE, before)


def has_answer(stream):
    poller = select.poll()
    poller.register(stream, select.POLLIN)
    return bool(poller.poll(0))


def test_a_malformed_body_is_refused_by_its_fault_and_never_quoted(lone):
    for body, words in [
        (b"", ["missing field `source`"]),
        (b"secret", ["not valid JSON", "line 1"]),
        (b'{"source": "api:in", "body": "secret"', ["not valid JSON", "EOF"]),
        (b'{"source": "api:in", "body": "secret"} {}', ["trailing"]),
        (b'{"source": "api:in", "body": "secret\xff"}', ["not valid JSON"]),
        (b'{"source": "api:in", "body": "secret\\ud800"}', ["not valid JSON"]),
        (b'"secret"', ["the body: expected"]),
        (b'{"source": "secret", "body": ""}', ["source: ", "<adapter>:<name>"]),
        (b'{"source": "api:in", "body": ["secret"]}', ["body: expected a string"]),
        (b'{"source": "api:in", "body": "secret", "body": "secret"}', ["duplicate field `body`"]),
        (b'{"source": "api:in", "body": "", "priority": "secret"}', ["priority: ", "emergency"]),
        (b'{"source": "api:in", "body": "", "ttl_secs": -1}', ["ttl_secs: "]),
        (b'{"source": "api:in", "body": "", "prority": "secret"}', ["prority", "did you mean `priority`"]),
        (b'{"%s": "secret"}' % (b"k" * MIB), ["unknown field"]),
        (b"[" * 100_000, ["deeper than 64"]),
        (b'{"native": ' + b'{"a":' * 100_000, ["deeper than 64"]),
    ]:
        answer = lone.api.request("POST", "/v1/messages", body=body)
        assert_problem(answer, 400, "BAD_REQUEST", *words)
        assert "secret" not in answer.text and len(answer.body) < 1000
    assert_serving(lone)


def test_a_request_that_names_nothing_is_told_what_there_is(lone):
    assert_problem(lone.api.request("GET", "/v1/nothing"), 404, "NOT_FOUND", "openapi.json")
    answer = lone.api.request("PUT", "/v1/messages")
    assert_problem(answer, 405, "BAD_REQUEST")
    assert answer.headers["allow"] == "POST"
    assert_problem(lone.api.request("GET", "/v1/queue?state=dead"), 400, "BAD_REQUEST", "state", "dead_letter")
    assert_problem(lone.api.request("GET", "/v1/queue?limt=1"), 400, "BAD_REQUEST", "did you mean `limit`")
    assert_problem(lone.api.request("GET", "/v1/queue?limit=1001"), 400, "BAD_REQUEST", "1000")
    packed = lone.api.request("POST", "/v1/messages", body=gzip.compress(b"{}"), headers={"Content-Encoding": "gzip"})
    assert_problem(packed, 415, "BAD_REQUEST", "Content-Encoding")


def test_what_is_not_http_is_refused(lone):
    post = "POST", "/v1/messages"
    for request, status in [
        (b"\x00\xff\x16 hello\r\n\r\n", 400),
        (head(lone.api, "GET", "/v1/status", "X-Long: " + "x" * MIB), 431),
        (head(lone.api, "GET", "/v1/status", *["X-Many: x"] * 1000), 431),
        (head(lone.api, *post, "Content-Length: -1"), 400),
        (head(lone.api, *post, "Content-Length: 1", "Content-Length: 2") + b"{}", 400),
        (head(lone.api, *post, "Transfer-Encoding: chunked") + b"zz\r\n", 400),
    ]:
        with lone.api.connect() as stream:
            stream.sendall(request)
            assert read_answer(stream).status == status, request[:200]
    assert_serving(lone)


def test_half_a_body_is_not_a_message(lone):
    whole = b'{"source": "api:in", "body": "half"}'
    with lone.api.connect() as stream:
        stream.sendall(head(lone.api, "POST", "/v1/messages", f"Content-Length: {len(whole) + 1}") + whole)
        stream.shutdown(1)
        assert_problem(read_answer(stream), 400, "BAD_REQUEST", "cut short")
    assert_serving(lone)


def test_an_oversized_body_is_refused_by_its_length_alone(lone):
    for path, limit in [("/v1/messages", 32 * MIB), ("/v1/resources", 4 * MIB), ("/v1/tokens", MIB)]:
        with lone.api.connect() as stream:
            stream.sendall(head(lone.api, "POST", path, f"Content-Length: {2**60}"))
            assert_problem(read_answer(stream), 413, "PAYLOAD_TOO_LARGE", str(limit))


def test_a_client_that_sends_everything_first_still_reads_its_refusal(lone):
    before, body = lone.peak_memory(), bytes(40 * MIB)

    for api in (lone.api, lone.socket_api):
        assert_problem(api.request("POST", "/v1/messages", body=body), 413, "PAYLOAD_TOO_LARGE")
    assert_problem(
        lone.api.with_token(None).request("POST", "/v1/messages", body=body[: 30 * MIB]), 401, "UNAUTHORIZED"
    )

    assert lone.peak_memory() - before < 16 * MIB


def test_an_endless_body_is_cut_off(lone):
    before, chunk = lone.peak_memory(), b"%x\r\n%s\r\n" % (MIB, b" " * MIB)
    with lone.api.connect() as stream:
        stream.sendall(head(lone.api, "POST", "/v1/messages", "Transfer-Encoding: chunked"))
        while not has_answer(stream):
            stream.sendall(chunk)
        assert_problem(read_answer(stream), 413, "PAYLOAD_TOO_LARGE")
        with pytest.raises(ConnectionError):
            for _ in range(200):
                stream.sendall(chunk)

    assert lone.peak_memory() - before < 100 * MIB
    assert_serving(lone)


def test_a_body_that_would_swell_when_parsed_is_not_parsed(lone):
    before = lone.peak_memory()
    body = b'{"source": "api:in", "body": "", "native": {"a": [%s0]}}' % (b'{"a":0},' * 500_000)
    laughs = "a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12))

    assert_problem(lone.api.request("POST", "/v1/messages", body=body), 413, "PAYLOAD_TOO_LARGE", "250000")
    assert_problem(lone.api.request("POST", "/v1/resources", body=laughs), 422, "INVALID")

    assert lone.peak_memory() - before < 64 * MIB


def test_large_uploads_share_a_budget_and_small_requests_pass_them(lone):
    before, part = lone.peak_memory(), b" " * (31 * MIB)
    large = json.dumps({"source": "api:in", "body": "x" * MIB})
    with ExitStack() as held:
        streams = [held.enter_context(lone.api.connect()) for _ in range(12)]
        for stream in streams:
            stream.sendall(head(lone.api, "POST", "/v1/messages", f"Content-Length: {32 * MIB}") + part)

        refused = wait_for(lambda: list(filter(has_answer, streams)), lambda refused: len(refused) >= 8)
        assert_problem(read_answer(refused[-1]), 429, "BUSY", "nothing was done")
        assert_serving(lone)
        assert lone.peak_memory() - before < 250 * MIB

    wait_for(lambda: lone.api.request("POST", "/v1/messages", body=large).status == 202, what="the budget to return")


def test_slow_clients_are_told_and_dropped_while_others_are_served(lone):
    lone.api.send("api:in", "unread", attachments=[{"filename": "a", "mime": "a/b", "data": "A" * (8 * MIB)}])
    post = head(lone.api, "POST", "/v1/messages", "Content-Length: 100000")
    with ExitStack() as held:
        deaf = held.enter_context(begin(lone.socket_api, "POST", "/v1/endpoints/out/pull", {"lease_secs": 600}))
        wait_for(lambda: has_answer(deaf), what="the answer to begin")
        silent, slow_head, stalled_body, dripping_body = (held.enter_context(lone.api.connect()) for _ in range(4))
        slow_head.sendall(post[:-10])
        stalled_body.sendall(post + b"{")
        dripping_body.sendall(post)

        assert_serving(lone)
        wait_for(lambda: has_answer(dripping_body) or not dripping_body.send(b" "), what="the dripping to be refused")

        assert_problem(read_answer(dripping_body), 408, "TOO_SLOW", "body")
        assert_problem(read_answer(stalled_body), 408, "TOO_SLOW", "body")
        assert_problem(read_answer(slow_head), 408, "TOO_SLOW", "headers")
        assert silent.recv(1) == b""
        hangups = select.poll()
        hangups.register(deaf, select.POLLRDHUP)
        wait_for(lambda: hangups.poll(0), what="the node to give up on a client that does not read")


def test_connections_without_a_token_make_way_for_those_with_one(many_files, lone):
    with ExitStack() as held:
        polling = held.enter_context(begin(lone.api, "GET", "/v1/routes"))
        read_answer(polling).ok()
        polling.sendall(head(lone.api, "POST", "/v1/endpoints/out/pull", "Content-Length: 16") + b'{"wait_secs":60}')
        crowd = [held.enter_context(lone.api.connect()) for _ in range(MAX_CONNECTIONS + 300)]

        lone.api.send("api:in", "through the crowd")

        assert bodies(read_answer(polling).ok()["deliveries"]) == ["through the crowd"]
        assert all(map(has_answer, crowd[:150]))


def test_a_full_listener_says_so_and_still_answers_probes(many_files, lone):
    with ExitStack() as held:
        answers = [
            read_answer(held.enter_context(begin(lone.api, "GET", "/v1/routes"))) for _ in range(MAX_CONNECTIONS + 1)
        ]

        assert [answer.status for answer in answers[:-1]] == [200] * MAX_CONNECTIONS
        assert_problem(answers[-1], 429, "BUSY", "1024")
        assert lone.api.get("/readyz") == {"status": "ready"}
        assert lone.socket_api.get("/v1/status")

    wait_for(lambda: lone.api.request("GET", "/v1/routes").status == 200, what="room again")
