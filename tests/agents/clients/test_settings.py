import json
import random
import tomllib

import pytest

from ledger.agents.clients import jsonc, settings
from ledger.agents.clients.catalog import NAMES, find_client
from ledger.agents.clients.hook_settings import format_command, list_handlers, set_hooks
from ledger.agents.clients.rules import plan_rules
from ledger.errors import InputError
from tests.needs import ROOT

COMMAND = ["/opt/my tools/memseal-mcp", "--user", 'añ"a\\']
HOOK = ["/opt/my tools/memseal-hook", "cursor", "--capture"]

COMMENTED = """\
// My servers
{
\t"servers": {
\t\t/* the first */
\t\t"a": {"url": "http://x/*y*/", "n": 1.50}, // keep me
\t\t"b": {"command": "b"} // and me
\t},
\t"inputs": [],
}
"""


def add_server(text, client, command):
    return settings.add_server(text, client, "memseal", client.entry(command))


def remove_server(text, client):
    return settings.remove_server(text, client, "memseal")


def replace_hooks(text, hooks, command):
    return set_hooks(text, hooks, lambda _: True, command)


def test_comments_spelling_and_indentation_survive():
    client = find_client("vscode")
    added = add_server(COMMENTED, client, ["x"])
    assert added == COMMENTED.replace(
        '"b"} // and me\n',
        '"b"}, // and me\n\t\t"memseal": {\n\t\t\t"type": "stdio",\n\t\t\t"command": "x",\n\t\t\t"args": []\n\t\t}\n',
    )
    assert remove_server(added, client) == COMMENTED


@pytest.mark.parametrize(
    "text",
    [
        "",
        "// only a comment",
        "{}",
        "{ /* nothing */ }",
        '{"mcpServers":null}',
        '{"mcpServers":{"a":{}},"z":[1,2]}',
        '{"mcpServers": {"a": {} /* c */ ,}}',
        '{\r\n  "mcpServers": { // none\r\n  }\r\n}\r\n',
        '{"mcpServers": {"memseal": {"url": "http://old"}}}',
        '{"mcpServers": {"old": 1}, "mcpServers": {"memseal": 1, "memseal": 2}}',
    ],
)
def test_any_layout_gets_the_server_once(text):
    client = find_client("cursor")
    added = add_server(text, client, COMMAND)
    assert jsonc.get(added, ["mcpServers", "memseal"]) == client.entry(COMMAND)
    assert add_server(added, client, COMMAND) == added
    assert "memseal" not in remove_server(added, client)
    assert added.count("\r\n") == (added.count("\n") if "\r" in text else 0)


def random_json(rng, depth):
    if depth == 0 or rng.random() < 0.2:
        return rng.choice([1, None, True, "a // b", '"/*', "é"])
    values = [random_json(rng, depth - 1) for _ in range(rng.randrange(4))]
    return dict(zip("abc", values, strict=False)) if rng.random() < 0.7 else values


def test_edits_agree_with_json_and_keep_every_comment():
    rng = random.Random(6)
    for _ in range(400):
        data = {"a": random_json(rng, 2), "b": random_json(rng, 3)}
        plain = json.dumps(data, indent=rng.choice([None, 2, "\t"]))
        comments = ["", " /*keep*/ ", " //keep\n"]
        text = "".join(line + rng.choice(comments) + "\n" for line in plain.split("\n"))
        added = jsonc.put(text, ["new", "x", 0], 7)
        assert jsonc.load(added) == {**data, "new": {"x": [7]}}
        removed = jsonc.delete(added, ["new"])
        assert jsonc.load(removed) == data
        assert added.count("keep") == removed.count("keep") == text.count("keep")
        assert json.loads(jsonc.delete(plain, ["a"])) == {"b": data["b"]}


@pytest.mark.parametrize(
    "text", ['{"a": 1', '{"a" 1}', "{a: 1}", "[]", '{"mcpServers": []}', "{} x", "[" * 5000]
)
def test_what_cannot_be_understood_is_not_edited(text):
    with pytest.raises(ValueError):
        add_server(text, find_client("cursor"), COMMAND)


def test_a_second_run_keeps_what_the_user_added():
    old = '{"mcpServers": {"memseal": {"command": "old", /* mine */ "env": {"A": "1"}}}}'
    added = add_server(old, find_client("claude-desktop"), ["new"])
    assert jsonc.get(added, ["mcpServers", "memseal"]) == {"command": "new", "args": [], "env": {"A": "1"}}
    assert "/* mine */" in added


def test_opencode_follows_the_layout_that_the_file_has():
    client, entry = find_client("opencode"), {"type": "local", "command": COMMAND}
    assert jsonc.load(add_server("{}", client, COMMAND)) == {"mcp": {"memseal": entry}}
    second = add_server('{"mcp": {"servers": {}}}', client, COMMAND)
    assert jsonc.load(second) == {"mcp": {"servers": {"memseal": entry}}}
    assert "memseal" not in remove_server(second, client)


@pytest.mark.parametrize(
    "text",
    [
        "",
        '# c\r\nmodel = "x"\r\n',
        '[mcp_servers.a]\ncommand = "a"\n\n# about p\n[p]\ny = [\n[1],\n]\n',
        'mcp_servers.a.command = "a"\nz = 1\nnote = """\n[mcp_servers.memseal]\n"""\n[[p]]\ny = 1\n',
    ],
)
def test_toml_gains_one_table_and_loses_it_again(text):
    client = find_client("codex")
    added = add_server(text, client, COMMAND)
    assert added.startswith(text)
    assert tomllib.loads(added)["mcp_servers"]["memseal"] == {"command": COMMAND[0], "args": COMMAND[1:]}
    assert remove_server(added, client) == text


@pytest.mark.parametrize(
    "entry",
    [
        '[mcp_servers."memseal"] # ours\ncommand = "old"\nargs = [\n  "x",\n]\n[mcp_servers.memseal.env]\nA = "1"\n',
        '[mcp_servers]\nmemseal = { command = "old", env = { A = "1" } }\n',
    ],
)
def test_an_earlier_toml_entry_is_updated(entry):
    client, text = find_client("codex"), f"# mine\n{entry}\n# about p\n[p]\ny = 1"
    added = add_server(text, client, ["new"])
    servers = tomllib.loads(added)["mcp_servers"]
    assert servers == {"memseal": {"command": "new", "args": [], "env": {"A": "1"}}}
    removed = remove_server(added, client)
    assert "memseal" not in removed and "# mine" in removed and "# about p\n[p]\ny = 1" in removed


@pytest.mark.parametrize("text", ["a = ", "mcp_servers = 1", "mcp_servers = { a = { command = 'a' } }"])
def test_toml_that_an_edit_would_corrupt_is_refused(text):
    with pytest.raises(ValueError):
        add_server(text, find_client("codex"), COMMAND)


@pytest.mark.parametrize(
    "text",
    [
        '[mcp_servers.memseal]\ncommand = "old"\n\n# about p\n[p]\ny = 1\n',
        '[mcp_servers]\nmemseal = { command = "old" }\n# about p\n[p]\ny = 1\n',
        '[mcp_servers.memseal]\ncommand = "old"\n[p]\ny = 1\n[mcp_servers.memseal.tools.relate]\nenabled = false\n',
    ],
)
def test_codex_rules_join_the_entry(text):
    client = find_client("codex")
    before = settings.list_servers(text, client)["memseal"].get("tools", {})
    allowed = plan_rules(client, "memseal", True)[0][1](add_server(text, client, ["new"]))
    entry = settings.list_servers(allowed, client)["memseal"]
    assert entry["command"] == "new" and entry["tools"]["remember"] == {"approval_mode": "approve"}
    withdrawn = plan_rules(client, "memseal", False)[0][1](allowed)
    assert settings.list_servers(withdrawn, client)["memseal"].get("tools", {}) == before
    removed = tomllib.loads(remove_server(allowed, client))
    assert removed["p"] == {"y": 1} and not removed.get("mcp_servers")


@pytest.mark.parametrize("name", ["claude-code", "cursor", "vscode", "codex", "gemini"])
def test_hooks_join_the_others_once_and_replace_release_1s(name):
    hooks = find_client(name).hooks

    def with_handlers(*lines):
        handlers = [{"type": "command", "command": line} for line in lines]
        listed = [{"hooks": handlers}] if hooks.layout == "grouped" else handlers
        return json.dumps({"version": 1, "hooks": {next(iter(hooks.events)): listed}}, indent=2)

    others = "memseal briefing | wc", "echo 'unclosed"
    added = replace_hooks(with_handlers(*others, *["/old/memseal briefing --hook x"] * 2), hooks, HOOK)
    found = [(handler.event, handler.command) for handler in list_handlers(added, hooks)]
    assert found == [(event, HOOK) for event in [*hooks.events, *hooks.capture_events]]
    assert replace_hooks(added, hooks, HOOK) == added
    assert [h.event for h in list_handlers(replace_hooks(added, hooks, HOOK[:2]), hooks)] == list(
        hooks.events
    )
    assert replace_hooks(added, hooks, None) == with_handlers(*others)


def test_each_system_has_its_own_folders(private_home):
    def path(name, platform):
        return find_client(name, platform).file.relative_to(private_home).as_posix()

    assert path("vscode", "linux") == ".config/Code/User/mcp.json"
    assert path("VS Code", "darwin") == "Library/Application Support/Code/User/mcp.json"
    assert path("vscode", "win32") == "Code/User/mcp.json"
    assert path("claude-desktop", "darwin") == "Library/Application Support/Claude/claude_desktop_config.json"
    assert path("claude-desktop", "win32") == "Claude/claude_desktop_config.json"
    (private_home / "Packages/Claude_abc/LocalCache/Roaming/Claude").mkdir(parents=True)
    assert path("claude-desktop", "win32").startswith("Packages/Claude_abc/")
    assert path("opencode", "win32") == ".config/opencode/opencode.json"
    with pytest.raises(InputError, match=", ".join(NAMES)):
        find_client("claude")


def test_a_hook_is_quoted_for_the_shell_that_runs_it():
    cursor, claude = find_client("cursor").hooks, find_client("claude-code").hooks
    assert format_command(["/a b/memseal", "$x"], cursor, "linux") == {"command": "'/a b/memseal' '$x'"}
    assert format_command([r"C:\bin\memseal.exe", "x"], cursor, "win32") == {
        "command": "C:/bin/memseal.exe x"
    }
    spaced = [r"C:\Ann O'Day\memseal-hook.exe", "x"]
    powershell = format_command(spaced, cursor, "win32")
    assert powershell == {"command": "& 'C:/Ann O''Day/memseal-hook.exe' 'x'"}
    [handler] = list_handlers(json.dumps({"hooks": {"e": [powershell]}}), cursor)
    assert handler.command == ["C:/Ann O'Day/memseal-hook.exe", "x"]
    no_shell = format_command(spaced, claude, "win32")
    assert no_shell == {"command": spaced[0], "args": ["x"]}
    assert list_handlers(json.dumps({"hooks": {"e": [{"hooks": [no_shell]}]}}), claude)[0].command == spaced


def test_the_plugin_has_the_hooks_that_setup_writes():
    plugin, hooks = (
        json.loads((ROOT / ".claude-plugin/plugin.json").read_text()),
        find_client("claude-code").hooks,
    )
    assert {event: groups[0].get("matcher", "") for event, groups in plugin["hooks"].items()} == hooks.events
    handlers = list_handlers(json.dumps(plugin), hooks)
    assert [handler.command for handler in handlers] == [["memseal-hook", "claude-code"]] * len(hooks.events)
    assert plugin["version"] == tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
