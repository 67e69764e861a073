"""Find suspected secrets in text. docs/secrets.md lists what counts.

Every repeat in a pattern is bounded or possessive, and starts at a boundary, so matching is linear in the text.
A pattern is compiled and tried only if the text has one of its cues, so ordinary text costs a few scans.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from typing import Any, NamedTuple

FREE_TEXT = ("content", "tags", "category", "project", "details", "when")
"""The members of a memory that are screened."""


class Secret(NamedTuple):
    start: int
    end: int
    kind: str


# The formats that issuers document. `@` stands for a letter or digit, `%` for one of those, `_` or `-`.
_TOKENS = {
    "anthropic-key": r"sk-ant-%{20,}+",
    "openai-key": r"sk-(?:proj|svcacct|admin|or-v1)-%{20,}+",
    "api-key": r"sk-@{32,}+|xai-@{40,}+|gsk_@{40,}+|pplx-@{40,}+|r8_@{37}|pcsk_\w{40,}+|lsv2_[ps][tk]_\w{30,}+"
    r"|tvly-%{30,}+|nvapi-%{40,}+|key-[0-9a-f]{32}|re_@{8}_@{20,}+|xkeysib-%{60,}+|[0-9a-f]{32}-us\d\d?",
    "github-token": r"gh[pousr]_@{30,}+|github_pat_\w{40,}+",
    "gitlab-token": r"gl(?:pat|ptt|dt|rt|cbt|oas|soat|ft|imt|agent)-[\w.-]{20,}+|GR1348941%{20}",
    "aws-key": r"(?:AKIA|ASIA)[A-Z0-9]{16}|ABSK[A-Za-z0-9+/=]{100,}+",
    "google-key": r"AIza%{35}|GOCSPX-%{24,}+|ya29\.[\w.-]{30,}+|1//0%{40,}+",
    "azure-key": r"[\w~.-]{3}\dQ~[\w~.-]{31,34}",
    "slack-token": r"x(?:ox[abeprs]|app)[-.][\w.-]{20,}+",
    "webhook-url": r"hooks\.slack\.com/[a-z]++/[\w/]{30,}+|discord(?:app)?\.com/api/webhooks/\d++/%{30,}+",
    "stripe-key": r"[sr]k_(?:live|test)_@{16,}+|whsec_[A-Za-z0-9+/=]{24,}+",
    "npm-token": r"npm_@{36}",
    "pypi-token": r"pypi-Ag%{40,}+",
    "registry-token": r"dckr_[po]at_%{20,}+|rubygems_[0-9a-f]{48}|oy2[a-z0-9]{43}|cio@{32}|AKCp@{60,}+",
    "huggingface-token": r"hf_@{30,}+",
    "sendgrid-key": r"SG\.%{16,}+\.%{30,}+",
    "twilio-key": r"SK[0-9a-f]{32}",
    "telegram-token": r"(?:bot)?\d{8,10}:AA%{32,33}",
    "discord-token": r"[MNO]%{23,27}\.%{6}\.%{27,40}",
    "shop-token": r"shp(?:at|ca|pa|ss)_[0-9a-fA-F]{32}|sq0(?:atp|csp)-%{22,}+|EAA@{60,}+",
    "cloud-token": r"do[opr]_v1_[0-9a-f]{64}|dapi[0-9a-f]{32}|fo1_%{40,}+|nfp_@{36}|rnd_@{24,}+|HRKU-%{30,}+"
    r"|sbp_[0-9a-f]{40}|sb_secret_%{20,}+|pscale_[a-z]++_[\w.=-]{30,}+|pul-[0-9a-f]{40}|tskey-%{20,}+"
    r"|@{14}\.atlasv1\.%{50,}+",
    "vault-token": r"hv[sbr]\.%{24,}+|dp\.(?:pt|st|sa|ct)\.[\w.-]{40,}+|ops_eyJ[A-Za-z0-9+/=_-]{60,}+",
    "service-token": r"lin_api_@{40}|ntn_@{40,}+|secret_@{43}|ATATT3[\w=-]{60,}+|figd_%{30,}+|PMAK-[0-9a-f-]{50,}+"
    r"|pat@{14}\.[0-9a-f]{64}|sntry[su]_[A-Za-z0-9+/=_]{40,}+|gl(?:sa|c)_[\w+/=]{32,}+|NRAK-[A-Z0-9]{27}"
    r"|CCIPAT_\w{40,}+|bkua_[0-9a-f]{40}|sq[apu]_[0-9a-f]{40}|phx_@{40,}+|sl\.[\w.-]{100,}+",
    "jwt": r"eyJ%{10,}+\.eyJ%{10,}+\.%{16,}+",
    "private-key": r"AGE-SECRET-KEY-1[A-Z0-9]{58}|PRIVATE\+KEY\+[\w/.-]{1,100}\+[0-9a-f]{8}\+[A-Za-z0-9+/=]{44}",
}  # fmt: skip

_VALUE = r"""(?:(?P<quote>["'`])(?P<quoted>[^"'`\n]{1,500}+)(?P=quote)|(?P<bare>[^\s"'`,;&]{1,500}+))"""
_PASSWORD = (
    r"pass(?:word|wd|phrase|code|wort)|(?:(?<![a-z])|require|store|key)pass"
    r"|(?-i:(?<=[a-z])Pass)|(?<![a-z])(?:pwd?|psk)"
)
_KEY = (
    r"secret|(?<!publickey)token|cred(?:entials?|s)|(?<![a-z])auth|[?&]sig|[?&]key|sess(?:ion_?)?id"
    r"|(?:api|access|account|app|auth|client|encryption|license|master|private|service|subscription|[_-]signing)"
    r"[_ .-]?key"
)
_SUFFIX = r"(?:[_.-]?(?:key|base|data|value|prod|live|staging|dev|test|\d)){0,2}"
_NAME = rf"(?P<name>(?:(?P<password>{_PASSWORD})|{_KEY}){_SUFFIX})"
_OPERATOR = (
    r"""(?P<tight>=|>(?=[^<\s]{1,200}</))"""
    r"""|["'`*\]]{0,2}(?:: &?\w{1,10}(?= = ))?[ \t]{0,20}(?::=|[=-]>|[=:])\**[ \t]{0,20}"""
    r"""|["'], ?(?=["'])|\s{1,40}value: | """
)
# "The password for the replica is ...". The lookahead passes over plain words, so that the search goes on.
_SENTENCE = (
    r"s?,?(?: [^\s]{0,40}[^\s.;!?]){0,8}?(?::| (?:is|ist|are|was|to|now|/):?) "
    r"""(?=["'`]|\S{0,40}(?:\d|(?-i:[a-z][A-Z]))|(?:[a-z]{1,20}-){3})"""
)
_REFERENCE = (
    r"[$%@](?:env:)?\w*[A-Za-z_]%?$|\$[({]|[{\[<(]|#\{|%\(|!\w+$|[?+-][a-z]++$|[\w-]++<[a-z]++>?$"  # a variable
    r"|[~.]{0,2}/[\w.-]+/|\./|\w+://|arn:"  # a path
    r"|[A-Za-z_](?:[\w.]|\?\.)*+[(\[]|[A-Z][a-z]++<[A-Z&]|[a-z]++\|"  # a call, a type or a validation rule
    r"|[A-Za-z_]\w*+(?:(?:\.|::|->|/)[a-zA-Z_-]++\d?)+!?$|[A-Z]+(?:_[A-Z0-9]+)+$"  # a member or a constant
)
_SAMPLE_TOKEN = r"EXAMPLE|[Ee]xample|YOUR|your[_-]|[xX*0]{8}"
_TERM = (
    r"(?i)\d+[ -]?[a-z]{1,10}|v\d[\d.]*|(?:sha|aes|rsa|[hre]s|base|utf|md|argon|pbkdf|oauth|ed)-?\d+.{0,12}"
)
_PLACEHOLDER = (
    r"(?i)example|your[_ -]|[_ -]here$|change[_ -]?(?:me|it|this)|replace|placeholder|redacted|dummy|sample|insert"
    r"|fake|todo|xxxx|\*\*\*|\.\.\.|…|••|0{12}|^(?:my|the|some|new|old|db)?[_ -]?(?:pass(?:word|wd)?|pwd?|secret)$"
    r"|^(?:true|false|null|none|nil|undefined|yes|no|str|string!?|required|optional|hidden|empty)$"
)


def _is_literal(value: str) -> bool:
    return (
        len(value) >= 4 and not _compile(_REFERENCE).match(value) and not _compile(_PLACEHOLDER).search(value)
    )


def _looks_made_up(value: str) -> bool:
    """Tell a password from a word of the sentence, a number, a date, or a name such as `argon2id`."""
    classes = sum(bool(re.search(each, value)) for each in (r"\d", r"(?<=.)[A-Z]", r"[^\w\s./:-]", "[a-z]"))
    is_word = re.fullmatch(r"[A-Z]{0,5}(?:[A-Z]?[a-z]{2,}+)++[A-Z]{0,5}", value)
    return (
        classes >= 2
        and len(value) >= 6
        and " " not in value
        and not is_word
        and not re.fullmatch(_TERM, value)
    )


def _judge_assignment(found: re.Match[str], value: str) -> str | None:
    has_sign = re.search("[=:]", found["operator"])
    if not found["password"]:
        is_variable = found["tight"] and found["name"].isupper() and not value.isdecimal()
        return (
            "secret"
            if _is_key(value, 10) or (is_variable and len(value) >= 8 and not _is_name(value))
            else None
        )
    if not has_sign and found["password"].lower() == "pass":  # the verb
        return None
    is_quoted = (
        found["quoted"] and (has_sign or found["operator"] + found["quote"] == " '") and value.count(" ") < 3
    )
    return "password" if found["tight"] or found["flag"] or is_quoted or _is_password(value) else None


def _judge_sentence(found: re.Match[str], value: str) -> str | None:
    if re.fullmatch(
        r"[0-9a-f]{7,12}|[0-9a-f]{40}|[0-9a-f]{64}|[0-9a-f-]{36}|[A-Z]+-\d+", value
    ):  # a hash or an id
        return None
    if found["password"] or found["name"].lower() in ("credentials", "creds"):
        return "password" if _is_password(value) and found["name"].lower() != "pass" else None
    return "secret" if _is_key(value, 20) else None


def _is_password(value: str) -> bool:
    return _looks_made_up(value) or bool(re.fullmatch(r"[a-z]{3,}(?:-[a-z]{3,}){3,}", value))


def _is_name(value: str) -> bool:
    return bool(re.fullmatch(r"[a-z]++\d{0,4}(?:[_./:-](?:[a-z]++\d{0,4}|\d{1,4})){1,9}", value))


def _is_key(value: str, shortest: int) -> bool:
    is_random = _looks_made_up(value) or re.fullmatch(r"(?=.*\d)[A-Z0-9-]{16,}", value)
    return len(value) >= shortest and bool(is_random) and not _is_name(value)


class _Rule(NamedTuple):
    cues: tuple[str, ...]
    """Every match has one of these, in lower case."""
    pattern: str
    """The suspected value is its group `bare`, or else `quoted`."""
    judge: Callable[[re.Match[str], str], str | None]


_CUES = ("pass", "pw", "secret", "token", "cred", "psk", "auth", "sig=", "key", "sess")
_RULES = (
    _Rule(
        ("://", "@tcp("),
        r"(?:://[^\s/:@]{0,100}+|\b\w{1,40}+(?=:[^\s/]{1,200}@tcp\()):(?!\d{1,5}[?#])(?P<bare>[^\s/]{1,200})@[\w\[$]",
        lambda found, value: "url-password",
    ),
    _Rule(
        _CUES, rf"(?i)(?P<flag>--(?=password ))?{_NAME}(?P<operator>{_OPERATOR}){_VALUE}", _judge_assignment
    ),
    _Rule(_CUES, rf"(?i){_NAME}{_SENTENCE}{_VALUE}", _judge_sentence),
    _Rule(
        ("pass",),
        r"(?<!\S)[`'\"]?(?P<bare>[^\s`'\"]{6,100}+)[`'\"]? as (?:the )?pass",
        lambda found, value: "password" if _is_password(value) else None,
    ),
    _Rule(  # AWS's secret key has no prefix, but comes after its id
        ("akia", "asia"),
        r"A[KS]IA[A-Z0-9]{16}\b(?s:.{1,80}?)(?<![\w+/])(?P<bare>[A-Za-z0-9+/]{40})(?![\w+/])",
        lambda found, value: "aws-key",
    ),
    _Rule(
        ("bearer ", "basic "),
        r"(?i)\b(?:bearer|basic) (?P<bare>[\w+/=.~|-]{12,}+)",
        lambda found, value: "secret" if _looks_made_up(value) else None,
    ),
    _Rule(
        (" -p", " -u", " -a ", " --user ", "identified by"),
        r"(?:\b(?:(?:mysql|mariadb)\w{0,5}\b[^\n]{0,200}? -p|(?:sshpass|login|mongosh|sqlcmd)\b[^\n]{0,200}? -[pP] ?"
        r"|redis-cli\b[^\n]{0,200}? -a |curl\b[^\n]{0,200}? (?:-u ?|--user )[^\s:]{1,100}:)"
        rf"|(?i:identified by )(?=['\"])){_VALUE}",
        lambda found, value: "password",
    ),
)
_PRIVATE_KEY = (
    r"-----BEGIN [A-Z ]{0,30}PRIVATE KEY[A-Z ]{0,6}-----(?:(?:[^-]|-(?!----))*+-----END [A-Z ]{0,50}-----"
    r"|(?:(?:\s|\\[nr])*+[A-Za-z0-9+/=]{20,}+)++)|Private-Lines: \d{1,3}(?:\s*+[A-Za-z0-9+/=]{20,}+)++"
)
_SHORTEST_TOKEN = 20
_ALL_CUES = tuple({cue: None for rule in _RULES for cue in rule.cues})


@cache
def _compile(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.ASCII)


@cache
def _compile_tokens() -> re.Pattern[str]:
    formats = (
        "|".join(f"({each})" for each in _TOKENS.values()).replace("@", "[A-Za-z0-9]").replace("%", r"[\w-]")
    )
    return _compile(rf"(?<![\w-])(?:{formats})(?![A-Za-z0-9])")


def _iter_secrets(text: str) -> Iterator[Secret]:
    lower = text.lower()
    has_long_word = len(max(text.split(), key=len, default="")) >= _SHORTEST_TOKEN
    if not has_long_word and not any(map(lower.__contains__, _ALL_CUES)):
        return
    for found in _compile(_PRIVATE_KEY).finditer(text) if "private" in lower else ():
        if re.search("[A-Za-z0-9+/]{30}", found[0]):
            yield Secret(*found.span(), "private-key")
    if has_long_word:
        for found in _compile_tokens().finditer(text):
            token = found[0].rstrip(".")
            if len(set(token[-16:])) > 4 and not re.search(_SAMPLE_TOKEN, token):
                yield Secret(
                    found.start(), found.start() + len(token), list(_TOKENS)[(found.lastindex or 1) - 1]
                )
    for cues, pattern, judge in _RULES:
        for cue in cues:
            if cue in lower:
                yield from _apply_rule(_compile(pattern), judge, text)
                break


def _apply_rule(
    pattern: re.Pattern[str], judge: Callable[[re.Match[str], str], str | None], text: str
) -> Iterator[Secret]:
    at = 0
    while found := pattern.search(text, at):
        group = "bare" if found["bare"] else "quoted"
        start, value = found.start(group), found[group]
        value = value.partition("</")[0].rstrip(".:?)]}") if group == "bare" else value
        kind = judge(found, value) if _is_literal(value) else None
        if kind:
            yield Secret(start, start + len(value), kind)
        # A rejected value may be the next name, as in "secret: token=...".
        at = found.end() if kind else max(start, found.start() + 1)


def find_secrets(text: str) -> list[Secret]:
    """Return the suspected secrets in order. Overlapping ones are joined, under the most exact kind."""
    joined: list[tuple[int, Secret]] = []
    for rank, secret in sorted(enumerate(_iter_secrets(text)), key=lambda each: each[1].start):
        if joined and secret.start < (last := joined[-1])[1].end:
            rank, best = min(last, (rank, secret))
            joined[-1] = rank, Secret(last[1].start, max(last[1].end, secret.end), best.kind)
        else:
            joined.append((rank, secret))
    return [secret for _, secret in joined]


def redact(value: Any, kinds: set[str]) -> Any:
    """Return a JSON value with each suspected secret in its texts replaced, and add their kinds to the set."""
    if isinstance(value, dict):
        return {name: redact(each, kinds) for name, each in value.items()}
    if isinstance(value, list):
        return [redact(each, kinds) for each in value]
    if not isinstance(value, str) or not (secrets := find_secrets(value)):
        return value
    parts, at = list[str](), 0
    for start, end, kind in secrets:
        parts += value[at:start], f"[redacted {kind}]"
        kinds.add(kind)
        at = end
    return "".join(parts) + value[at:]


def join_texts(memory: Mapping[str, Any]) -> str:
    """Return all of a memory's free text, so that one search covers it."""
    texts = [memory["content"], *memory["tags"], *(memory[name] for name in FREE_TEXT[2:] if name in memory)]
    return "\n".join(map(_flatten, texts)) if len(texts) > 1 else str(texts[0])


def _flatten(value: Any) -> str:
    if isinstance(value, dict | list):
        return "\n".join(map(_flatten, value.values() if isinstance(value, dict) else value))
    return str(value)
