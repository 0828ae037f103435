import functools
import json

import pytest

from harness import run
from suites.chart.rendering import CHART, PROFILES, Rendered


@pytest.fixture(scope="session")
def template(helm):
    """Runs `helm template`, which talks to no cluster, with values as data."""

    def template(values=None, *options, release="switchyard", check=True):
        command = [helm, "template", release, CHART, "--namespace", "backbone", "--values", "-", *options]
        return run(command, input=json.dumps(values or {}), check=check)

    return template


@pytest.fixture(scope="session")
def render(template):
    return lambda *args, **options: Rendered(template(*args, **options).stdout)


@pytest.fixture(scope="session")
def rendered(render):
    """The output for a profile, or for the default values."""
    return functools.cache(lambda name=None: render({}, *(["--values", PROFILES[name]] if name else [])))
