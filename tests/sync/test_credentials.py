"""Where S3 credentials come from. No client is made here."""

import sys

import pytest

from ledger import InputError
from ledger.sync.remotes.s3 import client_settings

KEYS = "aws_access_key_id = made-up\naws_secret_access_key = 100%secret\n"


@pytest.fixture
def aws(private_home):
    (private_home / ".aws").mkdir()
    return private_home / ".aws"


@pytest.fixture(autouse=True)
def no_client(monkeypatch):
    monkeypatch.setitem(sys.modules, "obstore.store", None)


@pytest.mark.parametrize(
    "half", ["AWS_REGION", "AWS_ACCESS_KEY_ID", "AWS_ROLE_ARN", "AWS_CONTAINER_CREDENTIALS_FULL_URI"]
)
def test_without_credentials_sync_says_so(ledger, monkeypatch, half):
    monkeypatch.setenv(half, "made-up")
    with pytest.raises(InputError, match="no AWS credentials"):
        ledger.sync("s3://memories/team", encrypt=True)


def test_without_the_extra_sync_says_how_to_get_it(ledger, aws):
    (aws / "credentials").write_text(f"[default]\n{KEYS}")
    with pytest.raises(InputError, match=r"\.\[s3\]"):
        ledger.sync("s3://memories/team", encrypt=True)


def test_a_profile_supplies_keys_region_and_endpoint(aws, monkeypatch):
    (aws / "credentials").write_text(f"[work]\n{KEYS}")
    (aws / "config").write_text("[profile work]\nregion = eu-west-1\nendpoint_url = http://127.0.0.1:9\n")
    with pytest.raises(InputError, match="profile 'default'"):
        client_settings()
    monkeypatch.setenv("AWS_PROFILE", "work")
    assert client_settings() == {
        "endpoint": "http://127.0.0.1:9",
        "region": "eu-west-1",
        "access_key_id": "made-up",
        "secret_access_key": "100%secret",
    }


def test_variables_win_over_the_profile(aws, monkeypatch):
    (aws / "credentials").write_text(f"[default]\n{KEYS}region = eu-west-1\n")
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_REGION"):
        monkeypatch.setenv(name, "from-the-environment")
    assert client_settings() == {"region": "from-the-environment"}


def test_an_instance_role_is_used_only_when_asked_for(monkeypatch):
    monkeypatch.setenv("AWS_EC2_METADATA_SERVICE_ENDPOINT", "http://127.0.0.1:9/")
    assert client_settings() == {"metadata_endpoint": "http://127.0.0.1:9"}


def test_a_broken_profile_is_named_without_its_secrets(aws):
    (aws / "credentials").write_text(KEYS)
    with pytest.raises(InputError, match="not a valid AWS settings file") as raised:
        client_settings()
    assert "made-up" not in str(raised.value)
