"""Go's sumdb/tlog and sumdb/note, which share no code with ours, accept what we sign and prove."""

import json
import os
import subprocess
from pathlib import Path

from ledger.proof.checkpoint import new_key, sign_checkpoint
from ledger.proof.note import to_base64
from ledger.proof.proofs import prove_consistency, prove_inclusion
from ledger.proof.tree import Frontier, leaf_hash
from tests.needs import lacking, program

GOPATH = Path("/usr/share/gocode")


def claims():
    key, tree, nodes, notes = new_key(), Frontier(), {}, [None]
    records = [f"record {number}".encode() for number in range(33)]

    def read(wanted):
        return [nodes[node] for node in wanted]

    for size, record in enumerate(records, 1):
        leaf = leaf_hash(record)
        nodes |= {(level, (size >> level) - 1): node for level, node in enumerate([leaf, *tree.append(leaf)])}
        notes.append(sign_checkpoint(key, size, tree.root()).note)
        common = {"Key": str(key.verifier), "Checkpoint": notes[size]}
        for index in range(size):
            proof = list(map(to_base64, prove_inclusion(index, size, read)))
            yield {**common, "Record": to_base64(records[index]), "Index": index, "Proof": proof}
            proof = list(map(to_base64, prove_consistency(index + 1, size, read)))
            yield {**common, "Earlier": notes[index + 1], "Proof": proof}


def test_go_accepts_our_checkpoints_and_both_kinds_of_proof(tmp_path):
    go = program("go")
    if not (GOPATH / "src/golang.org/x/mod/sumdb/tlog").exists():
        lacking("Debian's golang-golang-x-mod-dev is not installed")
    good = list(claims())
    inclusion, consistency = good[-4:-2]
    bad = [
        {**inclusion, "Index": 0},
        {**consistency, "Proof": inclusion["Proof"]},
        {**inclusion, "Checkpoint": inclusion["Checkpoint"].replace("\n33\n", "\n34\n")},
    ]
    settings = {"GO111MODULE": "off", "GOPATH": str(GOPATH), "GOCACHE": str(tmp_path), "CGO_ENABLED": "0"}
    result = subprocess.run(
        [go, "run", str(Path(__file__).with_name("check.go"))],
        input="\n".join(map(json.dumps, good + bad)),
        env=os.environ | settings,
        capture_output=True,
        text=True,
    )
    assert result.stdout.split() == ["true"] * len(good) + ["false"] * len(bad), result.stderr
