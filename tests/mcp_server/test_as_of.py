import pytest

from tests.mcp_server.client import serve


@pytest.mark.parametrize("profile", ["full", "agent"])
def test_an_agents_look_back_leaves_a_receipt_and_counts_no_use(ledger, tmp_path, profile):
    old = ledger.remember("The staging host is alpha", project="")["id"]
    note = ledger.checkpoint()
    (tmp_path / "head").write_text(note, "utf-8")
    ledger.remember("The staging host is beta", supersedes=old)
    calls = {"recall": {"query": "staging host"}, "timeline": {}, "briefing": {}}

    with serve(tmp_path / "laptop", "--profile", profile) as server:
        for tool, arguments in calls.items():
            reply = server.call(tool, asOf=note, **arguments)
            assert "alpha" in str(reply) and "beta" not in str(reply)
            assert (reply["asOf"]["kind"], reply["asOf"]["forgotten"]) == ("checkpoint", 0)
            assert server.code(tool, asOf=str(tmp_path / "head"), **arguments) == "invalid_input"

    assert {(each["tool"], *each["shown"]) for each in ledger.receipts()["receipts"]} == {
        (tool, old) for tool in calls
    }
    assert ledger.get_memory(old)["accessCount"] == 0
