from pathlib import Path


def test_the_commands_look_back_to_a_file_a_text_or_a_time(memseal):
    old = memseal("--json", "remember", "The staging host is alpha").json["id"]
    note = memseal("checkpoint").out
    Path("head").write_text(note, "utf-8")
    memseal("remember", "The staging host is beta", "--supersedes", old)
    for command in (["recall", "staging"], ["timeline"], ["briefing"]):
        for moment in ("head", note.strip()):
            printed = memseal(*command, "--as-of", moment).out
            assert (
                "alpha" in printed and "beta" not in printed and "checkpoint of 1 record, exactly" in printed
            )
        assert memseal("--json", *command, "--as-of", "2020-01-31").json["count"] == 0


def test_a_bad_moment_is_bad_input_and_a_changed_checkpoint_an_integrity_failure(memseal):
    assert memseal.code("briefing", "--as-of", "2020") == "no_store"
    memseal("remember", "first")
    memseal("remember", "theirs", "--user", "sam")
    Path("theirs").write_text(memseal("checkpoint", "--user", "sam").out, "utf-8")
    Path("changed").write_text(memseal("checkpoint").out.replace("\n1\n", "\n2\n"), "utf-8")
    Path("notes").write_text("no checkpoint")
    for moment in ("", "last week", "2026-13-01", "absent.checkpoint", "theirs", "notes", "."):
        assert memseal.code("timeline", "--as-of", moment) == "invalid_input"
    assert "--as-of is a checkpoint of another log" in memseal("timeline", "--as-of", "theirs", status=2).err
    assert memseal.code("timeline", "--as-of", "changed", status=1) == "integrity"
