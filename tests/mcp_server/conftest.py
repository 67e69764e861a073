import itertools
from functools import partial
from types import SimpleNamespace

import pytest

from tests.mcp_server.client import start

_names = (f"user{number}" for number in itertools.count())


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """One process for all tests that need no flag of their own."""
    with start(tmp_path_factory.mktemp("server"), "--allow-forget", "--multi-user") as started:
        yield started


@pytest.fixture
def agent(server):
    """The shared server, with a store that no other test uses."""
    user = next(_names)
    bound = {name: partial(getattr(server, name), userId=user) for name in ("call", "failure", "send")}
    return SimpleNamespace(user=user, answer=server.answer, **bound)
