"""Forms that are sent after the store has changed, or that meet a team. These need no browser."""

import re
from urllib.parse import quote

from ledger.web import auditor
from tests.sync.teams.spaces import PROJECT, TEAM, form_team, texts, write
from tests.web.forms import hidden
from tests.web.forms import visit as visit
from tests.web.stores import alter


def test_all_that_match_spares_a_memory_that_took_another_s_place(visit, ledger):
    first, _, _ = (ledger.remember(text, ["junk"])["id"] for text in ("One.", "Two.", "Three."))
    send = visit(ledger)
    asked = send("apply", do="forget", all="on", back="?tag=junk")
    ledger.forget(first)
    ledger.remember("Never seen.", ["junk"])
    again = send("apply?do=forget&confirmed=on", **hidden(asked))
    assert "The list has changed" in again and len(texts(ledger)) == 3
    alter(ledger, "Two.", "2.")
    asked = send("apply", do="archive", all="on", back="?tag=junk")
    assert "Archived 2 memories." in send("apply?do=archive&confirmed=on", **hidden(asked))


def test_an_action_names_what_it_missed_and_what_else_it_did(visit, ledger):
    ids = gone, old, kept = [ledger.remember(text)["id"] for text in ("Gone.", "Old.", "Kept.")]
    ledger.forget(gone)
    new = ledger.edit(old, content="New.")["id"]
    send = visit(ledger)
    for action in ("archive", "deprecate", "unpin"):
        page = send("apply", do=action, pick="\n".join(ids), back="")
        assert re.search(f"Newer versions were left as they are: .*{new}.* meanwhile: 1", page), action
    assert "That restored 1." in send("apply", do="pin", pick=kept, back="")
    assert "1 did not change" in send("apply", do="retag", pick=kept, remove="x", back="", confirmed="on")
    ledger.forget(new)
    assert "a memory that was forgotten since" in send(f"memory?id={old}")


def test_no_antipattern_is_made_of_a_correction_that_was_replaced(visit, ledger):
    old = ledger.log_correction("Pushed.", "Force it.")["id"]
    ledger.edit(old, correction="Ask first.")
    assert "has changed since" in visit(ledger)("apply", do="antipattern", id=old, back="corrections")
    assert ledger.browse(type="antipattern")["total"] == 0


def test_an_edit_keeps_what_was_changed_meanwhile_unless_the_form_warned_of_it(visit, ledger):
    old = ledger.remember("Port 80.", ["web"])["id"]
    send, form = visit(ledger), {"content": "Port 80.", "tags": "web", "when": ""}

    def read_latest():
        (entry,) = ledger.browse(state="active")["entries"]
        return entry["content"], entry["tags"], "private" in entry

    opened = hidden(send(f"replace?id={old}"))
    ledger.edit(old, content="Port 443.", private=True)
    send("replace", **opened, **form | {"tags": "ops"})
    assert read_latest() == ("Port 443.", ["ops"], True)
    send("replace", **hidden(send(f"replace?id={old}")), **form)
    assert read_latest() == ("Port 80.", ["web"], False)


def test_a_tag_poses_neither_as_a_command_nor_as_a_failure(visit, ledger, monkeypatch):
    # As in a large store, no audit ends in time.
    monkeypatch.setattr(auditor.Auditor, "start", lambda _: None)
    ledger.remember("Tagged.", ["`memseal audit; date`"])
    send = visit(ledger)
    page = send("?tag=" + quote("memseal audit; date"))
    assert "Did you mean '`memseal audit; date`'?" in page and "data-copy" not in page
    assert "tampered" not in send("?tag=altered+or+missing")


def test_a_teammate_s_memory_has_its_key_and_is_left_out_of_a_forget(visit, machine, tmp_path):
    ana, ben = form_team(machine, tmp_path / "place", "ana", "ben")
    theirs, mine = write(ben, "Ben's."), write(ana, "Ana's.")
    send = visit(ana)
    page = send(f"memory?id={theirs}")
    assert ">Forget<" not in page and ">Forget<" in send(f"memory?id={mine}")
    assert ben.in_space(TEAM).key() in send(re.search(r'Signer</dt><dd><a href="(.*?)"', page)[1])
    assert "personal space only" in send(f"export?count=on&project={PROJECT}")

    for by_row in (True, False):
        rows = "\n".join(re.findall(r'name="pick" value="(.*?)"', send("")))
        asked = send("apply", do="forget", back="?", **{"pick": rows} if by_row else {"all": "on"})
        assert "a teammate wrote will stay" in asked
        done = send("apply?do=forget&confirmed=on", **hidden(asked))
        assert "Forgot 1 memory. Left, as only a teammate can erase them: 1." in done
        assert texts(ana) == ["Ben's."]
        ana.remember("Another.")
