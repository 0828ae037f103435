"""The participants' page, in headless Chromium."""

from playwright.sync_api import expect

from harness import wait_equal
from harness.mail import schema_faults
from harness.sites import Site
from suites.browser import PHONE, button, field, go, save_screenshot
from suites.mail.people import Person, open_mail

MARKDOWN = """# Road *report*

<script>alert(1)</script><img src=x onerror=alert(2)>

[map](https://maps.example/a) [trap](javascript:alert(3)) ![pixel](https://spy.example/p.png)
"""


def sign_in(page, url, words):
    page.goto(f"{url}/mail")
    field(page, "Mnemonic").fill(words)
    page.keyboard.press("Enter")


def test_a_participant_accepts_reads_replies_and_revokes(page, home, ann, bob):
    sent, bodies = ann.send(bob, MARKDOWN, "--markdown", "--greeting", "<b>hi</b>"), []
    page.on("request", lambda request: bodies.append(f"{request.url} {request.headers} {request.post_data}"))
    sign_in(page, home.node.public_url, "zoo " * 12)
    expect(page.get_by_role("alert")).to_contain_text("not enrolled")
    sign_in(page, home.node.public_url, bob.words.read_text().upper())
    page.get_by_role("link", name="Somebody asks").click()
    expect(page.get_by_role("cell", name="<b>hi</b>")).to_be_visible()
    save_screenshot(page, "mail-requests")
    button(page, "Accept").click()
    ann.wait_state(sent, "delivered")

    go(page, "Inbox")
    save_screenshot(page, "mail-inbox")
    page.get_by_role("link", name="Road").click()
    letter = page.get_by_role("article")
    expect(letter.locator("h3 em")).to_have_text("report")
    expect(letter).to_contain_text("<script>alert(1)</script>")
    assert letter.locator("script, img").count() == 0
    assert [it.get_attribute("href") for it in letter.locator("a").all()] == [
        "https://maps.example/a",
        "https://spy.example/p.png",
    ]
    assert bob.inbox(unread="true") == []
    save_screenshot(page, "mail-message")

    page.get_by_role("link", name="Reply").click()
    field(page, "Message").fill("Zażółć, \u2028 received")
    page.set_viewport_size(PHONE)
    save_screenshot(page, "mail-compose")
    button(page, "Send").click()
    expect(page.get_by_text("waiting-for-contact-permission")).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
    ann.accept(bob)
    expect(page.get_by_text("delivered")).to_be_visible()
    assert [it["parent"] for it in ann.messages(folder="inbox")] == [sent]

    go(page, "Contacts")
    page.once("dialog", lambda dialog: dialog.accept())
    button(page, "Revoke").click()
    wait_equal(bob.contacts, {ann.handle: "revoked"})
    (grant,) = bob.get("contacts")["contacts"][0]["grants"]
    assert schema_faults(grant["passport"]) == schema_faults(grant["revocation"]) == []
    assert not [body for body in bodies if " ".join(bob.words.read_text().split()[:3]) in body.lower()]
    assert page.evaluate("localStorage.length + sessionStorage.length + document.cookie.length") == 0


def test_an_administrator_gets_no_mailbox_and_a_rebuild_shows_a_banner(page, lab):
    site = open_mail(Site("home", [lab.node(store="postgres")]))
    ann, bob = Person(lab, site, "ann"), Person(lab, site, "bob")
    ann.befriend(bob)
    page.goto(site.node.url)
    field(page, "Token").fill(site.api.token)
    page.keyboard.press("Enter")
    page.get_by_role("link", name="Mail").click()
    expect(field(page, "Mnemonic")).to_be_visible()
    assert page.evaluate("fetch('../v1/messaging/messages').then((answer) => answer.status)") == 401

    with site.node.database.locked("mail_facts"):
        site.node.ctl("mail", "reindex")
        sign_in(page, site.node.url, bob.words.read_text())
        expect(page.get_by_text("rebuilding its index")).to_be_visible()
    expect(page.get_by_role("link", name="hello")).to_be_visible()
    expect(page.get_by_text("rebuilding its index")).to_have_count(0)
