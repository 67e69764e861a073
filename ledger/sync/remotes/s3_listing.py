"""List a bucket without obstore, which fails a whole page for one key with `//`, `..` or a control character.

This is one ListObjectsV2 request for each page, under AWS Signature Version 4.
"""

import hashlib
import hmac
import time
from collections.abc import Iterator, Mapping
from http.client import HTTPException
from urllib.parse import quote, unquote_plus, urlencode, urlsplit
from urllib.request import Request, urlopen
from xml.etree import ElementTree

from ledger.system.paths import read_variable

_EMPTY_HASH = hashlib.sha256(b"").hexdigest()


def find_access_keys(settings: Mapping[str, str]) -> dict[str, str] | None:
    """Return the access keys, or None if they come from a role, which only obstore can assume."""
    names = ("access_key_id", "secret_access_key", "session_token")
    keys = {name: settings.get(name) or read_variable(f"AWS_{name.upper()}") or "" for name in names}
    return keys if keys["access_key_id"] and keys["secret_access_key"] else None


def list_objects(
    bucket: str, prefix: str, settings: Mapping[str, str], keys: Mapping[str, str]
) -> Iterator[tuple[str, int, str | None]]:
    """Yield the path below the prefix, the size and the ETag of each object. Raise OSError on a failure."""
    region = settings.get("region", "us-east-1")
    url = settings.get("endpoint", f"https://s3.{region}.amazonaws.com").rstrip("/")
    is_virtual = (read_variable("AWS_VIRTUAL_HOSTED_STYLE_REQUEST") or "").lower() in ("true", "1")
    url += "/" if is_virtual and "endpoint" in settings else f"/{bucket}"
    root = prefix and f"{prefix}/"
    query = {"list-type": "2", "encoding-type": "url", "prefix": root}
    while True:
        try:
            with urlopen(_sign(url, query, region, keys), timeout=120) as response:
                page = ElementTree.parse(response).getroot()
        except (HTTPException, ElementTree.ParseError) as error:
            raise OSError("the listing is malformed") from error
        decode = unquote_plus if page.findtext("{*}EncodingType") == "url" else str
        for item in page.iterfind("{*}Contents"):
            key = decode(item.findtext("{*}Key", ""))
            yield key.removeprefix(root), int(item.findtext("{*}Size", "")), item.findtext("{*}ETag")
        if not (token := page.findtext("{*}NextContinuationToken")):
            return
        query["continuation-token"] = token


def _sign(url: str, query: Mapping[str, str], region: str, keys: Mapping[str, str]) -> Request:
    now, parts = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime()), urlsplit(url)
    headers = {"host": parts.netloc, "x-amz-content-sha256": _EMPTY_HASH, "x-amz-date": now}
    if keys["session_token"]:
        headers["x-amz-security-token"] = keys["session_token"]
    encoded, names = urlencode(sorted(query.items()), quote_via=quote), ";".join(headers)
    lines = "".join(f"{name}:{value}\n" for name, value in headers.items())
    digest = hashlib.sha256(f"GET\n{parts.path}\n{encoded}\n{lines}\n{names}\n{_EMPTY_HASH}".encode())

    scope = f"{now[:8]}/{region}/s3/aws4_request"
    mac = f"AWS4{keys['secret_access_key']}".encode()
    for message in (*scope.split("/"), f"AWS4-HMAC-SHA256\n{now}\n{scope}\n{digest.hexdigest()}"):
        mac = hmac.digest(mac, message.encode(), "sha256")
    headers["authorization"] = (
        f"AWS4-HMAC-SHA256 Credential={keys['access_key_id']}/{scope}, SignedHeaders={names}, Signature={mac.hex()}"
    )
    request = Request(f"{url}?{encoded}")
    for name, value in headers.items():
        request.add_unredirected_header(name, value)  # a redirect must not carry the token to another host
    return request
