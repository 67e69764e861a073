"""Setup and doctor on settings that a user or another tool wrote."""

import json
import sys
from pathlib import Path

import pytest

from ledger.agents.clients import probe
from ledger.agents.clients.catalog import find_client
from ledger.agents.clients.installation import Installation
from tests.cli.test_setup import follow, list_faults, read_files, read_flags, write
from tests.cli.test_setup import no_clients_on_path as no_clients_on_path
from tests.cli.test_setup import unstarted as unstarted

pytestmark = pytest.mark.usefixtures("unstarted")
COUNT_TOOLS = probe.count_tools


def write_server(command, **members):
    entry = {"command": command[0], "args": command[1:], **members}
    write(find_client("cursor").file, {"mcpServers": {"memseal": entry}})


def write_hook(line):
    handler = {"type": "command", "command": line}
    write(find_client("claude-code").hooks.file, {"hooks": {"SessionStart": [{"hooks": [handler]}]}})


def list_lines(event):
    groups = json.loads(find_client("claude-code").hooks.file.read_text())["hooks"].get(event, [])
    return [handler["command"] for group in groups for handler in group["hooks"]]


@pytest.mark.parametrize(
    "command",
    [
        ["/usr/bin/env", "MEMSEAL_USER=work", "/opt/memseal-mcp"],
        [sys.executable, "-m", "mcp_server", "--read-only", "--user", "work"],
        ["uvx", "--from", "memseal", "memseal-mcp", "--user=work"],
    ],
)
def test_a_launcher_stays_and_its_store_gets_the_hooks(memseal, command):
    write_server(command)
    assert "keeps its own launcher" in memseal("setup").out
    assert read_flags("cursor") == ({"memseal": " ".join([*command[1:], "--hooks"])}, {"cursor --user work"})
    assert Installation.read(find_client("cursor")).entries["memseal"].command[0] == command[0]
    assert "tools, for the user work" in memseal("doctor").out


@pytest.mark.parametrize(
    "command",
    [
        ["docker", "run", "-i", "-v", "mem:/data", "img", "memseal-mcp"],
        ["sh", "-c", "memseal-mcp --user work"],
        ["/opt/start-memory.sh"],
        ["env", "-i", "memseal-mcp"],
        ["uv", "run", "--env-file", ".env", "memseal-mcp"],
    ],
)
def test_an_opaque_launcher_is_left_alone(memseal, private_home, command):
    write_server(command)
    before = read_files(private_home)
    assert "No hooks were written" in memseal("setup").out
    assert "cannot set its flags" in memseal("setup", "cursor", "--read-only", status=2).err
    assert read_files(private_home) == before
    assert "tools, for a store that the settings do not name" in memseal("doctor").out
    assert "This one is memseal-team" in memseal("setup", "cursor", "--user", "team").out


@pytest.mark.parametrize(("flags", "members"), [(["--data-dir", "mem"], {}), ([], {"envFile": ".env"})])
def test_a_store_that_depends_on_the_client_gets_no_hooks(memseal, flags, members):
    write_server(["memseal-mcp", *flags], **members)
    assert "No hooks were written" in memseal("setup").out
    assert read_flags("cursor") == ({"memseal": " ".join(flags)}, set())


@pytest.mark.parametrize(
    "line",
    [
        "~/load-env.sh && memseal-hook claude-code ; ~/notify.sh",
        '"memseal-hook" claude-code',
        "uvx --from memseal memseal-hook claude-code",
        "memseal-hook claude-code 2>/dev/null|tee log",
        "MEMSEAL_PROJECT=shop memseal-hook claude-code",
        "memseal-hook claude-code\nnotify",
        "bash -lc 'memseal-hook claude-code'",
    ],
)
def test_a_compound_hook_line_stays_and_is_not_doubled(memseal, line):
    write_hook(line)
    assert line in memseal("setup", "--json").json["clients"][0]["notes"][0]
    assert list_lines("SessionStart") == [line] and len(list_lines("UserPromptSubmit")) == 1
    assert "Your own lines were not run" in memseal("doctor").out
    for _ in range(2):
        assert "take memseal out of it" in memseal("setup", "--remove").out
        assert list_lines("SessionStart") == [line] and not list_lines("UserPromptSubmit")


def test_the_old_hook_in_a_users_line_is_reported_and_does_not_stand_in(memseal):
    line = "~/load-env.sh && memseal briefing --hook claude-code --project shop ; ~/notify.sh"
    write_hook(line)
    assert line in memseal("setup", "--json").json["clients"][0]["notes"][0]
    kept, added = list_lines("SessionStart")
    assert kept == line and added.endswith("memseal-hook claude-code")
    assert line in list_faults(memseal)["Claude Code hooks"]["fix"]


@pytest.mark.parametrize(
    "line",
    [
        "'/my tools/memseal' briefing --hook claude-code",
        "C:/bin/memseal.exe briefing --hook claude-code",
        "& 'C:/Ann O''Day’’s/memseal.exe' 'briefing' '--hook' 'claude-code'",
        "'/Ann O'\"'\"'Day/memseal-hook' claude-code",
    ],
)
def test_a_line_that_an_earlier_setup_wrote_is_replaced(memseal, line):
    write_hook(line)
    memseal("setup")
    assert list_lines("SessionStart") == list_lines("UserPromptSubmit") != [line]


def test_a_compound_line_for_another_store_does_not_stand_in(memseal):
    write_hook("true && memseal-hook claude-code --user bo")
    memseal("setup")
    assert len(list_lines("SessionStart")) == 2


def test_setup_knows_its_own_line_whatever_the_folders_name(memseal):
    for _ in range(2):
        reply = memseal("setup", "cursor", "--hook", "--data-dir", "a; b's (c) #1 2>&", "--json").json
    assert (reply["status"], reply["notes"]) == ("unchanged", [])
    memseal("setup", "--remove")
    assert read_flags("cursor") == ({}, set())


def test_the_flags_that_an_old_hook_loses_are_named(memseal):
    write_hook("memseal briefing --hook claude-code --project shop --max-chars 2000")
    assert "had `--project shop --max-chars 2000`" in memseal("setup").out


@pytest.mark.parametrize(
    ("arguments", "detail"),
    [("claude --captur", "'claude'"), ("claude-code --captur", "'--captur'"), ("cursor", "name claude-code")],
)
def test_doctor_finds_bad_arguments_in_any_hook(memseal, arguments, detail):
    memseal("setup", "claude-code", "--hook")
    file = find_client("claude-code").hooks.file
    file.write_text(f'hook {arguments}"'.join(file.read_text().rsplit('hook claude-code"', 1)))
    [fault] = list_faults(memseal).values()
    assert detail in fault["detail"]
    follow(memseal, fault)
    assert not list_faults(memseal, status=0)


def test_doctor_tries_hooks_that_have_no_server(memseal):
    write_hook("/gone/memseal-hook claude-code --user work")
    follow(memseal, list_faults(memseal)["Claude Code hooks"])
    assert read_flags("claude-code")[1] == {"claude-code --user work"}
    write_hook("true && memseal-hook claude-code --captur")
    write(find_client("claude-code").file, {})
    assert "Correct `true && " in list_faults(memseal)["Claude Code hooks"]["fix"]


def test_doctor_checks_a_store_that_only_a_client_uses(memseal):
    memseal("remember", "Use tabs", "--user", "work")
    memseal("setup", "cursor", "--user", "work")
    assert not list_faults(memseal, status=0)
    Path(memseal("status", "--user", "work", "--json").json["store"]).write_bytes(b"junk" * 1000)
    [fault] = list_faults(memseal).values()
    assert "the user work" in fault["subject"] and "memseal audit --user work" in fault["fix"]


def test_clients_that_share_a_hooks_file_keep_each_others_hooks(memseal):
    memseal("setup", "vscode", "--hook")
    assert "VS Code reads the same hooks" in memseal("setup", "copilot", "--user", "team", "--hook").out
    assert read_flags("vscode")[1] == {"copilot", "copilot --user team"}
    assert not list_faults(memseal, status=0)
    memseal("setup", "copilot", "--remove")
    assert read_flags("vscode")[1] == {"copilot"}
    before = find_client("vscode").hooks.file.read_text()
    memseal("setup", "copilot", "--hook")
    assert "The hooks stay" in memseal("setup", "copilot", "--no-hook").out
    assert find_client("vscode").hooks.file.read_text() == before


def test_claude_codes_server_for_one_folder_is_seen(memseal, private_home, monkeypatch):
    file, other = find_client("claude-code").file, {"github": {"command": "gh"}}
    entry = {"command": "/gone/memseal-mcp", "args": ["--user", "work"]}
    write(file, {"projects": {"/shop": {"mcpServers": {"memory": entry, **other}}, "/odd": 1}})
    before = read_files(private_home)
    [note] = memseal("setup", "--json").json["clients"][0]["notes"]
    assert read_files(private_home) == before
    with monkeypatch.context() as patch:
        patch.setattr(probe, "count_tools", COUNT_TOOLS)
        assert "did not start" in list_faults(memseal)["Claude Code (memory in /shop)"]["detail"]
    follow(memseal, {"fix": note})
    assert read_flags("claude-code")[0] == {"memory": "--profile agent --user work --hooks"}
    memseal("setup", "--remove")
    assert json.loads(file.read_text()) == {"projects": {"/shop": {"mcpServers": other}, "/odd": 1}}
