"""Manage which signers a store imports logs from. Only a person may change this: no MCP tool reaches it."""

import platform
import unicodedata
from collections.abc import Mapping
from typing import Literal, NotRequired, TypedDict

from ledger.errors import InputError, NotFoundError, run
from ledger.memory.erasure import apply_forgets
from ledger.memory.store import Store
from ledger.proof.checkpoint import parse_key
from ledger.proof.note import VerifierKey
from ledger.proof.record import MAX_LABEL_CHARS
from ledger.proof.text import quoted, unquote
from ledger.store.health import find_untrusted, verify_checkpoint
from ledger.store.index.snapshot import Snapshot
from ledger.store.state import Signer, State
from ledger.system.hints import command_line
from ledger.system.paths import read_variable

ME = "me"


class SignerEntry(TypedDict):
    key: str
    log: str
    name: str
    machine: str
    """Empty if it is not known."""
    own: bool
    state: Literal["current", "trusted", "retired", "dropped", "forked", "removed"]
    """`current` is the key that this store signs with."""
    size: int
    """How many of its records this store holds."""


class TrustReply(TypedDict):
    status: Literal["trusted", "unchanged", "retired", "dropped", "removed"]
    signers: list[SignerEntry]
    warnings: NotRequired[list[str]]


class TrustListReply(TypedDict):
    signers: list[SignerEntry]


class UntrustedSigner(TypedDict):
    """An untrusted signer whose log was offered, and not imported."""

    key: str
    command: str


def describe_untrusted(store: Store, key: VerifierKey | str) -> UntrustedSigner:
    return {"key": str(key), "command": command_line(("trust", "add", str(key)), store.log.paths)}


def how_to_trust(signer: UntrustedSigner) -> str:
    return (
        "If its owner's `memseal key` prints this key, run the command below, with `--own` for one of your "
        f"machines or `--name NAME` for someone else's.\n  {signer['command']}"
    )


def how_to_retrust(signer: Signer) -> str:
    return "If that key was not stolen, " + run("trust", "add", signer.key) + " to trust it again."


def unnamed_signer(key: VerifierKey) -> Signer:
    """Return a signer named after its log, so that it counts as a separate person."""
    return Signer(str(key), key.name)


def is_listed(state: State, key: str) -> bool:
    """Return whether the store's roster lists the key, as a member or as removed. Only a roster changes its trust."""
    branch = state.settings.get("encrypt", {}).get("branch")
    if not branch:
        return False
    tip = branch["chain"][-1]["roster"]
    return key in tip["members"] or key in tip["removed"]


def trust_locally(state: State, signers: Mapping[str, Signer]) -> State:
    """Return the state with these signers trusted on this machine alone."""
    local = sorted({*state.settings.get("localLogs", ()), *signers})
    return state._replace(signers={**state.signers, **signers}).with_settings(localLogs=local)


def machine_name(state: State) -> str:
    """Return this machine's name: the saved one, or else `MEMSEAL_MACHINE`, or else the host's."""
    if state.current and (saved := state.signers[state.current].machine):
        return saved
    name = read_variable("MEMSEAL_MACHINE") or platform.node().partition(".")[0]
    return "".join(filter(str.isprintable, name))[:MAX_LABEL_CHARS] or "unnamed"


def name_machine(store: Store, origin: str, name: str) -> None:
    if store.log.keys.state().signers[origin].machine != name:
        store.log.keys.change(
            lambda state: state.with_signer(origin, state.signers[origin]._replace(machine=name))
        )


def add(
    store: Store, key: str, *, name: str | None = None, own: bool = False, machine: str | None = None
) -> TrustReply:
    """Trust a key. This also renames a trusted key, and trusts a retired, dropped or forked one again."""
    parsed, name = parse_key(key), name if name is None else check_name("signer", name)
    machine = machine if machine is None else check_name("machine", machine)
    origin = parsed.name
    with store.log.locked() as keys:
        state = keys.state()
        if is_listed(state, str(parsed)):
            return _confirm_member(store, state.signers[origin], name, own)
        before = state.signers.get(origin)
        own = own or keys.can_sign(origin) or bool(before and before.own and name is None)
        if name is None and before and before.own == own:
            name = before.name
        elif name is None:
            name = ME if own else origin
        if name in _used_names(state, origin, own=not own):
            raise InputError(
                f"The name {quoted(name)} belongs to {'someone else' if own else 'your own keys'}. "
                f"Choose another name, or {'leave out' if own else 'pass'} --own."
            )
        # Only `recover` clears the current log's fork. Another log's is detected again if its files still show it.
        forked = origin == state.current and state.signers[origin].forked
        signer = Signer(
            str(parsed), name, own, forked=forked, machine=machine or (before.machine if before else "")
        )
        if signer != before:
            keys.save(trust_locally(state, {origin: signer}))
    # Which keys are one person decides whose forgets apply. This also completes an interrupted `add`.
    with store.index.write(repairing=True) as writer:
        apply_forgets(writer)
        entry = _describe_signer(writer, origin, signer)
    return {"status": "unchanged" if signer == before else "trusted", "signers": [entry]}


def _confirm_member(store: Store, signer: Signer, name: str | None, own: bool) -> TrustReply:
    """Answer `add` for a key that the roster lists. It is refused unless it would change nothing."""
    if signer.limit or signer.dropped:
        raise InputError(
            "That key was removed from this store's space, which is final. To bring its machine back, "
            + run("invite")
            + ".",
            code="not_allowed",
        )
    if name not in (None, signer.name) or (own and not signer.own):
        raise InputError(
            f"That key is trusted already, as the member {quoted(signer.name)}, and a member cannot be renamed here.",
            code="not_allowed",
        )
    entries = [entry for entry in list_signers(store)["signers"] if entry["key"] == signer.key]
    return {"status": "unchanged", "signers": entries}


def list_signers(store: Store) -> TrustListReply:
    with store.index.read(despite_problems=True) as snapshot:
        entries = [_describe_signer(snapshot, *each) for each in snapshot.state.signers.items()]
    return {"signers": sorted(entries, key=lambda e: (e["state"] != "current", not e["own"], e["name"]))}


def remove(store: Store, key_or_name: str, *, drop: bool = False) -> TrustReply:
    """Retire each matching key at its latest known checkpoint. Remove a key that has none.

    `drop` also hides its memories and undoes its events. Their text stays in the file, and its erasures stay done.
    """
    with store.log.locked() as keys:
        with store.index.read() as snapshot:
            chosen = find_signers(snapshot.state, key_or_name)
            retired = {origin: _retire(snapshot, origin, drop) for origin in chosen}
            entries = [_describe_signer(snapshot, origin, retired[origin]) for origin in chosen]
        signers = {**keys.state().signers, **retired}
        state = keys.state()._replace(signers={origin: each for origin, each in signers.items() if each})
        keys.save(state)
    store.index.catch_up()  # rebuilds the index without a dropped log
    if not any(retired.values()):
        return {"status": "removed", "signers": entries}
    return {"status": "dropped" if drop else "retired", "signers": entries}


def drop_untrusted(store: Store, key: str) -> TrustReply | None:
    """Hide the log of a key that wrote in this data directory without trust. Return None for any other key."""
    with store.log.locked() as keys:
        with store.index.read(despite_problems=True) as snapshot:
            logs = find_untrusted(snapshot.unverified.db, snapshot.state).values()
        state = keys.state()
        log = next((log for log in logs if unquote(key) in (log.signer.key, log.origin)), None)
        if log is None or is_listed(state, log.signer.key):
            return None
        signer = state.signers.get(log.origin, unnamed_signer(log.key))
        keys.save(trust_locally(state, {log.origin: signer._replace(limit=log.head.note, dropped=True)}))
    store.index.catch_up()
    entries = [entry for entry in list_signers(store)["signers"] if entry["log"] == log.origin]
    return {"status": "dropped", "signers": entries}


def check_name(what: str, name: str) -> str:
    name = unicodedata.normalize("NFC", name.strip())
    if not (0 < len(name) <= MAX_LABEL_CHARS and name.isprintable()):
        raise InputError(f"A {what}'s name is 1 to {MAX_LABEL_CHARS} printable characters. Choose another.")
    return name


def _used_names(state: State, excluded: str, *, own: bool) -> set[str]:
    """Return the names of the user's keys, or of other people's. A name is one person, so none is in both."""
    names = {each.name for origin, each in state.signers.items() if each.own == own and origin != excluded}
    return names | {ME} if own else names


def find_signers(state: State, key_or_name: str) -> list[str]:
    """Return the origins that a key, a person's name or a machine's name stands for, but never the current one."""
    given = {key_or_name.strip(), unquote(key_or_name), unicodedata.normalize("NFC", key_or_name.strip())}
    found = [
        origin
        for origin, signer in state.signers.items()
        if given & {signer.key, signer.name, origin, origin.partition("/")[2]}
    ]
    listing = run("trust", "list") + "."
    if not found:
        named = [origin for origin, signer in state.signers.items() if signer.machine in given - {""}]
        found = [origin for origin in named if not state.signers[origin].limit] or named
        if len(found) > 1:
            raise InputError(
                f"Several machines are called {quoted(key_or_name)}. To pick one key, " + listing
            )
    if not found:
        raise NotFoundError(f"No signer is called {quoted(key_or_name)}. To see them all, " + listing)
    if found == [state.current]:
        raise InputError("That is the key that this store signs with. To replace it, " + run("recover") + ".")
    if state.current in found:
        raise InputError(f"{quoted(key_or_name)} names this machine too. To pick one key, " + listing)
    return found


def _retire(snapshot: Snapshot, origin: str, drop: bool) -> Signer | None:
    signer, log = snapshot.state.signers[origin], snapshot.log_named(origin)
    heads = [verify_checkpoint(snapshot.anchors.get(origin, ""), signer.key), log.head if log else None]
    latest = max(filter(None, heads), key=lambda head: head.size, default=None)
    limit = signer.limit or (latest.note if latest else None)
    return signer._replace(limit=limit, dropped=drop or signer.dropped) if limit else None


def _describe_signer(snapshot: Snapshot, origin: str, signer: Signer | None) -> SignerEntry:
    log, shown = snapshot.log_named(origin), signer or snapshot.state.signers[origin]
    entry: SignerEntry = {
        "key": shown.key,
        "log": origin,
        "name": shown.name,
        "machine": machine_name(snapshot.state) if origin == snapshot.state.current else shown.machine,
        "own": shown.own,
        "state": "current" if origin == snapshot.state.current else "trusted",
        "size": log.head.size if log else 0,
    }
    if signer is None:
        entry["state"] = "removed"
    elif signer.limit or signer.dropped:
        entry["state"] = "dropped" if signer.dropped else "retired"
    elif signer.forked:
        entry["state"] = "forked"
    return entry
