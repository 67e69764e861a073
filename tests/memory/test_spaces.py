"""One `Ledger` reads the personal space and its teams' together, and writes each memory to the right one."""

import shlex

import httpx2
import pytest

from ledger import InputError
from tests.cli.conftest import memseal  # noqa: F401
from tests.mcp_server.client import PATIENCE, code_of, reply_of, serve, serve_http, tool_call
from tests.mcp_server.test_http import Session
from tests.memory.refusals import refused
from tests.memory.screening.test_writes import GUESS
from tests.store.edits import files_holding, sql

SHOP = "github.com/acme/shop"


def sync(*ledgers):
    for ledger in (*ledgers, *ledgers):
        ledger.sync()


@pytest.fixture
def team(machine, tmp_path):
    ana, ben = machine("ana", project=SHOP), machine("ben", project=SHOP)
    ana.remember("Before the team, deploys were made by hand")
    ana.team_create("shop", tmp_path / "place", projects=[SHOP], person="Ana")
    ben.join(ana.invite(team="shop", name="Ben")["code"])
    sync(ana, ben)
    return ana, ben


def texts(ledger):
    return [entry["content"] for entry in ledger.timeline(limit=-1, include_content=True)["entries"]]


def test_only_the_projects_plain_memories_reach_a_teammate(team):
    ana, ben = team
    shared = ana.remember("Staging listens on port 5433")
    private = ana.remember("Ben seems overworked", private=True)
    personal = [
        private,
        ana.remember("I like tabs", type="preference", project=SHOP),
        ana.remember(f"CI uses {GUESS}"),
        ana.remember("My blog runs on Hugo", project="github.com/ana/blog"),
        ana.remember("Everywhere", project=""),
        ana.remember("Ben is fine after all", supersedes=private["id"]),
        ana.log_correction("Thought Ben was overworked", "He is not", memory_id=private["id"]),
        ana.log_correction("The port", f"Ask with {GUESS}", memory_id=shared["id"]),
        ana.remember("It is really 5434, but tell nobody", supersedes=shared["id"], private=True),
    ]
    personal.append(ana.create_antipattern(correction_id=personal[6]["id"]))
    assert shared["space"] == "shop" and {reply["space"] for reply in personal} == {"personal"}
    assert "supersedes" not in personal[8] and personal[8]["note"]
    sync(ana, ben)
    assert texts(ben) == ["Staging listens on port 5433"]


def test_an_export_counts_what_a_team_holds_and_its_command_exports_that(team, memseal, tmp_path):  # noqa: F811
    ana, ben = team
    ben.remember("Staging listens on port 5433", tags=["ops"])
    ben.remember("Invoices are sent monthly")
    sync(ben, ana)
    assert "leftOut" not in ana.export(project="other", dry_run=True)
    assert ana.export(dry_run=True)["leftOut"] == 2
    store = ["--data-dir", ana.data_dir, "--key-dir", ana.key_dir, "--json"]
    reply = memseal("export", "--project", SHOP, "--tag", "ops", "--all", "--dry-run", *store).json
    (warning,) = reply["warnings"]
    command = [tmp_path / "out" if word == "FILE" else word for word in shlex.split(warning.split("`")[1])]
    assert reply["leftOut"] == memseal(*command[1:], "--json").json["memories"] == 1


def test_a_note_names_the_teams_latest_version_by_its_id(team):
    ana, _ = team
    first = ana.get_memory(ana.remember("Staging listens on port 5433")["id"])
    latest = ana.remember("Staging listens on port 5434", supersedes=first["id"])["id"]
    note = ana.edit(f"#{first['index']}@{first['log']}", private=True)["note"]  # as the viewer names it
    assert latest in note and "#" not in note


def test_replacing_what_two_machines_replaced_names_the_version_that_stays(team):
    ana, ben = team
    old = ana.remember("Staging listens on port 5433")["id"]
    sync(ana, ben)
    both = {each.remember(f"The port is {n}", supersedes=old)["id"] for n, each in enumerate(team)}
    sync(ana, ben)
    reply = ana.remember("The port is 7", supersedes=old)
    (other,) = both - {reply["supersedes"]}
    assert other in reply["note"] and reply["id"] not in reply["note"]
    ana.relate(reply["id"], other, "supersedes")
    assert other not in ana.remember("The port is 8", supersedes=old)["note"]


def test_a_teammates_merge_draws_no_other_project_into_the_team(team):
    ana, ben = team
    theirs = ben.in_space("shop")
    theirs.remember("A decoy", project="github.com/ana/blog")
    theirs.project_merge("github.com/ana/blog", SHOP)
    sync(ben, ana)
    assert ana.remember("A draft", project="github.com/ana/blog")["space"] == "personal"


def test_every_read_covers_both_spaces_and_names_the_space_and_author(team):
    ana, ben = team
    theirs = ben.remember("Deploys go through the release bot")["id"]
    rule = ben.create_antipattern(content="Never deploy on Fridays")["id"]
    ben.log_correction("Used npm", "Use pnpm")
    sync(ben, ana)
    found = {(e["space"], e["author"]) for e in ana.recall("how are deploys made?")["entries"]}
    assert found >= {("shop", "Ben"), ("personal", "me")}
    assert (
        ana.get_memory(theirs[:10])["space"] == "shop" and ana.verify(theirs)["valid"] and ana.prove(theirs)
    )
    assert ana.check_antipatterns("deploy on Friday")["entries"][0]["id"] == rule
    assert ana.get_corrections()["count"] == ana.get_correction_stats()["total"] == 1
    assert 'from "Ben", team "shop"' in ana.briefing()["briefing"]
    rows = ana.query("SELECT space, count(*) AS n FROM memories GROUP BY 1")["rows"]
    assert rows == [{"space": "personal", "n": 1}, {"space": "shop", "n": 3}]


def test_pages_run_through_the_spaces_without_a_gap(team):
    ana, _ = team
    for number in range(9):
        ana.remember(f"Shelf {number} holds parcels", private=number % 2 == 0)
    for read in (ana.timeline, ana.list_memories, lambda **paging: ana.recall("parcels shelf", **paging)):
        pages = [read(limit=2)]
        while cursor := pages[-1].get("nextCursor"):
            pages.append(read(limit=2, cursor=cursor))
        assert [e["id"] for page in pages for e in page["entries"]] == [
            e["id"] for e in read(limit=-1)["entries"]
        ]


def test_a_memory_is_acted_on_in_its_own_space(team):
    ana, ben = team
    old = ben.remember("Staging listens on port 5432")["id"]
    sync(ben, ana)
    ana.deprecate(old)
    assert ana.remember("Staging listens on port 5433", supersedes=old)["space"] == "shop"
    with refused("not_allowed"):
        ana.forget(old)
    assert ana.forget_many(project=SHOP, dry_run=True)["count"] == 2
    sync(ana, ben)
    assert ben.get_memory(old)["fitness"] == 0.5 and ben.recall("staging port")["count"] == 1
    ben.forget(old)
    sync(ben, ana)
    assert not files_holding(ana, "port 5432")


def test_a_personal_memory_that_a_teams_replaces_is_archived(team):
    ana, _ = team
    old = ana.remember("The staging database listens on port 5432", private=True)["id"]
    ana.relate(ana.remember("The staging database now listens on port 5433")["id"], old, "supersedes")
    assert ana.get_memory(old)["archived"]


def test_share_shows_first_and_the_teams_copy_then_stands_for_the_memory(team, memseal):  # noqa: F811
    ana, ben = team
    ana.remember("Keep this to myself", private=True)
    store = ("--data-dir", ana.data_dir, "--key-dir", ana.key_dir)
    declined = memseal("share", "--project", SHOP, "--team", "shop", *store, typed="n\n", status=2)
    assert "made by hand" in declined.err and "myself" not in declined.err
    shared = memseal("share", "--project", SHOP, "--team", "Shop", "--yes", "--json", *store).json
    assert shared["count"] == 1 and [each["reason"] for each in shared["leftOut"]] == ["private"]
    assert ana.share(project=SHOP, team="shop")["count"] == 0
    sync(ana, ben)
    ben.remember("Deploys are made by the release bot", supersedes=shared["ids"][0])
    sync(ben, ana)
    assert [entry["author"] for entry in ana.recall("how are deploys made?")["entries"]] == ["Ben"]


def test_a_teammates_preference_is_never_presented_as_mine(team):
    ana, ben = team
    ben.share([ben.remember("I like tabs", type="preference", project=SHOP)["id"]], team="shop")
    ben.share([ben.remember("I like vim", type="preference")["id"]], team="shop")
    sync(ben, ana)
    briefing = ana.briefing()["briefing"]
    assert "## Teammates' own preferences\n- \"I like tabs" in briefing and "vim" not in briefing


def test_receipts_stay_personal_and_the_team_gets_use_counts(team):
    ana, ben = team
    id = ben.remember("Staging listens on port 5433")["id"]
    sync(ben, ana)
    with serve(ana.data_dir.parent) as server:
        assert server.call("recall", query="staging port")["entries"][0]["id"] == id
    sync(ana, ben)
    assert ana.receipts(id=id)["receipts"][0]["shown"] == [id]
    assert ben.get_memory(id)["accessCount"] == 1 and not files_holding(ben, "replySha256")


def test_an_edit_to_a_teams_store_is_withheld_and_a_lost_one_is_a_warning(team):
    ana, _ = team
    ana.remember("Deploys need two approvals")
    sql(ana.in_space("shop"), "UPDATE entries SET record = replace(record, 'two', 'no')")
    reply = ana.recall("deploys")
    assert reply["count"] == reply["withheldCount"] == 1 and not ana.audit()["valid"]
    ana.close()
    (database,) = ana.data_dir.glob("*/teams/*/ledger.db")
    database.write_bytes(b"garbage" * 1000)
    reply = ana.recall("deploys")
    assert reply["count"] == 1 and "--space shop" in reply["warning"]
    assert ana.status()["status"] == ana.health_check()["status"] == "failed"


def test_a_removed_member_is_told_that_teammates_do_not_get_a_memory(team):
    ana, ben = team
    ana.team_remove("shop", "Ben")
    ben.sync()
    reply = ben.remember("Still here")
    assert reply["space"] == "personal" and "removed" in reply["note"]


def test_a_token_reaches_its_users_spaces_and_no_others(team):
    ana, _ = team
    ana.remember("Staging listens on port 5433")
    (folder,) = (ana.data_dir / "default" / "teams").iterdir()
    with serve_http(ana.data_dir.parent) as web, httpx2.Client(trust_env=False, timeout=PATIENCE) as web.http:
        mine, other = Session(web, "default"), Session(web, "eve")
        assert reply_of(mine.answer(tool_call(1, "recall", query="staging")))["entries"][0]["space"] == "shop"
        assert reply_of(other.answer(tool_call(1, "recall", query="staging")))["count"] == 0
        for user in ("default", folder.name, f"default/teams/{folder.name}"):
            assert (
                code_of(other.answer(tool_call(2, "recall", query="staging", userId=user))) == "not_allowed"
            )


def test_a_file_is_not_imported_straight_into_a_team(team, tmp_path):
    ana, _ = team
    (notes := tmp_path / "CLAUDE.md").write_text(f"- CI uses {GUESS}\n")
    with refused("not_allowed"):
        ana.in_space("shop").import_file(notes)
    assert texts(ana.in_space("shop")) == []


def test_a_partial_project_name_means_the_repository_that_the_team_uses(machine, tmp_path):
    ana, ben = machine("ana", project=""), machine("ben", project="github.com/ben/shop")
    ana.team_create("shop", tmp_path / "place", projects=["shop"], person="Ana")
    assert ana.remember("Staging listens on port 5433", project=SHOP)["space"] == "shop"
    ben.join(ana.invite(team="shop", name="Ben")["code"])
    sync(ana, ben)
    assert ben.remember("My own shop sells stamps")["space"] == "personal"
    assert ben.remember("Deploys go through the bot", project=SHOP)["space"] == "shop"


def test_the_update_of_a_shared_preference_stays_a_personal_preference(team):
    ana, ben = team
    ana.share([ana.remember("I like tabs", type="preference")["id"]], team="shop")
    copy = ana.in_space("shop").timeline()["entries"][0]["id"]
    reply = ana.remember("I like spaces now", supersedes=copy)
    memory = ana.get_memory(reply["id"])
    assert (reply["space"], memory["type"], memory.get("project")) == ("personal", "preference", None)
    sync(ana, ben)
    assert texts(ben) == ["I like tabs"]


def test_a_shared_memory_is_found_by_its_own_id_while_the_copy_holds(team):
    ana, _ = team
    own = ana.timeline()["entries"][0]["id"]
    (copy,) = ana.share([own], team="shop")["ids"]
    for query in (own, f"what does {own[:12]} say about deploys?"):
        assert [entry["id"] for entry in ana.recall(query)["entries"]] == [own]
    ana.remember("The bot ships it", supersedes=copy)
    assert ana.recall(own)["count"] == 0


def test_an_update_by_a_shared_memorys_own_id_replaces_the_copy(team):
    ana, ben = team
    own = ana.timeline()["entries"][0]["id"]
    (copy,) = ana.share([own], team="shop")["ids"]
    assert ana.remember("Deploys are made by the bot", supersedes=own)["supersedes"] == copy
    sync(ana, ben)
    for member in team:
        assert [each["content"] for each in member.recall("deploys")["entries"]] == [
            "Deploys are made by the bot"
        ]


@pytest.mark.parametrize(("project", "update"), [("", {}), (SHOP, {"private": True})])
def test_an_update_that_a_team_would_not_get_as_a_new_memory_stays_personal(
    machine, tmp_path, project, update
):
    ana = machine("ana", project=SHOP)
    own = ana.remember("Lunch is at noon", project=project)["id"]
    ana.team_create("shop", tmp_path / "place", projects=[SHOP])
    (copy,) = ana.share([own], team="shop")["ids"]
    reply = ana.remember("Lunch is at one", supersedes=own, **update)
    assert (reply["space"], reply["supersedes"]) == ("personal", own) and copy in reply["note"]


def test_making_a_shared_memory_private_names_the_copy_that_the_team_keeps(team):
    ana, _ = team
    own = ana.timeline()["entries"][0]["id"]
    (copy,) = ana.share([own], team="shop")["ids"]
    assert copy in ana.edit(own, private=True)["note"]


def test_a_project_is_listed_and_can_be_turned_off_though_only_a_team_has_its_memories(team):
    ana, ben = team
    ana.remember("Carts expire hourly")
    sync(ana, ben)
    for member, count in ((ana, 2), (ben, 1)):
        assert [(each["name"], each["memories"]) for each in member.project_list()["projects"]] == [
            (SHOP, count)
        ]
    assert "note" not in ben.project_off("shop")
    assert [(each["name"], each["off"]) for each in ben.project_list()["projects"]] == [(SHOP, True)]


def test_forgetting_an_update_names_the_original_of_the_copy_that_it_replaced(team):
    ana, _ = team
    original = ana.recall("deploys")["entries"][0]["id"]
    ana.share([original], team="shop")
    newer = ana.remember("A robot ships now", supersedes=original)["id"]
    for each in ana.forget(newer)["related"]:
        ana.forget(each["id"])
    assert texts(ana) == []


def test_a_second_forget_says_that_it_cannot_find_the_shared_copy(team):
    ana, _ = team
    original = ana.recall("deploys")["entries"][0]["id"]
    ana.share([original], team="shop")
    assert "warning" not in ana.forget(original)
    assert f"memseal log --id {original}" in ana.forget(original)["warning"]


def test_only_the_admin_can_still_erase_a_removed_members_memory(team, machine):
    ana, ben = team
    cy = machine("cy", project=SHOP)
    cy.join(ana.invite(team="shop", name="Cy")["code"])
    id = ben.remember("Ben's own")["id"]
    sync(ben, ana, cy)
    ana.team_remove("shop", "Ben")
    sync(ben, cy)
    assert f"`memseal forget {id}`" in ben.forget(id)["warning"]
    with pytest.raises(InputError, match="the admin"):
        cy.forget(id)
    ana.forget(id)
    sync(ana, cy)
    assert texts(cy) == []
