import json

import pytest

from ledger.screening import find_secrets, redact
from tests import needs
from tests.screening import samples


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
