"""Base64 and decimal numbers in canonical form only, so that every edit changes the value."""

import binascii
import re

from ledger.tlog.tree import HASH_SIZE

_DECIMAL = re.compile(r"0|[1-9][0-9]{0,18}")


def to_base64(data: bytes) -> str:
    return binascii.b2a_base64(data, newline=False).decode("ascii")


def from_base64(text: str) -> bytes | None:
    """Decode standard base64 that re-encodes to itself. Return None for anything else."""
    try:
        data = binascii.a2b_base64(text)
    except ValueError:
        return None
    return data if to_base64(data) == text else None


def hash_from_base64(text: str) -> bytes | None:
    data = from_base64(text)
    return data if data is not None and len(data) == HASH_SIZE else None


def from_decimal(text: str) -> int | None:
    """Parse a size or an index: no sign, no leading zero, and below 2**63."""
    return int(text) if _DECIMAL.fullmatch(text) and int(text) < 1 << 63 else None
