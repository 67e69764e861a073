"""The keys, the log, and the index that follows it.

The key directory is trusted, and the data directory is not. After any edit to the data directory, a reply is
unchanged or it warns. That rests on the trusted core, which is these files, in the order in which to read them:

    proof/tree.py, note.py, checkpoint.py, record.py     hashes, signatures, and the bytes that are signed
    store/state.py, keydir.py, anchors.py                what is trusted: keys, erasures, the latest checkpoints
    store/database.py, tree.py                           the untrusted file, and the proof of a leaf
    store/problems.py, health.py, pool.py                the checks on checkpoints, and how long they hold
    store/snapshot.py, scan.py                           the checks on records
    store/writer.py, create.py, log.py                   appending, and the order of all steps
    store/index/cursor.py, follower.py, snapshot.py,     the index: how far it is, what gets in, and how it
        tail.py, index.py                                is kept in step

Each check makes a type of its own from an unchecked one:

    ClaimedCheckpoint -> Checkpoint     `open_checkpoint`: signed by the key that is asked for
    LogRow -> Log                       `assess_health`: signed by a trusted key, and compared with its anchor
    Unverified -> VerifiedRecord        `LogSnapshot.prove`, `Snapshot.verify`: its hash is a leaf of such a log

One read, `Index.read`:

1. It begins a transaction on the index, reads the key directory, and then begins one on `ledger.db`.
2. `assess_health` verifies each log's checkpoint, and that it extends its anchor. An older copy of the file has a
   shorter log than the anchor, so a rollback is a `Problem`: every reply warns, and writes stop.
3. `Cursor` compares the index with the logs, which shows a rollback too. If the index is behind, `Follower` adds the
   records that `read_slots` proves. One that fails is a gap, of which every reply warns.
4. The caller picks positions from the index alone, so no edit hides or reorders a memory.
5. `Snapshot.verify` hashes each of those rows, and compares that with the leaf hash in the index. An edited or
   deleted row is left out and listed in `failed`, which the reply names.

One write, `Index.append` or `Index.write`:

1. It takes the store's lock, and makes the checks of steps 1 to 3. The tree's stored right edge must give the
   signed root.
2. `LogWriter.append_all` adds the record's leaf to that edge. No other stored hash goes into the new root, so no
   edited bytes are ever signed. An edit can sway one member: `prevHash` names the latest memory that verifies, and
   the write warns if that passes over an altered or missing one.
3. `seal` signs the new checkpoint, the transaction commits and is synced, and then the anchor is written, if the
   new checkpoint extends it.

The core also relies on these, which never read the untrusted file:

- The index's file being in the key directory, out of the editor's reach (`index/file.py`). Its checksums find
  accidents, not attacks.
- The tables that are computed from verified records (`index/projection.py`, and the `Indexer`). A fault there gives
  a wrong answer with or without an edit.
- The index's tables, checksums and retries (`index/schema.py`, `checksums.py`, `retry.py`).
- Consistency proofs (`proof/proofs.py`), and the forms of events, times and text (`proof/events.py`, `times.py`,
  `text.py`).
- Locks and durable writes (`system/`), SQLite, and `cryptography`.

Erasure also relies on `scrub.py`. It opens the untrusted file to drop version 1's tables, vacuum it and empty its
WAL, but takes no record from it and signs nothing.

And it relies on its callers: a reply is built from `VerifiedRecord`s, and reports `problems` and `failed`.
`rebuild.py` and `salvage.py` serve `repair` and `recover`. What they copy passes `LogWriter.extend`, which checks it
against a signed root, or is marked as unverified.

One reader goes round step 4. Until a large index is built, a hook warns, and picks its rules from the file
(`memory/unindexed_rules.py`). What it shows is verified, but it cannot notice that a rule's row is gone.
"""
