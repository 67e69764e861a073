import random
import re

import pytest

from ledger.memory.screening import find_secrets, join_texts, redact
from tests.memory.screening import notes, samples


def fill(templates):
    rng = random.Random(1)
    return [samples.fill(template, rng) for template in templates.strip().splitlines()]


def is_covered(note):
    before, value, after = re.split("[⟦⟧]", note)
    found = find_secrets(before + value + after)
    return any(each.start <= len(before) and each.end >= len(before + value) for each in found)


def test_a_password_is_found_whole_however_it_is_labelled():
    assert [note for note in fill(notes.SECRETS) if not is_covered(note)] == []


def test_a_labelled_value_is_a_guess_and_is_not_found_again_once_redacted():
    for note in fill(re.sub("[⟦⟧]", "", notes.SECRETS)):
        assert not any(secret.certain for secret in find_secrets(note)), note
        assert not find_secrets(redact(note, set())), note


def test_talk_about_passwords_raises_no_alarm():
    assert [note for note in fill(notes.CLEAN) if find_secrets(note)] == []


@pytest.mark.parametrize(
    "text",
    [
        "The token: X-CSRF-Token header must be sent",
        "The secret: STRIPE_WEBHOOK_SECRET must be set",
        "api_key: X-Api-Key",
        "token: Proxy-Authorization",
        "postgres://postgres:postgres@localhost",
        "mysql://root:root@127.0.0.1:3306/app",
        "amqp://guest:guest@rabbitmq:5672",
        "postgres://shop:shop@db/shop",
        "redis://:devpass@localhost",
        "POSTGRES_PASSWORD=postgres",
        "MINIO_ROOT_PASSWORD=minioadmin",
        "contraseña: <tu_contraseña>",
        "密码：${DB_PASSWORD}",
        "Stripe's manual uses sk_" + "test_4eC39HqLyjWDarjtT1zdp7dc",
        "sk-" + "ant-api03-put-the-real-key-in-this-place",
    ],
)
def test_a_name_a_placeholder_or_a_development_default_is_no_secret(text):
    assert not find_secrets(text)


def test_a_made_up_password_is_found_on_localhost_too():
    assert is_covered("postgres://app:⟦Xk9fj2" + "Lm4⟧@localhost/app")


def test_a_value_of_any_length_is_covered():
    assert is_covered(samples.fill("SESSION_TOKEN=⟦‹b5000›⟧ expires at noon", random.Random(1)))


@pytest.mark.parametrize("before", ["İİİ ", "ẞ🙂 ", "\ud800 ", "ŞİFRE yok. "])
def test_other_characters_do_not_shift_a_value(before):
    assert redact(before + "ＤＢ密码：Xk9fj2Lm4。", set()) == before + "ＤＢ密码：[redacted password]。"


def test_a_label_does_not_reach_into_the_next_member():
    assert not find_secrets(join_texts({"content": "Ask for the password", "tags": ["Release2024"]}))
