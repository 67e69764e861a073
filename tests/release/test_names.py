"""The public names. names.txt only ever grows: no name leaves it, and no argument moves or becomes required.

python -m tests.release.test_names   prints today's list.
"""

import inspect
import pkgutil
import sys
import typing
from contextlib import suppress
from importlib import import_module, metadata
from pathlib import Path

import click
import pytest

import ledger
from ledger import Ledger
from ledger.cli import app
from ledger.keydir.state import State
from ledger.replication.trust import machine_name
from ledger.sql.limits import read_limits
from ledger.verifier import main as verifier
from ledger.web import app as viewer
from mcp_server import options, tools
from tests.reference import VARIABLES


def http_options():
    return options.read_options(["-t", "http"]).http


# For each row of the reference's table: a value, and a test of its effect.
EFFECTS = {
    "MEMSEAL_DATA_DIR": ("chosen", lambda: Ledger().data_dir.name == "chosen"),
    "MEMSEAL_KEY_DIR": ("chosen", lambda: Ledger().key_dir.name == "chosen"),
    "XDG_DATA_HOME": ("/chosen", lambda: "chosen" in Ledger().data_dir.parts),
    "MEMSEAL_USER": ("ana", lambda: Ledger().user == "ana"),
    "MEMSEAL_PROFILE": ("agent", lambda: options.read_options([]).profile == "agent"),
    "MEMSEAL_SECRETS": ("refuse", lambda: options.read_options([]).secrets == "refuse"),
    "MEMSEAL_PROJECT": ("shop", lambda: Ledger().project == "shop"),
    "MEMSEAL_MACHINE": ("attic", lambda: machine_name(State()) == "attic"),
    "MEMSEAL_TOKEN": ("secret", lambda: http_options().token == "secret"),
    "DUCKPOND_BEARER_TOKEN_USER_ID": ("ana", lambda: http_options().token_user == "ana"),
    "MEMSEAL_UI": ("1", lambda: options.read_options([]).ui_port == 4000),
    "MEMSEAL_SQL_MEMORY": ("20MB", lambda: read_limits().memory == 20_000_000),
    "MEMSEAL_SQL_THREADS": ("3", lambda: read_limits().threads == 3),
}


def typed_dicts():
    """Yield every TypedDict in `ledger`, since `api` imports some reply types only for the type checker."""
    for module in pkgutil.walk_packages(ledger.__path__, "ledger."):
        with suppress(ModuleNotFoundError):  # it needs an extra
            members = {} if module.name.endswith("__main__") else vars(import_module(module.name))
            yield from ((name, value) for name, value in members.items() if typing.is_typeddict(value))


def library():
    yield from (f"library {name}" for name in ledger.__all__)
    yield from (f"library Ledger.{name}" for name in vars(Ledger("d", "k")) if not name.startswith("_"))
    types = dict(typed_dicts())
    for name, member in inspect.getmembers(Ledger):
        if name == "__init__" or not name.startswith("_"):
            yield f"library Ledger.{name}"
            if inspect.isfunction(member):
                for place, (argument, parameter) in enumerate(inspect.signature(member).parameters.items()):
                    kind = "keyword" if parameter.kind is parameter.KEYWORD_ONLY else f"position {place}"
                    required = ", required" if parameter.default is parameter.empty else ""
                    yield from [f"library Ledger.{name}({argument}): {kind}{required}"] * bool(place)
                reply = typing.get_type_hints(member, localns=types).get("return")
                if typing.is_typeddict(reply):
                    yield f"reply {name}: {' '.join(sorted(reply.__annotations__))}"


def mcp_tools():
    for tool in tools.TOOLS.values():
        yield f"tool {tool.name}"
        for argument in tool.arguments:
            yield f"tool {tool.name}({argument.name}): {argument.schema()['type']}{', required' * argument.required}"


def commands(command, path):
    yield f"command {path}"
    for parameter in command.params:
        yield from (f"command {path} {spelling}" for spelling in parameter.opts)
    if isinstance(command, click.Group):
        context = click.Context(command)
        for name in command.list_commands(context):
            yield from commands(command.get_command(context, name), f"{path} {name}")


def public_names():
    yield from library()
    yield from mcp_tools()
    yield from commands(app.build(), "memseal")
    for name, parser in (("memseal-mcp", options.parser()), ("memseal-verify", verifier.parser())):
        yield from (f"command {name} {flag}" for action in parser._actions for flag in action.option_strings)
    yield from (f"script {script.name}" for script in metadata.distribution("memseal").entry_points)
    yield from (f"page /{path}" for path in viewer._READS)
    yield from (f"variable {name}" for names, _ in VARIABLES for name in names)


def test_the_public_names_are_those_on_record():
    recorded = Path(__file__).with_name("names.txt").read_text("utf-8").splitlines()
    assert sorted(set(public_names())) == recorded


@pytest.mark.parametrize(("row", "name"), [(names[0], name) for names, _ in VARIABLES for name in names])
def test_each_variable_has_its_effect(monkeypatch, row, name):
    if name.startswith("XDG_") and sys.platform != "linux":
        pytest.skip("Only Linux follows it")
    value, has_effect = EFFECTS[row]
    assert not has_effect()
    monkeypatch.setenv(name, value)
    assert has_effect()


if __name__ == "__main__":
    print("\n".join(sorted(set(public_names()))))
