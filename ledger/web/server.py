"""Starts the viewer: in the foreground for `memseal ui`, or beside an MCP server."""

import atexit
import socket
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress

from ledger.api import Ledger
from ledger.errors import InputError, MemsealError, StorageError, run
from ledger.system.hints import for_terminal
from ledger.system.paths import StorePaths, find_paths
from ledger.web import discovery, launcher
from ledger.web.auth import Access
from ledger.web.results import MaskedLedger


def run_viewer(ledger: Ledger, port: int, announce: Callable[[str], None]) -> None:
    """Announce and open the link. Serve until interrupted, unless this store's viewer is already running."""
    if link := discovery.find_link(_find_paths(ledger)):
        _report("This store's viewer is already running.")
        return _open(link, announce)
    with serving(ledger, port) as access, suppress(KeyboardInterrupt):
        if port not in (0, access.port):
            _report(f"Port {port} is not free, so the viewer took port {access.port}.")
        _report("Whoever has this link can read and change the store. Press Ctrl-C to stop.")
        _open(access.link, announce)
        while True:
            time.sleep(3600)  # unlike a wait on a lock, Ctrl-C ends this on Windows too


def start_beside(ledger: Ledger, port: int) -> None:
    """Serve in the background until the process ends. The link is not printed, since clients log stderr.

    Its audits share the process, and slow an agent's calls while they run.
    """
    ending, paths = threading.Event(), _find_paths(ledger)

    def serve() -> None:
        try:
            with serving(ledger, port) as access:
                message = f"memseal: the viewer is on port {access.port}. " + run("ui") + " to open it."
                _report(for_terminal(message, paths))
                ending.wait()
        except MemsealError as error:
            _report(for_terminal("memseal: the viewer did not start. " + error.message, paths))

    def stop() -> None:
        ending.set()
        thread.join(5)

    # One thread starts and stops the viewer, since the lock on its link belongs to the thread that took it.
    thread = threading.Thread(target=serve, name="memseal-viewer-owner", daemon=True)
    thread.start()
    atexit.register(stop)


@contextmanager
def serving(ledger: Ledger, port: int) -> Iterator[Access]:
    """Serve on a thread, through a separate `Ledger`, so that viewing does not count as an access."""
    import uvicorn

    from ledger.web.app import Viewer
    from ledger.web.auditor import Auditor

    with ExitStack() as stack:
        listener = stack.enter_context(_listen(port))
        access = Access(listener.getsockname()[1])
        stack.callback(launcher.remove_file, access.port)
        own = MaskedLedger(ledger)
        auditor = Auditor(stack.enter_context(own))
        stack.callback(auditor.close)
        # No access log, which would hold the secret.
        config = uvicorn.Config(
            Viewer(own, access, auditor).build_app(),
            log_config=None,
            access_log=False,
            lifespan="off",
            ws="none",
            proxy_headers=False,
            server_header=False,
            timeout_graceful_shutdown=1,
        )
        server = uvicorn.Server(config)
        thread = threading.Thread(target=server.run, args=([listener],), name="memseal-viewer", daemon=True)
        thread.start()
        stack.callback(thread.join, 3)
        stack.callback(setattr, server, "should_exit", True)
        try:
            stack.enter_context(discovery.announce(_find_paths(ledger), access.link))
        except OSError as error:
            _report(f"`memseal ui` will not find this viewer: cannot write its link ({error.strerror}).")
        yield access


def _listen(port: int) -> socket.socket:
    """Listen on loopback. If the port is taken, use any free one, since the link names it."""
    if not 0 <= port <= 65535:
        raise InputError(f"There is no port {port}. Choose one from 1 to 65535, or 0 for any that is free.")
    with suppress(OSError):
        return socket.create_server(("127.0.0.1", port))
    try:
        return socket.create_server(("127.0.0.1", 0))
    except OSError as error:
        raise StorageError(f"Cannot listen on 127.0.0.1: {error.strerror}. Allow it, and retry.") from error


def _find_paths(ledger: Ledger) -> StorePaths:
    return find_paths(ledger.data_dir, ledger.key_dir, ledger.user)


def _open(link: str, announce: Callable[[str], None]) -> None:
    announce(link)
    launcher.open_in_browser(link)


def _report(text: str) -> None:
    print(text, file=sys.stderr, flush=True)
