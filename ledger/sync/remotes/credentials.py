"""Find AWS credentials before a client is made. Without any, a client would query the metadata service."""

import configparser
import os
from pathlib import Path

from ledger.errors import InputError
from ledger.system.paths import read_variable

# Each group, when it is set, names a source that the client reads or queries by itself.
_SOURCES = (
    ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"),
    ("AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_ROLE_ARN"),
    ("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",),
    ("AWS_CONTAINER_CREDENTIALS_FULL_URI", "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"),
)


def client_settings() -> dict[str, str]:
    """Return the settings that the client does not read from `AWS_*` variables itself, such as a profile's."""
    name = read_variable("AWS_PROFILE") or "default"
    profile = _read_section("AWS_CONFIG_FILE", "config", name if name == "default" else f"profile {name}")
    profile |= _read_section("AWS_SHARED_CREDENTIALS_FILE", "credentials", name)
    settings = {
        "endpoint": read_variable("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT")
        or profile.get("endpoint_url"),
        "region": read_variable("AWS_REGION", "AWS_DEFAULT_REGION") or profile.get("region"),
    }
    unsigned = (read_variable("AWS_SKIP_SIGNATURE") or "").lower() in ("true", "1")
    if not unsigned and not any(all(map(read_variable, source)) for source in _SOURCES):
        if profile.get("aws_access_key_id") and profile.get("aws_secret_access_key"):
            for setting in ("access_key_id", "secret_access_key", "session_token"):
                settings[setting] = profile.get(f"aws_{setting}")
        elif metadata := read_variable("AWS_METADATA_ENDPOINT", "AWS_EC2_METADATA_SERVICE_ENDPOINT"):
            settings["metadata_endpoint"] = metadata.rstrip("/")
        else:
            raise InputError(
                f"There are no AWS credentials in the environment, and no keys in the profile {name!r}. Set "
                "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY; `aws configure export-credentials --format env` "
                "prints them for a login. To use an EC2 instance's role, set AWS_METADATA_ENDPOINT."
            )
    return {setting: value for setting, value in settings.items() if value}


def _read_section(path_variable: str, default: str, section: str) -> dict[str, str]:
    path = Path(os.path.expanduser(read_variable(path_variable) or f"~/.aws/{default}"))
    parser = configparser.ConfigParser(interpolation=None, strict=False)
    try:
        parser.read(path, encoding="utf-8-sig")
    except (configparser.Error, UnicodeError):
        # The parser's own message would quote the line, which may hold a secret.
        raise InputError(f"{path} is not a valid AWS settings file. Fix it, or move it aside.") from None
    return dict(parser[section]) if parser.has_section(section) else {}
