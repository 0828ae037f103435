"""What the tests of administration share."""

import http.client
import json
import secrets
from contextlib import closing, contextmanager

from harness import REPOSITORY, wait_for
from suites.api.common import begin

DESCRIPTIONS = {name: json.loads((REPOSITORY / f"openapi/{name}.json").read_text()) for name in ("admin", "public")}
#: It would be markup in a page, an order to a terminal, and a second line in a log.
HOSTILE = "<img src=x onerror=alert(1)>\x1b[2J\u202e\nINFO forged"


def operations(listener):
    paths = DESCRIPTIONS[listener]["paths"]
    return [f"{method.upper()} {path}" for path, methods in paths.items() for method in methods]


def holder(node, *roles, name=None, **fields):
    """A client with a new token."""
    request = {"name": name or f"t{secrets.token_hex(4)}", **({"roles": list(roles)} if roles else {}), **fields}
    return node.api.with_token(node.api.post("/v1/tokens", request)["token"])


def audit(node, **query):
    """Oldest first."""
    return list(reversed(node.api.get("/v1/audit", limit=1000, **query)["entries"]))


def wait_audited(node, action, **fields):
    __tracebackhide__ = True
    matches = lambda entries: [entry for entry in entries if fields.items() <= entry.items()]  # noqa: E731
    return matches(wait_for(lambda: audit(node, action=action), matches, what=f"{action} with {fields}"))[-1]


@contextmanager
def watching(api):
    """Yields a function that returns the next event of a name."""
    stream = begin(api, "GET", "/v1/events")
    with stream, closing(http.client.HTTPResponse(stream)) as answer:
        answer.begin()
        assert answer.status == 200 and answer.readline().startswith(b":")
        events = (json.loads(line[6:]) for line in answer if line.startswith(b"data: "))
        yield lambda name: next(event for event in events if event.get("event", "problem") == name)


def ctl_json(node, *args, **options):
    return json.loads(node.ctl(*args, "-o", "json", **options).stdout)
