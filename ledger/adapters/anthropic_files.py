"""The memory tool's files, as keyed values. The errors read as those of the SDK's own tool, which models know.

A file's key is its path, and its value its text. A folder is whatever has keys below it. One that has become empty is
kept by a key that ends in a slash.
"""

import json
import re
from typing import NamedTuple

from anthropic.lib.tools import ToolError

from ledger.api import KeyedItem, Ledger, NewItem

ROOT = "/memories"
_MAX_NAME_BYTES = 255
_UNSHOWN = re.compile(r"[\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
"""Control characters, line breaks, marks that reorder text, and lone surrogates."""

Names = tuple[str, ...]


class Path(NamedTuple):
    given: str
    names: Names

    def refuse(self, cause: str, detail: str = "") -> ToolError:
        relative = _UNSHOWN.sub("\ufffd", self.given.removeprefix(ROOT).lstrip("/"))
        return ToolError(f"memory: {cause}: {json.dumps(relative, ensure_ascii=False)}{detail}")

    def refuse_form(self, detail: str = "") -> ToolError:
        return self.refuse("not a path this module accepts", detail)


def check_start(given: str) -> str:
    if not given.startswith(ROOT):
        raise ToolError(f"Path must start with {ROOT}, got: {given}")
    return given


def parse_path(given: str) -> Path:
    """Resolve `.` and `..`. No name of the result is empty or has a slash, so its key lies under the root."""
    path, names = Path(check_start(given), ()), list[str]()
    for name in given.removeprefix(ROOT).split("/"):
        if name == "..":
            if not names:
                raise path.refuse("path leads outside the root")
            names.pop()
        elif name not in ("", "."):
            names.append(name)
    if any(map(_UNSHOWN.search, names)):
        raise path.refuse_form(". the name has a character that cannot be shown")
    if any(len(name.encode()) > _MAX_NAME_BYTES for name in names):
        raise path.refuse_form()
    return Path(given, tuple(names))


class Files:
    """Each change is one commit, which fails with the code `not_confirmed` if another got in first."""

    def __init__(self, ledger: Ledger, prefix: str) -> None:
        self._ledger = ledger.for_agent()
        self._unshown = self._ledger.without_receipts()
        self._root = prefix.removesuffix("/") + ROOT + "/"

    def _to_key(self, names: Names) -> str:
        return self._root + "/".join(names)

    def _to_folder(self, names: Names) -> str:
        return self._to_key((*names, ""))

    def _to_names(self, key: str) -> Names:
        return tuple(key.removeprefix(self._root).split("/"))

    def find(self, path: Path, *, is_shown: bool = False) -> KeyedItem | None:
        """Return the file. With `is_shown`, the read has a receipt."""
        ledger = self._ledger if is_shown else self._unshown
        item = ledger.get_item(self._to_key(path.names)) if path.names else None
        if item and not isinstance(item["value"], str):
            raise path.refuse("not a regular file")
        return item

    def is_folder(self, path: Path) -> bool:
        return not path.names or bool(self._unshown.items(self._to_folder(path.names), limit=1))

    def list_sizes(self, folder: Path, depth: int) -> list[tuple[Names, int | None]]:
        """Return what lies so deep below a folder and is not hidden, in order. A folder has no size."""
        start, found = len(folder.names), dict[Names, int | None]()

        def add(item: KeyedItem) -> bool:
            """Add a key's folders and its file. Return whether the file is listed, and so belongs in the receipt."""
            names = self._to_names(item["key"])
            for end in range(start + 1, start + depth + 1):
                if not names[end - 1] or names[end - 1].startswith("."):
                    break
                if end == len(names):
                    found[names] = len(str(item["value"]).encode())
                    return True
                found[names[:end]] = None
            return False

        self._ledger.items(self._to_folder(folder.names), where=add)
        return sorted(found.items())

    def create(self, path: Path, text: str) -> None:
        free = self._require_free(path)
        self._ledger.put_many([{"key": self._to_key(path.names), "value": text}], expect=free)

    def rewrite(self, file: KeyedItem, text: str) -> None:
        self._ledger.put_many([{"key": file["key"], "value": text}], expect={file["key"]: file["id"]})

    def remove(self, path: Path) -> bool:
        """Delete a file or a folder. Return False if there is none."""
        if held := self._list_held(path):
            self._replace(held, self._keep_parent(path, held), {})
        return bool(held)

    def clear(self) -> None:
        self._ledger.put_many([], delete=self._ledger.keys(self._root))

    def move(self, source: str, destination: str) -> None:
        """Of several faults, it names the one that the SDK's tool would."""
        source, destination = check_start(source), check_start(destination)
        old = parse_path(source)
        if not (held := self._list_held(old)):
            raise old.refuse("no such file or directory")
        new = parse_path(destination)
        free = self._require_free(new)
        if new.names[: len(old.names)] == old.names:
            raise new.refuse("file system error (EINVAL)")
        start, target = self._to_key(old.names), self._to_key(new.names)
        moved: list[NewItem] = [
            {"key": target + item["key"].removeprefix(start), "value": item["value"]} for item in held
        ]
        self._replace(held, moved + self._keep_parent(old, held), free)

    def _replace(self, held: list[KeyedItem], items: list[NewItem], free: dict[str, str | None]) -> None:
        versions = {item["key"]: item["id"] for item in held}
        self._ledger.put_many(items, delete=versions, expect=free | versions)

    def _list_held(self, path: Path) -> list[KeyedItem]:
        """Return the file at a path, or all that is in the folder there."""
        if not path.names:
            raise path.refuse_form()
        self._require_folders(path)
        return self._unshown.items(self._to_key(path.names))

    def _keep_parent(self, path: Path, going: list[KeyedItem]) -> list[NewItem]:
        parent = self._to_folder(path.names[:-1])
        stays = parent == self._root or len(self._unshown.items(parent, limit=len(going) + 1)) > len(going)
        return [] if stays else [{"key": parent, "value": None}]

    def _require_folders(self, path: Path) -> list[str]:
        """Refuse a path that leads through a file. Return the keys that such a file would have."""
        keys = [self._to_key(path.names[:end]) for end in range(1, len(path.names))]
        if any(map(self._unshown.get_item, keys)):
            raise path.refuse("not a directory")
        return keys

    def _require_free(self, path: Path) -> dict[str, str | None]:
        """Refuse a path where nothing can be created. Return the keys that must still have no value at the commit."""
        keys = self._require_folders(path)
        if self.find(path) or self.is_folder(path):
            raise path.refuse("already exists")
        return dict.fromkeys([*keys, self._to_key(path.names)])
