"""The verifier as one web page. Its scripts, in page/, are a second implementation of docs/formats.md."""

import base64
import hashlib
from importlib.resources import files
from string import Template

SCRIPTS = (
    "bytes",
    "json",
    "tree",
    "notes",
    "records",
    "bundle",
    "stamps",
    "events",
    "verify",
    "together",
    "lists",
    "view",
)


def page_source(name: str) -> str:
    return (files("ledger.proof.verifier") / "page" / name).read_text(encoding="utf-8")


def page() -> str:
    """Return the whole page. Its policy allows this one script and style, by hash, and no connection."""
    script = '"use strict";\n' + "\n".join(page_source(f"{name}.js") for name in SCRIPTS)
    style = page_source("base.css") + page_source("page.css")
    policy = (
        f"default-src 'none'; script-src {allow(script)}; style-src {allow(style)}; "
        "base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'"
    )
    template = Template(page_source("page.html"))
    return template.substitute(policy=policy, script=script, style=style, logo=page_source("logo.svg"))


def allow(text: str) -> str:
    """Return the Content-Security-Policy source that allows exactly this inline script or style."""
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
