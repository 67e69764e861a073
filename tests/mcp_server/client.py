"""Talks to a server, byte for byte as a client does.

with serve(tmp_path, "--allow-forget") as server:
    memory = server.call("remember", content="The build uses make.")
    assert server.code("verify") == "invalid_input"

`serve` and `serve_http` run it in this process. `start` and `start_http` run a real `memseal-mcp`, which costs over
a second: use those where signals, the standard streams, the log or a crash are the subject.
"""

import itertools
import json
import os
import queue
import re
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, chdir, contextmanager, suppress
from unittest import mock

COMMAND = [sys.executable, "-m", "mcp_server"]
SETTINGS = ("MEMSEAL_", "VMCP_", "DUCKPOND_", "XDG_", "CLAUDE_")
# Only there so that a hang fails a test. Nothing is judged by speed.
PATIENCE = 120


def environment(root, **variables):
    """Keep everything under `root`: the stores in data/ and the keys in keys/, as the `machine` fixture does."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(SETTINGS)}
    homes = dict.fromkeys(("HOME", "USERPROFILE", "APPDATA", "LOCALAPPDATA"), str(root))
    paths = {"MEMSEAL_DATA_DIR": str(root / "data"), "MEMSEAL_KEY_DIR": str(root / "keys")}
    merged = inherited | homes | paths | variables
    return {name: value for name, value in merged.items() if value is not None}


def wait_until(is_true):
    """Return the first true result."""
    for _ in range(PATIENCE * 100):
        if found := is_true():
            return found
        time.sleep(0.01)
    raise AssertionError("it never happened")


def request(request_id, method, **params):
    return {"jsonrpc": "2.0", "id": request_id, "method": method, "params": params}


def tool_call(request_id, tool, /, **arguments):
    return request(request_id, "tools/call", name=tool, arguments=arguments)


def line(message):
    return json.dumps(message).encode() + b"\n"


def reply_of(answer):
    """Return a tool's JSON reply from the whole JSON-RPC answer."""
    assert "result" in answer and not answer["result"].get("isError"), answer
    return json.loads(answer["result"]["content"][0]["text"])


def failure_of(answer):
    assert answer.get("result", {}).get("isError"), answer
    return answer["result"]["content"][0]["text"]


def code_of(answer):
    assert failure_of(answer)
    return answer["result"]["structuredContent"]["code"]


class Process:
    def __init__(self, root, flags, env, cwd=None, command=COMMAND):
        root.mkdir(parents=True, exist_ok=True)
        self.root = root
        self._log = tempfile.NamedTemporaryFile(dir=root, suffix=".log", delete=False)  # noqa: SIM115
        self.process = subprocess.Popen(
            [*command, *map(str, flags)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            env=environment(root, **(env or {})),
            cwd=cwd or root,
        )
        self._log.close()

    @property
    def stderr(self):
        with open(self._log.name, encoding="utf-8", errors="replace") as log:
            return log.read()

    def wait_for_log(self, pattern):
        """Wait until standard error matches."""
        for _ in range(PATIENCE * 20):
            if found := re.search(pattern, self.stderr):
                return found
            with suppress(subprocess.TimeoutExpired):
                self.process.wait(0.05)
                break
        raise AssertionError(f"the server never logged {pattern!r}:\n{self.stderr}")

    def kill(self):
        self.process.kill()
        self.process.wait()
        with suppress(OSError):
            self.process.stdin.close()
        for file in self.root.glob(f"keys/servers/*-{self.process.pid}-*.json"):
            with suppress(OSError):  # its socket lies outside `root`
                os.unlink(socket := json.loads(file.read_bytes())["path"])
                os.rmdir(os.path.dirname(socket))


class Client:
    """A client's end of two pipes."""

    stderr = ""

    def __init__(self, to_server, from_server):
        self.roots = None
        self.times_asked = 0
        self._to_server = to_server
        self._ids = itertools.count(1)
        self._early = {}
        self._lines = queue.SimpleQueue()
        threading.Thread(target=self._listen, args=(from_server,), daemon=True).start()

    def _listen(self, from_server):
        with from_server as lines:
            for raw in lines:
                self._lines.put(raw)
        self._lines.put(b"")

    def initialize(self, name="test client", roots=None, version="2025-11-25", announces=True):
        self.roots = roots
        answer = self.request(
            "initialize",
            protocolVersion=version,
            capabilities={} if roots is None else {"roots": {"listChanged": announces}},
            clientInfo={"name": name, "version": "1"},
        )
        self.notify("notifications/initialized")
        self.greeting = answer["result"]
        return self

    def write(self, raw):
        self._to_server.write(raw)
        self._to_server.flush()

    def notify(self, method, **params):
        self.write(line({"jsonrpc": "2.0", "method": method, "params": params}))

    def send(self, tool, /, **arguments):
        """Send a call without waiting, and return its id for `answer`."""
        request_id = next(self._ids)
        self.write(line(tool_call(request_id, tool, **arguments)))
        return request_id

    def answer(self, request_id):
        while request_id not in self._early:
            raw = self._lines.get(timeout=PATIENCE)
            assert raw, f"the server ended:\n{self.stderr}"
            message = json.loads(raw)
            if isinstance(message, list):
                self._early["batch"] = message
            elif message.get("method") == "roots/list":
                self.times_asked += 1
                if self.roots is None:
                    continue
                roots = [{"uri": root if isinstance(root, str) else root.as_uri()} for root in self.roots]
                self.write(line({"jsonrpc": "2.0", "id": message["id"], "result": {"roots": roots}}))
            else:
                self._early[message.get("id")] = message
        return self._early.pop(request_id)

    def has_answered(self, request_id):
        """Return whether its answer came before the last one that was waited for."""
        return request_id in self._early

    def request(self, method, **params):
        request_id = next(self._ids)
        self.write(line(request(request_id, method, **params)))
        return self.answer(request_id)

    def call(self, tool, /, **arguments):
        return reply_of(self.answer(self.send(tool, **arguments)))

    def failure(self, tool, /, **arguments):
        return failure_of(self.answer(self.send(tool, **arguments)))

    def code(self, tool, /, **arguments):
        """Return the code of a call that fails."""
        return code_of(self.answer(self.send(tool, **arguments)))

    def tools(self):
        return {tool["name"]: tool for tool in self.request("tools/list")["result"]["tools"]}


class StdioServer(Process, Client):
    def __init__(self, root, flags=(), env=None, cwd=None, command=COMMAND):
        Process.__init__(self, root, flags, env, cwd, command)
        Client.__init__(self, self.process.stdin, self.process.stdout)

    def close(self):
        """End the input, as a client does, and return the exit status."""
        self.process.stdin.close()
        return self.process.wait(PATIENCE)


@contextmanager
def _run_here(root, flags, env, cwd, descriptors=None):
    """Run a server on threads of this process, which has its environment and folder meanwhile. The block stops it."""
    from ledger.system.paths import find_paths
    from mcp_server import main
    from mcp_server.ledgers import OpenStores
    from mcp_server.options import read_options

    root.mkdir(parents=True, exist_ok=True)
    with mock.patch.dict(os.environ, environment(root, **(env or {})), clear=True), chdir(cwd or root):
        options = read_options(list(map(str, flags)))
        if options.user:
            os.environ["MEMSEAL_USER"] = options.user
        paths = find_paths(options.data_dir, options.key_dir, options.user)
        opening, ending = main.Opening(options.tools, paths, options.hooks), threading.Event()
        pipes = main.Pipes(*descriptors, opening, ending) if descriptors else None
        with ThreadPoolExecutor(1) as thread:
            served = thread.submit(main.serve, options, paths, opening, OpenStores(options), pipes, ending)
            yield served
        served.result()


class ServerInProcess(Client):
    def close(self):
        """End the input, as a client does, and wait until the server has closed its stores."""
        self._to_server.close()
        self.served.result(PATIENCE)


@contextmanager
def pipe_to_server(root, flags=(), env=None, cwd=None):
    """Yield the two ends of a stdio server that runs in this process, and a future for its end."""
    (source, to_server), (from_server, sink) = os.pipe(), os.pipe()
    try:
        with _run_here(root, flags, env, cwd, (source, sink)) as served, open(to_server, "wb") as writing:
            yield writing, open(from_server, "rb"), served  # noqa: SIM115
    finally:
        os.close(source)
        os.close(sink)


@contextmanager
def serve(root, *flags, env=None, cwd=None, **hello):
    """Yield an initialized stdio server that runs in this process."""
    with pipe_to_server(root, flags, env, cwd) as (writing, reading, served):
        server = ServerInProcess(writing, reading)
        server.root, server.served = root, served
        yield server.initialize(**hello)


@asynccontextmanager
async def sdk_transport(root):
    """Connect the mcp package's own client to a stdio server that runs in this process."""
    import anyio
    from mcp.shared.message import SessionMessage
    from mcp.types import jsonrpc_message_adapter

    to_client, received = anyio.create_memory_object_stream(100)
    sent, from_client = anyio.create_memory_object_stream(100)

    async def read(lines):
        while raw := await anyio.to_thread.run_sync(lines.readline, abandon_on_cancel=True):
            await to_client.send(SessionMessage(jsonrpc_message_adapter.validate_json(raw)))

    async def write(lines):
        async for item in from_client:
            lines.write(item.message.model_dump_json(by_alias=True, exclude_unset=True).encode() + b"\n")
            lines.flush()

    with pipe_to_server(root) as (writing, reading, _), to_client, received, sent, from_client:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(read, reading)
            tasks.start_soon(write, writing)
            yield received, sent
            tasks.cancel_scope.cancel()
    reading.close()


@contextmanager
def serve_http(root, *flags, env=None, cwd=None):
    """Yield a server that runs in this process, on a free loopback port; its address is `.url`."""
    import uvicorn

    started = queue.SimpleQueue()

    class Stoppable(uvicorn.Server):
        def run(self, sockets):
            self.root, self.url = root, f"http://127.0.0.1:{sockets[0].getsockname()[1]}/mcp"
            started.put(self)
            super().run(sockets)

    with (
        mock.patch.object(uvicorn, "Server", Stoppable),
        _run_here(root, ["-t", "http", "-p", "0", *flags], env, cwd),
    ):
        server = started.get(timeout=PATIENCE)
        try:
            yield server
        finally:
            server.should_exit = True


@contextmanager
def start(root, *flags, env=None, cwd=None, command=COMMAND, **hello):
    """Yield an initialized stdio server, which must end cleanly."""
    server = StdioServer(root, flags, env, cwd, command)
    try:
        yield server.initialize(**hello)
        assert server.close() == 0, server.stderr
        assert "--verbose" in flags or "Traceback" not in server.stderr, server.stderr
    finally:
        server.kill()


@contextmanager
def start_http(root, *flags, env=None, command=COMMAND):
    """Yield a server on a free loopback port; its address is `.url`."""
    server = Process(root, ["-t", "http", "-p", "0", *flags], env, command=command)
    try:
        server.url = server.wait_for_log(r"serving (http://\S+/mcp)")[1]
        yield server
        server.process.terminate()
        server.process.wait(PATIENCE)
        assert "--verbose" in flags or "Traceback" not in server.stderr, server.stderr
    finally:
        server.kill()
        server.process.stdout.close()
