"""What the cluster's tests are built from."""

import threading
from concurrent.futures import ThreadPoolExecutor

from harness import EXTENSIONS, wait_equal, wait_for
from suites.support import Traffic, config, plain

BRIDGE = config(plain("bridge", "a:in api:in", "b:out"))
WINDOW = 8
#: For a router whose lanes a test waits to see lapse.
SHORT_LEASE = {"SWITCHYARD_LEASE": "4s"}


class Destination:
    """Copies of the adapter `b`, on any routers. Unlike the SDK, they hide no send that comes twice."""

    def __init__(self, *routers):
        self.sends = []
        self.copies = [self.attach(routers[0])]
        self.copies[0].wait_held()
        self.copies += [self.attach(router) for router in routers[1:]]

    def attach(self, router):
        """One more copy, which stands by if another has the lane."""
        copy = router.connect("b")
        copy.handlers["send"] = lambda send: (self.sends.append(send), copy.settle(send))
        copy.handlers["drain"] = lambda _: copy.finish()
        copy.hello(EXTENSIONS, window=WINDOW)
        copy.wait_accepted()
        return copy

    def bodies(self):
        return [send["body"] for send in list(self.sends)]

    def flow(self, count=30):
        """Waits until this many more have come."""
        __tracebackhide__ = True
        goal = len(self.sends) + count
        wait_for(lambda: len(self.sends), lambda seen: seen >= goal, what=f"{goal} sends")

    def repeats(self):
        """How many sends were repeats. It also checks that each came under the id of the first."""
        sends = list(self.sends)
        distinct = {send["body"] for send in sends}
        assert len({(send["body"], send["corr"]) for send in sends}) == len(distinct)
        return len(sends) - len(distinct)


def standby(router, name, **options):
    """A connection that has been told to wait for the lane."""
    plugin = router.connect(name, **options)
    plugin.hello(EXTENSIONS, window=WINDOW)
    plugin.wait_accepted()
    assert plugin.next("lease")["held"] is False
    return plugin


def plugin_traffic(plugin):
    """Traffic from one connection, which makes a promise of order."""

    def send(body):
        seq = plugin.inbound("in", body)
        wait_for(lambda: seq in plugin.acks or plugin.closed, what=f"the acknowledgement of {body}")
        return plugin.acks.get(seq, {}).get("outcome") == "accepted"

    return Traffic(send)


def router_id(router):
    return router.api.get("/v1/status")["router"]


def holder(cluster, adapter):
    """Waits until a running router holds the adapter's lane, and returns that router."""
    __tracebackhide__ = True
    running = [router for router in cluster if router.running]
    return wait_for(
        lambda: [router for router in running if router.api.plugin(adapter)["router"] == router_id(router)],
        what=f"a router to hold the lane of {adapter}",
    )[0]


def received(router):
    """The envelopes that have reached a router over JetStream."""
    return router.metric("handoff_envelopes_total", direction="received")


def warm_up(source, destination):
    """Sends from `api:in` until a hand-off has crossed between the two routers, and returns how many it sent."""
    __tracebackhide__ = True
    before, sent = received(destination), []

    def has_crossed():
        sent.append(source.api.send("api:in", f"warm-up {len(sent)}")["id"])
        wait_equal(lambda: {each["state"] for each in source.api.trace(sent[-1])["deliveries"]}, {"delivered"})
        return received(destination) > before

    wait_for(has_crossed, what="a hand-off to cross JetStream")
    return len(sent)


def cluster_id(cluster):
    return cluster.database.sql("SELECT value FROM meta WHERE name = 'cluster_id'")[0][0]


def at_once(action, items):
    """Calls `action` with each item at the same moment, and returns the results in order."""
    items = list(items)
    start = threading.Barrier(len(items))
    with ThreadPoolExecutor(len(items)) as pool:
        return list(pool.map(lambda item: (start.wait(), action(item))[1], items))
