"""`MemsealMemoryTool` beside the SDK's own `BetaLocalFilesystemMemoryTool`."""

import asyncio
import random
import re
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from anthropic.lib.tools import ToolError
from anthropic.tools.memory import BetaLocalFilesystemMemoryTool

from ledger.adapters.anthropic import AsyncMemsealMemoryTool, MemsealMemoryTool
from tests.needs import SOAK

NAMES = ["a", "b", "a.md", "A", "é", "e\u0301", ".hid", "..", ".", "", "a b", "%2e", "x\\y", 'q"', "bad\n"]
TEXTS = ["", "a", "aa", "aaa\n", "\n", "one\r\ntwo\r\n", "1\n2\n3\n4\n5\n6\n7", "\0🙂\u2028", "x" * 1500, "4"]


def answer(tool, **command):
    try:
        # A folder's size is the file system's.
        return re.sub(r"(?m)^\S+(\t.*/$)|(?<=hidden items:\n)\S+", r"\1", tool.call(command))
    except ToolError as error:
        return f"Error: {error}"


def choose_command(rng):
    def choose_path():
        names = rng.choices(NAMES[: rng.choice([2, 3, len(NAMES)])], k=rng.choice([0, 1, 1, 1, 2, 2, 3]))
        return "/".join([rng.choice(["/memories"] * 30 + ["/etc", "/memoriesa"]), *names])

    path, text, number = choose_path(), rng.choice(TEXTS), rng.randint(-2, 8)
    return rng.choice([
        *[{"command": "create", "path": path, "file_text": text}] * 2,
        {"command": "view", "path": path},
        {"command": "view", "path": path, "view_range": [number, rng.randint(-2, 8)]},
        {"command": "str_replace", "path": path, "old_str": text, "new_str": rng.choice(TEXTS)},
        {"command": "insert", "path": path, "insert_line": number // 2, "insert_text": text},
        {"command": "delete", "path": path},
        {"command": "rename", "old_path": path, "new_path": choose_path()},
    ])  # fmt: skip


@pytest.mark.skipif(sys.platform != "linux", reason="the reference folds names as its file system does")
@pytest.mark.parametrize("seed", range(20 if SOAK else 1))
def test_random_commands_agree_with_the_reference(ledger, tmp_path, seed):
    rng, ours = random.Random(seed), MemsealMemoryTool(ledger, prefix="c/1" if seed % 2 else "")
    theirs = BetaLocalFilesystemMemoryTool(str(tmp_path / "reference"))
    for step in range(1000 if SOAK else 200):
        command = choose_command(rng)
        said = answer(ours, **command)
        if "EINVAL" in said:  # the reference first creates the folders on the way, and leaves them
            command["new_path"] = command["old_path"] + "/within"
            said = answer(ours, **command)
        assert said == answer(theirs, **command), (step, command)
    assert ours.clear_all_memory() == theirs.clear_all_memory() and ledger.keys() == []


def test_no_path_leaves_its_root_and_bad_arguments_are_errors(ledger):
    ledger.put("c/10/memories/x", "Bob's"), ledger.put("c/1/plan", "gold")
    tool = MemsealMemoryTool(ledger, prefix="c/1")
    for path in (
        "/memories/../plan",
        "/memories/a/../../../10/memories/x",
        "/memories..",
        "plan",
        "/memories/\ud800",
    ):
        for command in ("view", "delete", "create"):
            assert answer(tool, command=command, path=path, file_text="x").startswith("Error")
    for command in (
        {"command": "view"},
        {"command": "view", "path": "/memories", "view_range": "1-2"},
        {"command": "create", "path": "/memories/a", "file_text": 5},
        {"command": "create", "path": "/memories/a", "file_text": "x" * 2**20},
        {"command": "create", "path": "/memories" + "/a" * 600, "file_text": "x"},
    ):
        assert answer(tool, **command).startswith("Error")
    assert ledger.keys() == ["c/1/plan", "c/10/memories/x"]


def test_edits_at_once_lose_none_and_only_what_is_shown_has_a_receipt(ledger):
    tool, path = MemsealMemoryTool(ledger), "/memories/d/notes"
    tool.call({"command": "create", "path": "/memories/old", "file_text": ""})
    tool.call({"command": "rename", "old_path": "/memories/old", "new_path": path})
    with ThreadPoolExecutor(4) as threads:
        commands = [
            {"command": "insert", "path": path, "insert_line": 0, "insert_text": n} for n in "12345678"
        ]
        list(threads.map(tool.call, commands))
    assert ledger.receipts()["count"] == 0
    shown = asyncio.run(AsyncMemsealMemoryTool(ledger).call({"command": "view", "path": path}))
    assert sorted(re.findall(r"\t(\d)", shown)) == list("12345678")
    versions = ledger.recall("", prefix=path, include_archived=True)["entries"]
    assert {version["via"] for version in versions} == {"agent"}
    assert len(versions) == 9 and ledger.receipts()["receipts"][-1]["shown"] == [versions[0]["id"]]
