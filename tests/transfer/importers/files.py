"""What the tests of export and import share."""

import io
import json
from hashlib import sha256

from ledger.proof.checkpoint import parse_key, peek_checkpoint
from ledger.proof.verifier.bundle import verify_bundle
from tests.needs import FIXTURES

SAMPLES = FIXTURES / "samples"
OLD = SAMPLES / "verifiable-memory-mcp"
INPUTS = FIXTURES / "imports"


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


def wrap_in_envelope(text, **changes):
    """Return an .eco file with the members that verifiable-memory-mcp's demo writes around a bundle."""
    envelope = {
        "eco_version": "eco.v0.2",
        "format": "eco.evidence-artifact",
        "version": "0.1",
        "manifest": {"cycle": 0, "status": "VALID"},
        "verification": {"integrity": "VALID"},
        "anchor": {"algorithm": "sha256", "bundleHash": sha256(text.encode()).hexdigest()},
        "bundle": json.loads(text),
        "bundleText": text,
        "report": "Cycle 0 — idle",
    }
    digest = sha256(json.dumps(envelope, indent=2, ensure_ascii=False).encode()).hexdigest()
    return json.dumps(envelope | {"packageHash": {"algorithm": "sha256", "value": digest}} | changes)
