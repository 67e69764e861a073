"""A file of notes: its front matter, whether it is one memory or many, and whether it is only an index."""

import os
import re
from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import unquote

from ledger.proof.errors import FormatError
from ledger.proof.members import MAX_PATTERNS
from ledger.proof.record import MAX_LABEL_CHARS, Json
from ledger.proof.text import printable
from ledger.search.triggers import is_trigger
from ledger.system.note_files import MARKDOWN, find_instructions, is_instruction_file
from ledger.transfer.readers.blocks import LABELS_START, read_blocks
from ledger.transfer.readers.drafts import Draft, FileWarning, Item, NoteFile, Skipped
from ledger.transfer.readers.listing import find_vault
from ledger.transfer.readers.markdown import add_tags, join_titles, read_markdown, trim_lines
from ledger.transfer.readers.omissions import omit_lines
from ledger.transfer.readers.passages import WARNS
from ledger.transfer.readers.rows import (
    normalize_name,
    normalize_names,
    read_deadline,
    read_metadata,
    read_time,
    row_draft,
)
from ledger.transfer.readers.text import Text

_HEAD_CHARS = 1 << 20
_SHORT_NOTE = 2000
"""Up to this length, a note with front matter and one topic is one memory."""
_LONGEST_TOPIC = 64_000
"""The same for a note that another tool kept as one memory."""
_IN_TEXT = ("name", "title", "description")
_LABELS = ("createdat", "tags", "type", "category", "categories", "project", "client", "private", "archived")
_BOOKKEEPING = (
    *("alwaysapply", "trigger", "inclusion", "cssclass", "cssclasses", "permalink", "layout"),
    *("updated", "updatedat", "modified", "nodetype", "originsessionid"),
)
_INDEXES = ("memory", "index", "_index", "readme", "toc")
_INDEX_LINE = re.compile(
    r"\s*+(?:[-*+] |\d++\. )?\**+(?:\[[^\]]++\]\(<?(?P<path>[^)>#]++)[^)]*+\)|\[\[(?P<name>[^\]|#]++)[^\]]*+\]\])"
    r"\**+\s*+(?:[-–—:(].*)?"
)
_UNREAD = ""
"""The only property of front matter that could not be read. Its value is the text as written."""

_FRONT_MATTER = re.compile(
    r"""\s*+---[ \t]*+\n((?:#.*+\n|\n)*+["']?\w[\w .-]*+["']?:(?s:.){0,20000}?\n)(?:---|\.\.\.)[ \t]*+\n"""
)
# Cursor and Claude Code write patterns and prose with no quotes. YAML fails at `*.ts`, and cuts `Fix #12` short.
_UNQUOTED = re.compile(
    r"""(?m)^((?:globs|paths|name|title|description): ++|tags: (?=#)| *+- (?=\*))([^'"|>\n].*+)(?!\n ++[^\s-])"""
)


def read_note(
    text: Text,
    path: Path,
    source: Json,
    others: Collection[str],
    folder: Path | None = None,
    *,
    is_included: bool = False,
) -> Iterator[Item]:
    """Yield a note's memories. `others` has the stems, in lower case, of the notes that it may be an index of."""
    rest, head, size = text.lines(), list[str](), 0
    for _, line in rest:
        head.append(line)
        if (size := size + len(line) + 1) > _HEAD_CHARS:
            break
    properties, start = _split_front_matter("\n".join(head) + "\n")
    yield NoteFile(path)
    note, name, about, warnings = _read_properties(properties, source)
    yield from warnings

    yield from omit_lines(head, start, path, has_mentions=is_included or is_instruction_file(path))
    links = _find_index_lines(head, start, path, others)
    yield from (Skipped("Links to other notes", f"line {at + 1}") for at in sorted(links))
    lines = ["" if at in links else line for at, line in enumerate(head)][start:]
    body = trim_lines("\n".join(lines))
    place = _find_place(path, folder, has_name=bool(name))
    note = replace(note, place=tuple(place), whole_place=_find_whole_place(path, bool(name)), titles=(name,))

    if _is_one_topic(properties, body) and size <= _HEAD_CHARS:
        if body or about:
            heading = ": ".join(filter(None, [join_titles([*place, name]), about]))
            yield replace(note, content=f"{heading}\n\n{body}".strip(), bare=body or None)
        return
    if len(name) > MAX_LABEL_CHARS:  # too long to repeat in every memory
        name, about = "", f"{name}\n{about}".strip()
    titles = [name]
    if len(about) <= 100:
        titles.append(about.replace("\n", "; "))
    else:
        yield replace(note, content=": ".join(filter(None, [join_titles([*place, name]), about])))
    note = replace(note, tags=add_tags(note.tags, [name]))
    blocks = read_blocks(chain(enumerate(lines, start + 1), rest))
    is_plain = path.suffix.lower() not in MARKDOWN
    yield from read_markdown(blocks, note, titles, is_plain=is_plain, is_index=bool(links))


def _find_place(path: Path, folder: Path | None, has_name: bool) -> list[str]:
    """Return the subfolders and the file's name, which in a folder or a vault say what a note is about.

    The name of a lone file is mostly an accident, and counts only if it warns, as `never-do.md` does.
    """
    path = Path(os.path.abspath(path))
    root = find_vault(path.parent) or folder
    parts = list(path.parent.relative_to(os.path.abspath(root)).parts) if root else []
    if (found := find_instructions([*parts, path.name])) and [*parts, path.name][found.start][0] == ".":
        if found.stop > len(parts):
            return []
        parts = parts[found.stop :]  # as if the client's own folder were imported
    if (root and not has_name) or WARNS.search(path.stem):
        parts.append(path.stem)
    return [printable(part) for part in parts]


def _find_whole_place(path: Path, has_name: bool) -> tuple[str, ...]:
    """Return the longest place that a note could have. Whichever folder is imported, its place is an ending of this."""
    parts = list(Path(os.path.abspath(path)).parent.parts[1:])
    if not has_name or WARNS.search(path.stem):
        parts.append(path.stem)
    return tuple(map(printable, parts))


def _is_one_topic(properties: Json, body: str) -> bool:
    """Return whether a note is a typed memory, as Claude Code writes them, or is short and about one thing."""
    names = normalize_names(properties).keys()
    if not names or LABELS_START in body:
        return False
    if ("name" in names and ("type" in names or "metadata" in names)) or "originsessionid" in names:
        return len(body) <= _LONGEST_TOPIC
    is_described = "name" in names or "description" in names
    return len(body) <= _SHORT_NOTE and (is_described or len(re.findall("(?m)^#+ ", body)) <= 1)


def _split_front_matter(text: str) -> tuple[Json, int]:
    """Return the properties, and how many lines they take. Each value is text, or a list or a mapping of values."""
    found = _FRONT_MATTER.match(text)
    if not found:
        return {}, 0
    import yaml

    source = _UNQUOTED.sub(lambda line: line[1] + "'" + line[2].replace("'", "''") + "'", found[1])
    try:
        # An alias can make a value endless.
        has_alias = any(isinstance(token, yaml.AliasToken) for token in yaml.scan(source))
        properties = None if has_alias else _drop_nulls(yaml.load(source, yaml.BaseLoader))
    except (yaml.YAMLError, RecursionError, ValueError, OverflowError):
        properties = None
    if not isinstance(properties, dict):
        properties = {_UNREAD: found[1].strip()}
    return properties, found[0].count("\n")


def _drop_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: kept for name, each in value.items() if (kept := _drop_nulls(each))}
    if isinstance(value, list):
        return [kept for each in value if (kept := _drop_nulls(each))]
    return "" if value in ("null", "~") else value.strip()


def _read_properties(properties: Json, source: Json) -> tuple[Draft, str, str, list[FileWarning]]:
    """Return a draft with the note's labels, its name, the other properties as text, and any warnings."""
    row, warnings = normalize_names(properties), []
    try:
        time = read_time(row.get("createdat") or row.get("modified"))
    except FormatError as error:
        time = None
        warnings.append(FileWarning(f"The date in the front matter was not used: {error}."))
    try:
        others: Json = {"expires": read_deadline(row["expires"])} if "expires" in row else {}
    except FormatError as error:
        others = {}
        warnings.append(FileWarning(f"The expiry in the front matter is only text: {error}."))
    if _UNREAD in properties:
        advice = "Put quotes around values that have `:`, `*` or `{`."
        warnings.append(
            FileWarning(f"The front matter is not plain YAML, so it is text, not labels. {advice}")
        )
    tags = row.get("tags", [])
    tags = re.split(r",|\s(?=#)", tags.strip("[]")) if isinstance(tags, str) else _to_list(tags)
    labels = {"content": "-", "tags": [tag.strip().lstrip("#") for tag in tags]}
    for label in ("type", "category", "project", "client"):
        first, *more = _to_list(row.get(label, ""))
        labels |= {label: first.strip("[]"), "tags": [*labels["tags"], *more]}
    others |= {name: row[name] for name in ("private", "archived", "supersededby") if name in row}
    for name in row.keys() & {"categories", "when", "globs", "cues"}:
        others[name] = row[name] if isinstance(row[name], str) else _to_list(row[name])
    try:
        note = row_draft("line 1", labels | others, source)
    except FormatError as error:
        raise FormatError(f"In the front matter, {error}.") from None
    if not any(map(is_trigger, note.when[:MAX_PATTERNS])):
        note.when = ()
    if len(note.when) > MAX_PATTERNS:
        warnings.append(
            FileWarning(f"Only the first {MAX_PATTERNS} of its {len(note.when)} patterns were kept.")
        )
    name, title, description = (_to_text(row.get(each, "")) for each in _IN_TEXT)
    condition = note.content.partition("\n")[2]  # a `when` that is no pattern
    about = "\n".join(
        filter(
            None,
            [
                title if name else "",
                description,
                condition,
                *_list_others(properties, others.keys() - {"supersededby"}),
            ],
        )
    )
    note = replace(note, when=note.when[:MAX_PATTERNS], tags=add_tags((), note.tags))
    return replace(note, created_at=time or note.created_at), name or title, about, warnings


def _list_others(properties: Json, read: Collection[str], is_nested: bool = False) -> Iterator[str]:
    """Yield each property that became no label, as a line of text, so that none is lost."""
    names = normalize_names({written: written for written in properties})
    used = {names.get(label) for label in (*_LABELS, *_IN_TEXT, *read)}
    for written, value in properties.items():
        if written == names.get("metadata") and not is_nested and (nested := read_metadata(value)):
            yield from _list_others(nested, read, is_nested=True)
        elif written not in used and normalize_name(written) not in _BOOKKEEPING:
            yield _to_text({written: value})


def _to_list(value: Any) -> list[str]:
    return [_to_text(each) for each in (value if isinstance(value, list) and value else [value])]


def _to_text(value: Any) -> str:
    if isinstance(value, dict):
        return ", ".join(
            f"{name}: {_to_text(each)}" if name else _to_text(each) for name, each in value.items()
        )
    return ", ".join(map(_to_text, value)) if isinstance(value, list) else str(value)


def _find_index_lines(lines: list[str], start: int, path: Path, others: Collection[str]) -> set[int]:
    """Return the lines that only point to another note, if the file is an index by its name or by most of its lines."""
    links, prose = set(), 0
    for at, line in enumerate(lines[start:], start):
        target = ""
        if found := _INDEX_LINE.fullmatch(line):
            target = unquote(found["path"]) if found["path"] else f"{found['name']}.md"
        if target and "://" not in target and PurePosixPath(target).stem.casefold() in others:
            links.add(at)
        elif line.strip() and not line.startswith("#"):
            prose += 1
    return links if path.stem.lower() in _INDEXES or len(links) >= 3 * prose else set()
