"""Writes docs/reference.md from the code: `python -m tests.reference`."""

import argparse
import inspect
import typing

import click

from ledger.cli.app import COMMANDS
from ledger.cli.session import common_options
from ledger.errors import Code
from ledger.memory.sql import limits
from ledger.proof import jsonstream, record
from ledger.proof.verifier.main import parser as verifier_parser
from mcp_server import jsonrpc, ledgers
from mcp_server.options import parser as server_parser
from mcp_server.tools import CORE, TOOLS
from tests.needs import ROOT

PAGE = ROOT / "docs" / "reference.md"

VARIABLES = (
    (("MEMSEAL_DATA_DIR", "VMCP_DATA_DIR", "DUCKPOND_DATA_DIR"), "Where stores are kept"),
    (("MEMSEAL_KEY_DIR",), "Where keys, trust and anchors are kept"),
    (("XDG_DATA_HOME",), "On Linux, the parent of `memseal/`, which holds both by default"),
    (("MEMSEAL_MACHINE",), "This machine's name until one is saved. By default, the host's"),
    (("MEMSEAL_USER", "DUCKPOND_DEFAULT_USER"), "Which store to use; `default` if unset"),
    (("MEMSEAL_PROFILE",), "The server's `--profile`"),
    (("MEMSEAL_SECRETS",), "What a write does with a suspected secret, as `--secrets`"),
    (("MEMSEAL_PROJECT",), "The project, in place of the detected git repository"),
    (("MEMSEAL_TOKEN", "DUCKPOND_BEARER_TOKEN"), "A bearer token for HTTP, valid for one user"),
    (("DUCKPOND_BEARER_TOKEN_USER_ID",), "That user, if it is not the server's own"),
    (("MEMSEAL_UI", "DUCKPOND_UI_ENABLED"), "`1` or `true` does what `memseal-mcp --ui` does"),
    (limits.MEMORY_VARIABLES, f"Memory for one SQL call; `{limits.DEFAULT_MEMORY}` if unset"),
    (limits.THREADS_VARIABLES, f"The most threads for one SQL call; {limits.DEFAULT_THREADS} if unset"),
)

LIMITS = (
    ("A memory's text", f"{record.MAX_CONTENT_BYTES >> 20} MiB"),
    ("Tags on a memory", f"{record.MAX_TAGS}"),
    ("A tag or a label", f"{record.MAX_LABEL_CHARS} characters"),
    ("A request", f"{jsonrpc.MAX_REQUEST_BYTES >> 20} MiB, nested {jsonrpc.MAX_DEPTH} deep"),
    (
        "One item of a bundle",
        f"{jsonstream.MAX_ITEM_BYTES >> 20} MiB, nested {jsonstream.MAX_ITEM_DEPTH} deep",
    ),
    (
        "A tool's reply, except `export`, and `chain` and `timeline` with a `limit`",
        f"{ledgers.REPLY_CHARS:,} bytes, then `truncated` and `nextCursor`",
    ),
    ("An SQL call", f"{limits.SECONDS} seconds"),
    ("An SQL value or row", f"{limits.MAX_VALUE_BYTES >> 20} MiB"),
    ("Stores open in one server", f"{ledgers.MAX_OPEN}; the least recently used is closed"),
)

FAILURES = (
    (
        "`memseal --json`",
        "This object on standard output, the message on standard error, and exit status 1 or 2. A usage error, such "
        "as an unknown option, prints no JSON. With several files, `import` puts `code` and `error` in each failed "
        "item of `files`",
    ),
    (
        "MCP",
        "A result with `isError: true`, the message as its text, and this object as `structuredContent`. A request "
        "that is not valid JSON-RPC, or is too long, gets a JSON-RPC error instead",
    ),
    ("Library", "A `MemsealError`, with `code` and `command`. This `command` lacks the store's flags"),
)

CODES = {
    "error": "A failure with no more specific code",
    "internal": "A bug in memseal. Report it, with the output of `--verbose`",
    "invalid_input": "An argument or a setting cannot be used as given",
    "invalid_file": "A file is malformed, or of an unknown kind",
    "limit_exceeded": "An input or an SQL call passed a [limit](#limits)",
    "ambiguous_id": "An id or a prefix matches more than one memory or token",
    "read_only": "The call would write, and the server or `Ledger` is read-only",
    "newer_version": "A newer memseal wrote the store or the key directory",
    "missing_extra": "The feature needs the extra `semantic` or `s3`",
    "not_confirmed": "The question was declined, or there was no terminal and no `--yes`",
    "secret_refused": "The text seems to hold a secret, and `--secrets` is `refuse`",
    "not_allowed": "The server's flags, the token or the SQL sandbox forbid it",
    "not_found": "There is no such memory, signer or token",
    "no_store": "This user has no store yet",
    "forgotten": "The memory was erased",
    "integrity": "Verification failed, with no more specific code",
    "record_altered": "A record differs from what was signed",
    "store_damaged": "The database, its Merkle tree or an index is damaged",
    "key_directory_damaged": "The key directory cannot be read or is malformed",
    "foreign_store": "The store was written under a key that this key directory does not know",
    "store_lost": "The key directory knows the store, but its database is missing",
    "rolled_back": "A log is shorter than a checkpoint that was signed earlier",
    "forked": "One key signed two histories that conflict",
    "untrusted_signer": "The signer is not trusted, or its key is retired",
    "bad_bundle": "A bundle failed verification",
    "storage": "A file or a directory cannot be read or written",
    "locked": "Another program holds the database's lock",
    "disk_full": "The disk is full",
    "remote_failed": "The sync location cannot be read or written",
}


def table(head, rows):
    lines = [head, ["---"] * len(head), *rows]
    return "\n".join("| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |" for line in lines)


def argument(name, schema, required):
    kind = " or ".join(schema["type"]) if isinstance(schema["type"], list) else schema["type"]
    notes = [schema.get("description"), ", ".join(f"`{choice}`" for choice in schema.get("enum", ()))]
    return f"`{name}`", kind + (", required" if required else ""), ". ".join(filter(None, notes))


def tools():
    yield "## MCP tools"
    yield (
        "A reply is one JSON object as text. A failure is `isError`, with a message and a [code](#errors).\n"
        "Every tool also accepts `userId`, and an `id` may be any unique prefix of one, or `ID@LOG`.\n"
        f"`--tools core` offers {', '.join(f'`{tool.name}`' for tool in CORE)}.\n"
        "`--read-only` offers those marked *Reads*, and `forget` is offered only with `--allow-forget`."
    )
    for tool in TOOLS.values():
        schema = tool.definition()["inputSchema"]
        yield f"### `{tool.name}`"
        yield f"*{tool.effect.capitalize()}.* {tool.description}"
        required = schema.get("required", ())
        if rows := [argument(name, each, name in required) for name, each in schema["properties"].items()]:
            yield table(("Argument", "Type", "Notes"), rows)


def option(each):
    value = f" {each.metavar}" if each.metavar else ""
    if isinstance(each.type, click.Choice):
        value = " " + "|".join(each.type.choices)
    has_default = type(each.default) in (str, int) and each.default != ""
    note = " Required." if each.required else f" Default: `{each.default}`." if has_default else ""
    return f"`{', '.join(each.opts + each.secondary_opts)}{value}`", each.help + note


def commands():
    yield "## `memseal`"
    yield (
        "Exit status: 0 done; 1 an integrity or trust failure, which includes a list with a memory withheld; "
        "2 bad usage or input;\n130 interrupted; 141 the output's reader went away. Replies go to standard output; "
        "warnings, questions and progress to standard\nerror. A command that only reads creates no store. `forget`, "
        "`share`, `recover`, and `archive` or `restore`\nby filter ask at a terminal, and need `--yes` without one. "
        "A first `sync` asks only at a terminal. "
        "Every command takes these, before or after its name:"
    )
    yield table(("Option", "Meaning"), map(option, common_options()))
    common = {each.opts[0] for each in common_options()}
    for name, command in COMMANDS.items():
        words = [
            p.make_metavar(click.Context(command)) for p in command.params if isinstance(p, click.Argument)
        ]
        yield f"### `{' '.join(['memseal', name, *words])}`"
        yield inspect.cleandoc(command.help).replace("\n\n", "\n")
        options = (each for each in command.params if isinstance(each, click.Option))
        if own := [each for each in options if each.opts[0] not in common]:
            yield table(("Option", "Meaning"), map(option, own))
        yield "\n".join(["```sh", *(line.strip() for line in command.epilog.splitlines()[2:]), "```"])


def flag(action):
    value = "|".join(action.choices) if action.choices else action.metavar or action.dest.upper()
    words = [", ".join(action.option_strings), "" if action.nargs == 0 else value]
    return f"`{' '.join(filter(None, words))}`", action.help


def program(parser):
    yield f"## `{parser.prog}`"
    yield parser.description
    listed = [each for each in parser._actions if each.dest != "help" and each.help != argparse.SUPPRESS]
    yield table(("Argument", "Meaning"), map(flag, listed))
    yield f"```text\n{parser.epilog.strip()}\n```"


def settings():
    yield "## Variables"
    yield "A flag wins over a variable, and the first name over the others. `memseal status` prints both directories."
    rows = [(f"`{first}`", ", ".join(map("`{}`".format, older)), use) for (first, *older), use in VARIABLES]
    yield table(("Variable", "Also read", "Meaning"), rows)
    yield "## Limits"
    yield "Input past a limit is refused, with the limit's value. Nothing is truncated silently."
    yield table(("What", "Limit"), LIMITS)


def errors():
    assert set(CODES) == set(typing.get_args(Code)), "CODES must describe exactly the codes in ledger.errors"
    yield "## Errors"
    yield "A failure has a message with the cause and the next step, and a `code`. Test the code: messages may change."
    yield (
        '```json\n{"status": "error", "code": "not_found", "error": "...",\n'
        ' "command": ["memseal", "trust", "list", "--user", "team"]}\n```'
    )
    yield (
        "`command` is the first command that the message suggests, with the flags that select the same store.\n"
        "It is absent if there is none. A word in capitals, such as `ID`, is a placeholder."
    )
    yield table(("Front end", "A failure"), FAILURES)
    yield table(("Code", "Meaning"), [(f"`{code}`", CODES[code]) for code in typing.get_args(Code)])


def render():
    head = (
        "# Reference",
        "[Tools](#mcp-tools), [`memseal`](#memseal), [`memseal-mcp`](#memseal-mcp), "
        "[`memseal-verify`](#memseal-verify), [variables](#variables), [limits](#limits) and [errors](#errors).\n"
        "`memseal-hook` is under [Hooks](hooks.md). `python -m tests.reference` writes this page from the code.",
    )
    programs = *program(server_parser()), *program(verifier_parser())
    return "\n\n".join((*head, *tools(), *commands(), *programs, *settings(), *errors())) + "\n"


if __name__ == "__main__":
    PAGE.write_bytes(render().encode())
