"""What the tests of export and import share."""

import io
import json

from ledger.format.keys import parse_key
from ledger.tlog.checkpoint import peek_checkpoint
from ledger.verifier.bundle import verify_bundle
from tests.needs import FIXTURES

SAMPLES = FIXTURES / "samples"
OLD = SAMPLES / "verifiable-memory-mcp"


def exported(ledger, **options):
    """Export, and return the bytes and the reply."""
    out = io.BytesIO()
    reply = ledger.export(out, **options)
    return out.getvalue(), reply


def verified(ledger, data, *earlier):
    checkpoints = [peek_checkpoint(note) for note in earlier]
    return verify_bundle(io.BytesIO(data), keys=[parse_key(ledger.key())], earlier=checkpoints)


def records(ledger):
    """Return every memory's signed record, in the order written."""
    return json.loads(exported(ledger, compact=True, everyone=True)[0])["entries"]


def members(rows, *names):
    return [tuple(row.get(name) for name in names) for row in rows]


def contents(ledger):
    return [record["content"] for record in records(ledger)]


def saved(path, data):
    path.write_bytes(data if isinstance(data, bytes) else data.encode())
    return path


def lines(*rows):
    return "".join(json.dumps(row) + "\n" for row in rows)
