"""`switchyardctl drop export`, `import` and `takedown`."""

import json
import stat

import pytest

from harness import Key, wait_for
from suites.deaddrop.cli_support import ABSENT, EXPIRED, Cli
from suites.deaddrop.parts import KIB, Site, in_parallel, other_id, verdict


def operator(lab, site):
    cli = Cli(lab, site.url)
    cli.env["SWITCHYARD_SOCKET"] = str(site.nodes[0].admin_socket)
    return cli


def deposits_in(path):
    pages = map(json.loads, path.read_text().splitlines())
    return {deposit["id"]: deposit for page in pages for deposit in page["deposits"]}


def counts(**some):
    return dict.fromkeys(("imported", "already_here", "expired", "no_room"), 0) | some


@pytest.fixture
def lone(lab):
    return Site.start(lab, "sqlite")


def test_from_sqlite_to_postgres_with_other_keys_and_back(lab, lone, key):
    drop, first = lone.configure(), operator(lab, lone)
    wrong, gone = first.put("wrong", "--scope", "a\u202eb é🚑"), first.put("gone")
    first.put("right", "--supersedes", wrong, "--once")
    first.put("hidden", "--namespace", "concealed")
    first.run("read", wrong)
    first.run("delete", gone)
    in_parallel(lambda _: drop.put(key), range(600), workers=8)
    held = first.records("get")

    file = first.folder / "first.jsonl"
    assert first.json("export", file) == {"exported": 603}
    assert stat.S_IMODE(file.stat().st_mode) == 0o600 and file.read_text().count("\n") > 1
    assert file.read_bytes().isascii() and r"\u00e9\ud83d\ude91" in file.read_text()

    router = lab.node(store="postgres", public=True)
    admin = ["--url", router.url, "--token-file", router.token_file]
    assert first.json("import", file, *admin) == counts(imported=603)
    assert first.json("import", file, *admin) == counts(already_here=603)
    Site([router]).configure()
    assert first.records("get", "--store-url", router.public_url) == held
    first.error("get", gone, "--store-url", router.public_url, status=EXPIRED)

    third = Site.start(lab, "sqlite")
    last = operator(lab, third)
    assert last.json("import", "-", input=first.run("export", "-", *admin).stdout) == counts(imported=603)
    last.run("export", "last.jsonl")
    assert deposits_in(last.folder / "last.jsonl") == deposits_in(file)
    third.configure()
    assert first.text("get", "--raw", "--namespace", "concealed", "--store-url", third.url) == "hidden"


def test_a_damaged_file_is_reported_and_the_whole_one_completes_it(lab, lone, key):
    drop, source = lone.configure(), operator(lab, lone)
    in_parallel(lambda _: drop.put(key), range(501), workers=8)
    whole = source.run("export", "-").stdout
    lines = whole.splitlines(keepends=True)
    target = operator(lab, Site.start(lab, "sqlite"))
    for cut in (b"", whole[:100], lines[0], whole[:-10]):
        assert "truncated" in target.error("import", "-", input=cut)
    assert "line 2 is not a page" in target.error("import", "-", input=lines[0] + b'{"secret": 1}\n')
    done = target.json("import", "-", input=b"\xef\xbb\xbf" + whole.replace(b"\n", b" \r\n\r\n"))
    assert done["imported"] > 0 and done["already_here"] > 0 and sum(done.values()) == 501
    assert target.json("import", "-", input=whole.decode().encode("utf-16")) == counts(already_here=501)


def test_an_import_without_room_fails(lab, lone):
    drop, small = lone.configure(), Site.start(lab, "sqlite")
    small.configure(maxTotalBytes=64 * KIB)
    for _ in range(3):
        drop.put(Key(), bytes(30 * KIB))
    done = operator(lab, small).run("import", "-", input=operator(lab, lone).run("export", "-").stdout, status=1)
    assert b"1 without room" in done.stdout and b"maxTotalBytes" in done.stderr


def test_a_failed_export_leaves_the_last_one(lab, lone):
    cli = operator(lab, lone)
    assert cli.text("export", "out") == "0 exported\n"
    assert cli.json("import", "out") == counts()
    before = (cli.folder / "out").read_bytes()
    assert "plain file" in cli.error("export", ".")

    with lone.nodes[0].frozen():
        stuck = cli.spawn("export", "out")
        wait_for(lambda: list(cli.folder.glob(".partial-*")), what="the export to begin")
        assert stuck.stop() == 1
    lone.nodes[0].stop()
    assert "cannot reach" in cli.error("export", "out", status=8)
    assert (cli.folder / "out").read_bytes() == before
    assert {path.name for path in cli.folder.iterdir()} == {"seed", "out"}


def test_takedown(lab, lone, key):
    drop, cli = lone.configure(), operator(lab, lone)
    bad = drop.put(key)
    cli.error("takedown", bad, "--rule", "TOO_LARGE", status=2)
    assert cli.text("takedown", bad, "--rule", "targets_person").split() == ["DELETED", bad]
    assert verdict(drop.ask("collect", key, id=bad)) == "EXPIRED"
    assert drop.stats()["takedowns"]["TARGETS_PERSON"] == 1
    cli.error("takedown", bad, "--rule", "OTHER", status=EXPIRED)
    cli.error("takedown", other_id(bad), "--rule", "OTHER", status=ABSENT)
