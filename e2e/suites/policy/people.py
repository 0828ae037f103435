"""People who talk to the backbone, for the tests of links and commands."""

import re
from dataclasses import dataclass

from harness import VOUCHED, wait_equal
from harness.plugin import Plugin
from suites.policy.parts import Site

OWED = "SELECT count(*) FROM deliveries WHERE route = '@node' OR destination = 'switchyard:commands'"


def wait_quiet(site):
    """Until every command is answered and every answer delivered, since both are then deleted."""
    __tracebackhide__ = True
    wait_equal(lambda: site.running[0].sql(OWED), [["0"]])


@dataclass
class Person:
    site: Site
    plugin: Plugin
    id: str
    chat: str = "chat"

    @property
    def identity(self):
        return f"{self.plugin.name}:{self.id}"

    @property
    def directs(self):
        return self.plugin.directs(self.id)

    @property
    def codes(self):
        return re.findall(r"/link (\d{6})", "\n".join(self.directs))

    def say(self, text, chat=None, *, authenticated=True):
        security = VOUCHED | {"authenticated": authenticated}
        ack = self.plugin.submit(chat or self.chat, text, sender=self.id, security=security)
        assert ack["outcome"] == "accepted", ack

    def ask(self, command, chat=None, *, authenticated=True):
        """The answer in the same chat, if there is one."""
        before = len(self.plugin.sends)
        self.say(command, chat, authenticated=authenticated)
        wait_quiet(self.site)
        answers = self.plugin.sends[before:]
        assert [answer["endpoint"] for answer in answers] in ([], [chat or self.chat]), answers
        return answers[0]["body"] if answers else None

    def tag(self, *, authenticated=True):
        """How a message of theirs appears at api:out."""
        self.say("hello", authenticated=authenticated)
        (delivery,) = self.site.api.receive("out", 1)
        return delivery["sender"]
