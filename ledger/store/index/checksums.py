"""Notice damage to the index as it is read: a VFS that checks each page, and a seal that notices lost commits.

`index.db` and its WAL each have a `-sums` file, with a CRC-32 for each page. SQLite's own `cksumvfs` keeps the
sum inside the page, so it accepts a page that is zeroed, misplaced or stale, and it does not check the WAL.

SQLite takes a cut or damaged WAL for a shorter one, whose pages may not fit those that are in the file already.
So each commit gets a number, which is also written to the file `seal`. Whoever finds damage deletes the seal,
and an index that has none is rebuilt. Nothing here is synced: at worst, a power cut costs a rebuild.

A hook loads this module before every command, so it imports little.
"""

import os
from contextlib import suppress
from pathlib import Path
from zlib import crc32

import apsw

from ledger.errors import REPAIR, StorageError
from ledger.system.files import BINARY

PAGE_SIZE = 4096
SUMS = "-sums"
_SUM_SIZE = 4
_HEADER_SIZE = 100
_SUBPAGE_READ = apsw.SQLITE_IOCAP_SUBPAGE_READ


class IndexDamagedError(StorageError):
    """The index failed a check, and the next read or write rebuilds it. See `ledger.store.index.retry`."""

    code = "store_damaged"


def report_damage(path: Path) -> IndexDamagedError:
    """Tell every process that an index is damaged, and return the error to raise."""
    with suppress(OSError):
        os.unlink(_seal_of(path))
    return damage_error(path)


def damage_error(path: Path) -> IndexDamagedError:
    advice = "No memory is lost. Try again. If this repeats, check the disk, and " + REPAIR
    return IndexDamagedError(f"The index in {path.parent} is damaged. " + advice)


def _seal_of(path: Path) -> str:
    return str(path).removesuffix(path.name) + "seal"


def is_sealed(path: Path) -> bool:
    return os.access(_seal_of(path), os.F_OK)


def read_seal(path: Path) -> int | None:
    """Return the number of an index's latest commit, or None if the index is not to be used."""
    try:
        with open(_seal_of(path), "rb", buffering=0) as file:
            return int.from_bytes(file.read(4))
    except (FileNotFoundError, NotADirectoryError):
        return None


def write_seal(path: Path, commit: int, *, create: bool = False) -> None:
    flags = os.O_WRONLY | BINARY | (os.O_CREAT if create else 0)
    with open(os.open(_seal_of(path), flags, 0o600), "wb", buffering=0) as file:
        file.write(commit.to_bytes(4))


def open_checked(path: Path, busy_ms: int = 0) -> apsw.Connection:
    """Open an index. This, and any later statement, raises `IndexDamagedError` rather than use a damaged page."""
    sealed = read_seal(path)  # first, so that a commit in between does not look lost
    if sealed is None:
        raise damage_error(path)
    db = apsw.Connection(str(path), apsw.SQLITE_OPEN_READWRITE, CHECKING.name)
    try:
        db.set_busy_timeout(busy_ms)
        if db.pragma("user_version") < sealed:
            raise report_damage(path)
    except BaseException:
        close(db)
        raise
    return db


def close(db: apsw.Connection) -> None:
    """Close a connection. If its last checkpoint fails, the WAL stays, and nothing is lost."""
    with suppress(apsw.Error, OSError, IndexDamagedError):
        db.close()  # with `force`, apsw would print the error
    db.close(force=True)


class _Vfs(apsw.VFS):
    """It is never the default, so no other database of the process is affected."""

    def __init__(self, name: str, *, checks_reads: bool) -> None:
        self.name, self._checks_reads = name, checks_reads
        super().__init__(name, base="")

    def xOpen(self, name: str | apsw.URIFilename | None, flags: list[int]) -> apsw.VFSFile:
        if name is None or not flags[0] & (apsw.SQLITE_OPEN_MAIN_DB | apsw.SQLITE_OPEN_WAL):
            return apsw.VFSFile("", name, flags)
        return _SummedFile(name, flags, self._checks_reads)

    def xDelete(self, filename: str, syncdir: bool) -> None:
        with suppress(OSError):
            os.unlink(filename + SUMS)
        super().xDelete(filename, syncdir)


class _SummedFile(apsw.VFSFile):
    """SQLite's locks on a page cover its sum too: nobody reads a page while it is being written."""

    def __init__(self, name: str | apsw.URIFilename, flags: list[int], checks_reads: bool) -> None:
        self._name = name if isinstance(name, str) else name.filename()
        self._is_wal = bool(flags[0] & apsw.SQLITE_OPEN_WAL)
        self._checks_reads = checks_reads
        super().__init__("", name, flags)
        descriptor = os.open(self._name + SUMS, os.O_RDWR | os.O_CREAT | BINARY, 0o600)
        self._sums = open(descriptor, "r+b", buffering=0)  # noqa: SIM115 - until xClose

    def xRead(self, amount: int, offset: int) -> bytes:
        # Headers are read by themselves. So are a WAL's whole frames in recovery, where SQLite checks them.
        is_page = amount == PAGE_SIZE if self._is_wal else amount > _HEADER_SIZE
        if not is_page:
            return super().xRead(amount, offset)
        try:
            page = super().xRead(amount, offset)
        except (apsw.IOError, apsw.CorruptError):  # a bad sector
            page = b""
        if not self._checks_reads:
            return page.ljust(amount, b"\0")
        self._sums.seek(offset // PAGE_SIZE * _SUM_SIZE)
        if len(page) != PAGE_SIZE or self._sums.read(_SUM_SIZE) != crc32(page).to_bytes(_SUM_SIZE):
            raise report_damage(Path(self._name))
        return page

    def xWrite(self, data: bytes, offset: int) -> None:
        super().xWrite(data, offset)
        if len(data) == PAGE_SIZE:
            try:
                self._sums.seek(offset // PAGE_SIZE * _SUM_SIZE)
                self._sums.write(crc32(data).to_bytes(_SUM_SIZE))
            except OSError as error:
                raise apsw.IOError(str(error)) from error

    def xTruncate(self, newsize: int) -> None:
        super().xTruncate(newsize)
        self._sums.truncate(newsize // PAGE_SIZE * _SUM_SIZE)

    def xDeviceCharacteristics(self) -> int:
        """Make SQLite read long values in whole pages too."""
        return super().xDeviceCharacteristics() & ~_SUBPAGE_READ

    def xClose(self) -> None:
        self._sums.close()
        super().xClose()


CHECKING = _Vfs("memseal-index", checks_reads=True)
OVERWRITING = _Vfs("memseal-index-overwrite", checks_reads=False)
"""For copying a new index over a damaged one, since SQLite reads each page that it replaces."""
