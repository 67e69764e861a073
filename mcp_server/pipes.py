"""Standard input and output as lines of JSON-RPC. It needs no mcp package, so it can run while that loads.

One thread reads. It answers `ping` and the opening requests itself, and queues the rest.
"""

import os
import sys
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial

from mcp_server.batches import BATCH_VERSION, Batches
from mcp_server.jsonrpc import Message, Refusal, RequestId, encode_message, is_request, read_messages
from mcp_server.opening import Opening, names_its_version

# A client may send many calls before it reads any reply, so reading cannot wait for writing. This bounds it.
MAX_BACKLOG_BYTES = 64 * 1024 * 1024

# The id of a request that only opens the mcp package's side of the connection. Its answer is not sent.
OWN_ID = "memseal/initialize"

# These follow JSON-RPC, where an error about an unknown request has a null id. In later versions it has none.
_NULL_ID_VERSIONS = ("2024-11-05", "2025-03-26", "2025-06-18")


class Pipes:
    def __init__(
        self, source: int, sink: int, opening: Opening | None = None, ended: threading.Event | None = None
    ) -> None:
        """Start to read the descriptor `source`. `ended` is set when the input ends or the output breaks."""
        self.backlog: deque[tuple[Message | Refusal, int]] = deque()
        self.ended = ended or threading.Event()
        self.on_change: Callable[[], None] = lambda: None
        self._source, self._sink = source, sink
        self._opening = opening
        self._version: object = None  # the one that the client asked for
        self._batches = Batches()
        self._last_opening_answer: Future[None] | None = None
        self._backlog_bytes = 0
        self._room = threading.Condition()
        self._writing = threading.Lock()
        # The reader's answers have a thread of their own: it must never wait for a client that is not reading.
        self._answers = ThreadPoolExecutor(1, "answers")
        threading.Thread(target=self._read, name="stdin", daemon=True).start()

    def take(self) -> Message | Refusal:
        """Remove the oldest message from the backlog."""
        if self._last_opening_answer:
            self._last_opening_answer.result()  # so that no later answer overtakes it
        with self._room:
            message, size = self.backlog.popleft()
            self._backlog_bytes -= size
            self._room.notify()
        return message

    def answer(self, request_id: RequestId | None, data: bytes) -> None:
        """Write an answer, alone or with the rest of its batch. That of a cancelled request is empty."""
        self.write(self._batches.settle(request_id, data))

    def write(self, data: bytes) -> None:
        rest = memoryview(data)
        try:
            with self._writing:
                while rest:
                    rest = rest[os.write(self._sink, rest) :]
        except OSError:
            self._end()

    def _read(self) -> None:
        try:
            for message, size in read_messages(iter(partial(os.read, self._source, 1 << 16), b"")):
                self._route(message, size)
        except (OSError, RuntimeError):
            pass  # The pipe broke, or the process is exiting. Either is the end of input.
        finally:
            self._end()

    def _route(self, message: Message | Refusal, size: int) -> None:
        if not isinstance(message, Refusal):
            if not (is_request(message) and self._answer_early(message)):
                self._queue(message, size)
        elif message.batch and self._version == BATCH_VERSION:
            self._answers.submit(self.write, self._batches.open(message.batch))
            for member in message.batch:
                if not isinstance(member, Refusal):
                    self._route(member, size // len(message.batch))
        else:
            null_id = {"id": None} if self._version in _NULL_ID_VERSIONS else {}
            self._queue(Refusal(null_id | message.reply), size)

    def _answer_early(self, request: Message) -> bool:
        """Answer a request that needs no mcp package, and return whether it was one."""
        if request["method"] == "initialize":
            self._version = (request.get("params") or {}).get("protocolVersion")
        if request["method"] == "ping" and not names_its_version(request):
            self._send(request, {})
            return True
        if not self._opening or (result := self._opening.answer(request)) is None:
            self._opening = None
            return False
        is_first = not self._last_opening_answer
        self._last_opening_answer = self._send(request, result)
        if is_first:  # It tells the package the protocol version, and who the client is.
            self._queue(request | {"id": OWN_ID}, 0)
        return True

    def _send(self, request: Message, result: Message) -> Future[None]:
        answer = {"jsonrpc": "2.0", "id": request["id"], "result": result}
        return self._answers.submit(lambda: self.answer(request["id"], encode_message(answer)))

    def _queue(self, message: Message | Refusal, size: int) -> None:
        with self._room:
            self._room.wait_for(lambda: self._backlog_bytes < MAX_BACKLOG_BYTES)
            self._backlog_bytes += size
            self.backlog.append((message, size))
        self.on_change()

    def _end(self) -> None:
        self.ended.set()
        self.on_change()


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
