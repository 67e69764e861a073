"""RFC 3161 responses, tokens and certificate files: a verdict or a refusal, and no time but the one that was signed."""

from contextlib import suppress

from asn1crypto import core

from ledger.proof import rfc3161
from ledger.proof.errors import FormatError
from tests.proof.verifier.forge import ana
from tests.proof.verifier.make_fixtures import TOKEN

DATA = ana().checkpoint().encode()
ROOT = TOKEN.with_name("root.pem").read_bytes()
TRUSTED = rfc3161.read_certificates(ROOT)
SIGNED = rfc3161.verify_token(TOKEN.read_bytes(), DATA, TRUSTED)
GRANTED, DECLINED = bytes.fromhex("3003020100"), bytes.fromhex("300702010203020780")


def seeds():
    responses = [core.Sequence(contents=each).dump() for each in (GRANTED + TOKEN.read_bytes(), DECLINED)]
    return [TOKEN.read_bytes(), *responses, ROOT, *TRUSTED]


def check(data):
    with suppress(FormatError):
        assert rfc3161.read_certificates(data)
    with suppress(FormatError):
        data = rfc3161.read_response(data)
    with suppress(FormatError):
        assert rfc3161.verify_token(data, DATA, TRUSTED) == SIGNED
