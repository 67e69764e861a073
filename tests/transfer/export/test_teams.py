"""Exports where a team meets the personal space."""

import pytest

from ledger.memory.author import Author
from ledger.memory.receipts import ReceiptDraft
from ledger.proof.verifier.main import main
from tests.insides import as_caller, spaces_of
from tests.memory.refusals import refused
from tests.memory.test_spaces import sync, team  # noqa: F401


def show(ledger, query):
    """Have the session `s1` be shown what matches, and return the reply's text."""
    receipt = ReceiptDraft("recall", Author("agent", "s1"))
    reply = as_caller(ledger, receipt=receipt).recall(query)
    spaces_of(ledger).issue(receipt, str(reply), strict=True)
    return str(reply)


def save(ledger, path, **options):
    with path.open("wb") as file:
        return ledger.export(file, **options)


def extend_a_sessions_proof(ana, ben, folder, **options):
    """Write a session's proof with a teammate's memory, and a later export that extends it."""
    first, later = folder / "first.json", folder / "later.json"
    ben.remember("Staging listens on port 5433")
    sync(ben, ana)
    show(ana, "staging port")
    assert save(ana, first, receipts=True, session="s1")["memories"] == 1
    ben.remember("Staging sleeps at night")
    sync(ben, ana)
    save(ana, folder / "between.json", receipts=True, session="s1")
    ben.remember("Invoices are kept ten years")
    sync(ben, ana)
    reply = save(ana, later, extends=first, **options)
    assert not any("hold the log" in warning for warning in reply["warnings"])
    return first, later


@pytest.mark.parametrize(
    "options", [{"receipts": True, "session": "s1"}, {"receipts": True, "session": "another"}, {}]
)
def test_a_sessions_proof_with_a_teams_memories_can_be_extended(team, tmp_path, options):  # noqa: F811
    first, later = extend_a_sessions_proof(*team, tmp_path, **options)
    for file in (later, tmp_path / "between.json"):  # the next export extends the last one unasked
        assert main([str(file), "--key", team[0].key(), "--extends", str(first)]) == 0


def test_a_teams_export_has_all_or_counts_what_it_leaves_out(team, tmp_path):  # noqa: F811
    ana, ben = team
    for number in range(5):
        (ana if number < 3 else ben).remember(f"Fact {number}")
    sync(ben, ana)
    shop, file = ana.in_space("shop"), tmp_path / "shop.json"
    for format in ("bundle", "markdown"):
        for reply in (shop.export(dry_run=True, format=format), save(shop, file, format=format)):
            assert (reply["memories"], reply["leftOut"], len(reply["warnings"])) == (3, 2, 1)
    reply = save(shop, file, everyone=True)
    assert reply["memories"] == 5 and "leftOut" not in reply
    assert main([str(file), "--key", shop.key(), "--complete"]) == 0
    with refused("invalid_input"):
        save(ana, tmp_path / "personal.json", extends=file)


def test_sql_calls_my_team_memories_mine(team):  # noqa: F811
    ana, ben = team
    ana.remember("Mine"), ben.remember("His")
    sync(ben, ana)
    rows = ana.query("SELECT content, signer FROM memories WHERE space = 'shop' ORDER BY 1")["rows"]
    assert [tuple(row.values()) for row in rows] == [("His", "Ben"), ("Mine", "me")]
