"""After its `expires`, a memory is out of recall and comes unasked no more. It is not erased."""

import time
from datetime import UTC, date, datetime, timedelta

import pytest

from ledger import InputError
from ledger.proof.times import format_time, time_ms
from ledger.search.triggers import to_action
from tests.clock import Clock
from tests.insides import as_caller
from tests.transfer.importers.files import exported, lines, saved

TEXT, SHOP, DAY = "Never deploy to the staging cluster during the freeze", "github.com/acme/shop", 86400
RULE = {"type": "antipattern", "when": ["make deploy*"]}


@pytest.fixture
def clock(monkeypatch):
    return Clock(monkeypatch)


def recalled(ledger, query="staging freeze", **options):
    return [entry["id"] for entry in ledger.recall(query, **options)["entries"]]


def test_it_leaves_every_way_to_an_agent_and_stays_in_lists(ledger, clock):
    id = ledger.remember(TEXT, expires="7d", **RULE)["id"]
    ledger.pin([id])
    hook = as_caller(ledger, role="hook")

    def count_everywhere():
        return [
            len(recalled(ledger)),
            ledger.briefing()["count"],
            ledger.list_memories()["count"],
            ledger.check_antipatterns("deploy to the staging cluster")["count"],
            len(hook.hook_relevant("deploy to the staging cluster during the freeze").notes),
            len(hook.hook_triggered(to_action("make deploy", [])).notes),
            ledger.health_check()["counts"]["active"],
        ]

    clock.move(7 * DAY)
    assert set(count_everywhere()) == {1} and "expired" not in ledger.get_memory(id)
    clock.move(0.001)
    assert set(count_everywhere()) == {0}
    assert ledger.recall("staging freeze")["archivedMatches"] == 1
    assert recalled(ledger, include_archived=True) == [id]
    assert ledger.timeline()["entries"][0]["expired"] and ledger.get_memory(id)["content"] == TEXT
    assert "expired" in ledger.reinforce(id)["note"]
    assert "expired" in ledger.restore([id])["warning"] and "expired" in ledger.pin([id])["warning"]
    assert "similar" not in ledger.remember(TEXT.replace("Never", "Do not"), similar=True, **RULE)


@pytest.mark.parametrize(
    ("given", "stored"),
    [
        ("2030-01-31", "2030-01-31T23:59:59.999Z"),
        (date(2030, 1, 31), "2030-01-31T23:59:59.999Z"),
        ("2030-01-31 09:15+02:00", "2030-01-31T07:15:00.000Z"),
        (datetime(2030, 1, 31, 9, tzinfo=UTC), "2030-01-31T09:00:00.000Z"),
        (timedelta(minutes=2), 120),
        ("90s", 90),
        (" 1.5H ", 5400),
        ("in 2 weeks", 14 * DAY),
        ("never", None),
        ("", None),
    ],
)
def test_it_takes_a_date_a_time_or_a_span(ledger, clock, given, stored):
    expected = format_time(clock.ms + stored * 1000) if isinstance(stored, int) else stored
    assert ledger.remember(TEXT, expires=given).get("expires") == expected


@pytest.mark.parametrize("given", ["soon", "7", 3600, "-1d", "7 dogs", "2030-02-30", "99999y", True, ["7d"]])
def test_anything_else_stores_nothing(ledger, given):
    with pytest.raises(InputError) as raised:
        ledger.remember(TEXT, expires=given)
    assert raised.value.argument == "expires" and ledger.status()["memories"] == 0


def test_sql_shows_it(ledger):
    for expires in (None, "2020-01-31", "2999-01-31"):
        ledger.remember(TEXT, expires=expires)
    rows = ledger.query("SELECT date(expires) AS day, expired FROM memories ORDER BY 1")["rows"]
    assert [tuple(row.values()) for row in rows] == [(None, 0), ("2020-01-31", 1), ("2999-01-31", 0)]


def test_a_relabel_keeps_it_and_a_new_text_has_its_own(ledger, clock):
    id = ledger.log_correction("Deployed to staging", "Mind the freeze", expires="1d")["id"]
    rule = ledger.create_antipattern(content=TEXT, expires="1d")
    [id] = ledger.retag([id], add=["ops"])["ids"]
    relabelled = ledger.remember(TEXT, ["ops"], supersedes=rule["id"])
    assert relabelled["expires"] == ledger.get_memory(id)["expires"] == rule["expires"]
    clock.move(2 * DAY)
    assert recalled(ledger) == []
    renewed = ledger.edit(id, expires="never")["id"]
    replaced = ledger.remember("The staging freeze is over", supersedes=relabelled["id"])["id"]
    assert set(recalled(ledger)) == {renewed, replaced}


def test_an_agent_that_saves_its_text_again_gives_it_the_new_expiry(machine, clock):
    agent = as_caller(machine(agent=True, project=SHOP), confined=True)
    first = agent.remember(TEXT, expires="1d")["id"]
    assert agent.remember(TEXT, expires="1d")["id"] == first
    longer = agent.remember(TEXT, expires="3d")["id"]
    assert recalled(agent) == [longer]
    clock.move(2 * DAY)
    assert recalled(agent) == [longer]
    clock.move(2 * DAY)
    again = agent.remember(TEXT)
    assert "existing" not in again and recalled(agent) == [again["id"]]


def test_an_agent_cannot_make_a_persons_memory_expire(machine, clock):
    agent = as_caller(machine(agent=True, project=SHOP), confined=True)
    id = machine(project=SHOP).remember(TEXT, **RULE)["id"]
    assert agent.remember(TEXT, expires="1h", **RULE)["id"] == id
    assert agent.remember(TEXT, expires="1h", supersedes=id)["id"] == id
    with pytest.raises(InputError):
        agent.remember(TEXT, ["ops"], expires="1h", supersedes=id)
    clock.move(DAY)
    assert recalled(agent) == [id]


def test_a_shared_copy_expires_too_and_then_stands_for_nothing(machine, tmp_path, clock):
    ana = machine("ana")
    id = ana.remember(TEXT, expires="1d")["id"]
    ana.team_create("shop", tmp_path / "place", projects=[SHOP], person="Ana")
    ana.share([id], team="shop")
    clock.move(2 * DAY)
    assert recalled(ana) == []
    assert ana.share([id], team="shop")["leftOut"] == [{"id": id, "reason": "expired"}]
    renewed = ana.edit(id, expires="never")["id"]
    assert recalled(ana) == [renewed] and ana.share([renewed], team="shop")["count"] == 1


@pytest.mark.parametrize("format", ["bundle", "jsonl", "markdown"])
def test_an_export_keeps_it(ledger, machine, tmp_path, format):
    expires = ledger.remember(TEXT, expires="2020-01-31T00:00:00Z")["expires"]
    other = machine("other")
    options = {"trust": [ledger.key()]} if format == "bundle" else {}
    other.import_file(saved(tmp_path / "export.txt", exported(ledger, format=format)[0]), **options)
    [entry] = other.timeline()["entries"]
    assert (entry["expires"], entry["expired"]) == (expires, True)


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("a.jsonl", lines({"content": TEXT, "expires": "2030-01-31"})),
        ("a.csv", f"content,Expiration date\n{TEXT},31.01.2030\n"),
        ("a.md", f"---\nexpires: 31 Jan 2030\n---\n{TEXT}\n"),
    ],
)
def test_import_reads_it(ledger, tmp_path, name, data):
    assert ledger.import_file(saved(tmp_path / name, data))["warnings"] == []
    [entry] = ledger.timeline()["entries"]
    assert (entry["content"], entry["expires"]) == (TEXT, "2030-01-31T23:59:59.999Z")


def test_importing_again_renews_only_what_the_file_renews(ledger, tmp_path, clock):
    path = saved(tmp_path / "a.jsonl", lines({"content": TEXT, "expires": "1d"}))
    ledger.import_file(path)
    clock.move(2 * DAY)
    assert [ledger.import_file(path, update=update)["added"] for update in (False, True)] == [0, 0]
    assert recalled(ledger) == []
    assert ledger.import_file(saved(path, lines({"content": TEXT})), update=True)["added"] == 1
    assert len(recalled(ledger)) == 1


@pytest.mark.skipif(not hasattr(time, "tzset"), reason="the zone cannot be set")
def test_a_word_for_a_day_is_that_day_on_the_local_clock(ledger, clock):
    try:
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("TZ", "PST8PDT,M3.2.0,M11.1.0")
            time.tzset()
            clock.ms = time_ms("2030-03-10T04:00:00.000Z")  # the evening before a day of 23 hours
            first = ledger.remember("staging one", expires="Tomorrow")
            assert first["expires"] == "2030-03-11T06:59:59.999Z"
            clock.move(DAY)
            second = ledger.remember("staging two", expires="today")
            assert second["expires"] == first["expires"]
            assert recalled(ledger, since="today", until="now") == [second["id"]]
            assert recalled(ledger, until="yesterday") == recalled(ledger, as_of="yesterday") == [first["id"]]
    finally:
        time.tzset()
