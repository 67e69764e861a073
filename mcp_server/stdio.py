"""Serves any low-level `Server` over standard input and output.

The event loop handles and writes, with no hop between threads. Unlike the mcp package's transport, this one
answers calls that come with no `initialize`, and every call in flight at the end of input. `Pipes` answers
`ping`, so a handler may block the loop.
"""

import asyncio
from contextlib import suppress
from functools import partial
from typing import Any, Self

import anyio
from mcp.server import Server
from mcp.shared.message import ServerMessageMetadata, SessionMessage
from mcp.types import (
    JSONRPCError,
    JSONRPCNotification,
    JSONRPCRequest,
    JSONRPCResponse,
    jsonrpc_message_adapter,
)
from mcp.types.version import LATEST_HANDSHAKE_VERSION
from pydantic import ValidationError

from mcp_server.jsonrpc import Message, Refusal, RequestId, encode_message, is_request
from mcp_server.opening import names_its_version
from mcp_server.pipes import OWN_ID, Pipes, claim_standard_streams

_OWN_HANDSHAKE = JSONRPCRequest(
    jsonrpc="2.0",
    id=OWN_ID,
    method="initialize",
    params={
        "protocolVersion": LATEST_HANDSHAKE_VERSION,
        "capabilities": {},
        "clientInfo": {"name": "", "version": ""},
    },
)


def serve_stdio(server: Server[Any], pipes: Pipes | None = None) -> None:
    """Serve until the input ends or the client leaves, and every call that was read has been handled."""

    async def serve() -> None:
        transport = _Transport(pipes or Pipes(*claim_standard_streams()))
        await server.run(transport, transport, server.create_initialization_options())

    asyncio.run(serve())


class _Transport:
    """Both of the streams that `Server.run` takes."""

    def __init__(self, pipes: Pipes) -> None:
        self._pipes = pipes
        self._loop = asyncio.get_running_loop()
        self._changed = asyncio.Event()
        self._opened = False
        self._unanswered = 0
        pipes.on_change = self._wake

    async def receive(self) -> SessionMessage:
        while True:
            # Read before the backlog, to which the reader adds before it sets this.
            ended = self._pipes.ended.is_set()
            if not self._pipes.backlog:
                if ended and not self._unanswered:
                    raise anyio.EndOfStream
                await self._changed.wait()
                self._changed.clear()
            elif not self._opened and self._opens_without_handshake(self._pipes.backlog[0][0]):
                self._unanswered += 1
                return SessionMessage(_OWN_HANDSHAKE)
            elif taken := self._take():
                return taken

    async def send(self, item: SessionMessage) -> None:
        message, data = item.message, b""
        try:
            data = message.model_dump_json(by_alias=True, exclude_unset=True).encode() + b"\n"
        finally:
            if isinstance(message, JSONRPCResponse | JSONRPCError):
                await self._settle(message.id, data)
            else:
                self._pipes.write(data)

    def _opens_without_handshake(self, message: Message | Refusal) -> bool:
        if isinstance(message, Refusal) or not is_request(message):
            return False
        self._opened = True
        return message["method"] != "initialize" and not names_its_version(message)

    def _take(self) -> SessionMessage | None:
        message = self._pipes.take()
        if isinstance(message, Refusal):
            self._pipes.write(encode_message(message.reply))
            return None
        try:
            if is_request(message):
                request = JSONRPCRequest.model_validate(message)
                self._unanswered += 1
                on_cancel = partial(self._settle, request.id, b"")
                return SessionMessage(request, ServerMessageMetadata(on_request_unanswered=on_cancel))
            if "method" in message:
                return SessionMessage(JSONRPCNotification.model_validate(message))
            return SessionMessage(jsonrpc_message_adapter.validate_python(message))
        except ValidationError:
            return None  # A malformed answer to a request of ours, which JSON-RPC does not answer in turn.

    async def _settle(self, request_id: RequestId | None, answer: bytes) -> None:
        if request_id != OWN_ID:
            self._pipes.answer(request_id, answer)
        self._unanswered -= 1
        if self._pipes.ended.is_set():
            self._changed.set()

    def _wake(self) -> None:
        with suppress(RuntimeError):  # The loop has closed.
            self._loop.call_soon_threadsafe(self._changed.set)

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> SessionMessage:
        try:
            return await self.receive()
        except anyio.EndOfStream:
            raise StopAsyncIteration from None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    async def aclose(self) -> None:
        """The descriptors stay open until the process ends, since the reader may be blocked on one."""
