"""The pages about one thing: a memory, the projects, the signers and the SQL console."""

from typing import Any

from ledger.api import Ledger
from ledger.errors import InputError, IntegrityError, MemsealError
from ledger.proof.text import quoted
from ledger.proof.verifier.proof_file import peek_proof
from ledger.web import figures
from ledger.web.lists import PAGE_SIZE
from ledger.web.notices import Notice
from ledger.web.results import Fields, MaskedLedger, Page, Redirect, choose_view, read_moment

_PLOTTED, _RECEIPTS = 120, 20
_SQL_CHARS = 40_000


def memory(ledger: MaskedLedger, fields: Fields) -> Page:
    as_of = read_moment(fields)
    try:
        reply = ledger.get_memory(fields.get("id", ""), as_of=as_of)
    except IntegrityError as error:
        return Page("withheld", error=error)
    handle = f"#{reply['index']}@{reply['log']}"  # by position, since two memories may share an id
    suspected = reply.get("secrets", [])
    view = choose_view(ledger, fields)
    if suspected:
        reply = view.get_memory(handle, as_of=as_of)
    plotted, relations = reply["history"][-_PLOTTED:], reply["relations"][-PAGE_SIZE:]
    linked = [each["id"] for each in relations if each["status"] == "ok"]
    others = ledger.browse(ids=[handle, *linked], as_of=as_of)["entries"]
    by_name: dict[str, Any] = {name: other for other in others for name in (other["id"], other["handle"])}
    values: dict[str, Any] = {
        "reply": reply,
        "handle": handle,
        "suspected": suspected,
        "erasable": by_name.get(reply["id"], {}).get("erasable", True),
        "plotted": plotted,
        "plot": figures.plot_fitness([item["fitness"] for item in plotted]),
        "related": [(each, by_name.get(each["id"])) for each in relations],
        "receipts": ledger.receipts(
            id=handle, limit=_RECEIPTS, until=reply["asOf"]["time"] if as_of else None
        ),
    }
    if reply.get("masked"):  # a proof holds the whole record
        return Page("memory", values)
    try:
        proof, checkpoint = peek_proof(view.prove(handle))
    except IntegrityError as error:
        return Page("memory", values, error)
    values["checkpoint"] = checkpoint
    values["siblings"] = figures.trace_proof(proof.index, checkpoint.size, proof.proof)
    return Page("memory", values)


def projects(ledger: Ledger, fields: Fields) -> Page:
    return Page("projects", {"reply": ledger.project_list()})


def switch_project(ledger: Ledger, fields: Fields) -> Redirect:
    """Turn memory on or off in the project that the button names."""
    if not (name := (fields.get("on") or fields.get("off", "")).strip()):
        raise InputError("No project was chosen. Use one of the buttons under Projects.")
    reply = ledger.project_on(name) if "on" in fields else ledger.project_off(name)
    done = f"Memory is {reply['status']} in {quoted(reply['project'], 300)}."
    return Redirect("projects", done=Notice("good", done))


def signers(ledger: Ledger, fields: Fields) -> Page:
    """List one space's keys. A team's memories are signed with keys of its own."""
    source = ledger.in_space(fields.get("space") or "personal")
    values: dict[str, Any] = {"signers": source.trust_list()["signers"] if source.exists() else []}
    if fields.get("space"):
        values["team"] = source.status()
    return Page("signers", values)


def sql(ledger: Ledger, fields: Fields) -> Page:
    values: dict[str, Any] = {"tables": ledger.list_tables()["tables"]}
    try:
        if statement := fields.get("sql", "").strip():
            values["reply"] = ledger.query(statement, cursor=fields.get("cursor"), max_chars=_SQL_CHARS)
    except MemsealError as error:
        if error.argument == "params":  # the console has no field for them
            return Page("sql", values, InputError("The statement has a placeholder. Type its value instead."))
        return Page("sql", values, error)
    return Page("sql", values)
