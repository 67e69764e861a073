"""The editors of clients' settings: an edit changes our entry and no other value."""

import tomllib

from ledger.agents.clients import jsonc, settings

ENTRY = {"command": "x", "args": ["a"]}


def seeds():
    return [
        b'// c\n{"s": {"a": [1, {"b": null},], /* d */ "memseal": {"url": "//"}}, "z": 1.5}\r\n',
        b'# c\na = """\n[x]\n"""\n[s.memseal]\ncommand = "y"\n[s.memseal.env]\nA = 1\n[[p]]\ny = [\n1]\n',
    ]


def others(data):
    section = {name: value for name, value in (data.get("s") or {}).items() if name != "memseal"}
    return repr(sorted({**data, "s": section}.items()))  # repr, because NaN is not equal to itself


def check(data):
    text = data.decode(errors="replace")
    editors = [
        (
            jsonc.load,
            lambda: jsonc.put(text, ["s", "memseal"], ENTRY),
            lambda t: jsonc.prune(t, ["s", "memseal"]),
        ),
        (
            tomllib.loads,
            lambda: settings.edit_toml(text, "s", "memseal", ENTRY),
            lambda t: settings.edit_toml(t, "s", "memseal", None),
        ),
    ]
    for load, put, delete in editors:
        try:
            added = put()
        except (ValueError, RecursionError):
            continue
        removed = load(delete(added))
        assert ENTRY.items() <= load(added)["s"]["memseal"].items() and "memseal" not in removed.get("s", {})
        assert others(load(text) or {}) == others(load(added)) == others(removed)
