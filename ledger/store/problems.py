"""What can be wrong with a store, what each problem stops, and what the user is told. `health.py` finds them."""

from typing import Literal, NamedTuple

from ledger.errors import AUDIT, REPAIR, Code, IntegrityError, Message, run
from ledger.store.database import REPAIR_OR_SALVAGE, RESTORE_OR_SALVAGE
from ledger.store.state import Signer


class Problem(NamedTuple):
    """Every reply warns of each problem that its snapshot has, unless the problem stops the call."""

    kind: Literal[
        "foreign",
        "unsigned",
        "behind",
        "forked",
        "tree",
        "head",
        "stray",
        "untrusted",
        "schema",
        "lost",
        "index",
        "gap",
        "roster",
    ]
    message: str
    stops: Literal["nothing", "writes", "reads"] = "nothing"
    log: str | None = None
    """The origin of the log that it is about."""

    def error(self) -> IntegrityError:
        return IntegrityError(self.message, code=_CODES.get(self.kind, "store_damaged"))


_CODES: dict[str, Code] = {
    "foreign": "foreign_store",
    "behind": "rolled_back",
    "forked": "forked",
    "lost": "store_lost",
}


FOREIGN = Problem(
    "foreign",
    "This store is signed by a key that this key directory does not know for it. In a container, mount the "
    "store's key directory too, and name it with --key-dir or MEMSEAL_KEY_DIR. If that directory is lost, or "
    "you moved the store here from another machine, " + run("recover") + " to see and accept its keys. "
    "To share memory, give each machine its own data directory, and on the first, "
    + run("sync", "LOCATION", "--encrypt")
    + ". A file-sync tool must not copy the data directory.",
    "reads",
)
LOST = Problem(
    "lost",
    "The store that was at this path is gone. If you can, import a bundle or sync to bring its memories back. "
    "Then " + run("recover") + " to acknowledge the loss.",
)
UNSIGNED_ROWS = Problem(
    "stray", "The store holds unsigned rows, which are never shown. " + run("audit") + ", then " + REPAIR
)
SET_ASIDE = Problem(
    "stray", "Rows that failed verification were set aside. To move them to the evidence folder, " + REPAIR
)
LINK_SKIPS = Problem(
    "gap",
    "The latest memory is altered or missing, so the new one's prevHash passes over it. " + AUDIT,
)

_CATCH_UP = run("import", "BUNDLE") + " to get them back, or " + run("recover") + " to continue without them."


def behind_problem(origin: str, size: int, anchored: int, own: bool, may_sync: bool) -> Problem:
    steps = run("sync") + " or " + _CATCH_UP if may_sync else _CATCH_UP
    name = "This store's log" if own else f"The log {origin}"
    message = (
        f"{name} has {size} of the {anchored} records that this machine has seen: it was cut short, or an older "
        "copy was restored. " + steps
    )
    return Problem("behind", message, "writes" if own else "nothing", origin)


def fork_problem(origin: str, signer: Signer, own: bool) -> Problem:
    return Problem("forked", fork_message(origin, signer, own), "writes" if own else "nothing", origin)


def fork_message(origin: str, signer: Signer, own: bool) -> str:
    if own:
        return (
            "Another copy of this store's key has written to its log, so this machine or its directories were "
            "cloned or restored. To keep every memory and get a new key, " + run("recover") + "."
        )
    if signer.limit:
        return (
            f"The retired key of {signer.name} ({origin}) has signed another history than the trusted one, "
            "and it was not imported. Someone still has that key."
        )
    return (
        f"The log of {signer.name} ({origin}) has forked: its key signed two histories, so nothing more is imported "
        "from it. The machine that has the key must take a new one, which its next sync does. If you trusted the "
        "key by hand, wait until one copy of it has imported its export into the other, and that has recovered. Then "
        + run("trust", "remove", signer.key)
        + " to retire it here."
    )


def tree_problem(origin: str, own: bool) -> Problem:
    message = f"The stored tree of {'this store' if own else origin} does not match its signed root. "
    return Problem("tree", message + REPAIR_OR_SALVAGE, "writes" if own else "nothing", origin)


def unsigned_problem(origin: str, own: bool) -> Problem:
    if own:
        message = "No valid checkpoint matches this store's records, so none can be shown. "
        return Problem("unsigned", message + RESTORE_OR_SALVAGE, "reads", origin)
    advice = run("repair") + ", then sync or import it again."
    return Problem("unsigned", f"No valid checkpoint matches the copy of {origin}. " + advice, log=origin)


def untrusted_problem(key: str, advice: Message) -> Problem:
    message = (
        f"The store has records that {key} signed and this key directory does not trust. They are kept, but not "
        "shown. A container that lacks the key directory writes them, or the key directory is an older copy. "
    )
    return Problem("untrusted", message + advice)


def advise_to_trust(key: str, step: Message) -> Message:
    return "If they are yours, " + step + ". If not, " + run("trust", "remove", key, "--drop") + "."


def gap_problem(count: int) -> Problem:
    message = (
        f"Records that are altered or missing could not be indexed: {count:,}. Any reply may lack a "
        "memory, or show one that was replaced. "
    )
    return Problem("gap", message + AUDIT)
