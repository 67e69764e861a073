"""Stores for the viewer to show, and edits to them."""

from contextlib import closing

import apsw

from ledger.memory.validation import build_draft
from ledger.proof.times import format_time, now_ms
from tests.insides import store_of

SECRET = "Tr0ub4dor&3xK9"
NOTES = [
    ("The staging database is restored from the nightly snapshot at 03:00 UTC.", ["database"], "fact"),
    ("Prefer small pull requests, each with one purpose and its own tests.", ["review"], "preference"),
    ("The flaky checkout test came from a shared clock, not from the network.", ["tests"], "episodic"),
    ("Decisión: la migración a PostgreSQL 16 se hará en marzo.", ["database"], "fact"),
    ("Never run a migration and a deploy in one step.", ["deploy", "database"], "antipattern"),
]
DEPLOYS = "The billing service deploys from the release branch every Tuesday, after the 10:00 stand-up."


def populate(ledger, teammate, folder, name="Ben"):
    """Add data for every page, and return the id of a memory with a history and relations."""
    ids = [ledger.remember(text, tags, type=type, project="acme/billing")["id"] for text, tags, type in NOTES]
    old = ledger.remember("The billing service deploys every Friday.", ["deploy"], project="acme/billing")
    deploys = ledger.remember(
        DEPLOYS, ["deploy", "billing"], category="decision", project="acme/billing", supersedes=old["id"]
    )["id"]
    for act in (ledger.deprecate, ledger.reinforce, ledger.reinforce, ledger.reinforce, ledger.reinforce):
        act(deploys)
    ledger.relate(ids[4], deploys, "constrains")
    for _ in range(2):
        ledger.deprecate(ids[0])
    for _ in range(5):
        ledger.reinforce(ids[1])
    ledger.log_correction(
        "Ran the tests against the shared database.",
        "Start a scratch database for each run.",
        lesson="Tests own their data.",
        category="workflow",
    )
    teammate.remember("Refunds above 500 euros need a second approver.", ["billing"], project="acme/billing")
    with open(folder / "teammate.json", "wb") as file:
        teammate.export(file)
    ledger.trust_add(teammate.key(), name=name)
    ledger.import_file(folder / "teammate.json")
    return deploys


def fill(ledger, count, text="junk note", tags=()):
    with store_of(ledger).index.write() as writer:
        records = writer.append_all(
            [build_draft(f"{text} {number}", {"tags": tags}) for number in range(count)]
        )
    return [record.data["id"] for record in records]


def add_turns(ledger, texts, session="past", at="2024-05-06T09:00:00.000Z"):
    """Store past turns of one session, as an import of its transcript does."""
    origin = {"via": "import", "session": session, "client": "claude-code", "pastTurn": True, "createdAt": at}
    origin["source"] = {"kind": "transcript", "at": format_time(now_ms())}
    with store_of(ledger).index.write() as writer:
        records = writer.append_all([build_draft(text, {"type": "episodic"}) | origin for text in texts])
    return [record.data["id"] for record in records]


def holding_builds(ledger):
    """Keep a past moment's index from being built, as a process that is building another would."""
    return store_of(ledger).index.file.past_lock


def active(ledger):
    return sorted(entry["content"] for entry in ledger.list_memories(limit=-1)["entries"])


def edit(ledger, sql, *values):
    with closing(apsw.Connection(ledger.status()["store"])) as db:
        db.set_busy_timeout(5000)
        db.execute(sql, values)


def alter(ledger, old, new):
    edit(ledger, "UPDATE entries SET record = replace(record, ?, ?)", old, new)
