"""Writes what release 3 leaves on disk: a paired machine in a team, both sync folders, and bundles.

python -m tests.release.make_v3 FOLDER

fixtures/v3 was made this way, and is never made again: later releases must open those very bytes. The makers of
fixtures/v1 and fixtures/v2 are in their releases' commits.
"""

import json
import shutil
import sys
import tempfile
from contextlib import ExitStack, closing
from pathlib import Path

import apsw
import pytest

from ledger import Ledger
from tests.audit.stamps.services import Authority, Relay, running
from tests.clock import WEEK, Clock
from tests.needs import FIXTURES
from tests.release.state import describe_whole
from tests.repositories import Repository
from tests.sync.teams.spaces import PROJECT, TEAM, admit, pair, settle, write

VALUE = {"plan": "Pro", "ratio": 0.1, "zero": -0.0, "large": 2**70, "none": None}


def write_in_checkout(laptop, shop):
    """Write the memories that know their files, their branch and their folder."""
    (shop.root / "CLAUDE.md").write_text("# Rules\n\nPrices are whole cents, and src/tax.py rounds them.\n")
    laptop.import_file(shop.root / "CLAUDE.md")
    shop.git("switch", "-qc", "feature/vat")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(shop.root / "web")
        with Ledger(laptop.data_dir, laptop.key_dir, agent=True, session="coding") as agent:
            agent.remember("The cart is in web/cart.ts", cues=["where is the basket?"], when=["web/**"])


def write_history(laptop, clock, folder):
    old = laptop.remember("Staging deploys on Mondays", ["deploy"], category="decision")["id"]
    laptop.remember("Main is frozen", expires="1d")
    (folder / "bundles" / "earlier.checkpoint").write_bytes(laptop.checkpoint().encode())
    clock.move(2 * WEEK)
    new = laptop.remember("Staging deploys on Tuesdays", ["deploy"], supersedes=old)["id"]
    laptop.decay_fitness()
    laptop.pin(
        [laptop.create_antipattern(content="Never force-push", when=["git push*"], private=True)["id"]]
    )
    laptop.log_correction("Skipped the linter", "Run it first")
    laptop.reinforce(new)
    laptop.deprecate(laptop.remember("The cache is Redis")["id"])
    laptop.archive([laptop.remember("The wiki is on the intranet")["id"]])
    laptop.edit(laptop.remember("Answer briefly", type="preference")["id"], tags=["style"])
    laptop.forget(laptop.remember("This one is erased")["id"])
    laptop.remember("The staging password is Tr0mb0ne-77x")
    laptop.scan_clear([laptop.remember("The demo password is Guest-2024x")["id"]])
    laptop.import_file(FIXTURES / "transcripts" / "claude.json")
    for key in ("cust/1/plan", "cust/1/gone", "cust/10/plan"):
        laptop.put(key, "the first version")
    laptop.put("cust/1/plan", VALUE)
    laptop.delete("cust/1/gone")
    laptop.forget_many(prefix="cust/10")
    laptop.project_off("acme/payroll")
    laptop.execute("CREATE TABLE todo (task TEXT); INSERT INTO todo VALUES ('rotate the keys')")


def export(ledger, path, **options):
    with path.open("wb") as out:
        ledger.export(out, **options)


def write_spaces(folder, scratch, stack):
    """Leave the laptop one memory behind each sync folder, with a machine that waits for approval."""
    patch = stack.enter_context(pytest.MonkeyPatch.context())
    patch.setenv("HOME", str(scratch))  # so that the signed paths start with `~`
    clock = Clock(patch)
    clock.move(-2 * WEEK)
    laptop, desktop, tablet, bo = (
        stack.enter_context(Ledger(home / "data", home / "keys", project="", session="first"))
        for home in (folder, *(scratch / who for who in ("desktop", "tablet", "bo")))
    )
    write_history(laptop, clock, folder)
    write_in_checkout(laptop, Repository.create(scratch / "store", "src/tax.py", "web/cart.ts"))
    laptop.sync(folder / "own", encrypt=True, machine="laptop")
    pair(laptop, desktop, "desktop")
    laptop.team_create(TEAM, folder / "team", projects=[PROJECT], person="ana")
    write(admit(laptop, bo, "bo"), "Deploys need a review")
    desktop.put("cust/2/plan", "Free")
    authority = Authority(scratch / "authority")
    laptop.timestamp(stack.enter_context(running(Relay(authority.answer).server)), cert=authority.cert)
    shutil.copy(authority.cert, folder)
    settle(laptop, desktop, bo)
    tablet.join(laptop.invite()["code"], own=True, machine="tablet")
    laptop.sync()
    export(laptop, folder / "bundles" / "complete.json", everyone=True, stamp=True)
    expected = {
        "key": laptop.key(),
        "signers": [log["key"] for log in laptop.status()["logs"]],
        "token": laptop.token_add("for tests")["token"],
    }
    write(desktop, "Waits in the personal folder")
    write(bo, "Waits in the team's folder")
    laptop.sync_off()
    laptop.sync_off(team=TEAM)
    return expected


def make(folder):
    (folder / "bundles").mkdir(parents=True)
    with tempfile.TemporaryDirectory() as scratch:
        with ExitStack() as stack:
            expected = write_spaces(folder, Path(scratch), stack)
        with Ledger(folder / "data", folder / "keys", project="", agent=True, session="audited") as agent:
            agent.recall("staging deploys")
        shutil.rmtree(folder / "keys" / "paths")  # it names this machine's folders
        copy = shutil.copytree(folder, Path(scratch, "copy"))
        with Ledger(copy / "data", copy / "keys", project="") as laptop:
            expected["whole"] = describe_whole(laptop)
    (folder / "expected.json").write_text(json.dumps(expected, indent=1) + "\n", encoding="utf-8")
    for state in folder.rglob("state.json"):  # these two name them too
        state.write_bytes(state.read_bytes().replace(bytes(folder), b"/shared"))
        state.with_name("sync-notes.json").unlink(missing_ok=True)
    for checkout in folder.rglob("checkouts/*"):  # and so do these
        checkout.write_text("/shared/store", encoding="utf-8")
    for wal in list(folder.rglob("ledger.db-wal")):
        with closing(apsw.Connection(str(wal.with_name("ledger.db")))) as db:
            db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
    for index in list(folder.rglob("index")):
        shutil.rmtree(index)  # it is rebuilt from the log, so its format is no promise
    for lock in folder.rglob("*lock"):
        lock.write_bytes(b"")  # each names the process that held it last


if __name__ == "__main__":
    make(Path(sys.argv[1]).resolve())
