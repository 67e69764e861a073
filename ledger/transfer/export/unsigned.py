"""The unsigned export formats: verifiable-memory-mcp's 0.1 bundle, JSON Lines and Markdown. `import` reads each."""

import json
import re
from collections.abc import Callable, Iterable, Iterator

from ledger.memory.render import find_replacement, signer_of
from ledger.proof.bundle import FORMAT, OLD_VERSION
from ledger.proof.keyed import KEYED_MEMBERS, read_key
from ledger.proof.members import list_own_members
from ledger.proof.record import Json, content_hash, entry_hash, is_salvaged
from ledger.proof.text import printable
from ledger.proof.times import format_time, now_ms
from ledger.search.queries import read_states
from ledger.store.index.fitness import FULL
from ledger.store.index.snapshot import Snapshot
from ledger.store.snapshot import VerifiedRecord
from ledger.transfer.readers.blocks import LABELS_END, LABELS_START

_PUNCTUATION = re.compile(r"[\\`*\[\]<>&#~|$!:@.]|(?<!\w)_|_(?![^\W_])")
# JSON allows these unescaped, but other tools treat them as line breaks or control codes.
_CONTROLS = re.compile(r"[\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
_encode = json.JSONEncoder(ensure_ascii=False).encode


def render_rows(snapshot: Snapshot, memories: list[VerifiedRecord]) -> list[Json]:
    """Return each memory's own members, and its state where that differs from a new memory's."""
    found = read_states(snapshot, (memory.pos for memory in memories))
    rows = []
    for memory in memories:
        row = {name: memory.data[name] for name in list_own_members() if name in memory.data}
        if signer := signer_of(snapshot, memory.pos):
            row["signer"] = signer
        if state := found.get(memory.pos):
            if state.fitness != FULL:
                row["fitness"] = state.fitness / FULL
            if state.archived:
                row["archived"] = True
            if state.superseded_by is not None:
                row["supersededBy"] = find_replacement(snapshot, memory, state)[0]
        rows.append(row)
    return rows


def write_json_lines(rows: Iterable[Json]) -> Iterator[str]:
    return (f"{_encode_line(row)}\n" for row in rows)


def write_legacy_bundle(rows: Iterable[Json]) -> Iterator[str]:
    """Yield a 0.1 bundle, chained from the first row. For a whole log, the hashes match the log's own."""
    header = {"format": FORMAT, "version": OLD_VERSION, "exportedAt": format_time(now_ms())}
    yield f'{_encode_line(header)[:-1]}, "entries": ['
    previous = None
    for row in rows:
        digest = content_hash(row["content"])
        chained = entry_hash(digest, previous, row["createdAt"])
        link = {"contentHash": digest, "prevHash": previous, "entryHash": chained}
        shown = {name: row[name] for name in ("id", "createdAt", "content", "tags")}
        if read_key(row):  # without these, an import would put it in every recall
            shown |= {name: row[name] for name in (*KEYED_MEMBERS, "expires") if name in row}
        unverified = {"source": row["source"]} if is_salvaged(row) else {}
        yield f"{',' if previous else ''}\n{_encode_line(shown | link | unverified)}"
        previous = chained
    yield "\n]}\n"


def write_markdown(rows: Iterable[Json]) -> Iterator[str]:
    """Yield Markdown. Each text is in a code block that it cannot close, so it cannot inject headings or HTML."""
    for number, row in enumerate(rows):
        if number == 0:  # with nothing under it, the title would be read back as a memory
            yield "# Memories\n"
        text = printable(row["content"])
        fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
        labels = {name: value for name, value in row.items() if name != "content" or value != text}
        comment = json.dumps(labels).replace("<", r"\u003c").replace(">", r"\u003e")[1:-1]
        yield f"\n## {_format_heading(row)}\n\n{LABELS_START}{comment}{LABELS_END}\n{fence}text\n{text}\n{fence}\n"


def _format_heading(row: Json) -> str:
    signer = "signer" in row and f"from {row['signer']}"
    labels = (row["id"], row["type"], row.get("project"), ", ".join(row["tags"]), signer)
    parts = [_PUNCTUATION.sub(r"\\\g<0>", " ".join(printable(label).split())) for label in labels if label]
    if row.get("archived"):
        parts.append("archived")
    if "supersededBy" in row:
        parts.append("superseded")
    if is_salvaged(row):
        parts.append("salvaged, so unverified")
    return " · ".join([row["createdAt"][:16].replace("T", " "), *parts])


def _encode_line(value: Json) -> str:
    return _CONTROLS.sub(lambda found: f"\\u{ord(found[0]):04x}", _encode(value))


WRITERS: dict[str, Callable[[Iterable[Json]], Iterator[str]]] = {
    OLD_VERSION: write_legacy_bundle,
    "jsonl": write_json_lines,
    "markdown": write_markdown,
}
