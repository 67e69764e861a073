import pytest

from ledger.memory.screening import find_secrets, join_texts, redact, redact_memory

RANDOM, WORD = "Zq7Lm2Xv9Kd4Rt8Bn1Wc" + "6Hy3Pj5Gs0FaEu7T", "Xk9fj2" + "Lm4"
TOKEN = f"gh{'p'}_{RANDOM}"
PRIVATE_KEY = f"-----BEGIN PRI{'VATE'} KEY-----\n{RANDOM}\n{RANDOM[::-1]}\n-----END PRI{'VATE'} KEY-----"


@pytest.mark.parametrize("text", [TOKEN, f"token={TOKEN}", f"https://me:{TOKEN}@x.test", PRIVATE_KEY])
def test_an_issuers_token_and_a_private_key_are_certain(text):
    assert [secret.certain for secret in find_secrets(text)] == [True]


@pytest.mark.parametrize(
    "text", [f"password={WORD}", f"m0-{RANDOM}", f"key-{'3f2a91c07d55e8b4' * 2}", f"gh{'p'}_{RANDOM[:20]}"]
)
def test_a_labelled_value_and_a_loose_form_are_guesses(text):
    assert [secret.certain for secret in find_secrets(text)] == [False]
    assert redact(text, set(), only_certain=True) == text


def test_only_the_certain_part_of_a_guess_goes():
    kinds = set()
    redacted = redact(f"password=old!{TOKEN} and pw={WORD}", kinds, only_certain=True)
    assert redacted == f"password=old![redacted github-token] and pw={WORD}" and kinds == {"github-token"}


def test_a_value_goes_from_every_member_of_a_memory_also_without_its_label():
    memory = {
        "id": "mem_1",
        "content": f"Log in with {WORD}, or {WORD}x7.",
        "tags": ["db", WORD],
        "details": {"steps": ["", {}, f"type {WORD}"], "password": WORD, "tries": 3, "pwd": 48291736},
        "when": [f"*{WORD}*"],
    }
    redacted, kinds = redact_memory(memory)
    gone = "[redacted password]"
    assert kinds == {"password"} and not find_secrets(join_texts(redacted))
    assert redacted == {
        "id": "mem_1",
        "content": f"Log in with {gone}, or {gone}x7.",
        "tags": ["db", gone],
        "details": {"steps": ["", {}, f"type {gone}"], "password": gone, "tries": 3, "pwd": gone},
        "when": [f"*{gone}*"],
    }


def test_a_key_that_is_split_over_a_list_goes():
    memory = {"content": f"It has {RANDOM}", "tags": [], "details": {"lines": PRIVATE_KEY.splitlines()}}
    text = join_texts(redact_memory(memory, only_certain=True)[0])
    assert RANDOM not in text and RANDOM[::-1] not in text


def test_values_that_start_alike_each_go_whole():
    redacted = redact(f"pw={WORD} pw={WORD}a1. Then {WORD}a1 {WORD}b", set())
    assert redacted.endswith("Then [redacted password] [redacted password]b")


def test_two_names_that_are_secrets_keep_their_members():
    assert list(redact({TOKEN: 1, TOKEN[:-1] + "x": 2}, set()).values()) == [1, 2]
