import shutil
from types import SimpleNamespace
from xml.etree import ElementTree

from tests.bench import bulk, report
from tests.bench.stores import Bench, Place
from tests.insides import store_of
from tests.needs import ROOT


def test_the_page_gets_the_figures_and_keeps_its_text(tmp_path):
    shutil.copy(ROOT / "docs" / "performance.md", tmp_path)
    costs = {
        ("recall", "memseal", 1000): 0.002,
        ("recall", "memseal", 10_000): 0.004,
        ("recall", "plain", 1000): 1.5,
    }
    bench = SimpleNamespace(costs=costs, versions={"peer": "1"}, conversations=[], questions=[])
    for ours in (0.001, 0.003):
        report.write(tmp_path, [report.at_most_times("A write", ours, 0.001, 2, "plain")], bench, 60)

    page = (tmp_path / "performance.md").read_text(encoding="utf-8")
    assert page.count("A write") == 1
    assert page.startswith("# ")
    lines = ElementTree.parse(tmp_path / "performance.svg").iterfind("{*}polyline")
    assert [len(line.get("points").split()) for line in lines] == [2, 0, 1, 0, 0]


def test_a_restored_place_is_built_once_and_loses_what_a_run_wrote(tmp_path):
    bench, built = Bench(tmp_path, tmp_path / "scratch", 1000, False), []
    for version in ("1", "1", "2"):
        place = bench.kept("store", built.append, version=version, restore=True)
        (place.folder / "written").touch(exist_ok=False)
    assert len(built) == 2


def test_the_floor_does_all_the_hashing(tmp_path):
    place = Place(tmp_path)
    with place.ledger() as ledger:
        for number in range(7):
            ledger.remember(f"Memory {number}")
            with store_of(ledger).index.read() as snapshot:
                assert bulk.read_and_hash(place) == snapshot.own.head.root
