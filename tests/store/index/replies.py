"""Ask a store everything, in a form that can be compared before and after something is done to it."""

import io
import json

from ledger import MemsealError

STATEMENTS = (
    "SELECT count(*), avg(fitness), sum(archived), sum(access_count) FROM memories",
    "SELECT id, content, tags, fitness, superseded_by, signer FROM memories ORDER BY id",
    "SELECT op, target_id FROM events UNION ALL SELECT from_id, to_id FROM relations"
    " UNION ALL SELECT id, mistake FROM corrections ORDER BY 1, 2",
)


def export(ledger, **options):
    reply = ledger.export(out := io.BytesIO(), **options)
    # What a format cannot hold is said of an intact store too, and must not excuse a change.
    reply["warnings"] = [warning for warning in reply["warnings"] if "keeps everything" not in warning]
    if "format" in options:
        return reply | {"text": out.getvalue().decode()}
    bundle = json.loads(out.getvalue())
    return reply | {name: bundle[name] for name in ("entries", "events", "erased")}


def query(ledger, statement):
    return {name: value for name, value in ledger.query(statement).items() if name != "executionTime"}


def ask_everything(ledger, ids):
    """Return each reply by name. A refusal is a reply with `error`."""
    calls = {
        "recall": lambda: ledger.recall("Where do invoices go?"),
        "recall, one word": lambda: ledger.recall("account", include_archived=True),
        "recall, by tag": lambda: ledger.recall("account", tag="billing"),
        "recall, by date": lambda: ledger.recall("what happened today"),
        "recall, substring": lambda: ledger.recall("nvoic"),
        "recall, no word": lambda: ledger.recall("_", include_archived=True),
        "briefing": ledger.briefing,
        "antipatterns": lambda: ledger.check_antipatterns("force push to the main branch"),
        "timeline": lambda: ledger.timeline(limit=-1, include_content=True),
        "list": lambda: ledger.list_memories(limit=-1),
        "at risk": lambda: ledger.get_at_risk(threshold=0.9),
        "corrections": ledger.get_corrections,
        "correction stats": ledger.get_correction_stats,
        **{f"history of {id}": lambda id=id: ledger.get_memory(id) for id in ids},
        **{statement: lambda statement=statement: query(ledger, statement) for statement in STATEMENTS},
        "export": lambda: export(ledger, everyone=True),
        "export, by tag": lambda: export(ledger, everyone=True, tag="billing"),
        "export, by id": lambda: export(ledger, ids=ids[:2]),
        "export, unsigned": lambda: export(ledger, everyone=True, format="jsonl"),
    }
    return {name: attempt(call) for name, call in calls.items()}


def attempt(call):
    try:
        return call()
    except MemsealError as error:
        return {"error": error.code}


def warns(reply):
    return any(reply.get(member) for member in ("warning", "withheld", "warnings", "error"))


def changed_in_silence(replies, truth):
    return [name for name, reply in replies.items() if reply != truth[name] and not warns(reply)]
