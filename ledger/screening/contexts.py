"""Secrets that are known by what stands around them: a name, a URL, a header or a command's flag."""

import re
from collections.abc import Callable, Iterator
from functools import cache
from typing import NamedTuple

from ledger.screening.values import is_key, is_literal, is_name, is_password, looks_made_up

# Unquoted, a value runs to a space, or to the separator before the next `name=`.
_VALUE = (
    r"""(?:\\?(?P<quote>["'`])(?P<quoted>(?:(?!\\?(?P=quote))[^\n]){1,500}+)\\?(?P=quote)"""
    r"""|(?P<bare>(?:[^\s"'`,;&]|[,;&](?![\s"'`&]|(?:[A-Z]\w{0,20} )?[\w.-]{1,30}[=:]|\Z)){1,500}+))"""
)
_PASSWORD = (
    r"pass(?:word|wd|phrase|code|wort)|(?:(?<![a-z])|require|store|key)pass"
    r"|(?-i:(?<=[a-z])Pass)|(?<![a-z])(?:pwd?|psk)"
)
_KEY = (
    r"secret|(?<!publickey)token|cred(?:entials?|s)|(?<![a-z])auth|[?&]sig|[?&]key|sess(?:ion_?)?id"
    r"|(?:api|access|account|app|auth|client|encryption|license|master|private|service|subscription|[_-]signing)"
    r"[_ .-]?key|(?P<any>(?-i:(?<=[A-Z0-9])(?<!PUBLIC)(?<!PUB)(?<!ABLE)(?<!CACHE)(?<!SITE)_KEY))"
)
_SUFFIX = r"(?:[_.-]?(?:key|base|data|value|\d)){0,2}(?P<more>(?:_[a-z]{2,20}){1,3})?"
_NOT_THE_VALUE = (
    r"(?i).*_(?:id|name|file|path|dir|ur[il]|host|type|hash|digest|sha|ref|arn|header|prefix|version|method)$"
)
_NAME = rf"(?P<name>(?:(?P<password>{_PASSWORD})|{_KEY}){_SUFFIX})"
_OPERATOR = (
    r"""(?P<tight>=|>(?=[^<\s]{1,200}</))"""
    r"""|[\\"'`*\]]{0,2}(?:: &?\w{1,10}(?= = ))?[ \t]{0,20}(?::=|[=-]>|[=:])\**[ \t]{0,20}+(?!\r?\n)"""
    r"""|["'], ?(?=["'])|\s{1,40}value: |(?P<below>\**:?\** {0,3}\r?\n\s{0,40}(?:```\w{0,10}\s{1,40}|[-*] )?)| """
)
# "The password for the replica is ...". The lookahead passes over plain words, so that the search goes on.
_SENTENCE = (
    r"s?,?(?: [^\s]{0,40}[^\s.;!?]){0,8}?(?::| (?:is|ist|are|was|to|now|/):?) "
    r"""(?=["'`]|\S{0,40}(?:\d|(?-i:[a-z][A-Z]))|(?:[a-z]{1,20}-){3})"""
)


def _judge_assignment(found: re.Match[str], value: str) -> str | None:
    name, has_sign = found["name"], bool(re.search("[=:]", found["operator"])) and not found["below"]
    if re.match(_NOT_THE_VALUE, name) or (found["below"] and re.search(r"[=:]|^\w+\.\w+$", value)):
        return None
    # In these forms even a plain word is the value. In code, `f(password=args_pw)` passes a variable.
    is_argument = found["bare"] and re.match(
        r"[a-z_]++[),]", found.string[found.start("bare") : found.end() + 1]
    )
    is_stated = (found["tight"] or (name.isupper() and has_sign)) and not is_argument and not found["more"]
    if not found["password"]:
        is_word = is_stated and name.isupper() and name != "AUTH" and not found["any"] and len(value) >= 8
        is_secret = is_key(value, 20 if found["any"] else 10) or (
            is_word and value.isalnum() and not value.isdecimal()
        )
        return "secret" if is_secret else None
    if name.lower() == "pass" and not has_sign:  # the verb
        return None
    is_quoted = found["quote"] in ("'", '"') and (has_sign or found["operator"] + found["quote"] == " '")
    is_plain = (is_stated or (is_quoted and not found["more"])) and (
        " " not in value or "phrase" in name.lower()
    )
    is_number = has_sign and not found["more"] and value.isdecimal() and len(value) >= 6
    return "password" if is_plain or is_number or is_password(value) else None


def _judge_sentence(found: re.Match[str], value: str) -> str | None:
    name = found["name"].lower()
    if (
        found["more"]
        or found["any"]
        or name in ("pass", "auth")
        or re.fullmatch(r"[0-9a-f-]{36}|[A-Z]+-\d+", value)
    ):
        return None
    if re.fullmatch(
        r"[0-9a-f]{7,12}|[0-9a-f]{40}|[0-9a-f]{64}", value
    ):  # a hash, unless a key is said to be it
        is_said = (
            ("key" in name or "secret" in name)
            and found[0].rstrip("\"'`.").endswith(value)
            and " is " in found[0]
        )
        return (
            "secret"
            if is_said and len(value) > 12 and not re.search("hash|digest|sha|commit|print", found[0], re.I)
            else None
        )
    if found["password"] or name in ("credentials", "creds"):
        return "password" if is_password(value) else None
    return "secret" if is_key(value, 20) else None


class Rule(NamedTuple):
    cues: tuple[str, ...]
    """Every match has one of these, in lower case."""
    pattern: str
    """The suspected value is its group `bare`, or else `quoted`."""
    judge: Callable[[re.Match[str], str], str | None]


_NAMES = ("pass", "pw", "secret", "token", "cred", "psk", "auth", "sig=", "key", "sess")
RULES = (
    Rule(
        ("://", "@tcp("),
        r"(?:://[^\s/:@]{0,100}+|\b\w{1,40}+(?=:[^\s/]{1,200}@tcp\()):(?!\d{1,5}[/?#])"
        r"(?P<bare>[^\s/]{1,200}|[^\s@]{1,200})@[\w\[$]",
        lambda found, value: "url-password",
    ),
    Rule(("://",), r"://(?P<bare>[A-Za-z0-9]{36,200}+):?@", lambda found, value: "url-password"),
    Rule(_NAMES, rf"(?i){_NAME}(?P<operator>{_OPERATOR}){_VALUE}", _judge_assignment),
    Rule(_NAMES, rf"(?i){_NAME}{_SENTENCE}{_VALUE}", _judge_sentence),
    Rule(
        (" as pass", " as the pass"),
        r"(?<!\S)[`'\"]?(?P<bare>[^\s`'\"]{6,100}+)[`'\"]? as (?:the )?pass",
        lambda found, value: "password" if is_password(value) else None,
    ),
    Rule(  # AWS's secret key has no prefix, but comes after its id
        ("akia", "asia"),
        r"A[KS]IA[A-Z0-9]{16}\b(?s:.{1,80}?)(?<![\w+/])(?P<bare>[A-Za-z0-9+/]{40})(?![\w+/])",
        lambda found, value: "aws-key",
    ),
    Rule(
        ("bearer ", "basic "),
        r"\b(?:[Bb]earer |Basic (?=[A-Za-z0-9+/=]++(?![.-])))(?P<bare>[\w+/=.~|-]{12,}+)",
        lambda found, value: "secret" if looks_made_up(value) and not is_name(value) else None,
    ),
    Rule(
        (" -p", " -u", " -a ", " --user ", "identified by"),
        r"(?:\b(?:(?:mysql|mariadb)\w{0,5}\b[^\n]{0,200}? -p|redis-cli\b[^\n]{0,200}? -a "
        r"|(?:sshpass|mongosh|sqlcmd|(?:docker|podman|az|registry) login)\b[^\n]{0,200}? -[pP] ?"
        r"|curl\b[^\n]{0,200}? (?:-u ?|--user )[^\s:]{1,100}:)"
        rf"|(?i:identified by )(?=['\"])){_VALUE}",
        lambda found, value: None if re.fullmatch(r"\d{1,5}(?::\d{1,5})*", value) else "password",
    ),
)
CUES = tuple({cue: None for rule in RULES for cue in rule.cues})


@cache
def _compile(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.ASCII)


def find_by_context(text: str, cues: set[str]) -> Iterator[tuple[int, int, str]]:
    """Apply each rule that has one of these cues."""
    for rule in RULES:
        at = 0
        while not cues.isdisjoint(rule.cues) and (found := _compile(rule.pattern).search(text, at)):
            group = "bare" if found["bare"] else "quoted"
            start, value = found.start(group), found[group]
            if group == "bare":
                value = value.partition("</")[0].rstrip(".:?\\]}" if "(" in value else ".:?\\]})")
            kind = rule.judge(found, value) if is_literal(value, quoted=group == "quoted") else None
            if kind:
                yield start, start + len(value), kind
            # A rejected value may be the next name, as in "secret: token=...".
            at = found.end() if kind else max(start, found.start() + 1)
