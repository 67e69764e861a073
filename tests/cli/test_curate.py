"""The commands that act on many memories, and on projects."""


def test_a_filter_is_counted_and_confirmed_first(memseal):
    ids = [memseal("remember", text, "--tag", "t", "--json").json["id"] for text in "abc"]
    assert "Would archive 3 memories" in memseal("archive", "--tag", "t", "--dry-run").out
    assert "3 memories" in memseal("archive", "--tag", "t", typed="n\n", status=2).err
    assert memseal("archive", "--tag", "t", typed="y\n").out == "Archived 3 memories.\n"
    assert memseal("restore", ids[0], "--json").json["count"] == 1
    assert memseal("forget", "--yes", "--json", status=2).json["code"] == "invalid_input"
    assert memseal("forget", *ids, "--json", status=2).json["code"] == "not_confirmed"
    assert memseal("forget", ids[0], "--dry-run", "--json").json["count"] == 1
    assert memseal("forget", ids[0], "--yes", "--json").json["id"] == ids[0]
    assert "Forgot 2 memories" in memseal("forget", "--since", "2000", "--yes").out


def test_a_pin_shows_and_survives_the_persons_edit(memseal):
    old = memseal("remember", "old", "--json").json["id"]
    assert memseal("pin", old).out == f"Pinned {old}\n"
    new = memseal("remember", "new", "--supersedes", old, "--json").json["id"]
    assert "pinned" in memseal("show", new).out
    assert memseal("unpin", new, "--json").json["changed"] == 1


def test_projects_are_listed_and_merged(memseal):
    for project in ("old", "new"):
        memseal("remember", "text", "--project", project)
    assert "is now merged" in memseal("project", "merge", "old", "new").out
    assert memseal("project", "list").out.split() == ["new", "2", "memories", "also", "old"]
    memseal("project", "merge", "old", "new", "--undo")
    assert len(memseal("project", "list", "--json").json["projects"]) == 2


def test_cues_are_shown_and_outlive_a_replacement(memseal):
    old = memseal("remember", "old", "--cue", "ssh times out", "--cue", "vpn", "--json").json["id"]
    new = memseal("remember", "new", "--supersedes", old, "--json").json["id"]
    assert 'cues "ssh times out",vpn' in memseal("show", new).out


def test_a_disputed_memory_is_marked_until_it_is_reinforced(memseal):
    old = memseal("remember", "port 80", "--json").json["id"]
    new = memseal("remember", "port 443", "--supersedes", old, "--json").json["id"]
    assert f"`memseal reinforce {old}`" in memseal("deprecate", new).out
    for words in (("show", new), ("recall", "port"), ("timeline",)):
        assert "  disputed" in memseal(*words).out.splitlines()[0]
    memseal("reinforce", new)
    assert "disputed" not in memseal("show", new).out


def test_until_takes_in_the_whole_period_however_it_is_written(memseal):
    memseal("remember", "today")
    day = memseal("timeline", "--json").json["entries"][0]["createdAt"][:10]
    for period in (day, day.replace("-", ""), day.replace("-", "/"), day[:7], day[:4]):
        assert memseal("timeline", "--since", period, "--until", period, "--json").json["count"] == 1, period


def test_a_relative_folder_is_turned_off_unless_a_project_has_its_name(memseal, private_home, monkeypatch):
    for folder in ("clients/acme", "shop"):
        (private_home / folder).mkdir(parents=True)
    monkeypatch.chdir(private_home)
    assert memseal("project", "off", "clients/acme/", "--json").json["project"] == "~/clients/acme"
    assert "note" not in memseal("project", "on", "clients/acme", "--json").json
    memseal("remember", "a", "--project", "example.com/acme/shop")
    memseal("project", "off", "shop")
    [listed] = memseal("project", "list", "--json").json["projects"]
    assert (listed["name"], listed["off"]) == ("example.com/acme/shop", True)
