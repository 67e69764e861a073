"""Writes transcripts in Claude Code's form, for tests and benchmarks."""

import json
from datetime import UTC, datetime, timedelta
from uuid import NAMESPACE_URL, uuid5

START = datetime(2026, 3, 1, tzinfo=UTC)


class Transcript:
    """One session. Each method adds its lines, a second after the last, and returns the transcript."""

    def __init__(self, session="s1", folder="/work/shop", branch="main", start=START):
        self.session, self.folder, self.branch, self._start = session, str(folder), branch, start
        self.records = []

    def add(self, role, content, **members):
        number = len(self.records)
        record = {
            "type": role,
            "uuid": str(uuid5(NAMESPACE_URL, f"{self.session} {number}")),
            "sessionId": self.session,
            "cwd": self.folder,
            "gitBranch": self.branch,
            "isSidechain": False,
            "version": "2.1.358",
            "timestamp": (self._start + timedelta(seconds=number)).isoformat(),
            "message": {"role": role, "content": content},
        }
        self.records.append(record | members)
        return self

    def ask(self, text, **members):
        return self.add("user", text, **members)

    def say(self, text):
        return self.add("assistant", [{"type": "text", "text": text}])

    def call(self, tool, arguments, output="", *, failed=False):
        id = f"call_{len(self.records)}"
        self.add("assistant", [{"type": "tool_use", "id": id, "name": tool, "input": arguments}])
        return self.add(
            "user", [{"type": "tool_result", "tool_use_id": id, "content": output, "is_error": failed}]
        )

    def run(self, command, output="", *, failed=False):
        return self.call(
            "Bash", {"command": command}, f"Exit code 1\n{output}" if failed else output, failed=failed
        )

    def edit(self, path):
        return self.call("Edit", {"file_path": f"{self.folder}/{path}"})

    def save(self, folder):
        folder.mkdir(parents=True, exist_ok=True)
        path = folder / f"{self.session}.jsonl"
        path.write_text("".join(json.dumps(record) + "\n" for record in self.records), "utf-8")
        return path
