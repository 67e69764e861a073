"""Rewords the library's messages, which speak to a program, for a person at a form."""

import re

# Applied in order.
_REWORDINGS = {
    r"`cursor` is not from.*": "This link to a later page is not valid. Start from the first page.",
    r"(Wrong `params`|The statement has the parameter).*": "The statement has a placeholder. Type its value instead.",
    r"query takes one statement.*": "Run one statement at a time.",
    r"query only reads": "This page only reads",
    r"Change memories with remember, deprecate or forget": "Change a memory on its own page",
    r"add --all for other people's logs": "add other people's logs",
    r" ?If this repeats one of these.*?do nothing\.": "",
    r" ?Pass (?:the text to store|a memory's id|the whole `checkpoint`)[^.]*\.": "",
    r"this reply depends": "this page depends",
    r"Pass one of these": "Open one of these",
    r"Pass (?=a file|only)": "Give ",
    r"Supersede that one": "Replace that one",
    r"in `(tags|category|project)`, so": r"in the \1, so",
    r"in `when`, so": "in a pattern, so",
    r"`content`": "The text",
    r"`(mistake|correction|lesson|category|project|type|tag|session|id)`": r"The \1",
    r"`tags`": "A tag",
    r"`when` patterns": "patterns",
    r"`when`": "A pattern",
    r"`since`": "From",
    r"`until`": "Until",
    r"`query`": "The search",
    r"`extends`": "The earlier checkpoint",
}
QUOTED = r"""(?<!\w)'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""


def reword(text: str) -> str:
    """Return the text for a person. What it quotes is the user's own, and stays as it is."""
    for pattern, words in _REWORDINGS.items():
        quotes = [found.span() for found in re.finditer(QUOTED, text)]
        for found in reversed(list(re.finditer(pattern, text, re.DOTALL))):
            if not any(start < found.start() < end for start, end in quotes):
                text = text[: found.start()] + found.expand(words) + text[found.end() :]
    return text
