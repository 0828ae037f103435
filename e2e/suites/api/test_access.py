"""Who may do what, on which listener."""

import os
import shutil
import ssl
import stat

import pytest

from harness import EXTENSIONS, Api, adapter, built, manifests, run, wait_for
from suites.api.common import LOOP, assert_problem, assert_serving, read_answer
from suites.support import config, plain

RADIO = config(plain("r", "radio:in", "api:out"), plugins={"other": {}, "off": {"enabled": False}})


def test_a_token_that_is_nearly_right_is_wrong(lone):
    for token in [None, "wrong", lone.api.token[:-1], lone.api.token + "x", "swy_" + "0" * 64]:
        answer = lone.api.with_token(token).request("GET", "/v1/status")
        assert_problem(answer, 401, "UNAUTHORIZED")
        assert answer.headers["www-authenticate"] == "Bearer"


def test_a_token_is_shown_once_kept_as_a_hash_and_can_be_revoked(node):
    created = node.api.request("POST", "/v1/tokens", json={"name": "ci"})
    token = created.json["token"]
    assert (created.status, created.headers["cache-control"]) == (201, "no-store")
    node.restart()

    listed = node.api.with_token(token).get("/v1/tokens")["tokens"]
    assert [(each["name"], each["adapter"], "token" in each) for each in listed] == [("ci", None, False)]
    assert token[4:] not in str(node.sql("SELECT * FROM tokens")) + node.log
    assert node.api.with_token(None).request("GET", "/v1/status", headers={"Authorization": f"bearer {token}"}).ok()
    assert_problem(node.api.request("POST", "/v1/tokens", json={"name": "ci"}), 409, "CONFLICT", "ci")
    assert_problem(node.api.request("POST", "/v1/tokens", json={"name": "a b"}), 400, "BAD_REQUEST", "name")
    # Ignoring the misspelt key would make an administrator's token.
    misspelt = node.api.request("POST", "/v1/tokens", json={"name": "x", "adaptor": "radio"})
    assert_problem(misspelt, 400, "BAD_REQUEST", "adaptor", "did you mean `adapter`")

    assert node.api.request("DELETE", "/v1/tokens/ci").status == 204
    assert_problem(node.api.with_token(token).request("GET", "/v1/status"), 401, "UNAUTHORIZED", "revoked")
    assert_problem(node.api.request("DELETE", "/v1/tokens/ci"), 404, "NOT_FOUND")


def test_an_adapters_token_attaches_as_that_adapter_until_it_is_revoked(lab, store):
    node = lab.node(RADIO, store=store)
    radio = node.plugin("radio", EXTENSIONS, token=node.api.adapter_token("radio"))
    assert radio.submit("in", "hello")["outcome"] == "accepted"

    node.api.delete("/v1/tokens/radio")

    radio.wait_closed()


def test_attaching_needs_an_upgrade_and_an_enabled_adapter(lab):
    node = lab.node(RADIO)
    upgrade = {"Connection": "upgrade", "Upgrade": "relayfabric-plugin/1"}

    for headers in ({}, upgrade | {"Upgrade": "websocket"}):
        answer = node.api.request("GET", "/v1/adapters/radio/attach", headers=headers)
        assert_problem(answer, 426, "BAD_REQUEST", "relayfabric-plugin/1")
    for name in ("off", "new"):
        assert_problem(node.api.request("GET", f"/v1/adapters/{name}/attach", headers=upgrade), 404, "NOT_FOUND", name)

    node.api.apply(manifests(adapter("new")))
    node.plugin("new", token=node.api.token)
    assert node.api.plugin("new")["connected"]


def test_the_socket_is_for_the_nodes_own_user(lab, lone):
    assert stat.S_IMODE(lone.admin_socket.stat().st_mode) == 0o600
    assert lone.socket_api.get("/v1/status")["node"] == "e2e"
    # Only root can become somebody else.
    if os.geteuid() == 0:
        ctl = shutil.copy(built("switchyardctl"), lab.folder())
        command = [ctl, "--socket", lone.admin_socket, "status"]
        assert "as the node's user" in run(command, user="nobody", check=False, cwd=lab.root).stderr
        lone.data_dir.chmod(0o755)
        lone.admin_socket.chmod(0o666)
        assert "FORBIDDEN" in run(command, user="nobody", check=False, cwd=lab.root).stderr


def test_the_socket_of_a_killed_node_is_replaced_but_nothing_else_is(lab):
    cluster = lab.cluster(1, LOOP)
    (first,) = cluster
    first.kill()
    first.start()

    second = lab.router(cluster, LOOP, env={"SWITCHYARD_DATA_DIR": str(first.data_dir)}, start=False)
    second.launch()
    assert second.wait() == 1 and "another node is listening" in second.log
    assert first.socket_api.get("/healthz") == {"status": "ok"}

    first.stop()
    first.admin_socket.write_text("notes")
    first.launch()
    assert first.wait() == 1 and "other than a socket" in first.log
    assert first.admin_socket.read_text() == "notes"


def test_tls_serves_the_api_and_adapters_and_tells_a_plain_client_so(lab):
    node = lab.node(RADIO, tls=lab.certificates())

    node.plugin("radio", EXTENSIONS, token=node.api.adapter_token("radio")).submit("in", "hello")

    assert node.api.receive("out", 1)[0]["body"] == "hello"
    assert_problem(node.api.with_token(None).request("GET", "/v1/status"), 401, "UNAUTHORIZED")
    assert_problem(Api(node.port).request("GET", "/healthz"), 400, "BAD_REQUEST", "https://")
    with pytest.raises(ssl.SSLCertVerificationError):
        Api(node.port, ca_file=lab.certificates().ca).get("/healthz")


def test_a_renewed_certificate_is_served_without_a_restart_and_a_broken_one_is_not(lab):
    old, new = lab.certificates(), lab.certificates()
    node = lab.node(LOOP, tls=old)

    shutil.copy(new.cert, old.cert)
    node.wait_log("keeps its certificate")
    assert_serving(node)
    shutil.copy(new.key, old.key)

    wait_for(lambda: Api(node.port, ca_file=new.ca).get("/healthz"), what="the new certificate")


def test_a_listener_that_cannot_start_names_its_cause(lab, lone):
    tls, other = lab.certificates(), lab.certificates()
    for env, words in [
        ({"SWITCHYARD_TLS_KEY": str(other.key)}, f"is not the key of {tls.cert}"),
        ({"SWITCHYARD_TLS_KEY": str(tls.cert)}, "no unencrypted PEM private key"),
        ({"SWITCHYARD_TLS_CERT": str(tls.key)}, "no PEM certificate"),
        ({"SWITCHYARD_TLS_CERT": str(lab.root / "missing.pem")}, "missing.pem"),
        ({"SWITCHYARD_LISTEN": f"127.0.0.1:{lone.port}"}, f"cannot listen on 127.0.0.1:{lone.port}"),
        ({"SWITCHYARD_DATA_DIR": str(lab.root / ("long" * 30))}, "shorter data directory"),
    ]:
        node = lab.node(LOOP, tls=tls, env=env, start=False)
        node.launch()
        assert node.wait() == 1 and words in node.log, node.log


def test_an_http_1_0_client_gets_a_whole_answer_and_then_the_end(lone):
    with lone.socket_api.connect() as stream:
        stream.sendall(b"GET /v1/status HTTP/1.0\r\n\r\n")
        answer = read_answer(stream)
        assert answer.json["node"] == "e2e" and "transfer-encoding" not in answer.headers
        assert stream.recv(1) == b""
