import gzip
import json

import pytest

from ledger import InputError
from ledger.memory.written_times import record_time
from ledger.proof import jsonstream
from ledger.transfer.readers.detect import detect_kind, read_file
from ledger.transfer.readers.drafts import Draft
from tests.transfer.importers.files import OLD, SAMPLES, exported, lines, members, saved

TEXT_SAMPLES = [
    OLD / "bundle-0.1.json",
    SAMPLES / "server-memory/memory.jsonl",
    SAMPLES / "memory-mcp-server/query.json",
    SAMPLES / "json-lines/memories.jsonl",
    SAMPLES / "notes/notes.md",
]
ENCODINGS = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "byte-order mark": lambda text: text.encode("utf-8-sig"),
    "powershell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "big-endian": lambda text: f"\ufeff{text}".encode("utf-16-be"),
    "gzip": lambda text: gzip.compress(text.encode()),
    "blank lines": lambda text: f"\n \n{text}\n\n\t\n".encode(),
}


def drafts(path):
    found = [item for item in read_file(path, detect_kind(path)) if isinstance(item, Draft)]
    return [(d.content, d.tags, d.id, d.created_at, d.type, d.category, d.project, d.archived) for d in found]


@pytest.fixture
def read(tmp_path):
    return lambda data: drafts(saved(tmp_path / "file", data))


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("sample", TEXT_SAMPLES, ids=lambda path: path.name)
def test_a_file_saved_another_way_reads_the_same(read, sample, encoding):
    assert read(ENCODINGS[encoding](sample.read_bytes().decode())) == drafts(sample) != []


@pytest.mark.parametrize("layout", [{"sort_keys": True}, {"indent": "\t"}, {"separators": (",", ":")}])
def test_bundles_are_told_apart_in_any_layout(ledger, tmp_path, layout):
    empty = exported(ledger)[0]
    ledger.remember("one")
    old = TEXT_SAMPLES[0].read_bytes()
    for data, kind in ((empty, "bundle"), (exported(ledger)[0], "bundle"), (old, "0.1")):
        assert detect_kind(saved(tmp_path / "file", json.dumps(json.loads(data), **layout))) == kind


def test_a_signed_bundle_cannot_pass_for_an_unsigned_one(ledger, tmp_path):
    ledger.remember("one")
    bundle = json.loads(exported(ledger)[0]) | {"version": "0.1"}
    assert detect_kind(saved(tmp_path / "file", json.dumps(bundle))) == "bundle"


def test_json_that_the_verifier_would_refuse_is_read(read):
    row = '{"id": 1234567890123456789, "content": "x", "content": "a", "score": NaN, "n": [%s]}' % (
        "1" * 5000
    )
    assert [draft[:3] for draft in read(f"{row}\n\ufeff{row}")] == [("a", (), "1234567890123456789")] * 2


def test_lines_are_counted_wherever_the_chunks_end(tmp_path, monkeypatch):
    monkeypatch.setattr(jsonstream, "LOOKAHEAD", 2)
    path = saved(tmp_path / "file", json.dumps({"rows": [{"content": 'é "🚀" \\ \n'}] * 9}, indent=1))
    for size in range(1, 12):
        monkeypatch.setattr(jsonstream, "CHUNK", size)
        places = [item.where for item in read_file(path, "json")]
        assert places == [f"item {number} on line {3 * number}" for number in range(1, 10)]


ROW = {"content": "a", "tags": ["x", "y"]}


@pytest.mark.parametrize(
    "text",
    [
        json.dumps(ROW, indent=2),
        json.dumps([ROW]),
        f"[{json.dumps(ROW)},]",
        json.dumps({"rowCount": 1, "rows": [ROW]}),
        json.dumps({"status": "ok", "entries": [ROW]}),
        json.dumps({"content": [{"type": "text", "text": json.dumps({"rows": [ROW]})}]}),
        lines({}, {"content": None, "tags": None}, ROW),
        lines({"Text": "a", "Tags": "x, y"}),
        lines({"content": "a", "tags": [" x ", "y"]}),
        lines({"content": "a", "tags": '["x","y"]', "project": "", "createdAt": None}),
        lines({"content": "a", "tags": "[x, y]"}),
        lines({"content": "a", "tags": {"items": ["x", "y"]}, "rows": [{"content": "b"}]}),
    ],
)
def test_rows_in_each_wrapping_and_spelling(read, text):
    assert read(text) == [("a", ("x", "y"), None, None, None, None, None, False)]


@pytest.mark.parametrize(
    "spelling",
    [
        "2026-01-31T21:15:00Z",
        "2026-01-31 21:15",
        "2026-01-31t21:15:00.0000000z",
        "2026-01-31 22:15:00+01",
        "2026-01-31 21:15:00 UTC",
        "2026/01/31 21:15:00",
        "31.01.2026 21:15",
        "31/01/2026 21:15",
        "1/31/2026 9:15:00\u202fPM",
        "January 31st, 2026 at 9:15 pm",
        "Sat, 31 Jan 2026 16:15:00 -0500",
        "Sat Jan 31 2026 22:15:00 GMT+0100 (Central European Standard Time)",
        "/Date(1769894100000)/",
        1769894100,
        1769894100.0,
        "1769894100000",
        1769894100000000000,
        {"micros": "1769894100000000"},
    ],
)
def test_formats_of_one_time(spelling):
    assert record_time(spelling) == "2026-01-31T21:15:00.000Z"


@pytest.mark.parametrize(
    ("data", "said"),
    [
        (lines(ROW, ROW | {"createdAt": "01/02/2026"}), "Line 2: its time '01/02/2026' could have the day"),
        (lines(ROW, ROW | {"createdAt": "2026-02-30"}), "Line 2: its time '2026-02-30' is not a date"),
        (lines(ROW, ROW | {"createdAt": 46053}), "Line 2: its time '46053' is not a date"),
        (lines(ROW, {"note": "a"}), "Line 2: it has no `content`, only 'note'"),
        (lines(ROW, {"content": "\ud800"}), "Line 2: `content` is not valid Unicode"),
        (lines(ROW, ROW | {"tags": ["x"] * 101}), "Line 2: 101 tags are past the limit of 100"),
        (lines(ROW, ROW | {"project": "p" * 257}), "Line 2: `project` is past the limit of 256"),
        (lines(ROW, ROW | {"details": {"share": 0.5}}), "Line 2: its `details` cannot be stored"),
        (lines(ROW, {"content": "a" * (2**20 + 1)}), "Line 2: `content` is past the limit of 1 MiB"),
        (lines(ROW) + "\n{'content': 'a'}\n", "Line 3 is not valid JSON at \"'content'"),
        ('[{\n"content": "a",\n}]', "a comma too many"),
        (lines(ROW) + '{"content": "cut sho', "ends in the middle of its JSON, on line 2"),
        (lines(ROW) + '{"content":' + "[" * 100_000, "deeper than the limit of 32 at line 2"),
        ('{"content": "a"}\n{"content": "é"}'.encode("cp1252"), "Line 2 holds the byte 0xE9"),
        (f"```json\n{lines(ROW)}```\n", "starts with '```json', which is not JSON"),
        ("content,date\na,01/02/2026\n", "Line 2: its time '01/02/2026' could have the day"),
        ("id,content\n1,a\n2,Lunch, upstairs\n", "Line 3 has 3 cells, and the header has 2"),
        ('id,content\n1,"open\n2,b\n', "A quote on line 2 is never closed"),
        ("content,tags,tags\na,b,c\n", "two columns named 'tags'"),
        (b"PK\x03\x04\x14\0\0\0", "Save the sheet as CSV"),
        ("PRIVATE+KEY+memseal/", "It is a key"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\r", "It is not text"),
        (lines(ROW).encode("utf-16-le"), "save it as UTF-8"),
        (lines(ROW).encode("utf-16")[:-1], "save it as UTF-8"),
        (b"12345678DUCK\0\0\0\0", "It is a DuckDB database"),
        (b"SQLite format 3\0" + b"x" * 5000, "SQLite cannot read it"),
        (gzip.compress(lines(ROW).encode())[:-9], "gzip file is damaged"),
        ("- a\n\n<!-- open\n- b\n", "comment on line 3 never ends"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "bytes",
)
def test_a_bad_file_is_named_with_its_cause_and_nothing_is_imported(ledger, tmp_path, data, said):
    before = ledger.remember("before") and ledger.checkpoint()
    with pytest.raises(InputError, match="Nothing was imported from") as raised:
        ledger.import_file(saved(tmp_path / "file", data))
    assert said in str(raised.value)
    assert ledger.checkpoint() == before


@pytest.mark.parametrize(
    ("start", "filler", "said"),
    [
        (b'{"content": "', b"a", "16 MiB"),
        (b"", b"a", "16 MiB"),
        (b"", b"\n", "16 MiB"),
        (b"", b"a" * 200 + b"\n", "1 MiB"),
    ],
)
def test_an_endless_item_is_refused_before_its_end(ledger, tmp_path, start, filler, said):
    # Reading to the end would raise another error.
    path = saved(tmp_path / "file", start + filler * ((18 << 20) // len(filler)) + b"\xff")
    with pytest.raises(InputError, match=f"the limit of {said}") as raised:
        ledger.import_file(path)
    assert raised.value.code == "limit_exceeded"
    assert not ledger.exists()


@pytest.mark.parametrize(
    "make",
    [
        lambda: "".join("  " * depth + "- x\n" for depth in range(3000)),
        lambda: "- a\n" + "\t- a nested bullet\n" * 70_000,
        lambda: "1. a\n" + "a line that goes on with the step\n" * 40_000,
        lambda: "> > - a quoted bullet\n" * 60_000,
        lambda: "```\n" + f"{'code ' * 20}\n" * 30_000,
        lambda: f"- {'word ' * 200}\n" * 17_000,
        lambda: "|a|\n|-|\n" + f"|{'word ' * 200}|\n" * 17_000,
    ],
    ids=["stairs", "nested", "step", "quotation", "code", "list", "table"],
)
def test_markdown_past_a_limit_is_refused_before_it_is_parsed(ledger, tmp_path, monkeypatch, make):
    monkeypatch.delattr("ledger.transfer.readers.blocks._parse")
    with pytest.raises(InputError) as raised:
        ledger.import_file(saved(tmp_path / "a.md", make()))
    assert raised.value.code == "limit_exceeded"


def test_a_gzip_bomb_of_valid_rows_is_refused_before_any_is_read(ledger, tmp_path):
    path = saved(tmp_path / "file", gzip.compress(lines(ROW).encode() * 30_000) * 1000)
    with pytest.raises(InputError, match="unpacks to more than the limit"):
        ledger.import_file(path)
    assert not ledger.exists()


def test_an_empty_markdown_export_holds_no_memory(ledger, tmp_path):
    ledger.remember("x")
    data, _ = exported(ledger, format="markdown", tag="none")
    assert ledger.import_file(saved(tmp_path / "empty.md", data))["added"] == 0


def test_a_chain_whose_times_were_reformatted_still_verifies(read):
    bundle = json.loads(TEXT_SAMPLES[0].read_bytes())
    times = members(bundle["entries"], "createdAt")
    for entry in bundle["entries"]:
        entry["createdAt"] = entry["createdAt"].replace("Z", "0000+00:00")
    assert [draft[3:4] for draft in read(json.dumps(bundle))] == times
