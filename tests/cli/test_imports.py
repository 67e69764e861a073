from pathlib import Path

from tests.transfer.importers.test_secrets import TOKEN


def test_wildcards_are_expanded_where_the_shell_did_not(memseal):
    Path("notes [old]").mkdir()
    for name in "ab":
        Path(f"notes [old]/{name}.md").write_text(f"- from {name}")
    files = memseal("import", "notes [old]/*.md", "--json").json["files"]
    assert [(Path(file["path"]).name, file["added"]) for file in files] == [("a.md", 1), ("b.md", 1)]
    assert "not there" in memseal("import", "*.txt", status=2).err


def test_a_dry_run_shows_the_memories_as_they_would_be_stored(memseal):
    Path("a.mdc").write_text(f"---\nglobs: *.sh\n---\nUse \x1b[2J {TOKEN}")
    out = memseal("import", "a.mdc", "--dry-run", "--secrets", "redact").out
    assert 'line 1  fact  when "*.sh"\n  | Use \\x1b[2J [redacted github-token]\n' in out


def test_what_left_the_file_is_listed(memseal):
    for text, flags, said in (
        ("npm", [], "added 1"),
        ("pnpm", [], "outdated: mem_"),
        ("pnpm", ["--update"], "superseded: mem_"),
    ):
        Path("a.md").write_text(f"- Install with {text}")
        assert said in memseal("import", "a.md", *flags).out
