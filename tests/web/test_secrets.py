"""A suspected secret is masked until asked for, and nothing is lost or erased unseen because of that."""

import base64
import json
import re
from datetime import UTC, datetime
from urllib.parse import quote, urlencode

import pytest

from ledger.memory.validation import build_draft
from ledger.proof.members import list_free_text
from ledger.proof.record import content_hash
from ledger.web import actions, app
from tests.audit.stamps.test_receipts import show
from tests.insides import store_of
from tests.web.forms import address_of, hidden, said
from tests.web.forms import visit as visit

GUESS = "Tr0ub4dor&3xK9"
TEXT = f"Log in with password={GUESS}"
MARK = "k3Zr8QwLm2Xv9TbN"
"""Every planted token has this, so that one search finds any."""


TODAY = datetime.now(UTC).date().isoformat()
OTHER_LISTS = [{"kind": "keyed"}, {"kind": "keyed", "q": "staging"}, {"as_of": TODAY}]


def token(letter):
    return f"ghp_{MARK}5cYh7JdF4sGp6AeU1oR{letter}"


def import_row(ledger, content, **members):
    """Store members that no caller can give, and check that they were kept."""
    file = ledger.data_dir.parent / "row.jsonl"
    file.write_text(json.dumps({"content": content, "via": "agent", "project": "shop", **members}))
    ledger.import_file(file)
    [entry] = [each for each in ledger.timeline()["entries"] if each["content"] == content]
    assert entry["id"] in [each["id"] for each in ledger.scan()["entries"]]
    return entry


def plant(machine):
    """Store a secret in each member that is screened, in memories that fill every queue. Return their ids."""
    ledger = machine(secrets="keep", session="planted")
    filler = "Filler words here. " * 25
    planted = {
        "content": ledger.remember(f"{filler}The staging key is {token('a')} today."),
        "tags": ledger.remember("The staging tags.", [token("b")]),
        "category": ledger.remember("The staging category.", category=token("c")),
        "project": ledger.remember("The staging project.", project=token("d")),
        "client": machine(secrets="keep", client=token("e")).remember("The staging client."),
        "details": ledger.log_correction(f"Put {token('f')} on staging.", token("g"), lesson=token("h")),
        "when": ledger.create_antipattern(content="The staging rule.", when=[f"curl {token('i')}*"]),
        "cues": ledger.remember("The staging cue.", cues=[f"why is {token('m')} refused?"]),
        "key": ledger.put(f"staging/{token('n')}", 1),
        "value": ledger.put("staging/value", {"nested": [token("o")]}, "The staging value."),
        "branch": import_row(ledger, "The staging branch.", branch=f"fix/{token('p')}"),
        "cites": import_row(ledger, "The staging file.", cites=[f"keys/{token('q')}"]),
        "whenCites": import_row(ledger, "The staging pattern.", whenCites=[f"keys/{token('r')}"]),
        "citedFolders": import_row(ledger, "The staging folder.", citedFolders=[f"keys/{token('s')}"]),
    }
    origins = {"branch": token("p"), "cites": [token("q")], "whenCites": [token("r")]}
    origins["citedFolders"] = [token("s")]
    with store_of(ledger).index.write() as writer:
        for name, value in origins.items():
            planted[name] = writer.append(build_draft(f"The staging {name}.") | {name: value}).data
    assert planted.keys() == set(list_free_text())
    ids = [reply["id"] for reply in planted.values()]
    old = ledger.remember(f"The deploy key was {token('j')}")["id"]
    clean = ledger.remember("The deploy key is in the vault.", supersedes=old)["id"]
    for port in (8080, 9090):
        ids.append(ledger.remember(f"The billing API listens on port {port}.", [token("k")])["id"])
    for _ in range(2):
        ledger.deprecate(ids[1])
    for _ in range(5):
        ledger.reinforce(ids[0])
    show(ledger, "staging", "monday")
    return [*ids, old, clean]


def list_hashes(memory):
    is_in_text = MARK in memory["content"]
    return [memory["entryHash"], content_hash(memory["content"])] if is_in_text else []


def test_no_page_shows_a_suspected_secret_or_a_hash_of_it_unasked(visit, machine):
    ids, ledger = plant(machine), machine()
    suspects = [ledger.get_memory(id) for id in ids[:-1]]
    # These confirm a guess. A leaf hash does not, since each record has a nonce.
    hashes = [each for memory in suspects for each in list_hashes(memory)]
    forbidden = [MARK, *(each[:16] for each in hashes)]
    send, picked = visit(ledger), "\n".join(ids)
    views = [table["name"] for table in ledger.list_tables()["tables"]]
    # The fields that matter to some route, by route. Every route is also asked with none, and with an id.
    asked = {
        "": [
            {"q": "staging key"},
            {"q": "ghp_"},
            {"tag": "ghp_" + MARK[:-1]},
            {"since": "soon"},
            *OTHER_LISTS,
        ],
        "changes": [{"id": id} for id in ids],
        "memory": [{"id": id, "as_of": moment} for id in (*ids, "mem_") for moment in ("", TODAY)],
        "replace": [{"id": id} for id in ids],
        "forget": [{"id": id} for id in ids],
        "confirm": [{"do": action, "pick": picked} for action in actions.ACTIONS],
        "session": [{"session": name} for name in ("planted", "monday", suspects[4]["session"])],
        "export": [{"count": "on"}, {"count": "on", "project": "ghp_" + MARK[:-1] + "5cYh7JdF4sGp6AeU1oR"}],
        "sql": [{"sql": f"SELECT * FROM {view}"} for view in views],
        "rows": [{"sql": f"SELECT * FROM {view}", "format": "json"} for view in views],
    }
    masked = set()
    for path in (*app._READS, "progress"):
        for fields in ({}, {"id": ids[0]}, *asked.get(path, ())):
            page = send(f"{path}?{urlencode(fields)}")
            assert "internal error" not in page, (path, fields)
            assert not [each for each in forbidden if each.lower() in page.lower()], (path, fields)
            assert not page.startswith("c2sp.org/tlog-proof")
            if "[redacted " in page:
                masked.add(path)
    assert masked >= {"", "memory", "replace", "forget", "confirm", "session", "changes", "sql", "rows"}
    assert masked >= set(app.QUEUES) - {"gone"}  # none of these cites a file


def test_show_reveals_one_memory_once_with_its_proof(visit, ledger):
    old = ledger.remember("The old password=Zx9!qLm42#vb")["id"]
    id = ledger.remember(TEXT, supersedes=old)["id"]
    send = visit(ledger)
    for start in ("secrets", f"memory?id={id}"):
        page = send(address_of(send(start), "Show"))
        assert TEXT in page and "Zx9!q" not in page
    record = re.search(r"extra (\S+)", send(address_of(page, "Download proof")))[1]
    assert json.loads(base64.b64decode(record))["content"] == TEXT
    assert GUESS not in send(address_of(page, "Hide"))
    assert GUESS not in send(address_of(page, "Reinforce"), **hidden(page))


def test_an_edit_never_saves_a_masked_text(visit, ledger):
    id = ledger.remember(TEXT, ["login"])["id"]
    send = visit(ledger)
    page = send(f"replace?id={id}")
    assert "<textarea" not in page
    page = send(address_of(page, "Show and edit"))
    text = re.search(r'name="content".*?>\n(.*?)</textarea>', page, re.DOTALL)[1]
    assert "Nothing was changed" in send("replace", **hidden(page), content=text, tags="login")
    assert GUESS not in send("replace", **hidden(page), content=text, tags="web")
    (new,) = ledger.list_memories()["entries"]
    send("apply", do="retag", pick=new["id"], add="ops", confirmed="on", back="")
    (new,) = ledger.list_memories()["entries"]
    assert (new["content"], new["tags"]) == (TEXT, ["web", "ops"])


def test_not_a_secret_unmasks_for_agents_one_ticked_or_all(visit, ledger, machine):
    ids = [ledger.remember(f"{TEXT} on host {number}")["id"] for number in range(5)]
    send, agent = visit(ledger), machine(agent=True)

    def list_masked():
        return [id for id in ids if agent.get_memory(id).get("masked")]

    page = send(f"memory?id={ids[0]}")
    assert TEXT in send(address_of(page, "Not a secret"), **hidden(page))
    assert list_masked() == ids[1:]
    button = address_of(send("secrets"), "Not a secret")
    send(button, pick="\n".join(ids[1:3]), back="secrets")
    asked = send(button, all="on", back="secrets")
    assert list_masked() == ids[3:]
    assert "data-row" not in send("apply?do=clear&confirmed=on", **hidden(asked))
    assert list_masked() == []


@pytest.mark.parametrize("field", ["content", "tags"])
def test_add_and_replace_refuse_a_certain_secret_and_keep_what_was_typed(visit, ledger, field):
    id = ledger.remember("Harmless.")["id"]
    before, send = ledger.checkpoint(), visit(ledger)
    typed = {"content": "Typed with care.", "category": "config", field: token("a")}
    for path, more in (("new", {}), ("replace", {"id": id})):
        refusal, _, form = send(path, **typed, **more).partition('role="alert">This')[2].partition("<form")
        assert "secret" in refusal and MARK not in refusal
        assert all(value in form for value in typed.values())
    assert ledger.checkpoint() == before


def test_a_person_changes_a_pinned_memory_and_a_rule_in_the_viewer(visit, ledger):
    ids = [ledger.remember("Never force-push.", type="antipattern")["id"], ledger.remember("Pinned.")["id"]]
    ledger.pin(ids)
    send = visit(ledger)
    for action in ("deprecate", "archive"):
        assert "2 memories" in said(send("apply", do=action, pick="\n".join(ids), back=""))
    assert ledger.list_memories()["entries"] == []


def test_each_related_memory_is_shown_and_forgotten_only_if_ticked(visit, ledger):
    first = ledger.remember("The mail password=Zx9!qLm42#vb")["id"]
    second = ledger.remember("The mail login is in the drawer.", supersedes=first)["id"]
    current = ledger.remember("The mail login is in the vault.", supersedes=second)["id"]
    send = visit(ledger)
    page = send(f"forget?id={second}")
    rows = page.partition('id="related"')[2].partition("</ul>")[0].split("<li")[1:]
    (older,), (newer,) = ([row for row in rows if f'value="{id}@' in row] for id in (first, current))
    assert "in the vault" in newer and "In recall now" in newer and "Another version" in newer
    assert "[redacted password]" in older and "Not in recall" in older
    assert "checked" not in page
    send("apply?do=forget&confirmed=on", **hidden(page), related=re.search(r'value="(.*?)"', older)[1])
    assert [ledger.verify(id)["status"] for id in (first, second, current)] == [
        "forgotten",
        "forgotten",
        "ok",
    ]


def test_a_selection_leaves_out_and_counts_what_a_whole_export_and_an_id_keep(visit, ledger):
    ledger.remember("Plain.", ["work"])
    ledger.remember("Private.", ["work", "home"], private=True)
    suspect = ledger.remember(TEXT, ["work"])["id"]
    send = visit(ledger)

    def export(query):
        page = send(f"export?count=on&format=jsonl&{query}")
        return page, [json.loads(line)["content"] for line in send("export", **hidden(page)).splitlines()]

    page, texts = export("tag=work")
    assert texts == ["Plain."] and "1 memory, and 2 left out" in page
    assert export("")[1] == ["Plain.", "Private.", TEXT]
    assert export(f"id={quote(suspect)}")[1] == [TEXT]
    page = send("export?count=on&tag=home")
    assert "All that match are left out" in page and 'id="counted"' not in page
