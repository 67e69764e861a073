"""The stdio framing: any bytes give one message or one refusal a line, however they are cut into reads."""

import codecs
import json

from mcp_server.jsonrpc import MAX_DEPTH, Refusal, encode_message, read_messages


def seeds():
    call = b'{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"remember","arguments":%s}}\n'
    return [
        call % '{"content":"café 😀","tags":["a","b"]}'.encode(),
        call % rb'{"content":"\ud83d\ude00 \ud83d"}',
        call % b'{"content":"caf\xe9"}',
        call % (b"[" * 30 + b"]" * 30),
        codecs.BOM_UTF8 + b'{"method":"ping","jsonrpc":"2.0","id":"a"}\r\n\nnot json\n',
        b'{"jsonrpc":"2.0","method":"notifications/initialized"}\n{"jsonrpc":"2.0","id":1,"result":{"roots":[]}}',
    ]


def depth(value):
    if not isinstance(value, dict | list):
        return 0
    return 1 + max(map(depth, value.values() if isinstance(value, dict) else value), default=0)


def check(data):
    whole = [message for message, _ in read_messages([data])]
    step = 1 + len(data) % 7
    in_pieces = read_messages(data[start : start + step] for start in range(0, len(data), step))
    assert whole == [message for message, _ in in_pieces]

    lines = [line.removeprefix(codecs.BOM_UTF8) for line in data.split(b"\n")]
    for line, message in zip([line for line in lines if line.strip()], whole, strict=True):
        if isinstance(message, Refusal):
            sent = encode_message(message.reply)
            assert sent.count(b"\n") == 1
            assert json.loads(sent) == message.reply
        else:
            assert message == json.loads(line.decode())
            assert depth(message) <= MAX_DEPTH
            json.dumps(message, ensure_ascii=False).encode()  # Raises on a lone surrogate.
