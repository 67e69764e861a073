"""What an export says that it discloses, loses or did not find."""

import json

import pytest

from tests.transfer.importers.files import exported, verified


def warnings(ledger, **options):
    reply, preview = exported(ledger, **options)[1], ledger.export(dry_run=True, **options)
    assert (preview["memories"], preview["warnings"]) == (reply["memories"], reply["warnings"])
    return " ".join(reply["warnings"])


def test_each_format_says_what_it_loses(machine):
    ledger = machine(project="")
    old, idle, other = (ledger.remember(text, ["pay"])["id"] for text in ("limit $500", "idle", "other"))
    assert [warnings(ledger, format=each) for each in ("bundle", "0.1", "jsonl", "markdown")] == [""] * 4
    new = ledger.remember("limit $5,000", ["new"], supersedes=old)["id"]
    assert warnings(ledger, ids=[old, new]) == ""
    ledger.archive([idle])
    assert f"will look current: {old}, {idle}." in warnings(ledger, format="0.1")
    assert f"outside this selection: {old}, {idle}." in warnings(ledger, tag="pay")
    assert (
        warnings(ledger)
        == warnings(ledger, format="jsonl")
        == warnings(ledger, format="0.1", ids=[new])
        == ""
    )
    ledger.pin([other])
    ledger.relate(other, new, "supports")
    ledger.remember("tabs", type="preference")
    assert "pins (1); relations (1). " in warnings(ledger, format="markdown")
    assert "pins (1); relations (1); `type` (1). " in warnings(ledger, format="0.1")
    labels = {
        "category": "c",
        "project": "p",
        "when": ["rm *"],
        "cues": ["why"],
        "private": True,
        "expires": "7d",
    }
    ledger.deprecate(ledger.remember("labelled", **labels)["id"])
    for lost in ("disputes", "fitness", *(f"`{name}`" for name in labels)):
        assert f"{lost} (1)" in warnings(ledger, format="0.1")

    data, _ = exported(ledger, tag="pay")
    [log] = json.loads(data)["logs"]
    assert (log["superseded"], log["archived"]) == ([0], [1])
    assert verified(ledger, data).exit_code == 0
    assert verified(ledger, data.replace(b'"superseded":[0]', b'"superseded":[]')).exit_code == 1


@pytest.mark.parametrize("format", ["bundle", "jsonl"])
def test_private_memories_and_secrets_are_named(machine, format):
    ledger = machine(secrets="keep")
    token = "ghp_" + "a1B2c3D4e5F6g7H8i9J0k1L2m3N4o5P6q7R8"
    private, secret = ledger.remember("mine", private=True)["id"], ledger.remember(f"token {token}")["id"]
    ledger.remember("harmless", ["open"])
    said = warnings(ledger, format=format)
    assert (
        f"Private memories in this export: {private}." in said and f"secret in this export: {secret}." in said
    )
    assert token not in said and warnings(ledger, format=format, tag="open") == ""


@pytest.mark.parametrize(
    ("options", "misses", "words"),
    [
        ({"tag": "biling"}, {"tag": ["Billing"]}, "No memory has the tag 'biling'. Did you mean 'Billing'?"),
        ({"tag": " #billing"}, {"tag": ["Billing"]}, "Did you mean"),
        ({"tag": "zzz"}, {"tag": []}, "No memory has the tag 'zzz'."),
        ({"project": "shpo"}, {"project": ["example.com/acme/shop"]}, "Did you mean"),
        ({"tag": "billing", "until": "2001"}, None, "No memory matches the filters"),
        ({"session": "none"}, None, "No memory matches the filters"),
    ],
)
def test_a_filter_that_matches_nothing_names_the_near_misses(ledger, options, misses, words):
    ledger.remember("invoices", ["Billing", "ops"], project="example.com/acme/shop")
    assert words in warnings(ledger, **options)
    reply = ledger.export(dry_run=True, **options)
    assert (reply["status"], reply["memories"], reply.get("nearMisses")) == ("dry-run", 0, misses)
