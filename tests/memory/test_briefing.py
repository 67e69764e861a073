import pytest

from ledger.memory.author import Author
from ledger.memory.receipts import ReceiptDraft
from tests.insides import as_caller, spaces_of
from tests.memory.test_spaces import SHOP, team  # noqa: F401


def lines(ledger, **options):
    return ledger.briefing(**options)["briefing"].splitlines()


def test_pinned_memories_come_first_however_little_room_there_is(machine):
    ledger = machine(project="shop")
    pinned = ledger.remember("Invoices are numbered without gaps.")["id"]
    for number in range(40):
        ledger.remember(f"Rule{number} holds.", type="preference", project="shop")
    ledger.pin([pinned])
    assert lines(ledger, max_chars=200)[0] == "## Pinned" and pinned in lines(ledger, max_chars=200)[1]
    ledger.unpin([pinned])
    assert "## Pinned" not in lines(ledger)


def test_the_project_comes_before_global_preferences_and_gets_most_room(machine):
    ledger = machine(project="shop", agent=True)
    used = ledger.remember("Checkout needs the fraud stub.")["id"]
    for number in range(40):
        ledger.remember(f"Taste{number} matters.", type="preference", project="")
        ledger.remember(f"Fact{number} holds.", category="decision" if number % 2 else None)
    ledger.recall("fraud stub")
    ledger.flush()
    shown = lines(ledger, max_chars=1500)
    everywhere = shown.index("## Preferences, for all projects")
    assert used in shown[shown.index("## Most used") + 1]
    assert not any("Taste" in line for line in shown[:everywhere]) and everywhere > len(shown) / 2


def brief_by_library(agent):
    agent.briefing()


def brief_with_a_receipt(agent, tool="briefing"):
    receipt = ReceiptDraft(tool, Author("agent", "s"))
    as_caller(agent, receipt=receipt).briefing()
    spaces_of(agent).issue(receipt, receipt.nonce)


def brief_by_hook(agent):
    brief_with_a_receipt(agent, "hook:start")


@pytest.mark.parametrize(
    ("brief", "project"), [(brief_by_library, "blog"), (brief_with_a_receipt, "blog"), (brief_by_hook, SHOP)]
)
def test_a_briefing_counts_as_an_access_but_promotes_nothing(team, machine, brief, project):  # noqa: F811
    agent = machine("ana", project=project, agent=True)
    old = [agent.remember(f"Old {type}", type=type)["id"] for type in ("fact", "antipattern")]
    for _ in range(3):
        brief(agent)
    assert [agent.get_memory(id)["accessCount"] for id in old] == [3, 3]
    assert agent.get_memory(old[0])["history"][-1]["count"] == 3
    agent.retag(old, add=["kept"])
    for type in ("fact", "antipattern"):
        agent.remember(f"New {type}", type=type)
    shown = agent.briefing()["briefing"]
    assert "## Most used" not in shown
    assert all(shown.index(f"New {type}") < shown.index(f"Old {type}") for type in ("fact", "antipattern"))
