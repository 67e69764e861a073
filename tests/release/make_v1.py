"""Writes what a release leaves on disk: a store, its key directory, a sync folder and bundles.

python -m tests.release.make_v1 FOLDER

fixtures/v1 was made this way, and is never made again: later releases must open those very bytes.
"""

import json
import shutil
import sys
import tempfile
from pathlib import Path

import pytest
from ledger.keydir import tokens

from ledger import Ledger
from tests.clock import WEEK, Clock
from tests.needs import FIXTURES
from tests.release.state import state_of


def export(ledger, path, **options):
    with path.open("wb") as out:
        ledger.export(out, **options)
    return path


def write_history(laptop, desktop, ana, clock, folder, scratch):
    laptop.import_file(FIXTURES / "samples" / "verifiable-memory-mcp" / "memory.db")
    old = laptop.remember("Staging deploys on Mondays", ["deploy"], category="decision")["id"]
    new = laptop.remember("Staging deploys on Tuesdays", ["deploy"], type="episodic", supersedes=old)["id"]
    liked = laptop.remember("Answer briefly", type="preference")["id"]
    doubted = laptop.remember("The cache is Redis", type="context")["id"]
    secret = laptop.remember("This one is erased")["id"]
    correction = laptop.log_correction(
        "Edited a migration", "Add a new one", lesson="They have run", category="db"
    )["id"]
    laptop.create_antipattern(correction_id=correction)
    laptop.relate(new, doubted, "supports")
    laptop.recall("staging")
    laptop.flush()
    (folder / "bundles" / "earlier.checkpoint").write_bytes(laptop.checkpoint().encode())
    clock.move(2 * WEEK)
    laptop.decay_fitness()
    laptop.reinforce(liked)
    laptop.deprecate(doubted)
    laptop.archive_low_fitness(threshold=0.5)
    with laptop._space.store.write() as writer:
        writer.append({"op": "from-a-later-release", "anything": [1, {"at": None}]})

    picked = ana.remember("Ana's picked memory")["id"]
    laptop.import_file(export(ana, scratch / "picked.json", ids=[picked]), trust=[ana.key()])
    laptop.trust_add(ana.key(), name="ana")
    ana.remember("Ana's shared memory")
    desktop.remember("Written on the desktop")
    for one, other in ((laptop, desktop), (desktop, laptop)):
        one.trust_add(other.key(), own=True)
    for each in (ana, laptop, desktop):
        each.sync(folder / "sync")
    desktop.reinforce(new)
    desktop.forget(secret)
    laptop.recover()
    laptop.remember("Written under the second key")
    for each in (desktop, laptop):
        each.sync()
    laptop.sync_off()
    laptop.execute("CREATE TABLE todo (task TEXT); INSERT INTO todo VALUES ('rotate the keys')")
    return new


def make(folder, write_history=write_history):
    (folder / "bundles").mkdir(parents=True)
    with tempfile.TemporaryDirectory() as name, pytest.MonkeyPatch.context() as patch:
        scratch, clock = Path(name), Clock(patch)
        clock.move(-2 * WEEK)
        laptop = Ledger(
            folder / "data", folder / "keys", project="example.org/acme/shop", client="a client", agent=True
        )
        desktop, ana = (
            Ledger(scratch / who / "data", scratch / who / "keys", project="") for who in ("desktop", "ana")
        )
        with laptop, desktop, ana:
            chosen = write_history(laptop, desktop, ana, clock, folder, scratch)
            earlier = folder / "bundles" / "earlier.checkpoint"
            for kind, options in {
                "complete": {"everyone": True, "extends": earlier},
                "compact": {"everyone": True, "compact": True},
                "incremental": {"extends": earlier, "new_only": True, "compact": True},
                "selection": {"ids": [chosen]},
            }.items():
                export(laptop, folder / "bundles" / f"{kind}.json", **options)
            (folder / "bundles" / "single.tlog-proof").write_bytes(laptop.prove(chosen).encode())
            expected = {
                "key": laptop.key(),
                "token": tokens.add(laptop.key_dir, "default", "for tests")[1],
                "signers": {
                    log["key"]: {"name": log["signer"], "own": log["own"]} for log in laptop.status()["logs"]
                },
                "memories": state_of(laptop),
            }
    (folder / "expected.json").write_text(
        json.dumps(expected, indent=1, ensure_ascii=False) + "\n", encoding="utf-8"
    )
    # These name this machine's folders, and a store opens without them.
    shutil.rmtree(folder / "keys" / "paths")
    next((folder / "keys").rglob("sync-notes.json")).unlink()


if __name__ == "__main__":
    make(Path(sys.argv[1]).resolve())
