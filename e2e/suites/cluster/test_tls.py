"""TLS to the servers of a cluster."""

from harness import Cluster, wait_equal


def test_nats_is_reached_with_a_private_authority_and_a_client_certificate(lab):
    tls, other = lab.certificates(), lab.certificates()
    nats = lab.nats("--tlsverify", "--tlscert", tls.cert, "--tlskey", tls.key, "--tlscacert", tls.ca)
    cluster = Cluster(lab.cluster(0).database, nats, lab.keys())
    cert, key = tls.issue("router")
    files = {"SWITCHYARD_NATS_CERT": str(cert), "SWITCHYARD_NATS_KEY": str(key)}

    trusting, doubting = (
        lab.router(cluster, env=files | {"SWITCHYARD_NATS_CA_FILE": str(ca)}) for ca in (tls.ca, other.ca)
    )

    wait_equal(lambda: trusting.api.get("/v1/status")["conveyor"], "connected")
    doubting.wait_log("cannot use NATS")


def test_a_missing_file_for_nats_is_named(lab):
    router = lab.router(lab.cluster(0), env={"SWITCHYARD_NATS_CREDS": str(lab.root / "absent.creds")}, start=False)

    router.launch()

    assert router.wait() == 1
    assert "absent.creds" in router.log


def test_postgres_is_reached_over_verified_tls(lab):
    tls, other, postgres = lab.certificates(), lab.certificates(), lab.postgres()
    cluster = lab.cluster(0, postgres=postgres)
    for source, name in ((tls.cert, "server.crt"), (tls.key, "server.key")):
        copy = f"COPY (SELECT regexp_split_to_table('{source.read_text().strip()}', E'\\n')) TO PROGRAM"
        cluster.database.sql(f"{copy} 'umask 077; cat > {name}'")
    cluster.database.sql("ALTER SYSTEM SET ssl = on")
    postgres.restart()

    def verifying(ca):
        return {"PGSSLMODE": "verify-full", "PGSSLROOTCERT": str(ca)}

    router = lab.router(cluster, env=verifying(tls.ca))
    doubting = lab.router(cluster, env=verifying(other.ca), start=False)
    doubting.launch()

    query = (
        "SELECT DISTINCT ssl FROM pg_stat_ssl JOIN pg_stat_activity USING (pid) WHERE application_name = 'switchyardd'"
    )
    assert router.sql(query) == [["t"]]
    doubting.wait_log("certificate")


def test_a_file_that_the_nats_client_cannot_read_is_refused_at_the_start(lab):
    ca = lab.certificates().ca
    ca.write_text(ca.read_text(), encoding="utf-16")

    router = lab.router(lab.cluster(0), env={"SWITCHYARD_NATS_CA_FILE": str(ca)}, start=False)
    router.launch()

    assert router.wait() != 0 and "byte order mark" in router.log
