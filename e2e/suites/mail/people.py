"""Backbones with mail, the people at them, and a peer that says whatever a test likes."""

import json
from urllib.parse import quote, urlencode

from harness import built, mail_service, run, wait_for
from harness.mail import MailKey, derive
from harness.sites import connect, peer

DENIED = "contacts-policy-denied"


def domain(site):
    return f"{site.name}.example"


def open_mail(site, **settings):
    site.apply(mail_service([domain(site)], **settings))
    return site


def join(caller, called):
    connect(caller, called, {"mailDomains": [domain(called)]}, {"mailDomains": [domain(caller)]})


def status(site):
    return site.api.get("/v1/messaging/status")


def handle(address):
    return {"kind": "email", "value": address}


class Person:
    """They act through `switchyardctl mail`, and look through the harness's own client."""

    def __init__(self, lab, site, name, *invite, words=None, shown=None, node=None):
        self.site, self.handle, self.folder, self.node = site, f"{name}@{domain(site)}", lab.folder(name), node
        self.words, self.home = self.folder / "words", status(site)["node"]
        if words:
            self.words.write_text(words.read_text())
        else:
            self.ctl("keygen")
        self.key = MailKey(derive(self.words.read_text(), "participant"))
        if not words:
            self.enrol(*invite, shown=shown or name.title())

    def enrol(self, *options, shown="Somebody"):
        invite = self.site.node.ctl("mail", "invite", self.handle, *options).stdout.strip()
        assert self.json("enrol", invite, "--name", shown)["id"] == self.key.id

    def command(self, *args):
        url = (self.node or self.site.node).url
        return [built("switchyardctl"), "--url", url, "mail", "--mnemonic-file", self.words, *args]

    def ctl(self, *args, **options):
        return run(self.command(*args), cwd=self.folder, **options)

    def json(self, *args, **options):
        return json.loads(self.ctl(*args, "-o", "json", **options).stdout)

    def request(self, method, path, value=None):
        return self.key.request((self.node or self.site.node).api.with_token(None), self.home, method, path, value)

    def get(self, path, **query):
        return self.request("GET", quote(path) + (f"?{urlencode(query)}" if query else "")).ok()

    def post(self, path, value=None):
        return self.request("POST", quote(path), value).ok()

    def send(self, other, text, *options):
        return self.json("send", other.handle, text, *options)["id"]

    def wait_state(self, message, state):
        __tracebackhide__ = True
        return wait_for(lambda: self.get(f"outbox/{message}"), lambda item: item["state"] == state, what=state)

    def wait_failure(self, message):
        __tracebackhide__ = True
        return self.wait_state(message, "failed-terminal")["failure"]

    def deliver(self, other, text, *options):
        return self.send(other, text, "--wait", "50s", *options)

    def wait_request(self, address):
        __tracebackhide__ = True
        asking = lambda: [it for it in self.get("requests")["requests"] if it["from"] == address]  # noqa: E731
        return wait_for(asking, what=f"a request from {address}")[0]

    def accept(self, other, *options):
        self.wait_request(other.handle)
        return self.json("accept", other.handle, *options)

    def befriend(self, other, *options):
        """Has `other` consent, and returns the message that asked."""
        message = self.send(other, "hello")
        other.accept(self, *options)
        self.wait_state(message, "delivered")
        return message

    def messages(self, **query):
        """Oldest first."""
        return self.get("messages", **query)["messages"][::-1]

    def inbox(self, **query):
        return [message["preview"] for message in self.messages(folder="inbox", **query)]

    def contacts(self):
        return {contact["handle"]: contact["status"] for contact in self.get("contacts")["contacts"]}


class Stranger:
    """Somebody at a scripted backbone, whose artifacts the test writes."""

    def __init__(self, backbone, site, name="eve"):
        self.backbone, self.site, self.key, self.handle = backbone, site, MailKey(), f"{name}@{domain(backbone)}"

    @staticmethod
    def link(backbone, site):
        backbone.services["mail"] = lambda _: b'"taken"'
        site.apply(peer(backbone, dial=True, mailDomains=[domain(backbone)]))
        site.wait_status(backbone, connected=True)

    def call(self, **call):
        return json.loads(self.backbone.exchange(self.site, "mail", json.dumps(call).encode()))

    def ask(self, address, **more):
        route = self.call(lookup=address)["route"]
        assert self.call(request=self.key.contact_request(self.handle, route, **more)) == "taken"

    def passport_from(self, person, **profile):
        self.ask(person.handle)
        request = person.wait_request(self.handle)
        passport = person.key.passport(request, person.home, **profile)
        person.post(f"requests/{request['id']}/accept", {"passport": passport})
        return passport

    def deliver(self, envelope, body=None):
        return self.call(
            deliver={"envelope": envelope if isinstance(envelope, str) else json.dumps(envelope), "body": body}
        )
