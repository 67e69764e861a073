"""Copies, versions and look-alikes in the viewer, and its sessions and exports across spaces. In Chromium."""

import json
from datetime import UTC, datetime

import pytest
from playwright.sync_api import expect

from ledger.memory import pairs, review
from ledger.proof.verifier.main import main as verify
from ledger.web import related
from tests.sync.teams.spaces import PROJECT, TEAM, form_team, texts, write
from tests.web.stores import active
from tests.web.viewer import download, keys, listed, press, said, shows
from tests.web.viewer import page as page
from tests.web.viewer import tab as tab
from tests.web.viewer import viewer as viewer


def save_ports(ledger, *ports):
    return [ledger.remember(f"The staging API listens on port {port}.")["id"] for port in ports]


def count_pairs(page):
    return expect(page.get_by_label("Queues").get_by_role("link", name="Look-alikes"))


@pytest.mark.parametrize("labels", [{"project": "blog"}, {"type": "preference", "project": "shop"}])
def test_replace_names_a_copy_that_stays_in_recall(page, viewer, ledger, labels):
    copy = ledger.remember("The cache is in Redis.", **labels)["id"]
    old = ledger.remember("The cache is in Redis.", project="shop")["id"]
    viewer(ledger)(f"replace?id={old}")
    page.fill("[name=content]", "The cache is in Valkey.")
    press(page, "Save and replace")
    said(page).to_contain_text(f"Recall can still show this text, from {copy}")


def test_a_forgotten_version_still_links_those_on_either_side(page, viewer, ledger):
    first = ledger.remember("Port 1.")["id"]
    second = ledger.edit(first, content="Port 2.")["id"]
    ledger.edit(second, content="Port 3.")
    ledger.forget(second)
    go = viewer(ledger)
    go(f"memory?id={first}")
    press(page, "a newer memory")
    expect(page.locator(".content")).to_have_text("Port 3.")
    go(f"replace?id={first}")
    page.fill("[name=content]", "Port 4.")
    press(page, "Save and replace")
    said(page).to_contain_text("replaces its latest version")
    assert active(ledger) == ["Port 4."]
    press(page, "Forget")
    expect(page.locator("#related a.text")).to_have_text(["Port 3.", "Port 1."])


@pytest.mark.parametrize("box", ["This page", "All 5 that match"])
def test_forgetting_many_offers_their_older_versions(page, viewer, ledger, box):
    for number in range(5):
        ledger.edit(ledger.remember(f"Old {number}.")["id"], content=f"New {number}.")
    viewer(ledger)("?state=active")
    page.get_by_label(box).check()
    press(page, "Forget")
    expect(page.locator("#related a.text")).to_have_text([f"Old {number}." for number in range(5)])
    page.get_by_label("Tick them all").check()
    press(page, "Forget for good")
    said(page).to_contain_text("Forgot 10 memories.")
    assert texts(ledger) == []


def test_older_versions_are_offered_even_with_no_time_to_search(page, viewer, ledger, monkeypatch):
    monkeypatch.setattr(related, "_SECONDS", -1)
    for number in range(12):
        second = ledger.edit(ledger.remember(f"Old {number}.")["id"], content=f"Newer {number}.")["id"]
        ledger.edit(second, content=f"New {number}.")
    viewer(ledger)("?state=active")
    page.get_by_label("This page").check()
    press(page, "Forget")
    expect(page.locator("#unsought")).to_contain_text("only for the first 5 memories.")
    page.get_by_label("Tick them all").check()
    press(page, "Forget for good")
    said(page).to_contain_text("Forgot 36 memories.")


def test_each_pair_of_three_look_alikes_is_offered_and_counted(page, viewer, ledger):
    save_ports(ledger, 8080, 9090, 7070)
    go = viewer(ledger)
    go("secrets")
    count_pairs(page).to_have_text("Look-alikes 3")
    press(page, "Look-alikes")
    for left in (2, 1):
        keys(page, "j", "b")
        count_pairs(page).to_have_text(f"Look-alikes {left}")
    listed(page).to_have_count(2)
    press(page, "Show what is done")
    page.get_by_label("This page").check()
    press(page, "Reopen")
    count_pairs(page).to_have_text("Look-alikes 3")
    press(page, "Show what is waiting")
    page.get_by_label("All 3 that match").check()
    press(page, "Keep both")
    expect(page.locator("h1")).to_have_text("Keep both in 3 pairs?")
    press(page, "Keep both")
    shows(page).to_contain_text("No look-alikes are waiting")
    assert len(active(ledger)) == 3


@pytest.mark.parametrize(("button", "port"), [("Keep the newer", 7070), ("Keep the older", 8080)])
def test_ticked_pairs_that_share_memories_leave_one(page, viewer, ledger, button, port):
    save_ports(ledger, 8080, 9090, 7070)
    viewer(ledger)("look-alikes")
    page.get_by_label("This page").check()
    press(page, button)
    said(page).to_contain_text("Kept one in 2 pairs.")
    assert active(ledger) == [f"The staging API listens on port {port}."]


def test_a_count_of_pairs_that_ran_out_of_time_says_so(page, viewer, ledger, monkeypatch):
    monkeypatch.setattr(review, "_SECONDS", -1)
    monkeypatch.setattr(pairs, "_LEAST_COMPARED", 1)
    save_ports(ledger, 8080, 9090, 7070)
    viewer(ledger)("look-alikes")
    count_pairs(page).to_have_text("Look-alikes 2+")
    expect(page.locator("[name=all]")).to_have_count(0)
    press(page, "Older →")
    listed(page).to_contain_text(["8080", "9090"])


def test_a_session_has_a_proof_for_each_space_that_it_wrote_in(page, viewer, machine, tmp_path):
    (ana,) = form_team(machine, tmp_path / "place", "ana")
    session = ana.get_memory(ana.remember("For the team.", project=PROJECT)["id"])["session"]
    for number in range(22):
        ana.remember(f"Mine {number}.")
    go = viewer(ana)
    proofs = ("", "personal", 22, "22 memories, and 1 left out"), (f" in {TEAM}", TEAM, 1, "1 memory")
    for label, space, count, heading in proofs:
        go(f"session?session={session}")
        press(page, f"Proof of what it wrote{label}")
        expect(page.locator("#counted h2")).to_have_text(heading)
        proof = download(page, page.locator("#counted button").inner_text())
        assert len(json.loads(proof.read_bytes())["entries"]) == count
        assert verify([str(proof), "--key", ana.in_space(space).key()]) == 0


def test_sql_s_me_signs_in_every_space_and_the_schema_has_the_origin(page, viewer, machine, tmp_path):
    ana, ben = form_team(machine, tmp_path / "place", "ana", "ben")
    write(ben, "By Ben.")
    write(ana, "For the team.")
    ana.pin([ana.remember("Mine.")["id"]])
    viewer(ana)("sql")
    columns = page.locator(".schema details[open] li").all_text_contents()
    assert {"space", "session", "via", "pinned"} <= {column.split()[0] for column in columns}
    page.fill("textarea", "SELECT content, space, pinned FROM memories WHERE signer = 'me' ORDER BY 1")
    press(page, "Run")
    expect(page.locator(".rows td")).to_have_text(["For the team.", TEAM, "0", "Mine.", "personal", "1"])


def test_an_import_s_session_is_dated_when_it_ran(page, viewer, ledger, tmp_path):
    (file := tmp_path / "old.jsonl").write_text(
        '{"content": "Old news.", "createdAt": "2019-03-01T10:00:00Z"}'
    )
    began = datetime.now(UTC).replace(microsecond=0)
    ledger.import_file(file)
    viewer(ledger)("sessions")
    shows(page).not_to_contain_text("2019")
    page.get_by_text("an import").click()
    for time in page.locator("main > p time").all():
        assert datetime.fromisoformat(time.get_attribute("datetime")) >= began
    expect(page.locator("main > p time")).to_have_count(2)
    expect(page.locator("#wrote")).to_contain_text("1 Mar 2019")


def test_a_team_s_export_has_all_or_counts_what_it_left_out(page, viewer, machine, tmp_path):
    ana, ben = form_team(machine, tmp_path / "place", "ana", "ben")
    for number, member in enumerate((ben, ben, ana, ana, ana)):
        write(member, f"Note {number}.")
    viewer(ana)("export")
    page.get_by_label("Space").select_option(TEAM)
    press(page, "Count what matches")
    expect(page.locator("#counted")).to_contain_text(f"5 memoriesmemseal-{TEAM}-all-")
    assert len(json.loads(download(page, "Download").read_bytes())["entries"]) == 5
    page.get_by_label("Add other people's logs").uncheck()
    press(page, "Count what matches")
    expect(page.locator("#counted")).to_contain_text(f"3 memories, and 2 left outmemseal-{TEAM}-part-")
    expect(page.locator(".notice.warn")).to_contain_text("“Add other people's logs”")


def test_the_old_format_names_what_it_loses(page, viewer, ledger):
    ledger.remember("Never force it.", when=["git push*"], private=True)
    viewer(ledger)("export?count=on&format=0.1")
    expect(page.locator(".notice", has_text="0.1").locator("code")).to_contain_text(["when", "private"])
