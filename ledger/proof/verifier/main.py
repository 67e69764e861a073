"""memseal-verify: verifies a bundle or a tlog-proof, with no store, no key directory and no network."""

import argparse
import errno
import io
import json
import os
import sys
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from ledger.errors import InputError, MemsealError
from ledger.proof.checkpoint import ClaimedCheckpoint, parse_key
from ledger.proof.cosignature import WitnessKey
from ledger.proof.errors import FormatError, LimitError
from ledger.proof.jsonstream import CHUNK, MAX_ITEM_BYTES
from ledger.proof.note import PRIVATE_PREFIX, VerifierKey
from ledger.proof.proof_file import HEADER
from ledger.proof.text import open_text, printable, quoted, unquote
from ledger.proof.verifier.bundle import verify_bundle
from ledger.proof.verifier.consistency import read_extends, tidy
from ledger.proof.verifier.files import first_character, open_file
from ledger.proof.verifier.proof_file import verify_proof
from ledger.proof.verifier.render import STATUS, as_json, as_text
from ledger.proof.verifier.report import Report
from ledger.proof.verifier.services import NO_SERVICES, Services, parse_witness_key, read_certificate_file
from ledger.proof.verifier.together import compare

MAX_KEY_FILE_CHARS = 1 << 16
MAX_REPLY_CHARS = 1 << 27
"""Release 2's `export` tool put a whole bundle in its reply."""

EPILOG = """\
examples:
  memseal-verify memories.json --key ana.key
  memseal-verify june.json --key ana.key --extends may.json --complete
  memseal-verify audit.json --key ana.key --tsa root.pem --reply kept.txt
  memseal-verify one.tlog-proof --key 'memseal/1f0c...+5b1e77a0+AQx...'

exit status:
  0  intact, and exported under a key given with --key
  1  a rule is broken: altered, forked, a record missing, another signer,
     a false date, a record under no stamp, no receipt for the reply,
     or with --complete, records left out
  2  not a bundle or a proof, past a limit, or bad usage
  3  intact, but no --key was given, so anyone could have made it
"""


def parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="memseal-verify",
        description="Check a memseal bundle or a tlog-proof. Needs no store and no network.",
        epilog=EPILOG,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument(
        "files",
        nargs="+",
        metavar="FILE",
        help="a bundle or a tlog-proof; - for standard input. Several must not contradict each other",
    )
    parser.add_argument(
        "--key",
        action="append",
        default=[],
        metavar="KEY|KEYFILE",
        help="a key that may have signed it, as `memseal key` prints it, or a file of such lines; repeatable",
    )
    parser.add_argument(
        "--extends",
        action="append",
        default=[],
        metavar="FILE",
        help="a checkpoint or an earlier bundle, whose history this must carry on",
    )
    parser.add_argument(
        "--complete", action="store_true", help="fail for a selection, or a log with records left out"
    )
    parser.add_argument(
        "--witness",
        action="append",
        default=[],
        metavar="KEY|KEYFILE",
        help="a witness whose cosignatures count as proof of time; repeatable",
    )
    parser.add_argument(
        "--tsa",
        action="append",
        default=[],
        metavar="CERTFILE",
        help="the certificate, or the root, of a timestamp authority whose tokens count; repeatable",
    )
    parser.add_argument(
        "--reply", metavar="FILE", help="the exact text of a reply, whose receipt must be here"
    )
    parser.add_argument("--json", action="store_true", help="print the report as JSON")
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    options = parser().parse_intermixed_args(arguments)
    try:
        keys = [key for given in options.key for key in read_keys(given)]
        earlier = [checkpoint for path in options.extends for checkpoint in read_extends(path)]
        services = Services(
            tuple(key for given in options.witness for key in read_witness_keys(given)),
            tuple(each for path in options.tsa for each in read_certificate_file(path)),
        )
        reply = None if options.reply is None else read_reply(options.reply)
        files = []
        for path in options.files:
            with _naming(path if len(options.files) > 1 else None):
                files.append((path, verify_file(path, keys, earlier, services, reply, options.complete)))
    except MemsealError as error:
        print(f"memseal-verify: {printable(str(error))}", file=sys.stderr)
        if options.json:
            failure = {"status": "error", "valid": False, "exitCode": 2, "code": error.code}
            _print(json.dumps(failure | {"error": str(error)}))
        return 2
    except KeyboardInterrupt:
        return 130
    compare(files)
    worst = min((report for _, report in files), key=lambda report: report.intact)
    if len(files) == 1:
        _print(json.dumps(as_json(worst), indent=2) if options.json else as_text(worst))
    elif options.json:
        summary = {"status": STATUS[worst.exit_code], "valid": worst.intact, "exitCode": worst.exit_code}
        each = [{"path": path, **as_json(report)} for path, report in files]
        _print(json.dumps(summary | {"files": each}, indent=2))
    else:
        _print("\n\n".join(f"{printable(path)}: {as_text(report)}" for path, report in files))
    return worst.exit_code


@contextmanager
def _naming(path: str | None) -> Iterator[None]:
    """Say in an error which of several files it is about."""
    try:
        yield
    except MemsealError as error:
        if path is None or path in str(error):
            raise
        raise InputError(f"{path}: {error}", code=error.code) from None


def verify_file(
    path: str | Path,
    keys: Collection[VerifierKey] = (),
    earlier: Sequence[ClaimedCheckpoint] = (),
    services: Services = NO_SERVICES,
    reply: str | None = None,
    complete: bool = False,
) -> Report:
    """Verify a bundle or a proof. The file's content decides which it is."""
    report = _verify_by_content(path, keys, earlier, services, reply)
    # 10. If asked, every log is whole, and the exporter's is among them.
    if complete and report.authentic:
        report.failures += report.list_omissions()
    return report


def _verify_by_content(
    path: str | Path,
    keys: Collection[VerifierKey],
    earlier: Sequence[ClaimedCheckpoint],
    services: Services,
    reply: str | None,
) -> Report:
    with open_file(path) as stream:
        if first_character(stream) == "{":
            return verify_bundle(stream, keys=keys, earlier=earlier, services=services, reply=reply)
        text = open_text(stream).read(MAX_ITEM_BYTES + 1)
    if not unquote(text).startswith(HEADER):
        raise FormatError("The file is neither a JSON bundle nor a tlog-proof. Check the path.")
    if len(text) > MAX_ITEM_BYTES:
        raise LimitError("The proof is larger than the limit of 16 MiB. Check that it is the right file.")
    return verify_proof(tidy(text), keys, earlier, services, reply)


def read_keys(given: str) -> list[VerifierKey]:
    """Parse a key, or a file with one key a line. Blank lines and # comments are skipped."""
    text = unquote(given)
    # A key is never taken for a path, so a file that is named like one cannot stand in for it.
    if text.startswith(PRIVATE_PREFIX) or (text.startswith("memseal/") and "+" in text):
        return [parse_key(given)]
    if not os.path.exists(given):
        raise InputError(f"{quoted(given)} is neither a key nor a file. Pass what `memseal key` prints.")
    return list(map(parse_key, _read_key_file(given, "Save the line that `memseal key` prints.")))


def read_witness_keys(given: str) -> list[WitnessKey]:
    """Like `read_keys`, for witnesses."""
    if unquote(given).count("+") >= 2 or not os.path.exists(given):
        return [parse_witness_key(given)]
    return list(map(parse_witness_key, _read_key_file(given, "Save the line that the witness publishes.")))


def _read_key_file(path: str, advice: str) -> list[str]:
    with open_file(path) as stream:
        try:
            text = open_text(stream).read(MAX_KEY_FILE_CHARS + 1)
        except FormatError:
            raise InputError(f"{quoted(path)} is not a text file. {advice}", code="invalid_file") from None
    if len(text) > MAX_KEY_FILE_CHARS:
        raise LimitError(f"{quoted(path)} is past the limit of 64 KiB for a file of keys. Check the path.")
    lines = [line for line in map(unquote, text.splitlines()) if line and not line.startswith("#")]
    if not lines:
        raise InputError(f"{quoted(path)} has no key in it. {advice}")
    return lines


def read_reply(path: str) -> str:
    """Return a kept reply's text, without any byte-order mark."""
    not_text = InputError(
        f"{printable(path)} is not UTF-8 or UTF-16 text. Save the reply as UTF-8.", code="invalid_file"
    )
    parts: list[str] = []
    with open_file(path) as stream:
        try:
            text = open_text(stream)
            while part := text.read(CHUNK):
                if part.startswith("\0") and not parts:
                    raise not_text
                parts.append(part)
                if len(parts) * CHUNK > MAX_REPLY_CHARS:
                    raise LimitError(
                        f"{printable(path)} is past the limit of 128 MiB for a reply. Check the path."
                    )
        except LimitError:
            raise
        except FormatError:
            raise not_text from None
    return "".join(parts)


def _print(text: str) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        print(text, flush=True)
    except OSError as error:
        if error.errno not in (errno.EPIPE, errno.EINVAL):  # the latter on Windows
            raise
        # The reader closed the pipe. Python flushes again at exit, which must not change the status.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


if __name__ == "__main__":
    sys.exit(main())
