"""Other tools' JSON, tables and envelopes."""

import json

import pytest

from ledger import InputError
from ledger.transfer.readers.detect import detect_kind, read_file
from tests.transfer.importers.files import (
    INPUTS,
    OLD,
    exported,
    lines,
    members,
    records,
    saved,
    wrap_in_envelope,
)

BUNDLE = (OLD / "bundle-0.1.json").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("name", "names", "expected"),
    [
        ("mem0-results.json", "id tags createdAt", [("a1", ["travel"], "2025-03-04T16:00:00.000Z")]),
        ("other-types.json", "type category", [("fact", "note"), ("fact", "decision")]),
        ("nested-labels.json", "tags project", [(["finance", "billing"], "shop")]),
        (
            "table.csv",
            "content tags createdAt",
            [("Lunch is at noon, upstairs", ["office"], "2025-05-06T00:00:00.000Z")],
        ),
    ],
)
def test_other_tools_rows_keep_their_labels(ledger, name, names, expected):
    assert ledger.import_file(INPUTS / name)["warnings"] == []
    assert members(records(ledger), *names.split()) == expected


@pytest.mark.parametrize(
    "text",
    [
        'content,tags\n"a, b","x,y"\n',
        "My memories;;\n;;\nTAGS;Content;\nx,y;a, b;\n\n",
        '```csv\ncontent,tags\n"a, b","x,y"\n```',
        "sep=;\nText;Labels\na, b;x|y",
        'Memory\n\n"content"\t"tags"\t"project"\na, b\tx; y\tNULL',
        'note, tags\n "a, b" , "x, y"\nnote,tags\n',
        'content,metadata\n"a, b","{""tags"": [""x"", ""y""]}"',
    ],
)
def test_a_table_as_spreadsheets_save_it(tmp_path, text):
    path = saved(tmp_path / "a.csv", text)
    assert [(d.content, d.tags, d.project) for d in read_file(path, detect_kind(path))] == [
        ("a, b", ("x", "y"), None)
    ]


@pytest.mark.parametrize(("other", "day"), [("16/05/2025", "2025-03-04"), ("5/16/2025 9:00", "2025-04-03")])
def test_a_columns_other_dates_settle_the_order_of_day_and_month(ledger, tmp_path, other, day):
    ledger.import_file(saved(tmp_path / "a.csv", f"text,date\na,04/03/2025\nb,{other}"))
    assert [record["createdAt"][:10] for record in records(ledger)] == [day, "2025-05-16"]


@pytest.mark.parametrize("text", ["Lunch is at noon,office\n", "id,kind\n1,note\n2,fact\n"])
def test_a_table_with_no_column_of_text_is_refused(ledger, tmp_path, text):
    with pytest.raises(InputError, match="no column is named `content`"):
        ledger.import_file(saved(tmp_path / "a.csv", text))


@pytest.mark.parametrize(
    "text", [lines({"content": "a"}, {"id": 2, "content": " "}, "b"), "content,id\na,1\n,2\nb,3\n"]
)
def test_a_blank_row_is_skipped_and_counted(ledger, tmp_path, text):
    reply = ledger.import_file(saved(tmp_path / "file", text))
    assert members([reply], "added", "blank", "leftOut") == [(2, 1, [])]
    assert reply["warnings"][0].startswith("Blank rows skipped: 1, from line")


@pytest.mark.parametrize(
    ("text", "content", "when"),
    [
        ("title,content\nNever do this,Force-push", "Never do this: Force-push", None),
        ("title,content\nUse pn…,Use pnpm", "Use pnpm", None),
        ("content,lesson\nIt broke,Test first", "It broke\nLesson: Test first", None),
        ("content,when\nMigrate,before each CI/CD run", "Migrate\nWhen: before each CI/CD run", None),
        ("content,when\nMigrate,migrations/", "Migrate", ["migrations/"]),
        ('content,when\nLint,"[""git commit""]"', "Lint", ["git commit"]),
    ],
)
def test_a_rows_title_and_condition_are_in_its_text(ledger, tmp_path, text, content, when):
    ledger.import_file(saved(tmp_path / "a.csv", text))
    assert members(records(ledger), "content", "when") == [(content, when)]


def test_no_label_is_dropped_in_silence(ledger, tmp_path):
    row = {"memory": "a", "type": "rule", "category": "ops", "user_id": "ana", "metadata": {"mood": "ok"}}
    graph = {"source": "ana", "relationship": "likes", "target": "tea"}
    reply = ledger.import_file(saved(tmp_path / "file", json.dumps({"results": [row], "relations": [graph]})))
    assert "'mood', 'user_id'" in reply["warnings"][0] and reply["relations"] == 1
    assert members(records(ledger)[:2], "content", "category", "tags") == [
        ("a", "ops", ["rule"]),
        ("ana likes tea", None, ["ana", "tea"]),
    ]


@pytest.mark.parametrize("format", ["jsonl", "markdown", "bundle"])
def test_patterns_and_privacy_survive_a_copy_and_provenance_is_new(machine, tmp_path, format):
    ana, ben = machine("ana"), machine("ben")
    ana.remember("left behind")
    id = ana.remember("No force", ["git"], when=["git push*", "a,b"], private=True)["id"]
    path = saved(tmp_path / "file", exported(ana, format=format, ids=[id])[0])
    assert ben.import_file(path, trust=[ana.key()] if format == "bundle" else [])["added"] == 1
    [copy] = records(ben)
    assert members([copy], "when", "private", "via") == [(["git push*", "a,b"], True, "import")]
    assert copy["session"] != records(ana)[1]["session"]


def test_an_envelope_is_verified_and_keeps_the_chains_hashes(ledger, tmp_path):
    reply = ledger.import_file(saved(tmp_path / "run.eco", wrap_in_envelope(BUNDLE)))
    assert members([reply], "kind", "added", "warnings") == [("0.1", 9, [])]
    assert members(records(ledger), "entryHash") == members(json.loads(BUNDLE)["entries"], "entryHash")
    edited = wrap_in_envelope(BUNDLE, verification={"integrity": "TAMPERED"})
    reformatted, tampered = ledger.import_file(saved(tmp_path / "run.eco", edited))["warnings"]
    assert "packageHash" in reformatted and "tampered" in tampered


@pytest.mark.parametrize(
    ("change", "said"),
    [({"bundleText": BUNDLE + " "}, "anchor.bundleHash"), ({"bundle": {"entries": []}}, "differs from")],
    ids=["text", "copy"],
)
def test_a_changed_envelope_is_refused(ledger, tmp_path, change, said):
    with pytest.raises(InputError, match=said):
        ledger.import_file(saved(tmp_path / "run.eco", wrap_in_envelope(BUNDLE, **change)))
