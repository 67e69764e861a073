"""Damages ledger.db, or one of the index's files, and then uses the store in every way.

Damage to ledger.db must cause no crash and show no altered text. Damage to the index must change no answer.

Each log gets 1 to 8 changed bytes in its used parts, or one time in ten is cut short. An audit, nine reads and two
writes follow, and one time in five `repair` or salvage. tests/store/index/damage.py has the damage to indexes.

python -m tests.soak.damage [TRIALS] [SEED]
"""

import faulthandler
import io
import json
import random
import shutil
import sys
import tempfile
import traceback
from collections import Counter
from pathlib import Path

from ledger import Ledger, MemsealError
from tests.store.edits import database
from tests.store.index.damage import Specimen

SHOWN = ("createdAt", "content", "tags", "type")
HANG_SECONDS = 120


def make_store(folder):
    with Ledger(folder / "data", folder / "keys", project="shop", agent=True) as store:
        ids = [
            store.remember(f"note {n} on topic{n % 5}" * (400 if n == 9 else 1), [f"t{n % 3}"])["id"]
            for n in range(24)
        ]
        ids.append(store.remember("a newer note", type="preference", supersedes=ids[1])["id"])
        ids.append(store.log_correction("a wrong note", "a right one", memory_id=ids[2])["id"])
        ids.append(store.create_antipattern(correction_id=ids[-1])["id"])
        store.recall("topic3")
        store.deprecate(ids[3])
        store.archive_low_fitness(threshold=0.6)
        store.forget(ids.pop(4))
        return {id: store.get_memory(id) for id in ids}, database(store)


def damaged(content, chance):
    if chance.random() < 0.1:
        return content[: chance.randrange(len(content))]
    changed = bytearray(content)
    for _ in range(chance.choice([1, 1, 1, 2, 8])):
        at = chance.randrange(len(content))
        while not any(content[max(0, at - 2) : at + 3]):  # free space is zeros, and changing it tests nothing
            at = chance.randrange(len(content))
        changed[at] ^= chance.choice([1 << chance.randrange(8), chance.randrange(1, 256)])
    return bytes(changed)


def exported(store):
    store.export(out := io.BytesIO())
    return json.loads(out.getvalue())


def use(store, truth, chance, to_restore):
    """Gives whether the audit found a fault. Anything but a MemsealError goes up, as does an altered memory."""
    id = chance.choice(list(truth))

    def attempt(call):
        try:
            reply = call()
        except MemsealError:
            return None
        for shown in reply.get("entries", [reply] if "content" in reply else []):
            if "unverified" not in shown and shown.get("content", "new") != "new":
                names = SHOWN if "source" in shown else (*SHOWN, "entryHash")  # a copy is linked anew
                assert all(shown[name] == truth[shown["id"]][name] for name in names), shown
        return reply

    report = attempt(store.audit)
    reads = [
        lambda: store.recall("note on topic3", tag=chance.choice([None, "t0"])),
        lambda: store.recall("opic"),
        lambda: store.timeline(include_content=True),
        lambda: store.get_memory(id),
        lambda: store.verify(id),
        lambda: exported(store),
        *chance.sample(
            [store.status, store.health_check, store.chain, store.briefing, store.get_correction_stats], 2
        ),
        *chance.sample(
            [store.list_memories, store.get_at_risk, lambda: store.check_antipatterns("wrong note")], 1
        ),
    ]
    writes = [
        lambda: store.reinforce(id),
        lambda: store.deprecate(id),
        store.decay_fitness,
        lambda: store.forget(id),
    ]
    for call in (*reads, lambda: store.remember("new"), chance.choice(writes)):
        attempt(call)
    if to_restore:
        if not attempt(store.repair) or not attempt(lambda: store.remember("new")):
            keys = [found["key"] for found in store.recover(salvage=True, dry_run=True)["keys"]]
            store.recover(salvage=True, accept_keys=keys)
        store.remember("new")
        assert attempt(reads[2])
    return not report or not report["valid"]


def damage_logs(trials, seed):
    outcomes = Counter()
    with tempfile.TemporaryDirectory() as scratch:
        folder, original = Path(scratch, "store"), Path(scratch, "original")
        truth, file = make_store(folder)
        shutil.copytree(folder, original)
        content = file.read_bytes()
        with Ledger(folder / "data", folder / "keys", project="shop") as store:
            assert not use(store, truth, random.Random(seed), to_restore=True), (
                "a fault was found before any damage"
            )
        for trial in range(trials):
            chance = random.Random(f"{seed}/{trial}")
            shutil.rmtree(folder)
            shutil.copytree(original, folder)
            file.write_bytes(damaged(content, chance))
            faulthandler.dump_traceback_later(HANG_SECONDS, exit=True)
            with Ledger(folder / "data", folder / "keys", project="shop") as store:
                try:
                    found = use(store, truth, chance, trial % 5 == 0)
                    outcomes[f"{file.name} {'reported' if found else 'not reported'}"] += 1
                except Exception as error:
                    if "Upgrade memseal" in str(error):  # the damage hit the schema's version
                        outcomes[f"{file.name} reported"] += 1
                    else:
                        outcomes["failed"] += 1
                        print(f"trial {trial}, {file.name}: {traceback.format_exc()}", flush=True)
    faulthandler.cancel_dump_traceback_later()
    print(f"{trials} damaged files: {dict(outcomes)}")
    assert not outcomes["failed"]


def damage_indexes(trials, seed):
    outcomes = Counter()
    with tempfile.TemporaryDirectory() as scratch:
        specimen = Specimen(Path(scratch))
        for trial in range(trials):
            faulthandler.dump_traceback_later(HANG_SECONDS, exit=True)
            try:
                outcomes[specimen.try_damage(random.Random(f"{seed}/{trial}"))] += 1
            except Exception:
                outcomes["failed"] += 1
                print(f"trial {trial}, {specimen.latest}: {traceback.format_exc()}", flush=True)
    faulthandler.cancel_dump_traceback_later()
    print(f"{trials} damaged indexes: {dict(outcomes)}")
    assert not outcomes["failed"]


def run(trials, seed):
    damage_logs(trials // 2, seed)
    damage_indexes(trials // 2, seed)


if __name__ == "__main__":
    run(*map(int, [*sys.argv[1:], *["10000", "1"][len(sys.argv) - 1 :]]))
