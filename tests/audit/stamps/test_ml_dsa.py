"""A witness whose key is ML-DSA-44."""

import sys
import time

import pytest

from ledger import InputError
from tests.proof.verifier.forge import Cosigner, MlDsaCosigner, witness_key

WITNESS = MlDsaCosigner()


@pytest.fixture
def url(serve):
    """The witness answers with two lines, as one does while it changes its key."""

    def answer(request):
        note, now = request.decode().partition("\n\n")[2], int(time.time())
        return 200, WITNESS.cosign(Cosigner(WITNESS.name).cosign(note, now), now).removeprefix(note).encode()

    return serve(answer).url


def test_its_cosignatures_prove_time(ledger, url, check):
    ledger.remember("first")
    assert ledger.witness_add(url, WITNESS.key)["witnesses"][0]["key"] == WITNESS.key
    assert ledger.timestamp()["status"] == "stamped"
    report = check(ledger, "--witness", WITNESS.key)
    assert (report["exitCode"], report["services"][0]["goodStamps"]) == (0, 1)
    assert check(ledger, "--witness", MlDsaCosigner("other").key)["codes"] == ["unstamped"]


def test_the_command_takes_its_key_or_a_file(memseal, url, tmp_path):
    (tmp_path / "key").write_text(WITNESS.key + "\n", "utf-8")
    for given in (WITNESS.key, tmp_path / "key"):
        [added] = memseal("witness", "add", url, given, "--json").json["witnesses"]
        assert added["key"] == WITNESS.key


def test_where_cryptography_lacks_it_that_is_said_and_all_else_works(ledger, url, check, monkeypatch):
    id = ledger.remember("first")["id"]
    ledger.witness_add(url, WITNESS.key)
    ledger.timestamp()
    monkeypatch.setitem(sys.modules, "cryptography.hazmat.primitives.asymmetric.mldsa", None)

    report = check(ledger, "--witness", WITNESS.key)
    assert (report["exitCode"], report["code"]) == (2, "missing_extra") and "not supported" in report["error"]
    with pytest.raises(InputError, match="ML-DSA-44 is not supported"):
        ledger.witness_add(url, WITNESS.key)
    reply = ledger.timestamp()
    assert reply["status"] == "failed" and "not supported" in reply["warning"]
    assert check(ledger, ids=[id])["exitCode"] == 0 and ledger.audit()["valid"] and ledger.verify(id)["valid"]
    assert ledger.witness_remove(WITNESS.key)["witnesses"] == []


def test_a_key_of_an_unknown_type_is_not_said_to_be_miscopied(ledger, url):
    with pytest.raises(InputError, match="0x07 are not supported"):
        ledger.witness_add(url, witness_key("witness.test/w", bytes(64), b"\7"))
