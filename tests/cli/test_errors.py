"""An error names its argument, and each front end words it for its own reader."""

import pickle

import pytest

from ledger.errors import InputError, Message, argument, for_program, run


def test_an_error_carries_its_argument_and_its_command_across_processes():
    error = InputError(argument("since") + " is bad. " + run("audit") + "." + for_program(" Pass a date."))
    copy = pickle.loads(pickle.dumps(error))
    assert (copy.argument, copy.command) == ("since", ["memseal", "audit"])
    assert str(copy) == "`since` is bad. Run `memseal audit`. Pass a date."
    assert copy.message.for_person({"since": "the start"}) == "The start is bad. Run `memseal audit`."


def test_text_that_looks_like_an_argument_stays_text():
    assert Message("since", " `since`").for_person({"since": "From"}) == "since `since`"
    assert InputError("`since` is bad.").argument is None


@pytest.mark.parametrize(
    ("words", "name", "label"),
    [
        (("timeline", "--since", "soon"), "since", "--since"),
        (("remember", " "), "content", "The text"),
        (("remember", "Text.", "--type", "poem"), "type", "--type"),
        (("remember", "Text.", "--tag", "x" * 2000), "tags", "--tag"),
        (("remember", "Text.", *["--cue", "Why?"] * 6), "cues", "--cue"),
    ],
)
def test_the_command_line_calls_an_argument_by_its_option(memseal, words, name, label):
    memseal("remember", "One.")
    reply = memseal(*words, "--json", status=2).json
    assert reply["argument"] == name
    assert reply["error"].startswith(f"{label} ")
