"""Hooks that an earlier release wrote, and hooks that find memseal on PATH."""

import json
import os
import re
import subprocess

import pytest

from ledger.agents.clients import probe
from ledger.agents.clients.catalog import find_client
from tests.cli.test_setup import follow, list_faults, read_files, write
from tests.cli.test_setup import no_clients_on_path as no_clients_on_path
from tests.cli.test_setup import unstarted as unstarted

FOLDER = os.path.dirname(probe.find_program("memseal-hook"))


@pytest.mark.parametrize(
    ("name", "new", "old"),
    [
        ("claude-code", "Monitor|", ""),
        ("claude-code", '"SubagentStart"', '"Notification"'),
        ("codex", '"additionalContextLimit"', '"statusMessage"'),
        ("copilot", '"Bash|Edit|Write"', '""'),
        ("cursor", "|Delete", ""),
        ("gemini", "|invoke_agent", ""),
    ],
)
def test_doctor_finds_an_earlier_releases_hooks_and_setup_renews_them(memseal, unstarted, name, new, old):
    memseal("setup", name, "--hook")
    file = find_client(name).hooks.file
    file.write_text(file.read_text().replace(new, old))
    [fault] = list_faults(memseal).values()
    assert new not in file.read_text() and "approved" not in fault["detail"]
    follow(memseal, fault)
    assert new in file.read_text()
    assert memseal("setup", name, "--json").json["status"] == "unchanged"


def test_a_renewed_matcher_keeps_the_users_tools_and_leaves_others_handlers_alone(memseal, unstarted):
    file = find_client("claude-code").hooks.file
    ours, theirs = {"command": f"{FOLDER}/memseal-hook claude-code"}, {"command": "notify"}
    before = {
        "PreToolUse": [{"matcher": "Bash", "hooks": [theirs, ours]}],
        "PostToolUseFailure": [{"matcher": "Bash|mcp__sh__.*", "hooks": [ours]}],
    }
    write(file, {"hooks": before})
    memseal("setup", "claude-code")
    hooks = json.loads(file.read_text())["hooks"]
    kept, moved = hooks["PreToolUse"]
    assert kept == {"matcher": "Bash", "hooks": [theirs]} and "Monitor" in moved["matcher"]
    assert set(hooks["PostToolUseFailure"][0]["matcher"].split("|")) == {"Bash", "PowerShell", "mcp__sh__.*"}


@pytest.mark.parametrize("name", ["claude-code", "codex", "copilot", "cursor", "gemini", "opencode"])
def test_shared_settings_have_no_path_of_this_machine(memseal, private_home, monkeypatch, name):
    monkeypatch.setenv("MEMSEAL_DATA_DIR", str(private_home / "elsewhere"))
    printed = memseal("setup", name, "--print", "--on-path").out
    assert '"memseal-hook' in printed and '"memseal-mcp"' in printed
    assert FOLDER not in printed and "elsewhere" not in printed
    assert "mounted" in memseal("setup", name, "--print", "--on-path", "--data-dir", "/mounted").out


@pytest.mark.parametrize("name", ["claude-code", "codex", "copilot", "cursor", "gemini"])
def test_a_shared_hook_succeeds_where_memseal_is_missing(memseal, name):
    [line] = set(re.findall(r'"(memseal-hook .*)"', memseal("setup", name, "--print", "--on-path").out))
    done = subprocess.run(line, shell=True, env={"PATH": ""}, capture_output=True)
    assert (done.returncode, done.stdout) == (0, b"")
    by_cmd = [f"{FOLDER}/memseal-hook", *line.split()[1:]]  # cmd.exe gives the program every word
    assert subprocess.run(by_cmd, input=b"{}", capture_output=True).stderr == b""


def test_codex_requires_the_server_only_where_the_settings_are_not_shared(memseal, private_home, unstarted):
    for flag, required in (("--hook", "true"), ("--on-path", "false"), ("--no-on-path", "true")):
        memseal("setup", "codex", flag)
        assert f"required = {required}" in (private_home / ".codex/config.toml").read_text()


@pytest.mark.parametrize("name", ["claude-code", "opencode"])
def test_setup_and_doctor_understand_shared_settings(memseal, private_home, monkeypatch, unstarted, name):
    assert "PATH lacks it" in memseal("setup", name, "--on-path").out
    shared = read_files(private_home)
    memseal("setup", name)
    assert read_files(private_home) == shared
    [fault] = list_faults(memseal).values()
    with monkeypatch.context() as patch:
        patch.setenv("PATH", FOLDER)
        assert not list_faults(memseal, status=0)
    follow(memseal, fault)
    assert not list_faults(memseal, status=0)
    assert "needs the hooks" in memseal("setup", name, "--on-path", "--no-hook", status=2).err
