"""A text that is made private, or moved, does not reach its old readers through an earlier version."""

import io

import pytest

from tests.insides import as_caller
from tests.memory.refusals import refused
from tests.store.index.tables import assert_equals_rebuilt
from tests.sync.sharing import exported, one_person

TEXT = "The margin on lamps is thin"


def read_all(agent, moment):
    """Return all that lists, searches and SQL give an agent, today and in a look back."""
    replies = [agent.timeline(), agent.recall("margin", include_archived=True)["entries"], agent.log()]
    replies += [agent.query(f"SELECT * FROM {view}") for view in ("memories", "changes")]
    replies += [agent.timeline(as_of=moment), agent.recall("margin", as_of=moment)["entries"]]
    return str([*replies, agent.briefing(as_of=moment)])


def selection(ledger, **filters):
    out = io.BytesIO()
    ledger.export(out, **filters)
    return out.getvalue().decode()


@pytest.mark.parametrize("how", ["edit", "supersedes", "relate"])
def test_a_text_made_private_is_private_in_every_version(machine, tmp_path, how):
    person = machine(project="shop")
    at_home, elsewhere = (machine(agent=True, project=name) for name in ("shop", "blog"))
    first = person.remember(TEXT, ["t"])["id"]
    moment = person.checkpoint()
    second = person.edit(first, category="money")["id"]
    assert TEXT in read_all(elsewhere, moment)
    if how == "edit":
        private = person.edit(second, private=True)["id"]
    elif how == "supersedes":
        private = person.remember(TEXT, supersedes=second, private=True)["id"]
    else:
        private = person.remember(TEXT, private=True)["id"]
        person.relate(private, second, "supersedes")

    assert TEXT not in read_all(elsewhere, moment) + selection(person, tag="t")
    for id in (first, second):
        for call in (elsewhere.get_memory, elsewhere.reinforce):
            with refused("not_allowed"):
                call(id)
    for reader in (person, at_home):
        assert reader.recall("margin", as_of=moment)["count"] == 1 and reader.timeline()["count"] == 3
    assert_equals_rebuilt(person, tmp_path / "rebuilt")
    person.edit(private, private=False)
    assert elsewhere.get_memory(first)["content"] == TEXT


def test_a_moved_text_has_left_its_project(machine):
    person = machine(project="shop")
    agent = as_caller(machine(agent=True, project="shop"), confined=True)
    id = person.remember(TEXT)["id"]
    moment = person.checkpoint()
    assert TEXT in str(agent.timeline(as_of=moment))
    person.edit(id, project="blog")
    seen = [agent.timeline(), agent.timeline(as_of=moment), agent.briefing(as_of=moment)]
    assert TEXT not in str(seen) + selection(person, project="shop")
    person.project_off("blog")
    assert TEXT not in read_all(machine(agent=True, project="shop"), moment)


def test_it_stays_private_when_it_is_rewritten_or_forgotten(machine, tmp_path):
    person, elsewhere = machine(project="shop"), machine(agent=True, project="blog")
    id = person.remember(TEXT)["id"]
    moment = person.checkpoint()
    private = person.edit(id, private=True)["id"]
    person.edit(private, content="Lamps pay well")
    assert TEXT not in read_all(elsewhere, moment)
    person.forget(private)
    assert TEXT not in read_all(elsewhere, moment)
    assert_equals_rebuilt(person, tmp_path / "rebuilt")


def test_a_version_that_is_brought_back_has_its_own_labels(machine):
    person, elsewhere = machine(project="shop"), machine(agent=True, project="blog")
    id = person.remember(TEXT)["id"]
    moment = person.checkpoint()
    person.edit(id, private=True)
    person.restore([id])
    assert elsewhere.timeline()["count"] == elsewhere.timeline(as_of=moment)["count"] == 1


def test_another_machines_edit_counts(machine, tmp_path):
    laptop, desktop = one_person(machine(project="shop"), machine("desktop"))
    id = laptop.remember(TEXT)["id"]
    moment = laptop.checkpoint()
    desktop.import_file(exported(laptop, tmp_path / "laptop.json"))
    desktop.edit(id, private=True)
    laptop.import_file(exported(desktop, tmp_path / "desktop.json"))
    assert TEXT not in read_all(machine(agent=True, project="blog"), moment)
    assert_equals_rebuilt(laptop, tmp_path / "rebuilt")
