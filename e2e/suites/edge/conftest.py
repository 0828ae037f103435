import pytest

from harness.edge import new_edge
from suites.edge.common import backbone


@pytest.fixture
def hub(lab):
    return backbone(lab)


@pytest.fixture
def edge(lab):
    """One that has neither joined nor started."""
    return new_edge(lab, start=False)
