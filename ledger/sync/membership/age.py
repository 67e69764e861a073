"""Encryption with age (age-encryption.org/v1), through pyrage. Keys are in age's own text form."""

import io
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import IO, Any

from ledger.errors import InputError
from ledger.sync.membership.messages import MembershipError

FIRST_CHUNK_BYTES = 72 << 10
"""Enough for a header with one recipient and the first 64 KiB, which age authenticates as a whole."""


class DecryptError(MembershipError):
    """A file that is damaged, or is for other recipients."""


class OthersFileError(DecryptError):
    """A file whose header is whole, and names other recipients only."""


def _load() -> Any:
    try:
        import pyrage
    except ImportError:
        raise InputError(
            "Encrypted sync needs the package pyrage, which is not installed. It has no build for Windows on "
            "ARM: there, install memseal under an x64 Python.",
            code="missing_extra",
        ) from None
    return pyrage


def require_available() -> None:
    _load()


def new_identity() -> str:
    return str(_load().x25519.Identity.generate())


def recipient_of(identity: str) -> str:
    with _refusing_bad_keys():
        return str(_load().x25519.Identity.from_str(identity).to_public())


def encrypt(content: bytes, recipients: Iterable[str]) -> bytes:
    encrypt_stream(io.BytesIO(content), out := io.BytesIO(), recipients)
    return out.getvalue()


def decrypt(content: bytes, identity: str) -> bytes:
    decrypt_stream(io.BytesIO(content), out := io.BytesIO(), [identity])
    return out.getvalue()


def decrypt_prefix(prefix: bytes, identities: Sequence[str]) -> bytes:
    """Return the whole chunks that a file's first bytes hold, which may be none."""
    out = io.BytesIO()
    with suppress(DecryptError):
        decrypt_stream(io.BytesIO(prefix), out, identities)
    return out.getvalue()


def encrypt_stream(source: IO[bytes], out: IO[bytes], recipients: Iterable[str]) -> None:
    pyrage = _load()
    with _refusing_bad_keys(), _Sink(out) as sink:
        pyrage.encrypt_io(source, sink, [pyrage.x25519.Recipient.from_str(each) for each in recipients])


def decrypt_stream(source: IO[bytes], out: IO[bytes], identities: Sequence[str]) -> None:
    """Decrypt with the first identity that fits. After a DecryptError, `out` may hold a part."""
    pyrage = _load()
    try:
        with _Sink(out) as sink:
            pyrage.decrypt_io(source, sink, [pyrage.x25519.Identity.from_str(each) for each in identities])
    except (pyrage.DecryptError, OSError) as error:
        if getattr(error, "errno", None):  # the disk's fault: pyrage gives a damaged chunk no number
            raise
        if "No matching keys" in str(error):
            raise OthersFileError("it is not encrypted for this machine") from None
        raise DecryptError("it is incomplete, or is not encrypted for this machine") from None


@contextmanager
def _refusing_bad_keys() -> Iterator[None]:
    try:
        yield
    except BaseException as error:
        # age panics on a low-order point, and the class of a panic cannot be imported.
        if type(error).__name__ in ("IdentityError", "RecipientError", "PanicException"):
            raise MembershipError("it has an age key that is not valid") from None
        raise


class _Sink:
    """Raises the first failed write at the end, since pyrage ignores one in its last flush."""

    def __init__(self, out: IO[bytes]) -> None:
        self._out = out
        self._error: OSError | None = None

    def write(self, data: bytes) -> int:
        try:
            return self._out.write(data)
        except OSError as error:
            self._error = self._error or error
            raise

    def flush(self) -> None:
        pass

    def __enter__(self) -> "_Sink":
        return self

    def __exit__(self, *raised: object) -> None:
        if self._error:
            raise self._error
