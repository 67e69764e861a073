"""Each real client writes a transcript, which is imported and found. Capture has made the same memories."""

import pytest

from tests.agents.real.drivers import ClaudeCode, Codex, Gemini, OpenCode

ANSWER = "The migration is written; the rollback is still to do."


@pytest.mark.parametrize("driver", [ClaudeCode, Codex, OpenCode, Gemini], ids=lambda d: d.name)
def test_a_transcript_is_imported_and_gives_what_was_captured(install, driver):
    client = install(driver)
    client.memseal("remember", "Write commit subjects in the imperative.", "--type", "preference")
    client.set_up("--capture")
    check = client.shell("cat schema.sql")
    client.ask(
        "Migrate the invoices table.", check, client.edit(client.project / "schema.sql"), check, ANSWER
    )
    client.ask("Now write the undo script.", "It is written.", resumes=True)
    [found] = client.memseal("setup", "--history", "--no-semantic")["history"]
    assert (found["sessions"], found["added"], found["duplicates"], found["warnings"]) == (1, 0, 2, [])

    assert client.memseal("import", found["path"], "--user", "fresh")["added"] == 2
    captured, imported = (
        client.memseal("recall", "invoices migration", *user)["entries"][0]
        for user in ((), ("--user", "fresh"))
    )
    for name in ("id", "content", "createdAt", "session", "project", "pastTurn"):
        assert captured[name] == imported[name]
    assert (captured["via"], imported["via"], imported["project"]) == ("capture", "import", "shop")
    assert imported["content"].replace('"', "").split("\n") == [
        "Asked: Migrate the invoices table.",
        f"Answered: {ANSWER}",
        "Changed: schema.sql",
        "Ran: `cat schema.sql`",
        "Error: cat: schema.sql: No such file or directory",
        "Fixed by: changing schema.sql",
    ]
