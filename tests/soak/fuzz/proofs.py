"""Single proofs and the records in them: only a record that is in the log is ever proved."""

from contextlib import suppress

import rfc8785

from ledger.proof.note import NoteError
from ledger.proof.proof_file import format_proof, parse_proof
from ledger.proof.record import FormatError, parse_record
from ledger.proof.verifier.consistency import tidy
from ledger.proof.verifier.proof_file import verify_proof
from ledger.proof.verifier.render import as_text
from tests.proof.verifier.forge import ana

LOG = ana()


def seeds():
    proofs = [LOG.proof(index).encode() for index in (0, 5, 9, 10)]
    return [*proofs, proofs[0].replace(b"\n", b"\r\n"), *map(rfc8785.dumps, LOG.records)]


def check(data):
    with suppress(FormatError):
        assert rfc8785.dumps(parse_record(data)) == data
    text = data.decode(errors="surrogateescape")
    with suppress(NoteError):
        single = parse_proof(text)
        again = format_proof(single.index, single.proof, single.checkpoint_note, single.extra)
        assert again == text or (not single.extra and again == text.replace("\nextra \n", "\n", 1))
    with suppress(FormatError):
        report = verify_proof(tidy(text), [LOG.key])
        as_text(report).encode()
        assert report.failures or report.record == LOG.records[report.record["index"]]
