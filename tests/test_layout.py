"""Rules of the layout that import-linter cannot see, because they are about strings."""

import ast
import re

import pytest

from tests.needs import ROOT
from tests.reference import COMMANDS

DERIVED = (
    "(all_)?(memories|events)|meta|origins|gaps|tags|copies|forgets|touches|sweeps|terms|postings|vectors"
)
LOG = "entries|leaves|nodes|logs|set_aside"


def literals():
    for path in sorted([*(ROOT / "ledger").rglob("*.py"), *(ROOT / "mcp_server").rglob("*.py")]):
        tree = ast.parse(path.read_text("utf-8"))
        docstrings = {node.value for node in ast.walk(tree) if isinstance(node, ast.Expr)}
        for node in ast.walk(tree):
            if isinstance(node, ast.Constant) and isinstance(node.value, str) and node not in docstrings:
                yield path.relative_to(ROOT).as_posix(), node.value


@pytest.mark.parametrize(
    ("tables", "homes", "others"),
    [
        # The others have examples of the user's own SQL, and read another program's or an older release's file.
        (
            DERIVED,
            {"index", "search", "audit"},
            {
                "ledger/cli/sql.py",
                "ledger/memory/sql/statements.py",
                "ledger/transfer/readers/detect.py",
                "ledger/audit/migrations.py",
            },
        ),
        (LOG, {"store", "audit"}, {"ledger/transfer/readers/memory_db.py"}),
    ],
)
def test_sql_on_a_table_stays_in_its_home(tables, homes, others):
    names_table = re.compile(rf"\b(FROM|JOIN|INTO|UPDATE|TABLE) ({tables})\b")
    found = {path for path, text in literals() if names_table.search(text)}
    assert found, "the pattern finds no SQL at all"
    assert {path for path in found if path.split("/")[1] not in homes} <= others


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
