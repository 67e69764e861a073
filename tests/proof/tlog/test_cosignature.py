from base64 import b64decode, b64encode

import pytest

from ledger.proof.cosignature import WitnessKey, find_cosignature, format_request
from ledger.proof.note import NoteError
from tests.proof.verifier.forge import NINE, Cosigner, MlDsaCosigner, ben, witness_key

WITNESS, NOTE = Cosigner(), ben().checkpoint()
KEY = WitnessKey(WITNESS.name, WITNESS.public)


@pytest.mark.parametrize("kind", [b"\1", b"\4"])
def test_a_key_is_read_in_both_forms_and_written_as_a_witnesss(kind):
    key = WitnessKey.parse(witness_key(WITNESS.name, WITNESS.public, kind))
    assert key == KEY and str(key) == WITNESS.key


@pytest.mark.parametrize(
    "text",
    [
        WITNESS.name,
        WITNESS.key + " more",
        WITNESS.key + "!",
        witness_key(WITNESS.name, WITNESS.public, b"\2"),
        witness_key(WITNESS.name, WITNESS.public + b"\0"),
        "another" + WITNESS.key,
        witness_key(WITNESS.name, WITNESS.public, b"\6"),
        witness_key(WITNESS.name, bytes(1312)),
        witness_key("w" * 256, bytes(1312), b"\6"),
    ],
)
def test_a_malformed_key_is_refused(text):
    with pytest.raises(NoteError):
        WitnessKey.parse(text)


@pytest.mark.parametrize("seconds", [NINE, 1 << 63])
def test_a_cosignature_is_found_among_others(seconds):
    note = WITNESS.cosign(Cosigner("other").cosign(NOTE, 1), seconds)
    assert find_cosignature(note, KEY) == (seconds, note.splitlines(keepends=True)[-1])


def test_a_cosignature_counts_only_for_its_checkpoint_and_its_key():
    line = WITNESS.cosign(NOTE, NINE).removeprefix(NOTE)
    for note in (NOTE, ben().checkpoint(2) + line, NOTE + line.replace(WITNESS.name, "other")):
        assert find_cosignature(note, KEY) is None


def test_a_request_has_the_old_size_the_proof_and_the_checkpoint():
    assert format_request(2, [bytes(3)], NOTE) == f"old 2\nAAAA\n\n{NOTE}".encode()


def test_every_part_of_an_ml_dsa_cosignature_is_signed():
    witness = MlDsaCosigner()
    key, note = WitnessKey.parse(witness.key), witness.cosign(NOTE, NINE)
    line = note.removeprefix(NOTE)
    assert str(key) == witness.key and find_cosignature(note, key) == (NINE, line)
    data = b64decode(line.split()[2])
    for changed in (data[:11] + b"\xff" + data[12:], data[:-1], data + b"\0", data[:5]):
        assert find_cosignature(f"{NOTE}— {key.name} {b64encode(changed).decode()}\n", key) is None
    for number, other in ((0, "another"), (0, "x" * 256), (1, "2"), (2, "A" * 43 + "=")):
        lines = note.split("\n")
        lines[number] = other
        assert find_cosignature("\n".join(lines), key) is None
