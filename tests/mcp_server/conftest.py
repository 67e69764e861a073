from functools import partial
from types import SimpleNamespace

import pytest

from tests.mcp_server.client import serve


@pytest.fixture
def server(tmp_path_factory):
    """For all tests that need no flag of their own."""
    with serve(tmp_path_factory.mktemp("server"), "--allow-forget", "--multi-user") as started:
        yield started


@pytest.fixture
def agent(server):
    """Calls to that server for a user other than its own."""
    bound = {
        name: partial(getattr(server, name), userId="ana") for name in ("call", "failure", "code", "send")
    }
    return SimpleNamespace(user="ana", answer=server.answer, **bound)
