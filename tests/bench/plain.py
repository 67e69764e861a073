"""The baseline: memseal's MCP transport over one durable insert and a LIKE search, with no integrity at all."""

import json
import sys

import apsw


def connect(path):
    db = apsw.Connection(str(path))
    db.execute("PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; PRAGMA fullfsync=ON").fetchall()
    db.execute("CREATE TABLE IF NOT EXISTS memories (id INTEGER PRIMARY KEY, content TEXT NOT NULL)")
    return db


def serve(path):
    from mcp import types
    from mcp.server import Server

    from mcp_server.stdio import serve_stdio

    db = connect(path)

    async def call_tool(_, call):
        if call.name == "remember":
            db.execute("INSERT INTO memories (content) VALUES (?)", (call.arguments["content"],))
            reply = {"id": db.last_insert_rowid()}
        else:
            search = "SELECT id, content FROM memories WHERE content LIKE ? ORDER BY id DESC LIMIT 20"
            reply = {"entries": db.execute(search, (f"%{call.arguments['query']}%",)).fetchall()}
        return {"content": [{"type": "text", "text": json.dumps(reply)}]}

    async def shorten_call(context, call_next):
        if context.method != "tools/call":
            return await call_next(context)
        return await call_tool(context, types.CallToolRequestParams.model_validate(context.params))

    # Set up as memseal's own server is, with its shortcut past the package's checks, so both pay the same transport.
    server = Server("plain", get_tool_input_schema=lambda _: None)
    server.add_request_handler("tools/call", types.CallToolRequestParams, call_tool)
    server.middleware[:] = [shorten_call]
    serve_stdio(server)


if __name__ == "__main__":
    serve(sys.argv[1])
