"""Runs one caller's calls in the order they came, without letting a slow one hold up the rest."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Self, TypeVar

import anyio.to_thread

from mcp_server.tools import WORKSPACE, Tool

T = TypeVar("T")

# How long the calls behind a slow one wait for it. Most finish sooner, and then the order is exact.
HEAD_START_SECONDS = 0.25


class Scheduler:
    def __init__(self, *, may_block: bool) -> None:
        # With one client there is nobody else to serve, so a quick call skips the hop to a thread and back.
        self._may_block = may_block
        self._calls = asyncio.Lock()
        self._statements: dict[asyncio.Event, Tool] = {}

    async def run(self, tool: Tool, prepare: Callable[[], Awaitable[Callable[[], T]]]) -> T:
        """Awaits `prepare` when this call's turn has come, then runs the work that it returns."""
        async with _Turn(self._calls) as turn:
            work = await prepare()
            if not tool.slow:
                return work() if self._may_block else await anyio.to_thread.run_sync(work)
            turn.end_after(HEAD_START_SECONDS)
            if tool not in WORKSPACE:
                return await anyio.to_thread.run_sync(work)
            # Queries run side by side. An `execute` waits for every earlier statement, and later ones wait for it.
            earlier = [
                ended for ended, other in self._statements.items() if {tool.effect, other.effect} != {"reads"}
            ]
            self._statements[done := asyncio.Event()] = tool
            try:
                for ended in earlier:
                    await ended.wait()
                return await anyio.to_thread.run_sync(work)
            finally:
                del self._statements[done]
                done.set()


class _Turn:
    """Holds a lock, whose waiters are served in order, until the block ends or its time is up."""

    def __init__(self, lock: asyncio.Lock) -> None:
        self._lock = lock
        self._ended = False

    async def __aenter__(self) -> Self:
        await self._lock.acquire()
        return self

    async def __aexit__(self, *_: object) -> None:
        self._end()

    def end_after(self, seconds: float) -> None:
        asyncio.get_running_loop().call_later(seconds, self._end)

    def _end(self) -> None:
        if not self._ended:
            self._ended = True
            self._lock.release()
