"""Wherever a damaged store is reported, the suggested command mends that store, and no other."""

import shutil

import pytest

from ledger import Ledger
from tests.advice.machines import (
    ALONE,
    FIRST,
    KINDS,
    MEMBER,
    PAIRED,
    PROJECT,
    SLOW,
    SYNCED,
    TEAM,
    TEAMS,
    USER,
    on,
)
from tests.insides import synced_store
from tests.needs import SOAK
from tests.sync.teams.spaces import recover_all

LATER = "The queue drains at midnight."


def roll_back(me):
    database, backup = me.database, me.folder / "backup.db"
    shutil.copy(database, backup)
    me.remember(LATER)
    me.says("export", "-o", me.folder / "a bundle.json", *me.space)
    if me.kind != ALONE:
        me.do("sync")
    shutil.copy(backup, database)


def roll_back_the_anchors_too(me):
    """Then only the index knows of the later records."""
    anchors = {file: file.read_bytes() for file in me.paths.key_dir.rglob("*.anchor")}
    roll_back(me)
    for file, before in anchors.items():
        file.write_bytes(before)


def add_a_stray_row(me):
    me.edit("INSERT INTO entries (pos, record) SELECT max(pos) + 5, record FROM entries")


def spoil_the_tree(me):
    for number in range(4):
        me.remember(f"Note {number}.")
    me.edit("UPDATE nodes SET hash = zeroblob(32)")


def alter_a_record(me):
    me.edit("UPDATE entries SET record = replace(record, 'Tuesdays', 'Fridays')")


def drop_the_leaves(me):
    me.edit("DROP TABLE leaves")


def lose_the_private_key(me):
    with me.open() as ledger:
        (key,) = synced_store(ledger).log.keys.folder.rglob("*.key")
    key.unlink()


def lose_the_location(me):
    shutil.move(me.place, me.place.with_name("a new place"))
    me.says("sync")


def read_page(path):
    def read(me, visit):
        with me.open() as ledger:
            return visit(ledger)(path)

    return read


READERS = {
    "status": lambda me, _: me.says("status"),
    "status of the space": lambda me, _: me.says("status", *me.space),
    "audit": lambda me, _: me.says("audit"),
    "audit of the space": lambda me, _: me.says("audit", *me.space),
    "doctor": lambda me, _: me.says("doctor"),
    "recall": lambda me, _: me.says("recall", "deploy"),
    "log": lambda me, _: me.says("log"),
    "remember": lambda me, _: me.says("remember", "More.", "--project", PROJECT),
    "remember in the space": lambda me, _: me.says("remember", "More.", *me.space),
    "archive": lambda me, _: me.says("archive", "--project", PROJECT, "--yes"),
    "reinforce": lambda me, _: me.says("reinforce", me.do("recall", "deploy")["entries"][0]["id"]),
    "key": lambda me, _: me.says("key", *me.space),
    "agent": lambda me, _: me.tells_agent(lambda ledger: ledger.remember("More.", project=PROJECT)),
    "sync": lambda me, _: me.says("sync"),
    "viewer": read_page("audit"),
    "viewer's spaces": read_page("spaces"),
}
ALWAYS = "status of the space", "status", "audit", "audit of the space", "doctor", "recall", "log", "viewer"
WRITES = "remember", "remember in the space", "agent"
# What happens, on which kinds of machine, who reports it, and the command to take from the report.
CASES = [
    (roll_back, KINDS, (*WRITES, "archive", *ALWAYS), "recover"),
    (roll_back, KINDS, (*ALWAYS, *WRITES), "import"),
    (roll_back, SYNCED, (*WRITES, *ALWAYS), "sync"),
    (roll_back_the_anchors_too, KINDS, ("status", "remember"), "recover"),
    (roll_back_the_anchors_too, SYNCED, ("status", "remember"), "sync"),
    (add_a_stray_row, KINDS, ("reinforce", *ALWAYS), "repair"),
    (spoil_the_tree, KINDS, ("audit of the space", "audit"), "repair"),
    (alter_a_record, SYNCED, ("audit of the space", "audit"), "sync"),
    (drop_the_leaves, KINDS, ("key", "status", "remember", "doctor", "viewer"), "re"),
    (lose_the_private_key, (ALONE, PAIRED), WRITES, "recover"),
    (lose_the_location, SYNCED, ("sync", "status", "doctor", "viewer's spaces"), "sync NEW_LOCATION"),
]


def list_cases():
    """Without SOAK, each case runs once: with its first reader, and in a team if it can."""
    for mishap, kinds, readers, start in CASES:
        for kind in kinds if SOAK else [MEMBER if MEMBER in kinds else kinds[0]]:
            for reader in readers if SOAK else readers[:1]:
                yield pytest.param(
                    kind, mishap, reader, start, id=f"{kind}-{mishap.__name__}-{reader}-{start}"
                )


@pytest.mark.parametrize(("kind", "mishap", "reader", "start"), list(list_cases()))
def test_the_suggested_command_mends_the_store(me, visit, mishap, reader, start):
    personal_key = me.do("key")
    mishap(me)
    values = {
        "import": {"BUNDLE": me.folder / "a bundle.json"},
        "sync NEW_LOCATION": {"NEW_LOCATION": me.place.with_name("a new place")},
    }
    printed = me.paste(READERS[reader](me, visit), start, **values.get(start, {}))
    if mishap is lose_the_private_key and me.kind == PAIRED:
        rejoin(me, me.paste(printed, "sync", status=1))
    me.assert_well()
    if me.kind in TEAMS:
        assert me.do("key") == personal_key
    if mishap is roll_back and (me.kind, start) != (ALONE, "recover"):
        assert me.recalls(LATER)


def rejoin(me, advice):
    is_team = me.kind in TEAMS
    code = me.other.do("invite", **({"team": TEAM, "name": "Ben"} if is_team else {}))["code"]
    asked = me.paste(advice, "join", CODE=code)
    asking = me.other.says("sync")
    if not is_team:
        me.other.paste(asking, "sync --admit")
    me.paste(asked, "sync --user")


@on(MEMBER, ALONE, PAIRED)
def test_a_store_whose_file_is_gone(me):
    me.says("export", "-o", me.folder / "a bundle.json", *me.space)
    me.database.unlink()
    advice = me.says("remember", "More.", "--project", PROJECT) + me.says("status")
    if me.kind == ALONE:
        me.says("import", me.folder / "a bundle.json")
    printed = me.paste(advice, "recover")
    if me.kind != ALONE:
        me.paste(printed, "sync")
        me.other.do("sync")
    me.assert_well()


@SLOW
@on(ALONE, PAIRED)
def test_what_a_container_wrote_without_the_keys_is_taken_in(me):
    with Ledger(me.paths.data_dir, me.folder / "other keys", user=USER) as container:
        recover_all(container)
        container.remember(LATER)
    me.remember("On the host.")
    advice = me.says("status")
    me.paste(advice, "trust add" if me.kind == ALONE else "sync")
    if me.kind == PAIRED and not me.recalls(LATER):
        me.paste(advice, "recover")
    assert me.recalls(LATER)
    me.assert_well()


@SLOW
@on(PAIRED)
def test_an_altered_keyed_value_is_restored(me):
    me.do("put", "-a key", "on Mondays")
    me.do("sync")
    me.edit("UPDATE entries SET record = replace(record, 'Mondays', 'Fridays')")
    me.paste(me.tells_agent(lambda ledger: ledger.get("-a key")), "sync")
    assert me.do("get", "-a key") == "on Mondays"


@on(ALONE)
@pytest.mark.parametrize("mishap", [roll_back, roll_back_the_anchors_too])
def test_a_store_that_does_not_sync_is_not_told_to(me, mishap):
    mishap(me)
    advice = me.says("status")
    assert "memseal import" in advice and "memseal sync" not in advice


@on(ALONE)
def test_recover_names_a_loss_that_only_the_index_shows_and_a_bundle_undoes_it(me):
    roll_back_the_anchors_too(me)
    assert "Lost: 1 record" in me.says("recover", typed="y\n")
    bundle = me.folder / "a bundle.json"
    me.paste(me.says("import", bundle), "trust add")
    me.says("import", bundle)
    assert me.recalls(LATER)
    me.assert_well()


@on(ALONE)
def test_a_store_that_does_not_sync_is_told_to_restore_a_record_from_a_bundle(me):
    alter_a_record(me)
    for advice in (me.says("audit"), me.tells_agent(lambda ledger: ledger.get_memory("#0"))):
        assert "import a bundle" in advice and "memseal sync" not in advice


@SLOW
@on(MEMBER, ALONE, PAIRED)
def test_a_lost_key_directory(me):
    shutil.rmtree(me.paths.key_dir)
    printed = me.paste(me.says("recall", "deploy"), "recover")
    if me.kind in TEAMS:
        printed = me.paste(printed, "recover")
    if me.kind != ALONE:
        rejoin(me, printed)
    me.assert_well()


@SLOW
@on(*SYNCED)
def test_a_lost_location_is_filled_again(me):
    shutil.rmtree(me.place)
    advice = me.says("sync")
    me.paste(advice, "sync --off")
    filled = me.paste(advice, "sync '")
    me.assert_well()
    assert "--data-dir" not in filled  # its advice is for the other machine


@on(*TEAMS, PAIRED)
def test_sync_that_is_off_resumes_for_the_same_space(me):
    me.says("sync", "--off", *me.team)
    me.paste(me.says("sync", *me.team), "sync", LOCATION=me.place)
    me.remember(LATER)
    me.assert_well()
    me.other.do("sync")
    assert me.other.recalls(LATER) and me.other.recalls(FIRST)
