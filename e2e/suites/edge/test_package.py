"""The Debian package and its units. It is only ever installed into a folder of the test's own."""

import os
import re
import shutil
from contextlib import closing

import pytest

from harness import REPOSITORY, built, installed, run
from harness.lab import Lab
from suites.edge.common import System, assert_fails, invite

BUILD = REPOSITORY / "gateway-edge/package/build-deb"
UNITS = ("switchyard-edge.service", "switchyard-adapter@radio.service")
ENABLED = "etc/systemd/system/multi-user.target.wants/switchyard-edge.service"


def build(programs, folder):
    return run([BUILD, programs, folder], env={"DPKG_DEB_COMPRESSOR_TYPE": "none"}, timeout=240).stdout.strip()


@pytest.fixture(scope="module")
def package():
    with closing(Lab()) as lab:
        yield build(built("switchyard-edge").parent, lab.folder())


def standing(path):
    found = path.stat()
    return found.st_uid, found.st_gid, found.st_mode & 0o777


def test_the_package_holds_the_programs_and_names_what_they_need(package):
    contents = [line.split() for line in run(["dpkg-deb", "--contents", package]).stdout.splitlines()]
    assert {line[1] for line in contents} == {"root/root"}
    assert {line[-1] for line in contents if line[0] == "-rwxr-xr-x"} == {
        "./usr/bin/switchyard-edge",
        "./usr/bin/switchyardctl",
        "./usr/lib/relayfabric/plugins/relayfabric-mqtt",
    }
    settings = {line[-1][1:] for line in contents if line[0][0] == "-" and line[-1].startswith("./etc/")}
    assert set(run(["dpkg-deb", "--info", package, "conffiles"]).stdout.split()) == settings != set()

    def field(name):
        return run(["dpkg-deb", "--field", package, name]).stdout.strip()

    assert field("Version") == run([built("switchyard-edge"), "--version"]).stdout.split()[1]
    assert field("Architecture") == run(["dpkg", "--print-architecture"]).stdout.strip()
    assert re.search(r"libc6 \(>= 2\.\d+\)", field("Depends"))


def test_a_missing_or_wrong_program_makes_no_package(lab):
    folder = lab.folder()
    assert_fails(run([BUILD, folder, folder], check=False), "there is no", "switchyard-edge")
    (folder / "switchyard-edge").write_text("#!/bin/sh\n")
    assert_fails(run([BUILD, folder, folder], check=False), "is not a program")
    assert not list(folder.glob("*.deb"))


def test_the_units_are_valid_and_hardened_and_wait_for_no_network_or_time(lab, package):
    root = lab.folder("root")
    run(["dpkg-deb", "--extract", package, root])
    units = root / "usr/lib/systemd/system"
    ours = "".join(path.read_text() for path in units.rglob("*") if path.is_file())
    assert not re.search("network-online|time-sync|time-set|PrivateDevices", ours)
    assert "SupplementaryGroups=dialout" in ours
    # What the units take from the rest of a system.
    for target in ("sysinit", "basic", "multi-user"):
        (units / f"{target}.target").write_text("[Unit]\nDefaultDependencies=no\n")
    shutil.copy(installed("env"), root / "usr/bin")

    analyze = [installed("systemd-analyze"), f"--root={root}"]
    for unit in UNITS:
        verified = run([*analyze, "verify", unit])
        assert verified.stdout + verified.stderr == ""
        # An exposure of at most 2.0, where a unit without a sandbox has 9.6.
        run([*analyze, "security", "--offline=true", "--threshold=20", unit])


@pytest.mark.usefixtures("as_root")
def test_install_join_upgrade_and_purge_keep_the_identity_and_the_edits(lab, hub, package):
    system = System(lab)
    assert "switchyard-edge join" in system.dpkg("--install", package)
    uid, gid = system.user
    assert 0 < uid < 1000
    assert (standing(system.data), standing(system.config)) == ((uid, gid, 0o700), (0, gid, 0o750))
    assert (system.root / ENABLED).is_symlink()
    assert system.edge("run", "--check-config").stderr == ""

    system.edge("join", input=invite(hub))
    identity = system.edge("id").stdout
    assert standing(system.data / "identity/node.key") == (uid, gid, 0o600)
    assert standing(system.config / "backbone-hub.yaml") == (0, 0, 0o644)

    site = system.config / "site.yaml"
    site.write_text(edited := re.sub(r"^# (?=plugins|routes| )", "", site.read_text(), flags=re.M))
    checked = system.edge("run", "--check-config")
    assert checked.stdout == "configuration valid: 3 route(s), 1 plugin(s)\n"
    (system.root / ENABLED).unlink()
    system.dpkg("--install", package)
    assert site.read_text() == edited
    assert not (system.root / ENABLED).is_symlink()

    assert "identity and the queue stay" in system.dpkg("--purge", "switchyard-edge")
    assert not (system.root / "usr/bin/switchyard-edge").exists()
    assert [path.name for path in system.config.iterdir()] == ["backbone-hub.yaml"]
    system.dpkg("--install", package)
    assert (system.edge("id").stdout, system.user) == (identity, (uid, gid))


@pytest.mark.usefixtures("as_root")
def test_a_purge_of_an_unused_edge_leaves_no_folder(lab, package):
    system = System(lab)
    system.dpkg("--install", package)
    assert "stay" not in system.dpkg("--purge", "switchyard-edge")
    assert not any(map(os.path.lexists, (system.data, system.config, system.root / ENABLED)))


@pytest.mark.usefixtures("as_root")
def test_another_nodes_data_is_not_taken_over(lab, package):
    system = System(lab)
    system.data.mkdir(0o700)
    os.chown(system.data, 1234, 1234)
    assert "belongs to another user" in system.dpkg("--install", package)
    assert standing(system.data) == (1234, 1234, 0o700)
    assert not (system.root / ENABLED).is_symlink()
