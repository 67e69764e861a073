"""JSON-RPC batches, which protocol 2025-03-26 alone has, and the mcp package lacks. Each member is served singly."""

import threading
from collections import defaultdict, deque
from collections.abc import Sequence
from dataclasses import dataclass

from mcp_server.jsonrpc import Message, Refusal, RequestId, encode_message, is_request

BATCH_VERSION = "2025-03-26"


@dataclass
class _Batch:
    answers: list[bytes]
    missing: int

    def encode(self) -> bytes:
        if self.missing or not self.answers:
            return b""
        return b"[" + b",".join(answer.strip() for answer in self.answers) + b"]\n"


class Batches:
    """Holds back the answers to a batch until it has them all. Each method returns what to write, if anything."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._waiting = defaultdict[RequestId | None, deque[_Batch]](deque)

    def open(self, members: Sequence[Message | Refusal]) -> bytes:
        ids = [each["id"] for each in members if not isinstance(each, Refusal) and is_request(each)]
        refused = [{"id": None} | each.reply for each in members if isinstance(each, Refusal)]
        batch = _Batch(list(map(encode_message, refused)), len(ids))
        with self._lock:
            for request_id in ids:
                self._waiting[request_id].append(batch)
            return batch.encode()

    def settle(self, request_id: RequestId | None, answer: bytes) -> bytes:
        """Take the answer to any request. That of a cancelled one is empty."""
        with self._lock:
            if request_id not in self._waiting:
                return answer
            batch = self._waiting[request_id].popleft()
            if not self._waiting[request_id]:
                del self._waiting[request_id]
            if answer:
                batch.answers.append(answer)
            batch.missing -= 1
            return batch.encode()
