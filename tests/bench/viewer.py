"""How long the viewer takes to send each page, while its own audit runs.

A fifth of the store is past turns, ten to a session, and a tenth is keyed values. Of the saved memories, some are
replaced, disputed, pinned or at risk. A page's figure is the slower of two requests that follow a first one, which may
compile its template. A look back, to before those changes, first builds that moment's index in the background. Its
page is reloaded each second until then, as a browser does, and the list of memories is asked for in between.
"""

import time
from urllib.parse import urlencode

from ledger.store.database import SCHEMA
from ledger.store.index import schema
from ledger.system.progress import batched
from ledger.web.results import QUEUES
from ledger.web.server import serving
from tests.bench.report import Row, ms
from tests.web.stores import add_turns
from tests.web.test_server import ask

_TURNS_A_SESSION, _CHANGED = 10, 200


def pages(bench):
    size = bench.medium
    place = bench.kept(
        f"viewer-{size}",
        lambda place: _build(bench, place),
        version=repr((SCHEMA, schema.VERSION)),
        restore=True,
    )
    with place.ledger() as ledger, serving(ledger, 0) as access:
        past = _address("", as_of=ledger.browse(kind="keyed", limit=1)["entries"][0]["createdAt"])
        _time_page(access, "")
        yield from _look_back(access, past, f"The viewer at {size:,}: the first look back")
        for name, path in {**_list_pages(ledger, bench.questions[0]), "Looking back": past}.items():
            _, *later = (_time_page(access, path) for _ in range(3))
            seconds, used = max(later)
            yield Row(f"The viewer at {size:,}: {name}", _describe(seconds, used), "< 1 s", seconds < 1)


def _look_back(access, path, name):
    began, answers, others = time.perf_counter(), [], []
    while True:
        asked = time.perf_counter()
        status, text, _ = ask(access, path)
        assert status == 200, text
        answers.append(time.perf_counter() - asked)
        if 'id="past"' in text:
            break
        others.append(_time_page(access, "")[0])
        time.sleep(1)
    yield Row(f"{name}, until it is ready", ms(time.perf_counter() - began))
    yield Row(f"{name}, its slowest answer", ms(max(answers)), "< 1 s", max(answers) < 1)
    if others:
        yield Row(f"{name}, Memories meanwhile", ms(max(others)), "< 1 s", max(others) < 1)


def _time_page(access, path):
    """Return the seconds that a page took, and the processor time, which a busy machine disturbs less."""
    began, used = time.perf_counter(), time.process_time()
    status, text, _ = ask(access, path)
    assert status == 200, (path, text)
    return time.perf_counter() - began, time.process_time() - used


def _describe(seconds, used):
    return f"{ms(seconds)} ({ms(used)} of CPU)"


def _build(bench, place):
    turns, keyed = bench.medium // 5, bench.medium // 10
    place.memseal("import", bench.lines(bench.medium - turns - keyed))
    with place.ledger() as ledger:
        for number, batch in enumerate(batched(bench.memories(turns), limit=_TURNS_A_SESSION)):
            texts = [f"Asked: {each['content']}\nAnswered: {batch[0]['content'] * 4}" for each in batch]
            add_turns(ledger, texts, f"past-{number}", batch[0]["createdAt"])
        for batch in batched(enumerate(bench.memories(keyed)), limit=100):
            ledger.put_many({"key": f"customers/{n // 10}/{n}", "value": memory} for n, memory in batch)
        ids = [entry["id"] for entry in ledger.browse(kind="saved", limit=2 * _CHANGED)["entries"]]
        for id, memory in zip(ids, bench.memories(_CHANGED, start=bench.medium), strict=False):
            ledger.edit(id, content=memory["content"])
        for id in ids[_CHANGED:] * 2:
            ledger.deprecate(id)
        ledger.pin(ids[-20:])


def _list_pages(ledger, question):
    rows = [entry["handle"] for entry in ledger.browse(kind="saved")["entries"]]
    keyed = ledger.browse(kind="keyed", limit=1)["entries"][0]["handle"]
    states = ("active", "pinned", "disputed", "expired", "archived", "replaced")
    plain = ("new", *QUEUES, "changes", "sessions", "projects", "spaces", "signers", "audit", "export")
    return {
        "Memories": "",
        **{f"Memories, {state}": _address("", state=state) for state in states},
        "A search": _address("", q=question),
        "A search that finds nothing": _address("", q="zyzzyva"),
        "Past turns": _address("", kind="turns"),
        "A search of past turns": _address("", kind="turns", q=question),
        "Keyed values": _address("", kind="keyed"),
        "A search of keyed values": _address("", kind="keyed", q=question),
        "A memory": _address("memory", id=rows[0]),
        "A keyed value": _address("memory", id=keyed),
        "Replace": _address("replace", id=rows[0]),
        "Forget one": _address("forget", id=rows[0]),
        "Forget a page": _address("confirm", do="forget", pick="\n".join(rows)),
        "Forget all that match": _address("confirm", do="forget", all="on", back="?kind=turns"),
        **{path.capitalize(): path for path in plain},
        "One memory's changes": _address("changes", id=rows[0]),
        "A past session": _address("session", session="past-0"),
        "An export's count": _address("export", count="on"),
        "SQL": _address("sql", sql="SELECT type, fitness, content FROM memories LIMIT 20"),
    }


def _address(path, **fields):
    return f"{path}?{urlencode(fields)}"
