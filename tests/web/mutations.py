"""Seeded cases for the two verifiers: a good file, corrupted at one of several depths or only saved differently."""

import contextlib
import copy
import gzip
import json
import random
import re
from dataclasses import dataclass

from tests.web import forge


def nested(depth):
    return [nested(depth - 1)] if depth else 0


VALUES = [
    *[None, True, False, 0, 1, -1, 3, 1.0, 0.5, 2**53 - 1, 2**53, -(2**53), [], {}, [1], ["a"], [[]], [None]],
    *["", " ", "x", "1", "0.1", "remember", "forget", "\ud800", "😀", "x" * 257],
    *["0" * 32, "0" * 64, "A" * 64],
    *["2026-02-30T00:00:00.000Z", "2026-01-31T09:15:00Z", "0000-01-01T00:00:00.000Z", forge.TIME + "\n"],
    *["1969-12-31T23:59:59.999Z", "2026-01-31T24:00:00.000Z", "2026-12-31T23:59:60.000Z"],
    *[{"é": 1}, {"proof": 1}, {"kind": "salvage", "at": forge.TIME}, {"kind": "salvage"}, ["t"] * 101],
    *[nested(depth) for depth in (28, 29, 30, 31, 32, 33, 40)],
]
NAMES = [
    *["extra", "é", "", "__proto__", "proof", "from", "frontier", "consistency", "clock", "target", "id"],
    *["source", "details", "category", "project", "client", "content", "leafHash"],
]


@dataclass(frozen=True)
class Case:
    what: str
    data: bytes
    keys: list[str]
    earlier: bytes | None = None
    witness: str = ""
    reply: bytes | None = None
    complete: bool = False


def walk(value):
    steps = value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    for step in steps:
        yield value, step
        yield from walk(value[step])


def corrupt_text(rng, text):
    at = rng.randrange(len(text) + 1)
    if rng.random() < 0.3:
        return rng.choice([text.upper(), text + "\n", " " + text, text.rstrip("=\n"), text + text])
    return text[:at] + rng.choice(["", "A", "0", " ", "\n", "é"]) + text[at + rng.randrange(2) :]


def corrupt(rng, value):
    """Change one value. Each kind of member is as likely as another, however many of it there are."""
    kinds = {}
    for parent, step in walk(value):
        kind = step if isinstance(step, str) else type(parent[step]).__name__
        kinds.setdefault(kind, []).append((parent, step))
    parent, step = rng.choice(rng.choice(list(kinds.values())))
    old, how = parent[step], rng.choice(["nudge", "nudge", "replace", "drop", "add"])
    if how == "drop":
        del parent[step]
    elif how == "add" and isinstance(parent, dict):
        step = rng.choice(NAMES)
        parent[step] = copy.deepcopy(rng.choice(VALUES))
    elif how == "add":
        parent.insert(step, old)
    elif how == "nudge" and isinstance(old, str):
        parent[step] = corrupt_text(rng, old)
    elif how == "nudge" and isinstance(old, int):
        parent[step] = rng.choice([old + 1, old - 1, float(old), str(old)])
    elif how == "nudge" and isinstance(old, list):
        parent[step] = old[::-1]
    else:
        parent[step] = copy.deepcopy(rng.choice(VALUES))
    return f"{how} {step!r}: {str(parent)[:600]!a}"


def respell(rng, text):
    """Make a change that only a reader of the JSON text can see."""
    pattern, replacement = rng.choice(
        [
            (r'("(?:index|from|clock)": \d+)', r"\g<1>" + rng.choice([".0", "e0", "0" * 5000])),
            (r'("(?:index|from|clock)": )(\d+)', r"\g<1>" + rng.choice(["-", "0", "+"]) + r"\2"),
            (r'"prevHash": null', '"prevHash": ' + rng.choice(["NaN", "Infinity", "nul"])),
            (r'("\w+": "[^"]*", )', r"\1\1"),
            (r'"op"', r'"\\u006fp"'),
            (r"/", r"\\/"),
            (r"\]", ",]"),
            (r", ", rng.choice([",\t\r\n", ",\x0c", ",\xa0", " "])),
            (r'"content": "', '"content": "' + rng.choice([r"\\udc00", "\n", r"\\x"])),
            (r"\Z", rng.choice(["\n\n", "{}", "\0"])),
        ]
    )
    matches = list(re.finditer(pattern, text))
    if not matches:
        return text, "nothing"
    match = rng.choice(matches)
    return text[: match.start()] + match.expand(replacement) + text[match.end() :], replacement[:40]


def save(rng, text):
    data = text.encode(rng.choice(["utf-8"] * 6 + ["utf-8-sig", "utf-16"]), errors="backslashreplace")
    return gzip.compress(data, mtime=0) if rng.random() < 0.1 else data


def corrupt_note(rng, note, log, stranger):
    text, signature = note.split("\n\n")
    witness = stranger.sign(text + "\n").split("\n\n")[1]
    forged = signature[:-12] + ("A" if signature[-12] != "A" else "B") + signature[-11:]
    lines = [witness + signature, signature + witness, witness, signature * 2, signature + forged, ""]
    others = [log.sign(text + "\nextension\n"), log.sign(text.replace("\n", "\n0", 1) + "\n")]
    others.append(log.sign(corrupt_text(rng, text) + "\n"))
    return rng.choice([*(f"{text}\n\n{signatures}" for signatures in lines), *others])


def history(rng):
    mine, theirs = forge.Log(rng), forge.Log(rng)
    for log in (mine, theirs):
        for _ in range(rng.randint(4, 9)):
            log.remember()
        log.act("reinforce", log, 0)
    if rng.random() < 0.6:
        pairs = [(mine, mine), (mine, mine), (mine, theirs), (theirs, theirs), (theirs, mine)]
        eraser, writer = rng.choice(pairs)
        eraser.act("forget", writer, rng.randrange(4))
    return mine, theirs


def corrupt_record(rng, log):
    index = rng.choice([len(log.records) - 1, rng.randrange(len(log.records))])
    what = corrupt(rng, log.records[index])
    if "content" in log.records[index] and "Hash'" not in what.partition(":")[0]:
        forge.rehash(log.records[index])
    return index, what


def pasted(rng, text):
    ways = [text.replace("\n", "\r\n"), f" “{text}”\xa0", json.dumps(text), text.replace("\n", "\t\n  ")]
    return rng.choice([text, text, *ways, corrupt_text(rng, text)])


def earlier_checkpoint(rng, log, stranger):
    fork = copy.copy(log)
    fork.records = [*log.records[:1], {"other": "history"}, *log.records[2:], {"one": "more"}]
    source = rng.choice([log] * 5 + [fork, fork, stranger])
    note = source.checkpoint(rng.choice([None, 0, 1, 2, 3, 4]))
    if source is log and rng.random() < 0.2:
        return save(rng, json.dumps(forge.bundle(log, [log])))
    return save(rng, pasted(rng, rng.choice([note] * 8 + [source.proof(0)])))


def proof_case(rng):
    log, stranger = history(rng)
    index, what = corrupt_record(rng, log) if rng.random() < 0.4 else (rng.randrange(4), "")
    text = log.proof(index)
    if not what:
        lines = text.splitlines(keepends=True)
        del lines[rng.randrange(len(lines))]
        text = rng.choice([pasted(rng, text), "".join(lines), corrupt_text(rng, text)])
    keys = rng.choice([[log.key]] * 5 + [[], [stranger.key], [stranger.key, log.key]])
    earlier = earlier_checkpoint(rng, log, stranger) if rng.random() < 0.2 else None
    return Case(f"proof {what or text!a}", save(rng, text), keys, earlier)


def old_case(rng):
    log, _ = history(rng)
    names = ("id", "createdAt", "content", "tags", "contentHash", "prevHash", "entryHash")
    entries = [{name: record[name] for name in names} for record in log.records[rng.randrange(2) : 4]]
    made = {"format": "verifiable-memory-bundle", "version": "0.1", "exportedAt": forge.TIME}
    made["entries"] = entries
    what = corrupt(rng, made)
    return Case(f"0.1 {what}", save(rng, json.dumps(made)), rng.choice([[]] * 5 + [[log.key]]))


def case(seed):
    rng = random.Random(seed)
    depths = [*["record", "resealed"] * 4, "bundle", "text", "note", "extends", "extends", "proof", "0.1"]
    depth = rng.choice(depths)
    if depth in ("proof", "0.1"):
        return proof_case(rng) if depth == "proof" else old_case(rng)
    mine, theirs = history(rng)
    what = corrupt_record(rng, mine)[1] if depth == "record" else ""
    shape = {"start": rng.choice([0, 0, 0, 2, 3, None]), "compact": rng.random() < 0.4}
    shape["earlier"] = sorted(rng.sample(range(5), rng.randrange(3)))
    made = forge.bundle(mine, rng.choice([[mine]] * 4 + [[mine, theirs]] * 4 + [[theirs]]), **shape)
    if depth in ("bundle", "resealed"):
        what = corrupt(rng, rng.choice([made, made, made["logs"]]))
    if depth == "note":
        parent, name = rng.choice([(made, "manifest"), (made["logs"][0], "checkpoint")])
        parent[name] = what = corrupt_note(rng, parent[name], mine, theirs)
    if depth == "resealed" or (depth == "note" and name == "checkpoint"):
        # What is too broken to seal stays under its old manifest.
        with contextlib.suppress(KeyError, TypeError, ValueError, AttributeError):
            forge.seal(made, mine)
    text = json.dumps(made, ensure_ascii=rng.random() < 0.5, sort_keys=rng.random() < 0.3)
    if depth == "text":
        text, what = respell(rng, text)
    data = save(rng, text)
    if depth == "text" and rng.random() < 0.1:
        data = data[: rng.randrange(len(data))]
    keys = rng.choice([[mine.key]] * 12 + [[], [], [theirs.key], [theirs.key, mine.key], [mine.key[:-2]]])
    earlier = earlier_checkpoint(rng, mine, theirs) if depth == "extends" else None
    return Case(f"{depth} {shape} {what}", data, keys, earlier)
