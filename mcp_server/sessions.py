"""Names the session that a call belongs to: as its `_meta` says, else by the client's id, else by its connection.

Only the client's program sets `_meta`: a model writes a call's arguments.
The client's id is the one that its hooks get. OpenCode and Gemini CLI tell a server none.
"""

import os
from hashlib import sha256

from ledger.memory.author import to_session
from mcp_server.roots import Context


class Sessions:
    def __init__(self) -> None:
        self._process = to_session()

    def find(self, context: Context) -> str:
        named = (context.meta or {}).get("memseal/session")
        if type(named) in (str, int) and str(named).strip():
            return to_session(str(named))
        if context.request is None:
            return to_session(_read_own_id(context) or self._process)
        # Whoever knows an HTTP session's id can use it, so only its hash is stored.
        connection = context.request.headers.get("mcp-session-id") or str(context.request.client)
        return sha256(f"{self._process} {connection}".encode(errors="replace")).hexdigest()[:12]


def _read_own_id(context: Context) -> str | None:
    hello = context.session.client_params
    match hello.client_info.name if hello else "":
        case "codex-mcp-client":
            found = (context.meta or {}).get("sessionId")
            return found if isinstance(found, str) else None
        case "copilot-cli":
            return os.environ.get("COPILOT_AGENT_SESSION_ID")
    return os.environ.get("CLAUDE_CODE_SESSION_ID")  # also inherited by a client that its agent starts
