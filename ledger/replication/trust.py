"""Whose logs a store takes. Only a person changes this: no MCP tool reaches it."""

from dataclasses import replace
from typing import Literal, TypedDict

from ledger.errors import InputError, NotFoundError, run
from ledger.format.keys import parse_key
from ledger.format.record import MAX_LABEL_CHARS
from ledger.format.text import quoted, unquote
from ledger.keydir.state import Signer, State
from ledger.memory.forget import apply_forgets
from ledger.store.health import verify_checkpoint
from ledger.store.rebuild import repair
from ledger.store.snapshot import Snapshot
from ledger.store.store import Store
from ledger.system.hints import command_line
from ledger.tlog.note import VerifierKey

ME = "me"
REMOVED = "removedLogs"
"""The setting that lists the keys which were removed before they had sent anything."""


class SignerEntry(TypedDict):
    key: str
    log: str
    name: str
    own: bool
    state: Literal["current", "trusted", "retired", "dropped", "forked", "removed"]
    """`current` is the key that this store signs with."""
    size: int
    """How many of its records this store holds."""


class TrustReply(TypedDict):
    status: Literal["trusted", "unchanged", "retired", "dropped", "removed"]
    signers: list[SignerEntry]


class TrustListReply(TypedDict):
    signers: list[SignerEntry]


class Waiting(TypedDict):
    """A signer whose log was offered, and not taken."""

    key: str
    command: str


def describe_waiting(store: Store, key: VerifierKey | str) -> Waiting:
    return {"key": str(key), "command": command_line(("trust", "add", str(key)), store.paths)}


def how_to_trust(signer: Waiting) -> str:
    return (
        "If its owner's `memseal key` prints this key, run the command below, with `--own` for one of your "
        f"machines or `--name NAME` for someone else's.\n  {signer['command']}"
    )


def how_to_revive(signer: Signer) -> str:
    return "If that key was not stolen, " + run("trust", "add", signer.key) + " to trust it again."


def unnamed_signer(key: VerifierKey) -> Signer:
    """A signer who was given no name is a person of their own, named after their log."""
    return Signer(str(key), key.name)


def add(store: Store, key: str, *, name: str | None = None, own: bool = False) -> TrustReply:
    """Also renames a key that is trusted, and takes a retired, dropped or forked one back."""
    parsed, name = parse_key(key), _valid_name(name)
    origin = parsed.name
    with store.locked() as keys:
        state = keys.state()
        before = state.signers.get(origin)
        own = own or keys.can_sign(origin) or bool(before and before.own and name is None)
        if name is None:
            name = before.name if before and before.own == own else ME if own else origin
        if name in _names(state, origin, own=not own):
            raise InputError(
                f"The name {quoted(name)} belongs to {'someone else' if own else 'your own keys'}. "
                f"Choose another name, or {'leave out' if own else 'pass'} --own."
            )
        # Only `recover` ends the own log's fork. Another's is found again if its files still show it.
        signer = Signer(
            str(parsed), name, own, forked=origin == state.current and state.signers[origin].forked
        )
        if signer != before:
            _save(store, state.with_signer(origin, signer), rebuild=bool(before and before.dropped))
    # Who is one person decides whose forgets count. This also finishes an `add` that was interrupted here.
    with store.write(repairing=True) as writer:
        apply_forgets(writer)
        entry = _entry(writer, origin, signer)
    return {"status": "unchanged" if signer == before else "trusted", "signers": [entry]}


def list_signers(store: Store) -> TrustListReply:
    with store.read(despite_problems=True) as snapshot:
        entries = [_entry(snapshot, origin, signer) for origin, signer in snapshot.state.signers.items()]
    return {"signers": sorted(entries, key=lambda e: (e["state"] != "current", not e["own"], e["name"]))}


def remove(store: Store, key_or_name: str, *, drop: bool = False) -> TrustReply:
    """Retires each key at what this store has seen of its log. A key of which it has seen nothing is removed."""
    with store.locked() as keys:
        with store.read() as snapshot:
            chosen = _chosen(snapshot.state, key_or_name)
            retired = {origin: _retired(snapshot, origin, drop) for origin in chosen}
            entries = [_entry(snapshot, origin, retired[origin]) for origin in chosen]
        signers = {**keys.state().signers, **retired}
        state = replace(keys.state(), signers={origin: each for origin, each in signers.items() if each})
        if removed := {origin for origin, each in retired.items() if each is None}:
            state = state.with_setting(REMOVED, sorted({*state.settings.get(REMOVED, []), *removed}))
        hides = any(each and each.dropped != snapshot.state.signers[o].dropped for o, each in retired.items())
        _save(store, state, rebuild=hides)
    if not any(retired.values()):
        return {"status": "removed", "signers": entries}
    return {"status": "dropped" if drop else "retired", "signers": entries}


def _save(store: Store, state: State, *, rebuild: bool) -> None:
    """When a log enters or leaves view, all that is derived changes. The chore outlives a crash."""
    if rebuild:
        store.keys.set_pending("rebuild")
    store.keys.save(state)
    if rebuild:
        repair(store)


def _valid_name(name: str | None) -> str | None:
    if name is not None and not (0 < len(name.strip()) <= MAX_LABEL_CHARS and name.strip().isprintable()):
        raise InputError(f"A signer's name is 1 to {MAX_LABEL_CHARS} printable characters. Choose another.")
    return name and name.strip()


def _names(state: State, but: str, *, own: bool) -> set[str]:
    """The names of my keys, or of other people's. One name is one person, so none may be in both."""
    names = {signer.name for origin, signer in state.signers.items() if signer.own == own and origin != but}
    return names | {ME} if own else names


def _chosen(state: State, key_or_name: str) -> list[str]:
    given = {key_or_name.strip(), unquote(key_or_name)}
    found = [
        origin
        for origin, signer in state.signers.items()
        if given & {signer.key, signer.name, origin, origin.partition("/")[2]}
    ]
    if not found:
        raise NotFoundError(
            f"No signer is called {quoted(key_or_name)}. To see them all, " + run("trust", "list") + "."
        )
    if found == [state.current]:
        raise InputError("That is the key that this store signs with. To replace it, " + run("recover") + ".")
    if state.current in found:
        raise InputError(
            f"{quoted(key_or_name)} names this machine too. Pass the key to retire; to see the keys, "
            + run("trust", "list")
            + "."
        )
    return found


def _retired(snapshot: Snapshot, origin: str, drop: bool) -> Signer | None:
    signer, log = snapshot.state.signers[origin], snapshot.log_named(origin)
    seen = [verify_checkpoint(snapshot.anchors.get(origin, ""), signer.key), log.head if log else None]
    latest = max((head for head in seen if head), key=lambda head: head.size, default=None)
    limit = signer.limit or (latest.note if latest else None)
    return replace(signer, limit=limit, dropped=drop or signer.dropped) if limit else None


def _entry(snapshot: Snapshot, origin: str, signer: Signer | None) -> SignerEntry:
    log, shown = snapshot.log_named(origin), signer or snapshot.state.signers[origin]
    entry: SignerEntry = {
        "key": shown.key,
        "log": origin,
        "name": shown.name,
        "own": shown.own,
        "state": "current" if origin == snapshot.state.current else "trusted",
        "size": log.head.size if log else 0,
    }
    if signer is None:
        entry["state"] = "removed"
    elif signer.limit:
        entry["state"] = "dropped" if signer.dropped else "retired"
    elif signer.forked:
        entry["state"] = "forked"
    return entry
