"""Each memory is whole, and means by itself what it meant in its file."""

import random
import re

import pytest

from ledger.transfer.readers import blocks
from ledger.transfer.readers.detect import detect_kind, read_file
from ledger.transfer.readers.drafts import Draft
from tests.transfer.importers.files import INPUTS, SAMPLES, contents, exported, members, records, saved

LONG = [f"Touch the table number {number} of the billing database by hand" for number in range(10)]


def drafts(path):
    return [item for item in read_file(path, detect_kind(path)) if isinstance(item, Draft)]


def texts(path):
    return [draft.content for draft in drafts(path)]


def write_folder(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        saved(folder / name, text)
    return folder


def test_a_briefing_never_shows_a_forbidden_thing_without_its_lead_in(ledger):
    ledger.import_file(INPUTS / "lead-in.md", type="preference", project="")
    [line] = [line for line in ledger.briefing()["briefing"].split("\n") if "Force-push" in line]
    assert re.search("Never do these.*Force-push.*seed script", line)


def test_steps_titles_and_lines():
    assert texts(INPUTS / "steps.md") == [(INPUTS / "steps.md").read_text().strip()]
    assert texts(INPUTS / "plain-titles.md") == [
        "Ground Rules: Keep patches small.",
        "Ground Rules: Explain each change.",
        "Releases: Tag from the main branch only.",
    ]
    assert texts(INPUTS / "one-per-line.txt") == (INPUTS / "one-per-line.txt").read_text().splitlines()


def test_headings_come_before_the_text_and_are_tags():
    found = drafts(SAMPLES / "notes/notes.md")
    assert len(found) == 5 and "# this is not a heading" in found[3].content
    assert found[1].content == "Working notes > Billing service > Testing: Run `make test` before each commit"
    assert found[1].tags == ("Working notes", "Billing service", "Testing")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("## Don't\n- a\n- b\n## Do\n- c", ["Don't: a", "Don't: b", "Do: c"]),
        ("Title\n=====\n* a\n\n* b\n***\nc", ["Title: a", "Title: b", "Title: c"]),
        ("# CLAUDE.md\n## **A** ##\n### B\nx", ["A > B: x"]),
        ("# CLAUDE.md (short)\nx", ["CLAUDE.md (short): x"]),
        ("# A\n## Never on Friday\n## Notes\n## B\nx", ["A: Never on Friday", "A > B: x"]),
        ("Never:\n" + "".join(f"- {each}\n" for each in LONG), [f"Never: {each}" for each in LONG]),
        ("Never:\n- a\n\nUse pnpm.", ["Never:\n- a", "Use pnpm."]),
        ("Never:\n\nPush.\n\nPull.\n\nAlways:\n\nTest.", ["Never:\n\nPush.\n\nPull.", "Always:\n\nTest."]),
        ("Always:\n- a\nNever:\n- b", ["Always:\n- a", "Never:\n- b"]),
        ("**Avoid**\n- a\n```\nx\n```\n- b\n* c", ["Avoid: a\n```\nx\n```", "Avoid: b", "Avoid: c"]),
        ("Avoid \n-\xa0a\n- b", ["Avoid: a", "Avoid: b"]),
        ("Avoid\n• a\n• b", ["Avoid: a", "Avoid: b"]),
        ("# Git\nNever do these:\n## Push\n- a", ["Git > Never do these > Push: a"]),
        ("- a\n- Never:\n- b\n- c", ["a", "- Never:\n- b\n- c"]),
        ("- a\n\n  more\n  - nested\n- b\nlazy", ["a\n\nmore\n- nested", "b\nlazy"]),
        ("<!-- a\nb --> - kept\n\n<!-- c -->\n- too", ["kept", "too"]),
        ("---\nnot front matter\n\n---\nx", ["not front matter\n\nx"]),
        ("Likes tea.\n\nHas a dog.\n\nUses vim.", ["Likes tea.", "Has a dog.", "Uses vim."]),
        ("City: Oslo\n\nPet: a dog", ["City: Oslo", "Pet: a dog"]),
        ("DO\nuse pnpm\n\nDON'T\nuse npm", ["DO\nuse pnpm", "DON'T\nuse npm"]),
        ("Likes tea.\nAllergic to\nNuts\nMilk", ["Likes tea.", "Allergic to\nNuts\nMilk"]),
        ("Never do these:\n\n---\n\n- a", ["Never do these:\n\n- a"]),
        ("## A\nDo none of the following\n\n---\n### B\n- c", ["A > Do none of the following > B: c"]),
        (
            "Never:\n\n1. a\n\n" + "".join(f"- {each}\n" for each in LONG),
            ["Never:\n\n1. a", *(f"Never: {each}" for each in LONG)],
        ),
        (
            "```\nmake\n```\n\nThese are forbidden.\n" + "".join(f"- {each}\n" for each in LONG),
            ["```\nmake\n```", *(f"These are forbidden. {each}" for each in LONG)],
        ),
        ("Friday?\n\nNo.\n\nMonday?\n\nYes.", ["Friday?\n\nNo.", "Monday?\n\nYes."]),
        ("Friday?\nNo.\nMonday?\nYes.", ["Friday?\nNo.", "Monday?\nYes."]),
        ("- Friday?\n- No.\n- Use pnpm", ["Friday?\n- No.", "Use pnpm"]),
        ("- Password\n  - value\n- b", ["Password\n- value", "b"]),
        ("| Never |\n|---|\n| a |\n| b |", ["- Never: a\n- Never: b"]),
        ("[docs]: https://example.org", ["[docs]: https://example.org"]),
        (
            "| Never | Since |\n|-|-|\n" + "".join(f"| {each} | May |\n" for each in LONG),
            [f"Never: {each}; Since: May" for each in LONG],
        ),
    ],
)
def test_what_is_split_keeps_its_context(tmp_path, text, expected):
    assert texts(saved(tmp_path / "a.md", text)) == expected


@pytest.mark.parametrize(
    "text",
    [
        "These are forbidden.\n\n- a\n- b",
        "1. Stop\n\n```\nstop\n```\n\nWait a minute.\n\n2. Start\n- twice\n3. Check",
        "<avoid>\n\n- a\n- b\n\n</avoid>",
        "Never do these:\n\nGit:\n- a\n\nData:\n- b",
        "Use mocks.\n\n**Why:** They are quick.\n\nExcept in billing.",
        "- a\n- b\n\nThese apply only in production.",
        "Things to never do\nForce push to main\nDelete the prod database",
        "Verboten\nAuf main pushen\nTests auslassen",
        "Commands that the agent is not allowed to run\nUse npm\nUse yarn",
        "Never use in production\nDebug mode\nSQLite",
        "Never do this:\nForce-push.\nSkip the tests.",
        "Never do this.\n\nForce-push.\n\nSkip the tests.",
        "Never do this.\nForce push to main\nSkip the tests",
        "Vermeide Folgendes.\n\nAuf main pushen.\n\nTests auslassen.",
        "- Things to avoid\n- Force-push\n- Skip the tests",
        "- Never do these.\n- Force-push.\n- Skip the tests.",
        "Commands that an agent is not allowed to run in this repository at any time\n\nUse npm.",
        "Deploy on Friday.\n\nThis is forbidden.",
        "Use mocks.\n\nExcept in billing.",
        "Likes tea\nAllergic to\nnuts\nmilk",
        "Nutze pnpm.\n\n**Warum:** Es ist schnell.\n\nAußer im Shop.",
        "Usa pnpm.\n\nSin embargo, la tienda usa npm.",
        "使用 pnpm。\n\n但是，商店使用 npm。",
        "- a\n- b\n\nDas gilt nur in Produktion.",
        "Reset the data:\n\n```\nmake reset\n```\n\nThat takes a minute.",
        "DO\nUse pnpm.\nDON'T\nUse npm.",
        "Pet peeves\n\nUse of eval\n\nSkipping the tests on a Friday afternoon.\n\nTabs",
        "Never\n\nUse npm.\nUse yarn.\n\nUse bun.",
        "Never:\n\n1. Commit secrets\n2. Skip tests\n\n- Push on red",
        "Never run this:\n```\nrm -rf /\n```\n- make nuke",
        "Never do the following.\n\n- a\n\nAlso:\n\n- b",
        "Everything below is obsolete.\n\n- Use Jenkins\n\nWe deploy by FTP.",
        "Q: May I skip review?\n\nA: Only for docs.",
        "API key:\n\n```\nvalue\n```",
        "Wifi password\n\nvalue",
        "The service is written in Go, and the release manager deploys it on\nTuesdays.",
    ],
)
def test_what_cannot_stand_alone_stays_together(tmp_path, text):
    assert texts(saved(tmp_path / "a.md", text)) == texts(saved(tmp_path / "a.txt", text)) == [text]


@pytest.mark.parametrize(
    "lines",
    [["likes tea.", "has a dog."], ["Likes tea.", "Owns an iPhone.", "Has a dog."], ["喜欢茶。", "有狗。"]],
)
def test_one_fact_on_each_line(tmp_path, lines):
    assert texts(saved(tmp_path / "a.txt", "\n".join(lines))) == lines


@pytest.mark.parametrize(
    "lead", ["Never do this.", "Avoid the following.", "These are forbidden.", "禁止以下操作。"]
)
def test_a_sentence_that_points_ahead_stays_with_each_line_below(tmp_path, lead):
    for suffix in ("md", "txt"):
        found = texts(saved(tmp_path / f"a.{suffix}", f"{lead}\nForce-push.\nSkip the tests."))
        assert found[-1].endswith("Skip the tests.")
        assert all(text.startswith(lead) for text in found)


def test_a_possible_title_does_not_make_one_memory_of_a_long_file(tmp_path):
    facts = [f"fact {number}" for number in range(500)]
    assert texts(saved(tmp_path / "a.txt", "\n".join(facts))) == facts
    assert max(map(len, texts(saved(tmp_path / "a.md", "\n\n".join(facts))))) < 3000


def test_no_word_is_lost_wherever_the_slices_end(tmp_path, monkeypatch):
    forms = [
        "- W",
        "  - W",
        "1. W",
        "2. W",
        "W:",
        "**W**",
        "W.",
        "W",
        "",
        "",
        "```",
        "> W",
        "## W a b",
        "<a>",
    ]
    forms += ["</a>", "| W | W |", "|-|-|", "    W", "***", "- W:", "This W."]
    for seed in range(150):
        lines = random.Random(seed).choices(forms, k=25)
        text = "start\n\n" + "\n".join(line.replace("W", f"W{at}x") for at, line in enumerate(lines))
        path = saved(tmp_path / ("a.md" if seed % 2 else "a.txt"), text)
        found = texts(path)
        assert set(re.findall(r"W\d+x", "".join(found))) == set(re.findall(r"W\d+x", text)), text
        with monkeypatch.context() as patch:
            patch.setattr(blocks, "_SLICE_CHARS", 20)
            assert texts(path) == found, text


def test_a_topic_file_is_one_memory_that_its_name_finds(ledger):
    ledger.import_file(INPUTS / "topic-file.md")
    [entry] = ledger.recall("fixture policy")["entries"]
    assert entry["content"].startswith("Fixture policy: How test data is prepared\n\nBuild rows")
    assert entry["content"].endswith("Whenever you add one.")
    assert (entry["category"], len(records(ledger))) == ("feedback", 1)


@pytest.mark.parametrize(
    ("front", "expected"),
    [
        (
            "globs: *.ts,src/*.{js,jsx}\nalwaysApply: false",
            {"when": ("*.ts", "src/*.{js,jsx}"), "content": "x"},
        ),
        ('paths:\n  - "**/*.py"\n  - docs/*', {"when": ("**/*.py", "docs/*")}),
        ("paths:\n  - **/*.py", {"when": ("**/*.py",)}),
        ("globs: [**/*.py, a]", {"when": ("**/*.py", "a")}),
        ("applyTo: '**/*.go'", {"when": ("**/*.go",)}),
        ("name: Phase 3: Login\ndescription: Fix #12", {"content": "Phase 3: Login: Fix #12\n\nx"}),
        (
            "tags: [no, 1.10]\ndate: 2026-01-31",
            {"tags": ("no", "1.10"), "created_at": "2026-01-31T00:00:00.000Z"},
        ),
        ("tags: #a #b\nproject: [[Shop]]", {"tags": ("a", "b"), "project": "Shop"}),
        ("name: a\nmetadata:\n  type: user\n  originSessionId: 1", {"type": "user", "content": "a\n\nx"}),
        ("type: [one, two]\nclient: Acme", {"type": "one", "tags": ("two",), "client": "Acme"}),
        ("tags:\n  - billing", {"tags": ("billing",)}),
        ('"title": Hello', {"content": "Hello\n\nx"}),
        ("description: It's one\n  of two\nglobs:", {"content": "It's one of two\n\nx"}),
        ("id: 7\nlesson: a\nmetadata:\n  by: [{b: c}]", {"content": "id: 7\nlesson: a\nby: b: c\n\nx"}),
        ("supersededBy: ADR-9", {"content": "supersededBy: ADR-9\n\nx", "archived": True}),
        ("when: at 9\nglobs: *.ts", {"content": "When: at 9\n\nx", "when": ("*.ts",)}),
        ("when: git push*", {"content": "x", "when": ("git push*",)}),
    ],
)
def test_front_matter(tmp_path, front, expected):
    [draft] = drafts(saved(tmp_path / "a.mdc", f"---\n{front}\n---\nx\n"))
    assert {name: getattr(draft, name) for name in expected} == expected


@pytest.mark.parametrize("front", ["status: rejected\ndate: {{date}}", "a: &a [*a, *a]", "a: " + "[" * 600])
def test_front_matter_that_cannot_be_read_is_kept_as_text(ledger, tmp_path, front):
    [warning] = ledger.import_file(saved(tmp_path / "a.md", f"---\n{front}\n---\nx"))["warnings"]
    assert "not plain YAML" in warning and contents(ledger) == [f"{front}\n\nx"]


def test_front_matter_alone_is_a_memory_and_a_long_note_repeats_its_status(tmp_path):
    front = "mistake: used npm\ncorrection: use pnpm"
    assert texts(saved(tmp_path / "a.md", f"---\n{front}\n---\n")) == [front]
    text = "---\ntitle: Mongo\nstatus: rejected\n---\n# A\nx\n# B\ny"
    assert texts(saved(tmp_path / "a.md", text))[1] == "Mongo > status: rejected > B: y"


def test_a_notes_place_in_its_folder_comes_before_its_text(ledger, tmp_path):
    files = {
        "activeContext.md": "# Active Context\n- Billing",
        "never-do.md": "- Force-push to main",
        "Alpha/Database.md": "Use Postgres.",
        "Beta/Database.md": "---\ntags: [db]\n---\nUse Mongo.",
    }
    folder = write_folder(tmp_path / "notes", files)
    ledger.import_file(folder, type="preference")
    assert contents(ledger) == [
        "Active Context: Billing",
        "never-do: Force-push to main",
        "Alpha > Database: Use Postgres.",
        "Beta > Database\n\nUse Mongo.",
    ]
    assert "never-do: Force-push" in ledger.briefing()["briefing"]
    assert ledger.import_file(folder / "Alpha/Database.md")["status"] == "unchanged"
    assert texts(folder / "never-do.md") == ["never-do: Force-push to main"]


def test_what_is_skipped_is_counted(ledger, tmp_path):
    text = "---\ndate: 01/02/2026\n---\n# A\n# B\nx\n\n<!-- y -->\n"
    ambiguous, *skipped = ledger.import_file(saved(tmp_path / "notes.md", text))["warnings"]
    assert "could have the day or the month first" in ambiguous
    assert skipped == ["Empty headings skipped: 1, from line 4.", "Comments skipped: 1, from line 8."]


def test_the_passages_of_one_note_do_not_outdate_each_other(ledger, tmp_path):
    text = "## Version control\n- Write clear messages.\n- Leave the tree clean."
    ledger.import_file(saved(tmp_path / "a.md", text), type="preference")
    briefing = ledger.briefing()
    assert briefing["count"] == 2 and "outdated" not in briefing["briefing"]


def test_a_folder_gives_its_notes_and_its_index_adds_nothing(ledger, tmp_path):
    files = {
        "MEMORY.md": "# Memory index\n\n## Feedback\n- [Fixtures](policy.md) — use factories\n- [[latin]]\n",
        "policy.md": (INPUTS / "topic-file.md").read_text(),
        "sub/deep.txt": "Met [[policy]] today.",
        ".trash/old.md": "gone",
        "photo.png": b"\x89PNG",
        "latin.md": b"caf\xe9",
    }
    folder = write_folder(tmp_path / "memory", files)
    reply = ledger.import_file(folder)
    assert [text[:14] for text in contents(ledger)] == ["Fixture policy", "sub > deep: Me"]
    assert members(records(ledger), "tags") == [(["policy"],), (["deep"],)]
    assert reply["kind"] == "folder" and reply["leftOut"][0].startswith(
        "latin.md: Line 1 holds the byte 0xE9"
    )
    assert "Files other than notes skipped: 1, from photo.png." in reply["warnings"]
    again = [ledger.import_file(path) for path in (folder, folder / "MEMORY.md", folder / "policy.md")]
    assert members(again, "added", "outdated") == [(0, None)] * 3


def test_in_a_vault_the_name_is_the_title_and_links_in_a_note_stay(ledger, tmp_path):
    files = {".obsidian/app.json": "{}", "Ana.md": "- Owes me lunch", "Work/Standup.md": "Came:\n- [[Ana]]"}
    ledger.import_file(write_folder(tmp_path / "vault", files))
    assert contents(ledger) == ["Ana: Owes me lunch", "Work > Standup: Came:\n- [[Ana]]"]


def test_one_text_in_two_rules_keeps_the_patterns_of_both(ledger, tmp_path):
    folder = write_folder(
        tmp_path / "r", {f"{end}.mdc": f"---\nglobs: *.{end}\n---\nUse tabs" for end in "ch"}
    )
    ledger.import_file(folder / "c.mdc")
    assert [ledger.import_file(folder, update=True)["added"] for _ in range(2)] == [2, 0]
    assert sorted(members(ledger.list_memories()["entries"], "when")) == [(["*.c"],), (["*.h"],)]


def test_a_forgotten_bullet_does_not_return_under_its_heading(ledger, tmp_path):
    ledger.forget(ledger.remember("Ana is ill")["id"])
    assert ledger.import_file(saved(tmp_path / "a.md", "# Team\n- Ana is ill"))["forgotten"] == 1


@pytest.mark.parametrize(
    "text",
    [
        "# Team\n- Ana is ill",
        "Ana is ill",
        "---\nname: Sick leave\ntype: user\n---\nAna is ill",
        "# Login\n- Ana has ghp_" + "aB3dE5fG7hJ9kL1mN2pQ4rS6tU8vW0xY1z2A",
    ],
)
@pytest.mark.parametrize("first", ["docs", "docs/team/a.md"])
def test_a_forgotten_note_does_not_return_with_another_folder(ledger, tmp_path, text, first):
    (tmp_path / "all/docs/team").mkdir(parents=True)
    saved(tmp_path / "all/docs/team/a.md", text)
    ledger.import_file(tmp_path / "all" / first)
    ledger.forget(ledger.timeline()["entries"][0]["id"])
    for path in ("", "docs", "docs/team", "docs/team/a.md"):
        assert members([ledger.import_file(tmp_path / "all" / path)], "added", "forgotten") == [(0, 1)]


def test_an_export_larger_than_a_slice_is_read_back_exactly(ledger, tmp_path, monkeypatch):
    written = ["  indented\n\n", "# no heading\n• dot\n```\n<!-- x", "\ttab\x1b", "- a\n- b"]
    for text in written:
        ledger.remember(text)
    monkeypatch.setattr(blocks, "_SLICE_CHARS", 50)
    assert texts(saved(tmp_path / "a.md", exported(ledger, format="markdown")[0])) == written
