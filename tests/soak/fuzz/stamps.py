"""Witnesses' keys and answers, and the stamps, receipts and marks in a bundle that its signer wrote carelessly.

Nothing crashes, and no time counts but one that the witness signed.
"""

import json
from contextlib import suppress

from ledger.audit.stamps import client
from ledger.errors import InputError
from ledger.memory.stampers import Service
from ledger.proof.checkpoint import peek_checkpoint
from ledger.proof.errors import FormatError
from ledger.proof.record import canonical, record_bytes
from ledger.proof.verifier.render import as_json, as_text
from ledger.proof.verifier.services import Services, parse_witness_key
from tests.proof.verifier.forge import NINE, REPLY, Cosigner, Log, audited, ben, verify, witness_key

ROUNDS = 50
WITNESS, LOG = Cosigner(), audited()
SERVICES = Services((parse_witness_key(WITNESS.key),))
HEAD = peek_checkpoint(LOG.checkpoint(1))
COSIGNED = LOG.records[1]["checkpoint"]
SIGNED_TIMES = {None, *(f"2026-01-31T09:00:0{second}.000Z" for second in (1, 2, 6, 7))}


def seeds():
    marks = {"archived": [0], "superseded": [2], "source": {"at": "2026-01-31T09:00:00.000Z"}}
    records = [LOG.records[1], LOG.records[6] | {"token": "AAAA"}, LOG.records[4] | marks, LOG.records[5]]
    records.append(LOG.records[6] | {"checkpoint": WITNESS.cosign(ben().checkpoint(), NINE + 6)})
    texts = [
        WITNESS.key,
        witness_key(WITNESS.name, WITNESS.public, b"\1"),
        COSIGNED.removeprefix(HEAD.note),
        "1\n",
    ]
    return [*(text.encode() for text in texts), *map(canonical, records)]


def check(data):
    with suppress(InputError):
        key = parse_witness_key(data.decode(errors="surrogateescape"))
        assert parse_witness_key(str(key)) == key
    for status in (200, 409):
        with suppress(client.Failed):
            answer = client.ask(
                Service("", WITNESS.key), HEAD, 0, lambda _: [], lambda *_, s=status: (s, data)
            )
            assert (answer.event["checkpoint"], answer.time) == (COSIGNED, (NINE + 1) * 1000)
    try:
        record = json.loads(data)
        record_bytes(record)
    except (ValueError, RecursionError, FormatError):
        return
    check_signed(record)


def check_signed(record):
    log = Log("ana")
    log.records, log.leaves = list(LOG.records), list(LOG.leaves)
    if record["op"] == "remember":
        return
    log.add(**{name: value for name, value in record.items() if name not in ("log", "index", "self")})
    bundle = log.export(compact=True)
    bundle["logs"][0] |= {name: record.get(name) for name in ("archived", "superseded")}
    with suppress(FormatError):
        report = verify(log.sign(bundle), log, services=SERVICES, reply=REPLY)
        assert "\x1b" not in as_text(report)
        for memory in json.loads(json.dumps(as_json(report)))["windows"]:
            assert {memory["window"]["notBefore"], memory["window"]["notAfter"]} <= SIGNED_TIMES
