"""Looking after a memory in the viewer, in Chromium: many at once, review, editing, sessions, spaces and exports."""

import csv
import json
import re
import shutil
from pathlib import Path
from urllib.parse import quote

from markupsafe import Markup
from playwright.sync_api import expect

from ledger.memory.author import Author
from ledger.proof.verifier.main import main as verify
from ledger.web import auditor
from tests.audit.stamps.conftest import authority as authority
from tests.audit.stamps.conftest import no_proxy as no_proxy
from tests.audit.stamps.conftest import serve as serve
from tests.audit.stamps.test_receipts import show
from tests.insides import as_caller
from tests.sync.sharing import sync_together
from tests.sync.teams.spaces import PROJECT, TEAM, form_team, write
from tests.web.stores import SECRET, active, alter, fill
from tests.web.viewer import ALARM, download, fetch, keys, listed, press, said, shows
from tests.web.viewer import page as page
from tests.web.viewer import tab as tab
from tests.web.viewer import viewer as viewer


def test_selected_rows_and_all_that_match_are_acted_on_and_the_search_is_kept(page, viewer, ledger):
    fill(ledger, 60, tags=["scratch"])
    ledger.remember("junk that is wanted", ["kept"])
    viewer(ledger)("?q=junk&tag=scratch")
    shows(page).to_contain_text("60 results")
    press(page, "Archive")
    said(page).to_contain_text("No memory is selected")
    boxes = page.locator("[name=pick]")
    boxes.nth(0).check()
    boxes.nth(2).click(modifiers=["Shift"])
    boxes.nth(2).press("Enter")  # must not press the first button
    press(page, "Pin")
    said(page).to_contain_text("Pinned 3 memories.")
    assert ledger.browse(state="pinned")["total"] == 3 and len(active(ledger)) == 61

    page.get_by_label("All 60 that match").check()
    press(page, "Archive")
    ledger.remember("junk that came later", ["scratch"])
    press(page, "Archive")
    said(page).to_contain_text("The list has changed")
    expect(page.locator("h1")).to_have_text("Archive 61 memories?")
    press(page, "Archive")
    said(page).to_contain_text("Archived 61 memories.")
    assert active(ledger) == ["junk that is wanted"]
    expect(page.locator("#q")).to_have_value("junk")
    expect(page.get_by_label("Tag", exact=True)).to_have_value("scratch")

    press(page, "Archived")
    page.get_by_label("This page").check()
    press(page, "Restore")
    shows(page).to_contain_text("11 results")
    page.get_by_label("All 11 that match").check()
    press(page, "Forget")
    press(page, "Forget for good")
    said(page).to_contain_text("Forgot 11 memories.")
    assert ledger.status()["memories"] == len(active(ledger)) == 51


def test_a_list_is_retagged_by_keyboard_alone_and_keeps_its_place(page, viewer, ledger):
    fill(ledger, 30, tags=["old"])
    viewer(ledger)("?state=active")
    keys(page, *"j" * 20, "p")
    expect(page.locator("li:focus")).to_contain_text(["junk note 10"])
    expect(page.locator("li:focus")).to_be_in_viewport()
    keys(page, "x", "j", "x", "t")
    expect(page.get_by_label("Add tags")).to_be_focused()
    page.keyboard.type("#new, two words")
    page.keyboard.press("Tab")
    page.keyboard.type("old\n")
    said(page).to_contain_text("Retagged 2 memories.")
    tagged = ledger.list_memories(tag="new")["entries"]
    assert {(e["content"], *e["tags"], "pinned" in e) for e in tagged} == {
        ("junk note 10", "new", "two words", True),
        ("junk note 9", "new", "two words", False),
    }
    page.keyboard.press("Escape")
    said(page).to_have_count(0)
    keys(page, "Enter")
    expect(page.locator("h1")).to_have_text("Memory")
    press(page, "Forget")
    press(page, "Forget for good")
    shows(page).to_contain_text("29 results")


def test_keys_act_on_the_ticked_rows_and_back_ticks_no_other(page, viewer, ledger):
    for id in fill(ledger, 3) * 2:
        ledger.deprecate(id)
    viewer(ledger)("at-risk")
    keys(page, *"jxjxja")
    said(page).to_contain_text("Archived 2 memories.")
    page.go_back()
    listed(page).to_have_count(1)
    expect(page.locator(":checked")).to_have_count(0)


def test_every_review_queue_is_emptied_by_keyboard_and_done_is_remembered(page, viewer, ledger, machine):
    for text in ("staging API listens on port 8080", "staging API listens on port 9090"):
        ledger.remember(f"The {text}.")
    for text in (
        "Invoices go to the Lisbon office by courier.",
        "Invoices go to the Porto office by courier.",
    ):
        ledger.remember(text)
    ledger.remember(f"Log in with password={SECRET}")
    weak, strong = (ledger.remember(text)["id"] for text in ("Lunch is at noon.", "Tabs, never spaces."))
    for act, id in [(ledger.deprecate, weak)] * 2 + [(ledger.reinforce, strong)] * 5:
        act(id)
    ledger.log_correction("Guessed a flag.", "Read the help.")
    go = viewer(ledger)
    go("look-alikes")
    listed(page).to_contain_text(["Lisbon", "Porto", "8080", "9090"])
    before = ledger.checkpoint()
    keys(page, "j", "b")
    for queue in ("at-risk", "promotions"):
        go(queue)
        keys(page, "j", "d")
        shows(page).to_contain_text("is waiting")
    assert ledger.checkpoint() == before
    go("look-alikes")
    keys(page, "j", "n")
    shows(page).to_contain_text("No look-alikes are waiting")
    assert [text for text in active(ledger) if "staging" in text] == ["The staging API listens on port 9090."]

    go("secrets")
    listed(page).to_contain_text(["[redacted password]"])
    assert SECRET[:9] not in page.content()
    keys(page, "j", "f")
    expect(page.get_by_text("Keep it")).to_be_focused()
    keys(page, "Tab", "Enter")
    shows(page).to_contain_text("No suspected secret is waiting")
    go("corrections")
    keys(page, "j", "m")
    assert "Avoid: Guessed a flag.\nInstead: Read the help." in active(ledger)

    go = viewer(machine())
    for queue in ("look-alikes", "secrets", "promotions", "corrections", "at-risk"):
        html = fetch(page, queue)[1]
        assert "waiting</h2>" in html and "data-row" not in html and 'class="chip"' not in html, queue
    go("at-risk")
    press(page, "Show what is done")
    keys(page, "j", "d")
    press(page, "Show what is waiting")
    listed(page).to_have_text(["Lunch is at noon."])


def test_a_memory_is_added_with_its_warnings_and_a_correction_keeps_its_parts(page, viewer, ledger):
    go = viewer(ledger)
    press(page, "Add a memory")
    expect(page.locator("[name=content]")).to_be_focused()
    page.keyboard.type(f"The password is {SECRET}")
    page.keyboard.press("Control+Enter")
    said(page).to_contain_text("seems to hold a secret")
    id = ledger.scan()["entries"][0]["id"]
    expect(page.locator(".content")).to_have_text("The password is [redacted password]")
    page.locator("#said").get_by_text("Copy").click()
    assert page.evaluate("() => navigator.clipboard.readText()").startswith(f"memseal forget {id} --data-dir")
    press(page, "Show")
    expect(page.locator(".content")).to_have_text(f"The password is {SECRET}")
    press(page, "Not a secret")
    expect(page.locator("#secret")).to_have_count(0)
    assert ledger.scan()["count"] == 0

    go("new")
    press(page, "A correction")
    for label, text in {
        "Mistake": "Pushed",
        "Correction": "Ask frist",
        "Lesson": "Ask",
        "Tags": "git",
    }.items():
        page.get_by_label(label).fill(text)
    press(page, "Save")
    press(page, "Replace")
    page.get_by_label("Correction").fill("Ask first")
    press(page, "Save and replace")
    said(page).to_contain_text("Saved")
    new = ledger.get_corrections()["entries"][0]
    assert [new[name] for name in ("mistake", "correction", "lesson", "tags")] == [
        "Pushed",
        "Ask first",
        "Ask",
        ["git"],
    ]


def test_replace_back_and_save_leaves_one_current_version(page, viewer, ledger):
    viewer(ledger)(f"replace?id={ledger.remember('Use port 80.')['id']}")
    page.fill("[name=content]", "Use prot 443.")
    press(page, "Save and replace")
    said(page).to_contain_text("Saved")
    page.go_back()
    expect(page.locator("[name=content]")).to_have_value("Use prot 443.")
    page.fill("[name=content]", "Use port 443.")
    press(page, "Save and replace")
    said(page).to_contain_text("replaces its latest version")
    assert active(ledger) == ["Use port 443."]


def test_an_edit_of_a_forgotten_memory_keeps_the_text(page, viewer, ledger):
    old = ledger.remember("Soon gone.", ["kept"])["id"]
    viewer(ledger)(f"replace?id={old}")
    page.fill("[name=content]", "Typed with care.")
    ledger.forget(old)
    press(page, "Save and replace")
    shows(page).to_contain_text("was forgotten")
    press(page, "Save as a new memory")
    expect(page.locator(".content")).to_have_text("Typed with care.")
    assert ledger.list_memories(tag="kept")["count"] == 1


def test_the_copy_of_an_archived_text_is_named_and_a_banner_moves_nothing(page, viewer, ledger):
    copy, shown = (ledger.remember("The cache is in Redis.", project=name)["id"] for name in ("a", "b"))
    viewer(ledger)(f"memory?id={shown}")
    button = page.get_by_role("button", name="Deprecate")
    place = button.bounding_box()
    for fitness in ("0.50", "0.25", "0.12"):
        button.click()
        expect(page.locator("#fitness")).to_have_text(fitness)
        said(page).to_contain_text("Deprecated")
        assert button.bounding_box() == place
    page.reload()
    said(page).to_have_count(0)
    shows(page).to_contain_text(f"Recall can still show this text, from {copy}")
    shows(page).not_to_contain_text("Recall leaves it out")
    press(page, "Archive the copy too")
    shows(page).to_contain_text("Recall leaves it out")
    assert ledger.recall("cache")["entries"] == []


def test_reinforcing_a_replaced_memory_warns_of_the_conflict(page, viewer, ledger):
    old = ledger.remember("The limit is $500.")["id"]
    new = ledger.remember("The limit is $5,000.", supersedes=old)["id"]
    viewer(ledger)(f"memory?id={old}")
    press(page, "Reinforce")
    shows(page).to_contain_text(f"replaced by {new}, and now recall shows both")
    press(page, "Keep this one")
    said(page).to_contain_text("Kept one")
    assert active(ledger) == ["The limit is $500."]


def test_an_emptied_page_gives_way_to_the_one_before_and_more_skips_nothing(page, viewer, ledger):
    fill(ledger, 102)
    go = viewer(ledger)
    for label in ("Older →", "Older →"):
        with page.expect_navigation():
            press(page, label)
    page.get_by_label("This page").check()
    press(page, "Forget")
    press(page, "Forget for good")
    said(page).to_contain_text("Forgot 2 memories.")
    listed(page).to_have_text([f"junk note {number}" for number in range(51, 1, -1)])

    go("?q=junk")
    first = page.locator(".list a.text").all_text_contents()
    ledger.forget_many([box.get_attribute("value") for box in page.locator("[name=pick]").all()[40:]])
    press(page, "More →")
    shows(page).to_contain_text("90 results")
    assert sorted(first[:40] + page.locator(".list a.text").all_text_contents()) == active(ledger)


def test_filters_offer_and_forgive_and_a_long_memory_shows_its_passage(page, viewer, ledger):
    ledger.remember(
        "Filler words here. " * 80 + "The vault code changes weekly.", ["Release Notes"], project="Acme/Shop"
    )
    ledger.archive([ledger.remember("Retired.", ["billing"])["id"]])
    go = viewer(ledger)
    offered = [option.get_attribute("value") for option in page.locator("datalist option").all()]
    assert offered == ["billing", "Release Notes", "Acme/Shop"]
    go(f"?q=vault&tag={quote(' #release  NOTES ')}&project=+acme/shop+")
    shows(page).to_contain_text("1 result,")
    listed(page).to_have_text([re.compile(r"^… .*vault code changes weekly")])
    go("?tag=biling")
    shows(page).to_contain_text("No memory has the tag 'biling'. Did you mean 'billing'?")
    go("")
    press(page, "Archived")
    listed(page).to_have_text(["Retired."])


def test_a_session_lists_what_was_shown_and_written_and_has_its_proof(page, viewer, ledger, authority):
    seen, gone = (ledger.remember(text)["id"] for text in ("Deploy on Tuesday.", "Deploy by hand."))
    ledger.timestamp(authority.url, cert=authority.cert)
    show(ledger, "deploy", "monday")
    as_caller(ledger, author=Author("agent", "monday", "editor")).remember("The agent's note.")
    ledger.forget(gone)
    viewer(ledger)(f"memory?id={seen}")
    expect(page.locator("#window time")).to_have_attribute(
        "datetime", ledger.get_memory(seen)["window"]["notAfter"]
    )
    expect(page.locator("#receipts")).to_contain_text("editor")
    page.get_by_role("link", name="Sessions").click()
    page.locator(".list a", has_text="editor").click()
    expect(page.locator("#shown")).to_contain_text("Deploy on Tuesday.")
    expect(page.locator("#shown")).to_contain_text(f"{gone}, which was forgotten since")
    listed(page).to_have_text(["The agent's note."])
    press(page, "Proof of what it was shown")
    shows(page).to_contain_text("1 memory and 1 receipt")
    proof = download(page, "Download")
    assert verify([str(proof), "--key", ledger.key(), "--tsa", str(authority.cert)]) == 0
    assert b"replySha256" in proof.read_bytes() and b"agent's note" not in proof.read_bytes()


def test_spaces_name_their_machines_and_a_failed_sync_and_rows_are_shared(page, viewer, machine, tmp_path):
    ana, ben = form_team(machine, tmp_path / "place", "ana", "ben")
    write(ben, "Carts expire hourly.")
    ana.remember("Mine, for all.")
    ana.remember("Mine alone.", private=True)
    go = viewer(ana)
    page.get_by_label("This page").check()
    press(page, "Share")
    expect(page.get_by_label("Team")).to_have_value(TEAM)
    press(page, "Share")
    said(page).to_contain_text(re.compile(r"Shared 1 memory.*Left out: mem_\w+ \(private\)", re.DOTALL))
    go("spaces")
    press(page, "Sync now")
    said(page).to_contain_text("Synced")
    expect(page.get_by_label(TEAM).locator("tr", has_text="ben")).to_contain_text("ben-pc")
    expect(page.get_by_label(TEAM).locator("dd time")).to_be_visible()
    ben.sync()
    assert active(ben) == ["Carts expire hourly.", "Mine, for all."]

    go(f"new?project={PROJECT}")
    page.fill("[name=content]", "Orders ship daily.")
    press(page, "Save")
    said(page).to_contain_text(f"It went to the team {TEAM}")
    press(page, "Export")
    assert verify([str(download(page, "Download")), "--key", page.text_content("pre")]) == 0

    shutil.rmtree(tmp_path / "place")
    (tmp_path / "place").write_text("no longer a folder")
    go("spaces")
    press(page, "Sync now")
    expect(page.get_by_label(TEAM).locator(".notice.bad").first).to_contain_text("place")
    expect(page.get_by_label("Pages")).to_contain_text("Sync failed")


def test_sql_rows_download_whole_and_a_formula_stays_text(page, viewer, ledger):
    fill(ledger, 120, "=1+1 é" + "x" * 400)
    viewer(ledger)("sql?sql=" + quote("SELECT content, -1 AS n FROM memories"))
    shows(page).to_contain_text("more than fits here")
    header, *rows = csv.reader(download(page, "Download all as CSV").read_text("utf-8-sig").splitlines())
    assert (header, len(rows), {(row[0][:7], row[1]) for row in rows}) == (
        ["content", "n"],
        120,
        {("'=1+1 é", "-1")},
    )
    whole = json.loads(download(page, "Download all as JSON").read_bytes())
    assert whole == ledger.query("SELECT content, -1 AS n FROM memories")["rows"]
    empty = quote("SELECT id, content FROM memories WHERE 0")
    assert "Download all as CSV" in fetch(page, f"sql?sql={empty}")[1]
    assert fetch(page, f"rows?sql={empty}")[1].lstrip("\ufeff") == '"id","content"\r\n'


def test_an_export_is_counted_named_and_warned_of_for_its_own_selection(page, viewer, ledger):
    ledger.remember("Invoices are monthly.", ["billing"])
    ledger.remember("My salary.", ["home"], private=True)
    downloads = []
    viewer(ledger)("export")
    page.on("download", note := lambda started: downloads.append(started.suggested_filename))

    def count(tag):
        page.get_by_label("Tag").fill(tag)
        keys(page, "Enter")

    for tag in (" ", "biling"):
        count(tag)
        shows(page).to_contain_text("No memory matches")
        expect(page.locator("#counted")).to_have_count(0)
    shows(page).to_contain_text("Did you mean 'billing'?")
    count("home")
    shows(page).to_contain_text("All that match are left out")
    count("")
    shows(page).to_contain_text("Private memories in this export")
    expect(page.locator("#counted button")).to_have_text("Download it anyway")
    count("#Billing")
    page.get_by_label("Markdown").check()
    count("home")
    page.go_back()
    expect(page.get_by_label("Signed bundle").first).to_be_checked()  # the form is that of the count
    expect(page.locator("#counted h2")).to_have_text("1 memory")
    expect(page.locator(".notice")).to_have_count(0)
    ledger.remember("Refunds are weekly.", ["billing"])
    press(page, "Download")
    expect(page.locator("#counted h2")).to_have_text("2 memories")
    assert len(json.loads(download(page, "Download").read_bytes())["entries"]) == 2
    page.remove_listener("download", note)
    assert len(downloads) == 1 and re.fullmatch(r"memseal-tag-billing-[\d-]{10}\.json", downloads[0])


def test_an_export_extends_an_earlier_bundle_of_two_machines(page, viewer, ledger, machine, tmp_path):
    other, earlier = machine("desktop"), tmp_path / "earlier.json"
    for each in (ledger, other):
        each.remember("First.", ["kept"])
    sync_together(tmp_path / "place", ledger, other)
    for round in range(3):
        for each in (other, ledger):
            each.remember(f"Round {round}.")
            each.sync()
        with open(earlier if round == 0 else tmp_path / "between.json", "wb") as file:
            ledger.export(file, tag="kept")
    ledger.remember("Last.")
    viewer(ledger)("export?tag=kept")
    page.get_by_text("More for signed bundles").click()
    page.set_input_files("[type=file]", {"name": "notes.txt", "mimeType": "text/plain", "buffer": b"hello"})
    press(page, "Count what matches")
    said(page).to_contain_text("'notes.txt' is neither a signed bundle nor a checkpoint")
    page.get_by_text("More for signed bundles").click()
    page.set_input_files("[type=file]", earlier)
    press(page, "Count what matches")
    flags = ["--key", ledger.key(), "--key", other.key(), "--extends", str(earlier)]
    assert verify([str(tmp_path / "between.json"), *flags]) != 0
    assert verify([str(download(page, "Download")), *flags]) == 0


def test_a_deleted_store_fails_the_audit(page, viewer, ledger):
    ledger.remember("Soon lost.")
    file = Path(ledger.status()["store"])
    ledger.close()
    for each in file.parent.glob("ledger.db*"):
        each.unlink()
    go = viewer(ledger)
    shows(page).not_to_contain_text("Nothing is remembered yet")
    go("audit")
    expect(page.locator(ALARM)).to_contain_text("is gone")
    expect(page.locator("#findings")).to_contain_text("memseal recover")
    shows(page).not_to_contain_text("Everything is verified")


def test_an_export_that_meets_an_altered_record_raises_the_alarm_at_once(page, viewer, ledger, monkeypatch):
    # As in a large store, no audit is due for a long time after the first.
    monkeypatch.setattr(auditor, "_SMALL_STORE", 0)
    monkeypatch.setattr(auditor, "_INTERVAL_FACTOR", 10**9)
    id = ledger.remember("As written.")["id"]
    ledger.remember("Another.")
    go = viewer(ledger)
    go("export?count=on")
    expect(page.locator("#seal")).to_contain_text("Intact")
    alter(ledger, "written", "altered")
    with page.expect_response("**/export") as answer:
        press(page, "Download")
    assert "tampered with" in answer.value.text()
    go("audit")
    expect(page.locator("#findings")).to_contain_text(id)
    expect(page.locator("#findings")).to_contain_text("Import the bundle")


def test_messages_speak_to_a_person(page, viewer, ledger):
    ledger.remember("The staging API listens on port 8080.")
    go = viewer(ledger)
    statements = ["select ?", "select :a", "select 1; select 2", "delete from memories", "create table t (a)"]
    paths = ["?cursor=x", "?since=soon", "memory", "export?count=on&extends=x", "export?count=on&until=2001"]
    for path in [*paths, "sql?sql=select+1&cursor=x", *(f"sql?sql={quote(each)}" for each in statements)]:
        notices = re.findall(r'<p class="notice.*?</p>', fetch(page, path)[1], re.DOTALL)
        text = Markup(" ".join(notices)).striptags()
        assert text and not re.search(
            r"[cC]ursor|params|\bPass\b|\bcall\b|(?<!A )\bquery\b|recall|--all", text
        ), text
    go("new")
    page.fill("[name=content]", "The staging API listens on port 9090.")
    press(page, "Save")
    said(page).to_contain_text("Compare them under Review")
    said(page).not_to_contain_text("relate")
