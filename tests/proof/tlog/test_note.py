from base64 import b64decode, b64encode

import pytest

from ledger.proof.checkpoint import Checkpoint, extends, open_checkpoint, peek_checkpoint, sign_checkpoint
from ledger.proof.note import NoteError, SigningKey, VerifierKey, open_note
from ledger.proof.proof_file import SingleProof, format_proof, parse_proof
from ledger.proof.tree import EMPTY_ROOT
from tests.proof.tlog import naive

KEY, WITNESS = SigningKey("example.com/log", bytes(32)), SigningKey("witness", bytes([1]) * 32)
NOTE = KEY.sign("text\n")
SIGNATURE = b64decode(NOTE.split(" ")[-1])
ROOT = bytes(range(32))


def b64(data):
    return b64encode(data).decode()


def line(name, data):
    return f"— {name} {b64(data)}\n"


def loose(text):
    """Encode the same bytes, with a spare bit set in the last base64 digit."""
    body = text.rstrip("=\n")
    return body[:-1] + chr(ord(body[-1]) + 1) + text[len(body) :]


@pytest.mark.parametrize("text", ["text\n", "\n", "two\n\nparagraphs é\n\n", "— a b\n"])
def test_a_signed_text_round_trips(text):
    assert open_note(KEY.sign(text), KEY.verifier) == text


@pytest.mark.parametrize("text", ["", "no newline", "tab\t\n", "cr\r\n", "\ud800\n"])
def test_text_that_cannot_be_a_note_is_not_signed(text):
    with pytest.raises(ValueError, match="control character"):
        KEY.sign(text)


def test_signatures_by_unknown_keys_are_ignored_even_with_our_name_or_our_id():
    others = line("witness", bytes(5000)) + line(KEY.name, bytes(5))
    others += line("other", KEY.verifier.id + bytes(64))
    assert open_note(NOTE + others, KEY.verifier) == "text\n"
    assert open_note(NOTE.replace("\n\n", "\n\n" + others), KEY.verifier) == "text\n"


def test_the_limits_are_100_signatures_and_a_mebibyte():
    assert open_note(NOTE + line("w", bytes(68)) * 99, KEY.verifier) == "text\n"
    longest = "x" * (2**20 - len(NOTE)) + "text\n"
    assert open_note(KEY.sign(longest), KEY.verifier) == longest
    for note in (NOTE + line("w", bytes(68)) * 100, KEY.sign("x" + longest)):
        with pytest.raises(NoteError, match="limit"):
            open_note(note, KEY.verifier)


@pytest.mark.parametrize(
    ("note", "why"),
    [
        (NOTE.replace("text", "test"), "does not match"),
        (NOTE + line(KEY.name, KEY.verifier.id + bytes(64)), "does not match"),
        ("text\n\n" + line(KEY.name, SIGNATURE + b"\0"), "does not match"),
        (WITNESS.sign("text\n"), "not signed by"),
        ("text\n\n" + line("other", SIGNATURE), "not signed by"),
        ("text\n\n" + line(KEY.name, bytes(4) + SIGNATURE[4:]), "not signed by"),
        (NOTE[:-1], "does not end"),
        (NOTE + "\n", "does not end"),
        (line(KEY.name, SIGNATURE), "does not end"),
        (NOTE.replace("\n", "\r\n"), "control"),
        ("\udc80" + NOTE, "control"),
        (NOTE.replace("—", "-"), "malformed"),
        (loose(NOTE), "malformed"),
        (NOTE + line("a+b", bytes(68)), "malformed"),
        (NOTE + line("a\u00a0b", bytes(68)), "malformed"),
        (NOTE + line("w", bytes(4)), "malformed"),
        (NOTE + "— w é\n", "malformed"),
        (NOTE[:-1] + " more\n", "malformed"),
    ],
    ids=lambda value: value if value.isascii() and "\n" not in value else "note",
)
def test_bad_notes_are_refused(note, why):
    with pytest.raises(NoteError, match=why) as caught:
        open_note(note, KEY.verifier)
    assert caught.value.exit_code == 1


def test_keys_round_trip_and_the_seed_is_never_printed():
    assert VerifierKey.parse(str(KEY.verifier)) == KEY.verifier
    assert SigningKey.parse(KEY.encode()).encode() == KEY.encode()
    assert "\\x00" not in repr(KEY) and "AAAA" not in repr(KEY)


@pytest.mark.parametrize(("kind", "text"), [(VerifierKey, str(KEY.verifier)), (SigningKey, KEY.encode())])
def test_bad_keys_are_refused(kind, text):
    head, data = text[:-44], b64decode(text[-44:])
    for bad in (
        "",
        text + "\n",
        text.replace("example", "exemple"),
        text.replace(KEY.verifier.id.hex(), "00000000"),
        head + b64(b"\x02" + data[1:]),
        head + b64(data[:-1]),
        head + "!" * 44,
        KEY.encode() if kind is VerifierKey else text.removeprefix("PRIVATE+KEY+"),
    ):
        with pytest.raises(NoteError):
            kind.parse(bad)


@pytest.mark.parametrize(("size", "root"), [(0, EMPTY_ROOT), (1, ROOT), (2**63 - 1, ROOT)])
def test_a_checkpoint_round_trips(size, root):
    note = KEY.sign(f"example.com/log\n{size}\n{b64(root)}\n")
    expected = Checkpoint("example.com/log", size, root, note)
    assert sign_checkpoint(KEY, size, root) == expected
    assert open_checkpoint(note, KEY.verifier) == peek_checkpoint(note) == expected


@pytest.mark.parametrize(
    "lines",
    [
        *([KEY.name, size, b64(ROOT)] for size in ("0", "07", "+7", "-7", "7 ", "٧", "1_0", "", str(2**63))),
        *(
            [KEY.name, "7", root]
            for root in (b64(ROOT[1:]), b64(ROOT + b"x"), b64(ROOT)[:-1], loose(b64(ROOT)))
        ),
        [KEY.name, "7", b64(ROOT), "an extension"],
        [KEY.name, "7"],
        ["", "7", b64(ROOT)],
    ],
)
def test_malformed_checkpoints_are_refused(lines):
    with pytest.raises(NoteError, match="the checkpoint"):
        peek_checkpoint(KEY.sign("\n".join(lines) + "\n"))


def test_a_key_cannot_sign_for_another_log():
    with pytest.raises(NoteError, match="names another log"):
        open_checkpoint(WITNESS.sign(f"{KEY.name}\n7\n{b64(ROOT)}\n"), WITNESS.verifier)
    with pytest.raises(NoteError, match="not signed"):
        open_checkpoint(WITNESS.sign(f"{KEY.name}\n7\n{b64(ROOT)}\n"), KEY.verifier)


def test_only_a_prefix_is_extended():
    leaves = [naive.leaf(bytes([number])) for number in range(3)]
    empty, one, three = (sign_checkpoint(KEY, size, naive.root(leaves[:size])) for size in (0, 1, 3))
    assert extends(three, empty, []) and extends(three, one, naive.consistency(1, leaves))
    assert not extends(three, empty, [ROOT])
    assert not extends(three, one, [])
    assert not extends(empty, one, [])


@pytest.mark.parametrize(
    ("hashes", "extra"), [((), b""), ((ROOT, EMPTY_ROOT), b"record"), ((ROOT,) * 63, b"")]
)
def test_a_single_proof_round_trips(hashes, extra):
    extra_line = ["extra cmVjb3Jk"] if extra else []
    lines = ["c2sp.org/tlog-proof@v1", *extra_line, "index 0", *map(b64, hashes), "", NOTE]
    assert format_proof(0, hashes, NOTE, extra) == "\n".join(lines)
    assert parse_proof("\n".join(lines)) == SingleProof(0, hashes, NOTE, extra)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("@v1", "@v2"),
        ("c2sp.org/tlog-proof@v1\n", ""),
        ("cmVjb3Jk", "cmVjb3J"),
        ("index 5", "index 05"),
        ("index 5", "5"),
        ("index 5\n", ""),
        (b64(ROOT), b64(ROOT[1:])),
        (b64(ROOT), "\n".join([b64(ROOT)] * 64)),
        ("\n\n" + NOTE, ""),
    ],
    ids=lambda value: value[:12],
)
def test_malformed_single_proofs_are_refused(old, new):
    with pytest.raises(NoteError, match="proof"):
        parse_proof(format_proof(5, [ROOT], NOTE, b"record").replace(old, new))
