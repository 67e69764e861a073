"""Renders a page's values as HTML. Jinja escapes every value, and no template switches that off."""

import re
from collections.abc import Mapping
from datetime import datetime
from importlib.resources import files
from urllib.parse import urlencode

from jinja2 import Environment, PackageLoader
from markupsafe import Markup

from ledger.errors import Command, MemsealError, Message, run
from ledger.memory.validation import TYPES
from ledger.proof.verifier.browser import page_source
from ledger.system.hints import command_line
from ledger.system.paths import StorePaths
from ledger.web.lists import turn_page

# The commands that have an equivalent page, with that page's path and title.
_PAGES: dict[Command, tuple[str, str]] = {
    ("audit",): ("audit", "Audit"),
    ("recall",): ("", "Memories"),
    ("scan",): ("secrets", "Secrets"),
    ("trust", "list"): ("signers", "Signers"),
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
    "session": "the session",
    "id": "the id",
    "since": "From",
    "until": "Until",
    "query": "the search",
    "cursor": "this link",
    "extends": "the earlier checkpoint",
    "everyone": "other people's logs",
}
_QUOTED = r"""(?<!\w)'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_ID = r"(?:mem_[0-9a-f]{8,16}|#\d+)@[0-9a-f]+|mem_[0-9a-f]{8,16}"
_CODE_ID_OR_QUOTE = re.compile(rf"`([^`]+)`|(?<!\w)({_ID})(?![\w@])|(?!'(?:{_ID})')({_QUOTED})")
_COMMAND = Markup('<code>{0}</code> <button type="button" class="quiet" data-copy="{0}" hidden>Copy</button>')
_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")


def load_assets() -> dict[str, tuple[str, str]]:
    """Return each static file's text and media type."""
    static = files("ledger.web") / "static"
    return {
        "viewer.css": (load_styles(), "text/css"),
        "viewer.js": ((static / "viewer.js").read_text(encoding="utf-8"), "text/javascript"),
        "icon.svg": (page_source("logo.svg"), "image/svg+xml"),
    }


def load_styles() -> Markup:
    layout = (files("ledger.web") / "static" / "viewer.css").read_text(encoding="utf-8")
    return Markup(page_source("base.css") + layout)


def load_templates(base: str, paths: StorePaths) -> Environment:
    def url(path: str = "", fields: Mapping[str, str] | None = None, /, **changes: str | None) -> str:
        given = urlencode({name: value for name, value in {**(fields or {}), **changes}.items() if value})
        return f"{base}/{path}?{given}" if given else f"{base}/{path}"

    def step(command: Command, id: str | None) -> str:
        if page := _PAGES.get(command[:2]) or _PAGES.get(command[:1]):
            return Markup('open <a href="{}">{}</a>').format(url(page[0]), page[1])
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

    def prose(text: str | MemsealError, id: str | None = None) -> str:
        """Word a message for this page. `id` stands in for a command's `ID`."""
        message = text.message if isinstance(text, MemsealError) else Message(text)
        return message.for_person(_LABELS).render(lambda command: step(command, id), mark_up)

    loader = PackageLoader("ledger.web")
    env = Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True, auto_reload=False)
    env.globals |= {"url": url, "logo": Markup(page_source("logo.svg")), "TYPES": TYPES, "run": run}
    env.globals |= {"base": base, "turn_page": turn_page}
    env.filters |= {"when": _format_date, "counted": _count, "memories": count_memories, "prose": prose}
    return env


def _format_date(time: str) -> str:
    at = datetime.fromisoformat(time)
    return f"{at.day} {_MONTHS[at.month - 1]} {at.year}, {at:%H:%M}"


def _count(number: int, one: str, many: str = "") -> str:
    return f"{number:,} {one if number == 1 else many or one + 's'}"


def count_memories(number: int) -> str:
    return _count(number, "memory", "memories")
