"""Writes docs/reference.md from the code: `python -m tests.reference`."""

import argparse
import inspect
import typing
from collections import defaultdict

import click

import ledger
from ledger import Ledger
from ledger.agents.hook.main import USAGE as HOOK_USAGE
from ledger.cli.app import load_commands
from ledger.cli.session import common_options
from ledger.errors import Code
from ledger.memory.keyed_drafts import MAX_DEPTH
from ledger.memory.sql import limits
from ledger.proof import jsonstream, record
from ledger.proof.keyed import MAX_KEY_CHARS
from ledger.proof.verifier.main import parser as verifier_parser
from mcp_server import jsonrpc, ledgers
from mcp_server.options import parser as server_parser
from mcp_server.tools import CORE, TOOLS
from tests.needs import ROOT

PAGE = ROOT / "docs" / "reference.md"
COMMANDS = load_commands()

# How the names of the methods start that only memseal's own front ends call.
NOT_LIBRARY = ("_", "hook_")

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
    (
        "A key; its value",
        f"{MAX_KEY_CHARS:,} characters; {record.MAX_CONTENT_BYTES >> 20} MiB, nested {MAX_DEPTH} deep",
    ),
    ("A request", f"{jsonrpc.MAX_REQUEST_BYTES >> 20} MiB, nested {jsonrpc.MAX_DEPTH} deep"),
    (
        "One item of a bundle",
        f"{jsonstream.MAX_ITEM_BYTES >> 20} MiB, nested {jsonstream.MAX_ITEM_DEPTH} deep",
    ),
    (
        "A tool's reply, except `chain` and `timeline` with a `limit`",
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
    (
        "Library",
        "A `MemsealError`, with `code`, `argument` and `command`. This `command` lacks the store's flags",
    ),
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
    "not_confirmed": "The question was declined, there was no terminal and no `--yes`, or `expect` did not hold",
    "secret_refused": "The text holds a token or a private key; with `--secrets refuse`, any suspected secret",
    "not_allowed": "The server's flags, the token or the SQL sandbox forbid it, or only a person may do it",
    "project_off": "A person has turned memory off in that project or folder",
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


def code(names):
    return ", ".join(f"`{name}`" for name in names)


def list_once(owner, rows, described):
    """Yield a table of the rows that are new, and name the rest. `described` has who first had each row."""
    new, repeated = [], defaultdict(list)
    for row in rows:
        if row in described:
            repeated[described[row]].append(row[0])
        else:
            described[row] = owner
            new.append(row)
    if new:
        yield "\n".join(f"- {name}: {meaning}" for name, meaning in new)
    if repeated:
        yield " ".join(f"As for `{first}`: {', '.join(names)}." for first, names in repeated.items())


def argument(name, schema, required):
    kind = " or ".join(schema["type"]) if isinstance(schema["type"], list) else schema["type"]
    notes = [
        kind + (", required" if required else ""),
        schema.get("description"),
        code(schema.get("enum", ())),
    ]
    return f"`{name}`", ". ".join(filter(None, notes))


def tools():
    yield "## MCP tools"
    yield (
        "A reply is one JSON object as text. A failure is `isError`, with a message and a [code](#errors).\n"
        "An `id` may be any unique prefix of one, or `ID@LOG`. With `--multi-user`, `userId` chooses another store.\n"
        f"`--tools core` offers {code(tool.name for tool in CORE)}.\n"
        "`--read-only` offers those marked *Reads*, and `forget` is offered only with `--allow-forget`."
    )
    for tool in TOOLS.values():
        schema = tool.definition()["inputSchema"]
        yield f"### `{tool.name}`"
        yield f"*{tool.effect.capitalize()}.* {tool.description}"
        required = schema.get("required", ())
        rows = [argument(name, each, name in required) for name, each in schema["properties"].items()]
        lines = [f"- {name}: {notes}" for name, notes in rows if notes != "string"]
        if strings := [name for name, notes in rows if notes == "string"]:
            lines.append(f"- {', '.join(strings)}: string")
        if lines:
            yield "\n".join(lines)


def option(each):
    value = f" {each.metavar}" if each.metavar else ""
    if isinstance(each.type, click.Choice):
        value = " " + "|".join(each.type.choices)
    meaning = each.help
    if each.required:
        meaning += " Required."
    elif type(each.default) in (str, int) and each.default != "":
        meaning += f" Default: `{each.default}`."
    return f"`{', '.join(each.opts + each.secondary_opts)}{value}`", meaning


def commands():
    yield "## `memseal`"
    yield (
        "Exit status: 0 done; 1 an integrity or trust failure, which includes a list with a memory withheld; "
        "2 bad usage or input;\n130 interrupted; 141 the output's reader went away. Replies go to standard output; "
        "warnings, questions and progress to standard\nerror. A command that only reads creates no store. `forget`, "
        "`share`, `recover`, and `archive` or `restore`\nby filter ask at a terminal, and need `--yes` without one. "
        "`memseal COMMAND --help` has examples.\nEvery command takes these, before or after its name:"
    )
    described = {}
    yield from list_once("memseal", map(option, common_options()), described)
    common = {each.opts[0] for each in common_options()}
    for name, command in COMMANDS.items():
        context = click.Context(command)
        words = [each.make_metavar(context) for each in command.params if isinstance(each, click.Argument)]
        yield f"### `{' '.join(['memseal', name, *words])}`"
        yield inspect.cleandoc(command.help).replace("\n\n", "\n")
        options = (each for each in command.params if isinstance(each, click.Option))
        yield from list_once(
            name, [option(each) for each in options if each.opts[0] not in common], described
        )


def signature(name, function):
    """Return how to call a method, without `self` and the types."""
    words = []
    for each in list(inspect.signature(function).parameters.values())[1:]:
        if each.kind == each.KEYWORD_ONLY and "*" not in words:
            words.append("*")
        if each.kind == each.VAR_KEYWORD:
            words.append(f"**{each.name}")
        elif each.default is each.empty:
            words.append(each.name)
        elif each.default is None or callable(each.default):
            words.append(f"{each.name}=")
        else:
            words.append(f"{each.name}={each.default!r}")
    return f"`{name}({', '.join(words)})`"


def list_methods():
    methods = (each for each in vars(Ledger).items() if inspect.isfunction(each[1]))
    return {name: method for name, method in methods if not name.startswith(NOT_LIBRARY)}


def library():
    yield "## Library"
    yield (
        f"The package `ledger` exports {code(ledger.__all__)}.\n"
        "`help(Ledger)` has the types and the details. An argument that is shown as `name=` may be left out."
    )
    yield signature("Ledger", Ledger.__init__)
    rows = []
    for name, method in list_methods().items():
        summary = (inspect.getdoc(method) or "").partition("\n\n")[0].replace("\n", " ")
        first_sentence = summary.partition(". ")[0].removesuffix(".")
        rows.append((signature(name, method), first_sentence))
    yield table(("Method", "Does"), rows)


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
    rows = [(f"`{first}`", code(older), use) for (first, *older), use in VARIABLES]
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
        "It is absent if there is none. A word in capitals, such as `ID`, is a placeholder.\n"
        "A failure that is about one argument also has `argument`, with its name."
    )
    yield table(("Front end", "A failure"), FAILURES)
    yield table(("Code", "Meaning"), [(f"`{name}`", CODES[name]) for name in typing.get_args(Code)])


def render():
    head = (
        "# Reference",
        "[Tools](#mcp-tools), [`memseal`](#memseal), [`memseal-mcp`](#memseal-mcp), "
        "[`memseal-verify`](#memseal-verify), [`memseal-hook`](#memseal-hook),\n[the library](#library), "
        "[variables](#variables), [limits](#limits) and [errors](#errors).\n"
        "This is the list of memseal's public names. `python -m tests.reference` writes this page from the code.",
    )
    programs = (
        *program(server_parser()),
        *program(verifier_parser()),
        "## `memseal-hook`",
        f"```text\n{HOOK_USAGE}\n```",
    )
    return "\n\n".join((*head, *tools(), *commands(), *programs, *library(), *settings(), *errors())) + "\n"


if __name__ == "__main__":
    PAGE.write_bytes(render().encode())
