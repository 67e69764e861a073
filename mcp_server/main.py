"""The `memseal-mcp` command."""

import gc
import os
import signal
import sys
import threading
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from ledger.errors import MemsealError
from ledger.system.hints import for_terminal
from ledger.system.logs import log, log_to_stderr
from ledger.system.paths import StorePaths, find_paths
from mcp_server.opening import Opening
from mcp_server.options import Options, read_options, warn_of_ignored_variables
from mcp_server.pipes import Pipes, claim_standard_streams

if TYPE_CHECKING:
    from mcp_server.ledgers import OpenStores

FLUSH_SECONDS = 5


def main(argv: Sequence[str] | None = None) -> int:
    paths = None
    try:
        options = read_options(argv)
        log_to_stderr("memseal-mcp", verbose=options.verbose)
        warn_of_ignored_variables()
        if options.user:
            os.environ["MEMSEAL_USER"] = options.user  # the configured user, unlike those that calls name
        paths = find_paths(options.data_dir, options.key_dir, options.user)
        _run(options, paths)
    except MemsealError as error:
        log.debug("The server stopped (%s)", error.code, exc_info=True)
        print(f"memseal-mcp: {for_terminal(error.message, paths)}", file=sys.stderr)
        return error.exit_code
    except KeyboardInterrupt:
        return 130
    return 0


def _run(options: Options, paths: StorePaths) -> None:
    gc.set_threshold(50_000)  # imports and calls allocate many objects and few cycles, so collect rarely
    stores, ending = None, threading.Event()
    _exit_on_signals(ending, lambda: stores.prepare_exit() if stores else None)
    opening = Opening(options.tools, paths, options.hooks)
    pipes = None if options.http else Pipes(*claim_standard_streams(), opening, ending)

    # Threads answer the opening during this import, and those in `serve`.
    from mcp_server.ledgers import OpenStores

    stores = OpenStores(options)
    serve(options, paths, opening, stores, pipes, ending)


def serve(
    options: Options,
    paths: StorePaths,
    opening: Opening,
    stores: "OpenStores",
    pipes: Pipes | None,
    ending: threading.Event,
) -> None:
    """Serve until the clients have left, and close the stores. Signals and the standard streams are the caller's."""
    from ledger.api import ledger_for
    from mcp_server.service import build_server
    from mcp_server.stdio import serve_stdio

    try:
        spaces = stores.attach(paths.user)
        if options.ui_port is not None:
            from ledger.web.server import start_beside

            start_beside(ledger_for(spaces), options.ui_port)
        server = build_server(options, opening, stores, paths.user, ending)
        if options.http:
            from mcp_server.http import serve_http

            serve_http(server, options.http, paths.key_dir, paths.user)
        else:
            serve_stdio(server, pipes)
    finally:
        stores.close()


def _exit_on_signals(ending: threading.Event, flush: Callable[[], None]) -> None:
    """Save the access counts on a signal, then exit. Every acknowledged write and receipt is already on disk."""

    def flush_and_exit() -> None:
        ending.set()
        flushing = threading.Thread(target=flush, daemon=True)
        flushing.start()
        flushing.join(FLUSH_SECONDS)
        os._exit(0)

    # A handler interrupts the main thread, which may hold the store's lock. So it waits for nothing itself.
    for name in ("SIGTERM", "SIGINT", "SIGHUP", "SIGBREAK"):
        number = getattr(signal, name, None)
        if number and signal.getsignal(number) is not signal.SIG_IGN:  # As under nohup.
            signal.signal(number, lambda *_: threading.Thread(target=flush_and_exit).start())
