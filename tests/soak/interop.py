"""Other people's MCP clients against our server: the Inspector's command line and the conformance suite.

    python -m tests.soak.interop [FOLDER]

Needs Node 22 or later on PATH. It installs both from npm into FOLDER, or into a scratch folder, and talks
only to servers that it starts itself, on loopback.
"""

import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from mcp_server.tools import TOOLS
from tests.mcp_server.client import COMMAND, PATIENCE, environment, start_http

PACKAGES = ("@modelcontextprotocol/inspector@2", "@modelcontextprotocol/conformance@0.1")

# The other scenarios need a capability that we do not declare, or a tool or resource of the suite's own.
SCENARIOS = (
    "server-initialize",
    "ping",
    "tools-list",
    "resources-list",
    "server-sse-multiple-streams",
    "dns-rebinding-protection",
)


def run(root, *command):
    return subprocess.run(
        list(map(str, command)),
        env=environment(root),
        cwd=root,
        capture_output=True,
        text=True,
        timeout=PATIENCE,
    )


def inspect(inspector, root, target):
    """Yields each check's name, whether it passed, and what was printed."""

    def ask(*question):
        return run(root, inspector, "--cli", *target, "--method", *question)

    listed = ask("tools/list", "--strict")
    names = {tool["name"] for tool in json.loads(listed.stdout)["tools"]} if listed.returncode == 0 else set()
    yield "tools/list --strict", names == set(TOOLS) - {"forget"}, listed

    memory = ("content=Deploy on Tuesdays.", 'tags=["a","b"]', "type=preference")
    for name, question, expected in (
        ("remember", ("tools/call", "--tool-name", "remember", "--tool-arg", *memory), "remembered"),
        (
            "recall",
            ("tools/call", "--tool-name", "recall", "--tool-arg", "query=deploy", "limit=1"),
            "Tuesdays",
        ),
        ("resources/read", ("resources/read", "--uri", "memseal://briefing"), "Tuesdays"),
    ):
        done = ask(*question)
        yield name, done.returncode == 0 and expected in done.stdout, done


def checks(programs, scratch):
    inspector, conformance = (shutil.which(name, path=programs) for name in ("mcp-inspector", "conformance"))
    for era in ("legacy", "modern"):
        root = scratch / f"stdio-{era}"
        root.mkdir()
        entry = {"command": COMMAND[0], "args": COMMAND[1:], "env": environment(root)}
        (root / "mcp.json").write_text(json.dumps({"mcpServers": {"memseal": entry}}))
        target = ("--config", root / "mcp.json", "--server", "memseal", "--protocol-era", era)
        for name, passed, done in inspect(inspector, root, target):
            yield f"Inspector, stdio, {era}: {name}", passed, done

        with start_http(scratch / f"http-{era}", env={"MEMSEAL_TOKEN": "for-this-run"}) as server:
            target = (server.url, "--header", "Authorization: Bearer for-this-run", "--protocol-era", era)
            for name, passed, done in inspect(inspector, server.root, target):
                yield f"Inspector, HTTP, {era}: {name}", passed, done

    # The suite has no way to send a token.
    with start_http(scratch / "conformance", "--no-auth") as server:
        for scenario in SCENARIOS:
            done = run(server.root, conformance, "server", "--url", server.url, "--scenario", scenario)
            yield f"conformance: {scenario}", done.returncode == 0, done


def main():
    npm = shutil.which("npm") or sys.exit("This needs npm and Node 22 or later on PATH.")
    failures = 0
    with tempfile.TemporaryDirectory() as scratch:
        packages = Path(sys.argv[1] if sys.argv[1:] else scratch).resolve()
        subprocess.run(
            [npm, "install", "--silent", "--no-audit", "--prefix", packages, *PACKAGES], check=True
        )
        for name, passed, done in checks(packages / "node_modules" / ".bin", Path(scratch)):
            print("pass" if passed else "FAIL", name, flush=True)
            if not passed:
                failures += 1
                print(done.stdout[-2000:], done.stderr[-2000:], sep="\n")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
