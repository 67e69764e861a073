import json
from contextlib import ExitStack

import pytest

from ledger.proof.verifier.main import main
from tests.audit.stamps.services import Authority, Relay, Witness, running
from tests.cli.conftest import memseal as memseal
from tests.transfer.importers.files import exported


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")


@pytest.fixture
def serve():
    """Starts a `Relay`, and returns it with its `url`."""
    with ExitStack() as stack:

        def start(answer):
            relay = Relay(answer)
            relay.url = stack.enter_context(running(relay.server))
            return relay

        yield start


@pytest.fixture
def authority(tmp_path, serve):
    authority = Authority(tmp_path / "authority")
    authority.relay = serve(authority.answer)
    authority.url = authority.relay.url
    return authority


@pytest.fixture
def witness(tmp_path):
    witness = Witness(tmp_path)
    with running(witness.make_server()) as witness.url:
        yield witness


@pytest.fixture(params=["authority", "witness"])
def flags(request, ledger):
    """Sets a service of each kind for `ledger` and stamps once. Returns the flags that make a verifier trust it."""
    service = request.getfixturevalue(request.param)
    ledger.remember("first")
    if request.param == "authority":
        assert ledger.timestamp(service.url, cert=service.cert)["status"] == "stamped"
        return ["--tsa", str(service.cert)]
    service.register(*ledger.witness_add(service.url, service.key)["logKeys"])
    assert ledger.timestamp()["status"] == "stamped"
    return ["--witness", service.key]


@pytest.fixture
def check(capsys, tmp_path):
    """Exports, and returns what `memseal-verify --json` says. Its `text` is what it prints for a person."""

    def run(ledger, *flags, **options):
        (tmp_path / "bundle.json").write_bytes(exported(ledger, **options)[0])
        arguments = [str(tmp_path / "bundle.json"), "--key", ledger.key(), *map(str, flags)]
        capsys.readouterr()
        status = main([*arguments, "--json"])
        report = json.loads(capsys.readouterr().out)
        assert main(arguments) == status == report["exitCode"]
        return report | {
            "text": capsys.readouterr().out,
            "codes": [f["code"] for f in report.get("failures", ())],
        }

    return run
