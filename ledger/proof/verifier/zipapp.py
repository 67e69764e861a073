"""The verifier as one file, which Python runs with only `cryptography` installed."""

import io
import zipfile
from collections.abc import Iterator
from importlib.resources import files

PACKAGES = ("proof", "proof/verifier")
EXCLUDED = ("zipapp.py", "browser.py")

# This runs before anything is known about the Python version, so it uses only syntax that old ones accept.
MAIN = """\
import sys


def refuse(message):
    sys.stderr.write("memseal-verify: " + message + "\\n")
    sys.exit(2)


if sys.version_info < (3, 11):
    refuse("This needs Python 3.11 or later. Run it with a newer one.")
try:
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
except ImportError:
    refuse("This needs one package. Install it with: python -m pip install cryptography")

from ledger.proof.verifier.main import main

sys.exit(main())
"""


def build_pyz() -> bytes:
    """Build the zipapp. It is reproducible within a release, so that two people can compare their copies."""
    data = io.BytesIO()
    data.write(b"#!/usr/bin/env python3\n")
    with zipfile.ZipFile(data, "w") as archive:
        for name, source in _sources():
            member = zipfile.ZipInfo(name)
            member.create_system, member.external_attr = 3, 0o644 << 16
            archive.writestr(member, source)
    return data.getvalue()


def _sources() -> Iterator[tuple[str, str]]:
    root = files("ledger")
    yield "__main__.py", MAIN
    yield "ledger/__init__.py", ""
    yield "ledger/errors.py", (root / "errors.py").read_text(encoding="utf-8")
    for package in PACKAGES:
        for name in sorted(source.name for source in (root / package).iterdir()):
            if name.endswith(".py") and name not in EXCLUDED:
                yield f"ledger/{package}/{name}", (root / package / name).read_text(encoding="utf-8")
