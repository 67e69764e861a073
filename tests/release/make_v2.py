"""Writes fixtures/v2: version 1's history, and in `spaces/` a paired machine, a team, receipts and stamps.

python -m tests.release.make_v2 FOLDER

fixtures/v2 was made this way, and is never made again: later releases must open those very bytes.
"""

import json
import shutil
import subprocess
import sys
import tempfile
from contextlib import ExitStack, closing
from pathlib import Path

import apsw
from tests.stamps.services import Authority, Relay, Witness, running
from tests.teams.spaces import PROJECT, TEAM, admit, pair, settle, write

from ledger import Ledger
from ledger.api import ledger_for
from ledger.memory.author import Author
from ledger.memory.receipts import ReceiptDraft
from tests.mcp_server.client import environment
from tests.needs import FIXTURES
from tests.release import make_v1
from tests.release.state import state_of

REPLY = "The text of a reply"


def write_history(laptop, desktop, ana, clock, folder, scratch):
    chosen = make_v1.write_history(laptop, desktop, ana, clock, folder, scratch)
    laptop.undo_decay()
    laptop.import_file(FIXTURES / "samples" / "server-memory" / "memory.jsonl")
    laptop.sync(folder / "sync")
    laptop.sync_off()
    return chosen


def show(ledger, query):
    draft = ReceiptDraft("recall", Author("agent", "audited", "an editor", "warn"))
    ledger_for(ledger._space, PROJECT, None, None, draft).recall(query)
    ledger._space.issue(draft, REPLY, strict=True)


def write_spaces(folder, scratch, stack):
    """Leaves the laptop one memory behind each sync folder."""
    laptop, desktop, bo, cy, di = (
        stack.enter_context(Ledger(home / "data", home / "keys", project="", session="first"))
        for home in (folder, *(scratch / who for who in ("desktop", "bo", "cy", "di")))
    )
    laptop.sync(folder / "own", encrypt=True, machine="laptop")
    pair(laptop, desktop, "desktop")
    laptop.team_create(TEAM, folder / "team", projects=[PROJECT], person="ana")
    for name, member in (("bo", bo), ("cy", cy), ("di", di)):
        admit(laptop, member, name)
        write(member, f"Deploys need a review by {name}")
    di.team_leave(TEAM)
    laptop.sync()
    laptop.team_remove(TEAM, "cy")
    laptop.team_admin(TEAM, "bo", successor=True)

    authority, witness = Authority(scratch / "authority"), Witness(scratch)
    laptop.timestamp(stack.enter_context(running(Relay(authority.answer).server)), cert=authority.cert)
    witness.register(
        *laptop.witness_add(stack.enter_context(running(witness.make_server())), witness.key)["logKeys"]
    )
    shutil.copy(authority.cert, folder)

    rule = laptop.remember("Never force-push", when=["git push *--force*"], private=True, project=PROJECT)[
        "id"
    ]
    loose = laptop.remember("Builds run at night", project="acme/store")["id"]
    shelved = laptop.remember("The wiki is on the intranet")["id"]
    laptop.pin([rule, loose])
    laptop.unpin([loose])
    laptop.archive([shelved])
    laptop.project_merge("acme/store", "acme/market")
    laptop.mark_reviewed("corrections", [laptop.log_correction("Skipped the linter", "Run it first")["id"]])
    show(laptop, "deploys review force-push")
    make_v1.export(laptop, folder / "receipts.json", receipts=True, stamp=True)
    settle(laptop, desktop, bo)
    expected = {
        "key": laptop.key(),
        "keys": laptop.sync_keys(team=TEAM),
        "witness": witness.key,
        "reply": REPLY,
    }
    expected |= {
        "signers": [log["key"] for log in json.loads((folder / "receipts.json").read_bytes())["logs"]]
    }

    write(desktop, "Waits in the personal folder")
    write(bo, "Waits in the team's folder")
    laptop.sync_off()
    laptop.sync_off(team=TEAM)
    return expected


def queue_receipt(folder, scratch):
    event = {"hook_event_name": "SessionStart", "session_id": "queued", "cwd": str(scratch)}
    command = [sys.executable, "-m", "ledger.hook", "claude-code"]
    env = environment(folder, MEMSEAL_PROJECT=PROJECT)
    subprocess.run(command, input=json.dumps(event), text=True, env=env, check=True, capture_output=True)


def make(folder):
    make_v1.make(folder, write_history)
    spaces = folder / "spaces"
    with tempfile.TemporaryDirectory() as scratch:
        with ExitStack() as stack:
            expected = write_spaces(spaces, Path(scratch), stack)
        queue_receipt(spaces, scratch)
        shutil.rmtree(spaces / "keys" / "paths")  # it names this machine's folders
        copy = shutil.copytree(spaces, Path(scratch, "copy"))  # a read appends the receipt
        with Ledger(copy / "data", copy / "keys", project="") as laptop:
            expected["memories"] = state_of(laptop)
    (spaces / "expected.json").write_text(json.dumps(expected, indent=1) + "\n", encoding="utf-8")
    for state in spaces.rglob("state.json"):  # these two name them too
        state.write_bytes(state.read_bytes().replace(bytes(spaces), b"/shared"))
        state.with_name("sync-notes.json").unlink()
    for wal in list(spaces.rglob("ledger.db-wal")):  # a hook exits without closing the store
        with closing(apsw.Connection(str(wal.with_name("ledger.db")))) as db:
            db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
    for index in list(folder.rglob("index")):
        shutil.rmtree(index)  # it is rebuilt from the log, so its format is no promise
    for lock in folder.rglob("*lock"):
        lock.write_bytes(b"")  # each names the process that held it last


if __name__ == "__main__":
    make(Path(sys.argv[1]).resolve())
