"""What a handler takes and returns."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any
from urllib.parse import parse_qsl, urlencode

from ledger.api import Ledger, ledger_for
from ledger.errors import MemsealError
from ledger.store.keydir import find_viewers
from ledger.web.drafts import Drafts
from ledger.web.notices import Notice
from ledger.web.pager import Pager
from ledger.web.preparer import Preparer

Fields = Mapping[str, str]
"""The query's and the form's fields. A name that is repeated has its values on lines."""

PAIRS = "look-alikes"
"""The queue in which each row is two memories."""
QUEUES = (PAIRS, "gone", "secrets", "at-risk", "promotions", "corrections")
_PLACES = ("", "memory", "session", "changes", "projects", "spaces", "audit", *QUEUES)


class MaskedLedger(Ledger):
    """The store as every handler gets it: each read masks the suspected secrets, so no page can forget to.

    With it comes what the viewer keeps between requests.
    """

    def __init__(self, store: Ledger) -> None:
        super().__init__(
            store.data_dir, store.key_dir, store.user, client="viewer", read_only=store.read_only
        )
        self._caller.given_workplace = store._caller.workplace  # whose checkout shows which files are gone
        self._caller.role = "viewer"
        self.drafts = Drafts(find_viewers(self._spaces.paths), self._spaces.log.is_deleted)
        self.pager = Pager()
        self.preparer = Preparer()
        self._spaces.run_build = self.preparer.run

    def close(self) -> None:
        self.preparer.close()
        super().close()

    def unmasked(self) -> Ledger:
        """Return the store with its real texts: for a person who has pressed Show, and for every write."""
        return ledger_for(self._spaces, replace(self._caller, role="person"))


@dataclass(frozen=True)
class Page:
    template: str
    values: dict[str, Any] = field(default_factory=dict)
    error: MemsealError | None = None
    """Shown above the form that led to it, so that nothing typed is lost."""


@dataclass(frozen=True)
class Redirect:
    path: str
    query: Fields = field(default_factory=dict)
    done: Notice | None = None
    """What to tell the person there, once."""
    error: MemsealError | None = None

    def __str__(self) -> str:
        return f"{self.path}?{urlencode({name: value for name, value in self.query.items() if value})}"


def choose_view(ledger: MaskedLedger, fields: Fields) -> Ledger:
    """Return the ledger from which to read the one memory that a page is about."""
    return ledger.unmasked() if "show" in fields else ledger


def read_moment(fields: Fields) -> str | None:
    """Return the date or time from which a page looks back, if it does."""
    return fields.get("as_of", "").strip() or None


def find_back(fields: Fields) -> Redirect:
    """Return the page from which the person came. The field `back` can name no other site, and no download."""
    path, _, query = fields.get("back", "").partition("?")
    return Redirect(path, dict(parse_qsl(query))) if path in _PLACES else Redirect("")
