"""The installation that the tests share, and traffic through it."""

import json
import re
import secrets
from contextlib import contextmanager

from harness import PATIENCE, REPOSITORY, wait_for

RELEASE = NAMESPACE = "switchyard"
GUIDE = "kubernetes.md"
# Other projects have a kind named Route too.
ROUTE, ADAPTER = "routes.switchyard.dev", "adapters.switchyard.dev"
OUR_PODS = "app.kubernetes.io/component in (router,operator,adapter)"


def readme_blocks(language):
    section = (REPOSITORY / "README.md").read_text().partition("\n## On Kubernetes\n")[2].partition("\n## ")[0]
    return re.findall(rf"(?s)```{language}\n(.*?)```", section)


def readme_steps():
    """The first step builds the image with Docker, and is the only one that the suite does in its own way."""
    return dict(zip(("image", "install", "apply", "try"), readme_blocks("sh"), strict=True))


def name_of(found):
    return found["metadata"]["name"]


def is_ready(pod):
    return any(each["type"] == "Ready" and each["status"] == "True" for each in pod["status"].get("conditions", []))


def restarts(pod):
    statuses = pod["status"].get("initContainerStatuses", []) + pod["status"].get("containerStatuses", [])
    return sum(status["restartCount"] for status in statuses)


def lives(pods):
    """Changes if any of the pods is replaced, or any of their containers restarts."""
    return {pod["metadata"]["uid"]: restarts(pod) for pod in pods}


def selector(component):
    """A component of the chart, or `adapter/NAME`."""
    kind, _, name = component.partition("/")
    return f"switchyard.dev/adapter={name}" if name else f"app.kubernetes.io/component={kind}"


class Backbone:
    def __init__(self, kube):
        self.kube = kube

    def readme(self, step):
        return self.kube.run(["bash", "-e", "-c", readme_steps()[step]]).stdout

    def pods(self, component):
        return self.kube.items("pods", selector(component))

    def wait_pods(self, component, count, *, without=()):
        """Waits for exactly `count` pods, all ready, and none of them among `without`."""
        __tracebackhide__ = True
        gone, pods = lives(without), []

        def unsettled():
            pods[:] = self.pods(component)
            return {
                name_of(pod): not is_ready(pod)
                or "deletionTimestamp" in pod["metadata"]
                or pod["metadata"]["uid"] in gone
                for pod in pods
            }

        what = f"{count} ready pods of {component}"
        wait_for(unsettled, lambda seen: len(seen) == count and not any(seen.values()), what=what, timeout=PATIENCE)
        return pods

    def replace(self, component, pods=None):
        """Deletes these pods, or all, and waits for their successors."""
        before = self.pods(component)
        pods = pods or before
        self.kube.delete("pod", "--wait=false", *map(name_of, pods))
        return self.wait_pods(component, len(before), without=pods)

    def scale(self, component, count):
        self.kube.kubectl("scale", "deployment", "--selector", selector(component), "--replicas", count)
        return self.wait_pods(component, count)

    @contextmanager
    def scaled(self, component, count):
        before = len(self.pods(component))
        try:
            yield self.scale(component, count)
        finally:
            self.scale(component, before)

    @contextmanager
    def rolled_back(self):
        """Undoes the upgrades in its block, which must have replaced the routers."""
        revision = json.loads(self.kube.helm("status", RELEASE, "-o", "json").stdout)["version"]
        try:
            yield
        finally:
            routers = self.pods("router")
            self.kube.helm("rollback", RELEASE, revision, "--wait")
            self.wait_pods("router", 2, without=routers)

    def leader(self):
        return self.kube.get("lease", "switchyard-operator")["spec"].get("holderIdentity")

    def wait_leader(self):
        """The pod that holds the Lease."""
        return wait_for(lambda: [pod for pod in self.pods("operator") if name_of(pod) == self.leader()])[0]

    def ctl(self, *args, check=True, input=None):
        """switchyardctl, on the admin socket of a router."""
        pod = next(pod for pod in self.pods("router") if "deletionTimestamp" not in pod["metadata"] and is_ready(pod))
        return self.kube.kubectl("exec", "-i", name_of(pod), "--", "switchyardctl", *args, check=check, input=input)

    def ask(self, *args):
        return json.loads(self.ctl(*args, "-o", "json").stdout)

    def send(self, endpoint, text):
        """Returns the message's id."""
        outcome, message_id = self.ctl("send", endpoint, text).stdout.split()
        assert outcome == "accepted"
        return message_id

    def receive(self, endpoint):
        """The last line of the next message, which leaves out the senders' tags."""
        (delivery,) = self.ask("pull", endpoint, "--max", 1, "--wait", "60s")["deliveries"]
        self.ctl("ack", endpoint, delivery["lease"])
        return delivery["body"].splitlines()[-1]

    def carries(self, source, destination):
        text = secrets.token_hex(4)
        self.send(source, text)
        return self.receive(destination) == text

    def fate(self, message_id):
        (delivery,) = self.ask("trace", message_id)["deliveries"]
        return delivery["state"], delivery["reason"]

    def routes(self):
        """What the routers serve, by name."""
        return {route["name"]: route for route in self.ask("routes")["routes"]}

    def events(self, name):
        found = self.kube.kubectl("get", "events", "--field-selector", f"involvedObject.name={name}", "-o", "json")
        return json.loads(found.stdout)["items"]

    def own_secrets(self):
        """Those that the operator made for the installation: all but Helm's, the adapters' and the tests'."""
        found = self.kube.items("secrets", "owner!=helm")
        ours = [each for each in found if name_of(each).startswith(RELEASE) and "-adapter-" not in name_of(each)]
        return {name_of(each): each["data"] for each in ours}

    def logs(self, lines=-1):
        options = ["--all-containers", "--prefix", "--ignore-errors", f"--tail={lines}"]
        return self.kube.kubectl("logs", "--selector", OUR_PODS, *options, check=False).stdout


class Traffic:
    """Twenty messages a second over the README's route, from and to clients in the broker's pod."""

    PUBLISH = """
        number=0
        until [ -e "/tmp/$0" ]; do
            echo "$0-$number"
            echo "$0-$number" >&2
            number=$((number + 1))
            sleep 0.05
        done | mosquitto_pub -q 1 -t field/traffic -l
    """

    def __init__(self, kube, lab):
        self._kube = kube
        self._name = f"traffic{secrets.token_hex(4)}"
        in_broker = [*kube.prefix, "kubectl", "--namespace", kube.namespace, "exec", "deploy/mosquitto", "--"]
        listen = ["mosquitto_sub", "-q", 1, "-t", "ops/feed", "-t", self._name, "-W", 900]
        kube.kubectl("exec", "deploy/mosquitto", "--", "mosquitto_pub", "-q", 1, "-r", "-t", self._name, "-m", "ready")
        self._subscriber = lab.spawn("subscriber", [*in_broker, *listen], env=kube.env)
        # A retained message arrives as soon as it has subscribed.
        self._subscriber.wait_until(lambda: "ready" in self._subscriber.stdout, what="subscribe")
        self._publisher = lab.spawn("publisher", [*in_broker, "sh", "-c", self.PUBLISH, self._name], env=kube.env)

    def _numbers(self, text):
        return [int(number) for number in re.findall(rf"{self._name}-(\d+)\n", text)]

    @property
    def sent(self):
        return self._numbers(self._publisher.log)

    @property
    def received(self):
        return self._numbers(self._subscriber.stdout)

    def wait_flowing(self):
        """Waits for a message that has not been sent yet."""
        __tracebackhide__ = True
        fresh = len(self.sent) + 10
        wait_for(lambda: max(self.received, default=0), lambda last: last > fresh, what="traffic", timeout=PATIENCE)

    def stop(self):
        self._kube.kubectl("exec", "deploy/mosquitto", "--", "touch", f"/tmp/{self._name}")
        assert self._publisher.wait() == 0

    def finish(self, *, repeats=False):
        """Checks that traffic still flows, and that every message arrived: once and in order, unless `repeats`."""
        __tracebackhide__ = True
        self.wait_flowing()
        self.stop()
        sent = self.sent
        wait_for(lambda: sorted({*sent} - {*self.received}), lambda lost: not lost, what="none lost", timeout=PATIENCE)
        assert repeats or self.received == sent
