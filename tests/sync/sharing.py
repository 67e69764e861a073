"""Helpers for the tests of import, trust and sync between several machines."""

import random
import shutil
import time

from ledger.memory.caller import Caller
from ledger.memory.ids import ref_to
from ledger.memory.receipts import ReceiptDraft
from ledger.search.queries import find_by_id
from tests.insides import store_of
from tests.store.edits import change, database, sql, texts
from tests.sync.teams.spaces import decrypt, membership_of, pair, settle

DAY_NS = 86_400 * 10**9


def key_of(ledger):
    with store_of(ledger).log.locked():
        return ledger.key()


def log_of(ledger):
    return key_of(ledger).partition("+")[0]


def one_person(*machines):
    for ledger in machines:
        for other in machines:
            if other is not ledger:
                ledger.trust_add(key_of(other), own=True)
    return machines


def sync_together(location, first, *others):
    """Start a space of one person's machines, and bring all of them level."""
    first.sync(location, encrypt=True)
    for number, ledger in enumerate(others, 2):
        pair(first, ledger, f"machine {number}")
    settle(first, *others)
    return first, *others


def trust_as(ledger, name, *machines):
    for other in machines:
        ledger.trust_add(key_of(other), name=name)


def exported(ledger, path, **options):
    with path.open("wb") as out:
        ledger.export(out, **options)
    return path


def clone(machine, ledger, name):
    """Copy both directories, as cloning a disk does."""
    ledger.close()
    shutil.copytree(ledger.data_dir.parent, ledger.data_dir.parent.with_name(name))
    return machine(name)


def contents(ledger):
    """Return every row of the log's tables, to show that nothing changed."""
    return [sql(ledger, f"SELECT * FROM {table}") for table in ("logs", "entries", "leaves")]


def alter(ledger, text):
    """Change the memory with this text behind the store's back, and return its position."""
    ((pos,),) = sql(ledger, "SELECT pos FROM entries WHERE record ->> 'content' = ?", (text,))
    change(ledger, pos, content="changed")
    return pos


def memory_states(ledger):
    entries = ledger.timeline(limit=-1, include_content=True)["entries"]
    memories = [ledger.get_memory(entry["id"]) for entry in entries]
    members = ("id", "content", "fitness", "archived", "reinforcementCount", "supersededBy")
    return [tuple(memory.get(name) for name in members) for memory in memories]


def folder_of(remote, ledger):
    return remote / log_of(ledger).partition("/")[2]


def files_of(remote, ledger):
    return sorted(
        folder_of(remote, ledger).glob("*.json.age"), key=lambda path: int(path.name.partition("-")[0])
    )


def files_in(remote):
    return {
        path: (path.read_bytes(), path.stat().st_mtime_ns) for path in remote.rglob("*") if path.is_file()
    }


def holding(text, *folders):
    files = (path for folder in folders for path in folder.rglob("*") if path.is_file())
    return [path for path in files if text.encode() in path.read_bytes()]


def opened(content, ledger):
    """Return a sync file's bundle, as far as this member can decrypt it."""
    return decrypt(content, membership_of(ledger).branch["secrets"])


def sync_files_holding(text, folder, ledger):
    """Return the files under a folder, whatever their names, in which this member can read the text."""
    files = (path for path in folder.rglob("*") if path.is_file())
    return [path for path in files if text.encode() in opened(path.read_bytes(), ledger)]


def stores_holding(text, *machines):
    for ledger in machines:
        ledger.close()
    return holding(text, *(database(ledger).parent.parent.parent for ledger in machines))


def simulate(machines, location, seed, steps, monkeypatch, sync=lambda ledger: ledger.sync()):
    """Work and sync at random under skewed clocks. Return the remaining texts and the forgotten ones."""
    rng, true_time, skew = random.Random(seed), time.time_ns, 0
    skews = dict(zip(machines, (-400 * DAY_NS, 0, 45 * DAY_NS), strict=True))
    monkeypatch.setattr(time, "time_ns", lambda: true_time() + skew)
    sync_together(location, *machines)

    written, forgotten = set(), set()
    for step in range(steps):
        ledger = rng.choice(machines)
        skew = skews[ledger]
        known = sorted(ledger.timeline(limit=-1, include_content=True)["entries"], key=lambda e: e["content"])
        acts = ("remember", "sync", "supersede", "reinforce", "deprecate", "forget", "decay")
        (act,) = rng.choices(acts, (6, 7, 2, 3, 4, 2, 1)) if known else ("remember",)
        chosen, text = known and rng.choice(known), f"fact number {step:04}."
        if act in ("remember", "supersede"):
            ledger.remember(text, supersedes=chosen["id"] if act == "supersede" else None)
            written.add(text)
        elif act == "sync":
            sync(ledger)
        elif act == "decay":
            ledger.decay_fitness()
        else:
            getattr(ledger, act)(chosen["id"])
            forgotten |= {chosen["content"]} if act == "forget" else set()
    return written - forgotten, forgotten


def assert_agreed(machines, kept, forgotten):
    assert kept and forgotten
    expected = memory_states(machines[0])
    assert len({memory[2] for memory in expected}) > 1
    for ledger in machines:
        assert texts(ledger) == sorted(kept)
        assert memory_states(ledger) == expected
        assert ledger.audit()["valid"]
        before, again = ledger.checkpoint(), ledger.sync()
        assert (again["status"], again["filesRead"], again["warnings"]) == ("unchanged", 0, [])
        assert ledger.checkpoint() == before
    for text in forgotten:
        assert stores_holding(text, *machines) == []


def add_receipts(ledger, id, count):
    """Append receipts for replies that showed this memory alone, which are the smallest that there are."""
    with store_of(ledger).index.write() as writer:
        (memory,) = writer.verify(find_by_id(writer, id, id, None, 1)).values()
        draft = ReceiptDraft("recall", Caller().author)
        draft.show([ref_to(memory)])
        writer.append_all([event for number in range(count) for event in draft.to_events(str(number))])


def measure_upload(folder, ledger):
    """Sync, and return the bytes that this wrote as a share of all that the folder held."""
    before = {path: path.stat().st_size for path in folder.rglob("*.age")}
    assert ledger.sync()["problems"] == []
    written = sum(path.stat().st_size for path in folder.rglob("*.age") if path not in before)
    return written / sum(before.values())
