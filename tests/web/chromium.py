"""A real Chromium for the tests of the viewer and of the verifier page."""

from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

from tests.needs import program

FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
MARKUP = """'"><b id=made><img src=x onerror="document.title='run'"><script>alert(1)</script>"""


@contextmanager
def chromium():
    """Yield a browser. Hold it for one module at most: while it is open, this thread cannot start an asyncio loop."""
    path = program("chromium")
    expect.set_options(timeout=60_000)  # only so that a hang fails a test
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=FLAGS)
        yield browser
        browser.close()


def watch(page, own):
    """Collect what must never happen: a script error, a breach of the page's policy, a load from elsewhere."""
    problems = []
    page.on("pageerror", lambda error: problems.append(str(error)))
    page.on("dialog", lambda dialog: (problems.append(dialog.message), dialog.dismiss()))
    page.on("console", lambda line: "Content Security Policy" in line.text and problems.append(line.text))
    page.on("request", lambda request: request.url.startswith(own) or problems.append(request.url))
    return problems
