import json
import random
import re

import pytest

from ledger.memory import screening
from ledger.memory.screening import find_secrets, labelled, redact
from tests import needs
from tests.memory.screening import notes, samples


def survives(text, value):
    redacted = redact(text, set())
    return any(line in redacted for line in value.splitlines() if len(line) > 7 or line == value)


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_nearly_all_secrets_are_found_with_few_false_alarms(seed):
    secrets, lookalikes = samples.secrets(seed), samples.lookalikes(seed)
    assert len(secrets) == len(lookalikes) == 200
    assert len([text for text, value in secrets if survives(text, value)]) <= 10
    assert len([text for text in lookalikes if find_secrets(text)]) <= 4


def test_a_redacted_text_holds_no_suspected_secret():
    for text, _ in samples.secrets(4):
        assert not find_secrets(redact(text, set())), text


@pytest.mark.parametrize("name", ["coding", "locomo"])
def test_ordinary_memories_raise_no_alarm(name):
    files = list(needs.shared(name).glob("*memories*.jsonl"))
    texts = [json.loads(line)["content"] for file in files for line in file.read_text("utf-8").splitlines()]
    assert len(texts) > 200 and not [text for text in texts if find_secrets(text)]


@pytest.mark.parametrize(
    "piece", ["example as password ", "password is ", "://a:", "eyJ-", "mysql ", "pw=a", "a"]
)
def test_a_long_text_of_near_misses_is_screened_to_its_end(piece):
    text = piece * (30_000 // len(piece)) + " pass" + "word=Tr0ub4dor"
    assert find_secrets(text)[-1].end == len(text)


RANDOM, WORD = "Zq7Lm2Xv9Kd4Rt8Bn1Wc" + "6Hy3Pj5Gs0FaEu7T", "Xk9fj2" + "Lm4"
HEX = "3f2a91c07d55e8b4" * 4


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("DB_PASSWORD=¤", f"{WORD}&Lm4zzQ8;w1"),
        ("password=¤", f"ab&{WORD}"),
        ("Server=db;Password=¤;User Id=sa", WORD),
        ("https://x.test/?token=¤&page=2", RANDOM),
        *((f"{name}=¤", RANDOM) for name in ("OPENAI_KEY", "API_KEY_OPENAI", "DB_PASSWORD_PRODUCTION")),
        ("POSTGRES_PASSWORD: ¤", "supersecret"),
        ("password: ¤", "48291736"),
        ('passphrase: "¤"', "correct horse battery staple"),
        *((text, f"{WORD}!") for text in ("Password:\n¤", "API key:\n```\n¤\n```", "- Password\n  - ¤")),
        *((f"log{before}¤", f"gh{'p'}_{RANDOM}") for before in ("\\n", "\x1b[32m", "%3D", "_")),
        ('{\\"password\\": \\"¤\\"}', WORD),
        ("https://¤@github.com/a/b", HEX[:40]),
        ("postgres://app:¤@db/app", "Xk9/fj2+Lm4"),
        ("The webhook secret is ¤.", HEX),
        ("SECRET_KEY = '¤'", f'k(3j#x$%"{WORD}'),
        ("password=¤", "Summer(2024)"),
        ('password="¤"', "@dmin2024x"),
        ("aws_secret_access_key = ¤", f"/tCGHw0rC2Y/{RANDOM[:28]}"),
    ],
    ids=lambda each: each if "¤" in each else "",
)
def test_the_whole_value_goes_and_nothing_else(text, value):
    before, _, after = text.partition("¤")
    assert [(secret.start, secret.end) for secret in find_secrets(before + value + after)] == [
        (len(before), len(before + value))
    ]


@pytest.mark.parametrize(
    "text",
    [
        "After login run docker run -p 8080:80 app",
        "mysql runs with docker run -p3306:3306",
        "Use --password flag to prompt",
        "login(password=args_pw)",
        'errors.password = "Too short"',
        "Password: `bcrypt` with cost 12",
        "All tests pass: v2.3.1-rc1",
        "NEXT_AUTH=keycloak",
        "Use basic HTTP/1.1-only clients",
        "Switch auth to @auth0/nextjs-auth0@3.5.0",
        "password reset emails go to support2@acme.com",
        f"The token refresh bug was {HEX[:40]}",
        f"The secret's sha256 is {HEX}",
        f"STRIPE_PUBLISHABLE_KEY={RANDOM}",
        "PASSWORD_MIN_LENGTH=12\nTOKEN_ENDPOINT_AUTH_METHOD=client_secret_basic",
    ],
)
def test_ordinary_text_is_left_alone(text):
    assert not find_secrets(text)


def test_a_members_name_counts():
    assert redact({"password": WORD, f"gh{'p'}_{RANDOM}": 1, "lesson": "Rotate it"}, set()) == {
        "password": "[redacted password]",
        "[redacted github-token]": 1,
        "lesson": "Rotate it",
    }


def test_a_text_too_dense_with_labels_to_read_is_suspected(monkeypatch):
    padding = "pw pass pin kod key sig ssh mnemonic " + "abc " * 3 + "v1 " * 8
    assert not find_secrets(padding * 3)
    monkeypatch.setattr(labelled, "_MOST_STEPS", 100)
    text = f"password={WORD} " + padding * 3
    assert [secret.certain for secret in find_secrets(text)] == [False]
    assert WORD not in redact(text, set())


def test_the_quick_test_of_words_hides_no_secret(monkeypatch):
    texts = [text for text, _ in samples.secrets(5)] + samples.lookalikes(5)
    rng = random.Random(5)
    texts += [samples.fill(re.sub("[⟦⟧]", "", note), rng) for note in notes.SECRETS.strip().splitlines()]
    found = list(map(find_secrets, texts))
    monkeypatch.setattr(screening, "_LONGEST_BY_WORDS", 0)
    monkeypatch.setattr(screening, "_clean_texts", set())
    assert list(map(find_secrets, texts)) == found


@pytest.mark.parametrize(
    ("text", "secret"),
    [
        ("**Kennwort:** `{}` (gemeinsames Konto)", "holunderstrauch"),
        ("【密码】{}（团队共用）", "woaichimiantiao"),
        ("Support reset our password. It's now {}.", "r4_kmWPx!Bq"),
        ("Sign in to the till as shop2 with {}.", "goodmorning550"),
        ("Phrase de passe du disque : {}", "trois renards mangent du fromage"),
        ("| host | user | password |\n| nas | backup | {} |", "t2n.Gate.71"),
        ("MOT_DE_PASSE_BDD={}", "Verger_482"),
        ("echo 'deploy:{}' | chpasswd", "Fabu_4k7y"),
        ("受付のPINコードは {} です。", "482913"),
        ("mosquitto_pub -h broker -u plant -P {} -t status", "Kx41bLTS7qpDWz0R"),
    ],
)
def test_a_value_is_found_behind_markup_a_user_or_a_second_sentence(text, secret):
    text = text.format(secret)
    assert secret in [text[found.start : found.end] for found in find_secrets(text)]
