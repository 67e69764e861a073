"""The `memseal` command: a thin front end to `Ledger`."""

import gc
import sys


def main() -> None:
    gc.set_threshold(50_000)  # long jobs allocate many objects and few cycles, so collect rarely
    try:
        from ledger.cli.app import run

        sys.exit(run(sys.argv[1:]))
    except KeyboardInterrupt:
        sys.exit(130)
