"""`switchyardctl drop` against a store that cannot be trusted, or is in trouble."""

import json
import ssl
import sys
from contextlib import closing

import pytest

from harness import Key, installed, run
from harness.drop import work_bits
from suites.deaddrop import cli_mock
from suites.deaddrop.cli_mock import HANG_UP, ID, RECEIPT, MockStore, page, problem
from suites.deaddrop.cli_support import ABSENT, DENIED, EXPIRED, HOSTILE, TIMED_OUT, UNKNOWN, Cli, is_harmless


@pytest.fixture
def mock():
    with closing(MockStore()) as mock:
        yield mock


@pytest.fixture
def cli(lab, mock):
    return Cli(lab, mock.url)


def test_a_nonce_for_anything_else_is_not_signed(cli, mock):
    for fields, words in [
        ({"store": "other.example"}, "--store-name other.example"),
        ({"store": "$(reboot)"}, "--store-name NAME"),
        ({"claim_key": Key().claim}, "another claim key"),
        ({"ticket": "t action=delete"}, "not one of swarm-store/1"),
    ]:
        mock.nonce = fields
        for verb in (["get"], ["wait"], ["read", ID], ["delete", ID]):
            assert words in cli.error(*verb)
    mock.nonce = {"action": "delete"}
    for verb in (["get"], ["wait"], ["read", ID]):
        assert "for the action delete" in cli.error(*verb)
    assert mock.posts == []


def test_a_name_that_is_given_is_the_only_one(cli, mock):
    mock.name = "rf-0123"
    cli.run("get")
    assert "calls itself rf-0123" in cli.error("get", "--store-name", "drop.example")
    assert "calls itself rf-0123" in cli.error("get", env={"SWITCHYARD_DROP_NAME": "drop.example"})

    mock.nonce = {"store": "drop.example"}
    cli.run("get", "--store-name", "drop.example")
    cli.error("get", "--store-url", mock.url, env={"SWITCHYARD_DROP_NAME": "drop.example"})
    assert len(mock.posts) == 2


def test_beyond_loopback_a_store_needs_tls_and_cannot_name_itself(cli):
    """The address exists only in a network namespace of this test's own."""
    unshare = [installed("unshare"), "--map-root-user", "--net"]
    if run([*unshare, "true"], check=False).returncode != 0:
        pytest.skip("unavailable: network namespaces")
    script = '"$0" link set lo up && "$0" address add 192.0.2.1/32 dev lo && exec "$@"'

    def get(name, *options):
        store = [sys.executable, cli_mock.__file__, "192.0.2.1", 8080, name]
        command = cli.command("get", "--store-url", "http://192.0.2.1:8080", *options)
        done = run([*unshare, "sh", "-c", script, installed("ip"), *store, *command], env=cli.env, cwd=cli.folder)
        return tuple(json.loads(done.stdout).values()), done.stderr

    seen, error = get("192.0.2.1:8080")
    assert seen == (2, 0, 0) and "--allow-http" in error
    assert get("192.0.2.1:8080", "--allow-http")[0] == (0, 2, 1)
    seen, error = get("drop.example", "--allow-http")
    assert seen == (1, 1, 0) and "--store-name drop.example" in error
    assert get("drop.example", "--allow-http", "--store-name", "drop.example")[0] == (0, 2, 1)


def test_https_checks_the_certificate(lab):
    certificates, tls = lab.certificates(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificates.cert, certificates.key)
    with closing(MockStore(tls=tls)) as mock:
        cli = Cli(lab, mock.url)
        assert "TLS failed" in cli.error("get", "--ca-file", lab.certificates().ca)
        assert mock.headers_seen == []
        assert cli.text("get", "--raw", "--ca-file", certificates.ca) == "hi"
        assert cli.text("get", "--raw", env={"SWITCHYARD_DROP_CA_FILE": str(certificates.ca)}) == "hi"


def test_the_admin_token_never_reaches_a_drop(cli, mock):
    (cli.folder / "token").write_text("hunter2")
    cli.env |= {"SWITCHYARD_URL": mock.url, "SWITCHYARD_TOKEN": "hunter2", "SWITCHYARD_TOKEN_FILE": "token"}
    mock.answers = [RECEIPT, page({})]
    cli.put("hi")
    cli.run("get")
    assert "--store-url" in cli.error("get", "--url", mock.url, status=2)
    assert "--store-url" in cli.error("get", "--token-file", "token", status=2)
    assert "--store-url" in cli.error("get", env={"SWITCHYARD_DROP_URL": ""}, status=2)
    assert len(mock.headers_seen) == 3
    assert not any("hunter2" in headers or "authorization" in headers.lower() for headers in mock.headers_seen)


def test_each_negative_has_its_words_and_its_status(cli, mock):
    for result, http, status, words in [
        ("ABSENT", 404, ABSENT, "never been here"),
        ("EXPIRED", 410, EXPIRED, "is gone"),
        ("DENIED", 403, DENIED, "not for this key"),
        ("UNKNOWN", 503, UNKNOWN, "cannot tell"),
    ]:
        mock.answers = [problem(http, result, result=result, detail=HOSTILE + "\nerror: forged")]
        error = cli.error("get", "--retry-for", "0s", status=status)
        assert result in error and words in error and is_harmless(error) and error.count("\n") == 1
    mock.answers = [problem(404, "NOT_FOUND")]
    assert "no dead drop" in cli.error("get")
    mock.answers = [problem(503, "FORGOTTEN", result="UNKNOWN")]
    assert "trying again" not in cli.error("get", status=UNKNOWN)
    cli.error("wait", "--timeout", "0s", status=TIMED_OUT)


def test_a_retried_deposit_is_the_same_request_and_comes_no_sooner_than_asked(cli, mock):
    mock.answers = [HANG_UP, problem(503, "UNKNOWN", result="UNKNOWN"), problem(429, "BUSY", retry_after=1), RECEIPT]
    assert cli.put("hi") == ID
    first, *_, refused, last = mock.posts
    assert len(mock.posts) == 4 and all((post.headers, post.body) == (first.headers, first.body) for post in mock.posts)
    assert last.at - refused.at >= 1
    cli.put("hi")
    assert mock.posts[-1].headers["idempotency-key"] != first.headers["idempotency-key"]


def test_a_deposit_in_doubt_is_not_reported_as_refused(cli, mock):
    mock.answers = [HANG_UP, problem(429, "STORE_FULL", retry_after=3600)]
    assert "may have taken effect" in cli.error("put", "--to", cli.key.public, "hi", status=UNKNOWN)


def test_work_is_bounded(cli, mock):
    def ask(bits):
        mock.posts.clear()
        mock.answers = [problem(429, "SOURCE_RATE", retry_after=3600, work={"challenge": "c", "bits": bits})]
        error = cli.error("put", "--to", cli.key.public, "hi")
        assert "3600s" in error and f"{bits} bits" in error
        return [post.headers["proof-of-work"] for post in mock.posts[1:]]

    assert ask(60) == []
    assert [work_bits(solution) >= 8 for solution in ask(8)] == [True] * 3


def test_a_stale_nonce_is_replaced_once(cli, mock):
    mock.answers = [problem(401, "NONCE_REFUSED"), page({}), problem(401, "NONCE_REFUSED")]
    assert cli.text("get", "--raw") == "hi"
    assert "NONCE_REFUSED" in cli.error("get")
    assert len(mock.posts) == 4


def test_a_store_cannot_choose_a_file_or_page_for_ever(cli, mock):
    mock.answers = [page({"id": "../escaped"})]
    assert "cannot name a file" in cli.error("get", "--save", "inbox")
    assert {path.name for path in cli.folder.rglob("*")} == {"seed", "inbox"}
    mock.answers = [page({}, next_cursor="again")]
    assert "same page twice" in cli.error("get")


def test_wait_outlasts_an_outage_and_does_not_call_it_a_timeout(cli, mock):
    mock.answers = [problem(404, "ABSENT", result="ABSENT"), HANG_UP, page(), page({})]
    assert cli.text("wait", "--raw") == "hi"
    assert all(post.body["unseen"] and post.body["wait_secs"] == 120 for post in mock.posts)
    mock.answers = [problem(503, "UNKNOWN", result="UNKNOWN")]
    cli.error("wait", "--timeout", "1s", status=UNKNOWN)
