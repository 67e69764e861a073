"""Prove that an export extends earlier checkpoints: those of `--extends`, and the previous export's."""

import json
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from ledger.errors import AUDIT, InputError, IntegrityError, argument, for_program, run
from ledger.memory.store import Store
from ledger.proof.bundle import Consistency
from ledger.proof.checkpoint import ClaimedCheckpoint
from ledger.proof.note import NoteError
from ledger.proof.text import quoted
from ledger.proof.verifier.consistency import pasted_checkpoint, read_extends
from ledger.store.health import Log, verify_checkpoint
from ledger.store.index.snapshot import Snapshot
from ledger.system.files import write_atomically
from ledger.transfer.export.bundle import prove_extension

_FILE = "exported.json"


def read_claims(extends: str | Path | Sequence[str | Path] | None) -> list[ClaimedCheckpoint]:
    """Return the unverified checkpoints in `extends`. A `Path` is a file, and a string is a checkpoint's text."""
    claims = []
    if isinstance(extends, str | Path):
        extends = [extends]
    for each in extends or ():
        if isinstance(each, Path):
            claims += read_extends(each)
        elif not isinstance(each, str):
            raise InputError(
                "`extends` takes checkpoints as text, and files as `Path`s. Pass one or a list of them."
            )
        elif each.strip():
            claims.append(_read_text(each))
    return claims


def _read_text(text: str) -> ClaimedCheckpoint:
    try:
        return pasted_checkpoint(text)
    except NoteError as error:
        raise InputError(
            argument("extends")
            + f" is not a checkpoint: {error}."
            + for_program(" Pass the whole `checkpoint` of a log in an earlier export.")
        ) from None


def split_claims(
    snapshot: Snapshot, claims: Iterable[ClaimedCheckpoint], teams: Sequence[Store]
) -> tuple[list[ClaimedCheckpoint], dict[Store, list[ClaimedCheckpoint]]]:
    """Return the claims for this store to prove, and those for each team's. A session's proof has both."""
    own, of_teams = [], dict[Store, list[ClaimedCheckpoint]]()
    for claim in claims:
        holders = (team for team in teams if claim.origin in team.log.keys.state().signers)
        if not snapshot.log_named(claim.origin) and (team := next(holders, None)):
            of_teams.setdefault(team, []).append(claim)
        else:
            own.append(claim)
    return own, of_teams


def refuse_team(team: Store) -> InputError:
    name = quoted(team.team or "")
    return InputError(
        f"What it should extend is from the space {name}, not this one. Export that space instead."
    )


def prove_claims(
    snapshot: Snapshot, claims: Iterable[ClaimedCheckpoint], warnings: list[str]
) -> dict[str, Consistency]:
    """Return each claim's proof by origin. A peer's bundle may also name logs that are absent or behind here."""
    proofs: dict[str, Consistency] = {}
    unusable = []
    for claim in claims:
        log = snapshot.log_named(claim.origin)
        if log is None or log.signer.dropped:
            unusable.append(f"This store does not hold the log {quoted(claim.origin)} to be extended.")
        elif (earlier := verify_checkpoint(claim.note, log.signer.key)) is None:
            raise IntegrityError(
                f"The earlier checkpoint is not signed by {log.origin}: it was altered. Get a fresh copy."
            )
        elif proof := prove_extension(snapshot, log, earlier):
            proofs[log.origin] = proof
        elif earlier.size <= log.head.size:
            raise IntegrityError(
                f"The log {log.origin} does not extend the earlier checkpoint of size {earlier.size}: it has "
                "forked, or its tree is damaged. Keep that checkpoint as evidence, and " + AUDIT
            )
        elif log.origin == snapshot.state.current:
            raise IntegrityError(
                f"This store's log has {log.head.size} records, but signed {earlier.size} before: it was rolled "
                "back. Import a later bundle, or " + run("recover") + ".",
                code="rolled_back",
            )
        else:
            unusable.append(f"The earlier checkpoint of {log.origin} is ahead of this store's copy.")
    if unusable and not proofs:
        raise IntegrityError(f"{unusable[0]} Check that this is the right store, and sync or import first.")
    warnings += unusable
    return proofs


def read_previous_export(store: Store) -> Mapping[str, str]:
    """Return the last exported checkpoints by origin. They are optional, so a damaged file counts as empty."""
    with suppress(OSError, ValueError, AttributeError):
        notes = json.loads((store.log.keys.folder / _FILE).read_bytes())
        return {origin: str(note) for origin, note in notes.items()}
    return {}


def collect_proofs(
    snapshot: Snapshot, log: Log, requested: Consistency | None, previous: str
) -> list[Consistency]:
    proofs = [requested] if requested else []
    earlier = verify_checkpoint(previous, log.signer.key)
    if earlier and earlier.size not in (log.head.size, requested and requested.checkpoint.size):
        proofs += filter(None, [prove_extension(snapshot, log, earlier)])
    return proofs


def record_export(store: Store, logs: Iterable[Log]) -> None:
    notes = {**read_previous_export(store), **{log.origin: log.head.note for log in logs}}
    if not store.log.read_only:
        with suppress(OSError):
            write_atomically(store.log.keys.folder / _FILE, json.dumps(notes).encode())
