"""Who may use the viewer: a browser on this machine that has opened the link.

The link trades its secret for a cookie. A browser sends a cookie to every port of a host, so any other
server on this machine could collect it. The pages therefore live under a random path, and the cookie is
confined to that path, which no other server knows.
"""

import hmac
import secrets
from dataclasses import dataclass, field

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ledger.proof.verifier.browser import allow
from ledger.web import launcher

COOKIE = "memseal"
HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; connect-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    # Not no-referrer, under which a browser sends "Origin: null" with the viewer's own forms.
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
}


@dataclass(frozen=True)
class Access:
    """The port and secret of one run of the viewer."""

    port: int
    secret: str = field(default_factory=lambda: secrets.token_urlsafe(24), repr=False)

    @property
    def link(self) -> str:
        return f"http://127.0.0.1:{self.port}/?secret={self.secret}"

    @property
    def base(self) -> str:
        return "/" + hmac.digest(self.secret.encode(), b"path", "sha256").hex()[:16]

    def matches(self, offered: str) -> bool:
        return hmac.compare_digest(offered.encode(errors="replace"), self.secret.encode())


@dataclass(frozen=True)
class AuthMiddleware:
    """Guards every route. `locked` is the response to a request without the secret."""

    app: ASGIApp
    access: Access
    locked: Response

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = list(message.get("headers", ()))
                headers = MutableHeaders(scope=message)
                for name, value in HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        if scope["type"] == "http":
            await (self._intercept(Request(scope)) or self.app)(scope, receive, send_with_headers)

    def _intercept(self, request: Request) -> Response | None:
        access, path = self.access, request.scope["path"]
        # Any port is allowed in Host, so that `ssh -L` works; it is the name that DNS rebinding cannot fake.
        host = request.headers.get("host", "")
        name, _, port = host.partition(":")
        if name not in ("127.0.0.1", "localhost") or not (port or "80").isdecimal():
            return _refuse("The viewer answers only to 127.0.0.1 and localhost.")
        origin = request.headers.get("origin")
        if origin != f"http://{host}" and (origin is not None or request.method not in ("GET", "HEAD")):
            return _refuse("This request did not come from the viewer's own pages.")
        if path == "/" and access.matches(request.query_params.get("secret", "")):
            launcher.remove_file(access.port)
            response = RedirectResponse(f"{access.base}/", status_code=303)
            response.set_cookie(COOKIE, access.secret, path=f"{access.base}/", httponly=True, samesite="lax")
            return response
        if path.startswith(f"{access.base}/") and access.matches(request.cookies.get(COOKIE, "")):
            return None
        return self.locked


def build_locked_page(html: str, style: str) -> Response:
    """Return the 403 page. Its style is inline, since the style sheet's URL would reveal the random path."""
    policy = f"default-src 'none'; style-src {allow(style)}; frame-ancestors 'none'"
    return HTMLResponse(html, 403, {"Content-Security-Policy": policy})


def _refuse(cause: str) -> Response:
    return PlainTextResponse(f"{cause} Run `memseal ui`, which opens the viewer's link.\n", status_code=403)
