"""Keys: each has one spelling, and a log's key always has the name that its bytes give."""

from contextlib import suppress
from hashlib import sha256

from ledger.errors import InputError
from ledger.proof.checkpoint import parse_key
from ledger.proof.note import NoteError, SigningKey, VerifierKey
from tests.proof.verifier.forge import Log


def seeds():
    log = Log("ana")
    foreign = SigningKey("example.com/é", log.signer.seed)
    texts = [str(log.key), f' "{log.key}"\r\n', log.signer.encode(), str(foreign.verifier), foreign.encode()]
    return [text.encode() for text in texts]


def check(data):
    text = data.decode(errors="surrogateescape")
    with suppress(NoteError):
        assert str(VerifierKey.parse(text)) == text
    with suppress(NoteError):
        assert SigningKey.parse(text).encode() == text
    with suppress(InputError):
        key = parse_key(text)
        assert str(key) in text
        assert key.name == "memseal/" + sha256(key.public).hexdigest()[:32]
