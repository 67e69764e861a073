"""All command output goes through here, so that stored text cannot control a terminal or pass for memseal's."""

import json
import re
import shutil
import sys
import textwrap
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from ledger.proof.members import OPTIONAL
from ledger.proof.text import printable

MARGIN = "  | "
_PLAIN = re.compile(r"[\w./@:#+=-]+")
_PLURALS = {"memory": "memories", "access": "accesses"}


def echo(text: str = "") -> None:
    print(printable(text))


def echo_raw(text: str) -> None:
    """Print signed text, which no code page or line ending may change."""
    sys.stdout.flush()
    sys.stdout.buffer.write(text.encode())


def echo_json(reply: Any) -> None:
    text = json.dumps(reply, indent=2, ensure_ascii=sys.stdout.encoding.lower() != "utf-8")
    print(re.sub(r"[^\n -~]", _escape_unprintable, text))


def _escape_unprintable(char: re.Match[str]) -> str:
    return char[0] if char[0].isprintable() else json.dumps(char[0])[1:-1]


def echo_err(text: str) -> None:
    """Print to standard error, after any pending output."""
    with suppress(OSError):
        sys.stdout.flush()
    with suppress(OSError):
        print(printable(text), file=sys.stderr, flush=True)


def report(kind: str, message: str) -> None:
    # An error may end in a checkpoint to copy, and quotes stored text only on one line.
    echo_err(f"{kind}: {message if kind == 'error' else indent(message)}")


def warn(reply: Mapping[str, Any]) -> None:
    for warning in reply["warnings"]:
        report("warning", warning)


def indent(message: str) -> str:
    """Indent every line but the first, since a message may quote stored text."""
    return message.replace("\n", "\n  ")


def quote(text: str) -> str:
    """Quote a tag, id or name, unless it is a single plain word."""
    return text if _PLAIN.fullmatch(text) else json.dumps(text, ensure_ascii=False)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun if number == 1 else _PLURALS.get(noun, noun + 's')}"


def format_date(created_at: str) -> str:
    return f"{created_at[:10]} {created_at[11:16]}Z"


def format_content(text: str, margin: str = MARGIN) -> str:
    """Put a memory's text behind a margin. At a terminal, wrap it so that every row has the margin."""
    lines = printable(text).split("\n")
    if sys.stdout.isatty():
        width = max(shutil.get_terminal_size().columns - len(margin) - 1, 20)
        lines = [row for line in lines for row in _wrap(line, width)]
    return "\n".join(margin + line for line in lines)


def _wrap(line: str, width: int) -> list[str]:
    rows = []
    for row in textwrap.wrap(line, width) or [""]:
        if _measure(row) > width:  # textwrap takes every character for one column
            rows += textwrap.wrap(row, width // 2)
        else:
            rows.append(row)
    return rows


def _measure(text: str) -> int:
    """Return how many columns of a terminal the text fills."""
    if text.isascii():
        return len(text)
    return sum(2 if unicodedata.east_asian_width(char) in "WF" else 1 for char in text)


def format_members(memory: Mapping[str, Any]) -> list[str]:
    """Return a field for each label and optional member that the memory has."""
    fields = []
    for name in ("key", "deleted", "category", "project", "tags", *(member.name for member in OPTIONAL)):
        value = memory.get(name)
        if value is True:
            fields.append(name)
        elif value:
            values = value if isinstance(value, list) else [value]
            fields.append(f"{name} {','.join(map(quote, values))}")
    fields += [f"gone {quote(each['path'])} since {each['commit'][:8]}" for each in memory.get("gone", ())]
    return fields


def format_memory(entry: Mapping[str, Any]) -> str:
    fields = [quote(entry["id"]), format_date(entry["createdAt"]), quote(entry["type"])]
    fields.append(f"fitness {entry['fitness']:.2f}")
    fields += format_members(entry)
    if "space" in entry:
        fields.append(f"space {quote(entry['space'])}")
    if "signer" in entry:
        fields.append(
            f"from {quote(entry['signer'])}"
            + (f" on {quote(entry['machine'])}" if "machine" in entry else "")
        )
    fields += [flag for flag in ("pinned", "disputed", "expired", "archived") if entry.get(flag)]
    if "supersededBy" in entry:
        fields.append(f"superseded by {quote(entry['supersededBy'])}")
    if "supersedes" in entry:
        fields.append("replaces " + ",".join(map(quote, entry["supersedes"])))
    if "score" in entry:
        fields.append(f"score {entry['score']:.2f}")
    if "unverified" in entry:
        fields.append("UNVERIFIED (salvaged)")
    return "  ".join(fields) + "\n" + format_content(entry["content"])


def echo_table(rows: Iterable[Sequence[str]], margin: str = "") -> None:
    cells = [[printable(cell).replace("\n", "\\n").replace("\t", "\\t") for cell in row] for row in rows]
    # One long value would otherwise push every row's later columns off the screen.
    widths = [min(max(map(_measure, column)), 60) for column in zip(*cells, strict=True)]
    for row in cells:
        padded = (cell + " " * (width - _measure(cell)) for cell, width in zip(row, widths, strict=True))
        print(margin + "  ".join(padded).rstrip())
