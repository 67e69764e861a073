"""Setup turns on search by meaning. No test here reaches the network: a model comes from the cache, or not at all."""

import pytest

from ledger.agents.clients.catalog import find_client
from ledger.search.semantic import DEFAULT_MODEL
from tests.cli.test_setup import no_clients_on_path as no_clients_on_path
from tests.cli.test_setup import read_flags, write
from tests.cli.test_setup import unstarted as unstarted
from tests.needs import lacking

pytestmark = pytest.mark.usefixtures("unstarted")


@pytest.fixture
def hub(monkeypatch, without_the_extra):
    """The settings of the real hub's client, which is offline."""
    try:
        from huggingface_hub import constants

        import ledger.search.embedding  # noqa: F401
    except ImportError:
        lacking("the extra `semantic` is not installed")
    monkeypatch.setattr("ledger.cli.setup._has_extra", lambda: True)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    return constants


@pytest.fixture
def cached(hub):
    from ledger.errors import MemsealError
    from ledger.search.embedding import download

    try:
        download(DEFAULT_MODEL)
    except MemsealError:
        pytest.skip(f"{DEFAULT_MODEL} is not cached")


def is_on(memseal):
    return "semantic" in memseal("status", "--json").json


def test_setup_turns_it_on_once_and_names_the_download(memseal, cached):
    memseal("remember", "The automobile is in the garage.")
    first = memseal("setup", "cursor", "--json")
    assert first.json["semantic"]["embedded"] == 1
    assert DEFAULT_MODEL in first.err and "huggingface.co" in first.err
    assert memseal("recall", "where did I park my car", "--json").json["count"] == 1
    again = memseal("setup", "cursor", "--json")
    assert "semantic" not in again.json and again.err == ""
    memseal("setup", "cursor", "--no-semantic")
    assert is_on(memseal)


@pytest.mark.parametrize(("answer", "expected"), [("", True), ("n", False)])
def test_a_terminal_is_asked_first(memseal, cached, answer, expected):
    write(find_client("cursor").file, {})
    assert DEFAULT_MODEL in memseal("setup", "--no-hook", typed=f"{answer}\n").err
    assert is_on(memseal) == expected


@pytest.mark.parametrize("flag", ["--no-semantic", "--print", "--remove"])
def test_nothing_is_fetched_with(memseal, hub, flag):
    result = memseal("setup", "cursor", flag, "--json")
    assert "semantic" not in result.json and DEFAULT_MODEL not in result.err
    assert memseal("status", "--json").json["status"] == "none"


def test_nothing_is_fetched_without_the_extra(memseal):
    assert "semantic" not in memseal("setup", "cursor", "--json").json


@pytest.mark.parametrize(("flags", "status"), [((), 0), (("--semantic",), 2)])
def test_a_failed_download_leaves_setup_done_and_words_serving(
    memseal, hub, monkeypatch, tmp_path, flags, status
):
    monkeypatch.setattr(hub, "HF_HUB_CACHE", str(tmp_path / "empty"))
    result = memseal("setup", "cursor", *flags, "--user", "ana", "--json", status=status)
    assert (result.json["status"], result.json["semantic"]["code"]) == ("installed", "remote_failed")
    assert DEFAULT_MODEL in result.err.splitlines()[0]
    assert "`memseal semantic enable --user ana`" in result.err and read_flags("cursor")[0]
    memseal("remember", "Use tabs", "--user", "ana")
    reply = memseal("recall", "tabs", "--user", "ana", "--json").json
    assert reply["count"] == 1 and "warning" not in reply
