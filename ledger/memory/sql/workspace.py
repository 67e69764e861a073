"""Runs one user's SQL in worker processes."""

import json
import pickle
import subprocess
import sys
import threading
from collections.abc import Mapping, Sequence
from concurrent.futures import Future, wait
from contextlib import suppress
from dataclasses import asdict
from typing import IO, Any, cast

from ledger.errors import InputError, MemsealError, StorageError
from ledger.memory.gate import PERSON, Reader
from ledger.memory.sql.limits import read_limits
from ledger.memory.sql.replies import ExecuteReply, QueryReply, SchemaReply
from ledger.memory.sql.values import to_json
from ledger.memory.store import Store
from ledger.system.files import make_private_folder
from ledger.system.locks import on_wait

Params = Sequence[Any] | Mapping[str, Any] | None

MAX_WORKERS = 4
"""How many statements of one user run at once. The others wait."""
_POLL_SECONDS = 0.02
_START = "import sys; sys.path[:] = sys.argv[1:]; from ledger.memory.sql.worker import serve; serve()"


class Workspace:
    """Safe to share between threads. One worker stays between calls, and holds no file open meanwhile."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._slots = threading.Semaphore(MAX_WORKERS)
        self._lock = threading.Lock()
        self._idle: subprocess.Popen[bytes] | None = None
        self._closed = False

    def query(
        self,
        sql: str,
        params: Params,
        reader: Reader,
        *,
        cursor: str | None = None,
        reply_chars: int | None = None,
    ) -> tuple[QueryReply, set[int]]:
        """Return the reply, and the positions of the memories whose text the statement read."""
        reply = self._call(
            "query", reader, sql=sql, params=_to_plain(params), cursor=cursor, reply_chars=reply_chars
        )
        return cast(QueryReply, reply), reply.pop("read")

    def execute(self, sql: str, params: Params, reader: Reader) -> ExecuteReply:
        if self._store.log.read_only or not self._store.log.exists():
            self._store.log.create()  # refuses if it is read-only, and otherwise creates the store
        with self._store.log.translate_errors():
            make_private_folder(self._store.log.folder)
        # Every project shares the tables, so an agent cannot copy its project's private memories into them.
        reader = reader._replace(project=None, folder=None, asked=reader.subject)
        return cast(ExecuteReply, self._call("execute", reader, sql=sql, params=_to_plain(params)))

    def schema(self) -> SchemaReply:
        return cast(SchemaReply, self._call("schema", PERSON))

    def close(self) -> None:
        with self._lock:
            worker, self._idle, self._closed = self._idle, None, True
        if worker:
            _stop(worker)

    def _call(self, kind: str, reader: Reader, **arguments: Any) -> Any:
        paths, index = self._store.log.paths, None
        # The index catches up here, outside the time limit.
        with suppress(MemsealError), self._store.index.read() as snapshot:
            index = str(self._store.index.file.folder) if snapshot.held else None
        request = {
            "kind": kind,
            "arguments": arguments,
            "limits": asdict(read_limits()),
            "paths": [str(paths.data_dir), str(paths.key_dir), paths.user],
            "index": index,
            "reader": pickle.dumps(reader).hex(),
        }
        try:
            line = json.dumps(request, default=_encode_blob).encode() + b"\n"
        except (TypeError, ValueError) as error:
            raise InputError(f"`params` is invalid: {error}. Pass text, numbers, bytes or null.") from None
        with self._slots:
            response = self._exchange(line)
        if "error" in response:
            raise response["error"]
        return response["reply"]

    def _exchange(self, line: bytes) -> Any:
        worker, reusable = self._acquire(), False
        assert worker.stdin and worker.stdout
        try:
            on_wait.get()(0)
            worker.stdin.write(line)
            worker.stdin.flush()
            response = _receive(worker.stdout)
            reusable = "ending" not in response
        except (OSError, EOFError, pickle.UnpicklingError):
            raise StorageError(
                "The SQL process ended without a reply, perhaps for lack of memory. "
                "Check whether the statement took effect, then try a smaller one."
            ) from None
        finally:
            if not (reusable and self._release(worker)):
                _stop(worker)
        return response

    def _acquire(self) -> subprocess.Popen[bytes]:
        with self._lock:
            worker, self._idle = self._idle, None
        if worker:
            if worker.poll() is None:
                return worker
            _stop(worker)
        try:
            return subprocess.Popen(
                [sys.executable, "-c", _START, *map(str, sys.path)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
            )
        except OSError as error:
            raise StorageError(f"Cannot start the SQL process: {error.strerror}. Try again.") from error

    def _release(self, worker: subprocess.Popen[bytes]) -> bool:
        with self._lock:
            if self._idle is None and not self._closed:
                self._idle = worker
            return self._idle is worker


def _receive(pipe: IO[bytes]) -> Any:
    """Wait for the worker's response. `on_wait` raises if the call is cancelled, and ending the worker rolls back."""
    response = Future[Any]()

    def read() -> None:
        try:
            response.set_result(pickle.load(pipe))
        except Exception as error:
            response.set_exception(error)

    threading.Thread(target=read, daemon=True).start()
    while not wait([response], _POLL_SECONDS).done:
        on_wait.get()(0)
    return response.result()


def _to_plain(params: Params) -> list[Any] | dict[str, Any] | None:
    if params is None or isinstance(params, Mapping):
        return params if params is None else dict(params)
    if isinstance(params, str | bytes) or not isinstance(params, Sequence):
        raise InputError("`params` must be a list for ?, even of one value, or an object for :name.")
    return list(params)


def _encode_blob(value: Any) -> Any:
    if not isinstance(value, bytes):
        raise TypeError(f"it contains a {type(value).__name__}")
    return to_json(value)


def _stop(worker: subprocess.Popen[bytes]) -> None:
    worker.kill()
    with suppress(OSError), worker:  # closes the pipes, and waits
        pass
