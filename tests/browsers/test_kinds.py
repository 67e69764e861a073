"""What surrounds a memory, and what is no saved fact: checkouts, expiry, past turns and keyed values. In Chromium."""

import json

from playwright.sync_api import expect

from tests.repositories import Repository
from tests.sync.teams.spaces import texts
from tests.web.stores import active, add_turns
from tests.web.viewer import keys, listed, press, said, shows
from tests.web.viewer import page as page
from tests.web.viewer import tab as tab
from tests.web.viewer import viewer as viewer


def test_a_file_that_is_gone_is_named_and_queued_with_the_branch_and_folder(page, viewer, at, tmp_path):
    shop = Repository.create(tmp_path / "shop", "web/tax.py", "web/cart.py")
    shop.git("checkout", "-qb", "vat")
    id = at(shop.root / "web").remember("Rounding is done in web/tax.py.")["id"]
    shop.git("checkout", "-q", "main")
    commit = shop.remove("web/tax.py")
    ledger = at(shop)
    ledger.remember("Rounding is by the book.", project="acme/blog")
    go = viewer(ledger)
    for path in ("", "?q=rounding", f"memory?id={id}", "gone"):
        go(path)
        shows(page).to_contain_text(f"web/tax.py was removed or moved in commit {commit[:12]}")
        expect(page.locator("main .chip")).to_contain_text(["Folder web", "Branch vat"])
        if path.startswith("?"):
            listed(page).to_have_count(2)
    expect(page.get_by_role("link", name="Files gone")).to_have_text("Files gone 1")
    keys(page, "j", "e")
    page.fill("[name=content]", "Rounding is done in web/cart.py.")
    press(page, "Save and replace")
    shows(page).to_contain_text("No memory with a missing file is waiting")

    go("new")
    page.fill("[name=content]", "For everywhere.")
    press(page, "Save")
    said(page).to_contain_text("Saved")
    assert "project" not in ledger.recall("everywhere")["entries"][0]


def test_cues_and_an_expiry_are_shown_and_edited(page, viewer, ledger):
    go = viewer(ledger)
    go("new")
    page.fill("[name=content]", "The office is closed.")
    page.get_by_label("Cues").fill("why is nobody in?")
    page.get_by_label("Expires").fill("soon")
    press(page, "Save")
    expect(page.locator(".notice.bad")).to_contain_text("The field Expires")
    page.get_by_label("Expires").fill("2999-01-31")
    press(page, "Save")
    shows(page).to_contain_text("Expires 31 Jan 2999")
    expect(page.locator("#cues")).to_contain_text("why is nobody in?")
    press(page, "Replace")
    expect(page.get_by_label("Expires")).to_have_value("2999-01-31")
    page.get_by_label("Expires").fill("")
    page.get_by_label("Cues").fill("is the door locked?")
    press(page, "Save and replace")
    expect(page.locator("#cues")).to_contain_text("is the door locked?")
    assert "expires" not in ledger.recall("office")["entries"][0]


def test_expired_and_disputed_memories_have_their_tabs(page, viewer, ledger, tmp_path):
    (file := tmp_path / "old.jsonl").write_text('{"content": "The sale is on.", "expires": "2020-01-31"}')
    ledger.import_file(file)
    ledger.deprecate(ledger.remember("Port 80.")["id"])
    ledger.remember("Plain.")
    viewer(ledger)
    for name, text in (("Disputed", "Port 80."), ("Expired", "The sale is on.")):
        page.get_by_label("Which memories").get_by_text(name).click()
        listed(page).to_have_text([text])
        expect(page.locator(".list .chip.warn")).to_have_text([name])
    page.get_by_text("The sale is on.").click()
    shows(page).to_contain_text("This expired on 31 Jan 2020")
    press(page, "Replace")
    page.get_by_label("Expires").fill("7d")
    press(page, "Save and replace")
    said(page).to_contain_text("Saved")
    assert "The sale is on." in active(ledger)


def test_past_turns_and_keyed_values_do_not_bury_what_was_saved(page, viewer, ledger):
    ledger.remember("Deploy on Tuesday.")
    turns = add_turns(ledger, [f"Asked: deploy the walrus, take {number}" for number in range(60)])
    ledger.put_many([{"key": f"deploy/{number}", "value": number} for number in range(70)])
    for _ in range(2):
        ledger.deprecate(turns[0])
    go = viewer(ledger)
    for path in ("", "?q=deploy"):
        go(path)
        listed(page).to_have_text(["Deploy on Tuesday."])
        expect(page.get_by_label("Kinds").locator("a")).to_have_text(
            ["Saved 1", "Past turns 60", "Keyed values 70"]
        )
    go("?q=walrus")
    page.locator(".notice").get_by_text("Past turns").click()
    shows(page).to_contain_text("60 results")
    expect(page.locator(".list .kind").first).to_have_text("Past turn")
    go("at-risk")
    listed(page).to_have_count(0)

    go("sessions")
    expect(page.locator(".list li")).to_contain_text(["Wrote 71 memories", "60 past turns"])
    page.get_by_text("6 May 2024, 09:00, claude-code").click()
    press(page, "Select from all 60")
    page.get_by_label("All 60 that match").check()
    press(page, "Forget")
    press(page, "Forget for good")
    said(page).to_contain_text("Forgot 60 memories.")
    assert texts(ledger) == ["Deploy on Tuesday."] and len(ledger.keys()) == 70


def test_a_keyed_value_is_found_shown_and_only_forgotten(page, viewer, ledger):
    ledger.put("cust/1/plan", {"name": "basic"})
    ledger.put("cust/1/plan", value := {"name": "gold", "rate": 0.5})
    ledger.put("cust/10/plan", {"name": "gold"})
    ledger.put("cust/10/note", "lapsed")
    ledger.delete("cust/10/note")
    go = viewer(ledger)
    page.locator(".notice").get_by_text("Keyed values").click()
    listed(page).to_have_text(["cust/10/plan", "cust/1/plan"])
    press(page, "Every version")
    expect(page.locator(".list li").first).to_contain_text("Deleted")
    go("?kind=keyed&q=gold")
    page.get_by_label("Key prefix").fill("cust/1")
    press(page, "Apply")
    listed(page).to_have_text(["cust/1/plan"])
    page.get_by_text("cust/1/plan").click()
    assert json.loads(page.text_content("#value")) == value
    expect(page.locator("#act").locator("a, button")).to_have_text(["Forget"])
    press(page, "Forget")
    page.get_by_label("Also forget").check()
    press(page, "Forget for good")
    said(page).to_contain_text("Forgot 2 memories.")
    assert ledger.keys() == ["cust/10/plan"]
    ledger.delete("cust/10/plan")
    go("")
    expect(page.get_by_label("Kinds")).to_contain_text("Keyed values 0")  # their history is still there


def test_a_project_is_shown_as_off_and_turned_on(page, viewer, ledger):
    for name in ("acme/shop", "acme/blog"):
        ledger.remember("A note.", project=name)
    ledger.project_off("acme/shop")
    viewer(ledger)
    press(page, "See which")
    expect(page.locator("li", has_text="acme/shop").locator(".chip")).to_have_text("Off")
    press(page, "Turn off")
    said(page).to_contain_text("Memory is off in 'acme/blog'")
    page.locator("li", has_text="acme/shop").get_by_text("Turn on").click()
    said(page).to_contain_text("Memory is on in 'acme/shop'")
    assert ledger.status()["projectsOff"] == ["acme/blog"]


def test_a_machine_that_waits_is_flagged_on_every_page_and_approved(page, viewer, ledger, machine, tmp_path):
    ledger.remember("Mine.")
    ledger.sync(tmp_path / "place", encrypt=True)
    other = machine("desktop")
    fingerprint = other.join(ledger.invite()["code"], own=True, machine="desktop")["fingerprint"]
    ledger.sync()
    viewer(ledger)("signers")
    shows(page).not_to_contain_text("--admit")
    expect(page.get_by_label("Pages")).to_contain_text("Waiting")
    press(page, "Spaces")
    shows(page).to_contain_text(fingerprint)
    press(page, "Approve")
    expect(page.get_by_label("Pages")).not_to_contain_text("Waiting")
    other.sync()
    assert texts(other) == ["Mine."]
