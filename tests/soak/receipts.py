"""Kills two servers on one store at random moments, and finds one receipt for every reply that they sent.

One runs with --strict-receipts. The other queues its receipts, and both take in that queue before each write.

python -m tests.soak.receipts [KILLS] [SEED]
"""

import json
import random
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

from ledger import Ledger
from tests.mcp_server.client import Process, line, tool_call

CALLS = [
    ("recall", {"query": "parcels"}),
    ("briefing", {}),
    ("remember", {"content": "Depot 3 ships parcels"}),
    ("log_correction", {"mistake": "Sent by rail", "correction": "Send by road"}),
]


def collect_replies(root, flags, delay):
    """Return the text of each reply that shows a memory."""
    server, texts = Process(root, [*flags, "--profile", "agent"], None), []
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
        ThreadPoolExecutor() as threads,
        Ledger(f"{scratch}/data", f"{scratch}/keys", project="") as ledger,
    ):
        ledger.remember("Depot 1 ships parcels")
        for _ in range(kills):
            servers = [
                threads.submit(collect_replies, Path(scratch), flags, chance.uniform(0, 0.3))
                for flags in ([], ["--strict-receipts"])
            ]
            texts = [text for server in servers for text in server.result()]
            signed = [each["replySha256"] for each in ledger.receipts(limit=2 * len(texts) + 4)["receipts"]]
            assert texts and set(signed) >= {sha256(text.encode()).hexdigest() for text in texts}
            assert len(signed) == len(set(signed))
            replies += len(texts)
        assert ledger.audit()["valid"]
    print(f"{2 * kills} kills; {replies:,} replies, each with its receipt")


if __name__ == "__main__":
    run(*map(int, [*sys.argv[1:], *["200", "1"][len(sys.argv) - 1 :]]))
