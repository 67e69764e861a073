"""Every command that the source, the templates or the verifier page suggest is one that the real parser accepts."""

import ast
import re
import shlex

import click
import pytest

from ledger.cli.app import build
from ledger.cli.session import Session
from ledger.system.hints import OPTIONS, aim_at, command_line
from ledger.system.paths import find_paths
from tests.needs import ROOT

APP = build()
SOURCES = [file for top in ("ledger", "mcp_server") for file in sorted((ROOT / top).rglob("*.*"))]
MODULES = {file: ast.parse(file.read_bytes()) for file in SOURCES if file.suffix == ".py"}
PAGES = {file: file.read_text("utf-8") for file in SOURCES if file.suffix in (".html", ".js")}
VALUE = "-it's a value"
"""Stands for whatever a message fills in."""
QUOTED = re.compile(r"(?:`|<code>|<pre>)memseal ([^`<]+)")
# The verifier page's messages have no code font, so there a command ends with its options and placeholders.
BARE = re.compile(r"\bmemseal ([a-z]+(?: --?[a-z-]+)(?: --?[a-z-]+| [A-Z]+\b)*)")
NO_ADVICE = {"VALUE", "briefing --hook", r"bundle 1\nsha256:${digest}\n"}
"""The form of any command, one that is named as removed, and a signed text."""


def parse(words):
    """Return the values that the command would run with."""
    command, parent = APP, click.Context(APP, obj=Session())
    while isinstance(command, click.Group):
        command, words = command.commands[words[0]], words[1:]
    context = command.make_context(command.name, list(words), parent)
    if command.name == "export":  # needed unless it is a dry run, which the parser cannot say
        assert context.params["output"]
    if command.name == "invite":
        assert bool(context.params["team"]) == bool(context.params["name"])
    if command.name == "setup":  # its parser passes unknown options on
        assert not [word for word in context.params["words"] if word.startswith("--")]
    return context.params, parent.obj


def read_call(call):
    """Return the words of a call of `run`, or None if it is another function, or gets a whole command."""
    if not (isinstance(call, ast.Call) and getattr(call.func, "id", "") in ("run", "run_elsewhere")):
        return None
    if not (call.args and isinstance(call.args[0], ast.Constant)):
        return None
    words = []
    for each in call.args:
        if isinstance(each, ast.Constant):
            words.append(each.value)
        # `*team_flag` and `*options` stand for options with their values, or for nothing.
        elif not (isinstance(each, ast.Starred) and re.search("team|options", ast.unparse(each))):
            words.append(VALUE)
    return tuple(words)


def list_commands():
    calls = [call for page in PAGES.values() for call in re.findall(r'\brun\("[^()]*\)', page)]
    trees = [*MODULES.values(), *map(ast.parse, calls)]
    return sorted({words for tree in trees for node in ast.walk(tree) if (words := read_call(node))})


def list_literals():
    texts = list(PAGES.values())
    for tree in MODULES.values():
        inner = {node.value for node in ast.walk(tree) if isinstance(node, ast.Expr)}  # docstrings
        for node in ast.walk(tree):
            if isinstance(node, ast.JoinedStr):
                inner.update(node.values)
                texts.append(
                    "".join(p.value if isinstance(p, ast.Constant) else "VALUE" for p in node.values)
                )
            elif isinstance(node, ast.Constant) and isinstance(node.value, str) and node not in inner:
                texts.append(node.value)
    found = {each for text in texts for each in QUOTED.findall(text)}
    found |= {each for file, text in PAGES.items() if file.suffix == ".js" for each in BARE.findall(text)}
    return sorted(found - NO_ADVICE)


def test_each_command_of_a_message_parses_for_any_store_and_space():
    commands, paths = list_commands(), find_paths("my data", "my keys", "-ana")
    assert len(commands) > 60 and ("receipts", "--id", VALUE) in commands  # a template's
    for command in commands:
        assert {word for word in command if word.startswith("-")} <= {*OPTIONS, VALUE}, command
        for aimed in (command, aim_at("-the team", command)):
            values, session = parse(shlex.split(command_line(aimed, paths))[1:])
            assert (session.user, session.data_dir) == ("-ana", str(paths.data_dir)), aimed
            assert repr(values).count(VALUE) == command.count(VALUE), aimed


@pytest.mark.parametrize("literal", list_literals())
def test_each_command_in_plain_text_parses_or_is_only_named(literal):
    words, command = shlex.split(literal), APP
    while words and isinstance(command, click.Group):
        command = command.commands[words.pop(0)]
    if words:
        parse(shlex.split(literal))
