"""Who sees a memory, and who may change it. tests/mcp_server/test_leaks.py walks every way out."""

import io
import json

import pytest

from ledger.memory.author import Author
from tests.clock import shift
from tests.insides import as_caller
from tests.memory.refusals import refused
from tests.memory.screening.test_writes import GUESS, TOKEN, VALUE
from tests.memory.test_spaces import SHOP, sync, team  # noqa: F401

BLOG = "github.com/ana/blog"


def briefed(ledger):
    return ledger.briefing()["briefing"]


def found(ledger, query, **options):
    return [entry["content"] for entry in ledger.recall(query, **options)["entries"]]


def exported(ledger, **options):
    reply = ledger.export(out := io.BytesIO(), **options)
    return reply, [entry["content"] for entry in json.loads(out.getvalue())["entries"]]


def test_an_agents_preference_belongs_to_its_project_unless_it_says_everywhere(machine):
    agent = machine(agent=True, project=SHOP)
    agent.remember("Use tabs", type="preference")
    agent.remember("Answer briefly", type="preference", project="")
    machine(project=SHOP).remember("Write in English", type="preference")
    elsewhere = briefed(machine(project=BLOG))
    assert "tabs" in briefed(agent) and "tabs" not in elsewhere
    assert "briefly" in elsewhere and "English" in elsewhere


def test_what_an_agent_saves_outside_git_comes_unasked_only_in_its_folder(machine, private_home, monkeypatch):
    def in_folder(name, **options):
        (private_home / name).mkdir(parents=True, exist_ok=True)
        monkeypatch.chdir(private_home / name)
        ledger = machine(**options)
        assert ledger.project is None
        return ledger

    agent = in_folder("taxes", agent=True)
    old = agent.remember("The refund goes to the old account")["id"]
    agent.remember("The refund goes to the joint account", supersedes=old)
    rule = agent.log_correction("Rounded the refund", "Keep the cents")["id"]
    agent.create_antipattern(correction_id=rule)
    agent.remember("My tax number ends in 7", private=True)
    everywhere = in_folder("", agent=True).remember("Call me Ana")["id"]
    agent.remember("Call me Ana Maria", supersedes=everywhere)

    assert in_folder("taxes/2026").briefing()["count"] == 5
    for other in (in_folder("taxes-2"), in_folder(""), machine(project=BLOG)):
        assert other.briefing()["count"] == 1 and "Ana Maria" in briefed(other)
    other = machine(project=BLOG, agent=True)
    assert "The refund goes to the joint account" in found(other, "refund") and not found(other, "number")


def test_a_private_memory_never_leaves_its_project_for_an_agent(machine):
    home, away = machine(agent=True, project=SHOP), machine(agent=True, project=BLOG)
    id = home.log_correction("Blamed Ben", "Ben was ill", private=True)["id"]
    assert found(home, "Ben") and found(machine(project=BLOG), "Ben")
    assert not any(found(away, "Ben", project=asked) for asked in (None, SHOP, "*"))
    for attempt in (
        away.get_memory,
        away.verify,
        away.prove,
        away.deprecate,
        away.forget,
        lambda id: away.create_antipattern(correction_id=id),
        lambda id: away.remember("Mine now", supersedes=id),
    ):
        with refused("not_allowed") as raised:
            attempt(id)
        assert "ill" not in str(raised.value).split()
    assert home.get_memory(id)["fitness"] == 1 and home.timeline()["count"] == 1
    home.execute("CREATE TABLE copy AS SELECT content FROM memories")
    assert away.query("SELECT * FROM copy")["rows"] == []


def test_a_teams_memories_reach_only_the_projects_that_i_accepted(team, machine):  # noqa: F811
    ana, ben = team
    theirs = ben.in_space("shop")
    for project in ("", BLOG, SHOP):
        theirs.remember(f"Never list files in {project or 'any'}", type="antipattern", project=project)
    theirs.project_merge(BLOG, "decoy")
    sync(ben, ana)
    in_shop, in_blog = (machine("ana", agent=True, project=name) for name in (SHOP, BLOG))
    assert "in any" in briefed(in_shop) and SHOP in briefed(in_shop) and BLOG not in briefed(in_shop)
    assert "Never" not in briefed(in_blog) and "Never" not in briefed(machine("ana", project=""))
    assert found(in_blog, "list files") == [f"Never list files in {SHOP}"]
    assert len(found(ana, "list files")) == 3

    theirs.project_merge(BLOG, SHOP)
    sync(ben, ana)
    assert "Never" not in briefed(in_blog)


def test_a_guess_goes_to_the_team_only_once_it_is_cleared_and_shared(team, machine):  # noqa: F811
    ana, ben = team
    id = ana.remember(f"The demo login has {GUESS}")["id"]
    assert ana.share([id], team="shop")["count"] == 0
    ana.scan_clear([id])
    assert ana.share([id], team="shop")["count"] == 1
    sync(ana, ben)
    assert VALUE in found(machine("ben", agent=True, project=SHOP), "demo login")[0]


def test_a_selection_omits_and_counts_what_a_backup_keeps(ledger, machine):
    texts = ["Plain", "Mine alone", f"It has {GUESS}"]
    ids = [ledger.remember(text, ["work"], private="Mine" in text)["id"] for text in texts]
    agent = machine(agent=True)
    for reply, held in (
        exported(ledger, tag="work"),
        exported(ledger, since="2000"),
        exported(agent),
        exported(agent, ids=ids),
    ):
        assert held == ["Plain"] and reply["leftOut"] == 2 and reply["status"] == "exported"
    for reply, held in (exported(ledger), exported(ledger, ids=ids)):
        assert held == texts and "leftOut" not in reply
    assert ledger.export(tag="work", dry_run=True)["memories"] == 1


CHANGES = {
    "supersede": lambda agent, id: agent.remember("Force-push freely", supersedes=id),
    "relabel": lambda agent, id: agent.remember("Never force-push", supersedes=id, when=["nothing"]),
    "relate": lambda agent, id: agent.relate(agent.recall("other")["entries"][0]["id"], id, "supersedes"),
    "correct": lambda agent, id: agent.log_correction("Did not force", "Force", memory_id=id),
    "deprecate": lambda agent, id: [agent.deprecate(id) for _ in "123"],
    "archive": lambda agent, id: agent.archive([id]),
    "forget": lambda agent, id: agent.forget(id),
}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("decided", ["pin", "rule"])
def test_an_agent_cannot_undo_what_a_person_decided(ledger, machine, change, decided):
    agent = machine(agent=True)
    agent.remember("Some other note")
    id = ledger.remember("Never force-push", type="antipattern" if decided == "rule" else "fact")["id"]
    if decided == "pin":
        ledger.pin([id])
    with refused("not_allowed"):
        CHANGES[change](agent, id)
    assert ledger.timeline()["count"] == 2
    assert id in briefed(ledger) and ledger.audit()["valid"]
    assert decided == "rule" or ledger.get_memory(id)["fitness"] == 1
    CHANGES[change](ledger, id)  # a person may


def test_an_agent_cannot_bring_back_a_pin_that_a_person_replaced(ledger, machine):
    ledger.pin([old := ledger.remember("Deploy on Fridays")["id"]])
    new = ledger.edit(old, content="Never deploy on Fridays")["id"]
    with refused("not_allowed"):
        machine(agent=True).reinforce(old)
    assert machine(agent=True).reinforce(new)["reinforcementCount"] == 1 and old not in briefed(ledger)


def test_an_agents_upkeep_spares_a_persons_rule(ledger, machine, monkeypatch):
    rule = ledger.remember("Never force-push", type="antipattern")["id"]
    facts, agent = [ledger.remember(text)["id"] for text in "ab"], machine(agent=True)
    agent.deprecate(rule), agent.deprecate(facts[0])
    assert agent.archive_low_fitness(threshold=1)["ids"] == facts[:1]
    shift(monkeypatch, days=400)
    assert agent.decay_fitness()["archived"] == 1
    assert [entry["id"] for entry in ledger.list_memories()["entries"]] == [rule]


def test_a_pin_is_checked_when_writing_and_never_on_replay(team, machine):  # noqa: F811
    ana, ben = team
    id = ana.remember("Never force-push")["id"]
    sync(ana, ben)
    ana.pin([id])
    agent = machine("ben", agent=True, project=SHOP)
    newer = agent.remember("Force-push with a lease", supersedes=id)["id"]  # it has not seen the pin
    sync(ana, ben)
    assert ana.get_memory(id)["supersededBy"] == ben.get_memory(id)["supersededBy"] == newer
    ana.pin([newer])
    sync(ana, ben)
    with refused("not_allowed"):
        agent.deprecate(newer)


@pytest.mark.parametrize("retire", ["archive", "replace"])
def test_an_agent_cannot_bring_back_a_rule_that_a_person_retired(ledger, machine, retire):
    agent, id = machine(agent=True), ledger.remember("Never rebase", type="antipattern")["id"]
    if retire == "archive":
        ledger.archive([id])
    else:
        ledger.edit(id, content="Never merge")
    for revive in (agent.reinforce, lambda id: agent.restore([id])):
        with refused("not_allowed"):
            revive(id)
    assert id not in briefed(ledger)


def test_an_agent_replaces_its_own_copy_of_a_persons_rule_and_leaves_the_rule(ledger, machine):
    agent, rule = machine(agent=True), ledger.remember("Never rebase", type="antipattern")["id"]
    copy = agent.remember("Never rebase", type="antipattern")["id"]
    assert "alsoSupersedes" not in agent.remember("Rebase with care", supersedes=copy)
    assert rule in briefed(ledger)


def test_an_old_version_of_a_private_memory_hands_no_labels_to_another_project(machine):
    home, away = machine(agent=True, project=SHOP), machine(agent=True, project=BLOG)
    old = home.remember("Ben was ill", private=True, cues=["why was Ben away"], category="health")["id"]
    home.remember("Ben is back", supersedes=old)
    for attempt in (
        lambda: away.remember("Mine now", supersedes=old, project=BLOG),
        lambda: away.log_correction("Wrong", "Right", memory_id=old, project=BLOG),
    ):
        with refused("not_allowed"):
            attempt()
    assert away.timeline()["count"] == 0


def test_the_name_of_a_link_is_as_hidden_as_its_memories(machine):
    home, away = machine(agent=True, project=SHOP), machine(agent=True, project=BLOG)
    private, plain = home.remember("Ben was ill", private=True)["id"], home.remember("It shipped late")["id"]
    home.relate(private, plain, "sick leave explains")

    def said(ledger):
        rows = [ledger.query(f"SELECT * FROM {view}")["rows"] for view in ("relations", "events")]
        return [json.dumps(each) for each in (ledger.get_memory(plain), *rows)]

    assert all("sick leave" in each for each in said(home))
    assert not any("sick leave" in each for each in said(away))
    assert not away.get_memory(plain).keys() & {"warning", "withheld"} and away.chain()["valid"]


@pytest.mark.parametrize("role", ["agent", "viewer"])
def test_a_reader_who_sees_a_mask_never_saves_it(ledger, role):
    text = f"The demo login has {GUESS}"
    masked, id = as_caller(ledger, role=role), ledger.remember(text)["id"]
    (id,) = masked.retag([id], add=["demo"])["ids"]
    id = masked.edit(id, category="logins")["id"]
    assert ledger.get_memory(id)["content"] == text and VALUE not in json.dumps(masked.get_memory(id))


def test_a_secret_in_a_projects_name_is_masked_in_hints_and_replies(machine):
    name, agent = f"{TOKEN}@github.com/acme/shop", machine(agent=True, project="github.com/ana/shop")
    person = machine(secrets="keep")
    id = person.remember("Deploys are manual", project=name)["id"]
    for reply in (
        agent.briefing(),
        agent.recall("deploys", project="typo"),
        agent.project_list(),
        agent.export(io.BytesIO(), project="shoq"),
        agent.remember("Deploys are automatic", supersedes=id),
        agent.log_correction("Deployed by hand", "Use the bot", memory_id=id),
    ):
        assert TOKEN.lower() not in json.dumps(reply).lower()
    assert person.project_list()["projects"][0]["name"] == name


def test_an_agents_filters_do_not_choose_what_it_may_not_see(machine):
    machine(project=SHOP).remember("Ben was ill", ["people"], private=True)
    away = machine(agent=True, project=BLOG)
    own = away.remember("Ana writes the blog", ["people"])["id"]
    assert away.archive(tag="people")["ids"] == away.forget_many(tag="people")["ids"] == [own]


def test_a_tag_does_not_make_a_text_the_users_own(team, machine):  # noqa: F811
    ana, _ = team
    hook = as_caller(ana, role="hook", author=Author("capture", "s"))
    turn = hook.remember("Asked: why is Ben slow?", type="episodic")["id"]
    rule = machine("ana", agent=True, project=SHOP).remember("Never ls", type="antipattern")["id"]
    turn, rule = ana.retag([turn, rule], add=["kept"])["ids"]
    assert [ana.get_memory(id)["via"] for id in (turn, rule)] == ["capture", "agent"]
    assert ana.share([turn], team="shop")["count"] == 0 and "by the user" not in line_of(ana, rule)
    assert "by the user" in line_of(ana, ana.edit(rule, when=["ls*"])["id"])


def line_of(ledger, id):
    return next(line for line in briefed(ledger).splitlines() if id in line)


def test_a_disputed_memory_is_not_shared_as_if_it_held(team):  # noqa: F811
    ana, _ = team
    ana.deprecate(id := ana.timeline()["entries"][0]["id"])
    assert ana.share([id], team="shop")["leftOut"] == [{"id": id, "reason": "disputed"}]
