"""Sync now, machines that wait for approval, and restoring a damaged record."""

import re
import shutil

import pytest

from tests.sync.sharing import exported, sync_together
from tests.sync.teams.spaces import TEAM, form_team, texts, write
from tests.web.chromium import MARKUP
from tests.web.forms import hidden, said
from tests.web.forms import visit as visit
from tests.web.stores import alter, edit


def damage(ledger, how):
    if how == "altered":
        alter(ledger, "As written", "FORGED")
    else:
        edit(ledger, "DELETE FROM entries WHERE instr(record, 'As written')")


@pytest.mark.parametrize("how", ["altered", "missing"])
@pytest.mark.parametrize("whose", ["mine", "teammate's"])
def test_a_damaged_record_is_restored_as_the_pages_advise_and_never_erased(
    visit, machine, tmp_path, how, whose
):
    if whose == "mine":
        ana, other = sync_together(tmp_path / "place", machine("ana"), machine("desktop"))
        id, space, store = write(ana, "As written."), "", ana
        other.sync()
    else:
        ana, other = form_team(machine, tmp_path / "place", "ana", "ben")
        id, space, store = write(other, "As written."), TEAM, ana.in_space(TEAM)
        ana.sync()
    send = visit(ana)
    bundle = visit(other)("export", space=space, everyone="on", anyway="on")
    for path, upload, start in (("sync", None, f"memory?id={id}"), ("import", bundle, "audit")):
        damage(store, how)
        before = store.checkpoint()
        for asked in (f"memory?id={id}", f"forget?id={id}", "audit", ""):
            assert not re.search(r"Forget for good|/forget\?|memseal forget", send(asked)), asked
        send("apply", do="forget", confirmed="on", id=id)
        assert store.checkpoint() == before
        page = send(start)
        assert "Sync now" in page and "Import the bundle" in page
        assert "estored" in said(send(path, upload, **hidden(page)))
        assert texts(ana) == ["As written."] and ana.audit()["valid"]
        assert "tampered" not in send("")


@pytest.mark.parametrize("path", ["sync", "import"])
def test_a_rollback_is_named_and_undone_from_the_audit_page(visit, machine, tmp_path, path):
    with machine() as ana:
        ana.remember("Early.")
        file, early = ana.status()["store"], exported(ana, tmp_path / "early.json").read_text()
    shutil.copy(file, tmp_path / "backup.db")
    with machine() as ana:
        ana.remember("Late.")
        ana.sync(tmp_path / "place", encrypt=True)
        bundle = exported(ana, tmp_path / "late.json").read_text()
    shutil.copy(tmp_path / "backup.db", file)
    send = visit(ana := machine())
    page = send("audit")
    assert "was rolled back" in page and "No change can be saved" in page
    assert "Sync now" in page and "Import the bundle" in page
    assert "notice bad" in said(send("import", early, **hidden(page)))
    assert "notice good" in said(send(path, bundle if path == "import" else None, **hidden(page)))
    assert sorted(texts(ana)) == ["Early.", "Late."] and ana.audit()["valid"]


def test_only_a_bundle_of_this_store_s_logs_is_imported(visit, ledger, machine, tmp_path):
    ledger.remember("As written.")
    stranger = machine("stranger")
    stranger.remember("Another's.")
    whole = exported(ledger, tmp_path / "mine.json").read_text()
    damage(ledger, "altered")
    before, send = ledger.checkpoint(), visit(ledger)
    assert "Sync now" not in send("memory?id=%230")
    theirs = exported(stranger, tmp_path / "theirs.json").read_text()
    for upload in ("- A note.", "", before, theirs, whole.replace("As written", "As altered"), whole[:-200]):
        answer = said(send("import", upload, back="audit"))
        assert "notice bad" in answer and "'sent.json'" in answer and "/upload" not in answer, upload
    assert "notice bad" in said(send("import", back="audit"))
    assert ledger.checkpoint() == before and not ledger.audit()["valid"]


@pytest.mark.parametrize("is_team", [False, True])
def test_sync_now_fails_when_the_folder_is_renamed_or_unmounted(visit, machine, tmp_path, is_team):
    place = tmp_path / "place"
    (ledger,) = form_team(machine, place, "ana") if is_team else sync_together(place, machine())
    write(ledger, "Sent.")
    send = visit(ledger)
    place.rename(tmp_path / "moved")
    for _ in ("renamed", "an empty mount point"):
        answer = said(send("sync", back="spaces"))
        assert "Synced" not in answer and re.search(f'notice bad">.*{re.escape(str(place))}', answer)
        assert not list(place.glob("*"))
        place.mkdir(exist_ok=True)
    place.rmdir()
    (tmp_path / "moved").rename(place)
    assert "Synced" in said(send("sync", back="spaces"))


def test_sync_now_says_what_changed(visit, machine, tmp_path):
    ana, ben = form_team(machine, tmp_path / "place", "ana", "ben")
    ana.pin([id := write(ana, "Never force-push.")])
    for ledger in (ana, ben):
        ledger.sync()
    ben.unpin([id])
    ben.sync()
    assert re.search(f"ben.*unpinned.*{id}", said(visit(ana)("sync", back="spaces")))


@pytest.mark.parametrize("button", ["Approve", "Turn down"])
def test_a_waiting_machine_gets_in_only_by_approve(visit, ledger, machine, tmp_path, button):
    ledger.remember("Mine.")
    ledger.sync(tmp_path / "place", encrypt=True)
    other = machine("desktop")
    fingerprint = other.join(ledger.invite()["code"], own=True, machine=MARKUP[:14])["fingerprint"]
    send = visit(ledger)
    page = send("sync", back="spaces")
    assert f"<bdi>{MARKUP[:14]}</bdi>" in page and f"<code>{fingerprint}</code>" in page
    assert "Synced" not in said(visit(other)("sync", back="spaces")) and texts(other) == []
    assert ">Approve<" not in visit(machine(read_only=True))("spaces")

    name, value = re.search(f'name="(\\w+)" value="([^"]*)">{button}<', page).groups()
    assert ">Approve<" not in send("sync", **{name: value})
    other.sync()
    assert texts(other) == (["Mine."] if button == "Approve" else [])
