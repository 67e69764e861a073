import pytest

from ledger.proof.receipts import read_receipt
from tests.proof.verifier.forge import REPLY, audited, hex_hash

RECORD = audited().records[4]


def test_a_receipt_is_read_and_a_bad_client_is_left_out():
    receipt = read_receipt(RECORD)
    assert receipt[:4] == ("recall", "editor", "s1", RECORD["shownAt"]) and receipt.reply_sha256 == hex_hash(
        REPLY
    )
    assert [ref.members() for ref in receipt.shown] == RECORD["shown"]
    assert read_receipt(RECORD | {"client": "a\nb"}) == receipt._replace(client=None)


@pytest.mark.parametrize(
    "change",
    [
        {"op": "decay"},
        {"replySha256": "ab"},
        {"shown": {}},
        {"shown": [{}]},
        {"shown": [1]},
        {"tool": "a\nb"},
        {"session": None},
        {"shownAt": "today"},
    ],
)
def test_a_record_with_a_bad_member_is_no_receipt(change):
    assert read_receipt(RECORD | change) is None
