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
