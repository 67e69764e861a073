"""The viewer keeps what a person typed and ticked, and their place in a list. In Chromium."""

import os
from pathlib import Path

from playwright.sync_api import expect

from ledger.web.server import run_viewer, serving
from tests.web.stores import SECRET, active, fill
from tests.web.viewer import listed, press, said, shows
from tests.web.viewer import page as page
from tests.web.viewer import tab as tab
from tests.web.viewer import viewer as viewer


def open_page(page, name):
    page.get_by_label("Pages").get_by_text(name).click()


def type_into(page, name, text):
    with page.expect_response("**/draft"):
        page.fill(f"[name={name}]", text)


def is_on_disk(ledger, text):
    return any(text.encode() in file.read_bytes() for file in ledger.key_dir.rglob("*") if file.is_file())


def test_typed_text_outlasts_a_change_of_tab_or_page_until_it_is_saved_or_cancelled(page, viewer, ledger):
    go = viewer(ledger)
    go("new")
    page.get_by_label("Tags").fill("git")
    page.locator("[name=content]").press_sequentially("Pushed to main.")
    press(page, "A correction")
    expect(page.get_by_label("Mistake")).to_have_value("Pushed to main.")
    page.get_by_label("Correction").fill("Ask first.")
    press(page, "A memory")
    expect(page.locator("[name=content]")).to_have_value("Pushed to main.")
    press(page, "A correction")
    open_page(page, "Sessions")
    go("new")
    expect(page.get_by_label("Correction")).to_have_value("Ask first.")
    press(page, "Save")
    said(page).to_contain_text("Saved")
    assert ledger.get_corrections()["entries"][0]["tags"] == ["git"]

    go("new")
    expect(page.locator("[name=content]")).to_have_value("")
    page.fill("[name=content]", "Never mind.")
    press(page, "Cancel")
    press(page, "Add a memory")
    expect(page.locator("[name=content]")).to_have_value("")
    assert list(ledger.key_dir.rglob("*.draft")) == []


def test_typed_text_outlasts_a_restart_and_leaves_no_secret_behind(page, viewer, ledger):
    text = f"Log in with password={SECRET} on staging."
    with serving(ledger, 0) as access:
        page.goto(access.link)
        press(page, "Add a memory")
        type_into(page, "content", text)
        page.reload()
        expect(page.locator("[name=content]")).to_have_value(text)
    press(page, "Save")
    expect(page.locator("#stopped")).to_contain_text("memseal ui")
    expect(page.locator("#stopped")).to_be_in_viewport()
    with serving(ledger, access.port), page.expect_response("**/draft"):
        press(page, "Save")
    expect(page.locator("[name=content]")).to_have_value(text)
    stored = page.evaluate(
        "async () => JSON.stringify([localStorage, sessionStorage, await indexedDB.databases()])"
    )
    assert "staging" not in stored and not is_on_disk(ledger, SECRET)

    viewer(ledger)("new")
    expect(page.locator("[name=content]")).to_have_value(
        "Log in with password=[redacted password] on staging."
    )
    shows(page).to_contain_text("A suspected secret was not kept")


def test_a_draft_is_erased_with_the_memory_that_it_edits(page, viewer, ledger):
    id = ledger.remember("The zebra is in stall 4.")["id"]
    go = viewer(ledger)
    go(f"replace?id={id}")
    type_into(page, "content", "The zebra is in stall 5.")
    page.reload()
    expect(page.locator("[name=content]")).to_have_value("The zebra is in stall 5.")
    assert is_on_disk(ledger, "The zebra is")
    ledger.forget(id)
    type_into(page, "content", "The zebra is in stall 6.")
    assert not is_on_disk(ledger, "zebra")
    assert go(f"replace?id={id}").status == 404


def test_back_to_the_list_finds_the_row_and_a_new_memory_s_page_starts_at_the_top(page, viewer, ledger):
    fill(ledger, 50)
    page.set_viewport_size({"width": 800, "height": 400})
    go = viewer(ledger)
    page.get_by_text("junk note 17", exact=True).click()
    press(page, "Reinforce")
    said(page).to_contain_text("Reinforced")
    press(page, "← Back to the list")
    expect(page.locator("li:focus")).to_contain_text("junk note 17")
    expect(page.locator("li:focus")).to_be_in_viewport(ratio=1)

    page.keyboard.press("Enter")
    page.locator("#relations").scroll_into_view_if_needed()
    assert page.evaluate("() => scrollY") > 100
    go("new")
    page.fill("[name=content]", "A new one.")
    press(page, "Save")
    said(page).to_contain_text("Saved")
    page.wait_for_load_state()
    assert page.evaluate("() => scrollY") == 0


def test_the_pager_numbers_its_pages_and_leads_back_through_all(page, viewer, ledger):
    fill(ledger, 310)
    go, pager = viewer(ledger), expect(page.get_by_label("More results"))
    for path, label in (("", "Older →"), ("?q=junk", "More →")):
        go(path)
        seen = []
        for number in range(1, 7):
            pager.to_contain_text(f"Page {number} of 7")
            seen.append(page.locator(".list a.text").all_text_contents())
            press(page, label)
        pager.to_contain_text("Page 7 of 7")
        for rows in reversed(seen):
            press(page, "← Previous")
            listed(page).to_have_text(rows)
        pager.not_to_contain_text("Previous")


def test_ticked_rows_are_counted_and_outlast_a_cancel(page, viewer, ledger):
    fill(ledger, 60)
    viewer(ledger)
    boxes, count = page.locator("[name=pick]"), expect(page.locator("#ticked"))
    for number in (30, 32):
        boxes.nth(number).check()
    count.to_have_text("2 selected")
    press(page, "Forget")
    press(page, "Cancel")
    count.to_have_text("2 selected")
    expect(boxes.nth(32)).to_be_checked()
    expect(boxes.nth(32)).to_be_in_viewport()
    press(page, "Archive")
    said(page).to_contain_text("Archived 2 memories")
    count.to_have_text("")
    assert len(active(ledger)) == 58

    page.get_by_label("All 60 that match").check()
    press(page, "Retag")
    press(page, "Cancel")
    count.to_have_text("60 selected")


def test_an_action_that_changed_nothing_is_not_green(page, viewer, ledger):
    ledger.remember("One.")
    viewer(ledger)
    for tone, text in (("good", "Pinned 1 memory."), ("warn", "Nothing was done. 1 did not change")):
        page.get_by_label("This page").check()
        press(page, "Pin")
        expect(page.locator(f"#said .notice.{tone}")).to_contain_text(text)
    expect(page.locator("#said .good")).to_have_count(0)


def test_the_browser_is_started_without_the_link_s_secret(page, ledger, monkeypatch):
    ledger.remember("Only for me.")
    addresses, own_tab = [], page.context.browser.new_page()
    monkeypatch.setattr("webbrowser.open", lambda address: addresses.append(address) or True)
    with serving(ledger, 0) as access:
        run_viewer(ledger, 0, print)
        (address,), (file,) = addresses, Path.home().glob("*.html")
        assert access.secret not in address and access.base not in address
        assert os.name != "posix" or file.stat().st_mode & 0o077 == 0
        own_tab.goto(address, wait_until="commit")
        listed(own_tab).to_have_text(["Only for me."])
        assert not file.exists()
    own_tab.close()
