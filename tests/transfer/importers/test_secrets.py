"""Every imported memory is screened."""

import json
import random
import string

import pytest

from ledger import InputError
from ledger.proof.record import content_hash, entry_hash
from tests.transfer.importers.files import contents, exported, lines, members, saved

VALUE = "".join(random.Random(1).choices(string.ascii_letters + string.digits, k=36))
TOKEN = "gh" + "p_" + VALUE
FILES = {
    "a.md": f"# Use {TOKEN}\n- fine\n- CI has {TOKEN}",
    "a.csv": f"content,type\nfine,\nCI,{TOKEN}",
    "a.jsonl": lines({"content": "fine"}, {"content": f"CI has {TOKEN}", "project": TOKEN, "when": [TOKEN]}),
    "graph.jsonl": lines({"from": "a", "to": "b", "relationType": TOKEN}),
}


def is_on_disk(folder):
    return any(
        VALUE.lower().encode() in path.read_bytes().lower() for path in folder.rglob("*") if path.is_file()
    )


@pytest.mark.parametrize("policy", [None, "redact"])
@pytest.mark.parametrize("name", FILES)
def test_a_redacted_value_reaches_no_file_and_no_reply(machine, tmp_path, name, policy):
    ledger, path = machine(secrets=policy), saved(tmp_path / name, FILES[name])
    preview, reply, again = (ledger.import_file(path, dry_run=dry) for dry in (True, False, False))
    assert preview["secrets"] == reply["secrets"] == ["github-token"] and "at line " in reply["warnings"][-1]
    assert again["status"] == "unchanged" and VALUE not in json.dumps([preview, reply, again])
    assert not is_on_disk(tmp_path / "laptop")


@pytest.mark.parametrize("gap", ["", "Comment: mine\n\n"])
def test_a_private_key_is_not_split_out_of_recognition(machine, tmp_path, gap):
    kind = "PGP PRIVATE" + " KEY BLOCK"
    text = f"Likes tea\n-----BEGIN {kind}-----\n{gap}{VALUE}\nA{VALUE}\n-----END {kind}-----\n"
    reply = machine(secrets="redact").import_file(saved(tmp_path / "a.txt", text))
    assert reply["secrets"] == ["private-key"] and not is_on_disk(tmp_path / "laptop")


@pytest.mark.parametrize("policy", ["redact", "warn"])
def test_a_token_is_never_an_id(machine, tmp_path, policy):
    ledger, path = machine(secrets=policy), saved(tmp_path / "a.jsonl", lines({"content": "a", "id": TOKEN}))
    assert "given a new id" in ledger.import_file(path)["warnings"][0]
    assert ledger.import_file(path)["status"] == "unchanged" and not is_on_disk(tmp_path / "laptop")


@pytest.mark.parametrize(
    ("header", "label", "rows"), [("Password", "db", 2), ("Password", "db", 20), ("Value", "Password", 1)]
)
def test_a_password_in_a_table_is_found(machine, tmp_path, header, label, rows):
    text = f"| Name | {header} |\n|-|-|\n" + f"| {label} | {VALUE} |\n" * rows
    reply = machine(secrets="redact").import_file(saved(tmp_path / "a.md", text))
    assert reply["secrets"] == ["password"] and not is_on_disk(tmp_path / "laptop")


def test_by_default_a_token_is_redacted_and_a_guess_is_kept_and_each_is_counted(ledger, tmp_path):
    guess = "The staging password is Tr0ub4dor&3x"
    path = saved(tmp_path / "a.md", f"- fine\n- CI has {TOKEN}\n- {guess}\n- {guess}, and CI has {TOKEN}")
    preview, reply = ledger.import_file(path, dry_run=True), ledger.import_file(path)
    assert members([preview, reply], "redacted", "suspected") == [(2, 2)] * 2
    assert reply["secrets"] == ["github-token", "password"]
    redacted = "CI has [redacted github-token]"
    assert contents(ledger) == ["fine", redacted, guess, f"{guess}, and {redacted}"]
    assert [memory["content"] for memory in preview["memories"]] == contents(ledger)


@pytest.mark.parametrize("kind", ["chain", "selection", "bundle"])
def test_a_file_whose_hashes_are_kept_is_stored_as_given(machine, ledger, tmp_path, kind):
    text, time, trust = f"CI has {TOKEN}", "2026-01-31T09:15:00.000Z", []
    if kind == "chain":
        hashes = {"contentHash": content_hash(text), "entryHash": entry_hash(content_hash(text), None, time)}
        entries = [{"id": "a", "content": text, "createdAt": time, **hashes}]
        data = json.dumps({"format": "verifiable-memory-bundle", "version": "0.1", "entries": entries})
    else:
        ana = machine("ana", secrets="warn")
        ana.remember("fine")
        id = ana.remember(text)["id"]
        data, trust = exported(ana, ids=[id] if kind == "selection" else None)[0], [ana.key()]
    reply = ledger.import_file(saved(tmp_path / "file", data), trust=trust)
    assert text in contents(ledger) and reply["warnings"] and not reply.get("redacted")


def test_a_token_that_an_earlier_import_stored_is_no_new_memory(machine, tmp_path):
    path = saved(tmp_path / "a.md", f"- CI has {TOKEN}\n- The bot has {TOKEN}")
    old = machine(secrets="warn")
    old.import_file(path)
    old.forget(old.recall("bot")["entries"][0]["id"])
    ledger = machine()
    assert members([ledger.import_file(path)], "added", "duplicates", "forgotten") == [(0, 1, 1)]
    assert members([ledger.import_file(path, update=True)], "redacted", "superseded") == [(1, 1)]
    assert ledger.import_file(path, update=True)["status"] == "unchanged"


def test_warn_refuse_and_keep(machine, tmp_path):
    path = saved(tmp_path / "a.md", f"- fine\n- CI has {TOKEN}")
    strict = machine("strict", secrets="refuse")
    with pytest.raises(InputError, match="Line 2: ") as raised:
        strict.import_file(path)
    assert raised.value.code == "secret_refused" and contents(strict) == []
    assert "secrets" not in machine("keeper", secrets="keep").import_file(path)
    ledger = machine(secrets="warn")
    assert "at line 2. They are stored as given" in ledger.import_file(path)["warnings"][0]
    assert is_on_disk(tmp_path / "laptop")
    [outdated] = ledger.import_file(saved(path, "- fine"))["outdated"]
    assert outdated["preview"] == "CI has [redacted github-token]"


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.json", f'{{"content": {TOKEN}}}'),
        ("a.json", f"{'x' * 40} {TOKEN}\n{{}}"),
        ("a.json", lines({"content": [f"{'x' * 35} {TOKEN}"]})),
        ("a.json", lines({TOKEN: 1})),
        ("a.csv", f"a,{TOKEN}"),
        ("a.csv", f"content,date\na,{TOKEN}"),
    ],
    ids=range(6),
)
def test_an_error_quotes_no_secret(ledger, tmp_path, name, text):
    with pytest.raises(InputError) as raised:
        ledger.import_file(saved(tmp_path / name, text))
    assert VALUE[:6].lower() not in str(raised.value).lower()


def test_a_selection_is_screened_and_a_whole_log_warns(machine, tmp_path):
    ana, ben = machine("ana", secrets="warn"), machine("ben", secrets="redact")
    ana.remember("fine")
    id = ana.remember(f"CI has {TOKEN}", ["ci"])["id"]
    selection = saved(tmp_path / "part", exported(ana, ids=[id])[0])
    assert ben.import_file(selection, trust=[ana.key()])["secrets"] == ["github-token"]
    assert ben.import_file(selection)["added"] == 0 and not is_on_disk(tmp_path / "ben")
    whole = saved(tmp_path / "whole", exported(ana)[0])
    [warning] = ben.import_file(whole)["warnings"]
    assert "cannot be redacted or refused: 1." in warning and ben.import_file(whole)["warnings"] == []
