"""An imported line that has left its file in this checkout no longer comes unasked."""

import re
import sys

import pytest

from ledger import Ledger
from ledger.memory.note_text import NoteText
from ledger.memory.validation import build_draft
from ledger.search.triggers import to_action
from tests.cli.conftest import memseal  # noqa: F401
from tests.insides import as_caller, store_of
from tests.memory.test_projects import SHOP, enter, git, repository  # noqa: F401
from tests.transfer.importers.files import members
from tests.transfer.importers.test_projects import write

DEPLOY, LINT = "Deploy the billing worker on Tuesdays", "Lint with ruff before a commit"
BOTH = f"# Shop\n\n## Habits\n\n- {DEPLOY}\n- {LINT}\n"
ONE = BOTH.replace(f"- {DEPLOY}\n", "")


@pytest.fixture
def shop(repository):  # noqa: F811
    folder = repository("shop", f"https://{SHOP}")
    write(folder / "CLAUDE.md", BOTH)
    commit(folder)
    return folder


def commit(folder):
    git(folder, "add", "-A")
    git(folder, "commit", "-m", "change")


def briefed(ledger, folder):
    text = enter(ledger, folder).briefing()["briefing"]
    return [line for line in (DEPLOY, LINT) if line in text]


def test_a_line_that_left_is_still_recalled_and_comes_back_with_its_line(ledger, shop):
    ledger.import_file(shop / "CLAUDE.md")
    hook, before = as_caller(enter(ledger, shop), role="hook"), ledger.checkpoint()
    assert hook.hook_relevant("when do we deploy the billing worker?").notes
    write(shop / "CLAUDE.md", ONE + "- A new line\n")
    assert briefed(ledger, shop) == [LINT] and "new line" not in ledger.briefing()["briefing"]
    assert not hook.hook_relevant("when do we deploy the billing worker?").notes
    assert ledger.recall("Tuesdays")["count"] == 1
    assert DEPLOY in ledger.briefing(as_of=write(shop.with_name("checkpoint"), before))["briefing"]
    assert ledger.outdated_notes() == {str(shop / "CLAUDE.md"): 1}
    git(shop, "checkout", ".")
    assert briefed(ledger, shop) == [DEPLOY, LINT] and not ledger.outdated_notes()
    assert ledger.checkpoint() == before


def test_a_rule_keeps_its_other_lines_and_ends_with_its_file(ledger, shop):
    text = f"---\nglobs: '*.py'\ntype: antipattern\n---\n- {DEPLOY}\n- {LINT}\n"
    ledger.import_file(rule := write(shop / ".cursor/rules/python.mdc", text))
    hook, edit = as_caller(enter(ledger, shop), role="hook"), to_action("", [str(shop / "a.py")], str(shop))
    write(rule, text.replace(f"- {DEPLOY}\n", ""))
    assert [(note.text, note.stops) for note in hook.hook_triggered(edit).notes] == [(f"- {LINT}", True)]
    rule.unlink()
    assert not hook.hook_triggered(edit).notes
    assert ledger.import_file(rule, update=True)["archived"] == 1 and not ledger.outdated_notes()


def test_each_worktree_goes_by_its_own_file_and_can_update(ledger, shop):
    ledger.import_file(shop / "CLAUDE.md", type="preference")
    git(shop, "worktree", "add", other := shop.with_name("other"))
    write(other / "CLAUDE.md", ONE + "- Sign each tag\n")
    assert (briefed(ledger, shop), briefed(ledger, other)) == ([DEPLOY, LINT], [LINT])
    assert members([ledger.import_file(other / "CLAUDE.md", update=True)], "added", "archived") == [(1, 1)]
    assert members(ledger.list_memories()["entries"], "type") == [("preference",)] * 2


def test_a_file_that_another_worktree_never_had_says_nothing(ledger, shop):
    ledger.import_file(write(shop / "CLAUDE.local.md", f"- {DEPLOY}"))
    ledger.import_file(write(shop / "moved-in.md", f"- {LINT}"))
    (shop / "moved-in.md").unlink()
    git(shop, "worktree", "add", other := shop.with_name("other"))
    assert briefed(ledger, other) == briefed(ledger, shop) == [DEPLOY, LINT]


def test_a_file_that_a_commit_removed_takes_its_lines_there(ledger, shop):
    ledger.import_file(shop / "CLAUDE.md")
    git(shop, "worktree", "add", other := shop.with_name("other"))
    (other / "CLAUDE.md").unlink()
    commit(other)
    assert (briefed(ledger, shop), briefed(ledger, other)) == ([DEPLOY, LINT], [])


def test_lines_that_moved_to_an_included_file_come_again_after_an_update(ledger, shop):
    ledger.import_file(shop / "CLAUDE.md")
    assert ledger.import_file(write(shop / "AGENTS.md", BOTH))["added"] == 0
    assert ledger.import_file(write(shop / "CLAUDE.md", "@AGENTS.md"), update=True)["superseded"] == 2
    assert briefed(ledger, shop) == [DEPLOY, LINT] and not ledger.outdated_notes()
    write(shop / "AGENTS.md", ONE)
    assert briefed(ledger, shop) == [LINT]


def test_a_relabelled_or_shared_line_is_followed_and_a_rewritten_one_is_not(ledger, shop, tmp_path):
    ledger.import_file(shop / "CLAUDE.md")
    deploy, lint = (enter(ledger, shop).recall(word)["entries"][0]["id"] for word in ("Tuesdays", "ruff"))
    ledger.team_create("shop", tmp_path / "place", projects=[SHOP], person="Ana")
    ledger.share(ledger.retag([deploy], add=["ops"])["ids"], team="shop")
    ledger.edit(lint, content=f"{LINT}, always")
    assert briefed(ledger, shop) == [DEPLOY, LINT]
    write(shop / "CLAUDE.md", "")
    assert briefed(ledger, shop) == [LINT]


def test_doctor_names_the_users_own_file_and_its_step_works(memseal, private_home):  # noqa: F811
    memseal("import", note := write(private_home / ".claude/CLAUDE.md", BOTH))
    write(note, ONE)
    assert DEPLOY not in (briefing := memseal("briefing").out) and LINT in briefing
    assert "import --update" in memseal("doctor").out
    memseal("import", "--update", note)
    assert "import --update" not in memseal("doctor").out


@pytest.mark.parametrize(
    ("imported", "now", "kept"),
    [
        ("Use pnpm for all of\nthe packages.", "* Use **pnpm** for all\r\n  of the packages.\r\n", None),
        ("1. Build\n2. Ship", "1. Test\n2. Build\n3. Ship", None),
        ("Task: lint; Command: ruff", "| Task | Command |\n|--|--|\n| lint   | ruff |", None),
        ("The token is [redacted github-token] here", "The token is abc here", None),
        ("The caf\u00e9 app", "The cafe\u0301\u00a0app", None),
        ("use npm", "Never use npm", ""),
        ("Listen on 80", "Listen on 8080", ""),
        ("Needs x >= 3", "Needs x <= 3", ""),
        ("Task: lint; Command: ruff", "| Task | Command |\n|--|--|\n| lint | flake8 |", ""),
        ("Before a commit:\n- lint\n- test", "Before a commit:\n- test", "Before a commit:\n- test"),
        ("Lint first.\nThen test.", "Then test.", "Then test."),
        ("Before a commit:\n- lint", "Before a commit:\n- test", ""),
        ("Never:\n- force-push", "Feel free to:\n- force-push", ""),
        ("- Banned\n  - eval\n- Fine", "- Allowed\n  - eval\n- Fine", ""),
        ("Run:\n```\ncd a\n\nrm -r *\n```", "Run:\n```\ncd b\n\nrm -r *\n```", ""),
    ],
)
def test_formatting_does_not_count_and_meaning_does(imported, now, kept):
    assert NoteText(now).keep_present(imported) == (imported if kept is None else kept)


@pytest.mark.skipif(sys.platform == "win32", reason="links need a privilege")
def test_anothers_record_is_compared_only_with_the_checkouts_own_notes(ledger, shop, tmp_path):
    for path in (shop / ".env", tmp_path / "private" / "diary.md", shop / "AGENTS.md"):
        write(path, "Something else")
    links = {"out": tmp_path / "private", "a.md": "out/diary.md", "b.md": ".env", "GEMINI.md": "AGENTS.md"}
    for name, target in links.items():
        (shop / name).symlink_to(target)
    unread = [".env", "out/diary.md", "a.md", "b.md", "../private/diary.md", f"{tmp_path}/private/diary.md"]
    with Ledger(tmp_path / "data", tmp_path / "keys", project="") as other:
        other.remember("A first one")
        with store_of(other).index.write() as writer:
            for path in (*unread, "AGENTS.md", "GEMINI.md"):
                source = {"kind": "markdown", "at": "2026-01-01T00:00:00.000Z", "path": path, "start": 0}
                writer.append(build_draft(f"Guess at {path}", {"project": SHOP}) | {"source": source})
        with (tmp_path / "bundle.json").open("wb") as out:
            other.export(out)
        ledger.import_file(tmp_path / "bundle.json", trust=[other.key()])
    for _ in ("as they came", "relabelled"):
        text = enter(ledger, shop).briefing()["briefing"]
        assert sorted(re.findall(r'"Guess at (\S+)"', text)) == sorted(unread)
        ledger.retag([entry["id"] for entry in ledger.timeline()["entries"]], add=["seen"])
