"""Coverage-guided fuzzing of one parser: python -m tests.soak.fuzz NAME [SECONDS]

A target is a module in this folder with `seeds() -> list[bytes]` and `check(data: bytes) -> None`, which
raises on a crash or on changed content that was accepted. NAME may be `all`. Needs atheris.
"""

import argparse
import importlib
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.needs import ROOT

TARGETS = sorted(
    path.stem for path in Path(__file__).parent.glob("[a-z]*.py") if not path.stem.startswith("test_")
)


def fuzz(name, seconds, folder):
    import atheris

    with atheris.instrument_imports(include=["ledger", "mcp_server", "asn1crypto"]):
        target = importlib.import_module(f"tests.soak.fuzz.{name}")
        # Running the seeds also brings in, under instrumentation, whatever is imported only when used.
        for number, seed in enumerate(target.seeds()):
            target.check(seed)
            (folder / f"seed-{number}").write_bytes(seed)
    options = [
        f"-max_total_time={seconds}",
        "-timeout=60",
        "-print_final_stats=1",
        f"-artifact_prefix={folder}/",
    ]
    atheris.Setup([sys.argv[0], str(folder), *options], target.check)
    atheris.Fuzz()


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.soak.fuzz", description=__doc__)
    parser.add_argument("name", choices=["all", *TARGETS])
    parser.add_argument("seconds", type=int, nargs="?", default=600)
    options = parser.parse_args()
    if options.name != "all":
        # libFuzzer ends the process itself, and the folder keeps any input that failed.
        return fuzz(
            options.name, options.seconds, Path(tempfile.mkdtemp(prefix=f"memseal-fuzz-{options.name}-"))
        )
    command = [sys.executable, "-m", "tests.soak.fuzz"]
    failed = [name for name in TARGETS if subprocess.call([*command, name, str(options.seconds)], cwd=ROOT)]
    print(f"{len(TARGETS)} targets; failed: {', '.join(failed) or 'none'}")
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
