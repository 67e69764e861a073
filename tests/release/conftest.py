import pytest

from tests.release.release1 import extract


@pytest.fixture(scope="session")
def release1(tmp_path_factory):
    """The environment variables that make a Python process run release 1."""
    return extract(tmp_path_factory.mktemp("release1"))
