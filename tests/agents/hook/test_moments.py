"""The hook's answers, in this process. test_process.py starts the program."""

import os
from contextlib import closing
from hashlib import sha256

import pytest

from ledger import Ledger
from ledger.agents.hook.dialects import Event
from ledger.agents.hook.moments import MAX_CHARS, Hook
from ledger.search.triggers import may_trigger, to_action
from ledger.system.paths import find_paths
from tests.insides import store_of
from tests.memory.screening.test_writes import GUESS, TOKEN, on_disk
from tests.store.edits import files_holding, sql

STAGING = "The staging database listens on port 5433, behind the bastion host"


@pytest.fixture
def ledger(monkeypatch):
    monkeypatch.setenv("MEMSEAL_PROJECT", "shop")
    with Ledger() as ledger:
        ledger.remember("Invoices are rendered by the billing worker")
        yield ledger


def hook(moment, text="", session="s1", command="", paths=(), capture=False):
    event = Event(moment, "", session, None, text, command, list(paths))
    hook = Hook(find_paths(), "claude-code", event, to_action(command, list(paths), "/repo"), capture=capture)
    with closing(hook.spaces):
        return hook.answer()


def test_a_memory_is_shown_once_until_the_context_is_compacted(ledger):
    id, question = ledger.remember(STAGING)["id"], "which port does the staging database use?"
    answer = hook("prompt", question)
    assert (
        f'- "{STAGING}" ({id}, ' in answer.text
        and "by the user" in answer.text
        and "Invoices" not in answer.text
    )
    assert hook("prompt", question) is None and hook("prompt", question, "s2")
    assert id in hook("compact").text and hook("prompt", question) is None  # the briefing has shown it
    receipts = ledger.receipts(session="s1")["receipts"]
    assert [receipt["tool"] for receipt in receipts] == ["hook:compact", "hook:prompt"]
    assert receipts[1]["replySha256"] == sha256(answer.text.encode()).hexdigest() and receipts[1][
        "shown"
    ] == [id]


@pytest.mark.parametrize(
    "prompt", ["yes go ahead", "thanks, looks good", "write a haiku about autumn", "", "\ud800"]
)
def test_it_is_usually_quiet(ledger, prompt):
    ledger.remember(STAGING)
    assert hook("prompt", prompt) is None


def test_a_failed_command_brings_its_fix(ledger):
    id = ledger.remember("ECONNREFUSED on port 6379 in the tests means that redis is down: run make redis")[
        "id"
    ]
    error = "noise\n" * 5000 + "Error: connect ECONNREFUSED 127.0.0.1:6379 (redis)"
    assert id in hook("failed", error, command="npm test").text


def test_no_secret_other_project_or_captured_turn_comes_unasked(ledger):
    ledger.remember(f"{STAGING}, with {GUESS}", when=["psql*"])
    ledger.remember(STAGING, project="other", when=["psql*"])
    hook("stop", STAGING, capture=True)
    assert hook("prompt", STAGING) is None and hook("before", command="psql") is None


def test_long_memories_fit_the_limit_by_their_passages(ledger):
    for name in ("alpha", "beta", "gamma", "delta"):
        ledger.remember(
            f"About {name}. " + f'"{"x" * 150}". ' * 10 + f"The {name} zeppelin docks at Friedrichshafen."
        )
    text = hook("prompt", "Keep in mind: the zeppelin docks at Friedrichshafen").text
    assert len(text) <= MAX_CHARS and text.count("zeppelin docks") == 3 and "remember tool" in text


@pytest.mark.parametrize(
    ("prompt", "is_lasting"),
    [
        ("From now on use pnpm", True),
        ("no, we use uv here, not pip", True),
        ("Never commit to main.", True),
        ("that's wrong, the flag is -x", True),
        ("never mind, carry on", False),
        ("I never got the email. Why?", False),
        ("why does this test always fail?", False),
    ],
)
def test_a_rule_or_correction_gets_one_line(ledger, prompt, is_lasting):
    answer = hook("prompt", prompt)
    assert bool(answer) == is_lasting and (not answer or answer.text.count("\n") == 0)


def test_an_antipattern_stops_the_first_attempt_even_after_the_briefing(ledger):
    rule = ledger.create_antipattern(content="Never force-push", when=["git push*--force*"])["id"]
    note = ledger.remember("Pushes trigger a deploy", when=["git push"])["id"]
    assert rule in hook("start", session="briefed").text
    assert hook("before", session="briefed", command="git push --force").stops
    stopped = hook("before", command="git push --force")
    assert stopped.stops and "Never force-push" in stopped.text
    again = hook("before", command="git push --force")
    assert not again.stops and note in again.text and rule not in again.text
    assert hook("before", command="git push --force") is None
    assert hook("before", command="git push --force origin other").stops
    assert not hook("after", session="s3", command="git push --force").stops


@pytest.mark.parametrize(
    ("pattern", "subject", "matches"),
    [
        ("git push*--force*", "cd x && FOO=1 sudo /usr/bin/git  push -u --force", True),
        ("git push", "git push origin main", True),
        ("git push", "git pushall", False),
        ("git push*", "git commit -m 'then; git push'", False),
        ("git push*", 'bash -lc "make; git push"', True),
        ("git push*--force*", "git push origin x && echo do not use --force", False),
        ("git push*--force*", "timeout 60 git -C sub push --force", True),
        ("curl*| sh", "curl x.test | sh", True),
        ("npm", "cat > notes.md <<'EOF'\nnpm is banned\nEOF\nls", False),
        ("repo/**", "/repo/README.md", False),
        ("/repo/*.md", "/repo/README.md", True),
        ("*.lock", "cat uv.lock", False),
        ("git branch -D*", "git branch -d x", False),
        ("{npm,yarn} install*", "echo $(yarn install)", True),
        ("*.sql", "/repo/db/1.SQL", True),
        ("migrations/", "C:\\repo\\migrations\\1.py", True),
        ("src/**/*.{ts,tsx}", "/repo/src/a.tsx", True),
        ("src/**/*.ts", "/repo/mysrc/a.ts", False),
        (".env", "/repo/.env.example", False),
    ],
)
def test_patterns(ledger, pattern, subject, matches):
    ledger.remember("A note", when=[pattern])
    command, paths = ("", [subject]) if subject[0] in "/C" else (subject, [])
    assert may_trigger(find_paths(), to_action(command, paths, "/repo")) == matches
    assert bool(hook("before", command=command, paths=paths)) == matches


def test_the_quick_check_misses_no_rule_that_is_not_indexed_yet_and_keeps_no_forgotten_one(ledger):
    with store_of(ledger).index.append() as writer:
        draft = {"op": "remember", "content": "A rule", "tags": [], "type": "fact", "when": ["make xyzzy"]}
        id = writer.append(draft).data["id"]
    assert may_trigger(find_paths(), to_action("make xyzzy", [])) and hook("before", command="make xyzzy")
    ledger.forget(id)
    assert not may_trigger(find_paths(), to_action("make xyzzy", []))
    assert not [
        path for path in ledger.key_dir.rglob("*") if path.is_file() and b"xyzzy" in path.read_bytes()
    ]


def test_a_captured_turn_is_cut_and_redacted_and_tells_where_work_stopped(ledger):
    saved = ledger.remember("The exporter retries three times")["id"]
    hook("prompt", f"fix the exporter retries, using {TOKEN}", capture=True)
    assert hook("stop", "The exporter now retries. " * 200, capture=True) is None
    first, turn = ledger.recall("exporter retries")["entries"]
    assert first["id"] == saved and (turn["via"], turn["session"], turn["client"]) == (
        "capture",
        "s1",
        "claude-code",
    )
    assert len(turn["content"]) < 1600 and not on_disk(ledger.key_dir.parent)
    assert '## Where work stopped\n- "Asked: fix the exporter' in hook("start", session="next").text
    assert ledger.archive(session="s1")["ids"] == [turn["id"]]


def test_an_altered_memory_is_withheld_and_the_model_is_told_once(ledger):
    ledger.remember(STAGING)
    sql(ledger, "UPDATE entries SET record = replace(record, '5433', '6666')")
    text = hook("prompt", "which port does the staging database use?").text
    assert "withheld" in text and "memseal audit" in text and "6666" not in text
    assert hook("prompt", "which port does the staging database use?") is None


def test_session_state_expires(ledger):
    hook("start", session="old")
    (old,) = ledger.key_dir.glob("stores/*/sessions/*")
    assert all(file.stat().st_size == 0 for file in old.iterdir())
    os.utime(old, (0, 0))
    hook("start", session="new")
    assert not old.exists()


def test_forget_also_removes_a_prompt_that_waits_for_capture(ledger):
    hook("prompt", "the door code is xyzzy", capture=True)
    ledger.forget(ledger.remember("the door code is xyzzy")["id"])
    assert not files_holding(ledger, "xyzzy")


def test_forgetting_a_session_with_no_memories_removes_its_waiting_prompt(ledger):
    hook("prompt", "the door code is xyzzy", capture=True)
    ledger.forget_many(session="s1", dry_run=True)
    assert files_holding(ledger, "xyzzy")
    assert ledger.forget_many(session="s1")["count"] == 0
    assert not files_holding(ledger, "xyzzy")


def test_a_resumed_session_is_not_briefed_again(ledger):
    ledger.remember(f"{STAGING}\n(ask Ana)")
    assert hook("start") and hook("start") is None and hook("prompt", STAGING) is None
    assert hook("compact")


def test_each_rule_that_an_edit_removes_is_reported(ledger):
    for name in ("destroy", "wipe"):
        id = ledger.create_antipattern(content=f"Never {name}", when=[name])["id"]
        sql(ledger, "DELETE FROM entries WHERE instr(record, ?)", (id,))
        assert id in hook("before", command=name).text
    sql(ledger, "PRAGMA user_version = 99")
    assert "version 99" in hook("before", command="wipe").text


def test_a_long_rebuild_is_not_started(ledger, monkeypatch):
    ledger.close()
    (index,) = ledger.key_dir.glob("stores/*/index/index.db")
    index.unlink()
    monkeypatch.setattr("ledger.memory.spaces.QUICK_RECORDS", 0)
    assert "memseal status" in hook("prompt", "invoices").text and hook("prompt", "invoices") is None
    assert not index.exists()


def test_no_call_passes_until_each_rule_was_shown_pinned_ones_first(ledger):
    ids = [
        ledger.remember(f"Never do thing {n}", type="antipattern", when=["git push*"])["id"] for n in range(5)
    ]
    ledger.remember("Never do thing 4", type="antipattern", when=["git push*"])
    ledger.pin(ids[:1])
    first, second = (hook("before", command="git push --force") for _ in "12")
    assert first.stops and second.stops and ids[0] in first.text.splitlines()[1]
    assert [(first.text + second.text).count(f"thing {n}") for n in range(5)] == [1] * 5
    assert hook("before", command="git push --force") is None


def test_a_rule_stops_the_call_however_little_room_is_left(ledger, monkeypatch):
    ledger.remember(
        "Never push on a Friday, since nobody is there to roll it back. " * 9,
        type="antipattern",
        when=["git push"],
    )
    monkeypatch.setattr("ledger.agents.hook.moments.MAX_CHARS", 300)
    answer = hook("before", command="git push")
    assert answer.stops and "Never push on a Friday" in answer.text


def test_a_rule_that_seems_to_hold_a_secret_still_stops_and_is_masked(ledger):
    ledger.remember(f"Never log in with {GUESS}", type="antipattern", when=["psql*"])
    answer = hook("before", command="psql")
    assert answer.stops and "Never log in" in answer.text and GUESS not in answer.text


def test_an_agents_rule_for_another_project_is_only_a_note_there(ledger, monkeypatch):
    with Ledger(agent=True) as agent:
        agent.create_antipattern(content="Never list files", project="blog", when=["ls*"])
    monkeypatch.setenv("MEMSEAL_PROJECT", "blog")
    answer = hook("before", command="ls")
    assert "Never list files" in answer.text and not answer.stops


def test_an_agents_rule_stops_calls_only_in_its_own_project(ledger, monkeypatch):
    with Ledger(agent=True) as agent:
        agent.create_antipattern(content="Never do anything", project="", when=["*"])
        id = agent.create_antipattern(content="Never list files", project="", when=["ls*"])["id"]
    assert hook("before", command="pwd") is None and hook("before", command="ls").stops
    monkeypatch.setenv("MEMSEAL_PROJECT", "blog")
    assert not hook("before", command="ls", session="s2").stops
    ledger.pin([id])
    assert hook("before", command="ls", session="s3").stops
