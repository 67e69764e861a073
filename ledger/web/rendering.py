"""Renders a page's values as HTML. Jinja escapes every value, and no template switches that off."""

from collections.abc import Mapping
from datetime import datetime
from importlib.resources import files
from urllib.parse import urlencode

from jinja2 import Environment, PackageLoader
from markupsafe import Markup

from ledger.errors import Command, MemsealError, Message, run
from ledger.memory.validation import TYPES
from ledger.system.hints import command_line
from ledger.system.paths import StorePaths
from ledger.verifier.browser import page_source

# The commands that have an equivalent page, with that page's path and title.
_PAGES: dict[Command, tuple[str, str]] = {
    ("audit",): ("audit", "Audit"),
    ("recall",): ("", "Memories"),
    ("trust", "list"): ("signers", "Signers"),
}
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

    def step(command: Command) -> str:
        if page := _PAGES.get(command[:2]) or _PAGES.get(command[:1]):
            return Markup('open <a href="{}">{}</a>').format(url(page[0]), page[1])
        return Markup("run <code>{}</code>").format(command_line(command, paths))

    def prose(text: str | MemsealError) -> str:
        return (text.message if isinstance(text, MemsealError) else Message(text)).render(step, _mark_code)

    loader = PackageLoader("ledger.web")
    env = Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True, auto_reload=False)
    env.globals |= {"url": url, "logo": Markup(page_source("logo.svg")), "TYPES": TYPES, "run": run}
    env.filters |= {"when": _format_date, "counted": _count, "prose": prose}
    return env


def _format_date(time: str) -> str:
    at = datetime.fromisoformat(time)
    return f"{at.day} {_MONTHS[at.month - 1]} {at.year}, {at:%H:%M}"


def _count(number: int, one: str, many: str = "") -> str:
    return f"{number:,} {one if number == 1 else many or one + 's'}"


def _mark_code(sentence: str) -> Markup:
    """Escape the text, and show what is between backticks as code."""
    parts = enumerate(sentence.split("`"))
    return Markup().join(Markup("<code>{}</code>").format(part) if at % 2 else part for at, part in parts)
