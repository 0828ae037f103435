from contextlib import closing

import pytest

from harness.scripted_backbone import ScriptedBackbone
from harness.sites import Site, lone
from suites.browser import page  # noqa: F401
from suites.mail.people import Person, Stranger, join, open_mail


@pytest.fixture
def home(lab):
    return open_mail(Site("home", [lab.node(public=True)]))


@pytest.fixture
def either(lab, store):
    """A node with mail, on each store in turn."""
    return open_mail(Site("home", [lab.node(store=store)]))


@pytest.fixture
def ann(lab, home):
    return Person(lab, home, "ann")


@pytest.fixture
def bob(lab, home):
    return Person(lab, home, "bob")


@pytest.fixture
def apart(lab):
    """Ann and Bob, at two lone nodes."""
    east, west = open_mail(lone(lab, "east")), open_mail(lone(lab, "west"))
    join(east, west)
    return Person(lab, east, "ann"), Person(lab, west, "bob")


@pytest.fixture
def scripted(lab):
    with closing(ScriptedBackbone("hub", lab.port())) as backbone:
        yield backbone


@pytest.fixture
def eve(scripted, home):
    Stranger.link(scripted, home)
    return Stranger(scripted, home)
