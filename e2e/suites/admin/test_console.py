"""The console, in headless Chromium."""

import re

import pytest
from playwright.sync_api import expect

from harness import (
    EXTENSIONS,
    DropClient,
    Key,
    adapter,
    dead_drop,
    manifests,
    policy,
    public_service,
    route,
    wait_equal,
    wait_for,
)
from harness.sites import Site, connect, federation_peer
from harness.sites import lone as listening
from suites.admin.common import HOSTILE, holder, wait_audited
from suites.browser import DESK, PHONE, button, field, go, save_screenshot
from suites.federation.common import inward
from suites.support import apply, config, dead, offer, plain, wait_fate, wait_health

PAGES = [
    "Overview",
    "Adapters",
    "Queues",
    "Trace",
    "Routes",
    "Peers",
    "Identity links",
    "Public services",
    "Dead drop",
    "Audit",
]


def sign_in(page, node, token):
    page.goto(node.url)
    field(page, "Token").fill(token)
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", level=1)).to_have_text("Overview")


def test_starting_a_link_says_that_each_side_gets_a_code(lab, page):
    node = lab.node(config(plugins={"radio": {}, "phone": {}}))
    apply([node], route("named", ["radio:chat", "phone:chat"], ["api:out"], identityMode="linked"))
    sides = [node.plugin(name, EXTENSIONS, capabilities={"direct_messages": True}) for name in ("radio", "phone")]
    sign_in(page, node, holder(node, "viewer", "identity-admin").token)

    go(page, "Identity links")
    for label, text in {"Requester": "radio:ann", "Target": "phone:anna", "Shown as": "Ann"}.items():
        field(page, label).fill(text)
    button(page, "Send codes").click()

    expect(page.get_by_text("A code is on its way to each side.")).to_be_visible()
    assert [side.next("send_direct")["native_ref"] for side in sides] == ["ann", "anna"]


def test_an_operator_watches_a_message_cross_retries_a_dead_letter_and_edits_a_route(lab, page, store):
    node = lab.node(config(plugins={"radio": {}, "phone": {}}), store=store)
    apply([node], route("field", ["radio:chat"], ["phone:ops"]))
    radio, phone = node.plugin("radio", EXTENSIONS), node.plugin("phone", EXTENSIONS)
    sign_in(page, node, holder(node, "operator", "route-admin", name="ann").token)

    expect(page.get_by_text("Live.")).to_be_visible()
    radio.submit("chat", "MARKER one", sender="MARKER")
    phone.settle(phone.next())
    for edge in ("radio to field", "field to phone"):
        expect(page.locator(f"[data-edge='{edge}']")).to_contain_text("1/min")

    radio.submit("chat", "MARKER two")
    phone.settle(phone.next(), "rejected", reason="DESTINATION_UNKNOWN")
    expect(page.locator("[data-edge='field to phone']")).to_contain_text("1 dead")
    page.get_by_role("link", name="1 dead letter").click()
    letter = page.get_by_role("row").filter(has_text="DESTINATION_UNKNOWN")
    expect(letter).to_contain_text("The adapter has no such endpoint")
    letter.get_by_role("link").click()
    expect(page.get_by_role("listitem")).to_contain_text(
        ["Accepted from radio:chat", "Queued for phone:ops", "dead letter"]
    )
    assert "MARKER" not in page.content()
    button(page, "Retry").click()
    phone.settle(again := phone.next())
    assert again["body"].endswith("MARKER two")
    expect(page.get_by_role("listitem").last).to_contain_text("delivered")
    wait_audited(node, "queue.changed", actor="token:ann")

    go(page, "Routes")
    page.get_by_role("link", name="field").click()
    field(page, "Destinations").fill("phone:ops\r\n api:log \n")
    button(page, "Test").click()
    expect(page.get_by_role("region", name="Policy test")).to_contain_text(
        re.compile("deliver api:log.*Road closed", re.S)
    )
    assert node.api.get("/v1/routes")["routes"][0]["destinations"] == ["phone:ops"]
    button(page, "Save").click()
    expect(page.get_by_text("Saved as generation 2")).to_be_visible()
    radio.submit("chat", "three")
    assert node.api.receive("log", 1)[0]["body"].endswith("three")
    wait_audited(node, "route.changed", actor="token:ann", subject="Route/field")


def test_the_editor_loses_no_field_and_overwrites_nobodys_change(lone, page):
    rich = route(
        "r", ["api:a"], ["api:b"], allowEcho=True, match={"types": ["text"]}, render={"tag": "none", "maxChars": 99}
    )
    lone.api.apply(manifests(rich))
    spec = lambda: lone.api.get("/v1/resources/route/r")["resource"]["spec"]  # noqa: E731
    before = spec()
    page.on("dialog", lambda dialog: dialog.accept())
    sign_in(page, lone, lone.api.token)
    page.goto(f"{lone.url}/console/#/routes/r")

    field(page, "Destinations").fill("api:+")
    button(page, "Save").click()
    expect(page.get_by_role("alert")).to_contain_text("wildcard")
    field(page, "Destinations").fill("api:c, api:d")
    button(page, "Save").click()
    expect(page.get_by_role("alert")).to_contain_text("looks like a list")
    field(page, "Destinations").fill("api:c")
    button(page, "Save").click()
    expect(page.get_by_text("Saved as")).to_be_visible()
    assert spec() == before | {"destinations": ["api:c"]}

    lone.api.apply(manifests(route("r", ["api:a"], ["api:theirs"])))
    button(page, "Save").click()
    expect(page.get_by_role("alert")).to_contain_text("Somebody has changed this route")
    go(page, "Overview")
    go(page, "Routes")
    button(page, "Go back to this").last.click()
    # Its question comes after a request, and Playwright answers one only while it is waiting itself.
    expect(page.get_by_text("Went back to")).to_be_visible()
    assert spec() == before

    page.get_by_role("link", name="New route").click()
    for label, value in [("Name", "r"), ("Sources", "api:x"), ("Destinations", "api:y")]:
        field(page, label).fill(value)
    button(page, "Save").click()
    expect(page.get_by_role("alert")).to_contain_text("already a route of that name")
    page.goto(f"{lone.url}/console/#/routes/r")
    button(page, "Delete").click()
    wait_equal(lambda: lone.api.request("GET", "/v1/resources/route/r").status, 404)


def test_what_a_file_or_kubernetes_owns_is_read_only_and_can_still_be_tested(lone, page):
    desired = {
        "resource": {"kind": "Route", "name": "k"},
        "manifest": route("k", ["api:k"], ["api:out"]),
        "revision": "1",
    }
    lone.api.post("/v1/resources/sync", {"put": [desired], "keep": []})
    sign_in(page, lone, lone.api.token)
    for name, remedy in [("k", "kubectl"), ("loop", "own file")]:
        page.goto(f"{lone.url}/console/#/routes/{name}")
        expect(page.get_by_role("region", name=f"Route {name}")).to_contain_text(remedy)
        expect(field(page, "Destinations")).to_be_disabled()
        expect(button(page, "Save")).to_have_count(0)
        button(page, "Test").click()
        expect(page.get_by_role("heading", name=f"On {name}")).to_be_visible()


def test_a_viewer_is_offered_nothing_more_and_is_put_out_when_the_token_is_revoked(lone, page):
    lone.api.apply(manifests(policy("closed", action="deny")))
    wait_fate(lone, lone.api.send("api:in", "x")["id"], dead("POLICY_DENIED"))
    page.goto(lone.url)
    field(page, "Token").fill("swy_wrong")
    button(page, "Sign in").click()
    expect(page.get_by_role("alert")).to_contain_text("The token is unknown")

    viewer = holder(lone, "viewer", name="vera")
    sign_in(page, lone, viewer.token)
    page.reload()
    go(page, "Queues")
    expect(page.get_by_text("POLICY_DENIED")).to_be_visible()
    expect(page.get_by_role("button", name=re.compile("Retry|Purge"))).to_have_count(0)
    expect(page.get_by_role("link", name="Audit")).to_have_count(0)
    assert page.evaluate("[document.cookie, localStorage.length, sessionStorage.length]") == ["", 0, 0]
    lone.api.delete("/v1/tokens/vera")
    expect(page.get_by_text("The session has ended")).to_be_visible()


def test_it_works_by_keyboard_alone_and_keeps_the_focus_while_it_refreshes(lone, page):
    lone.api.apply(manifests(policy("closed", action="deny")))
    wait_fate(lone, lone.api.send("api:in", "x")["id"], dead("POLICY_DENIED"))
    lone.api.delete("/v1/resources/policy/closed")

    def tab_to(text):
        for _ in range(60):
            page.keyboard.press("Tab")
            if page.evaluate("document.activeElement.textContent") == text:
                return
        raise AssertionError(f"the Tab key never reached {text}")

    page.goto(lone.url)
    expect(field(page, "Token")).to_be_focused()
    page.keyboard.type(lone.api.token + "\n")
    expect(page.get_by_text("dead letter", exact=True)).to_be_visible()
    tab_to("1dead letter")
    page.keyboard.press("Enter")
    expect(button(page, "Retry")).to_be_visible()
    tab_to("Retry")
    lone.api.apply(
        manifests(route("other", ["api:a"], ["api:b"]), policy("closed", {"routes": ["other"]}, action="deny"))
    )
    lone.api.send("api:a", "a second dead letter")
    expect(button(page, "Retry")).to_have_count(2)
    page.keyboard.press("Enter")
    assert lone.api.receive("out", 1)[0]["body"] == "x"
    tab_to("Sign out")
    page.keyboard.press("Enter")
    expect(field(page, "Token")).to_be_visible()
    page.reload()
    expect(field(page, "Token")).to_be_visible()


def test_it_says_when_the_node_is_gone_and_carries_on_when_it_is_back(lone, page):
    sign_in(page, lone, lone.api.token)
    expect(page.get_by_text("Live.")).to_be_visible()
    lone.kill()
    expect(page.get_by_role("alert").first).to_contain_text("The node did not answer")
    expect(page.get_by_text("Traffic is not being counted")).to_be_visible()
    lone.start()
    expect(page.get_by_text("Live.")).to_be_visible()
    expect(page.get_by_role("alert")).to_have_count(0)


def test_hostile_text_stays_text(lab, page):
    markup = "<img src=x onerror=alert(1)>"
    node = lab.node(config(plain("r", "radio:in phone:in", "api:out"), node={"name": markup}))
    radio = node.plugin("radio", EXTENSIONS, version=HOSTILE)
    radio.send({"t": "health", "state": "down", "detail": HOSTILE})
    node.api.apply(manifests(route("odd", ["api:<i>"], ["api:<script>alert(1)"])))
    node.api.send("api:<i>", "x")
    wait_health(node, "radio", "down")
    sign_in(page, node, node.api.token)

    seen = ""
    for title in PAGES:
        go(page, title)
        expect(page.locator("main").locator("img, b, i, script")).to_have_count(0)
        seen += page.locator("body").text_content()
    assert markup in seen and "<script>" in seen and "\x1b" not in seen and "\u202e" not in seen
    page.goto(f"{node.url}/console/#/trace/{markup}")
    expect(page.get_by_role("alert")).to_be_visible()
    csp = node.api.request("GET", "/console/").headers["content-security-policy"]
    assert "default-src 'none'" in csp and "unsafe" not in csp


def busy_site(lab):
    """A node with something to show on every page, and a function that sends a little of everything."""
    names = ["meshtastic", "meshcore", "signal", "mqtt"]
    node = lab.node(config(node={"name": "pasadena"}, limits={"per_sender": {"messages_per_minute": 600}}), public=True)
    here, ridge = Site("pasadena", [node]), listening(lab, "ridge")
    ridge.apply(inward())
    connect(here, ridge)
    apply(
        [node],
        *[adapter(name, **({"airtime": {"perHour": "180s"}} if name == "meshtastic" else {})) for name in names],
        route("field-to-ops", ["meshtastic:longfast", "meshcore:public"], ["signal:ops", "fed:ridge/in"]),
        route("ops-to-field", ["signal:ops"], ["meshtastic:longfast"]),
        route("sensors", ["meshcore:sensors"], ["mqtt:sensors"]),
        route("weather", ["api:weather"], ["signal:alerts", "mqtt:alerts"]),
        route("in", [], ["signal:ops"]),
        federation_peer("coast"),
        public_service("chat", [*names, "api", "fed"], [*names, "fed"]),
        dead_drop(),
    )
    node.api.post("/v1/federation/peers/coast/invites", {"addresses": ["hub.example.org:4433"]})
    able = {"text": True, "groups": True, "direct_messages": True}
    plugins = {name: node.plugin(name, EXTENSIONS, settle=True, capabilities=able) for name in names}
    plugins["meshtastic"].send({"t": "health", "state": "healthy", "airtime": {"tariff": {"steps": [[200, 1400]]}}})
    plugins["meshtastic"].send({"t": "gauges", "gauges": {"rssi": -97.0, "snr": 4.25, "channel_utilization": 11.5}})
    plugins["mqtt"].send({"t": "health", "state": "down", "detail": "the broker refused the connection"})
    signal = plugins["signal"]
    signal.handlers["send"] = lambda send: signal.settle(
        send, *(["rejected"] if send["endpoint"] == "alerts" else []), reason="DESTINATION_UNKNOWN"
    )
    wait_health(node, "mqtt", "down")
    links = [{"requester": "meshtastic:!a1b2c3d4", "target": "signal:+15550104477", "display_name": "Jascha"}]
    node.api.post("/v1/identities/import", {"links": links})
    wait_for(lambda: DropClient([node.public]).offer(Key()).status < 300, what="the drop to open")
    offer(node, "api:wether", "a typo")
    troubled = node.api.send("api:weather", "High wind from 16:00")["id"]

    def chatter():
        for name, endpoint, count in [
            ("meshtastic", "longfast", 9),
            ("meshcore", "public", 4),
            ("meshcore", "sensors", 6),
            ("signal", "ops", 3),
        ]:
            for number in range(count):
                plugins[name].submit(endpoint, f"message {number}")

    return node, troubled, chatter


@pytest.mark.parametrize("screen", [DESK, PHONE], ids=["desk", "phone"])
def test_every_page_shows_its_subject_and_fits_the_screen(lab, page, screen):
    node, troubled, chatter = busy_site(lab)
    page.set_viewport_size(screen)

    def look(name, *texts):
        for text in texts:
            expect(page.locator("main")).to_contain_text(text)
        expect(page.get_by_role("alert")).to_have_count(0)
        assert page.evaluate("document.documentElement.scrollWidth") <= screen["width"], name
        save_screenshot(page, name)

    page.goto(node.url)
    look("sign-in", "Token")
    sign_in(page, node, holder(node, name="jascha").token)
    expect(page.get_by_text("Live.")).to_be_visible()
    chatter()
    look("Overview", "13/min", "3/min", "6 waiting", "3 of 4", "the broker refused the connection")
    expected = {
        "Adapters": ["-97", "in the last hour", "The broker refused"],
        "Queues": ["DESTINATION_UNKNOWN", "mqtt:sensors"],
        "Trace": ["NO_ROUTE"],
        "Routes": ["field-to-ops", "Route/weather created"],
        "Peers": ["ridge", "connected", "Its invite expires"],
        "Identity links": ["Jascha", "signal:****"],
        "Public services": ["meshtastic", "600 a minute"],
        "Dead drop": ["1held now"],
        "Audit": ["token:jascha", "session.changed"],
    }
    assert list(expected) == PAGES[1:]
    for title, texts in expected.items():
        go(page, title)
        look(title, *texts)
    button(page, "Verify the chain").click()
    expect(page.get_by_text("is intact")).to_be_visible()
    page.goto(f"{node.url}/console/#/trace/{troubled}")
    look("timeline", "cannot reach its network", "Expires for")
    page.goto(f"{node.url}/console/#/routes/field-to-ops")
    button(page, "Test").click()
    look("editor", "On field-to-ops")
    page.goto(f"{node.url}/docs")
    field(page, "Find an operation").fill("/v1/queue")
    page.get_by_text("/v1/queue/retry").click()
    page.get_by_text("Selector", exact=True).click()
    look("docs", "delivery_id", "It takes the role operator")
    page.get_by_role("link", name="Public API").click()
    look("docs-public", "/v1/drop/deposits")
