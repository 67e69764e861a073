"""Where each MCP client keeps its user-level settings, and its format for a server and a hook."""

import os
import re
import shlex
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ledger.errors import InputError
from ledger.system.hints import quote_powershell

NAMES = ("claude-code", "claude-desktop", "cursor", "vscode", "codex", "opencode")


@dataclass(frozen=True)
class Hooks:
    file: Path
    event: str = "SessionStart"
    grouped: bool = False
    """Whether an event lists groups, each with `hooks` of its own."""
    versioned: bool = False
    windows_shell: str = "powershell"
    advice: str = ""


@dataclass(frozen=True)
class Client:
    name: str
    title: str
    file: Path
    section: str
    server_type: str | None = None
    hooks: Hooks | None = None

    def entry(self, command: Sequence[str]) -> dict[str, Any]:
        if self.server_type == "local":
            return {"type": "local", "command": list(command)}
        entry = {"command": command[0], "args": list(command[1:])}
        return {"type": self.server_type, **entry} if self.server_type else entry


def find_client(name: str, platform: str = sys.platform) -> Client:
    home = Path.home()
    match re.sub(r"[-_ ]", "", name.lower()):
        case "claudecode":
            folder = _folder("CLAUDE_CONFIG_DIR", home / ".claude")
            hooks = Hooks(folder / "settings.json", grouped=True, windows_shell="bash")
            file = _folder("CLAUDE_CONFIG_DIR", home) / ".claude.json"
            return Client("claude-code", "Claude Code", file, "mcpServers", "stdio", hooks)
        case "claudedesktop":
            file = _claude_desktop_folder(platform) / "claude_desktop_config.json"
            return Client("claude-desktop", "Claude Desktop", file, "mcpServers")
        case "cursor":
            hooks = Hooks(home / ".cursor" / "hooks.json", "sessionStart", versioned=True)
            return Client("cursor", "Cursor", home / ".cursor" / "mcp.json", "mcpServers", "stdio", hooks)
        case "vscode":
            hooks = Hooks(home / ".copilot" / "hooks" / "memseal.json")
            file = _application_folder(platform) / "Code" / "User" / "mcp.json"
            return Client("vscode", "VS Code", file, "servers", "stdio", hooks)
        case "codex":
            folder = _folder("CODEX_HOME", home / ".codex")
            advice = "Codex runs a new hook only after you approve it: type /hooks there."
            hooks = Hooks(folder / "hooks.json", grouped=True, advice=advice)
            return Client("codex", "Codex", folder / "config.toml", "mcp_servers", None, hooks)
        case "opencode":
            file = _folder("XDG_CONFIG_HOME", home / ".config") / "opencode" / "opencode.jsonc"
            file = file if file.exists() else file.with_suffix(".json")
            return Client("opencode", "OpenCode", file, "mcp", "local")
    raise InputError(f"There is no client named {name!r}. Choose one of: {', '.join(NAMES)}.")


def quote_hook(command: Sequence[str], hooks: Hooks, platform: str = sys.platform) -> str:
    """Quote a command as one line for the shell that runs the client's hooks."""
    if platform != "win32":
        return shlex.join(command)
    # Windows takes forward slashes, and a line that needs no quotes reads alike in cmd, PowerShell and bash.
    words = [word.replace("\\", "/") for word in command]
    if hooks.windows_shell == "bash" or all(re.fullmatch(r"[\w./:-]+", word, re.ASCII) for word in words):
        return shlex.join(words)
    return "& " + " ".join(map(quote_powershell, words))


def format_hook_output(client: str, text: str) -> dict[str, Any]:
    """Return what a start-up hook must print to add `text` to the model's context."""
    if client == "cursor":
        return {"additional_context": text}
    return {"hookSpecificOutput": {"hookEventName": "SessionStart", "additionalContext": text}}


def _folder(variable: str, default: Path) -> Path:
    return Path(os.environ.get(variable) or default).expanduser()


def _application_folder(platform: str) -> Path:
    if platform == "win32":
        return _folder("APPDATA", Path.home() / "AppData" / "Roaming")
    if platform == "darwin":
        return Path.home() / "Library" / "Application Support"
    return _folder("XDG_CONFIG_HOME", Path.home() / ".config")


def _claude_desktop_folder(platform: str) -> Path:
    if platform == "win32":
        # The MSIX package has a private copy of the roaming folder, and reads the usual one only without it.
        packages = _folder("LOCALAPPDATA", Path.home() / "AppData" / "Local") / "Packages"
        for folder in sorted(packages.glob("Claude_*/LocalCache/Roaming/Claude")):
            usual = _application_folder(platform) / "Claude" / "claude_desktop_config.json"
            if (folder / usual.name).exists() or not usual.exists():
                return folder
    return _application_folder(platform) / "Claude"
