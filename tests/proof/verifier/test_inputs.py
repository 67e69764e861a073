"""Every file argument refuses what is endless, huge, unreadable or a folder."""

import json
import os
import threading
from contextlib import suppress
from pathlib import Path

import pytest

from ledger.proof.verifier.main import main
from tests.audit.stamps.services import Relay, running
from tests.cli.conftest import memseal as memseal
from tests.needs import FIXTURES

BUNDLE = str(FIXTURES / "bundles" / "good-complete.json")


def fill(path):
    with suppress(BrokenPipeError), open(path, "wb", buffering=0) as pipe:
        for _ in range(200):
            pipe.write(b"y\n" * 2**19)
        raise AssertionError("200 MiB of an endless pipe were read")


@pytest.fixture(params=["zeros", "noise", "pipe", "huge", "unreadable", "folder"])
def bad_file(request):
    if os.name == "nt" and request.param != "folder":
        pytest.skip("Windows has no such file")
    path, writer = Path("file"), None
    match request.param:
        case "zeros":
            path = Path("/dev/zero")
        case "noise":
            path = Path("/dev/urandom")
        case "pipe":
            os.mkfifo(path)
            writer = threading.Thread(target=fill, args=(path,), daemon=True)
            writer.start()
        case "huge":
            path.touch()
            os.truncate(path, 1 << 32)
        case "unreadable":
            path.touch(0o000)
            if os.access(path, os.R_OK):  # root reads any file, but no link to itself
                path = Path("loop")
                path.symlink_to(path)
        case "folder":
            path.mkdir()
    yield str(path)
    if writer:
        writer.join()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("flag", [None, "--key", "--extends", "--witness", "--tsa", "--reply"])
def test_the_verifier_refuses_it(flag, bad_file, capsys):
    assert main([BUNDLE, flag, bad_file, "--json"] if flag else [bad_file, "--json"]) == 2
    assert json.loads(capsys.readouterr().out)["code"] in ("invalid_input", "invalid_file", "limit_exceeded")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("command", ["timestamp {} --cert", "witness add {}"])
def test_the_stamp_commands_refuse_it(command, bad_file, memseal):
    service = Relay(lambda _: (500, b""))
    with running(service.server) as url:
        reply = memseal(*command.format(url).split(), bad_file, "--json", status=2).json
    assert reply["code"] in ("invalid_input", "invalid_file", "limit_exceeded") and not service.requests
