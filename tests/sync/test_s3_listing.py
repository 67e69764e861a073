"""Listing keys that Amazon S3 stores as they are, but that SeaweedFS would normalize. A loopback stub serves them."""

import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, quote_plus, urlsplit
from xml.sax.saxutils import escape

import pytest

from ledger import StorageError
from ledger.sync.remotes.names import parse_listing
from ledger.sync.remotes.s3 import S3Remote
from tests.sync.seaweed import BUCKET, KEY, SECRET

LOG = "5" * 32
FILES = [f"{LOG}/{start}-{start + 1}-{'a' * 16}.json" for start in range(1100)]
REFUSED = ["/first", f"{LOG}/500//x", f"{LOG}/501/../x", f"{LOG}//0-1-{'a' * 16}.json", 'z "+é//x', "z//y"]


class ListObjects(BaseHTTPRequestHandler):
    def do_GET(self):
        url = urlsplit(self.path)
        query = dict(parse_qsl(url.query))
        after, is_encoded = query.get("continuation-token", ""), "encoding-type" in query
        keys = [key for key in self.server.keys if key > after and key.startswith(query["prefix"])]
        page = keys[:1000]
        body = "".join(
            f"<Contents><Key>{(quote_plus if is_encoded else escape)(key)}</Key><Size>1</Size><ETag>tag</ETag>"
            "<LastModified>2026-01-01T00:00:00Z</LastModified></Contents>"
            for key in page
        )
        body += "<EncodingType>url</EncodingType>" * is_encoded
        if page != keys:
            body += f"<NextContinuationToken>{escape(page[-1])}</NextContinuationToken>"
        self.send_response(200 if url.path == f"/{BUCKET}" else 404)
        self.end_headers()
        self.wfile.write(f"<ListBucketResult>{body}</ListBucketResult>".encode())

    def log_message(self, *arguments):
        pass


@pytest.fixture
def stub(monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), ListObjects) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
            monkeypatch.delenv(name)
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("AWS_ACCESS_KEY_ID", KEY)
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", SECRET)
        yield server
        server.shutdown()


def test_keys_with_empty_or_relative_segments_are_named_and_hide_no_file(stub, tmp_path):
    stub.keys = sorted(f"team/{key}" for key in (*FILES, *REFUSED))
    listing = parse_listing(S3Remote(f"s3://{BUCKET}/team", tmp_path).listing())
    assert [file.path for file in listing.files[f"memseal/{LOG}"]] == FILES
    assert listing.strays == sorted(REFUSED) and not listing.copies


def test_without_access_keys_the_error_names_the_key(stub, tmp_path, monkeypatch):
    stub.keys = ["team/a//b"]
    monkeypatch.setattr("ledger.sync.remotes.s3_listing.find_access_keys", lambda settings: None)
    with pytest.raises(StorageError, match=r"team/a//b.* Remove that object"):
        S3Remote(f"s3://{BUCKET}/team", tmp_path).listing()
