from tests.bench.stores import Bench


def test_a_restored_place_is_built_once_and_loses_what_a_run_wrote(tmp_path):
    bench, built = Bench(tmp_path, tmp_path / "scratch", 1000, False), []
    for version in ("1", "1", "2"):
        place = bench.kept("store", built.append, version=version, restore=True)
        (place.folder / "written").touch(exist_ok=False)
    assert len(built) == 2
