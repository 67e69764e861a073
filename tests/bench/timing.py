"""Timing that a busy machine disturbs alike on both sides, and the least MCP client that can do it."""

import json
import os
import statistics
import subprocess
import time
from itertools import count
from pathlib import Path


def timed(run, *args):
    began = time.perf_counter()
    run(*args)
    return time.perf_counter() - began


def race(runners, rounds):
    """The median seconds of each runner, given as (function, calls a round). They take turns."""
    times = {name: [] for name in runners}
    for _ in range(rounds):
        for name, (run, calls) in runners.items():
            times[name] += (timed(run) for _ in range(calls))
    return {name: statistics.median(each) for name, each in times.items()}


class CallFailedError(Exception):
    pass


class Server:
    """An MCP server over stdio, once it has answered `initialize`."""

    def __init__(self, args, place, **variables):
        self._ids = count(1)
        self._log = place.folder / "server.log"
        with self._log.open("wb") as log:
            self._process = subprocess.Popen(
                list(map(str, args)),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                env=place.env | variables,
                cwd=place.folder,
            )
        client = {"name": "bench", "version": "1"}
        self._request("initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo=client)
        self._send({"method": "notifications/initialized"})

    def __enter__(self):
        return self

    def __exit__(self, *raised):
        try:
            self._process.communicate(timeout=30)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()

    def call(self, tool, /, **arguments):
        """The text of the reply."""
        result = self._request("tools/call", name=tool, arguments=arguments)
        if result.get("isError"):
            raise CallFailedError(f"{tool}: {result}")
        return "".join(block["text"] for block in result["content"])

    def read_cpu_seconds(self):
        """The time that all its threads have used, so also for the indexing that follows a reply."""
        fields = Path(f"/proc/{self._process.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def list_tools(self):
        return self._request("tools/list")["tools"]

    def _request(self, method, **params):
        number = next(self._ids)
        self._send({"id": number, "method": method, "params": params})
        for line in self._process.stdout:
            if (answer := json.loads(line)).get("id") == number:
                if "result" not in answer:
                    raise CallFailedError(f"{method}: {answer}")
                return answer["result"]
        raise CallFailedError(f"the server ended:\n{self._log.read_text(errors='replace')}")

    def _send(self, message):
        self._process.stdin.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
        self._process.stdin.flush()
