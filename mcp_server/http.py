"""Streamable HTTP at /mcp. The mcp package speaks the protocol; this authenticates each request.

A request's token decides its user. There is no TLS, which is a proxy's job, no OAuth, no CORS, and no limit on
guesses at a token. The package ends a session that was idle for 30 minutes, and its client then starts another.
"""

import codecs
import hmac
import ipaddress
import json
import socket
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import anyio
import uvicorn
from mcp.server import Server
from mcp.server.auth.middleware.bearer_auth import AuthenticatedUser
from mcp.server.auth.provider import AccessToken
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.applications import Starlette
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from ledger.errors import InputError
from ledger.store import tokens
from ledger.system.paths import user_folder
from mcp_server.batches import BATCH_VERSION
from mcp_server.http_batches import replay_body, serve_batch
from mcp_server.jsonrpc import (
    MAX_REQUEST_BYTES,
    TOO_LONG,
    Refusal,
    RequestId,
    find_id,
    parse_message,
    refuse_request,
    to_json,
)
from mcp_server.options import HttpOptions, is_loopback

_JSON = "application/json"


def serve_http(server: Server[Any], options: HttpOptions, key_dir: Path, user: str) -> None:
    sessions = StreamableHTTPSessionManager(server, max_request_body_size=MAX_REQUEST_BYTES)
    auth = AuthMiddleware(sessions.handle_request, options, key_dir, user)
    routes = [Route("/mcp", auth), Route("/mcp/", auth), Route("/health", _answer_health)]
    app = Starlette(routes=routes, lifespan=lambda _: sessions.run())
    with _listen(options.host, options.port) as listener:
        url = _url(listener)
        if options.needs_token and not options.token and not tokens.list_tokens(key_dir):
            _show_first_token(url, tokens.add(key_dir, user, "first start")[1])
        print(f"memseal-mcp: serving {url}", file=sys.stderr)
        # Proxy headers are ignored, so that a client cannot fake its address.
        config = uvicorn.Config(
            app,
            log_config=None,
            access_log=False,
            ws="none",
            proxy_headers=False,
            timeout_graceful_shutdown=1,
        )
        uvicorn.Server(config).run([listener])


async def _answer_health(request: Request) -> Response:
    """Say only that the server runs. A load balancer has no token, and may send any Host."""
    return Response('{"status": "ok"}', headers={"Cache-Control": "no-store"}, media_type=_JSON)


class _Denial(NamedTuple):
    status: int
    text: str

    def to_response(self, request_id: RequestId | None = None) -> Response:
        headers = {"WWW-Authenticate": 'Bearer realm="memseal"'} if self.status == 401 else None
        return Response(to_json(refuse_request(request_id, self.text).reply), self.status, headers, _JSON)


class AuthMiddleware:
    """Admits a request only with a known Host and Origin, a token, and a body that can be read."""

    def __init__(self, app: ASGIApp, options: HttpOptions, key_dir: Path, user: str) -> None:
        self._app = app
        self._options = options
        self._key_dir = key_dir
        self._token_user = options.token_user or user
        user_folder(self._token_user)
        self._names = {_host_name(f"//{name}") for name in (options.host, *options.allowed_hosts)} - {""}
        self._on_network = not is_loopback(options.host)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        with suppress(ClientDisconnect):
            if denial := self._check_site(request) or self._check_token(request):
                await denial.to_response(await _peek_id(request))(scope, receive, send)
            elif (body := await _read_body(request)) is None:
                await _Denial(413, TOO_LONG).to_response()(scope, receive, send)
            else:
                request.state.is_closed = False
                try:
                    await self._serve(request, body, send)
                finally:  # Before protocol 2026-07-28, a call outlives a client that disconnects.
                    request.state.is_closed = True

    async def _serve(self, request: Request, body: bytes, send: Send) -> None:
        """Serve a body under the same rules as a line on standard input."""
        if request.method != "POST" or not isinstance(refusal := parse_message(body), Refusal):
            await self._app(
                request.scope, replay_body(body.removeprefix(codecs.BOM_UTF8), request.receive), send
            )
        elif refusal.batch and request.headers.get("mcp-protocol-version", BATCH_VERSION) == BATCH_VERSION:
            await serve_batch(self._app, request, refusal.batch, send)
        else:
            response = Response(to_json(refusal.reply), 400 if "error" in refusal.reply else 200, None, _JSON)
            await response(request.scope, request.receive, send)

    def _check_site(self, request: Request) -> _Denial | None:
        """Stop a web page from reaching the server through the user's browser, as by DNS rebinding."""
        host = _host_name("//" + request.headers.get("host", ""))
        # Rebinding needs a name, so an address is safe as a Host. As an Origin it could be anybody's site.
        if not (is_loopback(host) or host in self._names or (self._on_network and _is_address(host))):
            return _Denial(421, "Unknown Host. Start the server with --allowed-host NAME.")
        for origin in map(_host_name, request.headers.getlist("origin")):
            if not (is_loopback(origin) or origin in self._names):
                return _Denial(403, "Unknown Origin. Start the server with --allowed-host NAME.")
        proxied = "forwarded" in request.headers or "x-forwarded-for" in request.headers
        peer = request.client.host if request.client else ""
        request.state.is_local = is_loopback(host) and is_loopback(peer) and not proxied
        return None

    def _check_token(self, request: Request) -> _Denial | None:
        request.state.user = None
        if not self._options.needs_token:
            return None
        scheme, _, secret = request.headers.get("authorization", "").partition(" ")
        user = self._find_user(secret.strip()) if scheme.lower() == "bearer" else None
        if user is None:
            return _Denial(
                401,
                "The bearer token is missing, wrong or removed. Create one with `memseal token add`, "
                "given the server's --key-dir if it has one and the --user to serve, "
                "and send it as `Authorization: Bearer TOKEN`.",
            )
        request.state.user = user
        # The mcp package ties a session to whoever opened it by this, so no other user can take it over.
        request.scope["user"] = AuthenticatedUser(AccessToken(token="", client_id=user, scopes=[]))
        return None

    def _find_user(self, secret: str) -> str | None:
        given = self._options.token
        # Starlette reads a header as Latin-1, so this restores the bytes that were sent.
        if given and hmac.compare_digest(secret.encode("latin-1"), given.encode(errors="surrogateescape")):
            return self._token_user
        token = tokens.lookup(self._key_dir, secret)
        return token.user if token else None


async def _read_body(request: Request) -> bytes | None:
    """Return the body, or None if it is too long."""
    if int(request.headers.get("content-length", 0)) > MAX_REQUEST_BYTES:
        return None
    received = bytearray()
    async for chunk in request.stream():
        received += chunk
        if len(received) > MAX_REQUEST_BYTES:
            return None
    return bytes(received)


async def _peek_id(request: Request) -> RequestId | None:
    """Find the id in a denied request's first bytes. Python's MCP client shows no error that lacks one."""
    with anyio.move_on_after(1):
        return find_id((await request.receive()).get("body", b""))
    return None


def _host_name(url: str) -> str:
    try:
        return urlsplit(url).hostname or ""
    except ValueError:
        return ""


def _is_address(host: str) -> bool:
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return False
    return True


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except (OSError, TypeError, UnicodeError) as error:
        raise InputError(f"Cannot listen on {host}:{port}: {error}. Use another --port or --host.") from None
    # Accepted sockets inherit this. Without it each reply's body waits 40 ms for the header's acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _url(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}/mcp" if ":" in host else f"http://{host}:{port}/mcp"


def _show_first_token(url: str, secret: str) -> None:
    entry = {"type": "http", "url": url, "headers": {"Authorization": f"Bearer {secret}"}}
    config = json.dumps({"mcpServers": {"memseal": entry}}, indent=2)
    advice = "Only its hash is kept, so put this in your client's config now"
    print(f"memseal-mcp: created a token. {advice}:\n\n{config}\n", file=sys.stderr)
