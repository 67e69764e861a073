"""What is suggested about memories, projects and settings can be pasted, and does what it promises."""

import json
import shutil
from pathlib import Path

import pytest

from ledger.system.hints import for_agent
from tests.advice.machines import ALONE, FIRST, MEMBER, PAIRED, PROJECT, SLOW, USER, on
from tests.clock import shift
from tests.needs import FIXTURES, SOAK
from tests.repositories import Repository
from tests.web.stores import SECRET

ANY = on(MEMBER, ALONE, PAIRED)


@on(ALONE)
def test_a_store_is_created(me):
    me.other.paste(me.other.says("recall", "deploy"), "remember", TEXT=FIRST)
    assert me.other.recalls(FIRST)


@on(ALONE)
def test_a_dispute_is_taken_back_whatever_the_id(me):
    (file := me.folder / "rows.jsonl").write_text(json.dumps({"id": "-x y", "content": "An imported note."}))
    me.do("import_file", file)
    id = me.do("recall", "imported")["entries"][0]["id"]
    me.paste(me.says("deprecate", "--", id), "reinforce")
    assert not me.do("get_memory", id).get("disputed")


@SLOW
@ANY
def test_a_replaced_memory_leads_to_the_live_one(me):
    old = me.remember("The port is 80.")
    new = me.remember("The port is 443.", supersedes=old)
    me.paste(me.says("pin", old, *me.space), "pin")
    assert me.do("get_memory", new)["pinned"]
    me.paste(me.tells_agent(lambda ledger: ledger.remember("The port is 22.", supersedes=new)), "archive")
    me.paste(me.tells_agent(lambda ledger: ledger.reinforce(new)), "restore")
    assert me.recalls("The port is 443.")
    me.paste(me.says("deprecate", new), f"reinforce {old}")
    assert me.recalls("The port is 80.")


@ANY
def test_an_expired_memory_is_renewed(me, monkeypatch):
    id = me.remember("Main is frozen.", expires="1d")
    shift(monkeypatch, 2)
    told = for_agent(me.do("reinforce", id), me.paths, {"remember": "remember"})
    assert f"call remember with `supersedes` '{id}' and `expires` 'never'" in str(told.values())
    me.paste(me.says("pin", id), "remember", TEXT="Main is frozen.")
    (renewed,) = me.do("recall", "frozen")["entries"]
    assert renewed["project"] == PROJECT and "expires" not in renewed


@SLOW
@on(ALONE, MEMBER)
def test_a_suspected_secret_is_cleared_or_erased(me):
    first, second = (me.says("remember", f"The {what} password is {SECRET}") for what in ("db", "ftp"))
    assert me.do("scan")["count"] == 2
    left_out = me.says("export", "-o", me.folder / "all.json", "--since", "2020")
    id = me.do("scan")["entries"][0]["id"]
    assert "Exported 1 memory" in me.paste(left_out, "export", ID=id, FILE=me.folder / "one.json")
    me.paste(first, "scan --clear")
    me.paste(second, "forget")
    assert me.do("scan")["count"] == 0


@SLOW
@ANY
def test_what_still_holds_a_forgotten_text_is_erased(me):
    old = me.remember("The port is 80.")
    me.remember("The port is 80, or 443.", supersedes=old)
    me.paste(me.says("forget", old, "--yes", *me.space), "forget")
    assert "port" not in me.says("timeline")


@ANY
def test_a_listing_is_of_the_store_in_question(me):
    assert FIRST in me.paste(me.says("verify", "mem_0000", *me.space), "timeline")
    assert FIRST in me.paste(me.says("show", "mem_0000", *me.space), "recall", WORDS="deploy")
    assert PROJECT in me.paste(me.says("archive", "--project", "zzz", *me.space), "project list")
    assert me.do("key") in me.paste(me.says("trust", "remove", "Zed"), "trust list")
    assert USER in me.paste(me.says("user", "delete", "nobody"), "user list")


@SLOW
@on(ALONE, PAIRED)
def test_a_decay_by_a_wrong_clock_is_undone(me, monkeypatch):
    with monkeypatch.context() as patch:
        shift(patch, 900)
        me.says("decay")
    assert not me.recalls(FIRST)
    me.paste(for_agent(me.do("health_check"), me.paths, {})["warning"], "decay --undo")
    assert me.recalls(FIRST)


@SLOW
@on(ALONE, MEMBER)
def test_the_workspace_is_written(me):
    create = "CREATE TABLE notes (text TEXT)"
    me.paste(me.says("sql", create), "sql", SQL=create)
    assert me.do("query", "SELECT * FROM notes")["rows"] == []


@on(ALONE, MEMBER)
@pytest.mark.parametrize("what", ["the project", "its folder", "the folder above", "a plain folder"])
@pytest.mark.parametrize("reader", ["agent", "doctor"] if SOAK else ["agent"])
def test_memory_is_turned_on_again(me, monkeypatch, what, reader):
    clients = Path.home() / "my clients"
    shop = clients / "shop"
    shop.mkdir(parents=True) if what == "a plain folder" else Repository.create(shop, "a.py")
    monkeypatch.chdir(shop)
    me.do("project_off", {"the project": None, "its folder": str(shop)}.get(what, str(clients)))
    assert me.do("is_off")
    advice = me.says("doctor") if reader == "doctor" else me.tells_agent(lambda ledger: ledger.require_on())
    me.paste(advice, "project on")
    assert not me.do("is_off")


@on(ALONE)
def test_a_project_with_a_dash_is_turned_on_again(me):
    me.do("project_off", PROJECT)
    me.paste(me.tells_agent(lambda ledger: ledger.require_on(PROJECT)), "project on")
    assert "projectsOff" not in me.do("status")


@SLOW
@on(ALONE, MEMBER)
@pytest.mark.parametrize("options", [[], ["--project", PROJECT, "--type", "preference"]])
def test_outdated_notes_catch_up_and_keep_their_labels(me, monkeypatch, options):
    monkeypatch.chdir(Repository.create(me.folder / "shop", "a.py"))
    (notes := Path("CLAUDE.md")).write_text("- Indent with tabs.\n- Lint before each commit.\n")
    me.says("import", notes, *options)
    (before,) = me.do("recall", "indent")["entries"]
    notes.write_text("- Indent with spaces.\n- Lint before each commit.\n")
    me.paste(me.says("doctor"), "import --update")
    (after,), (kept,) = (me.do("recall", word)["entries"] for word in ("indent", "lint"))
    assert "spaces" in after["content"] and me.do("outdated_notes") == {}
    for label in ("project", "type"):
        assert after[label] == kept[label] == before[label]


@on(ALONE)
def test_a_client_is_set_up_for_the_store_that_doctor_checked(me, monkeypatch):
    monkeypatch.setattr("ledger.agents.clients.probe.count_tools", lambda *_: 1)
    (Path.home() / ".cursor").mkdir()
    me.paste(me.says("doctor"), "setup cursor")
    assert USER in json.loads((Path.home() / ".cursor/mcp.json").read_text())["mcpServers"]["memseal"]["args"]


@on(MEMBER)
def test_the_viewer_is_opened_on_the_whole_store(me, monkeypatch):
    opened = []
    monkeypatch.setattr("ledger.web.server.run_viewer", lambda ledger, *_: opened.append(ledger.user))
    me.paste(me.says("ui", *me.space), "ui")
    assert opened == [USER]


@on(ALONE)
def test_past_sessions_are_imported_and_no_other_client_is_set_up(me, monkeypatch):
    monkeypatch.setattr("ledger.agents.clients.probe.count_tools", lambda *_: 1)
    (cursor := Path.home() / ".cursor").mkdir()
    shutil.copytree(FIXTURES / "transcripts/codex", Path.home() / ".codex/sessions/2026")
    assert "Imported 3 new turns" in me.paste(me.says("setup", "codex"), "setup codex --history")
    assert me.do("status")["memories"] == 4 and not list(cursor.iterdir())


@SLOW
@on(ALONE, MEMBER)
def test_a_renamed_project_is_merged(me, monkeypatch):
    me.do("remember", "The cache is cold on Mondays.", project="git.example/before/shop")
    monkeypatch.chdir(Repository.create(me.folder / "shop", "a.py"))
    me.paste(me.says("briefing"), "project merge")
    assert "Mondays" in me.says("briefing")
