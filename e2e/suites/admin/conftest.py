import pytest

from suites.api.common import LOOP
from suites.browser import page  # noqa: F401


@pytest.fixture
def node(lab, store):
    """A node with the LOOP configuration, on each store in turn."""
    return lab.node(LOOP, store=store)


@pytest.fixture
def lone(lab):
    return lab.node(LOOP)
