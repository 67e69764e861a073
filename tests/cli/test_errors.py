"""An error names its argument, and each front end words it for its own reader."""

import logging
import pickle
import re

import pytest

from ledger.errors import InputError, Message, argument, for_program, run
from ledger.system.logs import log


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


@pytest.fixture
def own_logging(monkeypatch):
    """`--verbose` replaces the process's handlers and levels."""
    root = logging.getLogger()
    levels = root.level, log.level
    monkeypatch.setattr(root, "handlers", [])
    yield
    root.setLevel(levels[0])
    log.setLevel(levels[1])


def test_verbose_logs_a_traceback_but_no_memory_query_or_argument(memseal, own_logging):
    memseal("remember", "private plum")
    assert "Traceback" not in memseal("show", "x", status=2).err
    for status, *args in (
        (0, "remember", "private pear", "--tag", "private-tag"),
        (0, "recall", "private plum"),
        (2, "show", "private-id"),
        (2, "remember", "private fig", "--type", "private-type"),
        (2, "sql", "SELECT private_column FROM memories"),
        (2, "import", "private.md"),
    ):
        done = memseal("--verbose", *args, status=status)
        logged, _, message = done.err.partition("\nerror: ")  # the message may quote the user
        assert logged.startswith("memseal: Ran for"), done
        assert bool(message) == ("Traceback of" in logged and 'File "' in logged) == bool(status), done
        assert not re.search(r"private[ _.-]", logged), logged
