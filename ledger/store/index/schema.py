"""The index's tables. They are filled from verified records only, and live in the key directory, so they are trusted.

Labels are kept as hashes: erased text then has one place to be removed from, the terms in `fulltext`.
To change a table, edit it here. An index with another schema is rebuilt, never migrated.
"""

from functools import lru_cache
from hashlib import sha256
from zlib import crc32

from ledger.proof.events import Ref
from ledger.proof.record import HEX_HASH, ORIGIN, is_count, matches
from ledger.proof.times import time_ms
from ledger.store.index.fitness import FULL
from ledger.store.snapshot import LogSnapshot, VerifiedRecord
from ledger.store.tree import LOG_SPAN

_REVISION = 10
"""Raise it when the same records would give other rows, as after a change to the tokenizer or to screening."""

SCHEMA = f"""
    -- The cursor, with `origins`. Rows of the `hidden` batch belong to an import that has not finished.
    CREATE TABLE meta (trust TEXT NOT NULL, erased TEXT NOT NULL, importing TEXT NOT NULL, hidden INTEGER NOT NULL,
        memories INTEGER NOT NULL, hidden_memories INTEGER NOT NULL) STRICT;
    INSERT INTO meta VALUES ('', '', 'null', 1, 0, 0);
    -- The first `done` records of a log are indexed, and were verified under the checkpoint (`size`, `root`).
    -- A log that events refer to, but that the store lacks, has a negative number until it arrives.
    CREATE TABLE origins (no INTEGER PRIMARY KEY, origin TEXT NOT NULL UNIQUE, size INTEGER NOT NULL DEFAULT 0,
        root BLOB NOT NULL DEFAULT x'', done INTEGER NOT NULL DEFAULT 0, checksum INTEGER) STRICT;
    -- Records that were neither readable nor erased when their turn came. `id` is the row's unverified claim.
    CREATE TABLE gaps (pos INTEGER PRIMARY KEY, id TEXT, batch INTEGER NOT NULL) STRICT;

    -- `label` is the key of a memory's `project` as written, and `project` its `projects.project_key`.
    CREATE TABLE all_memories (pos INTEGER PRIMARY KEY, id TEXT NOT NULL, at INTEGER NOT NULL, text INTEGER NOT NULL,
        type TEXT NOT NULL, category INTEGER, project INTEGER, leaf BLOB NOT NULL, length INTEGER NOT NULL,
        style INTEGER NOT NULL, batch INTEGER NOT NULL, decay_start INTEGER NOT NULL, idle_since INTEGER NOT NULL,
        fitness INTEGER NOT NULL DEFAULT {FULL}, accesses INTEGER NOT NULL DEFAULT 0,
        reinforcements INTEGER NOT NULL DEFAULT 0, archived INTEGER NOT NULL DEFAULT 0, replaced_by INTEGER,
        supersedes INTEGER NOT NULL DEFAULT 0, pinned INTEGER NOT NULL DEFAULT 0, label INTEGER, checkout TEXT,
        session INTEGER, folder INTEGER, marks INTEGER NOT NULL, cleared INTEGER NOT NULL DEFAULT 0,
        disputed INTEGER NOT NULL DEFAULT 0, briefed INTEGER NOT NULL DEFAULT 0, by_person INTEGER NOT NULL,
        -- The bits of `style.read_flags`, less `SECRET` once a person has cleared it.
        flags INTEGER AS (marks & ~cleared),
        -- What orders it among others: its time, unless its log's order contradicts that. See `recency.py`.
        recency INTEGER NOT NULL,
        -- The leaf hash of its first version, if only its labels have changed since.
        first_leaf BLOB,
        -- The `import_key` of the file or folder that it was imported from.
        imported INTEGER,
        -- The key of the path of its note, if that is followed.
        note INTEGER,
        -- The last millisecond at which it is in recall.
        expires INTEGER,
        -- A keyed value's `versions.hash_key`, and its `revision`. A deletion is `archived`.
        key BLOB, revision INTEGER,
        -- It stays current, because its replacements lead back to it.
        survivor INTEGER NOT NULL DEFAULT 0,
        -- Its time is a source's, so its place in the log says nothing about it.
        copied INTEGER NOT NULL,
        superseded_by INTEGER AS (iif(survivor, NULL, replaced_by))) STRICT;
    CREATE VIEW memories AS SELECT * FROM all_memories WHERE batch <> (SELECT hidden FROM meta);
    CREATE INDEX memories_by_id ON all_memories (id);
    CREATE INDEX memories_by_time ON all_memories (at);
    CREATE INDEX memories_by_recency ON all_memories (recency);
    CREATE INDEX memories_by_text ON all_memories (text);
    CREATE INDEX memories_by_key ON all_memories (key, replaced_by, revision, leaf) WHERE key NOT NULL;
    CREATE TABLE prefixes (prefix BLOB, pos INTEGER, PRIMARY KEY (prefix, pos)) STRICT, WITHOUT ROWID;
    CREATE INDEX memories_by_type ON all_memories (type, recency) WHERE type <> 'fact';
    CREATE INDEX memories_by_category ON all_memories (category, recency) WHERE category NOT NULL;
    CREATE INDEX memories_inactive ON all_memories (recency) WHERE archived OR superseded_by NOT NULL;
    CREATE INDEX memories_expiring ON all_memories (expires) WHERE expires NOT NULL;
    CREATE INDEX memories_followed ON all_memories (note) WHERE note NOT NULL;
    CREATE INDEX survivors ON all_memories (survivor) WHERE survivor;
    CREATE INDEX memories_pinned ON all_memories (recency) WHERE pinned;
    CREATE INDEX memories_flagged ON all_memories (recency, flags) WHERE flags;
    CREATE INDEX memories_suspected ON all_memories (marks) WHERE marks & 1;
    -- Each `projects.Place` that has memories, with their number and the last of them.
    CREATE TABLE places (project INTEGER, checkout TEXT, batch INTEGER, tails BLOB NOT NULL, local INTEGER NOT NULL,
        memories INTEGER NOT NULL, last INTEGER NOT NULL,
        PRIMARY KEY (project, checkout, batch)) STRICT, WITHOUT ROWID;
    CREATE TABLE merges (pos INTEGER, old INTEGER, new INTEGER NOT NULL, PRIMARY KEY (pos, old))
        STRICT, WITHOUT ROWID;
    -- A replaced memory, and where its text belongs now, if that differs. See `memory/moves.py`.
    CREATE TABLE moves (pos INTEGER PRIMARY KEY, project INTEGER, folder INTEGER, flags INTEGER NOT NULL) STRICT;
    CREATE TABLE tags (tag INTEGER, pos INTEGER, PRIMARY KEY (tag, pos)) STRICT, WITHOUT ROWID;
    CREATE INDEX tags_by_position ON tags (pos);
    -- Memories that were copied from another log, by the `position_key` of the original.
    CREATE TABLE copies (pos INTEGER PRIMARY KEY, original INTEGER NOT NULL) STRICT;
    CREATE INDEX copies_by_original ON copies (original);
    -- `added` only rises, so a process can tell which vectors it has not loaded yet.
    CREATE TABLE vectors (added INTEGER PRIMARY KEY, pos INTEGER NOT NULL UNIQUE, vector BLOB NOT NULL) STRICT;

    -- A malformed event, or one with an unknown `op`, has the empty `op`.
    CREATE TABLE all_events (pos INTEGER PRIMARY KEY, clock INTEGER NOT NULL, op TEXT NOT NULL, at INTEGER NOT NULL,
        leaf BLOB NOT NULL, batch INTEGER NOT NULL) STRICT;
    CREATE VIEW events AS SELECT * FROM all_events WHERE batch <> (SELECT hidden FROM meta);
    CREATE INDEX events_by_clock ON all_events (clock);
    CREATE INDEX events_by_op ON all_events (op) WHERE op <> 'access';
    -- `written` is when the target was appended, if the event says.
    CREATE TABLE forgets (pos INTEGER PRIMARY KEY, origin TEXT NOT NULL, position INTEGER NOT NULL,
        leaf BLOB NOT NULL, id TEXT, written INTEGER) STRICT;
    CREATE INDEX forgets_by_leaf ON forgets (leaf);
    CREATE INDEX forgets_by_target ON forgets (origin, position);
    -- `at` is the receipt's `shownAt`. `reply` and `leaf` are `hash_prefix`es; the leaf may be in a team's store.
    CREATE TABLE receipts (pos INTEGER PRIMARY KEY, at INTEGER NOT NULL, session INTEGER NOT NULL,
        reply INTEGER NOT NULL) STRICT;
    CREATE INDEX receipts_by_time ON receipts (at);
    CREATE TABLE showings (leaf INTEGER, pos INTEGER, PRIMARY KEY (leaf, pos)) STRICT, WITHOUT ROWID;
    -- Each record that changes something. Those of one call share an `act`.
    -- An erased memory's row is made from the `erased_deeds` of the `forget` at `erased_by`.
    CREATE TABLE changes (pos INTEGER PRIMARY KEY, act INTEGER NOT NULL, at INTEGER NOT NULL, action TEXT NOT NULL,
        session INTEGER, target_log TEXT, target_index INTEGER, erased_by INTEGER, is_last INTEGER NOT NULL) STRICT;
    CREATE TABLE erased_deeds (pos INTEGER PRIMARY KEY, act INTEGER NOT NULL, action TEXT NOT NULL,
        session INTEGER) STRICT;
    CREATE INDEX changes_by_act ON changes (act);
    CREATE INDEX changes_by_time ON changes (at) WHERE is_last;
    CREATE INDEX changes_by_session ON changes (session);
    -- How many memories each import has, so that listing a large one does not read them all.
    CREATE TABLE imports (act INTEGER PRIMARY KEY, memories INTEGER NOT NULL) STRICT;
    -- What the event at `pos` does to the record at `target`, provided that its leaf hash starts with `prefix`.
    CREATE TABLE touches (target INTEGER, effect INTEGER, pos INTEGER, prefix BLOB, value INTEGER NOT NULL,
        PRIMARY KEY (target, effect, pos, prefix)) STRICT, WITHOUT ROWID;
    CREATE INDEX replacements ON touches (pos) WHERE effect = 5;
    -- An event that affects every memory of one log at a position below `bound`.
    CREATE TABLE sweeps (bound INTEGER, pos INTEGER, effect INTEGER NOT NULL, value INTEGER NOT NULL,
        PRIMARY KEY (bound, pos)) STRICT, WITHOUT ROWID;
    -- The index's only text. Rows are appended and blanked in place, never moved: SQLite can leave a copy of a
    -- row that it moves, even with secure_delete.
    CREATE TABLE terms (id INTEGER PRIMARY KEY, word TEXT NOT NULL) STRICT;
    CREATE TABLE stems (key INTEGER, term INTEGER, PRIMARY KEY (key, term)) STRICT, WITHOUT ROWID;
    CREATE TABLE blocks (first INTEGER PRIMARY KEY) STRICT;
    -- `id` is the block's `first` plus the term's id. Most terms have one position, which is stored as it is.
    CREATE TABLE postings (id INTEGER PRIMARY KEY, bitmap ANY NOT NULL) STRICT;
"""
VERSION = crc32(SCHEMA.encode(), _REVISION)

STATE_COLUMNS = (
    "fitness, accesses, reinforcements, idle_since, archived, superseded_by, supersedes, pinned, cleared,"
    " disputed, briefed"
)
"""A `MemoryState` from `memories m`."""
PREFIX_BYTES = 6


@lru_cache(maxsize=256)
def label_key(label: str | None) -> int | None:
    return int.from_bytes(sha256(label.encode()).digest()[:8], signed=True) if label else None


def hash_prefix(digest: bytes) -> int:
    """Truncate a hash to a small integer. It only finds candidates; the verified record decides."""
    return int.from_bytes(digest[:PREFIX_BYTES])


def text_key(content_hash: str) -> int:
    return int(content_hash[:12], 16)


def position_key(ref: Ref) -> int:
    return hash_prefix(sha256(f"{ref.log} {ref.position}".encode()).digest())


def original_of(memory: VerifiedRecord) -> Ref | None:
    """Return the record that a copy was made from. A salvaged copy has the hash of what was found, even if altered."""
    source = memory.data.get("source")
    if not source or not matches(HEX_HASH, source.get("leafHash")):
        return None
    named = matches(ORIGIN, source.get("log")) and is_count(source.get("index"))
    return Ref(source["log"], source["index"], bytes.fromhex(source["leafHash"])) if named else None


def import_key(memory: VerifiedRecord) -> int | None:
    """Return a key for the folder or file that a memory was imported from."""
    source = memory.data.get("source", {})
    name = source.get("folder") or source.get("file")
    return label_key(name) if type(name) is str and type(source.get("file", "")) is str else None


def decay_start(memory: VerifiedRecord) -> int:
    """Return when a memory's idle time starts. A copy does not decay for the time before its import."""
    return time_ms(memory.data["source"]["at"] if "source" in memory.data else memory.data["createdAt"])


def locate(snapshot: LogSnapshot, ref: Ref) -> int | None:
    """Return a reference's position, if its log is in the snapshot. The log may not be that long yet."""
    log = snapshot.log_named(ref.log)
    return log.start + ref.position if log and ref.position < LOG_SPAN else None
