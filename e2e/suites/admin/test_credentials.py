"""Tokens that end, guesses, certificates, users of the machine, and a browser's session."""

import shutil
from dataclasses import replace

import pytest

from harness import built, run, wait_equal
from suites.admin.common import audit, holder, wait_audited, watching
from suites.api.common import LOOP, assert_problem


def test_a_token_expires_and_its_open_stream_ends(node):
    brief = holder(node, "viewer", ttl="5s")
    with watching(brief) as next_event:
        wait_equal(lambda: brief.request("GET", "/v1/status").status, 401)
        node.api.send("api:in", "after its time")
        assert next_event("problem")["code"] == "UNAUTHORIZED"


def test_guessing_is_slowed_for_that_address_and_those_who_were_in_stay_in(lone):
    known, new = holder(lone, "viewer"), holder(lone, "viewer")
    known.get("/v1/status")
    answers = [lone.api.with_token(f"swy_{guess:064}").request("POST", "/v1/session") for guess in range(300)]

    assert [answer.status for answer in answers] == [401] * 10 + [429] * 290
    assert_problem(new.request("POST", "/v1/session"), 429, "RATE_LIMITED")
    assert known.get("/v1/status") and replace(new, source="127.0.0.2").get("/v1/status")
    denials = audit(lone, action="access.denied")
    assert len(denials) <= 4 and sum(entry["count"] for entry in denials) == 301
    assert "swy_" not in str(denials) + lone.log


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_pem_files_read_the_same_as_windows_saves_them(lab, encoding):
    tls = lab.certificates()
    node = lab.node(LOOP, tls=tls, args=["--tls-client-ca", tls.ca, "--grant", "cert:localhost=operator"])
    node.stop()
    for path in (tls.ca, tls.cert, tls.key):
        path.write_text(path.read_text(), encoding=encoding, newline="\r\n")
    node.launch()

    files = ["--ca-file", tls.ca, "--client-cert", tls.cert, "--client-key", tls.key]
    whoami = [built("switchyardctl"), "--url", node.url, *files, "whoami"]
    wait_equal(lambda: run(whoami, check=False).stdout.split()[3:5], ["cert:localhost", "operator"])


def test_a_certificate_has_the_roles_of_its_name(lab):
    tls, other = lab.certificates(), lab.certificates()
    flags = ["--tls-client-ca", tls.ca, "--grant", "cert:ops.example.org=operator"]
    node = lab.node(LOOP, tls=tls, args=flags)

    def ctl(pair, *args):
        presented = ["--client-cert", pair[0], "--client-key", pair[1]] if pair else []
        return run([built("switchyardctl"), "--url", node.url, "--ca-file", tls.ca, *presented, *args], check=False)

    ops = tls.issue("ops", ["DNS:ops.example.org"])
    assert ctl(ops, "whoami").stdout.split()[3:5] == ["cert:ops.example.org", "operator"]
    assert (ctl(ops, "reload").returncode, ctl(ops, "audit").returncode) == (0, 5)
    assert ctl(tls.issue("guest", ["DNS:guest.example.org"]), "status").returncode == 5
    assert ctl(other.issue("ops", ["DNS:ops.example.org"]), "status").returncode != 0
    wait_audited(node, "access.denied", actor="cert:ops.example.org", subject="GET /v1/audit")

    # Another site's page can have a browser present its certificate.
    curl = ["curl", "-s", "--cacert", tls.ca, "--cert", ops[0], "--key", ops[1], "-XPOST", f"{node.url}/v1/reload"]
    assert '"routes"' in run(curl).stdout
    assert "UNAUTHORIZED" in run([*curl, "-H", "Origin: https://elsewhere.example"]).stdout

    shutil.copy(tls.ca, trusted := lab.folder() / "clients.pem")
    node.stop()
    node.command += ["--tls-require-client-cert"]
    node.command[node.command.index(tls.ca)] = trusted
    node.launch()
    wait_equal(lambda: ctl(ops, "status").returncode, 0)
    assert ctl(None, "--token-file", node.token_file, "status").returncode != 0
    shutil.copy(other.ca, trusted)
    wait_equal(lambda: ctl((other.ca.with_name("ops.pem"), other.ca.with_name("ops.key")), "status").returncode, 0)
    assert ctl(ops, "status").returncode != 0


@pytest.mark.usefixtures("as_root")
def test_a_user_of_the_machine_has_the_roles_of_their_name_and_groups(lab):
    socket, ctl = lab.folder() / "shared.sock", shutil.copy(built("switchyardctl"), lab.folder())
    grants = {"SWITCHYARD_GRANTS": "user:nobody=operator group:nogroup=identity-admin"}
    node = lab.node(LOOP, args=["--shared-socket", socket], env=grants)

    def as_user(user, *args):
        return run([ctl, "--socket", socket, *args], user=user, check=False, cwd=lab.root)

    assert as_user("nobody", "whoami").stdout.split()[3:5] == ["user:nobody", "operator,identity-admin"]
    assert [as_user("nobody", *verb).returncode for verb in (["identities"], ["config", "show"])] == [0, 5]
    assert as_user("daemon", "status").returncode == 5
    as_user("nobody", "queue", "retry", "--route", "loop")
    wait_audited(node, "queue.changed", actor="user:nobody")


@pytest.mark.parametrize(
    ("grant", "cause"),
    [
        ("ann", "user:NAME=ROLE"),
        ("user:0=boss", "boss"),
        ("user:no-such=viewer", "no-such"),
        ("cert:a.b=viewer", "--tls-client-ca"),
    ],
)
def test_a_grant_that_could_not_work_is_refused(lab, grant, cause):
    node = lab.node(LOOP, args=["--grant", grant], start=False)
    node.launch()
    assert node.wait() != 0 and cause in node.log


def test_a_session_needs_its_csrf_token_works_on_every_router_and_ends_with_its_token(lab):
    first, second = lab.cluster(2, LOOP)
    token = holder(first, "operator", name="ann")

    def sign_in():
        answer = token.request("POST", "/v1/session")
        cookie, *attributes = answer.headers["set-cookie"].split("; ")
        assert {"HttpOnly", "SameSite=Strict"} <= set(attributes) and token.token not in cookie + answer.text
        return {"Cookie": cookie, "X-CSRF-Token": answer.json["csrf_token"]}

    def status(headers, method="POST", path="/v1/reload"):
        return second.api.with_token(None).request(method, path, headers=headers).status

    session, another = sign_in(), sign_in()
    assert status(session) == 200
    assert status({"Cookie": session["Cookie"]}) == status(session | {"X-CSRF-Token": another["X-CSRF-Token"]}) == 403
    assert status(session, "GET", "/v1/audit") == 403
    assert status(session, "POST", "/v1/session") == 400
    assert (status(session, "DELETE", "/v1/session"), status(session), status(another)) == (204, 401, 200)
    first.api.delete("/v1/tokens/ann")
    assert status(another) == 401
