"""Finds the project that a client is working in, from the folders that it names as its roots."""

import math
import os
import re
import sys
import time
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote, urlsplit

from mcp import MCPError
from mcp.server import ServerRequestContext
from mcp.shared.message import ServerMessageMetadata
from mcp.types import InputRequiredResult, InputResponseRequestParams, ListRootsRequest, ListRootsResult
from mcp.types.version import MODERN_PROTOCOL_VERSIONS
from pydantic import ValidationError

from ledger.system.git import Project, Workplace, find_workplace, list_enclosing

Context = ServerRequestContext[Any, Any]
Params = InputResponseRequestParams

WAIT_SECONDS = 2
SILENT_SECONDS = 60
MAX_SESSIONS = 1000


@dataclass
class _Answer:
    workplace: Workplace
    valid_until: float = 0


class Roots:
    """Asks for the roots at each call, unless the client has promised to announce a change.

    A client that names none, or is on another machine, gets the server's own project.
    """

    def __init__(self, is_shared: bool) -> None:
        self._override = os.environ.get("MEMSEAL_PROJECT", "").strip()
        self._is_shared = is_shared
        self._fallback = find_workplace()
        if is_shared:  # the folder that an HTTP server was started in says nothing about its clients
            self._fallback = self._fallback._replace(folder=None)
            for project in list_enclosing(self._fallback.project):
                project.root = project.subfolder = ""
        self._answers: dict[str | None, _Answer] = {}

    def request(self, context: Context, params: Params) -> InputRequiredResult | None:
        """Return a request for the roots, if needed. From protocol 2026-07-28 on, the client then calls again."""
        is_modern = context.protocol_version in MODERN_PROTOCOL_VERSIONS
        if is_modern and params.request_state is None and self._may_ask(context):
            return InputRequiredResult(input_requests={"roots": ListRootsRequest()}, request_state="roots")
        return None

    async def find_workplace(self, context: Context, params: Params) -> Workplace:
        if not self._may_ask(context):
            return self._fallback
        if context.protocol_version in MODERN_PROTOCOL_VERSIONS:  # each request stands alone
            return self._choose_workplace((params.input_responses or {}).get("roots"))
        known = self._answers.setdefault(_session(context), _Answer(self._fallback))
        if len(self._answers) > MAX_SESSIONS:
            del self._answers[next(iter(self._answers))]
        if time.monotonic() >= known.valid_until:
            if answer := await _ask(context):
                known.workplace = self._choose_workplace(answer)
                known.valid_until = math.inf if _announces_changes(context) else 0
            else:  # Do not make every call wait for a client that does not answer.
                known.valid_until = time.monotonic() + SILENT_SECONDS
        return known.workplace

    async def invalidate(self, context: Context, _: object) -> None:
        self._answers.pop(_session(context), None)

    def _may_ask(self, context: Context) -> bool:
        capabilities = context.session.client_capabilities
        if self._override or capabilities is None or capabilities.roots is None:
            return False
        # Another machine's folders mean nothing here, and its client has no business probing ours.
        return context.request is None or context.request.state.is_local

    def _choose_workplace(self, answer: object) -> Workplace:
        """Return the first root that is a repository, else a stdio server's own repository, else the first root."""
        roots = answer.roots if isinstance(answer, ListRootsResult) else []
        found = [find_workplace(folder) for root in roots if (folder := _find_folder(str(root.uri)))]
        if not (found and self._is_shared):
            found.append(self._fallback)
        chosen = next((each for each in found if each.project), found[0])
        return self._fallback if _lies_in(self._fallback, chosen) else chosen


def _lies_in(inner: Workplace, outer: Workplace) -> bool:
    """Return whether one is a folder of the worktree whose root the other is, as for a server started in a package."""
    own, named = inner.project, outer.project
    return (
        isinstance(own, Project)
        and isinstance(named, Project)
        and own.root == named.root
        and not named.subfolder
    )


def _session(context: Context) -> str | None:
    return context.request.headers.get("mcp-session-id") if context.request else None


def _announces_changes(context: Context) -> bool:
    capabilities = context.session.client_capabilities
    return bool(capabilities and capabilities.roots and capabilities.roots.list_changed)


async def _ask(context: Context) -> ListRootsResult | None:
    metadata = ServerMessageMetadata(related_request_id=context.request_id)
    try:
        return await context.session.send_request(ListRootsRequest(), ListRootsResult, WAIT_SECONDS, metadata)
    except (MCPError, ValidationError):
        return None


def _find_folder(uri: str) -> str | None:
    """Return the folder on this machine. Not `url2pathname`, which misses a drive that is spelled `c%3A`."""
    address = urlsplit(uri)
    folder = unquote(address.path, errors="surrogateescape")
    if sys.platform == "win32":
        folder = re.sub(r"^/(?=[A-Za-z]:)", "", folder)
    return folder if address.netloc in ("", "localhost") and os.path.exists(folder) else None
