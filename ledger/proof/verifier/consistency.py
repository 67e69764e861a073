"""`--extends`: the checkpoints that someone already holds, and whether a log here extends them."""

import json
import re
from pathlib import Path
from typing import Any

from ledger.errors import InputError
from ledger.proof.bundle_reader import BundleReader
from ledger.proof.checkpoint import ClaimedCheckpoint, open_checkpoint, peek_checkpoint
from ledger.proof.errors import FormatError, RuleError
from ledger.proof.jsonstream import MAX_ITEM_BYTES
from ledger.proof.note import NoteError
from ledger.proof.proof_file import HEADER, parse_proof
from ledger.proof.text import open_text, printable, unquote
from ledger.proof.verifier.files import first_character, open_file
from ledger.proof.verifier.leaves import Leaves
from ledger.proof.verifier.report import UNSHOWN, Failure, Report

_ASK = "send the earlier file back, and ask for the same export with --extends and that file"
# No note or proof has as many lines, so any beyond these are left as they are.
MAX_LINES = 1000
# Windows PowerShell's `>` reads UTF-8 by the console's code page, and some of those swallow the space too.
_MANGLED_DASH = re.compile(r"^[^ A-Za-z0-9]{1,9} ?(?=[A-Za-z0-9][^ ]* [^ ]+$)")


def read_extends(path: str | Path) -> list[ClaimedCheckpoint]:
    """Return the checkpoints in a checkpoint file, an earlier bundle or a proof. Raises InputError.

    They are unverified: open each with its log's key before relying on it.
    """
    try:
        with open_file(path) as stream:
            if first_character(stream) != "{":
                return [pasted_checkpoint(open_text(stream).read(MAX_ITEM_BYTES))]
            reader = BundleReader(stream)
            reader.open()
            return _checkpoints(reader.header.get("logs"))
    except (NoteError, FormatError) as error:
        cause = str(error).partition(". ")[0]
        raise InputError(
            f"{printable(str(path))} is not a checkpoint or a version 1 bundle: {cause[0].lower()}{cause[1:]}. "
            "Choose a file that `memseal checkpoint` or `memseal export` wrote."
        ) from None


def pasted_checkpoint(pasted: str) -> ClaimedCheckpoint:
    """Parse a checkpoint, or the one in a proof. Nothing is verified. Raises NoteError."""
    text = tidy(pasted)
    return peek_checkpoint(parse_proof(text).checkpoint_note if text.startswith(HEADER) else text)


def tidy(pasted: str) -> str:
    """Undo what pasting does to lines of text: quotes around them, indentation, CR or CRLF, JSON's escapes.

    The dash that starts a signature line is put back too. No signature covers it.
    """
    text = unquote(pasted)
    text = text if "\n" in text else text.replace("\r", "\n")
    if "\n" not in text:
        try:
            text = unquote(json.loads(f'"{text}"'))
        except ValueError:
            return text + "\n"
    lines = (line.strip(" \t\r") for line in text.split("\n", MAX_LINES))
    return "".join(_MANGLED_DASH.sub("— ", line) + "\n" for line in lines)


def check_extends(earlier: ClaimedCheckpoint, leaves: Leaves | None, report: Report) -> None:
    name, size = earlier.origin, earlier.size
    if leaves is None:
        why = f"{UNSHOWN} the checkpoint of size {size}, since it has nothing of this log: {_ASK}"
        report.fail(Failure("extends", "--extends", why, name))
        return
    try:
        signed = open_checkpoint(earlier.note, leaves.log.key)
    except NoteError as error:
        report.fail(Failure("extends", "--extends", f"in the earlier checkpoint, {error}", name))
        return
    root = earlier.root if size == 0 else leaves.roots.get(size)
    if root == earlier.root:
        report.extended.append(signed)
    elif root is not None and not leaves.failed:
        why = f"it has forked: its first {size} records are not those that the earlier checkpoint signed"
        report.fail(Failure("fork", leaves.where, why, name))
    elif size > leaves.log.checkpoint.size:
        why = f"it has only {leaves.log.checkpoint.size} of the earlier checkpoint's {size} records: it was rolled back"
        report.fail(Failure("extends", leaves.where, why, name))
    else:
        why = f"{UNSHOWN} the checkpoint of size {size}: {_ASK}"
        report.fail(Failure("extends", leaves.where, why, name))


def _checkpoints(logs: Any) -> list[ClaimedCheckpoint]:
    if type(logs) is not list or not logs:
        raise RuleError("it has no logs")
    notes = [log.get("checkpoint") if type(log) is dict else None for log in logs]
    if any(type(note) is not str for note in notes):
        raise RuleError("one of its logs has no checkpoint")
    return [peek_checkpoint(str(note)) for note in notes]
