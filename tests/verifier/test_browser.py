"""The verifier page, opened from disk in Chromium with the network off."""

import base64
import gzip
import json
import random
from collections import Counter

import pytest
from playwright.sync_api import expect

from ledger.verifier.browser import page as verifier_page
from ledger.verifier.main import main
from tests.needs import FIXTURES
from tests.web import forge
from tests.web.chromium import MARKUP, chromium, watch
from tests.web.mutations import Case, case

BUNDLES = FIXTURES / "bundles"
KEY = (BUNDLES / "ana.key").read_text(encoding="utf-8")
VERIFY_ALL = """async (cases) => {
    const blob = (text) => text === null ? null : new Blob([toBytes(atob(text))]);
    const verdicts = [];
    for (const [data, keys, earlier] of cases) {
        const report = await verify(blob(data), keys, blob(earlier));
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

    return page.evaluate(VERIFY_ALL, [[packed(c.data), "\n".join(c.keys), packed(c.earlier)] for c in cases])


def in_python(case, folder):
    (folder / "file").write_bytes(case.data)
    arguments = [str(folder / "file"), "--json", *(f"--key={key}" for key in case.keys)]
    if case.earlier is not None:
        (folder / "earlier").write_bytes(case.earlier)
        arguments += ["--extends", str(folder / "earlier")]
    return main(arguments)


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
    cases = []
    for item in listed:
        files = zip(item["arguments"][::2], item["arguments"][1::2], strict=True)
        given = [(flag, (BUNDLES / name).read_bytes()) for flag, name in files]
        keys = [data.decode().strip() for flag, data in given if flag == "--key"]
        data = (BUNDLES / item["file"]).read_bytes()
        cases.append(Case(item["file"], data, keys, dict(given).get("--extends")))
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
    page.click("text=Remove")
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
