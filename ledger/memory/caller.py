"""One caller of the open spaces: who they are, where they work, and how large a reply they take."""

from dataclasses import dataclass, field, replace

from ledger.errors import InputError, argument
from ledger.memory import projects
from ledger.memory.author import Author, check_policy, to_session
from ledger.memory.gate import ALL_PROJECTS, Reader, Role
from ledger.memory.paging import Window
from ledger.memory.receipts import ReceiptDraft
from ledger.memory.validation import check_label
from ledger.system.git import Workplace, find_workplace


def _new_person() -> Author:
    return Author("person", to_session(), None, check_policy(None))


@dataclass
class Caller:
    author: Author = field(default_factory=_new_person)
    role: Role = "person"
    given_workplace: Workplace | None = None
    """By default that of this process, which is looked up on first use."""
    confined: bool = False
    """It uses the agent profile. Unless it asks about another, it sees only its own project's memories and those
    for everywhere. What it saves again is not stored again."""
    reply_chars: int | None = None
    receipt: ReceiptDraft | None = None
    """Collects what the replies show."""
    issues_receipts: bool | None = None
    """Each call issues its own receipt, since no server or hook stands between it and the agent.

    None is False, except that nobody has declined them.
    """

    @property
    def workplace(self) -> Workplace:
        if self.given_workplace is None:
            self.given_workplace = find_workplace()
        return self.given_workplace

    @property
    def project(self) -> str | None:
        return self.workplace.project

    @property
    def is_agent(self) -> bool:
        return self.role in ("agent", "hook")

    def as_agent(self, *, read_only: bool) -> "Caller":
        """Return this caller as an agent that calls the library, and so issues receipts unless it has declined them."""
        issues = not read_only and self.issues_receipts is not False
        return replace(self, author=self.author._replace(via="agent"), role="agent", issues_receipts=issues)

    def require_person(self, action: str) -> None:
        if self.is_agent:
            message = f"Only a person can {action}. Open the `Ledger` without `agent=True`."
            raise InputError(message, code="not_allowed")

    def reader(self, asked: str | None = None) -> Reader:
        """Return who is asking, and about which project. To name a memory by its id is to ask about all."""
        if self.role == "person":
            return Reader("person", *self.workplace)
        return Reader(
            self.role, *self.workplace, confined=self.confined, asked=asked, is_for_agent=self.is_agent
        )

    def interpret(self, project: str | None) -> str | None:
        """Return the project that an argument means: `shop` in or just above acme/shop is that repository."""
        here, folder = self.workplace if project else Workplace()
        if folder and not here:
            return projects.interpret_below(project, folder)
        return projects.interpret(project, here)

    def split_project(self, project: str | None) -> tuple[str | None, str | None]:
        """Return the project that a read asks about, and the one to filter by, which "*" leaves open."""
        asked = self.interpret(project) or None
        return asked, None if asked == ALL_PROJECTS else asked

    def choose_briefing(self, project: str | None) -> tuple[str | None, Reader]:
        """Return the project to brief on, and its reader. A person is shown what an agent there would get."""
        if project is None:
            return self.project, Reader("hook", *self.workplace, asked=self.project or "")
        chosen = check_label("project", self.interpret(project))
        if chosen == ALL_PROJECTS:
            raise InputError(
                "A briefing is for one project. Name it, or leave " + argument("project") + " out."
            )
        here = self.workplace if self.is_agent else Workplace(chosen)
        return chosen, Reader("hook", *here, asked=chosen or "")

    def window(self, limit: int, cursor: str | None) -> Window:
        return Window(limit, cursor, self.reply_chars)
