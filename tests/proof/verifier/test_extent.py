"""What a file leaves out, and what two files show together. `cases.json` has the statuses of `--complete`."""

import json

import pytest

from ledger.proof.verifier.main import main
from tests.needs import FIXTURES
from tests.proof.verifier.together import list_pairs

BUNDLES = FIXTURES / "bundles"
KEY = ("--key", str(BUNDLES / "ana.key"))


@pytest.fixture
def verify(capsys):
    def run(*arguments):
        status = main(list(map(str, arguments)))
        return status, "".join(capsys.readouterr())

    return run


@pytest.mark.parametrize("key", [KEY, ()])
@pytest.mark.parametrize(
    ("name", "is_complete"),
    [
        ("complete", True),
        ("empty", True),
        ("two-logs", True),
        ("selection", False),
        ("empty-selection", False),
        ("incremental", False),
        ("without-the-exporters-log", False),
    ],
)
def test_the_first_line_says_when_it_is_a_selection(verify, name, is_complete, key):
    file = BUNDLES / f"good-{name}.json"
    status, text = verify(file, *key)
    assert status == (0 if key else 3) and ("only a selection" not in text.splitlines()[0]) == is_complete
    assert json.loads(verify(file, *key, "--json")[1])["complete"] == is_complete
    report = json.loads(verify(file, *key, "--complete", "--json")[1])
    assert {failure["code"] for failure in report["failures"]} == (set() if is_complete else {"incomplete"})


def test_a_log_that_is_left_out_is_no_forgery(verify):
    status, text = verify(
        BUNDLES / "good-selection.json", *KEY, "--extends", BUNDLES / "good-one-log-whole.json"
    )
    assert status == 1 and "intact, but is not shown to extend" in text.splitlines()[0]
    assert "the same export with --extends" in text


def test_another_key_may_be_a_teams(verify):
    for name in ("good-complete.json", "good-proof.tlog-proof"):
        assert "memseal key --space" in verify(BUNDLES / name, "--key", BUNDLES / "ben.key")[1]


def test_files_given_together_show_a_fork(verify, tmp_path):
    first, second = tmp_path / "first.json", tmp_path / "second.json"
    for number, (one, other, outcome) in enumerate(list_pairs()):
        first.write_text(json.dumps(one)), second.write_text(json.dumps(other))
        for files in ((first, second), (second, first)):
            status, text = verify(files[0], *KEY, files[1], "--json")
            assert status == (1 if outcome == "fork" else 0), number
            for report in json.loads(text)["files"]:
                assert [each["code"] for each in report["failures"]] == (["fork"] if status else []), number
                assert bool(report["unrelated"]) == (outcome == "unrelated"), number
    text = verify(first, second, *KEY)[1]
    assert text.count("has forked: its key signed two histories") == 2 and "VERIFIED" not in text


def test_one_bad_file_among_several_decides_the_status(verify):
    assert verify(BUNDLES / "good-complete.json", BUNDLES / "bad-tag-changed.json", *KEY)[0] == 1
    status, text = verify(BUNDLES / "good-complete.json", BUNDLES / "bad-cut-short.json", *KEY)
    assert status == 2 and "bad-cut-short.json" in text
