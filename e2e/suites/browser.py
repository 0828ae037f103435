"""Headless Chromium. With SWITCHYARD_E2E_SCREENSHOTS set to a folder, the pages are saved there."""

import os
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from harness import TIMEOUT, installed

QUIET = ["--disable-quic", "--disable-background-networking", "--disable-component-update", "--disable-sync"]
DESK, PHONE = {"width": 1280, "height": 860}, {"width": 375, "height": 740}


@pytest.fixture
def page():
    """Fails the test if a script throws, the CSP stops something, or anything is asked of another host."""
    expect.set_options(timeout=TIMEOUT * 1000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=installed("chromium"), args=QUIET, timeout=120_000)
        page, faults = browser.new_page(viewport=DESK), []
        page.set_default_timeout(TIMEOUT * 1000)
        page.on("pageerror", faults.append)
        page.on(
            "console",
            lambda line: line.type == "error" and "Failed to load" not in line.text and faults.append(line.text),
        )
        page.on("request", lambda request: request.url.startswith("http://127.0.0.1:") or faults.append(request.url))
        yield page
        browser.close()
    assert faults == []


def go(page, title):
    page.get_by_role("navigation").get_by_role("link", name=title, exact=True).click()
    expect(page.get_by_role("heading", level=1)).to_have_text(title)
    expect(page.locator("[aria-busy]")).to_have_count(0)


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def field(page, label):
    """By its whole label, since a part could match something on the page that is still being left."""
    return page.get_by_label(label, exact=True)


def save_screenshot(page, name):
    if folder := os.environ.get("SWITCHYARD_E2E_SCREENSHOTS"):
        file = f"{name.lower().replace(' ', '-')}-{page.viewport_size['width']}.png"
        page.screenshot(path=Path(folder) / file, full_page=True)
