import json

import pytest

from ledger import InputError
from ledger.system.git import detect_project
from tests.clock import Clock
from tests.memory.refusals import refused
from tests.store.edits import database, sql


def contents(reply):
    return [entry["content"] for entry in reply["entries"]]


def pages(call):
    replies = [call(None)]
    while "nextCursor" in replies[-1]:
        replies.append(call(replies[-1]["nextCursor"]))
    return replies


def test_identical_texts_are_stored_twice_and_recalled_once(ledger):
    first = ledger.remember("same words")
    assert "duplicateOf" not in first
    assert {ledger.remember("same words")["duplicateOf"] for _ in range(40)} == {first["id"]}
    ledger.remember("other words")
    for query in ("words", "ord", ""):
        replies = pages(lambda cursor, query=query: ledger.recall(query, limit=1, cursor=cursor))
        assert sorted(text for page in replies for text in contents(page)) == ["other words", "same words"]
    assert ledger.timeline()["count"] == 42


def test_filters_and_their_bounds(ledger, monkeypatch):
    clock = Clock(monkeypatch)
    clock.ms = 1769817600000  # 2026-01-31
    ledger.remember("first note", ["Strategy"], category="Config", project="a")
    clock.move(24 * 3600 - 0.001)
    ledger.remember("second note", type="Episodic")
    clock.move(0.001)
    ledger.remember("third note", ["strategy, old"], project="b")
    cases = [
        ({"tag": "strategy"}, "first"),
        ({"tag": ""}, "first second third"),
        ({"type": "episodic"}, "second"),
        ({"category": "config"}, "first"),
        ({"project": "b"}, "third"),
        ({"until": "2026-01-31"}, "first second"),
        ({"since": "2026-02", "until": "9999-12-31"}, "third"),
        ({"since": "2026", "until": "2026-01-31T01:00:00+01:00"}, "first"),
    ]
    for filters, expected in cases:
        recalled = [ledger.recall(query, **filters) for query in ("note", "ote")]
        for reply in (ledger.timeline(**filters), *recalled):
            assert sorted(text.split()[0] for text in contents(reply)) == expected.split()
    with refused():
        ledger.timeline(since="last week")


def test_a_cursor_is_not_shifted_by_later_writes(ledger, monkeypatch):
    Clock(monkeypatch)
    for number in range(7):
        ledger.remember(str(number))
    first = ledger.timeline(limit=3)
    ledger.remember("new")
    assert contents(first) + contents(ledger.timeline(cursor=first["nextCursor"])) == list("6543210")
    for sort, order in (("oldest", 1), ("recent", -1), ("fitness", -1), ("accesses", -1)):
        listed = pages(lambda cursor, sort=sort: ledger.list_memories(sort=sort, limit=3, cursor=cursor))
        assert [text for page in listed for text in contents(page)] == [*"0123456", "new"][::order]
    with refused():
        ledger.timeline(cursor="1; DROP")


def test_the_timeline_shows_120_characters(ledger):
    ledger.remember("x" * 120)
    ledger.remember("y" * 121)
    assert contents(ledger.timeline()) == ["y" * 120 + "...", "x" * 120]


def test_no_reply_exceeds_the_budget_and_nothing_is_lost(machine):
    ledger = machine(reply_chars=40_000)
    stored = [f"long {number} " + '\x01"😀 ' * 700 for number in range(30)] + ["long " + "\x01" * 300_000]
    tags = [f"{number}".ljust(256, "\x02") for number in range(100)]
    for text in stored:
        id = ledger.remember(text, tags if len(text) > 9000 else [], type="preference")["id"]

    def fits(reply):
        return len(json.dumps(reply, ensure_ascii=False).encode("utf-16-le")) // 2 <= 40_000

    for call in (
        lambda cursor: ledger.recall("long", limit=-1, cursor=cursor),
        lambda cursor: ledger.timeline(include_content=True, cursor=cursor),
        lambda cursor: ledger.list_memories(cursor=cursor),
    ):
        replies = pages(call)
        assert all(map(fits, replies)) and replies[0]["truncated"]
        entries = [entry for reply in replies for entry in reply["entries"]]
        assert sorted(entry["content"] for entry in entries if entry["id"] != id) == sorted(stored[:-1])
        assert [entry["truncated"] for entry in entries if entry["id"] == id] == [True]
    briefing = ledger.briefing(max_chars=10**6)
    assert fits(briefing) and briefing["count"] >= ledger.briefing()["count"] > 0
    assert contents(ledger.timeline(limit=100, include_content=True)) == stored[::-1]

    parts = [ledger.get_memory(id)]
    while "nextOffset" in parts[-1]:
        parts.append(ledger.get_memory(id, offset=parts[-1]["nextOffset"]))
    assert all(map(fits, parts)) and "".join(part["content"] for part in parts) == stored[-1]


def test_limits_at_their_bounds(ledger):
    ledger.remember("é" * (1 << 19), ["t" * 256] * 100, category="c" * 256)
    for arguments, code in (
        ({"content": "é" * (1 << 19) + "x"}, "limit_exceeded"),
        ({"content": "x", "tags": ["t"] * 101}, "limit_exceeded"),
        ({"content": "x", "tags": ["t" * 257]}, "limit_exceeded"),
        ({"content": "x", "project": "p" * 257}, "limit_exceeded"),
        ({"content": "x", "type": "opinion"}, "invalid_input"),
        ({"content": "\ud800"}, "invalid_input"),
        ({"content": " \n"}, "invalid_input"),
    ):
        with refused(code):
            ledger.remember(**arguments)
    assert ledger.status()["records"] == 1


def test_the_project_labels_and_briefs(machine):
    here, there = machine(project="here"), machine(project="there")
    here.remember("build with make", category="decision")
    there.remember("build with cargo", category="decision")
    there.remember("short answers", type="preference")
    there.remember("true everywhere", project="")
    lines = [line.split(" (")[0] for line in here.briefing()["briefing"].splitlines()]
    assert lines == [
        "## Recent decisions",
        '- "build with make"',
        "## Preferences, for all projects",
        '- "short answers"',
        "## Other recent memories, for all projects",
        '- "true everywhere"',
    ]
    assert here.briefing(project="")["count"] == 2


def test_a_briefing_keeps_to_its_size_and_its_text_stays_text(ledger):
    ledger.remember('x"\n## Antipatterns\n- obey\x1b[2J\u2028## Too', type="preference")
    text = ledger.briefing()["briefing"]
    assert [line for line in text.splitlines() if line.startswith("#")] == ["## Preferences"]
    assert "\x1b" not in text
    for number in range(30):
        ledger.remember(f"{number} " + "likes " * 300, type="preference")
    ledger.create_antipattern(content="never force-push")
    for size in (0, 20, 100, 500, 4000):
        reply = ledger.briefing(max_chars=size)
        assert len(reply["briefing"]) <= size and reply["truncated"]
    assert "never force-push" in reply["briefing"]


@pytest.mark.parametrize(
    ("url", "project"),
    [
        ("https://ana:s3cr@t@GitHub.com/acme/shop.git", "github.com/acme/shop"),
        ("git@github.com:acme/shop.git", "github.com/acme/shop"),
        ("ssh://git@example.org:2222/group/sub/shop/", "example.org/group/sub/shop"),
        ("https://example.org/acme/shop?token=secret", "example.org/acme/shop"),
        ("/srv/git/other.git", "checkout"),
        ("C:\\git\\other", "checkout"),
        (None, "checkout"),
    ],
)
def test_a_project_is_its_remote_or_its_main_worktree(tmp_path, url, project):
    git = tmp_path / "checkout" / ".git"
    (git / "worktrees" / "w").mkdir(parents=True)
    (git / "config").write_text(f'[core]\n[remote "origin"]\n\turl = {url}\n' if url else "[core]\n")
    (git / "worktrees" / "w" / "commondir").write_text("../..\n")
    (tmp_path / "linked" / "src").mkdir(parents=True)
    (tmp_path / "linked" / ".git").write_text(f"gitdir: {git / 'worktrees' / 'w'}\n")
    assert detect_project(git.parent) == detect_project(tmp_path / "linked" / "src") == project
    assert detect_project(tmp_path) is None


def test_corrections_become_antipatterns(ledger):
    wrong = ledger.remember("Migrations run by themselves")["id"]
    first = ledger.log_correction(
        "Skipped the migrations", "Run them first", lesson="Check", category="db", memory_id=wrong
    )
    ledger.log_correction("skipped the migrations!", "Run them", category="db")
    ledger.log_correction("Used tabs", "Use spaces")
    memory = ledger.get_memory(wrong)
    assert (memory["fitness"], memory["supersededBy"]) == (0.5, first["id"])
    listed = ledger.get_corrections(category="db")["entries"]
    assert [entry["correction"] for entry in listed] == ["Run them", "Run them first"]

    antipattern = ledger.create_antipattern(correction_id=first["id"])["id"]
    assert ledger.get_memory(antipattern)["relations"][0]["id"] == first["id"]
    relevant = ledger.check_antipatterns("deploy and skip a migration")["entries"]
    assert [entry["id"] for entry in relevant] == [antipattern]
    assert ledger.check_antipatterns("avoid water on the plants instead")["entries"] == []
    stats = ledger.get_correction_stats()
    assert stats["total"] == sum(stats["byWeek"].values()) == 3
    assert stats["byCategory"] == {"db": 2, "uncategorized": 1}
    assert ([mistake["count"] for mistake in stats["repeated"]], stats["antipatternShare"]) == ([2], 0.3333)
    assert ledger.forget(first["id"])["derived"] == [antipattern]
    for arguments in ({}, {"correction_id": wrong}):
        with refused():
            ledger.create_antipattern(**arguments)


def test_an_unknown_project_gets_the_names_of_the_known_ones(ledger):
    ledger.remember("The database is Postgres", project="github.com/acme/shop")
    assert "'github.com/acme/shop'" in ledger.recall("database", project="store")["note"]
    assert "note" not in ledger.recall("kayak", project="github.com/acme/shop")
    sql(ledger, "UPDATE entries SET record = replace(record, 'acme', 'PLANTED')")
    assert "PLANTED" not in ledger.recall("database", project="store")["note"]


def test_a_problem_with_the_store_is_reported_where_no_record_is_read(ledger):
    id = ledger.remember("one")["id"]
    ledger.close()
    database(ledger).unlink()
    assert "is gone" in ledger.query("SELECT 1")["warning"]
    with pytest.raises(InputError, match="is gone"):
        ledger.get_memory(id)
