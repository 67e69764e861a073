"""The library's side of tidying up: editing, retagging, counted lists, review marks and conflicts."""

import random

import pytest

from ledger.errors import InputError
from ledger.memory.validation import build_draft
from tests.cli.conftest import memseal as memseal
from tests.insides import store_of
from tests.memory.refusals import refused
from tests.sync.teams.spaces import PROJECT, TEAM, form_team

SECRET = "password=Tr0ub4dor&3xK9"


def active(ledger):
    return sorted(entry["content"] for entry in ledger.list_memories(limit=-1)["entries"])


@pytest.mark.parametrize(("query", "limit"), [("common rare alpha", 20), ("common", 70), ("ommo", 70)])
def test_a_search_skips_and_repeats_nothing_when_hits_go_between_its_pages(ledger, query, limit):
    choose = random.Random(limit)
    words = ("rare", "alpha", "beta", "long " * 30)
    texts = [f"common {' '.join(choose.sample(words, choose.randrange(3)))} n{n}" for n in range(220)]
    with store_of(ledger).index.write() as writer:
        writer.append_all([build_draft(text) for text in texts])
    seen, cursor = [], None
    while True:
        reply = ledger.recall(query, limit=limit, cursor=cursor)
        seen += [entry["content"] for entry in reply["entries"]]
        if not (cursor := reply.get("nextCursor")):
            break
        gone = choose.sample(
            [entry["id"] for entry in reply["entries"]], choose.choice([1, limit // 2, limit])
        )
        choose.choice([ledger.archive, ledger.forget_many])(gone)
        assert len(cursor) < 600
    assert sorted(seen) == sorted(texts)


def test_browse_counts_and_lists_the_duplicates_that_recall_hides(ledger):
    for _ in range(3):
        ledger.remember("The cache is in Redis")
    ledger.remember("Unrelated")
    reply = ledger.browse("redis", limit=2)
    assert (reply["count"], reply["total"], ledger.recall("redis")["count"]) == (2, 3, 1)
    assert ledger.browse("edi")["total"] == 3
    assert ledger.browse("redis", limit=2, cursor=reply["nextCursor"])["count"] == 1


def test_an_edit_keeps_what_it_leaves_out_and_replaces_the_latest_version(ledger):
    first = ledger.log_correction("guessed", "ask", lesson="read", when=["git *"], tags=["a"], private=True)[
        "id"
    ]
    ledger.pin([first])
    ledger.edit(first, correction="ask first")
    last = ledger.get_memory(ledger.edit(first, tags=["b"])["id"])
    assert active(ledger) == ["Mistake: guessed\nCorrection: ask first\nLesson: read"]
    assert last["details"] == {"mistake": "guessed", "correction": "ask first", "lesson": "read"}
    assert [last[name] for name in ("type", "tags", "when", "private", "pinned")] == [
        "correction",
        ["b"],
        ["git *"],
        True,
        True,
    ]
    for bad in ({"content": " "}, {"content": "a", "lesson": "b"}, {"colour": "red"}):
        with pytest.raises(InputError):
            ledger.edit(first, **bad)


def test_an_edit_and_a_tag_are_screened_and_stay_in_their_space(machine, tmp_path):
    (ana,) = form_team(machine, tmp_path / "place", "ana")
    ours = ana.remember("Carts expire hourly.", project=PROJECT)["id"]
    edited = ana.edit(ours, content="Carts expire daily.")
    leaked = ana.edit(edited["id"], content=f"Carts use {SECRET}")
    assert (edited["space"], leaked["space"], leaked["secrets"]) == (TEAM, "personal", ["password"])
    with refused("secret_refused"):
        ana.retag([edited["id"]], add=[SECRET])
    (tagged,) = ana.retag([edited["id"]], add=["carts"])["ids"]
    assert ana.get_memory(tagged)["space"] == TEAM

    mine = ana.remember("Shared later.")["id"]
    copies = ana.share([mine], team=TEAM)["ids"]
    ana.archive([mine])
    assert ana.get_memory(mine)["sameText"] == copies


def test_retagging_keeps_the_state_and_revives_nothing(ledger):
    old = ledger.remember("one", ["Drop", "stay"])["id"]
    new = ledger.remember("two", ["drop"], supersedes=old)["id"]
    archived = ledger.remember("three")["id"]
    ledger.deprecate(new)
    ledger.archive([archived])
    reply = ledger.retag([old, new, archived], add=["x", "X"], remove=["DROP"])
    found = [ledger.get_memory(id) for id in reply["ids"]]
    assert [(m["content"], len(m["tags"]), m["fitness"], m["archived"]) for m in found] == [
        ("two", 1, 0.5, False),
        ("three", 1, 1, True),
    ]
    assert active(ledger) == ["two"] and "replaced" in reply["note"]
    assert ledger.retag(reply["ids"], add=["x"])["count"] == 0


def test_a_review_mark_holds_no_text_and_outlives_a_repair(ledger):
    id = ledger.remember(f"zebra {SECRET}")["id"]
    before = ledger.checkpoint()
    ledger.mark_reviewed("secrets", [id])
    (file,) = ledger.key_dir.rglob("reviewed")
    assert file.read_text().split() == ["secrets", ledger.get_memory(id)["leafHash"]]
    ledger.repair()
    assert (ledger.review("secrets")["total"], ledger.review("secrets", done=True)["total"]) == (0, 1)
    assert ledger.checkpoint() == before


def test_the_commands_warn_of_a_conflict_and_of_a_copy(memseal):
    old = memseal("remember", "limit 500", "--json").json["id"]
    new, copy = (
        memseal("remember", "limit 900", *more, "--json").json["id"] for more in (["--supersedes", old], [])
    )
    assert f"replaced by {new}" in memseal("restore", old).out
    assert f"replaced by {new}" in memseal("reinforce", old).out
    assert f"from {copy}" in memseal("archive", new).out


def test_sql_as_csv_keeps_text_from_becoming_a_formula(memseal):
    memseal("remember", "anything")
    cells = "'=1', '+1', '-1', '@a', char(9) || 'b', char(13) || 'c', ' =1', 'a;=1', 'say \"é\"', -1, NULL"
    header, row = memseal("sql", f"SELECT 0 AS [=h], {cells}", "--csv").out.split("\r\n")[:2]
    assert header.startswith('"\'=h",')
    assert row == '''0,"'=1","'+1","'-1","'@a","'\tb","'\rc","' =1","a;=1","say ""é""",-1,""'''
    assert "--csv" in memseal("sql", "SELECT 1", "--csv", "--write", status=2).err


def test_versions_stay_linked_across_those_that_were_forgotten(ledger):
    ids = [ledger.remember("v1")["id"]]
    for number in (2, 3, 4):
        ids.append(ledger.remember(f"v{number}", supersedes=ids[-1])["id"])
    ledger.forget_many(ids[1:3])
    assert ledger.get_memory(ids[0])["latest"] == ids[3]
    latest = ledger.edit(ids[0], content="v5")["id"]
    assert active(ledger) == ["v5"]
    assert ledger.reinforce(ids[0])["conflictsWith"] == [latest]
    assert [each["id"] for each in ledger.forget(latest)["related"]] == [ids[3], ids[0]]


def test_editing_a_shared_memory_does_not_name_its_hidden_original(machine, tmp_path):
    (ana,) = form_team(machine, tmp_path / "place", "ana")
    (copy,) = ana.share([ana.remember("Carts expire hourly.")["id"]], team=TEAM)["ids"]
    assert "note" not in ana.edit(copy, content="Carts expire daily.")
