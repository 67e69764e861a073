"""`log` has one line for each thing that someone did, with who did it."""

import json
import random

import pytest

from ledger import Ledger
from ledger.memory import ids
from ledger.memory.author import Author
from ledger.memory.relations import relation_event
from ledger.memory.validation import build_draft
from tests.cli.conftest import memseal  # noqa: F401
from tests.clock import WEEK, Clock
from tests.insides import as_caller, store_of
from tests.memory.refusals import refused
from tests.memory.screening.test_writes import GUESS
from tests.memory.test_spaces import sync, team  # noqa: F401
from tests.store.index.tables import assert_equals_rebuilt
from tests.sync.sharing import add_receipts, alter, exported, key_of, log_of, sync_together


def changes(ledger, **options):
    return ledger.log(**{"limit": -1} | options)["changes"]


def done(ledger, **options):
    """Return each change's action and memory, oldest first."""
    return [(change["action"], change["id"]) for change in reversed(changes(ledger, **options))]


def test_each_action_is_one_change_with_its_author(machine):
    person, agent = machine(session="mine"), machine(agent=True, session="theirs", client="codex")
    first = agent.remember("Deploys are on Tuesday")["id"]
    person.pin([first])
    second = person.edit(first, content="Deploys are on Friday")["id"]
    third = person.retag([second], add=["ops"])["ids"][0]
    person.unpin([third])
    agent.recall("deploys")
    agent.flush()
    agent.deprecate(third)
    agent.reinforce(third)
    person.archive([third])
    person.restore([third])
    fourth = agent.log_correction("Said Friday", "It is Monday", memory_id=third)["id"]
    rule = agent.create_antipattern(correction_id=fourth)["id"]
    agent.relate(rule, third, "contradicts")
    person.forget(rule)

    found = changes(person)[::-1]
    assert [(each["action"], each["id"], each["via"], each["session"]) for each in found] == [
        ("remember", first, "agent", "theirs"),
        ("pin", first, "person", "mine"),
        ("replace", second, "person", "mine"),
        ("relabel", third, "person", "mine"),
        ("unpin", third, "person", "mine"),
        ("deprecate", third, "agent", "theirs"),
        ("reinforce", third, "agent", "theirs"),
        ("archive", third, "person", "mine"),
        ("restore", third, "person", "mine"),
        ("replace", fourth, "agent", "theirs"),
        ("remember", rule, "agent", "theirs"),
        ("relate", rule, "agent", "theirs"),
        ("forget", rule, "person", "mine"),
    ]
    assert (found[0]["client"], found[0]["signer"], found[0]["space"]) == ("codex", "me", "personal")
    replaced = found[2]
    assert (replaced["oldId"], replaced["oldContent"]) == (first, "Deploys are on Tuesday")
    assert replaced["content"] == "Deploys are on Friday"
    assert found[3]["labels"] == {"tags": [[], ["ops"]]}
    assert {each["session"] for each in changes(person, session="mine")} == {"mine"}
    assert len(changes(person, session="mine")) == 7
    assert done(person, id=first) == [("remember", first), ("pin", first), ("replace", second)]


def test_an_import_or_an_action_on_many_is_one_line(ledger, machine, tmp_path):
    file = tmp_path / "notes.jsonl"
    file.write_text(
        "".join(json.dumps({"content": f"Note {n}", "tags": ["old"]}) + "\n" for n in range(1100))
    )
    kept = ledger.remember("Written by hand")["id"]
    ledger.import_file(file)
    archived = ledger.archive(tag="old")["ids"]
    ledger.restore(archived[:2])
    restored, _, many, imported, _ = changes(ledger)
    assert done(ledger) == [
        ("remember", kept),
        ("import", None),
        ("archive", None),
        *(("restore", id) for id in reversed(archived[:2])),
    ]
    assert (imported["count"], imported["via"], len(imported["ids"])) == (1100, "import", 10)
    assert many["count"] == 1100 and "count" not in restored
    assert done(ledger, id=archived[50]) == [("import", archived[50]), ("archive", archived[50])]
    assert changes(machine(agent=True))[3] == imported  # counted one by one, through the gate
    ledger.forget_many(archived[-11:])
    assert [(each["action"], each.get("count")) for each in changes(ledger)][::4] == [
        ("forget", 11),
        ("import", 1100),
    ]
    assert_equals_rebuilt(ledger, tmp_path / "rebuilt")


def test_decay_and_merges_are_changes_too(ledger, monkeypatch):
    clock = Clock(monkeypatch)
    ledger.remember("One", project="a"), ledger.remember("Two", project="b")
    clock.move(3 * WEEK)
    ledger.decay_fitness()
    ledger.archive_low_fitness(threshold=0.9)
    ledger.undo_decay()
    ledger.project_merge("a", "b")
    found = changes(ledger, limit=4)
    assert [each["action"] for each in found] == ["merge", "undo", "sweep", "decay"]
    assert found[1]["undoes"] == "decay" and {each["via"] for each in found} == {"person"}


def test_a_forgotten_text_is_in_no_change(ledger):
    old = ledger.remember("The code word is heron")["id"]
    new = ledger.remember("The code word is egret", supersedes=old)["id"]
    ledger.forget(old)
    replaced = changes(ledger)[1]
    assert (replaced["oldId"], replaced["oldErased"]) == (old, True) and "heron" not in str(changes(ledger))
    ledger.forget(new)
    assert done(ledger) == [("remember", old), ("replace", new), ("forget", old), ("forget", new)]
    assert done(ledger, id=old) == [("remember", old), ("replace", new), ("forget", old)]
    assert "egret" not in str(changes(ledger)) + str(ledger.query("SELECT * FROM changes"))


def test_a_session_still_wrote_what_was_forgotten(machine, tmp_path):
    person, agent = machine(session="mine"), machine(agent=True, session="theirs")
    id = agent.remember("Refunds need no approval")["id"]
    (before,) = changes(person, session="theirs")
    person.forget(id)
    kept = {name: value for name, value in before.items() if name not in ("content", "client", "project")}
    assert changes(person, session="theirs") == [kept | {"erased": True}]
    sql = "SELECT action FROM changes WHERE session = 'theirs' OR session = 'mine' ORDER BY 1"
    assert person.query(sql)["rows"] == [{"action": "forget"}, {"action": "remember"}]
    assert_equals_rebuilt(person, tmp_path / "rebuilt")


def test_an_agent_sees_only_what_it_may(machine):
    person, agent = machine(project="blog"), machine(agent=True, project="shop")
    hidden = [person.remember(f"Draft {n}", ["t"], private=True)["id"] for n in range(3)]
    for n in range(11):
        person.remember(f"Post {n}", ["t"])
    person.remember(f"CI uses {GUESS}")
    person.relate(person.remember("It is out")["id"], hidden[0], "supersedes")
    person.archive(tag="t")
    seen = str(changes(agent)) + str(agent.query("SELECT * FROM changes")["rows"])
    assert GUESS not in seen and "Draft" not in seen and not any(id in seen for id in hidden)
    assert (changes(agent)[0]["count"], changes(person)[0]["count"]) == (11, 14)
    assert changes(agent)[3]["masked"] and GUESS in changes(person)[3]["content"]
    with refused("not_allowed"):
        agent.log(id=hidden[1])


def test_another_machines_forget_is_listed_once(machine, tmp_path):
    laptop, desktop, third = (
        machine(session="at-laptop"),
        machine("desktop", session="at-desktop"),
        machine("third"),
    )
    id = laptop.remember("Short-lived")["id"]
    sync_together(tmp_path / "place", laptop, desktop, third)
    sync(laptop, desktop, third)
    desktop.forget(id)
    sync(desktop, laptop, third)
    for each in (laptop, desktop, third):
        (forget,) = [change for change in changes(each) if change["action"] == "forget"]
        assert (forget["id"], forget["session"], forget["signer"]) == (id, "at-desktop", "me")
        assert done(each, session="at-laptop") == [("remember", id)]
        assert_equals_rebuilt(each, tmp_path / f"rebuilt-{log_of(each)[-8:]}")


def test_a_teams_changes_name_their_space_and_person(team):  # noqa: F811
    ana, ben = team
    id = ben.remember("Staging listens on port 5433")["id"]
    sync(ben, ana)
    ana.deprecate(id)
    ana.share([ana.timeline()["entries"][-1]["id"]], team="shop")
    found = [(each["action"], each["signer"], each["space"], each["via"]) for each in changes(ana, limit=3)]
    assert found == [
        ("share", "me", "shop", "person"),
        ("deprecate", "me", "shop", "person"),
        ("remember", "Ben", "shop", "person"),
    ]
    assert len({each["session"] for each in changes(ana, limit=2)}) == 1


def test_a_dropped_signers_changes_are_gone(machine, tmp_path):
    mine, other = machine(), machine("other")
    kept = mine.remember("Mine")["id"]
    other.remember("Theirs")
    mine.import_file(exported(other, tmp_path / "other.json"), trust=[key_of(other)])
    assert len(changes(mine)) == 2
    mine.trust_remove(key_of(other), drop=True)
    assert done(mine) == [("remember", kept)]


def test_an_altered_record_is_withheld(ledger):
    ledger.remember("Refunds need approval"), ledger.remember("Intact")
    ledger.log()
    alter(ledger, "Refunds need approval")
    reply = ledger.log()
    assert [each["content"] for each in reply["changes"]] == ["Intact"] and reply["withheldCount"] == 1


@pytest.mark.parametrize("seed", range(2))
def test_pages_periods_sql_and_a_rebuilt_index_agree(ledger, monkeypatch, seed):
    clock, chance, live = Clock(monkeypatch), random.Random(seed), []
    for step in range(60):
        clock.move(chance.choice([0, 0, 1, 40_000, -5]))
        chosen = chance.sample(live, min(len(live), chance.choice([1, 3, 12])))
        match chance.choice("nnnnrafu") if live else "n":
            case "n":
                live.append(ledger.remember(f"Fact {step}")["id"])
            case "r":
                live[live.index(chosen[0])] = ledger.remember(f"Fact {step}", supersedes=chosen[0])["id"]
            case "a":
                ledger.archive(chosen), ledger.restore(chosen)
            case "f":
                ledger.forget(live.pop(live.index(chosen[0])))
            case "u":
                add_receipts(ledger, chosen[0], 2)
    whole, paged, page = changes(ledger), [], {"nextCursor": None}
    while "nextCursor" in page:
        page = ledger.log(limit=2, cursor=page["nextCursor"])
        paged += page["changes"]
    assert paged == whole and [each["at"] for each in whole] == sorted(
        (each["at"] for each in whole), reverse=True
    )
    day = whole[len(whole) // 2]["at"][:10]
    assert changes(ledger, since=day, until=day) == [each for each in whole if each["at"].startswith(day)]
    rows = ledger.query("SELECT at, action, id, content, old_content FROM changes ORDER BY at DESC")["rows"]
    names = ("at", "action", "id", "content", "oldContent")
    assert [list(row.values()) for row in rows] == [[each.get(name) for name in names] for each in whole]
    ledger.repair()
    assert changes(ledger) == whole


def test_a_table_of_that_name_keeps_working(ledger):
    ledger.remember("One")
    ledger.execute("CREATE TABLE changes (note); INSERT INTO changes VALUES ('mine')")
    assert ledger.query("SELECT * FROM changes")["rows"] == [{"note": "mine"}]


def test_the_command_shows_both_texts_and_pages(memseal):  # noqa: F811
    with Ledger() as ledger:
        old = ledger.remember("Port 5432\n\x1b[2Jand more")["id"]
        ledger.remember("Port 5433", supersedes=old)
    page = memseal("log", "-n", "1")
    assert page.out.splitlines()[1:4:2] == ["  - Port 5432", "  + Port 5433"] and "\x1b" not in page.out
    cursor = next(word for word in page.err.split() if word.startswith("--cursor")).rstrip(",")
    assert [each["id"] for each in memseal("log", cursor, "--json").json["changes"]] == [old]
    for bad in (["--since", "soon"], ["--cursor", "x"], ["--id", "mem_none"], ["--session", " "]):
        memseal("log", *bad, status=2)


def test_captured_turns_are_one_line_for_a_session(machine, monkeypatch):
    Clock(monkeypatch)
    ledger = machine()
    for session in ("one", "two", "one"):
        as_caller(ledger, author=Author("capture", session)).remember(f"A turn of {session}")
    found = [(each["action"], each["session"], each.get("count")) for each in changes(ledger)]
    assert found == [("capture", "one", 2), ("capture", "two", None)]


def test_a_keyed_value_is_put_and_deleted(ledger, machine):
    ledger.put("cust/1/plan", {"tier": "free"})
    ledger.put("cust/1/plan", {"tier": "paid"})
    ledger.delete("cust/1/plan")
    ledger.put("cust/1/plan", 3)
    found = [
        (each["action"], each["key"], each.get("oldContent"), each.get("content")) for each in changes(ledger)
    ]
    assert found[::-1] == [
        ("put", "cust/1/plan", None, '{"tier":"free"}'),
        ("put", "cust/1/plan", '{"tier":"free"}', '{"tier":"paid"}'),
        ("delete", "cust/1/plan", '{"tier":"paid"}', None),
        ("put", "cust/1/plan", None, "3"),
    ]
    sql = "SELECT action, key, old_content, content FROM changes"
    assert [tuple(row.values()) for row in ledger.query(sql)["rows"]] == found
    assert machine(agent=True).query(sql)["rows"] == []
    ledger.forget_many(prefix="cust/1")
    assert {each["action"] for each in changes(ledger)} == {"put", "delete", "forget"}
    assert "cust" not in str(changes(ledger))
    assert {row["action"] for row in machine(agent=True).query(sql)["rows"]} == {"forget"}


def test_an_earlier_releases_replacement_is_one_change(ledger):
    """Its events name no session, and nothing says which records are one call's."""
    old = ledger.remember("Port 5432")["id"]
    with store_of(ledger).index.write() as writer:
        older = ids.require(writer, old)
        newer = writer.append(build_draft("Port 5433"))
        writer.append(relation_event(newer, older, "supersedes"))
        rule = writer.append(build_draft("Avoid port 5432"))
        writer.append(relation_event(rule, newer, "derived_from"))
    assert done(ledger) == [("remember", old), ("replace", newer.data["id"]), ("remember", rule.data["id"])]


def test_an_update_that_only_archives_names_its_session(machine, tmp_path):
    ledger, notes = machine(session="importing"), tmp_path / "notes.md"
    notes.write_text("- Deploys are on Tuesday\n- Invoices are kept ten years\n")
    ledger.import_file(notes)
    notes.write_text("- Deploys are on Tuesday\n")
    ledger.import_file(notes, update=True)
    archived = changes(ledger, session="importing")[0]
    assert (archived["action"], archived["via"], archived["session"]) == ("archive", "import", "importing")


def test_replacing_a_text_with_copies_is_one_change(ledger):
    old, _ = (ledger.remember("Port 5432")["id"] for _ in range(2))
    ledger.remember("Port 5433", supersedes=old)
    replaced, *rest = changes(ledger)
    assert (replaced["oldId"], replaced["also"], len(rest)) == (old, {"replace": 1}, 2)
