"""Renders a page's values as HTML. Jinja escapes every value, and no template switches that off."""

import json
import re
from collections.abc import Mapping
from datetime import datetime
from functools import partial
from importlib.resources import files
from urllib.parse import urlencode

from jinja2 import Environment, PackageLoader, pass_context
from jinja2.runtime import Context
from markupsafe import Markup

from ledger.errors import Command, MemsealError, Message, run
from ledger.memory.validation import TYPES
from ledger.proof.verifier.browser import page_source
from ledger.system.hints import command_line
from ledger.system.paths import StorePaths
from ledger.web.lists import KINDS, PAGE_SIZE
from ledger.web.pager import START, read_page_number
from ledger.web.results import QUEUES

# The commands that have an equivalent page: its path, its title, and what to do for a person who is on it.
_PAGES: dict[Command, tuple[str, str, str]] = {
    ("audit",): ("audit", "Audit", "read the findings below"),
    ("project", "list"): ("projects", "Projects", "see the list below"),
    ("recall",): ("", "Memories", "use the search box"),
    ("scan",): ("secrets", "Secrets", "use the list and its buttons here"),
    ("trust", "list"): ("signers", "Signers", "see the list below"),
}
# What the forms call the library's arguments.
_LABELS = {
    **{
        name: f"the {name}"
        for name in ("mistake", "correction", "lesson", "category", "project", "type", "tag")
    },
    "content": "the text",
    "tags": "the field Tags",
    "cues": "the field Cues",
    "when": "the field Patterns",
    "expires": "the field Expires",
    "asOf": "the date to look back to",
    "prefix": "the key prefix",
    "session": "the session",
    "id": "the id",
    "since": "From",
    "until": "Until",
    "query": "the search",
    "cursor": "this link",
    "extends": "the earlier checkpoint",
    "everyone": "a tick at “Add other people's logs”",
}
_QUOTED = r"""(?<!\w)'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_ID = r"(?:mem_[0-9a-f]{8,16}|#\d+)@[0-9a-f]+|mem_[0-9a-f]{8,16}"
_CODE_ID_OR_QUOTE = re.compile(rf"`([^`]+)`|(?<!\w)({_ID})(?![\w@])|(?!'(?:{_ID})')({_QUOTED})")
_COMMAND = Markup('<code>{0}</code> <button type="button" class="quiet" data-copy="{0}" hidden>Copy</button>')
_SCRIPTS = ("viewer.js", "editor.js")
_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")


def load_assets() -> dict[str, tuple[str, str]]:
    """Return each static file's text and media type."""
    static = files("ledger.web") / "static"
    return {
        "viewer.css": (load_styles(), "text/css"),
        **{name: ((static / name).read_text(encoding="utf-8"), "text/javascript") for name in _SCRIPTS},
        "icon.svg": (page_source("logo.svg"), "image/svg+xml"),
    }


def load_styles() -> Markup:
    layout = (files("ledger.web") / "static" / "viewer.css").read_text(encoding="utf-8")
    return Markup(page_source("base.css") + layout)


def load_templates(base: str, paths: StorePaths) -> Environment:
    def url(path: str = "", fields: Mapping[str, str] | None = None, /, **changes: str | None) -> str:
        given = urlencode({name: value for name, value in {**(fields or {}), **changes}.items() if value})
        return f"{base}/{path}?{given}" if given else f"{base}/{path}"

    def step(command: Command, id: str | None, here: str | None) -> str:
        if page := _PAGES.get(command[:2]) or _PAGES.get(command[:1]):
            path, title, advice = page
            return advice if path == here else Markup('open <a href="{}">{}</a>').format(url(path), title)
        if command[:3] == ("export", "--id", "ID"):
            return "open it and press Export"
        words = tuple(id if id and word == "ID" else word for word in command)
        return "run " + _COMMAND.format(command_line(words, paths))

    def mark_up(text: str) -> Markup:
        """Escape the text. Show what is between backticks as code, and link each memory's id.

        What it quotes stays text, or a tag could pose as a command to copy.
        """
        pieces = _CODE_ID_OR_QUOTE.split(text)
        marked = Markup.escape(pieces[0])
        for code, id, quote, after in zip(*(pieces[at::4] for at in range(1, 5)), strict=True):
            if id:
                marked += Markup('<a href="{}"><code>{}</code></a>').format(url("memory", id=id), id)
            elif code:
                markup = _COMMAND if code.startswith("memseal ") else Markup("<code>{}</code>")
                marked += markup.format(code)
            marked += (quote or "") + after
        return marked

    @pass_context
    def prose(page: Context, text: str | MemsealError, id: str | None = None) -> str:
        """Word a message for this page. `id` stands in for a command's `ID`."""
        message = text.message if isinstance(text, MemsealError) else Message(text)
        return message.for_person(_LABELS).render(
            lambda command: step(command, id, page.get("path")), mark_up
        )

    loader = PackageLoader("ledger.web")
    env = Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True, auto_reload=False)
    env.globals |= {"url": url, "logo": Markup(page_source("logo.svg")), "TYPES": TYPES, "run": run}
    env.globals |= {
        "base": base,
        "PAGE_SIZE": PAGE_SIZE,
        "QUEUES": QUEUES,
        "KINDS": KINDS,
        "START": START,
        "read_page_number": read_page_number,
    }
    env.filters |= {"when": _format_date, "counted": count_of, "memories": count_memories, "prose": prose}
    env.filters["json"] = partial(json.dumps, ensure_ascii=False)
    return env


def _format_date(time: str) -> str:
    at = datetime.fromisoformat(time)
    return f"{at.day} {_MONTHS[at.month - 1]} {at.year}, {at:%H:%M}"


def count_of(number: int, one: str, many: str = "") -> str:
    return f"{number:,} {one if number == 1 else many or one + 's'}"


def count_memories(number: int) -> str:
    return count_of(number, "memory", "memories")
