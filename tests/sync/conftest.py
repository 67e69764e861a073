import shutil

import pytest


@pytest.fixture
def tmp_path(tmp_path_factory):
    """The same path for every test, emptied. `prepared` needs that, since stores hold absolute paths."""
    folder = tmp_path_factory.getbasetemp() / "sync"
    if folder.exists():
        shutil.rmtree(folder)
    folder.mkdir()
    return folder


@pytest.fixture
def prepared(tmp_path, machine):
    """Returns the machines that a function builds. It runs once for each name, and later tests get a copy."""

    def prepare(name, build):
        saved = tmp_path.with_name(f"prepared {name}")
        if saved.exists():
            shutil.copytree(saved, tmp_path, dirs_exist_ok=True)
        else:
            ledgers = build()
            for ledger in ledgers:
                ledger.close()
            (tmp_path / "machines").write_text("\n".join(each.data_dir.parent.name for each in ledgers))
            shutil.copytree(tmp_path, saved)
        return tuple(map(machine, (tmp_path / "machines").read_text().splitlines()))

    return prepare


@pytest.fixture
def place(tmp_path):
    return tmp_path / "place"


@pytest.fixture
def memseal(tmp_path, capsys):
    """Runs a command for a machine, and returns what it prints."""
    from ledger.cli.app import run

    def command(who, *args, status=0):
        capsys.readouterr()
        folders = ["--data-dir", tmp_path / who / "data", "--key-dir", tmp_path / who / "keys"]
        assert run([str(arg) for arg in (*args, *folders)]) == status
        printed = capsys.readouterr()
        return printed.out + printed.err if status else printed.out

    return command
