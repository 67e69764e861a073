import itertools
import json
import tracemalloc

import pytest

from mcp_server.jsonrpc import MAX_REQUEST_BYTES, Refusal, parse_message, read_messages, to_json

START = b'"method":"tools/call","params":{"name":"remember","arguments":{"id":"not this","content":"'
END = b'"}}'
PING = b'{"jsonrpc":"2.0","id":9,"method":"ping"}\n'
MEGABYTE = b"x" * (1 << 20)


def read(chunks):
    return [message for message, _ in read_messages(chunks)]


@pytest.mark.parametrize(
    ("before", "after", "request_id"),
    [
        (b'{"jsonrpc": "2.0", "id": 7, ', b"}", 7),
        (b"{", b',"jsonrpc":"2.0","id":"call-7"}\r', "call-7"),
        (b"{", b',"id":7,"jsonrpc":"2.0"}', 7),
        (b"{", b"}", None),
    ],
)
def test_a_gigabyte_line_is_refused_under_its_id_in_bounded_memory(before, after, request_id):
    chunks = itertools.chain([before + START], itertools.repeat(MEGABYTE, 1024), [END + after + b"\n" + PING])
    tracemalloc.start()
    refusal, ping = read(chunks)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    assert refusal.reply.get("id") == request_id
    assert "16 MiB" in refusal.reply["error"]["message"]
    assert ping["id"] == 9
    assert peak < 2 * MAX_REQUEST_BYTES


def test_a_line_that_never_ends_is_refused_once_it_passes_the_limit():
    refusal, _ = next(read_messages(itertools.repeat(MEGABYTE)))
    assert "16 MiB" in refusal.reply["error"]["message"]


def test_the_size_limit_is_exact():
    padded = PING.strip().ljust(MAX_REQUEST_BYTES)
    accepted, refused = read([padded + b"\n", padded + b" \n"])
    assert accepted["id"] == refused.reply["id"] == 9


@pytest.mark.parametrize(("depth", "accepted"), [(32, True), (33, False), (100_000, False)])
def test_the_depth_limit_is_exact(depth, accepted):
    nested = b"[" * (depth - 2) + b"]" * (depth - 2)
    message = parse_message(b'{"jsonrpc":"2.0","id":1,"method":"m","params":{"a":%s,"b":"[[[["}}' % nested)
    if accepted:
        assert message["id"] == 1
    else:
        assert message.reply["id"] == 1
        assert "32 levels" in message.reply["error"]["message"]


@pytest.mark.parametrize(
    ("raw", "request_id", "code"),
    [
        (b"hello", None, -32700),
        (b"\xff\xfe", None, -32700),
        (b'{"jsonrpc":"2.0","id":1,"method":"m","params":{"a":NaN}}', None, -32700),
        (b"[" + PING + b"]", None, -32600),
        (b'{"id":1,"method":"ping"}', 1, -32600),
        (b'{"jsonrpc":"2.0","id":1}', 1, -32600),
        (b'{"jsonrpc":"2.0","id":1,"method":"m","params":[]}', 1, -32600),
        (b'{"jsonrpc":"2.0","id":true,"method":"m"}', None, -32600),
        (b'{"jsonrpc":"2.0","id":null,"method":"m"}', None, -32600),
        (rb'{"jsonrpc":"2.0","id":"\ud800","method":"m"}', None, -32600),
        (rb'{"jsonrpc":"2.0","id":1,"method":"m","params":{"\udc00":1}}', 1, -32600),
    ],
)
def test_what_is_no_message_gets_its_json_rpc_error(raw, request_id, code):
    refusal = parse_message(raw)
    assert isinstance(refusal, Refusal)
    assert refusal.reply["error"]["code"] == code
    assert refusal.reply["id"] == request_id if request_id else "id" not in refusal.reply


def test_blank_lines_are_skipped_and_the_last_needs_no_newline():
    messages = read([b"\r\n\n", PING[:5], PING[5:], b" \n", PING.strip()])
    assert [message["id"] for message in messages] == [9, 9]


def test_a_reply_with_a_surrogate_can_still_be_sent():
    reply = {"path": "/tmp/caf\udce9/😀"}
    assert json.loads(to_json(reply).encode()) == reply
