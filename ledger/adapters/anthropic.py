"""The Anthropic SDK's memory tool. Its replies are word for word those of the SDK's own, which models know."""

import asyncio
import re
from collections.abc import Callable, Sequence
from functools import wraps
from itertools import accumulate, pairwise
from typing import Any, TypeVar

from ledger.adapters import explain_missing

try:
    from anthropic.lib.tools import ToolError
    from anthropic.tools.memory import BetaAbstractMemoryTool, BetaAsyncAbstractMemoryTool
    from anthropic.types import beta
except ImportError as error:
    raise explain_missing("anthropic") from error

from ledger.adapters.anthropic_files import ROOT, Files, Path, parse_path
from ledger.api import KeyedItem, Ledger
from ledger.errors import InputError

C = TypeVar("C")

_DEPTH = 2
_AROUND = 2
"""How many lines an edit's reply shows on either side."""
_FOLDER_BYTES = 4096


def _command(**types: type) -> Callable[[Callable[[Any, C], str]], Callable[[Any, C], str]]:
    """Check a command's arguments, which the SDK does not. Run it again if another process changed its files."""

    def decorate(method: Callable[[Any, C], str]) -> Callable[[Any, C], str]:
        @wraps(method)
        def run(self: Any, command: C) -> str:
            for name, kind in types.items():
                if not isinstance(getattr(command, name, None), kind):
                    raise ToolError(
                        f"The command {method.__name__} needs `{name}`, of the type {kind.__name__}."
                    )
            while True:
                try:
                    return method(self, command)
                except InputError as error:
                    if error.code != "not_confirmed":
                        raise ToolError(f"memory: {error}") from error

        return run

    return decorate


class MemsealMemoryTool(BetaAbstractMemoryTool):
    """A memory tool whose files have every version signed. Each view has a receipt.

    :param prefix: Put before every path, such as `customers/42`. The model can reach nothing outside it.
    """

    def __init__(
        self,
        ledger: Ledger,
        *,
        prefix: str = "",
        cache_control: beta.BetaCacheControlEphemeralParam | None = None,
    ) -> None:
        super().__init__(cache_control=cache_control)
        self._files = Files(ledger, prefix)

    @_command(path=str)
    def view(self, command: beta.BetaMemoryTool20250818ViewCommand) -> str:
        path = parse_path(command.path)
        span = command.view_range or []
        if not isinstance(span, list) or not all(isinstance(number, int) for number in span):
            raise ToolError("`view_range` must be two line numbers, such as [1, 20].")
        if file := self._files.find(path, is_shown=True):
            return _show_file(path, file["value"], span)
        if not self._files.is_folder(path):
            raise _missing(path)
        lines = [
            f"Here're the files and directories up to {_DEPTH} levels deep in {path.given}, excluding hidden items:",
            f"{_format_size(_FOLDER_BYTES)}\t{path.given}",
        ]
        for names, size in self._files.list_sizes(path, _DEPTH):
            shown = "/".join([ROOT, *names])
            lines.append(
                f"{_format_size(_FOLDER_BYTES)}\t{shown}/"
                if size is None
                else f"{_format_size(size)}\t{shown}"
            )
        return "\n".join(lines)

    @_command(path=str, file_text=str)
    def create(self, command: beta.BetaMemoryTool20250818CreateCommand) -> str:
        self._files.create(parse_path(command.path), command.file_text)
        return f"File created successfully at: {command.path}"

    @_command(path=str, old_str=str, new_str=str)
    def str_replace(self, command: beta.BetaMemoryTool20250818StrReplaceCommand) -> str:
        file, old = self._require_file(command.path, is_shown=True), command.old_str
        text: str = file["value"]
        if old not in text:
            raise ToolError(
                f"No replacement was performed, old_str `{old}` did not appear verbatim in {command.path}."
            )
        numbers = _find_lines(text, old)
        if text.count(old) > 1:
            raise ToolError(
                f"No replacement was performed. Multiple occurrences of old_str `{old}` in lines: "
                f"{', '.join(map(str, numbers))}. Please ensure it is unique"
            )
        edited = text.replace(old, command.new_str)
        self._files.rewrite(file, edited)
        snippet = _number_lines(edited.split("\n"), numbers[0] - _AROUND, numbers[0] + _AROUND)
        return (
            "The memory file has been edited. Here is the snippet showing the change (with line numbers):\n"
            + snippet
        )

    @_command(path=str, insert_line=int, insert_text=str)
    def insert(self, command: beta.BetaMemoryTool20250818InsertCommand) -> str:
        file, at = self._require_file(command.path, is_shown=False), command.insert_line
        lines = file["value"].removesuffix("\n").split("\n") if file["value"] else []
        if not 0 <= at <= len(lines):
            raise ToolError(
                f"Invalid `insert_line` parameter: {at}. It should be within the range [0, {len(lines)}]."
            )
        edited = "\n".join([*lines[:at], command.insert_text.rstrip("\n"), *lines[at:]])
        self._files.rewrite(file, edited.removesuffix("\n") + "\n")
        return f"The file {command.path} has been edited."

    @_command(path=str)
    def delete(self, command: beta.BetaMemoryTool20250818DeleteCommand) -> str:
        if not self._files.remove(parse_path(command.path)):
            raise ToolError(f"The path {command.path} does not exist")
        return f"Successfully deleted {command.path}"

    @_command(old_path=str, new_path=str)
    def rename(self, command: beta.BetaMemoryTool20250818RenameCommand) -> str:
        self._files.move(command.old_path, command.new_path)
        return f"Successfully renamed {command.old_path} to {command.new_path}"

    def clear_all_memory(self) -> str:
        """Delete every file. Their versions stay in the log; `Ledger.forget_many(prefix=…)` erases them."""
        self._files.clear()
        return "All memory cleared"

    def _require_file(self, given: str, *, is_shown: bool) -> KeyedItem:
        path = parse_path(given)
        if file := self._files.find(path, is_shown=is_shown):
            return file
        raise path.refuse("not a regular file") if self._files.is_folder(path) else _missing(path)


class AsyncMemsealMemoryTool(BetaAsyncAbstractMemoryTool):
    """`MemsealMemoryTool` for `AsyncAnthropic`. Each command runs on a thread."""

    def __init__(
        self,
        ledger: Ledger,
        *,
        prefix: str = "",
        cache_control: beta.BetaCacheControlEphemeralParam | None = None,
    ) -> None:
        super().__init__(cache_control=cache_control)
        self._tool = MemsealMemoryTool(ledger, prefix=prefix)

    async def _run(self, command: beta.BetaMemoryTool20250818Command) -> str:
        return str(await asyncio.to_thread(self._tool.execute, command))

    view = create = str_replace = insert = delete = rename = _run

    async def clear_all_memory(self) -> str:
        return await asyncio.to_thread(self._tool.clear_all_memory)


def _missing(path: Path) -> ToolError:
    return ToolError(f"The path {path.given} does not exist. Please provide a valid path.")


def _show_file(path: Path, text: str, span: Sequence[int]) -> str:
    lines = text.split("\n")
    first, last = span if len(span) == 2 else (1, -1)
    shown = _number_lines(lines, first, len(lines) if last == -1 else last)
    return f"Here's the content of {path.given} with line numbers:\n{shown}"


def _number_lines(lines: list[str], first: int, last: int) -> str:
    first = max(first, 1)
    return "\n".join(f"{number:6}\t{line}" for number, line in enumerate(lines[first - 1 : last], first))


def _find_lines(text: str, needle: str) -> list[int]:
    """Return the line number of each place where the needle starts, also where two overlap."""
    starts = [found.start() for found in re.finditer(f"(?={re.escape(needle)})", text)]
    breaks = (text.count("\n", *between) for between in pairwise([0, *starts]))
    return [count + 1 for count in accumulate(breaks)]


def _format_size(size: int) -> str:
    for unit, scale in (("M", 1 << 20), ("K", 1 << 10)):
        if size >= scale:
            return f"{size / scale:.1f}{unit}" if size % scale else f"{size // scale}{unit}"
    return f"{size}B"
