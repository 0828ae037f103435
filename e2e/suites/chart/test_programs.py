"""The real programs take what the chart gives them. They run here on loopback, with no cluster."""

import os
import re
import shutil
import socket

import pytest

from harness import built, installed, manifests, route, run, wait_equal, wait_for
from harness.ports import LOOPBACK
from suites.chart.rendering import profile

EXTREMES = {"ttl_default_secs": "999d 999d 999d", "retention_secs": 0, "node": {"name": "Zürich"}}


@pytest.mark.parametrize("config", [{}, profile("everything")["config"], EXTREMES])
def test_a_router_takes_every_setting_that_the_schema_does(render, tmp_path, config):
    path = tmp_path / "relayfabric.yaml"
    output = render({"config": config, "quic": {"enabled": True}, "noise": {"enabled": True}})
    path.write_text(output.all("ConfigMap")["switchyard-router"]["data"]["relayfabric.yaml"])
    assert run([built("switchyardd"), "--check-config", "--config", path]).stderr == ""


def test_a_router_knows_every_listeners_variable(rendered):
    known = re.findall(r"SWITCHYARD_\w+", run([built("switchyardd"), "--help"]).stdout)
    listeners = {name for name in rendered("everything").env("router") if name.endswith("_LISTEN")}
    assert len(listeners) == 5 and listeners <= set(known)


def test_the_operator_knows_every_flag(rendered):
    known = re.findall(r"--[a-z-]+", run([built("switchyard-operator"), "--help"]).stdout)
    for name in (None, "everything"):
        assert {word.partition("=")[0] for word in rendered(name).container("operator")["args"]} <= set(known)


def test_the_trial_database_is_made_once_even_after_an_interrupted_start(rendered, lab):
    folder, user = lab.folder(), "nobody" if os.geteuid() == 0 else None
    if user:
        shutil.chown(folder, user)
    (folder / "password").write_text("it's $ecret")
    data = folder / "postgres"
    path = f"{installed('initdb').parent}{os.pathsep}{os.environ['PATH']}"
    env = {"PGDATA": str(data), "PASSWORD_FILE": str(folder / "password"), "PATH": path}
    (init,) = rendered().pods["postgres"]["spec"]["initContainers"]

    def as_postgres(*command, input=None):
        return run(command, env=env, user=user, cwd=folder, input=input, timeout=120).stdout

    as_postgres("mkdir", "-p", f"{data}.new/half")
    as_postgres(*init["command"], *init["args"])
    as_postgres("postgres", "--single", "switchyard", input="CREATE TABLE kept AS SELECT 'still here' AS note")
    data.chmod(0o2770)  # as the kubelet leaves it
    as_postgres(*init["command"], *init["args"])
    assert "still here" in as_postgres("postgres", "--single", "switchyard", input="TABLE kept")
    rules = [line.split() for line in (data / "pg_hba.conf").read_text().splitlines() if line.startswith("host")]
    assert {rule[-1] for rule in rules} == {"scram-sha-256"}


def test_the_trial_nats_demands_its_password_even_if_it_starts_like_a_number(rendered, lab):
    password, folder, port = "12e4k" + "0f" * 29, lab.folder(), lab.port()
    text = rendered().all("ConfigMap")["switchyard-nats"]["data"]["nats.conf"]
    (folder / "nats.conf").write_text(text.replace('"/data"', f'"{folder}"'))
    env = {"QUOTED_PASSWORD": rendered().env("nats")["QUOTED_PASSWORD"].replace("$(PASSWORD)", password)}
    listeners = ["--addr", LOOPBACK, "--port", port, "--http_port", lab.port()]
    server = lab.spawn("nats", [installed("nats-server"), "--config", folder / "nats.conf", *listeners], env=env)
    server.wait_log("Server is ready")
    with socket.create_connection((LOOPBACK, port)) as stranger, stranger.makefile() as answers:
        stranger.sendall(b"CONNECT {}\r\n")
        assert answers.readline().startswith("INFO") and "Authorization Violation" in answers.readline()
    router = lab.node(store="postgres", env={"SWITCHYARD_NATS_URL": f"nats://switchyard:{password}@{LOOPBACK}:{port}"})
    wait_equal(lambda: router.metric("conveyor_up"), 1)


def demand_tls(postgres, tls):
    """From now on it takes only clients with a certificate and the password."""
    data = postgres.folder / "data"
    for source, name in [(tls.ca, "root.crt"), (tls.cert, "server.crt"), (tls.key, "server.key")]:
        shutil.copy(source, data / name)
        os.chown(data / name, data.stat().st_uid, -1)
    (data / "postgresql.auto.conf").write_text("ssl = on\nssl_ca_file = 'root.crt'\n")
    (data / "pg_hba.conf").write_text("hostssl all all all password clientcert=verify-ca\n")
    postgres.restart()


def test_a_router_reaches_external_servers_that_demand_tls_and_credentials(render, lab):
    tls, postgres = lab.certificates(), lab.postgres()
    database = postgres.create_database()
    demand_tls(postgres, tls)
    files = ["--tlscacert", str(tls.ca), "--tlscert", str(tls.cert), "--tlskey", str(tls.key)]
    nats = lab.nats("--tlsverify", *files, "--user", "yard", "--pass", "hunter2")
    both = {"caSecret": {"name": "tls"}, "clientCertSecret": "tls"}
    url = f"postgres://postgres@{LOOPBACK}:{postgres.port}/{database.name}"
    output = render(
        {
            "admin": {"tls": {"existingSecret": "tls"}},
            "postgres": {"mode": "external", "external": {"url": url, "passwordSecret": {"name": "db"}, **both}},
            "nats": {"mode": "external", "external": {"urlSecret": {"name": "bus"}, **both}},
        }
    )
    secrets = {
        ("tls", "ca.crt"): str(tls.ca),
        ("tls", "tls.crt"): str(tls.cert),
        ("tls", "tls.key"): str(tls.key),
        ("db", "password"): postgres.password,
        ("bus", "url"): f"tls://yard:hunter2@{LOOPBACK}:{nats.port}",
    }
    given = output.env("router").items()
    env = {name: secrets.get(value, value) for name, value in given if re.search("^PG|DATABASE|NATS", name)}
    router = lab.node(env=env)
    wait_equal(lambda: (router.metric("store_up"), router.metric("conveyor_up")), (1, 1))


def test_helm_tests_script_passes_only_if_its_own_message_arrives(rendered, lab):
    tls = lab.certificates()
    node = lab.node(tls=tls)
    container, spec = rendered().container("test"), rendered().all("Route")["switchyard-test"]["spec"]
    env = rendered().env("test") | {
        "SWITCHYARD_URL": node.url,
        "SWITCHYARD_TOKEN_FILE": str(node.token_file),
        "CA_FILE": str(tls.ca),
        "RUN_ID": "this-run",
        "PATH": f"{built('switchyardctl').parent}{os.pathsep}{os.environ['PATH']}",
    }

    def attempt(**changes):
        return run([*container["command"], *container["args"]], env=env | changes, check=False, timeout=120)

    def apply(destinations):
        node.ctl("apply", "-f", "-", input=manifests(route("switchyard-test", spec["sources"], destinations)))

    failed = attempt(PATIENCE_SECONDS="1")
    assert failed.returncode == 1 and "the operator did not hand the Route" in failed.stderr

    apply(spec["destinations"])
    node.api.send(spec["sources"][0], "helm test an-earlier-run")
    passed = attempt()
    assert passed.returncode == 0 and "received: helm test this-run" in passed.stdout, passed.stderr
    wait_for(lambda: not node.api.queue(), what="the test to leave no delivery behind")

    apply(["api:elsewhere"])
    failed = attempt(PATIENCE_SECONDS="1")
    assert failed.returncode == 1 and "did not arrive" in failed.stderr
