"""A memory comes with the file that it cites, and a session above several repositories gets the right one's."""

import json
import re

import pytest

from ledger.agents.hook.dialects import read_event
from ledger.agents.hook.main import respond
from ledger.agents.hook.moments import MAX_CHARS
from ledger.api.upkeep import open_spaces
from ledger.search.triggers import MOST_FOR_FOLDER, may_trigger, to_action
from ledger.system.paths import find_paths
from tests.repositories import Repository

TAX = "Rounding is done in src/tax.py, never in the views."


@pytest.fixture
def shop(tmp_path):
    return Repository.create(
        tmp_path / "work" / "shop", "src/tax.py", "src/cart.py", "db/seeds/a.sql", "web/a.ts"
    )


@pytest.fixture
def blog(shop):
    return Repository.create(shop.root.parent / "blog", "src/tax.py")


@pytest.fixture
def hook(monkeypatch):
    """Answers one of Claude Code's events, and returns the output as text. Each is of a new session by default."""
    opened = []

    def open_and_keep(*args, **options):
        opened.append(open_spaces(*args, **options))
        return opened[-1]

    monkeypatch.setattr("ledger.agents.hook.moments.open_spaces", open_and_keep)

    def send(folder, *, session=None, read=None, edit=None, command=None, prompt=None):
        if prompt:
            payload = {"hook_event_name": "UserPromptSubmit", "prompt": prompt}
        else:
            tool = "Read" if read else "Edit" if edit else "Bash"
            payload = {"hook_event_name": "PostToolUse" if read else "PreToolUse", "tool_name": tool}
            payload["tool_input"] = {"command": command} if command else {"file_path": str(read or edit)}
        payload |= {"cwd": str(folder), "session_id": session or f"s{len(opened)}"}
        answer = respond(read_event("claude-code", None, payload), {"client": "claude-code"})
        for spaces in opened[-1:]:
            spaces.close()
        return json.dumps(answer) if answer else ""

    return send


def shown(output):
    return re.findall(r"mem_[0-9a-f]+", output)


def test_a_cited_file_brings_its_memory_once_in_a_context(shop, at, hook, tmp_path):
    ledger, file = at(shop), shop.root / "src" / "tax.py"
    id = ledger.remember(TAX, type="antipattern")["id"]
    ledger.create_antipattern(content="Never edit the cart", when=["src/cart.py"])
    ledger.archive(ledger.remember("An old note on src/tax.py")["id"])
    assert shown(hook(shop.root, session="one", read=file)) == [id]
    assert not hook(shop.root, session="one", read=file) and not hook(shop.root, session="one", edit=file)
    for call in ({"edit": "../src/tax.py"}, {"command": "cd ../src && sed -n 1,9p tax.py"}):
        output = hook(shop.root / "web", **call)
        assert shown(output) == [id] and "deny" not in output
    assert not hook(shop.root, read=shop.root / "src" / "cart.py")  # a pattern is about edits
    shop.git("worktree", "add", "-q", shop.root / ".worktrees" / "second")
    assert shown(hook(shop.root, read=shop.root / ".worktrees/second/src/tax.py")) == [id]


def test_only_a_few_come_and_none_for_a_folder_that_many_name(shop, at, hook):
    ledger, cart = at(shop), shop.root / "src" / "cart.py"
    seeds = ledger.remember("Whatever is in db/seeds/ is generated")["id"]
    for number in range(4):
        ledger.remember(f"Note {number} on src/tax.py, which is in src/")
    assert shown(hook(shop.root, edit=shop.root / "db/seeds/new.sql")) == [seeds]
    reads = [hook(shop.root, session="one", read=shop.root / "src/tax.py") for _ in range(2)]
    assert [len(shown(each)) for each in reads] == [3, 0]
    assert not hook(shop.root, read=cart) and not hook(shop.root, command="ls src/")
    for number in range(MOST_FOR_FOLDER):
        ledger.remember(f"Note {number} on src/")
    files = cart, shop.root / "web" / "a.ts", shop.root / "db/seeds/a.sql", shop.root / "src" / "tax.py"
    actions = (to_action("", [str(file)], str(shop.root), only_reads=True) for file in files)
    assert [may_trigger(find_paths(), action) for action in actions] == [False, False, True, True]


def test_a_line_has_room_for_what_is_gone(shop, at, hook):
    paths = [f"src/{'long/' * 12}{number}.py" for number in range(4)]
    shop.add(*paths)
    ids = [at(shop).remember(f"{number}: src/tax.py calls {', '.join(paths)}")["id"] for number in range(3)]
    commit = shop.remove(*paths)
    output = json.loads(hook(shop.root, read=shop.root / "src" / "tax.py"))
    text = output["hookSpecificOutput"]["additionalContext"]
    assert shown(text)[0] == ids[-1] and len(text) <= MAX_CHARS
    assert f'/1.py" is gone since commit {commit[:8]}, 2 more gone)' in text


def test_a_session_above_gets_the_repository_that_a_call_or_a_prompt_is_about(shop, blog, at, hook):
    work, ledger = shop.root.parent, at(shop, agent=True)
    rule = ledger.create_antipattern(content="Never push to main", when=["git push*"])["id"]
    tax, port = (ledger.remember(text)["id"] for text in (TAX, "The staging database listens on port 5433"))
    at(blog).remember("The staging database listens on port 6000")
    own = at(work, agent=True).create_antipattern(content="Never clean here", when=["git clean*"])["id"]
    for command in ("cd shop && git push", "git -C shop push", f'cd "{shop.root}/src"; git push -f'):
        output = hook(work, command=command)
        assert shown(output) == [rule] and "deny" in output and "git.example/acme/shop" in output
    for command in ("git push", "cd blog && git push origin shop", "cd shop; cd ../blog; git push"):
        assert not hook(work, command=command)
    output = hook(work, command="cd shop && git clean -fd")
    assert shown(output) == [own] and "deny" in output
    assert shown(hook(work, read=shop.root / "src/tax.py")) == [tax]
    assert not hook(work, read=blog.root / "src/tax.py") and not hook(
        work, command="cat blog/src/tax.py shop/web/a.ts"
    )
    assert shown(hook(work, prompt="In shop, which port does the staging database listen on?")) == [port]
    assert not hook(work, prompt="Which port does the staging database listen on?")


def test_a_neighbour_counts_only_if_the_session_began_above_it(shop, blog, at, hook, monkeypatch):
    id = at(shop).remember(TAX)["id"]
    assert not hook(blog.root, read=shop.root / "src/tax.py")
    monkeypatch.setenv("CLAUDE_PROJECT_DIR", str(shop.root.parent))
    assert shown(hook(blog.root, read=shop.root / "src/tax.py")) == [id]


def test_a_commands_package_comes_first(shop, at, hook):
    ids = [
        at(shop.root / name).remember(f"A hint for {name}", when=["make test"])["id"]
        for name in ("web", "db")
    ]
    assert shown(hook(shop.root, command="cd web && make test")) == ids
    assert shown(hook(shop.root / "db", command="make test")) == ids[::-1]
