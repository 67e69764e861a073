"""Save the turn that has just ended. It is read from the transcript, where there is one, as an import would read it."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from ledger.memory.author import Author
from ledger.memory.caller import Caller
from ledger.memory.ids import ref_to
from ledger.memory.spaces import Spaces
from ledger.proof.errors import FormatError
from ledger.proof.record import Json
from ledger.proof.times import format_time, now_ms
from ledger.system.git import Project, Workplace, read_branch
from ledger.transfer.transcripts import opencode
from ledger.transfer.transcripts.files import Transcript, detect_format, read_stream
from ledger.transfer.transcripts.installed import find_opencode_database
from ledger.transfer.transcripts.off import OffTurns
from ledger.transfer.transcripts.private import WITHHELD, split_private
from ledger.transfer.transcripts.saving import TurnSaver, save_all
from ledger.transfer.transcripts.turns import Found, Place, Turn, qualify_key
from ledger.transfer.transcripts.wording import drop_additions, prepare_prompt

_TAILS = (1 << 20, 8 << 20, 64 << 20)
"""How much of a transcript's end is read, until that has the turn's beginning."""
_COMPARED = 60


def capture(
    spaces: Spaces, caller: Caller, prompt: str, answer: str, transcript: str, key: str, follows_off: bool
) -> bool:
    """Return whether the session is about a project that is off, which is `follows_off` for its next turn.

    `prompt` is empty if it is unknown. `key` is the client's id for the turn, if it gave one.
    """
    author, here = caller.author, caller.workplace
    if prepare_prompt(prompt) == WITHHELD:
        return follows_off
    prompt = drop_additions(prompt)
    key = qualify_key(key or os.urandom(8).hex(), author.session)
    earlier = _read_last_turns(author, Path(transcript))
    if earlier and _is_live(earlier[-1], prompt, answer, key):
        turn = earlier.pop()
    else:
        turn = Turn(author.client or "", key, author.session, format_time(now_ms()), Place(), prompt)
    if answer.strip() and not (turn.is_finished and turn.answers):  # the client has not written it yet
        turn.answers = [answer.strip()]
    turn.is_finished, turn.session = True, author.session
    if not turn.place.folder:
        turn.place = turn.place._replace(folder=_find_folder(here))
    if not turn.place.branch and isinstance(here.project, Project) and here.project.root:
        turn.place = turn.place._replace(branch=read_branch(here.project.root) or "")

    if _is_off(spaces, turn, earlier, follows_off):
        return True
    records: list[Json] = []
    save_all(spaces.personal, [turn], TurnSaver(author, records.append, locate=lambda _: here))
    if records:
        _append(spaces, *records)
    return False


def _is_off(spaces: Spaces, turn: Turn, earlier: list[Turn], follows_off: bool) -> bool:
    """The hook may not have seen the earlier turns, as in a fork, or before the project was turned off."""
    with spaces.personal.index.read() as snapshot:
        off, was_off = OffTurns(snapshot), False
        for each in earlier:
            was_off = off.covers(each, follows_off=was_off)
        return off.covers(turn, follows_off=follows_off or was_off)


def _append(spaces: Spaces, draft: Json, *links: Json) -> None:
    """Append a turn at once. An import's journal would make it wait for any import that is under way."""
    draft["source"]["at"] = format_time(now_ms())
    with spaces.append(spaces.personal) as writer:
        memory = writer.append(draft)
    for link in links:
        with spaces.personal.index.write() as writer:
            writer.append(link | {"from": ref_to(memory).members()})


def _find_folder(here: Workplace) -> str:
    if isinstance(here.project, Project):
        return os.path.join(here.project.root, here.project.subfolder)
    return os.path.expanduser(here.folder or "~")


def _read_last_turns(author: Author, path: Path) -> list[Turn]:
    with suppress(OSError, FormatError):
        if author.client == "opencode":
            return _list_turns(opencode.read_latest(find_opencode_database(), author.session))
        if not (format := detect_format(path)) or not format.startswith(author.client or ""):
            return []
        with path.open("rb") as file:
            size = os.fstat(file.fileno()).st_size
            for tail in _TAILS:
                file.seek(0 if format == "gemini document" else max(size - tail, 0))
                turns = _list_turns(read_stream(Transcript(path, format), file))
                if (turns and turns[-1].asked) or tail >= size:
                    return turns
    return []


def _list_turns(found: Iterable[Found]) -> list[Turn]:
    return [item for item in found if isinstance(item, Turn)]


def _is_live(turn: Turn, prompt: str, answer: str, key: str) -> bool:
    """Return whether it is the turn that has just ended. A client may be late in writing its transcript."""
    if key == turn.key:
        return True
    if prompt and split_private(prepare_prompt(prompt))[0][:_COMPARED] not in prepare_prompt(turn.asked):
        return False
    return not (turn.is_finished and turn.answers) or turn.answers[-1] in answer or not answer
