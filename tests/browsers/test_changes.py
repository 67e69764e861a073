"""The viewer's Changes page, and looking back from a date. In Chromium."""

import time
from datetime import UTC, datetime
from urllib.parse import urlencode

from playwright.sync_api import expect

from ledger.web.server import serving
from tests.web.stores import active, fill, holding_builds
from tests.web.viewer import listed, press, shows
from tests.web.viewer import page as page
from tests.web.viewer import tab as tab
from tests.web.viewer import viewer as viewer


def test_each_change_has_a_row_with_its_texts_and_its_session(page, viewer, machine):
    ledger, agent = machine(), machine(agent=True, session="monday", client="editor")
    ledger.archive(fill(ledger, 12))
    old = ledger.remember("Port 80.", ["web"])["id"]
    new = agent.remember("Port 443.", ["web"], supersedes=old)["id"]
    ledger.retag([new], add=["ops"])
    ledger.forget(ledger.remember("A zebra.")["id"])
    ledger.put("cust/1", {"plan": "gold"})
    viewer(ledger)
    page.get_by_role("link", name="Changes").click()
    rows = page.locator(".list > li")
    verbs = ["Put", "Forgot", "Remembered", "Relabelled", "Replaced", "Remembered", "Archived 12 memories"]
    expect(rows.locator("strong")).to_contain_text(verbs)
    expect(rows.nth(0)).to_contain_text("gold")
    expect(rows.nth(1)).to_contain_text("which was forgotten")
    expect(rows.nth(2)).to_contain_text("which was forgotten")
    expect(rows.nth(3)).to_contain_text("web → web, ops")
    assert "zebra" not in page.content()
    rows.nth(4).get_by_text("Its session").click()
    expect(page.get_by_label("Session")).to_have_value("monday")
    listed(page).to_have_text(["Port 80.", "Port 443."])
    shows(page).to_contain_text("by editor")
    page.get_by_text("Port 80.").click()
    press(page, "Who changed it")
    expect(rows.locator("strong")).to_have_text(["Replaced", "Remembered"])
    page.get_by_label("Until").fill("2001-01-01")
    press(page, "Apply")
    shows(page).to_contain_text("No change matches")


def test_a_look_back_is_marked_and_changes_nothing(page, viewer, ledger):
    old = ledger.remember("Port 80.", ["web"])["id"]
    time.sleep(0.002)  # so that no later change has the same time
    ledger.deprecate(old)
    ledger.edit(old, content="Port 443.")
    go, banner = viewer(ledger), expect(page.locator("#past"))
    go("changes")
    page.get_by_text("Look back from here").last.click()
    past = page.url.rpartition("/")[2]
    for step in ("#web", "In recall", "Port 80."):
        banner.to_contain_text("Nothing can be changed here")
        listed(page).to_have_text(["Port 80."])
        expect(page.locator("main form[method=post] button:visible, [name=pick]")).to_have_count(0)
        press(page, step)
    banner.to_be_in_viewport()
    expect(page.locator("#fitness")).to_have_text("1.00")
    expect(page.locator("#act")).to_have_count(0)
    page.get_by_text("Back to today").click()
    expect(page.locator("#fitness")).to_have_text("0.50")
    banner.to_have_count(0)

    assert (
        page.request.post(
            page.url.rpartition("/")[0] + "/apply",
            form={"do": "archive", "all": "on", "back": past},
            headers={"Origin": page.evaluate("() => origin")},
        ).status
        == 400
    )
    assert active(ledger) == ["Port 443."]

    go("")
    page.get_by_text("looking back").click()
    for date, text in (
        ("2001-01-01", "Nothing was remembered yet"),
        (str(datetime.now(UTC).date()), "Port 443."),
    ):
        page.get_by_label("Look back").fill(date)
        press(page, "Apply")
        shows(page).to_contain_text(text)
        banner.to_be_visible()
    assert go("?as_of=soon").status == 400
    expect(page.locator(".notice.bad")).to_contain_text("The date to look back to")


def test_a_moment_that_is_being_prepared_opens_by_itself_without_javascript(page, ledger):
    ledger.remember("Port 80.")
    moment = urlencode({"as_of": ledger.checkpoint(), "q": "port"})
    ledger.remember("Port 443.")
    plain = page.context.browser.new_page(java_script_enabled=False)
    with serving(ledger, 0) as access:
        plain.goto(access.link)
        with holding_builds(ledger):
            plain.goto(f"{plain.url}?{moment}#row")
            expect(plain.locator("h1")).to_have_text("Preparing to look back")
        listed(plain).to_have_text(["Port 80."])
        expect(plain.locator("#q")).to_have_value("port")
    plain.close()
