"""The viewer's routes, and what every page has in common: its fields, its notices and the state of the store."""

import hashlib
import shutil
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, cast
from urllib.parse import parse_qsl

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.routing import Mount, Route
from starlette.types import ASGIApp

from ledger.api import Ledger
from ledger.errors import AUDIT, InputError, IntegrityError, MemsealError, NotFoundError
from ledger.system.logs import log
from ledger.system.paths import find_paths
from ledger.web import choosing, downloads, editor, lists, pages, rendering, syncing
from ledger.web.auditor import Auditor
from ledger.web.auth import Access, AuthMiddleware, build_locked_page
from ledger.web.notices import Listener, Mailbox, Notice
from ledger.web.preparer import NotReady
from ledger.web.results import QUEUES, Fields, MaskedLedger, Page, Redirect, find_back

Handler = Callable[[MaskedLedger, Fields], Page | Redirect | Response]

_MAX_FORM_BYTES = 16 << 20
_READS: dict[str, Handler] = {
    "": lists.memories,
    "memory": pages.memory,
    "new": editor.new_form,
    "replace": editor.replace_form,
    "forget": choosing.confirm,
    "confirm": choosing.confirm,
    **{queue: partial(lists.review, queue) for queue in QUEUES},
    "sessions": lists.sessions,
    "session": lists.session,
    "changes": lists.changes,
    "projects": pages.projects,
    "spaces": lambda *_: Page("spaces"),
    "signers": pages.signers,
    "audit": lambda *_: Page("audit"),
    "export": downloads.export_form,
    "sql": pages.sql,
    "rows": downloads.rows,
    "proof": downloads.proof,
    "verifier": downloads.verifier,
}
_ACTIONS: dict[str, Handler] = {
    "apply": choosing.apply,
    "new": editor.save,
    "replace": editor.save,
    "draft": editor.keep_draft,
    "discard": editor.discard_draft,
    "switch": pages.switch_project,
    "count": downloads.count,
    "export": downloads.export,
    "sync": syncing.sync,
    "import": syncing.import_bundle,
}
_SLOW = (downloads.export, syncing.sync, syncing.import_bundle)
"""These take too long for the audit to wait."""


class Viewer:
    def __init__(self, ledger: MaskedLedger, access: Access, auditor: Auditor) -> None:
        self._ledger = ledger
        self._access = access
        self._auditor = auditor
        paths = find_paths(ledger.data_dir, ledger.key_dir, ledger.user)
        self._templates = rendering.load_templates(access.base, paths)
        self._assets = rendering.load_assets()
        self._mailbox = Mailbox()

    def build_app(self) -> ASGIApp:
        posts = _ACTIONS | {"audit": self._start_audit}
        routes = [
            *(self._route("GET", path, handler) for path, handler in _READS.items()),
            *(self._route("POST", path, handler) for path, handler in posts.items()),
            Route("/progress", self._progress),
            Route("/static/{name}", self._asset),
        ]
        app = Starlette(routes=[Mount(self._access.base, routes=routes)])
        app.add_exception_handler(HTTPException, self._no_such_page)
        style = rendering.load_styles()
        locked = build_locked_page(self._templates.get_template("locked.html").render(style=style), style)
        return AuthMiddleware(app, self._access, locked)

    def _route(self, method: str, path: str, handler: Handler) -> Route:
        async def endpoint(request: Request) -> Response:
            try:
                async with _read_fields(request) as fields:
                    return await run_in_threadpool(self._answer, path, handler, fields)
            except InputError as error:
                return await run_in_threadpool(self._render, path, {}, Page("error", error=error), [], [])

        return Route(f"/{path}", endpoint, methods=[method])

    def _answer(self, path: str, handler: Handler, fields: dict[str, str]) -> Response:
        said, heard = self._mailbox.take(fields.pop("said", "")), list[Notice]()
        try:
            with nullcontext() if handler in _SLOW else self._auditor.paused():
                result = handler(cast(MaskedLedger, Listener(self._ledger, heard)), fields)
        except NotReady as waiting:
            result = Page("preparing", {"job": waiting.job})
        except MemsealError as error:
            result = Page("error", error=error)
        except Exception as error:
            log.exception("The viewer could not render the page /%s", path)
            cause = f"This page failed with an internal error ({error}). To check the store, " + AUDIT
            result = Page("error", error=MemsealError(cause, code="internal"))
        if isinstance(getattr(result, "error", None), IntegrityError) or any(n.tone == "bad" for n in heard):
            self._auditor.report_failure()
        if isinstance(result, Page):
            return self._render(path, fields, result, heard, said)
        if isinstance(result, Response):
            return result
        if result.done or handler is syncing.sync:  # a sync that fails in one space may restore another
            self._auditor.recheck()
        if result.done:
            said += [result.done, *heard]
        elif result.error:
            said += [Notice("bad", result.error.message), *heard]
        result = replace(result, query={**result.query, "said": self._mailbox.put(said) if said else ""})
        return RedirectResponse(f"{self._access.base}/{result}", 303)

    def _render(
        self, path: str, fields: Fields, page: Page, heard: list[Notice], said: list[Notice]
    ) -> Response:
        """`heard` came with the page's own reads, and `said` from the action that led here."""
        status = self._status()
        if status["status"] != "none":
            self._auditor.refresh(status["records"])
        notices = [notice for notice in heard if notice.text != status.get("warning")]
        ticked = fields.get("ticked", "").splitlines()
        fields = {name: value for name, value in fields.items() if name != "ticked"}
        # A secret is shown once: no link or form of this page leads back to it.
        here = str(Redirect(path, {name: value for name, value in fields.items() if name != "show"}))
        values = {
            "path": path,
            "fields": fields,
            "ticked": ticked,
            "here": here,
            "place": hashlib.sha256(here.encode()).hexdigest()[:12],
            "paging": self._ledger.pager,
            "back": str(find_back(fields)),
            "error": page.error,
            "notices": notices,
            "said": [notice for notice in said if notice not in heard],
            **page.values,
        }
        if moment := (page.values.get("reply") or {}).get("asOf"):
            values |= {"moment": moment, "read_only": True}
        return HTMLResponse(self._fill(page.template, status, values), _status_code(page.error))

    def _fill(self, template: str, status: dict[str, Any], values: dict[str, Any]) -> str:
        auditor = self._auditor
        # Read in this order, a page never says that no audit is running while it lacks that audit's outcome.
        state = {"progress": auditor.progress, "suspect": auditor.suspect, "audit": auditor.last}
        shared: dict[str, Any] = {"status": status, "read_only": self._ledger.read_only, **state}
        spaces = status.get("spaces", [])
        shared["teams"] = [space["name"] for space in spaces[1:] if space["state"] != "joining"]
        shared["syncs"] = any(space["location"] for space in spaces)
        with auditor.paused():
            return self._templates.get_template(f"{template}.html").render(shared | values)

    def _status(self) -> dict[str, Any]:
        try:
            with self._auditor.paused():
                return dict(self._ledger.status())
        except (MemsealError, OSError) as error:
            cause = error.message if isinstance(error, MemsealError) else str(error)
            known = {"user": self._ledger.user, "memories": 0, "records": 0, "logs": []}
            return {"status": "failed", "warning": cause, "problems": [{"message": cause}], **known}

    def _start_audit(self, ledger: Ledger, fields: Fields) -> Redirect:
        if ledger.exists() and not self._auditor.progress:
            self._auditor.start()
        return Redirect("audit")

    def _progress(self, request: Request) -> Response:
        """Render the parts of a page that change while an audit runs."""
        values = {"path": request.query_params.get("page")}
        return HTMLResponse(self._fill("progress", self._status(), values))

    async def _asset(self, request: Request) -> Response:
        if request.path_params["name"] not in self._assets:
            raise HTTPException(404)
        text, media_type = self._assets[request.path_params["name"]]
        # The path is new in each run, so a copy cannot outlive its version.
        return Response(text, media_type=media_type, headers={"Cache-Control": "private, max-age=3600"})

    def _no_such_page(self, request: Request, error: Exception) -> Response:
        missing = NotFoundError("There is no such page. Pick one from the menu.")
        return self._render("error", {}, Page("error", error=missing), [], [])


@asynccontextmanager
async def _read_fields(request: Request) -> AsyncIterator[dict[str, str]]:
    """Yield the query's and the form's fields. `upload` is the path of an uploaded file, until the request ends."""
    pairs = [pair for pair in request.query_params.multi_items() if pair[0] != "upload"]
    is_multipart = request.headers.get("content-type", "").startswith("multipart/")
    with TemporaryDirectory() if is_multipart else nullcontext("") as folder:
        try:
            if is_multipart:
                pairs += await _read_multipart(request, Path(folder, "upload"))
            else:
                pairs += await _read_form(request)
        except (ValueError, ClientDisconnect, HTTPException) as error:
            raise InputError("The form is incomplete or not UTF-8. Go back and send it again.") from error
        except OSError as error:
            raise InputError(f"The file could not be taken: {error.strerror}. Free some space.") from error
        fields: dict[str, str] = {}
        for name, value in pairs:
            text = value.replace("\r\n", "\n")  # browsers send every line break as CRLF
            fields[name] = f"{fields[name]}\n{text}" if name in fields else text
        yield fields


async def _read_form(request: Request) -> list[tuple[str, str]]:
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > _MAX_FORM_BYTES:
            raise InputError("The form is over 16 MiB. Go back and shorten it.", code="limit_exceeded")
    pairs = parse_qsl(body.decode(), keep_blank_values=True, errors="strict", max_num_fields=2000)
    return [pair for pair in pairs if pair[0] != "upload"]


async def _read_multipart(request: Request, target: Path) -> list[tuple[str, str]]:
    pairs = []
    async with request.form(max_files=1, max_fields=100) as form:
        for name, value in form.multi_items():
            if isinstance(value, str):
                if name != "upload":
                    pairs.append((name, value))
            elif value.filename:
                with target.open("wb") as file:
                    await run_in_threadpool(shutil.copyfileobj, value.file, file)
                pairs += [("upload", str(target)), ("upload-name", value.filename)]
    return pairs


def _status_code(error: MemsealError | None) -> int:
    if error is None:
        return 200
    for kind, code in ((NotFoundError, 404), (InputError, 400), (IntegrityError, 409)):
        if isinstance(error, kind):
            return code
    return 500
