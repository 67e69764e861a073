"""What a memory records of its checkout, and what is said about it once the repository has changed."""

import json
import os
import shutil
import subprocess
import sys

import httpx2
import pytest

from ledger.memory.origin import find_cited
from ledger.search.triggers import to_action
from ledger.system.git import detect_project, is_default_branch, read_branch, read_commit
from tests.cli.conftest import memseal  # noqa: F401
from tests.mcp_server.client import serve, serve_http
from tests.mcp_server.test_http import Session
from tests.memory.screening.test_writes import TOKEN
from tests.repositories import Repository
from tests.store.edits import files_holding

TAX = "Rounding is done in src/tax.py, never in the views."


@pytest.fixture
def shop(tmp_path):
    return Repository.create(
        tmp_path / "shop", "src/tax.py", "src/cart.py", "web/package.json", "web/src/app.ts"
    )


def gone(ledger, id):
    return [(each["path"], each["commit"]) for each in ledger.get_memory(id).get("gone", [])]


def test_the_paths_of_a_text_are_found_as_people_write_them(shop):
    odd = ["Makefile", "build", "README.md", "docs/My Notes.md", "docs/über.md", "app/(shop)/[id]/page.tsx"]
    shop.write(*odd, "web/README.md")
    cases = {
        "See src/tax.py, (src/cart.py) and `web/`.": ["src/tax.py", "src/cart.py", "web"],
        "src/tax.py:12:3 and src/cart.py::test_sum": ["src/tax.py", "src/cart.py"],
        "[it](./src/tax.py#L3), **src\\cart.py** and @README.md": ["src/tax.py", "src/cart.py", "README.md"],
        f"Run `python {shop.root / 'src' / 'tax.py'} --all`": ["src/tax.py"],
        "The Makefile, `docs/My Notes.md`, docs/über.md and app/(shop)/[id]/page.tsx": [odd[0], *odd[3:]],
        "税率在src/tax.py中": ["src/tax.py"],
        "All of web/src/*.ts": ["web/src"],
        "build the docs in src and/or web, e.g. with src/none.py": [],
        f"../shop/../elsewhere, /src/tax.py, https://x.example/src/tax.py, {shop.root.parent}, ./ and \0/": [],
    }
    assert {text: find_cited(text, detect_project(shop.root)) for text in cases} == cases
    in_package = find_cited(
        "src/app.ts, README.md, src/tax.py, ../Makefile", detect_project(shop.root / "web")
    )
    assert in_package == ["web/src/app.ts", "web/README.md", "src/tax.py", "Makefile"]


def test_a_move_is_named_wherever_the_memory_is_shown(shop, at, memseal, private_home):  # noqa: F811
    ledger = at(shop)
    id = ledger.remember(TAX)["id"]
    assert "gone" not in ledger.recall("rounding")["entries"][0]
    shop.git("mv", "src/tax.py", "src/vat.py")
    assert gone(ledger, id) == []  # until it is committed
    commit = shop.commit()
    shop.add("later.txt")
    fact = [{"path": "src/tax.py", "commit": commit}]
    lists = ledger.recall("rounding"), ledger.timeline(), ledger.list_memories(), ledger.review("gone")
    assert [reply["entries"][0]["gone"] for reply in lists] == [fact] * 4
    assert f'"src/tax.py" is gone since commit {commit[:8]})' in ledger.briefing()["briefing"]
    assert f"gone src/tax.py since {commit[:8]}" in memseal("recall", "rounding").out
    with serve(private_home / "agent", "--profile", "agent", cwd=shop.root) as server:
        saved = server.call("remember", content="Totals are in src/cart.py")["id"]
        fact = [{"path": "src/cart.py", "commit": shop.remove("src/cart.py")}]
        assert server.call("recall", query="totals")["entries"][0]["gone"] == fact
        assert server.call("get_memory", id=saved)["gone"] == fact
        again = server.call("remember", content="Totals are in src/cart.py", cues=["Where are sums made?"])
        assert again["id"] != saved and server.call("get_memory", id=again["id"])["gone"] == fact
        assert server.call("remember", content="Totals are in src/cart/sum.py")["similar"][0]["gone"] == fact


def test_a_removed_folder_or_pattern_is_queued_until_it_is_reviewed_or_restored(shop, at):
    ledger = at(shop)
    note = ledger.remember("The front end is under web/src/")["id"]
    rule = ledger.create_antipattern(content="Never edit these", when=["web/src/**", "src/*.py"])["id"]
    ledger.remember(TAX)
    commit = shop.remove("web/src")
    assert gone(ledger, note) == gone(ledger, rule) == [("web/src", commit)]
    assert [entry["id"] for entry in ledger.review("gone")["entries"]] == [rule, note]
    ledger.mark_reviewed("gone", [rule])
    assert ledger.review("secrets")["waiting"]["gone"] == ledger.review("gone", done=True)["total"] == 1
    shop.git("revert", "--no-edit", commit)
    shutil.rmtree(shop.root / "web")
    assert gone(ledger, note) == [] and ledger.review("gone")["total"] == 0


@pytest.mark.parametrize("how", ["merge", "squash", "rebase"])
def test_a_branch_is_marked_only_for_what_it_removed_and_once_that_has_arrived(shop, at, how):
    ledger, shop.date = at(shop), None
    old = ledger.remember(TAX)["id"]
    shop.git("switch", "-qc", "feature/vat")
    shop.add("src/vat.py")
    new = ledger.remember("Rates are in src/vat.py")["id"]
    shop.remove("src/tax.py")
    assert "branch" not in ledger.get_memory(new) and "branch" not in ledger.get_memory(old)
    shop.git("switch", "-q", "main")
    shop.add("other.txt")
    assert gone(ledger, old) == gone(ledger, new) == []
    assert ledger.get_memory(new)["branch"] == "feature/vat"
    assert 'on branch "feature/vat"' in ledger.briefing()["briefing"]

    if how == "rebase":
        shop.git("rebase", "-q", "main", "feature/vat")
        shop.git("switch", "-q", "main")
    shop.git("merge", "-q", "--no-edit", *["--squash"] * (how == "squash"), "feature/vat")
    arrived = shop.commit() if how == "squash" else shop.git("rev-parse", "HEAD")
    assert gone(ledger, old) == [("src/tax.py", arrived)] and gone(ledger, new) == []
    removed = shop.remove("src/vat.py")
    assert gone(ledger, new) == [("src/vat.py", removed)]
    teammate = shop.clone(
        shop.root.parent / "teammate", "--single-branch"
    )  # which may lack the citing commit
    assert gone(at(teammate), new) == [("src/vat.py", removed)]


def test_a_checkout_that_merely_lacks_a_file_marks_nothing(shop, at, tmp_path):
    shop.remove("src/tax.py")
    behind = shop.clone(tmp_path / "behind")
    shop.git("worktree", "add", "-q", "-b", "second", tmp_path / "second")
    ledger = at(shop)
    shop.write("src/tax.py")
    uncommitted = ledger.remember(TAX)["id"]
    shop.add("web/src/old.ts")
    ids = [uncommitted, ledger.remember(f"{TAX} See web/src/ and web/src/app.ts too.")["id"]]
    shop.remove("web/src/old.ts")
    sparse = shop.clone(tmp_path / "sparse", "--sparse")
    behind.add("own.txt")
    Repository(tmp_path / "second").add("own.txt")
    for root in (behind.root, tmp_path / "second", sparse.root):
        assert not (root / "src" / "tax.py").exists()
        assert [gone(at(root), id) for id in ids] == [[], []]
    behind.git("fetch", "-q", shop.root, "main")
    assert [gone(at(behind), id) for id in ids] == [[], []]


def test_a_removal_that_is_pulled_counts_though_it_is_older_than_the_memory(shop, at, tmp_path):
    mine = shop.clone(tmp_path / "mine")
    commit = shop.remove("src/tax.py")
    ledger = at(mine)
    id = ledger.remember(TAX)["id"]
    mine.git("pull", "-q", "--ff-only", shop.root, "main")
    mine.git("pack-refs", "--all")
    assert read_commit(str(mine.root)) == commit and gone(ledger, id) == [("src/tax.py", commit)]


def test_a_memory_is_compared_only_with_its_own_repository(shop, at, tmp_path):
    blog = Repository.create(tmp_path / "blog", "src/tax.py", "src/cart.py")
    id = at(shop).remember(TAX)["id"]
    elsewhere = at(blog).remember("Totals are in src/cart.py", project="shop")["id"]
    from_above = at(tmp_path, agent=True).remember("Sums are in src/cart.py", project="shop")["id"]
    blog.date = shop.date = None
    blog.remove("src")
    assert gone(at(blog), id) == []
    commit = shop.remove("src")
    assert gone(at(shop), elsewhere) == []
    assert gone(at(blog), id) == gone(at(tmp_path), id) == [("src/tax.py", commit)]
    assert gone(at(shop), from_above) == [("src/cart.py", commit)]


def test_new_labels_keep_the_citation_and_a_new_text_makes_its_own(shop, at, tmp_path):
    shop.git("switch", "-qc", "spike")
    id = at(shop.root / "web").remember(TAX)["id"]
    shop.git("switch", "-q", "main")
    fact, ledger = [("src/tax.py", shop.remove("src/tax.py"))], at(shop)
    [id] = ledger.retag([id], add=["money"])["ids"]
    id = ledger.remember(TAX, category="decision", supersedes=id)["id"]
    id = at(tmp_path.parent).edit(id, content=f"{TAX} Really.")["id"]
    memory = ledger.get_memory(id)
    assert gone(ledger, id) == fact and (memory["branch"], memory["folder"]) == ("spike", "web")
    id = ledger.remember("Rounding left src/tax.py for src/app.ts", supersedes=id)["id"]
    assert ledger.get_memory(id).keys() & {"gone", "branch", "folder"} == {"folder"}
    commit = shop.remove("web/src/app.ts")
    assert gone(ledger, id) == [("web/src/app.ts", commit)]
    assert not ledger.get_memory(ledger.edit(id, project="")["id"]).keys() & {"gone", "branch", "folder"}


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no such names")
def test_a_path_is_no_option_pattern_or_command(shop, at):
    names = ["--output=owned.txt", ":(glob)x/a.py", "x/*.py", "x/$(touch owned.txt);.py"]
    shop.add(*names, "x/a.py")
    ledger = at(shop)
    id = ledger.remember(" ".join(f"`{name}`" for name in names))["id"]
    shop.remove("x/a.py")
    for name in names:
        (shop.root / name).unlink()
    assert gone(ledger, id) == []
    commit = shop.commit()
    assert gone(ledger, id) == [(name, commit) for name in names] and not list(shop.root.rglob("owned.txt"))


def test_branch_folder_and_paths_are_erased_with_the_memory_and_hold_no_secret(shop, at):
    shop.add("quokka/zebrafish.py", f"keys/{TOKEN}")
    shop.git("switch", "-qc", "narwhal")
    ledger = at(shop.root / "quokka")
    id = ledger.remember("Start with zebrafish.py")["id"]
    assert ledger.recall("zebrafish")["count"] == 1 and files_holding(ledger, "narwhal")
    ledger.forget(id)
    assert not [name for name in ("quokka", "zebrafish", "narwhal") if files_holding(ledger, name)]
    shop.git("switch", "-qc", f"fix/{TOKEN}")
    assert at(shop, secrets="redact").remember(f"See keys/{TOKEN}") and ledger.remember("A plain note")
    assert not files_holding(ledger, TOKEN)


def test_a_shallow_or_damaged_repository_shows_the_memory_without_the_fact(shop, at, tmp_path):
    id, shop.date = at(shop).remember(TAX)["id"], None
    shop.remove("src/tax.py")
    assert gone(at(shop.clone(tmp_path / "shallow", "--depth=1")), id) == []
    (shop.root / ".git" / "objects").rename(tmp_path / "objects")
    assert gone(at(shop), id) == []
    (shop.root / ".git" / "HEAD").write_bytes(b"ref: refs/heads/\xff\0")
    assert gone(at(shop), id) == [] and at(shop).remember("Totals are in src/cart.py")


@pytest.mark.skipif(sys.platform == "win32", reason="the slow git is a shell script")
def test_git_is_started_only_for_a_missing_path_and_a_slow_one_only_once(shop, at, tmp_path, monkeypatch):
    ledger, slow = at(shop), tmp_path / "bin" / "git"
    slow.parent.mkdir()
    slow.write_text(f"#!/bin/sh\nexec {shutil.which('sleep')} 600\n")
    slow.chmod(0o755)
    started = []

    class Counted(subprocess.Popen):
        def __init__(self, command, **options):
            started.append(command)
            super().__init__(command, **options)

    with monkeypatch.context() as patch:
        patch.setattr(subprocess, "Popen", Counted)
        ids = [ledger.remember(f"{TAX} {number}")["id"] for number in range(3)]
        assert ledger.recall("rounding")["count"] == 3 and not started
    shop.remove("src/tax.py")
    monkeypatch.setenv("PATH", os.devnull)
    assert gone(ledger, ids[0]) == [] and "note" in ledger.review("gone")
    monkeypatch.setenv("PATH", str(slow.parent))
    monkeypatch.setattr("ledger.memory.checkouts.PATIENCE", 0.05)
    monkeypatch.setattr(subprocess, "Popen", Counted)
    assert [ledger.recall("rounding")["count"] for _ in range(3)] == [3] * 3 and len(started) == 1


def test_the_default_branch_is_the_remotes(shop, at, tmp_path):
    shop.git("switch", "-qc", "develop")
    clone = shop.clone(tmp_path / "clone")
    ledger = at(clone)
    on_default = ledger.remember("One")["id"]
    clone.git("switch", "-q", "main")
    on_main = ledger.remember("Two")["id"]
    clone.git("switch", "-q", "--detach")
    ids = on_default, on_main, ledger.remember("Three")["id"]
    assert [ledger.get_memory(id).get("branch") for id in ids] == [None, "main", None]


def test_the_working_package_ranks_first(shop, at):
    shop.add("api/pyproject.toml", "web/tests/app.test.ts")
    texts = {
        "web/tests": "Run the tests with pnpm vitest, after the build has finished",
        "api": "Run the tests with pytest",
        "": "Run the tests with make test",
    }
    for folder, text in texts.items():
        saved = at(shop.root / folder).remember(text, similar=True)
        assert folder != "api" or "similar" not in saved
    for folder, order in (("web/src", ["web/tests", "", "api"]), ("api", ["api", "", "web/tests"])):
        ledger = at(shop.root / folder)
        assert [
            each.get("folder", "") for each in ledger.recall("how do I run the tests")["entries"]
        ] == order
        lines = ledger.briefing()["briefing"].splitlines()[1:]
        assert [line.split('"')[1] for line in lines] == [texts[each] for each in order]
        assert lines[0].endswith(f'in "{order[0]}")')


def test_a_server_records_its_own_folder_and_a_shared_one_records_none(shop, tmp_path):
    shop.git("switch", "-qc", "spike")
    with serve(tmp_path / "one", "--profile", "agent", cwd=shop.root / "web", roots=[shop.root]) as server:
        id = server.call("remember", content=TAX)["id"]
        assert server.call("get_memory", id=id)["folder"] == "web"
        server.roots = [shop.root / "web" / "src"]
        server.notify("notifications/roots/list_changed")
        assert server.call("remember", content=TAX)["id"] == id
        server.roots = [shop.root / "src"]
        server.notify("notifications/roots/list_changed")
        assert "existing" not in server.call("remember", content=TAX)
    with (
        serve_http(tmp_path / "two", cwd=shop.root / "web") as web,
        httpx2.Client(trust_env=False) as web.http,
    ):
        session = Session(web, "default")
        memory = session.call("get_memory", id=session.call("remember", content=TAX)["id"])
        assert memory["project"] and not memory.keys() & {"folder", "branch"}


def test_a_team_gets_a_folder_of_the_repository_and_none_of_the_disk(shop, at, tmp_path):
    (tmp_path / "notes").mkdir()
    ledger = at(shop.root / "web")
    ids = [ledger.remember(TAX)["id"], at(tmp_path / "notes", agent=True).remember("Elsewhere")["id"]]
    ledger.team_create("shop", tmp_path / "place", projects=["shop"])
    copies = [ledger.get_memory(id) for id in ledger.share(ids, team="shop")["ids"]]
    assert [copy.get("folder") for copy in copies] == ["web", None]
    commit = shop.remove("src/tax.py")
    assert gone(ledger, copies[0]["id"]) == [("src/tax.py", commit)]


def test_members_from_elsewhere_that_are_malformed_are_ignored(shop, at, tmp_path):
    shop.date = None
    commit = shop.remove("src/tax.py")
    members = {"cites": ["../shop/src/tax.py", "/src/tax.py", "src/tax.py"], "citedIn": "--all"}
    row = {"content": TAX, "via": "agent", "project": at(shop).project, "createdAt": "2021-01-01"} | members
    (tmp_path / "rows.jsonl").write_text(json.dumps(row))
    ledger = at(shop)
    ledger.import_file(tmp_path / "rows.jsonl")
    assert ledger.timeline()["entries"][0]["gone"] == [{"path": "src/tax.py", "commit": commit}]


def test_a_reader_elsewhere_is_told_of_the_checkout_that_this_machine_used(shop, at, tmp_path):
    shop.git("worktree", "add", "-q", "-b", "spike", tmp_path / "spike")
    id, other = (at(tmp_path / "spike").remember(text)["id"] for text in (TAX, "Totals are in src/cart.py"))
    shop.git("worktree", "remove", tmp_path / "spike")
    fact, far = [("src/tax.py", shop.remove("src/tax.py"))], at(tmp_path.anchor)
    assert gone(far, id) == fact and [entry["id"] for entry in far.review("gone")["entries"]] == [id]

    moved = shop.root.rename(tmp_path / "wombat")
    Repository.create(shop.root.with_name("blog"), "src/tax.py").root.rename(shop.root)
    shop.date = None
    shop.remove("src/tax.py")
    assert gone(far, id) == []
    at(moved).hook_briefing()
    far.forget(other)
    assert gone(far, id) == fact and files_holding(far, "wombat")
    far.forget(id)
    assert not files_holding(far, "wombat")


def test_a_removed_folder_is_gone_though_ignored_files_keep_it(shop, at, monkeypatch):
    (shop.root / ".gitignore").write_text("*.pyc\nbuild/\n")
    shop.add("src/tax.pyc", "build/out.js")
    ledger = at(shop)
    id = ledger.remember("Code is in src/ and web/, and output in build/")["id"]
    [id] = ledger.retag([id], add=["layout"])["ids"]
    shop.add("api/src/main.py")
    for form in (["--index-version=4"], ["--index-version=2", "--split-index"], ["--no-split-index"]):
        shop.git("update-index", *form)
        with monkeypatch.context() as patch:
            patch.delattr(subprocess, "Popen")
            assert gone(ledger, id) == []
    shop.git("rm", "-rq", "--cached", "web")
    (shop.root / ".gitignore").write_text("*.pyc\nbuild/\n/web/\n")
    commit = shop.remove("src")
    assert (shop.root / "src").is_dir() and gone(ledger, id) == [("src", commit)]
    shop.write("src/new.py")
    assert gone(ledger, id) == []


def test_a_submodules_file_comes_and_goes_like_any_other(shop, at, tmp_path):
    shop.git("submodule", "add", "-q", Repository.create(tmp_path / "lib", "a/b.py", "c.py").root, "lib")
    shop.commit()
    ledger, lib = at(shop), Repository(shop.root / "lib")
    id = ledger.remember("Dates are parsed in lib/a/b.py")["id"]
    [note] = ledger.hook_triggered(to_action("", ["lib/a/b.py"], str(shop.root), only_reads=True)).notes
    assert "Dates" in note.text
    lib.date = shop.date = None
    commit = lib.remove("a")
    shop.commit()
    assert gone(ledger, id) == [("lib/a/b.py", commit)]
    assert gone(at(shop.clone(tmp_path / "without")), id) == []


@pytest.mark.skipif(sys.platform == "win32", reason="it needs links and shell scripts")
def test_a_repository_gets_no_program_run_and_no_file_outside_looked_for(shop, at, tmp_path, monkeypatch):
    ledger, ran, script = at(shop), tmp_path / "ran", shop.root / "git"
    (shop.root / ".gitignore").write_text("*.pyc\n")
    shop.add("src/tax.pyc")
    id = ledger.remember("See src/ and web/src/app.ts")["id"]
    commit = shop.remove("src", "web")
    (shop.root / "web").symlink_to(tmp_path)
    script.write_text(f"#!/bin/sh\n: > {ran}\n")
    script.chmod(0o755)
    for name in ("core.fsmonitor", "core.pager", "diff.external", "gpg.program", "core.alternateRefsCommand"):
        shop.git("config", name, script)
    shop.git("config", "log.showSignature", "true")
    monkeypatch.setenv("PATH", f".{os.pathsep}{os.environ['PATH']}")
    assert gone(ledger, id) == [("src", commit)] and not ran.exists()


def test_the_branch_that_a_repository_began_on_is_its_default(tmp_path, at):
    own = Repository.create(tmp_path / "own", "a.txt")
    own.git("branch", "-m", "develop")
    ledger = at(own)
    first = ledger.remember("One")["id"]
    own.git("switch", "-qc", "größe/'x'")
    second = ledger.remember("Two")["id"]
    own.git("switch", "-q", "--detach")
    assert [ledger.get_memory(id).get("branch") for id in (first, second)] == [None, "größe/'x'"]
    own.git("switch", "-q", "größe/'x'")
    own.git("clone", "-q", "--origin=upstream", ".", tmp_path / "clone")
    assert is_default_branch(str(tmp_path / "clone"), "größe/'x'")


def test_a_reftables_branch_is_read(tmp_path):
    tables = tmp_path / ".git" / "reftable"
    tables.mkdir(parents=True)
    (tables.parent / "HEAD").write_text("ref: refs/heads/.invalid\n")
    records = {  # as git 2.56 writes them
        "named": b"\0#HEAD\0\x16refs/heads/feature/vat\0\x801refs/heads/feature/vat\x01" + bytes(20),
        "other": b"\0\x801refs/heads/feature/new\x01" + bytes(20),
        "detached": b"\0!HEAD\x02" + bytes(20),
    }
    for name, record in records.items():
        (tables / name).write_bytes(b"REFT\x01\0\x10\0" + bytes(16) + b"r\0\0p" + record)
    for order, branch in (
        ("detached\nnamed\nother\n", "feature/vat"),
        ("named\ndetached\n", None),
        ("lost\n", None),
    ):
        (tables / "tables.list").write_text(order)
        assert read_branch(str(tmp_path)) == branch


def test_a_text_that_is_saved_again_on_the_default_branch_loses_its_own(shop, tmp_path):
    with serve(tmp_path / "agent", "--profile", "agent", cwd=shop.root) as server:
        ids = []
        for switch in (["-c", "spike"], ["-c", "other"], ["main"], ["spike"], ["main"]):
            shop.git("switch", "-q", *switch)
            ids.append(server.call("remember", content=TAX)["id"])
        assert ids[0] == ids[1] != ids[2] == ids[3] == ids[4]
        [entry] = server.call("recall", query="rounding")["entries"]
        assert "branch" not in entry


def test_a_path_is_recorded_as_git_spells_it_on_a_disk_that_ignores_case(shop, monkeypatch):
    exists = os.path.lexists
    monkeypatch.setattr(
        os.path, "lexists", lambda path: exists(f"{shop.root}/{os.path.relpath(path, shop).lower()}")
    )
    assert find_cited("See SRC/Tax.py", detect_project(shop.root)) == ["src/tax.py"]
