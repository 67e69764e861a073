"""A signer who will sign anything, so that corrupted bundles get past the signatures to the deeper rules.

It shares no code with either verifier.
"""

import base64
import hashlib
import json

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

ARRAYS = ("entries", "events", "erased")
TIME = "2026-01-31T09:15:00.000Z"
TEXTS = ["Deploy on Tuesdays.", "密钥 ok 😀", 'a "quote", a back\\slash\r\n\t\x7f\u2028\x00', "Decisión"]


def sha(data):
    return hashlib.sha256(data).digest()


def b64(data):
    return base64.b64encode(data).decode()


def encode(value, sort=True):
    text = json.dumps(value, sort_keys=sort, separators=(",", ":"), ensure_ascii=False)
    return text.encode(errors="backslashreplace")


def leaf(record):
    return sha(b"\0" + encode(record))


def split(count):
    return 1 << (count - 1).bit_length() - 1


def root(leaves):
    if len(leaves) < 2:
        return leaves[0] if leaves else sha(b"")
    half = split(len(leaves))
    return sha(b"\1" + root(leaves[:half]) + root(leaves[half:]))


def inclusion(index, leaves):
    if len(leaves) == 1:
        return []
    half = split(len(leaves))
    if index < half:
        return [*inclusion(index, leaves[:half]), b64(root(leaves[half:]))]
    return [*inclusion(index - half, leaves[half:]), b64(root(leaves[:half]))]


def consistency(size, leaves, whole=True):
    if size in (0, len(leaves)):
        return [] if whole else [b64(root(leaves))]
    half = split(len(leaves))
    if size <= half:
        return [*consistency(size, leaves[:half], whole), b64(root(leaves[half:]))]
    return [*consistency(size - half, leaves[half:], False), b64(root(leaves[:half]))]


def frontier(leaves):
    if not leaves:
        return []
    full = 1 << len(leaves).bit_length() - 1
    return [b64(root(leaves[:full])), *frontier(leaves[full:])]


def rehash(memory):
    memory["contentHash"] = sha(str(memory.get("content")).encode(errors="replace")).hex()
    link = {name: memory.get(name) for name in ("contentHash", "prevHash", "createdAt")}
    memory["entryHash"] = sha(encode(link, sort=False)).hex()


class Log:
    def __init__(self, rng):
        self.rng = rng
        self.private = Ed25519PrivateKey.from_private_bytes(rng.randbytes(32))
        public = self.private.public_key().public_bytes_raw()
        self.name = "memseal/" + sha(public).hex()[:32]
        self.id = sha(self.name.encode() + b"\n\1" + public)[:4]
        self.key = "+".join([self.name, self.id.hex(), b64(b"\1" + public)])
        self.records = []
        self.gone = set()

    def add(self, op, **members):
        nonce = self.rng.randbytes(16).hex()
        position = {"log": self.name, "index": len(self.records)}
        self.records.append({**position, "op": op, "createdAt": TIME, "nonce": nonce, **members})
        return self.records[-1]

    def remember(self, content=None, **members):
        previous = [record["entryHash"] for record in self.records if "entryHash" in record]
        usual = {"id": "mem_" + self.rng.randbytes(8).hex(), "tags": ["a", "é"], "type": "fact"}
        usual["content"] = content or self.rng.choice(TEXTS)
        usual["prevHash"] = previous[-1] if previous else None
        rehash(self.add("remember", **usual | members))

    def act(self, op, log, index):
        target = {"log": log.name, "index": index, "leafHash": leaf(log.records[index]).hex()}
        self.add(op, clock=len(self.records), target=target)
        if op == "forget":
            log.gone.add(index)

    def leaves(self):
        return [leaf(record) for record in self.records]

    def sign(self, text):
        return f"{text}\n— {self.name} {b64(self.id + self.private.sign(text.encode()))}\n"

    def checkpoint(self, size=None):
        leaves = self.leaves()[:size]
        return self.sign(f"{self.name}\n{len(leaves)}\n{b64(root(leaves))}\n")

    def proof(self, index):
        head = ["c2sp.org/tlog-proof@v1", f"extra {b64(encode(self.records[index]))}", f"index {index}"]
        return "\n".join([*head, *inclusion(index, self.leaves()), "", self.checkpoint()])


def bundle(exporter, logs, *, start=0, compact=False, earlier=()):
    """`start=None` makes a selection. Records before `start` are shown now and then, with proofs."""
    made = {"format": "verifiable-memory-bundle", "version": "1", "exportedAt": TIME, "key": exporter.key}
    made |= {"logs": [], "entries": [], "events": [], "erased": []}
    for log in sorted(logs, key=lambda log: log.name):
        leaves = log.leaves()
        described = {"key": log.key, "checkpoint": log.checkpoint()}
        described["consistency"] = [
            {"checkpoint": log.checkpoint(size), "proof": consistency(size, leaves)} for size in earlier
        ]
        if start is not None:
            described["from"] = start
            if compact:
                described["frontier"] = frontier(leaves[:start])
        made["logs"].append(described)
        for index, record in enumerate(log.records):
            in_range = start is not None and index >= start
            if not in_range and (index in log.gone or log.rng.random() < 0.4):
                continue
            array = "entries" if record.get("op") == "remember" else "events"
            if index in log.gone:
                array, record = "erased", {"log": log.name, "index": index, "leafHash": leaves[index].hex()}
            proof = {} if compact and in_range else {"proof": inclusion(index, leaves)}
            made[array].append(record | proof)
    seal(made, exporter)
    return made


def seal(made, exporter):
    """Sign the manifest over whatever the bundle now holds."""

    def leaf_of(array, item):
        if array == "erased":
            return bytes.fromhex(item["leafHash"])
        return leaf({name: value for name, value in item.items() if name != "proof"})

    signed = {name: value for name, value in made.items() if name != "manifest"}
    for array in ARRAYS:
        signed[array] = sha(b"".join(leaf_of(array, item) for item in made[array])).hex()
    made["manifest"] = exporter.sign(f"memseal bundle 1\nsha256:{sha(encode(signed)).hex()}\n")
