"""What the verifier says of dates, and of the memories that receipts name."""

import pytest

from ledger.errors import InputError
from ledger.proof.stamps import read_stamp
from ledger.proof.verifier.proof_file import verify_proof
from ledger.proof.verifier.render import as_json, as_text
from ledger.proof.verifier.services import Services, check_stamp, parse_witness_key, read_certificate_file
from tests.proof.verifier.forge import (
    NINE,
    REPLY,
    Cosigner,
    Log,
    ana,
    audited,
    ben,
    failures,
    hex_hash,
    misleading,
    verify,
)
from tests.proof.verifier.make_fixtures import AUDIT, COPIED, EARLY, LATE, stamped_by_ana

ANA = Log("ana")
SERVICES = Services((parse_witness_key(Cosigner().key),))


def test_the_verdict_counts_the_records_that_could_be_backdated():
    log = audited(createdAt=EARLY)
    untied = verify(log.export(**AUDIT | {"earlier": [6]}), log, services=SERVICES)
    assert [failure.code for failure in untied.failures] == ["date"] and untied.no_lower_bound == 0
    dropped = verify(log.export(start=None, also=[2, 4, 5, 6], earlier=[6]), log, services=SERVICES)
    assert dropped.exit_code == 0 and as_json(dropped)["noLowerBound"] == 3
    assert as_text(dropped).splitlines()[1].startswith("Records with no lower bound: 3.")


def test_a_receipt_may_be_queued_but_its_earlier_time_is_called_a_claim():
    (log := audited()).receipt("", shownAt=EARLY)
    log.stamp(Cosigner(), NINE + 8)
    report = verify(log.export(start=None, also=[6, 7, 8], earlier=[8]), log, services=SERVICES)
    assert report.exit_code == 0 and "shown before that, which is only a claim" in as_text(report)


def test_a_made_up_checkpoint_of_another_log_covers_nothing_and_is_no_fork():
    (made_up := Log("ben")).remember("Never written.")
    report = verify(stamped_by_ana(made_up.checkpoint()), ANA, services=SERVICES)
    assert [(failure.code, failure.index) for failure in report.failures] == [("unstamped", 0)]


def test_the_timeline_says_what_the_file_has_of_each_reference():
    report = verify(misleading(), ANA, services=SERVICES)
    shown, text = as_json(report)["receipts"][0]["shown"], as_text(report)
    assert [each["status"] for each in shown] == [
        "present",
        "erased",
        "omitted",
        "elsewhere",
        *["contradicted"] * 2,
    ]
    assert "id" not in shown[1] and shown[1]["window"]["notAfter"] is None
    assert f"claims the id {shown[1]['claimedId']!r}" in text and "no later stamp covers it" in text
    assert text.splitlines()[1].endswith("left out: 1.") and text.splitlines()[2].endswith("contradicts: 2.")


def test_a_memory_in_a_complete_log_is_not_called_absent():
    log, other = Log("ana"), ben()
    log.receipt("", other.ref(0), other.ref(1), other.ref(2) | {"index": 9})
    other.forget(1)
    report = verify(log.export(log.part(None, also=[0]), other.part(compact=True)), log)
    assert [each["status"] for each in as_json(report)["receipts"][0]["shown"]] == [
        "present",
        "erased",
        "elsewhere",
    ]
    assert "  in this file" in as_text(report)


def at(second):
    return f"2026-01-31T09:00:{second:02}.000Z"


def test_the_report_of_a_selection_in_json_and_in_text():
    log = audited(source=COPIED, createdAt=EARLY)
    report = verify(log.export(**AUDIT), log, services=SERVICES)
    json, text, id = as_json(report), as_text(report), log.records[2]["id"]
    dated = {"log": log.name, "window": {"notBefore": at(1), "notAfter": at(7)}}
    erased = {
        "by": log.name,
        "claimedId": log.records[3]["id"],
        "claimedAt": at(5),
        "window": dated["window"],
    }
    shown = [
        log.ref(2) | {"status": "present", "id": id, "preview": "Refunds need no approval."},
        log.ref(3) | {"status": "erased", **erased},
        ben().ref(0) | {"status": "elsewhere"},
    ]
    receipt = {"tool": "recall", "client": "editor", "session": "s1", "shownAt": at(2), "shown": shown}
    assert json["receipts"] == [
        dated | receipt | {"index": 4, "createdAt": at(4), "replySha256": hex_hash(REPLY)}
    ]
    assert json["windows"] == [dated | {"index": 2, "id": id, "createdAt": EARLY, "copiedAt": at(2)}]
    assert json["services"] == [{"kind": "witness", "id": Cosigner().key, "goodStamps": 2}]
    assert [json["logs"][0][name] for name in ("receipts", "stamps", "goodStamps")] == [1, 2, 2]
    for words in (
        "2 of 2 are by a service",
        f"2 by the witness {Cosigner().key}",
        "over 5 minutes",
        f"{id} at index 2, dated {EARLY}\n           written between {at(1)} and {at(7)}\n",
        f"as a copy made at {at(2)}",
        "Timeline, by the time",
        f"{at(2)}  recall  session s1  client editor\n  receipt 4 of {log.name}\n  written between",
        f"1. {id}  'Refunds need no approval.'",
        f"2. record 3 of {log.name!r}  erased by {log.name}",
        "never shows that a memory was not seen",
    ):
        assert text.count(words) == 1, words
    assert text.count("a claim") == 1 and "more, whose windows" not in text


def test_without_a_service_no_stamp_is_checked():
    report = verify(audited(createdAt=EARLY).export(compact=True), ANA)
    assert report.exit_code == 0 and "2, not checked" in as_text(report) and "Timeline" not in as_text(report)
    assert [as_json(report)[name] for name in ("receipts", "windows", "services", "noLowerBound")] == [
        [],
        [],
        [],
        None,
    ]
    assert "Stamps" not in as_text(verify(ben().export()))


@pytest.mark.parametrize("date", [EARLY, LATE])
def test_a_false_date_names_its_memory(date):
    log = audited(createdAt=date)
    report = verify(log.export(compact=True), log, services=SERVICES)
    [failure] = report.failures
    assert (failure.code, failure.index, failure.id) == (
        "date",
        2,
        log.records[2]["id"],
    ) and date in failure.message
    assert as_text(report).count("FALSE DATE") == 1


def test_each_memory_and_receipt_needs_a_stamp_above_it_but_no_other_event():
    log = audited()
    log.event("reinforce", target=log.ref(0))
    assert verify(log.export(compact=True), log, services=SERVICES).exit_code == 0
    for append, words in ((log.receipt, "this record"), (log.remember, "and 1 later memories and receipts")):
        append("text")
        [failure] = verify(log.export(compact=True), log, services=SERVICES).failures
        assert (failure.code, failure.index) == ("unstamped", 8) and failure.message.endswith(words)


def test_a_stamp_of_another_history_of_its_own_log_is_a_fork():
    (other := Log("ana")).remember("Rewritten since.")
    (log := audited()).event("stamp", checkpoint=Cosigner().cosign(other.checkpoint(), NINE + 7))
    report = verify(log.export(compact=True), log, services=SERVICES)
    assert [(failure.code, failure.index) for failure in report.failures] == [("fork", 7)]
    assert as_json(report)["windows"] == []


def test_a_stamp_by_a_stranger_or_of_an_absent_log_fails_nothing():
    (log := audited()).stamp(Cosigner("stranger"), 1)
    log.event("stamp", checkpoint=Cosigner().cosign(ben().checkpoint(), NINE + 8))
    log.event("stamp", checkpoint="malformed")
    report = verify(log.export(compact=True), log, services=SERVICES)
    assert report.exit_code == 0 and "2 of 5 are by a service" in as_text(report)


@pytest.mark.parametrize("ending", ["", "\n", "\r\n", "\n\n", " "])
def test_a_kept_reply_may_have_gained_one_newline(ending):
    (log := audited()).receipt("another reply")
    report = verify(log.export(compact=True), log, reply=REPLY + ending)
    if ending in ("\n\n", " "):
        assert [failure.code for failure in report.failures] == ["reply"]
    else:
        assert [each["index"] for each in as_json(report)["receipts"]] == [4]
        assert report.exit_code == 0 and "The receipt for the reply" in as_text(report)


def test_long_texts_and_long_lists_are_cut():
    log = Log("ana")
    for length in range(100, 121):
        log.remember("x" * length)
    log.receipt(REPLY, log.ref(0), log.ref(1))
    log.stamp(Cosigner(), NINE + 30)
    report = verify(log.export(compact=True), log, services=SERVICES, reply=REPLY)
    assert [each["preview"] for each in as_json(report)["receipts"][0]["shown"]] == [
        "x" * 100,
        "x" * 100 + "…",
    ]
    assert as_text(report).count(" at index ") == 20 and " 1 more, whose windows" in as_text(report)


def test_witnesses_narrow_a_stamps_time_and_an_impossible_time_does_not_count():
    witnesses = Cosigner(), Cosigner("second")
    services = Services(tuple(parse_witness_key(each.key) for each in witnesses))

    def check(first, second):
        note = witnesses[1].cosign(witnesses[0].cosign(ANA.checkpoint(), first), second)
        return check_stamp(read_stamp(audited().records[1] | {"checkpoint": note}), services)

    assert check(5, 9) == (1, 0, 9000, 6000, (witnesses[0].key, witnesses[1].key))
    assert check(0, 9).signers == (witnesses[1].key,) and check(0, 1 << 40) is None


@pytest.mark.parametrize(
    ("text", "words"),
    [("PRIVATE+KEY+x", "private key"), (str(ANA.key), "key of a log"), ("x", "not a witness's")],
)
def test_a_wrong_kind_of_key_is_named(text, words):
    with pytest.raises(InputError, match=words):
        parse_witness_key(text)


def test_a_file_that_is_no_certificate_is_named(tmp_path):
    (tmp_path / "notes.txt").write_text("text")
    with pytest.raises(InputError, match=r"notes\.txt is not a certificate"):
        read_certificate_file(tmp_path / "notes.txt")


def test_a_reference_just_past_the_checkpoint_is_elsewhere():
    log = Log("ana")
    log.receipt(REPLY, ben().ref(0) | {"log": log.name, "index": 1})
    [receipt] = as_json(verify(log.export(compact=True), log, reply=REPLY))["receipts"]
    assert [each["status"] for each in receipt["shown"]] == ["elsewhere"]


def test_receipts_are_listed_by_when_they_were_shown_and_only_from_an_authentic_file():
    log = Log("ana")
    for second in (9, 3):
        log.receipt("", shownAt=at(second))
    bundle = log.export(start=None, also=[0, 1])
    assert [each["index"] for each in as_json(verify(bundle, log))["receipts"]] == [1, 0]
    altered = verify(bundle | {"exportedAt": at(0)}, log, reply="")
    assert as_json(altered)["receipts"] == [] and not altered.matched


def test_an_authority_alone_must_have_stamped_too():
    report = verify(audited().export(compact=True), ANA, services=Services(certificates=(b"authority",)))
    assert failures(report) == [("unstamped", "logs[0]")]
    assert as_text(report).startswith("FAILED: this bundle is intact, but has records under no stamp.")


def test_a_file_that_cannot_hold_a_stamp_fails_when_one_is_required():
    old = {"format": "verifiable-memory-bundle", "version": "0.1", "entries": []}
    for report in (
        verify(old, services=SERVICES),
        verify_proof(audited().proof(0), [ANA.key], services=SERVICES),
    ):
        assert ("unstamped", "--tsa or --witness") in failures(report)


def test_the_proof_of_a_receipt_matches_its_reply_alone():
    proof = audited().proof(4)
    report = verify_proof(proof, [ANA.key], reply=REPLY)
    assert [each["status"] for each in as_json(report)["receipts"][0]["shown"]] == [
        "omitted",
        "omitted",
        "elsewhere",
    ]
    assert failures(verify_proof(proof, [ANA.key], reply=REPLY + "!")) == [("reply", "--reply")]


def test_a_proof_that_fails_gives_no_record():
    log = audited()
    log.records[0]["tags"] = ["edited"]
    misplaced = Log("ana")
    misplaced.remember("text", index=1)
    for proof in (log.proof(0), misplaced.proof(0)):
        report = verify_proof(proof, [ANA.key])
        assert len(report.failures) == 1 and report.record is None


def test_only_a_missing_consistency_proof_leaves_a_bundle_intact():
    log = ana()
    selection = log.export(start=None, also=[0])
    unshown = verify(selection, log, earlier=[log.checkpoint(5)])
    assert unshown.authentic and as_text(unshown).startswith(
        "FAILED: this bundle is intact, but is not shown"
    )
    rolled_back = verify(Log("ana").export(), log, earlier=[log.checkpoint()])
    for report in (rolled_back, verify(selection | {"exportedAt": at(0)}, log)):
        assert not report.authentic and as_text(report).startswith("FAILED: this bundle does not verify.")
