"""Kills a server with --strict-receipts at a random moment, and finds the receipt of every reply that it sent.

python -m tests.soak.receipts [KILLS] [SEED]
"""

import json
import random
import sys
import tempfile
import threading
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

from ledger import Ledger
from tests.mcp_server.client import Process, line, tool_call

CALLS = [
    ("recall", {"query": "parcels"}),
    ("briefing", {}),
    ("remember", {"content": "Depot 3 ships parcels"}),
]


def collect_replies(root, delay):
    """Return the text of each reply that shows a memory."""
    server, texts = Process(root, ["--strict-receipts", "--profile", "agent"], None), []
    killer = threading.Timer(delay, server.process.kill)
    with suppress(OSError, ValueError), server.process.stdout as answers:
        for number in range(10**6):
            tool, arguments = CALLS[number % len(CALLS)]
            server.process.stdin.write(line(tool_call(number, tool, **arguments)))
            server.process.stdin.flush()
            texts.append(json.loads(answers.readline())["result"]["content"][0]["text"])
            if not number:
                killer.start()
    server.kill()
    return [text for text in texts if "ships parcels" in text]


def run(kills, seed):
    chance, replies = random.Random(seed), 0
    with (
        tempfile.TemporaryDirectory() as scratch,
        Ledger(f"{scratch}/data", f"{scratch}/keys", project="") as ledger,
    ):
        ledger.remember("Depot 1 ships parcels")
        for _ in range(kills):
            texts = collect_replies(Path(scratch), chance.uniform(0, 0.1))
            signed = {each["replySha256"] for each in ledger.receipts(limit=len(texts) + 2)["receipts"]}
            assert texts and signed >= {sha256(text.encode()).hexdigest() for text in texts}
            replies += len(texts)
        assert ledger.audit()["valid"]
    print(f"{kills} kills; {replies:,} replies, each with its receipt")


if __name__ == "__main__":
    run(*map(int, [*sys.argv[1:], *["200", "1"][len(sys.argv) - 1 :]]))
