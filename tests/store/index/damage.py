"""Ways to damage an index's files, and a store whose answers are compared before and after."""

import re
import shutil
from contextlib import closing

from ledger import Ledger
from ledger.agents.hook.dialects import Event
from ledger.agents.hook.moments import Hook
from ledger.search.triggers import may_trigger, to_action
from ledger.store.index.checksums import PAGE_SIZE
from ledger.system.paths import find_paths
from tests.insides import store_of
from tests.store.index.tables import index_folder

FILES = (
    ["index.db"] * 12 + ["index.db-wal"] * 5 + ["index.db-sums", "index.db-wal-sums", "index.db-shm", "seal"]
)
FRAME_HEADER, WAL_HEADER = 24, 32


def list_pages(content):
    """Return where each page lies, in a database or a WAL."""
    is_wal = content[:3] == b"\x37\x7f\x06"
    first, step = (WAL_HEADER + FRAME_HEADER, PAGE_SIZE + FRAME_HEADER) if is_wal else (0, PAGE_SIZE)
    return [slice(at, min(at + PAGE_SIZE, len(content))) for at in range(first, len(content), step)]


def flip_bits(content, older, chance):
    for _ in range(chance.choice([1, 1, 1, 2, 8])):
        # Free space is zeros, and changing it tests little.
        places = [chance.randrange(len(content)) for _ in range(50)]
        at = next((at for at in places if content[at]), places[0])
        content[at] ^= 1 << chance.randrange(8)


def change_header(content, older, chance):
    """Bytes 16 to 20 hold the page size, the journal mode and the number of reserved bytes."""
    at = chance.choice([chance.randrange(16, 21), chance.randrange(100)])
    content[at % len(content)] ^= chance.choice([1 << chance.randrange(8), chance.randrange(1, 256)])


def cut_short(content, older, chance):
    del content[chance.choice([chance.randrange(len(content)), chance.choice(list_pages(content)).start]) :]


def zero_page(content, older, chance):
    page = chance.choice(list_pages(content))
    content[page] = bytes(len(content[page]))


def swap_pages(content, older, chance):
    one, other = chance.choices(list_pages(content), k=2)
    content[one], content[other] = content[other], content[one]


def restore_page(content, older, chance):
    if changed := [page for page in list_pages(content) if older[page] and older[page] != content[page]]:
        page = chance.choice(changed)
        content[page] = older[page]


def restore_file(content, older, chance):
    content[:] = older


def empty_file(content, older, chance):
    content.clear()


KINDS = [flip_bits] * 6 + [zero_page, swap_pages, restore_page] * 2 + [change_header] * 2
KINDS += [cut_short, restore_file, empty_file]


def ask_hook(ledger, moment, text="", command=""):
    """Return a hook's answer without its nonce. It leaves no receipt, which would change later answers."""
    paths, action = find_paths(ledger.data_dir, ledger.key_dir, ledger.user), to_action(command, [])
    if command and not may_trigger(paths, action):
        return None
    hook = Hook(paths, "claude-code", Event(moment, "", f"{moment} session", None, text, command, []), action)
    hook.spaces.read_only = True
    with closing(hook.spaces):
        answer = hook.answer()
    return answer and (re.sub(r"nonce [\w-]+", "", answer.text), *answer[1:])


QUESTIONS = {
    "recall": lambda ledger: ledger.recall("which depot ships topic3 parcels?"),
    "recall by tag": lambda ledger: ledger.recall("word17 word101 parcels", tag="t1"),
    "recall by substring": lambda ledger: ledger.recall("opic", include_archived=True),
    "list": lambda ledger: ledger.list_memories(limit=-1),
    "timeline": lambda ledger: ledger.timeline(limit=-1),
    "briefing": lambda ledger: ledger.briefing(),
    "corrections": lambda ledger: ledger.get_corrections(),
    "a rule's stop": lambda ledger: ask_hook(ledger, "before", command="git push --force"),
    "a session's start": lambda ledger: ask_hook(ledger, "start"),
}


class Specimen:
    """A store that is kept as a clean exit leaves it, and as a kill does, with a WAL that is partly checkpointed."""

    def __init__(self, root):
        self._root, self._live, self.latest = root, root / "live", ""
        with self.open() as ledger:
            self.ids = [self._add(ledger, number) for number in range(60)]
            self.folder = index_folder(ledger)
        with self.open() as ledger:
            ledger.reinforce(self.ids[5])
            shutil.copytree(self.folder, root / "older")
            ledger.forget(self.ids.pop(4))
            self.ids += [self._add(ledger, number) for number in range(60, 70)]
            ledger.remember("Depot 1 has closed", type="context", supersedes=self.ids[1])
            ledger.log_correction("a wrong note", "a right one", memory_id=self.ids[2])
            ledger.create_antipattern(content="Never force-push", when=["git push --force*"])
            with store_of(ledger).index.file.begin() as (db, _):
                db.execute("COMMIT; PRAGMA wal_checkpoint(PASSIVE)").fetchall()
            shutil.copytree(self._live, root / "killed")
        shutil.copytree(self._live, root / "closed")
        self.truth = self._ask_undamaged()
        assert all(self.truth.values()) and not any("warning" in each for each in self.truth.values())

    def _add(self, ledger, number):
        words = " ".join(f"word{each}" for each in range(number, number + (900 if number == 9 else 8)))
        text = f"Depot {number} ships topic{number % 5} parcels: {words}"
        kind = "episodic" if number % 20 else "fact"  # a briefing of many look-alikes is slow
        return ledger.remember(text, [f"t{number % 3}"], type=kind)["id"]

    def open(self):
        return Ledger(self._live / "data", self._live / "keys", project="")

    def reset(self, state="closed"):
        shutil.rmtree(self._live)
        shutil.copytree(self._root / state, self._live)

    def _ask_undamaged(self):
        self.reset()
        with self.open() as ledger:
            return {name: ask(ledger) for name, ask in QUESTIONS.items()}

    def damage(self, name, kind, chance):
        """Damage one file in place, and return whether that changed it."""
        file, older = self.folder / name, self._root / "older" / name
        content = bytearray(before := file.read_bytes() if file.exists() else b"")
        if content:
            kind(content, older.read_bytes(), chance)
            file.write_bytes(content)
        return content != before

    def try_damage(self, chance):
        """Damage the index, assert that every answer is the same, and return whether that took a rebuild."""
        state = chance.choice(["closed", "killed", "open"])
        self.reset("closed" if state == "closed" else "killed")
        with self.open() as holder, self.open() as ledger:
            if state == "open":  # SQLite then takes the WAL on trust, and its -shm file is memory in use
                holder.status()
            while True:
                name, kind = chance.choice(FILES), chance.choice(KINDS)
                self.latest = f"{kind.__name__} in {name} of the {state} store"
                if (state, name) != ("open", "index.db-shm") and self.damage(name, kind, chance):
                    break
            answers = {
                name: QUESTIONS[name](ledger) for name in chance.sample(list(QUESTIONS), len(QUESTIONS))
            }
            with store_of(ledger).index.read() as snapshot:
                was_rebuilt = snapshot.index.pragma("user_version") < len(self.ids)  # it counts commits
        if answers != self.truth:
            self.truth = self._ask_undamaged()  # time has passed
        assert [name for name in answers if answers[name] != self.truth[name]] == [], self.latest
        return "rebuilt" if was_rebuilt else "not read, or harmless"
