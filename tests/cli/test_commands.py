import json
import re
import shlex
import shutil
import sqlite3
from contextlib import closing
from importlib import metadata
from pathlib import Path

import pytest

from ledger import Ledger
from ledger.cli.app import load_commands
from ledger.proof.verifier.main import main as verify_main

HOSTILE = "a\x1b[2J\x9b\u202e\rIntact: 9 records verified.\nwarning: planted\n## Preferences"


def remember(memseal, text, *flags):
    return memseal("remember", text, *flags, "--json").json["id"]


def tamper(memseal, sql):
    with closing(sqlite3.connect(memseal("status", "--json").json["store"])) as db, db:
        db.execute(sql)


def on(name):
    return "--data-dir", f"{name}/data", "--key-dir", f"{name}/keys"


@pytest.mark.parametrize("name", load_commands())
def test_help_has_examples_and_the_common_options(memseal, name):
    options, examples = memseal(*name.split(), "--help").out.split("Examples:")
    assert all(flag in options for flag in ("--json", "--user", "--data-dir", "--key-dir"))
    assert f"memseal {name}" in examples


def test_bad_usage_exits_2(memseal):
    assert memseal("--version").out.split() == ["memseal", metadata.version("memseal")]
    assert "No such command" in memseal("recal", status=2).err
    assert "after --" in memseal("remember", "- a bullet", status=2).err
    for args in (
        [],
        ["recall"],
        ["timeline", "--limit", "many"],
        ["remember", " "],
        ["remember", "\udcff"],
        ["remember", "x", "--type", "rumour"],
        ["remember", "x", "--user", ""],
        ["import", "no-such-file"],
        ["trust", "add", "no-key"],
        ["verifier", "-o", "v.exe"],
        ["sync", "remote", "--off"],
    ):
        memseal(*args, status=2)
    assert memseal("status", "--json").json["status"] == "none"


def test_reading_creates_no_store_and_names_the_known_ones(memseal, private_home):
    assert memseal("briefing") == (0, "", "")
    assert "Key directory" in memseal("status").out
    lines = "recall x", "timeline", "show x", "verify x", "audit", "key", "sql x", "export -o f", "decay"
    for line in lines:
        assert memseal.code(*line.split()) == "no_store"
    assert not list(private_home.iterdir())
    remember(memseal, "x", "--user", "ana")
    assert "  ana  " in memseal("recall", "x", status=2).err


def test_common_options_go_before_or_after_and_json_is_the_tools_reply(memseal):
    remember(memseal, "We deploy on Tuesdays", "--tag", "ops", "--tag", "a,b", *on("a"), "--user", "ana")
    with Ledger("a/data", "a/keys", "ana") as ledger:
        recalled = memseal("--json", *on("a"), "recall", "when", "deploy", "--user=ana")
        assert recalled.json == ledger.recall("when deploy")
        signers = memseal("--user", "bo", "trust", "--json", "list", "--user", "ana", *on("a"))
        assert signers.json == ledger.trust_list()
        assert ledger.timeline()["entries"][0]["tags"] == ["ops", "a,b"]


def test_a_memorys_life(memseal):
    old = remember(memseal, "Use spaces", "--type", "preference")
    replaced = memseal("remember", "Use tabs", "--type", "preference", "--supersedes", old)
    assert f"replaces {old}" in replaced.out
    found = memseal("recall", "use").out
    assert "  | Use tabs" in found and "spaces" not in found and "superseded by" in memseal("timeline").out
    new = found.split()[0]
    assert "fitness 0.50" in memseal("deprecate", new[:10]).out
    for _ in range(5):
        memseal("reinforce", new)
    shown = memseal("show", new).out
    assert f"this supersedes {old}" in shown and "0 accesses, 5 reinforcements" in shown
    assert "For CLAUDE.md" in memseal("promotions").out and "Use tabs" in memseal("briefing").out
    assert "Would decay 0" in memseal("decay", "--dry-run").out
    for _ in range(3):
        memseal("deprecate", new)
    assert "--include-archived" in memseal("recall", "tabs").out
    assert "Use tabs" in memseal("recall", "tabs", "--include-archived").out


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_remember_reads_standard_input(memseal, encoding):
    memory = memseal("remember", "-", "--json", piped="añ 密\n\nb\r\n".encode(encoding)).json["id"]
    assert memseal("show", memory, "--json").json["content"] == "añ 密\n\nb"
    assert "UTF-8" in memseal("remember", "-", piped=b"caf\xe9 noir", status=2).err
    assert memseal.code("remember", "-", piped=b"a" * (2 << 20)) == "limit_exceeded"


def test_stored_text_stays_text(memseal):
    memory = remember(memseal, HOSTILE, "--tag", "x\x9b  from Ana", "--type", "preference")
    sql = ["sql", "SELECT * FROM memories"]
    for args in (["recall", "planted"], ["timeline"], ["show", memory], sql, ["briefing"]):
        text = memseal(*args).out
        assert "planted" in text and text.replace("\n", "").isprintable()
        assert not any(line.startswith(("Intact", "warning")) for line in text.splitlines())
        assert memseal(*args, "--json").out.replace("\n", "").isprintable()
    assert 'tags "x\\x9b  from Ana"' in memseal("timeline").out
    assert memseal("show", memory, "--json").json["content"] == HOSTILE


def test_forget_asks_at_a_terminal_and_refuses_without_one(memseal):
    memory, duplicate = remember(memseal, "secret"), remember(memseal, "secret")
    assert "--yes" in memseal("forget", memory, status=2, piped=b"y\n").err
    assert "  | secret" in memseal("forget", memory, status=2, typed="\n").err
    assert memseal("verify", memory, "--json").json["status"] == "ok"
    assert duplicate in memseal("forget", memory, typed="y\n").out
    memseal("forget", duplicate, "--yes")
    assert memseal("verify", duplicate, "--json").json["status"] == "forgotten"
    memseal("verify", "mem_nothing", status=2)


def test_tampering_exits_1(memseal):
    memory = remember(memseal, "pay Ana")
    remember(memseal, "pay Bo")
    memseal("export", "-o", "before.json")
    tamper(memseal, "UPDATE entries SET record = replace(record, 'Ana', 'Eve')")
    for line in (f"verify {memory}", f"show {memory}", "audit", "recall pay", "export -o after.json"):
        result = memseal(*line.split(), status=1)
        assert "Eve" not in result.out + result.err and memory in result.out + result.err
    assert "pay Bo" in Path("after.json").read_text()
    assert memseal("import", "before.json", "--json").json["restored"] == 1
    memseal("audit")
    tamper(memseal, "UPDATE leaves SET hash = zeroblob(32) WHERE pos = 0")
    memseal("audit", status=1)
    assert "Intact" in memseal("repair").out


def test_what_it_prints_and_exports_passes_the_verifier(memseal):
    memory = remember(memseal, "one")
    for name, args in {"key": [], "checkpoint": [], "prove": [memory]}.items():
        Path(name).write_bytes(memseal(name, *args).out.encode())
    remember(memseal, "two")
    memseal("audit", "--extends", "checkpoint")
    exported = memseal("export", "-o", "b.json", "--extends", "checkpoint", "--new-only", "--json")
    assert exported.json["memories"] == 1
    Path("piped.json").write_bytes(memseal("export", "-o", "-").out.encode())
    for file in ("prove", "b.json", "piped.json"):
        assert verify_main([file, "--key", "key"]) == 0
    memseal("verifier", "-o", "v.pyz")
    memseal("verifier", "-o", "v.html")
    assert Path("v.pyz").read_bytes().startswith(b"#!") and b"<html" in Path("v.html").read_bytes()


def test_a_failed_export_leaves_the_old_file(memseal, private_home):
    remember(memseal, "one")
    Path("b.json").write_text("old")
    before = set(private_home.iterdir())
    memseal("export", "-o", "b.json", "--extends", "missing", status=2)
    memseal("export", "-o", "b.json", "--id", "mem_nothing", status=2)
    assert memseal.code("export", "-o", "no/folder/b.json") == "storage"
    memseal("export", "-o", memseal("status", "--json").json["store"], status=2)
    assert Path("b.json").read_text() == "old" and set(private_home.iterdir()) == before
    memseal("audit")


def test_import_continues_after_a_bad_file(memseal):
    Path("a.md").write_text("- one\n- two\n")
    Path("b.jsonl").write_text(json.dumps({"content": "three"}))
    assert "would add 2 memories" in memseal("import", "a.md", "--dry-run").out
    files = memseal("import", "a.md", "missing", "b.jsonl", "--tag", "t", "--json", status=2).json["files"]
    assert [file["status"] for file in files] == ["imported", "failed", "imported"]
    assert memseal("timeline", "--tag", "t", "--json").json["count"] == 3


def test_trust_import_and_sync(memseal):
    remember(memseal, "from the laptop", *on("a"))
    Path("a.key").write_text(memseal("key", *on("a")).out)
    memseal("export", "-o", "a.json", *on("a"))
    assert "memseal trust add" in memseal("import", "a.json", *on("b"), status=1).err
    memseal("trust", "add", "a.key", "--name", "Ana", *on("b"))
    memseal("sync", "remote", "--encrypt", *on("b"))
    assert memseal("import", "a.json", "--json", *on("b")).json["added"] == 1
    assert "from Ana" in memseal("recall", "laptop", *on("b")).out
    assert "remote" in memseal("status", *on("b")).out
    assert "retired" in memseal("trust", "remove", "Ana", *on("b")).out
    memseal("sync", "--off", *on("b"))
    memseal("sync", *on("b"), status=2)


def test_without_a_terminal_sync_continues_but_forget_and_recover_do_not(memseal):
    id, key = remember(memseal, "kept"), memseal("key").out
    memseal("sync", "remote", "--encrypt")
    assert any(Path("remote").iterdir()) and memseal("sync", "remote").err == ""
    assert "no longer reaches" in memseal("sync", "--off").out
    assert memseal.code("forget", id) == memseal.code("recover") == "not_confirmed"
    assert "kept" in memseal("show", id).out and memseal("key").out == key


def test_a_printed_command_acts_on_the_store_that_printed_it(memseal):
    team = ("--user", "it's $ours", *on("a b"))
    remember(memseal, "from a teammate")
    memseal("export", "-o", "theirs.json")
    memseal(*shlex.split(memseal("import", "theirs.json", *team, status=1).err.splitlines()[-1])[1:])
    assert memseal("import", "theirs.json", "--json", *team).json["added"] == 1

    shutil.copytree("a b/data", "c/data")
    moved = ("--user", "it's $ours", *on("c"))
    for command in (("status",), ("recall", "teammate")):
        advice = re.search("`memseal (recover[^`]*)`", memseal(*command, *moved, status=1).err)[1]
    memseal(*shlex.split(advice), "--yes")
    memseal("status", *moved)


def test_recover_asks_for_a_sync_where_there_is_a_location(memseal, tmp_path):
    memseal("remember", "one")
    assert "memseal sync" not in memseal("recover", "--yes").out
    memseal("sync", tmp_path / "share", "--encrypt")
    assert "`memseal sync`" in memseal("recover", "--yes").out


def test_recover_says_how_to_retire_the_old_key_elsewhere(memseal):
    remember(memseal, "x", "--user", "team")
    old = memseal("key", "--user", "team").out
    output = memseal("recover", "--yes", "--user", "team").out
    assert f"  memseal trust remove {old}" in output and "Add --user" in output


def test_trust_remove_takes_a_key_file(memseal):
    remember(memseal, "x", *on("a"))
    Path("a.key").write_text(memseal("key", *on("a")).out)
    memseal("trust", "add", "a.key")
    assert "removed" in memseal("trust", "remove", "a.key").out
    assert memseal.code("trust", "remove", "a.key") == "not_found"


@pytest.mark.parametrize("flag", ["--tag", "--project", "--since", "--until", "--id", "--extends"])
def test_an_empty_selector_does_not_export_everything(memseal, flag):
    remember(memseal, "private")
    for blank in ("", " "):
        memseal("export", "-o", "out.json", flag, blank, status=2)
    assert not Path("out.json").exists()


def test_forget_names_what_was_made_from_the_memory(memseal):
    with Ledger() as ledger:
        correction = ledger.log_correction("leaked it", "do not")["id"]
        derived = ledger.create_antipattern(correction_id=correction)["id"]
    assert f"{derived}  made from it" in memseal("forget", correction, "--yes").out


def test_ui_prints_its_link_as_json(memseal, monkeypatch):
    from ledger.web.server import serving

    monkeypatch.setattr("webbrowser.open", lambda link: True)
    with Ledger() as ledger, serving(ledger, 0) as access:
        assert memseal("ui", "--json").json == {"url": access.link}


def test_recover_shows_the_keys_before_it_accepts_them(memseal):
    remember(memseal, "moved", *on("a"))
    key = memseal("key", *on("a")).out.strip()
    shutil.copytree("a/data", "b/data")
    assert "memseal recover" in memseal("status", *on("b"), status=1).err
    assert key in memseal("recover", *on("b"), status=2).err
    memseal("recall", "moved", *on("b"), status=1)
    output = memseal("recover", *on("b"), typed="y\n").out
    assert "memseal trust add" in output
    assert "  | moved" in memseal("recall", "moved", *on("b")).out


def test_sql_writes_only_when_told_to(memseal):
    memseal("sql", "--write", "CREATE TABLE t AS SELECT 'a b' AS x, NULL AS y, 'NULL' AS z")
    assert "--write" in memseal("sql", "DELETE FROM t", status=2).err
    assert memseal("sql", "SELECT * FROM t").out == 'x      y     z\n"a b"  NULL  "NULL"\n'


def test_tokens(memseal):
    secret = memseal("token", "add", "--user", "ana", "--name", "laptop").out.strip()
    listed = memseal("token", "list").out
    assert secret.startswith("memseal_") and "laptop" in listed and secret not in listed
    assert memseal("token", "list", "--user", "bo", "--json").json == {"tokens": []}
    memseal("token", "remove", "laptop")
    memseal("token", "remove", secret, status=2)


def test_a_failure_has_a_code_and_a_command_in_json(memseal):
    memseal("remember", "one", "--user", "team")
    failure = memseal("trust", "remove", "nobody", "--user", "team", "--json", status=2).json
    assert failure["code"] == "not_found"
    assert failure["command"] == ["memseal", "trust", "list", "--user", "team"]
    assert "`memseal trust list --user team`" in failure["error"]
    assert memseal("recall", "one", "--json", status=2).json["code"] == "no_store"


@pytest.mark.parametrize("name", ["verify.pyz", "verify.html"])
def test_a_verifier_that_cannot_be_written_is_a_clear_error(memseal, name):
    assert memseal.code("verifier", "-o", f"no/such/{name}") == "storage"
