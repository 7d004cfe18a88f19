"""Fixtures that open a written page in a browser."""

import shutil
import sys
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright


@pytest.fixture(scope="module")
def browser():
    if sys.platform != "linux":
        pytest.skip("needs Debian's Chromium")
    with sync_playwright() as playwright:
        offline = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--no-proxy-server"]
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=offline)


@pytest.fixture
def visit(browser):
    """Opens a page at a phone's width. Any error, dialog or request fails the test."""
    troubles, page = [], browser.new_page(viewport={"width": 390, "height": 800})
    page.on("console", lambda message: message.type in ("error", "warning") and troubles.append(message.text))
    page.on("pageerror", lambda error: troubles.append(str(error)))
    page.on("dialog", lambda dialog: (troubles.append(dialog.message), dialog.dismiss()))
    page.on("request", lambda request: request.is_navigation_request() or troubles.append(request.url))

    def opened(path):
        page.goto(Path(path).absolute().as_uri())
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
        assert page.evaluate("[...document.links].every(link => document.querySelector(link.hash))")
        return page

    yield opened
    page.close()
    assert troubles == []
