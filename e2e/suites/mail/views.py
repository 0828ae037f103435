"""A mailbox with something of everything, and every way to look at it."""

import base64


def from_base64url(text):
    return base64.urlsafe_b64decode(text + "==")


def fill(ann, bob):
    first = ann.befriend(bob)
    bob.befriend(ann)
    ids = [ann.post("outbox", {"to": bob.handle, "body": f"note {n}\nÄrger at the ford"})["id"] for n in range(20)]
    ann.wait_state(ids[-1], "delivered")
    bob.ctl("reply", first, "an answer", "--wait", "50s")
    bob.ctl("mark", "read", *ids[:5])
    bob.ctl("mark", "unread", ids[0])
    bob.ctl("mark", "archive", ids[5])
    bob.ctl("mark", "delete", ids[6])
    bob.ctl("mark", "crisis", first, "--thread")


def answers(person):
    folders = [{"folder": name} for name in ("inbox", "sent", "archive")]
    queries = [{}, *folders, {"unread": "true"}, {"crisis": "true"}, {"search": "ärger FORD"}, {"limit": 3}]
    return [person.messages(**query) for query in [*queries, {"thread": person.messages()[0]["thread"]}]]
