"""Runs one caller's calls in order of arrival, without letting one that is slow or locked out hold up the rest."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from typing import NoReturn, TypeVar

import anyio.from_thread
import anyio.to_thread

from ledger.errors import StorageError
from ledger.system.locks import on_wait
from mcp_server.tools import WORKSPACE, Tool

T = TypeVar("T")

# How long the calls behind a slow one wait for it. Most finish sooner, and then the order is exact.
HEAD_START_SECONDS = 0.25


class _Contended(BaseException):
    """Unwinds a call that would wait for a lock on the event loop. No `except Exception` on the way may stop it."""


@dataclass(eq=False)
class _Call:
    tool: Tool
    user: str
    # Closing it lets the next call start.
    turn: ExitStack
    # It has used up its head start, so later calls overtake it unless they must follow it.
    is_late: bool = False
    # It has waited that long for a lock, or follows a call that has.
    is_locked_out: bool = False
    done: asyncio.Event = field(default_factory=asyncio.Event)

    def must_follow(self, earlier: "_Call") -> bool:
        """A store's writes keep their order. Queries run side by side, but never beside an `execute`."""
        is_sql = self.tool in WORKSPACE
        if self.user != earlier.user or is_sql != (earlier.tool in WORKSPACE):
            return False
        if is_sql:
            return self.tool.effect != "reads" or earlier.tool.effect != "reads"
        return self.tool.effect != "reads" and earlier.tool.effect != "reads"


class Scheduler:
    def __init__(self, *, may_block: bool) -> None:
        # With one client there is nobody else to serve, so a quick call skips the hop to a thread and back.
        self._may_block = may_block
        self._turns = asyncio.Lock()
        self._running: list[_Call] = []

    async def run(
        self,
        tool: Tool,
        user: str,
        is_gone: Callable[[], bool],
        prepare: Callable[[], Awaitable[Callable[[], T]]],
    ) -> T:
        """Await `prepare` when it is this call's turn, then run the work that it returns.

        Quick work that finds a lock taken is run again on a thread, so it must take no lock after it commits.
        `is_gone` tells whether the client has left.
        """
        await self._turns.acquire()  # waiters are served in order
        with ExitStack() as turn:
            turn.callback(self._turns.release)
            work, call = await prepare(), _Call(tool, user, turn)
            earlier = [other for other in self._running if call.must_follow(other)]
            if self._may_block and not tool.slow and not earlier:
                on_wait.set(_raise_contended)  # Each request is a task, with a context of its own.
                with suppress(_Contended):
                    return work()
            self._running.append(call)
            try:
                return await self._run_on_thread(call, earlier, is_gone, work)
            finally:
                self._running.remove(call)
                call.done.set()

    async def _run_on_thread(
        self, call: _Call, earlier: list[_Call], is_gone: Callable[[], bool], work: Callable[[], T]
    ) -> T:
        loop = asyncio.get_running_loop()

        def check_wanted(waited: float) -> None:
            anyio.from_thread.check_cancelled()
            if waited >= HEAD_START_SECONDS:
                call.is_locked_out = True
                loop.call_soon_threadsafe(self._let_pass, call)
            # A script ends its input before it reads the answers, so a short wait is no reason to drop its call.
            if call.is_locked_out and is_gone():
                text = "The client left while this call waited for the store's lock. Call it again."
                raise StorageError(text, code="locked")

        def work_if_wanted() -> T:
            on_wait.set(check_wanted)
            check_wanted(0)
            return work()

        if call.tool.slow:
            loop.call_later(HEAD_START_SECONDS, self._let_pass, call)
        if any(other.is_late for other in earlier):
            self._let_pass(call)
        for other in earlier:
            await other.done.wait()
            call.is_locked_out |= other.is_locked_out
        return await anyio.to_thread.run_sync(work_if_wanted)

    def _let_pass(self, late: _Call) -> None:
        """Give up a call's turn, and that of any call that waits for it."""
        if late in self._running:
            for call in self._running[self._running.index(late) :]:
                if call is late or call.must_follow(late):
                    call.is_late = True
                    call.turn.close()


def _raise_contended(_: float) -> NoReturn:
    raise _Contended
