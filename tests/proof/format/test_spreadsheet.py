import pytest

from ledger.proof.spreadsheet import format_csv


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1", "@SUM(A1)", " =1", "\tx", "\rx"])
def test_text_that_could_be_a_formula_stays_text_in_the_header_too(text):
    assert format_csv([{text: text}]) == f'"\'{text}"\r\n' * 2


def test_other_values_keep_their_form():
    assert (
        format_csv([{"a": -1, "b": "x;y", "c": {"d": None}}]) == '"a","b","c"\r\n-1,"x;y","{""d"": null}"\r\n'
    )
    assert (format_csv([], ["a"]), format_csv([])) == ('"a"\r\n', "")
