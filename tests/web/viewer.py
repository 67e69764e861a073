"""The viewer in a browser: fixtures, and what a person does on its pages."""

from contextlib import ExitStack
from pathlib import Path
from urllib.parse import urljoin

import pytest
from playwright.sync_api import expect

from ledger.web.server import serving
from tests.web.chromium import chromium, watch
from tests.web.stores import populate

ALARM = "#alarm .verdict.bad"


@pytest.fixture(scope="module")
def tab():
    with chromium() as browser:
        page = browser.new_page(permissions=["clipboard-read", "clipboard-write"])
        yield page, watch(page, "http://127.0.0.1:")


@pytest.fixture
def page(tab):
    page, problems = tab
    problems.clear()
    page.set_viewport_size({"width": 1200, "height": 800})
    yield page
    assert problems == []


@pytest.fixture
def viewer(page):
    """Open a store's viewer through its link, and return a function that goes to one of its pages."""
    with ExitStack() as stack:

        def open_viewer(ledger):
            page.goto(stack.enter_context(serving(ledger, 0)).link)
            base = page.url
            return lambda path: page.goto(base + path)

        yield open_viewer
        page.goto("about:blank")


@pytest.fixture
def deploys(ledger, machine, tmp_path):
    return populate(ledger, machine("ben"), tmp_path)


def fetch(page, path):
    """Return a page's status and HTML. That is far cheaper than showing it."""
    answer = page.request.get(urljoin(page.url, f"./{path}"))
    return answer.status, answer.text()


def listed(page):
    return expect(page.locator(".list a.text"))


def press(page, name):
    page.locator("main").locator("button, a").get_by_text(name, exact=True).first.click()
    page.wait_for_load_state()  # the keys work once the script has run


def keys(page, *names):
    """Press keys, of which the last loads a page."""
    with page.expect_navigation():
        for name in names:
            page.keyboard.press(name)


def download(page, name):
    with page.expect_download() as started:
        press(page, name)
    return Path(started.value.path())


def said(page):
    """What the last action had to say."""
    return expect(page.locator("#said"))


def shows(page):
    return expect(page.locator("main"))
