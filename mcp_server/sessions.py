"""Names the session that a call belongs to: by the client's own id where it is known, else by its connection."""

import os
from hashlib import sha256

from ledger.memory.author import to_session
from mcp_server.roots import Context


class Sessions:
    def __init__(self) -> None:
        self._process = to_session()
        self._stdio = to_session(os.environ.get("CLAUDE_CODE_SESSION_ID") or self._process)

    def find(self, context: Context) -> str:
        if context.request is None:
            return self._stdio
        # Whoever knows an HTTP session's id can use it, so only its hash is stored.
        connection = context.request.headers.get("mcp-session-id") or str(context.request.client)
        return sha256(f"{self._process} {connection}".encode(errors="replace")).hexdigest()[:12]
