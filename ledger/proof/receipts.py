"""A receipt: an `access` event that also says what an agent was shown. docs/formats.md specifies it."""

import re
from typing import NamedTuple

from ledger.proof.events import Ref, read_ref
from ledger.proof.members import SESSION
from ledger.proof.record import HEX_HASH, Json, matches
from ledger.proof.times import is_time

NAME = re.compile(r"[\w.:/@ -]{1,64}", re.ASCII)


class Receipt(NamedTuple):
    tool: str
    client: str | None
    session: str
    shown_at: str
    shown: tuple[Ref, ...]
    reply_sha256: str


def read_receipt(record: Json) -> Receipt | None:
    """Return None for any other record, and for a receipt with a bad member."""
    get = record.get
    if get("op") != "access" or not matches(HEX_HASH, get("replySha256")) or type(get("shown")) is not list:
        return None
    if not (matches(NAME, get("tool")) and matches(SESSION, get("session")) and is_time(get("shownAt"))):
        return None
    try:
        shown = tuple(map(read_ref, record["shown"]))
    except (KeyError, TypeError):
        return None
    client = record["client"] if matches(NAME, get("client")) else None
    return Receipt(record["tool"], client, record["session"], record["shownAt"], shown, record["replySha256"])
