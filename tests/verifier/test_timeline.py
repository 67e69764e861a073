"""What the verifier says of dates, and of the memories that receipts name."""

from ledger.verifier.render import as_json, as_text
from ledger.verifier.services import Services, parse_witness_key
from tests.verifier.forge import NINE, Cosigner, Log, audited, ben, misleading, verify
from tests.verifier.make_fixtures import AUDIT, EARLY, stamped_by_ana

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
