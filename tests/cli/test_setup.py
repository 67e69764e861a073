import json
import os
import subprocess
import tomllib
from pathlib import Path

import pytest

from ledger.clients.catalog import NAMES, find_client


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
    assert flags == ["--tools", "core", "--user", "team", "--data-dir", str(private_home / "my data")]
    assert Path(reply["files"][0]["backup"]).read_bytes() == old
    assert real.read_bytes().startswith('\ufeff{\r\n  "theme": "dark", // mine\r\n  "mcpServers"'.encode())
    assert os.name == "nt" or real.stat().st_mode & 0o777 == 0o640

    # The client runs the hook in a shell, without this one's variables.
    monkeypatch.delenv("MEMSEAL_USER")
    settings = private_home / ".claude" / "settings.json"
    line = json.loads(settings.read_text())["hooks"]["SessionStart"][0]["hooks"][0]["command"]
    output = json.loads(subprocess.check_output(line, shell=True))["hookSpecificOutput"]
    assert output["hookEventName"] == "SessionStart" and "Use tabs" in output["additionalContext"]
    counted = memseal("sql", "SELECT access_count FROM memories", "--user", "team", "--data-dir", "my data")
    assert counted.out.split() == ["access_count", "1"]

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
    assert f"briefing --hook {name}" in hooked.out if client.hooks else "no start-up hook" in hooked.err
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
