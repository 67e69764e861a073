"""The viewer's routes, and what every page has in common: its fields, its errors and the state of the store."""

from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from typing import Any
from urllib.parse import parse_qsl, urlencode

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
from ledger.web import downloads, pages, rendering
from ledger.web.auditor import Auditor
from ledger.web.auth import Access, AuthMiddleware, build_locked_page
from ledger.web.pages import Fields, Page, Redirect

Handler = Callable[[Ledger, Fields], Page | Redirect | Response]

_MAX_FORM_BYTES = 16 << 20
_READS: dict[str, Handler] = {
    "": pages.memories,
    "memory": pages.memory,
    "replace": pages.replace_form,
    "forget": pages.forget_form,
    "at-risk": partial(pages.review, Ledger.get_at_risk),
    "promotions": partial(pages.review, Ledger.get_promotions),
    "corrections": partial(pages.review, Ledger.get_corrections),
    "signers": pages.signers,
    "audit": lambda *_: Page("audit"),
    "export": lambda *_: Page("export"),
    "sql": pages.sql,
    "proof": downloads.proof,
    "verifier": downloads.verifier,
}
_ACTIONS: dict[str, Handler] = {
    "reinforce": pages.reinforce,
    "deprecate": pages.deprecate,
    "replace": pages.replace,
    "forget": pages.forget,
    "export": downloads.export,
}


class Viewer:
    def __init__(self, ledger: Ledger, access: Access, auditor: Auditor) -> None:
        self._ledger = ledger
        self._access = access
        self._auditor = auditor
        paths = find_paths(ledger.data_dir, ledger.key_dir, ledger.user)
        self._templates = rendering.load_templates(access.base, paths)
        self._assets = rendering.load_assets()

    def build_app(self) -> ASGIApp:
        actions = _ACTIONS | {"audit": self._start_audit}
        routes = [
            *(self._route("GET", path, handler) for path, handler in _READS.items()),
            *(self._route("POST", path, handler) for path, handler in actions.items()),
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
                fields = await _read_form(request) if request.method == "POST" else dict(request.query_params)
            except InputError as error:
                return await run_in_threadpool(self._render, path, {}, Page("error", error=error))
            return await run_in_threadpool(self._answer, path, handler, fields)

        return Route(f"/{path}", endpoint, methods=[method])

    def _answer(self, path: str, handler: Handler, fields: Fields) -> Response:
        try:
            # An export takes too long for the audit to wait.
            with nullcontext() if handler is downloads.export else self._auditor.paused():
                result = handler(self._ledger, fields)
        except MemsealError as error:
            result = Page("error", error=error)
        except Exception as error:
            log.exception("The viewer could not render the page /%s", path)
            cause = f"This page failed with an internal error ({error}). To check the store, " + AUDIT
            result = Page("error", error=MemsealError(cause, code="internal"))
        if isinstance(result, Redirect):
            return RedirectResponse(f"{self._access.base}/{result.path}?{urlencode(result.query)}", 303)
        if isinstance(result, Response):
            return result
        if handler is pages.forget:
            self._auditor.start()
        return self._render(path, fields, result)

    def _render(self, path: str, fields: Fields, page: Page) -> Response:
        if isinstance(page.error, IntegrityError) or page.values.get("reply", {}).get("withheld"):
            self._auditor.report_failure()
        status = self._status()
        if status["status"] != "none":
            self._auditor.refresh(status["records"])
        values = {"path": path, "fields": fields, "error": page.error, **page.values}
        return HTMLResponse(self._fill(page.template, status, values), _status_code(page.error))

    def _fill(self, template: str, status: dict[str, Any], values: dict[str, Any]) -> str:
        auditor = self._auditor
        # Read in this order, a page never says that no audit is running while it lacks that audit's outcome.
        state = {"progress": auditor.progress, "suspect": auditor.suspect, "audit": auditor.last}
        shared = {"status": status, "read_only": self._ledger.read_only, **state}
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
        return self._render("error", {}, Page("error", error=missing))


async def _read_form(request: Request) -> Fields:
    body = bytearray()
    try:
        async for chunk in request.stream():
            body += chunk
            if len(body) > _MAX_FORM_BYTES:
                raise InputError("The form is over 16 MiB. Go back and shorten it.", code="limit_exceeded")
        return dict(parse_qsl(body.decode(), keep_blank_values=True, errors="strict", max_num_fields=100))
    except (ValueError, ClientDisconnect) as error:
        raise InputError("The form is incomplete or not UTF-8. Go back and send it again.") from error


def _status_code(error: MemsealError | None) -> int:
    codes = ((NotFoundError, 404), (InputError, 400), (IntegrityError, 409), (MemsealError, 500))
    return next((code for kind, code in codes if isinstance(error, kind)), 200)
