"""Writes fixtures/bundles/, the same bytes each time: python -m tests.proof.verifier.make_fixtures"""

import json

from tests.needs import FIXTURES
from tests.proof.verifier.forge import (
    NINE,
    REPLY,
    Cosigner,
    Log,
    ana,
    audited,
    b64,
    ben,
    leaf_of,
    misleading,
    rehash,
)

KEY = ("--key", "ana.key")
WITNESS = (*KEY, "--witness", "witness.key")
TSA = (*KEY, "--tsa", "tsa.pem")
AUDIT = {"start": None, "also": [1, 2, 4, 5, 6], "earlier": [1, 6]}
COPIED, LATE = {"kind": "share", "at": "2026-01-31T09:00:02.000Z"}, "2026-03-20T09:00:00.000Z"
EARLY = "2025-12-13T00:00:00.000Z"
TOKEN = FIXTURES / "stamps" / "ana-11.token"


def timestamped(log):
    """Add the token that `openssl ts` made for Ana's checkpoint of size 11."""
    log.event("stamp", checkpoint=log.checkpoint(), token=b64([TOKEN.read_bytes()])[0])
    return log


def stamped_by_ana(checkpoint):
    """Return a bundle of Ben's log, and of Ana's with a stamp of that checkpoint and then one of her own."""
    log = Log("ana")
    log.event("stamp", checkpoint=Cosigner().cosign(checkpoint, NINE + 9))
    log.stamp(Cosigner(), NINE + 10)
    return log.export(log.part(), ben().part(compact=True))


def good():
    log, other = ana(), ben()
    yield "complete", log.export(), KEY, 0
    yield "complete", log.export(), (), 3
    yield "complete", log.export(), (*KEY, "--extends", "ana-5.checkpoint"), 0
    yield "compact", log.export(compact=True), KEY, 0
    yield "compact", log.export(compact=True), (*KEY, "--extends", "good-selection.json"), 0
    yield "selection", log.export(start=None, also=[0, 1, 3, 4], earlier=[5]), KEY, 0
    yield "incremental", log.export(start=5, earlier=[5]), (*KEY, "--extends", "ana-5.checkpoint"), 0
    yield "incremental-compact", log.export(start=5, compact=True, also=[2]), KEY, 0
    yield "empty", Log("ana").export(), KEY, 0
    log.forget(1, of=other)
    yield "two-logs", log.export(log.part(), other.part(compact=True)), KEY, 0
    yield "sorted-members", dict(sorted(ana().export().items())), KEY, 0
    yield "version-0.1", old_bundle(), (), 3
    yield "version-0.1", old_bundle(), KEY, 1
    yield "proof", ana().proof(1), KEY, 0
    yield "proof", ana().proof(1), (), 2
    yield "proof", ana().proof(1), ("--key", "ben.key"), 1
    yield "cosigned", audited().export(compact=True), WITNESS, 0
    yield "cosigned", audited().export(compact=True), TSA, 1
    yield "timestamped", timestamped(ana()).export(compact=True), TSA, 0
    yield "receipts", audited().export(**AUDIT), (*WITNESS, "--reply", "reply.txt"), 0
    yield "receipts", audited().export(**AUDIT), (*KEY, "--reply", "ana.key"), 1
    yield "timestamped", timestamped(ana()).export(compact=True), (*TSA, "--witness", "witness.key"), 1
    yield "stamped-from-another-log", stamped_by_ana(ben().checkpoint()), WITNESS, 0
    yield "receipt-of-each-status", misleading(), WITNESS, 0
    imported = {"via": "import", "source": COPIED, "createdAt": LATE}
    yield "imported-with-a-later-date", audited(**imported).export(compact=True), WITNESS, 0
    yield from complete()


def complete():
    """Yield the cases of `--complete`."""
    whole, held = (*KEY, "--complete"), ("--extends", "ana-5.checkpoint")
    log, other = ana(), ben()
    yield "complete", log.export(), whole, 0
    yield "complete", log.export(), ("--complete",), 3
    yield "complete", log.export(), (*held, *whole), 0
    yield "compact", log.export(compact=True), whole, 0
    yield "empty", Log("ana").export(), whole, 0
    yield "empty", Log("ana").export(), (*held, *whole), 1
    yield "empty-selection", log.export(start=None, earlier=[5]), (*KEY, *held), 0
    yield "empty-selection", log.export(start=None, earlier=[5]), (*held, *whole), 1
    yield "empty-selection", log.export(start=None, earlier=[5]), ("--complete",), 1
    yield "memories-without-events", log.export(start=None, also=[0, 1, 5, 7, 10]), whole, 1
    yield "incremental", log.export(start=5, earlier=[5]), (*held, *whole), 1
    yield "without-the-exporters-log", log.export(other.part()), whole, 1
    yield "one-log-whole", log.export(log.part(), other.part(start=None, also=[0])), whole, 1
    yield "complete", log.export(), ("--extends", "good-one-log-whole.json", *whole), 1
    yield "version-0.1", old_bundle(), ("--complete",), 1
    yield "proof", log.proof(1), whole, 1
    log.forget(1, of=other)
    yield "two-logs", log.export(log.part(), other.part(compact=True)), whole, 0


def old_bundle():
    names = ("id", "createdAt", "content", "tags", "contentHash", "prevHash", "entryHash")
    entries = [{name: record[name] for name in names} for record in ben().records]
    return {
        "format": "verifiable-memory-bundle",
        "version": "0.1",
        "exportedAt": "2026-02-01T12:00:00.000Z",
        "entries": entries,
    }


def put(*path):
    def edit(bundle):
        *steps, last, value = path
        for step in steps:
            bundle = bundle[step]
        bundle[last] = value

    return edit


def swap(items):
    items[0], items[1] = items[1], items[0]


def hide(bundle):
    """Pass a memory off as erased."""
    memory = bundle["entries"].pop(0)
    position = {name: memory[name] for name in ("log", "index", "proof")}
    bundle["erased"].insert(0, {**position, "leafHash": leaf_of(memory).hex()})


def rewrite(bundle):
    bundle["entries"][0]["content"] = "The billing service deploys every Friday."
    rehash(bundle["entries"][0])


ZEROS = b64([bytes(32)])[0]
COMPACT = {"start": 5, "compact": True}
SELECTION = {"start": None, "also": [0, 1, 3, 4]}

# Edits by someone without the key: the defect, the export to start from, and the edit.
EDITS = [
    ("content-changed", {}, put("entries", 0, "content", "The billing service deploys every Friday.")),
    ("content-changed-and-rehashed", {}, rewrite),
    ("tag-changed", {}, put("entries", 0, "tags", 0, "ignore")),
    ("id-changed", {}, put("entries", 0, "id", "mem_0000000000000000")),
    ("time-changed", {}, put("entries", 0, "createdAt", "2025-01-31T09:00:00.000Z")),
    ("event-changed", {}, put("events", 1, "relation", "supersedes")),
    ("erased-hash-changed", {}, put("erased", 0, "leafHash", "0" * 64)),
    ("proof-changed", {}, put("entries", 1, "proof", 0, ZEROS)),
    ("export-time-changed", {}, put("exportedAt", "2026-03-01T12:00:00.000Z")),
    ("checkpoint-changed", {}, put("logs", 0, "checkpoint", ana().checkpoint().replace("\n11\n", "\n10\n"))),
    ("consistency-proof-changed", {"earlier": [5]}, put("logs", 0, "consistency", 0, "proof", 0, ZEROS)),
    ("compact-tag-changed", COMPACT, put("entries", 0, "tags", [])),
    ("frontier-changed", COMPACT, put("logs", 0, "frontier", 0, ZEROS)),
    ("index-as-fraction", {}, put("entries", 1, "index", 1.0)),
    ("entry-added", SELECTION, lambda bundle: bundle["entries"].append(ana().export()["entries"][2])),
    ("entry-repeated", {}, lambda bundle: bundle["entries"].append(bundle["entries"][-1])),
    ("first-entry-dropped", {}, lambda bundle: bundle["entries"].pop(0)),
    ("last-entry-dropped", {}, lambda bundle: bundle["entries"].pop()),
    ("event-dropped", {}, lambda bundle: bundle["events"].pop(0)),
    ("selected-entry-dropped", SELECTION, lambda bundle: bundle["entries"].pop()),
    ("entries-swapped", {}, lambda bundle: swap(bundle["entries"])),
    ("entry-moved-to-events", {}, lambda bundle: bundle["events"].insert(0, bundle["entries"].pop(0))),
    ("manifest-dropped", {}, lambda bundle: bundle.pop("manifest")),
    ("passed-off-as-version-0.1", {}, put("version", "0.1")),
]

# Edits by the exporter, who signs the result.
SIGNED_EDITS = [
    ("record-missing", {}, hide),
    ("gap-in-range", {}, lambda bundle: bundle["entries"].pop(1)),
    ("proof-absent", {}, lambda bundle: bundle["entries"][0].pop("proof")),
    ("proof-in-compact-range", COMPACT, put("entries", 0, "proof", ana().export()["entries"][2]["proof"])),
    ("erased-with-extra-member", {}, put("erased", 0, "content", "Never signed.")),
    ("log-repeated", {}, lambda bundle: bundle["logs"].append(bundle["logs"][0])),
]


def bad():
    log, other = ana(), ben()
    for edits, signed in ((EDITS, False), (SIGNED_EDITS, True)):
        for name, options, edit in edits:
            bundle = log.export(**options)
            edit(bundle)
            yield name, log.sign(bundle) if signed else bundle, KEY, 1
    yield "signed-by-another-key", other.export(log.part()), KEY, 1
    yield "manifest-by-another-key", other.sign(log.export()), KEY, 1
    doubled = text(log.export()).replace('"content":', '"content": "Forged.", "content":', 1)
    yield "member-repeated", doubled, KEY, 1
    extends = (*KEY, "--extends", "ana-5.checkpoint")
    yield "forked", ana("A history that was rewritten.").export(), extends, 1
    yield "not-shown-to-extend", log.export(**SELECTION), extends, 1
    yield "rolled-back", Log("ana").export(), extends, 1
    hide(withheld := log.export())
    yield "record-missing", log.sign(withheld), (*KEY, "--complete"), 1
    huge = log.export()
    huge["logs"][0]["checkpoint"] = log.signer.sign(f"{log.name}\n{2**60}\n{ZEROS}\n")
    yield "checkpoint-of-2-to-the-60", log.sign(huge), KEY, 1
    yield "unknown-format", {**log.export(), "format": "something-else"}, KEY, 2
    yield "unknown-version", {**log.export(), "version": "2"}, KEY, 2
    yield "cut-short", text(log.export())[:2000], KEY, 2
    old = old_bundle()
    del old["entries"][1]
    yield "version-0.1-link-broken", old, (), 1
    yield "proof-of-another-index", log.proof(1).replace("index 1", "index 0"), KEY, 1
    yield "backdated", audited(createdAt="2026-01-31T08:55:00.999Z").export(compact=True), WITNESS, 1
    yield "postdated", audited(createdAt="2026-01-31T09:05:07.001Z").export(compact=True), WITNESS, 1
    yield (
        "backdated-after-an-untied-stamp",
        audited(createdAt=EARLY).export(**AUDIT | {"earlier": [6]}),
        WITNESS,
        1,
    )
    yield "postdated-copy", audited(source=COPIED, createdAt=LATE).export(compact=True), WITNESS, 1
    for name, members in (
        ("shown-after-its-stamp", {"shownAt": LATE}),
        ("event-dated-by-a-source", {"createdAt": EARLY, "source": COPIED}),
    ):
        (dated := audited()).receipt("", **members)
        dated.stamp(Cosigner(), NINE + 8)
        yield name, dated.export(compact=True), WITNESS, 1
    (longer := ben()).remember("Not in the bundle.")
    yield "stamp-past-another-logs-end", stamped_by_ana(longer.checkpoint()), WITNESS, 1
    yield "stamp-not-tied-in", audited().export(**AUDIT | {"earlier": []}), WITNESS, 1
    yield "token-of-another-checkpoint", timestamped(ana("Rewritten.")).export(compact=True), TSA, 1
    rewritten = ana("A history that was rewritten.")
    rewritten.event("stamp", checkpoint=Cosigner().cosign(log.checkpoint(), NINE + 11))
    rewritten.stamp(Cosigner(), NINE + 12)
    yield "stamp-of-another-history", rewritten.export(compact=True), WITNESS, 1
    other.forget(0, of=log)
    yield "erased-by-a-third-party", log.export(log.part(), other.part()), KEY, 1


def text(content):
    return content if isinstance(content, str) else json.dumps(content, indent=1, ensure_ascii=False) + "\n"


def files():
    made = {"ana.key": f"{ana().key}\n", "ben.key": f"{ben().key}\n", "ana-5.checkpoint": ana().checkpoint(5)}
    made |= {"witness.key": f"{Cosigner().key}\n", "reply.txt": f"{REPLY}\n"}
    made["tsa.pem"] = TOKEN.with_name("root.pem").read_text(encoding="ascii")
    cases = []
    for prefix, group in (("good", good()), ("bad", bad())):
        for name, document, arguments, status in group:
            file = f"{prefix}-{name}.{'tlog-proof' if text(document).startswith('c2sp') else 'json'}"
            made[file] = text(document)
            cases.append(json.dumps({"file": file, "arguments": arguments, "exit": status}))
    made["cases.json"] = "[\n" + ",\n".join(cases) + "\n]\n"
    return {name: content.encode() for name, content in made.items()}


if __name__ == "__main__":
    for name, data in files().items():
        (FIXTURES / "bundles" / name).write_bytes(data)
