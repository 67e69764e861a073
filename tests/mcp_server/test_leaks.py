"""Plant what must not leak, and then try every way out. The calls are built from the tools' own arguments."""

import itertools
import json
from pathlib import Path

import pytest

from ledger import Ledger
from ledger.agents.hook import asking, link
from ledger.agents.hook.dialects import Event
from ledger.agents.hook.moments import Hook
from ledger.memory.sql.replies import VIEWS
from ledger.search.triggers import to_action
from ledger.system.git import Workplace
from ledger.system.paths import find_paths
from mcp_server.tools import BRIEFING, TOOLS
from tests.mcp_server.client import PATIENCE, serve, wait_until
from tests.memory.screening.test_writes import GUESS, TOKEN, VALUE
from tests.memory.test_spaces import sync

HERE, THERE = "github.com/acme/shop", "github.com/acme/bank"
QUERY = "staging database"
PRIVATE, OTHER_USER, OTHER_PROJECT, HARMLESS = "zebrafish", "quokka", "axolotl", "capybara"


class Planted:
    def __init__(self, root):
        self.root, self.ids, self.hashes = root, [], []
        with self.open(secrets="keep") as ana, self.open(user="bob") as bob:
            self.plant(ana, HARMLESS, project=HERE)
            self.plant(ana, OTHER_PROJECT, project=THERE)
            self.hashes.clear()
            self.plant(ana, PRIVATE, project=THERE, private=True)
            self.plant(ana, TOKEN, project=HERE)
            self.plant(ana, GUESS, project="")
            self.checkpoint = ana.checkpoint()
            ana.reinforce(self.ids[0])  # so that the checkpoint is of the past
            self.plant(bob, OTHER_USER, project=HERE)

    def open(self, name="ana", **options):
        return Ledger(self.root / name / "data", self.root / name / "keys", **options)

    def plant(self, ledger, word, **labels):
        """Store the word in each kind of memory, and make each come up in every list."""
        text = f"The {QUERY} has {word} in it"
        labels |= {"when": ["psql*"], "tags": ["db"]}
        for reply in (
            ledger.remember(text, **labels),
            ledger.remember(f"Never forget: {text}", type="antipattern", **labels),
            ledger.log_correction(text, text, lesson=text, **labels),
            ledger.log_correction(text, "Again", **labels),
        ):
            self.ids.append(reply["id"])
            self.hashes.append(reply["contentHash"])
            for _ in range(5):
                ledger.reinforce(reply["id"])
        ledger.deprecate(reply["id"]), ledger.deprecate(reply["id"])

    def check(self, said, *more):
        said = said.lower()
        for forbidden in (PRIVATE, OTHER_USER, TOKEN, VALUE, *self.hashes, *more):
            assert forbidden.lower() not in said


@pytest.fixture
def planted(tmp_path):
    return Planted(tmp_path)


def list_calls(tool, ids, moment):
    """Yield the tool's arguments: the required ones, with each value of each other argument in turn."""
    statements = [f"SELECT * FROM {view}" for view in VIEWS]
    statements += ["CREATE TABLE kept AS SELECT * FROM memories", "SELECT * FROM kept"]
    by_name = {
        **dict.fromkeys(("id", "to", "memoryId", "correctionId", "supersedes"), ids),
        "ids": [ids],
        "from": ids[:1],
        "sql": statements,
        "project": [THERE, "*", ""],
        "userId": ["bob"],
        "tag": ["db"],
        "relation": ["supports"],
        "limit": [-1],
        "offset": [1],
        "asOf": [moment],
    }
    by_kind = {"text": [QUERY], "boolean": [True], "number": [0, 1]}
    values = {each.name: by_name.get(each.name) or by_kind.get(each.kind, []) for each in tool.arguments}
    values["userId"] = ["bob"]
    required = [each.name for each in tool.arguments if each.required]
    assert all(values[name] for name in required), f"{tool.name} needs a value for its argument"
    for chosen in itertools.product(*(values[name] for name in required)):
        yield (arguments := dict(zip(required, chosen, strict=True)))
    for name in values.keys() - set(required):
        for value in values[name]:
            yield arguments | {name: value}


@pytest.mark.parametrize("profile", ["full", "agent"])
def test_no_tool_gives_an_agent_what_it_may_not_see(planted, profile):
    everything = ""
    flags = "--profile", profile, "--allow-forget"
    with serve(planted.root / "ana", *flags, env={"MEMSEAL_PROJECT": HERE}) as server:
        planted.check(json.dumps(server.request("resources/read", uri=BRIEFING["uri"])), OTHER_PROJECT)
        for tool in sorted(
            TOOLS.values(), key=lambda tool: ("reads", "writes", "destroys").index(tool.effect)
        ):
            for arguments in list_calls(tool, planted.ids, planted.checkpoint):
                said = json.dumps(server.answer(server.send(tool.name, **arguments)))
                for file in (planted.root / "ana" / "data").glob("*/exports/*"):
                    said += Path(file).read_text("utf-8")
                    file.unlink()
                assert "internal error" not in said
                # Another project's memory is there for an agent that asks, by its name or by an id.
                has_asked = arguments.keys() & {"project", "id", "ids"} or tool.effect != "reads"
                planted.check(said, *([] if has_asked or profile == "full" else [OTHER_PROJECT]))
                everything += said
        planted.check(json.dumps(server.call("query", sql="SELECT * FROM kept")))
    assert HARMLESS in everything and OTHER_PROJECT in everything and "[redacted github-token]" in everything
    with planted.open(user="bob") as bob:
        assert bob.timeline()["count"] == 4


def test_no_hook_gives_an_agent_what_it_may_not_see(planted, monkeypatch):
    monkeypatch.setenv("MEMSEAL_PROJECT", HERE)
    monkeypatch.setattr("ledger.search.retrieve._bears", lambda *_: True)  # so that any match comes unasked
    paths = find_paths(planted.root / "ana" / "data", planted.root / "ana" / "keys")
    for moment in ("start", "compact", "prompt", "before", "after", "failed"):
        said = ""
        for _ in range(4):  # each time shows the next few
            hook = Hook(
                paths, "codex", Event(moment, "", moment, None, QUERY, "psql", []), to_action("psql", [])
            )
            said += str(hook.answer())
            hook.spaces.close()
        planted.check(said, OTHER_PROJECT)
        assert HARMLESS in said, moment

    monkeypatch.setattr(asking, "PATIENCE", PATIENCE)
    monkeypatch.setattr(asking, "GREETING_PATIENCE", PATIENCE)
    monkeypatch.setattr(asking, "find_subject", lambda _: Workplace(HERE))
    with serve(planted.root / "ana", env={"MEMSEAL_PROJECT": THERE}):
        wait_until(lambda: link.list_address_files(paths))
        for moment in link.MOMENTS:
            event = Event(moment, "", f"served-{moment}", None, QUERY, "psql", [], arguments={})
            client = "gemini" if moment == "task" else "codex"  # which gets its briefing with the task
            answers = (asking.ask_server(paths, client, event, capture=False) for _ in range(4))
            said = "".join(map(str, answers))
            planted.check(said, OTHER_PROJECT)
            assert HARMLESS in said, moment


@pytest.mark.parametrize("format", ["bundle", "0.1", "jsonl", "markdown"])
def test_no_selection_holds_what_is_private_or_secret(planted, format):
    with planted.open() as ana, open(file := planted.root / "selections", "wb") as out:
        for selection in (
            {"tag": "db"},
            {"project": THERE},
            {"project": HERE},
            {"since": "2000"},
            {"limit": 19},
        ):
            assert ana.export(out, format=format, **selection)["leftOut"]
    planted.check(said := file.read_text("utf-8"))
    assert HARMLESS in said


def test_neither_a_teammate_nor_the_location_gets_what_is_personal(planted):
    with planted.open(secrets="keep", project=HERE) as ana, planted.open("ben") as ben:
        ana.sync(planted.root / "places" / "own", encrypt=True)
        ana.team_create("shop", planted.root / "places" / "team", projects=[HERE], person="Ana")
        ben.join(ana.invite(team="shop", name="Ben")["code"])
        sync(ana, ben)
        assert ana.share(project=HERE, team="shop")["count"] == 3  # the disputed one stays
        for word, labels in ((PRIVATE, {"private": True}), (TOKEN, {}), (OTHER_PROJECT, {"project": THERE})):
            ana.remember(f"Later, {word}", **labels)
        with serve(planted.root / "ana", env={"MEMSEAL_PROJECT": HERE}) as server:
            server.call("log_correction", mistake=PRIVATE, correction="None", private=True)
            server.call("create_antipattern", content=PRIVATE, private=True)
            public = server.call("log_correction", mistake="One", correction="Two")["id"]
            server.call("create_antipattern", correctionId=public, content=PRIVATE, private=True)
            server.call("remember", content=f"Later, {GUESS}")
        sync(ana, ben)
        assert ben.timeline()["count"] == 4
    for folder, more in (("ben", [OTHER_PROJECT]), ("places", [OTHER_PROJECT, HARMLESS, QUERY])):
        files = [file for file in (planted.root / folder).rglob("*") if file.is_file()]
        planted.check("".join(file.read_text("latin-1") for file in files), *more)


def test_another_user_is_reached_only_with_the_flag(planted):
    with serve(planted.root / "ana", "--user", "ana") as server:
        assert server.code("recall", query=QUERY, userId="bob") == "not_allowed"
        assert "--multi-user" in server.failure("recall", query=QUERY, userId="bob")
        assert server.call("recall", query=QUERY, userId="ana")["count"] == 0
    with serve(planted.root / "ana", "--user", "ana", "--multi-user") as server:
        assert OTHER_USER in json.dumps(server.call("recall", query=QUERY, userId="bob"))


def test_an_export_past_the_reply_limit_gives_a_path(machine, tmp_path):
    ledger = machine()
    for number in range(5):
        ledger.remember(f"{number} " * 5000)
    with serve(tmp_path / "laptop") as server:
        assert len(server.call("export", limit=2)["entries"]) == 2
        assert len(json.loads(Path(server.call("export")["path"]).read_text("utf-8"))["entries"]) == 5
    with serve(tmp_path / "laptop", "--read-only") as server:
        assert server.code("export") == "read_only"
