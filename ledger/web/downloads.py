"""The viewer's downloads."""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from typing import IO, Any, BinaryIO, cast

from starlette.responses import Response, StreamingResponse

from ledger.api import Ledger
from ledger.errors import InputError, MemsealError, NotFoundError
from ledger.format.times import format_time, now_ms
from ledger.verifier.browser import page
from ledger.web.pages import Fields, Page

_SUFFIXES = {"bundle": "json", "0.1": "json", "jsonl": "jsonl", "markdown": "md"}


def export(ledger: Ledger, fields: Fields) -> Page | Response:
    """Write the whole export before sending it, so that the user is first warned of any omission."""
    filters: dict[str, Any] = {key: fields.get(key) or None for key in ("tag", "project", "since", "until")}
    format: Any = fields.get("format", "bundle")
    with ExitStack() as stack:
        file = stack.enter_context(tempfile.TemporaryFile())
        try:
            if not ledger.exists():
                raise NotFoundError("There is no store yet. Remember something first.", code="no_store")
            if format not in _SUFFIXES:
                raise InputError("There is no such format. Choose one of those below.")
            reply = ledger.export(
                cast(BinaryIO, file),
                ids=[fields["id"]] if fields.get("id") else None,
                everyone="everyone" in fields,
                extends=fields.get("extends", "").strip() or None,
                compact="compact" in fields and format == "bundle",
                format=format,
                **filters,
            )
        except MemsealError as error:
            return Page("export", error=error)
        if reply["warnings"] and "anyway" not in fields:
            return Page("export", {"warnings": reply["warnings"]})
        stack.pop_all()
    headers = _attach_as(f"memseal-{format_time(now_ms())[:10]}.{_SUFFIXES[format]}")
    return StreamingResponse(_read_chunks(file), headers=headers | {"Content-Length": str(file.tell())})


def proof(ledger: Ledger, fields: Fields) -> Response:
    return Response(ledger.prove(fields.get("id", "")), headers=_attach_as("memory.tlog-proof"))


def verifier(ledger: Ledger, fields: Fields) -> Response:
    return Response(page(), headers=_attach_as("memseal-verifier.html"))


def _attach_as(name: str) -> dict[str, str]:
    disposition = f'attachment; filename="{name}"'
    return {"Content-Type": "application/octet-stream", "Content-Disposition": disposition}


def _read_chunks(file: IO[bytes]) -> Iterator[bytes]:
    with file:
        file.seek(0)
        while chunk := file.read(1 << 20):
            yield chunk
