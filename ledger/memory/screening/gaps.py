"""Read the words between a label and a value: how firmly they tie the two, and whether they change the subject."""

import re
from enum import IntEnum

from ledger.memory.screening import vocabulary as words
from ledger.memory.screening.labels import Label
from ledger.memory.screening.values import Shape, compile_once
from ledger.memory.screening.vocabulary import compile_words

BEHIND = 60
"""How many characters before a label are read."""
CLAUSE_END = r"[,;，；、(（\n]|[.!?] |[。！？]"
SENTENCE_END = r"[.!?]\s|[。！？]|\n"
_LAST_NOUN = r"の?[^\0-ゟ値]{2,}+(?:の[^\0-ゟ]++)?[はが]$|的[^\0-ゟ值]{2,}[是为為]$"


class Tie(IntEnum):
    NONE = 0
    PLACE = 1  # the password for X
    NEAR = 2  # the password that we always had, X
    LATER = 3  # the password has changed, and is X; if it wants a password, try X
    STATED = 4  # the password for the replica is X
    ASSIGNED = 5  # password=X


def measure_tie(before: str, gap: str, after: str) -> Tie:
    """Say how firmly a gap ties a value to its label, given the words before the one and after the other."""
    gap = re.sub(r"^'s $", " is ", gap)
    # Asides and markup say nothing.
    gap = re.sub(r"\([^()\n]*+\)|（[^（）\n]*+）|```\w*+|[*\"'`](?![a-z])", " ", gap).lower()
    # A value may stand alone on the next line.
    gap = gap.rstrip().removesuffix(" -").removesuffix("\n-").rstrip() if "\n" in gap else gap.rstrip()
    if not gap.strip(" -、"):
        return Tie.STATED
    sentence_ends = len(re.findall(SENTENCE_END, gap))
    unfilled = compile_words(words.FILLERS, "(?: ?{}){1,2}$").sub("", gap)
    link = compile_words(words.IS, r"(?:(?:{}|[:=→—–]|[=-]>| -)[\s,、]*+){1,4}$").search(unfilled)
    if not link and compile_words(words.CHANGES).search(f"{before} {gap} {after}"):
        link = compile_words(words.TO, "{}$").search(gap)
    if not link and not compile_words(words.AFTER_A_VALUE, " ?{}").match(after):
        return Tie.NONE if sentence_ends else _measure_without_link(gap, after)
    subject = gap[: link.start()] if link else gap
    if sentence_ends:
        # In another sentence or line, only a few words may lead to the value: "The new one is X".
        last = re.split(SENTENCE_END, gap)[-1]
        is_about_it = compile_words(words.THE_NEW_ONE).search(last)
        return Tie.LATER if is_about_it and sentence_ends == 1 else Tie.NONE
    # In Japanese and Chinese the last noun is the subject: パスワード認証は is about the authentication.
    if not gap.isascii() and compile_once(_LAST_NOUN).match(gap):
        return Tie.NEAR
    clauses = compile_words(words.AND, f"{CLAUSE_END}|[:=]|{{}}").split(subject)
    if len(clauses) == 1 or compile_words(words.THE_NEW_ONE, "{}.{0,12}$").search(gap):
        return Tie.STATED
    # A later clause with a subject of its own is about that: "the password has expired, and the host is X".
    return Tie.NEAR if clauses[-1].strip() else Tie.LATER


def _measure_without_link(gap: str, after: str) -> Tie:
    """Russian, Turkish and hasty notes have no "is": "password for the replica X"."""
    if compile_words(words.OF + words.PLACES, "{}(?: the)?$").search(gap):
        return Tie.PLACE
    ends_clause = re.match(rf"{CLAUSE_END}|\.?\s*+$", after)
    is_terse = ends_clause and not compile_words(words.AND, f"(?:{CLAUSE_END}|{{}}).").search(gap)
    return Tie.LATER if is_terse or compile_words(words.USE, "{}$").search(gap) else Tie.NEAR


def is_tied_back(role: str, shape: Shape, gap: str) -> bool:
    """Say whether the words after a value make it the secret that the next label names."""
    if (
        re.search(CLAUSE_END, gap.rstrip("(（"))
        or len(gap.split()) > 6
        or shape in (Shape.WORD, Shape.TANGLED)
    ):
        return False
    if shape is Shape.STRONG and role != "key":
        return len(gap.split()) <= 4
    link = compile_words(words.AS, r" ?(?:[就即作]?{}|[—–←=]|<-|- |[(（]$)").match(gap)
    if not link:
        return False
    if shape in (Shape.STRONG, Shape.RANDOM, Shape.HEX):
        return True
    if role == "key":
        return False
    # A plainer value could be any subject, as in "db01 is where the password is kept".
    return shape is Shape.MIXED or len(gap[link.end() :].split()) <= 2


def is_about_something_else(role: str, before: str, between: str, shape: Shape) -> bool:
    """Say whether the words around a label make the value an id, a digest, a public key or a setting."""
    about = words.IDENTIFIERS + words.PROPERTIES
    of = compile_words(words.OF + words.PLACES).search(between)
    last_clause = re.split(CLAUSE_END, between.rstrip())[-1]
    if role in ("key", "pass"):
        if compile_words(words.NOT_SECRET, "{}[ の-]?(?:(?:api|key) ?)?$").search(before):
            return True
        if compile_words(words.NOT_SECRET, " ?(?:de |d')?{}").match(between):
            return True
    if shape in (Shape.HEX, Shape.RANDOM, Shape.MIXED) and compile_words(words.IDENTIFIERS).search(
        last_clause
    ):
        return True
    if shape is Shape.HEX and compile_words(words.IDENTIFIERS, r"{} (?:of|de|du|des|der|do|da) ").search(
        before
    ):
        return True
    # "The hash of the password", and "the password's hash", but not "the password of the file".
    owner = compile_words(about, r"{} (\S{1,5}) (?:\S++ ){0,2}$").search(before)
    if owner and compile_words(words.OF).fullmatch(owner[1]) and owner[1] not in ("for", "on"):
        return True
    if last_clause != between.rstrip():
        if compile_words(about).search(last_clause):
            return True
        if compile_words(words.THE_NEW_ONE).search(last_clause):
            return False
    return bool(compile_words(about).search(between[: of.start()] if of else between))


def names_a_lock(before: str, between: str) -> bool:
    """Say whether a code is one that opens something: "the door code", "the code for the safe"."""
    return bool(
        compile_words(words.LOCKS, "{}[ の-]?$").search(before) or compile_words(words.LOCKS).search(between)
    )


def read_clause_before(text: str, label: Label) -> str:
    """Return the words of a label's clause that come before it, in lower case."""
    clause = compile_once(CLAUSE_END).split(text[max(label.start - BEHIND, 0) : label.start])[-1]
    earlier, space, name = clause.rpartition(" ")
    return earlier.lower() + space + spell(name)


def spell(text: str) -> str:
    """Write names as words in lower case, so that `passwordFile` and `PASSWORD_FILE` read alike."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])|_", " ", text).lower()
