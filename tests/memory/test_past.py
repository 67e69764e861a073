"""`as_of`: which records a moment has, what applies from today, and what a reply says about it."""

from datetime import UTC, datetime

import pytest

from ledger.memory.past import read_moment
from ledger.proof.times import format_time
from tests.clock import WEEK, Clock
from tests.store.edits import back_up, change, put, raises, record_at, restore, sql
from tests.sync.sharing import clone, exported, key_of, log_of, one_person
from tests.sync.teams.spaces import form_team, settle

DAY = 24 * 3600


@pytest.fixture
def clock(monkeypatch):
    return Clock(monkeypatch)


def pause(clock):
    """Return a time that no record has."""
    clock.move(120)
    return format_time(clock.ms - 60_000)


def texts(reply):
    return [entry["content"] for entry in reply["entries"]]


def test_a_moment_has_what_was_live_then(ledger, clock, tmp_path):
    old = ledger.remember("The staging host is alpha")["id"]
    ledger.archive(ledger.remember("The staging host needs a VPN")["id"])
    ledger.pin(old)
    note, time = ledger.checkpoint(), pause(clock)
    (tmp_path / "head").write_bytes(note.replace("\n", "\r\n").encode("utf-16"))
    bundle = exported(ledger, tmp_path / "bundle.json")
    ledger.remember("The staging host is beta", supersedes=old)
    pause(clock)
    today = ledger.checkpoint()

    for moment in (time, datetime.fromisoformat(time), note, tmp_path / "head", bundle):
        reply = ledger.recall("staging host", as_of=moment)
        (entry,) = reply["entries"]
        assert entry["id"] == old and entry["pinned"] and "supersededBy" not in entry
        is_time = isinstance(moment, datetime) or moment == time
        said = reply["asOf"]
        assert (said["kind"], said["exact"]) == (("time", False) if is_time else ("checkpoint", True))
        assert (said["stamped"], said["forgotten"], said["logs"]) == (False, 0, {log_of(ledger): 4})
    assert "alpha" in ledger.briefing(as_of=note)["briefing"]
    assert ledger.browse(state="pinned", as_of=note)["total"] == 1
    assert "supersededBy" not in ledger.get_memory(old, as_of=note)
    assert texts(ledger.recall("staging host")) == ["The staging host is beta"]
    assert "asOf" not in ledger.timeline(as_of="") and ledger.checkpoint() == today


@pytest.mark.parametrize(("moment", "count"), [("0001", 0), ("1969-12-31", 0), ("2001-02", 0), ("9999", 1)])
def test_any_time_has_an_answer(ledger, machine, moment, count):
    ledger.remember("a note from yesterday")
    assert ledger.recall("note yesterday", as_of=moment)["count"] == count
    assert machine("new").timeline(as_of=moment)["count"] == 0


@pytest.mark.parametrize(
    "typed",
    [
        *("2025-03-10 13:30", "2025-03-10t14:30+01:00", "2025-03-10 13:30 UTC", "2025/3/10 8:30am -0500"),
        *("Mon Mar 10 13:30:00 UTC 2025", "Mon Mar 10 14:30:00 2025 +0100", "Mon, 10 Mar 2025 13:30:00 GMT"),
        *("1741613400", "1741613400000", "90m", "1.5 hours ago", "9 March 2025 23:30 -14:00"),
        datetime.fromtimestamp(1741613400),
    ],
)
def test_a_time_is_read_as_people_type_it(typed, clock):
    clock.ms = 1741613400_000 + 90 * 60_000
    assert read_moment(typed) == 1741613400_000


def test_a_day_in_words_is_the_whole_day():
    assert read_moment("March 10, 2025") == read_moment("10.3.2025") == read_moment("2025-03-10")


def test_a_date_means_its_end_and_is_the_day_of_the_query(ledger, clock):
    clock.ms = int(datetime(2025, 3, 10, 12, tzinfo=UTC).timestamp() * 1000)
    for text in ("first", "second", "third"):
        ledger.remember(text)
        clock.move(3 * DAY)
    assert texts(ledger.timeline(as_of="2025-03-13")) == ["second", "first"]
    assert texts(ledger.recall("what did we do yesterday", as_of="2025-03-14T12:00Z")) == ["second"]


def test_expiry_and_decay_are_those_of_the_moment(ledger, clock):
    ledger.remember("The office is closed", expires="7d")
    before = pause(clock)
    clock.move(2 * WEEK)
    expired = pause(clock)
    ledger.decay_fitness()
    pause(clock)
    assert ledger.recall("office", as_of=before)["entries"][0]["fitness"] == 1
    assert ledger.recall("office", as_of=expired)["count"] == 0


def test_an_import_and_a_relabel_count_from_when_they_were_done(ledger, clock, tmp_path):
    ledger.remember("mine")
    before = pause(clock)
    (tmp_path / "old.jsonl").write_text('{"content": "imported", "createdAt": "2020-01-01T00:00:00Z"}\n')
    ledger.import_file(tmp_path / "old.jsonl")
    imported = pause(clock)
    ledger.retag([ledger.recall("imported")["entries"][0]["id"]], add=["later"])
    pause(clock)
    assert texts(ledger.timeline(as_of=before)) == ["mine"]
    assert [entry["tags"] for entry in ledger.recall("imported", as_of=imported)["entries"]] == [[]]


def test_a_checkpoint_taken_during_an_import_has_none_of_it(ledger, machine, tmp_path, monkeypatch):
    monkeypatch.setattr("ledger.store.index.staging.SLICE", 4)
    (tmp_path / "many.jsonl").write_text("".join(f'{{"content": "note {n}"}}\n' for n in range(10)))
    ledger.remember("mine")
    other, recorded = machine(), {}

    def look(task, done, total):
        if task == "Importing" and 0 < done < total:
            other.remember(f"meanwhile {done}")
            note = other.checkpoint()
            recorded[note] = texts(other.timeline())
            assert texts(other.timeline(as_of=next(iter(recorded)))) == ["meanwhile 4", "mine"]

    ledger.import_file(tmp_path / "many.jsonl", progress=look)
    whole = ledger.checkpoint()
    ledger.remember("later")
    assert [len(each) for each in recorded.values()] == [2, 3]
    for note, answer in recorded.items():
        assert texts(ledger.timeline(as_of=note)) == answer
        assert ledger.recall("note", as_of=note)["count"] == 0
    assert ledger.timeline(as_of=whole)["count"] == 13


@pytest.mark.parametrize(("wrong", "days"), [(1, 365), (6, -365)])
def test_one_wrong_clock_does_not_move_the_cut(ledger, clock, wrong, days):
    times = []
    for number in range(8):
        clock.move(days * DAY if number == wrong else 0)
        ledger.remember(f"note {number}")
        clock.move(-days * DAY if number == wrong else 0)
        times.append(pause(clock))
    reply = ledger.timeline(as_of=times[3])
    assert sorted(texts(reply)) == [f"note {number}" for number in range(4)]
    assert "clock was wrong" in reply["asOf"]["summary"]


def test_dates_that_are_still_to_come_hide_nothing_after_them(ledger, clock):
    clock.move(365 * DAY)
    for number in range(3):
        ledger.remember(f"ahead {number}")
    clock.move(-365 * DAY)
    ledger.remember("set right")
    time = pause(clock)
    ledger.remember("later")
    assert ledger.timeline(as_of=time)["count"] == 4


def test_what_was_forgotten_since_is_counted_and_still_replaces(ledger, clock):
    ledger.forget(ledger.remember("gone long ago")["id"])
    old = ledger.remember("The port is 80")["id"]
    first = ledger.checkpoint()
    new = ledger.remember("The port is 443", supersedes=old)["id"]
    last = ledger.remember("the last word")["id"]
    second, time = ledger.checkpoint(), pause(clock)
    ledger.forget_many([new, last])
    pause(clock)

    reply = ledger.recall("port", as_of=first)
    assert (texts(reply), reply["asOf"]["forgotten"]) == (["The port is 80"], 0)
    for moment in (second, time):
        reply = ledger.recall("port", as_of=moment)
        assert (texts(reply), reply["archivedMatches"], reply["asOf"]["forgotten"]) == ([], 1, 2)


@pytest.mark.parametrize("is_dated", [True, False])
def test_an_erased_memory_keeps_its_place_in_time(ledger, clock, monkeypatch, is_dated):
    if not is_dated:  # as from an earlier release
        monkeypatch.setattr("ledger.memory.erasure.describe_erased", lambda _: {})
    ledger.remember("kept")
    before = pause(clock)
    id = ledger.remember("erased")["id"]
    after = pause(clock)
    ledger.forget(id)
    said = [ledger.timeline(as_of=time)["asOf"] for time in (before, after)]
    assert [each["forgotten"] for each in said] == [0 if is_dated else 1, 1]
    assert ("Up to 1" in said[0]["summary"]) != is_dated


def test_todays_masks_and_scope_apply(machine):
    person, agent = machine(project="shop"), machine(project="blog", agent=True)
    guess = person.remember("The db password is hunter2hunter2", project="")["id"]
    person.remember("The shop's margin is thin", private=True)
    person.remember("The blog is static", project="blog")
    note = person.checkpoint()
    person.project_merge("shop", "blog")
    merged = person.checkpoint()

    assert "hunter2" not in str(agent.timeline(as_of=note))
    assert "margin" in str(agent.timeline(as_of=note))
    person.scan_clear([guess])
    person.project_merge("shop", "blog", undo=True)
    assert "hunter2" in str(agent.timeline(as_of=note))
    assert "margin" not in str(agent.timeline(as_of=merged)) + str(
        agent.recall("margin", as_of=merged)["entries"]
    )


def test_a_signer_that_is_dropped_today_is_not_in_the_past(ledger, machine, clock, tmp_path):
    sam = machine("sam")
    sam.remember("Sam says so")
    ledger.import_file(exported(sam, tmp_path / "sam.json"), trust=[key_of(sam)])
    ledger.remember("mine")
    note = ledger.checkpoint()
    pause(clock)
    ledger.remember("later")
    reply = ledger.timeline(as_of=note)
    assert reply["count"] == 2 and not reply["asOf"]["exact"]
    assert texts(ledger.timeline(as_of=sam.checkpoint())).count("Sam says so") == 1
    ledger.trust_remove(key_of(sam), drop=True)
    assert texts(ledger.timeline(as_of=note)) == ["mine"]
    with raises("invalid_input"):
        ledger.timeline(as_of=sam.checkpoint())


def test_records_that_arrive_late_join_their_time(machine, clock, tmp_path):
    laptop, desktop = one_person(machine("laptop"), machine("desktop"))
    for text in ("first", "second"):
        desktop.remember(text)
        exported(desktop, tmp_path / text)
    time = pause(clock)
    laptop.remember("later")
    laptop.import_file(tmp_path / "first")
    assert texts(laptop.timeline(as_of=time)) == ["first"]
    with raises("invalid_input"):  # nothing is wrong with a log that has not all arrived
        laptop.timeline(as_of=desktop.checkpoint())
    laptop.import_file(tmp_path / "second")
    assert texts(laptop.timeline(as_of=time)) == ["second", "first"]


def test_a_team_is_cut_at_the_same_time(machine, clock, tmp_path):
    ana, ben = form_team(machine, tmp_path / "place", "ana", "ben")
    team = ana.team_list()["teams"][0]
    old = ben.remember("We deploy on Tuesdays", project=team["projects"][0])["id"]
    pause(clock)
    ana.remember("I deploy with care", project="")
    note = ana.checkpoint()
    pause(clock)
    ben.remember("We deploy on Fridays", supersedes=old)
    settle(ana, ben)
    reply = ana.recall("deploy", as_of=note)
    assert {(entry["content"], entry["space"]) for entry in reply["entries"]} == {
        ("We deploy on Tuesdays", team["name"]),
        ("I deploy with care", "personal"),
    }
    assert not reply["asOf"]["exact"]


def test_a_checkpoint_of_an_earlier_key_still_serves(ledger, clock):
    ledger.remember("before")
    note = ledger.checkpoint()
    pause(clock)
    ledger.recover()
    ledger.remember("after")
    assert ledger.checkpoint().split()[0] != note.split()[0]
    assert texts(ledger.timeline(as_of=note)) == ["before"]


def test_a_moment_that_cannot_be_used_is_refused(ledger, machine, tmp_path):
    ledger.remember("first")
    backup, twin = back_up(ledger, tmp_path / "backup"), clone(machine, ledger, "twin")
    ledger.remember("second")
    twin.remember("another second")
    note, stranger = ledger.checkpoint(), machine("stranger")
    stranger.remember("theirs")
    (tmp_path / "head").write_text(note)

    for moment in (
        "last tuesday",
        "2026-02-30",
        "01/02/2026",
        "2026-01-31 09:15 CST",
        "in 2 days",
        "999999999999y",
        " ",
        str(tmp_path / "head"),
        note[:-30],
        stranger.checkpoint(),
    ):
        with raises("invalid_input") as raised:
            ledger.recall("first", as_of=moment)
        assert raised.value.argument == "asOf"
    with raises("invalid_input"):
        ledger.recall("first", as_of=tmp_path / "absent")
    with raises("integrity"):
        ledger.recall("first", as_of=note.replace("\n2\n", "\n1\n"))
    with raises("forked"):
        ledger.timeline(as_of=twin.checkpoint())
    restore(ledger, backup)
    with raises("rolled_back"):
        ledger.briefing(as_of=note)


def test_an_edit_to_the_store_does_not_change_the_past_in_silence(ledger, clock):
    for number in range(7):
        ledger.remember(f"note {number}")
        if number == 2:
            time = pause(clock)
    original = record_at(ledger, 1)
    change(ledger, 1, content="PLANTED")
    reply = ledger.timeline(as_of=time)
    assert texts(reply) == ["note 2", "note 0"] and reply["warning"] and reply["withheldCount"] == 1
    put(ledger, 1, original)
    reply = ledger.timeline(as_of=time)
    assert reply["count"] == 3 and "warning" not in reply
    sql(ledger, "UPDATE leaves SET hash = zeroblob(32) WHERE pos = 2")
    with raises("store_damaged"):
        ledger.timeline(as_of=time)


def test_keyed_values_have_their_past(ledger):
    ledger.put("cust/1/plan", {"plan": "basic"})
    ledger.put("cust/1/name", "Ana")
    note = ledger.checkpoint()
    ledger.put("cust/1/plan", {"plan": "premium"})
    ledger.delete("cust/1/name")
    assert ledger.get("cust/1/plan", as_of=note) == {"plan": "basic"}
    assert ledger.get("cust/1/name", as_of=note) == "Ana"
    assert [entry["key"] for entry in ledger.recall("basic", prefix="cust/1", as_of=note)["entries"]] == [
        "cust/1/plan"
    ]
    assert ledger.recall("basic", as_of=note)["count"] == 0
