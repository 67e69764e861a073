"""Bundles: any bytes get a verdict or a refusal, and nothing passes but a bundle that was signed."""

import gzip
import io
import json
from contextlib import suppress

from ledger.proof.errors import FormatError
from ledger.proof.jsonstream import JsonStream
from ledger.proof.text import open_text
from ledger.proof.verifier.render import as_json, as_text
from tests.proof.verifier.forge import ana, ben, verify
from tests.proof.verifier.make_fixtures import old_bundle

ANA, BEN = ana(), ben()
SIGNED = [
    BEN.export(),
    BEN.export(start=1, earlier=[1]),
    ANA.export(start=6, compact=True, also=[2]),
    ANA.export(ANA.part(None, also=[5], earlier=[0, 3]), BEN.part(2, compact=True)),
]
EARLIER = [BEN.checkpoint(2)]


def seeds():
    texts = [json.dumps(bundle, ensure_ascii=False) for bundle in (*SIGNED, old_bundle())]
    resaved = json.dumps(SIGNED[1], sort_keys=True, indent=1)
    return [
        *(text.encode() for text in texts),
        resaved.encode("utf-16"),
        gzip.compress(resaved.encode(), mtime=0),
    ]


def meaning(bundle):
    """Others may add their signatures to a manifest, which changes nothing that was signed."""
    return json.dumps({**bundle, "manifest": bundle["manifest"].split("\n\n")[0]}, sort_keys=True)


def check(data):
    with suppress(FormatError):
        stream = JsonStream(open_text(io.BytesIO(data)))
        stream.value()
        stream.finish()
        json.loads(open_text(io.BytesIO(data)).read())
    try:
        report = verify(data, ANA, BEN, earlier=EARLIER if len(data) % 2 else ())
    except FormatError:
        return
    assert "\x1b" not in as_text(report)
    json.dumps(as_json(report))
    if report.sound:
        assert meaning(json.loads(open_text(io.BytesIO(data)).read())) in map(meaning, SIGNED)
