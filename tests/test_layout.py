"""Rules of the layout that import-linter cannot see."""

import ast
import re
import tomllib
from functools import cache

import apsw
import pytest

import ledger.store
from ledger.proof.record import MAX_LABEL_CHARS
from ledger.store import database
from ledger.store.index import schema
from ledger.store.settings import Settings
from ledger.store.state import CoreSettings
from ledger.system.git import MAX_NAME_CHARS
from tests.needs import ROOT
from tests.reference import COMMANDS

CONTRACTS = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["tool"]["importlinter"]["contracts"]
(CORE,) = [each["source_modules"] for each in CONTRACTS if "trusted core" in each["name"]]
CORE_FILES = {module.replace(".", "/") + ".py" for module in CORE}
RELIED_ON = {
    # Errors, wording and small formats
    *("errors", "proof.errors", "proof.events", "proof.keyed", "proof.proofs", "proof.text", "proof.times"),
    # The members that say who wrote an event
    "store.acts",
    # Files and locks
    *("system.files", "system.locks", "system.paths", "system.progress", "store.scrub"),
    # The index's file, and the tables that are computed from verified records
    *(f"store.index.{name}" for name in ("checksums", "file", "projection", "retry", "schema", "versions")),
    # For the type checker alone
    "store.settings",
}


@cache
def parse_sources():
    paths = sorted([*(ROOT / "ledger").rglob("*.py"), *(ROOT / "mcp_server").rglob("*.py")])
    return {path.relative_to(ROOT).as_posix(): list(ast.walk(ast.parse(path.read_bytes()))) for path in paths}


def find_nodes(kind):
    return [
        (path, node) for path, nodes in parse_sources().items() for node in nodes if isinstance(node, kind)
    ]


@cache
def literals():
    docstrings = {node.value for _, node in find_nodes(ast.Expr)}
    constants = find_nodes(ast.Constant)
    return [
        (path, node.value) for path, node in constants if type(node.value) is str and node not in docstrings
    ]


def list_tables(statements):
    db = apsw.Connection(":memory:")
    db.execute(statements)
    return [name for (name,) in db.execute("SELECT name FROM sqlite_schema WHERE type IN ('table', 'view')")]


@pytest.mark.parametrize(
    ("statements", "homes"),
    [
        (
            schema.SCHEMA,
            (
                *("ledger/store/index/", "ledger/search/", "ledger/audit/"),
                *(
                    "ledger/memory/change_index.py",
                    "ledger/memory/indexing.py",
                    "ledger/memory/moves.py",
                    "ledger/memory/receipt_index.py",
                    "ledger/memory/windows.py",
                    "ledger/sync/branches.py",
                ),
                # These have examples of the user's own SQL, or read another program's file.
                *("ledger/cli/sql.py", "ledger/memory/sql/statements.py", "ledger/transfer/readers/"),
            ),
        ),
        (
            ";".join(database.SCHEMA),
            (
                "ledger/store/",
                "ledger/audit/",
                "ledger/transfer/readers/",
                "ledger/memory/unindexed_rules.py",
            ),
        ),
    ],
    ids=["the index", "the log"],
)
def test_sql_on_a_table_stays_in_its_home(statements, homes):
    names_table = re.compile(rf"\b(FROM|JOIN|INTO|UPDATE|TABLE) ({'|'.join(list_tables(statements))})\b")
    found = {path for path, text in literals() if names_table.search(text)}
    assert {path for path in found if not path.startswith(homes)} == set()
    assert [home for home in homes if not any(path.startswith(home) for path in found)] == []


def test_the_core_imports_only_what_it_is_said_to_rely_on():
    imported = {
        alias.name for path, node in find_nodes(ast.Import) if path in CORE_FILES for alias in node.names
    }
    for path, node in find_nodes(ast.ImportFrom):
        if path in CORE_FILES:
            is_package = (ROOT / node.module.replace(".", "/")).is_dir()
            imported |= (
                {f"{node.module}.{alias.name}" for alias in node.names} if is_package else {node.module}
            )
    ours = {module.removeprefix("ledger.") for module in imported - set(CORE) if module.startswith("ledger")}
    assert ours == RELIED_ON


def test_the_core_reads_no_setting_of_a_higher_layer():
    theirs = Settings.__annotations__.keys() - CoreSettings.__annotations__.keys()
    assert "teams" in theirs
    commands = {
        node.args[0]
        for _, node in find_nodes(ast.Call)
        if getattr(node.func, "id", "") == "run" and node.args
    }
    named = [
        (path, node) for path, node in find_nodes(ast.Constant) if path in CORE_FILES and node.value in theirs
    ]
    assert [(path, node.value) for path, node in named if node not in commands] == []


def test_the_reading_order_has_the_files_of_the_core():
    table, folder, listed = ledger.store.__doc__.split("\n\n")[2], "", set()
    for prefix, name in re.findall(r"([\w/]+/)?(\w+\.py)", table):
        folder = prefix or folder
        listed.add(f"ledger/{folder}{name}")
    assert listed == CORE_FILES


def test_only_the_core_makes_a_verified_record():
    makers = {"VerifiedRecord", "decode_known"}
    found = {path for path, node in find_nodes(ast.Call) if getattr(node.func, "id", None) in makers}
    # The other file reads records that were verified earlier, and then kept in the key directory.
    assert found - CORE_FILES <= {"ledger/sync/branches.py"} < found


def test_no_front_end_or_search_reads_the_file_unverified():
    found = {path for path, node in find_nodes(ast.Attribute) if node.attr == "unverified"}
    homes = ("ledger/store/", "ledger/audit/", "ledger/sync/", "ledger/transfer/export/", "ledger/memory/")
    assert found and {path for path in found if not path.startswith(homes)} == set()


def test_a_projects_name_is_cut_to_the_limit_of_a_label():
    assert MAX_NAME_CHARS == MAX_LABEL_CHARS


def test_a_command_for_this_store_is_suggested_as_data():
    """In plain text it would lack the store's flags. These few are meant for another machine, or for no store."""
    suggests = re.compile(r"\b[Rr]un `memseal (?!ui|\Z)")
    found = {path for path, text in literals() if suggests.search(text)}
    assert found == {
        "ledger/sync/joins.py",
        "ledger/sync/pull.py",
        "ledger/transfer/readers/memory_db.py",
        "mcp_server/options.py",
    }


def test_a_suggested_command_has_the_flags_that_it_names():
    suggested = set()
    for path in [*(ROOT / "ledger").rglob("*.py"), *(ROOT / "mcp_server").rglob("*.py")]:
        suggested.update(re.findall(r'(?<![\w.])run\(("[^)]*"--[^)]*)\)', path.read_text("utf-8")))
    assert suggested
    for call in suggested:
        words = re.findall(r'"([^"]*)"', call)
        command = COMMANDS.get(" ".join(words[:2])) or COMMANDS[words[0]]
        flags = {flag for option in command.params for flag in option.opts}
        assert {word for word in words if word.startswith("-")} <= flags, call
