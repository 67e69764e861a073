"""A look back answers at once, while the moment's index is built in the background."""

import threading
from urllib.parse import urlencode

import pytest

from ledger.web import preparer
from ledger.web.server import serving
from tests.insides import store_of
from tests.mcp_server.client import PATIENCE
from tests.web.stores import holding_builds
from tests.web.test_server import ask

RELOADS = 'http-equiv="refresh"'


@pytest.fixture
def moments(ledger, monkeypatch):
    """The pages of three past moments, which have one, two and three memories."""
    monkeypatch.setattr(preparer, "_WAIT_SECONDS", 0)
    pages = []
    for number in range(4):
        ledger.remember(f"Note {number}.")
        pages.append("?" + urlencode({"as_of": ledger.checkpoint()}))
    return pages[:3]


def list_builds():
    return [thread for thread in threading.enumerate() if thread.name == "memseal-past"]


def wait_for_builds():
    for thread in list_builds():
        thread.join(PATIENCE)


def ask_once_built(access, path):
    assert RELOADS in ask(access, path)[1]
    wait_for_builds()
    return ask(access, path)[:2]


def test_reloads_and_other_moments_start_no_second_build_and_a_ready_moment_does_not_wait(ledger, moments):
    ready, first, second = moments
    with serving(ledger, 0) as access:
        assert "Note 0." in ask_once_built(access, ready)[1]
        with holding_builds(ledger):
            for _ in range(3):
                assert "0 of 2 records" in ask(access, first)[1]
                html = ask(access, second)[1]
                assert "Waiting for another moment" in html and RELOADS in html
            assert len(list_builds()) == 1
            assert "Note 0." in ask(access, ready)[1]
        wait_for_builds()
        html = ask(access, first)[1]
        assert "Note 1." in html and "Note 2." not in html and RELOADS not in html
        assert "Note 2." in ask_once_built(access, second)[1]


def test_a_failed_build_is_shown_and_a_reload_tries_again(ledger, moments):
    obstacle = store_of(ledger).index.file.folder / "past"
    obstacle.write_text("not a folder")
    with serving(ledger, 0) as access:
        status, html = ask_once_built(access, moments[0])
        assert status == 500 and str(obstacle) in html and RELOADS not in html
        obstacle.unlink()
        assert "Note 0." in ask_once_built(access, moments[0])[1]


def test_the_viewer_s_exit_ends_its_build(ledger, moments):
    with holding_builds(ledger):
        with serving(ledger, 0) as access:
            assert RELOADS in ask(access, moments[0])[1]
        wait_for_builds()
        assert list_builds() == []
