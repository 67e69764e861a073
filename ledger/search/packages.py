"""Tell the memories of the package that the reader works in from those of other packages of the same repository."""

import os
from collections.abc import Iterator
from typing import NamedTuple

from pyroaring import BitMap64

from ledger.search import path_terms
from ledger.search.filters import Filters
from ledger.search.queries import Candidate
from ledger.search.view import View
from ledger.store.index.snapshot import Snapshot
from ledger.system.git import Project
from ledger.system.places import list_with_parents

_MANIFESTS = (
    "package.json", "pyproject.toml", "setup.py", "Cargo.toml", "go.mod", "pom.xml", "build.gradle",
    "build.gradle.kts", "Gemfile", "composer.json", "mix.exs", "pubspec.yaml", "Package.swift",
)  # fmt: skip


class Package(NamedTuple):
    """Positions in one space, of any project. A memory from the root is in neither set."""

    own: BitMap64
    others: BitMap64


def read_working_package(view: View, space: Snapshot) -> Package:
    """Return the memories in and outside the reader's package. At the root there is none, and both sets are empty."""
    project = view.here.project
    if not isinstance(project, Project) or not project.subfolder:
        return Package(BitMap64(), BitMap64())
    return read_package(space, _find_package(project))


def order_by_package(view: View, filters: Filters, order: str) -> Iterator[Candidate]:
    """Like `View.in_order`, with the reader's package first and the other packages last."""
    packages = {space: read_working_package(view, space) for space in view.spaces}
    if any(package.own for package in packages.values()):
        yield from view.in_order(filters, order, among=lambda space: packages[space].own)
    for candidate in view.in_order(filters, order):
        space, pos = view.resolve(candidate[0])
        if pos not in packages[space].own and pos not in packages[space].others:
            yield candidate
    if any(package.others for package in packages.values()):
        yield from view.in_order(filters, order, among=lambda space: packages[space].others)


def read_package(space: Snapshot, folder: str) -> Package:
    placed = path_terms.find_in_folders(space.index)
    own = path_terms.find_near(space.index, folder) if placed else BitMap64()
    return Package(own, placed - own)


def _find_package(project: Project) -> str:
    """Return the nearest folder below the root that has a manifest, or else the working folder."""
    for folder in list_with_parents(project.subfolder):
        if any(os.access(f"{project.root}/{folder}/{name}", os.F_OK) for name in _MANIFESTS):
            return folder
    return project.subfolder
