import re

from tests.needs import ROOT
from tests.reference import PAGE, VARIABLES, render


def test_the_reference_is_up_to_date():
    assert PAGE.read_text(encoding="utf-8") == render(), "run `python -m tests.reference`"


def test_it_lists_the_variables_that_the_code_reads():
    sources = [path for package in ("ledger", "mcp_server") for path in (ROOT / package).rglob("*.py")]
    code = "".join(path.read_text(encoding="utf-8") for path in sources)
    read = set(re.findall(r'"((?:MEMSEAL|VMCP|DUCKPOND)_[A-Z_]+|XDG_DATA_HOME)"', code))
    assert read == {name for names, _ in VARIABLES for name in names}
