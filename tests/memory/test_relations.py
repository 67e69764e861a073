"""Replacing a memory: what the new one keeps, and what becomes of duplicates of the old text."""

import pytest

from tests.memory.refusals import refused


def recalled(ledger, query):
    return sorted(entry["content"] for entry in ledger.recall(query)["entries"])


@pytest.mark.parametrize("how", ["remember", "relate", "log_correction"])
def test_duplicates_are_superseded_too(ledger, how):
    first, second = (ledger.remember("The key rotates monthly", project="shop")["id"] for _ in range(2))
    elsewhere = ledger.remember("The key rotates monthly", project="blog")["id"]
    reply = {
        "remember": lambda: ledger.remember("It rotates weekly", supersedes=second),
        "relate": lambda: ledger.relate(ledger.remember("It rotates weekly")["id"], second, "supersedes"),
        "log_correction": lambda: ledger.log_correction("wrong", "It rotates weekly", memory_id=second),
    }[how]()
    assert reply["alsoSupersedes"] == [first]
    assert [entry["id"] for entry in ledger.recall("monthly")["entries"]] == [elsewhere]


def test_a_text_can_be_stored_again_after_it_was_replaced_or_to_relabel_it(ledger):
    old = ledger.remember("Deploy on Monday")["id"]
    new = ledger.remember("Deploy on Friday", supersedes=old)["id"]
    again = ledger.remember("Deploy on Monday", supersedes=new)["id"]
    assert "alsoSupersedes" not in ledger.remember("Deploy on Monday", ["ops"], supersedes=again)
    assert [entry["tags"] for entry in ledger.recall("deploy")["entries"]] == [["ops"]]


def test_a_duplicate_that_replaced_the_source_is_spared(ledger):
    source, target = ledger.remember("port 1")["id"], ledger.remember("port 2")["id"]
    middle = ledger.remember("port 3", supersedes=source)["id"]
    ledger.remember("port 2", supersedes=middle)
    assert "alsoSupersedes" not in ledger.relate(source, target, "supersedes")
    assert recalled(ledger, "port") == ["port 2"]


def test_deprecate_names_the_duplicates_that_recall_still_shows(ledger):
    first, second = (ledger.remember("The cache is in Redis")["id"] for _ in range(2))
    assert ledger.deprecate(second)["sameText"] == [first]
    assert ledger.get_memory(first)["fitness"] == 1
    assert "sameText" not in ledger.reinforce(second)


@pytest.mark.parametrize("how", ["remember", "remember_many", "log_correction"])
@pytest.mark.parametrize("is_middle_forgotten", [False, True])
def test_replacing_a_stale_version_replaces_the_latest(ledger, how, is_middle_forgotten):
    first = ledger.remember("port 5432")["id"]
    second = ledger.remember("port 6543", supersedes=first)
    assert "note" not in second
    third = ledger.remember("port 7654", supersedes=second["id"], private=True)["id"]
    if is_middle_forgotten:
        ledger.forget(second["id"])
    reply = {
        "remember": lambda: ledger.remember("port 7777", supersedes=first),
        "remember_many": lambda: ledger.remember_many([{"content": "port 7777", "supersedes": first}])[0],
        "log_correction": lambda: ledger.log_correction("wrong", "port 7777", memory_id=first),
    }[how]()
    assert reply["supersedes"] == third and third in reply["note"]
    (entry,) = ledger.recall("port")["entries"]
    assert entry["id"] == reply["id"] and entry["private"]


def test_a_stale_id_takes_an_agent_past_no_pin(ledger):
    first = ledger.remember("port 5432")["id"]
    ledger.pin([ledger.remember("port 6543", supersedes=first)["id"]])
    with refused("not_allowed"):
        ledger.for_agent().remember("port 7777", supersedes=first)
    assert recalled(ledger, "port") == ["port 6543"]


def test_a_new_version_keeps_the_labels_that_are_left_out(machine):
    ledger = machine(project="shop")
    tabs = ledger.remember("Likes tabs", ["style"], type="preference", category="user")["id"]
    spaces = ledger.get_memory(ledger.remember("Likes spaces", supersedes=tabs)["id"])
    assert (spaces["type"], spaces["category"], spaces["tags"]) == ("preference", "user", [])
    assert "Likes spaces" in ledger.briefing(project="blog")["briefing"]

    given = ledger.remember("Tabs here", type="fact", category="", project="blog", supersedes=spaces["id"])
    given = ledger.get_memory(given["id"])
    assert (given["type"], given.get("category"), given["project"]) == ("fact", None, "blog")
    assert ledger.log_correction("tabs", "spaces", memory_id=given["id"])["project"] == "blog"


def test_corrections_and_antipatterns_can_be_global(machine):
    ledger = machine(project="shop")
    assert "project" not in ledger.log_correction("guessed", "ask", project="")
    assert "project" not in ledger.create_antipattern(content="Never guess", project="")
    correction = ledger.log_correction("guessed", "ask")
    assert ledger.create_antipattern(correction_id=correction["id"])["project"] == "shop"
    assert "project" not in ledger.create_antipattern(correction_id=correction["id"], project="")


def test_the_same_text_of_another_type_or_in_a_later_version_is_spared(ledger):
    first = ledger.remember("port 80")["id"]
    rule = ledger.remember("port 80", type="antipattern")["id"]
    latest = ledger.remember("port 80", supersedes=ledger.remember("port 81", supersedes=first)["id"])["id"]
    reply = ledger.relate(ledger.remember("port 82")["id"], first, "supersedes")
    assert latest in reply["note"] and "alsoSupersedes" not in reply
    assert {rule, latest} < {entry["id"] for entry in ledger.list_memories()["entries"]}
