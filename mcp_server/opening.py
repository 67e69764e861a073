"""Answers the requests that open a connection from plain data, since the mcp package takes a second to import.

Only a request of the usual shape, in a known protocol version, is answered here. Any other is left for the package,
as is everything after it. `test_opening.py` compares each answer with the package's own.
"""

from importlib.metadata import version
from typing import Any

from ledger.system.hints import for_agent
from ledger.system.paths import StorePaths
from mcp_server.jsonrpc import Message, escape_surrogates
from mcp_server.tools import BRIEFING, Tool, instructions, tools_for_commands

HANDSHAKE_VERSIONS = ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25")
MODERN_VERSION = "2026-07-28"

_META = "io.modelcontextprotocol/"
_CAPABILITIES = {"resources": {"listChanged": False, "subscribe": False}, "tools": {"listChanged": False}}

_CLIENT_INFO = dict.fromkeys(("name", "version", "title", "description", "websiteUrl"), str)
_SETTINGS = {"*": {"*": object}}
_CLIENT_CAPABILITIES = {
    **dict.fromkeys(("sampling", "elicitation", "experimental", "extensions"), _SETTINGS),
    "roots": {"listChanged": bool},
    "tasks": {"list": {}, "cancel": {}, "requests": {"*": {"*": {}}}},
}
_TOKEN = {"progressToken": int}
_ENVELOPE = {
    _META + "protocolVersion": str,
    _META + "clientCapabilities": _CLIENT_CAPABILITIES,
    _META + "clientInfo": _CLIENT_INFO,
}
_HELLO = {"protocolVersion": str, "capabilities": _CLIENT_CAPABILITIES, "clientInfo": _CLIENT_INFO}


class Opening:
    """What the server says about itself, and the state of one connection's opening."""

    def __init__(self, tools: dict[str, Tool], paths: StorePaths, hooks: bool = False) -> None:
        self.info = {"name": "memseal", "version": version("memseal")}
        self.instructions = escape_surrogates(
            for_agent(instructions(tools, hooks), paths, tools_for_commands(tools))
        )
        self.lists: dict[str, Message] = {
            "tools/list": {"tools": [tool.definition() for tool in tools.values()]},
            "resources/list": {"resources": [BRIEFING] if "briefing" in tools else []},
            "resources/templates/list": {"resourceTemplates": []},
        }
        self._about = {"capabilities": _CAPABILITIES, "instructions": self.instructions}
        self._is_modern: bool | None = None  # the first request decides

    def answer(self, request: Message) -> Message | None:
        """Return the request's result, or None if it is for the mcp package."""
        method, params = request["method"], request.get("params") or {}
        is_first = self._is_modern is None
        if is_first:
            self._is_modern = method != "initialize"
        if self._is_modern:
            return self._answer_modern(method, params)
        if is_first:
            return self._answer_hello(params)
        return self.lists.get(method) if fits(params, {"_meta": _TOKEN}) else None

    def _answer_hello(self, params: Message) -> Message | None:
        if not (fits(params, _HELLO) and params.keys() == _HELLO.keys() and _is_named(params["clientInfo"])):
            return None
        if params["protocolVersion"] not in HANDSHAKE_VERSIONS:
            return None
        return self._about | {"protocolVersion": params["protocolVersion"], "serverInfo": self.info}

    def _answer_modern(self, method: str, params: Message) -> Message | None:
        meta = params.get("_meta", {}) if fits(params, {"_meta": _ENVELOPE | _TOKEN}) else {}
        if meta.get(_META + "protocolVersion") != MODERN_VERSION or _META + "clientCapabilities" not in meta:
            return None
        if _META + "clientInfo" in meta and not _is_named(meta[_META + "clientInfo"]):
            return None
        results = self.lists | {"server/discover": self._about | {"supportedVersions": [MODERN_VERSION]}}
        if method not in results:
            return None
        common = {"resultType": "complete", "cacheScope": "private", "ttlMs": 0}
        return results[method] | common | {"_meta": {_META + "serverInfo": self.info}}


def names_its_version(message: Message) -> bool:
    """Detect protocol 2026-07-28 and later, which has no handshake or ping, and a version in each request."""
    meta = (message.get("params") or {}).get("_meta")
    return isinstance(meta, dict) and _META + "protocolVersion" in meta


def _is_named(client: Message) -> bool:
    return "name" in client and "version" in client


def fits(value: Any, shape: Any) -> bool:
    """A shape is a type, or the shapes of the members that an object may have. "*" stands for any other member."""
    if not isinstance(shape, dict):
        return shape is object or type(value) is shape
    return type(value) is dict and all(fits(value[name], shape.get(name, shape.get("*"))) for name in value)
