"""LangGraph's `BaseStore`. An item is a keyed value: its namespace's labels and its key, joined by slashes."""

import asyncio
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Any

from ledger.adapters import explain_missing
from ledger.api import KeyedItem, Ledger, NewItem
from ledger.errors import InputError
from ledger.memory.replies import BulkReply
from ledger.proof.times import now_ms

try:
    from langgraph.config import get_config
    from langgraph.store.base import (
        BaseStore,
        GetOp,
        Item,
        ListNamespacesOp,
        MatchCondition,
        Op,
        PutOp,
        Result,
        SearchItem,
        SearchOp,
        TTLConfig,
        get_text_at_path,
    )
except ImportError as error:
    raise explain_missing("langgraph") from error

Namespace = tuple[str, ...]

_STALE = 0.1
"""The share of its TTL after which a read renews an item. Each renewal is a new version."""
_ORDERS: dict[str, Callable[[Any, Any], bool]] = {
    "$gt": operator.gt,
    "$gte": operator.ge,
    "$lt": operator.lt,
    "$lte": operator.le,
}


class MemsealStore(BaseStore):
    """A store whose every version is signed. Each read that returns an item has a receipt.

    :param prefix: Put before every key, to keep this store apart from others in one ledger.
    :param fields: The paths in a value that search reads, as in `put`'s `index`. By default, all its strings.
    :param ttl: `default_ttl` and `refresh_on_read`, as for LangGraph's own stores.
    :param session_key: The entry of a run's `configurable`, such as `thread_id`, that names the session.
    """

    supports_ttl = True

    def __init__(
        self,
        ledger: Ledger,
        *,
        prefix: str = "",
        fields: Sequence[str] | None = None,
        ttl: TTLConfig | None = None,
        session_key: str | None = None,
    ) -> None:
        self.ledger, self.ttl_config = ledger, ttl
        self._root = prefix and prefix.removesuffix("/") + "/"
        self._fields = [fields] if isinstance(fields, str) else fields
        self._agent, self._session_key = ledger.for_agent(), session_key

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        """Run the reads, and then all the writes in one commit."""
        ledger, results = self._find_ledger(), list[Result]()
        writes: dict[str, PutOp] = {}
        for op in ops:
            if isinstance(op, GetOp):
                results.append(self._get(ledger, op))
            elif isinstance(op, SearchOp):
                results.append(self._search(ledger, op))
            elif isinstance(op, ListNamespacesOp):
                results.append(self._list_namespaces(op))
            else:
                writes[self._to_key(op.namespace, op.key)] = op
                results.append(None)
        if writes:
            items = [self._to_new_item(key, op) for key, op in writes.items() if op.value is not None]
            ledger.put_many(items, delete=[key for key, op in writes.items() if key and op.value is None])
        return results

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        return await asyncio.to_thread(self.batch, ops)

    def erase(self, namespace: Namespace) -> BulkReply:
        """Erase every version of all that is in and below a namespace. `delete` keeps an item's history."""
        if isinstance(namespace, str):
            raise InputError('A namespace is a tuple of labels. Pass it like ("customers", "42").')
        return self._find_ledger().forget_many(prefix=self._to_key(namespace, ""))

    def _find_ledger(self) -> Ledger:
        if self._session_key:
            with suppress(RuntimeError, KeyError):  # outside a run, or in one that has no such entry
                return self._agent.with_session(str(get_config()["configurable"][self._session_key]))
        return self._agent

    def _to_key(self, namespace: Sequence[str], key: str) -> str:
        return self._root + "/".join(
            part.replace("%", "%25").replace("/", "%2F") for part in (*namespace, key)
        )

    def _split_key(self, joined: str) -> tuple[Namespace, str] | None:
        """Undo `_to_key`, or return None for a key that another program wrote."""
        parts = joined.removeprefix(self._root).split("/")
        *labels, key = (part.replace("%2F", "/").replace("%25", "%") for part in parts)
        is_ours = labels and all(labels) and self._to_key(labels, key) == joined
        return (tuple(labels), key) if is_ours else None

    def _to_new_item(self, key: str, op: PutOp) -> NewItem:
        if not isinstance(op.value, Mapping):
            raise InputError("An item's value must be a dict. Nothing was stored. Pass it like {'text': …}.")
        value, text = dict(op.value), None
        paths = self._fields if op.index is None else op.index
        if paths is not None and "$" not in (paths or ()):  # "$" is the whole value
            text = "\n".join(found for path in paths or () for found in get_text_at_path(value, path))
        expires = None if op.ttl is None else timedelta(minutes=op.ttl)
        return {"key": key, "value": value, "text": text, "expires": expires}

    def _get(self, ledger: Ledger, op: GetOp) -> Item | None:
        found = ledger.get_item(self._to_key(op.namespace, op.key)) if op.namespace else None
        if found is None or not isinstance(found["value"], dict):
            return None
        if op.refresh_ttl:
            _renew(ledger, found)
        at = datetime.fromisoformat(found["createdAt"])
        return Item(value=found["value"], key=op.key, namespace=op.namespace, created_at=at, updated_at=at)

    def _search(self, ledger: Ledger, op: SearchOp) -> list[SearchItem]:
        places: dict[str, tuple[Namespace, str]] = {}

        def is_wanted(item: KeyedItem) -> bool:
            value, place = item["value"], self._split_key(item["key"])
            if place is None or not isinstance(value, dict):
                return False
            places[item["key"]] = place
            return all(_passes(value.get(name), wanted) for name, wanted in (op.filter or {}).items())

        prefix, results = self._to_key(op.namespace_prefix, ""), []
        for item in ledger.items(
            prefix, query=op.query or "", where=is_wanted, offset=op.offset, limit=op.limit
        ):
            if op.refresh_ttl:
                _renew(ledger, item)
            at = datetime.fromisoformat(item["createdAt"])
            results.append(SearchItem(*places[item["key"]], item["value"], at, at, item.get("score")))
        return results

    def _list_namespaces(self, op: ListNamespacesOp) -> list[Namespace]:
        conditions = op.match_conditions or ()
        start = next((each.path for each in conditions if each.match_type == "prefix"), ())
        known = start[: start.index("*")] if "*" in start else start
        places = filter(None, map(self._split_key, self.ledger.keys(self._to_key(known, ""))))
        matching = {
            namespace[: op.max_depth]
            for namespace, _ in places
            if all(_has_labels(namespace, condition) for condition in conditions)
        }
        return sorted(matching)[op.offset : op.offset + op.limit]


def _renew(ledger: Ledger, item: KeyedItem) -> None:
    """Start an item's TTL again, unless that was just done or the item has changed meanwhile."""
    if "expires" not in item or ledger.read_only:
        return
    written = datetime.fromisoformat(item["createdAt"])
    ttl = datetime.fromisoformat(item["expires"]) - written
    if now_ms() / 1000 - written.timestamp() < _STALE * ttl.total_seconds():
        return
    renewed: NewItem = {"key": item["key"], "value": item["value"], "text": item["text"], "expires": ttl}
    try:
        ledger.put_many([renewed], expect={item["key"]: item["id"]})
    except InputError as error:
        if error.code != "not_confirmed":
            raise


def _has_labels(namespace: Namespace, condition: MatchCondition) -> bool:
    count = len(condition.path)
    if len(namespace) < count:
        return False
    labels = namespace[:count] if condition.match_type == "prefix" else namespace[len(namespace) - count :]
    return all(wanted in ("*", label) for wanted, label in zip(condition.path, labels, strict=True))


def _passes(value: Any, wanted: Any) -> bool:
    """Test a value against a filter's: operators, some of an object's members, a whole list, or an equal value."""
    if isinstance(wanted, dict):
        if any(name.startswith("$") for name in wanted):
            return all(_compare(value, name, operand) for name, operand in wanted.items())
        return isinstance(value, dict) and all(
            _passes(value.get(name), each) for name, each in wanted.items()
        )
    if isinstance(wanted, list | tuple):
        return isinstance(value, list) and len(value) == len(wanted) and all(map(_passes, value, wanted))
    return bool(value == wanted)


def _compare(value: Any, name: str, operand: Any) -> bool:
    if name in ("$eq", "$ne"):
        return bool(value == operand if name == "$eq" else value != operand)
    if name not in _ORDERS:
        raise ValueError(f"A filter has no operator {name}. Use one of: $eq, $ne, {', '.join(_ORDERS)}.")
    try:
        return _ORDERS[name](float(value), float(operand))
    except (TypeError, ValueError, OverflowError):
        return type(value) is type(operand) and type(value) in (str, int) and _ORDERS[name](value, operand)
