"""Runs one caller's calls in order of arrival, without letting a slow one hold up the rest."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import ExitStack
from typing import TypeVar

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
        """Await `prepare` when it is this call's turn, then run the work that it returns."""
        await self._calls.acquire()  # waiters are served in order
        with ExitStack() as turn:
            turn.callback(self._calls.release)
            work = await prepare()
            if not tool.slow:
                return work() if self._may_block else await anyio.to_thread.run_sync(work)
            asyncio.get_running_loop().call_later(HEAD_START_SECONDS, turn.close)
            if tool not in WORKSPACE:
                return await anyio.to_thread.run_sync(work)
            # Queries run side by side. An `execute` waits for every earlier statement, and later ones wait for it.
            earlier = [e for e, other in self._statements.items() if {tool.effect, other.effect} != {"reads"}]
            self._statements[done := asyncio.Event()] = tool
            try:
                for ended in earlier:
                    await ended.wait()
                return await anyio.to_thread.run_sync(work)
            finally:
                del self._statements[done]
                done.set()
