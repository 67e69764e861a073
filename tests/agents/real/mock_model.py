"""A model on loopback that records each request and plays a script, in Anthropic's, OpenAI's and Google's formats."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from typing import NamedTuple

_ids = count()
SUMMARY = "A summary."
_SUMMARY_REQUESTS = (
    "create a detailed summary of the conversation",  # Claude Code and Copilot CLI
    "CONTEXT CHECKPOINT COMPACTION",  # Codex
)


class Call(NamedTuple):
    tool: str
    arguments: dict
    namespace: str | None = None
    tokens: int = 1
    """How much of the context it says is used. Enough of it makes a client compact."""


class MockModel(ThreadingHTTPServer):
    """Answers each request that offers tools with the script's next step: a `Call`, or the final text.

    A step may also be a function of the request. A subagent, which may run beside its parent, has its own script:
    its requests are those that lack `parents_prompt`.
    """

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.script, self.requests = [], []
        self.parents_prompt, self.subagent_script, self.subagent_requests = "", [], []
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()

    def play(self, request):
        text = json.dumps(request)
        if not request.get("tools") or any(words in text for words in _SUMMARY_REQUESTS):
            return SUMMARY  # a client also asks for titles
        script, requests = self.script, self.requests
        # A subagent that starts after its parent's turn was captured is briefed with that turn.
        if self.parents_prompt not in text.replace(f"Asked: {self.parents_prompt}", ""):
            script, requests = self.subagent_script, self.subagent_requests
        requests.append(request)
        step = script.pop(0) if script else "Done."
        return step(request) if callable(step) else step


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        formats = {"/messages": _anthropic, "/responses": _openai, ":streamGenerateContent": _google}
        if self.path.endswith(":generateContent"):  # Gemini CLI's request for a summary
            self.send_response(200)
            self.end_headers()
            [reply] = _google(f"<state_snapshot>{SUMMARY}</state_snapshot>", "")
            self.wfile.write(json.dumps(reply).encode())
            return None
        stream = next((f for end, f in formats.items() if self.path.partition("?")[0].endswith(end)), None)
        if stream is None:
            return self.send_error(404)
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        for event in stream(self.server.play(request), f"call_{next(_ids)}"):
            name = f"event: {event['type']}\n" if "type" in event else ""
            self.wfile.write(f"{name}data: {json.dumps(event)}\n\n".encode())
        return None

    def log_message(self, *_):
        pass


def _count_tokens(step):
    return step.tokens if isinstance(step, Call) else 1


def _anthropic(step, id):
    if isinstance(step, Call):
        block, stop = {"type": "tool_use", "id": id, "name": step.tool, "input": {}}, "tool_use"
        delta = {"type": "input_json_delta", "partial_json": json.dumps(step.arguments)}
    else:
        block, stop, delta = {"type": "text", "text": ""}, "end_turn", {"type": "text_delta", "text": step}
    usage = {"input_tokens": _count_tokens(step), "output_tokens": 1}
    message = {
        "id": id,
        "type": "message",
        "role": "assistant",
        "model": "mock",
        "content": [],
        "usage": usage,
    }
    yield {"type": "message_start", "message": message}
    yield {"type": "content_block_start", "index": 0, "content_block": block}
    yield {"type": "content_block_delta", "index": 0, "delta": delta}
    yield {"type": "content_block_stop", "index": 0}
    yield {"type": "message_delta", "delta": {"stop_reason": stop}, "usage": usage}
    yield {"type": "message_stop"}


def _openai(step, id):
    if isinstance(step, Call):
        item = {"type": "function_call", "call_id": id, "name": step.tool, "namespace": step.namespace}
        item["arguments"] = json.dumps(step.arguments)
    else:
        item = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": step}]}
    yield {"type": "response.created", "response": {"id": id}}
    yield {"type": "response.output_item.done", "item": item}
    usage = {"input_tokens": _count_tokens(step), "output_tokens": 0, "total_tokens": _count_tokens(step)}
    yield {"type": "response.completed", "response": {"id": id, "usage": usage}}


def _google(step, id):
    is_call = isinstance(step, Call)
    part = {"functionCall": {"name": step.tool, "args": step.arguments}} if is_call else {"text": step}
    candidate = {"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}
    yield {"candidates": [candidate], "usageMetadata": {"promptTokenCount": _count_tokens(step)}}
