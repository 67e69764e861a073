"""Every page of the viewer can be used by keyboard alone, and its actions without JavaScript. In Chromium."""

from ledger.web.results import QUEUES
from ledger.web.server import serving
from tests.audit.stamps.test_receipts import show
from tests.web.viewer import deploys as deploys
from tests.web.viewer import page as page
from tests.web.viewer import press, said, shows
from tests.web.viewer import tab as tab
from tests.web.viewer import viewer as viewer

TRACK = """() => {
    for (const each of document.querySelectorAll("details")) each.open = true;
    const controls = document.querySelectorAll("a, button, summary, select, textarea, input");
    const isStop = (each) => each.checkVisibility() && !each.matches("[type=radio]:not(:checked)");
    window.left = new Set([...controls].filter(isStop));
    addEventListener("keyup", () => {
        const focused = document.activeElement;
        if (getComputedStyle(focused).outlineStyle !== "none") left.delete(focused);
    });
    return left.size;
}"""


def test_tab_reaches_every_control_and_shows_where_it_is(page, viewer, ledger, deploys):
    for port in (8080, 9090):
        ledger.remember(f"The staging API listens on port {port}.")
    ledger.remember("Log in with password=Tr0ub4dor&3xK9")
    show(ledger, "deploys", "monday")
    paths = ["?q=staging", "new", *QUEUES, "sessions", "session?session=monday", "spaces", "signers", "audit"]
    paths += ["changes", "projects", "export?count=on", "sql?sql=select+1", f"confirm?do=retag&id={deploys}"]
    go = viewer(ledger)
    for path in [*paths, *(f"{each}?id={deploys}" for each in ("memory", "replace", "forget"))]:
        assert go(path).status == 200
        for _ in range(page.evaluate(TRACK) + 12):  # a date has several stops
            page.keyboard.press("Tab")
        assert page.evaluate("() => [...left].map((each) => each.outerHTML)") == [], path


def test_rows_are_archived_without_javascript(page, ledger):
    for text in ("junk", "wanted"):
        ledger.remember(text)
    plain = page.context.browser.new_page(java_script_enabled=False)
    with serving(ledger, 0) as access:
        plain.goto(access.link)
        plain.get_by_label("Select: junk").check()
        press(plain, "Archive")
        said(plain).to_contain_text("Archived 1 memory")
        plain.get_by_role("link", name="Close").click()
        said(plain).to_have_count(0)
        press(plain, "In recall")
        shows(plain).to_contain_text("1 result")
    plain.close()
