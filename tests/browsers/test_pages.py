"""Every page and action of the viewer, in Chromium."""

import json
import re
import shutil
import threading
from pathlib import Path
from urllib.parse import quote

import pytest
from playwright.sync_api import expect

from ledger.proof.verifier.main import main as verify
from ledger.web import auditor
from ledger.web.results import QUEUES
from tests.sync.sharing import exported
from tests.web.chromium import MARKUP
from tests.web.stores import DEPLOYS, alter, edit, populate
from tests.web.viewer import ALARM, download, fetch, listed, press, said
from tests.web.viewer import deploys as deploys
from tests.web.viewer import page as page
from tests.web.viewer import tab as tab
from tests.web.viewer import viewer as viewer

PAGES = ["", "new", *QUEUES, "changes", "sessions", "projects", "spaces", "signers", "audit", "export", "sql"]


def test_an_empty_store_explains_itself_and_is_not_created(page, viewer, ledger):
    viewer(ledger)
    expect(page.locator("#seal")).to_have_text("No store yet")
    expect(page.locator("main")).to_contain_text("Nothing is remembered yet")
    for path in [*PAGES, "sql?sql=select+*+from+memories"]:
        status, html = fetch(page, path)
        assert status == 200 and ">No store yet</a>" in html, path
    assert fetch(page, "memory?id=mem_0")[0] == fetch(page, "nowhere")[0] == 404
    assert not ledger.data_dir.exists()


def test_search_filters_and_lists(page, viewer, ledger, deploys):
    go = viewer(ledger)
    listed(page).to_have_count(9)
    expect(page.locator(".list li", has_text="Refunds")).to_contain_text("Signed by Ben")
    expect(page.locator(".list li", has_text="every Friday")).to_contain_text("Replaced")
    page.keyboard.press("/")
    page.keyboard.type("friday\n")
    press(page, "Show them")
    listed(page).to_contain_text(["deploys every Friday.", "every Tuesday"])  # with its later look-alike

    go("")
    page.get_by_text("#database").first.click()
    listed(page).to_have_count(3)
    page.get_by_label("Type").select_option("antipattern")
    press(page, "Apply")
    listed(page).to_have_text([re.compile("Never run")])
    page.get_by_label("Until").fill("2001-01-01")
    press(page, "Apply")
    expect(page.locator("main")).to_contain_text("No memory matches")
    assert go("?since=soon&q=kept").status == 400
    expect(page.locator("#q")).to_have_value("kept")

    page.get_by_role("link", name="Review").click()
    press(page, "At risk")
    listed(page).to_have_text([re.compile("staging database")])
    press(page, "Promotions")
    expect(page.locator(".list")).to_contain_text("Move to CLAUDE.md")
    press(page, "Corrections")
    expect(page.locator(".list")).to_contain_text("Tests own their data.")
    page.get_by_role("link", name="Signers").click()
    expect(page.locator("main h2")).to_contain_text(["me", "Ben"])
    assert page.locator("pre").all_text_contents()[:2] == [ledger.key(), ledger.checkpoint()]


def test_a_long_timeline_is_paged(page, viewer, ledger):
    for number in range(53):
        ledger.remember(f"note {number}", ["kept"] if number else [])
    viewer(ledger)("?tag=kept")
    listed(page).to_have_count(50)
    press(page, "Older →")
    listed(page).to_have_text(["note 2", "note 1"])


def test_a_memory_shows_its_history_relations_and_path(page, viewer, ledger, deploys):
    viewer(ledger)
    page.get_by_text(DEPLOYS).click()
    fitness = page.locator("#history td:last-child")
    expect(fitness).to_have_text(["0.90", "0.80", "0.70", "0.60", "0.50", "1.00"])
    heights = [float(dot.get_attribute("cy")) for dot in page.locator(".plot .dot").all()]
    assert heights == [10, 70, 58, 46, 34, 22]
    size = ledger.status()["logs"][0]["size"]
    spans = ["records 16–" + str(size - 1), "records 8–15", "records 0–3", "records 4–5", "record 7"]
    assert page.locator(".path .sibling + text").all_text_contents() == spans
    assert ledger.get_memory(deploys)["leafHash"][:16] in page.text_content(".path")
    assert verify([str(download(page, "Download proof")), "--key", ledger.key()]) == 0
    page.locator("#relations").get_by_text("every Friday").click()
    page.get_by_text("a newer memory").click()
    expect(page.locator(".content")).to_have_text(DEPLOYS)


def test_reinforce_deprecate_replace_and_forget(page, viewer, ledger):
    old = ledger.remember("\nUse port 80.\nAlways.", ["a, b", "c"], category="config", project="site")["id"]
    duplicate = ledger.remember("Use port 443.\nAlways.")["id"]
    viewer(ledger)(f"memory?id={old}")
    press(page, "Deprecate")
    expect(page.locator("#fitness")).to_have_text("0.50")
    page.get_by_role("button", name="Reinforce").press("Enter")
    expect(page.locator("#fitness")).to_have_text("0.60")
    page.reload()
    assert ledger.get_memory(old)["fitness"] == 0.6

    press(page, "Replace")
    expect(page.locator("[name=content]")).to_have_value("\nUse port 80.\nAlways.")
    page.fill("[name=content]", "  ")
    page.get_by_label("Category").fill("system")
    press(page, "Save and replace")
    expect(page.locator(".notice.bad")).to_be_visible()
    page.fill("[name=content]", "Use port 443.\nAlways.")
    press(page, "Save and replace")
    expect(page.get_by_role("status")).to_contain_text("Saved")
    new = ledger.get_memory(ledger.get_memory(old)["supersededBy"])
    kept = new["content"], new["tags"], new["category"], new["project"]
    assert kept == ("Use port 443.\nAlways.", ["a, b", "c"], "system", "site")

    press(page, "Forget")
    press(page, "Keep it")
    assert ledger.verify(new["id"])["status"] == "ok"
    press(page, "Forget")
    press(page, "Forget for good")
    said(page).to_contain_text(f"may remain in {duplicate} (same text)")
    assert ledger.verify(new["id"])["status"] == "forgotten"
    page.get_by_role("link", name="Audit").click()
    expect(page.locator("#findings")).to_contain_text("Everything is verified")


def test_an_export_passes_the_verifier_that_comes_with_it(page, viewer, ledger, deploys, tmp_path):
    earlier = ledger.checkpoint()
    ledger.remember("Later.")
    go = viewer(ledger)
    go("export")
    page.get_by_text("More for signed bundles").click()
    page.fill("[name=extends]", "not a checkpoint")
    press(page, "Count what matches")
    expect(page.locator(".notice.bad")).to_be_visible()
    page.fill("[name=extends]", earlier)
    page.get_by_label("Tag").fill("database")
    press(page, "Count what matches")
    bundle = download(page, "Download")
    assert len(json.loads(bundle.read_bytes())["entries"]) == 3
    verifier = Path(shutil.copy(download(page, "Download the verifier"), tmp_path / "verifier.html"))

    go(f"memory?id={deploys}")
    press(page, "Export")
    page.get_by_label("JSON Lines").check()
    press(page, "Count what matches")
    assert json.loads(download(page, "Download").read_bytes())["content"] == DEPLOYS

    offline = page.context.browser.new_page(offline=True)
    offline.goto(verifier.as_uri())
    offline.fill("#keys", ledger.key())
    offline.fill("#earlier", earlier)
    offline.set_input_files("#file", bundle)
    expect(offline.locator("[data-exit='0']")).to_contain_text("It extends the earlier checkpoint")
    offline.close()


def test_the_sql_console_reads_and_cannot_write(page, viewer, ledger, deploys):
    ledger.execute("CREATE TABLE mine (note)")
    viewer(ledger)("sql")
    expect(page.locator(".schema")).to_contain_text("mine")
    page.fill("textarea", "SELECT content, NULL AS nothing_ FROM memories WHERE category = 'decision'")
    page.keyboard.press("Control+Enter")
    expect(page.locator(".rows td")).to_have_text([DEPLOYS, "NULL"])
    page.fill("textarea", "INSERT INTO mine VALUES (1)")
    press(page, "Run")
    expect(page.locator(".notice.bad")).to_be_visible()
    expect(page.locator("textarea")).to_have_value("INSERT INTO mine VALUES (1)")
    assert ledger.query("SELECT * FROM mine")["rows"] == []


def test_an_altered_record_raises_the_alarm_on_every_page(page, viewer, ledger, deploys, tmp_path):
    go = viewer(ledger)
    expect(page.locator("#seal")).to_contain_text("Intact")
    backup = exported(ledger, tmp_path / "backup.json")
    alter(ledger, "nightly", "FORGED")
    go(f"memory?id={deploys}")
    expect(page.locator(ALARM)).to_be_in_viewport()
    for path in [f"memory?id={deploys}", *PAGES, "?q=staging", "sql?sql=select+content+from+memories"]:
        html = fetch(page, path)[1]
        assert "tampered with or damaged" in html and "FORGED" not in html and "this reply" not in html, path
    go("")
    page.locator(".list li").last.scroll_into_view_if_needed()
    assert page.evaluate("() => scrollY") > 100
    expect(page.locator(ALARM)).to_be_in_viewport(ratio=0.9)

    go("export?count=on")
    page.locator("#counted button").click()
    expect(page.locator(".notice.bad")).to_contain_text("altered or missing")
    assert b"FORGED" not in download(page, "Download it anyway").read_bytes()

    page.get_by_text("See what failed").click()
    page.locator(".list.bad .meta a").click()
    expect(page.locator("h1")).to_have_text("This memory is withheld")
    assert "FORGED" not in page.content()
    page.set_input_files("[type=file]", backup)
    press(page, "Import the bundle")
    expect(page.locator(".content")).to_contain_text("nightly")
    expect(page.locator("#seal")).to_contain_text("Intact")
    expect(page.locator(ALARM)).to_have_count(0)


@pytest.mark.parametrize("damage", ["swapped", "unreadable"])
def test_a_store_that_cannot_be_read_still_has_its_pages(page, viewer, ledger, damage):
    ledger.remember("A secret.")
    if damage == "swapped":
        edit(ledger, "UPDATE logs SET key = 'another'")
    else:
        file = Path(ledger.status()["store"])
        ledger.close()
        file.write_bytes(b"not a database" * 1000)
    go = viewer(ledger)
    for path in PAGES:
        status, html = fetch(page, path)
        assert status in (200, 409) and "tampered with or damaged" in html, path
    go("audit")
    expect(page.locator(ALARM)).to_be_visible()
    expect(page.locator("#findings")).to_contain_text("memseal re")


def test_a_long_audit_shows_its_progress_and_then_its_result(page, viewer, ledger, monkeypatch):
    ledger.remember("As written.")
    alter(ledger, "written", "altered")
    # Holds the real audit at its first report, as a large store would.
    advance, held = auditor.Auditor._advance, threading.Event()
    monkeypatch.setattr(auditor.Auditor, "_advance", lambda *given: (advance(*given), held.wait(60)))
    monkeypatch.setattr(auditor, "_SMALL_STORE", 0)
    viewer(ledger)("audit")
    expect(page.locator("#findings")).to_contain_text("1 of 1")
    expect(page.get_by_role("progressbar")).to_be_visible()
    held.set()
    expect(page.locator("#findings")).to_contain_text("is not what was signed")
    expect(page.get_by_role("progressbar")).to_have_count(0)

    ledger.forget("#0")
    press(page, "Audit now")
    expect(page.locator("#findings")).to_contain_text("Everything is verified")
    expect(page.locator(ALARM)).to_have_count(0)


def test_a_salvaged_memory_is_marked_unverified(page, viewer, machine):
    ledger = machine()
    ledger.remember("From the wreck.")
    edit(ledger, "UPDATE logs SET checkpoint = ''; DELETE FROM leaves")
    alter(ledger, '"fact"', '"context"')
    ledger.recover(salvage=True)
    viewer(ledger)
    expect(page.locator(".list li")).to_contain_text("Unverified")
    page.get_by_text("From the wreck.").click()
    expect(page.locator(".notice.warn")).to_contain_text("Salvaged from a damaged store")


def test_markup_stays_text_and_nothing_overflows_a_phone(page, viewer, ledger, machine, tmp_path):
    deploys = populate(ledger, machine("ben"), tmp_path, name=MARKUP)
    text = f"</textarea>{MARKUP}{{{{ 7 * 7 }}}}" + "w" * 300
    marked = ledger.remember(text, [MARKUP, "w" * 256], category=MARKUP, project=MARKUP)["id"]
    for port in (1, 2):
        ledger.remember(f"{MARKUP} listens on port {port}")
    ledger.relate(marked, deploys, MARKUP)
    ledger.log_correction(MARKUP, MARKUP, lesson=MARKUP)
    quoted = quote(MARKUP)
    statement = quote(f"SELECT content AS [{MARKUP}] FROM memories")
    paths = ["", f"?q={quoted}&tag={quoted}", "corrections", "signers", f"sql?sql={statement}"]
    paths += [f"{path}?id={marked}" for path in ("memory", "replace", "forget")]
    paths += [
        "look-alikes",
        f"confirm?do=retag&pick={marked}",
        f"session?session={ledger.get_memory(marked)['session']}",
    ]
    keyed = ledger.put(MARKUP + "w" * 300, {MARKUP: text})["id"]
    paths += ["changes", "projects", "?kind=keyed", f"memory?id={keyed}", f"?as_of={quoted}"]
    paths += [f"memory?id={deploys}", f"memory?id={quote(MARKUP[:14])}"]
    page.set_viewport_size({"width": 360, "height": 700})
    go = viewer(ledger)
    for path in [*paths, "audit", "sessions", f"export?tag={quoted}&count=on"]:
        go(path)
        assert path not in paths or "<b id=made>" in page.text_content("main"), path
        assert page.locator("#made, img, main script").count() == 0, path
        assert page.evaluate("() => document.documentElement.scrollWidth") == 360, path
    go(f"memory?id={marked}")
    assert page.text_content(".content") == text


def test_looking_is_not_an_access_even_beside_an_agent(page, viewer, machine):
    agent = machine(agent=True)
    memory = agent.remember("Seen by a person.")["id"]
    viewer(agent)("?q=person")
    page.get_by_text("Seen by a person.").click()
    expect(page.locator("#uses")).to_have_text("0")
    assert agent.get_memory(memory)["accessCount"] == 0
    agent.recall("person")
    agent.flush()
    page.reload()
    expect(page.locator("#history")).to_contain_text("Used 1 time")


def test_two_viewers_share_a_browser_but_no_cookie(page, viewer, machine):
    viewers = {}
    for name in ("first", "second"):
        ledger = machine(name)
        ledger.remember(name)
        viewers[name] = viewer(ledger)
    for name, go in viewers.items():
        assert go("").request.all_headers()["cookie"].count("memseal=") == 1
        listed(page).to_have_text([name])
    # What any other server on this machine would be sent.
    outside = go("../")
    assert "cookie" not in outside.request.all_headers()
    expect(page.locator("pre")).to_have_text("memseal ui")
