"""Verifies a tlog-proof whose `extra` is the record."""

from collections.abc import Collection, Sequence

from ledger.errors import InputError
from ledger.proof.bundle import LogHeader
from ledger.proof.checkpoint import ClaimedCheckpoint, open_checkpoint, peek_checkpoint
from ledger.proof.errors import FormatError, LimitError
from ledger.proof.note import NoteError, VerifierKey
from ledger.proof.proof_file import SingleProof, parse_proof
from ledger.proof.proofs import check_inclusion
from ledger.proof.record import is_salvaged, parse_record
from ledger.proof.tree import leaf_hash
from ledger.proof.verifier.consistency import check_extends
from ledger.proof.verifier.leaves import Leaves
from ledger.proof.verifier.report import TEAM_KEY, Failure, Item, Report, TooManyFailures
from ledger.proof.verifier.services import NO_SERVICES, Services
from ledger.proof.verifier.timeline import Timeline


def verify_proof(
    text: str,
    keys: Collection[VerifierKey],
    earlier: Sequence[ClaimedCheckpoint] = (),
    services: Services = NO_SERVICES,
    reply: str | None = None,
) -> Report:
    if not keys:
        raise InputError("A tlog-proof does not carry its key. Pass the signer's with --key.")
    report = Report("proof", key_given=True)
    timeline = Timeline(report, services, reply)
    try:
        _check(parse_proof(text), keys, earlier, report, timeline)
    except LimitError as error:
        raise LimitError(f"In the proof, {error}. Check that it is the right file.") from None
    except NoteError as error:
        report.fail(Failure("proof", "proof", str(error)))
    except FormatError as error:
        report.fail(Failure("record", "extra", str(error)))
    except TooManyFailures:
        pass
    return report


def peek_proof(text: str) -> tuple[SingleProof, ClaimedCheckpoint]:
    """Parse a proof for display. Nothing is verified."""
    proof = parse_proof(text)
    return proof, peek_checkpoint(proof.checkpoint_note)


def _check(
    parsed: SingleProof,
    keys: Collection[VerifierKey],
    earlier: Sequence[ClaimedCheckpoint],
    report: Report,
    timeline: Timeline,
) -> None:
    # 1. The checkpoint is signed by a key given.
    origin = peek_checkpoint(parsed.checkpoint_note).origin
    key = next((key for key in keys if key.name == origin), None)
    if key is None:
        report.fail(Failure("signer", "checkpoint", f"its log matches none of the given keys. {TEAM_KEY}"))
        return
    checkpoint = open_checkpoint(parsed.checkpoint_note, key)
    report.exporter = key
    # 2. `extra` is a record that claims this position.
    record = parse_record(parsed.extra)
    if (record["log"], record["index"]) != (origin, parsed.index):
        report.fail(Failure("record", "extra", "the record names another log or index", origin, parsed.index))
        return
    # 3. The proof leads from the record to the signed root.
    leaf = leaf_hash(parsed.extra)
    if not check_inclusion(leaf, parsed.index, checkpoint.size, parsed.proof, checkpoint.root):
        why = "it does not lead to the signed root: the record or the proof was altered"
        report.fail(Failure("proof", "proof", why, origin, parsed.index))
        return
    leaves = Leaves(LogHeader(key, checkpoint), "checkpoint")
    report.record, report.logs[origin], report.leaves[origin] = record, leaves.log, leaves
    if record["op"] == "remember":
        report.memories = leaves.log.entries = 1
        leaves.log.salvaged = int(is_salvaged(record))
    else:
        leaves.log.events = 1
    # 4. Each checkpoint that the caller holds is this one.
    for held in earlier:
        check_extends(held, leaves if held.origin == origin else None, report)
    array = "entries" if report.memories else "events"
    leaves.add(parsed.index, leaf, array)
    timeline.add(Item(array, origin, parsed.index, parsed.extra, record, leaf))
    timeline.check_without_stamps("a single proof")
    timeline.resolve_shown({origin: leaves})
