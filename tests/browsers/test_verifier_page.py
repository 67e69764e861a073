"""The verifier page, opened from disk in Chromium with the network off."""

import base64
import gzip
import json
import random
from collections import Counter
from dataclasses import replace

import pytest
from playwright.sync_api import expect

from ledger.proof.verifier.browser import page as verifier_page
from ledger.proof.verifier.main import main
from tests.memory.test_spaces import team  # noqa: F401
from tests.needs import FIXTURES
from tests.proof.verifier.forge import NINE, REPLY, Cosigner, MlDsaCosigner, audited, witness_key
from tests.proof.verifier.make_fixtures import AUDIT
from tests.proof.verifier.together import list_pairs
from tests.transfer.export.test_teams import extend_a_sessions_proof
from tests.transfer.importers.files import exported
from tests.web import forge
from tests.web.chromium import MARKUP, chromium, watch
from tests.web.mutations import Case, case

BUNDLES = FIXTURES / "bundles"
KEY = (BUNDLES / "ana.key").read_text(encoding="utf-8")
VERIFY_ALL = """async (cases) => {
    const blob = (text) => text === null ? null : new Blob([toBytes(atob(text))]);
    const verdicts = [];
    for (const [data, keys, earlier, pastedWitnesses, reply, complete] of cases) {
        const report = await verify(blob(data), keys, blob(earlier), { pastedWitnesses, reply: blob(reply), complete });
        verdicts.push([report.exit, report.reason ?? report.failures[0]?.text ?? ""]);
    }
    return verdicts;
}"""


@pytest.fixture(scope="module")
def opened(tmp_path_factory):
    path = tmp_path_factory.mktemp("page") / "verifier.html"
    path.write_bytes(verifier_page().encode())
    with chromium() as browser:
        page = browser.new_context(offline=True).new_page()
        yield page, path.as_uri(), watch(page, path.as_uri())


@pytest.fixture
def page(opened):
    page, address, problems = opened
    problems.clear()
    page.goto(address)
    yield page
    assert problems == []


def in_browser(page, cases):
    def packed(data):
        return None if data is None else base64.b64encode(data).decode()

    inputs = [
        [packed(c.data), "\n".join(c.keys), packed(c.earlier), c.witness, packed(c.reply), c.complete]
        for c in cases
    ]
    return page.evaluate(VERIFY_ALL, inputs)


def in_python(case, folder):
    (folder / "file").write_bytes(case.data)
    arguments = [str(folder / "file"), "--json", *(f"--key={key}" for key in case.keys)]
    if case.earlier is not None:
        (folder / "earlier").write_bytes(case.earlier)
        arguments += ["--extends", str(folder / "earlier")]
    if case.reply is not None:
        (folder / "reply").write_bytes(case.reply)
        arguments += ["--reply", str(folder / "reply")]
    if case.complete:
        arguments.append("--complete")
    return main([*arguments, *[f"--witness={case.witness}"] * bool(case.witness)])


def assert_agree(page, cases, folder):
    verdicts = in_browser(page, cases)
    theirs = [in_python(case, folder) for case in cases]
    pairs = zip(cases, verdicts, theirs, strict=True)
    assert [(case.what, ours, python) for case, ours, python in pairs if ours[0] != python] == []
    return verdicts


def pick(page, data, field="#file"):
    page.set_input_files(field, {"name": "file", "mimeType": "application/octet-stream", "buffer": data})


def shows(page, status, words):
    expect(page.locator(f"[data-exit='{status}']")).to_contain_text(words)


def test_both_verifiers_agree_on_every_fixture(page, tmp_path):
    listed = json.loads((BUNDLES / "cases.json").read_text(encoding="utf-8"))
    listed, cases = [item for item in listed if "--tsa" not in item["arguments"]], []
    for item in listed:
        complete, pairs = (
            "--complete" in item["arguments"],
            [a for a in item["arguments"] if a != "--complete"],
        )
        files = zip(pairs[::2], pairs[1::2], strict=True)
        given = [(flag, (BUNDLES / name).read_bytes()) for flag, name in files]
        keys = [data.decode().strip() for flag, data in given if flag == "--key"]
        data = (BUNDLES / item["file"]).read_bytes()
        earlier, witness, reply = map(dict(given).get, ("--extends", "--witness", "--reply"))
        cases.append(Case(item["file"], data, keys, earlier, (witness or b"").decode(), reply, complete))
    assert [status for status, _ in assert_agree(page, cases, tmp_path)] == [item["exit"] for item in listed]

    files = [path for path in FIXTURES.rglob("*") if path.suffix in (".json", ".tlog-proof")]
    assert len(files) > 50
    assert_agree(page, [Case(f.name, f.read_bytes(), keys) for f in files for keys in ([], [KEY])], tmp_path)


def test_both_verifiers_agree_on_500_mutations(page, tmp_path):
    verdicts = assert_agree(page, [case(seed) for seed in range(500)], tmp_path)
    statuses = Counter(status for status, _ in verdicts)
    assert min(statuses[status] for status in range(4)) >= 10
    # Re-signing takes the cases past the manifest, to many different rules.
    assert len({"".join(filter(str.isalpha, reason[:40])) for _, reason in verdicts}) >= 40


def test_both_verifiers_agree_on_what_is_complete(page, tmp_path):
    cases = [replace(case(seed), complete=True) for seed in range(200)]
    verdicts = assert_agree(page, cases, tmp_path)
    assert {0, 1} <= {status for status, _ in verdicts}
    assert any("only a selection" in reason for _, reason in verdicts)


def test_a_selection_says_so_and_fails_if_it_must_be_complete(page):
    page.fill("#keys", KEY)
    pick(page, (BUNDLES / "good-empty-selection.json").read_bytes())
    expect(page.locator("[data-exit='0'] h2")).to_contain_text("only a selection")
    page.get_by_label("It must be complete").check()
    shows(page, 1, "Intact, but not complete")
    pick(page, (BUNDLES / "good-complete.json").read_bytes())
    expect(page.locator("[data-exit='0'] h2")).to_have_text("Intact, and signed by the key you gave")


def test_a_selection_that_lacks_an_earlier_log_is_not_shown_to_extend(page):
    page.fill("#keys", KEY)
    pick(page, (BUNDLES / "good-selection.json").read_bytes())
    pick(page, (BUNDLES / "good-one-log-whole.json").read_bytes(), "#earlier-file")
    shows(page, 1, "not shown to extend")
    shows(page, 1, "the same export with --extends")
    assert page.locator(".bad").count() == 0


def test_files_picked_together_show_a_fork(page):
    page.fill("#keys", KEY)
    for number, (*pair, outcome) in enumerate(list_pairs()):
        for order, bundles in enumerate((pair, pair[::-1])):
            names = [f"{number}-{order}-{side}.json" for side in "ab"]
            files = [
                {"name": name, "mimeType": "application/json", "buffer": json.dumps(bundle).encode()}
                for name, bundle in zip(names, bundles, strict=True)
            ]
            page.set_input_files("#file", files)
            verdicts = page.locator(f"[data-exit='{1 if outcome == 'fork' else 0}']")
            expect(verdicts).to_contain_text(names)
            for text in verdicts.all_inner_texts():
                assert ("Forked" in text) == (outcome == "fork")
                assert ("not shown to share its history" in text) == (outcome == "unrelated")


def test_a_sessions_proof_with_a_teams_memories_extends(page, team, tmp_path):  # noqa: F811
    first, later = extend_a_sessions_proof(*team, tmp_path, receipts=True, session="s1")
    page.fill("#keys", team[0].key())
    pick(page, later.read_bytes())
    pick(page, first.read_bytes(), "#earlier-file")
    shows(page, 0, "It extends the earlier checkpoint")


def test_a_teams_bundle_under_the_personal_key_gets_a_hint(page, team):  # noqa: F811
    shop = team[0].in_space("shop")
    page.fill("#keys", team[0].key())
    pick(page, exported(shop, everyone=True)[0])
    shows(page, 1, "memseal key --space")
    page.fill("#keys", shop.key())
    shows(page, 0, "signed by the key you gave")


def test_optional_members_are_shown_as_text_and_malformed_ones_are_not(page):
    log = forge.Log(random.Random(2))
    texts = dict.fromkeys(("key", "value", "branch", "folder"), MARKUP)
    lists = {name: [MARKUP] for name in ("cues", "when", "cites")}
    log.remember(
        "All", expires=forge.TIME, private=True, pastTurn=True, via="agent", session="s1", **texts, **lists
    )
    log.remember("None", **dict.fromkeys([*texts, *lists, "expires", "private", "via", "session"], 7))
    pick(page, forge.encode(forge.bundle(log, [log])))
    shows(page, 3, "Intact")
    full, bare = (page.locator("#result li:has(> p.text)").nth(number) for number in range(2))
    assert full.text_content().count(MARKUP) == 7 and page.locator("#made, img").count() == 0
    for words in ("Expires", "Private", "past session", "By an agent", "session s1"):
        expect(full).to_contain_text(words)
    assert bare.locator("dl, .chip.warn").count() == 0


def test_both_verifiers_draw_the_limits_at_the_same_place(page, tmp_path):
    def signed(**members):
        log = forge.Log(random.Random(1))
        log.remember(**members)
        return Case(str(members)[:60], forge.encode(forge.bundle(log, [log]), sort=False), [log.key])

    def deep(depth):
        return json.loads("[" * depth + "]" * depth)

    cases = [
        (signed(content="é" * 2**19), 0),
        (signed(content="é" * 2**19 + "."), 2),
        (signed(tags=["😀" * 256] * 100), 0),
        (signed(tags=["t"] * 101), 2),
        (signed(project="😀" * 257), 2),
        (signed(more=deep(29)), 0),
        (signed(more=deep(30)), 1),
        (signed(more=deep(31)), 1),
        (signed(more=deep(32)), 2),
        (signed(more=[[]] * 100_000), 2),
        (signed(more=2**53 - 1), 0),
        (signed(more=2**53), 1),
        (signed(more="\ud800"), 1),
        (signed(more={"__proto__": {"constructor": 1}}), 0),
        (Case("brackets", b"[" * 100_000, []), 2),
        (Case("empty", b"", []), 2),
        (Case("gzip bomb", gzip.compress(b" " * 40_000_000, 6), []), 2),
    ]
    verdicts = assert_agree(page, [case for case, _ in cases], tmp_path)
    assert [status for status, _ in verdicts] == [status for _, status in cases]


def test_the_verdict_follows_the_key_and_the_earlier_checkpoint(page):
    pick(page, (BUNDLES / "good-complete.json").read_bytes())
    shows(page, 3, "anyone could have made it")
    expect(page.locator("#result")).to_contain_text("The billing service deploys every Tuesday.")
    page.fill("#keys", f' "{KEY.strip()}"\r\n')
    shows(page, 0, "signed by the key you gave")
    page.fill("#earlier", (BUNDLES / "ana-5.checkpoint").read_text(encoding="utf-8"))
    shows(page, 0, "It extends the earlier checkpoint")

    pick(page, (BUNDLES / "bad-forked.json").read_bytes())
    shows(page, 1, "Do not rely on this file")
    expect(page.locator("#result")).to_contain_text("forked")
    page.fill("#earlier", "")
    shows(page, 0, "Intact")
    pick(page, (BUNDLES / "good-complete.json").read_bytes(), "#earlier-file")
    shows(page, 1, "Do not rely")
    page.click("#earlier-file-clear")
    shows(page, 0, "Intact")

    page.fill("#keys", (BUNDLES / "ben.key").read_text(encoding="utf-8"))
    shows(page, 1, "Do not rely")
    page.fill("#keys", KEY[:-10])
    shows(page, 2, "The key cannot be used")


def test_a_failed_file_names_its_record_and_shows_no_memory(page):
    pick(page, (BUNDLES / "bad-content-changed.json").read_bytes())
    shows(page, 1, "Do not rely")
    expect(page.locator("#result")).to_contain_text("mem_")
    for entry in json.loads((BUNDLES / "bad-content-changed.json").read_bytes())["entries"]:
        assert entry["content"] not in page.text_content("main")


def test_a_dropped_file_is_verified_however_it_was_saved(page):
    text = (BUNDLES / "good-proof.tlog-proof").read_text(encoding="cp437").replace("\n", "\r\n")
    drop = """(bytes) => {
        const dataTransfer = new DataTransfer();
        dataTransfer.items.add(new File([new Uint8Array(bytes)], "proof.gz"));
        document.querySelector("h1").dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
    }"""
    page.evaluate(drop, list(gzip.compress(text.encode("utf-16"))))
    shows(page, 2, "Paste the sender's key")
    page.fill("#keys", KEY)
    shows(page, 0, "Intact")
    expect(page.locator("#result")).to_contain_text("1 memory")


def test_markup_stays_text_and_salvage_is_marked(page):
    log = forge.Log(random.Random(2))
    labels = dict.fromkeys(("id", "type", "category", "project"), MARKUP)
    log.remember(MARKUP, tags=[MARKUP], source={"kind": "salvage", "at": forge.TIME}, **labels)
    made = forge.bundle(log, [log]) | {"exportedAt": MARKUP}
    forge.seal(made, log)
    pick(page, forge.encode(made))
    shows(page, 3, "Intact")
    assert page.text_content("#result").count(MARKUP) == 7
    expect(page.locator("#result li .chip.warn")).to_contain_text("Unverified")
    assert page.locator("#made, img").count() == 0

    made["entries"][0]["tags"] = []
    pick(page, forge.encode(made))
    expect(page.locator(".list.bad")).to_contain_text(MARKUP[:60])
    assert page.locator("#made, img").count() == 0


def test_a_long_bundle_is_paged_and_can_be_filtered(page):
    log = forge.Log(random.Random(3))
    for number in range(1050):
        log.remember(f"note {number}.")
    pick(page, forge.encode(forge.bundle(log, [log], compact=True)))
    memories = page.locator("#result li > p.text")
    expect(memories).to_have_count(100)
    page.click("text=Show more (950 left)")
    expect(memories).to_have_count(200)
    page.get_by_label("Filter memories").fill("NOTE 1049")
    expect(memories).to_have_text(["note 1049."])


def test_the_policy_lets_nothing_else_run(opened):
    page, address, _ = opened
    page.goto(address)
    assert "default-src 'none'" in page.get_attribute("meta[http-equiv]", "content")
    with pytest.raises(Exception, match="Trusted"):
        page.evaluate("document.body.innerHTML = '<b>'")


def test_both_verifiers_agree_on_stamps_and_receipts(page, tmp_path):
    witness, cases = Cosigner(), []

    def add(status, log, key=witness.key, reply=None, **options):
        data = json.dumps(log.export(**options)).encode()
        cases.append((Case(f"case {len(cases)}", data, [KEY], None, key, reply), status))

    for time, status in (("08:55:00.999", 1), ("08:55:01.000", 0), ("09:05:07.000", 0), ("09:05:07.001", 1)):
        add(status, audited(createdAt=f"2026-01-31T{time}Z"))
        add(status, audited(source={"kind": "import", "at": f"2026-01-31T{time}Z"}), **AUDIT)
    plain = witness_key(witness.name, witness.public, b"\1")
    for key, status in ((plain, 0), (Cosigner("other").key, 1), (witness.key[1:], 2), (KEY, 2)):
        add(status, audited(), key)
    for reply, status in ((REPLY + "\r\n", 0), ("\ufeff" + REPLY, 0), (REPLY + "\n\n", 1), (REPLY[1:], 1)):
        add(status, audited(), reply=reply.encode())
    for status, members in [(0, {}), (0, {"token": ""}), (1, {"token": None}), (1, {"token": "A"})]:
        (log := audited()).remember("later")
        log.event("stamp", checkpoint=witness.cosign(log.checkpoint(), NINE + 8), **members)
        add(status, log, start=7, compact=True)
    for seconds in (0, 2**64 - 1, 253_370_764_800):
        (log := audited()).remember("later")
        log.stamp(witness, seconds)
        add(1, log)
    for note in (7, "", log.checkpoint(), witness.cosign(log.checkpoint(), NINE).replace("\n9\n", "\n8\n")):
        log.event("stamp", checkpoint=note)
        add(1, log)
    for status, members in [
        (0, {"client": 7}),
        (1, {"tool": "é"}),
        (1, {"session": ""}),
        (1, {"shownAt": 1}),
    ]:
        (log := audited()).receipt("another", **members)
        add(status, log, "", b"another")
    for shown in (None, [], {"log": 1, "index": 0, "leafHash": "0" * 64}, log.ref(0) | {"index": True}):
        (log := audited()).receipt("another", shown)
        add(1, log, "", b"another")
    proof = (BUNDLES / "good-proof.tlog-proof").read_bytes()
    cases += [
        (Case("CR", proof.replace(b"\n", b"\r"), [KEY]), 0),
        (Case("proof", proof, [KEY], None, plain), 1),
    ]
    verdicts = assert_agree(page, [case for case, _ in cases], tmp_path)
    assert [status for status, _ in verdicts] == [status for _, status in cases]


def test_both_verifiers_agree_on_ml_dsa_cosignatures(page, tmp_path):
    witness = MlDsaCosigner()
    replayed = audited(witness)
    replayed.remember("later")
    line = witness.cosign(replayed.checkpoint(6), NINE + 8).splitlines(keepends=True)[-1]
    replayed.event("stamp", checkpoint=replayed.checkpoint() + line)
    cases = [
        (audited(witness), witness.key, 0),
        (audited(witness), "", 0),
        (audited(witness, createdAt="2026-01-31T08:00:00.000Z"), witness.key, 1),
        (audited(witness), MlDsaCosigner("other").key, 1),
        (replayed, witness.key, 1),
        (audited(witness), witness_key(witness.name, bytes(32), b"\6"), 2),
        (audited(witness), witness_key(witness.name, bytes(32), b"\7"), 2),
    ]
    given = [Case(key[:40], json.dumps(log.export()).encode(), [KEY], None, key) for log, key, _ in cases]
    assert [status for status, _ in assert_agree(page, given, tmp_path)] == [status for *_, status in cases]


def test_a_browser_without_ml_dsa_says_so_and_passes_no_verdict(page):
    page.evaluate("""() => {
        const importKey = crypto.subtle.importKey.bind(crypto.subtle);
        crypto.subtle.importKey = (form, key, name, ...rest) =>
            importKey(form, key, name.replace("ML-DSA", "?"), ...rest);
    }""")
    witness = MlDsaCosigner()
    page.fill("#keys", KEY)
    pick(page, json.dumps(audited(witness).export()).encode())
    shows(page, 0, "Intact")
    page.fill("#witnesses", witness.key)
    shows(page, 2, "not supported by this browser")


def test_receipts_are_a_timeline_and_what_was_not_checked_is_said(page):
    result = page.locator("#result")
    page.fill("#keys", KEY)
    pick(page, (BUNDLES / "good-receipts.json").read_bytes())
    expect(result.locator("ol > li")).to_contain_text(["Refunds need", "Erased since", "Held elsewhere"])
    expect(result).to_contain_text("2 cosignatures. Paste the witness's key")
    page.fill("#witnesses", Cosigner().key)
    expect(result).to_contain_text("Written between 2026-01-31T09:00:01.000Z and 2026-01-31T09:00:07.000Z")
    pick(page, REPLY.encode(), "#reply-file")
    shows(page, 0, "It has the receipt for that reply")
    pick(page, REPLY.upper().encode(), "#reply-file")
    shows(page, 1, "no receipt for that reply")
    pick(page, (BUNDLES / "bad-backdated.json").read_bytes())
    shows(page, 1, "a date in it is false")
    page.click("#reply-file-clear")
    pick(page, (BUNDLES / "good-timestamped.json").read_bytes())
    shows(page, 1, "not all of it is stamped")
    expect(result).to_contain_text("1 RFC 3161 timestamp. This page cannot check those")

    (log := audited()).receipt("", log.ref(0) | {"log": MARKUP})
    pick(page, json.dumps(log.export()).encode())
    expect(result).to_contain_text(MARKUP[:60])
    assert page.locator("#made, img").count() == 0


def test_the_page_marks_claims_omissions_and_contradictions(page):
    page.fill("#keys", KEY)
    page.fill("#witnesses", Cosigner().key)
    pick(page, (BUNDLES / "good-receipt-of-each-status.json").read_bytes())
    shows(page, 0, "left out: 1.References in the receipts that this file contradicts: 2.")
    fates = [
        "Refunds need",
        "claims the id",
        "Left out by the exporter",
        "Held elsewhere",
        *["Contradicted"] * 2,
    ]
    expect(page.locator("#result ol > li")).to_contain_text(fates)
    expect(page.locator("#result ol > li").nth(1)).to_contain_text("no later stamp covers it")
    expect(page.locator("#result")).to_contain_text("2 cosignatures by witness.test/wanda")
    pick(page, json.dumps(audited().export(start=None, also=[2, 4, 5, 6], earlier=[6])).encode())
    shows(page, 0, "Records with no lower bound: 3.")


def test_replaced_and_archived_memories_are_marked(page, ledger):
    old, idle = (ledger.remember(text, ["pay"])["id"] for text in ("The limit is $500.", "An idle note."))
    new = ledger.remember("The limit is $5,000.", ["new"], supersedes=old)["id"]
    ledger.archive([idle])
    marks = page.locator("#result .inactive .chip.warn")
    pick(page, exported(ledger)[0])
    expect(marks).to_have_text([f"Replaced by {new}", "Archived"])
    pick(page, exported(ledger, tag="pay")[0])
    expect(marks).to_have_text(["Replaced by a newer memory", "Archived"])

    log = audited()  # as release 1 exports, with events alone
    log.event("relate", **{"from": log.ref(2), "to": log.ref(0), "relation": "supersedes"})
    pick(page, json.dumps(log.export()).encode())
    expect(marks).to_have_text([f"Replaced by {log.records[2]['id']}"])
    expect(page.locator("#result")).to_contain_text("Which memories are archived")


def test_an_edited_file_is_checked_again_and_each_dropped_file_is_named(page, tmp_path):
    good, bad = ((BUNDLES / f"{name}.json").read_bytes() for name in ("good-complete", "bad-tag-changed"))
    for data, status in ((good, 3), (bad, 1)):
        (tmp_path / "june.json").write_bytes(data)
        with page.expect_file_chooser() as chooser:
            page.click("#file")
        chooser.value.set_files(tmp_path / "june.json")
        shows(page, status, "june.json")
        assert page.input_value("#file") == ""  # or a browser would raise no event for the same name
    drop = """(files) => {
        const dataTransfer = new DataTransfer();
        for (const [name, text] of files) dataTransfer.items.add(new File([text], name));
        document.querySelector("h1").dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
    }"""
    page.evaluate(drop, [["first.json", good.decode()], [MARKUP, bad.decode()]])
    shows(page, 3, "first.json")
    shows(page, 1, MARKUP)
    expect(page.locator("#result h2.file")).to_have_text(["first.json", MARKUP])


def test_two_honest_selections_are_not_taken_for_a_forgery(page, ledger, tmp_path):
    kept, gone = (ledger.remember(text, ["pay"])["id"] for text in ("kept", "gone"))
    (tmp_path / "may.json").write_bytes(exported(ledger, tag="pay")[0])
    for text in ("other", "more"):
        exported(ledger, ids=[ledger.remember(text)["id"]])
    ledger.forget(gone)
    page.fill("#keys", ledger.key())
    page.set_input_files("#earlier-file", tmp_path / "may.json")
    pick(page, exported(ledger, tag="pay")[0])
    shows(page, 1, "Intact, but not shown to extend")
    expect(page.locator(".verdict.warn")).to_contain_text("--extends")
    expect(page.locator("#result")).to_contain_text(kept)
    assert page.locator(".bad").count() == 0

    pick(page, exported(ledger, tag="pay", extends=tmp_path / "may.json")[0])
    shows(page, 0, "see what was compared")
    expect(page.locator("#result")).to_contain_text(
        f"2 memories, 1 is not in this one:{gone}Erased or left out"
    )
    assert "0 erased" not in page.text_content("main") and "only added" not in page.text_content("main")


def test_a_long_check_shows_progress_and_gives_way_to_input(page, ledger):
    for number in range(20):
        ledger.remember(f"note {number}")
    watch_progress = """() => {
        let now = 0;
        performance.now = () => (now += SLICE_MS + 1);  // as if each step took a whole slice
        window.phases = new Set();
        const { port1, port2 } = new MessageChannel();
        port1.onmessage = () => {
            const bar = document.querySelector("progress");
            if (bar?.value > 0 && bar.value < 1) phases.add(bar.previousSibling.textContent);
            if (!document.querySelector("[data-exit]")) port2.postMessage(null);
        };
        port2.postMessage(null);
    }"""
    page.evaluate(watch_progress)
    pick(page, exported(ledger, compact=True)[0])
    shows(page, 3, "Intact")
    assert {"Reading…", "Checking records…", "Hashing the log…"} <= set(page.evaluate("[...phases]"))
