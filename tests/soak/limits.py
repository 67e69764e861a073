"""Passes each limit by far, in processes with 500 MB of address space, and times the refusal. Linux only.

python -m tests.soak.limits
"""

import gzip
import json
import subprocess
import sys
import tempfile
import threading
import time
from functools import partial
from pathlib import Path

from tests.mcp_server.client import StdioServer, environment
from tests.needs import program
from tests.proof.verifier.forge import ben

CAP = 500 << 20
MEGABYTE = b"x" * 1_000_000
OPENING = b'{"format":"verifiable-memory-bundle","version":"1","entries":[{"content":"'


def capped(name):
    # Otherwise glibc reserves 64 MB of address space for each thread, used or not.
    one_arena = [program("env"), "MALLOC_ARENA_MAX=1"]
    return [*one_arena, program("prlimit"), f"--as={CAP}", str(Path(sys.executable).with_name(name))]


def timed(what, call, expected):
    started = time.perf_counter()
    output = str(call())
    seconds = time.perf_counter() - started
    print(f"{seconds:5.2f} s  {what}")
    assert expected in output and "Traceback" not in output, output[:500]


def through_the_server(root):
    server = StdioServer(root, command=[*capped("memseal-mcp"), "--multi-user"]).initialize()

    def raw(what, pieces, expected):
        """The refusal may come while the line is still being sent."""
        sending = threading.Thread(target=lambda: [server.write(piece) for piece in (*pieces, b"\n")])
        sending.start()
        timed(what, lambda: server.answer(None), expected)
        sending.join()

    try:
        for number in range(100):
            server.call("remember", content=f"long {number} " + "word " * 20_000)
        timed("a text of 15 MiB", lambda: server.failure("remember", content="x" * (15 << 20)), "1 MiB")
        timed("100,000 tags", lambda: server.failure("remember", content="x", tags=["t"] * 100_000), "100")
        timed("a 10 MB label", lambda: server.failure("remember", content="x", category="c" * 10**7), "256")
        raw("a request nested 1,000,000 deep", [b"[" * 10**6], "32")
        raw("a request of 1 GB", [MEGABYTE] * 1000, "16 MiB")
        timed("a recall of 10 MB", lambda: server.call("recall", query="long", limit=-1).keys(), "nextCursor")
        endless = "WITH RECURSIVE n(x) AS (SELECT 1 UNION ALL SELECT x + 1 FROM n) SELECT count(*) FROM n"
        timed("an endless statement, allowed 5 s", lambda: server.failure("query", sql=endless), "5 seconds")
        for number in range(100):
            server.call("remember", content="x", userId=f"user{number}")
        timed("a hundredth store", lambda: len(server.call("listUsers")["users"]), "10")
        assert server.close() == 0
    finally:
        server.kill()


def through_files(root):
    with (root / "a 1 GB line").open("wb") as file:
        file.writelines([OPENING, *[MEGABYTE] * 1000])
    (root / "a gzip bomb of 10 GB").write_bytes(gzip.compress(OPENING) + gzip.compress(MEGABYTE * 10) * 1000)
    (root / "an item nested 1,000,000 deep").write_bytes(OPENING[:-1] + b"[" * 10**6)
    log = ben()
    bundle = log.export(compact=True)
    bundle["logs"][0]["checkpoint"] = log.signer.sign(f"{log.name}\n{2**60}\n{'A' * 43}=\n")
    (root / "a checkpoint of 2^60 leaves").write_text(json.dumps(log.sign(bundle)))

    def run(command, **options):
        done = subprocess.run(command, env=environment(root), capture_output=True, text=True, **options)
        assert done.returncode in (1, 2)
        return done.stdout + done.stderr

    for file in sorted(root.glob("a* *")):
        expected = "checkpoint" if "2^60" in file.name else "limit"
        for name, *words in (["memseal-verify"], ["memseal", "import", "--trust", str(log.signer.verifier)]):
            command = [*capped(name), *words, file]
            timed(f"{name} {' '.join(words[:1])}: {file.name}", partial(run, command), expected)
    with (root / "a 1 GB line").open("rb") as line:
        command = [*capped("memseal"), "remember", "-"]
        timed("memseal remember: 1 GB of input", partial(run, command, stdin=line), "1 MiB")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        through_files(Path(scratch))
        through_the_server(Path(scratch))
