import json
import random
import tomllib

import pytest

from ledger.clients import jsonc, settings
from ledger.clients.catalog import NAMES, find_client, quote_hook
from ledger.errors import InputError

COMMAND = ["/opt/my tools/memseal-mcp", "--user", 'añ"a\\']
LINE = "'/opt/my tools/memseal' briefing --hook cursor"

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


def test_comments_spelling_and_indentation_survive():
    client = find_client("vscode")
    added = settings.add_server(COMMENTED, client, ["x"])
    assert added == COMMENTED.replace(
        '"b"} // and me\n',
        '"b"}, // and me\n\t\t"memseal": {\n\t\t\t"type": "stdio",\n\t\t\t"command": "x",\n\t\t\t"args": []\n\t\t}\n',
    )
    assert settings.remove_server(added, client) == COMMENTED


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
    added = settings.add_server(text, client, COMMAND)
    assert jsonc.get(added, ["mcpServers", "memseal"]) == client.entry(COMMAND)
    assert settings.add_server(added, client, COMMAND) == added
    assert "memseal" not in settings.remove_server(added, client)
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
        settings.add_server(text, find_client("cursor"), COMMAND)


def test_a_second_run_keeps_what_the_user_added():
    old = '{"mcpServers": {"memseal": {"command": "old", /* mine */ "env": {"A": "1"}}}}'
    added = settings.add_server(old, find_client("claude-desktop"), ["new"])
    assert jsonc.get(added, ["mcpServers", "memseal"]) == {"command": "new", "args": [], "env": {"A": "1"}}
    assert "/* mine */" in added


def test_opencode_follows_the_layout_that_the_file_has():
    client, entry = find_client("opencode"), {"type": "local", "command": COMMAND}
    assert jsonc.load(settings.add_server("{}", client, COMMAND)) == {"mcp": {"memseal": entry}}
    second = settings.add_server('{"mcp": {"servers": {}}}', client, COMMAND)
    assert jsonc.load(second) == {"mcp": {"servers": {"memseal": entry}}}
    assert "memseal" not in settings.remove_server(second, client)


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
    added = settings.add_server(text, client, COMMAND)
    assert added.startswith(text)
    assert tomllib.loads(added)["mcp_servers"]["memseal"] == {"command": COMMAND[0], "args": COMMAND[1:]}
    assert settings.remove_server(added, client) == text


@pytest.mark.parametrize(
    "entry",
    [
        '[mcp_servers."memseal"] # ours\ncommand = "old"\nargs = [\n  "x",\n]\n[mcp_servers.memseal.env]\nA = "1"\n',
        '[mcp_servers]\nmemseal = { command = "old", env = { A = "1" } }\n',
    ],
)
def test_an_earlier_toml_entry_is_updated(entry):
    client, text = find_client("codex"), f"# mine\n{entry}\n# about p\n[p]\ny = 1"
    added = settings.add_server(text, client, ["new"])
    servers = tomllib.loads(added)["mcp_servers"]
    assert servers == {"memseal": {"command": "new", "args": [], "env": {"A": "1"}}}
    removed = settings.remove_server(added, client)
    assert "memseal" not in removed and "# mine" in removed and "# about p\n[p]\ny = 1" in removed


@pytest.mark.parametrize("text", ["a = ", "mcp_servers = 1", "mcp_servers = { a = { command = 'a' } }"])
def test_toml_that_an_edit_would_corrupt_is_refused(text):
    with pytest.raises(ValueError):
        settings.add_server(text, find_client("codex"), COMMAND)


@pytest.mark.parametrize("name", ["claude-code", "cursor", "vscode", "codex"])
def test_a_hook_joins_the_others_once(name):
    hooks = find_client(name).hooks
    other = {"type": "command", "command": "memseal briefing | wc"}
    listed = [{"hooks": [other]} if hooks.grouped else other]
    text = json.dumps({"version": 1, "hooks": {hooks.event: listed}}, indent=2)
    added = settings.add_hook(settings.add_hook(text, hooks, "/old/memseal briefing --hook x"), hooks, LINE)
    _, second = json.loads(added)["hooks"][hooks.event]
    assert (second["hooks"][0] if hooks.grouped else second) == {"type": "command", "command": LINE}
    assert settings.remove_hook(added, hooks) == text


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
    assert quote_hook(["/a b/memseal", "$x"], cursor, "linux") == "'/a b/memseal' '$x'"
    assert quote_hook([r"C:\bin\memseal.exe", "briefing"], cursor, "win32") == "C:/bin/memseal.exe briefing"
    spaced = [r"C:\Ann O'Day\memseal.exe", "briefing", "--hook"]
    assert quote_hook(spaced, cursor, "win32") == "& 'C:/Ann O''Day/memseal.exe' 'briefing' '--hook'"
    for hooks in (cursor, claude):
        added = settings.add_hook("", hooks, quote_hook(spaced, hooks, "win32"))
        assert "memseal" not in settings.remove_hook(added, hooks)
