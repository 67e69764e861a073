"""Small values: a written time, a keyed value, a memory's optional members, and a server's entry in a client.

Each is refused with an error of ours, or read as something that reads the same once it is written down again.
"""

import json
from contextlib import suppress

from ledger.agents.clients.commands import Entry
from ledger.agents.hook.payloads import load_object
from ledger.errors import InputError
from ledger.memory.keyed_drafts import build_copy, build_value
from ledger.memory.past import read_moment
from ledger.memory.validation import check_deadline, parse_time_span
from ledger.memory.written_times import record_time
from ledger.proof import keyed, members
from ledger.proof.errors import FormatError
from ledger.proof.record import canonical
from ledger.proof.times import is_time

TIMES = (
    "2026-01-31T09:15:00.5+01:00",
    "Sat, 31 Jan 2026 09:15:00 GMT+0100 (CET)",
    "Sat Jan 31 09:15:00 UTC 2026",
    "January 31st, 2026 at 5:40 pm",
    "31.1.2026",
    "1/31/2026 0:00",
    "9999-12-31",
    "202601",
    "1769850900123.5",
    "/Date(1769850900123+0100)/",
    "2 weeks ago",
    "1.5h",
)
OBJECTS = (
    {"micros": "1769850900123456"},
    {
        "key": "a/1/x",
        "revision": 2,
        "value": '{"b": [1.5, null, "é"]}',
        "expires": "2026-01-31T09:15:00.000Z",
    },
    {"key": "a//", "revision": 1, "content": ""},
    {
        "when": ["a*"],
        "cites": ["a/b", "../c"],
        "citedIn": "5d" * 20,
        "private": True,
        "folder": "a",
        "project": "p",
    },
    {
        "command": "env",
        "args": ["A=b", "uvx", "memseal-mcp", "--user=ana", "--data-dir", "/a"],
        "env": {"B": 1},
    },
    {"command": ["python", "-m", "mcp_server"], "environment": {"MEMSEAL_KEY_DIR": "~/k"}},
)


def seeds():
    return [text.encode() for text in (*TIMES, *map(json.dumps, OBJECTS))]


def check(data):
    text, given = data.decode(errors="surrogateescape"), load_object(data)
    check_time(given or text)
    check_time_argument(text)
    check_keyed(given)
    check_members(given)
    assert Entry(given).describe_store()


def check_time(value):
    try:
        time = record_time(value)
    except ValueError:
        return
    assert is_time(time) and record_time(time) == time


def check_time_argument(text):
    with suppress(InputError):
        first, last = parse_time_span("since", text)
        assert first <= last
    with suppress(InputError):
        read_moment(text)
    with suppress(InputError):
        deadline = check_deadline("expires", text)
        assert deadline is None or (is_time(deadline) and check_deadline("expires", deadline) == deadline)


def check_keyed(version):
    with suppress(InputError):
        assert keyed.read_value(build_value("a", version)) == version
    if key := keyed.read_key(version):
        assert all(keyed.is_under(key, parent) for parent in keyed.list_parents(key))
        try:
            copy = build_copy(version)
        except (InputError, FormatError):
            return
        assert canonical(copy) and build_copy(copy) == copy
        assert keyed.is_deletion(copy) or keyed.read_value(copy) == keyed.read_value(version)


def check_members(memory):
    found = members.read_optional(memory)
    assert members.read_optional(found) == found
    assert members.read_expiry(found) == members.read_expiry(memory)
    for path in filter(None, [*members.list_cited(memory), members.read_subfolder(memory)]):
        assert {"", ".", ".."}.isdisjoint(path.split("/"))
