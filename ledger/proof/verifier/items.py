"""The checks on each item of `entries`, `events` and `erased`, made as it is read."""

from collections.abc import Callable, Iterable, Sequence
from hashlib import sha256
from typing import Any

from ledger.proof.bundle import read_hashes
from ledger.proof.errors import FormatError, LimitError
from ledger.proof.events import read_event
from ledger.proof.proofs import check_inclusion, frontier_from_proof
from ledger.proof.record import HEX_HASH, ORIGIN, Json, is_count, is_salvaged, matches, record_bytes
from ledger.proof.tree import HASH_SIZE, leaf_hash
from ledger.proof.verifier.leaves import Leaves
from ledger.proof.verifier.report import Absent, Code, Failure, Item, Report

OnItem = Callable[[Item], None]

_NO_PROOF = object()
_UNKNOWN_LEAF = bytes(HASH_SIZE)


class _InvalidItem(Exception):
    def __init__(self, code: Code, message: str) -> None:
        super().__init__(message)
        self.code: Code = code


class ItemChecker:
    def __init__(self, report: Report, logs: dict[str, Leaves], hooks: Sequence[OnItem]) -> None:
        self._report = report
        self._logs = logs
        self._hooks = hooks
        self.absent: list[Absent] = []
        """The items of `erased`, in order."""
        self.forgets: dict[tuple[str, int, bytes], Absent] = {}
        """The `forget` events that may erase, by their target."""

    def check_array(self, name: str, values: Iterable[Any]) -> str:
        """Verify each item, and return the digest of their leaf hashes, which the manifest covers."""
        digest, previous = sha256(), ("", -1)
        for number, value in enumerate(values):
            leaves, leaf = None, _UNKNOWN_LEAF
            try:
                leaves = self._log_of(value)
                position, before = (value["log"], value["index"]), previous
                previous = position
                proof = value.pop("proof", _NO_PROOF)
                item = _read_erased(value) if name == "erased" else _read_record(name, value)
                leaf = item.leaf
                _check_proof(item, proof, leaves)
                if position <= before:
                    raise _InvalidItem("order", "it is out of order, or repeats the item before it")
            except LimitError as error:
                raise LimitError(f"In {name}[{number}], {error}. Check that it is the right file.") from None
            except (_InvalidItem, FormatError) as error:
                if leaves is not None:
                    leaves.failed = True
                code = error.code if isinstance(error, _InvalidItem) else "record"
                self._report.fail(failure_of(value, code, f"{name}[{number}]", str(error)))
            else:
                self._accept(item, leaves)
            digest.update(leaf)
            if leaves is not None:
                leaves.add(value["index"], leaf, name)
        return digest.hexdigest()

    def _log_of(self, value: Any) -> Leaves:
        if not isinstance(value, dict):
            raise _InvalidItem("record", "it is not an object")
        name, index = value.get("log"), value.get("index")
        leaves = self._logs.get(name) if type(name) is str else None
        if leaves is None:
            raise _InvalidItem("record", "its `log` is not one of the bundle's logs")
        if type(index) is not int or not 0 <= index < leaves.log.checkpoint.size:
            raise _InvalidItem("record", "its `index` is not a position under its log's checkpoint")
        return leaves

    def _accept(self, item: Item, leaves: Leaves) -> None:
        record = item.record
        if record is None:
            leaves.log.erased += 1
            self.absent.append(Absent(leaves.log.key.name, item.position, item.leaf))
        elif item.kind == "entries":
            leaves.log.entries += 1
            if is_salvaged(record):
                leaves.log.salvaged += 1
            self._report.memories += 1
        else:
            leaves.log.events += 1
            if record["op"] == "forget":
                self._add_forget(leaves.log.key.name, record)
        for hook in self._hooks:
            hook(item)

    def _add_forget(self, author: str, record: Json) -> None:
        event, exporter = read_event(record), self._report.exporter
        if event is None:
            return
        target = event.targets[0]
        if author == target.log or (exporter is not None and author == exporter.name):
            self.forgets.setdefault(
                target, Absent(*target, author, safe_id(record["target"]), record["createdAt"])
            )


def failure_of(value: Any, code: Code, where: str, message: str) -> Failure:
    """Return a failure that identifies the item by those of its members that are safe to show."""
    members = value if isinstance(value, dict) else {}
    log = members["log"] if matches(ORIGIN, members.get("log")) else None
    index = members["index"] if is_count(members.get("index")) else None
    return Failure(code, where, message, log, index, safe_id(members))


def safe_id(members: Json) -> str | None:
    id_ = members.get("id")
    return id_ if type(id_) is str and len(id_) <= 256 and id_.isprintable() else None


def _read_erased(value: Json) -> Item:
    if value.keys() != {"log", "index", "leafHash"} or not matches(HEX_HASH, value["leafHash"]):
        why = "an erased item has `log`, `index`, `leafHash` in hex, `proof`, and nothing else"
        raise _InvalidItem("record", why)
    return Item("erased", value["log"], value["index"], None, None, bytes.fromhex(value["leafHash"]))


def _read_record(name: str, record: Json) -> Item:
    raw = record_bytes(record)
    if (record["op"] == "remember") != (name == "entries"):
        raise _InvalidItem("record", "memories belong in `entries`, and all other records in `events`")
    return Item(name, record["log"], record["index"], raw, record, leaf_hash(raw))


def _check_proof(item: Item, given: Any, leaves: Leaves) -> None:
    log = leaves.log
    if log.compact and log.start is not None and item.position >= log.start:
        if given is not _NO_PROOF:
            raise _InvalidItem("proof", "it has a `proof`, which no item in a compact log's range may have")
        return
    proof, size = read_hashes(given, "proof"), log.checkpoint.size
    if not check_inclusion(item.leaf, item.position, size, proof, log.checkpoint.root):
        raise _InvalidItem("proof", "its proof does not lead to the signed root: it or the item was altered")
    if item.position == log.start:
        log.frontier = tuple(frontier_from_proof(item.position, size, proof))
