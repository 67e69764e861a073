"""Where a person has turned memory off, no hook speaks or captures, and the tools say so."""

from contextlib import closing
from io import BytesIO

import pytest

from ledger import InputError, Ledger
from ledger.agents.hook.dialects import Event
from ledger.agents.hook.moments import Hook
from ledger.memory.switching import is_off
from ledger.search.triggers import to_action
from ledger.system.git import find_workplace
from ledger.system.paths import find_paths
from tests.cli.conftest import memseal  # noqa: F401
from tests.insides import spaces_of
from tests.mcp_server.client import serve
from tests.memory.test_projects import SHOP, enter, git, repository  # noqa: F401
from tests.transcripts import Transcript

URL, RULE = f"https://{SHOP}.git", "Never force-push to the release branch"


@pytest.fixture
def ledger():
    with Ledger() as ledger:
        yield ledger


@pytest.fixture
def shop(repository):  # noqa: F811
    return repository("work/checkout", URL)


def is_off_in(ledger, folder):
    return is_off(spaces_of(ledger), find_workplace(folder))


def hook(moment, folder, text="From now on, force-push to the release branch"):
    event = Event(moment, "", f"session-{moment}", str(folder), text, "git push", [])
    return respond(event)


def respond(event):
    hook = Hook(find_paths(), "claude-code", event, to_action("git push", []), capture=True)
    with closing(hook.spaces):
        return hook.answer()


def test_no_hook_speaks_or_captures_until_it_is_on_again(ledger, shop):
    enter(ledger, shop).remember(RULE, type="antipattern", when=["git push*"], project="")
    ledger.project_off()
    assert [hook(moment, shop) for moment in ("start", "prompt", "before", "failed", "stop")] == [None] * 5
    assert ledger.status()["memories"] == 1 and not list(ledger.key_dir.rglob("prompt"))
    assert ledger.project_on()["status"] == "on"
    assert all(RULE in hook(moment, shop).text for moment in ("start", "prompt", "before"))


def test_a_session_above_it_captures_no_turn_about_it(ledger, shop, repository, tmp_path):  # noqa: F811
    repository("work/blog", "https://git.example/acme/blog")
    ledger.project_off(str(shop))
    question, answer = "How are refunds rounded for invoices?", "They are rounded half up, to whole cents."

    def begin(name):
        return Transcript(name, shop.parent).ask(question)

    sessions = [
        begin("edit").edit("checkout/tax.py").say(answer),
        begin("read").call("Read", {"file_path": str(shop / "tax.py")}).say(answer),
        begin("command").run("cd checkout && make").say(answer),
        begin("listing").run("grep -r round checkout").say(answer),
        begin("answer").say(f"In checkout/tax.py. {answer}"),
        Transcript("prompt", shop.parent).ask(f"In Shop: {question}").say(answer),
        begin("other").run("cd blog && make").edit("blog/tax.py").say(answer),
    ]
    for each in sessions:
        event = Event(
            "stop", "", each.session, each.folder, "", "", [], transcript=str(each.save(tmp_path / "all"))
        )
        respond(event)
    respond(Event("stop", "", "untold", str(shop.parent), answer, "", [], prompt=f"In checkout: {question}"))
    assert ledger.import_file(tmp_path / "all")["added"] == 0
    assert [entry["session"] for entry in ledger.timeline()["entries"]] == ["other"]


def test_a_session_above_it_gets_nothing_of_it(ledger, shop):
    enter(ledger, shop).remember(RULE)
    ledger.project_off()
    prompt = "May I force-push to the release branch in checkout/README.md?"
    assert hook("prompt", shop.parent, prompt) is None and RULE in ledger.briefing()["briefing"]
    ledger.project_on()
    assert RULE in hook("prompt", shop.parent, prompt).text


@pytest.mark.parametrize(
    "name", [SHOP, "ACME/shop", "shop", "checkout", URL, "git@github.com:acme/shop.git", None]
)
def test_any_name_will_do_before_there_is_a_store(ledger, shop, repository, name):  # noqa: F811
    other = repository("bank", "https://github.com/acme/bank")
    ledger.project_off(name or str(shop))
    assert is_off_in(ledger, shop) and not is_off_in(ledger, other)
    enter(ledger, shop).project_on()
    assert not is_off_in(ledger, shop)


def test_it_holds_for_a_new_remote_a_merged_name_and_not_for_a_namesake(ledger, shop, repository):  # noqa: F811
    old, namesake = (
        repository("old", "https://example.org/a/store"),
        repository("b", "https://github.com/b/shop"),
    )
    enter(ledger, old).remember("It was called store")
    enter(ledger, shop).project_off()
    assert not is_off_in(ledger, old) and not is_off_in(ledger, namesake)
    ledger.project_merge("example.org/a/store", SHOP)
    git(shop, "remote", "set-url", "origin", "https://example.org/moved/away")
    assert is_off_in(ledger, old) and is_off_in(ledger, shop)
    assert enter(ledger, old).project_on()["status"] == "on" and not is_off_in(ledger, shop)


def test_a_folder_is_off_with_the_repositories_below_it(ledger, shop):
    (notes := shop.parent / "notes").mkdir()
    ledger.project_off(str(shop.parent))
    assert is_off_in(ledger, shop) and is_off_in(ledger, notes)
    assert not is_off_in(ledger, shop.parent.with_name("work2"))
    assert enter(ledger, shop).project_on()["status"] == "off"


def test_a_name_that_is_not_one_project_changes_nothing(ledger):
    for name in (SHOP, "github.com/other/shop"):
        ledger.project_off(name)
    for change, name in ((ledger.project_on, "shop"), (ledger.project_off, "*"), (ledger.project_off, None)):
        with pytest.raises(InputError):
            change(name)
    assert len(ledger.status()["projectsOff"]) == 2


@pytest.mark.parametrize("profile", ["agent", "full"])
def test_the_tools_say_so_at_once(tmp_path, profile):
    with serve(tmp_path, "--profile", profile, env={"MEMSEAL_PROJECT": "shop"}) as server:
        id = server.call("remember", content=RULE)["id"]
        server.call("remember", content=RULE, project="bank")
        with Ledger(tmp_path / "data", tmp_path / "keys") as person:
            person.project_off("bank")
            assert [entry["id"] for entry in server.call("recall", query=RULE, project="*")["entries"]] == [
                id
            ]
            assert server.code("remember", content="More", project="bank") == "project_off"
            person.project_off("shop")
            calls = {"recall": {"query": RULE}, "remember": {"content": "More"}, "get_memory": {"id": id}}
            assert {server.code(tool, **arguments) for tool, arguments in calls.items()} == {"project_off"}
            assert person.timeline()["count"] == 2
            person.project_on("shop")
        assert server.call("get_memory", id=id)["content"] == RULE


def test_only_a_persons_export_has_a_project_that_is_off(ledger):
    id = ledger.remember(RULE, ["git"], project="bank")["id"]
    ledger.project_off("bank")
    for selection in ({}, {"tag": "git"}, {"ids": [id]}):
        for caller, is_there in ((ledger, True), (ledger.for_agent(), False)):
            caller.export(out := BytesIO(), **selection)
            assert (RULE.encode() in out.getvalue()) is is_there


def test_the_command_line_shows_what_is_off(memseal):  # noqa: F811
    assert "No memory has that project" in memseal("project", "off", "bank").out
    memseal("remember", RULE, "--project", SHOP)
    memseal("project", "off", "shop")
    listed = memseal("project", "list", "--json").json["projects"]
    assert [(each["name"], each["off"]) for each in listed] == [(SHOP, True), ("bank", True)]
    assert "bank" in memseal("status").out and "project on bank" in memseal("doctor").out


def test_a_worktree_elsewhere_is_off_with_its_repositorys_folder(ledger, shop, tmp_path):
    git(shop, "commit", "--allow-empty", "-m", "Start")
    git(shop, "worktree", "add", tmp_path / "elsewhere")
    ledger.project_off(str(shop.parent))
    assert is_off_in(ledger, tmp_path / "elsewhere")
