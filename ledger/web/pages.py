"""What each page reads or does. Each takes the query's or the form's fields, and names its template."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from ledger.api import Ledger
from ledger.errors import InputError, IntegrityError, MemsealError
from ledger.memory.replies import ListReply, MemoryReply
from ledger.verifier.proof_file import peek_proof
from ledger.web import figures

Fields = Mapping[str, str]

PAGE_SIZE = 50
FILTERS = ("type", "tag", "project", "category", "since", "until")
_PLOTTED = 120
_SQL_CHARS = 40_000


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


def memories(ledger: Ledger, fields: Fields) -> Page:
    filters: dict[str, Any] = {name: fields[name] for name in FILTERS if fields.get(name, "").strip()}
    query = fields.get("q", "").strip()
    values: dict[str, Any] = {"query": query, "filters": filters}
    options = {"limit": PAGE_SIZE, "cursor": fields.get("cursor"), **filters}
    try:
        if query:
            values["reply"] = ledger.recall(query, include_archived="archived" in fields, **options)
        else:
            values["reply"] = ledger.timeline(include_content=True, **options)
    except InputError as error:
        return Page("memories", values, error)
    return Page("memories", values)


def memory(ledger: Ledger, fields: Fields) -> Page:
    try:
        reply = ledger.get_memory(fields.get("id", ""))
    except IntegrityError as error:
        return Page("withheld", error=error)
    plotted = reply["history"][-_PLOTTED:]
    values: dict[str, Any] = {
        "reply": reply,
        "handle": _handle(reply),
        "plotted": plotted,
        "plot": figures.plot_fitness([item["fitness"] for item in plotted]),
        "related": [(each, _find_related(ledger, each["id"])) for each in reply["relations"][-PAGE_SIZE:]],
    }
    try:
        proof, checkpoint = peek_proof(ledger.prove(_handle(reply)))
    except IntegrityError as error:
        return Page("memory", values, error)
    values["checkpoint"] = checkpoint
    values["siblings"] = figures.trace_proof(proof.index, checkpoint.size, proof.proof)
    return Page("memory", values)


def _handle(memory: MemoryReply) -> str:
    """Return a reference by position, since two memories may share an id."""
    return f"#{memory['index']}@{memory['log']}"


def _find_related(ledger: Ledger, handle: str) -> MemoryReply | None:
    try:
        return ledger.get_memory(handle)
    except MemsealError:
        return None


def reinforce(ledger: Ledger, fields: Fields) -> Redirect:
    ledger.reinforce(fields.get("id", ""))
    return Redirect("memory", {"id": fields["id"], "done": "reinforce"})


def deprecate(ledger: Ledger, fields: Fields) -> Redirect:
    ledger.deprecate(fields.get("id", ""))
    return Redirect("memory", {"id": fields["id"], "done": "deprecate"})


def replace_form(ledger: Ledger, fields: Fields) -> Page:
    old = ledger.get_memory(fields.get("id", ""))
    return Page("replace", {"reply": old, "handle": _handle(old)})


def replace(ledger: Ledger, fields: Fields) -> Page | Redirect:
    old = ledger.get_memory(fields.get("id", ""))
    typed = fields.get("tags", "")
    # A tag may itself hold a comma, so tags that were not edited are not split again.
    tags = old["tags"] if typed == ", ".join(old["tags"]) else [tag.strip() for tag in typed.split(",")]
    try:
        new = ledger.remember(
            fields.get("content", "").replace("\r\n", "\n"),  # browsers send every line break as CRLF
            [tag for tag in tags if tag],
            type=fields.get("type"),
            category=fields.get("category", ""),
            project=fields.get("project", ""),
            supersedes=_handle(old),
            keep_pin=True,
        )
    except MemsealError as error:
        return Page("replace", {"reply": old, "handle": _handle(old)}, error)
    return Redirect("memory", {"id": new["id"], "done": "replace"})


def forget_form(ledger: Ledger, fields: Fields) -> Page:
    try:
        reply = ledger.get_memory(fields.get("id", ""))
    except IntegrityError:
        return Page("forget", {"handle": fields["id"]})  # an altered record can still be erased
    return Page("forget", {"reply": reply, "handle": _handle(reply)})


def forget(ledger: Ledger, fields: Fields) -> Page:
    return Page("forgotten", {"reply": ledger.forget(fields.get("id", ""))})


def review(list_entries: Callable[..., ListReply], ledger: Ledger, fields: Fields) -> Page:
    return Page("review", {"reply": list_entries(ledger, limit=PAGE_SIZE, cursor=fields.get("cursor"))})


def signers(ledger: Ledger, fields: Fields) -> Page:
    return Page("signers", {"signers": ledger.trust_list()["signers"] if ledger.exists() else []})


def sql(ledger: Ledger, fields: Fields) -> Page:
    values: dict[str, Any] = {"tables": ledger.list_tables()["tables"]}
    try:
        if statement := fields.get("sql", "").strip():
            values["reply"] = ledger.query(statement, cursor=fields.get("cursor"), max_chars=_SQL_CHARS)
    except MemsealError as error:
        return Page("sql", values, error)
    return Page("sql", values)
