"""Serves a batch over HTTP: each member as a request of its own, in order, and all answers in one event stream."""

from collections.abc import Sequence

from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Send

from mcp_server import jsonrpc
from mcp_server.jsonrpc import Refusal, encode_message

_EVENT_STREAM = [(b"content-type", b"text/event-stream"), (b"cache-control", b"no-cache, no-transform")]


async def serve_batch(
    app: ASGIApp, request: Request, members: Sequence[jsonrpc.Message | Refusal], send: Send
) -> None:
    merged = _MergedResponse(send)
    for member in members:
        if isinstance(member, Refusal):
            await merged.send_event(encode_message(member.reply))
        else:
            await app(dict(request.scope), replay_body(encode_message(member), request.receive), merged.take)
        if merged.failed:
            return
    await merged.start(202, [])  # unless something was answered
    await send({"type": "http.response.body"})


def replay_body(body: bytes, receive: Receive) -> Receive:
    unread: list[Message] = [{"type": "http.request", "body": body}]

    async def replay() -> Message:
        return unread.pop() if unread else await receive()

    return replay


class _MergedResponse:
    def __init__(self, send: Send) -> None:
        self.failed = False
        """A member was refused before anything was answered, as for an unknown session. That is the response."""
        self._send = send
        self._started = False
        self._status = 0

    async def take(self, part: Message) -> None:
        """Take a part of one member's response."""
        self._status = part.get("status", self._status)
        if self._status >= 400 and not self._started:
            self.failed = True
            await self._send(part)
        elif body := part.get("body"):
            await (self._stream(body) if self._status == 200 else self.send_event(body))

    async def send_event(self, data: bytes) -> None:
        await self._stream(b"event: message\r\ndata: %s\r\n\r\n" % data.strip())

    async def start(self, status: int, headers: list[tuple[bytes, bytes]]) -> None:
        if not self._started:
            self._started = True
            await self._send({"type": "http.response.start", "status": status, "headers": headers})

    async def _stream(self, events: bytes) -> None:
        await self.start(200, _EVENT_STREAM)
        await self._send({"type": "http.response.body", "body": events, "more_body": True})
