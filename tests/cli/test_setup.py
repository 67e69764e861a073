import io
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from ledger.agents.clients import probe
from ledger.agents.clients.catalog import NAMES, find_client
from ledger.agents.clients.installation import Installation
from ledger.agents.hook.main import run as run_hook
from ledger.errors import InputError
from tests.needs import FIXTURES
from tests.repositories import Repository

GIT = shutil.which("git") or ""


@pytest.fixture(autouse=True)
def no_clients_on_path(monkeypatch):
    monkeypatch.setenv("PATH", "")
    for name in ("CODEX_HOME", "COPILOT_HOME", "GEMINI_CLI_HOME"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def unstarted(monkeypatch):
    """For tests of the files alone: no server is started, and a hook is tried in this process."""

    def try_hook(command):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"{}")))
        run_hook(list(command[1:]))

    monkeypatch.setattr(probe, "count_tools", lambda *_: 9)
    monkeypatch.setattr(probe, "try_hook", try_hook)


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content, indent=2))


def read_files(home):
    return {path: path.read_bytes() for path in home.rglob("*") if path.is_file() and path.suffix != ".bak"}


def read_flags(name):
    """Return the arguments of each of memseal's servers in a client, and those of its hooks."""
    found = Installation.read(find_client(name))
    servers = {name: " ".join(entry.command[1:]) for name, entry in found.entries.items()}
    return servers, {" ".join(handler.command[1:]) for handler in found.handlers}


def list_faults(memseal, status=1):
    checks = memseal("doctor", "--json", status=status).json["checks"]
    return {check["subject"]: check for check in checks if check["status"] == "fault"}


def follow(memseal, check):
    memseal(*shlex.split(check["fix"].split("`")[1])[1:])


def test_setup_then_remove(memseal, private_home, monkeypatch):
    real = private_home / "dotfiles.json"
    old = '\ufeff{\r\n  "theme": "dark" // mine\r\n}\r\n'.encode()
    real.write_bytes(old)
    real.chmod(0o640)
    (private_home / ".claude.json").symlink_to(real)
    monkeypatch.setenv("MEMSEAL_USER", "team")
    memseal("remember", "Use tabs", "--type", "preference", "--data-dir", "my data")

    options = "--hook", "--tools", "core", "--data-dir", "my data", "--json"
    reply = memseal("setup", "claude-code", *options).json
    server, *flags = reply["command"]
    assert reply["tools"] == 8 and Path(server).is_absolute() and Path(server).stem == "memseal-mcp"
    store = ["--user", "team", "--data-dir", str(private_home / "my data")]
    assert flags == ["--profile", "agent", "--tools", "core", *store, "--hooks"]
    assert Path(reply["files"][0]["backup"]).read_bytes() == old
    assert real.read_bytes().startswith('\ufeff{\r\n  "theme": "dark", // mine\r\n  "mcpServers"'.encode())
    assert os.name == "nt" or real.stat().st_mode & 0o777 == 0o640

    # The client runs the hook in a shell, without this one's variables.
    monkeypatch.delenv("MEMSEAL_USER")
    settings = private_home / ".claude" / "settings.json"
    line = json.loads(settings.read_text())["hooks"]["SessionStart"][0]["hooks"][0]["command"]
    event = json.dumps({"hook_event_name": "SessionStart", "session_id": "s", "cwd": str(private_home)})
    output = json.loads(subprocess.check_output(line, shell=True, input=event.encode()))["hookSpecificOutput"]
    assert output["hookEventName"] == "SessionStart" and "Use tabs" in output["additionalContext"]
    assert not list_faults(memseal, status=0)

    assert "memories are kept" in memseal("setup", "claude-code", "--remove").out
    assert b"memseal" not in real.read_bytes() + settings.read_bytes() and b"// mine" in real.read_bytes()
    assert "not set up" in memseal("setup", "claude-code", "--remove").out


@pytest.mark.parametrize("name", NAMES)
def test_print_and_a_needless_remove_touch_nothing(memseal, private_home, name):
    client = find_client(name)
    printed = memseal("setup", name, "--print", "--read-only")
    entry = (tomllib.loads if name == "codex" else json.loads)(printed.out)[client.section]["memseal"]
    assert "--read-only" in entry.get("args", entry["command"]) and str(client.file) in printed.err
    hooked = memseal("setup", name, "--print", "--hook")
    assert "memseal-hook" in hooked.out if client.hooks else "has no hooks" in hooked.err
    memseal("setup", name, "--remove")
    assert not list(private_home.iterdir())


def test_a_server_that_does_not_start_changes_nothing(memseal, private_home):
    assert "nonsense" in memseal("setup", "cursor", "--tools", "nonsense", status=2).err
    assert "--allow-forget" in memseal("setup", "cursor", "--transport", "http", status=2).err
    assert not list(private_home.iterdir())


@pytest.mark.parametrize(("content", "cause"), [(b'{\n"a": }', "line 2"), (b"\xff\xfe{\0}\0", "UTF-8")])
def test_a_file_that_cannot_be_read_is_left_alone(memseal, content, cause):
    file = find_client("cursor").hooks.file
    file.parent.mkdir()
    file.write_bytes(content)
    assert cause in memseal("setup", "cursor", "--hook", status=2).err
    assert list(file.parent.iterdir()) == [file] and file.read_bytes() == content


def test_server_flags_may_come_before_the_client(memseal):
    flags = ("--tools", "core", "--read-only", "--print")
    assert memseal("setup", *flags, "cursor") == memseal("setup", "cursor", *flags)
    assert "'vim'" in memseal("setup", *flags, "vim", status=2).err


def test_every_installed_client_is_set_up_and_restored(memseal, private_home, unstarted):
    assert memseal.code("setup") == "not_found"
    for client in map(find_client, NAMES):
        write(client.file, '# mine\nmodel = "m"\n' if client.name == "codex" else {"mine": 1})
        if client.hooks and client.hooks.file.stem != "memseal":
            write(client.hooks.file, {"version": 1})
    before = read_files(private_home)
    reply = memseal("setup", "--json").json
    assert [each["status"] for each in reply["clients"]] == ["installed"] * len(NAMES)
    for client in map(find_client, NAMES):
        flags, hooks = (
            ("--profile agent --hooks", {client.hooks.dialect})
            if client.hooks
            else ("--profile agent", set())
        )
        assert read_flags(client.name) == ({"memseal": flags}, hooks)
    allowed = json.loads(find_client("claude-code").rules.read_text())["permissions"]["allow"]
    assert "mcp__memseal__recall" in allowed and not [
        rule for rule in allowed if "forget" in rule or "*" in rule
    ]
    assert memseal("setup", "--json").json["status"] == "unchanged"
    memseal("setup", "--remove")
    assert read_files(private_home) == before


def test_one_broken_client_does_not_stop_the_others(memseal, unstarted):
    write(find_client("cursor").file, "{")
    write(find_client("gemini").file, {"mcpServers": {"memseal": {"httpUrl": "http://127.0.0.1:3000/mcp"}}})
    write(find_client("codex").file, "")
    result = memseal("setup", status=2)
    assert "Cursor: Cannot edit" in result.err and "over HTTP" in result.out and "/hooks" in result.out
    assert read_flags("codex")[0] and not read_flags("gemini")[0]


def test_a_terminal_is_asked_and_notes_go_to_their_projects(memseal, private_home, unstarted):
    shop = private_home / "my.shop"
    (shop / ".git").mkdir(parents=True)
    write(shop / "CLAUDE.md", "- Deploy on Tuesdays.\n")
    write(private_home / ".claude" / "CLAUDE.md", "- Use tabs.\n")
    write(
        private_home / ".claude/projects" / re.sub(r"\W|_", "-", str(shop)) / "memory/db.md", "Port 5433.\n"
    )
    write(private_home / ".claude.json", {"projects": {str(shop): {}}})
    before = read_files(private_home)
    assert "Nothing was changed" in memseal("setup", typed="y\n", status=2).err
    assert read_files(private_home) == before

    asked = memseal("setup", typed="\nwhat\nyes\ny\n").err
    assert "Found Claude Code." in asked
    assert read_flags("claude-code")[1] == {"claude-code --capture"}
    rows = memseal("sql", "SELECT content, project FROM memories", "--json").json["rows"]
    found = {(row["content"].split()[-1], row["project"]) for row in rows}
    assert found == {("tabs.", None), ("Tuesdays.", "my.shop"), ("5433.", "my.shop")}
    assert not sum(each["added"] for each in memseal("setup", "--import", "--json").json["imports"])
    assert read_flags("claude-code")[1] == {"claude-code --capture"}


def test_instructions_outside_git_come_in_their_folder_alone(memseal, private_home, unstarted, monkeypatch):
    thesis, texts = private_home / "thesis", ("Cite in APA.", "Use metres.", "Be brief.")
    for path, text in zip(
        ("thesis/AGENTS.md", "thesis/.claude/rules/units.md", ".codex/AGENTS.md"), texts, strict=True
    ):
        write(private_home / path, text)
    monkeypatch.chdir(thesis)
    memseal("setup", "codex", "--import")
    assert all(text in memseal("briefing").out for text in texts)
    monkeypatch.chdir(private_home)
    write(thesis / "AGENTS.md", "Cite in MLA.")
    memseal("import", "--update", thesis / "AGENTS.md")
    assert memseal("briefing", "--json").json["count"] == 1


def test_the_questions_do_not_upgrade_a_store(memseal, private_home, tmp_path, unstarted, monkeypatch):
    monkeypatch.setattr("ledger.cli.setup._has_extra", lambda: True)
    old = shutil.copytree(FIXTURES / "v1", tmp_path / "v1")
    (private_home / ".cursor").mkdir()
    memseal("setup", "--data-dir", old / "data", "--key-dir", old / "keys", typed="n\n" * 3)
    assert {json.loads(file.read_bytes())["version"] for file in old.rglob("state.json")} == {1}


def test_an_entry_of_release_1_keeps_its_tools_and_its_store(memseal, private_home, unstarted):
    client = find_client("claude-code")
    entry = {
        "command": "memseal-mcp",
        "args": ["--tools=core", "--auto-decay"],
        "env": {"MEMSEAL_USER": "ana"},
    }
    write(client.file, {"mcpServers": {"memory": entry}})
    old = {"type": "command", "command": "/old/memseal briefing --hook claude-code --user ana"}
    write(client.hooks.file, {"hooks": {"SessionStart": [{"hooks": [old]}]}})
    faults = list_faults(memseal)
    assert "absolute" in faults["Claude Code (memory)"]["detail"]
    assert "old start-up hook" in faults["Claude Code (memory) hooks"]["detail"]
    memseal("setup")
    assert read_flags(client.name) == (
        {"memory": "--tools=core --auto-decay --hooks"},
        {"claude-code --user ana"},
    )
    assert "permissions" not in client.rules.read_text() and "alwaysLoad" not in client.file.read_text()
    memseal("setup", client.name, "--read-only", "--no-hook", "--allow")
    assert read_flags(client.name) == ({"memory": "--tools=core --read-only"}, set())
    assert "mcp__memory__recall" in client.rules.read_text()


@pytest.mark.parametrize("name", ["claude-code", "opencode", "codex"])
def test_a_second_store_gets_a_server_of_its_own(memseal, private_home, unstarted, name):
    memseal("setup", name, "--capture")
    personal = read_files(private_home)
    assert "This one is memseal-team" in memseal("setup", name, "--user", "team", "--hook").out
    servers, hooks = read_flags(name)
    assert servers == {
        "memseal": "--profile agent --hooks",
        "memseal-team": "--profile agent --user team --hooks",
    }
    assert hooks == {f"{name} --capture", f"{name} --user team"}
    memseal("setup", name, "--name", "memseal-team", "--remove")
    assert read_files(private_home) == personal


def test_another_programs_server_is_not_replaced(memseal, unstarted):
    write(find_client("cursor").file, {"mcpServers": {"github": {"command": "gh"}}})
    assert memseal.code("setup", "cursor", "--name", "github") == "invalid_input"
    assert memseal.code("setup", "cursor", "--name", "../x") == "invalid_input"
    assert memseal("setup", "cursor", "--name", "github", "--remove", "--json").json["status"] == "unchanged"


def test_shared_hooks_stay_until_their_last_client_goes(memseal, unstarted):
    for name in ("vscode", "copilot"):
        memseal("setup", name, "--hook")
    memseal("setup", "vscode", "--remove")
    assert read_flags("copilot")[1] == {"copilot"}
    memseal("setup", "copilot", "--remove")
    assert not find_client("copilot").hooks.file.exists()


@pytest.mark.parametrize(
    ("name", "old", "new", "detail"),
    [
        ("cursor", "memseal-hook", "gone/memseal-hook", "did not start"),
        ("claude-code", "UserPromptSubmit", "Notification", "UserPromptSubmit"),
        ("gemini", "memseal-hook", "other", "there are none"),
        ("gemini", " gemini", " gemini --user bo", "the user bo"),
        ("opencode", "WATCHED", "OLDER", "this version"),
    ],
)
def test_doctor_finds_a_fault_in_the_hooks_and_its_fix_works(memseal, unstarted, name, old, new, detail):
    memseal("setup", name, "--hook")
    file = find_client(name).hooks.file
    file.write_text(file.read_text().replace(old, new))
    [fault] = list_faults(memseal).values()
    assert detail in fault["detail"]
    follow(memseal, fault)
    assert not list_faults(memseal, status=0)


def test_a_hook_that_ends_with_status_0_but_complains_is_a_fault():
    with pytest.raises(InputError, match="'--captur'"):
        probe.try_hook([probe.find_program("memseal-hook"), "claude-code", "--captur"])


def test_doctor_finds_a_moved_server_a_missing_folder_and_a_lost_store(memseal, private_home):
    write(
        find_client("cursor").file,
        {"mcpServers": {"memseal": {"command": str(private_home / "memseal-mcp")}}},
    )
    memseal("remember", "Use tabs")
    (private_home / "drive").mkdir()
    memseal("sync", private_home / "drive", "--encrypt")
    (private_home / "drive").rename(private_home / "unmounted")
    faults = list_faults(memseal)
    assert "did not start" in faults["Cursor"]["detail"] and "is missing" in faults["Sync"]["detail"]
    Path(memseal("status", "--json").json["store"]).write_bytes(b"not a database" * 100)
    assert "memseal audit" in list_faults(memseal)["Store"]["fix"]


def test_notes_are_taken_from_subfolders_and_not_where_memory_is_off(
    memseal, private_home, unstarted, monkeypatch
):
    monkeypatch.setenv("PATH", os.path.dirname(GIT))
    names = ["web/CLAUDE.md", "api/.claude/rules/db.md", "node_modules/x/CLAUDE.md"]
    shop, client = (Repository.create(private_home / name, *names) for name in ("shop", "client"))
    write(shop.root / ".gitignore", "out/\n*.local.md\n")
    shop.write("out/CLAUDE.md", "web/src/CLAUDE.local.md")
    client.write("CLAUDE.md")
    write(private_home / "thesis" / "CLAUDE.md", "Cite in APA.")
    write(
        private_home / ".claude/projects" / re.sub(r"\W|_", "-", str(client.root)) / "memory/db.md",
        "Port 1.\n",
    )
    known = (shop.root, client.root, private_home / "thesis")
    write(private_home / ".claude.json", {"projects": {str(folder): {} for folder in known}})
    for name in ("client", "~/thesis"):
        memseal("project", "off", name)
    memseal("setup", "codex", "--import")
    found = {(each["project"], each["folder"]) for each in memseal("timeline", "--json").json["entries"]}
    assert found == {("git.example/acme/shop", folder) for folder in ("web", "api", "web/src")}
