"""What the store says of itself is true, and enough to use it."""

import json
import re
import signal
import textwrap
from collections import Counter

from harness import Api, DropClient, Key, built, installed, run, wait_equal
from suites.deaddrop.parts import Site, ids, refusal


def follow_recipe(drop, folder):
    """Runs the page's indented block as it is printed, and returns the lines that it prints."""
    section = drop.page().partition("WITH CURL AND OPENSSL")[2]
    recipe = textwrap.dedent(re.search(r"\n\n((?:    .*\n|\n)+)", section)[1])
    assert re.match(r"STORE='http://127\.0\.0\.1:\d+'\n", recipe), recipe
    done = run([installed("sh"), "-e"], input=recipe, cwd=folder, env={"no_proxy": "*"})
    assert done.stderr == ""
    return done.stdout.splitlines()


def test_the_recipe_runs_as_printed(lab, drop):
    folder = lab.folder()
    for router in range(2):
        receipt, text, marked = follow_recipe(drop.via(router), folder)
        assert text == "Hello, successor"
        assert json.loads(marked)["outcomes"] == [{"id": json.loads(receipt)["id"], "result": "READ"}]


def test_a_host_header_cannot_write_the_recipe(drop):
    for host in ("x'; touch owned; '", "x$(id)", "x`id`", 'x"y'):
        answer = drop.listeners[0].request("GET", "/", headers={"Host": host})
        assert host not in answer.text


def test_the_page_is_plain_and_says_what_must_be_known(drop):
    assert drop.request("GET", "/").headers["content-type"].startswith("text/plain")
    page = " ".join(drop.page().split())
    promises = ["30 days", "A lost key is a lost message", "WHAT WE CAN READ", "WHAT WE REFUSE", "1048576 bytes"]
    visible = ["we can read the envelope", "knows a public key can work out its claim key"]
    assert [words for words in [*promises, *visible, "Proof-Of-Work", "concealed", "hush"] if words not in page] == []
    assert not re.search(r"\{[a-z_]+\}", page)


def test_the_capabilities_are_the_terms_in_force(site):
    drop = site.configure(
        maxTtl="2h",
        maxDepositBytes=1000,
        maxBytesPerClaimKey=100_000,
        maxTotalBytes=900_000,
        perSource=[{"messages": 7, "bytes": 50_000, "period": "1h"}],
        nonceTtl="90s",
        workBits=11,
        namespaces=[{"name": "team"}, {"name": "hush", "concealed": True}],
    )
    said = drop.capabilities()

    limits = {"max_payload_bytes": 1000, "max_bytes_per_claim_key": 100_000, "max_total_bytes": 900_000}
    limits |= {
        "per_source": [{"deposits": 7, "bytes": 50_000, "period_secs": 3600}],
        "nonce_ttl_secs": 90,
        "work_bits": 11,
    }
    assert limits.items() <= said["limits"].items()
    assert (said["retention_secs"], said["tiers"], said["accepting_deposits"]) == (7200, ["sealed", "open"], True)
    assert {each["name"]: each["negative_policy"] for each in said["namespaces"]} == {
        "default": "explicit",
        "concealed": "absent-or-denied",
        "team": "explicit",
        "hush": "absent-or-denied",
    }
    directions = dict.fromkeys(("deposit", "collect", "read", "delete", "stats", "review"), "closed")
    directions |= dict.fromkeys(("challenge", "capabilities"), "never")
    assert {name: each["fails"] for name, each in said["failure_directions"].items()} == directions
    assert (said["review"]["reviewer"], said["review"]["inspects_sealed_payloads"]) == (False, False)
    enforced = {each["rule"]: each["enforced_by"] for each in said["refusal_rules"]}
    assert enforced["TARGETS_PERSON"] == enforced["DAMAGES_SYSTEMS"] == ["takedown"]
    assert {"CREDENTIALS", "PRIVATE_KEY", "SOURCE_RATE"} <= enforced.keys()
    assert [drop.offer(Key(), bytes(size)).status for size in (1000, 1001)] == [201, 413]


def test_the_stats_count_for_all_routers(site, key):
    drop = site.configure(maxDepositBytes=10)
    deleted, once, reported, _ = drop.put(key), drop.put(key, once=True), drop.put(key), drop.put(key)
    drop.put(key, ttl_secs=1)
    drop.delete(key, deleted)
    drop.read(key, once)
    site.api.post("/v1/dead-drop/takedowns", {"ids": [reported], "rule": "OTHER"})
    for router in range(3):
        drop.via(router).offer(key, bytes(11))
        drop.via(router).offer(key, basis="absent")
    wait_equal(lambda: drop.stats()["held"], 1)
    wait_equal(lambda: sum(drop.stats()["refusals"].values()), 6)

    for router in range(3):
        stats = drop.via(router).stats()
        assert (stats["deposits"], stats["held"]) == (5, 1)
        assert stats["removed"] == {"deleted": 1, "expired": 1, "read_once": 1, "taken_down": 1}
        assert +Counter(stats["refusals"]) == {"TOO_LARGE": 3, "INVALID": 3}


def test_every_path_on_the_page_is_in_the_openapi_document(drop):
    listed = {(method.lower(), path) for method, path in re.findall(r"(?m)^(GET|POST) ([^?\s]+)", drop.page())}
    paths = drop.request("GET", "/v1/drop/openapi.json").ok()["paths"]
    described = {(method, path) for path in paths for method in paths[path]}
    assert listed - described <= {("get", "/v1/drop/openapi.json")} and len(listed) == 8


def test_a_closing_store_says_so_refuses_deposits_and_hands_out_the_rest(site, key):
    held = site.configure().put(key)
    notice = "We close on 1 May. {url} $(id) <b>"
    retrier = Key()
    retried = site.client().with_header("Idempotency-Key", "1").put(retrier)
    drop = site.configure(closingNotice=notice, refuseDeposits=True)
    assert drop.with_header("Idempotency-Key", "1").put(retrier) == retried

    assert drop.capabilities()["closing_notice"] == notice
    assert drop.capabilities()["accepting_deposits"] is False
    assert refusal(drop.offer(key)) == refusal(drop.offer(key, tier="sealed")) == (409, "CLOSED")
    assert ids(drop.collect(key)) == [held]
    assert drop.delete(key, held) == ["DELETED"]


def test_the_drop_is_off_until_it_is_declared_and_keeps_its_deposits_while_off(site, key):
    def assert_off():
        for node in site.nodes:
            assert node.public.request("GET", "/healthz").status == 200
            gets = ["/", "/.well-known/swarm-store", "/v1/drop/stats", f"/v1/drop/challenge?claim_key={key.claim}"]
            answers = [node.public.request("GET", path) for path in [*gets, "/v1/drop/openapi.json"]]
            posts = ("deposits", "collect", "read", "delete")
            answers += [node.public.request("POST", f"/v1/drop/{path}", json={}) for path in posts]
            assert {(answer.status, answer.json.get("result")) for answer in answers} == {(404, None)}

    assert_off()
    held = site.configure().put(key)
    site.turn_off()
    assert_off()
    assert ids(site.api.get("/v1/dead-drop/export")["deposits"]) == [held]
    assert ids(site.configure().collect(key)) == [held]


def test_one_line_of_relayfabric_yaml_turns_it_on(lab, kind, key):
    site = Site.start(lab, kind, {"public_services": [{"name": "drop", "type": "dead-drop"}]})
    site.wait_page(lambda page: page.status == 200)
    drop = site.client()
    held = drop.put(key)
    assert ids(drop.collect(key)) == [held]
    assert drop.capabilities()["closing_notice"] is None


def test_dev_turns_it_on(lab):
    folder = lab.folder()
    dev = lab.spawn("dev", [built("switchyardd"), "--dev"], cwd=folder)
    dev.wait_until(lambda: "Ctrl-C" in dev.stdout, what="say how to use it")
    url = (folder / ".switchyard/public.url").read_text().strip()
    assert url in dev.stdout

    drop = DropClient([Api(int(url.removeprefix("http://127.0.0.1:")))])
    assert follow_recipe(drop, lab.folder())[1] == "Hello, successor"
    dev.signal(signal.SIGINT)
    assert dev.wait() == 0


def test_the_public_listener_serves_no_admin_route(shared_site):
    node = shared_site.nodes[0]
    paths = node.api.get("/v1/openapi.json")["paths"]
    assert "/v1/dead-drop/export" in paths
    with_the_token = node.public.with_token(node.api.token)
    for path in paths.keys() - {"/healthz"}:
        for method in paths[path]:
            assert with_the_token.request(method.upper(), re.sub(r"\{\w+\}", "x", path)).status == 404, path
    for method, path in (("GET", "export"), ("POST", "import"), ("POST", "takedowns")):
        assert node.api.with_token(None).request(method, f"/v1/dead-drop/{path}").status == 401
