"""What each write path does with a suspected secret, and what `forget` and `scan` find."""

import json

import pytest

from ledger import InputError
from tests.cli.conftest import memseal  # noqa: F401
from tests.mcp_server.client import start
from tests.store.edits import sql

TOKEN = "gh" + "p_" + "Zq7Lm2Xv9Kd4Rt8Bn1Wc6Hy3Pj5Gs0FaEu7T"
TEXT = f"CI pushes with {TOKEN} to the registry"


def on_disk(root):
    """The index keeps words in lower case."""
    return [
        path
        for path in root.rglob("*")
        if path.is_file() and TOKEN[4:].lower().encode() in path.read_bytes().lower()
    ]


def test_by_default_the_text_is_stored_with_a_warning_and_kept_out_of_the_briefing(ledger):
    reply = ledger.remember(TEXT, type="preference")
    assert reply["secrets"] == ["github-token"] and TOKEN not in json.dumps(reply)
    assert "suspected secret" in ledger.pin([reply["id"]])["warning"]
    ledger.remember("Use tabs", type="preference")
    assert ledger.get_memory(reply["id"])["content"] == TEXT
    assert "tabs" in (briefing := ledger.briefing()["briefing"]) and "registry" not in briefing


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
    with pytest.raises(InputError, match="cannot be erased"):
        ledger.relate(ledger.remember("a")["id"], ledger.remember("b")["id"], TOKEN)


def test_the_agent_profile_redacts_and_a_null_string_means_not_given(tmp_path):
    with start(tmp_path, "--profile", "agent", "--verbose") as server:
        reply = server.call("remember", content=TEXT, project="null", category="null", tags="null")
        assert reply["secrets"] == ["github-token"] and "project" not in reply
        server.call("remember", content="null")
        assert "tags" not in server.call("get_memory", id=reply["id"])
        assert len(server.call("recall", query="registry pushes", tag="null", limit="null")["entries"]) == 1
        assert server.call("recall", query="null", minScore=0)["entries"][0]["content"] == "null"
    assert not on_disk(tmp_path)


def test_forget_names_every_memory_that_still_holds_the_secret(ledger):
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


def test_scan_then_forget_at_a_terminal(memseal):  # noqa: F811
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


def test_an_edit_cannot_hide_a_memory_that_holds_the_secret_from_forget(ledger):
    first, second = ledger.remember(TEXT)["id"], ledger.remember(f"deploy with {TOKEN}")["id"]
    sql(ledger, "UPDATE entries SET record = replace(record, 'deploy', 'Deploy')")
    assert [each["id"] for each in ledger.forget(first)["related"]] == [second]
