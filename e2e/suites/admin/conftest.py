import pytest

from suites.api.common import LOOP


@pytest.fixture
def node(lab, store):
    """A node with the LOOP configuration, on each store in turn."""
    return lab.node(LOOP, store=store)


@pytest.fixture
def lone(lab):
    return lab.node(LOOP)
