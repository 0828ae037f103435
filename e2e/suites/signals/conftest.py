from types import SimpleNamespace

import pytest

from harness import wait_for
from harness.ephemeral import SCOPES, scope_path
from suites.signals.stations import Doorway, Station


@pytest.fixture
def home(lab):
    """One station, where Ann owns a realm with Bob in it."""
    station = Station(lab, "home")
    ann, bob = station.handset(), station.handset()
    return SimpleNamespace(station=station, ann=ann, bob=bob, realm=ann.commit(ann.create(), bob))


@pytest.fixture
def apart(lab):
    """Ann's realm at A, with Amy there too and Bob at B. All that A relays to B passes through the doorway."""
    doorway = Doorway(lab)
    a, b = Station(lab, "a"), Station(lab, "b", doorway.url)
    doorway.behind = b.node.public
    a.link(b)
    ann, amy, bob = a.handset(), a.handset(), b.handset()
    realm = ann.commit(ann.create(), amy, bob)
    b.wait_copy(realm)
    wait_for(
        lambda: ann.request("GET", f"{SCOPES}/{scope_path(realm['scope'])}").ok(), lambda it: len(it["accounts"]) == 3
    )
    return SimpleNamespace(a=a, b=b, doorway=doorway, ann=ann, amy=amy, bob=bob, realm=realm)
