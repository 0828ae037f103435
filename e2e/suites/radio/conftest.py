import pytest

from harness.radios.lxmf import Network


@pytest.fixture
def network(lab):
    return Network(lab)


@pytest.fixture
def ann(network):
    return network.person("ann")


@pytest.fixture
def bob(network):
    return network.person("bob")
