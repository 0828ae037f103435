"""A release has one version, wherever it is written."""

import tomllib

import pytest

from harness import REPOSITORY, built, run

VERSION = tomllib.loads((REPOSITORY / "Cargo.toml").read_text())["workspace"]["package"]["version"]


@pytest.mark.parametrize(
    ("before", "files"),
    [
        ("switchyard(-lxmf)?:", ["*.md", "*Dockerfile", "examples"]),
        ("switchyard-edge_", ["*.md"]),
        ("^(appV|v)ersion: ", ["adapters/*.yaml", "charts/*/Chart.yaml"]),
        ('^__version__ = "', ["adapters/*.py"]),
    ],
)
def test_the_chart_the_adapters_and_the_manual_name_the_workspaces_version(before, files):
    pattern = before + r"[0-9]+\.[0-9]+\.[0-9]+"
    found = run(["git", "grep", "--only-matching", "--extended-regexp", pattern, "--", *files], cwd=REPOSITORY).stdout
    assert [place for place in found.splitlines() if not place.endswith(VERSION)] == []


@pytest.mark.parametrize("adapter", sorted(it.parent.name for it in REPOSITORY.glob("adapters/*/Cargo.toml")))
def test_an_adapter_says_its_version(adapter):
    said = run([built(f"relayfabric-{adapter}"), "--version"]).stdout
    assert said == f"relayfabric-{adapter} (switchyard-sdk) {VERSION}\n"
