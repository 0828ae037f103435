import functools
from contextlib import closing

import pytest

from harness import Key, Lab
from harness.fixtures import watched
from suites.deaddrop.parts import Site


@pytest.fixture(params=["sqlite", "cluster"])
def kind(request):
    """Runs a test on a lone node, and on three routers."""
    return request.param


@pytest.fixture(scope="session")
def shared_sites(shared_postgres):
    with closing(Lab(shared_postgres)) as lab:

        @functools.cache
        def site(kind):
            site = Site.start(lab, kind)
            site.configure(namespaces=[{"name": "team"}, {"name": "hush", "concealed": True}])
            return site

        yield lab, site


@pytest.fixture
def shared_site(request, shared_sites, kind):
    """For tests that change no setting and stop nothing. New keys keep them apart."""
    lab, site = shared_sites
    with watched(request, lab):
        yield site(kind)


@pytest.fixture
def drop(shared_site):
    return shared_site.client()


@pytest.fixture
def site(lab, kind):
    """This test's own, with the drop off until it calls `configure`."""
    return Site.start(lab, kind)


@pytest.fixture
def key():
    return Key()
