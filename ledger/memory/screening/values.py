"""Judge a value by its shape: tell what may be a secret from a word, a name, a placeholder or a piece of code."""

import re
from enum import IntEnum, auto
from functools import cache, lru_cache
from typing import NamedTuple

from ledger.memory.screening.vocabulary import SMALL_WORDS, compile_words


class Secret(NamedTuple):
    start: int
    end: int
    kind: str
    certain: bool = False
    """It is an issuer's token in its documented form, or a private key. Anything else is a guess."""


class Shape(IntEnum):
    WORD = auto()  # sunshine
    SENTENCE = auto()  # correct horse battery staple
    DIGITS = auto()  # 482913
    NAME = auto()  # blue-otter-42, which could also be a host or a branch
    WEAK = auto()  # otter42
    MIXED = auto()  # BlueOtter42
    STRONG = auto()  # Otter#42
    TANGLED = auto()  # k(3j]x\9, which could also be code or a path
    HEX = auto()  # which could also be a digest or a UUID
    RANDOM = auto()


# Unquoted, a value is ASCII, Latin or Cyrillic. It runs to a space, a quote, or the separator before the next `name=`.
VALUE = (
    r"""(?:\\?(?P<quote>["'`])(?P<quoted>(?:(?!\\?(?P=quote))[^\n])++)\\?(?P=quote)"""
    r"""|(?P<bare>(?:[!#-%(-+\--:<-_a-~¡-§¿-ɏЀ-ӿ€]"""
    r"""|[,;&](?=[!#-%(-_a-~])(?!(?:[A-Z]\w{0,20} )?[\w.-]{1,30}[=:]))++))"""
)

# Marks of a sample, then pieces of the keys that manuals print: jwt.io, Stripe, Telegram and Azure's emulators.
_EXAMPLE = (
    r"EXAMPLE|[Ee]xample|YOUR|[Yy]our[_-]|(?i:placeholder|redacted|changeme)|[xX*]{8}|0{12}"
    r"|SflKxwRJSMeKKF2QT4fw|KMUFsIDTnFmyG3nMiGM6|4eC39HqLyjWDarjt|BQokikJOvBiI2HlW|AAHdqTcvCH1vGWJx"
    r"|Eby8vdM02xNOcqFl|C2y6yDjf5/R"
)
_REFERENCE = (
    r"\$(?:env:)?(?:[A-Z_][A-Z0-9_]*+|[a-z_][A-Za-z_]*+\d?|\d)$|%\w++%$|\$[({]|[{\[<]|#\{|%\(|[\w-]++<[a-z]++>?$"
    r"|[~.]{0,2}/(?:[a-z0-9_.-]++|[A-Z][a-z]++)(?:/|$)|\./|[A-Z]:\\|[A-Z]++@[A-Z]++[:/]|[\w+]++://|arn:|--?[A-Za-z][A-Za-z.-]*+(?:=|$)"
    r"|[\w.+-]++@[a-z][\w.-]*\.[a-z]{2,10}$|@[a-z][\w-]*+/|[a-z][\w-]*+@[v^~]?\d++\.\d"  # an address, a package
    r"|[a-z]++\||[A-Z][A-Z0-9]*+(?:_[A-Z]++\d{0,2}|_\d\d?)++$|\^.*\$$"  # a validation rule, a constant, a pattern
    r"|[A-Za-z_]\w*+(?:(?:::|->|/)[a-zA-Z_-]++\d?)+!?$|[A-Za-z_]++(?:\.[a-zA-Z_-]++\d?)+!?$"  # a member
    r"|[a-z][a-z0-9_.-]*+(?:/[a-z][a-z0-9_.-]*+)++(?:#\w++)?$|X(?:-[A-Za-z0-9]++)++$"  # a path, a header
    r"|[\w./-]+\.(?:py|[jt]sx?|go|rs|rb|java|md|txt|json|ya?ml|toml|ini|conf|cfg|env|pem|key|pub|crt|p12|jks|kdbx|sh"
    r"|sql|log|html|pdf|xlsx|csv|gpg|age|enc|zip|gz|com|net|org|io|dev|local|internal)(?::\d++)*+$"
)
_CODE = (
    r"\(|\w++\)[.(]|[@!&*:._][A-Za-z_.]++;?$|[?+-][a-z]++$|[A-Za-z_](?:[\w.]|\?\.)*+(?:\[|\((?![\d!#%^?]))|[A-Z][a-z]++<[A-Z&]"
    r"|\w*+\.[a-z_]{3,}+[(.][\w.]*+[()]|[A-Za-z]++_[a-z_]++\("
)
_PLACEHOLDER = (
    r"(?i)example|ejemplo|beispiel|exempl[eo]|your[_ -]|[_ -](?:here|aqu[ií]|hier|ici)$|change[_ -]?(?:me|it|this)"
    r"|replace|placeholder|redacted|dummy|sample|insert|fake|^todo|xxxx|\*\*\*|\.\.\.|…|••|0{12}|^(.)\1*+$"
    r"|^(?:(?:my|your|the|some|new|old|db|dev|test|root|admin|user|tu|su|mi|dein|mein|ihr|votre|ton|mon|sua)[_ -]?)?"
    r"(?:secret[_-]?)?(?:pass(?:word|wd|wort|phrase)?|pwd?|secret|token|contrase[nñ]a|clave|senha|mot.?de.?passe):?$"
    r"|^(?:true|false|null|none|nil|undefined|string!?|required|optional|hidden|empty|unset|disabled|enabled)$"
)
_DEFAULTS = {
    *("postgres", "postgresql", "mysql", "mariadb", "mongo", "mongodb", "redis", "rabbitmq", "guest", "root"),
    *("admin", "administrator", "user", "test", "testing", "local", "localdev", "development", "default"),
    *("demo", "minio", "minioadmin", "elastic", "neo4j", "grafana", "keycloak", "airflow", "vagrant"),
    *("docker", "oracle", "sail", "homestead", "raspberry", "ubuntu", "foobar", "localstack"),
}
"""What development images and tutorials use as a password."""
_TERM = (
    r"(?i)\d{1,5}+[ -]?(?:[a-z]{1,3}|-[a-zä-ü-]++|(?:bit|byte|char|digit|day|hour|min|sec|stell)[a-z]*+)$"
    r"|v?\d++(?:[.:/]\d++)++(?:[+-][\w.+-]++|[a-z]{1,4}\d*+)?$|\d{4}-(?:\d\d|q\d)(?:-\d\d(?:t[\d:.+-]++z?)?)?$"
    r"|(?:hmac|ecdsa|scram|rsa|ssh|nist|pbkdf2)[-_]|(?:1password|auth0|log4j2?|i18n|k8s|win32|x86|[bs]crypt)(?![a-z\d!#])"
    r"|(?:sha|aes|rsa|[hreps]s|base|utf|md|argon|pbkdf|oauth|ed|curve|secp|x?chacha|blake|pkcs#?|tlsv?|wpa|fido"
    r"|iso|rfc|fips|soc|cve|ipv|http/?|saml|u?int|float|arm|amd|python|sqlite|gpt|uuidv|nist|x(?=\.?509|255))-?\d[\d.]*+(?:id|url|[a-z]\d?|(?-i:[A-Z][a-z]{2,}+){1,3})?"
    r"(?:[-_/+.]\w{1,10}+){0,3}$|[a-z]*char\(\d++\)$|[a-z]++\d++\.\d++$"
    r"|(?:windows|ubuntu|debian|centos|rhel|postgres(?:ql)?|mysql|java|node|office|route|keepass|react|vue|angular|next|macos|ios|android|django|rails|php|firefox|chrome|safari|edge|iphone|webpack|openssl)[@-]?\d[\d.]*+$"
    r"|(?-i:[A-Z]{2,8}-\d{1,6}|[A-Za-z/-]++\d*+\.\d++\.\d[\w.-]*+)$"
    r"|(?:issue|bug|pr|mr|gh|ticket|build|case|[\w-]++/[\w-]++)?[#!]\d++$"
)
_ADJECTIVE = (
    r"(?:e[dnr]|ing|ble|ive|al|ful|less|ous|[ae]nt|ic|ly|[ao]ry|ure|ate|ete|ect|own|ue|where|text|case|ion|[it]a|chain"
    r"|side|ard|[^s]s)$"
)
_PLAIN_PART = r"(?:[A-Z]?[a-z]{2,}+){1,6}[A-Z]{0,4}\d{0,5}|[A-Z]++\d{0,4}|[a-zA-Z]?\d{1,6}[a-z]{0,2}|[a-z]"
_UUID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
_PUBLIC = (
    r"AAAA[BCE]|age1|MII[BC]I[jA]AN|MFkwEw|MCowBQ|0x[0-9a-fA-F]{40}$|(?i:sha\d{1,3}[:-]|md5:)|\$(?:2[aby]|argon2\w*+|\d)\$"
    r"|(?:pk|pub|cus|price|prod|acct|req|msg|pi|ch|evt|sub|org|proj|mem|usr|user|run|job|toolu)_[A-Za-z0-9_]{12,}+$"
)


@cache
def compile_once(pattern: str) -> re.Pattern[str]:
    """Compile a pattern when it is first needed, which keeps the import quick."""
    return re.compile(pattern)


def trim(bare: str) -> str:
    """Take the sentence's punctuation and markup off the end of an unquoted value."""
    bare = bare.partition("</")[0].rstrip(".:\\]}|" if "(" in bare else ".:\\]})|")
    return bare if bare.endswith("***") else bare.removesuffix("**")


def is_example(token: str) -> bool:
    return len(set(token[-16:])) <= 4 or bool(re.search(_EXAMPLE, token))


@lru_cache(maxsize=32)
def is_literal(value: str, *, quoted: bool = False) -> bool:
    """Say whether a value stands for itself, unlike a variable, a place, a placeholder or a well-known default."""
    if len(value) < 4 or value.lower() in _DEFAULTS or re.match(_REFERENCE, value):
        return False
    if re.match(_CODE, value) and not (quoted and re.search(r"\d", value)):
        return False
    return not re.search(_PLACEHOLDER, value) and not re.search(_EXAMPLE, value)


def is_term(value: str) -> bool:
    """Say whether this is a version, a date, a measure, a ticket, or a name such as `argon2id`."""
    return bool(re.match(_TERM, value))


def could_be_adjective(word: str) -> bool:
    """Say whether a word may describe the password, as in "the password is outdated"."""
    return len(word) < 8 or (len(word) < 20 and bool(re.search(_ADJECTIVE, word)))


def count_random(value: str) -> int:
    """Count the characters that are not part of a word or a term."""
    parts = re.split(r"[-_./:]", value)
    return sum(len(part) for part in parts if not re.fullmatch(r"[A-Z]?[a-z]{2,}+", part))


def is_prose(words: str) -> bool:
    return bool(compile_words(SMALL_WORDS).search(words.lower()))


@lru_cache(maxsize=32)  # several labels may read one value
def find_shape(value: str) -> Shape | None:
    """Return the shape of a literal value, or None if it is known to be public."""
    if re.fullmatch(
        r"\d{4,15}|\d{3,4}(?:[ -]\d{3,4}){1,5}|\d\d(?:-\d\d){2,3}|\d{4,8}[#*]|\d\d\d?[AB]\d\d", value
    ):
        return Shape.DIGITS
    if " " in value:
        return Shape.SENTENCE
    if re.match(_PUBLIC, value):
        return None
    if re.fullmatch(
        rf"(?i)(?:0x|[a-z]{{1,8}}-)?(?:[0-9a-f]{{16,}}+|{_UUID})|\d{{4,6}}(?:-\d{{4,6}}){{3,}}", value
    ):
        return Shape.HEX
    # Every alphabet is judged as the Latin one is.
    value = "".join(map(_latinize, value)) if not value.isascii() else value
    has_digit, has_letter = re.search(r"\d", value), re.search("[A-Za-z]", value)
    if not has_letter or len(value) < 6 or is_term(value):
        return Shape.WORD
    if re.search(r"""[][(){}<>|\\"`]|[a-z]{3},[a-z]{3}|::|://|[a-z]{3}[./][a-z]{3,}+[./-][a-z]{2}""", value):
        return Shape.TANGLED if has_digit else Shape.WORD
    if re.search(r"[!#$%&*@^~]|\?.", value if has_digit else value.rstrip("!")):
        return Shape.STRONG if has_digit or len(re.findall("[a-z][A-Z]", value)) > 1 else Shape.WEAK
    parts = [part for part in re.split(r"[-_./:+=!?]", value) if part]
    if len(parts) > 1 and all(re.fullmatch(_PLAIN_PART, part) for part in parts):
        if re.search("[A-Z][a-z]{2}", value) and re.search(r"\d\d", value) and "/" not in value:
            return Shape.MIXED
        is_phrase = len(parts) > 2 and not is_prose(value)
        return Shape.NAME if has_digit or is_phrase else Shape.WORD
    if re.fullmatch(r"[A-Z]?[a-z]++[!?]*+|[A-Z]++", value):
        return Shape.RANDOM if re.search("(?i)[^aeiouy]{7}", value) and len(value) >= 16 else Shape.WORD
    if re.fullmatch(r"[A-Z]{0,5}(?:(?:I?[A-Z])?[a-z]{2,}+)++[A-Z]{0,5}[!?]*+", value):
        is_phrase = len(re.findall("[A-Z][a-z]", value)) >= 3 or value.endswith("!")
        return Shape.NAME if is_phrase else Shape.WORD
    if re.fullmatch(r"[a-z]++\d++[a-z]?|\d++[a-z]++|[A-Z]++\d++|(?:[A-Z]?[a-z]++){1,3}\d|[0-9a-f]++", value):
        return Shape.WEAK
    is_words = re.fullmatch(r"(?:[A-Z]?[a-z]{3,}+|[A-Z]{2,5}+|\d{1,4}+){1,7}", value)
    is_scrambled = re.search(r"\d[A-Za-z]++\d", value) and not value.islower() and not value.isupper()
    return Shape.RANDOM if len(value) >= (9 if is_scrambled else 16) and not is_words else Shape.MIXED


def _latinize(character: str) -> str:
    if character.isascii():
        return character
    if not character.isalpha():
        return "#"
    return "E" if character.isupper() else "e"
