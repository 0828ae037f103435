import pytest

from suites.policy.parts import Site


@pytest.fixture(params=["sqlite", "cluster"])
def kind(request):
    """Runs a test on a lone node, and on three routers."""
    return request.param


@pytest.fixture
def site(lab, kind):
    return Site.start(lab, kind)


@pytest.fixture
def lone(lab):
    """For what does not depend on the store or on other routers."""
    return Site.start(lab, "sqlite")


@pytest.fixture
def trio(lab):
    return Site.start(lab, "cluster")
