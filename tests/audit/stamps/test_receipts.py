"""An auditor's file: `export --receipts`, its timeline, and `--reply`."""

import json

import pytest

from ledger import InputError
from ledger.memory.author import Author
from ledger.memory.receipts import ReceiptDraft
from ledger.proof.verifier.main import main
from ledger.store.teams import Team
from tests.clock import WEEK, Clock
from tests.insides import as_caller, spaces_of, store_of, synced_ledger
from tests.mcp_server.client import serve
from tests.store.edits import sql
from tests.transfer.importers.files import exported, saved


def show(ledger, query, session, text="a reply"):
    """Recall as an agent's session would, and record the receipt."""
    draft = ReceiptDraft("recall", Author("agent", session, "editor", "warn"))
    assert as_caller(ledger, receipt=draft).recall(query)["count"]
    spaces_of(ledger).issue(draft, text, strict=True)


def timeline(report):
    return [
        (r["session"], [(each["status"], each.get("id") or each.get("claimedId")) for each in r["shown"]])
        for r in report["receipts"]
    ]


def test_the_file_has_what_a_session_was_shown_and_no_other_text(ledger, flags, check, monkeypatch):
    kept, gone, other, _ = (
        ledger.remember(text)["id"] for text in ("deploy\x1b[2J\n", "poison", "billing", "unseen")
    )
    ledger.relate(kept, other, "a telling relation")
    for query, session in (("deploy", "bad"), ("billing", "good"), ("poison", "bad")):
        show(ledger, query, session)
    ledger.forget(gone)
    assert check(ledger, *flags, receipts=True)["codes"] == ["unstamped"]

    report = check(ledger, *flags, receipts=True, session="bad", stamp=True)
    assert report["exitCode"] == 0 and all(all(each["window"].values()) for each in report["receipts"])
    assert timeline(report) == [("bad", [("present", kept)]), ("bad", [("erased", gone)])]
    assert f"claims the id {gone!r}" in report["text"] and "\x1b" not in report["text"]
    data, reply = exported(ledger, receipts=True, session="bad")
    assert (reply["receipts"], reply["memories"], reply["warnings"]) == (2, 1, [])
    assert not any(word in data for word in (b"poison", b"billing", b"unseen", b"telling", b"good", b"first"))

    Clock(monkeypatch).move(WEEK)
    show(ledger, "billing", "later")
    since = ledger.receipts()["receipts"][0]["shownAt"]
    assert timeline(check(ledger, receipts=True, since=since)) == [("later", [("present", other)])]
    assert check(ledger, *flags, receipts=True, stamp=True)["codes"] == ["date"]


def test_a_reply_kept_from_a_real_server_matches_its_receipt(ledger, check, tmp_path, capsys):
    id = ledger.remember("La migración es en marzo.\nDeploy on Tuesdays.")["id"]
    with serve(tmp_path / "laptop") as server:
        text = server.answer(server.send("recall", query="deploy"))["result"]["content"][0]["text"]
    file = tmp_path / "reply.txt"
    for data in (text, text + "\n", (text + "\r\n").encode("utf-8-sig"), (text + "\r\n").encode("utf-16")):
        report = check(ledger, "--reply", saved(file, data))
        assert report["exitCode"] == 0 and [shown for _, shown in timeline(report)] == [[("present", id)]]
    for data in (
        text.replace("Tuesdays", "Tuesdayz"),
        text + "\n\n",
        text + " ",
        "\n" + text,
        text + "\r",
        "",
    ):
        assert check(ledger, "--reply", saved(file, data), receipts=True)["codes"] == ["reply"]
    assert check(ledger, "--reply", saved(file, b"\xe9\xe9"), receipts=True)["exitCode"] == 2

    proof = saved(tmp_path / "proof", ledger.prove(ledger.receipts()["receipts"][0]["id"]))
    assert main([str(proof), "--key", ledger.key(), "--reply", str(saved(file, text))]) == 0
    assert "left out by the exporter" in capsys.readouterr().out


def test_a_teams_memories_come_along_with_their_stamps(ledger, authority, check):
    own = ledger.remember("deploy mine")["id"]
    keys = store_of(ledger).log.keys
    keys.change(lambda state: state.with_settings(teams=[Team("a" * 32, "acme", [])._asdict()]))
    team = synced_ledger(ledger)
    shared, gone, _ = (team.remember(text)["id"] for text in ("deploy ours", "deploy wrongly", "unseen"))
    show(ledger, "deploy", "one")
    team.forget(gone)
    assert len(ledger.timestamp(authority.url, cert=authority.cert)["services"]) == 2
    assert ledger.get_memory(shared)["window"]["notAfter"]
    report = check(ledger, "--tsa", authority.cert, receipts=True)
    assert report["exitCode"] == 0 and report["memories"] == 2
    assert set(timeline(report)[0][1]) == {("present", own), ("present", shared), ("erased", gone)}

    keys.change(lambda state: state.without("teams"))
    assert "no store here can supply: 2" in exported(ledger, receipts=True)[1]["warnings"][0]
    assert check(ledger, receipts=True)["text"].count("held elsewhere") == 2


def test_an_altered_receipt_or_memory_makes_the_export_incomplete(ledger):
    ledger.remember("deploy")
    show(ledger, "deploy", "one")
    for old in ("deploy", "editor"):
        sql(ledger, f"UPDATE entries SET record = replace(record, '{old}', 'edited')")
        data, reply = exported(ledger, receipts=True)
        assert (reply["status"], len(reply["missing"]), json.loads(data)["entries"]) == ("incomplete", 1, [])


def test_the_command(memseal):
    memseal("remember", "first")
    assert "No receipt matches" in memseal("export", "-o", "a.json", "--receipts", "--session", "x").err
    assert "Leave out" in memseal("export", "-o", "b.json", "--receipts", "--tag", "x", status=2).err
    assert "Would export 1 memory" in memseal("export", "--dry-run").out
    assert "--output" in memseal("export", status=2).err


def test_an_export_needs_a_stream(ledger):
    with pytest.raises(InputError, match="dry_run"):
        ledger.export()
