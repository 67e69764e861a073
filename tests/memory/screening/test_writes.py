"""What each write path does with a suspected secret, and what `forget` and `scan` find."""

import json

import pytest

from ledger import InputError
from tests.cli.conftest import memseal  # noqa: F401
from tests.mcp_server.client import serve
from tests.store.edits import sql

TOKEN = "gh" + "p_" + "Zq7Lm2Xv9Kd4Rt8Bn1Wc6Hy3Pj5Gs0FaEu7T"
TEXT = f"CI pushes with {TOKEN} to the registry"
VALUE = "Tr0ub4dor-x9Kq"
GUESS = f"password={VALUE}"


def on_disk(root):
    """The index keeps words in lower case."""
    return [
        path
        for path in root.rglob("*")
        if path.is_file() and TOKEN[4:].lower().encode() in path.read_bytes().lower()
    ]


@pytest.mark.parametrize(
    ("write", "place"),
    [
        (lambda ledger: ledger.remember(f"Notes\n{TEXT}"), "line 2, column 16"),
        (lambda ledger: ledger.remember("CI", [TOKEN]), "`tags`"),
        (lambda ledger: ledger.remember("CI", when=[f"curl {TOKEN}"]), "`when`"),
        (lambda ledger: ledger.log_correction("Leaked it", "Do not", lesson=TEXT), "line 3"),
        (lambda ledger: ledger.create_antipattern(content=TEXT), "line 1"),
        (lambda ledger: ledger.edit(ledger.remember("CI")["id"], content=TEXT), "line 1"),
        (lambda ledger: ledger.retag([ledger.remember("CI")["id"]], add=[TOKEN]), "`tags`"),
    ],
)
def test_a_certain_secret_is_refused_by_kind_and_place(ledger, tmp_path, write, place):
    with pytest.raises(InputError) as refused:
        write(ledger)
    said = str(refused.value)
    assert refused.value.code == "secret_refused" and "github-token" in said and place in said
    assert TOKEN not in said and not on_disk(tmp_path)


@pytest.mark.parametrize("profile", ["full", "agent"])
def test_both_profiles_refuse_a_certain_secret(tmp_path, profile):
    with serve(tmp_path, "--profile", profile) as server:
        assert server.code("remember", content=TEXT) == "secret_refused"
    assert not on_disk(tmp_path)


def test_a_guess_is_stored_as_given_and_masked_for_agents_until_a_person_clears_it(machine):
    person, agent, text = machine(), machine(agent=True), f"The replica takes {GUESS} at night"
    reply = person.remember(text, type="preference")
    assert reply["secrets"] and VALUE not in json.dumps(reply)
    assert "suspected secret" in person.pin([reply["id"]])["warning"]
    assert person.get_memory(reply["id"])["content"] == person.recall(VALUE)["entries"][0]["content"] == text
    (entry,) = agent.recall("replica")["entries"]
    assert entry["masked"] and VALUE not in json.dumps(entry) and "entryHash" not in entry
    assert not agent.recall(VALUE)["entries"] and not agent.recall(VALUE[:6])["entries"]
    assert person.briefing()["count"] == 0

    assert [person.scan_clear([reply["id"]])["changed"] for _ in "12"] == [1, 0]
    assert agent.recall(VALUE)["entries"][0]["content"] == text and VALUE in agent.briefing()["briefing"]
    person.repair()
    (retagged,) = person.retag([reply["id"]], add=["db"])["ids"]
    assert agent.get_memory(retagged)["content"] == text and person.scan()["status"] == "clean"
    changed = person.edit(retagged, content=text.replace(VALUE, VALUE[::-1]))["id"]
    assert agent.get_memory(changed)["masked"]


def test_a_stored_token_is_treated_like_a_guess(machine):
    id = machine(secrets="keep").remember(TEXT)["id"]
    (retagged,) = machine().retag([id], add=["ci"])["ids"]
    assert machine().get_memory(retagged)["content"] == TEXT
    assert TOKEN not in json.dumps(machine(agent=True).timeline(include_content=True))


@pytest.mark.parametrize(
    "text", ["The token: X-CSRF-Token header must be sent", "Use postgres://postgres:postgres@localhost"]
)
def test_ordinary_text_is_stored_as_written_and_shown(machine, text):
    agent = machine(agent=True)
    assert agent.get_memory(agent.remember(text)["id"])["content"] == text in agent.briefing()["briefing"]


def test_a_redacted_value_reaches_no_file_by_any_path(machine, tmp_path):
    ledger = machine(secrets="redact")
    first = ledger.remember(TEXT, [TOKEN], category=TOKEN, when=[f"curl {TOKEN}"])
    correction = ledger.log_correction(f"Printed {TOKEN}", f"Never print {TOKEN}", lesson=TOKEN)
    replies = first, correction, ledger.create_antipattern(correction_id=correction["id"], content=TEXT)
    assert [reply["secrets"] for reply in replies] == [["github-token"]] * 3
    assert (
        ledger.get_memory(first["id"])["content"] == "CI pushes with [redacted github-token] to the registry"
    )
    assert ledger.scan()["status"] == "clean" and ledger.audit()["valid"] and not on_disk(tmp_path)


def test_refuse_stores_nothing_and_keep_says_nothing(machine, tmp_path):
    with pytest.raises(InputError) as refused:
        machine(secrets="refuse").log_correction("Leaked it", TEXT)
    assert (
        refused.value.code == "secret_refused" and TOKEN not in str(refused.value) and not on_disk(tmp_path)
    )
    assert "secrets" not in (ledger := machine(secrets="keep")).remember(TEXT)
    assert ledger.briefing()["count"] == 0


def test_a_relation_cannot_be_erased_so_it_takes_no_secret(ledger):
    with pytest.raises(InputError) as refused:
        ledger.relate(ledger.remember("a")["id"], ledger.remember("b")["id"], TOKEN)
    assert refused.value.code == "secret_refused"


def test_a_server_can_redact_and_a_null_string_means_not_given(tmp_path):
    with serve(tmp_path, "--profile", "agent", "--secrets", "redact") as server:
        reply = server.call("remember", content=TEXT, project="null", category="null", tags="null")
        assert reply["secrets"] == ["github-token"] and "project" not in reply
        server.call("remember", content="null")
        assert "tags" not in server.call("get_memory", id=reply["id"])
        assert len(server.call("recall", query="registry pushes", tag="null", limit="null")["entries"]) == 1
        assert server.call("recall", query="null", minScore=0)["entries"][0]["content"] == "null"
    assert not on_disk(tmp_path)


def test_forget_names_every_memory_that_still_holds_the_secret(machine):
    ledger = machine(secrets="warn")
    first = ledger.remember(f"The token is {TOKEN}")["id"]
    second = ledger.remember(TEXT, supersedes=first)["id"]
    clean = ledger.remember("CI pushes with the token from the vault", supersedes=second)["id"]
    quote = ledger.log_correction(f"Pasted {TOKEN} in a log", "Mask it")["id"]
    label = ledger.remember("Unrelated", category=TOKEN)["id"]
    related = ledger.forget(second)["related"]
    assert {each["id"] for each in related} == {first, quote, label}
    ledger.forget_many([each["id"] for each in related])
    assert ledger.get_memory(clean) and not on_disk(ledger.data_dir.parent)


def test_without_a_known_secret_forget_names_versions_and_quotations(ledger):
    first = ledger.remember("The door opens with 4711")["id"]
    second = ledger.remember("The side door opens with 4711.", supersedes=first)["id"]
    quote = ledger.log_correction("Told a visitor: The side door opens with 4711", "Do not")["id"]
    ledger.remember("The side door is green")
    related = ledger.forget(second)["related"]
    assert related == [{"id": quote, "reason": "quotes it"}, {"id": first, "reason": "another version"}]


def test_scan_then_forget_at_a_terminal(memseal, monkeypatch):  # noqa: F811
    assert memseal("remember", TEXT, "--json", status=2).json["code"] == "secret_refused"
    monkeypatch.setenv("MEMSEAL_SECRETS", "warn")
    assert "Taken out" in memseal("remember", TEXT, "--secrets", "redact").out
    memseal("scan")
    first, second, third = (memseal("remember", f"{TEXT} {n}", "--json").json["id"] for n in range(3))
    found = memseal("scan", status=1).out
    assert first in found and "github-token" in found and TOKEN not in found
    assert f"memseal forget {third}" in memseal("forget", first, typed="y\ny\nn\n").out
    assert (
        [entry["id"] for entry in memseal("scan", "--json", status=1).json["entries"]] == [third] != [second]
    )
    memseal("remember", TEXT)
    assert len(memseal("forget", third, "--yes", "--related", "--json").json["alsoForgot"]) == 1
    memseal("scan")
    guess = memseal("remember", GUESS, "--json").json["id"]
    assert "--clear" in memseal("scan", guess, status=2).err
    assert memseal("scan", "--clear", guess, "--json").json["changed"] == 1
    memseal("scan")


def test_an_edit_cannot_hide_a_memory_that_holds_the_secret_from_forget(machine):
    ledger = machine(secrets="warn")
    first, second = ledger.remember(TEXT)["id"], ledger.remember(f"deploy with {TOKEN}")["id"]
    sql(ledger, "UPDATE entries SET record = replace(record, 'deploy', 'Deploy')")
    assert [each["id"] for each in ledger.forget(first)["related"]] == [second]
