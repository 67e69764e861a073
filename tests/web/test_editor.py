"""Cues and disputes on the viewer's pages, and what its forms call their fields."""

import re

import pytest

from tests.web.forms import hidden
from tests.web.forms import visit as visit


def read_form(page):
    """Return what a browser would send for the editor as it is."""
    areas = re.findall(r'<textarea name="(\w+)"[^>]*>\n(.*?)</textarea>', page, re.DOTALL)
    return hidden(page) | dict(areas)


def read_latest(ledger):
    (entry,) = ledger.browse(state="active")["entries"]
    return ledger.get_memory(entry["id"])


@pytest.mark.parametrize(
    "texts", [{"content": "Use the VPN."}, {"mistake": "No VPN.", "correction": "Use it."}]
)
def test_cues_are_added_shown_kept_changed_and_dropped(visit, ledger, texts):
    send = visit(ledger)

    def edit(**changes):
        send("replace", **read_form(send(f"replace?id={read_latest(ledger)['id']}")) | changes)
        return read_latest(ledger).get("cues")

    page = send("new", **texts, cues="ssh times out\r\n\r\n\r\n\r\n\r\nhow do I reach staging?\r\n")
    assert "ssh times out" in page.partition('id="cues"')[2]
    assert edit(**{next(iter(texts)): "Changed."}) == ["ssh times out", "how do I reach staging?"]
    assert "Changed." in read_latest(ledger)["content"]
    assert edit(cues="no route to host") == ["no route to host"]
    assert edit(cues="") is None


def test_a_cue_that_no_line_can_hold_survives_an_edit(visit, ledger):
    old = ledger.remember("One.", cues=["Traceback:\nKeyError"])["id"]
    ledger.edit(old, content="Two.")
    send = visit(ledger)
    send("replace", **read_form(send(f"replace?id={old}")) | {"content": "Three."})
    latest = read_latest(ledger)
    assert (latest["content"], latest["cues"]) == ("Three.", ["Traceback:\nKeyError"])


def test_too_many_cues_come_back_as_typed(visit, ledger):
    cues = "\n".join("abcdef")
    page = visit(ledger)("new", content="Kept.", cues=cues)
    assert "The field Cues" in page and read_form(page)["cues"] == cues
    assert not ledger.exists()


@pytest.mark.parametrize(
    ("path", "said"),
    [
        ("?since=soon", "From is 'soon'"),
        ("?cursor=x", "This link is not from this list. Start from the first page.<"),
        ("memory?id=+", "The id is empty.<"),
        ("sql?sql=SELECT+:name", "has a placeholder"),
        ("rows?sql=SELECT+%3F", "has a placeholder"),
    ],
)
def test_an_error_speaks_of_the_form_and_not_of_an_argument(visit, ledger, path, said):
    ledger.remember("One.")
    assert said in visit(ledger)(path)


def test_a_disputed_memory_is_marked_until_it_is_reinforced(visit, ledger):
    id, send = ledger.remember("Port 80.")["id"], visit(ledger)
    for action, is_marked in (("deprecate", True), ("reinforce", False)):
        page = send("apply", do=action, id=id)
        assert (">Disputed</span>" in page) == (">Disputed</span>" in send("")) == is_marked
