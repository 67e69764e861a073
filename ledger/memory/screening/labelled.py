"""Secrets that are known by a label: a word such as "password" in any language, a short gap, and a value.

Three things are weighed: what the label names, how firmly the gap ties the value to it (`Tie`), and the value's
shape. `_NEEDED` says how firm a tie each shape needs. The less a value looks like a secret, the firmer it must be.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from ledger.memory.screening import vocabulary as words
from ledger.memory.screening.gaps import (
    BEHIND,
    SENTENCE_END,
    Tie,
    is_about_something_else,
    is_tied_back,
    measure_tie,
    names_a_lock,
    read_clause_before,
    spell,
)
from ledger.memory.screening.labels import (
    Label,
    Spelling,
    find_labels,
    select_ascii_spellings,
    select_other_spellings,
)
from ledger.memory.screening.values import (
    VALUE,
    Secret,
    Shape,
    compile_once,
    could_be_adjective,
    count_random,
    find_shape,
    is_literal,
    is_prose,
    is_term,
    trim,
)
from ledger.memory.screening.vocabulary import compile_words, is_unspaced

_PASSWORD = {
    Shape.STRONG: Tie.PLACE,
    Shape.RANDOM: Tie.NEAR,
    Shape.MIXED: Tie.LATER,
    Shape.WEAK: Tie.LATER,
    Shape.TANGLED: Tie.STATED,
    Shape.HEX: Tie.STATED,
    Shape.NAME: Tie.STATED,
    Shape.DIGITS: Tie.STATED,
    Shape.SENTENCE: Tie.STATED,
    Shape.WORD: Tie.STATED,
}
_PIN = dict.fromkeys([Shape.DIGITS, Shape.WEAK, Shape.MIXED, Shape.STRONG, Shape.RANDOM], Tie.STATED)
_NEEDED = {
    "password": _PASSWORD,
    "passphrase": _PASSWORD,
    "pass": _PASSWORD | {Shape.WEAK: Tie.STATED, Shape.WORD: Tie.ASSIGNED},
    "key": {
        Shape.RANDOM: Tie.NEAR,
        Shape.HEX: Tie.LATER,
        Shape.STRONG: Tie.LATER,
        Shape.MIXED: Tie.STATED,
        Shape.NAME: Tie.STATED,
        Shape.TANGLED: Tie.STATED,
        Shape.WEAK: Tie.ASSIGNED,
        Shape.WORD: Tie.ASSIGNED,
    },
    "auth": dict.fromkeys([Shape.RANDOM, Shape.HEX, Shape.STRONG], Tie.STATED),
    "pin": _PIN,
    "code": _PIN,
    "login": {Shape.STRONG: Tie.NEAR},
}
"""For each role of a label and each shape, the loosest tie that makes the value a secret."""
NEXT_TEXT = "\n;\n"
"""Stands between two texts of a memory. No label reaches across it."""
_ALL_SHAPES = set(Shape)
_KINDS = {"key": "secret", "auth": "secret"}
_REDACTED = "§"
"""Stands in for each character of an earlier redaction's mark, which would read as a label."""
_REACH = 110
"""How many characters after its label a value may start."""
_MOST_STEPS = 32_000
"""How many labels and values of one text are weighed. A MiB of source code about keys takes half of that."""

_NEXT_VALUE = (
    rf"""(?![:=,;.|)\]}}>\\/](?![\w+/]{{6}})|[:=,;|>(]|\*\*(?!\*)|(?<=[a-z])'|["'`][:=,)\]}} "'])"""
    rf"""(?:(?<![:=])(?<![:=] )(?P<name>[A-Za-z_À-ɏЀ-ӿ]{{1,20}}+)(?=[:=](?!//)[^\s=])|{VALUE})"""
)
"""A value that starts here, or a `name` with a value joined to it. Punctuation and closing quotes start none."""
_NO_VALUES = r"(?:\s|[^\0-ӿ€]|(?<![=:])(?<![=:/] )(?:[A-Z]?[a-zß-ÿа-я]{1,15}+|[\w.]{1,3}+) (?!\s))++"
"""Spaces, and plain words in the middle of a sentence."""
_NOT_PLAIN = r"""[0-9=:/"'>]|[a-z][A-Z]|[A-Za-z]{16}|-[a-z]++-"""
_ROW_OF_WORDS = r"(?:[^\W\d]{2,15}+ ){3,23}[^\W\d]{2,15}+(?: \d{1,4})?(?=[.,;\n]| \(|\Z)"
_SIGN = (
    r"""[\\"'`*\]]{0,2}(?:: &?\w{1,10}(?= = ))?[ \t]{0,20}(?::=|[=-]>|[=:])\**[ \t]{0,20}"""
    r"""|["'], ?|\s{1,40}value: |>"""
)
"""What assigns a value in code, JSON, YAML, Markdown or XML."""
_AFTER_A_USER = r"""(?:[A-Za-z0-9]["'`]?(?::| : )|(?:^|[A-Za-z0-9])["'`]?(?:/| / ))["'`]?$"""
_AS_A_USER = r"{} [\w.@-]++ (?:with|mit|avec|con|com|met) [\"'`]?$"


class _Value(NamedTuple):
    start: int
    end: int
    text: str
    quote: str


class _TooDenseError(Exception):
    pass


class _Budget:
    """Bounds the time for one text. Each of eight roles may weigh each word, so a MiB could take half a minute."""

    def __init__(self) -> None:
        self._left = _MOST_STEPS

    def spend(self) -> None:
        self._left -= 1
        if self._left < 0:
            raise _TooDenseError


_QUOTES = dict.fromkeys(map(ord, "“”„«»「」『』"), '"') | {ord("‘"): "'", ord("’"): "'"}
_WIDE = {ord(each) + 0xFEE0: each for each in map(chr, range(33, 127)) if each not in ",;!?()"}
_NARROWED = _WIDE | _QUOTES | {0x3000: " ", 0xA0: " ", 0x202F: " ", ord("İ"): "I", ord("】"): ":"}
"""Full-width forms and other quotes and spaces, as their ASCII twins. The text keeps its length, also in lower case."""


def find_labelled(text: str, lower: str) -> Iterator[Secret]:
    """Find the values that have a label. `lower` is the text in lower case."""
    spellings = select_ascii_spellings(lower) + select_other_spellings(lower)
    if not spellings:
        return
    if not text.isascii():
        text = re.sub(r"(«)(\s)|(\s)(»)", lambda padded: padded[0][::-1], text).translate(_NARROWED)
    if "[redacted " in text:
        text = re.sub(r"\[redacted [a-z-]{1,30}\]", lambda mark: _REDACTED * len(mark[0]), text)
    labels = find_labels(text, spellings)
    if not labels:
        return
    budget = _Budget()
    try:
        yield from _read_labels(text, labels, budget)
        if "|" in text and "\n" in text:
            yield from _read_tables(text, spellings, budget)
    except _TooDenseError:
        # What was not read is suspected, or padding would hide a secret.
        yield Secret(max(labels[0].start - 2 * BEHIND, 0), len(text), "secret")


def _read_labels(text: str, labels: list[Label], budget: _Budget) -> Iterator[Secret]:
    # A label hands over to the next one of its role, so no stretch of the text is read more than a few times.
    next_starts: dict[str, int] = {}
    for place, label in reversed(list(enumerate(labels))):
        budget.spend()
        last_start = min(label.end + _REACH, next_starts.get(label.role, len(text)))
        next_starts[label.role] = label.start
        # A value has any length, and may hold a few labels by chance. An unbroken run of labels is noise.
        last_end = len(text)
        if place + 16 < len(labels):
            far = labels[place + 16].start
            if far < label.end + _REACH and not compile_once(r"\s").search(text, label.end, far):
                continue
            last_end = far + 2 * _REACH
        yield from _read_after(text, label, last_start, last_end, budget)
    last_ends: dict[str, int] = {}
    for label in labels:
        if label.role not in ("auth", "code"):
            first_start = max(label.start - 2 * BEHIND, last_ends.get(label.role, 0))
            yield from _read_before(text, label, first_start, budget)
            last_ends[label.role] = label.end


def _list_values(text: str, start: int, last_start: int, last_end: int) -> Iterator[_Value]:
    """List the words and the quoted texts that start in a stretch of the text."""
    pattern, skip = compile_once(_NEXT_VALUE), compile_once(_NO_VALUES).match
    while start <= last_start:
        if skipped := skip(text, start, last_start):
            start = skipped.end()
        found = pattern.match(text, start, last_end)
        if not found:
            start += 2 if text.startswith("**", start) else 1
            continue
        start = found.end()
        if found["bare"]:
            bare = trim(found["bare"])
            yield _Value(found.start(), found.start() + len(bare), bare, "")
        elif found["quoted"]:
            quoted = found["quoted"].strip()
            at = text.index(quoted, found.start("quoted"))
            yield _Value(at, at + len(quoted), quoted, found["quote"])
            if " " in quoted:  # it may be a command or a header, with the value inside
                start = found.start("quoted")


def _read_after(text: str, label: Label, last_start: int, last_end: int, budget: _Budget) -> Iterator[Secret]:
    """Find the value that follows a label, and further ones of its shape, as in "was X, is now Y"."""
    # A plain word is a value only right after a sign, or after the word for a password.
    is_password = label.role in ("passphrase", "password")
    if not is_password and not compile_once(_NOT_PLAIN).search(text, label.end, last_start + 30):
        return
    name_end = _find_name_end(text, label)
    if compile_once(r"[@\\(.][^\s\"]|/[\w<]|[)\]][.(]\w").match(text, name_end):
        return  # it is part of an address, a path or an expression
    if is_password:
        yield from _read_phrase(text, label, last_start)
    shapes = _ALL_SHAPES
    covered = 0
    for value in _list_values(text, name_end, last_start, last_end):
        budget.spend()
        gap = text[name_end : value.start]
        if NEXT_TEXT in gap or '""' in gap:  # the end of a memory's text, or an empty value
            return
        if value.start < covered:
            continue
        if label.role in ("login", "password", "pass") and (pair := _read_pair(text, label.role, value, gap)):
            yield pair
        elif value.text.startswith(_REDACTED):
            shapes = {Shape.STRONG}
        elif len(value.text) >= 4 and (shape := _judge(text, label, name_end, value)) in shapes:
            yield Secret(value.start, value.end, _KINDS.get(label.role, "password"))
            shapes, covered = {Shape.STRONG} | ({shape} - {Shape.WORD, None}), value.end


def _find_name_end(text: str, label: Label) -> int:
    """Return the end of the name that a label is part of, such as DB_PASSWORD_PROD."""
    if is_unspaced(text[label.start]):
        return label.end
    tail = compile_once(r"(?:[_.-]?[A-Za-z0-9]{1,40}+){1,8}").match(text, label.end)
    return tail.end() if tail else label.end


def _judge(text: str, label: Label, name_end: int, value: _Value) -> Shape | None:
    """Return the shape of a value if it is the secret that the label names."""
    needed = _NEEDED[label.role]
    gap = text[name_end : value.start].removesuffix(value.quote).removesuffix("\\")
    if value.text.isalpha() and value.text[1:].islower() and not value.quote and len(value.text) < 16:
        ends_clause = compile_once(r"[.,;&)<\"']|[^\0-\x7f]|[ \t]*+(?:\r?\n|\Z)").match(text, value.end)
        if Shape.WORD not in needed or not (ends_clause or gap == "="):
            return None
    shape = find_shape(value.text)
    if text.startswith('":', value.end) and value.text.isalpha():  # the next member's name
        return None
    if shape is None or shape not in needed or not is_literal(value.text, quoted=bool(value.quote)):
        return None
    before = read_clause_before(text, label)
    between = spell(text[label.end : value.start])
    if label.role == "code" and not names_a_lock(before, between):
        return None
    if label.role == "auth" and not re.fullmatch(rf"(?:{_SIGN})(?:\"?[A-Za-z]++ )?", gap):
        return None
    after = text[value.end + len(value.quote) : value.end + 20].lower()
    tie = measure_tie(before, gap, after)
    if re.fullmatch(_SIGN, gap) and _is_assignment(text, label, name_end, value, gap):
        tie = Tie.ASSIGNED
    if tie is Tie.LATER and shape is Shape.HEX and not compile_words(words.IS, "{}|[:=→—]").search(gap):
        tie = Tie.LATER if len(gap.split()) <= 3 else Tie.NEAR  # ids end sentences too
    if tie < needed[shape] or not _fits(text[label.start : label.end], label.role, value, shape, tie, gap):
        return None
    if shape is Shape.STRONG and tie > Tie.PLACE and label.role != "key":
        return shape
    if tie < Tie.ASSIGNED and compile_words(words.AFTER_NO_VALUE, " ?{}").match(after):
        return None
    return None if is_about_something_else(label.role, before, between, shape) else shape


def _is_assignment(text: str, label: Label, name_end: int, value: _Value, sign: str) -> bool:
    """Say whether even a plain word is the value here. In `f(password=word)` and `password: str` it is not."""
    if name_end > label.end and not re.fullmatch(
        r"(?i)(?:_?(?:key|base|value|\d))+", text[label.end : name_end]
    ):
        return False
    if value.quote:
        return value.quote != "`"
    if re.fullmatch("[A-Za-z_]++[),]", text[value.start : value.end + 1]):
        return False
    is_variable = text[label.start : label.end].isupper() and text[label.start - 1 : label.start] == "_"
    return sign == "=" or is_variable or (sign == ">" and text.startswith("</", value.end))


def _fits(label: str, role: str, value: _Value, shape: Shape, tie: Tie, gap: str) -> bool:
    """Apply the conditions that single shapes have besides their tie."""
    text, has_link = value.text, bool(gap.strip())
    if shape is Shape.TANGLED and not has_link:
        return False
    if role == "key":
        return _fits_key(label, text, shape, tie)
    if label == "pin":  # also a verb, and a part of a chip
        return shape is Shape.DIGITS and not gap.endswith(" to ")
    if shape is Shape.SENTENCE:
        is_phrase = text.count(" ") >= 2 and not is_prose(text) and text[-1] not in ".?:"
        return role == "passphrase" or (is_phrase and (text.islower() or bool(re.search(r"\d", text))))
    if tie is Tie.ASSIGNED:
        if label.lower().startswith("cred"):  # as in `credentials: "same-origin"`
            return shape is not Shape.WORD
        return not text.isdecimal() or len(text) >= 6 or role != "pass"
    if shape is Shape.WORD:
        return _fits_word(label, value, gap)
    if shape is Shape.DIGITS:
        is_year = re.fullmatch(r"(?:19|20)\d\d", text)
        return role in ("pin", "code") or (role == "password" and not is_year)
    if shape is Shape.NAME:
        return (has_link or not text.isalpha()) and (role != "pass" or bool(re.search(r"\d\d|[A-Z]", text)))
    if shape is Shape.WEAK:
        is_commit = re.fullmatch("[0-9a-f]{7,12}", text)
        is_release = re.fullmatch(r"[A-Za-z]++\d", text) and tie < Tie.STATED  # as in Webpack5
        return not is_release and (not is_commit or len(gap) <= 4)
    return role != "login" or len(text) >= 8


def _fits_key(label: str, text: str, shape: Shape, tie: Tie) -> bool:
    if shape in (Shape.WORD, Shape.WEAK):  # a plain word, given to a variable such as JWT_SECRET
        return label.isupper() and label != "KEY" and len(text) >= 8 and text.isalnum()
    if shape is Shape.NAME:  # a licence key, unlike the name of a stored secret
        return bool(re.fullmatch(r"(?:[A-Z0-9]{4,6}-){3,}[A-Z0-9]{4,6}", text))
    if shape is Shape.STRONG:
        return True
    if tie is Tie.ASSIGNED:
        return len(text) >= 10
    return count_random(text) >= (10 if tie is Tie.STATED else 16)


def _fits_word(label: str, value: _Value, gap: str) -> bool:
    text, has_link = value.text, bool(gap.strip())
    if is_term(text) or not text.isalpha():
        return False
    if value.quote in ('"', "'"):
        return len(gap) < 50 and (text.islower() or text.istitle() or not has_link)
    if len(text) >= 10 and text.islower() and text.isascii():
        # Markup, or a change of script, sets it apart from a remark such as "password: forgotten".
        if value.quote == "`" and re.fullmatch(r"[* ]*+:[* ]*+", gap):
            return True
        if is_unspaced(label) and gap.strip() in ("", ":"):
            return not could_be_adjective(text)
    # An English word can be told from an adjective, and stands out in another script.
    is_telling = label.lower() in ("password", "passphrase") or label[0] > "ɏ" or len(text) >= 22
    return has_link and is_telling and text.islower() and text.isascii() and not could_be_adjective(text)


def _read_phrase(text: str, label: Label, last_start: int) -> Iterator[Secret]:
    """Find an unquoted passphrase: a row of plain words that follows a link and ends its clause."""
    for link in compile_words(words.IS + words.TO, "(?:{} |[:=—] ?)").finditer(text, label.end, last_start):
        row = compile_once(_ROW_OF_WORDS).match(text, link.end())
        if not row or re.match(r"\w+(?:ed|ly) ", row[0]):
            continue
        small_words = compile_words(words.SMALL_WORDS).findall(row[0].lower())
        is_given = (
            label.role == "passphrase" and link[0][0] in ":=" and row[0].count(" ") >= 4 and row[0].islower()
        )
        if len(small_words) > (1 if is_given else 0):
            continue
        is_app_password = re.fullmatch(r"[a-z]{4}(?: [a-z]{4}){3}", row[0])
        if label.role == "password" and not is_app_password:
            # Only English is known well enough to tell such a row from a remark.
            is_english = text[label.start : label.end].lower() == "password" and link[0] == "is "
            if not is_english or re.search(r"(?:ed|ly|ing)\b|[^a-z \d]", row[0]):
                continue
        gap = text[label.end : row.start()]
        if measure_tie(read_clause_before(text, label), gap, "") is Tie.STATED:
            yield Secret(*row.span(), "password")


def _read_pair(text: str, role: str, value: _Value, gap: str) -> Secret | None:
    """Find the second half of `user / password`, `user/password`, `user:password` or "as user with password"."""
    start, password = value.start, value.text
    if role == "login" and compile_words(words.AS_USER, _AS_A_USER).search(gap):
        is_likely = find_shape(password) in (Shape.WEAK, Shape.MIXED, Shape.STRONG) and len(password) >= 8
        return Secret(start, value.end, "password") if is_likely and is_literal(password) else None
    if joined := compile_once(r"[A-Za-z][a-z0-9_.-]{1,24}+(?:@[a-z.-]++)?[/:]([^/]++)").fullmatch(password):
        start, password = start + joined.start(1), joined[1]
    elif not compile_once(_AFTER_A_USER).search(gap):
        return None
    is_in_url = re.search(r"@[\w.-]++[:/]", password)
    if is_in_url or len(gap) > BEHIND or re.search(SENTENCE_END, gap) or not is_literal(password):
        return None
    user = text[max(start - 40, 0) : start].lower()
    shape = find_shape(password)
    if shape in (Shape.WEAK, Shape.NAME, Shape.DIGITS, Shape.HEX):
        has_user = role == "pass" or re.search(r"(?:admin|root|@\S+?)\W*$", user)
        is_password = len(password) >= 6 and ("/ " in user[-3:] or (has_user and shape is Shape.WEAK))
    elif shape is Shape.WORD:
        is_password = (
            len(password) >= 8
            and re.search(r"(?:admin|root) / $", user)
            and not could_be_adjective(password.lower())
        )
    else:
        is_password = shape in (Shape.STRONG, Shape.MIXED, Shape.RANDOM)
    if not is_password or compile_words(words.IDENTIFIERS, r"{}\W*$").search(user):
        return None
    return Secret(start, value.end, "password")


def _read_before(text: str, label: Label, first_start: int, budget: _Budget) -> Iterator[Secret]:
    """Find a value that comes before its label: "X is the password", "use X as the key"."""
    if not compile_once(r"[0-9]|-[a-z]++-").search(text, first_start, label.start):
        return
    about = words.IDENTIFIERS + words.PROPERTIES + words.NOT_SECRET
    for value in _list_values(text, first_start, label.start - 5, label.end):
        budget.spend()
        if len(value.text) < 4 or value.text.isalpha() or not 0 < label.start - value.end <= BEHIND:
            continue
        gap = text[value.end + len(value.quote) : label.start].lower()
        shape = find_shape(value.text)
        is_paired = shape in (Shape.MIXED, Shape.RANDOM) and text.endswith(" / ", 0, value.start)
        if label.role == "login" and is_paired and len(gap.split()) <= 2:
            shape = Shape.STRONG
        if shape is None or shape not in _NEEDED[label.role] or not is_tied_back(label.role, shape, gap):
            continue
        named = spell(text[max(value.start - 15, 0) : value.start])
        if (
            is_literal(value.text, quoted=bool(value.quote))
            and not compile_words(about).search(gap)
            and not compile_words(about, "[ の的-]?{}").match(spell(text[label.end : label.end + 20]))
            and not compile_words(words.IDENTIFIERS, r"{}\W*$").search(named)
        ):
            yield Secret(value.start, value.end, _KINDS.get(label.role, "password"))


def _read_tables(text: str, spellings: list[Spelling], budget: _Budget) -> Iterator[Secret]:
    """Find the values in a Markdown table's column that has a label as its heading."""
    roles: dict[int, str] | None = None
    for row in re.finditer(r"[^\n]++", text):
        cells = list(compile_once(r"[^|]++").finditer(text, *row.span()))
        if "|" not in row[0]:
            roles = None
            continue
        if roles is None:  # the first row has the headings, with or without a rule below it
            headings = {column: cell[0].strip(" *\r") for column, cell in enumerate(cells)}
            roles = {
                column: label.role
                for column, heading in headings.items()
                for label in find_labels(heading, spellings)
                if label.end == len(heading) and label.role not in ("auth", "code", "login")
                if not compile_words(words.NOT_SECRET).search(heading.lower())
            }
            continue
        for column, cell in enumerate(cells):
            value = cell[0].strip(" `\r")
            if column in roles and len(value) <= 500 and is_literal(value):
                budget.spend()
                shape = find_shape(value)
                is_plain = shape in (Shape.WORD, Shape.SENTENCE) or (
                    roles[column] == "key" and shape in (Shape.NAME, Shape.WEAK)
                )
                if shape in _NEEDED[roles[column]] and not is_plain:
                    start = text.index(value, cell.start())
                    yield Secret(start, start + len(value), _KINDS.get(roles[column], "password"))
