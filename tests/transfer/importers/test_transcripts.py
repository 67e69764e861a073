"""Past sessions: what each client really writes, and what a turn keeps."""

import gzip
import json
import re
import zipfile
from contextlib import closing
from hashlib import sha256

import apsw
import pytest
import zstandard

from ledger.errors import InputError
from ledger.memory.gate import why_personal
from ledger.transfer.transcripts import lines
from tests.memory.screening.test_writes import TOKEN
from tests.needs import FIXTURES
from tests.store.edits import files_holding
from tests.sync.sharing import settle, sync_together
from tests.transcripts import Transcript

SAMPLES = FIXTURES / "transcripts"
MIGRATION = """Asked: Migrate the invoices table.
Answered: The migration is written; the rollback is still to do.
Changed: schema.sql
Ran: `cat schema.sql`
Error: cat: schema.sql: No such file or directory
Fixed by: changing schema.sql"""
ROLLBACK = "Asked: Now write the rollback script.\nAnswered: The rollback is written."
FORK = "Asked: Try another way, in a fork.\nAnswered: Forked answer."
QUESTION, ANSWER = "Why does the exporter drop rows?", "Its buffer is flushed too late."


def list_turns(ledger):
    return [ledger.get_memory(each["id"]) for each in reversed(ledger.timeline(limit=-1)["entries"])]


def list_texts(ledger):
    return [each["content"] for each in list_turns(ledger)]


def write_lines(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def make_opencode(folder):
    with closing(apsw.Connection(str(folder / "opencode.db"))) as db:
        db.execute((SAMPLES / "opencode.sql").read_text("utf-8"))
    return folder / "opencode.db"


@pytest.fixture
def texts_of(ledger, tmp_path):
    def read(transcript):
        ledger.import_file(transcript.save(tmp_path))
        return list_texts(ledger)

    return read


@pytest.mark.parametrize(
    ("client", "project", "branch", "more"),
    [
        ("claude-code", "shop", "master", [FORK, "Asked: /review schema.sql\nAnswered: It looks right."]),
        ("codex", "example.com/acme/shop", "master", [FORK]),
        ("gemini", "shop", None, []),
        ("opencode", "shop", None, [FORK]),
    ],
)
def test_what_a_real_client_wrote_gives_each_turn_once(ledger, tmp_path, client, project, branch, more):
    path = make_opencode(tmp_path) if client == "opencode" else SAMPLES / client
    reply = ledger.import_file(path)
    expected = [MIGRATION, ROLLBACK, *more]
    if client == "claude-code":  # a background task's result continues the turn that started it
        expected.append("Asked: Have a subagent count the tables.\nAnswered: There is one table.\n\nDone.")
    assert [text.replace('"', "") for text in list_texts(ledger)] == expected
    assert (reply["kind"], reply["added"], reply["leftOut"]) == ("transcripts", len(expected), [])
    turn = list_turns(ledger)[0]
    assert (turn["client"], turn["project"], turn["type"], turn["pastTurn"]) == (
        client,
        project,
        "episodic",
        True,
    )
    assert (
        why_personal(turn) and turn["createdAt"].startswith("2026-12-31T21:") and len(turn["session"]) >= 30
    )
    assert turn.get("branch") == branch
    assert ledger.import_file(path)["status"] == "unchanged"


@pytest.mark.parametrize(
    "change",
    [
        zstandard.compress,
        gzip.compress,
        lambda data: b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n\r\n"),
        lambda data: data.decode().encode("utf-16"),
        lambda data: b"[" + b",\r".join(data.splitlines()) + b"]",
    ],
    ids=["zstd", "gzip", "windows", "utf-16", "array"],
)
def test_a_compressed_or_resaved_file_is_the_same(ledger, tmp_path, change):
    (tmp_path / "rollout.jsonl.zst").write_bytes(change((SAMPLES / "codex/rollout-first.jsonl").read_bytes()))
    assert ledger.import_file(tmp_path / "rollout.jsonl.zst")["warnings"] == []
    assert list_texts(ledger) == [MIGRATION, ROLLBACK]


def test_an_older_codex_with_no_turn_ids(ledger, tmp_path):
    def line(kind, **payload):
        return {"timestamp": "2025-10-01T10:00:00Z", "type": kind, "payload": payload}

    def message(role, text):
        return line("response_item", type="message", role=role, content=[{"text": text}])

    def shell(command, code, output):
        arguments, result = (
            {"command": ["bash", "-lc", command]},
            {"output": output, "metadata": {"exit_code": code}},
        )
        yield line(
            "response_item", type="function_call", name="shell", call_id="c", arguments=json.dumps(arguments)
        )
        yield line("response_item", type="function_call_output", call_id="c", output=json.dumps(result))

    records = [
        line("session_meta", id="old", cwd="C:\\src\\shop", cli_version="0.44.0"),
        message("user", "# AGENTS.md instructions for shop\n\nUse tabs everywhere."),
        message("user", "<environment_context>\n<cwd>C:\\src\\shop</cwd>\n</environment_context>"),
        message("user", QUESTION),
        line("event_msg", type="user_message", message=QUESTION),
        *shell("pytest", 127, "bash: pytest: command not found"),
        *shell("python -m pytest", 0, "1 passed"),
        line(
            "response_item",
            type="custom_tool_call",
            name="apply_patch",
            call_id="p",
            input="*** Update File: a.py",
        ),
        line("response_item", type="custom_tool_call_output", call_id="p", output="Success. Updated a.py"),
        line("event_msg", type="agent_message", message=ANSWER),
        message("assistant", ANSWER),
    ]
    ledger.import_file(write_lines(tmp_path / "rollout.jsonl", records))
    [turn] = list_turns(ledger)
    assert turn["project"] == "shop" and turn["content"] == (
        f"Asked: {QUESTION}\nAnswered: {ANSWER}\nChanged: a.py\n"
        "Ran: `pytest`\nError: bash: pytest: command not found\nFixed by: `python -m pytest`"
    )


@pytest.mark.parametrize("indent", [None, 2])
def test_geminis_document_and_its_later_lines_are_one_session_less_what_was_rewound(ledger, tmp_path, indent):
    about = {"sessionId": "g1", "projectHash": "0" * 64, "startTime": "2026-01-01T00:00:00Z"}
    said = [
        ("user", QUESTION),
        ("gemini", ANSWER),
        ("user", "Delete the exporter module"),
        ("gemini", "It is gone."),
    ]
    messages = [{"id": f"m{n}", "type": type, "content": text} for n, (type, text) in enumerate(said)]
    (tmp_path / "old.json").write_text(json.dumps(about | {"messages": messages[:2]}, indent=indent))
    assert ledger.import_file(tmp_path / "old.json")["added"] == 1
    later = write_lines(tmp_path / "new.jsonl", [about, *messages, {"$rewindTo": "m2"}, {"$merge": 1}])
    reply = ledger.import_file(later)
    assert (reply["added"], reply["duplicates"]) == (0, 1) and "$merge" in reply["warnings"][0]
    assert list_turns(ledger)[0]["project"] == "gemini-000000000000"  # so that it comes unasked in no other


@pytest.mark.parametrize("form", ["file", "folder", "zip"])
@pytest.mark.parametrize(
    ("client", "text"),
    [
        ("chatgpt", "Asked: Why is my sourdough loaf so dense?\nAnswered: It is underproofed."),
        (
            "claude",
            "Asked: What does this clause mean?\nThe tenant shall not sublet.\nAnswered: You may not rent it out.",
        ),
    ],
)
def test_a_chat_export_as_it_is_downloaded(ledger, tmp_path, form, client, text):
    folder = tmp_path / "export"
    folder.mkdir()
    (folder / "conversations.json").write_bytes((SAMPLES / f"{client}.json").read_bytes())
    (folder / "user.json").write_text('{"email": "ana@example.com"}')
    (folder / "file-1-upload.md").write_text("An upload.")
    with zipfile.ZipFile(tmp_path / "export.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write(folder / "conversations.json", "export/conversations-000.json")
        archive.write(folder / "user.json", "export/user.json")
    ledger.import_file(
        {"file": folder / "conversations.json", "folder": folder, "zip": tmp_path / "export.zip"}[form]
    )
    [turn] = list_turns(ledger)
    assert (turn["content"], turn["createdAt"], turn.get("project")) == (
        text,
        "2026-01-01T00:00:01.250Z",
        None,
    )
    assert ledger.briefing()["count"] == 0


def test_small_talk_and_what_the_client_wrote_are_no_turns(texts_of):
    transcript = Transcript().ask(f"<system-reminder>Use tabs.</system-reminder>\n{QUESTION}")
    transcript.say("Let me look.").run("cat exporter.py", "the tool's output").say(ANSWER)
    for thanks in ("thanks", "ok", "lgtm", "Vielen Dank!"):
        transcript.ask(thanks).say("You're welcome! Let me know if you need anything else.")
    transcript.ask("The summary of the exporter work", isCompactSummary=True)
    transcript.ask("<command-name>/model</command-name>\n<command-args>opus large context</command-args>")
    transcript.ask("Count the exporter's tables", isSidechain=True)
    transcript.ask("yes").edit("src/exporter.py").say("Done.")
    transcript.ask([{"type": "image"}]).edit("logo.svg").say("Drawn.")
    assert texts_of(transcript) == [
        f"Asked: {QUESTION}\nAnswered: {ANSWER}",
        "Asked: yes\nAnswered: Done.\nChanged: src/exporter.py",
        "Answered: Drawn.\nChanged: logo.svg",
    ]


def test_a_step_is_called_a_fix_only_if_the_command_then_worked(texts_of):
    error = "collecting tests\nE   ModuleNotFoundError: No module named 'yaml'\n1 error in 0.1s"
    transcript = (
        Transcript().ask(QUESTION).run("grep -r rows .", "", failed=True).run("pytest", error, failed=True)
    )
    transcript.run("ls").run("pip install pyyaml").run("pytest").run(
        "make docs", "make: no rule", failed=True
    )
    transcript.run("git push", 'memseal (nonce A): Stopped once, by a rule: "Never push"', failed=True).run(
        "make"
    )
    assert texts_of(transcript.say(ANSWER))[0].split("\n")[2:] == [
        "Ran: `pytest`",
        "Error: E   ModuleNotFoundError: No module named 'yaml'",
        "Fixed by: `pip install pyyaml`",
        "Ran: `make docs`",
        "Error: make: no rule",
        "Then ran: `make`",
    ]


@pytest.mark.parametrize(
    ("later", "verdict"),
    [
        ({"command": "make 2>&1 | tail -3"}, "Then ran: `touch a`"),
        ({"command": "make || true"}, "Then ran: `touch a`"),
        ({"command": "make --version"}, "Then ran: `touch a`"),
        ({"command": "make", "run_in_background": True}, "Then ran: `touch a`"),
        ({"command": "cd src && make -k; echo done"}, "Then ran: `touch a`; `cd src && make -k; echo done`"),
        ({"command": "make 2>&1 && sync"}, "Fixed by: `touch a`; `make 2>&1 && sync`"),
        ({"command": "make clean; make"}, "Fixed by: `touch a`; `make clean; make`"),
    ],
)
def test_a_retry_that_cannot_fail_shows_no_fix(texts_of, later, verdict):
    transcript = Transcript().ask(QUESTION).run("make", "error: no target", failed=True).run("touch a")
    assert texts_of(transcript.call("Bash", later).say(ANSWER))[0].split("\n")[-1] == verdict


def test_a_pasted_issue_is_found_by_its_end_and_a_huge_one_is_cut(ledger, texts_of):
    boilerplate = "Follow the steps below with care. " * 100
    transcript = Transcript().ask(f"<issue>{boilerplate}The zeppelin leaks.</issue>").say(ANSWER)
    transcript.ask("A log line.\n" * 50_000 + QUESTION).say(ANSWER * 1000)
    _, huge = texts_of(transcript)
    assert ledger.recall("zeppelin")["count"] == 1 and QUESTION in huge and len(huge) < 7500


def test_secrets_and_private_parts_reach_no_file(ledger, texts_of):
    key = (
        "-----BEGIN RSA PRIVATE KEY-----\n"
        + "MIIEowIBAAKCAQEAxyzzy0Qk3vT8hR2mZpL7cW\n" * 100
        + "-----END RSA PRIVATE KEY-----"
    )
    transcript = Transcript().ask(
        f"Deploy the exporter with {TOKEN} <private>at plugh street</private> today"
    )
    transcript.say("I went at plugh street. The password is hunter2Plover!")
    transcript.ask("<PRIVATE>What is my diagnosis, frobozz?").say(
        "Your frobozz diagnosis is a rare chronic lung condition."
    )
    transcript.ask("Check the long file. " * 400 + key).say(ANSWER)
    assert len(texts_of(transcript)) == 2
    for secret in (TOKEN, "plugh", "hunter2Plover", "frobozz", "xyzzy"):
        assert not files_holding(ledger, secret)


def test_torn_and_huge_lines_are_counted_and_their_answers_join_no_other_turn(ledger, tmp_path, monkeypatch):
    monkeypatch.setattr(lines, "MAX_LINE", 300_000)
    transcript = Transcript().ask(QUESTION).run("cat log", "x" * 600_000).say(ANSWER)
    path = transcript.ask("A request that is torn").edit("b.py").say("Done.").save(tmp_path)
    data = path.read_bytes().replace(b'that is torn"}}', b"\xe2\x82")
    path.write_bytes(b'{"type": "us\n' + data + b'{"type": "user", "mess')
    torn, huge = ledger.import_file(path)["warnings"]
    assert "Torn lines skipped: 3" in torn and "skipped: 1, from line 4" in huge
    assert list_texts(ledger) == [f"Asked: {QUESTION}\nAnswered: {ANSWER}", "Answered: Done.\nChanged: b.py"]


def test_an_unknown_version_is_named(ledger, tmp_path):
    transcript = (
        Transcript().ask(QUESTION, version="9.0.1").add("assistant", {"new": "form"}, version="9.0.1")
    )
    warnings = ledger.import_file(transcript.save(tmp_path))["warnings"]
    assert len(warnings) == 2 and all("Claude Code 9.0.1" in each for each in warnings)
    with closing(apsw.Connection(str(tmp_path / "opencode.db"))) as db:
        db.execute("CREATE TABLE threads (id)")
    with pytest.raises(InputError, match="version of OpenCode"):
        ledger.import_file(tmp_path / "opencode.db")


def test_a_damaged_file_in_a_folder_is_named_and_a_vault_is_still_notes(ledger, tmp_path):
    folder = Transcript().ask(QUESTION).say(ANSWER).save(tmp_path / "all").parent
    (folder / "conversations.json").write_bytes((SAMPLES / "chatgpt.json").read_bytes()[:900])
    reply = ledger.import_file(folder)
    assert reply["added"] == 1 and reply["leftOut"][0].startswith("conversations.json: It ends in the middle")
    (folder / ".obsidian").mkdir()
    assert ledger.import_file(folder)["kind"] == "folder"


def test_a_memory_that_holds_a_chat_is_no_transcript(ledger, tmp_path):
    row = {"content": QUESTION, "type": "user", "sessionId": "s", "details": {"chat_messages": []}}
    assert ledger.import_file(write_lines(tmp_path / "rows.jsonl", [row]))["kind"] == "json"


def test_a_turn_that_was_unfinished_is_replaced_by_the_whole_one(ledger, texts_of):
    transcript = Transcript().ask(QUESTION).run("ls")
    assert texts_of(transcript) == [f"Asked: {QUESTION}"] == texts_of(transcript.run("ls -a"))
    texts_of(transcript.say(ANSWER))
    assert [each["content"] for each in ledger.recall("exporter")["entries"]] == [
        f"Asked: {QUESTION}\nAnswered: {ANSWER}"
    ]


def test_what_was_forgotten_stays_out(ledger, texts_of, tmp_path):
    fact = "The door code of the office is 4711."
    ledger.forget(ledger.remember(fact)["id"])
    transcript = (
        Transcript().ask(QUESTION).say(f"{fact} {ANSWER}").ask("Rename the exporter module").run("ls")
    )
    assert texts_of(transcript)[0].endswith(f"[forgotten] {ANSWER}")
    for turn in list_turns(ledger):
        ledger.forget(turn["id"])
    reply = ledger.import_file(transcript.say("It is renamed.").save(tmp_path))
    assert (reply["added"], reply["forgotten"]) == (0, 2)


def test_machines_show_a_turn_once_and_forget_it_together(machine, tmp_path):
    laptop, desktop = sync_together(tmp_path / "sync", machine("laptop"), machine("desktop"))
    transcript = Transcript().ask(QUESTION).say(ANSWER).ask("Rename the zeppelin module").say("Renamed.")
    path = transcript.save(tmp_path)
    for each in (laptop, desktop):
        each.import_file(path)
    first, second = (turn["id"] for turn in list_turns(laptop))
    laptop.forget(second)
    settle(laptop, desktop)
    for each in (laptop, desktop):
        assert [turn["id"] for turn in list_turns(each)] == [first] and not files_holding(each, "zeppelin")
    desktop.forget(first)
    settle(desktop, laptop)
    for each in (laptop, desktop):
        assert each.import_file(path)["forgotten"] == 2 and not files_holding(each, "flushed")
        assert each.audit()["status"] == "ok"


def test_a_turn_belongs_where_it_took_place_unless_that_is_off(ledger, private_home, tmp_path):
    for name in ("shop/.git", "shop/web", "secret/.git", "scratch"):
        (private_home / name).mkdir(parents=True)
    ledger.project_off("secret")
    names = "shop/web", "shop/.claude/worktrees/gone", "scratch", "deleted", "secret/src"
    for number, name in enumerate(names):
        Transcript(f"s{number}", private_home / name).ask(f"{QUESTION} {number}").edit("a.py").save(
            tmp_path / "all"
        )
    Transcript("above", private_home).ask(QUESTION).edit("secret/a.py").save(tmp_path / "all")
    assert "off skipped: 2" in ledger.import_file(tmp_path / "all")["warnings"][0]
    turns = sorted(list_turns(ledger), key=lambda turn: turn["content"])
    assert [turn.get("project") for turn in turns] == ["shop", "shop", None, "deleted"]
    assert (turns[0]["folder"], turns[2]["folder"]) == ("web", "~/scratch")
    assert turns[0]["content"].endswith("Changed: web/a.py")


def test_a_session_is_off_until_it_works_in_another_repository(ledger, private_home, texts_of):
    for name in ("shop/.git", "secret/.git"):
        (private_home / name).mkdir(parents=True)
    ledger.project_off("secret")
    transcript = Transcript(folder=private_home).ask(f"{QUESTION} Before").say(ANSWER)
    transcript.ask(QUESTION).edit("secret/a.py").say(ANSWER)
    transcript.ask("Explain that change to the exporter").run("date").say(ANSWER)
    transcript.ask("Does the shop have that bug too?").say(ANSWER)
    transcript.ask(f"{QUESTION} Elsewhere").edit("shop/a.py").say(ANSWER)
    transcript.ask(f"{QUESTION} After").say(ANSWER)
    asked = [text.partition("\n")[0] for text in texts_of(transcript)]
    assert asked == [f"Asked: {QUESTION} {when}" for when in ("Before", "Elsewhere", "After")]


def test_forget_offers_the_turns_that_quote_a_memory(ledger, texts_of):
    id = ledger.remember("The staging database listens on port 5433, behind the bastion.")["id"]
    transcript = (
        Transcript()
        .ask("Where is staging?")
        .say("the **staging database** listens on\nport 5433, behind the bastion")
    )
    transcript.ask("Which memory says so?").say(f"It is {id}.")
    texts_of(
        transcript.ask("Is the bastion behind on patches?").say("No. The staging database port is open.")
    )
    quoting = {turn["id"] for turn in list_turns(ledger)[:2]}
    assert {each["id"] for each in ledger.forget(id)["related"]} == quoting


@pytest.mark.parametrize(
    "added",
    [
        "<bash-stdout>the output</bash-stdout><bash-stderr>warning: the exporter's output</bash-stderr>",
        "<user_action>\n<context>The reviewer's output on the exporter</context>\n</user_action>",
        '<codex_internal_context source="goal">Keep working on the exporter.</codex_internal_context>',
        "Warning: apply_patch was requested via exec_command. Use the apply_patch tool instead.",
        "I ran the following shell command:\n```sh\nenv\n```\n\nThis produced the following result: output",
    ],
)
def test_output_in_the_users_role_is_no_request(texts_of, added):
    image = [{"text": "<image name=[Image #1]>"}, {"type": "input_image"}, {"text": "</image>"}]
    transcript = Transcript().ask([*image, {"text": QUESTION}]).run("ls").ask(added)
    transcript.add("assistant", [{"type": "thinking", "thinking": "Perhaps the buffer."}]).say(ANSWER)
    assert texts_of(transcript.ask(added)) == [f"Asked: {QUESTION}\nAnswered: {ANSWER}"]


@pytest.mark.parametrize("added", ["", "\n<system-reminder>Use tabs.</system-reminder>"])
@pytest.mark.parametrize("start", ["", "Look:\n", "Look: "])
def test_a_clients_tag_that_the_user_typed_is_text(texts_of, start, added):
    typed = f"{start}<system-reminder> is in the export. {QUESTION}"
    transcript = Transcript().ask(f"{typed} <private>zeppelin{added}").say(ANSWER)
    assert texts_of(transcript) == [f"Asked: {typed}\nAnswered: {ANSWER}"]


def test_no_limit_leaves_half_of_a_secret(texts_of):
    transcript = Transcript()
    for kept in range(12, 36, 6):
        command = f"deploy {'x ' * 1000}"[: 1999 - kept] + f" {TOKEN} --now"
        transcript.ask(f"Deploy number {kept}").run(command, "Error: no route", failed=True).run("make")
    for shift in range(0, 80, 10):
        values = (sha256(bytes([number])).hexdigest() for number in range(120))
        transcript.ask("." * shift + "".join(f"\nThe password is Zq{value}" for value in values)).say(ANSWER)
    text = "\n".join(texts_of(transcript))
    assert text.count("Ran: ") == 4 and TOKEN[:12] not in text and not re.search("Zq|[0-9a-f]{8}", text)


def test_a_secret_in_a_branch_a_path_or_a_command_reaches_no_file(ledger, texts_of):
    transcript = Transcript(branch=f"fix/{TOKEN}").ask(QUESTION).edit(f"{TOKEN}.txt")
    transcript.run(f"curl -H 'token: {TOKEN}' x", f"Error: bad {TOKEN}", failed=True).run(f"login {TOKEN}")
    assert len(texts_of(transcript.say(ANSWER))) == 1 and not files_holding(ledger, TOKEN)


def test_lone_surrogates_anywhere_lose_no_turn(ledger, tmp_path):
    odd = "a\ud83d"
    transcript = Transcript(folder=f"/work/{odd}", branch=odd)
    transcript.ask(f"{QUESTION} {odd} <private>{odd}</private>", uuid=odd, sessionId=odd).edit(odd)
    transcript.run(odd, f"Error: {odd}", failed=True).run(f"make {odd}").say(odd)
    assert ledger.import_file(write_lines(tmp_path / "odd.jsonl", transcript.records))["added"] == 1


def test_what_was_private_is_not_repeated_in_part_or_in_a_later_turn(texts_of):
    transcript = Transcript().ask(f"{QUESTION} <private>The exporter's client is Frobozz, ab4711</private>")
    transcript.say("The exporter fails for FROBOZZ.").ask("Log in to the portal").say("I used ab4711.")
    assert [text.partition("\n")[2] for text in texts_of(transcript)] == [
        "Answered: The exporter fails for ….",
        "Answered: I used ….",
    ]


def test_the_last_line_of_a_failed_commands_output_is_not_always_an_error(texts_of):
    transcript = Transcript().ask(QUESTION).run("./list-customers", "Ana Lima, 7 Mill Road", failed=True)
    assert texts_of(transcript.run("make").say(ANSWER)) == [f"Asked: {QUESTION}\nAnswered: {ANSWER}"]
