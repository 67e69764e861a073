"""Finds the project that a client is working in, from the folders that it names as its roots."""

import os
from typing import Any
from urllib.parse import urlsplit
from urllib.request import url2pathname

from mcp import MCPError
from mcp.server import ServerRequestContext
from mcp.shared.message import ServerMessageMetadata
from mcp.types import InputRequiredResult, InputResponseRequestParams, ListRootsRequest, ListRootsResult
from mcp.types.version import MODERN_PROTOCOL_VERSIONS
from pydantic import ValidationError

from ledger.system.git import default_project, detect_project

Context = ServerRequestContext[Any, Any]
Params = InputResponseRequestParams

WAIT_SECONDS = 2
MAX_SESSIONS = 1000


class Roots:
    def __init__(self) -> None:
        self._override = os.environ.get("MEMSEAL_PROJECT", "").strip()
        self._fallback = self._override or default_project() or ""
        self._projects: dict[str | None, str] = {}

    def request(self, context: Context, params: Params) -> InputRequiredResult | None:
        """Return a request for the roots, if needed. From protocol 2026-07-28 on, the client then calls again."""
        is_modern = context.protocol_version in MODERN_PROTOCOL_VERSIONS
        if is_modern and params.request_state is None and self._should_ask(context):
            return InputRequiredResult(input_requests={"roots": ListRootsRequest()}, request_state="roots")
        return None

    async def find_project(self, context: Context, params: Params) -> str:
        """Return the caller's project, or "" for none."""
        session = _session(context)
        if not self._should_ask(context):
            return self._projects.get(session, self._fallback)
        if context.protocol_version in MODERN_PROTOCOL_VERSIONS:
            answer = (params.input_responses or {}).get("roots")
        else:
            answer = await _ask(context)
        project = (isinstance(answer, ListRootsResult) and _first_project(answer)) or self._fallback
        # An HTTP request with no session could be from any client, so its answer is not cached.
        if session is not None:
            self._projects[session] = project
            if len(self._projects) > MAX_SESSIONS:
                del self._projects[next(iter(self._projects))]
        return project

    async def invalidate(self, context: Context, _: object) -> None:
        self._projects.pop(_session(context), None)

    def _should_ask(self, context: Context) -> bool:
        capabilities = context.session.client_capabilities
        if capabilities is None or capabilities.roots is None:
            return False
        if self._override or _session(context) in self._projects:
            return False
        # Another machine's folders mean nothing here, and its client has no business probing ours.
        return context.request is None or context.request.state.is_local


def _session(context: Context) -> str | None:
    if context.request is None:
        return "stdio"
    if context.protocol_version in MODERN_PROTOCOL_VERSIONS:
        return None
    session: str | None = context.request.headers.get("mcp-session-id")
    return session


async def _ask(context: Context) -> ListRootsResult | None:
    metadata = ServerMessageMetadata(related_request_id=context.request_id)
    try:
        return await context.session.send_request(ListRootsRequest(), ListRootsResult, WAIT_SECONDS, metadata)
    except (MCPError, ValidationError):
        return None


def _first_project(answer: ListRootsResult) -> str | None:
    for root in answer.roots:
        address = urlsplit(str(root.uri))
        folder = url2pathname(address.path)
        is_here = address.netloc in ("", "localhost") and os.path.exists(folder)
        if is_here and (project := detect_project(folder)):
            return project
    return None
