"""`make demo`: an agent remembers, anyone checks the export, and edits to the database are caught.

It drives the real server through the MCP SDK's client, on a scratch store, and exits 1 if a step goes otherwise.
"""

import asyncio
import json
import subprocess
import sys
import tempfile
import textwrap
from contextlib import closing
from pathlib import Path

import apsw
from mcp import Client, StdioServerParameters

from tests.mcp_server.client import COMMAND, environment

ACCOUNT, OTHER_ACCOUNT = "account 4471-0093", "account 6666-1337"
MEMORIES = (
    {"content": "The billing service deploys from the release branch every Tuesday.", "tags": ["deploy"]},
    {"content": f"Supplier invoices are paid to {ACCOUNT}.", "tags": ["billing"]},
    {"content": "Prefer tabs in Makefiles and four spaces everywhere else.", "type": "preference"},
)
OLD_REFUNDS, NEW_REFUNDS = "Refunds come from account 1111.", "Refunds come from account 2222."
QUESTION = "Where are invoices paid?"
VERIFIER = [sys.executable, "-c", "from ledger.proof.verifier.main import main; raise SystemExit(main())"]


def say(text):
    print(textwrap.indent(text.rstrip(), "   "), flush=True)


def step(title):
    print(f"\n{title}", flush=True)


def run_verifier(bundle, key):
    done = subprocess.run([*VERIFIER, bundle, "--key", key], capture_output=True, text=True)
    say(
        f"$ memseal-verify {bundle.name} --key {key[:20]}...\n{done.stdout}{done.stderr}exit {done.returncode}"
    )
    return done.returncode


def edit_database(root, statement, params=()):
    with closing(apsw.Connection(str(root / "data" / "default" / "ledger.db"))) as database:
        database.set_busy_timeout(10_000)
        database.execute(statement, params)
        return database.changes()


async def story(client, root):
    """Yields whether each step went as it should."""

    async def call(tool, **arguments):
        result = await client.call_tool(tool, arguments)
        if result.is_error:
            raise RuntimeError(f"{tool} failed: {result.content[0].text}")
        return json.loads(result.content[0].text)

    step("1. The agent remembers. Each memory is a leaf of a Merkle tree, and each write signs the tree.")
    for memory in MEMORIES:
        reply = await call("remember", **memory)
        say(f"#{reply['index']} {reply['id']}  {memory['content']}")

    step(f"2. It recalls: {QUESTION!r} The answer is checked against the signature before it is shown.")
    best = (await call("recall", query=QUESTION, limit=1))["entries"][0]
    checks = (await call("verify", id=best["id"]))["checks"]
    say(f"{best['content']}\npassed: {', '.join(name for name, check in checks.items() if check['passed'])}")
    yield ACCOUNT in best["content"] and all(check["passed"] for check in checks.values())

    step("3. It exports a bundle. Anyone who has the public key can check it, with no store and no network.")
    bundle = Path((await call("export", toFile=True))["path"]).rename(root / "bundle.json")
    text = bundle.read_text(encoding="utf-8")
    key = json.loads(text)["key"]
    yield run_verifier(bundle, key) == 0

    step(f"4. Someone edits the bundle to say {OTHER_ACCOUNT}.")
    (root / "edited.json").write_text(text.replace(ACCOUNT, OTHER_ACCOUNT), encoding="utf-8")
    yield run_verifier(root / "edited.json", key) == 1

    step("5. Someone makes the same edit in the database, behind the running server's back.")
    edit_database(root, "UPDATE entries SET record = replace(record, ?, ?)", (ACCOUNT, OTHER_ACCOUNT))
    recalled, chain = await call("recall", query=QUESTION), await call("chain")
    say(f"recall withheld: {json.dumps(recalled.get('withheld'))}")
    say(f"chain: valid={chain['valid']}, failedAt={chain['failedAt']}")
    yield OTHER_ACCOUNT not in json.dumps([recalled, chain]) and "withheld" in recalled and not chain["valid"]

    step("6. The other memories still work.")
    best = (await call("recall", query="When do we deploy?", limit=1))["entries"][0]
    say(best["content"])
    yield best["content"] == MEMORIES[0]["content"]

    step("7. The agent replaces a memory. Someone deletes the record of that, to bring the old account back.")
    old = await call("remember", content=OLD_REFUNDS)
    await call("remember", content=NEW_REFUNDS, supersedes=old["id"])
    say(f"{OLD_REFUNDS}  ->  {NEW_REFUNDS}")
    say(statement := "DELETE FROM entries WHERE record ->> 'relation' = 'supersedes'")
    yield edit_database(root, statement) == 1
    shown = [entry["content"] for entry in (await call("recall", query="refunds"))["entries"]]
    history = await call("get_memory", id=old["id"])
    say(f"recall: {shown}\nthe old memory's history warns: {json.dumps(history.get('withheld'))}")
    yield shown == [NEW_REFUNDS] and "withheld" in history


async def main():
    with tempfile.TemporaryDirectory(prefix="memseal-demo-") as scratch:
        root = Path(scratch)
        print("Starting memseal-mcp on a scratch store, which is deleted afterwards.", flush=True)
        server = StdioServerParameters(command=COMMAND[0], args=COMMAND[1:], env=environment(root), cwd=root)
        async with Client(server) as client:
            outcomes = [outcome async for outcome in story(client, root)]
    if not all(outcomes):
        print("\nA step did not go as it should. Please report this, with the output above.")
        return 1
    print("\nEvery edit was caught, and the agent saw neither the altered text nor the old account.")
    return 0


if __name__ == "__main__":
    sys.exit(asyncio.run(main()))
