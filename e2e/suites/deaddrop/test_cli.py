"""`switchyardctl drop` against real nodes, with libsodium at the other end."""

import os
import stat

import pytest

from harness import Key, built, installed, run
from harness.drop import moment, payload
from suites.deaddrop.cli_support import ABSENT, DENIED, EXPIRED, HOSTILE, TIMED_OUT, UNKNOWN, Cli, is_harmless
from suites.deaddrop.parts import KIB, MIB, Site, ids, in_parallel, other_id

BINARY = b"\xef\xbb\xbf" + bytes(range(256)) + b"\r\n"


@pytest.fixture
def cli(lab, shared_site):
    return Cli(lab, shared_site.url)


def states(drop, key):
    return [deposit["state"] for deposit in drop.collect(key)]


def test_beside_a_dev_node_nothing_needs_naming(lab):
    cli = Cli(lab)
    assert "--store-url" in cli.error("get", status=2)
    dev = lab.spawn("dev", [built("switchyardd"), "--dev"], cwd=cli.folder)
    dev.wait_until(lambda: "Ctrl-C" in dev.stdout, what="say how to use it")
    del cli.env["SWITCHYARD_DATA_DIR"]

    run([installed("ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-f", "ssh"], cwd=cli.folder)
    made = cli.json("keygen", "drop.pem")["public_key"]
    for recipient, key in [(made, "drop.pem"), ("ssh.pub", "ssh")]:
        assert cli.text("put", "--to", recipient, f"Hello, {key}").startswith("accepted ")
        assert f"  | Hello, {key}\n" in cli.text("get", "--key", key)


def test_what_it_seals_libsodium_opens(cli, drop):
    (cli.folder / "file").write_bytes(BINARY)
    cli.put("héllo")
    cli.put("")
    cli.put(input=BINARY)
    cli.put("--file", "file")
    cli.json("put", "--claim-key", cli.key.claim, "--already-sealed", input=cli.key.seal(b"theirs"))
    deposits = drop.collect(cli.key)
    assert {deposit["tier"] for deposit in deposits} == {"sealed"}
    opened = [cli.key.unseal(payload(deposit)) for deposit in deposits]
    assert opened == ["héllo".encode(), b"", BINARY, BINARY, b"theirs"]


def test_what_libsodium_seals_it_opens_and_junk_hides_nothing(cli, drop):
    junk = drop.put(cli.key, Key().seal(b"for another"), tier="sealed")
    binary, text = (drop.put(cli.key, cli.key.seal(content), tier="sealed") for content in (BINARY, b"words"))

    first, second, third = cli.records("get", "--save", "in/box")
    assert (first["id"], first["payload"], first["text"]) == (junk, None, None) and first["unopened_payload"]
    assert (payload(second), second["text"], third["text"]) == (BINARY, None, "words")
    assert {path.name for path in (cli.folder / "in/box").iterdir()} == {f"{junk}.unopened", binary, text}
    saved = cli.folder / second["saved_to"]
    assert saved.read_bytes() == BINARY and stat.S_IMODE(saved.stat().st_mode) == 0o600

    raw = cli.run("get", "--raw")
    assert raw.stdout == BINARY + b"words" and junk in raw.stderr.decode()
    assert cli.run("get", binary, "--raw").stdout == BINARY
    assert "cannot be opened" in cli.error("get", junk, "--raw")
    assert "  | words\n" in cli.text("get")


def test_every_field_reaches_the_store(cli, drop):
    first = cli.put("--namespace", "team", "first")
    fields = {"supersedes": first, "basis": "verified", "measured_by": "me @ here @ now", "scope": "one host"}
    fields |= {"description": "a figure", "namespace": "team"}
    options = [f"--{name.replace('_', '-')}={value}" for name, value in fields.items()]
    command = ["put", "--claim-key", cli.key.claim, "--open", "--once", "--ttl", "1h", "--idempotency-key", "k", "-5"]
    assert cli.json(*command, *options)["id"] == cli.json(*command, *options)["id"]

    _, stored = drop.collect(cli.key, namespace="team")
    assert stored.items() >= (fields | {"tier": "open", "once": True}).items() and payload(stored) == b"-5"
    assert moment(stored["expires_at"]) - moment(stored["accepted_at"]) == pytest.approx(3600, abs=1)
    assert cli.records("get", "--namespace", "team")[1].items() >= fields.items()


def test_a_bad_put_stores_nothing(cli):
    to = ["put", "--to", cli.key.public]
    assert "--open" in cli.error("put", "--claim-key", cli.key.claim, "hi", status=2)
    assert "--already-sealed" in cli.error(*to, "--idempotency-key", "k", "hi", status=2)
    assert "no sealed box" in cli.error(*to, "--already-sealed", "hi")
    assert "standard input is empty" in cli.error(*to)
    assert f"the store takes {MIB}" in cli.error(*to, input=bytes(MIB))
    assert "over the limit" in cli.error(*to, "--file", "/dev/zero")
    assert "namespace" in cli.error(*to, "--namespace", "nowhere", "hi")
    cli.run("keygen", "key.pem")
    assert "PRIVATE_KEY" in cli.error(*to, "--open", "--file", "key.pem")
    cli.error("get", status=ABSENT)
    cli.put(input=bytes(MIB - 48))
    assert cli.run("get", "--raw").stdout == bytes(MIB - 48)


def test_a_correction_is_shown_with_what_it_corrects(cli, drop):
    wrong, other = cli.put("wrong"), cli.put("other")
    right = cli.put("right", "--supersedes", wrong)
    assert ids(cli.records("get")) == [wrong, right, other]
    drop.read(cli.key, wrong, other)
    assert ids(cli.records("get", "--unseen")) == ids(cli.records("get", wrong)) == [wrong, right]
    table = " ".join(cli.text("get").split())
    assert f"deposit {wrong} corrected by {right}" in table and f"deposit {right} corrects {wrong}" in table
    raw = cli.run("get", wrong.upper(), "--raw")
    assert raw.stdout == b"wrong" and f"corrected by {right}" in raw.stderr.decode()
    assert cli.text("get", "--unseen", "--raw") == "right"


def test_every_page_is_shown_and_nothing_twice(cli, drop):
    first = drop.put(cli.key, once=True)
    rest = in_parallel(lambda _: drop.put(cli.key, bytes(8 * KIB), once=True), range(600), workers=8)
    last = drop.put(cli.key, supersedes=first, once=True)
    assert len(list(drop.pages(cli.key))) > 1
    for options in ([], ["--mark-read"]):
        shown = ids(cli.records("get", *options))
        assert shown[:2] == [first, last] and sorted(shown[2:]) == sorted(rest)
    cli.error("get", status=EXPIRED)


def test_nothing_is_marked_read_unless_asked_and_printed(cli, drop):
    deposit = cli.put("hi")
    cli.run("get")
    cli.run("wait")
    with open("/dev/full", "wb") as full:
        assert "cannot write" in cli.error("get", "--mark-read", stdout=full)
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "wb") as unread:
        cli.run("get", "--mark-read", stdout=unread)
    (cli.folder / "inbox" / deposit).mkdir(parents=True)
    assert "cannot write" in cli.error("get", "--mark-read", "--save", "inbox")
    assert states(drop, cli.key) == ["delivered"]

    cli.put("--once", input=b"\xff\xfe")
    assert "base64: //4=" in cli.text("get", "--mark-read")
    assert states(drop, cli.key) == ["read"]
    assert cli.records("get", "--unseen") == []


def test_a_stranger_cannot_act_on_a_terminal(cli, drop):
    forged = f"{HOSTILE}\ndeposit  forged"
    cli.put(forged, "--description", "a\u202eb", "--scope", "a\u2028b")
    for options in ([], ["--raw"], ["-o", "json"], ["-o", "yaml"]):
        shown = cli.on_terminal("get", *options)
        assert "forged" in shown and is_harmless(shown), shown
    assert "\ndeposit" not in cli.text("get")
    assert cli.text("get", "--raw") == cli.records("get")[0]["text"] == forged


def test_wait_wakes_for_what_is_unseen(cli, drop):
    assert "timeout" in cli.error("wait", "--timeout", "1s", status=TIMED_OUT)
    for news in (b"first", b"second"):
        waiting = cli.spawn("wait", "--raw", "--mark-read")
        cli.error("wait", "--timeout", "1s", status=TIMED_OUT)
        assert waiting.running
        drop.via(1).put(cli.key, news)
        assert (waiting.wait(), waiting.stdout) == (0, news.decode())


def test_the_negatives_of_ids(cli, drop, key):
    cli.error("get", status=ABSENT)
    kept, doomed, theirs = cli.put("kept"), cli.put("doomed"), drop.put(key)
    assert cli.text("read", kept).split() == ["READ", kept]
    assert cli.text("delete", doomed + "\r").split() == ["DELETED", doomed]
    for verb in ("get", "read", "delete"):
        for id, status, word in [
            (other_id(kept), ABSENT, "ABSENT"),
            (doomed, EXPIRED, "EXPIRED"),
            (theirs, DENIED, "DENIED"),
        ]:
            assert word in cli.error(verb, id, status=status)
    outcomes = cli.json("delete", *[doomed] * 1000, theirs, kept, status=DENIED)["outcomes"]
    assert [outcome["result"] for outcome in outcomes] == ["EXPIRED"] * 1000 + ["DENIED", "DELETED"]


def test_without_its_database_the_store_is_unknown(lab):
    cluster = lab.cluster(0)
    link = lab.proxy(cluster.database.server.port)
    router = lab.router(cluster, env={"SWITCHYARD_DATABASE_URL": cluster.database.url_via(link.port)}, public=True)
    drop, cli = Site([router], cluster).configure(), Cli(lab, router.public_url)
    link.cut()
    waiting = cli.spawn("wait", "--raw")
    assert "UNKNOWN" in cli.error("get", "--retry-for", "0s", status=UNKNOWN)
    info = cli.json("info", "--retry-for", "0s", status=UNKNOWN)
    assert info["capabilities"]["store"] == drop.capabilities()["store"] and info["stats"] is None
    waiting.wait_log("trying again")
    link.restore()
    cli.put("back")
    assert (waiting.wait(), waiting.stdout) == (0, "back")


def test_over_its_rate_it_works_and_info_shows_the_terms(lab):
    site = Site.start(lab, "sqlite")
    cli = Cli(lab, site.url)
    assert "no dead drop" in cli.error("get")
    drop = site.configure(perSource=[{"messages": 2, "period": "1h"}], workBits=8, closingNotice="We close in May.")
    left = [cli.put("hi") for _ in range(4)]
    assert "SOURCE_RATE" in cli.error("put", "--to", cli.key.public, "--max-work-bits", "0", "hi")
    assert ids(drop.collect(cli.key)) == left

    info = cli.json("info")
    assert info["capabilities"]["limits"] == drop.capabilities()["limits"] and info["stats"]["held"] == 4
    table = " ".join(cli.text("info").split())
    assert all(words in table for words in ("We close in May.", "2 deposits in 1h", "held 4", "absent-or-denied"))
