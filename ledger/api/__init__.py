"""`Ledger`, the public API. Each method opens a snapshot or a transaction, and delegates.

Rarely needed modules are imported where they are used, so that the command line starts quickly.
"""

from __future__ import annotations

from ledger import routing
from ledger.api.curation import Curation
from ledger.api.integrity import Integrity
from ledger.api.learning import Learning
from ledger.api.memories import Memories
from ledger.api.mending import mending_index
from ledger.api.sql import Sql
from ledger.api.sync import Sync
from ledger.api.transfer import Transfer
from ledger.index.spaces import PERSONAL
from ledger.memory.author import Author, check_policy, to_session
from ledger.memory.gate import Reader
from ledger.memory.receipts import ReceiptDraft
from ledger.space import Space
from ledger.system.git import Workplace


@mending_index
class Ledger(Learning, Memories, Curation, Sql, Integrity, Transfer, Sync):
    """One user's memory. It is safe to share between threads, and any number of processes can open the same one.

    Methods named after MCP tools return those tools' replies. A negative `limit` means no limit, and `cursor`
    takes an earlier reply's `nextCursor`. Failures are `MemsealError`s.

    :param project: For new memories and for ranking. By default, the git repository of the current folder.
    :param client: A label for new memories.
    :param agent: The caller is an agent. What it recalls counts as accessed, it sees and changes only what an agent
        may, and the configured user's store is created on first use.
    :param reply_chars: Page replies so that their JSON stays within this many bytes.
    :param session: Recorded on new memories, so that one session's can be found. By default, a random id.
    :param secrets: What a write does with a suspected secret: `screen`, `warn`, `redact`, `refuse` or `keep`. By
        default, `MEMSEAL_SECRETS`, or else `screen`.
    """

    def in_space(self, name: str) -> Ledger:
        """Return a `Ledger` for one team's store alone, to audit, export or repair it. Closing this one closes it."""
        space = (
            self._space
            if name.strip().lower() == PERSONAL
            else routing.find_joined_team(self._space, name)[1]
        )
        return ledger_for(space, self.project or "", self._author, self._chars, reader=self._reader())

    def start_background(self, *, auto_decay: bool = False) -> None:
        """Until `close`, sync, stamp and embed in the background if they are set up, and decay daily if asked."""
        self._space.start_background(auto_decay=auto_decay)


def ledger_for(
    space: Space,
    project: str | None = None,
    author: Author | None = None,
    reply_chars: int | None = None,
    receipt: ReceiptDraft | None = None,
    reader: Reader | None = None,
) -> Ledger:
    """Return a `Ledger` for one caller of a space that is already open. The space's owner closes it."""
    ledger = Ledger.__new__(Ledger)
    ledger._attach(
        space, project, author or Author("person", to_session(), None, check_policy(None)), reply_chars
    )
    ledger._receipt = receipt
    if reader:
        ledger._given_reader = reader
    if reader and reader.folder:
        ledger._given_workplace = Workplace(None, reader.folder)
    return ledger
