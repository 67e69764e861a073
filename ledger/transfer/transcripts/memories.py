"""Make a turn into a memory. Import and capture both do it here, so they give one turn the same text and id."""

import re
from collections.abc import Iterator
from hashlib import sha256
from pathlib import Path

from ledger.memory import validation
from ledger.memory.author import to_session
from ledger.memory.screening import redact
from ledger.proof.record import MAX_LABEL_CHARS, Json, content_hash
from ledger.store.state import fingerprint
from ledger.system.git import Project, Workplace
from ledger.system.note_files import path_key
from ledger.transfer.transcripts.places import find_root, relate
from ledger.transfer.transcripts.private import digest_words, drop_private, split_private
from ledger.transfer.transcripts.turns import Failure, Turn, only_looks
from ledger.transfer.transcripts.wording import ANSWER_CHARS, ASKED_CHARS, count_telling, find_error, shorten

_ERROR_CHARS, _COMMAND_CHARS, _CHANGED_CHARS = 400, 200, 600
_MAX_ERRORS = 3
_REAL_REQUEST, _REAL_ANSWER = 2, 6  # in words that name a topic
_SHORTEST_QUOTE = 20
_SENTENCE_END = re.compile(r"(?<=[.!?:]) ")
_BEFORE_LABEL = re.compile(r"\n(?=(?:Answered|Changed|Ran|Fixed by|Then ran): )")
"""Such a line is indented, or a pasted text could pass for a fix that was seen to work."""
_BRIEF_ASKED, _BRIEF_ANSWER = 300, 1200


def to_id(turn: Turn, *, is_finished: bool = True) -> str:
    """An unfinished turn has an id of its own, so that the whole turn can replace it later."""
    name = f"{turn.client}\n{turn.key}\n{is_finished}"
    return f"mem_{sha256(name.encode(errors='replace')).hexdigest()[:16]}"


def build_memory(turn: Turn, here: Workplace, forgotten: frozenset[str], kinds: set[str]) -> Json | None:
    """Return the members of a turn's memory, or None if it is small talk or wholly private.

    `kinds` gets those of the secrets that were taken out on the way. The caller screens the rest.
    """
    asked, hidden = split_private(turn.asked)
    if hidden and not asked:
        return None
    root = find_root(turn.place, here)
    parts = [
        ("Asked", asked, ASKED_CHARS),
        ("Answered", "\n\n".join(turn.answers), ANSWER_CHARS),
        ("Changed", ", ".join(dict.fromkeys(relate(path, root) for path in turn.changed)), _CHANGED_CHARS),
        *_describe_failures(turn.failures, root),
    ]
    hidden, digests = [*hidden, *turn.earlier_private], digest_words(hidden, asked)
    kept = []
    for label, whole, chars in parts:
        unsaid = set() if label == "Asked" else digests  # a word of the request could match only by chance
        if text := shorten(drop_private(whole, hidden, unsaid), chars, kinds):
            kept.append((label, _BEFORE_LABEL.sub("\n ", _drop_forgotten(text, forgotten))))
    if not _is_real(dict(kept)):
        return None
    labels = {"type": "episodic", "client": turn.client, "pastTurn": True, **_describe_place(turn, here)}
    memory = validation.build_draft("\n".join(f"{label}: {text}" for label, text in kept), labels)
    memory |= {"id": to_id(turn, is_finished=turn.is_finished), "source": {"kind": "transcript"}}
    memory["session"] = to_session(turn.session or turn.key)
    if turn.at:
        memory["createdAt"] = turn.at
    if isinstance(here.project, Project) and here.project.root:
        memory["source"]["worktree"] = path_key(Path(here.project.root))
    return memory


def hash_brief_forms(turn: Turn, *, has_secrets: bool) -> set[str]:
    """Return the hashes of the texts that release 2 would have captured of a turn, under a random id."""

    def cut(text: str, chars: int) -> str:
        text = text[: chars + 10_000].encode(errors="replace").decode()
        if has_secrets:
            text = redact(text, set())
        return text if len(text) <= chars else text[: chars - 1] + "…"

    asked = f"Asked: {cut(turn.asked, _BRIEF_ASKED)}\n" if turn.asked else ""
    answers = {*turn.answers[:1], *turn.answers[-1:], "\n".join(turn.answers)} - {""}
    return {content_hash(f"{asked}Answered: {cut(answer, _BRIEF_ANSWER)}") for answer in answers}


def _describe_place(turn: Turn, here: Workplace) -> Json:
    if not here.project:
        return {"folder": here.folder}
    branch = turn.place.branch.encode(errors="replace").decode()[:MAX_LABEL_CHARS]
    return {
        "project": here.project,
        "branch": None if branch == "HEAD" else branch,
        "folder": here.project.subfolder if isinstance(here.project, Project) else None,
    }


def _describe_failures(failures: list[Failure], root: str) -> Iterator[tuple[str, str, int]]:
    """Yield the parts for a few errors. A step is called a fix only if the command worked after it."""
    told = 0
    for failure in sorted(failures, key=lambda each: not each.is_fixed):
        steps = [f"`{step}`" for step in failure.steps]
        if failure.is_fixed and failure.changed:
            steps.append("changing " + ", ".join(relate(path, root) for path in failure.changed))
        is_worth_telling = steps and (failure.is_fixed or not only_looks(failure.command))
        if (
            told < _MAX_ERRORS
            and is_worth_telling
            and (error := find_error(failure.output, is_fixed=failure.is_fixed))
        ):
            told += 1
            yield "Ran", f"`{failure.command}`", _COMMAND_CHARS
            yield "Error", error, _ERROR_CHARS
            yield "Fixed by" if failure.is_fixed else "Then ran", "; ".join(steps), 2 * _COMMAND_CHARS


def _is_real(parts: dict[str, str]) -> bool:
    asked, answer = parts.get("Asked", ""), parts.get("Answered", "")
    if parts.keys() & {"Changed", "Error"}:
        return True
    if not answer and re.match(r"/[\w:-]+(?:\s|$)", asked):  # a command for the client itself
        return False
    telling = count_telling(asked)
    if telling >= _REAL_REQUEST or (telling and len(asked.split()) > _REAL_REQUEST):
        return True
    return count_telling(answer) >= _REAL_ANSWER


def _drop_forgotten(text: str, forgotten: frozenset[str]) -> str:
    """Take out each line or sentence that was a memory, and was forgotten."""
    if not forgotten:
        return text
    for line in text.split("\n"):
        for piece in dict.fromkeys(map(str.strip, [line, *_SENTENCE_END.split(line)])):
            forms = {piece, piece.removesuffix("."), piece + "."} if len(piece) >= _SHORTEST_QUOTE else set()
            if any(fingerprint(content_hash(form)) in forgotten for form in forms):
                text = text.replace(piece, "[forgotten]")
    return text
