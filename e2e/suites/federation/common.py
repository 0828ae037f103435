"""The routes that the tests between our own nodes use: `api:out` at the origin leads to `api:in` at the far end."""

import base64
import itertools

from harness import route, wait_equal
from harness.sites import connect
from suites.support import DELIVERED, dead, fate

PLAIN = {"render": {"tag": "none"}}
DOWNGRADE = "SECURITY_DOWNGRADE_REFUSED"
MIB = 1 << 20
#: For a node that has to notice a dead link. It also dials again within half of this.
IMPATIENT = {"federation": {"link_timeout_secs": 3}}


def outward(via, name="out", into="in", **spec):
    """From `api:<name>` into a Route of the next node."""
    return route(name, [f"api:{name}"], [f"fed:{via.name}/{into}"], **spec)


def sealing(via, to, name="out", **spec):
    return outward(via, name, securityMode="sealed", sealedTo=to.id, **spec)


def transit(to, name="in", into="in", **spec):
    return route(name, [], [f"fed:{to.name}/{into}"], **spec)


def inward(name="in", to=None, **spec):
    return route(name, [], [to or f"api:{name}"], **PLAIN | spec)


def opening(*origins, name="in", **spec):
    return inward(name, securityMode="sealed", origins=[origin.id for origin in origins], **spec)


def chain(*sites):
    """Each dials the next. Those in the middle pass on what comes into `in`."""
    for site, following in itertools.pairwise(sites):
        connect(site, following)
    for site, following in itertools.pairwise(sites[1:]):
        site.apply(transit(following))


def attachment(data, filename="file.bin", mime="application/octet-stream"):
    return {"filename": filename, "mime": mime, "data": base64.b64encode(data).decode()}


def files(delivery):
    return {file["filename"]: base64.b64decode(file["data"]) for file in delivery["attachments"]}


def wait_outcome(site, message, expected):
    """The message need not have reached that site yet."""
    __tracebackhide__ = True
    known = lambda: site.api.request("GET", f"/v1/messages/{message}").status == 200  # noqa: E731
    wait_equal(lambda: known() and fate(site, message), expected)


def wait_dead(site, message, reason):
    __tracebackhide__ = True
    wait_outcome(site, message, dead(reason))


def wait_handed_over(site, message):
    __tracebackhide__ = True
    wait_outcome(site, message, DELIVERED)


def assert_crosses(origin, far, source="out", endpoint="in", **fields):
    """Shows that a message gets through, and that no earlier one waits at the far end. It returns the delivery."""
    __tracebackhide__ = True
    message = origin.send("this one crosses", source, **fields)
    delivery = far.next(endpoint)
    assert (delivery["message_id"], delivery["body"]) == (message, "this one crosses")
    return delivery


def links_made(site):
    return sum(node.log.count(" linked ") for node in site.nodes)
