"""What the model is sent, in each real client, after `memseal setup` and nothing else."""

import json
import sys
from hashlib import sha256

import pytest

from tests.agents.real.drivers import ClaudeCode, Codex, Copilot, Gemini, OpenCode
from tests.needs import ROOT

each_client = pytest.mark.parametrize(
    "driver", [ClaudeCode, Codex, OpenCode, Copilot, Gemini], ids=lambda d: d.name
)

PREFERENCE = "Write commit subjects in the imperative."
FACT = "The staging database listens on port 5433."
QUESTION = "Which port does the staging database listen on?"
RULE = "Never run the deploy script by hand; push a tag."
REMINDER = "The linter needs a warm cache."
FIX = "When git says that the current branch does not have any commits yet, run make vendor."


def list_texts(value):
    if isinstance(value, dict | list):
        return [
            text
            for each in (value.values() if isinstance(value, dict) else value)
            for text in list_texts(each)
        ]
    return [value] if isinstance(value, str) else []


def read(request):
    return "\n".join(list_texts(request))


def list_replies(request):
    """What may be a reply in Claude Code's request. A tool's is a text; a hook's is whole lines after a label."""
    for text in list_texts(request):
        yield text
        for lines in (rest.split("\n") for rest in text.split(" hook additional context: ")[1:]):
            yield from ("\n".join(lines[:end]) for end in range(1, len(lines) + 1))


def hash_text(text):
    return sha256(text.encode()).hexdigest()


def store_memories(client):
    client.memseal("remember", PREFERENCE, "--type", "preference")
    client.memseal("remember", FACT)


def bury_memories(client):
    """Fill the briefing with later memories, so that an earlier fact can reach the model only by another hook."""
    lines = (
        f"Note {n} says that widget{n} belongs to gadget{n}, as was agreed at length." for n in range(80)
    )
    client.write("notes.jsonl", "".join(json.dumps({"content": line}) + "\n" for line in lines))
    client.memseal("import", client.home / "notes.jsonl", "--project", "shop")


@each_client
def test_the_tools_are_there_and_need_no_grant(install, driver):
    client = install(driver)
    client.set_up()
    assert client.memseal("doctor")["faults"] == 0
    remember, recall = client.tool("remember", content=FACT), client.tool("recall", query="staging port")
    first, _, last = client.ask("Hello", remember, recall)
    assert {remember.tool, recall.tool} <= set(list_texts(first["tools"]))
    [memory] = client.memseal("recall", "staging")["entries"]
    assert memory["project"] == "shop"
    assert any('"entries"' in text and memory["id"] in text for text in list_texts(last))
    assert "Call briefing at the start" not in read(first)
    client.memseal("setup", "--remove")
    assert "memseal" not in json.dumps(client.ask("Hello")[0]["tools"])


@each_client
def test_hooks_give_each_memory_at_its_moment(install, driver):
    client = install(driver)
    store_memories(client)
    client.memseal("remember", FIX)
    client.memseal("remember", REMINDER, "--when", "echo lint*")
    client.memseal("remember", RULE, "--type", "antipattern", "--when", "touch deployed*", "--when", "*.lock")
    bury_memories(client)
    client.set_up()
    client.write("shop/README", "A shop.")
    commands = "touch deployed", "ls | sed s/^/before:/", "touch deployed", "echo lint", "git log"
    edit = client.edit(client.project / "deps.lock")
    requests = client.ask(QUESTION, *map(client.shell, commands), edit, edit)
    first, stopped, listed, _, reminded, failed, _, edited = map(read, requests)
    assert PREFERENCE in first and FACT in first
    tools = [each["tool"] for each in client.memseal("receipts")["receipts"]]
    assert ("hook:prompt" in tools) == (driver is not Gemini)  # there the briefing is in the same answer
    assert stopped.count(RULE) == first.count(RULE) + 1
    assert "before:README" in listed and "before:deployed" not in listed
    assert (client.project / "deployed").exists()
    assert REMINDER not in listed and REMINDER in reminded
    assert FIX not in reminded and FIX in failed
    assert edited.count(RULE) == stopped.count(RULE) + 1 and (client.project / "deps.lock").exists()


@each_client
def test_a_captured_turn_reaches_the_next_briefing(install, driver):
    client = install(driver)
    client.set_up("--capture")
    remember = client.tool("remember", content=FACT)
    client.ask(
        "Migrate the invoices table.", remember, "The migration is written; the rollback is still to do."
    )
    sessions = {each["via"]: each["session"] for each in client.memseal("timeline")["entries"]}
    assert (sessions["agent"] == sessions["capture"]) == (driver in (ClaudeCode, Codex, Copilot))
    later = read(client.ask("Good morning.")[0])
    assert "Migrate the invoices table." in later and "the rollback is still to do" in later


def test_claude_code_is_briefed_again_after_compaction(install):
    client = install(ClaudeCode)
    store_memories(client)
    client.set_up()
    client.ask("Hello")
    client.run("claude", "-p", "/compact", "--continue")
    [request] = client.ask("Go on.", flags=["--continue"])
    assert "continued from a previous conversation" in read(request)
    [receipt] = [each for each in client.memseal("receipts")["receipts"] if each["tool"] == "hook:compact"]
    assert any(
        PREFERENCE in text and hash_text(text) == receipt["replySha256"] for text in list_replies(request)
    )


def test_claude_code_still_asks_before_other_tools(install):
    client = install(ClaudeCode)
    memory = client.memseal("remember", FACT)
    client.set_up()
    assert "haven't granted" in read(client.ask("Hello", client.tool("deprecate", id=memory["id"]))[1])


def test_what_claude_code_sent_matches_the_receipts(install):
    client = install(ClaudeCode)
    store_memories(client)
    bury_memories(client)
    client.set_up()
    *_, request = client.ask(QUESTION, client.tool("recall", query="staging port"))
    receipts = client.memseal("receipts")["receipts"]
    assert len(receipts) == 3 and len({each["session"] for each in receipts}) == 1
    assert {each["replySha256"] for each in receipts} <= set(map(hash_text, list_replies(request)))


def test_codex_works_before_its_hooks_are_approved(install):
    client = install(Codex)
    store_memories(client)
    client.memseal("setup", "--no-semantic")
    assert "type /hooks" in client.run("memseal", "doctor", status=1)
    first, last = map(read, client.ask("Hello", client.tool("recall", query="commit subjects")))
    assert PREFERENCE not in first and PREFERENCE in last


@each_client
def test_a_damaged_store_leaves_the_turn_unharmed(install, driver):
    client = install(driver)
    store_memories(client)
    client.set_up("--capture")
    with open(client.memseal("status")["store"], "wb") as file:
        file.write(b"not a database" * 100)
    first, _ = client.ask(QUESTION, client.shell("touch done"), "All done.")
    assert "ask the user to run `memseal re" in read(first).replace("Ask the", "ask the")
    assert (client.project / "done").exists() and "All done." in client.output


def test_the_packages_are_valid_and_the_plugin_works(install):
    client = install(ClaudeCode)
    client.run(sys.executable, ROOT / ".ci/packages.py", client.home)
    client.run("mcpb", "unpack", client.home / "memseal.mcpb", client.home / "bundle")
    client.run("mcpb", "validate", client.home / "bundle/manifest.json")
    for manifest in ("marketplace.json", "plugin.json"):
        client.run("claude", "plugin", "validate", ROOT / ".claude-plugin" / manifest, "--strict")
    store_memories(client)
    [request] = client.ask("Hello", flags=["--plugin-dir", client.home / "memseal-plugin.zip"])
    assert PREFERENCE in read(request) and "mcp__plugin_memseal_memseal__recall" in list_texts(
        request["tools"]
    )
