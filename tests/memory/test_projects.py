"""A project keeps its memories when its repository changes, and never gets a namesake's."""

import io
import json
import shutil
import subprocess

import pytest

from ledger import InputError
from ledger.memory.projects import suggest_merge
from ledger.search.filters import Filters
from ledger.search.queries import in_order
from ledger.system.git import detect_project
from tests.insides import store_of
from tests.needs import program
from tests.sync.sharing import exported, trust_as

SHOP = "github.com/acme/shop"


def git(folder, *args):
    settings = ["-c", "user.name=t", "-c", "user.email=t@example.org", "-c", "protocol.file.allow=always"]
    subprocess.run([program("git"), *settings, "-C", folder, *args], check=True, capture_output=True)


@pytest.fixture
def repository(tmp_path):
    def make(path, remote=None):
        (folder := tmp_path / path).mkdir(parents=True)
        git(folder, "init")
        if remote:
            git(folder, "remote", "add", "origin", remote)
        return folder

    return make


def enter(ledger, folder):
    ledger.project = detect_project(folder)
    return ledger


def seen(ledger):
    """Return the texts in the current project's scope."""
    with store_of(ledger).index.read() as snapshot:
        filters = Filters(scope=ledger.project).resolve(snapshot)
        found = snapshot.verify(pos for pos, _ in in_order(snapshot, filters)).values()
        assert all(filters.matches(memory.data) for memory in found)
        return {memory.data["content"] for memory in found}


def hinted(ledger):
    with store_of(ledger).index.read() as snapshot:
        hint = suggest_merge(snapshot, ledger.project)
    return hint and next(part for part in hint.parts if isinstance(part, tuple))[2:]


def named(ledger, project):
    return {entry["content"] for entry in ledger.timeline(project=project)["entries"]}


def test_memories_follow_a_checkout_through_its_remotes(ledger, repository):
    folder = repository("work")
    assert enter(ledger, folder).remember("0")["project"] == "work"
    git(folder, "remote", "add", "origin", "unused")
    remotes = [f"https://{SHOP}", "git@github.com:Acme/Shop", "me.work:acme/shop", "git@github.com:new/shop"]
    for number, remote in enumerate(remotes, 1):
        git(folder, "remote", "set-url", "origin", remote)
        assert len(seen(enter(ledger, folder))) == number and not hinted(ledger)
        ledger.remember(str(number))
    assert len(seen(enter(ledger, repository("fresh", remotes[-1])))) == 5
    (project,) = ledger.project_list()["projects"]
    assert (project["name"], project["memories"], project["current"]) == ("github.com/new/shop", 5, True)


@pytest.mark.parametrize(
    "label", ["shop", "github.com/Acme/SHOP", "work/acme/shop", "github.com-me/acme/shop"]
)
def test_a_label_without_a_checkout_is_found_as_release_1_wrote_it(ledger, repository, label):
    ledger.remember("old", project=label)
    assert seen(enter(ledger, repository("shop", f"https://{SHOP}.git"))) == {"old"}


def test_a_move_is_known_from_where_the_checkout_was_cloned(ledger, repository):
    ledger.remember("old", project=SHOP)
    folder = repository("shop", "git@github.com:new/shop")
    assert not seen(enter(ledger, folder)) and hinted(ledger) == (SHOP, "github.com/new/shop")
    (folder / ".git" / "logs").mkdir()
    (folder / ".git" / "logs" / "HEAD").write_text(f"0 1 t <t> 1 +0000\tclone: from https://{SHOP}.git\n")
    assert seen(enter(ledger, folder)) == {"old"} and not hinted(ledger)


def test_a_short_name_is_the_same_project(ledger, repository):
    enter(ledger, repository("a", f"https://{SHOP}"))
    assert ledger.remember("one", project="shop")["project"] == SHOP
    ledger.project = ""
    ledger.remember("elsewhere", project="blog")
    for name in ("SHOP", "acme/shop"):
        assert ledger.export(io.BytesIO(), project=name)["memories"] == 1
    assert "No memory has the project" in ledger.export(io.BytesIO(), project="hop")["warnings"][0]
    assert ledger.query("SELECT content FROM memories WHERE project = ?", [SHOP])["rows"]
    ledger.export(out := io.BytesIO())
    record = {k: v for k, v in json.loads(out.getvalue())["entries"][0].items() if k != "proof"}
    assert record["checkout"]


def test_a_namesake_gets_a_hint_and_no_memories(ledger, repository):
    ledger.remember("bare", project="shop")
    acme = repository("shop", f"https://{SHOP}")
    enter(ledger, acme).remember("acme's")
    assert not seen(enter(ledger, repository("b/shop", "https://github.com/other/shop"))) and hinted(ledger)
    ledger.remember("other's")
    assert seen(enter(ledger, acme)) == {"acme's"} and named(ledger, "shop") == {"acme's", "bare"}
    ledger.project_merge(*hinted(ledger))
    assert seen(ledger) == {"acme's", "bare"} and not hinted(ledger)
    shutil.rmtree(acme)
    assert not seen(enter(ledger, repository("shop", "https://github.com/third/shop")))


def test_a_checkout_of_a_template_does_not_join_its_offspring(ledger, repository):
    folder = repository("app", "https://github.com/acme/starter")
    enter(ledger, folder).remember("starter's")
    git(folder, "remote", "set-url", "origin", "https://github.com/me/app")
    assert not seen(enter(ledger, folder)) and hinted(ledger)[0] == "github.com/acme/starter"


def test_two_folders_of_one_name_stay_apart(ledger, repository, tmp_path):
    ledger.remember("from release 1", project="app")
    first, second = repository("a/app"), repository("b/app")
    enter(ledger, first).remember("same")
    mine = enter(ledger, second).remember("same")["id"]
    assert "alsoSupersedes" not in ledger.remember("new", supersedes=mine)
    assert seen(enter(ledger, first)) == {"from release 1", "same"}
    assert seen(enter(ledger, first.rename(tmp_path / "renamed"))) >= {"same"}
    ledger.project = ""
    assert named(ledger, "app") == {"from release 1", "same", "new"}
    assert len(ledger.project_list()["projects"]) == 3


def test_a_submodule_sees_its_parent_but_does_not_select_it(ledger, repository):
    parent, library = repository("shop", f"https://{SHOP}"), repository("lib")
    git(library, "commit", "--allow-empty", "-m", "first")
    git(parent, "submodule", "add", library, "vendor/lib")
    enter(ledger, parent).remember("parent's")
    enter(ledger, parent / "vendor" / "lib").remember("library's")
    assert seen(ledger) == {"parent's", "library's"}
    assert named(ledger, "lib") == {"library's"} and named(ledger, "shop") == {"parent's"}
    assert seen(enter(ledger, parent)) == {"parent's"}
    assert not seen(enter(ledger, repository("shop/nested")))


def test_a_merge_syncs_in_any_order_holds_no_name_and_can_be_undone(machine, tmp_path):
    a, b, c = map(machine, "abc")
    trust_as(b, "ana", a), trust_as(c, "team", a, b)
    first, last = (a.remember(text, project="secret-client")["id"] for text in ("one", "two"))
    b.import_file(exported(a, tmp_path / "a.json"))
    assert [b.project_merge("Secret-Client", "store")["status"] for _ in "12"] == ["merged", "unchanged"]
    assert b"secret" not in exported(b, tmp_path / "b.json").read_bytes().lower()
    for name in ("b.json", "a.json"):
        c.import_file(tmp_path / name)
    assert named(c, "store") == {"one", "two"}
    c.forget(last)
    listed = c.project_list()
    assert listed["projects"][0]["memories"] == 1 and c.repair() and c.project_list() == listed
    c.project_merge("secret-client", "store", undo=True)
    assert not named(c, "store")
    c.forget(first)
    assert c.project_list()["projects"] == []


def test_a_merge_refuses_an_unknown_or_ambiguous_name(ledger):
    for project in (SHOP, "github.com/other/shop"):
        ledger.remember("x", project=project)
    for old, new in (("blog", SHOP), ("shop", "store"), (SHOP, "shop"), (SHOP, " ")):
        with pytest.raises(InputError):
            ledger.project_merge(old, new)
    assert ledger.status()["records"] == 2


def test_a_repositorys_path_means_its_project(at, repository):
    ledger = at(shop := repository("work/checkout", f"https://{SHOP}.git"))
    for number, name in enumerate((".", str(shop), f"{shop}/"), 1):
        assert ledger.remember(f"Carts expire after {number} hours", project=name)["project"] == SHOP
        assert ledger.recall("carts", project=name)["count"] == number
