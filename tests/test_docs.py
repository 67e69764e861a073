"""The docs' links lead somewhere, and the commands, files and snippets that they show exist and run."""

import re
import tomllib
from pathlib import Path

import click
import pytest
from markdown_it import MarkdownIt

from ledger.cli.session import common_options
from ledger.proof.verifier.main import parser as verifier_parser
from mcp_server.options import parser as server_parser
from tests.needs import ROOT
from tests.reference import COMMANDS

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
CHANGELOG = ROOT / "CHANGELOG.md"
PROGRAM = re.compile(r"(?:^|\$\(|[$|&;] +|; do )(memseal(?:-mcp|-verify)?) ([^#|&;)\n]*)", re.MULTILINE)
FLAG = re.compile(r"(?<![\w-])--?[a-z][\w-]*")


def name_of(page):
    return page.relative_to(ROOT).as_posix()


def read_tokens(page, *kinds):
    blocks = MarkdownIt("commonmark").enable("table").parse(page.read_text("utf-8"))
    return [each for block in blocks for each in (block, *(block.children or ())) if each.type in kinds]


def list_anchors(page):
    """Return the anchors that GitHub makes of a page's headings."""
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def list_snippets(page, language):
    return [fence.content for fence in read_tokens(page, "fence") if fence.info == language]


def list_options(command):
    return {name for param in command.params for name in (*param.opts, *param.secondary_opts)}


def list_parser_options(parser):
    return set(FLAG.findall(parser.format_help()))


COMMON = list_options(click.Command("common", params=common_options())) | {"--help", "--version"}
PARSED = {
    "memseal-mcp": list_parser_options(server_parser()),
    "memseal-verify": list_parser_options(verifier_parser()),
}


def find_options(program, words):
    """Return the options that a command line may have, or None if there is no such command."""
    if program in PARSED:
        return PARSED[program]
    if words[0].startswith("-") or words[0] == "COMMAND":
        return COMMON
    command = COMMANDS.get(" ".join(words[:2])) or COMMANDS.get(words[0])
    if command is None:
        return None
    passed_on = PARSED["memseal-mcp"] if words[0] == "setup" else set()
    return COMMON | list_options(command) | passed_on


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_every_link_leads_to_a_file_and_a_heading(page):
    broken = []
    for token in read_tokens(page, "link_open", "image"):
        link = token.attrs.get("href") or token.attrs["src"]
        if link.startswith("https://"):
            continue
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in list_anchors(target)):
            broken.append(link)
    assert not broken


@pytest.mark.parametrize("page", [page for page in PAGES if page != CHANGELOG], ids=name_of)
def test_every_command_and_flag_exists(page):
    """The changelog is left out, since it names what was removed."""
    texts = [*list_snippets(page, "sh"), *(code.content for code in read_tokens(page, "code_inline"))]
    unknown = []
    for text in texts:
        for program, rest in PROGRAM.findall(re.sub(r'"[^"$]*"', "TEXT", text)):
            if not rest.split() or text.startswith(("memseal KIND", "memseal bundle")):  # signed texts
                continue
            options = find_options(program, rest.split())
            if options is None or not options.issuperset(FLAG.findall(rest)):
                unknown.append(f"{program} {rest}")
    every_option = COMMON.union(*PARSED.values(), *map(list_options, COMMANDS.values()))
    for text in texts:
        words = text.split()
        if words[0].startswith("--") or words[0] in COMMANDS:
            unknown += [flag for flag in FLAG.findall(text) if flag not in every_option]
    assert set(unknown) <= {"--allow-tool"}  # Copilot CLI's


def test_the_library_page_runs(capsys):
    names = {}
    for snippet in list_snippets(ROOT / "docs/library.md", "python"):
        exec(snippet, names)
    assert "Staging deploys on Tuesdays" in capsys.readouterr().out and Path("memory.json").stat().st_size

    (statements,) = list_snippets(ROOT / "docs/library.md", "sql")
    with names["Ledger"]() as memory:
        for statement in statements.splitlines():
            run = memory.query if statement.startswith("SELECT") else memory.execute
            run(statement)


@pytest.mark.parametrize("name", ["CONTRIBUTING.md", "docs/architecture.md", "docs/threat-model.md"])
def test_every_source_file_that_is_named_exists(name):
    sources = [file.as_posix() for top in ("ledger", "mcp_server") for file in (ROOT / top).rglob("*.py")]
    named = [code.content for code in read_tokens(ROOT / name, "code_inline") if code.content.endswith(".py")]
    assert named
    assert [each for each in named if not any(source.endswith(f"/{each}") for source in sources)] == []


def test_the_threat_model_lists_the_core_that_the_import_contract_holds():
    contracts = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["tool"]["importlinter"][
        "contracts"
    ]
    (core,) = [each["source_modules"] for each in contracts if "trusted core" in each["name"]]
    section = (
        (ROOT / "docs/threat-model.md").read_text("utf-8").split("## The trusted core")[1].split("\n## ")[0]
    )
    listed = re.findall(r"`(ledger/[\w/]+)\.py`", section)
    assert sorted(path.replace("/", ".") for path in listed) == sorted(core)
