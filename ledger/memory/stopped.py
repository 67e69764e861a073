"""Where work stopped: the few past turns that a briefing shows."""

import re
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path

from ledger.memory.paging import is_listed, verify_candidates
from ledger.memory.render import is_mine
from ledger.proof.members import read_folder, read_session
from ledger.search.filters import Filters
from ledger.search.style import PAST_TURN, SECRET
from ledger.search.view import View
from ledger.store.snapshot import VerifiedRecord
from ledger.system.git import Project, read_branch
from ledger.system.note_files import path_key

CHAT_CLIENTS = ("chatgpt", "claude")
"""Their turns were no work in any folder."""
_SHOWN, _COMPARED = 2, 100


def list_last_turns(
    view: View, project: str | None, session: str | None, withheld: list[int]
) -> list[VerifiedRecord]:
    """Return the latest turns: this session's first, then this branch's, then this worktree's, then any."""
    filters = Filters(flagged=PAST_TURN, unflagged=SECRET, active_only=True, project=project or None)
    filters = filters._replace(scope=None if project else "").resolve(*view.spaces)

    def read(filters: Filters, count: int) -> Iterator[VerifiedRecord]:
        for memory, _, _ in verify_candidates(view, islice(view.in_order(filters), count), withheld):
            is_work = memory.data.get("client") not in CHAT_CLIENTS
            if is_work and is_mine(view, memory) and is_listed(view, filters, memory):
                yield memory

    own = read(filters._replace(session=session), _SHOWN) if session else ()
    turns = {memory.leaf: memory for memory in chain(own, read(filters, _COMPARED))}
    root = project.root if turns and isinstance(project, Project) else ""
    branch, worktree = (read_branch(root), path_key(Path(root))) if root else (None, None)

    def rate_nearness(turn: VerifiedRecord) -> tuple[bool, ...]:
        return (
            read_session(turn.data) == session,
            turn.data.get("branch") == branch,
            turn.data.get("source", {}).get("worktree") == worktree,
            read_folder(turn.data) == view.here.folder,
        )

    return sorted(turns.values(), key=rate_nearness, reverse=True)[:_SHOWN]


def abridge_turn(text: str, room: int) -> str:
    """Shorten a turn. Its request gets a quarter of the room, since what came of it matters more."""
    if len(text) <= room // 2:
        return text
    asked, *rest = re.split(r"(?=\n(?:Answered|Changed|Ran): )", text, maxsplit=1)
    if rest and len(asked) > room // 4:
        text = f"{asked[: room // 4]}…{rest[0]}"
    return text if len(text) <= room else text[: room - 1] + "…"
