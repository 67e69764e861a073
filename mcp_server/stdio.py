"""Serves any low-level `Server` over standard input and output.

One thread reads. The event loop handles and writes, with no further hop between threads. Unlike the mcp
package's transport, this one answers calls that come with no `initialize`, and every call in flight at
the end of input. The reader answers `ping` itself, so a handler may block the loop.
"""

import asyncio
import os
import sys
import threading
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import Any, Self

import anyio
from mcp.server import Server
from mcp.shared.message import ServerMessageMetadata, SessionMessage
from mcp.types import (
    PROTOCOL_VERSION_META_KEY,
    JSONRPCError,
    JSONRPCNotification,
    JSONRPCRequest,
    JSONRPCResponse,
    jsonrpc_message_adapter,
)
from mcp.types.version import LATEST_HANDSHAKE_VERSION
from pydantic import ValidationError

from mcp_server.jsonrpc import Message, Refusal, encode_message, read_messages

# A client may send many calls before it reads any reply, so reading cannot wait for writing. This bounds it.
MAX_BACKLOG_BYTES = 64 * 1024 * 1024

_OWN_HANDSHAKE = JSONRPCRequest(
    jsonrpc="2.0",
    id="memseal/initialize",
    method="initialize",
    params={
        "protocolVersion": LATEST_HANDSHAKE_VERSION,
        "capabilities": {},
        "clientInfo": {"name": "", "version": ""},
    },
)


def claim_standard_streams() -> tuple[int, int]:
    """Move the protocol to private descriptors. From here on, whatever is printed goes to standard error."""
    source, sink = os.dup(0), os.dup(1)
    if sys.platform == "win32":
        import msvcrt

        msvcrt.setmode(source, os.O_BINARY)
        msvcrt.setmode(sink, os.O_BINARY)
    else:
        # Some launchers hand over non-blocking pipes, on which a pause would look like the end.
        os.set_blocking(source, True)
        os.set_blocking(sink, True)
    with open(os.devnull, "r+b") as nothing:
        os.dup2(nothing.fileno(), 0)
        os.dup2(2 if sys.stderr else nothing.fileno(), 1)
    return source, sink


def serve_stdio(server: Server[Any], streams: tuple[int, int] | None = None) -> None:
    """Serve until the input ends or the client leaves, and every call that was read has been handled."""
    source, sink = streams or claim_standard_streams()

    async def serve() -> None:
        transport = _Transport(sink)
        threading.Thread(target=transport.read, args=(source,), name="stdin", daemon=True).start()
        await server.run(transport, transport, server.create_initialization_options())

    asyncio.run(serve())


class _Transport:
    """Both of the streams that `Server.run` takes."""

    def __init__(self, sink: int) -> None:
        self._sink = sink
        self._writing = threading.Lock()
        self._loop = asyncio.get_running_loop()
        self._changed = asyncio.Event()
        self._backlog: deque[tuple[Message | Refusal, int]] = deque()
        self._backlog_bytes = 0
        self._room = threading.Condition()
        self._ended = False
        self._opened = False
        self._unanswered = 0
        self._on_cancel = ServerMessageMetadata(on_request_unanswered=self._mark_answered)

    def read(self, source: int) -> None:
        # Pongs have a thread of their own: the reader must never wait for a client that is not reading.
        pongs = ThreadPoolExecutor(1, "pong")
        try:
            for message, size in read_messages(iter(partial(os.read, source, 1 << 16), b"")):
                if isinstance(message, dict) and _is_ping(message):
                    pong = encode_message({"jsonrpc": "2.0", "id": message["id"], "result": {}})
                    pongs.submit(self._write, pong)
                    continue
                with self._room:
                    self._room.wait_for(lambda: self._backlog_bytes < MAX_BACKLOG_BYTES)
                    self._backlog_bytes += size
                    self._backlog.append((message, size))
                self._wake()
        except (OSError, RuntimeError):
            pass  # The pipe broke, or the process is exiting. Either is the end of input.
        finally:
            self._end()

    async def receive(self) -> SessionMessage:
        while True:
            # Read before the backlog, to which the reader adds before it sets this.
            ended = self._ended
            if not self._backlog:
                if ended and not self._unanswered:
                    raise anyio.EndOfStream
                await self._changed.wait()
                self._changed.clear()
            elif not self._opened and self._opens_without_handshake(self._backlog[0][0]):
                self._unanswered += 1
                return SessionMessage(_OWN_HANDSHAKE)
            elif taken := self._take():
                return taken

    async def send(self, item: SessionMessage) -> None:
        message = item.message
        is_answer = isinstance(message, JSONRPCResponse | JSONRPCError)
        try:
            if getattr(message, "id", None) != _OWN_HANDSHAKE.id:
                self._write(message.model_dump_json(by_alias=True, exclude_unset=True).encode() + b"\n")
        finally:
            if is_answer:
                await self._mark_answered()

    def _opens_without_handshake(self, message: Message | Refusal) -> bool:
        if isinstance(message, Refusal) or not _is_request(message):
            return False
        self._opened = True
        return message["method"] != "initialize" and not _names_its_version(message)

    def _take(self) -> SessionMessage | None:
        with self._room:
            message, size = self._backlog.popleft()
            self._backlog_bytes -= size
            self._room.notify()
        if isinstance(message, Refusal):
            self._write(encode_message(message.reply))
            return None
        try:
            if _is_request(message):
                request = JSONRPCRequest.model_validate(message)
                self._unanswered += 1
                return SessionMessage(request, self._on_cancel)
            if "method" in message:
                return SessionMessage(JSONRPCNotification.model_validate(message))
            return SessionMessage(jsonrpc_message_adapter.validate_python(message))
        except ValidationError:
            return None  # A malformed answer to a request of ours, which JSON-RPC does not answer in turn.

    async def _mark_answered(self) -> None:
        self._unanswered -= 1
        if self._ended:
            self._changed.set()

    def _write(self, data: bytes) -> None:
        rest = memoryview(data)
        try:
            with self._writing:
                while rest:
                    rest = rest[os.write(self._sink, rest) :]
        except OSError:
            self._end()

    def _end(self) -> None:
        self._ended = True
        self._wake()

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


def _is_request(message: Message) -> bool:
    return "method" in message and message.get("id") is not None


def _is_ping(message: Message) -> bool:
    return _is_request(message) and message["method"] == "ping" and not _names_its_version(message)


def _names_its_version(message: Message) -> bool:
    """Detect protocol 2026-07-28 and later, which has no handshake or ping, and a version in each request."""
    meta = (message.get("params") or {}).get("_meta")
    return isinstance(meta, dict) and PROTOCOL_VERSION_META_KEY in meta
