"""The witnesses and timestamp authorities whose stamps count, and the check of a stamp against them.

A service's clock is taken on trust, and a certificate's revocation is not checked.
"""

from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

from ledger.errors import InputError
from ledger.proof.cosignature import UnsupportedKeyError, WitnessKey, find_cosignature
from ledger.proof.errors import FormatError
from ledger.proof.note import PRIVATE_PREFIX, NoteError
from ledger.proof.stamps import ProvenTime, Stamp
from ledger.proof.text import open_text, printable, unquote
from ledger.proof.verifier.files import open_file

MAX_CERTIFICATE_FILE = 1 << 20
_RESOLUTION_MS = 1000  # services drop the fraction of a second
_YEAR_9999_MS = 253_370_764_800_000


class Services(NamedTuple):
    witnesses: tuple[WitnessKey, ...] = ()
    certificates: tuple[bytes, ...] = ()
    """In DER: an authority's own, or one that issued it."""

    def __bool__(self) -> bool:
        return bool(self.witnesses or self.certificates)

    def list_kinds(self) -> dict[str, str]:
        """Return each service's kind by its id, which is a witness's key or a certificate's SHA-256."""
        authorities = dict.fromkeys(map(_fingerprint, self.certificates), "authority")
        return dict.fromkeys(map(str, self.witnesses), "witness") | authorities


NO_SERVICES = Services()


def check_stamp(stamp: Stamp, services: Services) -> ProvenTime | None:
    """Return the time that these services signed, if any did. The caller ties the checkpoint to its log."""
    note = stamp.checkpoint.note
    cosignatures = {str(key): find_cosignature(note, key) for key in services.witnesses}
    times = {id_: (each.seconds * 1000, 0) for id_, each in cosignatures.items() if each}
    if stamp.token and services.certificates:
        from ledger.proof.rfc3161 import verify_token

        with suppress(FormatError):
            signed = verify_token(stamp.token, note.encode(), services.certificates)
            times[_fingerprint(signed.anchor)] = signed.time, signed.accuracy
    spans = [(time - margin, time + margin + _RESOLUTION_MS, id_) for id_, (time, margin) in times.items()]
    spans = [span for span in spans if span[0] > 0 and span[1] <= _YEAR_9999_MS]
    if not spans:
        return None
    earliest, latest, signers = zip(*spans, strict=True)
    return ProvenTime(stamp.position, stamp.checkpoint.size, max(earliest), min(latest), signers)


def _fingerprint(certificate: bytes) -> str:
    return sha256(certificate).hexdigest()


def parse_witness_key(pasted: str) -> WitnessKey:
    """Parse a witness's key that a person pasted, and see that it can be used here. Raises InputError."""
    text = unquote(pasted)
    if text.startswith(PRIVATE_PREFIX):
        raise InputError("That is a private key: keep it secret. Pass the witness's public key.")
    if text.startswith("memseal/"):
        raise InputError("That is the key of a log, not of a witness. Ask the witness's operator for theirs.")
    try:
        key = WitnessKey.parse(text)
        key.load_verifier()
        return key
    except UnsupportedKeyError as error:
        raise InputError(f"That witness's key cannot be used: {error}.", code="missing_extra") from None
    except NoteError as error:
        raise InputError(
            f"That is not a witness's key: {error}. Copy the whole line that its operator publishes."
        ) from None


def read_certificate_file(path: str | Path) -> list[bytes]:
    """Return the DER of each certificate in a file. Raises InputError."""
    try:
        from ledger.proof.rfc3161 import read_certificates
    except ImportError:
        raise InputError(
            "RFC 3161 tokens need one more package, and a recent `cryptography`. "
            "Install them with: python -m pip install --upgrade asn1crypto cryptography",
            code="missing_extra",
        ) from None
    with open_file(path) as stream:
        data = stream.read(MAX_CERTIFICATE_FILE)
        try:
            if not data.startswith(b"\x30\x82"):  # anything but DER is text, however it was saved
                stream.seek(0)
                data = open_text(stream).read(MAX_CERTIFICATE_FILE).encode()
            return read_certificates(data)
        except FormatError:
            raise InputError(
                f"{printable(str(path))} is not a certificate in PEM or DER. "
                "Pass the certificate that the timestamp authority publishes, or its root.",
                code="invalid_file",
            ) from None
