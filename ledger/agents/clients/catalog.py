"""Where each client keeps its user-level settings, and its format for a server, a permission rule and a hook."""

import os
import re
import shutil
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from ledger.errors import InputError

NAMES = ("claude-code", "claude-desktop", "cursor", "vscode", "codex", "opencode", "gemini", "copilot")

Events = Mapping[str, str]
"""Each event's name, and a pattern of the tools that it is wanted for, or "" for all."""

CLAUDE_EVENTS: Events = {
    "SessionStart": "",
    "SubagentStart": "",
    "UserPromptSubmit": "",
    "PreToolUse": "Bash|PowerShell|Monitor|Edit|Write|NotebookEdit|Agent",
    "PostToolUse": "Read",
    "PostToolUseFailure": "Bash|PowerShell",
}


@dataclass(frozen=True)
class Hooks:
    dialect: str
    """The CLIENT of `memseal-hook`."""
    file: Path
    layout: Literal["grouped", "flat", "plugin"]
    """Whether an event lists groups of handlers, or handlers in a file with a version, or the file is a script."""
    events: Events
    capture_events: Events
    timeout: int = 20
    takes_args: bool = False
    """Whether a handler can be a list of arguments, which needs no shell."""
    advice: str = ""
    members: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """By event, what a handler needs besides its command."""


@dataclass(frozen=True)
class Client:
    name: str
    title: str
    file: Path
    section: str
    server_type: str | None = None
    hooks: Hooks | None = None
    program: str = ""
    """Its command. If that is on PATH or `trace` exists, the client is installed."""
    trace: Path | None = None
    rules: Path | None = None
    """The file or folder that takes permission rules."""
    members: Mapping[str, Any] = field(default_factory=dict)
    """What an entry needs besides its command, so that the model has the tools from its first request."""

    def entry(self, command: Sequence[str]) -> dict[str, Any]:
        if self.server_type == "local":
            return {"type": "local", "command": list(command)}
        entry = {"command": command[0], "args": list(command[1:])}
        return {"type": self.server_type, **entry} if self.server_type else entry

    def is_installed(self) -> bool:
        traces = self.file, self.trace or self.file.parent
        return any(map(os.path.exists, traces)) or bool(self.program and shutil.which(self.program))


def find_client(name: str, platform: str = sys.platform) -> Client:
    home = Path.home()
    match re.sub(r"[-_ ]|cli$", "", name.lower()):
        case "claudecode":
            settings = _folder("CLAUDE_CONFIG_DIR", home / ".claude") / "settings.json"
            hooks = Hooks("claude-code", settings, "grouped", CLAUDE_EVENTS, {"Stop": ""}, takes_args=True)
            file = _folder("CLAUDE_CONFIG_DIR", home) / ".claude.json"
            # With `alwaysLoad`, the model sees the tools without searching for them.
            return Client(
                "claude-code", "Claude Code", file, "mcpServers", "stdio", hooks,
                "claude", settings.parent, rules=settings, members={"alwaysLoad": True},
            )  # fmt: skip
        case "claudedesktop":
            file = _claude_desktop_folder(platform) / "claude_desktop_config.json"
            return Client("claude-desktop", "Claude Desktop", file, "mcpServers")
        case "cursor":
            events = {"sessionStart": "", "preCompact": "", "postToolUse": "Shell|Write|Delete|Read"}
            events |= dict.fromkeys(("preToolUse", "postToolUseFailure"), "Shell|Write|Delete")
            turn = {"beforeSubmitPrompt": "", "afterAgentResponse": ""}
            hooks = Hooks("cursor", home / ".cursor" / "hooks.json", "flat", events, turn)
            file = home / ".cursor" / "mcp.json"
            return Client("cursor", "Cursor", file, "mcpServers", "stdio", hooks, "cursor")
        case "vscode":
            file = _application_folder(platform) / "Code" / "User" / "mcp.json"
            return Client(
                "vscode", "VS Code", file, "servers", "stdio", _copilot_hooks(home / ".copilot"), "code"
            )
        case "copilot":
            folder = _folder("COPILOT_HOME", home / ".copilot")
            return Client(
                "copilot", "Copilot CLI", folder / "mcp-config.json", "mcpServers", "stdio", _copilot_hooks(folder),
                "copilot", folder / "config.json", members={"tools": ["*"]},
            )  # fmt: skip
        case "codex":
            file = _folder("CODEX_HOME", home / ".codex") / "config.toml"
            events = dict.fromkeys(("SessionStart", "SubagentStart", "UserPromptSubmit"), "")
            events |= {"PreToolUse": "Bash|apply_patch", "PostToolUse": "Bash"}
            # With a limit, Codex cuts a long answer, and leaves the whole in a temporary file that all can read.
            members = {event: {"additionalContextLimit": 0} for event in events}
            events["PreCompact"] = ""  # nothing else tells that a subagent is compacted
            hooks = Hooks(
                "codex", file.with_name("hooks.json"), "grouped", events, {"Stop": ""}, members=members,
                advice="Codex runs a new or changed hook only after you approve it: type /hooks there.",
            )  # fmt: skip
            # Without `required`, Codex begins a turn before a slow server has listed its tools.
            return Client(
                "codex", "Codex", file, "mcp_servers", None, hooks, "codex", rules=file, members={"required": True}
            )  # fmt: skip
        case "opencode":
            file = _folder("XDG_CONFIG_HOME", home / ".config") / "opencode" / "opencode.jsonc"
            file = file if file.exists() else file.with_suffix(".json")
            hooks = Hooks("opencode", file.parent / "plugins" / "memseal.js", "plugin", {}, {})
            return Client("opencode", "OpenCode", file, "mcp", "local", hooks, "opencode")
        case "gemini":
            file = _folder("GEMINI_CLI_HOME", home) / ".gemini" / "settings.json"
            events = {"SessionStart": "", "BeforeAgent": ""}
            tools = "run_shell_command|write_file|replace|invoke_agent"
            events |= {"BeforeTool": f"^({tools})$", "AfterTool": f"^({tools}|read_file)$"}
            hooks = Hooks("gemini", file, "grouped", events, {"AfterAgent": ""}, timeout=20_000)
            rules = file.with_name("policies")
            return Client("gemini", "Gemini CLI", file, "mcpServers", None, hooks, "gemini", rules=rules)
    raise InputError(f"There is no client named {name!r}. Choose one of: {', '.join(NAMES)}.")


def find_installed() -> list[Client]:
    return [client for client in map(find_client, NAMES) if client.is_installed()]


def _copilot_hooks(folder: Path) -> Hooks:
    """VS Code and Copilot CLI both read this folder, and both know the events by these names. VS Code ignores matchers.

    VS Code also runs Claude Code's hooks if `chat.useClaudeHooks` is on, and then each runs twice.
    """
    events = dict.fromkeys(("SessionStart", "SubagentStart", "PreCompact", "UserPromptSubmit"), "")
    events |= {"PreToolUse": "Bash|Edit|Write", "PostToolUse": "Bash|Edit|Write|Read"}
    return Hooks("copilot", folder / "hooks" / "memseal.json", "flat", events, {"Stop": ""})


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
