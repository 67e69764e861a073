"""Stamps from a real authority and a real witness, through the store, the commands and the verifier."""

import base64
import json
import shutil
import threading
from datetime import date, timedelta

import pytest

from ledger import InputError, NotFoundError
from ledger.audit.stamps.run import stamp_in_background
from ledger.transfer.export import run as export_run
from tests.audit.stamps.services import Authority
from tests.clock import WEEK, Clock
from tests.insides import spaces_of, store_of
from tests.mcp_server.client import PATIENCE
from tests.store import edits
from tests.transfer.importers.files import exported, lines, saved


def stamps_of(ledger, **options):
    return [event for event in json.loads(exported(ledger, **options)[0])["events"] if event["op"] == "stamp"]


def remember_at(ledger, seconds, text):
    with pytest.MonkeyPatch.context() as patch:
        Clock(patch).move(seconds)
        return ledger.remember(text)["id"]


def test_an_honest_memory_lies_in_its_window(ledger, flags, check):
    id = ledger.remember("second")["id"]
    assert ledger.get_memory(id)["window"]["notAfter"] is None
    assert check(ledger, *flags)["codes"] == ["unstamped"]
    assert check(ledger)["exitCode"] == 0 and "not checked" in check(ledger)["text"]
    ledger.timestamp()
    memory = ledger.get_memory(id)
    window = memory["window"]
    assert window["notBefore"] <= memory["createdAt"] <= window["notAfter"] and "falseDate" not in window
    assert ledger.verify(id)["window"] == window
    assert ledger.audit()["valid"] and "warning" not in ledger.audit()
    for options in ({}, {"compact": True}, {"ids": [id]}):
        report = check(ledger, *flags, **options)
        assert (report["exitCode"], report["windows"][-1]["window"]) == (0, window)
        assert f"between {window['notBefore']} and {window['notAfter']}" in report["text"]


@pytest.mark.parametrize("seconds", [-7 * WEEK, 7 * WEEK])
def test_a_false_date_is_caught(ledger, flags, check, seconds):
    id = remember_at(ledger, seconds, "misdated")
    near = remember_at(ledger, 200 * seconds / abs(seconds), "within the tolerance")
    ledger.timestamp()
    assert [(problem["kind"], problem["id"]) for problem in ledger.audit()["problems"]] == [("date", id)]
    assert ledger.verify(id)["window"]["falseDate"] and ledger.get_memory(id)["window"]["falseDate"]
    for options in ({}, {"ids": [id]}):
        report = check(ledger, *flags, **options)
        assert [(failure["code"], failure["id"]) for failure in report["failures"]] == [("date", id)]
        assert "intact, but has a false date" in report["text"]
    assert check(ledger, *flags, ids=[near])["exitCode"] == check(ledger)["exitCode"] == 0
    ledger.forget(id)
    assert ledger.audit()["valid"]


@pytest.mark.parametrize("year", [2020, 2090])
def test_an_import_is_judged_by_when_it_was_imported(ledger, flags, check, tmp_path, year):
    ledger.import_file(
        saved(tmp_path / "old.jsonl", lines({"content": "old", "createdAt": f"{year}-01-01T00:00:00Z"}))
    )
    ledger.timestamp()
    assert ledger.audit()["valid"] and "warning" not in ledger.audit()
    report = check(ledger, *flags)
    assert report["exitCode"] == 0 and "its own date is a claim" in report["text"]


def test_without_stamps_an_audit_notes_times_that_run_backwards(ledger):
    ledger.remember("first")
    assert "window" not in ledger.get_memory(remember_at(ledger, -7 * WEEK, "backdated"))
    reply = ledger.audit()
    assert reply["valid"] and "run backwards: record 1 says" in reply["warning"]


def test_a_stamp_counts_only_for_a_checker_who_names_its_service(ledger, authority, witness, check, tmp_path):
    id = ledger.remember("first")["id"]
    ledger.timestamp(authority.url, cert=authority.cert)
    for flags in (["--tsa", Authority(tmp_path / "other").cert], ["--witness", witness.key]):
        assert check(ledger, *flags)["codes"] == ["unstamped"]
    assert check(ledger, "--tsa", authority.folder / "signer.pem")["exitCode"] == 0
    assert ledger.timestamp(off=True) == {"status": "off", "services": []}
    assert "window" not in ledger.get_memory(id) and len(stamps_of(ledger)) == 1


def test_naming_an_authority_does_not_excuse_a_missing_witness(ledger, authority, witness, check):
    ledger.remember("first")
    keys = ledger.witness_add(witness.url, witness.key)["logKeys"]
    ledger.timestamp(authority.url, cert=authority.cert)
    both = "--tsa", authority.cert, "--witness", witness.key
    report = check(ledger, *both)
    assert report["codes"] == ["unstamped"] and "no witness that you gave" in report["text"]
    assert [(each["kind"], each["goodStamps"]) for each in report["services"]] == [
        ("witness", 0),
        ("authority", 1),
    ]
    assert f"0 by the witness {witness.key}" in report["text"] and "1 by the authority" in report["text"]
    [warning] = exported(ledger)[1]["warnings"]
    assert "that no witness has stamped: 1." in warning
    witness.register(*keys)
    ledger.timestamp()
    assert check(ledger, *both)["exitCode"] == 0 and exported(ledger)[1]["warnings"] == []


def test_a_retired_log_is_stamped_from_the_new_one(ledger, flags, check, witness):
    id, false = ledger.remember("in the old log")["id"], remember_at(ledger, WEEK, "postdated")
    old_key = ledger.key()
    ledger.recover()
    witness.register(ledger.key())
    assert any(old_key.partition("+")[0] in each for each in exported(ledger)[1]["warnings"])
    assert exported(ledger, ids=[id], stamp=True)[1]["status"] == "exported"
    window = ledger.get_memory(id)["window"]
    for options in ({}, {"compact": True}, {"ids": [id, false]}):
        report = check(ledger, *flags, **options)
        assert [(failure["code"], failure["id"]) for failure in report["failures"]] == [("date", false)]
        assert window["notAfter"] and window in [each["window"] for each in report["windows"]]
    assert [(problem["kind"], problem["id"]) for problem in ledger.audit()["problems"]] == [("date", false)]
    count = len(stamps_of(ledger))
    assert len(stamps_of(ledger, stamp=True)) == count and exported(ledger)[1]["warnings"] == []


def test_an_authority_stamps_another_persons_log_but_not_in_the_background(
    ledger, machine, authority, check, tmp_path
):
    other = machine("other")
    id = other.remember("theirs")["id"]
    ledger.remember("mine")
    ledger.timestamp(authority.url, cert=authority.cert)
    ledger.import_file(saved(tmp_path / "theirs.json", exported(other)[0]), trust=[other.key()])
    ledger.remember("news")
    (store_of(ledger).log.keys.folder / "stamps.json").unlink()
    stamp_in_background(spaces_of(ledger).stores())
    assert len(stamps_of(ledger)) == 2
    assert check(ledger, "--tsa", authority.cert, ids=[id])["codes"] == ["unstamped"]
    assert check(ledger, "--tsa", authority.cert, ids=[id], stamp=True)["exitCode"] == 0
    other.remember("later")  # the first stamp is now tied in by a proof
    ledger.import_file(saved(tmp_path / "theirs.json", exported(other)[0]))
    assert check(ledger, "--tsa", authority.cert, ids=[id])["exitCode"] == 0
    assert check(ledger, "--tsa", authority.cert, everyone=True)["codes"] == ["unstamped"]


def test_an_audit_judges_when_a_receipt_says_it_was_shown(ledger, flags):
    ledger.remember("deploy")
    with store_of(ledger).index.write() as writer:
        members = {"tool": "recall", "session": "s", "shown": [], "replySha256": "0" * 64, "targets": []}
        writer.append({"op": "access", "shownAt": "2090-01-01T00:00:00.000Z", **members})
    ledger.timestamp()
    [problem] = ledger.audit()["problems"]
    assert problem["kind"] == "date" and "2090-01-01" in problem["message"]


def test_openssl_accepts_a_token_from_a_bundle(ledger, authority):
    ledger.remember("a secret plan")
    ledger.timestamp(authority.url, cert=authority.cert)
    [stamp] = stamps_of(ledger)
    saved(authority.folder / "token", base64.b64decode(stamp["token"]))
    for data, status in ((stamp["checkpoint"], 0), (stamp["checkpoint"] + " ", 1)):
        saved(authority.folder / "data", data)
        done = authority.openssl(
            "-verify", "-data", "data", "-in", "token", "-token_in", "-CAfile", "root.pem"
        )
        assert done.returncode == status, done.stderr
    assert [len(request) < 100 and b"memseal" not in request for request in authority.relay.requests] == [
        True
    ]


@pytest.mark.parametrize("rewritten", [1, 4, 7], ids=["shorter", "as long", "longer"])
def test_a_log_rewritten_with_the_real_key_raises_the_alarm(machine, witness, tmp_path, rewritten, memseal):
    ledger = machine()
    ledger.remember("first")
    witness.register(*ledger.witness_add(witness.url, witness.key)["logKeys"])
    ledger.close()
    shutil.copytree(tmp_path / "laptop", tmp_path / "copy")
    for number in range(4):
        ledger.remember(f"true {number}")
    assert ledger.timestamp()["status"] == "stamped"
    ledger.close()
    shutil.rmtree(tmp_path / "laptop")
    shutil.copytree(tmp_path / "copy", tmp_path / "laptop")
    ledger = machine()
    for number in range(rewritten):
        ledger.remember(f"false {number}")
    assert ledger.audit()["valid"]

    store = "--data-dir", ledger.data_dir, "--key-dir", ledger.key_dir
    assert "refused" in memseal("timestamp", *store, status=1).err
    assert "rewritten or rolled back" in memseal("status", *store, status=1).err
    assert stamps_of(ledger) == [] and ledger.health_check()["status"] == "failed"
    assert [problem["kind"] for problem in ledger.audit()["problems"]] == ["witness"]
    ledger.witness_add(f"{witness.url}/nowhere", witness.key)  # a failure does not clear it
    assert ledger.timestamp()["status"] == "refused"
    ledger.recover()
    assert [each["status"] for each in ledger.witness_list()["witnesses"]] == ["new"]
    assert ledger.status()["status"] == "ok"
    ledger.witness_add(witness.url, witness.key)
    assert f"must add the key {ledger.key()}" in ledger.timestamp()["warning"]
    witness.register(ledger.key())  # the new log is accepted, and the rewritten one still is not
    assert ledger.timestamp()["status"] == "stamped" and len(stamps_of(ledger)) == 1
    assert "that no witness has stamped" in exported(ledger)[1]["warnings"][0]


def test_a_selection_has_each_services_stamps_around_its_records(
    ledger, authority, witness, check, monkeypatch
):
    witness.register(*ledger.witness_add(witness.url, witness.key)["logKeys"])
    ids = []
    for number in range(5):
        ids.append(ledger.remember(f"note {number}")["id"])
        ledger.timestamp(authority.url, cert=authority.cert)
    earlier = ledger.checkpoint()
    assert [stamp["index"] for stamp in stamps_of(ledger, ids=ids[2])] == [4, 5, 7, 8, 13, 14]
    ledger.remember("later")
    ledger.timestamp()
    for flags in (["--tsa", authority.cert], ["--witness", witness.key]):
        for options in ({"ids": ids[2]}, {"extends": earlier, "new_only": True, "compact": True}):
            report = check(ledger, *flags, **options)
            assert report["exitCode"] == 0 and all(report["windows"][0]["window"].values())
    monkeypatch.setattr(export_run, "MAX_STAMPS", 4)
    assert len(stamps_of(ledger, ids=ids)) == 4
    assert check(ledger, "--witness", witness.key, ids=ids)["exitCode"] == 0


def test_the_background_job_stamps_news_at_most_hourly(ledger, flags, monkeypatch):
    clock = Clock(monkeypatch)
    monkeypatch.setattr("ledger.audit.stamps.status.TOLERANCE_MS", WEEK * 1000)

    def count_after(seconds):
        clock.move(seconds)
        stamp_in_background(spaces_of(ledger).stores())
        return len(stamps_of(ledger))

    assert count_after(7200) == 1
    ledger.remember("news")
    assert count_after(0) == 2
    ledger.remember("more news")
    assert [count_after(3500), count_after(200), count_after(7200)] == [2, 3, 3]


def test_a_server_stamps_by_itself_and_no_call_waits_for_it(ledger, authority):
    authority.relay.answer = lambda _: (503, b"")
    ledger.remember("first")
    assert ledger.timestamp(authority.url, cert=authority.cert)["status"] == "failed"
    (store_of(ledger).log.keys.folder / "stamps.json").write_text("damaged")
    asked, release = threading.Event(), threading.Event()
    authority.relay.answer = lambda query: (asked.set(), release.wait(PATIENCE), authority.answer(query))[2]
    ledger.start_background()
    assert asked.wait(PATIENCE)
    ledger.forget(ledger.remember("while it hangs")["id"])
    assert ledger.recall("first")["count"] == 1 and stamps_of(ledger) == []
    release.set()
    ledger.timestamp()  # waits for the round that is under way
    assert [stamp["checkpoint"].split("\n")[1] for stamp in stamps_of(ledger)] == ["1", "4"]


def test_no_stamp_lands_amid_an_import(machine, ledger, flags, monkeypatch):
    monkeypatch.setattr("ledger.audit.stamps.run._IMPORT_PATIENCE", 0)
    with store_of(machine()).log.keys.import_lock:
        assert "import" in ledger.timestamp()["warning"]
    assert len(stamps_of(ledger)) == 1


def test_a_wrong_clock_is_named(ledger, flags, monkeypatch):
    Clock(monkeypatch).move(3600)
    assert "behind this machine's clock" in ledger.timestamp()["warning"]


def test_the_commands(memseal, authority, witness, tmp_path):
    id = memseal("remember", "first", "--json").json["id"]
    assert "No timestamp authority or witness" in memseal("timestamp", status=2).err
    assert "stamped 1 record at" in memseal("timestamp", authority.url, "--cert", authority.cert).out
    key = memseal("key").out.strip()
    key_file = saved(tmp_path / "witness.key", f"{witness.key}\r\n".encode("utf-16"))
    assert key in memseal("witness", "add", f"{witness.url}/", key_file).out
    assert f"must add the key {key}" in memseal("timestamp", status=2).err
    assert "FAILED" in memseal("status").out
    witness.register(key)
    memseal("remember", "second")
    for _ in range(2):  # the second has nothing new to stamp
        assert memseal("export", "-o", "all.json", "--json").json["events"] == 4
    assert f"{witness.key}\n" in memseal("witness", "list").out
    assert all("was written by 20" in memseal(command, id).out for command in ("show", "verify"))
    assert memseal("prove", "#1").out.startswith("c2sp.org/tlog-proof@v1\n")
    assert memseal("verify", "#1", "--json").json["valid"]
    memseal("witness", "remove", "witness.test/w1")
    memseal("timestamp", "--off")
    assert "stamps" not in memseal("status", "--json").json


def test_bad_settings_are_refused_and_change_nothing(ledger, authority, witness, tmp_path):
    ledger.remember("first")
    for url in (
        "tsa.test",
        "file:///x",
        "http://",
        "http://a:b@127.0.0.1/",
        "http://127.0.0.1:x/",
        "http://a b",
    ):
        with pytest.raises(InputError, match="URL"):
            ledger.timestamp(url, cert=authority.cert)
    for cert in (
        authority.folder / "signer.key",
        saved(tmp_path / "junk", b"\x30\x82\xff"),
        tmp_path / "none",
    ):
        with pytest.raises(InputError, match=cert.name):
            ledger.timestamp(authority.url, cert=cert)
    for options in ({"url": authority.url}, {"cert": authority.cert}, {"url": authority.url, "off": True}):
        with pytest.raises(InputError, match="URL"):
            ledger.timestamp(**options)
    for key in (ledger.key(), witness.key[:-3], "x" + witness.key, "PRIVATE+KEY+" + witness.key):
        with pytest.raises(InputError, match="key"):
            ledger.witness_add(witness.url, key)
    with pytest.raises(NotFoundError):
        ledger.witness_remove(witness.key)
    assert "stamps" not in ledger.status()


def test_stamps_are_imported_and_passed_on(ledger, flags, machine, tmp_path):
    ledger.archive([ledger.remember("second")["id"]])
    ledger.timestamp()
    other, third = machine("other"), machine("third")
    other.trust_add(ledger.key(), own=True)
    reply = other.import_file(saved(tmp_path / "whole.json", exported(ledger)[0]))
    assert reply["warnings"] == [] and other.audit()["valid"]
    passed_on = saved(tmp_path / "passed on.json", exported(other, everyone=True)[0])
    third.import_file(passed_on, trust=[other.key(), ledger.key()])
    assert stamps_of(third, everyone=True) == stamps_of(ledger) and len(stamps_of(ledger)) == 2


def test_the_help_names_an_authority_that_works(memseal):
    assert "https://freetsa.org/tsr" in memseal("timestamp", "--help").out


def test_the_state_root_is_the_anchor(ledger, tmp_path):
    id = ledger.remember("first")["id"]
    reply = ledger.verify(id)
    assert reply["stateRootVerified"] and reply["checks"]["stateRoot"] == {
        "passed": True,
        "status": "verified",
    }
    backup = edits.back_up(ledger, tmp_path / "backup")
    ledger.remember("second")
    edits.restore(ledger, backup)
    reply = ledger.verify(id)
    assert (reply["stateRootVerified"], reply["checks"]["stateRoot"]["status"]) == (False, "mismatch")


def test_stamps_bound_a_look_back(ledger, flags):
    id = ledger.remember("second")["id"]
    note = ledger.checkpoint()
    ledger.remember("third")
    said = ledger.timeline(as_of=note)["asOf"]
    assert said["stamped"] and "notAfter" not in said
    ledger.timestamp()
    said, window = ledger.timeline(as_of=note)["asOf"], ledger.get_memory(id)["window"]
    assert {name: said[name] for name in window} == window and window["notAfter"] in said["summary"]


def test_a_look_back_says_when_stamps_disprove_its_dates(ledger, flags):
    for number in range(3):  # more than the true ones before them
        remember_at(ledger, -7 * WEEK, f"backdated {number}")
    ledger.remember("last")
    reply = ledger.timeline(as_of=date.today() - timedelta(weeks=3))
    assert reply["count"] and reply["asOf"]["falseDate"]
    assert "falseDate" not in ledger.timeline(as_of=ledger.checkpoint())["asOf"]
