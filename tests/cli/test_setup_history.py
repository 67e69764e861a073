"""`setup` finds past sessions, says how many, and imports them only when told to."""

import json
import shutil

import pytest

from tests.needs import FIXTURES
from tests.transcripts import Transcript
from tests.transfer.importers.test_transcripts import make_opencode


@pytest.fixture(autouse=True)
def transcripts(private_home, monkeypatch):
    monkeypatch.setenv("PATH", "")
    monkeypatch.setattr("ledger.agents.clients.probe.count_tools", lambda *_: 1)
    places = {
        "claude-code": ".claude/projects/shop",
        "codex": ".codex/sessions/2026",
        "gemini": ".gemini/tmp",
    }
    for client, place in places.items():
        shutil.copytree(FIXTURES / "transcripts" / client, private_home / place)
    (private_home / ".local/share/opencode").mkdir(parents=True)
    make_opencode(private_home / ".local/share/opencode")


def test_a_script_imports_them_only_with_the_flag(memseal):
    assert "Found 7 past sessions" in memseal("setup", "--yes").out
    assert memseal("import", "~/.codex", "--dry-run", "--json").json["added"] == 3
    [only] = memseal("setup", "codex", "--history", "--json").json["history"]
    assert (only["client"], only["sessions"], only["added"]) == ("codex", 2, 3)
    added = {
        each["client"]: each["added"] for each in memseal("setup", "--history", "--json").json["history"]
    }
    assert added == {"claude-code": 5, "codex": 0, "gemini": 2, "opencode": 3}


def test_a_terminal_is_told_how_many_and_asked(memseal):
    declined = memseal("setup", "--no-hook", typed="\n")
    assert "2 past sessions in" in declined.err and "Imported" not in declined.out
    assert "Imported 5 new turns from 2 sessions" in memseal("setup", "--no-hook", typed="y\n").out


def test_a_log_of_prompts_and_a_subagents_transcript_are_no_sessions(memseal, private_home):
    prompt = {"sessionId": "g", "messageId": 0, "type": "user", "message": "Migrate the invoices table."}
    (private_home / ".gemini/tmp/logs.json").write_text(json.dumps([prompt], indent=2))
    Transcript("agent-1").ask("Count the tables", isSidechain=True).save(
        private_home / ".claude/projects/shop"
    )
    assert "Found 7 past sessions" in memseal("setup", "--yes").out
    assert memseal("setup", "gemini", "--history", "--json").json["history"][0]["warnings"] == []
