import gzip
import json
import os
import subprocess
import sys
from base64 import b64encode
from importlib.util import find_spec
from pathlib import Path

import pytest

from ledger.proof.verifier.main import main, read_witness_keys
from ledger.proof.verifier.zipapp import build_pyz
from tests.needs import FIXTURES, ROOT
from tests.proof.verifier import make_fixtures
from tests.proof.verifier.forge import Cosigner, Log, ana, ben, failures, rehash, verify

BUNDLES = FIXTURES / "bundles"
CASES = json.loads((BUNDLES / "cases.json").read_bytes())
ANA, BEN = ana(), ben()
KEY = ("--key", str(ANA.key))
COMPLETE = str(BUNDLES / "good-complete.json")


def saved(content, name="file"):
    Path(name).write_bytes(content if isinstance(content, bytes) else make_fixtures.text(content).encode())
    return name


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["file"])
def test_each_sample_gets_its_verdict(case, monkeypatch, capsys):
    monkeypatch.chdir(BUNDLES)
    arguments, status = [case["file"], *case["arguments"]], case["exit"]
    assert main(arguments) == status
    out, err = capsys.readouterr()
    assert (out + err).startswith(["VERIFIED", "FAILED", "memseal-verify: ", "INTACT, BUT"][status])
    assert main([*arguments, "--json"]) == status
    report = json.loads(capsys.readouterr().out)
    word = ["verified", "failed", "error", "intact"][status]
    assert (report["status"], report["exitCode"], report["valid"]) == (word, status, status in (0, 3))
    assert bool(report.get("failures")) == (status == 1)
    assert all(f"\n  {failure['where']}" in out for failure in report.get("failures", ()))


def test_the_samples_are_what_their_generator_writes():
    committed = {path.name: path.read_bytes() for path in BUNDLES.iterdir() if path.suffix != ".md"}
    assert committed == make_fixtures.files()


def test_the_examples_in_the_docs_are_true():
    page = (ROOT / "docs/formats.md").read_text("utf-8")
    record = json.dumps(ANA.records[0], sort_keys=True, separators=(",", ":"))
    assert all(example in page for example in (str(ANA.key), ANA.checkpoint(5), record, ANA.leaves[0].hex()))


def with_last(bundle, name):
    return json.dumps(dict(sorted(bundle.items(), key=lambda pair: pair[0] == name))).encode()


RESAVED = {
    "indented": lambda bundle: json.dumps(bundle, indent="\t").encode(),
    "sorted": lambda bundle: json.dumps(bundle, sort_keys=True).encode(),
    "reversed": lambda bundle: json.dumps(dict(reversed(bundle.items()))).encode(),
    "logs last": lambda bundle: with_last(bundle, "logs"),
    "key last": lambda bundle: with_last(bundle, "key"),
    "crlf": lambda bundle: json.dumps(bundle, indent=2).replace("\n", "\r\n").encode(),
    "bom": lambda bundle: json.dumps(bundle, ensure_ascii=False).encode("utf-8-sig"),
    "utf-16": lambda bundle: (json.dumps(bundle, ensure_ascii=False) + "\r\n").encode("utf-16"),
    "gzip": lambda bundle: gzip.compress(json.dumps(bundle, sort_keys=True).encode()),
}


@pytest.mark.parametrize("how", RESAVED)
@pytest.mark.parametrize("name", ["good-two-logs", "bad-tag-changed", "bad-version-0.1-link-broken"])
def test_a_bundle_saved_again_gets_the_same_report(name, how, capsys):
    path = BUNDLES / f"{name}.json"
    expected = main([str(path), *KEY, "--json"]), capsys.readouterr()
    again = saved(RESAVED[how](json.loads(path.read_bytes())))
    assert (main([again, *KEY, "--json"]), capsys.readouterr()) == expected


PASTED = {
    "exact": str.encode,
    "quoted": lambda text: f'  "{text.strip()}"  '.encode(),
    "crlf": lambda text: ("\r\n" + text.replace("\n", "\r\n") + "\r\n").encode("utf-16"),
    "cp437": lambda text: text.encode().decode("cp437").encode("utf-16"),
    "cp1252": lambda text: text.encode().decode("cp1252").encode("utf-16"),
    "cp936": lambda text: text.replace("— ", "鈥?").encode("utf-16"),
    "ascii": lambda text: text.encode("ascii", "replace"),
    "indented": lambda text: "".join(f"    {line} \n" for line in text.splitlines()).encode("utf-8-sig"),
}


@pytest.mark.parametrize("how", PASTED)
def test_pasted_keys_checkpoints_and_proofs_are_understood(how):
    key = saved(PASTED[how](f"{BEN.key}\n\n# Ana's laptop\n{ANA.key}\n"), "ana+ben.keys")
    checkpoint = saved(PASTED[how](ANA.checkpoint(5)), "checkpoint")
    proof = saved(PASTED[how](ANA.proof(0)), "proof")
    assert main([COMPLETE, "--key", key, "--extends", checkpoint, "--extends", proof]) == 0
    assert main([proof, "--key", f" '{ANA.key}'\r\n"]) == 0


def test_a_checkpoint_copied_out_of_json_is_understood():
    assert main([COMPLETE, *KEY, "--extends", saved(json.dumps(ANA.checkpoint(5)))]) == 0


def test_a_bundle_can_be_piped_in(monkeypatch):
    read, write = os.pipe()
    with open(write, "wb") as pipe:
        pipe.write(RESAVED["gzip"](BEN.export()))
    with open(read) as pipe:
        monkeypatch.setattr(sys, "stdin", pipe)
        assert main(["-", "--key", str(BEN.key)]) == 0


def test_every_log_of_an_earlier_bundle_must_be_extended():
    assert main([COMPLETE, *KEY, "--extends", saved(ANA.export(ANA.part(), BEN.part()))]) == 1


def test_a_file_named_like_a_key_does_not_stand_in_for_it():
    Path(str(BEN.key)).parent.mkdir(parents=True)
    assert main([COMPLETE, "--key", saved(str(ANA.key), str(BEN.key))]) == 1


def test_a_witnesss_key_is_read_from_a_file_unless_the_file_is_named_like_one():
    key, other = Cosigner().key, Cosigner("other").key
    Path(key).parent.mkdir(parents=True)
    for given, found in ((saved(other, key), key), (saved(other, "a+b"), other)):
        assert list(map(str, read_witness_keys(given))) == [found]


def test_a_reply_that_is_not_text_is_named(capsys):
    assert main([COMPLETE, *KEY, "--reply", saved(b"caf\xe9 au lait")]) == 2
    assert "Save the reply as UTF-8" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "content", "cause"),
    [
        (["absent"], b"", "Cannot read absent"),
        (["."], b"", "Cannot read ."),
        (["file"], b"", "neither a JSON bundle"),
        (["file"], b"[]", "neither a JSON bundle"),
        (["file"], b"\x89PNG", "not valid UTF-8"),
        (["file"], b"{}", "not a bundle"),
        (["file"], b'{"format": "verifiable-memory-bundle", "version": 1}', "`version`"),
        (["file"], json.dumps(BEN.export()).encode() + b"{}", "more after the end"),
        (["file", *KEY], b"c2sp.org/tlog-proof@v1\n" + b"x" * 2**24, "16 MiB"),
        ([COMPLETE, "--key", ""], b"", "neither a key nor a file"),
        ([COMPLETE, "--key", str(ANA.key)[:-1]], b"", "not a memseal key"),
        ([COMPLETE, "--key", ANA.signer.encode()], b"", "private key"),
        ([COMPLETE, "--key", "file"], b"# nothing\n", "has no key"),
        ([COMPLETE, "--key", "file"], b"#" * 2**17, "64 KiB"),
        ([COMPLETE, "--extends", "file"], b"", "not a checkpoint"),
        ([COMPLETE, "--extends", "file"], b"\\", "not a checkpoint"),
        ([COMPLETE, "--extends", "file"], make_fixtures.old_bundle(), "no logs"),
        ([COMPLETE, "--extends", "file"], {**BEN.export(), "logs": []}, "no logs"),
        ([COMPLETE, "--extends", "file"], {**BEN.export(), "logs": 1}, "no logs"),
        (
            [COMPLETE, "--extends", "file"],
            {**BEN.export(), "logs": [*BEN.part()["logs"], 1]},
            "no checkpoint",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_unusable_input_exits_2_with_its_cause(arguments, content, cause, capsys):
    saved(content)
    assert main(arguments) == 2
    out, err = capsys.readouterr()
    assert (out, cause in err) == ("", True), err


def test_the_report_says_who_signed_what_is_shown_and_what_was_erased(capsys):
    parts = ANA.part(), BEN.part(1, compact=True), Log("cy").part(None)
    arguments = [saved(ANA.export(*parts)), *KEY, "--extends", str(BUNDLES / "ana-5.checkpoint")]
    main(arguments)
    text = capsys.readouterr().out
    for part in (
        f"Signed by  {ANA.key}",
        f"{ANA.name}: complete, 11 records\n           5 memories, 5 events\n           1 salvaged",
        f"{BEN.name}: incremental, every record from index 1 of 3 records",
        "a selection from 0 records",
        f"Erased     {ANA.records[2]['id']} ({ANA.name}, index 2)\n           by {ANA.name}",
        f"Extends    {ANA.name} at 5 records",
    ):
        assert part in text
    main([*arguments, "--json"])
    report = json.loads(capsys.readouterr().out)
    counts = {
        log["log"]: [log[name] for name in ("scope", "entries", "events", "erased")] for log in report["logs"]
    }
    assert (counts[ANA.name], counts[BEN.name]) == (["complete", 5, 5, 1], ["incremental", 2, 0, 0])
    forget = ANA.records[6]
    assert report["erased"] == [{**forget["target"], "by": ANA.name, "at": forget["createdAt"]}]
    assert (report["signer"], report["memories"]) == (str(ANA.key), 7)


def test_a_long_report_says_what_it_leaves_out(capsys):
    log = Log("ana")
    for _ in range(21):
        log.forget(log.remember("erased"))
        log.dropped.add(log.remember("lost"))
    notes = [
        "21 records are missing in all",
        "1 more, which --json lists",
        "The rest was not verified",
        "salvaged",
    ]
    invalid = {**log.export(start=None), "entries": [0] * 200}
    for bundle, expected in (
        (log.export(compact=True), notes[:2]),
        (invalid, notes[2:3]),
        (BEN.export(), []),
    ):
        main([saved(bundle)])
        text = capsys.readouterr().out
        assert [note for note in notes if note in text] == expected


def test_an_old_bundle_is_said_to_be_unsigned(capsys):
    main([str(BUNDLES / "good-version-0.1.json")])
    text = capsys.readouterr().out
    assert "UNSIGNED" in text and "Signed by" not in text


def test_a_proofs_record_is_reported_only_if_every_check_passes(capsys):
    for size, record in ((11, ANA.records[0]), (5, None)):
        main([saved(ANA.proof(0), "proof"), *KEY, "--extends", saved(ANA.checkpoint(size)), "--json"])
        assert json.loads(capsys.readouterr().out)["record"] == record


def test_a_broken_bundle_is_not_said_to_be_signed(capsys):
    main([str(BUNDLES / "bad-manifest-by-another-key.json"), *KEY])
    assert "Signed by" not in capsys.readouterr().out


@pytest.mark.parametrize(
    ("index", "shown"), [(5, "| \t\\x1b[31m"), (10, "1 salvaged"), (3, "Event      'reinforce'")]
)
def test_a_proof_shows_its_record_as_text(index, shown, capsys):
    assert main([saved(ANA.proof(index)), "--key", str(BEN.key), *KEY]) == 0
    out = capsys.readouterr().out
    assert shown in out and f"Signed by  {ANA.key}" in out
    assert ("0 memories, 1 event" if index == 3 else "1 memory, 0 events") in out


def test_each_line_of_a_proof_changed_or_dropped(capsys):
    lines = ANA.proof(3).split("\n")
    for number, line in enumerate(lines[1:-1], 1):
        for other in ([], [line[:-9] + ("A" if line[-9:-8] != "A" else "B") + line[-8:]]):
            changed = "\n".join(lines[:number] + other + lines[number + 1 :])
            assert main([saved(changed), *KEY, "--json"]) == 1
            assert json.loads(capsys.readouterr().out)["record"] is None


@pytest.mark.parametrize(
    ("members", "status"), [({"index": 1}, 1), ({"log": BEN.name}, 1), ({"tags": ["t"] * 101}, 2)]
)
def test_a_proved_record_must_be_valid(members, status):
    log = Log("ana")
    log.remember("text", **members)
    assert main([saved(log.proof(0)), *KEY]) == status


def test_a_proof_of_a_non_canonical_record_is_refused():
    extra = ANA.proof(0).split("\n")[1]
    reformatted = b64encode(json.dumps(ANA.records[0]).encode()).decode()
    assert main([saved(ANA.proof(0).replace(extra, f"extra {reformatted}")), *KEY]) == 1


def test_a_proof_extends_only_its_own_checkpoint(capsys):
    notes = [ANA.checkpoint(), ANA.checkpoint(5), ana("fork").checkpoint(), BEN.checkpoint(0)]
    proof = saved(ANA.proof(0), "proof")
    assert [main([proof, *KEY, "--extends", saved(note)]) for note in notes] == [0, 1, 1, 1]


def test_verifiable_memory_mcps_own_bundles():
    folder = next(FIXTURES.rglob("bundle-0.1.json")).parent
    assert [main([str(folder / f"bundle-0.1{end}.json")]) for end in ("", "-selection")] == [3, 1]


@pytest.mark.parametrize("name", ["content", "createdAt", "contentHash", "prevHash", "entryHash"])
@pytest.mark.parametrize("value", ["2026-01-01T00:00:00.000Z", "0" * 64, 1, "\ud800"], ids=ascii)
def test_a_changed_entry_of_an_old_bundle(name, value):
    bundle = make_fixtures.old_bundle()
    bundle["entries"][1][name] = value
    assert failures(verify(bundle)) == [("record", "entries[1]")]


def test_the_other_rules_for_old_bundles():
    bundle = make_fixtures.old_bundle()
    entries = bundle["entries"]
    halved = {**rehash({**entries[0], "content": "a\ufffd"}), "content": "a\ud83d"}
    report = verify({**bundle, "entries": entries[1:]})
    assert (report.kind, report.memories, report.exported_at) == ("bundle-0.1", 2, bundle["exportedAt"])
    assert verify({**bundle, "exportedAt": 1}).exported_at is None
    for good in ([], entries[1:], [halved]):
        assert verify({**bundle, "entries": good}).exit_code == 3
    for bad in (
        None,
        rehash({**entries[0], "createdAt": "today"}),
        rehash({**entries[0], "prevHash": "none"}),
    ):
        assert failures(verify({**bundle, "entries": [bad]})) == [("record", "entries[0]")]
    assert failures(verify({**bundle, "entries": {}})) == [("shape", "entries")]
    for newer in ({"events": [1]}, {"key": ""}):
        assert failures(verify(bundle | newer)) == [("shape", "version")]
    assert failures(verify(bundle, earlier=[ANA.checkpoint()])) == [("extends", "bundle")]


def test_the_one_file_verifier_needs_only_cryptography(tmp_path):
    Path("verify.pyz").write_bytes(build_pyz())
    assert Path("verify.pyz").read_bytes() == build_pyz()

    def run(*arguments, data=b""):
        env = {**os.environ, "PYTHONPATH": str(tmp_path), "PYTHONIOENCODING": "ascii"}
        done = subprocess.run(
            [sys.executable, "-S", "verify.pyz", *arguments], input=data, env=env, capture_output=True
        )
        return done.returncode, (done.stdout + done.stderr).decode()

    status, output = run(COMPLETE)
    assert (status, "pip install cryptography" in output) == (2, True)
    for origin in (Path(find_spec("cryptography").origin).parent, Path(find_spec("_cffi_backend").origin)):
        (tmp_path / origin.name).symlink_to(origin)
    assert run("-", *KEY, data=RESAVED["gzip"](ANA.export()))[0] == 0
    assert run(str(BUNDLES / "bad-tag-changed.json"), *KEY)[0] == 1
    assert "Decisi\\xf3n" in run(saved(ANA.proof(1)), *KEY)[1]
    assert run(str(BUNDLES / "good-cosigned.json"), *KEY, "--witness", str(BUNDLES / "witness.key"))[0] == 0
    stamped = str(BUNDLES / "good-timestamped.json"), *KEY, "--tsa", str(BUNDLES / "tsa.pem")
    status, output = run(*stamped)
    assert (status, "asn1crypto" in output) == (2, True)
    (tmp_path / "asn1crypto").symlink_to(Path(find_spec("asn1crypto").origin).parent)
    assert run(*stamped)[0] == 0
