"""The answers that are given before the mcp package has loaded are the ones that it would give."""

import asyncio
import json
import sys
import threading
from copy import copy
from functools import cache

import anyio
import pytest
from mcp import Client, StdioServerParameters
from mcp.shared.message import SessionMessage
from mcp.types import JSONRPCRequest
from mcp.types.version import HANDSHAKE_PROTOCOL_VERSIONS, KNOWN_PROTOCOL_VERSIONS, MODERN_PROTOCOL_VERSIONS

from ledger.system.paths import find_paths
from mcp_server.ledgers import OpenStores
from mcp_server.opening import Opening
from mcp_server.options import read_options
from mcp_server.service import build_server
from tests.mcp_server.client import PATIENCE, StdioServer, environment, reply_of, serve

META = "io.modelcontextprotocol/"
LISTS = ("tools/list", "resources/list", "resources/templates/list")
UNKNOWN_VERSIONS = ("2024-10-07", "2099-01-01", "")
INFO = {"name": "n", "version": "1", "title": "t", "description": "d", "websiteUrl": "https://example.com"}
CAPABILITIES = {
    "roots": {"listChanged": True},
    "sampling": {"tools": {}},
    "elicitation": {"form": {"applyDefaults": True}},
    "experimental": {"x": {"y": 1}},
    "extensions": {"io.modelcontextprotocol/ui": {"mimeTypes": ["text/html"]}},
    "tasks": {"list": {}, "cancel": {}, "requests": {"sampling": {"createMessage": {}}}},
}


def hello(version):
    return "initialize", {"protocolVersion": version, "capabilities": CAPABILITIES, "clientInfo": INFO}


def modern(method, version):
    meta = {"protocolVersion": version, "clientCapabilities": CAPABILITIES, "clientInfo": INFO}
    return method, {"_meta": {META + name: value for name, value in meta.items()} | {"progressToken": 1}}


@pytest.fixture
def compare(tmp_path):
    """Return a function that checks one connection's early answers against the package's, and counts them."""

    @cache
    def build(*flags):
        options, paths = read_options(flags), find_paths(tmp_path / "data", tmp_path / "keys")
        opening = Opening(options.tools, paths)
        return opening, build_server(options, opening, OpenStores(options), paths.user, threading.Event())

    async def converse(requests, flags):
        unopened, server = build(*flags)
        opening, (method, params) = copy(unopened), requests[0]
        if copy(unopened).answer({"method": method, "params": params}) is None:
            return 0
        to_server, server_in = anyio.create_memory_object_stream(1)
        server_out, from_server = anyio.create_memory_object_stream(1)
        async with asyncio.timeout(PATIENCE), from_server, asyncio.TaskGroup() as tasks, to_server:
            tasks.create_task(server.run(server_in, server_out, server.create_initialization_options()))
            for count, (method, params) in enumerate(requests):
                message = {"jsonrpc": "2.0", "id": count, "method": method, "params": params}
                if (early := opening.answer(message)) is None:
                    return count
                await to_server.send(SessionMessage(JSONRPCRequest(**message)))
                answer = (await from_server.receive()).message.model_dump_json(exclude_unset=True)
                assert json.loads(answer) == {"jsonrpc": "2.0", "id": count, "result": early}, message
        return len(requests)

    return lambda *requests, flags=(): asyncio.run(converse(requests, flags))


@pytest.mark.parametrize("flags", [[], ["--allow-forget"], ["--tools", "recall"]])
@pytest.mark.parametrize("version", [*KNOWN_PROTOCOL_VERSIONS, *UNKNOWN_VERSIONS])
def test_each_version_that_the_package_supports_is_answered_early_and_no_other(compare, version, flags):
    handshake = [hello(version), *((method, None) for method in LISTS)]
    assert compare(*handshake, flags=flags) == (4 if version in HANDSHAKE_PROTOCOL_VERSIONS else 0)
    discovery = [modern(method, version) for method in ("server/discover", *LISTS)]
    assert compare(*discovery, flags=flags) == (4 if version in MODERN_PROTOCOL_VERSIONS else 0)


def test_requests_out_of_place_are_left_for_the_package(compare):
    old, new = HANDSHAKE_PROTOCOL_VERSIONS[-1], MODERN_PROTOCOL_VERSIONS[-1]
    assert compare(("tools/list", {})) == 0
    for request in (hello(old), modern("tools/list", new), ("server/discover", {}), ("prompts/list", {})):
        assert compare(hello(old), request) == 1
    for request in (hello(old), ("tools/list", {}), modern("ping", new)):
        assert compare(modern("tools/list", new), request) == 1


def spoil(value):
    """Yield copies of an object with one member, at any depth, removed, added or replaced."""
    for name in ("other", "cursor", "_meta", "icons", *value):
        yield {key: each for key, each in value.items() if key != name}
        for wrong in (None, True, 1, 1.5, "text", [], [None], {}, {"a": None}):
            yield value | {name: wrong}
        if isinstance(value.get(name), dict):
            yield from (value | {name: inner} for inner in spoil(value[name]))


@pytest.mark.parametrize(
    "requests",
    [
        [hello(HANDSHAKE_PROTOCOL_VERSIONS[-1])],
        [hello(HANDSHAKE_PROTOCOL_VERSIONS[-1]), ("tools/list", {"_meta": {"progressToken": 1}})],
        [modern("server/discover", MODERN_PROTOCOL_VERSIONS[-1])],
    ],
)
def test_a_spoiled_request_gets_the_packages_answer_or_none(compare, requests):
    *before, (method, params) = requests
    counts = {compare(*before, (method, each), flags=["--tools", "recall"]) for each in spoil(params)}
    assert counts == {len(before), len(requests)}


@pytest.mark.parametrize("version", HANDSHAKE_PROTOCOL_VERSIONS)
def test_a_usual_call_gets_the_answer_that_it_would_get_through_all_of_the_package(tmp_path, version):
    with serve(tmp_path, version=version) as server:
        memory = server.call("remember", content="café")
        usual = {"name": "verify", "arguments": {"id": memory["id"]}, "_meta": {"progressToken": 1}}
        for params in (usual, *spoil(usual)):
            short = server.request("tools/call", **params)
            # The package ignores this member, which makes the call unusual.
            assert server.request("tools/call", **params, unusual=1) | {"id": short["id"]} == short


# A server whose import of the mcp package or the store, or of what they need, waits until there is a file named "go".
HELD_BACK = """
import os, sys, time

class Gate:
    def find_spec(name, *_):
        while name in ("mcp", "mcp_types", "pydantic", "anyio", "apsw", "cryptography") and not os.path.exists("go"):
            time.sleep(0.01)

sys.meta_path.insert(0, Gate)
from mcp_server.main import main
sys.exit(main())
"""


def test_the_package_takes_over_a_connection_that_was_opened_without_it(tmp_path):
    server = StdioServer(tmp_path, command=[sys.executable, "-c", HELD_BACK])
    try:
        early = server.initialize("early bird").tools()
        stored = server.send("remember", content="sent while loading")
        assert server.request("ping")["result"] == {}
        (tmp_path / "go").touch()
        assert server.call("get_memory", id=reply_of(server.answer(stored))["id"])["client"] == "early bird"
        assert server.tools() == early
        assert not server.has_answered("memseal/initialize")
        assert server.close() == 0
    finally:
        server.kill()


@pytest.mark.parametrize(
    ("mode", "version"), [("legacy", HANDSHAKE_PROTOCOL_VERSIONS[-1]), ("auto", MODERN_PROTOCOL_VERSIONS[-1])]
)
def test_the_sdk_client_gets_the_tools_before_the_package_loads(tmp_path, mode, version):
    server = StdioServerParameters(
        command=sys.executable, args=["-c", HELD_BACK], env=environment(tmp_path), cwd=tmp_path
    )

    async def use():
        async with asyncio.timeout(PATIENCE), Client(server, mode=mode) as client:
            assert (await client.list_tools()).tools[0].name == "remember"
            (tmp_path / "go").touch()
            assert not (await client.call_tool("remember", {"content": "note"})).is_error
            return client.protocol_version

    assert asyncio.run(use()) == version
