"""Secrets that are known by the syntax around them: a URL, an HTTP header or a command's flag."""

import re
from collections.abc import Callable, Iterator
from functools import cache
from typing import NamedTuple

from ledger.memory.screening.values import VALUE, Secret, Shape, find_shape, is_literal, trim


def _judge_url(found: re.Match[str], value: str) -> str | None:
    """A development database often has its user's name, or another plain word, as its password."""
    is_local = re.match(
        r"(?:localhost|127\.0\.0\.1|\[::1\]|tcp\((?:localhost|127\.))(?![a-z.-])",
        found.string[found.end() - 1 : found.end() + 20],
    )
    user = found[0].removeprefix("://").partition(":")[0]
    return None if value == user or (is_local and find_shape(value) is Shape.WORD) else "url-password"


def _judge_header(found: re.Match[str], value: str) -> str | None:
    return "secret" if find_shape(value) in (Shape.RANDOM, Shape.HEX, Shape.MIXED) else None


def _judge_flag(found: re.Match[str], value: str) -> str | None:
    is_port = re.fullmatch(r"\d{1,5}(?::\d{1,5})*", value)
    return None if is_port else "password"


class Rule(NamedTuple):
    cues: tuple[str, ...]
    """Every match has one of these, in lower case. Each lies within one word and the spaces around it."""
    pattern: str
    """The suspected value is its group `bare`, or else `quoted`."""
    judge: Callable[[re.Match[str], str], str | None]
    needs: tuple[str, ...] = ("",)
    """Every match has one of these too."""


_RULES = (
    Rule(
        ("@",),
        r"(?:://[^\s/:@]{0,100}+|\b\w{1,40}+(?=:[^\s/]{1,200}@tcp\()):(?!\d{1,5}[/?#])"
        r"(?P<bare>[^\s/]{1,200}|[^\s@]{1,200})@[\w\[$]",
        _judge_url,
        ("://", "@tcp("),
    ),
    Rule(("@",), r"://(?P<bare>[A-Za-z0-9]{32,200}+):?@", lambda found, value: "url-password"),
    Rule(  # AWS's secret key has no prefix, but comes after its id
        ("akia", "asia"),
        r"A[KS]IA[A-Z0-9]{16}\b(?s:.{1,80}?)(?<![\w+/])(?P<bare>[A-Za-z0-9+/]{40})(?![\w+/])",
        lambda found, value: "aws-key",
    ),
    Rule(
        ("bearer ", "basic "),
        r"\b(?:[Bb]earer |Basic (?=[A-Za-z0-9+/=]++(?![.-])))(?P<bare>[\w+/=.~|-]{12,}+)",
        _judge_header,
    ),
    Rule(
        ("chpasswd",),
        r"echo [\"']?[\w.-]++:(?P<bare>[^\s\"']{4,200}+)[\"']? ?\| ?(?:sudo )?chpasswd",
        _judge_flag,
    ),
    Rule(("sqlplus",), r"sqlplus (?:-\w++ )*+\w++/(?P<bare>[^\s@]{4,200}+)", _judge_flag),
    Rule((" -u ",), rf" -u [\w.@-]++ -[pP] {VALUE}", _judge_header, (" -p ",)),
    Rule(
        (" -p", " -u", " -a ", " -w ", " --user ", "identified"),
        r"(?:\b(?:(?:mysql|mariadb)\w{0,5}\b[^\n]{0,200}? -p|redis-cli\b[^\n]{0,200}? -a "
        r"|ldap[a-z]{3,6}\b[^\n]{0,200}? -w |(?:7z|unzip|zip)\b[^\n]{0,200}? (?:-p(?! )|-P )"
        r"|(?:sshpass|mongo\w{0,7}|sqlcmd|(?:docker|podman|az|oc|registry) login)\b[^\n]{0,200}? -[pP] ?"
        r"|curl\b[^\n]{0,200}? (?:-u ?|--user )[\"']?[^\s:]{1,100}:)"
        rf"|(?i:identified by )(?=['\"])){VALUE}",
        _judge_flag,
        (
            "sql",
            "mariadb",
            "redis-cli",
            "ldap",
            "7z",
            "zip",
            "sshpass",
            "mongo",
            " login",
            "curl",
            "identified",
        ),
    ),
)
_CUES = tuple({cue: None for rule in _RULES for cue in rule.cues})


@cache
def _compile(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.ASCII)


def has_syntax_cue(lower: str) -> bool:
    return any(cue in lower for cue in _CUES)


def find_by_syntax(text: str, lower: str) -> Iterator[Secret]:
    """Apply each rule that has one of its cues in `lower`, the text in lower case."""
    cues = {cue for cue in _CUES if cue in lower}
    if not cues:
        return
    for rule in _RULES:
        if cues.isdisjoint(rule.cues) or not any(piece in lower for piece in rule.needs):
            continue
        for found in _compile(rule.pattern).finditer(text):
            group = "bare" if found["bare"] else "quoted"
            value = trim(found[group]) if group == "bare" else found[group]
            if is_literal(value, quoted=group == "quoted") and (kind := rule.judge(found, value)):
                yield Secret(found.start(group), found.start(group) + len(value), kind)
