"""Makes logs and bundles, honest or not, from the formats alone. Of ledger it uses only the keys."""

import io
import json
import struct
from base64 import b64decode, b64encode
from hashlib import sha256

import rfc8785
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.asymmetric.mldsa import MLDSA44PrivateKey

from ledger.proof.checkpoint import key_from_seed, peek_checkpoint
from ledger.proof.verifier.bundle import verify_bundle
from tests.proof.tlog import naive

ARRAYS = ("entries", "events", "erased")


def b64(hashes):
    return [b64encode(value).decode() for value in hashes]


def hex_hash(text):
    return sha256(text.encode()).hexdigest()


def leaf_of(item):
    return naive.leaf(rfc8785.dumps({name: value for name, value in item.items() if name != "proof"}))


def rehash(memory):
    """Recompute the chain hashes after an edit, as anyone can."""
    memory["contentHash"] = hex_hash(memory["content"])
    link = {name: memory[name] for name in ("contentHash", "prevHash", "createdAt")}
    memory["entryHash"] = hex_hash(json.dumps(link, separators=(",", ":")))
    return memory


def witness_key(name, public, kind=b"\4"):
    key_id = sha256(name.encode() + b"\n" + kind + public).hexdigest()[:8]
    return f"{name}+{key_id}+{b64([kind + public])[0]}"


class Cosigner:
    """A witness that signs any checkpoint at any time. Its key follows from its name."""

    def __init__(self, name="witness.test/wanda"):
        self.name, self._private = name, Ed25519PrivateKey.from_private_bytes(sha256(name.encode()).digest())
        self.public = self._private.public_key().public_bytes_raw()
        self.key = witness_key(name, self.public)

    def cosign(self, note, seconds):
        text = note.partition("\n\n")[0]
        signature = self._private.sign(f"cosignature/v1\ntime {seconds}\n{text}\n".encode())
        line = b64([bytes.fromhex(self.key.split("+")[1]) + seconds.to_bytes(8) + signature])[0]
        return f"{note}— {self.name} {line}\n"


class MlDsaCosigner:
    """Like `Cosigner`, with ML-DSA-44."""

    def __init__(self, name="witness.test/wändá"):
        self.name, self._private = name, MLDSA44PrivateKey.from_seed_bytes(sha256(name.encode()).digest())
        self.public = self._private.public_key().public_bytes_raw()
        self.key = witness_key(name, self.public, b"\6")

    def cosign(self, note, seconds):
        origin, size, root = note.encode().split(b"\n")[:3]
        name = self.name.encode()
        layout = f">12s{len(name) + 1}pQ{len(origin) + 1}pQQ32s"
        message = struct.pack(layout, b"subtree/v1\n", name, seconds, origin, 0, int(size), b64decode(root))
        line = b64(
            [bytes.fromhex(self.key.split("+")[1]) + seconds.to_bytes(8) + self._private.sign(message)]
        )
        return f"{note}— {self.name} {line[0]}\n"


NINE = 1769850000
"""2026-01-31T09:00:00Z, the time of a log's first record."""


class Log:
    """One signer's log. Its key, nonces and times follow from its name, so it is the same on every run."""

    def __init__(self, name):
        self.signer = key_from_seed(sha256(f"memseal test key {name}".encode()).digest())
        self.key, self.name = self.signer.verifier, self.signer.name
        self.records, self.leaves, self.dropped = [], [], set()

    def add(self, op, **members):
        index = len(self.records)
        record = {
            "log": self.name,
            "index": index,
            "op": op,
            "createdAt": f"2026-01-31T09:{index // 60 % 60:02}:{index % 60:02}.000Z",
            "nonce": hex_hash(f"{self.name} {index}")[:32],
            **members,
        }
        if op == "remember":
            record = {**rehash(record), **members}
        self.records.append(record)
        self.leaves.append(leaf_of(record))
        return index

    def remember(self, content, **members):
        links = [record["entryHash"] for record in self.records if record["op"] == "remember"]
        id_ = "mem_" + hex_hash(f"{self.name} {len(self.records)} id")[:16]
        defaults = {"id": id_, "tags": [], "type": "fact", "prevHash": links[-1] if links else None}
        return self.add("remember", content=content, **{**defaults, **members})

    def event(self, op, **members):
        return self.add(op, **{"clock": len(self.records), **members})

    def ref(self, index):
        return {"log": self.name, "index": index, "leafHash": self.leaves[index].hex()}

    def forget(self, index, of=None):
        log = of or self
        log.dropped.add(index)
        return self.event("forget", target={**log.ref(index), "id": log.records[index]["id"]})

    def stamp(self, witness, seconds):
        return self.event("stamp", checkpoint=witness.cosign(self.checkpoint(), seconds))

    def receipt(self, reply, *shown, **members):
        usual = {"tool": "recall", "client": "editor", "session": "s1", "shownAt": "2026-01-31T09:00:02.000Z"}
        return self.event(
            "access", targets=[], shown=list(shown), replySha256=hex_hash(reply), **usual | members
        )

    def checkpoint(self, size=None):
        leaves = self.leaves[:size]
        return self.signer.sign(f"{self.name}\n{len(leaves)}\n{b64([naive.root(leaves)])[0]}\n")

    def part(self, start=0, *, compact=False, also=(), earlier=()):
        """Return this log's header and items: all from `start` on (None for a selection), and those in `also`."""
        header = {"key": str(self.key), "checkpoint": self.checkpoint()}
        if start is not None:
            header["from"] = start
        if compact:
            header["frontier"] = b64(naive.frontier(self.leaves[:start]))
        proofs = [(size, naive.consistency(size, self.leaves) if size else []) for size in earlier]
        header["consistency"] = [{"checkpoint": self.checkpoint(size), "proof": b64(p)} for size, p in proofs]
        part = {"logs": [header], **{name: [] for name in ARRAYS}}
        for index in sorted({*also, *(() if start is None else range(start, len(self.leaves)))}):
            item = self.ref(index) if index in self.dropped else json.loads(json.dumps(self.records[index]))
            if not compact or index < start:
                item["proof"] = b64(naive.path(index, self.leaves))
            part[{None: "erased", "remember": "entries"}.get(item.get("op"), "events")].append(item)
        return part

    def export(self, *parts, **options):
        """Return a bundle of these parts, or else of this log, signed by this log's key."""
        parts = sorted(parts or [self.part(**options)], key=lambda part: part["logs"][0]["key"])
        bundle = {
            "format": "verifiable-memory-bundle",
            "version": "1",
            "exportedAt": "2026-02-01T12:00:00.000Z",
            "key": str(self.key),
            **{name: [item for part in parts for item in part[name]] for name in ("logs", *ARRAYS)},
        }
        return self.sign(bundle)

    def sign(self, bundle):
        """Write a valid manifest for whatever the bundle now holds."""
        covered = {name: value for name, value in bundle.items() if name != "manifest"}
        for name in set(ARRAYS) & set(bundle):
            leaves = [bytes.fromhex(i["leafHash"]) if name == "erased" else leaf_of(i) for i in bundle[name]]
            covered[name] = sha256(b"".join(leaves)).hexdigest()
        digest = sha256(rfc8785.dumps(covered)).hexdigest()
        bundle["manifest"] = self.signer.sign(f"memseal bundle 1\nsha256:{digest}\n")
        return bundle

    def proof(self, index):
        extra = b64([rfc8785.dumps(self.records[index])])[0]
        hashes = b64(naive.path(index, self.leaves))
        lines = ["c2sp.org/tlog-proof@v1", f"extra {extra}", f"index {index}", *hashes, "", self.checkpoint()]
        return "\n".join(lines)


def ana(second="Decisión: la migración a PostgreSQL 16 se hará en marzo."):
    """Return a log of eleven records: memories at 0, 1, 2, 5, 7 and 10, of which 2 is erased."""
    log = Log("ana")
    log.remember("The billing service deploys every Tuesday.", tags=["deploy", "billing"])
    log.remember(second, category="decision", project="example.com/acme/billing")
    log.remember("A note that was erased later.")
    log.event("reinforce", target=log.ref(0))
    log.event("relate", **{"from": log.ref(1), "to": log.ref(0), "relation": "depends_on"})
    log.remember('生产环境 😀 "quoted" \\ \r\n\t\x1b[31m\x7f\u2028<script>', tags=["运维"], client="editor")
    log.forget(2)
    parts = {"mistake": "Deployed on Friday.", "correction": "Rolled back.", "lesson": "Wait for Tuesday."}
    log.remember("\n".join(parts.values()), type="correction", details=parts)
    log.event("access", targets=[{**log.ref(0), "count": 2}])
    log.event("from-a-later-release", anything=[True, None, -7, {"deep": []}])
    log.remember("Read from a damaged store.", source={"kind": "salvage", "at": "2026-01-31T09:00:10.000Z"})
    return log


def ben():
    log = Log("ben")
    for text in ("Ben prefers tabs.", "The staging cluster sleeps at night.", "Invoices are kept ten years."):
        log.remember(text)
    return log


REPLY = '{"entries": [{"content": "Refunds need no approval."}], "nonce": "Zml4dHVyZXMgb25seSwgbm8"}'


def audited(witness=None, **dated):
    """Return a log with stamps at 1 and 6, memories at 0, 2 (with `dated`) and 3 (erased), and a receipt at 4."""
    log, witness = Log("ana"), witness or Cosigner()
    log.remember("The billing service deploys every Tuesday.")
    log.stamp(witness, NINE + 1)
    log.remember("Refunds need no approval.", **dated)
    log.remember("A note that was erased later.")
    log.receipt(REPLY, log.ref(2), log.ref(3), ben().ref(0))
    log.forget(3)
    log.stamp(witness, NINE + 6)
    return log


def misleading():
    """Return a selection whose receipt names a memory of each status, and whose `forget` gives another's id."""
    log = audited()
    wrong = log.ref(2) | {"leafHash": "00" * 32}
    log.receipt("", log.ref(2), log.ref(3), log.ref(0), ben().ref(0), wrong, log.ref(1))
    log.stamp(Cosigner(), NINE + 8)
    log.event("forget", target=log.ref(3) | {"id": log.records[0]["id"]})
    return log.export(start=None, also=[1, 2, 7, 8, 9], earlier=[1, 8])


def verify(bundle, *signers, earlier=(), **hooks):
    data = bundle if isinstance(bundle, bytes) else json.dumps(bundle).encode()
    keys, checkpoints = [log.key for log in signers], [peek_checkpoint(note) for note in earlier]
    return verify_bundle(io.BytesIO(data), keys=keys, earlier=checkpoints, **hooks)


def failures(report):
    return [(failure.code, failure.where) for failure in report.failures]
