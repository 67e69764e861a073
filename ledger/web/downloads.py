"""The viewer's downloads, and the count and warnings that come before an export."""

import json
import re
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import IO, Any, BinaryIO, cast
from urllib.parse import quote

from starlette.responses import Response, StreamingResponse

from ledger.api import Ledger
from ledger.errors import InputError, MemsealError, NotFoundError
from ledger.memory.replies import ExportReply
from ledger.proof.spreadsheet import format_csv
from ledger.proof.text import quoted
from ledger.proof.times import format_time, now_ms
from ledger.proof.verifier.browser import page as verifier_page
from ledger.proof.verifier.consistency import read_extends
from ledger.web import pages
from ledger.web.results import Fields, MaskedLedger, Page, Redirect, choose_view

_SUFFIXES = {"bundle": "json", "0.1": "json", "jsonl": "jsonl", "markdown": "md"}
_FILTERS = ("tag", "project", "session", "since", "until")
_BETWEEN_CHECKPOINTS = "\n---\n"


def export_form(ledger: Ledger, fields: Fields) -> Page:
    """Show the form and, with `count`, what this selection holds."""
    values: dict[str, Any] = {"labels": ledger.labels()}
    try:
        if "count" in fields:
            source, options = _read_selection(ledger, fields)
            reply = source.export(dry_run=True, **options)
            values |= {"reply": reply, "name": _name_file(fields, options, reply)}
            values["key"] = source.key()  # a team's space has its own
    except MemsealError as error:
        return Page("export", values, error)
    return Page("export", values)


def count(ledger: Ledger, fields: Fields) -> Redirect:
    """Keep only the checkpoints of an earlier bundle, so that the selection fits in an address."""
    chosen = {name: value for name, value in fields.items() if not name.startswith("upload")}
    if "upload" in fields:
        try:
            notes = [checkpoint.note for checkpoint in read_extends(Path(fields["upload"]))]
        except InputError:
            cause = f"{quoted(fields['upload-name'])} is neither a signed bundle nor a checkpoint. Choose another."
            return Redirect("export", chosen, error=InputError(cause))
        chosen["extends"] = _BETWEEN_CHECKPOINTS.join(notes)
    return Redirect("export", chosen | {"count": "on"})


def export(ledger: Ledger, fields: Fields) -> Page | Response:
    """Write the whole export before sending it, so that the user is first warned of any omission."""
    with ExitStack() as stack:
        file = stack.enter_context(tempfile.TemporaryFile())
        try:
            source, options = _read_selection(ledger, fields)
            reply = source.export(cast(BinaryIO, file), stamp=not ledger.read_only, **options)
        except MemsealError as error:
            return Page("export", {"labels": {}}, error)
        name, seen = _name_file(fields, options, reply), fields.get("seen", "")
        is_news = any(warning not in seen for warning in reply["warnings"]) and "anyway" not in fields
        if is_news or fields.get("expect", str(reply["memories"])) != str(reply["memories"]):
            return Page(
                "export", {"labels": ledger.labels(), "reply": reply, "name": name, "key": source.key()}
            )
        stack.pop_all()
    return StreamingResponse(
        _read_chunks(file), headers=_attach_as(name) | {"Content-Length": str(file.tell())}
    )


def _read_selection(ledger: Ledger, fields: Fields) -> tuple[Ledger, dict[str, Any]]:
    if not ledger.exists():
        raise NotFoundError("There is no store yet. Remember something first.", code="no_store")
    if (format := fields.get("format", "bundle")) not in _SUFFIXES:
        raise InputError("There is no such format. Choose one of those below.")
    if "receipts" in fields and (format != "bundle" or any(map(fields.get, ("id", "tag", "project")))):
        raise InputError("The proof of what a session was shown is a signed bundle. Start from its page.")
    source = ledger.in_space(fields.get("space") or "personal")
    options: dict[str, Any] = {name: fields[name] for name in _FILTERS if fields.get(name)}
    if blank := [name for name, value in options.items() if not value.strip()]:
        raise InputError(
            f"No memory matches a {blank[0]} that is only spaces. Clear it to export everything."
        )
    if labels := {name: options[name] for name in ("tag", "project") if name in options}:
        found = source.browse(limit=0, **labels)
        if "note" in found:  # it says which label, and what is close
            raise InputError("No memory matches.")
        options |= found["labels"]
    return source, options | {
        "ids": [fields["id"]] if fields.get("id") else None,
        "everyone": "everyone" in fields,
        "receipts": "receipts" in fields,
        "extends": fields.get("extends", "").split(_BETWEEN_CHECKPOINTS),
        "compact": "compact" in fields and format == "bundle",
        "format": format,
    }


def _name_file(fields: Fields, options: dict[str, Any], reply: ExportReply) -> str:
    """Return a name that tells the selection, in characters that every file system takes."""
    words = ["memseal", fields.get("space", "")]
    if options["receipts"]:
        words.append("receipts")
    if options["ids"]:
        words.append("one-memory")
    else:
        words += [f"{name}-{options[name][:40]}" for name in _FILTERS if name in options]
        if not options.keys() & _FILTERS:
            words.append("part" if reply.get("leftOut") else "all")
    if options["everyone"]:
        words.append("everyone")
    words.append(format_time(now_ms())[:10])
    stem = re.sub(r"[\W_]+", "-", "-".join(words))
    return f"{stem}.{_SUFFIXES[options['format']]}"


def rows(ledger: Ledger, fields: Fields) -> Page | Response:
    """Send all of a statement's rows. If some are withheld, say so first."""
    try:
        reply = ledger.query(fields.get("sql", ""))
    except MemsealError as error:
        page = pages.sql(ledger, fields)
        return page if page.error else replace(page, error=error)
    if reply.get("withheld") and "anyway" not in fields:
        return Page("sql", pages.sql(ledger, fields).values | {"is_incomplete": True})
    if fields.get("format") == "json":
        return Response(
            json.dumps(reply["rows"], ensure_ascii=False), headers=_attach_as("memseal-query.json")
        )
    # Without a byte-order mark, Excel reads the file in the system's code page.
    text = format_csv(reply["rows"], reply.get("columns", ()))
    return Response(text.encode("utf-8-sig"), headers=_attach_as("memseal-query.csv"))


def proof(ledger: MaskedLedger, fields: Fields) -> Response:
    text = choose_view(ledger, fields).prove(fields.get("id", ""))
    return Response(text, headers=_attach_as("memory.tlog-proof"))


def verifier(ledger: Ledger, fields: Fields) -> Response:
    return Response(verifier_page(), headers=_attach_as("memseal-verifier.html"))


def _attach_as(name: str) -> dict[str, str]:
    disposition = f'filename="{name}"' if name.isascii() else f"filename*=UTF-8''{quote(name)}"
    return {"Content-Type": "application/octet-stream", "Content-Disposition": f"attachment; {disposition}"}


def _read_chunks(file: IO[bytes]) -> Iterator[bytes]:
    with file:
        file.seek(0)
        while chunk := file.read(1 << 20):
            yield chunk
