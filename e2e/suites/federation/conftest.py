from contextlib import closing

import pytest

from harness.network import Uplink
from harness.scripted_backbone import ScriptedBackbone
from harness.sites import lone


@pytest.fixture
def near(lab):
    return lone(lab, "near")


@pytest.fixture
def middle(lab):
    return lone(lab, "middle")


@pytest.fixture
def far(lab):
    return lone(lab, "far")


@pytest.fixture
def uplink(lab):
    return Uplink(lab)


@pytest.fixture
def scripted(lab):
    with closing(ScriptedBackbone("hub", lab.port())) as backbone:
        yield backbone
