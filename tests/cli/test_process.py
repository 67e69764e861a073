"""What only a real process shows: pipes, signals, code pages, terminals and imports."""

import json
import os
import re
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from urllib.request import HTTPCookieProcessor, ProxyHandler, build_opener

import pytest

MEMSEAL = [sys.executable, "-m", "ledger.cli"]
PIPES = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}

pytestmark = pytest.mark.skipif(os.name == "nt", reason="these use POSIX signals and terminals")


def at_terminal(command):
    import pty

    ours, theirs = pty.openpty()
    environment = {**os.environ, "COLUMNS": "40", "TERM": "xterm"}
    with subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs, env=environment):
        os.close(theirs)
        shown = b""
        with suppress(OSError):
            while chunk := os.read(ours, 4096):
                shown += chunk
    os.close(ours)
    return shown.decode()


def test_a_closed_pipe_is_quiet_and_is_not_taken_for_tampering(memseal):
    memseal("remember", "long " * 100_000)
    for args in (["recall", "long"], ["key"], ["export", "-o", "-"], ["--help"]):
        reading, writing = os.pipe()
        os.close(reading)
        done = subprocess.run([*MEMSEAL, *args], stdout=writing, stderr=subprocess.PIPE)
        os.close(writing)
        assert (done.returncode, done.stderr) == (141, b""), args


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_export_leaves_no_file(memseal, number):
    memseal("remember", "one")
    os.mkfifo("earlier")
    os.mkdir("out")
    command = [*MEMSEAL, "export", "-o", "out/b.json", "--extends", "earlier"]
    # A shell's background job starts with SIGINT ignored, and Python would leave it so.
    with (
        subprocess.Popen(
            command, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL), **PIPES
        ) as process,
        open("earlier", "wb"),
    ):
        assert os.listdir("out")
        process.send_signal(number)
        assert process.communicate() == (b"", b"")
    assert process.returncode == 128 + number and not os.listdir("out")


def test_a_legacy_code_page_loses_nothing_that_matters(memseal, monkeypatch):
    memseal("remember", "café 密钥 😀")
    checkpoint = memseal("checkpoint").out
    monkeypatch.setenv("PYTHONIOENCODING", "cp437")
    assert "café \\u5bc6" in subprocess.check_output([*MEMSEAL, "timeline"]).decode("cp437")
    (entry,) = json.loads(subprocess.check_output([*MEMSEAL, "timeline", "--json"]))["entries"]
    assert entry["content"] == "café 密钥 😀"
    assert subprocess.check_output([*MEMSEAL, "checkpoint"]) == checkpoint.encode()


def test_a_long_line_cannot_wrap_past_the_margin(memseal):
    memseal("remember", "密" * 18 + " " * 40 + "Intact: all verified " + "x" * 90)
    _, *rows = at_terminal([*MEMSEAL, "timeline", "--include-content"]).splitlines()
    assert len(rows) > 3 and all(row.startswith("  | ") and len(row) + row.count("密") < 40 for row in rows)


def test_the_progress_bar_shows_only_at_a_terminal():
    Path("notes.md").write_text("- one\n- two\n")
    eager = "from ledger.cli import main, progress; progress.QUIET_SECONDS = 0; main()"
    command = [sys.executable, "-c", eager, "import", "notes.md"]
    assert "\x1b[?25l" in (shown := at_terminal(command)) and "\x1b[?25h" in shown and "added 2" in shown
    assert subprocess.run(command, **PIPES).stderr == b""


def test_a_file_error_is_still_reported_as_json():
    Path(".cursor").write_text("a file where setup needs a folder")
    unstarted = "from ledger.agents.clients import probe; probe.count_tools = lambda *_: 9; import ledger.cli.__main__"
    done = subprocess.run(
        [sys.executable, "-c", unstarted, "setup", "cursor", "--no-semantic", "--json"], **PIPES
    )
    assert (done.returncode, json.loads(done.stdout)["code"]) == (2, "storage")


@pytest.mark.parametrize(
    ("args", "needed", "needless"),
    [
        (["recall", "one"], "apsw", ["ledger.sync", "ledger.transfer", "ledger.cli.setup"]),
        (["remember", "two"], "apsw", ["ledger.sync", "ledger.transfer", "ledger.cli.setup"]),
        (["--help"], "click", ["apsw", "cryptography", "ledger.api", "ledger.store", "ledger.agents"]),
    ],
)
def test_start_up_imports_nothing_heavy(memseal, args, needed, needless):
    memseal("remember", "one")
    code = "import atexit, sys; atexit.register(lambda: print(*sys.modules)); import ledger.cli.__main__"
    imported = set(
        subprocess.check_output([sys.executable, "-c", code, *args], text=True).splitlines()[-1].split()
    )
    heavy = {"mcp", "rich", "numpy", "starlette", "jinja2", "obstore", "uvicorn", "asyncio", "pydantic"}
    assert needed in imported
    assert not imported & {*heavy, *needless}


def test_ui_prints_a_link_that_works_and_ends_when_told_to(memseal, monkeypatch):
    memseal("remember", "seen in the viewer")
    monkeypatch.setenv("BROWSER", "true")
    command = [*MEMSEAL, "ui", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
        try:
            link = next(found[0] for line in process.stdout if (found := re.search(r"http://\S+", line)))
            with build_opener(ProxyHandler({}), HTTPCookieProcessor()).open(link) as page:
                assert page.status == 200
        finally:
            process.terminate()
        assert "Traceback" not in process.stdout.read()
