"""What the tests of the API share."""

import http.client
import json
from contextlib import closing, contextmanager

from harness import Response
from suites.support import config, plain

#: api:in leads to api:out, and what is given back is tried again at once.
LOOP = config(plain("loop", "api:in", "api:out"), retry={"delays": ["1ms"], "max_attempts": 3, "jitter": 0})


def bodies(deliveries):
    return [delivery["body"] for delivery in deliveries]


def assert_problem(answer, status, code, *words):
    """The answer is an RFC 9457 document, and it says these words."""
    __tracebackhide__ = True
    assert answer.headers.get("content-type") == "application/problem+json", (answer.status, answer.text[:500])
    problem = answer.json
    assert (answer.status, problem["status"], problem["code"]) == (status, status, code), problem
    assert problem["title"]
    said = "\n".join([problem["detail"], *problem.get("errors", [])])
    assert said and all(word in said for word in words), said
    if status in (429, 503):
        assert int(answer.headers["retry-after"]) >= 1


def assert_serving(node):
    """A node with the LOOP configuration still carries a message, and holds no other."""
    __tracebackhide__ = True
    node.api.send("api:in", "still here")
    assert bodies(node.api.receive("out", 1)) == ["still here"]


def head(api, method, path, *headers):
    """The bytes of a request up to its body."""
    authorization = [f"Authorization: Bearer {api.token}"] if api.token else []
    return "\r\n".join([f"{method} {path} HTTP/1.1", "Host: node", *authorization, *headers, "", ""]).encode()


def begin(api, method, path, body=None):
    """Sends a request, and returns its connection without waiting for the answer."""
    data = b"" if body is None else json.dumps(body).encode()
    stream = api.connect()
    stream.sendall(head(api, method, path, f"Content-Length: {len(data)}") + data)
    return stream


def read_answer(stream):
    with closing(http.client.HTTPResponse(stream)) as answer:
        answer.begin()
        return Response(answer.status, {name.lower(): value for name, value in answer.getheaders()}, answer.read())


@contextmanager
def events(api, endpoint, query=""):
    """Opens a stream, and yields an iterator of its events as (name, data)."""
    stream = begin(api, "GET", f"/v1/endpoints/{endpoint}/stream?{query}")
    with stream, closing(http.client.HTTPResponse(stream)) as answer:
        answer.begin()
        assert (answer.status, answer.getheader("content-type")) == (200, "text/event-stream")
        yield _parse_events(answer)


def _parse_events(lines):
    name = None
    for line in lines:
        field, _, value = line.decode().rstrip("\n").partition(": ")
        if field == "event":
            name = value
        elif field == "data":
            yield name, json.loads(value)


def take(stream, count):
    """The next deliveries of a stream."""
    taken = [next(stream) for _ in range(count)]
    assert {name for name, _ in taken} == {"delivery"}, taken
    return [delivery for _, delivery in taken]
