"""Importing a file again after it was edited."""

import pytest

from tests.transfer.importers.files import INPUTS, lines, members, saved


@pytest.fixture
def edit(ledger, tmp_path):
    return lambda text, name="a.md", **options: ledger.import_file(saved(tmp_path / name, text), **options)


def current(ledger, *names):
    return sorted(members(ledger.list_memories()["entries"], "content", *names))


def test_what_left_the_file_is_named_and_then_superseded(ledger, edit):
    before, after = ((INPUTS / f"edited-{name}.md").read_text() for name in ("before", "after"))
    edit(before)
    reply = edit(after)
    assert (
        members(reply["outdated"], "preview") == [("Install with npm",)]
        and "--update" in reply["warnings"][0]
    )
    assert edit(after, update=True, dry_run=True)["superseded"] == 1
    assert len(current(ledger)) == 2
    [old] = edit(after, update=True)["outdated"]
    assert current(ledger, "id") == [("Install with pnpm", old["supersededBy"])]
    assert edit(after, update=True)["status"] == "unchanged"
    for text in (before, after, before):
        assert members([edit(text, update=True)], "added", "restored", "superseded") == [(0, 1, 1)]
        assert current(ledger) == [(text[2:].strip(),)]
    assert ledger.audit()["valid"]


def test_an_update_keeps_labels_and_pins_and_touches_nothing_else(ledger, edit):
    edit("- Other file", "b.md")
    edit("# Our house rules\n- Deploy on Tuesdays\n- Lint first", type="preference", project="shop")
    pinned = ledger.recall("Tuesdays")["entries"][0]["id"]
    ledger.pin([pinned])
    reply = edit("# Our house rules\n- Deploy on Mondays\n- Write tests", update=True)
    assert members([reply], "added", "superseded", "archived") == [(2, 1, 1)]
    assert current(ledger, "type", "project", "pinned") == [
        ("Other file", "fact", None, None),
        ("Our house rules: Deploy on Mondays", "preference", "shop", True),
        ("Our house rules: Write tests", "preference", "shop", None),
    ]
    assert edit("- New", project="blog", update=True)["archived"] == 0
    assert edit("", project="shop", update=True)["archived"] == 2


def test_an_update_does_not_undo_a_persons_correction(ledger, edit):
    edit("- Port 80")
    ledger.remember("Port 81", supersedes=ledger.recall("port")["entries"][0]["id"])
    assert edit("- Port 80", update=True)["status"] == "unchanged"
    assert current(ledger) == [("Port 81",)]


def test_changed_patterns_and_rows_are_followed(ledger, edit):
    for front in ("globs: *.c", "globs: *.h", "alwaysApply: true"):
        edit(f"---\n{front}\n---\nUse tabs", update=True)
    assert current(ledger, "when") == [("Use tabs", None)]
    twice = {"content": "same", "tags": ["x"]}, {"content": "same", "tags": ["y"]}
    edit(lines({"id": "1", "content": "red"}, *twice), "a.jsonl")
    for expected in ((1, 1, 0), (0, 0, 0)):
        reply = edit(lines({"id": "1", "content": "blue"}, *twice), "a.jsonl", update=True)
        assert members([reply], "added", "superseded", "archived") == [expected]


def test_in_a_folder_a_deleted_note_is_archived_and_an_unreadable_one_is_spared(ledger, tmp_path):
    folder = tmp_path / "notes"
    folder.mkdir()
    for name in ("deleted", "damaged", "renamed", "edited"):
        saved(folder / f"{name}.md", f"Was {name} today")
    ledger.import_file(folder)
    assert ledger.import_file(saved(folder / "edited.md", "Was edited twice"), update=True)["superseded"] == 1
    (folder / "deleted.md").unlink()
    (folder / "renamed.md").rename(folder / "new.md")
    saved(folder / "damaged.md", b"caf\xe9")
    assert ledger.import_file(folder, update=True)["archived"] == 2
    assert current(ledger) == [
        ("damaged: Was damaged today",),
        ("edited: Was edited twice",),
        ("new: Was renamed today",),
    ]


def test_a_large_update_is_applied_whole(ledger, edit, monkeypatch):
    monkeypatch.setattr("ledger.store.index.staging.SLICE", 10)
    edit("".join(f"- old{number}\n" for number in range(20)) + "- Install with npm")
    edit("".join(f"- new{number}\n" for number in range(20)) + "- Install with pnpm", update=True)
    assert {text[:3] for (text,) in current(ledger)} == {"new", "Ins"} and ledger.audit()["valid"]
    assert ledger.recall("npm")["entries"][0]["content"] == "Install with pnpm"


def test_a_retagged_note_keeps_its_labels_and_goes_with_its_line(ledger, edit):
    edit("# Shop\n- Port 80\n- Lint first")
    ledger.retag([ledger.recall("port")["entries"][0]["id"]], add=["net"], remove=["Shop"])
    assert edit("# Shop\n- Port 80\n- Lint first", update=True)["status"] == "unchanged"
    assert edit("# Shop\n- Lint first", update=True)["archived"] == 1
    assert current(ledger) == [("Shop: Lint first",)]
