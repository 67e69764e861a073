"""A note belongs to the repository that it lies in or is kept for."""

import json
import re
import sys

import pytest

from ledger.system.git import detect_project
from tests.transfer.importers.files import exported, members, records, saved

RULE = "- Deploy on Tuesdays"


def write(path, text=RULE):
    path.parent.mkdir(parents=True, exist_ok=True)
    return saved(path, text)


def make_repository(folder, remote=None):
    write(folder / ".git/config", f'[remote "origin"]\nurl = git@example.org:{remote}.git' if remote else "")
    return folder


def claude_folder(home, folder):
    return home / ".claude/projects" / re.sub(r"[^A-Za-z0-9]", "-", str(folder)) / "memory"


@pytest.fixture(params=["with remotes", "namesakes with no remote"])
def repositories(request, tmp_path):
    if request.param == "with remotes":
        return make_repository(tmp_path / "my.shop", "acme/shop"), make_repository(
            tmp_path / "b", "acme/blog"
        )
    return make_repository(tmp_path / "a-1/app"), make_repository(tmp_path / "b/app")


@pytest.fixture
def shop(tmp_path):
    return make_repository(tmp_path / "shop", "acme/shop")


@pytest.fixture
def briefed(ledger):
    def is_briefed(folder):
        ledger.project = detect_project(folder)
        return "Tuesdays" in ledger.briefing()["briefing"]

    return is_briefed


@pytest.fixture
def import_as_release_2(ledger, monkeypatch):
    """It gave a note no project, and its `source` no `scope`."""

    def run(path, **options):
        with monkeypatch.context() as patch:
            patch.setattr("ledger.transfer.importing.place_notes", lambda items, *_, **__: items)
            return ledger.import_file(path, **options)

    return run


def current(ledger, *names):
    return members(ledger.list_memories()["entries"], *names)


@pytest.mark.parametrize("type", ["fact", "preference"])
@pytest.mark.parametrize("what", ["file", "folder", "repository", "memory folder", "topic", "all projects"])
def test_a_note_is_briefed_only_in_its_repository(
    ledger, repositories, briefed, private_home, monkeypatch, what, type
):
    own, other = repositories
    monkeypatch.chdir(other)
    note = write(own / "docs/CLAUDE.md")
    topic = write(claude_folder(private_home, own) / "deploy.md")
    paths = {
        "file": note,
        "folder": note.parent,
        "repository": own,
        "memory folder": topic.parent,
        "topic": topic,
        "all projects": private_home / ".claude",
    }
    assert ledger.import_file(paths[what], type=type)["projects"] == [detect_project(own)]
    assert (briefed(own), briefed(other)) == (True, False)


def test_one_line_in_several_places_is_kept_for_each(ledger, repositories, private_home):
    notes = [write(folder / "CLAUDE.md") for folder in (*repositories, private_home / ".claude")]
    assert [ledger.import_file(note)["added"] for note in notes * 2] == [1, 1, 1, 0, 0, 0]


def test_a_folder_of_repositories_gives_each_its_own_notes(ledger, tmp_path):
    write(make_repository(tmp_path / "code/a") / "CLAUDE.md")
    ledger.import_file(tmp_path / "code")
    write(make_repository(tmp_path / "code/b") / "CLAUDE.md")
    ledger.import_file(tmp_path / "code", update=True)
    assert members(records(ledger), "project") == [("a",), ("b",)]


@pytest.mark.parametrize("dotfiles", [None, ".", ".claude"])
def test_a_users_own_notes_apply_everywhere_even_if_kept_in_git(
    ledger, shop, briefed, private_home, dotfiles
):
    if dotfiles:
        make_repository(private_home / dotfiles, "ana/dotfiles")
    ledger.import_file(write(private_home / ".claude/CLAUDE.md"))
    ledger.import_file(write(claude_folder(private_home, private_home) / "a.md", "Lint first"))
    assert members(records(ledger), "project") == [(None,), (None,)] and briefed(shop)


@pytest.mark.skipif(sys.platform == "win32", reason="links need a privilege")
@pytest.mark.parametrize(
    ("link", "target", "project"),
    [
        ("shop/CLAUDE.md", "shared/a.md", "example.org/acme/shop"),
        ("shared/a.md", "shop/CLAUDE.md", "example.org/acme/shop"),
        ("claude/CLAUDE.md", "shop/CLAUDE.md", None),
    ],
)
def test_a_linked_note(ledger, shop, tmp_path, monkeypatch, link, target, project):
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(tmp_path / "claude"))
    (tmp_path / link).parent.mkdir(exist_ok=True)
    (tmp_path / link).symlink_to(write(tmp_path / target))
    ledger.import_file(tmp_path / link)
    assert members(records(ledger), "project") == [(project,)]


def test_notes_kept_for_a_folder_that_is_gone_do_not_apply_everywhere(ledger, shop, briefed, private_home):
    folder = write(claude_folder(private_home, "/gone/old_shop") / "a.md").parent
    reply = ledger.import_file(folder)
    assert reply["projects"] == ["gone-old-shop"] and len(reply["warnings"]) == 1 and not briefed(shop)
    ledger.project_merge("gone-old-shop", "example.org/acme/shop")
    assert briefed(shop)


@pytest.mark.parametrize("format", ["jsonl", "markdown", "bundle"])
def test_notes_kept_for_a_folder_outside_git_stay_in_it_even_when_copied(
    machine, private_home, tmp_path, format
):
    ana, ben, folder = machine("ana"), machine("ben"), private_home / "thesis"
    write(private_home / ".claude.json", json.dumps({"projects": {str(folder): {}}}))
    notes = write(folder / "CLAUDE.md"), write(claude_folder(private_home, folder) / "a.md").parent
    assert [ana.import_file(each, tags=["x"])["added"] for each in notes * 2] == [1, 1, 0, 0]
    ana.remember("left behind")
    path = saved(tmp_path / "copy", exported(ana, format=format, tag="x")[0])
    reply = ben.import_file(path, trust=[ana.key()] if format == "bundle" else [])
    assert format == "bundle" or reply["warnings"] == []
    assert members(records(ben), "project", "folder") == [(None, "~/thesis")] * 2


def test_of_two_folders_with_one_slug_only_claudes_own_list_decides(ledger, tmp_path, private_home):
    folders = [make_repository(tmp_path / name) for name in ("my-app", "my/app")]
    notes = write(claude_folder(private_home, folders[0]) / "a.md")
    assert ledger.import_file(notes, dry_run=True)["projects"] not in (["my-app"], ["app"])
    write(private_home / ".claude.json", json.dumps({"projects": {str(folders[1]): {}}}))
    assert ledger.import_file(notes)["projects"] == ["app"]


@pytest.mark.parametrize("project", ["", "blog"])
def test_a_named_project_overrides_and_outlasts_an_update(ledger, shop, project):
    note = write(shop / "CLAUDE.md")
    ledger.import_file(note)
    ledger.import_file(note, project=project, update=True)
    assert (project or None,) in current(ledger, "project")
    other = write(shop / "AGENTS.md", "- Lint first")
    ledger.import_file(other, project=project)
    assert ledger.import_file(other)["warnings"] == []
    assert ledger.import_file(write(other, "- Lint first\n- Then test"), update=True)["added"] == 1
    assert members(records(ledger)[2:], "project") == [(project or None,)] * 2


def test_an_export_that_lies_in_a_repository_keeps_its_projects(machine, shop):
    ana = machine("ana")
    ana.remember("Lint first", project="")
    for format in ("markdown", "jsonl"):
        ben = machine(format)
        ben.import_file(saved(shop / "memories", exported(ana, format=format)[0]))
        assert members(records(ben), "project") == [(None,)]


def test_what_release_2_imported_is_recognized_and_an_update_moves_it(
    ledger, repositories, briefed, import_as_release_2
):
    own, other = repositories
    note = write(own / "CLAUDE.md")
    import_as_release_2(note, type="preference", tags=["mine"])
    import_as_release_2(write(note, f"{RULE}\n- Lint first\n- Use Jenkins"))
    ledger.pin([records(ledger)[0]["id"]])
    ledger.archive([records(ledger)[2]["id"]])
    before = current(ledger, "content", "type", "tags", "pinned", "createdAt")

    again = ledger.import_file(note)
    assert members([again], "added", "duplicates") == [(0, 3)] and "--update" in again["warnings"][0]
    assert members([ledger.import_file(note, update=True)], "added", "superseded", "archived") == [(2, 2, 0)]
    assert current(ledger, "content", "type", "tags", "pinned", "createdAt") == before
    assert (briefed(own), briefed(other)) == (True, False)
    for update in (False, True):
        assert members([ledger.import_file(note, update=update)], "status", "warnings") == [("unchanged", [])]


def test_a_project_that_release_2_was_given_stays(ledger, shop, import_as_release_2):
    note = write(shop / "CLAUDE.md")
    import_as_release_2(note, project="billing")
    assert [ledger.import_file(note, update=each)["status"] for each in (False, True)] == ["unchanged"] * 2


@pytest.fixture
def split_by_release_2(ledger, shop, import_as_release_2):
    """A note that is one memory now, of which release 2 made two."""
    note = shop / "CLAUDE.md"
    import_as_release_2(write(note, "# Me\n- Likes tea\n- Has a dog"))
    return write(note, "# Me\nLikes tea\nHas a dog")


def test_a_note_that_release_2_split_otherwise_is_recognized(ledger, split_by_release_2):
    again = ledger.import_file(split_by_release_2)
    assert members([again], "added", "duplicates", "outdated") == [(0, 1, None)]
    assert ledger.import_file(split_by_release_2, update=True)["superseded"] == 2
    assert current(ledger, "content", "project") == [("Me: Likes tea\nHas a dog", "example.org/acme/shop")]


def test_a_new_line_is_not_taken_for_a_piece_of_an_old_one(ledger, split_by_release_2):
    assert ledger.import_file(write(split_by_release_2, "# Me\n- Tea\n# You\n- Has a dog"))["added"] == 2


@pytest.mark.parametrize("action", ["forget", "archive"])
def test_a_piece_that_was_taken_out_does_not_return_in_the_whole(ledger, split_by_release_2, action):
    id = records(ledger)[0]["id"]
    ledger.forget(id) if action == "forget" else ledger.archive([id])
    assert ledger.import_file(split_by_release_2, update=True)["status"] == "unchanged"
    assert current(ledger, "content") == [("Me: Has a dog",)]
