import pytest

from harness.nostr import Relay, Users
from harness.nostr.scripted import ScriptedRelay
from harness.signal import Signal


@pytest.fixture
def users(lab):
    return Users(lab)


@pytest.fixture
def ann(users):
    return users.person()


@pytest.fixture
def relay(lab):
    return Relay(lab)


@pytest.fixture
def scripted(lab):
    return ScriptedRelay(lab)


@pytest.fixture
def signal(lab):
    return Signal(lab)
