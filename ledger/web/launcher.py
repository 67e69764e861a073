"""Opens the viewer's link in a browser, and keeps it off the command line, which other accounts can read.

The browser gets a private file that leads to the link. It lies in the home folder, because a browser that is installed
as a snap can read neither hidden folders nor the temporary one. The viewer deletes it once the link is opened.
"""

import html
import webbrowser
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

from ledger.system.files import remove, replacing


def open_in_browser(link: str) -> None:
    port, is_open = urlsplit(link).port, False
    page = f'<!doctype html><meta http-equiv="refresh" content="0;url={html.escape(link)}">'
    with suppress(webbrowser.Error, OSError, RuntimeError):  # the link is printed too
        path = _find_file(port)
        remove(path)  # or the new file would get its permissions
        with replacing(path) as file:
            file.write(page.encode())
        is_open = webbrowser.open(path.as_uri())
    if not is_open:
        remove_file(port)


def remove_file(port: int | None) -> None:
    with suppress(OSError, RuntimeError):
        remove(_find_file(port))


def _find_file(port: int | None) -> Path:
    return Path.home() / f"memseal-viewer-{port}.html"
