"""Tell a value that may be a secret from a word, a name, a placeholder or a piece of code."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Secret:
    start: int
    end: int
    kind: str
    certain: bool = False
    """It is an issuer's token in its documented form, or a private key. Anything else is a guess."""

    def __iter__(self) -> Iterator[Any]:
        return iter((self.start, self.end, self.kind))


# Marks of a sample, then pieces of the keys that manuals print: jwt.io, Stripe, Telegram and Azure's emulators.
_EXAMPLE = (
    r"EXAMPLE|[Ee]xample|YOUR|[Yy]our[_-]|(?i:placeholder|redacted|changeme)|[xX*]{8}|0{12}"
    r"|SflKxwRJSMeKKF2QT4fw|KMUFsIDTnFmyG3nMiGM6|4eC39HqLyjWDarjt|BQokikJOvBiI2HlW|AAHdqTcvCH1vGWJx"
    r"|Eby8vdM02xNOcqFl|C2y6yDjf5/R"
)
_REFERENCE = (
    r"[$%](?:env:)?\w*[A-Za-z_]%?$|\$[({]|[{\[<]|#\{|%\(|[\w-]++<[a-z]++>?$"  # a variable
    r"|[~.]{0,2}/(?:[a-z0-9_.-]++|[A-Z][a-z]++)/|\./|\w+://|arn:|[\w.+-]++@[a-z][\w-]*+\.[a-z]{2}"  # a place
    r"|[a-z]++\||[A-Z]+(?:_[A-Z0-9]+)+$"  # a validation rule, or a constant
    r"|[A-Za-z_]\w*+(?:(?:\.|::|->|/)[a-zA-Z_-]++\d?)+!?$"  # a member
)
_CODE = r"[(@]|!\w+$|[?+-][a-z]++$|[A-Za-z_](?:[\w.]|\?\.)*+(?:\[|\((?!\d))|[A-Z][a-z]++<[A-Z&]"
_PLACEHOLDER = (
    r"(?i)example|your[_ -]|[_ -]here$|change[_ -]?(?:me|it|this)|replace|placeholder|redacted|dummy|sample|insert"
    r"|fake|todo|xxxx|\*\*\*|\.\.\.|…|••|0{12}|^(?:my|the|some|new|old|db)?[_ -]?(?:pass(?:word|wd)?|pwd?|secret)$"
    r"|^(?:true|false|null|none|nil|undefined|yes|no|str|string!?|required|optional|hidden|empty)$"
)
_TERM = (
    r"(?i)\d+[ -]?[a-z]{1,10}|v\d+\.\d.*|(?:sha|aes|rsa|[hre]s|base|utf|md|argon|pbkdf|oauth|ed)-?\d+.{0,12}"
)


def is_literal(value: str, *, quoted: bool) -> bool:
    is_code = re.match(_REFERENCE, value) or (not quoted and re.match(_CODE, value))
    return len(value) >= 4 and not is_code and not re.search(_PLACEHOLDER, value)


def looks_made_up(value: str) -> bool:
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


def is_password(value: str) -> bool:
    return looks_made_up(value) or bool(re.fullmatch(r"[a-z]{3,}(?:-[a-z]{3,}){3,}", value))


def is_name(value: str) -> bool:
    return bool(re.fullmatch(r"[a-z]++\d{0,4}(?:[_./:-](?:[a-z]++\d{0,4}|\d{1,4})){1,9}", value))


def is_key(value: str, shortest: int) -> bool:
    is_random = looks_made_up(value) or re.fullmatch(r"(?=.*\d)[A-Z0-9-]{16,}", value)
    return len(value) >= shortest and bool(is_random) and not is_name(value)


def is_example(token: str) -> bool:
    return len(set(token[-16:])) <= 4 or bool(re.search(_EXAMPLE, token))
