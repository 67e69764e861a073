"""The process in which statements run: a line of JSON in, a pickle out, until its input ends.

It is a process because SQLite's limit on memory is process-wide, and because only ending a process stops a
single slow function call. It enforces its own timeout, so it stops even if its parent has gone.
"""

import gc
import json
import os
import pickle
import signal
import sys
import threading
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import apsw

from ledger.errors import MemsealError
from ledger.memory.sql.limits import Limits, out_of_time
from ledger.memory.sql.statements import Call, run
from ledger.memory.store import Store
from ledger.system.paths import StorePaths

_GRACE_SECONDS = 0.2


def serve() -> None:
    gc.set_threshold(50_000)  # a scan makes many objects and no cycles
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent to handle
    for line in sys.stdin.buffer:
        request = json.loads(line)
        limits, (data_dir, key_dir, user) = Limits(**request["limits"]), request["paths"]
        apsw.hard_heap_limit(limits.memory)
        paths = StorePaths(Path(data_dir), Path(key_dir), user, user, is_default=False)
        index = request["index"] and Path(request["index"])
        with closing(Store(paths, read_only=True, index_folder=index)) as store:
            call = Call(store, limits, pickle.loads(bytes.fromhex(request["reader"])), **request["arguments"])
            response = _run_with_timeout(request["kind"], call)
        _send(response)


def _run_with_timeout(kind: str, call: Call) -> dict[str, Any]:
    done, lock = threading.Event(), threading.Lock()

    def watch() -> None:
        if done.wait(call.limits.seconds):
            return
        with lock, suppress(apsw.Error):
            if call.db and not done.is_set():
                call.db.interrupt()
        done.wait(_GRACE_SECONDS)
        with lock:
            if not done.is_set():
                with suppress(OSError):  # the parent may have gone
                    _send({"error": out_of_time(call.limits), "ending": True})
                os._exit(1)

    def stop_watching() -> None:
        with lock:
            done.set()

    call.before_commit = stop_watching  # so that "stopped" always means that nothing was changed
    threading.Thread(target=watch, daemon=True).start()
    try:
        return {"reply": run(kind, call)}
    except MemsealError as error:
        return {"error": error}
    finally:
        stop_watching()


def _send(response: dict[str, Any]) -> None:
    pickle.dump(response, sys.stdout.buffer)
    sys.stdout.buffer.flush()
