"""The viewer without a browser: get its pages, and send its forms."""

import html
import re
from contextlib import ExitStack
from urllib.parse import urlencode

import pytest

from ledger.web.server import serving
from tests.web.test_server import ask

_BOUNDARY = "boundary-of-the-test"


@pytest.fixture
def visit():
    """Open a store's viewer, and return a function that gets a page, or with fields, sends a form.

    `upload` is the text of a file to send with the form.
    """
    with ExitStack() as stack:

        def open_viewer(ledger):
            access = stack.enter_context(serving(ledger, 0))

            def send(path, upload=None, **fields):
                if upload is None:
                    status, text, headers = ask(access, path, urlencode(fields) or None)
                else:
                    kind = {"Content-Type": f"multipart/form-data; boundary={_BOUNDARY}"}
                    status, text, headers = ask(access, path, _encode_multipart(fields, upload), **kind)
                return send(headers["Location"]) if status == 303 else html.unescape(text)

            return send

        yield open_viewer


def _encode_multipart(fields, upload):
    parts = [(f'name="{name}"', value) for name, value in fields.items()]
    parts.append(('name="upload"; filename="sent.json"', upload))
    body = "".join(
        f"--{_BOUNDARY}\r\nContent-Disposition: form-data; {names}\r\n\r\n{value}\r\n"
        for names, value in parts
    )
    return f"{body}--{_BOUNDARY}--\r\n".encode()


def hidden(page):
    return dict(re.findall(r'type="hidden" name="(\w+)" value="([^"]*)"', page))


def address_of(page, label):
    """Return where the first link or button with this label leads."""
    return re.search(rf'(?:href|formaction)="([^"]*)"[^>]*>{label}<', page)[1]


def said(page):
    """Return what the last action had to say."""
    return page.partition('id="said"')[2]
