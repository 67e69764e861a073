"""Which project a memory is filed under."""

import asyncio
import json
import subprocess
from collections import Counter

import pytest
from mcp import Client, types

from tests.mcp_server.client import (
    reply_of,
    sdk_transport,
    serve,
    serve_http,
)
from tests.needs import program


@pytest.fixture
def repository(tmp_path):
    def make(name):
        folder = tmp_path / f"{name} clone"
        subprocess.run([program("git"), "init", "-q", folder], check=True)
        remote = f"https://me:password@git.example/team/{name}.git"
        subprocess.run([program("git"), "-C", folder, "remote", "add", "origin", remote], check=True)
        return folder

    return make


def project_of_a_new_memory(server):
    return server.call("remember", content="note").get("project")


def test_the_clients_roots_come_before_the_current_folder_and_may_change(tmp_path, repository):
    with serve(tmp_path / "home", cwd=repository("cwd"), roots=[tmp_path, repository("shop")]) as server:
        sent = [server.send("remember", content="first"), server.send("timeline")]
        (first,) = reply_of(server.answer(sent[1]))["entries"]
        assert (first["project"], first["client"]) == ("git.example/team/shop", "test client")

        for roots, project in (([repository("blog")], "blog"), ([], "cwd")):
            server.roots = roots
            server.notify("notifications/roots/list_changed")
            assert project_of_a_new_memory(server) == f"git.example/team/{project}"
        assert server.times_asked == 3


def test_a_client_that_announces_no_change_is_asked_each_time_until_it_falls_silent(
    tmp_path, repository, monkeypatch
):
    with serve(tmp_path / "home", roots=[], announces=False) as server:
        for name in ("shop", "café"):
            server.roots = [repository(name)]
            assert project_of_a_new_memory(server) == f"git.example/team/{name}"
        server.roots = None
        monkeypatch.setattr("mcp_server.roots.WAIT_SECONDS", 0.01)
        assert {project_of_a_new_memory(server) for _ in range(3)} == {"git.example/team/café"}
        assert server.times_asked == 3


def test_the_variable_overrides_the_roots(tmp_path, repository):
    with serve(tmp_path / "home", env={"MEMSEAL_PROJECT": "chosen"}, roots=[repository("shop")]) as server:
        assert project_of_a_new_memory(server) == "chosen"


def connect(server, folder, mode, name="sdk"):
    async def roots(_):
        return types.ListRootsResult(roots=[types.Root(uri=folder.as_uri())])

    info = types.Implementation(name=name, version="1")
    return Client(server, mode=mode, list_roots_callback=roots, client_info=info)


async def call(client, tool, **arguments):
    return json.loads((await client.call_tool(tool, arguments)).content[0].text)


def test_each_call_has_its_own_roots_in_the_newest_protocol(tmp_path, repository):
    folders = [repository("shop"), repository("blog")]

    async def next_roots(_):
        return types.ListRootsResult(roots=[types.Root(uri=folders.pop(0).as_uri())])

    async def find_projects():
        async with Client(sdk_transport(tmp_path), mode="auto", list_roots_callback=next_roots) as client:
            return [(await call(client, "remember", content="note"))["project"] for _ in range(2)]

    assert asyncio.run(find_projects()) == ["git.example/team/shop", "git.example/team/blog"]


def test_http_clients_never_get_each_others_project_or_name(tmp_path, repository):
    modes = {"shop": "legacy", "blog": "legacy", "wiki": "auto", "docs": "auto"}
    folders = {name: repository(name) for name in modes}

    async def run_all(url):
        connected = asyncio.Barrier(len(modes))

        async def write(name):
            async with connect(url, folders[name], modes[name], name) as client:
                await connected.wait()
                await asyncio.gather(*(call(client, "remember", content=f"{name} {n}") for n in range(5)))
                await connected.wait()
                return (await call(client, "timeline", limit=100))["entries"]

        return await asyncio.gather(*map(write, modes))

    with serve_http(tmp_path / "home", "--no-auth") as server:
        entries = asyncio.run(run_all(server.url))[0]
    labels = Counter((entry["content"].split()[0], entry["project"], entry["client"]) for entry in entries)
    assert labels == {(name, f"git.example/team/{name}", name): 5 for name in modes}


def test_an_http_client_in_a_plain_folder_is_not_given_the_servers_repository(tmp_path, repository):
    (notes := tmp_path / "notes").mkdir()

    async def remember(url):
        async with connect(url, notes, "auto") as client:
            return await call(client, "remember", content="note")

    with serve_http(tmp_path / "home", "--no-auth", cwd=repository("shop")) as server:
        reply = asyncio.run(remember(server.url))
    assert reply["status"] == "remembered" and "project" not in reply
