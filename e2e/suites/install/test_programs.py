"""The programs, installed as users install them, route a message with the source tree out of sight."""

import os
import re
import shutil
from pathlib import Path

import pytest

from harness import REPOSITORY, built, installed, run, wait_for
from suites.edge.common import System
from suites.edge.test_package import build

TARGET = REPOSITORY / os.environ.get("CARGO_TARGET_DIR", "target")


def source_files():
    """As they are now, committed or not."""
    listed = run(["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"], cwd=REPOSITORY).stdout
    return [name for name in listed.split("\0") if (REPOSITORY / name).is_file()]


def copy(names, folder):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(REPOSITORY / name, folder / name)


def out_of_sight(*mounts):
    """A prefix for a command. The mounts are its own, and end with it."""
    script = " && ".join([*mounts, 'mount -t tmpfs tmpfs "$0"', 'test ! -e "$0/Cargo.toml"', 'exec "$@"'])
    as_root = [] if os.geteuid() == 0 else ["--map-root-user"]
    return [installed("unshare"), *as_root, "--mount", "sh", "-c", script, REPOSITORY]


def assert_bridges(lab, broker, topics, ctl):
    subscriber = lab.subscriber(broker, topics[1])
    broker.wait_subscribed(topics[0].replace("team-1", "#"))
    broker.publish(topics[0], "road is clear")
    assert re.fullmatch(r"\[MQTT-[0-9A-F]{4}\]\nroad is clear", subscriber.wait_count(1)[0])
    wait_for(lambda: run([*ctl, "queue"], cwd=lab.root).stdout, lambda shown: "delivered" in shown, what="the receipt")


@pytest.mark.compiles
@pytest.mark.timeout(3600)
def test_cargo_installs_from_a_git_url(lab):
    source, root, home = lab.folder("source"), lab.folder("root"), TARGET / "install/home"
    copy(source_files(), source)
    identity = ["-c", "user.name=test", "-c", "user.email=test@localhost", "-c", "commit.gpgsign=false"]
    for args in (["init"], ["add", "--all"], [*identity, "commit", "--message", "All"]):
        run(["git", *args], cwd=source)
    # It shares the user's downloads, and keeps its clone where that can be deleted.
    home.mkdir(parents=True, exist_ok=True)
    for shared in Path(os.environ.get("CARGO_HOME", Path.home() / ".cargo")).iterdir():
        if shared.name in ("registry", "config.toml") and not (home / shared.name).is_symlink():
            (home / shared.name).symlink_to(shared)
    (command,) = re.findall(r"(?m)^cargo install .*", (REPOSITORY / "docs/install.md").read_text())
    env = {
        "URL": source.as_uri(),
        "CARGO_HOME": str(home),
        # One message needs none of the optimisation that the workspace gives some crates.
        "RUSTFLAGS": "-C opt-level=0",
        "CFLAGS": "-O0",
        "CARGO_PROFILE_DEV_DEBUG": "false",
        "CARGO_INCREMENTAL": "0",
    }
    places = f"--debug --root '{root}' --target-dir '{TARGET}/install'"
    run(["bash", "-c", f"{command} {places}"], env=env, cwd=lab.root, timeout=3000)
    for folder in (source, home / "git"):
        shutil.rmtree(folder)

    broker, site = lab.mosquitto(), lab.folder("site")
    example = (REPOSITORY / "examples/mqtt-bridge.yaml").read_text()
    (site / "node.yaml").write_text(example.replace(":1883", f":{broker.port}"))
    node = [root / "bin/switchyardd", "--config", "node.yaml", "--data-dir", site / "d"]
    lab.spawn("node", [*out_of_sight(), *node], cwd=site)
    ctl = [*out_of_sight(), root / "bin/switchyardctl", "--socket", site / "d/admin.sock"]
    assert_bridges(lab, broker, ("field/team-1", "ops/feed"), ctl)


@pytest.mark.usefixtures("as_root")
def test_the_debian_package_runs_from_its_own_places_as_its_own_user(lab):
    system, broker = System(lab), lab.mosquitto()
    system.dpkg("--install", build(built("switchyard-edge").parent, lab.folder()))
    site = system.config / "site.yaml"
    uncommented = re.sub(r"^# (?=plugins|routes| )", "", site.read_text(), flags=re.M)
    site.write_text(uncommented.replace("mqtt://localhost", broker.url))
    layers = [f"mount -t overlay overlay -o lowerdir={system.root}/{it}:/{it} /{it}" for it in ("usr", "etc")]
    booted = out_of_sight(*layers, f"mount --bind {system.root}/var/lib /var/lib")
    unit = (system.root / "usr/lib/systemd/system/switchyard-edge.service").read_text()
    user = [installed("setpriv"), "--reuid=switchyard", "--regid=switchyard", "--clear-groups", "--pdeathsig=KILL"]

    lab.spawn("edge", [*booted, *user, *re.search("ExecStart=(.*)", unit)[1].split()], cwd=lab.root)

    assert_bridges(lab, broker, ("radio/heard", "radio/say"), [*booted, "/usr/bin/switchyardctl"])


def test_the_images_build_context_has_all_that_the_compiler_reads(lab):
    allowed = re.findall(r"(?m)^!(.*)", (REPOSITORY / ".dockerignore").read_text())
    context = {name for name in source_files() if any(Path(name).is_relative_to(it) for it in allowed)}
    copy(context, folder := lab.folder())
    run(["cargo", "metadata", "--locked", "--offline", "--no-deps", "--format-version=1"], cwd=folder)

    lists = [path for path in (TARGET / "debug").glob("*.d") if "benchmark" not in path.name]
    read = {Path(word).resolve() for path in lists for word in path.read_text().split()[1:]}
    ours = {str(it.relative_to(REPOSITORY)) for it in read if it.is_file() and not it.is_relative_to(TARGET)}
    assert "router/src/main.rs" in ours and ours - context == set()
