"""What pyproject.toml lets an installer choose."""

import tomllib

import pytest
from packaging.requirements import Requirement

from tests.needs import ROOT

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]


def admits(name, version, system="linux", machine="x86_64"):
    platform = {"sys_platform": system, "platform_machine": machine}
    return all(
        version in each.specifier
        for each in map(Requirement, PROJECT["dependencies"])
        if each.name == name and (each.marker is None or each.marker.evaluate(platform))
    )


def test_no_sqlite_whose_wal_can_be_corrupted_is_admitted():
    assert not admits("apsw", "3.50.4.0") and not admits("apsw", "3.51.2.0")
    assert admits("apsw", "3.55.0.0")


@pytest.mark.parametrize(
    ("system", "machine", "has_newer"),
    [("darwin", "x86_64", False), ("darwin", "arm64", True), ("linux", "x86_64", True)],
)
def test_only_an_intel_mac_is_held_to_the_last_cryptography_that_it_has_a_wheel_for(
    system, machine, has_newer
):
    assert admits("cryptography", "48.0.1", system, machine)
    assert admits("cryptography", "49.0.0", system, machine) == has_newer
