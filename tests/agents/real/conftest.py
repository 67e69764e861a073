"""Real clients against a mock model. `make test-clients` installs them, and names their folder in AGENT_CLIENTS."""

import os
import shutil
import sysconfig
from contextlib import closing

import pytest

from tests.agents.real.mock_model import MockModel
from tests.needs import program

CLIENTS = os.environ.get("AGENT_CLIENTS")
collect_ignore_glob = [] if CLIENTS else ["test_*.py"]


@pytest.fixture
def install(private_home):
    """Gives a client a scratch home, a repository named shop, and no variable of this process."""
    project, programs = private_home / "shop", private_home / "bin"
    programs.mkdir()
    (programs / "node").symlink_to(program("node"))
    path = os.pathsep.join(map(str, (programs, sysconfig.get_path("scripts"), os.defpath)))
    environment = {"HOME": str(private_home), "PATH": path}

    def start(driver):
        for name in (driver.program, "mcpb"):
            (programs / name).symlink_to(os.path.join(CLIENTS, name))
        project.mkdir()
        client = driver(private_home, project, model, environment)
        client.run(program("git"), "init", "-q")
        return client

    with closing(MockModel()) as model:
        yield start
    shutil.rmtree(private_home / ".cache", ignore_errors=True)  # Copilot unpacks itself there
